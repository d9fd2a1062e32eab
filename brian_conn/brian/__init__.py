"""All use of Brian2's non-public API, and the compilation of extensions."""

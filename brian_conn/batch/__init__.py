"""A model, a protocol and the options of a run, validated and converted to arrays."""

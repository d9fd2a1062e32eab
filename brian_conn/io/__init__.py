"""File input and output: CSV tables, event files, TOML, bundled data and atomic writes."""

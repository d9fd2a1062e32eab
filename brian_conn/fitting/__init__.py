"""Parameter estimation and model ranking."""

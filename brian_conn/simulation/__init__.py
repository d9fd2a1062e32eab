"""`simulate`, `simulate_spiking` and `rerun`: from a plan, through an engine, to a result."""

"""The spiking twins of the rate models, and the firing rates of any spiking network."""

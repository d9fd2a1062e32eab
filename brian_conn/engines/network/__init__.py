"""The network engine: a model as ordinary Brian2 groups and synapses."""

"""The fused engine: one compiled kernel for each model, generated from its equations."""

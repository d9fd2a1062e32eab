"""Adaptive resonance: ART1, Fuzzy ART and ARTMAP as estimators, and ART1 as a Brian2 circuit."""

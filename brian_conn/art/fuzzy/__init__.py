"""Fuzzy ART and simplified Fuzzy ARTMAP, for patterns in [0, 1]."""

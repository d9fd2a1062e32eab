"""Comparisons of results, and scores on the phenomena of conditioning."""

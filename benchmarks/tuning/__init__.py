"""The search that chose the parameters of `composite`. docs/composite.md describes the method."""

"""ART1 as Brian2 objects."""

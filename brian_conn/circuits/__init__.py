"""Models as Brian2 objects for the user's own network."""

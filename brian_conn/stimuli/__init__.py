"""A protocol as Brian2 groups for the user's network."""

"""`Result`, its schema, its tables and its storage, independent of the engine."""

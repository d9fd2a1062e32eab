"""Learning models as Brian2 equations. This package is independent of protocols and engines."""

"""The engines, each of which turns a `Batch` into `Outputs`."""

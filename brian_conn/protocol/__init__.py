"""Experimental designs: notation, timing and schedules, independent of models and engines."""

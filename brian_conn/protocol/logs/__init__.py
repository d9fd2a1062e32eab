"""Protocols from what an experiment logged: event files, trial tables, and on and off codes."""

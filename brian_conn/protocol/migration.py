"""Restoring the protocols of stored results."""

from collections.abc import Mapping
from typing import Any

from .ambiguity import AmbiguousDesignError
from .protocol import Protocol


def restore_protocol(data: Mapping[str, Any]) -> Protocol:
    """Restore the protocol of a result from its stored `Protocol.to_dict()`.

    The release that stored it may have accepted notation that is now rejected as ambiguous. The
    parser never changes the meaning of valid notation, so `literal=True` gives the same trials.
    """
    try:
        return Protocol.from_dict(data)
    except AmbiguousDesignError:
        return Protocol.from_dict({**data, "literal": True})

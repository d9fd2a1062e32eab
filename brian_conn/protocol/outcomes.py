"""The names of a protocol's outcomes."""

import re
from collections.abc import Iterable
from typing import Any

from .. import limits
from ..errors import InputError
from .durations import is_sequence
from .notation import parse_stimulus_name

DEFAULT_OUTCOME = "US"
_NUMBERED_OUTCOME = re.compile(r"\(\s*(US\d*)\s*\)")
_PARENTHESISED = re.compile(r"\([^()]*\)")


def parse_outcomes(us: Any) -> tuple[str, ...]:
    """Validate the argument `us`, which is a name or a list of names."""
    values = list(us) if is_sequence(us) else [us]
    limits.require_at_most(limits.MAX_OUTCOMES, len(values), "outcomes")
    names = tuple(parse_stimulus_name(value, "us") for value in values)
    if not names or len(set(names)) < len(names):
        raise InputError(f"us must be a name or a list of distinct names, but got {us!r}.")
    return names


def require_one_outcome(outcomes: tuple[str, ...], subject: str) -> None:
    if len(outcomes) > 1:
        raise InputError(f"{subject} supports one outcome, but the protocol has {list(outcomes)}.")


def resolve_outcomes(us: Any, notations: Iterable[str]) -> tuple[str, ...]:
    """Return the outcomes in `us` or, by default, those that a design numbers as (US1), (US2).

    Beside those, ``+`` could be any of them, so only (US) gives it a meaning.
    """
    if (outcomes := parse_outcomes(us)) != (DEFAULT_OUTCOME,):
        return outcomes
    text = "/".join(notations)
    names = sorted(set(_NUMBERED_OUTCOME.findall(text)), key=lambda name: (len(name), name))
    has_plus = re.search("[+\N{SUPERSCRIPT PLUS SIGN}]", _PARENTHESISED.sub("", text))
    if len(names) < 2 or (has_plus and DEFAULT_OUTCOME not in names):
        return outcomes
    return parse_outcomes(names)

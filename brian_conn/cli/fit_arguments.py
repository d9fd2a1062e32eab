"""Parses the bounds, priors and measures of `brian-conn fit` from text."""

import argparse
import re
from collections.abc import Iterable
from typing import Any

from ..errors import InputError, make_unknown_name_error, prefix_errors
from .options import is_quantity

_MEASURE_KEYS = ("window", "align", "statistic", "bins", "stimulus")


def parse_bounds(text: str) -> tuple[str, tuple[float | str, float | str] | None]:
    if re.fullmatch(r"\s*[^\W\d]\w*\s*(\[.*\])?\s*", text):
        return text.strip(), None
    name, _, span = text.rpartition("=")
    try:
        low, high = _parse_span(span)
    except ValueError:
        name = ""
    if not name.strip():
        raise argparse.ArgumentTypeError(
            f"expected NAME or NAME=LOW:HIGH, as theta=0.01:1, but got {text!r}"
        )
    return name.strip(), (low, high)


def _parse_span(text: str) -> list[float | str]:
    ends = text.split(":" if ":" in text else ",")
    return [end if is_quantity(end) else float(end) for end in ends]


def collect_pairs(pairs: Iterable[tuple[str, Any]] | None, option: str) -> dict[str, Any]:
    collected: dict[str, Any] = {}
    for name, value in pairs or ():
        if name in collected:
            raise InputError(f"{option} is given twice{f' for {name!r}' * bool(name)}.")
        collected[name] = value
    return collected


def split_name(text: str) -> tuple[str, str]:
    """Split ``[NAME=]VALUE``. A name has no comma or parenthesis, and is empty if it is absent."""
    match = re.fullmatch(r"(?:([^=,(]*)=)?(.*)", text, re.DOTALL)
    assert match
    return (match[1] or "").strip(), match[2].strip()


def collect_by_measure(pairs: Iterable[tuple[str, Any]] | None, option: str) -> Any:
    """Return the one value without a name, or a dict of the named ones, or None."""
    collected = collect_pairs(pairs, option)
    if "" in collected and len(collected) > 1:
        raise InputError(f"With several values of {option}, each needs a NAME=.")
    return collected.get("", collected or None)


def build_measure(text: str) -> Any:
    """Return the name of a built-in measure, or the `Measure` of ``VARIABLE[,KEY=VALUE]...``."""
    from ..batch.batch import BUILTIN_MEASURES
    from ..batch.measure import Measure

    variable, *settings = map(str.strip, text.split(","))
    if variable in BUILTIN_MEASURES and not settings:
        return variable
    with prefix_errors(f"Measure {text!r}"):
        arguments = collect_pairs(map(split_name, settings), "A setting")
        for key in arguments.keys() - set(_MEASURE_KEYS):
            raise make_unknown_name_error("setting", key or arguments[key], _MEASURE_KEYS)
        try:
            if "window" in arguments:
                arguments["window"] = _parse_span(arguments["window"])
            if "bins" in arguments:
                arguments["bins"] = int(arguments["bins"])
        except ValueError:
            raise InputError(
                "expected window=START:STOP and bins=N, as window=0:5,bins=10."
            ) from None
        return Measure(variable, **arguments)


def build_prior(name: str, text: str) -> Any:
    """Return the frozen SciPy distribution of ``FAMILY(NUMBER, ..., KEY=NUMBER)``."""
    from ..fitting.named_priors import build_named_prior

    match = re.fullmatch(r"(\w+)\s*\((.*)\)", text)
    try:
        if not name or not match:
            raise ValueError
        pairs = [split_name(part) for part in match[2].split(",") if part.strip()]
        positional = [float(value) for key, value in pairs if not key]
        keywords = {key: float(value) for key, value in pairs if key}
    except ValueError:
        raise InputError(
            f"--prior expects NAME=FAMILY(NUMBERS), as 'lam=beta(2, 2)', but got {text!r}."
        ) from None
    with prefix_errors(f"--prior {name}"):
        return build_named_prior(match[1], positional, keywords)

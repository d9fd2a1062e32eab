"""Durations: numbers in time units, or physical times that `time_unit` converts."""

import re
from dataclasses import dataclass
from typing import Any

import brian2

from .. import limits, validation
from ..errors import InputError

SECONDS_PER_UNIT = {
    **dict.fromkeys(("ms", "msec", "msecs", "msecond", "millisecond", "milliseconds"), 1e-3),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("min", "mins", "minute", "minutes"), 60.0),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600.0),
    **dict.fromkeys(("d", "day", "days"), 86_400.0),
    **dict.fromkeys(("wk", "wks", "week", "weeks"), 604_800.0),
}
NUMBER_PATTERN = r"-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
#: A number and a unit in lower case, as in "30 s", "30*second", "30-s" or "30 sec.".
TIME_PATTERN = re.compile(rf"\s*({NUMBER_PATTERN})\s*[*-]?\s*({'|'.join(SECONDS_PER_UNIT)})\.?\s*")
DECIMAL_PLACES = 10


@dataclass(frozen=True)
class Seconds:
    value: float

    def __repr__(self) -> str:
        return f"{self.value!r} s"


Duration = float | Seconds


def parse_duration(
    value: Any, name: str, *, positive: bool = False, signed: bool = False
) -> Duration:
    """Parse a number, a Brian2 quantity, or text such as "30 s"."""
    if isinstance(value, str):
        if not (match := TIME_PATTERN.fullmatch(value.lower())):
            raise InputError(
                f"{name} must be a number without quotes, or a time such as '30 s' (in ms, s, min, "
                f"h, d or wk), but got {value!r}."
            )
        value = Seconds(float(match[1]) * SECONDS_PER_UNIT[match[2]])
    elif validation.has_units(value):
        if not brian2.have_same_dimensions(value, brian2.second) or value.ndim:
            raise InputError(f"{name} must be a time, but got {value!r}.")
        value = Seconds(float(value))
    magnitude = validation.validate_number(
        value.value if isinstance(value, Seconds) else value, name
    )
    if (magnitude < 0 and not signed) or (positive and magnitude == 0):
        expected = "positive" if positive else "zero or positive"
        raise InputError(f"{name} must be {expected}, but got {value!r}.")
    return value if isinstance(value, Seconds) else magnitude


def parse_range(value: Any, name: str, *, positive: bool = False) -> tuple[Duration, Duration]:
    if not is_sequence(value) or len(value) != 2:
        raise InputError(f"{name} must be a pair of times, but got {value!r}.")
    first, second = (parse_duration(end, name, positive=positive) for end in value)
    return first, second


def parse_duration_or_range(
    value: Any, name: str, *, positive: bool = False
) -> Duration | tuple[Duration, Duration]:
    if is_sequence(value):
        return parse_range(value, name, positive=positive)
    return parse_duration(value, name, positive=positive)


def is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) == 1


def convert_to_time_units(value: Duration, time_unit: Seconds | None, name: str) -> float:
    if isinstance(value, Seconds):
        if time_unit is None:
            raise InputError(
                f"{name} is {value}, so the protocol needs a time_unit: rates are per time unit, "
                "and the bundled models expect a CS of about 20 of them."
            )
        value = value.value / time_unit.value
    if abs(value) > limits.MAX_DURATION or (value and not round_time(value)):
        bounds = f"1e-{DECIMAL_PLACES} and {limits.MAX_DURATION:g}"
        raise InputError(f"{name} is {value:g} time units; the limits are {bounds}.")
    return round_time(value)


def round_time(time: float) -> float:
    """Remove floating-point error, so that simultaneous edges compare equal."""
    return round(time, DECIMAL_PLACES)


def serialize_duration(value: Any) -> Any:
    """Return `value` in the form of a protocol file."""
    if isinstance(value, tuple):
        return [serialize_duration(item) for item in value]
    if isinstance(value, dict):
        return {key: serialize_duration(item) for key, item in value.items()}
    return repr(value) if isinstance(value, Seconds) else value

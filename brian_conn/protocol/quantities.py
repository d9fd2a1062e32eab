"""Parameter values: numbers, or physical times and rates that `time_unit` converts."""

import math
import re
from dataclasses import dataclass
from typing import Any

import brian2

from .. import validation
from ..errors import InputError
from .durations import NUMBER_PATTERN, SECONDS_PER_UNIT, TIME_PATTERN, Seconds, parse_duration

#: In lower case, as in "0.5 hz", "0.5*hz", "2/min" or "2 per min".
_RATE_PATTERN = re.compile(
    rf"\s*({NUMBER_PATTERN})\s*(?:\*?\s*(?:hz|hertz)|(?:/|per)\s*({'|'.join(SECONDS_PER_UNIT)}))\s*"
)


@dataclass(frozen=True)
class Hertz:
    value: float

    def __repr__(self) -> str:
        return f"{self.value!r} Hz"


ParameterValue = float | Seconds | Hertz


def parse_parameter_value(value: Any, name: str) -> ParameterValue:
    """Parse a number, a Brian2 time or frequency, or text such as "2 s" or "0.5 Hz"."""
    if isinstance(value, Seconds | Hertz):
        return value
    if isinstance(value, str):
        if TIME_PATTERN.fullmatch(value.lower()):
            return parse_duration(value, name, signed=True)
        if (match := _RATE_PATTERN.fullmatch(value.lower())) and math.isfinite(float(match[1])):
            return Hertz(float(match[1]) / SECONDS_PER_UNIT[match[2] or "s"])
    elif not validation.has_units(value):
        return validation.validate_number(value, name)
    elif not value.ndim:
        for unit, quantity_type in ((brian2.second, Seconds), (brian2.Hz, Hertz)):
            if brian2.have_same_dimensions(value, unit):
                return quantity_type(validation.validate_number(float(value), name))
    raise InputError(
        f"{name} must be a number, a time such as '2 s' or a rate such as '0.5 Hz', but got "
        f"{value!r}."
    )


def serialize_parameter_value(value: ParameterValue) -> float | str:
    """Return `value` in the form of a protocol file."""
    return repr(value) if isinstance(value, Seconds | Hertz) else value

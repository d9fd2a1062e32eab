"""Conversion of times and rates to a protocol's time units, by a model's declarations."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import validation
from ..errors import InputError, make_unknown_name_error
from ..model.declarations import Declaration
from ..model.model import Model
from ..protocol.durations import Seconds, is_sequence
from ..protocol.protocol import Protocol
from ..protocol.quantities import Hertz, parse_parameter_value

_KEY_PATTERN = re.compile(r"\s*(\w+)\s*\[(.*)\]\s*")
#: Rounding makes 0.3 s at a time unit of 0.1 s exactly 3, which a sweep's coordinate needs.
_SIGNIFICANT_DIGITS = 14


def split_key(key: str) -> tuple[str, str | None]:
    """Split `theta[B]` into ("theta", "B"), and `theta` into ("theta", None)."""
    match = _KEY_PATTERN.fullmatch(key)
    return (match[1], match[2].strip()) if match else (key, None)


@dataclass(frozen=True)
class ParameterConverter:
    """A `key` is a parameter's name, with or without a cue. A `label` starts an error message."""

    model: Model
    protocol: Protocol

    def get_declaration(self, key: str) -> Declaration:
        name = split_key(key)[0]
        if name not in self.model.parameters:
            raise make_unknown_name_error("parameter", name, self.model.parameters)
        return self.model.declarations.get(name, Declaration())

    def convert_value(self, key: str, value: Any, label: str | None = None) -> float:
        label = label or f"Parameter {key!r}"
        parsed = parse_parameter_value(value, label)
        if not isinstance(parsed, Seconds | Hertz):
            return parsed
        unit, time_unit = self.get_declaration(key).unit, self.protocol.explicit_time_unit
        if not unit:
            raise InputError(
                f"{label} takes no units, because model {self.model.name!r} does not declare it as "
                f"a time or a rate, but got {value!r}."
            )
        if (unit == "time") != isinstance(parsed, Seconds):
            raise InputError(f"{label} must be a number or a {unit}, but got {value!r}.")
        if time_unit is None:
            raise InputError(f"{label} is {parsed}, so the protocol needs a time_unit.")
        factor = 1 / time_unit.value if unit == "time" else time_unit.value
        rounded = float(f"{parsed.value * factor:.{_SIGNIFICANT_DIGITS}g}")
        return validation.validate_number(rounded, label)

    def convert_values(self, key: str, values: Any, label: str) -> np.ndarray:
        """Convert a non-empty list."""
        is_numeric = getattr(getattr(values, "dtype", None), "kind", "O") in "fiu"
        if is_sequence(values) and (not is_numeric or validation.has_units(values)):
            values = [
                self.convert_value(key, value, f"{label}, item {index},")
                for index, value in enumerate(values)
            ]
        return validation.validate_numbers(values, label)

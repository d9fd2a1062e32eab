"""Validation of the `bounds` of a fit."""

from collections.abc import Mapping, Sequence
from typing import Any

from .. import validation
from ..batch.parameter_units import ParameterConverter
from ..batch.parameters import is_starting_value
from ..errors import InputError
from ..protocol.durations import is_sequence
from ..protocol.settings import DEFAULTS, UNRESERVED_SETTINGS

#: A name alone, or with None, has its declared range.
BoundsLike = Mapping[str, Any] | Sequence[str]
#: The search squares the width of the bounds, which must stay finite.
_MAX_BOUND = 1e100


def convert_bounds_to_mapping(bounds: Any) -> dict[str, Any]:
    """Map each name of a list to None."""
    names = [bounds] if isinstance(bounds, str) else bounds
    if isinstance(names, list | tuple) and all(isinstance(name, str) for name in names):
        return dict.fromkeys(names)
    return validation.validate_mapping(bounds, "bounds")


def validate_bounds(bounds: Any, converter: ParameterConverter) -> dict[str, tuple[float, float]]:
    """Return each parameter's (low, high) in time units."""
    validated = {}
    for name, pair in convert_bounds_to_mapping(bounds).items():
        is_parameter = name in UNRESERVED_SETTINGS and name in converter.model.parameters
        if name in DEFAULTS and not is_parameter:
            raise InputError(f"{name!r} is a setting of the protocol; only parameters are fitted.")
        if pair is None and is_starting_value(name, converter.model.system):
            raise InputError(f"{name!r} is a starting value, so its bounds must be (low, high).")
        if pair is None and (pair := converter.get_declaration(name).range) is None:
            raise InputError(
                f"Model {converter.model.name!r} declares no range for {name!r}, so its bounds "
                "must be (low, high)."
            )
        if not is_sequence(pair) or len(pair) != 2:
            raise InputError(f"The bounds of {name!r} must be (low, high), but got {pair!r}.")
        low, high = (converter.convert_value(name, end, f"A bound of {name!r}") for end in pair)
        if low >= high:
            hint = " To fix its value, use params." * (low == high)
            raise InputError(f"{name!r} needs low < high, but got ({low:g}, {high:g}).{hint}")
        if max(-low, high) > _MAX_BOUND:
            raise InputError(
                f"The bounds of {name!r} must lie within {_MAX_BOUND:g} of zero. The whole "
                "range is searched, so use a plausible one."
            )
        validated[name] = low, high
    if not validated:
        raise InputError("bounds is empty. Name a parameter, as in {'theta': (0.01, 1)}.")
    return validated

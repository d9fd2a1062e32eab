"""Annotated argument types, and the conversion of pydantic's errors to `InputError`."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, Strict, TypeAdapter, ValidationError

from .errors import InputError, make_unknown_name_error

#: The requirement that each pydantic error type reports, formatted with the error's context.
_REQUIREMENTS = {
    "float_type": "must be a number",
    "finite_number": "must be finite",
    "int_type": "must be an integer",
    "bool_type": "must be true or false",
    "string_type": "must be text",
    "greater_than": "must be greater than {gt:g}",
    "greater_than_equal": "must be at least {ge:g}",
    "less_than": "must be less than {lt:g}",
    "less_than_equal": "must be at most {le:g}",
    "value_error": "{error}",
}


def has_units(value: object) -> bool:
    """Return whether `value` is a Brian2 quantity with physical dimensions."""
    return not getattr(value, "is_dimensionless", True)


def _convert_scalar(value: Any) -> Any:
    """Strict mode rejects NumPy integers and booleans, and would read ``3*ms`` as 0.003."""
    if has_units(value):
        raise ValueError("takes no units (rates are per time unit)")
    return value.item() if isinstance(value, np.generic | np.ndarray) and not value.ndim else value


def _convert_number(value: Any) -> Any:
    overflows = isinstance(value, int) and value.bit_length() > 1023
    return math.inf if overflows else _convert_scalar(value)


def _check_label(text: str) -> str:
    if not text.strip() or not text.isprintable():
        raise ValueError("must be one line of visible text")
    return text


Number = Annotated[float, Strict(), Field(allow_inf_nan=False), BeforeValidator(_convert_number)]
Integer = Annotated[int, Strict(), BeforeValidator(_convert_scalar)]
Boolean = Annotated[bool, Strict(), BeforeValidator(_convert_scalar)]
Text = Annotated[str, Strict()]
Label = Annotated[Text, AfterValidator(_check_label)]

# Typed `Any` because mypy does not accept `Annotated[...]` as a value.
_get_adapter: Any = cache(TypeAdapter)


def convert_validation_error(error: ValidationError, name: str = "") -> InputError:
    """Return an `InputError` for the first failure, with the location prefixed by `name`."""
    failure = error.errors(include_url=False)[0]
    location = " ".join(filter(None, (name, ".".join(map(str, failure["loc"])))))
    if failure["type"] == "missing":
        return InputError(f"{location} is required.")
    if template := _REQUIREMENTS.get(failure["type"]):
        requirement = template.format_map(failure.get("ctx", {}))
    else:
        requirement = f"is invalid ({failure['msg']})"
    return InputError(f"{location} {requirement}, but got {failure['input']!r}.")


def validate_value(annotation: Any, value: Any, name: str) -> Any:
    """Validate `value` against `annotation`. Adapters are cached, so define annotations once."""
    try:
        return _get_adapter(annotation).validate_python(value)
    except ValidationError as error:
        raise convert_validation_error(error, name) from None


def validate_number(value: Any, name: str) -> float:
    return float(validate_value(Number, value, name))


def convert_to_hertz(rate: Any) -> float:
    import brian2

    is_frequency = has_units(rate) and brian2.have_same_dimensions(rate, brian2.Hz)
    if not is_frequency or rate.ndim:
        raise InputError(f"rate must be a frequency, such as 50*Hz, but got {rate!r}.")
    if validate_number(float(rate), "rate") <= 0:
        raise InputError(f"rate must be positive, but got {rate!r}.")
    return float(rate)


def validate_numbers(values: Any, name: str) -> np.ndarray:
    """Validate a non-empty list of finite numbers."""
    array = np.asarray(values, dtype=None if hasattr(values, "dtype") else object)
    if array.ndim != 1 or not array.size:
        raise InputError(f"{name} must be a non-empty list of numbers, but got {values!r}.")
    if array.dtype.kind in "fiu" and not has_units(values) and np.isfinite(array).all():
        return array.astype(float)
    return np.array([validate_number(v, f"{name}, item {k},") for k, v in enumerate(values)])


def validate_integer(value: Any, name: str, minimum: int) -> int:
    with suppress(InputError):  # one message states both the type and the minimum
        if (integer := int(validate_value(Integer, value, name))) >= minimum:
            return integer
    raise InputError(f"{name} must be a whole number of at least {minimum}, but got {value!r}.")


def validate_bool(value: Any, name: str) -> bool:
    return bool(validate_value(Boolean, value, name))


def validate_text(value: Any, name: str) -> str:
    return str(validate_value(Text, value, name))


def validate_label(value: Any, name: str) -> str:
    """Validate a display name: one line of visible text."""
    return str(validate_value(Label, value, name))


def validate_names(value: Any, valid_names: Sequence[str], category: str) -> tuple[str, ...]:
    """Validate one of `valid_names` or a list of them, and drop duplicates."""
    names = [value] if isinstance(value, str) else value
    if not isinstance(names, list | tuple):
        raise InputError(f"Expected a {category} or a list of them, but got {value!r}.")
    for name in names:
        if name not in valid_names:
            raise make_unknown_name_error(category, name, valid_names)
    return tuple(dict.fromkeys(names))


def validate_mapping(value: Any, name: str) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise InputError(f"{name} must map names to values, but got {value!r}.")
    return {validate_text(key, f"A name in {name}"): item for key, item in value.items()}

"""The settings of a protocol, which a phase may override."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from .. import validation
from ..errors import InputError, make_unknown_name_error
from .durations import parse_duration, parse_duration_or_range, parse_range
from .notation import parse_stimulus_name

DEFAULTS: Mapping[str, Any] = {
    "cs_duration": 20.0,
    "us_duration": None,
    "gap": 0.0,
    "iti": 20.0,
    "us_intensity": 1.0,
    "context": "",
    "configural": False,
    "window": None,
    "intensity": None,
    "features": None,
    "p_us": None,
    "shuffle": None,
    "us_delay": None,
}
#: These are also valid names of phases and groups, which stored protocols may have.
UNRESERVED_SETTINGS = ("intensity", "features", "p_us", "shuffle", "us_delay")
#: The settings that a model's `timing` and a protocol's `default_timing` can hold.
TIMING = ("cs_duration", "us_duration", "us_delay", "gap", "iti")
#: The settings that may be a range, besides `iti`.
JITTERED = ("cs_duration", "gap")
#: The settings with an entry for each cue.
CUE_SETTINGS = ("intensity", "features")
#: The settings that change neither the cues nor the trial order.
SWEEPABLE = ("cs_duration", "us_duration", "gap", "iti", "us_intensity")


def validate_intensity(value: Any, name: str) -> float:
    if (intensity := validation.validate_number(value, name)) < 0:
        raise InputError(f"{name} must be zero or positive, but got {value!r}.")
    return intensity


def _validate_probability(value: Any, name: str) -> float:
    if not 0 <= (probability := validation.validate_number(value, name)) <= 1:
        raise InputError(f"{name} must be a probability from 0 to 1, but got {value!r}.")
    return probability


def _validate_by_cue(validate: Callable[[Any, str], Any], value: Any, name: str) -> dict[str, Any]:
    entries = {}
    for key, item in validation.validate_mapping(value, name).items():
        if (cue := parse_stimulus_name(key, f"A name in {name}")) in entries:
            raise InputError(f"{name} has {cue!r} twice.")
        entries[cue] = validate(item, f"{name}[{cue!r}]")
    return entries


def _validate_pattern(value: Any, name: str) -> dict[str, float]:
    if not (pattern := _validate_by_cue(validate_intensity, value, name)):
        raise InputError(f"{name} needs at least one feature.")
    return pattern


_VALIDATORS: Mapping[str, Callable[[Any, str], Any]] = {
    "cs_duration": partial(parse_duration_or_range, positive=True),
    "us_duration": partial(parse_duration, positive=True),
    "us_delay": parse_duration,
    "gap": parse_duration_or_range,
    "iti": parse_duration_or_range,
    "us_intensity": validate_intensity,
    "context": lambda v, name: validation.validate_text(v, name) and parse_stimulus_name(v, name),
    "configural": validation.validate_bool,
    "window": parse_range,
    "intensity": partial(_validate_by_cue, validate_intensity),
    "features": partial(_validate_by_cue, _validate_pattern),
    "p_us": _validate_probability,
    "shuffle": validation.validate_bool,
}


def validate_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the validated settings, without those that are None."""
    for name in settings.keys() - DEFAULTS.keys():
        raise make_unknown_name_error("setting", name, DEFAULTS)
    return {k: _VALIDATORS[k](value, k) for k, value in settings.items() if value is not None}


def merge_settings(shared: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Apply `overrides`, cue by cue for `CUE_SETTINGS`."""
    by_cue = {k: (shared.get(k) or {}) | v for k, v in overrides.items() if k in CUE_SETTINGS}
    return {**shared, **overrides, **by_cue}

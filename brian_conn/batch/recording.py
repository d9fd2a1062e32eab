"""Selection of the trials and time series that a result stores."""

import math
from collections.abc import Container, Sequence
from typing import Any

import numpy as np

from .. import limits, validation
from ..errors import InputError
from ..protocol.durations import convert_to_time_units, parse_duration
from ..protocol.event_table import NO_TRIAL
from ..protocol.schedule import Schedule
from .batch import DROPPED, Recording
from .layout import StateLayout

_MAX_DEFAULT_VALUE_COUNT = 1_000_000
_SAMPLES_IN_LONGEST_STIMULUS = 40
_SAMPLES_IN_SHORTEST_STIMULUS = 5


def round_down(value: float) -> float:
    """Round down to 1, 2 or 5 times a power of ten."""
    exponent = math.floor(math.log10(value) + 1e-9)
    candidates = (float(f"{digit}e{exponent}") for digit in (5, 2, 1))
    return next(candidate for candidate in candidates if candidate <= value * (1 + 1e-8))


def find_kept_trials(schedule: Schedule, keep: str | Sequence[str] | None) -> np.ndarray:
    """Return a mask of `schedule.template_indices`."""
    if keep is None:
        return np.asarray(schedule.template_indices != NO_TRIAL)
    phases = validation.validate_names(keep, schedule.protocol.phases, "phase")
    is_kept_phase = np.array([*(name in phases for name in schedule.events.phases), False])
    return np.asarray(is_kept_phase[schedule.events.gather_field("phase_index", -1)])


def assign_trial_slots(schedule: Schedule, keep: str | Sequence[str] | None) -> np.ndarray:
    """Return `Batch.trial_slots`. Trials with the same number share a slot across groups.

    A trial has a slot if any subject of its group keeps it.
    """
    is_kept = find_kept_trials(schedule, keep).any(axis=1)
    if not is_kept.any():
        raise InputError(f"keep={keep!r} leaves no trial.")
    return np.asarray(np.where(is_kept, np.cumsum(is_kept.any(axis=0)) - 1, DROPPED))


def choose_recording(
    layout: StateLayout,
    schedule: Schedule,
    run_count: int,
    record: Any,
    record_dt: Any,
    measure_names: Container[str],
) -> Recording:
    """With `record=None`, record all variables if they fit the default size limit."""
    system = layout.model.system
    is_default = record is None and record_dt is None
    if record is False:
        return Recording()
    if record is None or record is True:
        names = tuple(
            name
            for name in system.recordable_names
            if system.variables[name].level != "pair"
            and name not in system.constant
            and name not in measure_names
        )
    else:
        names = validation.validate_names(record, system.recordable_names, "variable to record")
        for name in filter(measure_names.__contains__, names):
            raise InputError(f"{name!r} is in both record and measures. Rename the measure.")
    sample_size = run_count * sum(map(layout.get_size, names))
    min_value_count = (
        sample_size * schedule.template_indices.shape[2] * _SAMPLES_IN_SHORTEST_STIMULUS
    )
    if not names or (is_default and min_value_count > _MAX_DEFAULT_VALUE_COUNT):
        return Recording()

    if record_dt is None:
        interval = _compute_default_interval(schedule)
    else:
        duration = parse_duration(record_dt, "record_dt", positive=True)
        interval = convert_to_time_units(
            duration, schedule.protocol.explicit_time_unit, "record_dt"
        )
    recording = Recording.from_schedule(schedule, names, interval)
    value_count = sample_size * recording.sample_count
    if is_default and value_count > _MAX_DEFAULT_VALUE_COUNT:
        return Recording()
    advice = "Record fewer variables, or raise record_dt."
    limits.require_at_most(limits.MAX_RECORDED_VALUES, value_count, "recorded values", advice)
    return recording


def _compute_default_interval(schedule: Schedule) -> float:
    templates, pulses = schedule.events.templates.ravel(), schedule.events.pulses
    is_empty = templates["first_event"] == templates["end_event"]
    lengths = np.append(pulses["stop"] - pulses["start"], templates["duration"][is_empty])
    max_length, min_length = float(lengths.max()), float(lengths.min())
    return round_down(
        min(max_length / _SAMPLES_IN_LONGEST_STIMULUS, min_length / _SAMPLES_IN_SHORTEST_STIMULUS)
    )

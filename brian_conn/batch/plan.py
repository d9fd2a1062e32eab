"""`build_plan`: validate all arguments of a simulation before anything is compiled or run."""

import math
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .. import limits, validation
from ..errors import InputError, warn
from ..model.loading import ModelLike, load_model
from ..protocol.durations import Seconds, convert_to_time_units, parse_duration, serialize_duration
from ..protocol.loading import ProtocolLike, load_protocol
from ..protocol.logs.base_protocol import LoggedProtocol
from ..protocol.protocol import Protocol
from ..protocol.schedule import StoredDraws, count_subjects, draw_schedule
from .batch import BUILTIN_MEASURES, Batch
from .initial_state import State, build_initial_state
from .layout import StateLayout
from .max_interval import check_intervals
from .measure import Measure, validate_measures
from .measure_checks import check_measures
from .parameter_units import ParameterConverter
from .parameters import build_parameter_table
from .phase_parameters import separate_parameter_sets
from .recording import assign_trial_slots, choose_recording
from .sweep import Sweep, parse_subject_params, parse_sweep


@dataclass(frozen=True)
class Plan:
    """A batch, whose runs are in order of point, outcome, group and subject, and its arguments."""

    batch: Batch
    sweep: Sweep
    params: Mapping[str, float]
    #: (group, subject)
    subject_params: Mapping[str, np.ndarray]
    initial: State | Mapping[str, Any]
    #: `subjects`, `keep`, `record`, `record_dt` and `measures`, in JSON-compatible types.
    options: Mapping[str, Any]

    @property
    def shape(self) -> tuple[int, int, int]:
        """The axes of the runs: (point and outcome, group, subject)."""
        schedule = self.batch.schedule
        return (
            self.sweep.point_count * len(schedule.protocol.outcomes),
            len(schedule.groups),
            schedule.subjects,
        )

    @cached_property
    def run_indices(self) -> np.ndarray:
        """The index of the run at each position of `shape`; -1 where a group lacks a subject."""
        exists = np.broadcast_to(self.batch.schedule.subject_trial_counts > 0, self.shape)
        return np.where(exists, exists.cumsum().reshape(self.shape) - 1, -1)

    def expand_runs(self, values: np.ndarray, fill_value: float = np.nan) -> np.ndarray:
        """Give `values` a row for each position of `shape`, where it has one for each run."""
        if len(values) == math.prod(self.shape):
            return values
        expanded = np.full((math.prod(self.shape), *values.shape[1:]), fill_value, values.dtype)
        expanded[self.run_indices.ravel() >= 0] = values
        return expanded


def build_plan(
    model: ModelLike,
    protocol: ProtocolLike,
    *,
    params: Mapping[str, Any] | None = None,
    subjects: int | None = None,
    seed: int | StoredDraws | None = None,
    subject_params: Any = None,
    sweep: Any = None,
    initial: Any = None,
    learning: bool = True,
    keep: str | Sequence[str] | None = None,
    record: bool | str | Sequence[str] | None = None,
    record_dt: Any = None,
    check_max_interval: bool = True,
    measures: Mapping[str, Measure] | None = None,
) -> Plan:
    """The arguments are those of `simulate`. `fit` checks `max_interval` itself."""
    model, protocol = load_model(model), load_protocol(protocol)
    protocol = protocol.with_default_iti(model.timing.get("iti"))
    params = validation.validate_mapping({} if params is None else params, "params")
    converter = ParameterConverter(model, protocol)
    params = {key: converter.convert_value(key, value) for key, value in params.items()}
    sweep = parse_sweep(sweep, converter)
    initial = getattr(initial, "final_state", {} if initial is None else initial)
    cues, subject_count = set(protocol.cues), subjects
    labels = protocol.subject_labels
    if isinstance(initial, State):
        _require_same_points(initial, sweep)
        initial = initial.select_outcomes(protocol.outcomes)
        cues.update(initial.cues)  # a cue keeps its weight through an experiment that lacks it
        if not labels and initial.subject_labels and subjects in (None, initial.subject_count):
            labels, subject_count = tuple(initial.subject_labels), initial.subject_count
        elif not labels and subjects is None and initial.subject_count > 1:
            subject_count = initial.subject_count
    else:
        initial = deepcopy(validation.validate_mapping(initial, "initial"))
    # Brian2 has no empty group, so a protocol without cues gets one that is never presented.
    layout = StateLayout(
        model, (*sorted(cues), *protocol.outcomes * model.us_elements) or ("none",)
    )

    subject_values = parse_subject_params(subject_params, converter, labels)
    for name, table in subject_values.items():
        if name in sweep.axes:
            raise InputError(f"{name!r} is in both sweep and subject_params.")
        if subject_count not in (None, table.shape[1]):
            raise InputError(f"subject_params has {table.shape[1]} subjects, not {subject_count}.")
        subject_count = table.shape[1]
    variants, point_variants = sweep.get_variants()
    subject_count = count_subjects(protocol, subject_count)
    shape = sweep.point_count, len(protocol.outcomes), len(protocol.groups), subject_count
    run_count = math.prod(shape)
    phases = [phase for group in protocol.groups.values() for phase in group.values()]
    for name in variants[0]:
        if all(name in phase.settings for phase in phases):
            warn(f"Sweeping {name} changes no trial, because every phase has its own.")

    # One subject and one variant suffice to check the limits before the full allocation.
    schedule = draw_schedule(protocol, 1, seed, variants[:1])
    trial_slots = assign_trial_slots(schedule, keep)
    _check_size(layout, run_count, int(trial_slots.max()) + 1)
    varying_keys = [*sweep.parameters, *subject_values]
    schedule = separate_parameter_sets(schedule, [*params, *varying_keys])
    parameters = build_parameter_table(layout, schedule, params, varying_keys)
    measures = validate_measures(measures)
    slot_count = run_count * (int(trial_slots.max()) + 1)
    check_measures(measures, layout, schedule, slot_count, [*sweep.axes, *subject_values])
    names = {*model.system.recordable_names, *varying_keys, *measures}
    if len(protocol.outcomes) > 1 and "outcome" in names:
        raise InputError(
            "A result with several outcomes has an axis 'outcome'. Rename the variable, parameter "
            "or measure of that name."
        )
    if isinstance(protocol, LoggedProtocol):
        for name in names & protocol.get_trial_columns().keys():
            raise InputError(
                f"The result has the log's column {name!r}. Rename the variable, parameter or "
                "measure of that name."
            )
    learning = validation.validate_bool(learning, "learning")
    if subject_count > schedule.subjects or len(variants) > 1:
        if len(variants) == 1:  # other variants change the default record_dt
            choose_recording(layout, schedule, run_count, record, record_dt, measures)
        schedule = draw_schedule(protocol, subject_count, seed or schedule.seed, variants)
        schedule = separate_parameter_sets(schedule, [*params, *varying_keys])
    schedule = replace(schedule, subject_labels=labels)
    recording = choose_recording(layout, schedule, run_count, record, record_dt, measures)

    exists = np.broadcast_to(schedule.subject_trial_counts > 0, shape)
    point_indices, outcome_indices, group_indices, subject_indices = np.nonzero(exists)
    varying_values = np.empty((len(point_indices), len(varying_keys)))
    for index, key in enumerate(varying_keys):
        varying_values[:, index] = (
            sweep.get_column(key)[point_indices]
            if key in sweep.axes
            else subject_values[key][group_indices, subject_indices]
        )
    run_arrays = varying_values, group_indices, subject_indices, outcome_indices
    batch = Batch(
        schedule=schedule,
        parameters=parameters,
        learning=learning,
        trial_slots=trial_slots,
        recording=recording,
        group_indices=group_indices,
        subject_indices=subject_indices,
        variant_indices=point_variants[point_indices],
        outcome_indices=outcome_indices,
        varying_values=varying_values,
        initial_state=build_initial_state(initial, schedule, parameters, *run_arrays),
        measures=measures,
    )
    if check_max_interval:
        check_intervals(batch)
    if record_dt is not None:
        record_dt = serialize_duration(parse_duration(record_dt, "record_dt"))
    options: dict[str, Any] = {
        "subjects": None if subjects is None else subject_count,
        "keep": keep,
        "record": record,
        "record_dt": record_dt,
    }
    if measures:
        options["measures"] = {name: measure.to_dict() for name, measure in measures.items()}
    return Plan(batch, sweep, params, subject_values, initial, deepcopy(options))


def _require_same_points(state: State, sweep: Sweep) -> None:
    for name, column in state.points.items():
        is_equal = name in sweep.axes and np.array_equal(column, sweep.get_column(name))
        if len(column) > 1 and not is_equal:
            raise InputError(
                f"Each point continues from its final state, so the sweep needs the same values of "
                f"{name!r} as the earlier result, in the same order."
            )


def _check_size(layout: StateLayout, run_count: int, slot_count: int) -> None:
    state_size = sum(map(layout.get_size, layout.model.system.final_names))
    limits.require_at_most(limits.MAX_STATE_VALUES, state_size, "state variables in one run")
    slot_size = len(BUILTIN_MEASURES) + sum(map(layout.get_size, layout.model.system.learned))
    limits.require_at_most(
        limits.MAX_RESULT_VALUES,
        run_count * (slot_count * slot_size + state_size),
        "values in the result",
        "Use fewer points or subjects, or name the phases that you need with keep=.",
    )


def convert_step(dt: Any, plan: Plan) -> float | None:
    """Convert `dt`, a number or a Brian2 time quantity, to time units."""
    return None if dt is None else convert_clock_time(dt, "dt", plan.batch.schedule.protocol)


def convert_clock_time(value: Any, label: str, protocol: Protocol) -> float:
    """Convert `value`, a number or a Brian2 time quantity, to time units."""
    return convert_to_time_units(
        parse_duration(value, label, positive=True), Seconds(protocol.seconds_per_unit), label
    )

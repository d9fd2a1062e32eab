"""The state that each run starts from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .. import validation
from ..errors import InputError, make_unknown_name_error, prefix_errors
from ..model.system import NO_ONSET_TIME, ONSET_INTENSITY, SINCE_OFFSET
from ..protocol.durations import is_sequence
from ..protocol.schedule import Schedule
from ..protocol.subjects import NO_SUBJECT, SubjectLabel, match_subjects
from .layout import StateLayout
from .parameter_units import split_key
from .parameters import ALL_OUTCOMES, FIXED, ParameterTable, get_stimulus_index, split_outcome

#: The axes of a `State`'s arrays, as a result names them.
STATE_DIMS = ("point", "group", "subject", "cue", "element", "cue_post", "element_post")


@dataclass(frozen=True)
class State:
    """The final state of an earlier experiment.

    Each array has the axes (point, group, subject), then (stimulus, element) once for a sensory
    unit or its synapse, and twice for a lateral synapse. The first axis repeats each point for
    each of `outcomes`.
    """

    groups: Sequence[str]
    stimuli: Sequence[str]
    cues: Sequence[str]
    arrays: Mapping[str, np.ndarray]
    #: The value of each swept name at each point.
    points: Mapping[str, np.ndarray] = field(default_factory=dict)
    #: Empty if the state is that of any protocol's only outcome.
    outcomes: Sequence[str] = ()
    #: None if subjects are known by their indices.
    subject_labels: Sequence[SubjectLabel] | None = None

    def select_outcomes(self, names: Sequence[str]) -> State:
        """Keep the outcomes among `names`. If both have only one, its name may differ."""
        if len(self.outcomes) <= 1 and len(names) == 1:
            return replace(self, outcomes=())
        kept = [name for name in self.outcomes if name in names]
        if not kept:
            raise InputError(
                f"The earlier result has the outcomes {list(self.outcomes)}, and this protocol has "
                f"none of them, but {list(names)}. Use the same names in us=."
            )
        is_kept = np.isin(self.outcomes, kept)
        arrays = {k: v[np.resize(is_kept, len(v))] for k, v in self.arrays.items()}
        return replace(self, arrays=arrays, outcomes=kept if len(names) > 1 else ())

    @property
    def subject_count(self) -> int:
        return int(next(iter(self.arrays.values())).shape[2])


@dataclass(frozen=True)
class _RunValues:
    """A starting value that differs between runs."""

    values: np.ndarray


def build_initial_state(
    initial: State | Mapping[str, Any],
    schedule: Schedule,
    parameters: ParameterTable,
    varying_values: np.ndarray,
    group_indices: np.ndarray,
    subject_indices: np.ndarray,
    outcome_indices: np.ndarray,
) -> dict[str, np.ndarray]:
    """Return each carried variable as (run, value), with a single row if all runs are equal."""
    layout, evaluator = (
        parameters.layout,
        parameters.make_evaluator({}, varying_values, outcome_indices),
    )
    system, state = layout.model.system, {}
    input_defaults = dict.fromkeys(system.timer_names, NO_ONSET_TIME)
    if system.reads_input(ONSET_INTENSITY):
        input_defaults[ONSET_INTENSITY.name] = 1.0  # also if `initial` sets only since_onset
    for name in system.final_names:
        if name in system.initial:
            values = evaluator.evaluate(system.initial[name])
            if not np.isfinite(values).all():
                raise InputError(f"The initial value of {name!r} is not finite.")
        else:
            values = np.full((1, layout.get_size(name)), input_defaults.get(name, 0.0))
        state[name] = values.reshape(len(values), *layout.get_shape(name))
    with prefix_errors("initial"):
        if isinstance(initial, State):
            _copy_state(
                initial, layout, schedule, group_indices, subject_indices, outcome_indices, state
            )
        else:
            _assign_values(initial, layout, schedule.protocol.outcomes, outcome_indices, state)
    starting_values = {
        key: value if column == FIXED else _RunValues(varying_values[:, column])
        for key, (value, column) in parameters.starting_values.items()
    }
    _assign_values(starting_values, layout, schedule.protocol.outcomes, outcome_indices, state)
    for name, values in state.items():
        if system.variables[name].level == "pair":
            values[:, ~layout.lateral_mask.reshape(layout.get_shape(name))] = 0
    return {name: values.reshape(len(values), -1) for name, values in state.items()}


def _assign_values(
    initial: Mapping[str, Any],
    layout: StateLayout,
    outcomes: Sequence[str],
    outcome_indices: np.ndarray,
    state: dict[str, np.ndarray],
) -> None:
    """Assign in the parameters' order of precedence."""
    entries = []
    for key in initial:
        name, subscript = split_key(key)
        if name not in state:
            raise make_unknown_name_error("state variable", name, state)
        axis_count = len(layout.get_shape(name)) // 2
        entries.append((key, name, *split_outcome(subscript, axis_count, layout.stimuli, outcomes)))
    entries.sort(key=lambda entry: (entry[2] is not None, entry[3] != ALL_OUTCOMES))
    for key, name, subscript, outcome in entries:
        value, shape = initial[key], (len(outcome_indices), *layout.get_shape(name))
        runs = slice(None) if outcome == ALL_OUTCOMES else outcome_indices == outcome
        if outcome != ALL_OUTCOMES or isinstance(value, _RunValues):
            state[name] = np.broadcast_to(state[name], shape).copy()
        values = state[name][runs]
        value = _RunValues(value.values[runs]) if isinstance(value, _RunValues) else value
        _assign_value(key, subscript, value, layout, values)
        state[name][runs] = values


def _assign_value(
    key: str, subscript: str | None, value: Any, layout: StateLayout, values: np.ndarray
) -> None:
    name, axis_count = split_key(key)[0], values.ndim // 2
    cues = [] if subscript is None else subscript.split(",") if axis_count == 2 else [subscript]
    if cues and len(cues) != axis_count:
        expected = name + ("", "[cue]", "[from,to]")[axis_count]
        raise InputError(f"{key!r} does not fit this variable; write {expected!r}.")
    index: list[Any] = [slice(None)]
    for cue in cues:
        index += [get_stimulus_index(cue.strip(), layout.stimuli), slice(None)]
    if isinstance(value, _RunValues):
        selected = values[tuple(index)]
        values[tuple(index)] = value.values.reshape(-1, *[1] * (selected.ndim - 1))
    elif axis_count and is_sequence(value):
        if len(value) != layout.model.elements or not cues:
            raise InputError(f"{key!r} takes one number, or with a cue one for each element.")
        values[tuple(index)] = validation.validate_numbers(value, repr(key))
    else:
        values[tuple(index)] = validation.validate_number(value, repr(key))


def _copy_state(
    source: State,
    layout: StateLayout,
    schedule: Schedule,
    groups: np.ndarray,
    subjects: np.ndarray,
    outcomes: np.ndarray,
    state: dict[str, np.ndarray],
) -> None:
    source_groups, source_subjects = locate_source_subjects(source, schedule)
    names, source_names = schedule.protocol.outcomes, source.outcomes or schedule.protocol.outcomes
    source_outcomes = np.array([source_names.index(n) if n in source_names else -1 for n in names])
    runs = np.flatnonzero(source_outcomes[outcomes] >= 0)
    runs_per_point = len(names) * np.count_nonzero(schedule.subject_trial_counts)
    point_count = (len(groups) - 1) // runs_per_point + 1
    stimuli = np.array([get_stimulus_index(name, layout.stimuli) for name in source.stimuli], int)
    for name, array in source.arrays.items():
        if name in (ONSET_INTENSITY.name, SINCE_OFFSET.name) and name not in state:
            continue
        shape = layout.get_shape(name) if name in state else None
        if shape is None or len(shape) != array.ndim - 3 or shape[1::2] != array.shape[4::2]:
            raise InputError(f"The earlier result's {name!r} has no counterpart in this model.")
        array = array.reshape(-1, len(source_names), *array.shape[1:])
        if len(array) not in (1, point_count):
            raise InputError(f"The earlier result has {len(array)} points, not {point_count}.")
        state[name] = np.broadcast_to(state[name], (len(groups), *shape)).copy()
        unit_axes = [stimuli, np.arange(layout.model.elements)] * (len(shape) // 2)
        run_outcomes, run_groups, run_subjects = outcomes[runs], groups[runs], subjects[runs]
        source_index = (
            runs // runs_per_point % len(array),
            source_outcomes[run_outcomes],
            source_groups[run_groups, run_subjects],
            source_subjects[run_subjects],
        )
        target_index = np.ix_(runs, *unit_axes)
        state[name][target_index] = array[source_index]


def locate_source_subjects(source: State, schedule: Schedule) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices in `source`: the group as (group, subject), and each subject."""
    groups, labels = schedule.groups, schedule.subject_labels
    indices = [source.groups.index(name) if name in source.groups else -1 for name in groups]
    source_groups = np.tile(np.c_[indices], schedule.subjects)
    if not (labels and source.subject_labels):
        if labels and source.subject_count > 1:
            raise InputError("The earlier result's subjects have no labels to match these with.")
        if source.subject_count not in (1, schedule.subjects):
            raise InputError(
                f"The earlier result has {source.subject_count} subjects, not {schedule.subjects}."
            )
        for name in set(groups) - set(source.groups) if len(source.groups) > 1 else ():
            raise make_unknown_name_error("group of the earlier result", name, source.groups)
        return source_groups.clip(0), np.arange(schedule.subjects) % source.subject_count

    subjects = match_subjects(labels, source.subject_labels)
    array = next(iter(source.arrays.values()))
    has_state = ~np.isnan(array.reshape(*array.shape[:3], -1)[..., 0]).all(axis=0)[:, subjects]
    # In a group of another name, a subject continues from the only group that it was in.
    only_groups = np.where(has_state.sum(axis=0) == 1, has_state.argmax(axis=0), -1)
    source_groups = np.where(source_groups < 0, only_groups, source_groups)
    is_found = np.take_along_axis(has_state, source_groups, axis=0) & (source_groups >= 0)
    is_missing = ~is_found | (subjects == NO_SUBJECT)
    for group, subject in np.argwhere(is_missing & (schedule.subject_trial_counts > 0)):
        raise InputError(
            f"The earlier result has no state for subject {labels[subject]!r} of group "
            f"{groups[group]!r}."
        )
    return source_groups, subjects

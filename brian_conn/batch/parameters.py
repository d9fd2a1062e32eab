"""The value of each parameter, per stimulus, outcome, phase and run."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError, make_unknown_name_error, prefix_errors, warn
from ..model.evaluation import Evaluator
from ..model.system import IS_DIAGONAL, System
from ..protocol.schedule import Schedule
from .layout import StateLayout
from .parameter_units import ParameterConverter, split_key
from .phase_parameters import split_phase

FIXED = ALL_OUTCOMES = -1


def split_outcome(
    subscript: str | None, cue_count: int, stimuli: Sequence[str], outcomes: Sequence[str]
) -> tuple[str | None, int]:
    """Split `A,shock` into ("A", the outcome's index), and `shock` or `*,shock` into (None, it).

    `cue_count` is the number of cue axes. An outcome with sensory units can index one of those.
    """
    if subscript is None or len(outcomes) == 1:
        return subscript, ALL_OUTCOMES
    cues, _, name = (part.strip() for part in subscript.rpartition(","))
    if not cue_count and not cues and name not in stimuli:
        return None, get_stimulus_index(name, outcomes, "outcome")
    name = name.removeprefix("(").removesuffix(")")
    if name not in outcomes or (name in stimuli and subscript.count(",") + 1 == cue_count):
        return subscript, ALL_OUTCOMES
    return None if cues in ("", "*") else cues, outcomes.index(name)


def get_stimulus_index(name: str, stimuli: Sequence[str], category: str = "cue") -> int:
    """Return the index of `name`, which may keep the parentheses of the trial notation."""
    for spelling in (name, name.removeprefix("(").removesuffix(")")):
        if spelling in stimuli:
            return stimuli.index(spelling)
    raise make_unknown_name_error(category, name, stimuli)


class Override(NamedTuple):
    """A phase's value of one parameter, for the stimuli `first_stimulus:end_stimulus`."""

    parameter: int
    first_stimulus: int
    end_stimulus: int
    #: An index, or `ALL_OUTCOMES`.
    outcome: int
    value: float
    #: The column of `Batch.varying_values` that replaces `value`, or `FIXED`.
    column: int


@dataclass(frozen=True)
class ParameterTable:
    """`fixed_values` and `varying_columns` have the axes (outcome, parameter, stimulus).

    A value comes from the current parameter set's overrides, else from the column of
    `Batch.varying_values` that `varying_columns` names, else (`FIXED`) from `fixed_values`.
    Parameter set 0 applies outside the phases that define `params`.
    """

    layout: StateLayout
    names: tuple[str, ...]
    fixed_values: np.ndarray
    varying_columns: np.ndarray
    #: Per parameter set, in ascending order of precedence.
    overrides: tuple[tuple[Override, ...], ...]
    #: The built-in inputs that are constant, as (1, value).
    constant_inputs: Mapping[str, np.ndarray]
    #: The (value, column) of each key that names a state variable, such as `v[A]`.
    starting_values: Mapping[str, tuple[float, int]]

    def get_values(
        self, name: str, varying_values: np.ndarray, outcome_indices: np.ndarray, set_index: int = 0
    ) -> np.ndarray:
        """Return a parameter as (run, stimulus), with a single row if all runs are equal."""
        index = self.names.index(name)
        values, columns = self.fixed_values[:, index].copy(), self.varying_columns[:, index].copy()
        for parameter, first, end, outcome, value, column in self.overrides[set_index]:
            if parameter == index:
                cells = select_outcomes(outcome), slice(first, end)
                values[cells], columns[cells] = value, column
        is_uniform = (values == values[0]).all() and (columns == columns[0]).all()
        rows = slice(1) if is_uniform else outcome_indices
        values, columns = values[rows], columns[rows]
        if (columns == FIXED).all():
            return np.asarray(values)
        return np.where(columns == FIXED, values, np.take_along_axis(varying_values, columns, 1))

    def get_constant(
        self, name: str, varying_values: np.ndarray, outcome_indices: np.ndarray, set_index: int = 0
    ) -> np.ndarray:
        """Return a parameter or constant input as (run or 1, value)."""
        if name in self.constant_inputs:
            return self.constant_inputs[name].copy()
        if self.layout.model.system.variables[name] is IS_DIAGONAL:
            return np.eye(self.layout.unit_count).reshape(1, -1)
        values = self.get_values(name, varying_values, outcome_indices, set_index)
        return values.repeat(self.layout.model.elements, axis=1)[:, : self.layout.get_size(name)]

    def make_evaluator(
        self,
        state: Mapping[str, np.ndarray],
        varying_values: np.ndarray,
        outcome_indices: np.ndarray,
        set_index: int = 0,
    ) -> Evaluator:
        """`state` has the state variables and the time-dependent inputs."""

        def get_value(name: str) -> np.ndarray:
            if name in state:
                return state[name]
            return self.get_constant(name, varying_values, outcome_indices, set_index)

        model = self.layout.model
        return Evaluator(model.system, len(self.layout.stimuli), model.elements, get_value)

    def find_override(
        self, name: str, stimulus_index: int, outcome_index: int, set_index: int
    ) -> Override | None:
        """Return the override by which a parameter set assigns `name` for a stimulus, if any."""
        for item in reversed(self.overrides[set_index]):
            has_stimulus = item.first_stimulus <= stimulus_index < item.end_stimulus
            is_selected = has_stimulus and item.outcome in (ALL_OUTCOMES, outcome_index)
            if self.names[item.parameter] == name and is_selected:
                return item
        return None

    def has_override(self, name: str) -> bool:
        return any(self.names[item.parameter] == name for items in self.overrides for item in items)


def select_outcomes(outcome: int) -> slice:
    return slice(None) if outcome == ALL_OUTCOMES else slice(outcome, outcome + 1)


def build_parameter_table(
    layout: StateLayout,
    schedule: Schedule,
    params: Mapping[str, float],
    varying_keys: Sequence[str],
) -> ParameterTable:
    """In ascending precedence: the model's default, `name`, `name[outcome]`, `name[cue]`,
    `name[cue,outcome]`, then the phase's `params`, and then the keys that name the phase, each in
    the same order. `schedule` is from `separate_parameter_sets`.
    """
    model, stimuli, outcomes = layout.model, layout.stimuli, schedule.protocol.outcomes
    names = tuple(variable.name for variable in model.system.get_variables("parameter"))
    indices = {name: index for index, name in enumerate(stimuli)}

    def resolve_keys(
        entries: Iterable[tuple[str, Any]],
    ) -> Iterator[tuple[int, int, int, int, Any]]:
        parsed = [(*_validate_key(key, layout, outcomes), value) for key, value in entries]
        parsed.sort(key=lambda entry: (entry[1] is not None, entry[2] != ALL_OUTCOMES))
        for name, cue, outcome, value in parsed:
            first, end = 0, len(stimuli)
            if cue is not None:
                first = indices[cue] if cue in indices else get_stimulus_index(cue, stimuli)
                end = first + 1
            if name in names:
                yield names.index(name), first, end, outcome, value

    values = np.empty((len(outcomes), len(names), len(stimuli)))
    values[:] = np.array([model.parameters[name] for name in names]).reshape(-1, 1)
    columns = np.full(values.shape, FIXED, dtype=np.int64)
    entries = [(key, (value, FIXED)) for key, value in params.items()]
    entries += [(key, (0.0, index)) for index, key in enumerate(varying_keys)]
    starting_values = {key: entry for key, entry in entries if is_starting_value(key, model.system)}
    by_phase: dict[str | None, list[tuple[str, Any]]] = {None: []}
    for key, entry in entries:
        if key not in starting_values:
            key, phase_name = split_phase(key, schedule.protocol)
            by_phase.setdefault(phase_name, []).append((key, entry))
    for parameter, first, end, outcome, (value, column) in resolve_keys(by_phase[None]):
        cells = select_outcomes(outcome), parameter, slice(first, end)
        values[cells], columns[cells] = value, column

    table, converter = schedule.events, ParameterConverter(model, schedule.protocol)
    overrides: list[tuple[Override, ...]] = [()]
    for set_index, phase_params in enumerate(table.parameter_sets[1:], 1):
        is_used = table.templates["parameter_set_index"][0] == set_index
        phase = table.phases[table.templates["phase_index"][0, is_used.argmax()]]
        with prefix_errors(f"Phase {phase!r}"):
            own = [(k, (converter.convert_value(k, v), FIXED)) for k, v in phase_params]
            resolved = [*resolve_keys(own), *resolve_keys(by_phase.get(phase, ()))]
        overrides.append(tuple(Override(*row[:4], *row[4]) for row in resolved if is_used.any()))
    is_us = np.array([[name in outcomes for name in stimuli]], dtype=float)
    inputs = {
        "time_unit": np.array([[schedule.protocol.seconds_per_unit]]),
        "n_elements": np.array([[float(model.elements)]]),
        "element": np.tile(np.arange(model.elements, dtype=float), (1, len(stimuli))),
        "is_us": is_us.repeat(model.elements, axis=1),
    }
    return ParameterTable(layout, names, values, columns, tuple(overrides), inputs, starting_values)


def is_starting_value(key: str, system: System) -> bool:
    """Return whether `key` names a state variable, whose initial value it then sets."""
    return split_key(key)[0] in system.final_names


def _validate_key(
    key: str, layout: StateLayout, outcomes: Sequence[str]
) -> tuple[str, str | None, int]:
    model, (name, subscript) = layout.model, split_key(key)
    if name not in model.parameters:
        raise make_unknown_name_error("parameter", name, model.parameters)
    variable = model.system.variables.get(name)
    cue_count = int(variable is None or variable.level != "shared")
    cue, outcome = split_outcome(subscript, cue_count, layout.stimuli, outcomes)
    if variable is None:
        warn(f"No equation of {model.name!r} reads {name!r}, so setting it changes nothing.")
    elif cue is not None and variable.level == "shared":
        raise InputError(f"{key!r}: the adaptive unit reads {name!r}, so all cues share its value.")
    return name, cue, outcome

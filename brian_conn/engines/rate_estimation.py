"""Estimates a model's fastest rate by finite differences along a short trial."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from ..batch.batch import Batch
from ..model.system import OUTCOME, PRESENT, SINCE_OFFSET
from ..protocol.event_table import NO_CONTEXT, EventTable

_DIAGONAL_PERTURBATION = 1e-4
#: Large enough to ignore the infinite slope of a root at zero, which causes no instability.
_COUPLED_PERTURBATION = 0.03
_STEPS_PER_INPUT = 4
_POWER_ITERATION_COUNT = 8
#: Power iteration overestimates the rate of feedforward equations.
_COUPLED_RATE_FACTOR = 0.7
type _State = dict[str, np.ndarray]


def estimate_fastest_rate(batch: Batch, initial_state: Mapping[str, np.ndarray]) -> float:
    """Per time unit: at the onset of all stimuli, then during cues, cues with the US, and none."""
    events, outcomes = batch.schedule.events, batch.schedule.protocol.outcomes
    max_levels: dict[str, float] = {}
    strongest_cues: dict[str, float] = {}
    max_total = -1.0
    for context, levels in _iter_stimulus_levels(events):
        max_levels |= {k: max(v, max_levels.get(k, 0)) for k, v in (context | levels).items()}
        if (
            total := sum(level for name, level in levels.items() if name not in outcomes)
        ) > max_total:
            max_total, strongest_cues = total, context | levels | dict.fromkeys(outcomes, 0.0)
    max_step = float(events.templates["duration"].max()) / _STEPS_PER_INPUT

    us_levels = {us: max_levels.get(us, 0.0) for us in outcomes}

    rates = []
    with np.errstate(all="ignore"):
        for set_index in range(len(events.parameter_sets)):
            trajectory = _Trajectory(batch, set_index, initial_state)
            trajectory.set_levels(max_levels)
            rates.append(trajectory.estimate_diagonal_rate())
            for levels in (strongest_cues, strongest_cues | us_levels, {}):
                trajectory.set_levels(levels)
                for _ in range(_STEPS_PER_INPUT):
                    rate = trajectory.estimate_diagonal_rate()
                    rates.append(max(rate, trajectory.estimate_coupled_rate()))
                    trajectory.advance_state(min(max_step, 0.5 / max(rates[-1], 1e-300)))
    return max(rates)


def _iter_stimulus_levels(events: EventTable) -> Iterator[tuple[dict[str, float], ...]]:
    """Yield the context and the other active stimuli, at each template's start and each event."""
    fields = events.templates[["context_index", "first_event", "end_event"]]
    for context_index, first_event, end_event in fields.ravel().tolist():
        context = {} if context_index == NO_CONTEXT else {events.stimuli[context_index]: 1.0}
        levels: dict[str, float] = {}
        yield context, levels
        for _, level, index in events.events[first_event:end_event].tolist():
            levels = {k: v for k, v in (levels | {events.stimuli[index]: level}).items() if v}
            yield context, levels


class _Trajectory:
    """The state of all runs under one parameter set, with the derivatives at that state."""

    def __init__(self, batch: Batch, set_index: int, state: Mapping[str, np.ndarray]) -> None:
        self._batch, self._set_index = batch, set_index
        variables = batch.model.system.get_variables("state")
        self._formulas = {v.name: v.formula for v in variables if v.formula}
        self._state = {"t": np.zeros((1, 1)), "cs": np.zeros((1, batch.layout.unit_count))}
        self._slopes: _State = {}
        for name, values in state.items():
            unit_axes = [batch.layout.unit_count] * (len(batch.layout.get_shape(name)) // 2) or [1]
            self._state[name] = values.reshape(len(values), *unit_axes)

    def set_levels(self, levels: Mapping[str, float]) -> None:
        batch, state = self._batch, self._state
        cs = np.repeat([[levels.get(name, 0.0) for name in batch.stimuli]], batch.model.elements, 1)
        state["since_onset"] = np.where(cs > state["cs"], 0.0, state["since_onset"])
        if batch.model.system.reads_input(SINCE_OFFSET):
            state["since_offset"] = np.where(cs < state["cs"], 0.0, state["since_offset"])
        z = np.array([[levels.get(us, 0.0)] for us in batch.schedule.protocol.outcomes])
        state |= {"cs": cs, "z": z if len(z) == 1 else z[batch.outcome_indices]}
        for variable, level in ((PRESENT, "cs"), (OUTCOME, "z")):
            if batch.model.system.reads_input(variable):
                state[variable.name] = np.maximum(state.get(variable.name, 0.0), state[level])
        self._slopes = self._compute_slopes({})

    def advance_state(self, step: float) -> None:
        """One step of the midpoint method."""
        half_step = {name: step / 2 * slope for name, slope in self._slopes.items()}
        for name, slope in self._compute_slopes(half_step).items():
            self._state[name] = self._state[name] + step * slope
        for name in set(self._batch.model.system.timer_names) - {"t"}:
            self._state[name] = self._state[name] + step
        self._slopes = self._compute_slopes({})

    def estimate_diagonal_rate(self) -> float:
        """The largest magnitude on the diagonal of the Jacobian."""
        perturbation = np.array(_DIAGONAL_PERTURBATION)
        diagonal = [
            (self._compute_slopes({name: perturbation})[name] - slope) / perturbation
            for name, slope in self._slopes.items()
        ]
        return max(map(_compute_max_magnitude, diagonal), default=0.0)

    def estimate_coupled_rate(self) -> float:
        """The spectral radius of the Jacobian, which also detects an oscillation."""
        vector = {name: np.ones_like(slope) for name, slope in self._slopes.items()}
        norms = []
        for _ in range(_POWER_ITERATION_COUNT):
            slopes = self._compute_slopes({k: _COUPLED_PERTURBATION * v for k, v in vector.items()})
            product = {k: (v - self._slopes[k]) / _COUPLED_PERTURBATION for k, v in slopes.items()}
            norms.append(max(map(_compute_max_magnitude, product.values()), default=0.0))
            vector = {name: values / (norms[-1] or 1) for name, values in product.items()}
        last_norms = norms[_POWER_ITERATION_COUNT // 2 :]
        return _COUPLED_RATE_FACTOR * math.pow(math.prod(last_norms), 1 / len(last_norms))

    def _compute_slopes(self, offsets: _State) -> _State:
        state = self._state | {name: self._state[name] + offset for name, offset in offsets.items()}
        evaluator = self._batch.make_evaluator(state, self._set_index)
        seconds = self._batch.schedule.protocol.seconds_per_unit
        return {name: evaluator.evaluate(f) * seconds for name, f in self._formulas.items()}


def _compute_max_magnitude(values: np.ndarray) -> float:
    return float(abs(values[np.isfinite(values)]).max(initial=0))

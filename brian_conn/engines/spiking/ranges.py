"""A coarse run of the rate model, which finds the range of each signal of its twin.

It runs in NumPy: a twin's first result must not wait for a kernel to compile.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from ...batch.batch import Batch
from ...model.evaluation import Evaluator
from ...model.system import NO_ONSET_TIME, ONSET_INTENSITY, OUTCOME, PRESENT, SINCE_OFFSET
from ...protocol.event_table import RunEvents
from ..network.event_inputs import build_stimulus_track
from ..network.signal_table import merge_tracks
from .dynamics import find_linear_coefficient
from .wiring import Signal

_STEPS_PER_CHUNK = 200
#: Of the widest range of the same signal in the same run. It bounds the gain of a quiet unit.
_MIN_RANGE_FRACTION = 0.05
#: A smaller excursion below 0, relative to the range, gets no OFF population.
_NEGLIGIBLE_FRACTION = 1e-4
#: Relative to the signal's peak.
_OSCILLATION_AMPLITUDE = 0.05
_MAX_MAGNITUDE = 1e12


class SignalRange(NamedTuple):
    #: (run, unit): the magnitude that the highest firing rate encodes.
    peak: np.ndarray
    is_signed: bool
    #: The integral of the magnitude over `peak`, in time units, summed over runs and units.
    activity: float


def list_run_events(batch: Batch, dt: float) -> list[RunEvents]:
    table = batch.schedule.events
    rows = batch.subject_indices % table.template_indices.shape[1]
    get_run_events = cache(table.get_run_events)
    return [get_run_events(*key, dt=dt) for key in zip(batch.group_indices, rows, strict=True)]


def build_initial_evaluator(batch: Batch) -> Evaluator:
    """Evaluate the model in its initial state, with no stimulus on."""
    inputs = dict.fromkeys(("t", "z", "cs"), np.zeros((1, 1)))
    optional = filter(batch.model.system.reads_input, (PRESENT, OUTCOME))
    inputs |= {variable.name: np.zeros((1, 1)) for variable in optional}
    return batch.make_evaluator({**batch.initial_state, **inputs})


def measure_ranges(
    batch: Batch, signals: Sequence[Signal], dt: float, min_dt: float
) -> dict[Signal, SignalRange]:
    """Halve the step `dt` while the run is unstable. At `min_dt` that is the model's own fault."""
    # For each signal: its minimum, its maximum and the sum of its magnitude.
    statistics = {signal: [np.zeros((1, 1))] * 3 for signal in signals}
    with np.errstate(all="ignore"):
        for chunks in _iter_signal_chunks(batch, signals, dt):
            for signal, chunk in zip(signals, chunks, strict=True):
                low, high, total = statistics[signal]
                if dt > min_dt and _is_unstable(chunk):
                    return measure_ranges(batch, signals, dt / 2, min_dt)
                chunk = np.nan_to_num(chunk, posinf=0, neginf=0)
                low, high = np.minimum(low, chunk.min(axis=0)), np.maximum(high, chunk.max(axis=0))
                statistics[signal] = [low, high, total + abs(chunk).sum(axis=0)]
        return {
            s: _summarize(low, high, total * dt) for s, (low, high, total) in statistics.items()
        }


def _is_unstable(chunk: np.ndarray) -> bool:
    """Whether a signal diverges, or changes direction with large steps several times in a row."""
    changes = np.diff(chunk, axis=0)
    threshold = (_OSCILLATION_AMPLITUDE * abs(chunk).max(axis=0)) ** 2
    products: np.ndarray = changes[1:] * changes[:-1]
    is_reversal: np.ndarray = products < -threshold
    is_oscillation = is_reversal[2:] & is_reversal[1:-1] & is_reversal[:-2]
    return bool(is_oscillation.any() or not (abs(chunk) < _MAX_MAGNITUDE).all())


def _iter_signal_chunks(
    batch: Batch, signals: Sequence[Signal], dt: float
) -> Iterator[list[np.ndarray]]:
    """Integrate with Euler's method, and yield each signal as (step, run, unit)."""
    system, layout = batch.model.system, batch.layout
    seconds = dt * batch.schedule.protocol.seconds_per_unit
    derivatives = [
        (v.name, v.formula, find_linear_coefficient(system, v))
        for v in system.get_variables("state")
        if v.formula
    ]
    state = {}
    for name, initial in batch.initial_state.items():
        unit_axes = [layout.unit_count] * (len(layout.get_shape(name)) // 2) or [1]
        state[name] = initial.reshape(len(initial), *unit_axes)
    for inputs in _iter_input_chunks(batch, dt):
        samples: list[list[np.ndarray]] = [[] for _ in signals]
        for index, learning in enumerate(inputs["bc_learning"]):
            values = state | {name: chunk[index] for name, chunk in inputs.items()}
            evaluator = Evaluator(
                system, len(layout.stimuli), batch.model.elements, values.__getitem__
            )
            for signal, column in zip(signals, samples, strict=True):
                column.append(evaluator.evaluate(signal.formula) * inputs["bc_running"][index])
            for name, derivative, coefficient in derivatives:
                change = seconds * evaluator.evaluate(derivative)
                if name in system.learned:
                    change = change * learning.reshape(-1, *[1] * (change.ndim - 1))
                if coefficient:  # a fast state reaches its equilibrium, and does not overshoot
                    change = change / np.maximum(seconds * abs(evaluator.evaluate(coefficient)), 1)
                state[name] = state[name] + change
        yield list(map(np.array, samples))


def _summarize(low: np.ndarray, high: np.ndarray, integral: np.ndarray) -> SignalRange:
    peak = np.maximum(-low, high)
    peak = np.maximum(peak, _MIN_RANGE_FRACTION * peak.max(axis=1, keepdims=True))
    peak = np.where(peak > 1e-100, peak, 1.0)
    is_signed = bool((low < -_NEGLIGIBLE_FRACTION * peak).any())
    return SignalRange(peak, is_signed, float((integral / peak).sum()))


def _iter_input_chunks(batch: Batch, dt: float) -> Iterator[Mapping[str, np.ndarray]]:
    """Yield the inputs and the parameters of consecutive steps, as (step, run, ...)."""
    system, runs = batch.model.system, list_run_events(batch, dt)
    constants = [v.name for v in system.get_variables("parameter", "input")]
    constants = [name for name in constants if name in system.constant]
    step_count = max(int(events.edges[-1]) for events in runs)
    tracks = [_build_tracks(batch, run, events) for run, events in enumerate(runs)]
    for first in range(0, step_count, _STEPS_PER_CHUNK):
        steps = np.arange(first, min(first + _STEPS_PER_CHUNK, step_count))
        by_run = [_sample_run(batch, k, runs[k], tracks[k], steps, dt) for k in range(len(runs))]
        chunk = {name: np.stack([part[name] for part in by_run], axis=1) for name in by_run[0]}
        set_indices, rows = np.unique(chunk.pop("bc_parameter_set"), return_inverse=True)
        for name in constants:
            by_set = map(partial(batch.get_constant, name), set_indices.tolist())
            table = np.array([batch.broadcast_to_runs(values) for values in by_set])
            chunk[name] = table[rows, np.arange(batch.run_count)] if len(table) > 1 else (
                np.broadcast_to(table, (len(steps), *table.shape[1:]))
            )  # fmt: skip
        yield chunk


def _build_tracks(batch: Batch, run: int, events: RunEvents) -> list[np.ndarray]:
    """For each sensory stimulus and then the US: (column, row), with the steps and levels first."""
    table = batch.schedule.events
    indices = [table.get_stimulus_index(name) for name in batch.stimuli]
    tracks = []
    for index in (*indices, table.outcome_indices[batch.outcome_indices[run]]):
        levels = np.column_stack(events.get_level_changes(index)[:2])
        tracks.append(merge_tracks(levels, build_stimulus_track(events, index)).T.copy())
    return tracks


def _sample_run(
    batch: Batch,
    run: int,
    events: RunEvents,
    tracks: list[np.ndarray],
    steps: np.ndarray,
    dt: float,
) -> dict[str, np.ndarray]:
    system, columns = batch.model.system, []
    for track in tracks:
        change_steps: np.ndarray = track[0]
        rows = change_steps.searchsorted(steps, "right") - 1
        _, levels, onsets, offsets, _, present = track[:, rows]
        onset_rows = change_steps.searchsorted(onsets.clip(0), "right") - 1
        onset_levels = track[1, onset_rows]
        columns.append([levels, onset_levels, onsets, offsets, present])
    stacked = np.transpose(columns, (1, 2, 0))
    cs, intensity, onsets, offsets, present = stacked[..., :-1].repeat(batch.model.elements, axis=2)

    def get_initial(name: str, default: float) -> np.ndarray | float:
        initial = batch.initial_state.get(name)
        return default if initial is None else batch.broadcast_to_runs(initial)[run]

    def measure_time_since(name: str, event_steps: np.ndarray) -> np.ndarray:
        origin = np.where(event_steps >= 0, event_steps * dt, -get_initial(name, NO_ONSET_TIME))
        return np.asarray((steps[:, None] + 0.5) * dt - origin)

    trial_indices = events.get_trial_indices(steps).clip(max=len(events.trials) - 1)
    trials = events.trials[trial_indices]
    optional = {
        ONSET_INTENSITY: np.where(onsets >= 0, intensity, get_initial(ONSET_INTENSITY.name, 1)),
        SINCE_OFFSET: measure_time_since(SINCE_OFFSET.name, offsets),
        PRESENT: present,
        OUTCOME: stacked[-1, :, -1:],
    }
    return {
        "cs": cs,
        "z": stacked[0, :, -1:],
        "t": steps[:, None] * dt * batch.schedule.protocol.seconds_per_unit,
        "since_onset": measure_time_since("since_onset", onsets),
        **{v.name: values for v, values in optional.items() if system.reads_input(v)},
        "bc_learning": (trials["is_probe"] == 0) & batch.learning,
        "bc_running": steps[:, None] < events.edges[-1],
        "bc_parameter_set": trials["parameter_set_index"],
    }

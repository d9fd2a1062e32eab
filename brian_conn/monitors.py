"""`measure`: a monitor of the user's network as a `Result`."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import brian2
import numpy as np

from . import limits
from .batch.batch import BUILTIN_MEASURES, Spikes
from .batch.measure import Measure, validate_measures
from .batch.measure_checks import check_measure_names
from .batch.measure_table import build_measure_table
from .batch.plan import convert_clock_time
from .batch.recording import assign_trial_slots, round_down
from .engines.spiking.firing_rates import (
    PEAK_WIDTH,
    SpikeCounter,
    check_rate_statistic,
    compute_rate_measure,
    compute_rate_series,
    compute_window_measures,
    convert_to_steps,
)
from .errors import InputError, make_unknown_name_error, prefix_errors
from .result.builder import build_contents, label_measure
from .result.result import Result
from .result.schema import RUN_DIMS, Variable, get_variable_name
from .stimuli.stimuli import Stimuli
from .stimuli.weight_monitor import (
    CueWeights,
    find_cue_synapses,
    is_synapse_monitor,
    read_cue_weights,
)

_SAMPLES_PER_SHORTEST_WINDOW = 20
_MAX_SAMPLE_COUNT = 200_000
_SAMPLE_REDUCTIONS = {"mean": np.add, "integral": np.add, "max": np.maximum, "min": np.minimum}


class _Measurement(NamedTuple):
    measures: dict[str, np.ndarray]
    #: At the steps of `_choose_sample_steps`.
    response: np.ndarray
    unit: str
    #: From the (trial, bin + 1) edges of a `Measure`, in time units, to its (trial, bin) values.
    compute_measure: Callable[[Measure, np.ndarray], np.ndarray]
    spikes: Spikes | None = None


class _Weights(NamedTuple):
    values: CueWeights
    unit: str


def measure(
    monitor: Any,
    stimuli: Stimuli,
    variable: str | None = None,
    *,
    smoothing: Any = None,
    measures: Mapping[str, Measure] | None = None,
    weights: Any = None,
    cues: Mapping[str, Any] | None = None,
) -> Result:
    """Read a monitor in the response windows of the protocol that `stimuli` presented.

    Parameters
    ----------
    monitor : SpikeMonitor, PopulationRateMonitor or StateMonitor
        It must have been active in every response window. The response is the mean rate of its
        neurons in Hz, or the mean of its variable over the recorded units, in SI units.
    stimuli : Stimuli
        They must have run for their `duration`.
    variable : str, optional
        Required for a `StateMonitor` that records several variables: `monitor`, or else `weights`.
    smoothing : float or Quantity, optional
        The peak of a rate is its highest mean over this duration; by default a fifth of the window.
    measures : dict, optional
        As in `simulate`. Their variable is ``"response"``, or one that a `StateMonitor` records.
        A firing rate has only the statistics "mean" and "integral".
    weights : StateMonitor, optional
        A monitor of your `Synapses`; by default `monitor`, if it is one. The mean over each cue's
        recorded synapses, in SI units, becomes the weight ``v``, with columns such as ``v_A``.
    cues : dict, optional
        For each cue, its presynaptic neurons, as a subgroup or as indices. Required with `weights`
        unless the synapses come from the groups of `stimuli`.

    Returns
    -------
    Result
        With one group and one subject, and the response's unit in ``settings["unit"]``.
    """
    if not isinstance(stimuli, Stimuli):
        raise InputError(f"measure takes a monitor and then the Stimuli, but got {stimuli!r}.")
    measures = validate_measures(measures)
    has_state = isinstance(monitor, brian2.StateMonitor)
    cue_weights = None
    if weights is not None:
        weight_variable = None if has_state and weights is not monitor else variable
        cue_weights = _read_weights(weights, stimuli, weight_variable, cues, is_required=True)
        variable = variable if has_state else None
    elif cues is not None or is_synapse_monitor(monitor):
        cue_weights = _read_weights(monitor, stimuli, variable, cues, is_required=cues is not None)
        weights = monitor
    taken = ["v", "v_end", *(f"v_{cue}" for cue in stimuli.protocol.cues)] if cue_weights else []
    check_measure_names(measures, taken=["cs", "z", "response", *taken])
    if has_state:
        if smoothing is not None:
            raise InputError("smoothing applies to firing rates, but monitor is a StateMonitor.")
        _check_variables(measures, ["response", *monitor.record_variables])
        may_be_sparse = bool(cue_weights) and weights is monitor
        measurement = _read_state_monitor(monitor, stimuli, variable, may_be_sparse)
        return _build_result(measurement, stimuli, measures, cue_weights)
    if not isinstance(monitor, brian2.SpikeMonitor | brian2.PopulationRateMonitor):
        raise InputError(
            "measure takes a SpikeMonitor, a PopulationRateMonitor or a StateMonitor, "
            f"but got {monitor!r}."
        )
    if variable is not None:
        raise InputError(f"variable={variable!r} needs a StateMonitor, but got {monitor!r}.")
    if smoothing is not None:
        smoothing = convert_clock_time(smoothing, "smoothing", stimuli.protocol)
    _check_variables(measures, ["response"])
    for name, rate_measure in measures.items():
        check_rate_statistic(name, rate_measure)
    read = _read_spike_monitor if isinstance(monitor, brian2.SpikeMonitor) else _read_rate_monitor
    return _build_result(read(monitor, stimuli, smoothing), stimuli, measures, cue_weights)


def _read_weights(
    monitor: Any, stimuli: Stimuli, variable: str | None, cues: Any, is_required: bool
) -> _Weights | None:
    if not is_synapse_monitor(monitor):
        raise InputError(f"Weights come from a StateMonitor of Synapses, but got {monitor!r}.")
    steps = _read_steps(monitor, stimuli)
    mask = find_cue_synapses(monitor, stimuli, cues)
    if not is_required and (mask is None or not mask.any()):
        return None
    if mask is None:
        raise InputError(
            f"{monitor.source.name!r} does not start from the stimuli's groups. Name the "
            "presynaptic neurons of each cue, as in cues={'A': inputs[:50], 'B': inputs[50:]}."
        )
    variable = _select_variable(monitor, variable)
    values = read_cue_weights(
        monitor, stimuli, variable, mask, steps, _choose_sample_steps(stimuli)
    )
    return _Weights(values, _format_unit(monitor, variable))


def _check_variables(measures: Mapping[str, Measure], names: list[str]) -> None:
    for variable in {measure.variable for measure in measures.values()} - {*names}:
        raise make_unknown_name_error("variable to measure", variable, names)


def _list_bins(bin_edges: np.ndarray, stimuli: Stimuli) -> tuple[np.ndarray, np.ndarray]:
    """Return the (trial, bin) mask of the bins that exist, and their (bin, 2) steps."""
    exists = np.diff(bin_edges) > 0
    times = np.column_stack([bin_edges[:, :-1][exists], bin_edges[:, 1:][exists]])
    return exists, np.rint(times / stimuli.step).astype(np.int64)


def _read_steps(monitor: Any, stimuli: Stimuli) -> np.ndarray:
    start = stimuli.get_start_time()
    if not monitor.code_objects:
        raise InputError(f"The monitor {monitor.name!r} has never run. Add it to the network.")
    return convert_to_steps(monitor.t_[:], start, float(stimuli.clock.dt))


def _read_spike_monitor(monitor: Any, stimuli: Stimuli, smoothing: float | None) -> _Measurement:
    if not monitor.record:
        raise InputError("This SpikeMonitor kept no spike times. Create it with record=True.")
    steps, start = _read_steps(monitor, stimuli), stimuli.get_start_time()
    inactive_intervals = stimuli.monitor_activity.find_inactive_intervals(monitor) - start

    def check_windows(windows: np.ndarray, trial_indices: np.ndarray) -> None:
        for first, end in np.round(inactive_intervals / float(stimuli.clock.dt)):
            for index in trial_indices[(first < windows[:, 1]) & (windows[:, 0] < end)][:1]:
                raise InputError(
                    f"The monitor was not active throughout the window of trial {index + 1}. It "
                    "must be active, and in the same network as the stimuli, from their first "
                    "step on."
                )

    in_run = (steps >= 0) & (steps < stimuli.run_events.edges[-1])
    times = (monitor.t_[:][in_run] - start).clip(0) / stimuli.protocol.seconds_per_unit
    zeros = np.zeros(len(times), dtype=np.int32)
    # A label is read from the result's subject axis, which has only this subject.
    subject = 0 if stimuli.schedule.subject_labels else stimuli.subject_index
    spikes = Spikes(times, monitor.i[:][in_run], zeros, zeros, zeros + subject)
    scale = 1 / (len(monitor.count[:]) * float(stimuli.clock.dt))
    measurement = _measure_rate(steps.searchsorted, check_windows, scale, stimuli, smoothing)
    return measurement._replace(spikes=spikes)


def _read_rate_monitor(monitor: Any, stimuli: Stimuli, smoothing: float | None) -> _Measurement:
    steps = _read_steps(monitor, stimuli)
    check_windows = partial(_find_window_samples, steps, monitor, stimuli)
    cumulative = np.append(0, np.cumsum(monitor.rate_[:]))
    scale = float(monitor.clock.dt / stimuli.clock.dt)
    return _measure_rate(
        lambda ends: cumulative[steps.searchsorted(ends)], check_windows, scale, stimuli, smoothing
    )


def _measure_rate(
    count_spikes: SpikeCounter,
    check_windows: Callable[[np.ndarray, np.ndarray], object],
    scale: float,
    stimuli: Stimuli,
    smoothing: float | None,
) -> _Measurement:
    """`check_windows(windows, trial_indices)` raises if the monitor missed part of a window."""

    def compute_measure(measure: Measure, bin_edges: np.ndarray) -> np.ndarray:
        exists, bins = _list_bins(bin_edges, stimuli)
        check_windows(bins, np.nonzero(exists)[0])
        return compute_rate_measure(count_spikes, scale, measure, bin_edges, stimuli.step)

    events = stimuli.run_events
    check_windows(events.windows, np.arange(len(events.windows)))
    default_span = PEAK_WIDTH * np.diff(events.windows).min()
    span = max(1, round(default_span if smoothing is None else smoothing / stimuli.step))
    measures = compute_window_measures(count_spikes, scale, events, stimuli.step, smoothing)
    response = compute_rate_series(count_spikes, scale, events, _choose_sample_steps(stimuli), span)
    return _Measurement(measures, response, "Hz", compute_measure)


def _select_variable(monitor: Any, variable: str | None) -> str:
    recorded = list(monitor.record_variables)
    if variable is None and len(recorded) != 1:
        raise InputError(f"Name the variable to measure: one of {', '.join(recorded)}.")
    if variable is not None and variable not in recorded:
        raise make_unknown_name_error("recorded variable", variable, recorded)
    return str(variable or recorded[0])


def _format_unit(monitor: Any, variable: str) -> str:
    dimensions = monitor.variables[variable].dim
    return "1" if dimensions.is_dimensionless else str(brian2.get_unit(dimensions))


def _read_state_monitor(
    monitor: Any, stimuli: Stimuli, variable: str | None, may_be_sparse: bool
) -> _Measurement:
    """A monitor of weights may miss a response window; its response is then NaN."""
    variable = _select_variable(monitor, variable)
    steps = _read_steps(monitor, stimuli)
    values = getattr(monitor, f"{variable}_")
    if not len(values):
        raise InputError("This StateMonitor records no unit. Create it with record=True or a list.")
    signal, rows = values.mean(axis=0, dtype=float), []
    windows = stimuli.run_events.windows
    if not may_be_sparse:
        _find_window_samples(steps, monitor, stimuli, windows, np.arange(len(windows)))
    edges = stimuli.run_events.edges
    for (first, end), start in zip(steps.searchsorted(windows), edges, strict=False):
        if first == end:
            rows.append((np.nan, np.nan, np.nan))
            continue
        peak = first + signal[first:end].argmax()
        rows.append((signal[peak], signal[first:end].mean(), (steps[peak] - start) * stimuli.step))
    return _Measurement(
        dict(zip(BUILTIN_MEASURES, np.transpose(rows), strict=True)),
        np.interp(_choose_sample_steps(stimuli), steps, signal),
        _format_unit(monitor, variable),
        partial(_compute_sample_measure, steps, monitor, stimuli, variable),
    )


def _compute_sample_measure(
    steps: np.ndarray,
    monitor: Any,
    stimuli: Stimuli,
    response_name: str,
    measure: Measure,
    bin_edges: np.ndarray,
) -> np.ndarray:
    name = response_name if measure.variable == "response" else measure.variable
    signal = getattr(monitor, f"{name}_").mean(axis=0, dtype=float)
    exists, bins = _list_bins(bin_edges, stimuli)
    indices = _find_window_samples(steps, monitor, stimuli, bins, np.nonzero(exists)[0])
    (first, end), result = indices.T, np.full(exists.shape, np.nan)
    if reduction := _SAMPLE_REDUCTIONS.get(measure.statistic):
        result[exists] = reduction.reduceat(np.append(signal, 0), indices.ravel())[::2]
    else:
        result[exists] = signal[first if measure.statistic == "first" else end - 1]
    if reduction is np.add:
        result[exists] /= end - first
    return result * np.diff(bin_edges) if measure.statistic == "integral" else result


def _find_window_samples(
    steps: np.ndarray,
    monitor: Any,
    stimuli: Stimuli,
    windows: np.ndarray,
    trial_indices: np.ndarray,
) -> np.ndarray:
    """Return (window, 2): the first sample of each window, and the one after its last."""
    indices = steps.searchsorted(windows)
    counts, samples_per_step = np.diff(indices)[:, 0], float(stimuli.clock.dt / monitor.clock.dt)
    min_counts = np.floor(np.diff(windows)[:, 0] * samples_per_step + 1e-6)
    for k in np.flatnonzero(counts < np.maximum(min_counts, 1))[:1]:
        cause = "It was not active throughout." if min_counts[k] else "Record with a smaller dt."
        raise InputError(
            f"The monitor has {counts[k]} samples in the window of trial {trial_indices[k] + 1}. "
            + cause
        )
    return np.asarray(indices)


def _choose_sample_steps(stimuli: Stimuli) -> np.ndarray:
    step_count = stimuli.run_events.edges[-1]
    shortest_window = np.diff(stimuli.run_events.windows).min() * stimuli.step
    stride = round(round_down(shortest_window / _SAMPLES_PER_SHORTEST_WINDOW) / stimuli.step)
    return np.arange(0, step_count + 1, max(stride, math.ceil(step_count / _MAX_SAMPLE_COUNT)))


def _label_measures(
    measurement: _Measurement, stimuli: Stimuli, measures: Mapping[str, Measure]
) -> tuple[dict[str, Variable], dict[str, Variable]]:
    """Return the data variables and the coordinates of `measures`."""
    schedule, trial_count = stimuli.schedule, len(stimuli.run_events.trials)
    value_count = trial_count * sum((measure.bins or 1) + 1 for measure in measures.values())
    limits.require_at_most(limits.MAX_MEASURE_VALUES, value_count, "measured values")
    group_index = schedule.groups.index(stimuli.group_name)
    run = np.array([[0, group_index, stimuli.subject_index]])
    trials = np.tile(np.arange(trial_count), (len(schedule.groups), 1))
    table = build_measure_table(measures, schedule, run, trials, stimuli.step)
    data_vars: dict[str, Any] = {}
    coords: dict[str, Any] = {}
    for name, measure in measures.items():
        with prefix_errors(f"measures[{name!r}]"):
            values = measurement.compute_measure(measure, table.get_bin_edges(name)[0])
        data_vars[name], bin_coords = label_measure(
            name, measure, schedule.protocol, values[None, None, ..., None], RUN_DIMS
        )
        coords |= bin_coords
    return data_vars, coords


def _build_result(
    measurement: _Measurement,
    stimuli: Stimuli,
    measures: Mapping[str, Measure],
    weights: _Weights | None,
) -> Result:
    schedule, events, steps = stimuli.schedule, stimuli.run_events, _choose_sample_steps(stimuli)
    levels = np.column_stack([events.get_levels(k, steps) for k in range(len(stimuli.names))])
    arrays = [
        *((name, ["trial"], values) for name, values in measurement.measures.items()),
        ("cs", ["time", "cue"], levels[:, : len(stimuli.protocol.cues)]),
        ("z", ["time"], levels[:, len(stimuli.protocol.cues) :].sum(axis=1)),
        ("response", ["time"], measurement.response),
    ]
    settings = {"engine": "measured", "unit": measurement.unit, "seed": stimuli.seed, "learned": []}
    if weights:
        arrays.append(("v", ["time", "cue"], weights.values.time_series))
        arrays.append((get_variable_name("v", "end"), ["trial", "cue"], weights.values.by_trial))
        settings |= {"learned": ["v"], "weight_unit": weights.unit}
    data_vars = {
        name: Variable((*RUN_DIMS, *dims), values[None, None]) for name, dims, values in arrays
    }
    coords = {
        "time": Variable(("time",), steps * stimuli.step),
        "cue": Variable(("cue",), np.array(stimuli.protocol.cues, dtype=object)),
    }
    if measures:
        measure_vars, bin_coords = _label_measures(measurement, stimuli, measures)
        data_vars, coords = data_vars | measure_vars, coords | bin_coords
        settings["measures"] = {name: measure.to_dict() for name, measure in measures.items()}
    metadata = {"settings": {**settings, "dt": stimuli.step}}
    group_index = schedule.groups.index(stimuli.group_name)
    selection = {
        "group": slice(group_index, group_index + 1),
        "subject": slice(stimuli.subject_index, stimuli.subject_index + 1),
        "trial": slice(len(events.trials)),
    }
    slots = assign_trial_slots(schedule, None)
    return Result(
        build_contents(
            schedule, slots, data_vars, coords, metadata, measurement.spikes, (), selection
        )
    )

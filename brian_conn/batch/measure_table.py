"""`MeasureTable`: the windows of a batch's measures, as disjoint intervals of each run.

Windows overlap each other and cross trials. An engine therefore computes simple statistics on the
intervals between all their edges, and `MeasureTable.reduce` combines those into the measures.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..errors import InputError, make_unknown_name_error, prefix_errors
from ..protocol.durations import convert_to_time_units
from ..protocol.event_table import NO_TRIAL, EventTable
from ..protocol.protocol import Protocol
from ..protocol.schedule import Schedule
from .measure import Measure

INTERVAL_STATISTICS = ("integral", "max", "min", "first", "last")
#: Edges closer than the margin plus the relative margin times their time are one edge.
EDGE_MARGIN, EDGE_RELATIVE_MARGIN = 1e-8, 1e-13
#: `offset` counts from the trial's start. `length` is that of the interval that starts at the edge,
#: or 0 if no window covers it. The end of a run is offset 0 of the trial after its last.
EDGE_DTYPE = np.dtype([("trial_index", np.int64), ("offset", float), ("length", float)])
_MIN_BIN_WIDTH = 1e-6
_NO_EDGE = np.iinfo(np.int64).max
_REDUCTIONS = {"integral": np.add, "max": np.maximum, "min": np.minimum}
#: A variable and one of `INTERVAL_STATISTICS`.
type Channel = tuple[str, str]


def get_channel(measure: Measure) -> Channel:
    return measure.variable, "integral" if measure.statistic == "mean" else measure.statistic


@dataclass(frozen=True)
class MeasureTable:
    """A timeline is a distinct sequence of trials, which many runs can share."""

    measures: Mapping[str, Measure]
    #: The timeline of each run.
    timeline_indices: np.ndarray
    #: (timeline, edge): ascending times from the run's start, padded with infinity.
    edge_times: np.ndarray
    #: The same as `EDGE_DTYPE` rows. Every timeline ends with at least one padding row.
    edges: np.ndarray
    #: For each measure, (timeline, slot, bin + 1): the index of each bin's edges, or -1.
    bin_edge_indices: Mapping[str, np.ndarray]

    @property
    def interval_count(self) -> int:
        """Interval k lies between the edges k and k + 1."""
        return int(self.edges.shape[1]) - 2

    def get_bin_edges(self, name: str) -> np.ndarray:
        """Return (run, slot, bin + 1): the times of a measure's edges, or NaN."""
        indices = self.bin_edge_indices[name][self.timeline_indices]
        times = self.edge_times[self.timeline_indices[:, None, None], indices]
        return np.asarray(np.where(indices >= 0, times, np.nan))

    def reduce(self, name: str, statistics: np.ndarray) -> np.ndarray:
        """Convert (run, interval, value) of a measure's channel to (run, slot, bin, value)."""
        statistic = self.measures[name].statistic
        indices = self.bin_edge_indices[name][self.timeline_indices]
        exists = (indices[..., :-1] >= 0) & (indices[..., 1:] > indices[..., :-1])
        runs = np.nonzero(exists)[0]
        first, end = indices[..., :-1][exists], indices[..., 1:][exists]
        if statistic in ("first", "last") or (end - first == 1).all():
            values = statistics[runs, end - 1 if statistic == "last" else first]
        else:
            flat = statistics.reshape(-1, statistics.shape[2])
            bounds = np.column_stack([first, end]) + runs[:, None] * self.interval_count
            reduction = _REDUCTIONS[get_channel(self.measures[name])[1]]
            values = reduction.reduceat(np.vstack([flat, flat[:1]]), bounds.ravel())[::2]
        if statistic == "mean":
            timelines = self.timeline_indices[runs]
            values /= (self.edge_times[timelines, end] - self.edge_times[timelines, first])[:, None]
        result = np.full((*exists.shape, statistics.shape[2]), np.nan)
        result[exists] = values
        return result


def build_measure_table(
    measures: Mapping[str, Measure],
    schedule: Schedule,
    runs: np.ndarray,
    kept_trials: np.ndarray,
    dt: float | None = None,
) -> MeasureTable:
    """`runs` is (run, 3): variant, group and subject. `kept_trials` is (group, slot), or -1.

    With `dt`, each edge is rounded to a step as a stimulus edge of its trial would be.
    """
    table = schedule.events
    shape = len(table.templates), *table.template_indices.shape[:2]
    keys = np.ravel_multi_index(tuple(runs.T), shape, mode="wrap")
    distinct, timeline_indices = np.unique(keys, return_inverse=True)
    variants, groups, rows = np.unravel_index(distinct, shape)
    trial_edges = np.empty((len(distinct), table.template_indices.shape[2] + 1))
    for variant in np.unique(variants).tolist():
        selected = variants == variant
        edge_index = groups[selected], rows[selected]
        trial_edges[selected] = table.compute_trial_edges(variant)[edge_index]

    trials = kept_trials[groups]
    templates = np.take_along_axis(table.template_indices[groups, rows], trials, axis=1)
    starts = np.take_along_axis(trial_edges, trials, axis=1)
    starts[(trials < 0) | (templates == NO_TRIAL)] = np.nan
    ends = trial_edges[:, -1:, None].copy()
    if dt is not None:
        for edges, group, row, variant in zip(trial_edges, groups, rows, variants, strict=True):
            steps = table.get_run_events(group, row, variant, dt).edges
            edges[:] = np.pad(steps, (0, len(edges) - len(steps)), mode="edge") * dt
    # Measures with the same window share their edges.
    windows = {n: repr((m.window, m.align, m.stimulus, m.bins)) for n, m in measures.items()}
    times: dict[str, np.ndarray] = {}
    template_indices = variants[:, None] * table.templates.shape[1] + templates
    for name, measure in measures.items():
        if windows[name] in times:
            continue
        with prefix_errors(f"measures[{name!r}]"):
            offsets = compute_bin_offsets(measure, table, schedule.protocol)
            if dt is not None and (width := compute_min_width(offsets)) < dt * (1 - 1e-9):
                raise InputError(
                    f"A bin or window lasts {width:g} time units, which is less than the step, "
                    f"{dt:g}. Use fewer bins, or a smaller dt."
                )
        offsets = offsets.reshape(-1, offsets.shape[2]).take(template_indices, axis=0)
        absolute = starts.repeat(offsets.shape[2], axis=1).reshape(offsets.shape) + offsets
        is_inside = (absolute >= -EDGE_MARGIN) & (absolute <= ends + _get_margin(ends))
        if dt is not None:
            absolute = np.floor(offsets / dt + 0.5) * dt
            absolute += np.take_along_axis(trial_edges, trials, axis=1)[..., None]
            absolute = absolute.clip(0, trial_edges[:, -1:, None])
        times[windows[name]] = np.where(is_inside, absolute, np.inf)

    edge_times, edge_indices = _merge_edges(times)
    bin_edge_indices = {name: edge_indices[window] for name, window in windows.items()}
    edges = _locate_edges(edge_times, trial_edges)
    with np.errstate(invalid="ignore"):
        lengths = np.diff(edge_times, append=np.inf)
    edges["length"] = np.where(_find_covered(edge_indices, edge_times.shape), lengths, 0.0)
    return MeasureTable(measures, timeline_indices, edge_times, edges, bin_edge_indices)


def compute_bin_offsets(measure: Measure, table: EventTable, protocol: Protocol) -> np.ndarray:
    """Return (variant, template, bin + 1): the bins' edges from the trial's start, or NaN."""
    if measure.window is None:
        start, stop = table.templates["window_start"], table.templates["window_stop"]
    else:
        window = convert_window(measure, protocol)
        anchor = compute_alignment_times(measure, table)
        start, stop = anchor + window[0], anchor + window[1]
    if measure.bins is None:
        return np.stack([start, stop], axis=-1)
    return np.linspace(start, stop, measure.bins + 1, axis=-1)


def compute_min_width(offsets: np.ndarray) -> float:
    """Return the width of the narrowest bin of `compute_bin_offsets`."""
    return float(np.nanmin(np.diff(offsets), initial=np.inf))


def convert_window(measure: Measure, protocol: Protocol) -> tuple[float, float]:
    """Return an explicit window in time units."""
    start, stop = (
        convert_to_time_units(time, protocol.explicit_time_unit, "window")
        for time in measure.window
    )
    if (stop - start) / (measure.bins or 1) < _MIN_BIN_WIDTH:
        raise InputError(
            f"window must stop after it starts, with at least {_MIN_BIN_WIDTH:g} time units for "
            f"each bin, but runs from {start:g} to {stop:g}."
        )
    return start, stop


def compute_alignment_times(measure: Measure, table: EventTable) -> np.ndarray:
    """Return (variant, template): the time of the `align` event in the trial, or NaN."""
    if measure.align == "trial":
        return np.zeros(table.templates.shape)
    stimuli, events = np.arange(len(table.stimuli)), table.events
    is_selected = np.isin(stimuli, table.outcome_indices) == (measure.align == "us_onset")
    if measure.stimulus is not None:
        is_context = np.isin(stimuli, table.templates["context_index"])
        is_selected &= ~is_context | np.isin(stimuli, events["stimulus_index"])
        names = [table.stimuli[index] for index in stimuli[is_selected]]
        if measure.stimulus not in names:
            category = f"stimulus for align={measure.align!r}"
            raise make_unknown_name_error(category, measure.stimulus, names)
        is_selected = stimuli == table.get_stimulus_index(measure.stimulus)
    is_onset = measure.align != "cue_offset"
    matches = is_selected[events["stimulus_index"]] & ((events["level"] > 0) == is_onset)
    templates = table.templates.ravel()
    owners = np.arange(len(templates)).repeat(templates["end_event"] - templates["first_event"])
    times = np.full(len(templates), np.nan)
    (np.fmin if is_onset else np.fmax).at(times, owners[matches], events["time"][matches])
    return times.reshape(table.templates.shape)


def _get_margin(times: np.ndarray) -> np.ndarray:
    return EDGE_MARGIN + EDGE_RELATIVE_MARGIN * times


def _merge_edges(times: Mapping[str, np.ndarray]) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Return the distinct finite times of each timeline, and the index of each of `times`."""
    combined = np.hstack([values.reshape(len(values), -1) for values in times.values()])
    order = combined.argsort(axis=1, kind="stable")
    order += np.arange(len(order))[:, None] * order.shape[1]  # flat indices are faster
    ordered = combined.take(order)
    is_new = ordered < np.inf
    with np.errstate(invalid="ignore"):
        is_new[:, 1:] = np.diff(ordered) > _get_margin(ordered[:, 1:])
    ranks = is_new.cumsum(axis=1)
    counts = ranks[:, -1:].copy()
    edge_times = np.full((len(combined), max(counts.max(), 2) + 1), np.inf)
    edge_times[np.arange(edge_times.shape[1]) < counts] = ordered.compress(is_new.ravel())
    ranks *= ordered < np.inf
    indices = np.empty_like(ranks)
    indices.ravel()[order] = ranks - 1
    parts = np.hsplit(indices, np.cumsum([values[0].size for values in times.values()])[:-1])
    return edge_times, {n: p.reshape(times[n].shape) for n, p in zip(times, parts, strict=True)}


def _locate_edges(edge_times: np.ndarray, trial_edges: np.ndarray) -> np.ndarray:
    edges = np.zeros(edge_times.shape, EDGE_DTYPE)
    limits = edge_times + _get_margin(edge_times)
    pairs = zip(trial_edges, limits, strict=True)
    trials = np.array([starts.searchsorted(times, side="right") - 1 for starts, times in pairs])
    # A shorter run repeats its end time, and the end is the trial after its last.
    trial_counts = (trial_edges < trial_edges[:, -1:]).sum(axis=1, keepdims=True)
    trials = np.clip(trials, 0, trial_counts)
    edges["trial_index"] = np.where(edge_times < np.inf, trials, _NO_EDGE)
    offsets: np.ndarray = edge_times - np.take_along_axis(trial_edges, trials, axis=1)
    edges["offset"] = offsets.clip(min=0)
    return edges


def _find_covered(bin_edge_indices: Mapping[str, np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    """Return (timeline, edge): whether a bin contains the interval that starts at the edge."""
    changes = np.zeros(shape[0] * shape[1], np.int64)
    for indices in bin_edge_indices.values():
        exists = (indices[..., :-1] >= 0) & (indices[..., 1:] >= 0)
        offsets = np.arange(shape[0])[:, None, None] * shape[1]
        # A missing bin starts and ends at index 0.
        first, end = (exists * (offsets + part) for part in (indices[..., :-1], indices[..., 1:]))
        changes += np.bincount(first.ravel(), minlength=len(changes))
        changes -= np.bincount(end.ravel(), minlength=len(changes))
    return changes.reshape(shape).cumsum(axis=1) > 0

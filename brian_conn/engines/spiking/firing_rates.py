"""Conversion of spikes to a response, shared by the twin and `measure`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...batch.batch import BUILTIN_MEASURES
from ...batch.measure import Measure
from ...errors import InputError
from ...protocol.event_table import RunEvents

#: Maps steps to the number of spikes before each.
type SpikeCounter = Callable[[np.ndarray], np.ndarray]
#: The peak is the highest mean rate over this fraction of a response window.
PEAK_WIDTH = 0.2
_PEAK_CANDIDATE_COUNT = 41


def convert_to_steps(seconds: Any, start: float, step_seconds: float) -> np.ndarray:
    """Return the step of the experiment that contains each time on Brian2's clock."""
    steps: np.ndarray = np.floor((np.asarray(seconds) - start) / step_seconds + 1e-4)
    return steps.astype(np.int64)


def compute_window_measures(
    count_spikes: SpikeCounter,
    scale: float,
    events: RunEvents,
    dt: float,
    width: float | None = None,
) -> dict[str, np.ndarray]:
    """Return `BUILTIN_MEASURES` by trial, where one spike per step is a response of `scale`.

    `dt` and the peak's `width` are in time units. Spikes outside the window do not count.
    """
    first, end = events.windows.T[..., None]
    length = end - first
    span = np.rint(PEAK_WIDTH * length if width is None else width / dt)
    span = np.clip(span, 1, length).astype(np.int64)
    candidate_count = _PEAK_CANDIDATE_COUNT * max(1, round(PEAK_WIDTH * (length / span).max()))
    starts = first + np.rint(np.linspace(0, 1, candidate_count) * (length - span)).astype(np.int64)
    rates = (count_spikes(starts + span) - count_spikes(starts)) / span
    peak_starts = np.take_along_axis(starts, rates.round(12).argmax(axis=1)[:, None], axis=1)
    measures = (
        scale * rates.max(axis=1),
        scale * ((count_spikes(end) - count_spikes(first)) / length)[:, 0],
        ((peak_starts + span / 2)[:, 0] - events.edges[:-1]) * dt,
    )
    return dict(zip(BUILTIN_MEASURES, measures, strict=True))


def check_rate_statistic(name: str, measure: Measure) -> None:
    if measure.statistic not in ("mean", "integral"):
        raise InputError(
            f"measures[{name!r}]: {measure.variable!r} is a firing rate, which has no value at an "
            f"instant, so it has no statistic {measure.statistic!r}. Use 'mean' or 'integral', "
            "with bins or a short window."
        )


def compute_rate_measure(
    count_spikes: SpikeCounter, scale: float, measure: Measure, bin_edges: np.ndarray, dt: float
) -> np.ndarray:
    """Return the value of each bin. `bin_edges` are in time units, and NaN where there are none."""
    steps = np.rint(np.nan_to_num(bin_edges) / dt).astype(np.int64)
    widths = np.diff(bin_edges)
    integrals = np.where(widths > 0, np.diff(count_spikes(steps)) * scale * dt, np.nan)
    return np.asarray(integrals / widths if measure.statistic == "mean" else integrals)


def compute_rate_series(
    count_spikes: SpikeCounter, scale: float, events: RunEvents, steps: np.ndarray, span: int
) -> np.ndarray:
    """Return the mean response over `span` steps around each of `steps`."""
    first = np.clip(steps - span // 2, 0, events.edges[-1] - 1)
    end = np.clip(steps + span - span // 2, 1, events.edges[-1])
    return np.asarray(scale * (count_spikes(end) - count_spikes(first)) / (end - first))

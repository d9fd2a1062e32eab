"""Pairing of two results' time series, sample by sample within each shared trial."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..plots.view import View
from ..result.result import Result
from .alignment import OUTCOME_KEY, ResultTable, TrialPairs

#: They come from the protocol, which the results share.
_STIMULI = ("cs", "z")
_COLUMNS = [OUTCOME_KEY, "group", "subject", "phase", "trial", "time", "variable"]


class _Run(NamedTuple):
    times: np.ndarray
    #: The start of each trial, and the end of the run.
    edges: np.ndarray
    series: dict[str, np.ndarray]


def align_time_courses(
    table: ResultTable, reference: ResultTable, pairs: TrialPairs
) -> pd.DataFrame:
    """Interpolate the result at the reference's samples, by the time since each trial's start.

    Where the models' default ITIs differ, each trial ends with the shorter.
    """
    parts = []
    for key, rows in pairs.rows.groupby([OUTCOME_KEY, "group", "subject"], sort=False):
        outcome, group, subject = key
        run = next(_iter_runs(table.results, outcome, group, subject), None)
        others = list(_iter_runs(reference.results, outcome, group, subject)) or list(
            _iter_runs(reference.results, outcome, group, None)
        )
        if run is None or not others:
            continue
        times, edges, _ = others[0]
        trials = edges.searchsorted(times + 1e-9, side="right").clip(max=len(edges) - 1)
        indices: np.ndarray = trials - 1
        shifts: np.ndarray = run.edges[indices] - edges[indices]
        own_times = times + shifts
        is_shared = np.isin(trials, rows["trial"]) & (own_times <= run.edges[trials] + 1e-9)
        phases = rows.set_index("trial")["phase"].reindex(trials).to_numpy()
        for name in (name for name in others[0].series if name in run.series):
            values = np.interp(own_times, run.times, run.series[name], right=np.nan)
            expected = np.mean([other.series[name] for other in others], axis=0)
            labels = dict(zip(_COLUMNS, (*key, phases, trials, times, name), strict=True))
            frame = pd.DataFrame({**labels, "value": values, "reference": expected})
            parts.append(frame[is_shared & np.isfinite(values - expected)])
    return pd.concat(parts) if parts else pd.DataFrame(columns=[*_COLUMNS, "value", "reference"])


def _iter_runs(results: Sequence[Result], outcome: Any, group: Any, subject: Any) -> Iterator[_Run]:
    """Yield the runs of `subject`, or with None those of the whole group."""
    for result in (item.select_outcome(outcome or None) for item in results):
        data = result.data
        if "time" not in data.dims or group not in data["group"].values:
            continue
        for label in data["subject"].values.tolist():
            if subject in (None, label):
                view = View.from_run(result, group, label, None)
                series = dict(_iter_series(view.get_run_data()))
                yield _Run(data["time"].values, view.run_events.edges, series)


def _iter_series(run: Any) -> Iterator[tuple[str, np.ndarray]]:
    """A variable of the cues has a series for each, summed over its elements."""
    for name, variable in run.data_vars.items():
        if "time" not in variable.dims or "cue_post" in variable.dims or name in _STIMULI:
            continue
        values = (
            variable.values.reshape(*variable.shape[:2], -1) if "cue" in variable.dims else None
        )
        if values is None:
            yield name, variable.values
        else:
            names = (f"{name}_{cue}" for cue in run["cue"].values)
            yield from zip(names, values.sum(axis=2).T, strict=True)

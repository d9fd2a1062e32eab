"""`View`: a selection of a result's data, with its trial templates and events."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..batch.batch import BUILTIN_MEASURES
from ..errors import InputError
from ..protocol.event_table import NO_TRIAL, EventTable, RunEvents
from ..protocol.schedule import Schedule
from ..protocol.timing import Pulse, TrialTemplate
from ..result.columns import read_measures, select_column
from ..result.result import Result
from ..result.schema import list_outcomes
from ..result.selection import Names, Point, Subject, select_data
from ..result.trial_events import read_run_schedule, read_trial_events
from ..validation import validate_text
from .lines import Palette
from .phases import TrialAxis
from .style import format_label
from .variables import format_outcome_suffix, format_unit_suffix

if TYPE_CHECKING:
    import xarray as xr

_MEASURE_LABELS = {
    "response_mean": "Mean response",
    "response_peak": "Peak response",
    "peak_time": "Time of the peak",
}


class TrialSet(NamedTuple):
    """The trials of one type in one phase of one group. The arrays are (subject, occurrence).

    Where a subject has fewer occurrences than another, its number is 0 and its value NaN.
    """

    group: str
    #: Any one of the set. Its members may differ in their timing.
    template: TrialTemplate
    numbers: np.ndarray
    values: np.ndarray


@dataclass(frozen=True)
class View:
    result: Result
    data: xr.Dataset

    @staticmethod
    def from_result(result: Result, group: Names, subject: Subject, point: Point) -> View:
        """Select groups and subjects, omitting groups without a kept trial."""
        data = select_data(result, group, subject, point)
        has_trials = (data["phase"] != "").any(data["phase"].dims[1:]).values
        if not has_trials.any():
            raise InputError(f"This result kept no trial of group {group!r}.")
        return View(result, data if has_trials.all() else data.isel(group=has_trials))

    @staticmethod
    def from_run(result: Result, group: str | None, subject: Subject, point: Point) -> View:
        """Select one run: by default, the first subject of the first group."""
        group = None if group is None else validate_text(group, "group")
        data = select_data(result, group, subject, point).isel(group=[0])
        return View(
            result, data.isel(subject=[(data["type"].values[0] != "").any(axis=1).argmax()])
        )

    @property
    def groups(self) -> list[str]:
        return [str(group) for group in self.data["group"].values]

    @cached_property
    def trial_events(self) -> EventTable:
        """The templates at the selected sweep point, indexed along the axes of `data`."""
        return read_trial_events(self.result, self.data)

    @cached_property
    def schedule(self) -> Schedule:
        """The first subject's schedule. Only results with time series or spikes have one."""
        return read_run_schedule(self.result, self.data)

    @cached_property
    def run_events(self) -> RunEvents:
        """The events of the first run."""
        return self.schedule.events.get_run_events(self.schedule.groups.index(self.groups[0]), 0)

    @cached_property
    def outcomes(self) -> Sequence[str]:
        """The selected outcome or, for a measured network, all of them."""
        return list_outcomes(self.data) or self.result.protocol.outcomes

    @cached_property
    def palette(self) -> Palette:
        table = self.trial_events
        indices = np.unique(table.templates["label_index"][0], return_index=True)[1]
        return Palette(
            self.result.protocol, (table.get_template(0, int(k)) for k in np.sort(indices))
        )

    @cached_property
    def trial_axis(self) -> TrialAxis:
        return TrialAxis(self.result.protocol, self.groups, self.data["subject"].values)

    @property
    def sd_suffix(self) -> str:
        """The suffix of an axis label for a mean over subjects."""
        counts = {self.data.sizes["subject"]}
        if self.result.protocol.subject_labels:
            counts = set((self.data["type"].values != "").any(axis=2).sum(axis=1).tolist())
        text = " to ".join(f"{count:,}" for count in sorted({min(counts), max(counts)}))
        return f"\n(mean ± SD of {text} subjects)" if max(counts) > 1 else ""

    def format_measure_label(self, measure: str) -> str:
        if measure not in BUILTIN_MEASURES:
            return format_label(measure) + self.sd_suffix
        unit = "" if measure == "peak_time" else format_unit_suffix(self.result)
        return _MEASURE_LABELS[measure] + unit + format_outcome_suffix(self.result) + self.sd_suffix

    def get_run_data(self) -> xr.Dataset:
        """Return the first run, without the trials that only other groups have."""
        run = self.data.isel(group=0, subject=0)
        if not (exists := run["phase"].values != "").any():
            raise InputError(f"This result kept no trial of group {self.groups[0]!r}.")
        return run.isel(trial=exists)

    def get_group_variable(self, name: str, group: str) -> xr.DataArray:
        """Return variable `name`, without the trials that only other groups have."""
        return _select_group(self.data[name], group)

    def iter_trial_sets(self, measure: str) -> Iterator[TrialSet]:
        """Yield a column of `Result.trials` by trial type, omitting the types that it lacks."""
        variable = select_column(self.data, measure)
        trial_sets = self.split_by_type(variable, by_window=measure in self._response_columns)
        return (s for s in trial_sets if measure in BUILTIN_MEASURES or np.isfinite(s.values).any())

    def split_by_type(self, variable: xr.DataArray, by_window: bool = False) -> Iterator[TrialSet]:
        """Split by group, phase and type and, if `by_window`, by a US in the response window."""
        table = self.trial_events
        templates = table.templates[0]
        keys = templates["phase_index"] * len(table.labels) + templates["label_index"]
        keys = 4 * keys + 2 * templates["is_probe"] + (self._find_us_in_windows() & by_window)
        numbers = np.append(self.data["trial"].values, 0)
        for group, order, values in zip(
            self.groups, table.template_indices, variable.values, strict=True
        ):
            subjects, trials = np.nonzero(order != NO_TRIAL)
            indices = order[subjects, trials]
            # The sets are in the order of the phases, and then of their first templates.
            entries = keys[indices].argsort(kind="stable")
            entry_keys = keys[indices[entries]]
            parts = np.split(entries, np.flatnonzero(np.diff(entry_keys)) + 1)
            phases = list(self.result.protocol.groups[group])
            ranks = {k: phases.index(name) for k, name in enumerate(table.phases) if name in phases}
            firsts = [int(indices[part].min()) for part in parts]
            sort_keys = [(ranks[templates["phase_index"][index]], index) for index in firsts]
            for (_, index), part in sorted(zip(sort_keys, parts, strict=True), key=itemgetter(0)):
                counts = np.bincount(subjects[part], minlength=len(order))
                columns = np.full((len(order), counts.max()), -1)
                columns[np.arange(counts.max()) < counts[:, None]] = trials[part]
                set_values = values[np.arange(len(values))[:, None], columns]
                set_values[np.broadcast_to(columns < 0, set_values.shape[:2])] = np.nan
                yield TrialSet(group, table.get_template(0, index), numbers[columns], set_values)

    def _find_us_in_windows(self) -> np.ndarray:
        """Return `has_us_in_window` for every template."""
        table = self.trial_events
        outcomes = list(map(table.get_stimulus_index, self.outcomes))
        pulses = table.pulses[np.isin(table.pulses["stimulus_index"], outcomes)]
        owners = table.templates[0, pulses["trial_index"]]
        overlaps = (pulses["start"] < owners["window_stop"]) & (
            owners["window_start"] < pulses["stop"]
        )
        return np.isin(np.arange(table.templates.shape[1]), pulses["trial_index"][overlaps])

    def list_us_pulses(self, template: TrialTemplate) -> list[Pulse]:
        """Return the selected outcome's pulses of non-zero intensity."""
        return [p for p in template.pulses if p.name in self.outcomes and p.intensity]

    def has_us_in_window(self, template: TrialTemplate) -> bool:
        """Return whether the measured response includes the unconditioned response."""
        start, stop = template.window
        return any(p.start < stop and start < p.stop for p in self.list_us_pulses(template))

    def is_unconditioned(self, template: TrialTemplate, measure: str) -> bool:
        """Return whether `measure` is of the response, in a default window that holds the US."""
        return measure in self._response_columns and self.has_us_in_window(template)

    @cached_property
    def _response_columns(self) -> set[str]:
        measures = read_measures(self.data).items()
        return {
            *BUILTIN_MEASURES,
            *(n for n, m in measures if m.variable == "response" and not m.window),
        }


def _select_group(variable: xr.DataArray, group: str) -> xr.DataArray:
    variable = variable.sel(group=group)
    exists = np.atleast_2d(variable["phase"].values != "").any(axis=0)
    return variable if exists.all() else variable.isel(trial=exists)

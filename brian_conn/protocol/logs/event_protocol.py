"""`EventProtocol`: each subject's trials and timing from an event log."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ... import limits
from ...errors import InputError, make_unknown_name_error
from ...io.event_files import read_categorical_events
from ...io.tables import convert_to_table
from .. import display
from ..durations import (
    parse_duration,
    parse_range,
)
from ..event_table import EVENT_DTYPE, NO_CONTEXT, TEMPLATE_DTYPE, EventTable, copy_rows
from ..outcomes import resolve_outcomes
from ..protocol import parse_time_unit
from ..settings import CUE_SETTINGS, validate_settings
from . import segmentation
from .base_protocol import RUN_GAP_NAMES, LoggedProtocol
from .event_rows import ONSET_UNITS, EventRows, check_numbers, read_types
from .log import MISSING_LABEL, RUN_COLUMNS, Log, build_log
from .onset_checks import check_onset_unit, check_restarts
from .segmentation import Trials
from .sensory_units import TrialPulses, convert_to_units

_GAP_NAMES = ("max_gap", *RUN_GAP_NAMES)
#: Columns that would change the schedule if they were read, and what to do instead.
_IGNORED_COLUMNS = {
    "context": "Give each context a cue in stimuli, or pass one for all trials as context=.",
    "us_intensity": "Rename it to 'intensity'.",
}
_DURATION_NAMES = ("cs_duration", "us_duration")
_DECIMAL_PLACES = 10


class EventProtocol(LoggedProtocol):
    """Every trial is a template of its own."""

    setting_names = (*_DURATION_NAMES, "iti", "us_intensity", "context", "window", *CUE_SETTINGS)
    _rows: EventRows
    _trials: Trials
    _lowered: EventTable
    #: The constructor's `iti`, which a model's default may replace, and the table for it.
    _completed: tuple[Any, EventTable]

    @staticmethod
    def read_log(source: Any, stimuli: Any) -> Log:
        if isinstance(source, str | os.PathLike | list | tuple):
            source = read_categorical_events(source)
        table = convert_to_table(source, "events", ())
        for name in ("onset", "duration"):
            table.get_column_index(name)
        return build_log(
            table,
            "trial_type",
            stimuli,
            ("group", "subject", *RUN_COLUMNS, "phase", "trial"),
            ("onset", "duration", "intensity", "probe"),
            nullable_columns=("phase", "trial"),
            ignored_columns=_IGNORED_COLUMNS,
        )

    def __init__(self, log: Log, /, **options: Any) -> None:
        super().__init__(log, **options)
        own = _pop_own_options(options)
        if (time_unit := parse_time_unit(options.get("time_unit"))) is None:
            raise InputError('Events are in seconds, so they need a time_unit, such as "0.2 s".')
        notations = log.notations or [f"({label})" for label in log.labels["type"]]
        options["us"] = outcomes = resolve_outcomes(options.get("us", "US"), notations)
        types, entries = read_types(log, outcomes)
        for us in outcomes if log.notations is None else ():
            if us != "US" and not any(us in item.outcomes for item in types):
                raise make_unknown_name_error("trial_type for us", us, log.labels["type"])
        check_numbers(log, types)
        cue_names = sorted({cue for item in types for cue in item.cues})
        limits.require_at_most(limits.MAX_CUES, len(cue_names), "cues")
        names, runs = (*cue_names, *outcomes), segmentation.number_runs(log)
        rows = EventRows(log, types, outcomes, names, runs, own["onset_unit"] or "s")
        vars(self).update(_options=own, _rows=rows, explicit_time_unit=time_unit)
        check_restarts(log, runs, rows.get_row_flags()[0])
        trials = self._segment_log(own)
        first_rows = trials.pulses.row[trials.first_pulses]
        phases = log.get_codes("phase")[first_rows]
        for trial in np.flatnonzero(phases == MISSING_LABEL):
            raise log.make_row_error(first_rows[trial], "column 'phase' is empty.")
        self._set_outline(trials.pulses.row, phases[trials.owners], entries, options)
        self._arrange_trials(first_rows)
        vars(self).update(_trials=trials, _lowered=self._lower_trials(trials, own))
        vars(self).update(
            _completed=(self.settings["iti"], self._complete_variant(self._lowered, {}))
        )

    def build_event_table(
        self, variants: Sequence[Mapping[str, Any]], subjects: int, seed: int
    ) -> EventTable:
        for name in variants[0].keys() - self._list_sweepable():
            raise InputError(f"{name} cannot be swept, because the events give that time.")
        limits.require_at_most(
            limits.MAX_LOG_ROWS,
            len(variants) * len(self.log),
            "events over all timings of the sweep",
        )
        tables = [self._build_variant(validate_settings(changes)) for changes in variants]
        if len(tables) == 1:
            return tables[0]
        templates = np.concatenate([table.templates for table in tables])
        offsets = np.cumsum([0, *(len(table.events) for table in tables[:-1])])[:, None]
        templates["first_event"] += offsets
        templates["end_event"] += offsets
        events = np.concatenate([table.events for table in tables])
        return replace(tables[0], templates=templates, events=events)

    def get_trial_columns(self) -> dict[str, np.ndarray]:
        onsets = self._scatter_trials(self._trials.starts, np.nan)
        return super().get_trial_columns() | {"onset": onsets}

    def _list_sweepable(self) -> set[str]:
        is_missing = ~(self.log.columns["duration"] > 0)
        has_cues, has_us = self._rows.get_row_flags()
        is_used = {
            "cs_duration": is_missing & has_cues,
            "us_duration": has_us & (is_missing | has_cues),
        }
        return {"us_intensity", *(name for name, rows in is_used.items() if rows.any())}

    def _build_variant(self, changes: Mapping[str, Any]) -> EventTable:
        if not changes and self.settings["iti"] == self._completed[0]:
            return self._completed[1]
        table = self._lowered
        if changes.keys() & _DURATION_NAMES:
            options = {**self._options, **changes}
            trials = self._segment_log(options)
            varied = (
                self._lower_trials(trials, options)
                if len(trials.starts) == len(self._trials.starts)
                else None
            )
            if varied is None or not (
                varied.labels == table.labels
                and np.array_equal(varied.templates["label_index"], table.templates["label_index"])
            ):
                raise InputError(
                    f"With {dict(changes)}, the events form other trials, so the sweep cannot "
                    "have it. Add a column 'trial', or simulate a protocol for each value."
                )
            table = varied
        return self._complete_variant(table, changes)

    def _complete_variant(self, table: EventTable, changes: Mapping[str, Any]) -> EventTable:
        """Apply the settings that a sweep or a model's default can change after segmentation."""
        settings, trials, log = {**self.settings, **changes}, self._trials, self.log
        if isinstance(settings["iti"], tuple):
            raise InputError("iti must be one time here, not a range: the events give the ITIs.")
        iti = self._convert_time(settings["iti"], "iti")

        templates, rows = copy_rows(table.templates[0]), self._first_rows
        ends, gaps = self._find_run_gaps(self._rows.runs)
        lead_times = trials.starts[ends + 1].clip(min=0) / self.seconds_per_unit
        gaps = np.where(np.isnan(gaps), iti, gaps) + lead_times
        templates["iti_min"][ends] = gaps.round(_DECIMAL_PLACES)
        templates["iti_min"][self._last_trials] = iti
        ends = np.append(ends, self._last_trials)
        overhangs = templates["window_stop"] - templates["duration"]
        intervals: np.ndarray = templates["iti_min"]
        intervals[ends] = intervals[ends].clip(min=overhangs[ends])
        templates["iti_max"] = templates["iti_min"]
        lengths = templates["duration"] + templates["iti_min"]
        for trial in np.flatnonzero(lengths > limits.MAX_DURATION):
            raise log.make_row_error(
                rows[trial],
                f"this trial lasts {lengths[trial]:g} time units with its ITI; the limit is "
                f"{limits.MAX_DURATION:g}. Onsets must count from the start of their run.",
            )
        for trial in np.flatnonzero(overhangs > templates["iti_min"] + 1e-9):
            raise log.make_row_error(
                rows[trial],
                f"the window ends {templates['window_stop'][trial]:g} time units after the "
                f"trial's start, but the next trial starts after {lengths[trial]:g}.",
            )
        table = replace(table, templates=templates[None])
        if settings["us_intensity"] == 1:
            return table
        is_us = np.isin(table.events["stimulus_index"], table.outcome_indices)
        return table.scale_levels(np.where(is_us, settings["us_intensity"], 1.0))

    def _segment_log(self, options: Mapping[str, Any]) -> Trials:
        times = (self._convert_option(options, name) for name in (*_DURATION_NAMES, "max_gap"))
        cs_duration, us_duration, max_gap = (
            None if time is None else time * self.seconds_per_unit for time in times
        )
        pulses = self._rows.build_pulses(cs_duration, us_duration)
        if self._options["onset_unit"] is None:
            check_onset_unit(self.log, pulses)
        return segmentation.segment_trials(self.log, pulses, max_gap)

    def _lower_trials(self, trials: Trials, options: Mapping[str, Any]) -> EventTable:
        """Return the table with a `us_intensity` of 1, and without the ITI after each run."""
        log, pulses, owners = self.log, trials.pulses, trials.owners
        rows, stimuli = pulses.row[trials.first_pulses], (*self.cues, *self.outcomes)

        def convert_seconds(seconds: np.ndarray) -> np.ndarray:
            return np.asarray((seconds / self.seconds_per_unit).round(_DECIMAL_PLACES))

        starts = convert_seconds(pulses.start - trials.starts[owners])
        stops = convert_seconds(pulses.stop - trials.starts[owners])
        # Within the margin, a stimulus can still be on when it next comes on.
        order = pulses.stimulus.astype(np.int16).argsort(kind="stable")
        is_repeat = (np.diff(pulses.stimulus[order]) == 0) & (np.diff(owners[order]) == 0)
        earlier, later = order[:-1][is_repeat], order[1:][is_repeat]
        stops[earlier] = np.minimum(stops[earlier], starts[later])

        indices = {name: index for index, name in enumerate(stimuli)}
        units = convert_to_units(
            TrialPulses(owners, starts, stops, pulses.stimulus, pulses.level),
            self._rows.stimulus_names,
            indices,
            self.settings,
        )
        times = np.append(units.stop, units.start)  # the stable sort keeps offsets before onsets
        order = (np.tile(units.trial, 2) + 1j * times).argsort(kind="stable")
        events = np.empty(len(order), EVENT_DTYPE)
        events["time"] = times[order]
        events["level"] = np.append(np.zeros(len(units.level)), units.level)[order]
        events["stimulus_index"] = np.tile(units.stimulus, 2)[order]

        templates = np.zeros(len(rows), TEMPLATE_DTYPE)
        durations: np.ndarray = np.maximum.reduceat(stops, trials.first_pulses)
        templates["duration"] = durations
        periods = convert_seconds(np.diff(trials.starts, append=0))
        intervals: np.ndarray = periods - durations
        templates["iti_min"] = intervals.clip(min=0)
        if options["window"] is None:
            windows = segmentation.compute_windows(trials, self._positions // self._shape[2])
            window: list[Any] = [convert_seconds(times - trials.starts) for times in windows]
            window[1] = window[1].clip(max=durations)
        else:
            window = [self._convert_time(time, "window") for time in options["window"]]
            if window[0] >= window[1]:
                raise InputError(f"The window {tuple(window)} must start before it stops.")
        templates["window_start"], templates["window_stop"] = window
        is_probe = np.array([item.is_probe for item in self._rows.types])[log.columns["type"]]
        is_probe |= log.columns.get("probe", 0) != 0
        templates["is_probe"] = np.logical_or.reduceat(is_probe[pulses.row], trials.first_pulses)
        templates["context_index"] = indices.get(self.settings["context"], NO_CONTEXT)
        templates["phase_index"] = log.get_codes("phase")[rows]
        event_counts = 2 * np.bincount(units.trial, minlength=len(rows))
        templates["end_event"] = end_events = event_counts.cumsum()
        templates["first_event"] = end_events - event_counts
        is_distinct = np.ones(len(owners), dtype=bool)
        is_distinct[later] = False
        templates["label_index"], labels = self._rows.label_trials(
            trials, is_distinct, templates["is_probe"]
        )
        template_indices = self._scatter_trials(np.arange(len(rows)))
        return EventTable(
            stimuli=stimuli,
            outcome_indices=tuple(range(len(self.cues), len(stimuli))),
            phases=log.get_labels("phase"),
            labels=labels,
            parameter_sets=((),),
            templates=templates[None],
            events=events,
            template_indices=template_indices,
            iti_fractions=np.zeros(template_indices.shape),
        )

    def _to_resolved_dict(self) -> dict[str, Any]:
        data = super()._to_resolved_dict()
        if self._options["cs_duration"] is None:  # the outline's default does not apply
            del data["cs_duration"]
        return data

    def _format_caption(self) -> str:
        names = ("us_intensity", "context", *CUE_SETTINGS)
        settings = {name: self.settings[name] for name in names}
        return display.format_caption(
            {"time_unit": self.explicit_time_unit, **self._options, **settings}
        )


def _pop_own_options(options: dict[str, Any]) -> dict[str, Any]:
    """Remove and validate what applies to the log's rows, and not to the outline."""
    values = {name: options.pop(name, None) for name in (*_GAP_NAMES, *_DURATION_NAMES, "window")}
    own: dict[str, Any] = dict.fromkeys(values)
    for name, value in values.items():
        if value is not None and name == "window":
            own[name] = parse_range(value, name)
        elif value is not None:
            own[name] = parse_duration(value, name, positive=name in _DURATION_NAMES)
    if (unit := options.pop("onset_unit", None)) not in (None, *ONSET_UNITS):
        raise make_unknown_name_error("onset_unit", unit, ONSET_UNITS)
    return own | {"onset_unit": unit}

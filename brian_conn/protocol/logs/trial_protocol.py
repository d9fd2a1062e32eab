"""`TrialProtocol`: each subject's trials from a table without times."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ... import limits
from ...errors import InputError
from ...io.tables import convert_to_table
from ..durations import parse_duration
from ..event_table import EventTable, build_event_table
from ..outcomes import resolve_outcomes
from ..randomization import format_omission_label
from .base_protocol import RUN_GAP_NAMES, LoggedProtocol, parse_terms
from .log import RUN_COLUMNS, Log, build_log
from .segmentation import number_runs

#: Columns that would change the schedule if they were read, and what to do instead.
_IGNORED_COLUMNS = {
    **dict.fromkeys(("onset", "duration"), "To use the times, call Protocol.from_events."),
    **dict.fromkeys(
        ("cs_duration", "us_duration", "gap"),
        "Pass one value as a setting, or give each trial's times to Protocol.from_events.",
    ),
    "context": "Add each context to the types as a cue, or pass one for all trials as context=.",
    "us_intensity": "Rename it to 'intensity'.",
}


class TrialProtocol(LoggedProtocol):
    """The templates are those of the outline. A trial's own ITI is a fraction of the longest."""

    setting_names = (
        *("cs_duration", "us_duration", "gap", "iti", "us_intensity"),
        *("context", "configural", "window", "intensity", "features"),
    )
    #: The run of each row.
    _runs: np.ndarray
    #: For each type, whether it has an outcome.
    _has_us: np.ndarray
    _template_indices: np.ndarray

    @staticmethod
    def read_log(source: Any, stimuli: Any) -> Log:
        table = convert_to_table(source, "trials", ["type"])
        labels = "group", "subject", *RUN_COLUMNS, "phase"
        numbers = "trial", "iti", "intensity", "probe"
        return build_log(table, "type", stimuli, labels, numbers, _IGNORED_COLUMNS)

    def __init__(self, log: Log, /, **options: Any) -> None:
        super().__init__(log, **options)
        gaps = {name: options.pop(name, None) for name in RUN_GAP_NAMES}
        gaps = {k: gap if gap is None else parse_duration(gap, k) for k, gap in gaps.items()}
        notations = log.notations or log.labels["type"]
        options["us"] = resolve_outcomes(options.get("us", "US"), notations)
        terms = parse_terms(log, notations, options["us"])
        if (flags := log.columns.get("probe")) is not None:
            is_probe = np.array([term.probe for term in terms])[log.columns["type"]]
            log.require_rows(
                is_probe | ~(flags > 0),
                "column 'probe' is true, but {type!r} is not a probe. In a trial table, write a "
                "probe with '#' in its notation, as in '#A'.",
            )
        if (itis := log.columns.get("iti")) is not None:
            is_valid = ~((itis < 0) | (itis > limits.MAX_DURATION))
            log.require_rows(
                is_valid, f"iti must be from 0 to {limits.MAX_DURATION:g}, not {{value:g}}.", itis
            )
        has_us = [any(period.us for period in term.periods) for term in terms]
        log.check_intensities(has_us)
        runs = number_runs(log)
        rows = _sort_rows(log, runs)
        groups, phases, types = (log.get_codes(name)[rows] for name in ("group", "phase", "type"))
        self._set_outline(rows, phases, [term.label for term in terms], options)
        self._arrange_trials(rows)
        if np.ptp(self._outline_templates({})[0].iti):
            raise InputError(
                "iti must be one time here, not a range. Give the table a column 'iti' instead."
            )
        design = self.outline.resolve_timing({})
        keys = ((g, p, t.label) for g in design for p in design[g] for t in design[g][p].trials)
        indices = {key: index for index, key in enumerate(keys)}
        labels = log.get_labels("group"), log.get_labels("phase"), [term.label for term in terms]
        shape = tuple(map(len, labels))
        distinct, inverse = np.unique(
            np.ravel_multi_index((groups, phases, types), shape), return_inverse=True
        )
        lookup = [
            indices[labels[0][group], labels[1][phase], labels[2][index]]
            for group, phase, index in zip(*np.unravel_index(distinct, shape), strict=True)
        ]
        vars(self).update(_options=gaps, _runs=runs, _has_us=np.array(has_us))
        vars(self).update(_template_indices=np.array(lookup)[inverse])
        self.build_event_table([{}], 1, 0)  # validates the gaps

    def build_event_table(
        self, variants: Sequence[Mapping[str, Any]], subjects: int, seed: int
    ) -> EventTable:
        indices = self._scatter_trials(self._template_indices)
        templates = tuple(map(self._outline_templates, variants))
        table = build_event_table(
            templates, self.cues, self.outcomes, indices, np.zeros(indices.shape)
        )
        table = self._apply_itis(table, is_swept="iti" in variants[0])
        return self._apply_intensities(table) if "intensity" in self.log.columns else table

    def _apply_itis(self, table: EventTable, is_swept: bool) -> EventTable:
        """Apply the column `iti`, and then the gaps between runs."""
        itis = self.log.columns.get("iti", np.full(len(self.log), np.nan))[self._first_rows]
        ends, gaps = self._find_run_gaps(self._runs)
        itis[ends] = np.where(np.isnan(gaps), itis[ends], gaps)
        if np.isnan(itis).all():
            return table
        if is_swept:
            raise InputError(
                "iti cannot be swept, because the table has a column 'iti', or the protocol has a "
                "session_gap or run_gap."
            )
        itis = np.where(np.isnan(itis), table.templates["iti_min"][0, 0], itis)
        overhangs = (table.templates["window_stop"] - table.templates["duration"]).max(axis=0)
        for trial in np.flatnonzero(itis < overhangs[self._template_indices] - 1e-9):
            message = f"the window ends after this trial's iti, {itis[trial]:g}."
            raise self.log.make_row_error(self._first_rows[trial], message)
        # With a power of two as the range, a fraction times the range is exactly the ITI.
        rows, iti_range = table.templates.copy(), 2.0 ** np.frexp(itis.max())[1]
        rows["iti_min"], rows["iti_max"] = 0, iti_range
        return replace(
            table, templates=rows, iti_fractions=self._scatter_trials(itis / iti_range, 0)
        )

    def _apply_intensities(self, table: EventTable) -> EventTable:
        """Give each template a copy for each intensity that its trials have."""
        rows = self._first_rows
        intensities = np.nan_to_num(self.log.columns["intensity"][rows], nan=1.0)
        keys = self._template_indices + 1j * intensities
        _, firsts, indices = np.unique(keys, return_index=True, return_inverse=True)
        limits.require_at_most(
            limits.MAX_LOG_ROWS,
            len(table.templates) * len(firsts),
            "distinct trials over all timings of the sweep",
        )
        table = table.take_templates(self._template_indices[firsts])
        intensities, has_us = (
            intensities[firsts],
            self._has_us.take(self.log.columns["type"].take(rows.take(firsts))),
        )
        templates, stimuli = table.templates, table.events["stimulus_index"]
        counts = templates["end_event"] - templates["first_event"]
        owners = np.tile(np.arange(len(firsts)), len(templates)).repeat(counts.ravel())
        is_us = np.isin(stimuli, table.outcome_indices)
        is_configural = np.array(["&" in name for name in table.stimuli])[stimuli]
        is_scaled = (is_us == has_us[owners]) & ~is_configural
        labels = {label: index for index, label in enumerate(table.labels)}
        label_indices: np.ndarray = templates["label_index"]
        for index in np.flatnonzero(intensities == 0):
            label = format_omission_label(table.labels[label_indices[0, index]], self.outcomes)
            label_indices[:, index] = labels.setdefault(label, len(labels))
        table = table.scale_levels(np.where(is_scaled, intensities[owners], 1.0))
        return replace(table, labels=tuple(labels), template_indices=self._scatter_trials(indices))

    def _outline_templates(self, changes: Mapping[str, Any]) -> tuple[Any, ...]:
        design = self.outline.resolve_timing(changes)
        return tuple(
            t for group in design.values() for phase in group.values() for t in phase.trials
        )


def _sort_rows(log: Log, runs: np.ndarray) -> np.ndarray:
    """Order a run's trials by number or, if numbers restart in each phase, by phase first."""
    if (numbers := log.columns.get("trial")) is None:
        return np.asarray(runs.argsort(kind="stable"))
    log.require_rows(~np.isnan(numbers), "column 'trial' is empty.")
    if log.unordered:  # numbers that run through give the order of sessions such as pre and post
        keys = log.number_subjects() + 1j * numbers
        if len(np.unique(keys)) == len(keys):
            return np.asarray(keys.argsort())
    rows = np.lexsort([numbers, runs])
    is_repeat = (np.diff(runs[rows]) == 0) & (np.diff(numbers[rows]) == 0)
    if not is_repeat.any():
        return rows
    # A run's phases are in the order of their first rows.
    blocks = runs * len(log.get_labels("phase")) + log.get_codes("phase")
    _, first_rows, block_indices = np.unique(blocks, return_index=True, return_inverse=True)
    repeated_rows: np.ndarray = rows[1:][is_repeat]
    has_repeats = np.isin(runs, runs[repeated_rows])
    ranks = np.where(has_repeats, first_rows[block_indices], 0)
    rows = np.lexsort([numbers, ranks, runs])
    for index in np.flatnonzero((np.diff(blocks[rows]) == 0) & (np.diff(numbers[rows]) == 0)):
        raise log.make_row_error(
            rows[index + 1],
            f"trial {numbers[rows[index]]:g} is also in {log.locator.format_row(rows[index])}. If "
            "the numbers restart, add a column 'subject', 'session' or 'phase'.",
        )
    # Without numbers that run through, only the order of the rows gives that of the phases.
    by_run = runs.argsort(kind="stable")
    for index in np.flatnonzero((np.diff(ranks[by_run]) < 0) & (np.diff(runs[by_run]) == 0)):
        raise log.make_row_error(
            by_run[index + 1],
            "trial numbers restart in each phase, and the rows of the phases are mixed, so the "
            "order of the phases is unknown. Put each phase's rows before those of the next.",
        )
    return rows

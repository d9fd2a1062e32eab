"""`EventRows`: the stimuli that the rows of an event log present."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...errors import InputError
from ..components import Stimulus, Trial
from ..notation import check_cue_name, parse_stimulus_name
from .base_protocol import parse_terms
from .log import Log, check_labels
from .segmentation import TIME_MARGIN, Pulses, Trials
from .sensory_units import expand_indices

ONSET_UNITS = {"s": 1, "ms": 1000}


class RowType(NamedTuple):
    """What one `trial_type` presents. `us` is the level of its `outcomes`, or 0."""

    cues: tuple[str, ...]
    us: int
    is_probe: bool
    outcomes: tuple[str, ...] = ()


@dataclass(frozen=True)
class EventRows:
    log: Log
    #: For each label of the log's column "type".
    types: Sequence[RowType]
    outcomes: tuple[str, ...]
    #: The log's cues, and then the outcomes.
    stimulus_names: Sequence[str]
    #: The run of each row.
    runs: np.ndarray
    onset_unit: str

    def get_row_flags(self) -> tuple[np.ndarray, np.ndarray]:
        flags = np.array([(bool(item.cues), bool(item.us)) for item in self.types])
        has_cues, has_us = flags.T.take(self.log.columns["type"], axis=1)
        return has_cues, has_us

    def build_pulses(self, cs_duration: float | None, us_duration: float | None) -> Pulses:
        """Return the pulses in seconds. A stimulus indexes `stimulus_names`."""
        log, types = self.log, self.log.columns["type"]
        has_cues, has_us = self.get_row_flags()
        onsets = log.columns["onset"] / ONSET_UNITS[self.onset_unit]
        durations = log.columns["duration"]
        for name, default, rows in (
            ("cs_duration", cs_duration, has_cues),
            ("us_duration", us_duration, ~has_cues),
        ):
            is_missing = rows & ~(durations > 0)
            if default is None:
                message = f"{{type!r}} has a duration of 0 or n/a. Pass {name}."
                if name == "cs_duration" and log.notations is None:
                    message += " If it is an outcome and not a cue, name it in us."
                log.require_rows(~is_missing, message)
            else:
                durations = np.where(is_missing, default, durations)
        # As in the notation, a US in a cue's row ends with the cue, unless it is the longer.
        us_durations = (
            durations if us_duration is None else np.where(has_cues, us_duration, durations)
        )
        is_resolved = np.minimum(durations, us_durations) > 2 * TIME_MARGIN
        log.require_rows(is_resolved, f"{{type!r}} must last more than {2 * TIME_MARGIN:g} s.")
        intensities = np.nan_to_num(log.columns.get("intensity", np.ones(len(log))), nan=1.0)

        cue_rows, cues = self._expand_rows([item.cues for item in self.types], "cue")
        us_rows, outcomes = self._expand_rows([item.outcomes for item in self.types], "US")
        us_levels = np.array([item.us for item in self.types])[types] * intensities
        is_delivered = us_levels[us_rows] != 0
        us_rows, outcomes = us_rows[is_delivered], outcomes[is_delivered]
        rows = np.append(cue_rows, us_rows)
        if not len(rows):
            raise InputError("The events have no cue, and no US with an intensity above 0.")
        us_starts = onsets + np.maximum(durations - us_durations, 0)
        pulses = Pulses(
            row=rows,
            run=self.runs[rows],
            start=np.append(onsets[cue_rows], us_starts[us_rows]),
            stop=np.append(
                (onsets + durations)[cue_rows],
                (onsets + np.maximum(durations, us_durations))[us_rows],
            ),
            stimulus=np.append(cues, outcomes),
            level=np.append(np.where(has_us, 1.0, intensities)[cue_rows], us_levels[us_rows]),
            is_us=np.arange(len(rows)) >= len(cue_rows),
        )
        return pulses.select((pulses.run + 1j * pulses.start).argsort(kind="stable"))

    def label_trials(
        self, trials: Trials, is_distinct: np.ndarray, is_probe: np.ndarray
    ) -> tuple[np.ndarray, tuple[str, ...]]:
        """Return each trial's index into the labels, such as "AB+", and those labels."""
        pulses, bounds = trials.pulses, np.append(trials.first_pulses, len(is_distinct))
        us_levels = np.array([item.us for item in self.types])[self.log.columns["type"][pulses.row]]
        signs = np.maximum.reduceat(us_levels * pulses.is_us, trials.first_pulses)
        # As in the notation, a trial with any later outcome names its outcomes and has no sign.
        first_outcome = len(self.stimulus_names) - len(self.outcomes)
        is_named = np.maximum.reduceat(pulses.stimulus, trials.first_pulses) > first_outcome
        signs[is_named] = 0
        # A sum of random 64-bit integers identifies a set of stimuli.
        hashes = np.random.default_rng(0).integers(
            2**64, size=len(self.stimulus_names), dtype=np.uint64
        )
        keys = np.add.reduceat(hashes[pulses.stimulus] * is_distinct, trials.first_pulses)
        codes, _ = pd.factorize(keys + (2 * signs + is_probe).astype(np.uint64))
        labels = []
        for trial in np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1)):
            members = slice(bounds[trial], bounds[trial + 1])
            stimuli = np.unique(pulses.stimulus[members])
            names = [
                self.stimulus_names[k] for k in stimuli if is_named[trial] or k < first_outcome
            ]
            text = "".join(name if len(name) == 1 else f"({name})" for name in names)
            sign = "+" * signs[trial] or ("" if is_probe[trial] or is_named[trial] else "-")
            labels.append("#" * is_probe[trial] + text + sign)
        return codes, tuple(labels)

    def _expand_rows(
        self, type_names: Sequence[tuple[str, ...]], category: str
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the row and the stimulus index of each name that a row's type has."""
        indices = {name: index for index, name in enumerate(self.stimulus_names)}
        stimuli = np.array([indices[name] for names in type_names for name in names], dtype=int)
        sizes = list(map(len, type_names))
        rows, entries = expand_indices(self.log.columns["type"], sizes, category)
        return rows, stimuli[entries]


def read_types(log: Log, outcomes: tuple[str, ...]) -> tuple[list[RowType], Sequence[Any]]:
    """Return what each type presents, and its entry in the outline."""
    if log.notations is not None:
        terms = parse_terms(log, log.notations, outcomes)
        for name, term in zip(log.labels["type"], terms, strict=True):
            if len(term.periods) > 1 or not (term.periods[0].cues or term.periods[0].us):
                raise InputError(
                    f"stimuli[{name!r}] must be one period with a stimulus, such as 'A', 'AB+' or "
                    f"'+', or None to ignore the type, but got {term.label!r}."
                )
        types = [
            RowType(t.periods[0].cues, t.periods[0].us, t.probe, t.periods[0].outcomes)
            for t in terms
        ]
        return types, [term.label for term in terms]
    check_labels(log, "trial_type", log.columns["type"], log.labels["type"])
    names = []
    for index, label in enumerate(log.labels["type"]):
        try:
            names.append(name := parse_stimulus_name(label, "trial_type"))
            if name not in outcomes:
                check_cue_name(name, outcomes)
        except InputError as error:
            raise log.make_row_error(
                log.find_first_row(index), f"{error} or pass stimuli=."
            ) from None
    types = [
        RowType((), 1, False, (name,)) if name in outcomes else RowType((name,), 0, False)
        for name in names
    ]
    return types, [Trial([Stimulus(name, 0, 1)]) for name in names]


def check_numbers(log: Log, types: Sequence[RowType]) -> None:
    durations = log.columns["duration"]
    log.require_rows(~np.isnan(log.columns["onset"]), "{type!r} has no onset.")
    log.require_rows(~(durations < 0), "{type!r} has a negative duration, {value:g}.", durations)
    log.check_intensities([bool(item.us) for item in types])

"""Jittered trials: an event table with a template for every trial.

Every time in a trial is linear in `cs_duration` and `gap`, and its events keep their order. So the
templates at the ends of the two ranges determine all the others.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .. import limits
from .durations import DECIMAL_PLACES
from .event_table import NO_TRIAL, EventTable
from .settings import JITTERED
from .timing import TimedPhase, TrialTemplate

_TIME_FIELDS = ("duration", "window_start", "window_stop")


def list_range_ends(
    variants: Sequence[Sequence[TimedPhase]],
) -> tuple[tuple[TrialTemplate, ...], ...]:
    """Return each variant's templates at the shortest timing, then at each longest setting."""
    return tuple(
        tuple(
            template
            for phase in phases
            for template in (
                phase.longest_trials[end - 1] if end and phase.longest_trials else phase.trials
            )
        )
        for end in range(len(JITTERED) + 1)
        for phases in variants
    )


def check_jittered_size(variants: Sequence[Sequence[TimedPhase]], subjects: int) -> None:
    advice = "Use fewer subjects or swept timings, or a fixed cs_duration and gap."
    phases = [phase for phases in variants for phase in phases if phase.trials]
    trial_count = subjects * sum(phase.trial_count for phase in phases)
    limits.require_at_most(limits.MAX_JITTERED_TRIALS, trial_count, "jittered trials", advice)
    pulse_count = subjects * sum(
        phase.block_count * count * len(phase.trials[index].pulses)
        for phase in phases
        for index, count in phase.block
    )
    limits.require_at_most(limits.MAX_JITTERED_PULSES, pulse_count, "jittered stimuli", advice)


def expand_jittered_trials(table: EventTable, timing_fractions: np.ndarray) -> EventTable:
    """The variants of `table` are those of `list_range_ends`.

    `timing_fractions` is (group, subject, trial, setting): the position in each setting's range.
    """
    exists = table.template_indices != NO_TRIAL
    sources = table.template_indices[exists]
    template_ends = table.templates.reshape(len(JITTERED) + 1, -1, table.templates.shape[1])
    event_ends = table.events.reshape(len(template_ends), -1)
    templates = np.ascontiguousarray(template_ends[0][:, sources])
    fractions = timing_fractions[exists]

    def interpolate(ends: np.ndarray, indices: np.ndarray, weights: np.ndarray) -> np.ndarray:
        times = ends[0][..., indices]
        for spans, column in zip(ends[1:] - ends[0], weights.T, strict=True):
            times += spans[..., indices] * column
        return np.asarray(times.round(DECIMAL_PLACES))

    for name in _TIME_FIELDS:
        templates[name] = interpolate(template_ends[name], sources, fractions)
    rows = templates.reshape(-1)
    counts = rows["end_event"] - rows["first_event"]
    stops, owners = counts.cumsum(), np.arange(len(rows)).repeat(counts)
    event_sources = np.arange(len(owners)) + (rows["end_event"] - stops)[owners]
    events = event_ends[0][event_sources]
    weights = fractions[owners % len(sources)]
    events["time"] = interpolate(event_ends["time"], event_sources, weights)
    rows["first_event"], rows["end_event"] = stops - counts, stops
    indices = np.where(exists, exists.cumsum().reshape(exists.shape) - 1, NO_TRIAL)
    return replace(table, templates=templates, events=events, template_indices=indices)

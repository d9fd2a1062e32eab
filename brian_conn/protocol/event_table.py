"""`EventTable`: a schedule as arrays of level changes, which every engine and plot reads."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from .timing import ParameterSet, Pulse, TrialTemplate

#: The template index of a trial that a run does not have.
NO_TRIAL = -1
NO_CONTEXT = -1
NO_ONSET = -1


def _make_dtype(float_fields: str, integer_fields: str) -> np.dtype:
    """Every field has eight bytes, so that the fused kernel reads the rows as C structs."""
    fields = [(name, np.float64) for name in float_fields.split()]
    return np.dtype(fields + [(name, np.int64) for name in integer_fields.split()])


#: Times count from the trial's start. The ITI begins at `duration`.
TEMPLATE_DTYPE = _make_dtype(
    "duration iti_min iti_max window_start window_stop",
    "is_probe context_index parameter_set_index phase_index label_index first_event end_event",
)
#: An onset has a positive level, and an offset the level 0. At one time, offsets come first.
EVENT_DTYPE = _make_dtype("time level", "stimulus_index")
#: `trial_index` is the trial in which the pulse starts.
PULSE_DTYPE = _make_dtype("start stop level", "stimulus_index trial_index")


def copy_rows(rows: np.ndarray) -> np.ndarray:
    """Copy contiguous rows of one of these dtypes. `rows.copy()` goes field by field."""
    return rows.view(np.int64).copy().view(rows.dtype)


class LevelChanges(NamedTuple):
    """One stimulus from time 0 on: each time at which it changes, and its state from then."""

    times: np.ndarray
    levels: np.ndarray
    #: The time of the latest onset, or `NO_ONSET`.
    onset_times: np.ndarray


@dataclass(frozen=True)
class RunEvents:
    """The trials of one run. Times count from its start, in time units or in whole steps."""

    template_indices: np.ndarray
    #: A `TEMPLATE_DTYPE` row for each trial, still in time units.
    trials: np.ndarray
    #: The start of each trial and, last, the end of the run.
    edges: np.ndarray
    #: (trial, 2): the start and the stop of each response window.
    windows: np.ndarray
    #: `PULSE_DTYPE` rows, by stimulus and start. Consecutive trials share one pulse of a context.
    pulses: np.ndarray

    def get_pulses(self, stimulus_index: int) -> np.ndarray:
        """An index that the table lacks, such as -1, is a stimulus that never comes on."""
        first, end = self._pulse_stimuli.searchsorted([stimulus_index, stimulus_index + 1])
        return self.pulses[first:end]

    def get_level_changes(self, stimulus_index: int) -> LevelChanges:
        pulses = self.get_pulses(stimulus_index)
        times = np.append(0, np.column_stack([pulses["start"], pulses["stop"]]))
        levels = np.append(0.0, np.column_stack([pulses["level"], np.zeros(len(pulses))]))
        onset_times = np.append(NO_ONSET, pulses["start"].repeat(2))
        is_last = np.append(times[1:] > times[:-1], True)
        dtype = self.edges.dtype
        return LevelChanges(
            times[is_last].astype(dtype), levels[is_last], onset_times[is_last].astype(dtype)
        )

    def get_levels(self, stimulus_index: int, times: np.ndarray) -> np.ndarray:
        changes = self.get_level_changes(stimulus_index)
        return np.asarray(changes.levels.take(changes.times.searchsorted(times, side="right") - 1))

    def get_trial_indices(self, times: np.ndarray) -> np.ndarray:
        """The end of the run gives the number of trials."""
        return np.asarray(self.edges.searchsorted(times, side="right") - 1)

    @cached_property
    def _pulse_stimuli(self) -> np.ndarray:
        return np.ascontiguousarray(self.pulses["stimulus_index"])


@dataclass(frozen=True)
class EventTable:
    """Trial templates with their level changes, and which template each run has when.

    Runs index shared templates, because 100,000,000 scheduled trials cannot be expanded.
    """

    #: The cues, then the outcomes.
    stimuli: tuple[str, ...]
    outcome_indices: tuple[int, ...]
    phases: tuple[str, ...]
    labels: tuple[str, ...]
    #: The `params` of the phases. The first is empty.
    parameter_sets: tuple[ParameterSet, ...]
    #: (variant, template) of `TEMPLATE_DTYPE`
    templates: np.ndarray
    #: `EVENT_DTYPE` rows, by variant, template and time. Contexts are not among them.
    events: np.ndarray
    #: (group, subject or 1, trial)
    template_indices: np.ndarray
    #: Where each ITI lies between `iti_min` and `iti_max`, with the same axes.
    iti_fractions: np.ndarray

    def get_stimulus_index(self, name: str) -> int:
        """-1 for a name that the protocol lacks, such as a cue of an earlier result."""
        return self._stimulus_indices.get(name, -1)

    @cached_property
    def pulses(self) -> np.ndarray:
        """`PULSE_DTYPE` rows, whose `trial_index` is an index into the flattened `templates`."""
        templates, events = self.templates.ravel(), self.events
        owners = np.arange(len(templates)).repeat(templates["end_event"] - templates["first_event"])
        # The changes of one stimulus alternate between onset and offset.
        order = (owners * len(self.stimuli) + events["stimulus_index"]).argsort(kind="stable")
        onsets, offsets = order.reshape(-1, 2).T
        columns = [events["time"][onsets], events["time"][offsets], events["level"][onsets]]
        columns += [events["stimulus_index"][onsets], owners[onsets]]
        return np.asarray(np.rec.fromarrays(columns, dtype=PULSE_DTYPE))

    def get_template(self, variant_index: int, template_index: int) -> TrialTemplate:
        """Return one template as an object. A stimulus of intensity 0 is not among its pulses."""
        row = dict(
            zip(
                TEMPLATE_DTYPE.names or (),
                self.templates[variant_index, template_index].item(),
                strict=True,
            )
        )
        first, end = row["first_event"] // 2, row["end_event"] // 2
        pulses = sorted(
            (stimulus in self.outcome_indices, Pulse(start, stop, self.stimuli[stimulus], level))
            for start, stop, level, stimulus, _ in self.pulses[first:end].tolist()
        )
        return TrialTemplate(
            phase=self.phases[row["phase_index"]],
            label=self.labels[row["label_index"]],
            pulses=tuple(pulse for _, pulse in pulses),
            length=row["duration"],
            iti=(row["iti_min"], row["iti_max"]),
            window=(row["window_start"], row["window_stop"]),
            probe=bool(row["is_probe"]),
            context=""
            if row["context_index"] == NO_CONTEXT
            else self.stimuli[row["context_index"]],
            params=self.parameter_sets[row["parameter_set_index"]],
        )

    def drop_unused_templates(self) -> EventTable:
        """Keep only the templates that `template_indices` has, and their events."""
        is_used = np.zeros(self.templates.shape[1] + 1, dtype=bool)  # the last is for NO_TRIAL
        is_used[self.template_indices] = True
        indices = np.append(is_used[:-1].cumsum() - 1, NO_TRIAL)[self.template_indices]
        return replace(self.take_templates(np.flatnonzero(is_used[:-1])), template_indices=indices)

    def take_templates(self, indices: np.ndarray) -> EventTable:
        """Copy these templates and their events. The caller replaces `template_indices`."""
        templates = self.templates.take(indices, axis=1)
        counts = templates["end_event"] - templates["first_event"]
        ends = counts.cumsum().reshape(counts.shape)
        shifts = (templates["end_event"] - ends).repeat(counts.ravel())
        templates["first_event"], templates["end_event"] = ends - counts, ends
        events = self.events[np.arange(len(shifts)) + shifts]
        return replace(self, templates=templates, events=events)

    def scale_levels(self, factors: np.ndarray) -> EventTable:
        """Multiply the level of each event by its factor. A factor of 0 removes the event."""
        events, templates, is_kept = self.events.copy(), self.templates.copy(), factors != 0
        events["level"] *= factors
        kept_counts = np.append(0, is_kept.cumsum())
        for name in ("first_event", "end_event"):
            indices: np.ndarray = templates[name]
            indices = kept_counts[indices]
            templates[name] = indices
        return replace(self, templates=templates, events=events[is_kept])

    def gather_field(self, name: str, fill_value: float, variant_index: int = 0) -> np.ndarray:
        """Return a field of `TEMPLATE_DTYPE` for each of `template_indices`."""
        return np.asarray(
            np.append(self.templates[name][variant_index], fill_value)[self.template_indices]
        )

    def compute_trial_edges(self, variant_index: int = 0) -> np.ndarray:
        """(group, subject or 1, trial + 1): each trial's start and the end of the last ITI."""
        return self._accumulate_durations(variant_index, self.template_indices, self.iti_fractions)

    @cached_property
    def max_duration(self) -> float:
        """The duration of the longest run."""
        return max(float(self.compute_trial_edges(v).max()) for v in range(len(self.templates)))

    def get_run_events(
        self, group_index: int, subject_index: int, variant_index: int = 0, dt: float | None = None
    ) -> RunEvents:
        """With `dt`, times are steps, and each presentation of a stimulus has as many of them."""
        row = group_index, subject_index % self.template_indices.shape[1]
        exists = self.template_indices[row] != NO_TRIAL
        indices = self.template_indices[row][exists]
        trials = self.templates[variant_index, indices]
        edges = self._accumulate_durations(variant_index, indices, self.iti_fractions[row][exists])

        def quantize(times: np.ndarray) -> np.ndarray:
            return times if dt is None else (times / dt + 0.5).astype(np.int64)

        counts = trials["end_event"] - trials["first_event"]
        trial_of_event = np.arange(len(trials)).repeat(counts)
        shifts = trials["first_event"] - (counts.cumsum() - counts)
        events = self.events[np.arange(counts.sum()) + shifts[trial_of_event]]
        offsets = quantize(events["time"])
        windows = quantize(np.column_stack([trials["window_start"], trials["window_stop"]]))
        if dt is not None:  # rounding must not move an edge into the next trial
            min_lengths = windows[:, 1].copy()
            np.maximum.at(min_lengths, trial_of_event, offsets)
            min_edges = np.append(0, min_lengths.cumsum())
            edges = min_edges + np.maximum.accumulate(quantize(edges) - min_edges)

        # The changes of one stimulus alternate between onset and offset.
        onsets, stops = events["stimulus_index"].argsort(kind="stable").reshape(-1, 2).T
        times = edges[trial_of_event] + offsets
        pulses = [times[onsets], times[stops], events["level"][onsets]]
        pulses += [events["stimulus_index"][onsets], trial_of_event[onsets]]
        contexts = np.concatenate([[NO_CONTEXT], trials["context_index"], [NO_CONTEXT]])
        switches = np.flatnonzero(np.diff(contexts))
        is_context = contexts[switches[:-1] + 1] != NO_CONTEXT
        first, end = switches[:-1][is_context], switches[1:][is_context]
        context_pulses = [edges[first], edges[end], np.ones(len(first)), contexts[first + 1], first]
        columns = [np.concatenate(pair) for pair in zip(pulses, context_pulses, strict=True)]
        rows = np.asarray(np.rec.fromarrays(columns, dtype=PULSE_DTYPE))
        rows = rows[np.lexsort([rows["start"], rows["stimulus_index"]])]
        return RunEvents(indices, trials, edges, edges[:-1, None] + windows, rows)

    def _accumulate_durations(
        self, variant_index: int, indices: np.ndarray, iti_fractions: np.ndarray
    ) -> np.ndarray:
        templates = self.templates[variant_index]
        shortest = np.append(templates["duration"] + templates["iti_min"], 0.0)
        spread = np.append(templates["iti_max"] - templates["iti_min"], 0.0)
        edges = np.zeros((*indices.shape[:-1], indices.shape[-1] + 1))
        np.cumsum(shortest[indices] + spread[indices] * iti_fractions, axis=-1, out=edges[..., 1:])
        return edges

    @cached_property
    def _stimulus_indices(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.stimuli)}


def build_event_table(
    variants: tuple[tuple[TrialTemplate, ...], ...],
    cues: tuple[str, ...],
    outcomes: tuple[str, ...],
    template_indices: np.ndarray,
    iti_fractions: np.ndarray,
) -> EventTable:
    """`variants` has the same templates in the same order, under each variant of the settings."""
    stimuli = (*cues, *outcomes)
    outcome_indices = tuple(range(len(cues), len(stimuli)))
    lowered = _lower_templates(variants, stimuli)
    return EventTable(stimuli, outcome_indices, *lowered, template_indices, iti_fractions)


@lru_cache(maxsize=4)  # scripts run one protocol many times
def _lower_templates(
    variants: tuple[tuple[TrialTemplate, ...], ...], stimuli: tuple[str, ...]
) -> tuple[
    tuple[str, ...],
    tuple[str, ...],
    tuple[ParameterSet, ...],
    np.ndarray,
    np.ndarray,
]:
    stimulus_indices = {name: index for index, name in enumerate(stimuli)}
    phases: dict[str, int] = {}
    labels: dict[str, int] = {}
    parameter_sets: dict[ParameterSet, int] = {(): 0}
    rows: list[tuple[float, ...]] = []
    events: list[tuple[float, float, int]] = []
    for template in (template for variant in variants for template in variant):
        first_event = len(events)
        events += sorted(
            (time, level, stimulus_indices[pulse.name])
            for pulse in template.pulses
            if pulse.intensity
            for time, level in ((pulse.start, pulse.intensity), (pulse.stop, 0.0))
        )
        rows.append(
            (
                *(template.length, *template.iti, *template.window, template.probe),
                stimulus_indices.get(template.context, NO_CONTEXT),
                parameter_sets.setdefault(template.params, len(parameter_sets)),
                phases.setdefault(template.phase, len(phases)),
                labels.setdefault(template.label, len(labels)),
                *(first_event, len(events)),
            )
        )
    templates = np.array(rows, TEMPLATE_DTYPE).reshape(len(variants), -1)
    names = tuple(phases), tuple(labels), tuple(parameter_sets)
    return *names, templates, np.array(events, EVENT_DTYPE)

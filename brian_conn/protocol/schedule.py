"""Trial orders and ITIs, drawn for each group and subject of a protocol."""

import hashlib
import secrets
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np

from .. import limits, validation
from ..errors import InputError
from .event_table import NO_TRIAL, EventTable, build_event_table
from .jitter import check_jittered_size, expand_jittered_trials, list_range_ends
from .logs.base_protocol import LoggedProtocol
from .protocol import Protocol
from .settings import JITTERED
from .subjects import SubjectLabel
from .timing import TimedPhase, TrialTemplate

_ITI_FRACTION_TOLERANCE = 1e-7
#: Each has its own random stream, so that it changes no other draw.
_OUTCOME_STREAM, _TIMING_STREAM = 1, 2
#: Each group's phases, with resolved timing.
Design = Mapping[str, Mapping[str, TimedPhase]]


@dataclass(frozen=True)
class Schedule:
    """The trials of every group and subject, under one or more variants of the settings.

    `template_indices` and `iti_fractions` have the axes (group, subject, trial). If nothing is
    random, all subjects share one row. A subject that a group lacks has no trials there.
    """

    protocol: Protocol
    subjects: int
    seed: int
    events: EventTable
    #: For a schedule of only some subjects: each one's index in the full schedule.
    subject_numbers: np.ndarray | None = None
    #: None if subjects are known by their indices.
    subject_labels: tuple[SubjectLabel, ...] | None = None
    #: The draws, if the types and the starts of the trials do not determine them.
    draws: StoredDraws | None = None

    @property
    def groups(self) -> list[str]:
        return list(self.protocol.groups)

    @property
    def template_indices(self) -> np.ndarray:
        return self.events.template_indices

    @property
    def iti_fractions(self) -> np.ndarray:
        """The position of each ITI between its minimum (0) and its maximum (1)."""
        return self.events.iti_fractions

    @cached_property
    def templates(self) -> tuple[tuple[TrialTemplate, ...], ...]:
        """For each variant, an object for each template. A log can have one for every trial."""
        variant_count, template_count = self.events.templates.shape
        return tuple(
            tuple(self.events.get_template(variant, index) for index in range(template_count))
            for variant in range(variant_count)
        )

    @cached_property
    def trial_counts(self) -> np.ndarray:
        """The largest number of trials of a subject in each group."""
        return np.asarray(self._row_trial_counts.max(axis=1))

    @property
    def subject_trial_counts(self) -> np.ndarray:
        """(group, subject): the number of trials, which is 0 where a group lacks the subject."""
        counts = self._row_trial_counts
        return np.broadcast_to(counts, (len(counts), self.subjects))

    @cached_property
    def _row_trial_counts(self) -> np.ndarray:
        return np.asarray((self.template_indices != NO_TRIAL).sum(axis=2))

    def get_subject_label(self, subject: int) -> SubjectLabel:
        return subject if self.subject_labels is None else self.subject_labels[subject]

    def replace_trials(
        self, template_indices: np.ndarray, iti_fractions: np.ndarray, **changes: Any
    ) -> Schedule:
        """Return a schedule with other sequences of the same templates."""
        events = replace(
            self.events, template_indices=template_indices, iti_fractions=iti_fractions
        )
        return replace(self, events=events, draws=None, **changes)

    def get_row_index(self, subject: int) -> int:
        """Return the index of `subject` on the subject axis."""
        return subject % int(self.template_indices.shape[1])

    def iterate_trials(
        self, group: int, subject: int, variant: int = 0
    ) -> Iterator[tuple[TrialTemplate, float, float]]:
        """Yield one subject's trial templates, each with its start and the end of its ITI."""
        row, start = self.get_row_index(subject), 0.0
        fractions = self.iti_fractions[group, row].tolist()
        for index, fraction in zip(
            self.template_indices[group, row].tolist(), fractions, strict=True
        ):
            if index != NO_TRIAL:
                template = self.events.get_template(variant, index)
                stop = (
                    start
                    + template.length
                    + template.iti[0]
                    + fraction * (template.iti[1] - template.iti[0])
                )
                yield template, start, stop
                start = stop


def count_subjects(protocol: Protocol, subjects: int | None) -> int:
    """Validate the number of subjects in each group; for None, return the protocol's."""
    if labels := protocol.subject_labels:
        if subjects not in (None, len(labels)):
            raise InputError(
                f"The protocol's table has {len(labels)} subjects, so subjects cannot be "
                f"{subjects!r}. Select the rows of the table instead."
            )
        return len(labels)
    subjects = (protocol.subjects or 1) if subjects is None else subjects
    subjects = validation.validate_integer(subjects, "subjects", minimum=1)
    limits.require_at_most(limits.MAX_SUBJECTS, subjects, "subjects")
    return subjects


def draw_schedule(
    protocol: Protocol,
    subjects: int | None = None,
    seed: int | StoredDraws | None = None,
    variants: Sequence[Mapping[str, Any]] = ({},),
) -> Schedule:
    """Draw the orders and ITIs. A subject's depend only on the seed, its group and its index."""
    stored, seed = (seed, seed.seed) if isinstance(seed, StoredDraws) else (None, seed)
    subjects = count_subjects(protocol, None if protocol.subject_labels else subjects)
    seed = protocol.seed if seed is None else validation.validate_integer(seed, "seed", minimum=0)
    seed = secrets.randbits(31) if seed is None else seed
    if isinstance(protocol, LoggedProtocol):
        events = protocol.build_event_table(variants, subjects, seed)
        return Schedule(protocol, subjects, seed, events, subject_labels=protocol.subject_labels)

    designs = [protocol.resolve_timing(changes) for changes in variants]
    draws = _draw_trials(designs, subjects, seed)
    return build_schedule(protocol, subjects, designs, stored.apply_to(draws) if stored else draws)


def build_schedule(
    protocol: Protocol, subjects: int, designs: Sequence[Design], draws: StoredDraws
) -> Schedule:
    """`designs` has one for each variant."""
    arguments = protocol.cues, protocol.outcomes, draws.template_indices, draws.iti_fractions
    if draws.timing_fractions is None:
        events = build_event_table(tuple(map(list_templates, designs)), *arguments)
    else:
        range_ends = build_event_table(list_range_ends(list(map(list_phases, designs))), *arguments)
        events = expand_jittered_trials(range_ends, draws.timing_fractions)
    kept_draws = draws if needs_stored_draws(designs[0]) else None
    return Schedule(protocol, subjects, draws.seed, events, draws=kept_draws)


def _draw_trials(designs: Sequence[Design], subjects: int, seed: int) -> StoredDraws:
    groups, timing_fractions = designs[0], None
    first_indices = get_first_template_indices(groups)
    has_draws = any(map(is_random, designs))
    max_trial_count = max(
        sum(phase.trial_count for phase in phases.values()) for phases in groups.values()
    )
    shape = (len(groups), subjects if has_draws else 1, max_trial_count)
    limits.require_at_most(
        limits.MAX_SCHEDULED_TRIALS, shape[0] * shape[1] * shape[2], "trials over all subjects"
    )
    if any(map(has_jitter, designs)):
        check_jittered_size(list(map(list_phases, designs)), subjects)
        timing_fractions = np.zeros((*shape, len(JITTERED)))
    template_indices, iti_fractions = np.full(shape, NO_TRIAL, dtype=np.int64), np.zeros(shape)
    for group_index, (group, phases) in enumerate(groups.items()):
        start = 0
        group_hash = int.from_bytes(hashlib.sha256(group.encode()).digest()[:8])
        for phase_index, (name, phase) in enumerate(phases.items()):
            trials = np.s_[group_index, :, start : start + phase.trial_count]
            draws, key, size = None, [seed, group_hash, phase_index], (subjects, phase.trial_count)
            if has_draws and phase.trial_count:
                generator = np.random.default_rng(key)
                draws = generator.random((subjects, 2, phase.trial_count))
                iti_fractions[trials] = draws[:, 1]
            order = _compute_phase_order(phase, draws)
            if phase.omission_indices:
                chances = np.random.default_rng([*key, _OUTCOME_STREAM]).random(size)
                order = np.where(
                    chances < phase.p_us, order, np.take(phase.omission_indices, order)
                )
            if timing_fractions is not None and phase.longest_trials:
                generator = np.random.default_rng([*key, _TIMING_STREAM])
                timing_fractions[trials] = generator.random((*size, len(JITTERED)))
            template_indices[trials] = first_indices[group][name] + order
            start += phase.trial_count
    return StoredDraws(seed, template_indices, iti_fractions, timing_fractions)


def is_random(design: Design) -> bool:
    """Return whether subjects can differ in their trial orders, outcomes or durations."""
    return any(
        phase.has_random_types or phase.longest_trials for phase in list_phases(design)
    ) or any(template.iti[0] != template.iti[1] for template in list_templates(design))


def has_jitter(design: Design) -> bool:
    """Return whether `cs_duration` or `gap` varies between the trials of a phase."""
    return any(phase.longest_trials for phase in list_phases(design))


def needs_stored_draws(design: Design) -> bool:
    """Return whether the types and the starts of the trials can fail to determine the draws."""
    return has_jitter(design) or any(
        phase.has_random_types and len({t.label for t in phase.trials}) < len(phase.trials)
        for phase in list_phases(design)
    )


def list_phases(design: Design) -> list[TimedPhase]:
    return [phase for group in design.values() for phase in group.values()]


def list_templates(design: Design) -> tuple[TrialTemplate, ...]:
    """Return all trial templates. Stored results index them in this order."""
    return tuple(t for group in design.values() for phase in group.values() for t in phase.trials)


def get_first_template_indices(design: Design) -> dict[str, dict[str, int]]:
    """Return the index in `list_templates` of the first template of each group's phases."""
    template_counts = (len(phase.trials) for group in design.values() for phase in group.values())
    first_indices = accumulate(template_counts, initial=0)
    return {
        group: {name: next(first_indices) for name in phases} for group, phases in design.items()
    }


def get_written_order(
    phases: Mapping[str, TimedPhase], first_indices: Mapping[str, int]
) -> np.ndarray:
    """Return the template index of each of a group's trials, without shuffling."""
    return np.concatenate(
        [first_indices[k] + _compute_phase_order(p, None) for k, p in phases.items()]
    )


def _compute_phase_order(phase: TimedPhase, draws: np.ndarray | None) -> np.ndarray:
    block = np.array(phase.block, dtype=np.int64).reshape(-1, 2)
    written_order = np.repeat(block[:, 0], block[:, 1])
    if draws is None or not phase.shuffled:
        return np.tile(written_order, phase.block_count)
    permutations = draws[:, 0].reshape(len(draws), phase.block_count, -1).argsort(axis=2)
    shuffled: np.ndarray = written_order[permutations].reshape(len(draws), -1)
    return shuffled


@dataclass(frozen=True)
class StoredDraws:
    """A seed, with the orders and ITIs that an earlier run drew from it. They take precedence.

    The axes are (group, subject, trial). An unknown value is `NO_TRIAL` in `template_indices` and
    NaN in `iti_fractions`.
    """

    seed: int
    template_indices: np.ndarray
    iti_fractions: np.ndarray
    #: The position in the range of each setting of `JITTERED`, on a fourth axis; None if fixed.
    timing_fractions: np.ndarray | None = None

    def apply_to(self, drawn: StoredDraws) -> StoredDraws:
        indices, fractions = drawn.template_indices.copy(), drawn.iti_fractions.copy()
        shared = np.s_[:, : min(indices.shape[1], self.template_indices.shape[1])]
        stored_indices, stored_fractions = self.template_indices[shared], self.iti_fractions[shared]
        np.copyto(indices[shared], stored_indices, where=stored_indices != NO_TRIAL)
        # Fractions computed from trial starts have rounding errors; a matching draw is exact.
        differs = abs(fractions[shared] - stored_fractions) > _ITI_FRACTION_TOLERANCE
        np.copyto(fractions[shared], stored_fractions, where=differs)
        timing = drawn.timing_fractions
        if timing is not None and self.timing_fractions is not None:
            timing, stored_timing = timing.copy(), self.timing_fractions[shared]
            np.copyto(timing[shared], stored_timing, where=~np.isnan(stored_timing))
        return StoredDraws(self.seed, indices, fractions, timing)

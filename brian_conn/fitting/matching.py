"""The mapping from observations to the simulated trials that they are compared with.

Rows that are compared with the same trials share a cell, so the cost of a fit is independent of the
number of subjects with the same trial order.
"""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np
from scipy import sparse

from ..errors import make_unknown_name_error, warn
from ..protocol import notation
from ..protocol.event_table import NO_TRIAL
from ..protocol.logs.base_protocol import LoggedProtocol
from ..protocol.schedule import Schedule
from ..protocol.subjects import NO_SUBJECT, match_subjects
from .observations import (
    Columns,
    Observations,
    factorize_rows,
    group_row_indices,
    is_integer_label,
    map_values,
)
from .random_phase import RandomPhase

_ANY_TYPE = -1
#: For a subject with a known trial order, the mean ITI is a better estimate than a few draws.
_MEAN_ITI_FRACTION = 0.5


@dataclass(frozen=True)
class Matching:
    """The runs that one set of parameters needs, and the trials that each cell averages."""

    #: The observations that have a response, each with its `row`, `cell` and first `phase`.
    table: Columns
    #: (run,)
    group_indices: np.ndarray
    outcome_indices: np.ndarray
    #: (run,): the subject of the plan whose initial state the run starts from.
    initial_subjects: np.ndarray
    #: (run, trial)
    template_indices: np.ndarray
    iti_fractions: np.ndarray
    #: (cell, run and trial and bin)
    averages: sparse.csr_array
    #: By (group, subject): its run, or one of the drawn ones if its order is unknown.
    subject_runs: Mapping[tuple[str, str], int]


@lru_cache(maxsize=1024)
def _get_type_key(label: str, outcomes: tuple[str, ...]) -> Any:
    """Return a key that is equal for all spellings of a type, such as ``AB+`` and ``BA(US)``."""
    try:
        (term,) = notation.parse_notation(label, outcomes).terms
    except ValueError:
        return label
    periods = tuple((frozenset(period.cues), period.us, period.outcomes) for period in term.periods)
    return term.count, term.probe, periods


class Matcher:
    """`schedule` has the trial orders and ITIs to average over if the data do not specify them.

    `initial_count` is the number of subjects with a separate initial state.
    """

    def __init__(self, observations: Observations, schedule: Schedule, initial_count: int) -> None:
        self._initial_count = initial_count
        self._observations, self._schedule = observations, schedule
        protocol, events, outcomes = schedule.protocol, schedule.events, schedule.protocol.outcomes
        self._is_logged = isinstance(protocol, LoggedProtocol)
        self._design = {} if self._is_logged else protocol.resolve_timing({})
        self._random_phases: dict[tuple[str, str], RandomPhase] = {}
        self._labels = list(events.labels)
        codes = {_get_type_key(label, outcomes): code for code, label in enumerate(self._labels)}
        self._label_codes = {label: codes[_get_type_key(label, outcomes)] for label in self._labels}
        templates = events.templates[0]
        self._template_types = np.array([*self._label_codes.values()])[templates["label_index"]]
        self._template_phases = np.array(events.phases, dtype=object)[templates["phase_index"]]

        table = observations.table
        label_codes = {"": _ANY_TYPE}
        for label in filter(None, dict.fromkeys(table["type"])):
            if _get_type_key(label, outcomes) not in codes:
                error = make_unknown_name_error("type", label, self._labels)
                raise observations.make_error((table["type"] == label).argmax(), error)
            label_codes[label] = codes[_get_type_key(label, outcomes)]
        self._types = map_values(table["type"], label_codes, int)
        self._first, self._last = table["first_trial"], table["last_trial"]
        #: Run indices by (group, initial subject, template indices, ITI fractions).
        self._runs: dict[tuple[int, int, bytes, bytes], int] = {}
        #: By group and initial subjects, for the subjects whose order is unknown.
        self._drawn_runs: dict[tuple[int, range], tuple[int, ...]] = {}

    def match_trials(self) -> Matching:
        table = self._observations.table
        samples: dict[tuple[int, ...], int] = {}
        row_samples = np.empty(len(self._first), dtype=int)
        subject_rows = group_row_indices(factorize_rows(table["group"], table["subject"]))
        names = [table["group"][rows[0]] for rows in subject_rows]
        subject_counts, subject_runs = Counter(names), {}
        for subject_index, (group, rows) in enumerate(zip(names, subject_rows, strict=True)):
            runs = self._assign_runs(group, rows, subject_index, subject_counts[group])
            row_samples[rows] = samples.setdefault(runs, len(samples))
            label = table["subject"][rows[0]]
            subject_runs[group, label] = runs[subject_index % len(runs)]

        rows = np.flatnonzero(~np.isnan(table["response"]))
        key_columns = row_samples, self._first, self._last, self._types, table["outcome"]
        cell = factorize_rows(*(column[rows] for column in key_columns))
        first_rows = rows[np.unique(cell, return_index=True)[1]]
        dtype = self._schedule.template_indices.dtype
        orders = np.array([np.frombuffer(key[2], dtype) for key in self._runs])
        sample_runs = [np.array(runs) for runs in samples]
        entries, sizes = self._find_entries(first_rows, row_samples, sample_runs, orders)
        templates, starts = orders.ravel()[entries], sizes.cumsum() - sizes
        # The runs repeat for each outcome.
        outcomes = self._schedule.protocol.outcomes
        offsets = {name: index * orders.size for index, name in enumerate(outcomes)} | {"": 0}
        entries += map_values(table["outcome"][first_rows], offsets, int).repeat(sizes)
        averages = sparse.csr_array(
            (np.repeat(1 / sizes, sizes), entries, np.append(0, sizes.cumsum())),
            shape=(len(sizes), len(outcomes) * orders.size),
        )
        matched = {name: column[rows] for name, column in table.items()} | {
            "cell": cell,
            "row": rows,
        }
        extremes = np.column_stack([templates[starts], templates[starts + sizes - 1]])
        matched["phase"] = self._validate_phases(rows, self._template_phases[extremes][cell])
        matched["type"] = self._find_common_labels(templates, starts)[cell]
        if not self._observations.blocked and (matched["type"] == "").any():
            warn(
                "The subjects differ in their trials, and the data name no subject, so they are "
                "compared with the mean over each group. Add a column 'subject' or 'type'."
                if self._is_logged
                else "The protocol shuffles its trials or draws their outcomes, and the data do "
                "not specify their types, so they are compared with the mean over many orders. "
                "Add a column 'type'."
            )
        groups, initial_subjects = np.array([key[:2] for key in self._runs]).T
        fractions = np.array([np.frombuffer(key[3]) for key in self._runs])
        outcome_indices, sources = np.divmod(np.arange(len(outcomes) * len(orders)), len(orders))
        return Matching(
            matched,
            groups[sources],
            outcome_indices,
            initial_subjects[sources],
            orders[sources],
            fractions[sources],
            averages,
            subject_runs,
        )

    def _assign_runs(
        self, name: str, rows: np.ndarray, subject_index: int, group_size: int
    ) -> tuple[int, ...]:
        """Return one subject's runs: the drawn orders, constrained to its observed types."""
        schedule = self._schedule
        group = schedule.groups.index(name)
        orders, fractions = schedule.template_indices[group], schedule.iti_fractions[group]
        if schedule.protocol.subject_labels:
            subject = int(self._observations.table["subject_index"][rows[0]])
            everyone = np.flatnonzero(schedule.subject_trial_counts[group]).tolist()
            subjects = everyone if subject == NO_SUBJECT else [subject]
            keys = [(group, k, orders[k].tobytes(), fractions[k].tobytes()) for k in subjects]
            return tuple(self._runs.setdefault(key, len(self._runs)) for key in keys)
        known = self._get_known_types(name, rows)
        initial_subjects = self._get_initial_subjects(rows[0])
        if not known and (group, initial_subjects) in self._drawn_runs:
            return self._drawn_runs[group, initial_subjects]
        if known:
            # The unobserved trials also average out over the subjects of a group.
            count = math.ceil(len(orders) / group_size)
            draws = (subject_index * count + np.arange(count)) % len(orders)
            orders, fractions = orders[draws], np.full((count, orders.shape[1]), _MEAN_ITI_FRACTION)
            for (trials, phase, types), order in product(known, orders):
                order[trials] = self._constrain_order(order[trials], types, phase, rows, trials)
        runs = []
        for index in range(max(len(orders), len(initial_subjects))):
            order, fraction = orders[index % len(orders)], fractions[index % len(orders)]
            initial_subject = initial_subjects[index % len(initial_subjects)]
            key = group, initial_subject, order.tobytes(), fraction.tobytes()
            runs.append(self._runs.setdefault(key, len(self._runs)))
        if not known:
            self._drawn_runs[group, initial_subjects] = tuple(runs)
        return tuple(runs)

    def _get_initial_subjects(self, row: int) -> range:
        """Return the subject of the `initial` result that `row` names, or all if it names none."""
        label, count = self._observations.table["subject"][row], self._initial_count
        if count == 1 or not label:
            return range(count)
        if labels := self._schedule.subject_labels:
            if (index := int(match_subjects([label], labels)[0])) == NO_SUBJECT:
                error = make_unknown_name_error("subject of initial", label, map(str, labels))
                raise self._observations.make_error(row, error)
            return range(index, index + 1)
        if not is_integer_label(label) or int(label) >= count:
            raise self._observations.make_error(
                row,
                f"subject {label!r} is not in the initial result, whose subjects are 0 to "
                f"{count - 1}. Use those labels, or an initial result with one subject.",
            )
        return range(int(label), int(label) + 1)

    def _get_known_types(
        self, group: str, rows: np.ndarray
    ) -> list[tuple[slice, RandomPhase, np.ndarray]]:
        """Return (trials, phase, types) for each random phase with observed types."""
        if self._observations.blocked or self._is_logged:
            return []
        types = np.full(self._schedule.template_indices.shape[2] + 1, _ANY_TYPE)
        rows = rows[self._types[rows] != _ANY_TYPE]
        types[self._first[rows] - 1] = self._types[rows]
        known, start = [], 0
        for name, phase in self._design[group].items():
            trials = slice(start, start := start + phase.trial_count)
            if phase.has_random_types and (types[trials] != _ANY_TYPE).any():
                if (group, name) not in self._random_phases:
                    codes = [self._label_codes[template.label] for template in phase.trials]
                    self._random_phases[group, name] = RandomPhase.from_design(
                        self._design, group, name, np.array(codes), len(self._labels)
                    )
                known.append((trials, self._random_phases[group, name], types[trials]))
        return known

    def _constrain_order(
        self,
        drawn: np.ndarray,
        types: np.ndarray,
        phase: RandomPhase,
        rows: np.ndarray,
        trials: slice,
    ) -> np.ndarray:
        """Return an order with `types`."""
        if phase.timed.shuffled:
            drawn = drawn[self._find_permutation(drawn, types, phase, rows, trials)]
        return phase.assign_outcomes(drawn, types)

    def _find_permutation(
        self,
        drawn: np.ndarray,
        types: np.ndarray,
        phase: RandomPhase,
        rows: np.ndarray,
        trials: slice,
    ) -> np.ndarray:
        """Gaps get the unused types of their block, else phase. Omissions are ignored."""
        drawn_types, types = phase.families[self._template_types[drawn]], phase.families[types]
        block_size = phase.timed.trial_count // phase.timed.block_count
        observed = Counter(types[types != _ANY_TYPE].tolist())
        expected = Counter(drawn_types.tolist())
        for surplus in observed - expected:
            trial = trials.start + np.flatnonzero(types == surplus)[expected[surplus]] + 1
            raise self._observations.make_error(
                rows[(self._first[rows] == trial).argmax()],
                f"phase {self._template_phases[drawn[0]]!r} has {expected[surplus]} trials of type "
                f"{self._labels[surplus]!r}"
                f"{', with or without the US' * bool(phase.timed.omission_indices)}, and this is "
                "one more.",
            )
        filled = _fill_gaps(types, drawn_types, block_size)
        filled = filled or _fill_gaps(types, drawn_types, len(types))
        return np.asarray(
            drawn_types.argsort(kind="stable")[np.argsort(filled, kind="stable").argsort()]
        )

    def _find_entries(
        self,
        rows: np.ndarray,
        row_samples: np.ndarray,
        sample_runs: list[np.ndarray],
        orders: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices into the flattened `orders` of the trials that each of `rows`
        averages, concatenated, and their number for each row.
        """
        sample_sizes, samples = np.array(list(map(len, sample_runs))), row_samples[rows]
        lengths = self._last[rows] - self._first[rows] + 1
        sizes = sample_sizes[samples] * lengths
        owners = np.arange(len(rows)).repeat(sizes)
        positions = np.arange(len(owners)) - (sizes.cumsum() - sizes)[owners]
        run_positions, trials = np.divmod(positions, lengths[owners])
        first_positions = (sample_sizes.cumsum() - sample_sizes)[samples]
        runs = np.concatenate(sample_runs)[first_positions[owners] + run_positions]
        entries = runs * orders.shape[1] + trials + self._first[rows][owners] - 1
        templates, expected = orders.ravel()[entries], self._types[rows][owners]
        exists, types = templates != NO_TRIAL, self._template_types[templates]
        is_selected = exists & ((expected == _ANY_TYPE) | (types == expected))
        sizes = np.bincount(owners[is_selected], minlength=len(rows))
        for index in np.flatnonzero(sizes == 0)[:1]:
            row, codes = rows[index], np.unique(types[exists & (owners == index)])
            actual = " and ".join(repr(self._labels[code]) for code in codes)
            raise self._observations.make_error(
                row,
                f"the protocol has {actual} {self._describe_trials(row)}, "
                f"not {self._labels[self._types[row]]!r}.",
            )
        return entries[is_selected], sizes

    def _validate_phases(self, rows: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """`ends` has the phases of each row's first and last trial. Return the first."""
        observed = self._observations.table["phase"][rows]
        is_mismatch = (observed[:, None] != ends) & (observed != "")[:, None]
        for index, end in np.argwhere(is_mismatch)[:1]:
            raise self._observations.make_error(
                rows[index],
                f"the protocol has phase {ends[index, end]!r} {self._describe_trials(rows[index])}"
                f", not {observed[index]!r}. Blocks count through all phases, and trials either "
                "through all or from 1 in each.",
            )
        return np.asarray(ends[:, 0])

    def _find_common_labels(self, templates: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """Return the common type of each slice of `templates`, or an empty string."""
        types = self._template_types[templates]
        lowest, highest = np.minimum.reduceat(types, starts), np.maximum.reduceat(types, starts)
        labels = np.array([*self._labels, ""], dtype=object)
        indices: np.ndarray = np.where(lowest == highest, lowest, -1)
        return np.asarray(labels[indices])

    def _describe_trials(self, row: int) -> str:
        first, last = self._first[row], self._last[row]
        return f"in trial {first}" if first == last else f"in trials {first} to {last}"


def _fill_gaps(types: np.ndarray, drawn: np.ndarray, block_size: int) -> list[int]:
    """Fill each gap with an unused type of its block; return [] if a block has a surplus."""
    filled = []
    blocks = (array.reshape(-1, block_size).tolist() for array in (types, drawn))
    for known, unused in zip(*blocks, strict=True):
        for code in known:
            if code != _ANY_TYPE:
                if code not in unused:
                    return []
                unused.remove(code)
        filled += [unused.pop() if code == _ANY_TYPE else code for code in known]
    return filled

"""A model's predictions for many parameter vectors, from one batch of simulations."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy import sparse

from ..batch.batch import BUILTIN_MEASURES, DROPPED, Batch
from ..batch.initial_state import State, build_initial_state, locate_source_subjects
from ..batch.plan import Plan
from ..engines.fused.engine import TOLERANCE_RANGE, FusedEngine
from ..protocol.event_table import NO_TRIAL, EventTable
from ..protocol.schedule import Schedule
from ..simulation.dispatch import run_plan
from .matching import Matching

_MAX_VALUES_PER_BATCH = 10_000_000
# A search evaluates very stiff parameters, so its step limit is lower than that of `simulate`.
# `estimate_parameters` raises this initial limit if the optimum is close to it.
_BASE_STEP_LIMIT, _STEP_LIMIT_PER_TIME_UNIT = 2000, 10


@dataclass(frozen=True)
class Predictor:
    """Maps (point, parameter) to (point, cell), with NaN for a point at which a run failed."""

    #: Its batch has the runs of one point.
    plan: Plan
    engine: FusedEngine
    #: The names of built-in measures or of the batch's own. Their bins follow one another.
    measures: Sequence[str]
    #: (cell, run and slot and bin)
    averages: sparse.csr_array
    executor: Executor | None = None

    @property
    def max_point_count(self) -> int:
        """The number of points whose outputs fit in one batch."""
        layout = self.plan.batch.layout
        slot_size = len(BUILTIN_MEASURES) + sum(map(layout.get_size, layout.model.system.learned))
        return max(1, _MAX_VALUES_PER_BATCH // (self.averages.shape[1] * slot_size))

    def __call__(self, points: np.ndarray) -> np.ndarray:
        size = self.max_point_count
        chunks = np.split(points, range(size, len(points), size))
        return np.concatenate([self._predict_chunk(chunk) for chunk in chunks])

    def scale_limits(self, tolerance_factor: float = 1, step_factor: float = 1) -> Predictor:
        """Scale the tolerance and the step limit. A lower tolerance also raises the step limit."""
        assert self.engine.max_step_count
        tolerance = float(np.clip(self.engine.tolerance * tolerance_factor, *TOLERANCE_RANGE))
        limit = int(self.engine.max_step_count * max(1, tolerance_factor**-0.3) * step_factor)
        return replace(self, engine=replace(self.engine, tolerance=tolerance, max_step_count=limit))

    def simulate_runs(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        """Return the responses as (run, slot and bin), and a mask of the runs that failed."""
        # A model's initial values may depend on the parameters; `initial` may differ by run.
        if batch.model.initial or self.plan.initial or batch.parameters.starting_values:
            arrays = batch.varying_values, batch.group_indices, batch.subject_indices
            state = build_initial_state(
                self.plan.initial, batch.schedule, batch.parameters, *arrays, batch.outcome_indices
            )
            batch = replace(batch, initial_state=state)
        outputs = run_plan(replace(self.plan, batch=batch), self.engine, self.executor, False)[1]
        measures = {**outputs.measures, **outputs.custom_measures}
        parts = [measures[k].reshape(batch.run_count, batch.slot_count, -1) for k in self.measures]
        responses = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=2)
        return responses.reshape(batch.run_count, -1), outputs.failures[:, 0] != 0

    def _predict_chunk(self, points: np.ndarray) -> np.ndarray:
        responses, is_failed = self.simulate_runs(repeat_batch(self.plan.batch, points))
        predicted: np.ndarray = (self.averages @ responses.reshape(len(points), -1).T).T
        predicted[is_failed.reshape(len(points), -1).any(axis=1)] = np.nan
        return predicted


@dataclass(frozen=True)
class SubjectPredictor:
    """Predicts each point's own subject, in one batch. A subject with fewer cells ends in zeros."""

    #: Its batch has the runs of all subjects.
    predictor: Predictor
    #: (subject, run): the subject's runs, then -1.
    runs: np.ndarray
    #: (subject, entry): an index into the subject's (run and slot and bin), and its weight.
    columns: np.ndarray
    weights: np.ndarray
    #: For each subject, the first entry of each cell. None if every cell has a single entry.
    starts: Sequence[np.ndarray] | None

    @staticmethod
    def from_cells(predictor: Predictor, subject_cells: Sequence[np.ndarray]) -> SubjectPredictor:
        run_count, rows = (
            predictor.plan.batch.run_count,
            predictor.averages[np.concatenate(subject_cells)],
        )
        cell_edges = np.cumsum([0, *map(len, subject_cells)])
        owners = np.arange(len(subject_cells)).repeat(np.diff(rows.indptr[cell_edges]))
        entry_runs, offsets = np.divmod(rows.indices, rows.shape[1] // run_count)
        pairs, positions = np.unique(owners * run_count + entry_runs, return_inverse=True)
        positions -= pairs.searchsorted(owners * run_count)

        def pad(owners: np.ndarray, values: np.ndarray, fill_value: int) -> np.ndarray:
            indices = np.arange(len(owners)) - owners.searchsorted(owners)
            padded = np.full((len(subject_cells), indices.max() + 1), fill_value, values.dtype)
            padded[owners, indices] = values
            return padded

        starts = [
            rows.indptr[first:end] - rows.indptr[first] for first, end in pairwise(cell_edges)
        ]
        run_owners, runs = np.divmod(pairs, run_count)
        return SubjectPredictor(
            predictor,
            pad(run_owners, runs, -1),
            pad(owners, positions * (rows.shape[1] // run_count) + offsets, 0),
            pad(owners, rows.data, 0),
            None if (np.diff(rows.indptr) == 1).all() else starts,
        )

    def __call__(self, points: np.ndarray, subjects: np.ndarray) -> np.ndarray:
        cell_count = max(map(len, self.starts)) if self.starts else self.columns.shape[1]
        predicted = np.empty((len(points), cell_count))
        max_run_count = self.predictor.max_point_count * self.predictor.plan.batch.run_count
        size = max_run_count // self.runs.shape[1]
        for start in range(0, len(points), size):
            chunk = slice(start, start + size)
            self._predict_chunk(points[chunk], subjects[chunk], predicted[chunk])
        return predicted

    def _predict_chunk(self, points: np.ndarray, subjects: np.ndarray, out: np.ndarray) -> None:
        runs = self.runs[subjects]
        owners, batch = (
            np.nonzero(runs >= 0)[0],
            self.predictor.plan.batch.select_runs(runs[runs >= 0]),
        )
        responses, is_failed = self.predictor.simulate_runs(
            replace(batch, varying_values=points[owners])
        )
        offsets = owners.searchsorted(np.arange(len(points))) * responses.shape[1]
        entries = responses.take(self.columns[subjects] + offsets[:, None])
        weights = self.weights[subjects]
        if self.starts is None:
            out[:] = np.where(weights, entries, 0)
        else:
            out.fill(0)
            entries = np.where(weights, entries * weights, 0)
            for subject in np.unique(subjects):
                rows, starts = subjects == subject, self.starts[subject]
                out[rows, : len(starts)] = np.add.reduceat(entries[rows], starts, axis=1)
        out[owners[is_failed]] = np.nan


def repeat_batch(batch: Batch, points: np.ndarray) -> Batch:
    """Repeat the runs of `batch` for each row of `points`."""
    repeated = batch.select_runs(np.arange(batch.run_count * len(points)) % batch.run_count)
    return replace(repeated, varying_values=points.repeat(batch.run_count, axis=0))


def make_predictor(
    plan: Plan, engine: FusedEngine, measures: Sequence[str], matching: Matching, cells: np.ndarray
) -> Predictor:
    """Simulate only the runs and trials that `cells` need. `plan` has a single sweep point."""
    averages = matching.averages[cells]
    bin_count = averages.shape[1] // matching.template_indices.size
    entry_trials, entry_bins = np.divmod(averages.indices, bin_count)
    plan, entry_slots = select_trials(plan, matching, entry_trials)
    averages = sparse.csr_array(
        (averages.data, entry_slots * bin_count + entry_bins, averages.indptr),
        shape=(len(cells), plan.batch.run_count * plan.batch.slot_count * bin_count),
    )
    templates = plan.batch.schedule.events.templates
    max_duration = max(templates["duration"].max(), templates["iti_max"].max())
    step_limit = _BASE_STEP_LIMIT + int(_STEP_LIMIT_PER_TIME_UNIT * max_duration)
    return Predictor(plan, replace(engine, max_step_count=step_limit), measures, averages)


def rearrange_state(state: State, schedule: Schedule, subjects: np.ndarray) -> State:
    """Return a state whose (group, subject) is the one that `subjects` of `schedule` start from."""
    source_groups, source_subjects = locate_source_subjects(state, schedule)
    sources = np.take_along_axis(source_groups, subjects, axis=1), source_subjects[subjects]
    arrays = {name: array[:, *sources] for name, array in state.arrays.items()}
    return replace(state, groups=schedule.groups, arrays=arrays, subject_labels=None)


def select_trials(plan: Plan, matching: Matching, entries: np.ndarray) -> tuple[Plan, np.ndarray]:
    """Return a plan for `entries`, which index (run and trial), and their (run and slot) in it."""
    entry_runs, entry_trials = np.divmod(entries, matching.template_indices.shape[1])
    runs, entry_runs = np.unique(entry_runs, return_inverse=True)
    trials, entry_slots = np.unique(entry_trials, return_inverse=True)
    groups = matching.group_indices[runs]
    subjects = np.empty_like(groups)
    for group in np.unique(groups):
        subjects[groups == group] = np.arange((groups == group).sum())

    schedule, count = plan.batch.schedule, int(subjects.max()) + 1
    shape = len(schedule.groups), count, matching.template_indices.shape[1]
    orders, fractions = np.full(shape, NO_TRIAL), np.zeros(shape)
    orders[groups, subjects] = matching.template_indices[runs]
    fractions[groups, subjects] = matching.iti_fractions[runs]
    if isinstance(state := plan.initial, State):
        initial_subjects = np.zeros(shape[:2], int)
        initial_subjects[groups, subjects] = matching.initial_subjects[runs]
        plan = replace(plan, initial=rearrange_state(state, schedule, initial_subjects))
    schedule = schedule.replace_trials(orders, fractions, subjects=count, subject_labels=None)
    if schedule.events.templates.shape[1] > orders.size:
        schedule = replace(schedule, events=_drop_unused_templates(schedule.events))
    trial_slots = np.full_like(plan.batch.trial_slots, DROPPED)
    trial_slots[groups[entry_runs], entry_trials] = entry_slots
    batch = replace(
        plan.batch.select_runs(np.zeros(len(runs), dtype=int)),
        schedule=schedule,
        trial_slots=trial_slots,
        group_indices=groups,
        subject_indices=subjects,
        outcome_indices=matching.outcome_indices[runs],
    )
    return replace(plan, batch=batch), entry_runs * len(trials) + entry_slots


def _drop_unused_templates(table: EventTable) -> EventTable:
    """A log has a template for every trial, so one subject's cost would grow with all subjects."""
    exists, indices = table.template_indices != NO_TRIAL, table.template_indices.copy()
    used, indices[exists] = np.unique(indices[exists], return_inverse=True)
    templates = table.templates[0, used]
    counts = templates["end_event"] - templates["first_event"]
    stops = counts.cumsum()
    events = table.events[np.arange(stops[-1]) + (templates["end_event"] - stops).repeat(counts)]
    templates["first_event"], templates["end_event"] = stops - counts, stops
    return replace(table, templates=templates[None], events=events, template_indices=indices)

"""Estimates that maximise the likelihood, times any priors: pooled, or for each subject."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from itertools import starmap
from typing import Any

import numpy as np

from ..cancellation import cancel_on_exit
from ..errors import SimulationError
from .estimates import Estimates, find_insufficient_data
from .estimation import (
    SEARCH_TOLERANCE_FACTOR,
    STEP_LIMIT_MARGIN,
    STEP_LIMIT_NOTE,
    Estimate,
    estimate_parameters,
    get_refinement_factor,
)
from .least_squares import find_undetermined
from .likelihoods import NOISE_SD
from .mode_search import ModeSearch
from .objective import Objective
from .problem import Problem
from .scoring import Modes, add_other_members
from .subject_search import SubjectFit, search_subjects

DIVERGED = (
    "The model diverged, or was too stiff, at every point evaluated within the bounds. Narrow the "
    "bounds to a range in which it is stable."
)
#: Multiples of the solver's initial step limit.
_STEP_FACTORS = (4, 64, 512)
#: In log density.
_MIN_GAIN = 1e-6
_SUBJECTS_PER_BATCH, _SUBJECTS_PER_TASK = 64, 8
_MIN_BATCHED_SUBJECT_COUNT, _MAX_BATCHED_SUBJECT_COUNT = 8, 200
#: Every subject gets a global search if the batched searches agree for a smaller share of them, or
#: if it finds a log-likelihood that is higher by this much for one of the audited subjects.
_MIN_ACCEPTED_SHARE, _MAX_MISSED_GAIN, _AUDIT_COUNT = 0.75, 0.25, 2
#: Stands in for the width of the bounds of a slope or an intercept, in its natural units.
_SCALE_WIDTH = 100


def estimate_least_squares(
    problem: Problem, executor: Executor | None, report_progress: Callable[[float], None]
) -> Estimates:
    """With many subjects, only some need a global search: see `subject_search`."""
    failures = find_insufficient_data(problem)
    subjects = Estimates.allocate(problem, failures).fitted_subjects
    quick: dict[int, SubjectFit] = {}
    if len(subjects) >= _MIN_BATCHED_SUBJECT_COUNT:
        objective = problem.objective.replace_predictor(executor=executor)
        for chunk in np.array_split(
            subjects, math.ceil(len(subjects) / _MAX_BATCHED_SUBJECT_COUNT)
        ):
            quick |= search_subjects(objective, chunk, problem.settings.seed)
            report_progress(0.5 * subjects.searchsorted(chunk[-1]) / len(subjects))
    is_smooth = len(quick) >= _MIN_ACCEPTED_SHARE * len(subjects)
    audited = list(quick)[:: math.ceil(len(subjects) / _AUDIT_COUNT)] if is_smooth else quick
    remaining = [k for k in subjects.tolist() if k not in quick or k in audited]
    start = 0.5 * bool(quick)
    searched = _search_each(
        problem, remaining, executor, lambda f: report_progress(start + (1 - start) * f)
    )
    if any(_compute_gain(problem, k, quick[k], searched[k]) > _MAX_MISSED_GAIN for k in audited):
        remaining = [k for k in quick if k not in searched]
        searched |= _search_each(problem, remaining, executor, report_progress)

    failures |= {k: v for k, v in searched.items() if isinstance(v, Exception) and k not in quick}
    estimates = Estimates.allocate(problem, failures)
    for subject in estimates.fitted_subjects.tolist():
        item: Any = searched.get(subject)
        if subject in quick and _compute_gain(problem, subject, quick[subject], item) <= 0:
            item = quick[subject]
        else:
            estimates.convergence_notes[subject] = item.convergence_note
            estimates.step_factors[subject] = item.step_factor
        rows = problem.subject_rows[subject]
        densities, deviation = _compute_densities(problem, subject, item.predicted)
        estimates.values[subject] = *item.values, deviation
        estimates.undetermined[subject] = *item.undetermined, False
        estimates.predicted[rows], estimates.log_likelihoods[rows] = item.predicted, densities
    return estimates


def _search_each(
    problem: Problem,
    subjects: Sequence[int],
    executor: Executor | None,
    report_progress: Callable[[float], None],
) -> dict[int, Estimate | SimulationError]:
    pairs = [problem.select_subject(subject) for subject in subjects]
    task = partial(estimate_parameters, seed=problem.settings.seed)
    if not problem.settings.by_subject:
        return {0: task(*pairs[0], executor=executor, report_progress=report_progress)}
    for index, (item, sample) in enumerate(pairs if executor else ()):
        predictor = replace(item.predict, engine=item.predict.engine.copy_for_task())
        pairs[index] = replace(item, predict=predictor), sample
    return dict(zip(subjects, _map_tasks(task, pairs, executor, report_progress), strict=True))


def _compute_densities(
    problem: Problem, subject: int, predicted: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return the Gaussian log density of each of a subject's rows, and the noise that is best."""
    squares = (problem.matching.table["response"][problem.subject_rows[subject]] - predicted) ** 2
    variance = max(squares.mean(), problem.layout.low[-1] ** 2)
    return -(np.log(2 * np.pi * variance) + squares / variance) / 2, math.sqrt(variance)


def _compute_gain(problem: Problem, subject: int, quick: SubjectFit, searched: object) -> float:
    """Return the log-likelihood that the global search adds."""
    if not isinstance(searched, Estimate):
        return -math.inf
    new, old = (_compute_densities(problem, subject, k.predicted)[0] for k in (searched, quick))
    return float((new - old).sum())


def estimate_modes(
    problem: Problem, executor: Executor | None, report_progress: Callable[[float], None]
) -> Estimates:
    failures, objective = find_insufficient_data(problem), problem.objective
    subjects = Estimates.allocate(problem, failures).fitted_subjects
    is_joint = objective.is_shared.any()
    search = ModeSearch(objective, problem.prior, problem.settings.seed, len(subjects))
    if not problem.settings.by_subject:
        search = replace(search, objective=objective.replace_predictor(executor=executor))
        executor = None
    task_search = search
    if executor:
        engine = objective.predict.predictor.engine.copy_for_task()
        task_search = replace(search, objective=objective.replace_predictor(engine=engine))
    size = _SUBJECTS_PER_TASK if executor else _SUBJECTS_PER_BATCH
    tasks = [(task_search, chunk) for chunk in np.split(subjects, range(size, len(subjects), size))]
    share = 0.4 if is_joint else 0.9
    parts = _map_tasks(_search_subjects, tasks, executor, lambda f: report_progress(share * f))
    coords, densities, factors = map(np.concatenate, zip(*parts, strict=True))
    is_finite = np.isfinite(densities)
    failures |= dict.fromkeys(subjects[~is_finite].tolist(), SimulationError(DIVERGED))
    estimates = Estimates.allocate(problem, failures)
    subjects, coords, factor = subjects[is_finite], coords[is_finite], factors[is_finite].max()

    search = replace(search, member_count=len(subjects))
    if executor:
        search = replace(search, objective=objective.replace_predictor(executor=executor))
    if is_joint:
        coarse = search.scale_limits(SEARCH_TOLERANCE_FACTOR, factor, first_order=True)
        coords = coarse.search_jointly(subjects, coords, lambda f: report_progress(0.4 + f / 2))
    fine = search.scale_limits(get_refinement_factor(objective.stencil), factor, first_order=False)
    axis = 0 if is_joint else 1
    modes = fine.maximize(np.expand_dims(coords, axis), np.expand_dims(subjects, axis), _MIN_GAIN)
    is_finite = np.isfinite(modes.linearization.log_density).ravel()
    if not is_finite.all():
        failures |= dict.fromkeys(subjects[~is_finite].tolist(), SimulationError(DIVERGED))
        estimates = Estimates.allocate(problem, failures)
    values = problem.prior.search_transform.to_values(modes.coords.reshape(coords.shape))
    estimates.assign_values(fine.objective, subjects[is_finite], values[is_finite])
    estimates.undetermined[subjects[is_finite]] = _find_undetermined(problem, modes)[is_finite]
    estimates.step_factors[:] = factor
    for subject in subjects[~np.broadcast_to(modes.converged, subjects.shape)]:
        estimates.convergence_notes[subject] = "The last local search did not converge."
    for subject in subjects[_exceeds_step_limit(objective, values, subjects, _STEP_FACTORS[-1])]:
        estimates.convergence_notes[subject] = STEP_LIMIT_NOTE
    return estimates


def _map_tasks[T](
    function: Callable[..., T],
    tasks: Sequence[tuple[Any, ...]],
    executor: Executor | None,
    report_progress: Callable[[float], None],
) -> list[T]:
    results: list[T] = []
    with cancel_on_exit(executor) as task_group:
        futures = [task_group.submit(function, *task) for task in tasks] if executor else []
        for result in (item.result() for item in futures) if executor else starmap(function, tasks):
            results.append(result)
            report_progress(len(results) / len(tasks))
    return results


def _search_subjects(
    search: ModeSearch, subjects: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return coordinates, log densities and step factors. A limiting step limit is raised."""
    coords = np.zeros((len(subjects), len(search.objective.names)))
    densities, factors = np.full(len(subjects), -np.inf), np.zeros(len(subjects))
    active = np.arange(len(subjects))
    for factor in _STEP_FACTORS:
        coarse = search.scale_limits(SEARCH_TOLERANCE_FACTOR, factor, first_order=True)
        coords[active], densities[active] = coarse.search_separately(subjects[active])
        factors[active] = factor
        values = search.prior.search_transform.to_values(coords[active])
        is_limited = _exceeds_step_limit(search.objective, values, subjects[active], factor)
        is_limited |= np.isinf(densities[active])
        active = active[is_limited]
        if not len(active):
            break
    return coords, densities, factors


def _exceeds_step_limit(
    objective: Objective, values: np.ndarray, subjects: np.ndarray, factor: float
) -> np.ndarray:
    restricted = objective.scale_limits(SEARCH_TOLERANCE_FACTOR, factor * STEP_LIMIT_MARGIN)
    predicted = restricted.predict(values[:, : objective.parameter_count], subjects)
    return np.asarray(~np.isfinite(predicted).all(axis=1))


def _find_undetermined(problem: Problem, modes: Modes) -> np.ndarray:
    """Apply the test of least squares to a square root of each subject's information."""
    objective, transform = problem.objective, problem.prior.search_transform
    count, size = objective.mean_count, len(objective.names)
    coords = modes.coords.reshape(-1, size)
    information = modes.linearization.information.reshape(-1, size, size)[:, :count, :count]
    information = add_other_members(information, objective.is_shared[:count])
    units = _SCALE_WIDTH * abs(problem.prior.transform.unit)
    widths = np.where(
        np.isfinite(objective.high - objective.low), objective.high - objective.low, units
    )
    widths = (widths / abs(transform.compute_derivatives(coords)))[:, :count]
    norms = np.sqrt(abs(np.einsum("sjj->sj", information))) + np.finfo(float).tiny ** 0.25
    eigenvalues, vectors = np.linalg.eigh(information / norms[:, None] / norms[..., None])
    effects = (norms * widths)[..., None] * vectors * np.sqrt(eigenvalues.clip(0))[:, None]
    # The solver's error limits the precision of noise-free data.
    values, noise = transform.to_values(coords), np.ones(len(coords))
    for channel in objective.channels:
        if NOISE_SD in channel.likelihood.list_noise_values(1):
            slope = 1 if channel.slope_index is None else abs(values[:, channel.slope_index])
            error = 100 * objective.stencil.resolution * slope
            deviations = values[:, channel.noise_indices[0]]
            noise = np.maximum(noise, error / deviations)
    undetermined = np.zeros(coords.shape, dtype=bool)
    for row, effect, level in zip(undetermined, effects, noise, strict=True):
        row[:count] = find_undetermined(effect, count, level)
    return undetermined

"""`Fit.intervals`: the choice of a method, and the inputs that each needs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from ..errors import InputError, make_unknown_name_error
from .bootstrap import compute_bootstrap_intervals
from .estimates import Estimates
from .estimation import Estimate, get_refinement_factor
from .jackknife import compute_jackknife_half_widths
from .likelihoods import LIKELIHOODS
from .mode_search import ModeSearch
from .observations import factorize_rows, index_subjects, index_trials
from .problem import Problem
from .profile import compute_profile_intervals

_RESAMPLE_METHODS = ("subjects", "trials", "residuals")


def compute_intervals(
    problem: Problem,
    estimates: Estimates,
    data: pd.DataFrame,
    level: float,
    sample_count: int,
    resample: str | None,
    report_progress: Callable[[float], None],
) -> np.ndarray:
    """Return (subject, value, 2), without the noise. An undetermined value gets its bounds."""
    layout, subjects = problem.layout, estimates.fitted_subjects
    count = layout.mean_count
    clusterings = _choose_clusterings(problem, data, resample)
    if estimates.population:
        return estimates.population.compute_subject_intervals(level)[:, :count]
    intervals = np.full((len(estimates.values), count, 2), np.nan)
    if problem.is_least_squares and not clusterings:
        generator = np.random.default_rng(problem.settings.seed)

        def report_part(index: int, fraction: float) -> None:
            report_progress((index + fraction) / len(subjects))

        for index, subject in enumerate(subjects):
            intervals[subject] = compute_bootstrap_intervals(
                _restore_estimate(problem, estimates, subject),
                level,
                sample_count,
                generator,
                partial(report_part, index),
            )
    else:
        search = ModeSearch(problem.objective, problem.prior, problem.settings.seed, len(subjects))
        factors = get_refinement_factor(problem.objective.stencil), estimates.step_factors.max()
        search, values = search.scale_limits(*factors, False), estimates.values[subjects]
        if clusterings:
            intervals[subjects] = _apply_jackknife(search, values, subjects, level, clusterings)
        else:
            decreases = _compute_decreases(problem, subjects, level)
            arguments = values, subjects, decreases, report_progress
            intervals[subjects] = compute_profile_intervals(search, *arguments)
    bounds = np.column_stack([layout.low, layout.high])[:count]
    clipped = intervals[subjects].clip(bounds[:, :1], bounds[:, 1:])
    is_undetermined: np.ndarray = estimates.undetermined[subjects, :count, None]
    clipped = np.where(is_undetermined, bounds, clipped)
    intervals[subjects] = clipped
    return intervals


def _choose_clusterings(
    problem: Problem, data: pd.DataFrame, resample: str | None
) -> list[np.ndarray]:
    """Return the cluster of each row of `data`, for each jackknife to apply."""
    settings = problem.settings
    if resample not in (None, *_RESAMPLE_METHODS):
        raise make_unknown_name_error("resample method", resample, _RESAMPLE_METHODS)
    if settings.hierarchical or settings.shared:
        if resample:
            raise InputError(
                f"The subjects of a hierarchical fit, or of one with shared values, are not "
                f"independent, so resample must be None, but got {resample!r}."
            )
        return []
    subjects = index_subjects(data)
    is_pooled = "subject" in data and not settings.by_subject
    has_subjects = is_pooled and np.ptp(subjects[problem.subject_rows[0]]) > 0
    if resample == "subjects" and not has_subjects:
        raise InputError("resample='subjects' needs a pooled fit to at least two subjects.")
    if resample == "residuals" and "bin" in data:
        raise InputError(
            "resample='residuals' takes the errors as independent, but a trial's bins are "
            "correlated. Use resample='trials'."
        )
    if resample == "residuals" and not problem.is_least_squares:
        raise InputError(
            "resample='residuals' needs a Gaussian fit to one measure, without priors. Omit it."
        )
    clusterings = [subjects] if has_subjects and resample in (None, "subjects") else []
    return clusterings + ([index_trials(data)] if "bin" in data or resample == "trials" else [])


def _restore_estimate(problem: Problem, estimates: Estimates, subject: int) -> Estimate:
    least_squares, sample = problem.select_subject(subject)
    factors = get_refinement_factor(least_squares), estimates.step_factors[subject]
    return Estimate(
        replace(least_squares, predict=least_squares.predict.scale_limits(*factors)),
        sample,
        estimates.values[subject, :-1],
        estimates.undetermined[subject, :-1],
        estimates.predicted[sample.rows],
        estimates.convergence_notes[subject],
    )


def _apply_jackknife(
    search: ModeSearch,
    values: np.ndarray,
    subjects: np.ndarray,
    level: float,
    clusterings: Sequence[np.ndarray],
) -> np.ndarray:
    objective, transform = search.objective, search.prior.search_transform
    model, count = objective.differentiate_model(values, subjects), objective.mean_count
    residuals, jacobian = np.zeros(objective.row_count), np.zeros((objective.row_count, count))
    owners = np.full(objective.row_count, -1)
    for channel in objective.channels:
        terms = objective.compute_working_terms(channel, model, values, subjects)
        mask = channel.trials.mask[subjects]
        rows = channel.rows[subjects][mask]
        residuals[rows], owners[rows] = terms.residuals[mask], mask.nonzero()[0]
        jacobian[rows] = np.moveaxis(terms.jacobian, 1, -1)[mask]
    coords = transform.to_coordinates(values)
    curvatures = search.linearize_prior(coords).information
    curvatures /= transform.compute_derivatives(coords) ** 2
    half_widths = np.full((len(subjects), count), np.inf)
    for index, curvature in enumerate(curvatures[:, :count]):
        rows = np.flatnonzero(owners == index)
        clusters = [factorize_rows(clustering[rows]) for clustering in clusterings]
        if all(item.any() for item in clusters):  # one trial has no variance
            half_widths[index] = compute_jackknife_half_widths(
                jacobian[rows], residuals[rows], curvature, level, *clusters
            )
    centers = values[:, :count]
    ends: list[np.ndarray] = [centers - half_widths, centers + half_widths]
    return np.stack(ends, axis=-1)


def _compute_decreases(problem: Problem, subjects: np.ndarray, level: float) -> np.ndarray:
    """Return the fall in log density that ends each (subject, value) interval.

    With a fitted noise, it is the one that gives Student's t interval for a linear model.
    """
    layout, quantile = problem.layout, (1 + level) / 2
    is_shared = layout.is_shared[: layout.mean_count]
    if all(LIKELIHOODS[name].has_link for name in problem.settings.likelihoods.values()):
        return np.full((len(subjects), len(is_shared)), ndtri(quantile) ** 2 / 2)
    counts = problem.objective.observation_counts[subjects, None]
    dof = counts - (~is_shared).sum() - is_shared.sum() / len(subjects)
    is_pooled = is_shared | layout.is_shared[layout.mean_count]  # the value, or the noise
    counts, dof = np.where(is_pooled, counts.sum(), counts), np.where(is_pooled, dof.sum(), dof)
    dof = np.maximum(dof, 1)
    ratios: np.ndarray = stdtrit(dof, quantile) ** 2 / dof
    return np.asarray(np.log1p(ratios) * counts / 2)

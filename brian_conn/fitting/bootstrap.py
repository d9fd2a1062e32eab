"""Confidence intervals for independent errors: a residual bootstrap."""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtri, stdtrit

from .estimation import Estimate
from .least_squares import Targets
from .levenberg_marquardt import minimize_batch

_MAX_VALUES_PER_CHUNK = 2_000_000
#: The precision of each refit, in standard errors.
_PRECISION = 0.05


def compute_bootstrap_intervals(
    estimate: Estimate,
    level: float,
    sample_count: int,
    generator: np.random.Generator,
    report_progress: Callable[[float], None],
) -> np.ndarray:
    """Return percentile intervals as (value, 2), before they are clipped to the bounds."""
    problem, sample = estimate.problem, estimate.sample
    dof = len(sample.response) - len(estimate.values)
    # Correct for the degrees of freedom that the fit removed from the residuals.
    errors = (estimate.residuals - estimate.residuals.mean()) * np.sqrt(len(sample.response) / dof)

    sample_size = (sample.cell.max() + 1) * (len(estimate.point) + 1)
    chunk_size = max(1, _MAX_VALUES_PER_CHUNK // sample_size)
    refits = []
    for start in range(0, sample_count, chunk_size):
        draws = [
            sample.compute_targets(estimate.predicted + generator.choice(errors, len(errors)))
            for _ in range(min(chunk_size, sample_count - start))
        ]
        targets = Targets(*map(np.array, zip(*draws, strict=True)))
        starts = np.tile(estimate.point, (len(draws), 1))
        optima = minimize_batch(problem, starts, targets, _PRECISION)
        predicted = optima.stencils.predicted[:, 0]
        scale = problem.fit_scale(predicted, targets) if problem.scaled else ()
        refits.append(np.hstack([optima.points, *scale]))
        report_progress((start + len(draws)) / sample_count)

    tail, centre = (1 - level) / 2, estimate.values[:, None]
    percentiles = np.quantile(np.concatenate(refits), [tail, 1 - tail], axis=0).T
    # Percentiles are too narrow for small samples, by as much as z is smaller than Student's t.
    return np.asarray(centre + (percentiles - centre) * stdtrit(dof, tail) / ndtri(tail))

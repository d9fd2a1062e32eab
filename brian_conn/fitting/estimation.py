"""Estimation of one parameter vector from a subset of the observations."""

import math
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, replace

import numpy as np

from ..errors import SimulationError
from .global_search import MAX_GENERATIONS, search_globally
from .least_squares import LeastSquares, Targets
from .levenberg_marquardt import minimize_batch
from .prediction import Predictor

#: In standard errors.
_PRECISION = 0.003
#: Factors of the tolerance and of the resolution. Finite differences amplify the solver's error.
SEARCH_TOLERANCE_FACTOR, _REFINEMENT_TOLERANCE_FACTOR = 10, 1e-2
#: An optimum that needs more than this fraction of the step limit may be an artefact of the limit.
STEP_LIMIT_MARGIN = 0.25
#: Multiples of the initial step limit. The last is of the order of the limit of `simulate`.
_STEP_LIMIT_FACTORS = (1, 8, 64, 512)
#: In units of the noise variance: a smaller decrease in cost does not justify a higher step limit.
_MIN_IMPROVEMENT = 0.01
STEP_LIMIT_NOTE = "The solver's step limit truncated the search: stiffer parameters may fit better."


@dataclass(frozen=True)
class Sample:
    """Each array has one entry per observation. Cells are indexed from 0."""

    #: Indices into all observations of the fit.
    rows: np.ndarray
    cell: np.ndarray
    response: np.ndarray

    def compute_targets(self, response: np.ndarray) -> Targets:
        counts = np.bincount(self.cell).astype(float)
        return Targets(np.bincount(self.cell, response) / counts, counts)


@dataclass(frozen=True)
class Estimate:
    problem: LeastSquares[Predictor]
    sample: Sample
    #: The parameters, then the slope and intercept if the fit is scaled.
    values: np.ndarray
    undetermined: np.ndarray
    #: Per observation, in the data's units.
    predicted: np.ndarray
    #: Why the search did not converge, or empty if it did.
    convergence_note: str
    #: The multiple of the initial step limit that `problem` has.
    step_factor: float = 1

    @property
    def point(self) -> np.ndarray:
        return self.values[: len(self.problem.low)]

    @property
    def residuals(self) -> np.ndarray:
        return np.asarray(self.sample.response - self.predicted)

    @property
    def cost(self) -> float:
        return float((self.residuals**2).sum())


def get_refinement_factor(problem: LeastSquares[Predictor]) -> float:
    """Return the factor of the solver's tolerance for the last descent and for intervals."""
    return _REFINEMENT_TOLERANCE_FACTOR * problem.resolution / problem.predict.engine.tolerance


def estimate_parameters(
    problem: LeastSquares[Predictor],
    sample: Sample,
    seed: int,
    executor: Executor | None = None,
    report_progress: Callable[[float], None] = lambda fraction: None,
) -> Estimate | SimulationError:
    """Search with a low step limit, and again with a higher one while that limits the optimum.

    An error is returned, so that one subject's failure does not discard the other estimates.
    The estimate does not reference `executor`, which may be shut down before the estimate is used.
    """
    best: Estimate | SimulationError = SimulationError()
    for factor in _STEP_LIMIT_FACTORS:
        scaled = replace(problem, predict=problem.predict.scale_limits(step_factor=factor))
        try:
            new = _find_optimum(scaled, sample, seed, executor, report_progress)
            new = replace(new, step_factor=factor)
        except SimulationError as error:
            best = best if isinstance(best, Estimate) else error
            continue
        if isinstance(best, Estimate) and (
            best.cost - new.cost <= _MIN_IMPROVEMENT * best.cost / len(sample.rows)
        ):
            best = new if new.cost <= best.cost else best
            return replace(best, problem=new.problem, step_factor=factor)
        best = new
        restricted = scaled.predict.scale_limits(SEARCH_TOLERANCE_FACTOR, STEP_LIMIT_MARGIN)
        if np.isfinite(restricted(best.point[None])).all():
            return best
    return replace(best, convergence_note=STEP_LIMIT_NOTE) if isinstance(best, Estimate) else best


def _find_optimum(
    problem: LeastSquares[Predictor],
    sample: Sample,
    seed: int,
    executor: Executor | None,
    report_progress: Callable[[float], None],
) -> Estimate:
    predictor = replace(problem.predict, executor=executor)
    coarse_predictor = predictor.scale_limits(SEARCH_TOLERANCE_FACTOR)
    coarse = replace(problem, predict=coarse_predictor, first_order=True)
    fine = replace(problem, predict=predictor.scale_limits(get_refinement_factor(problem)))
    targets = sample.compute_targets(sample.response)
    start, converged = search_globally(coarse, targets, seed, report_progress)
    optima = minimize_batch(fine, start[None], targets.select(None), _PRECISION)
    point, responses = optima.points[0], optima.stencils.predicted[0, 0]
    if not np.isfinite(responses).all():
        raise SimulationError(
            f"The simulation returned non-finite responses at the optimum {point.tolist()}. "
            "Narrow the bounds."
        )
    slope, intercept = fine.fit_scale(responses, targets)
    predicted = (slope * responses + intercept)[sample.cell]
    values = np.hstack([point, slope, intercept]) if problem.scaled else point
    noise = math.sqrt(((sample.response - predicted) ** 2).sum() / (len(predicted) - len(values)))
    undetermined = fine.find_undetermined(optima.stencils, targets, noise)
    fine = replace(fine, predict=replace(fine.predict, executor=None))
    note = "" if converged else f"The search did not converge in {MAX_GENERATIONS} generations."
    return Estimate(fine, sample, values, undetermined, predicted, note)

"""The Levenberg-Marquardt method with bounds, for many starting points at once.

SciPy solves one problem at a time. Here an iteration of all problems is one batch of simulations.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .least_squares import FiniteDifferences, LeastSquares, Targets, compute_cost

#: The largest increase of a logarithmic coordinate that is applied in full.
_MAX_LOG_STEP = 0.5
_MAX_ITERATIONS = 60
#: A search stops if its cost decreases negligibly over this many iterations.
_STALL_ITERATION_COUNT = 6


class SearchSpace:
    """Search coordinates: logarithmic, except for parameters that can be negative."""

    def __init__(self, problem: LeastSquares[Any]) -> None:
        self._bounds = problem.low, problem.high
        self._logarithmic = problem.low >= 0
        self._shift = np.where(self._logarithmic, problem.absolute_scale, 0)
        self.low, self.high = map(self.to_coordinates, self._bounds)

    def to_coordinates(self, points: np.ndarray) -> np.ndarray:
        return np.asarray(np.log(points + self._shift, out=points.copy(), where=self._logarithmic))

    def to_parameters(self, coords: np.ndarray) -> np.ndarray:
        points = np.exp(coords, out=coords.copy(), where=self._logarithmic) - self._shift
        low, high = self._bounds  # returned exactly, regardless of rounding
        points = np.where(coords >= self.high, high, points.clip(low, high))
        return np.where(coords <= self.low, low, points)

    def compute_derivatives(self, points: np.ndarray) -> np.ndarray:
        """Return the derivative of each parameter with respect to its coordinate."""
        return np.asarray(np.where(self._logarithmic, points + self._shift, 1))

    def apply_steps(self, coords: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """Add `steps`. A large increase is linear in the parameter, as the Jacobian assumes.

        Otherwise a parameter with a negligible value would overshoot its optimum.
        """
        excess = np.maximum(steps - _MAX_LOG_STEP, 0) * self._logarithmic
        return np.asarray(coords + np.where(excess > 0, _MAX_LOG_STEP + np.log1p(excess), steps))

    def compute_max_steps(self, coords: np.ndarray) -> np.ndarray:
        """Return the steps that reach the upper bounds."""
        distance = self.high - coords
        excess = np.maximum(distance - _MAX_LOG_STEP, 0) * self._logarithmic
        return np.asarray(distance - excess + np.expm1(excess))


class Optima(NamedTuple):
    points: np.ndarray
    costs: np.ndarray
    stencils: FiniteDifferences
    #: Whether a search stopped early, on its way to the minimum that was already known.
    is_known: np.ndarray


def minimize_batch(
    problem: LeastSquares[Any],
    starts: np.ndarray,
    targets: Targets,
    precision: float,
    cost_tolerance: float = 0,
    max_iterations: int = _MAX_ITERATIONS,
    evaluate_stencils: Callable[[np.ndarray, np.ndarray], FiniteDifferences] | None = None,
    known_residuals: np.ndarray | None = None,
) -> Optima:
    """Minimise locally for each row of `starts` and `targets`, to `precision` standard errors.

    A search stops once its predicted decrease in cost is below `cost_tolerance`, or its predicted
    residuals are within a standard error of its `known_residuals`. `evaluate_stencils` replaces
    that of `problem`, and also takes the indices of the searches.
    """
    space = SearchSpace(problem)

    def linearize(
        coords: np.ndarray, indices: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, FiniteDifferences]:
        points, subset = space.to_parameters(coords), targets.select(indices)
        if evaluate_stencils:
            stencils = evaluate_stencils(points, indices)
        else:
            stencils = problem.evaluate_stencils(points)
        with np.errstate(over="ignore", invalid="ignore"):
            residuals = problem.compute_residuals(stencils.predicted, subset.select(np.s_[:, None]))
            jacobian = stencils.differentiate(residuals)
        return residuals[:, 0], jacobian * space.compute_derivatives(points)[..., None], stencils

    coords = space.to_coordinates(starts)
    residuals, jacobian, stencils = linearize(coords, np.arange(len(coords)))
    costs = compute_cost(residuals)
    damping = np.full(len(coords), 1e-2 if problem.first_order else 1e-3)
    min_decrease = cost_tolerance + 1e-4 * problem.compute_resolution_cost(targets)
    active = np.flatnonzero(np.isfinite(costs))
    previous, counts, is_known = costs.copy(), targets.cell_counts, np.zeros(len(costs), dtype=bool)
    for iteration in range(max_iterations):
        if iteration and not iteration % _STALL_ITERATION_COUNT:
            threshold = precision * costs[active] / counts[active] + min_decrease[active]
            active, previous = active[previous[active] - costs[active] > threshold], costs.copy()
        candidates, predicted = _compute_step(
            space, coords[active], residuals[active], jacobian[active], damping[active]
        )
        decrease = abs(costs[active] - compute_cost(predicted))
        mask = decrease > precision**2 * costs[active] / counts[active] + min_decrease[active]
        if known_residuals is not None:
            known = known_residuals[active]
            is_known[active] = (
                compute_cost(predicted - known) < compute_cost(known) / counts[active]
            )
            mask &= ~is_known[active]
        active, candidates, decrease = active[mask], candidates[mask], decrease[mask]
        if not len(active):
            break
        new_residuals, new_jacobian, new_stencils = linearize(candidates, active)
        new_costs = compute_cost(new_residuals)
        gain_ratio = (costs[active] - new_costs) / decrease
        factor = np.where(gain_ratio > 0.75, 0.3, np.where(gain_ratio > 0.25, 1, 10))
        damping[active] = np.maximum(damping[active] * factor, 1e-10)
        is_accepted = gain_ratio > 0
        arrays = coords, costs, residuals, jacobian, *stencils
        new_arrays = candidates, new_costs, new_residuals, new_jacobian, *new_stencils
        for array, new_array in zip(arrays, new_arrays, strict=True):
            array[active[is_accepted]] = new_array[is_accepted]
    return Optima(space.to_parameters(coords), costs, stencils, is_known)


def _compute_step(
    space: SearchSpace,
    coords: np.ndarray,
    residuals: np.ndarray,
    jacobian: np.ndarray,
    damping: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the coordinates and predicted residuals after one step, clipped to the bounds."""

    def predict_residuals(steps: np.ndarray) -> np.ndarray:
        return np.asarray(residuals + np.einsum("bk,bkc->bc", steps, jacobian))

    min_steps, max_steps = space.low - coords, space.compute_max_steps(coords)
    is_increasing = np.einsum("bkc,bc->bk", jacobian, residuals) > 0
    is_fixed, steps = np.where(is_increasing, min_steps >= 0, max_steps <= 0), np.zeros_like(coords)
    norms, remainder = np.sqrt(compute_cost(jacobian)), residuals
    for _ in range(2):
        norms[is_fixed | (norms == 0)] = np.inf
        unit = jacobian / norms[..., None]
        hessian = unit @ unit.swapaxes(1, 2) + damping[:, None, None] * np.eye(len(space.low))
        solution = np.linalg.solve(hessian, unit @ remainder[..., None])[..., 0]
        unclipped = steps * is_fixed - solution / norms
        steps = unclipped.clip(min_steps, max_steps)
        if (steps == unclipped).all():
            break
        is_fixed |= steps != unclipped
        remainder = predict_residuals(steps * is_fixed)
    candidates = np.where(steps >= max_steps, space.high, space.apply_steps(coords, steps))
    candidates = np.where(steps <= min_steps, space.low, candidates)
    return candidates, predict_residuals(steps)

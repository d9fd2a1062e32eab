"""A bounded least-squares problem: residuals, Jacobians and parameter identifiability."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

#: Relative finite-difference steps: well above the solver's error, well below the curvature scale.
_SECOND_ORDER_STEP, _FIRST_ORDER_STEP = 3e-4, 1e-2
#: A parameter is redundant if the others can reproduce all but this fraction of its effect.
_MIN_UNIQUE_EFFECT = 1e-3
#: Of a 95% confidence interval, in standard errors.
_INTERVAL_WIDTH = 2 * 1.96


class Targets(NamedTuple):
    """The mean response and the weight of each cell, along the last axis."""

    means: np.ndarray
    weights: np.ndarray

    def select(self, index: Any) -> Targets:
        return Targets(self.means[index], self.weights[index])

    def average(self, values: np.ndarray) -> np.ndarray:
        total = (self.weights * values).sum(axis=-1, keepdims=True)
        return np.asarray(total / self.weights.sum(axis=-1, keepdims=True))

    @property
    def cell_counts(self) -> np.ndarray:
        """Without the padding, whose weight is 0."""
        return np.asarray(np.count_nonzero(self.weights, axis=-1))

    @property
    def variance(self) -> np.ndarray:
        return self.average((self.means - self.average(self.means)) ** 2)[..., 0]


class FiniteDifferences(NamedTuple):
    """A model's predictions on the finite-difference stencils of some points."""

    #: (point, stencil node, cell): at the point itself, then at each of its `offsets`.
    predicted: np.ndarray
    #: (point, 1 or 2, parameter): the displacement of a node along one parameter.
    offsets: np.ndarray

    def differentiate(self, values: np.ndarray) -> np.ndarray:
        """Return the Jacobian of `values` as (point, parameter, cell), with 0 if not finite."""
        offsets = self.offsets[..., None]
        secants = (values[:, 1:] - values[:, :1]).reshape(*offsets.shape[:3], -1) / offsets
        jacobian = secants[:, 0]
        if offsets.shape[1] == 2:  # the derivative of the parabola through the three nodes
            first, second = offsets[:, 0], offsets[:, 1]
            jacobian = (second * jacobian - first * secants[:, 1]) / (second - first)
        return np.asarray(np.where(np.isfinite(jacobian), jacobian, 0))


@dataclass(frozen=True)
class LeastSquares[Predict: Callable[[np.ndarray], np.ndarray]]:
    #: Maps (point, parameter) to (point, cell), with NaN for a point whose simulation fails.
    predict: Predict
    low: np.ndarray
    high: np.ndarray
    #: The model's default values, which may lie outside the bounds.
    defaults: np.ndarray
    #: Whether a linear regression maps the predictions to the data.
    scaled: bool
    #: The solver's tolerance: predictions that differ by less count as equal.
    resolution: float
    #: Whether to use one-sided differences: half the simulations, with errors of about 1%.
    first_order: bool = False
    #: The sign that the slope is constrained to, or 0.
    slope_sign: int = 0

    @cached_property
    def absolute_scale(self) -> np.ndarray:
        """Per parameter, the magnitude below which steps are absolute instead of relative.

        The bounds alone are insufficient: (0, 1) is common for a rate whose default is 1e-4.
        """
        defaults = np.where(self.defaults == 0, np.inf, abs(self.defaults))
        scale = np.minimum(1e-2 * (self.high - self.low), defaults)
        return np.asarray(np.where((self.low <= 0) & (self.high >= 0), scale, 1e-3 * scale))

    def compute_resolution_cost(self, targets: Targets) -> np.ndarray:
        """Return the cost of an error of `resolution` in every cell, in the data's units."""
        units = targets.variance if self.scaled else 1
        return np.asarray(targets.weights.sum(axis=-1) * units * self.resolution**2)

    def fit_scale(self, predicted: np.ndarray, targets: Targets) -> tuple[Any, Any]:
        """Return the slope and the intercept that map `predicted` to `targets`."""
        if not self.scaled:
            return 1.0, 0.0
        mean = targets.average(predicted)
        variance = targets.average((predicted - mean) ** 2)
        covariance = targets.average((predicted - mean) * targets.means)
        slope = covariance / np.where(variance < self.resolution**2, np.inf, variance)
        if self.slope_sign:
            slope = np.where(slope * self.slope_sign < 0, 0, slope)
        return slope, targets.average(targets.means) - slope * mean

    def compute_residuals(self, predicted: np.ndarray, targets: Targets) -> np.ndarray:
        slope, intercept = self.fit_scale(predicted, targets)
        errors = targets.means - slope * predicted - intercept
        return np.asarray(np.sqrt(targets.weights) * errors)

    def evaluate_stencils(self, points: np.ndarray) -> FiniteDifferences:
        """Predict at all stencil nodes in one batch."""
        if len(points) > 1 and (points == points[0]).all():  # the first iteration of a bootstrap
            single = self.evaluate_stencils(points[:1])
            return FiniteDifferences(*(array.repeat(len(points), 0) for array in single))
        nodes, offsets = self.build_stencils(points)
        predicted = self.predict(nodes.reshape(-1, points.shape[1]))
        return FiniteDifferences(predicted.reshape(*nodes.shape[:2], -1), offsets)

    def build_stencils(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the nodes, which lie within the bounds, and `FiniteDifferences.offsets`."""
        point_count, parameter_count = points.shape
        relative_step = _FIRST_ORDER_STEP if self.first_order else _SECOND_ORDER_STEP
        magnitudes = np.maximum(abs(points), self.absolute_scale)
        steps = np.minimum(relative_step * magnitudes, (self.high - self.low) / 4)
        above, below = self.high - points, points - self.low
        first = np.copysign(steps, above - below)
        second = np.where(steps < np.minimum(above, below), -first, 2 * first)
        offsets = np.stack([first] if self.first_order else [first, second], axis=1)
        shifts = np.eye(parameter_count) * offsets[..., None]
        shifted = points[:, None] + shifts.reshape(point_count, -1, parameter_count)
        return np.concatenate([points[:, None], shifted], axis=1), offsets

    def find_undetermined(
        self, stencil: FiniteDifferences, targets: Targets, noise: float
    ) -> np.ndarray:
        """Return a mask of the parameters (then slope and intercept) that are not identifiable.

        That is the case if the others can reproduce a parameter's effect, or if its linearised
        95% interval is wider than its bounds. `noise` is the standard deviation of an observation.
        """
        predicted, widths = stencil.predicted[0, 0], self.high - self.low
        slope = np.nan_to_num(self.fit_scale(predicted, targets)[0])
        effects = slope * stencil.differentiate(stencil.predicted)[0] * widths[:, None]
        if self.scaled:
            effects = np.vstack([effects, predicted, np.ones_like(predicted)])
        effects = np.nan_to_num(effects) * np.sqrt(targets.weights)
        # Solver and rounding errors limit the precision of noise-free data.
        rounding_error = 1e-12 * abs(targets.means).max()
        noise = max(noise, 100 * self.resolution * np.abs(slope).max(), rounding_error)
        return find_undetermined(effects, len(widths), noise)


def find_undetermined(effects: np.ndarray, bounded_count: int, noise: float) -> np.ndarray:
    """`effects` is (value, observation): for a bounded value, the effect of its bounds' width."""
    indices, norms = np.arange(len(effects)), np.linalg.norm(effects, axis=1)
    is_bounded = indices < bounded_count
    is_significant = (norms > _INTERVAL_WIDTH * noise) | ~is_bounded
    unique_norms, directions = (
        np.zeros(len(norms)),
        effects / np.where(norms, norms, 1)[:, None],
    )
    for index in np.flatnonzero(is_significant):
        # The cutoff discards the difference of two redundant directions, which is solver error.
        others = directions[is_significant & (indices != index)].T
        coefficients = np.linalg.lstsq(others, effects[index], _MIN_UNIQUE_EFFECT / 10)[0]
        unique_norms[index] = np.linalg.norm(effects[index] - others @ coefficients)
    is_imprecise = is_bounded & (unique_norms <= _INTERVAL_WIDTH * noise)
    return np.asarray(is_imprecise | (unique_norms <= _MIN_UNIQUE_EFFECT * norms))


def compute_cost(residuals: np.ndarray) -> np.ndarray:
    """Return the sum of squares along the last axis, with infinity in place of NaN."""
    costs = np.einsum("...c,...c->...", residuals, residuals)
    costs = np.fmin(costs, np.inf)
    return np.asarray(costs)

"""`Prior`: the priors of a fit's values, and the coordinates that they are defined in."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import log_expit

from .likelihoods import NOISE_SD
from .objective import Linearization, Objective
from .starting_values import scatter_points
from .transforms import Link, Transform, build_search_transform, build_unconstrained_transform

#: Of the Student's t, with three degrees of freedom, on a coordinate without two bounds.
_DEFAULT_SCALE = 2.5
_STEP = 1e-3
_REFERENCE_POINT_COUNT = 16
#: Of a value's natural unit. Below it, the search coordinate of a slope is linear.
_SLOPE_SHIFT = 0.1
#: A density may be 0 or infinite on a bound, so it is evaluated this far inside, in widths.
_BOUND_MARGIN = 1e-9


@dataclass(frozen=True)
class Prior:
    """A value has the user's prior, else a uniform one in its bounds, else a weak default."""

    #: Unconstrained coordinates, in which the defaults are defined.
    transform: Transform
    #: Coordinates that reach the bounds.
    search_transform: Transform
    #: The user's priors, by the index of the value.
    distributions: Mapping[int, Any]

    def compute_log_densities(self, coords: np.ndarray) -> np.ndarray:
        """Return the normalised log density of each of the (..., value) `coords` of `transform`."""
        student = -2 * np.log1p((coords / _DEFAULT_SCALE) ** 2 / 3)
        student += math.log(2 / (math.pi * math.sqrt(3) * _DEFAULT_SCALE))
        logistic = log_expit(coords) + log_expit(-coords)
        densities = np.where(self.transform.links == Link.LOGIT, logistic, student)
        if self.distributions:
            derivatives = abs(self.transform.compute_derivatives(coords))
            given = self.compute_given_densities(self.transform.to_values(coords))
            low, high = self.transform.bounds
            for index, prior in self.distributions.items():
                mass = compute_mass(prior, low[index], high[index])
                densities[..., index] = given[..., index] + np.log(derivatives[..., index] / mass)
        return np.asarray(densities)

    def compute_given_densities(self, values: np.ndarray) -> np.ndarray:
        """Return the log density of each value under the user's prior, or 0 if it has none."""
        low, high = self.transform.bounds
        margin = _BOUND_MARGIN * abs(self.transform.unit)
        values, densities = values.clip(low + margin, high - margin), np.zeros(values.shape)
        for index, prior in self.distributions.items():
            densities[..., index] = prior.logpdf(values[..., index])
        return densities


def compute_mass(prior: Any, low: float, high: float) -> float:
    """Return the probability between the bounds, accurately in either tail."""
    return float(max(prior.cdf(high) - prior.cdf(low), prior.sf(low) - prior.sf(high)))


def linearize_densities(
    compute_densities: Callable[[np.ndarray], np.ndarray], coords: np.ndarray, transform: Transform
) -> Linearization:
    """Linearise independent log densities at (..., value). Each array has the shape of `coords`."""
    centre = coords.clip(transform.low + _STEP, transform.high - _STEP)
    nodes = np.stack([coords, centre - _STEP, centre, centre + _STEP])
    density, below, middle, above = np.maximum(compute_densities(nodes), -1e100)
    curvature = np.maximum(2 * middle - above - below, 0) / _STEP**2
    return Linearization(density, (above - below) / (2 * _STEP), curvature)


def add_prior(likelihood: Linearization, prior: Linearization, weights: Any) -> Linearization:
    """Add the result of `linearize_densities`, with a weight for each value."""
    curvature = (weights * prior.information)[..., None] * np.eye(prior.gradient.shape[-1])
    return Linearization(
        likelihood.log_density + (weights * prior.log_density).sum(axis=-1),
        likelihood.gradient + weights * prior.gradient,
        likelihood.information + curvature,
    )


def build_prior(objective: Objective, distributions: Mapping[str, Any]) -> Prior:
    """The defaults of a scale and a noise depend on the data's spread, not on their units."""
    count = len(objective.names)
    centre, unit = np.zeros(count), np.ones(count)

    def build_transforms() -> tuple[Transform, Transform]:
        base = build_unconstrained_transform(objective.low, objective.high, centre, unit)
        shifts = _SLOPE_SHIFT * unit[: objective.mean_count]
        shifts[: objective.parameter_count] = objective.stencil.absolute_scale
        return base, build_search_transform(base, shifts)

    # A fixed seed makes the prior a function of the model, its bounds and the data alone.
    generator = np.random.default_rng(0)
    points = scatter_points(objective, build_transforms()[1], _REFERENCE_POINT_COUNT, generator)
    for channel in objective.channels:
        likelihood, mask = channel.likelihood, channel.trials.mask
        response = channel.trials.response[mask]
        spread = 1.0 if likelihood.has_link else float(response.std()) or 1.0
        if NOISE_SD in likelihood.list_noise_values(1):
            unit[channel.noise_indices[0]] = spread
        if (index := channel.slope_index) is not None:
            subject = mask.sum(axis=(1, 2)).argmax()
            subjects = np.full(len(points), subject)
            predicted = objective.predict(points, subjects)[:, None]
            responses = channel.select_cells(predicted, subjects)[:, 0]
            with np.errstate(all="ignore"):
                deviations = responses[:, mask[subject]].std(axis=1)
            deviations = deviations[deviations > objective.stencil.resolution]
            # Most scattered points may learn almost nothing, so the median would be too low.
            unit[index] = spread / (np.quantile(deviations, 0.75) if len(deviations) else 1)
            centre[index + 1] = likelihood.guess_predictor(response.mean(keepdims=True))[0]
            unit[index + 1] = spread
    indices = {objective.names.index(name): prior for name, prior in distributions.items()}
    return Prior(*build_transforms(), indices)

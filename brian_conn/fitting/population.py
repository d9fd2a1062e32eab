"""`Population`: the distribution of the subjects' values in a hierarchical fit, and its tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
from scipy.special import chdtri, ndtri, roots_hermitenorm, stdtrit

from .importance_sampling import draw_uniform
from .transforms import Transform

_DRAW_COUNT = 4096
_QUADRATURE_NODE_COUNT = 32


@dataclass(frozen=True)
class Population:
    """In the coordinates of `transform`, a subject's values are independent and normal.

    Each group has its own means. The standard deviations are common, and 0 for a shared value.
    """

    transform: Transform
    #: (group, value), for the groups that have fitted subjects, in the protocol's order.
    means: np.ndarray
    deviations: np.ndarray
    # The sampling covariances of the flattened `means` and of the logarithms of `deviations`.
    mean_covariance: np.ndarray
    deviation_covariance: np.ndarray
    dof: float
    # Each subject's posterior. Its variances include the population's uncertainty.
    subject_means: np.ndarray
    subject_variances: np.ndarray
    #: For each subject: the log-likelihood, integrated over the population.
    log_evidences: np.ndarray
    #: (group, value): whether the data push the median against a bound.
    is_at_bound: np.ndarray

    @property
    def parameter_count(self) -> int:
        own_count = int((self.deviations > 0).sum())
        return len(self.deviations) + own_count * len(self.means)

    def list_rows(self, groups: Sequence[str], names: Sequence[str]) -> list[dict[str, Any]]:
        """Return the rows of `Fit.population`."""
        mean, sd = compute_moments(self.transform, self.means, self.deviations)
        mean_draws, sd_draws = self._draws
        low, high = np.quantile(mean_draws, [0.025, 0.975], axis=0)
        columns = {
            "mean": mean,
            "mean_se": _compute_standard_error(mean_draws, self.dof),
            "sd": sd,
            "sd_se": _compute_standard_error(sd_draws, self.dof),
            "low": low,
            "high": high,
            "median": self.transform.to_values(self.means),
        }
        return [
            {"group": group, "parameter": name, **{k: v[g, j] for k, v in columns.items()}}
            for g, group in enumerate(groups)
            for j, name in enumerate(names)
        ]

    def list_differences(
        self, groups: Sequence[str], names: Sequence[str], level: float
    ) -> list[dict[str, Any]]:
        """Return the rows of `Fit.compare_groups`."""
        mean, draws = (
            compute_moments(self.transform, self.means, self.deviations)[0],
            self._draws[0],
        )
        rows = []
        for reference, group in combinations(range(len(groups)), 2):
            differences = draws[:, group] - draws[:, reference]
            low, high = np.quantile(differences, [(1 - level) / 2, (1 + level) / 2], axis=0)
            errors = _compute_standard_error(differences, self.dof)
            rows += [
                {
                    "parameter": names[int(j)],
                    "group": groups[group],
                    "reference": groups[reference],
                    "difference": mean[group, j] - mean[reference, j],
                    "se": errors[j],
                    "low": low[j],
                    "high": high[j],
                }
                for j in np.flatnonzero(self.deviations > 0)
            ]
        return rows

    def get_active_bounds(self, group: int) -> list[str]:
        """Return "lower", "upper" or "" for each value."""
        sides = np.where(self.means[group] * self.transform.unit < 0, "lower", "upper")
        return list(map(str, np.where(self.is_at_bound[group], sides, "")))

    def compute_subject_intervals(self, level: float) -> np.ndarray:
        """Return credible intervals as (subject, value, 2)."""
        deviations = np.sqrt(self.subject_variances)
        half_width = stdtrit(self.dof, (1 + level) / 2) * deviations
        ends = self.transform.to_values(self.subject_means + np.stack([-half_width, half_width]))
        return np.sort(ends, axis=0).transpose(1, 2, 0)

    @cached_property
    def _draws(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the standard deviation of the values, as (draw, group, value), over the
        sampling error of `means` (a multivariate t) and of `deviations`.
        """
        size = self.means.size
        uniform = draw_uniform(_DRAW_COUNT, size + len(self.deviations) + 1, 0)
        normal, squares = ndtri(uniform[:, 1:]), chdtri(self.dof, uniform[:, :1])
        scale = (self.dof / squares) ** 0.5
        errors = scale * normal[:, :size] @ _compute_root(self.mean_covariance).T
        factors = np.exp(normal[:, size:] @ _compute_root(self.deviation_covariance).T)
        means = self.means + errors.reshape(-1, *self.means.shape)
        return compute_moments(self.transform, means, (self.deviations * factors)[:, None])


def compute_moments(
    transform: Transform, means: np.ndarray, deviations: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and the standard deviation of the values whose coordinates are normal."""
    nodes, weights = roots_hermitenorm(_QUADRATURE_NODE_COUNT)
    centre, first, second = transform.to_values(means), np.zeros(means.shape), np.zeros(means.shape)
    for node, weight in zip(nodes, weights / weights.sum(), strict=True):
        shift = transform.to_values((means + node * deviations).clip(transform.low, transform.high))
        shift -= centre
        first += weight * shift
        second += weight * shift**2
    return centre + first, np.sqrt((second - first**2).clip(0))


def _compute_standard_error(draws: np.ndarray, dof: float) -> np.ndarray:
    """From the central 68%, because the variance of a transformed t may not exist."""
    low, high = np.quantile(draws, [0.16, 0.84], axis=0)
    return np.asarray((high - low) / (2 * stdtrit(dof, 0.84)))


def _compute_root(covariance: np.ndarray) -> np.ndarray:
    """A shared value makes the covariance singular, so it has no Cholesky factor."""
    norms = np.sqrt(np.diag(covariance))
    units = np.where(norms > 0, norms, 1)
    eigenvalues, vectors = np.linalg.eigh(covariance / np.outer(units, units))
    roots = np.sqrt(np.where(eigenvalues > 1e-12, eigenvalues, 0))
    return np.asarray(norms[:, None] * (vectors * roots) @ vectors.T)

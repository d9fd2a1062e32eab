"""Confidence intervals from a linearised cluster jackknife, over subjects or trials."""

import numpy as np
from scipy.special import stdtrit

from .scoring import invert_information


def compute_jackknife_half_widths(
    jacobian: np.ndarray,
    errors: np.ndarray,
    prior_information: np.ndarray,
    level: float,
    *clusterings: np.ndarray,
) -> np.ndarray:
    """Return half of each value's Student's t interval, from (observation, value) working terms.

    Each of `clusterings` gives the cluster of each observation, and the widest interval is used.
    Each leave-one-cluster-out estimate is one unconstrained Gauss-Newton step. A bounded refit
    would give an estimate on a bound a variance of zero.
    """
    norms = np.linalg.norm(jacobian, axis=0)
    norms[norms == 0] = 1
    jacobian = jacobian / norms
    information = jacobian.T @ jacobian + np.diag(prior_information / norms**2)
    inverse = invert_information(information)
    # On a bound the gradient is not zero, so its component is projected out.
    residuals = errors - jacobian @ (inverse @ (jacobian.T @ errors))

    # Clusters can agree by chance, so the interval for independent errors is a lower limit.
    quantile, residual_dof = (1 + level) / 2, len(residuals) - len(norms)
    independent_variance = np.diag(inverse) * (errors**2).sum() / residual_dof
    half_width = stdtrit(residual_dof, quantile) * np.sqrt(independent_variance)
    for clusters in clusterings:
        remaining = information - _sum_by_cluster(
            clusters, jacobian[:, :, None] * jacobian[:, None]
        )
        gradients = _sum_by_cluster(clusters, jacobian * residuals[:, None])
        shifts = np.einsum("sjk,sk->sj", invert_information(remaining), gradients)
        # The effective number of clusters is lower for a value that only some of them inform.
        leverages = _sum_by_cluster(clusters, (jacobian @ inverse) ** 2) + np.finfo(float).eps
        count = np.maximum(leverages.sum(axis=0) ** 2 / (leverages**2).sum(axis=0), 2)
        variance = (1 - 1 / count) * (shifts**2).sum(axis=0)
        half_width = np.maximum(half_width, stdtrit(count - 1, quantile) * np.sqrt(variance))
    return np.asarray(half_width / norms)


def _sum_by_cluster(clusters: np.ndarray, terms: np.ndarray) -> np.ndarray:
    totals = np.zeros((clusters.max() + 1, *terms.shape[1:]))
    np.add.at(totals, clusters, terms)
    return totals

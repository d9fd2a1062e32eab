"""A linear mixed model, in which each subject's log-likelihood is a quadratic of its coordinates.

It needs no simulation. `hierarchical` alternates between solving it and updating the quadratics.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .importance_sampling import Normal
from .priors import Prior, linearize_densities
from .transforms import Link

#: The half Student's t prior, with three degrees of freedom, of a population's standard deviation.
_DEVIATION_SCALE = 1.5
#: The tails of a weak prior have no curvature, but a value without data needs a finite variance.
_MIN_PRIOR_CURVATURE = 0.02
#: The largest step of a mean that is not linear, and of the logarithm of a standard deviation.
_MAX_MEAN_STEP, _MAX_DEVIATION_STEP = 0.7, 0.5


def compute_deviation_log_prior(deviations: np.ndarray) -> np.ndarray:
    """Return the log density of the deviations' logarithms, up to a constant."""
    return np.asarray(np.log(deviations) - 2 * np.log1p((deviations / _DEVIATION_SCALE) ** 2 / 3))


@dataclass(frozen=True)
class MixedModel:
    prior: Prior
    #: (group, value): the index into `coefficients`. A shared value has one for all groups.
    design: np.ndarray
    #: Each subject's group.
    groups: np.ndarray
    coefficients: np.ndarray
    #: Of each value, and 0 for a shared one.
    deviations: np.ndarray
    #: Each subject's log-likelihood is ``shift @ z - z @ precision @ z / 2``.
    precisions: np.ndarray
    shifts: np.ndarray
    #: What the true posteriors add to the normal ones' means and covariances.
    excess: Normal

    @property
    def prior_means(self) -> np.ndarray:
        """(subject, value)"""
        indices = self.design[self.groups]
        return np.asarray(self.coefficients[indices])

    @cached_property
    def posterior_means(self) -> np.ndarray:
        return np.asarray(self.prior_means + self.deviations**2 * self._scores)

    @cached_property
    def posterior_covariances(self) -> np.ndarray:
        """Given the population."""
        covariances = self.deviations[:, None] ** 2 * self._shrinkage
        return np.asarray(covariances + covariances.swapaxes(1, 2)) / 2

    @cached_property
    def coefficient_covariance(self) -> np.ndarray:
        return self._invert_precisions(self._marginal_precisions)

    def compute_true_variances(self) -> np.ndarray:
        """Return the coefficients' variances under the true posteriors (Louis's identity).

        They have the error of importance sampling, and may even be negative.
        """
        return np.diag(self._invert_precisions(self._marginal_precisions - self._excess_curvatures))

    @cached_property
    def deviation_covariance(self) -> np.ndarray:
        """Of the logarithms. The prior's factor of the deviation adds a curvature of up to 2."""
        scaled = self._marginal_precisions * np.outer(self.deviations, self.deviations)
        information = 2 * (scaled**2).sum(axis=0)
        information += np.eye(len(information)) * 2
        return np.asarray(np.linalg.inv(information))

    @cached_property
    def prior_terms(self) -> tuple[np.ndarray, np.ndarray]:
        """The gradient and the curvature of the coefficients' prior."""
        means = self.coefficients[self.design]
        terms = linearize_densities(self.prior.compute_log_densities, means, self.prior.transform)
        gradient, curvature = np.empty((2, len(self.coefficients)))
        gradient[self.design] = terms.gradient
        # Near a bound the data balance the prior's gradient, and Fisher's information omits the
        # curvature that the link gives to that.
        bends = (terms.gradient * self.prior.transform.compute_bends(means)).clip(0)
        curvature[self.design] = np.maximum(terms.information + bends, _MIN_PRIOR_CURVATURE)
        return gradient, curvature

    @property
    def own_posterior(self) -> Normal:
        """Of the values that are not shared."""
        own = np.flatnonzero(self.deviations > 0)
        covariances = self.posterior_covariances[:, own[:, None], own]
        ridge = np.eye(len(own)) * 1e-9 + 1
        return Normal(self.posterior_means[:, own], covariances * ridge)

    def measure_change(self, previous: MixedModel) -> np.ndarray:
        """Return the change of the means, then of the deviations, in standard errors."""
        is_own = self.deviations > 0
        ratios: np.ndarray = self.deviations[is_own] / previous.deviations[is_own]
        ratios = np.log(ratios)
        change = np.append(self.coefficients - previous.coefficients, ratios)
        variances = np.diag(self.coefficient_covariance), np.diag(self.deviation_covariance)[is_own]
        return np.asarray(change / np.sqrt(np.concatenate(variances)))

    def compute_total_variances(self) -> np.ndarray:
        """Return the posterior variances, with the uncertainty of the population."""

        def add_mean_errors(model: MixedModel) -> np.ndarray:
            inherited = model._shrinkage.swapaxes(1, 2) @ model._mean_covariances @ model._shrinkage
            variances = np.einsum("sjj->sj", model.posterior_covariances + inherited)
            return np.asarray(variances + (model.posterior_means - self.posterior_means) ** 2)

        # Each standard deviation in turn is one standard error higher, and one lower.
        steps = np.diag(np.sqrt(np.diag(self.deviation_covariance)))[self.deviations > 0]
        nodes = [replace(self, deviations=self.deviations * np.exp(k)) for k in (*steps, *-steps)]
        centre = add_mean_errors(self)
        increase = np.sum([add_mean_errors(node) - centre for node in nodes], axis=0) / 2
        increase += np.einsum("sjj->sj", self.excess.covariances)
        return np.asarray(centre + increase.clip(0))

    def update_means(self, rate: float = 1, is_fixed: np.ndarray | None = None) -> MixedModel:
        """Take a Newton step, which is exact but for the prior, within a trust region."""
        gradient = self.prior_terms[0].copy()
        np.add.at(gradient, self.design[self.groups], self._true_scores)
        covariance = self.coefficient_covariance
        if is_fixed is not None and is_fixed.any():  # condition on those coefficients
            fixed = self.design[0, is_fixed]
            block = covariance[fixed[:, None], fixed]
            covariance = covariance - covariance[:, fixed] @ np.linalg.solve(
                block, covariance[fixed]
            )
        step = rate * covariance @ gradient
        transform = self.prior.transform
        nonlinear = self.design[:, transform.links != Link.LINEAR]
        largest = abs(step[nonlinear]).max()
        coefficients = self.coefficients + step / max(1, largest / _MAX_MEAN_STEP)
        coefficients[self.design] = coefficients[self.design].clip(transform.low, transform.high)
        return replace(self, coefficients=coefficients)

    def update_deviations(self, rate: float = 1) -> MixedModel:
        """Take a scoring step on the posterior of the logarithms, with the means integrated out.

        The mode of the logarithm is never at 0, where every subject would get the same estimate.
        """
        precisions, variances = self._marginal_precisions, self.deviations**2
        residual = precisions - precisions @ self._mean_covariances @ precisions
        squares = self._true_scores**2 + np.einsum("sjj->sj", self._excess_curvatures)
        gradient = variances * (squares - np.einsum("sjj->sj", residual)).sum(axis=0)
        gradient += 1 - 4 * variances / (3 * _DEVIATION_SCALE**2 + variances)
        step = rate * self.deviation_covariance @ gradient
        factors = np.exp(step.clip(-_MAX_DEVIATION_STEP, _MAX_DEVIATION_STEP))
        return replace(self, deviations=self.deviations * factors)

    def _invert_precisions(self, precisions: np.ndarray) -> np.ndarray:
        information, indices = np.diag(self.prior_terms[1]), self.design[self.groups]
        np.add.at(information, (indices[..., None], indices[:, None]), precisions)
        norms = abs(information.diagonal()) ** 0.5
        units = np.outer(norms, norms)
        ridge = 1e-12 * np.eye(len(units))  # noise-free data can be singular to rounding
        return np.asarray(np.linalg.inv(information / units + ridge) / units)

    @cached_property
    def _shrinkage(self) -> np.ndarray:
        """``inv(I + precision @ T)``, where T is the population's covariance. T may be singular."""
        identity = np.eye(len(self.deviations))
        matrices: np.ndarray = identity + self.precisions * self.deviations**2
        return np.asarray(np.linalg.inv(matrices))

    @cached_property
    def _marginal_precisions(self) -> np.ndarray:
        """What each subject knows of its group's means."""
        product = self._shrinkage @ self.precisions
        return np.asarray(product + product.swapaxes(1, 2)) / 2

    @cached_property
    def _scores(self) -> np.ndarray:
        """The gradient of each subject's marginal log-likelihood in its group's means."""
        gradients = self.shifts[..., None] - self.precisions @ self.prior_means[..., None]
        return np.asarray((self._shrinkage @ gradients)[..., 0])

    @property
    def _true_scores(self) -> np.ndarray:
        return np.asarray(self._scores + self.excess.means * self._inverse_variances)

    @property
    def _excess_curvatures(self) -> np.ndarray:
        weights = self._inverse_variances
        return np.asarray(self.excess.covariances * np.outer(weights, weights))

    @property
    def _inverse_variances(self) -> np.ndarray:
        return np.asarray(np.where(self.deviations > 0, self.deviations, np.inf) ** -2.0)

    @property
    def _mean_covariances(self) -> np.ndarray:
        indices = self.design[self.groups]
        rows, columns = indices[..., None], indices[:, None]
        return np.asarray(self.coefficient_covariance[rows, columns])

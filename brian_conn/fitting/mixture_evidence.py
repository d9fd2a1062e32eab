"""The evidence of hierarchical fits, where each model has only some of the subjects.

A hierarchical fit estimates its population from all subjects. In a mixed sample that favours the
most flexible model, which needs no wide distribution of the noise. So each population is estimated
again by EM, with each subject weighted by the probability that it follows the model. The iterations
reweight one importance sample, and run no simulation.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import logsumexp, softmax

from .evidence import MIN_STEP_FACTOR
from .fit_result import Fit
from .importance_sampling import Normal, extend_sample

_DRAW_COUNT, _INFLATIONS = 128, (1, 3)
#: The population of all subjects counts as this many, and remains for a model that has none.
_PRIOR_COUNT = 1
_MAX_ITERATIONS, _TOLERANCE = 100, 0.002


def adjust_evidence(
    fits: Sequence[Fit], subjects: Sequence[np.ndarray], log_evidence: np.ndarray
) -> np.ndarray:
    """Return `log_evidence`, (subject, model), under the re-estimated populations.

    `subjects` has each fit's indices of those subjects. Only hierarchical fits change.
    """
    components = {
        index: _Component(fitted, subjects[index])
        for index, fitted in enumerate(fits)
        if fitted.hierarchical
    }
    # The second start gives every model the subjects for which it does best, relative to the rest.
    centred = log_evidence - log_evidence.mean(axis=1, keepdims=True)
    starts = log_evidence, centred - np.median(centred, axis=0)
    results = [_run_em(components, log_evidence, softmax(start, axis=1)) for start in starts]
    return max(results, key=lambda result: result[0])[1]


def _run_em(
    components: dict[int, _Component], original: np.ndarray, weights: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return the mixture's log-likelihood and the evidence, from the initial `weights`."""
    posteriors = {index: item.initial_posterior for index, item in components.items()}
    evidence = original.copy()
    for _ in range(_MAX_ITERATIONS):
        for index, component in components.items():
            change, posteriors[index] = component.update(posteriors[index], weights[:, index])
            evidence[:, index] = original[:, index] + change
        counts = weights.sum(axis=0) + 1
        joint, previous = evidence + np.log(counts / counts.sum()), weights
        weights = softmax(joint, axis=1)
        if abs(weights - previous).max() < _TOLERANCE:
            break
    return float(logsumexp(joint, axis=1).sum()), evidence


class _Component:
    """One model's population, and an importance sample of each subject's posterior."""

    def __init__(self, fitted: Fit, subjects: np.ndarray) -> None:
        problem, population = fitted._problem, fitted._estimates.population
        assert population
        factor = max(fitted._estimates.step_factors.max(), MIN_STEP_FACTOR)
        objective = problem.objective.scale_limits(1, factor, first_order=True)
        own, centres = ~objective.is_shared, population.subject_means[subjects]
        groups = np.array(
            [fitted._groups.index(problem.subject_labels[k]["group"]) for k in subjects]
        )
        self._means = population.means[groups][:, own]
        self._variances = population.deviations[own] ** 2
        # A subject is left out of its own population, which it would otherwise be fitted by.
        self._others = 1 - np.eye(len(subjects))
        self._peers = self._others * (groups == groups[:, None])
        information = objective.linearize(population.transform, centres, subjects).information
        covariances = np.linalg.inv(information[:, own][..., own] + np.diag(1 / self._variances))
        sample = None
        for inflation in _INFLATIONS:
            proposal = Normal(centres[:, own], inflation * covariances)
            arguments = population.transform, subjects, centres, proposal, _DRAW_COUNT
            sample = extend_sample(sample, objective, *arguments)
        assert sample
        self._sample = sample
        self._baseline, self.initial_posterior = self._integrate(self._means, self._variances)

    def update(self, posterior: Normal, weights: np.ndarray) -> tuple[np.ndarray, Normal]:
        """Return the change of the log evidence from the fit's own, and the new posteriors."""
        counts = (self._peers @ weights + _PRIOR_COUNT)[:, None]
        totals = self._peers @ (weights[:, None] * posterior.means) + _PRIOR_COUNT * self._means
        means = totals / counts
        squares = (posterior.means - means) ** 2 + np.einsum("sjj->sj", posterior.covariances)
        totals = self._others @ (weights[:, None] * squares) + _PRIOR_COUNT * self._variances
        variances = totals / (self._others @ weights + _PRIOR_COUNT)[:, None]
        evidence, posterior = self._integrate(means, variances)
        return evidence - self._baseline, posterior

    def _integrate(self, means: np.ndarray, variances: np.ndarray) -> tuple[np.ndarray, Normal]:
        variances = np.broadcast_to(variances, means.shape)
        prior = Normal(means, variances[..., None] * np.eye(means.shape[1]))
        densities = self._sample.log_likelihoods + prior.compute_log_densities(self._sample.draws)
        return self._sample.compute_moments(densities)

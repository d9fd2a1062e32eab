"""Each subject's marginal likelihood under the priors, by adaptive importance sampling."""

import numpy as np

from .importance_sampling import Normal, extend_sample
from .objective import Linearization, Objective
from .priors import Prior, add_prior, linearize_densities
from .scoring import maximize_batch
from .transforms import Link

#: Of the solver's initial step limit, so that it does not truncate a posterior.
MIN_STEP_FACTOR = 16
_DRAW_COUNT = 256
#: For each round: the factor of the proposal's covariance.
_INFLATIONS = (4.0, 2.0, 1.2, 1.0)
#: The share of the previous covariance in the next, which a few heavy draws would make singular.
_INERTIA = 0.1
#: An estimate on a bound starts this far from the middle, in logistic coordinates.
_MAX_START = 6


def compute_log_evidences(
    objective: Objective, prior: Prior, values: np.ndarray, subjects: np.ndarray
) -> np.ndarray:
    """Integrate over `prior`, from the estimates `values`. Shared values stay at theirs."""
    transform, own = prior.transform, ~objective.is_shared
    centres, covariance = approximate_posteriors(objective, prior, values, subjects)
    normal, sample = Normal(centres[:, own], covariance), None
    for inflation in _INFLATIONS:
        proposal = Normal(normal.means, inflation * normal.covariances)
        arguments = subjects, centres, proposal, _DRAW_COUNT
        sample = extend_sample(sample, objective, transform, *arguments)
        log_priors = prior.compute_log_densities(sample.coords)[..., own].sum(axis=2)
        moments = sample.compute_moments(sample.log_likelihoods + log_priors)[1]
        covariance = _INERTIA * normal.covariances + (1 - _INERTIA) * moments.covariances
        normal = Normal(moments.means, covariance)
    assert sample
    return sample.compare_densities(log_priors, proposal)[0]


def approximate_posteriors(
    objective: Objective, prior: Prior, values: np.ndarray, subjects: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each subject's mode near `values`, and the covariance of its own coordinates."""
    transform, own = prior.transform, ~objective.is_shared

    def linearize(coords: np.ndarray, problems: np.ndarray) -> Linearization:
        likelihood = objective.linearize(transform, coords[:, 0], subjects[problems])
        terms = linearize_densities(prior.compute_log_densities, coords[:, 0], transform)
        return Linearization(*(array[:, None] for array in add_prior(likelihood, terms, own)))

    # A prior has no mass on a bound, but wide bounds may put a good estimate far from the middle.
    estimates = transform.to_coordinates(values)
    is_clipped = own & (transform.links != Link.LINEAR)
    inside = np.where(is_clipped, estimates.clip(-_MAX_START, _MAX_START), estimates)
    count, subjects = len(subjects), np.tile(subjects, 2)
    starts = np.vstack([inside, estimates])[:, None]
    modes = maximize_batch(linearize, starts, transform, 1e-3, is_fixed=~own, max_iterations=40)
    best = modes.log_densities.reshape(2, count).argmax(axis=0) * count + np.arange(count)
    information = modes.linearization.information[best, 0][:, own][..., own]
    # No posterior is much wider than the default priors.
    diagonal = 0.1 + 1e-9 * np.einsum("sjj->sj", information)
    covariance = np.linalg.inv(information + diagonal[..., None] * np.eye(own.sum()))
    return modes.coords[best, 0], covariance

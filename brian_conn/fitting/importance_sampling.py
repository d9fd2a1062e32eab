"""Importance sampling of every subject's own coordinates, in one batch of simulations."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import log_expit, logit, logsumexp, softmax

from .objective import Objective
from .transforms import Transform

#: Of the logistic proposal, whose variance is then 1.18 times the posterior's. Its tails are wider.
_PROPOSAL_SCALE = 0.6
_MAX_POINTS_PER_BATCH = 20_000


def draw_uniform(count: int, dimension: int, seed: int) -> np.ndarray:
    """Return a scrambled Sobol sequence in the open unit cube."""
    from scipy.stats import qmc  # importing it is slow

    return np.asarray(qmc.Sobol(dimension, rng=seed).random(count).clip(1e-9, 1 - 1e-9))


@dataclass(frozen=True)
class Normal:
    """A multivariate normal distribution for each subject, over the values that are not shared."""

    means: np.ndarray
    covariances: np.ndarray

    def compute_log_densities(self, draws: np.ndarray) -> np.ndarray:
        standard, log_determinant = self._standardize(draws, 1)
        terms = standard**2 + math.log(math.tau)
        return np.asarray(terms.sum(axis=2) / -2 - log_determinant)

    def compute_log_proposal(self, draws: np.ndarray) -> np.ndarray:
        """Return the log density of `draw_proposal`."""
        standard, log_determinant = self._standardize(draws, _PROPOSAL_SCALE)
        densities = 2 * log_expit(standard) - standard
        return np.asarray(densities.sum(axis=2) - log_determinant)

    def draw_proposal(self, count: int, seed: int) -> np.ndarray:
        """Return (subject, draw, value), from a logistic distribution of a similar shape."""
        subject_count, dimension = self.means.shape
        # A shift for each subject keeps their errors from adding up.
        shifts = np.random.default_rng(seed).random((subject_count, 1, dimension))
        uniform = (draw_uniform(count, dimension, seed) + shifts) % 1
        roots = _PROPOSAL_SCALE * np.linalg.cholesky(self.covariances)
        standard: np.ndarray = logit(uniform.clip(1e-12))
        return np.asarray(standard @ roots.swapaxes(1, 2) + self.means[:, None])

    def _standardize(self, draws: np.ndarray, scale: float) -> tuple[np.ndarray, np.ndarray]:
        roots = scale * np.linalg.cholesky(self.covariances)
        standard = (draws - self.means[:, None]) @ np.linalg.inv(roots).swapaxes(1, 2)
        return standard, np.linalg.slogdet(roots)[1][:, None]


@dataclass(frozen=True)
class ImportanceSample:
    """Draws from any number of proposals, which count as draws from their mixture."""

    proposals: tuple[Normal, ...]
    #: (subject, draw, value), with the shared values.
    coords: np.ndarray
    #: The same, without them.
    draws: np.ndarray
    log_likelihoods: np.ndarray
    log_proposals: np.ndarray

    def compute_moments(self, log_densities: np.ndarray) -> tuple[np.ndarray, Normal]:
        """Return the log integral and the moments of a density, given at each draw."""
        log_weights = np.maximum(log_densities - self.log_proposals, -1e300)
        weights = softmax(log_weights, axis=1)[..., None]
        means = (weights * self.draws).sum(axis=1)
        centred = self.draws - means[:, None]
        log_integrals = logsumexp(log_weights, axis=1) - np.log(weights.shape[1])
        return log_integrals, Normal(means, (weights * centred).swapaxes(1, 2) @ centred)

    def compare_densities(
        self, log_priors: np.ndarray, control: Normal
    ) -> tuple[np.ndarray, Normal]:
        """Return the log evidences, and the posterior's moments minus those of `control`.

        The draws integrate `control` with a similar error, which then cancels.
        """
        evidences, posterior = self.compute_moments(self.log_likelihoods + log_priors)
        errors, normal = self.compute_moments(control.compute_log_densities(self.draws))
        excess = Normal(posterior.means - normal.means, posterior.covariances - normal.covariances)
        return evidences - errors, excess


def extend_sample(
    sample: ImportanceSample | None,
    objective: Objective,
    transform: Transform,
    subjects: np.ndarray,
    centres: np.ndarray,
    proposal: Normal,
    count: int,
) -> ImportanceSample:
    """Add `count` draws for each subject. `centres` has the shared coordinates."""
    proposals = (*(sample.proposals if sample else ()), proposal)
    coords = centres[:, None].repeat(count, axis=1)
    coords[..., ~objective.is_shared] = proposal.draw_proposal(count, len(proposals))
    values = transform.to_values(coords.clip(transform.low, transform.high))
    values, owners = values.reshape(-1, coords.shape[2]), subjects.repeat(count)
    chunks = np.split(
        np.arange(len(values)), range(_MAX_POINTS_PER_BATCH, len(values), _MAX_POINTS_PER_BATCH)
    )
    parts = [objective.compute_log_likelihood(values[chunk], owners[chunk]) for chunk in chunks]
    likelihoods = np.concatenate(parts).reshape(-1, count)
    if sample:
        coords = np.hstack([sample.coords, coords])
        likelihoods = np.hstack([sample.log_likelihoods, likelihoods])
    draws = coords[..., ~objective.is_shared]
    mixture = np.logaddexp.reduce([item.compute_log_proposal(draws) for item in proposals])
    return ImportanceSample(proposals, coords, draws, likelihoods, mixture - np.log(len(proposals)))

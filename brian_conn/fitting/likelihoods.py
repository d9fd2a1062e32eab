"""The likelihoods of a fit. To add one, subclass `Likelihood` and list it in `LIKELIHOODS`.

A likelihood is the density of each trial's responses, given the linear predictor (the model's
response after the slope and the intercept) and its own noise values. Arrays have the axes (point,
trial, bin), and noise values (point, value). Without bins, the last axis has length 1.
"""

import math
from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.special import expit, gammaln, logit, logsumexp, roots_hermitenorm, softmax

from .trial_correlation import build_whitening, color_errors, remove_offset

_MAX_CORRELATION = 0.9999
#: Beyond it, a probability or a rate is 0 or 1 to rounding, or overflows.
_MAX_LINEAR_PREDICTOR = 30
_QUADRATURE_NODE_COUNT = 25


class NoiseValue(NamedTuple):
    name: str
    low: float
    high: float
    start: float


#: It has the responses' units. `Objective` sets its lower bound and its start from them.
NOISE_SD = NoiseValue("noise_sd", 0, math.inf, 1)
_CORRELATIONS = (
    NoiseValue("noise_trial_share", 0, _MAX_CORRELATION, 0.3),
    NoiseValue("noise_autocorrelation", -_MAX_CORRELATION, _MAX_CORRELATION, 0.3),
    NoiseValue("noise_partial_autocorrelation", -_MAX_CORRELATION, _MAX_CORRELATION, 0),
)


class Trials(NamedTuple):
    """Responses by trial. A trial's observed bins come first, and padding is 0 in every array."""

    response: np.ndarray
    mask: np.ndarray
    #: The bins' numbers, from 1. The trial axis has length 1 if all trials have the same bins.
    bins: np.ndarray

    def select(self, subjects: np.ndarray) -> Trials:
        return Trials(self.response[subjects], self.mask[subjects], self.bins[subjects])

    @property
    def has_bins(self) -> bool:
        return bool(self.response.shape[-1] > 1)


class Likelihood(ABC):
    #: Whether the mean is a nonlinear function of the predictor, which then needs a fitted scale.
    has_link: ClassVar[bool] = False
    #: Completes "A response must be ...".
    domain: ClassVar[str] = "a number"
    #: If this share of the responses is fitted exactly, the likelihood has no maximum in the noise.
    max_tied_share: ClassVar[float] = 1

    def accepts(self, response: np.ndarray) -> np.ndarray:
        return np.ones(response.shape, dtype=bool)

    def compute_mean(self, predictor: np.ndarray, noise: np.ndarray) -> np.ndarray:
        return predictor

    def guess_predictor(self, response: np.ndarray) -> np.ndarray:
        """Return a finite linear predictor whose mean is near `response`."""
        return response

    @abstractmethod
    def list_noise_values(self, bin_count: int) -> tuple[NoiseValue, ...]:
        """`bin_count` is the largest number of responses in a trial."""

    @abstractmethod
    def compute_log_densities(
        self, trials: Trials, predictor: np.ndarray, noise: np.ndarray
    ) -> np.ndarray:
        """Return (point, trial), with 0 for padding."""

    @abstractmethod
    def whiten(
        self, trials: Trials, predictor: np.ndarray, noise: np.ndarray, jacobian: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return working residuals r, and the predictor's (point, value, trial, bin) Jacobian as J,
        such that J r is the gradient of the log-likelihood and J J' its Fisher information.
        """

    @abstractmethod
    def draw_responses(
        self, trials: Trials, predictor: np.ndarray, noise: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """The values in the padding are arbitrary."""


class Gaussian(Likelihood):
    """The errors of a trial's bins are correlated as in `trial_correlation`."""

    _own_values: ClassVar[tuple[NoiseValue, ...]] = (NOISE_SD,)

    def list_noise_values(self, bin_count: int) -> tuple[NoiseValue, ...]:
        return self._own_values + _CORRELATIONS[: bin_count - 1]

    def compute_log_densities(
        self, trials: Trials, predictor: np.ndarray, noise: np.ndarray
    ) -> np.ndarray:
        errors = (trials.response - predictor)[:, None]
        white, log_determinant = self._standardize(trials, noise, errors)
        if trials.has_bins:
            counts, distances = trials.mask.sum(axis=-1), (white[:, 0] ** 2).sum(axis=-1)
            log_scale = counts * np.log(noise[:, :1]) + (counts > 0) * log_determinant / 2
        else:  # summing an axis of length 1 is slow
            counts, distances = trials.mask[..., 0].view(np.int8), white[:, 0, :, 0] ** 2
            log_scale = counts * np.log(noise[:, :1])
        return np.asarray(self._compute_log_kernel(distances, counts, noise) - log_scale)

    def whiten(
        self, trials: Trials, predictor: np.ndarray, noise: np.ndarray, jacobian: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        errors = (trials.response - predictor)[:, None]
        white = self._standardize(trials, noise, np.concatenate([errors, jacobian], axis=1))[0]
        return white[:, 0], white[:, 1:]

    def draw_responses(
        self, trials: Trials, predictor: np.ndarray, noise: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        errors = rng.standard_normal(predictor.shape)[:, None]
        if trials.has_bins:
            whitening = build_whitening(noise[:, len(self._own_values) :], trials.bins)
            errors = color_errors(whitening, errors)
        deviations: np.ndarray = noise[:, :1, None]
        scaled: np.ndarray = deviations * errors[:, 0]
        return np.asarray(predictor + scaled)

    def _standardize(
        self, trials: Trials, noise: np.ndarray, errors: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray | float]:
        """Return the whitened `errors`, and the log determinant of their correlation matrix."""
        errors = errors * (trials.mask / noise[:, :1, None])[:, None]
        if not trials.has_bins:
            return errors, 0.0
        whitening = build_whitening(noise[:, len(self._own_values) :], trials.bins)
        return whitening.apply(errors), whitening.log_determinant

    def _compute_log_kernel(
        self, distances: np.ndarray, counts: np.ndarray, noise: np.ndarray
    ) -> np.ndarray:
        constants = counts * math.log(math.tau)
        return np.asarray((distances + constants) / -2)


class StudentT(Gaussian):
    """A multivariate t for each trial, so a whole trial is an outlier. `noise_sd` is its scale."""

    _own_values = (NOISE_SD, NoiseValue("noise_dof", 2, 100, 5))
    max_tied_share = 2 / 3  # at the lowest `noise_dof`

    def whiten(
        self, trials: Trials, predictor: np.ndarray, noise: np.ndarray, jacobian: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        residuals, jacobian = super().whiten(trials, predictor, noise, jacobian)
        dof = noise[:, 1:2, None]
        total_dof = dof + trials.mask.sum(axis=-1, keepdims=True)
        weights = total_dof / (dof + (residuals**2).sum(axis=-1, keepdims=True))
        efficiency = np.sqrt(total_dof / (total_dof + 2))
        return residuals * weights / efficiency, jacobian * efficiency[:, None]

    def draw_responses(
        self, trials: Trials, predictor: np.ndarray, noise: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        errors = super().draw_responses(trials, np.zeros_like(predictor), noise, rng)
        dof = noise[:, 1:2, None]
        precision = rng.chisquare(dof, (*predictor.shape[:2], 1)) / dof
        return np.asarray(predictor + errors / np.sqrt(precision))

    def _compute_log_kernel(
        self, distances: np.ndarray, counts: np.ndarray, noise: np.ndarray
    ) -> np.ndarray:
        dof, sizes = noise[:, 1:2], np.arange(int(counts.max()) + 1)
        log_scales: np.ndarray = np.log(dof * math.pi) / 2
        constants = gammaln((dof + sizes) / 2) - gammaln(dof / 2) - sizes * log_scales
        constant = np.take_along_axis(constants, counts, axis=1)
        tails: np.ndarray = np.log1p(distances / dof) / 2
        return np.asarray(constant - tails * (dof + counts))


class _LinkLikelihood(Likelihood):
    """With bins, each trial adds a random offset of `noise_trial_sd` to the linear predictor."""

    has_link = True

    def list_noise_values(self, bin_count: int) -> tuple[NoiseValue, ...]:
        return (NoiseValue("noise_trial_sd", 1e-3, 4, 0.5),) * (bin_count > 1)

    def whiten(
        self, trials: Trials, predictor: np.ndarray, noise: np.ndarray, jacobian: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        mean, variance = self._compute_moments(trials, _clip_predictor(predictor), noise)
        deviation = np.sqrt(variance)
        residuals = trials.mask * (trials.response - mean) / deviation
        deviation *= trials.mask
        jacobian = jacobian * deviation[:, None]
        if not trials.has_bins:
            return residuals, jacobian
        offset = deviation * noise[..., None]
        residuals = remove_offset(residuals, offset, inverse=True)
        return residuals, remove_offset(jacobian, offset[:, None])

    @abstractmethod
    def _compute_moments(
        self, trials: Trials, predictor: np.ndarray, noise: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each response's mean and variance, over the posterior of its trial's offset."""


class Bernoulli(_LinkLikelihood):
    """A logistic link. A trial's offset is normal, and is integrated by quadrature."""

    domain = "0 or 1"

    def accepts(self, response: np.ndarray) -> np.ndarray:
        return np.asarray((response == 0) | (response == 1))

    def guess_predictor(self, response: np.ndarray) -> np.ndarray:
        return np.asarray(logit(response.clip(0.02, 0.98)))

    def compute_mean(self, predictor: np.ndarray, noise: np.ndarray) -> np.ndarray:
        nodes, log_weights = self._add_offsets(predictor, noise)
        return np.asarray((np.exp(log_weights)[..., None] * expit(nodes)).sum(axis=0))

    def compute_log_densities(
        self, trials: Trials, predictor: np.ndarray, noise: np.ndarray
    ) -> np.ndarray:
        joint = self._compute_joint(trials, *self._add_offsets(predictor, noise))
        return np.asarray(logsumexp(joint, axis=0) if trials.has_bins else joint[0])

    def draw_responses(
        self, trials: Trials, predictor: np.ndarray, noise: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        if trials.has_bins:
            predictor = predictor + rng.normal(0, noise, predictor.shape[:2])[..., None]
        return np.asarray(rng.random(predictor.shape) < expit(predictor), dtype=float)

    def _compute_moments(
        self, trials: Trials, predictor: np.ndarray, noise: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        nodes, log_weights = self._add_offsets(predictor, noise)
        probabilities = expit(nodes)
        mean = probabilities[0]
        if trials.has_bins:
            posterior = softmax(self._compute_joint(trials, nodes, log_weights), axis=0)
            mean = np.einsum("npt,nptk->ptk", posterior, probabilities)
        return mean, np.maximum(mean * (1 - mean), math.exp(-_MAX_LINEAR_PREDICTOR))

    @staticmethod
    def _add_offsets(predictor: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the predictor at each quadrature node, and the log weights as (node, 1, 1)."""
        if not noise.size:
            return predictor[None], np.zeros((1, 1, 1))
        nodes, weights = roots_hermitenorm(_QUADRATURE_NODE_COUNT)
        offsets = nodes[:, None, None] * noise
        return predictor + offsets[..., None], np.log(weights / weights.sum())[:, None, None]

    @staticmethod
    def _compute_joint(trials: Trials, nodes: np.ndarray, log_weights: np.ndarray) -> np.ndarray:
        tails: np.ndarray = np.exp(-abs(nodes))
        softplus = np.maximum(nodes, 0) + np.log1p(tails)  # faster than logaddexp
        densities = trials.response * nodes - trials.mask * softplus
        return np.asarray(densities.sum(axis=-1) + log_weights)


class Poisson(_LinkLikelihood):
    """A log link. A trial's rates share a gamma factor of mean 1, which has a closed form."""

    domain = "a whole number of at least 0"

    def accepts(self, response: np.ndarray) -> np.ndarray:
        return np.asarray((response >= 0) & (response % 1 == 0))

    def guess_predictor(self, response: np.ndarray) -> np.ndarray:
        return np.asarray(np.log(np.maximum(response, 0.02)))

    def compute_mean(self, predictor: np.ndarray, noise: np.ndarray) -> np.ndarray:
        return np.asarray(np.exp(_clip_predictor(predictor)))

    def compute_log_densities(
        self, trials: Trials, predictor: np.ndarray, noise: np.ndarray
    ) -> np.ndarray:
        total_rate = (trials.mask * self.compute_mean(predictor, noise)).sum(axis=-1)
        log_rates = np.minimum(predictor, _MAX_LINEAR_PREDICTOR)
        terms = (trials.response * log_rates - gammaln(trials.response + 1)).sum(axis=-1)
        if not trials.has_bins:
            return np.asarray(terms - total_rate)
        shape, total = noise**-2.0, trials.response.sum(axis=-1)
        terms += gammaln(shape + total) - gammaln(shape) - total * np.log(shape)
        tails: np.ndarray = np.log1p(total_rate / shape)
        return np.asarray(terms - tails * (shape + total))

    def draw_responses(
        self, trials: Trials, predictor: np.ndarray, noise: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        rates = self.compute_mean(predictor, noise)
        if trials.has_bins:
            rates = rates * rng.gamma(noise**-2.0, noise**2, rates.shape[:2])[..., None]
        return np.asarray(rng.poisson(rates), dtype=float)

    def _compute_moments(
        self, trials: Trials, predictor: np.ndarray, noise: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        rates = np.exp(predictor)
        if trials.has_bins:
            shape, total_rate = noise**-2.0, (trials.mask * rates).sum(axis=-1)
            factor = (shape + trials.response.sum(axis=-1)) / (shape + total_rate)
            rates *= factor[..., None]
        return rates, rates


def _clip_predictor(predictor: np.ndarray) -> np.ndarray:
    return np.asarray(predictor.clip(-_MAX_LINEAR_PREDICTOR, _MAX_LINEAR_PREDICTOR))


LIKELIHOODS: dict[str, Likelihood] = {
    "gaussian": Gaussian(),
    "student_t": StudentT(),
    "bernoulli": Bernoulli(),
    "poisson": Poisson(),
}

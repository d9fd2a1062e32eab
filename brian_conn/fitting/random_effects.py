"""Random-effects model selection: the posterior distribution of the models' frequencies.

Each subject follows one model, drawn with frequencies that have a uniform Dirichlet prior (Stephan
et al. 2009). Given the number of subjects of each model, the posterior is Dirichlet too. So the
full posterior is a mixture over those counts, which this module enumerates.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import gammainc, gammainccinv, gammaln, softmax

#: A larger mixture is resampled. Three models are exact up to 198 subjects, and four up to 47.
_MAX_COMPONENT_COUNT = 20_000
#: In the square root of a gamma variate, whose standard deviation is about 0.5 at any shape.
_NODE_SPACING = 0.125


class ModelFrequencies(NamedTuple):
    """Each array has an entry for each model."""

    frequency: np.ndarray
    frequency_sd: np.ndarray
    #: The probability that the model is more frequent than every other.
    exceedance: np.ndarray
    #: The same, allowing for the hypothesis that all frequencies are equal (Rigoux et al. 2014).
    protected_exceedance: np.ndarray
    #: The posterior probability of that hypothesis, from a prior probability of 0.5.
    omnibus_risk: float


def infer_model_frequencies(log_evidence: np.ndarray) -> ModelFrequencies:
    """Summarise the posterior. `log_evidence` is finite, with the shape (subject, model)."""
    subject_count, model_count = log_evidence.shape
    shapes, weights, log_bayes_factor = _build_mixture(softmax(log_evidence, axis=1))
    total = subject_count + model_count
    mean = weights @ shapes / total
    mean_square = weights @ (shapes * (shapes + 1)) / (total * (total + 1))
    deviation = np.sqrt(np.maximum(mean_square - mean**2, 0))
    exceedance = _compute_exceedance(shapes, weights)
    risk = float(softmax([0, log_bayes_factor])[0])
    protected = (1 - risk) * exceedance + risk / model_count
    return ModelFrequencies(mean, deviation, exceedance, protected, risk)


def _build_mixture(evidence: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Add one subject at a time. Each row of `evidence` sums to 1.

    Return the Dirichlet parameters as (component, model), the components' weights, and the log
    Bayes factor of free frequencies over equal ones.
    """
    model_count = evidence.shape[1]
    generator = np.random.default_rng(0)  # so that the result depends on `evidence` alone
    # Equal counts are merged by a hash that is linear modulo 2**64.
    multipliers = generator.integers(2**64, size=model_count, dtype=np.uint64)
    shapes, weights = np.ones((1, model_count), dtype=int), np.ones(1)
    hashes, log_bayes_factor = np.zeros(1, dtype=np.uint64), 0.0
    # Resampling loses least if no stretch of subjects favours one model.
    for index, row in enumerate(generator.permutation(evidence)):
        joint = weights[:, None] * shapes * row * model_count / (model_count + index)
        successors = np.add.outer(hashes, multipliers).ravel()
        hashes, sources, inverse = np.unique(successors, return_index=True, return_inverse=True)
        weights = np.bincount(inverse, joint.ravel())
        log_bayes_factor += np.log(weights.sum())
        kept, weights = _resample_components(weights / weights.sum(), generator)
        parents, models = np.divmod(sources[kept], model_count)
        shapes, hashes = shapes[parents], hashes[kept]
        shapes[np.arange(len(kept)), models] += 1
    return shapes, weights / weights.sum(), log_bayes_factor


def _resample_components(
    weights: np.ndarray, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices and the weights of a subset, in which each expected weight is the same."""
    if len(weights) <= _MAX_COMPONENT_COUNT:
        return np.arange(len(weights)), weights
    threshold = 1 / _MAX_COMPONENT_COUNT
    positions = np.minimum(weights / threshold, 1).cumsum() + generator.random()
    kept = np.flatnonzero(np.diff(positions.astype(int), prepend=0))
    return kept, np.maximum(weights[kept], threshold)


def _compute_exceedance(shapes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Dirichlet variates are normalised gamma variates, so integrate over the largest of those."""
    max_shape = int(shapes.max())
    end = np.sqrt(gammainccinv(max_shape, 1e-12))
    roots = np.arange(_NODE_SPACING, end, _NODE_SPACING)
    tabulated = np.arange(1, max_shape + 1)[:, None]
    log_cdfs = np.log(np.maximum(gammainc(tabulated, roots**2), np.finfo(float).tiny))
    log_densities = (2 * tabulated - 1) * np.log(roots) - roots**2 - gammaln(tabulated)
    log_ratios = log_densities - log_cdfs
    rows = shapes.T - 1
    log_joint_cdf = sum(log_cdfs[row] for row in rows)
    integrals = np.array(
        [(weights @ np.exp(log_joint_cdf + log_ratios[row])).sum() for row in rows]
    )
    return np.asarray(integrals / integrals.sum())

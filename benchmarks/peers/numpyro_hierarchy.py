"""A hierarchical Rescorla-Wagner model in NumPyro, with the priors of `fit`, sampled by NUTS."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS

WARMUP_COUNT = SAMPLE_COUNT = 1000


def _define_model(cues, outcomes, response, low, high):
    """`cues` is (trial, subject, cue). The values are the two rates, then the log of the noise."""
    rates = numpyro.sample("rates", dist.Logistic(0, 1).expand([2]))
    means = jnp.append(rates, numpyro.sample("noise", dist.StudentT(3, 0, 2.5)))
    half_t = dist.FoldedDistribution(dist.StudentT(3, 0, 1.5))
    deviations = numpyro.sample("deviations", half_t.expand([3]))
    offsets = numpyro.sample("offsets", dist.Normal().expand([cues.shape[1], 3]))
    coords = means + deviations * offsets
    on, off = (low + (high - low) * jax.nn.sigmoid(coords[:, :2])).T

    def run_trial(weights, trial):
        present, outcome = trial
        prediction = (weights * present).sum(axis=1)
        change = jnp.where(outcome > 0, on, off) * (outcome - prediction)
        return weights + present * change[:, None], prediction

    predictions = jax.lax.scan(run_trial, jnp.zeros(cues.shape[1:]), (cues, outcomes))[1]
    noise = response.std() * jnp.exp(coords[:, 2])
    numpyro.sample("response", dist.Normal(predictions, noise), obs=response)


def prepare_sampler(cues, outcomes, response, bounds):
    """Return a compiled function that runs one chain and returns the population means' draws.

    The arrays are (subject, trial), and `cues` holds indices.
    """
    low, high = np.array(bounds, dtype=float).T
    arguments = np.eye(cues.max() + 1)[cues.T], outcomes.T * 1.0, response.T, low, high
    nodes, weights = np.polynomial.hermite_e.hermegauss(32)

    @jax.jit
    def run_chain(key):
        counts = {"num_warmup": WARMUP_COUNT, "num_samples": SAMPLE_COUNT}
        sampler = MCMC(NUTS(_define_model), **counts, progress_bar=False)
        sampler.run(key, *arguments)
        draws = sampler.get_samples()
        coords = draws["rates"][..., None] + draws["deviations"][:, :2, None] * nodes
        return low + (high - low) * (jax.nn.sigmoid(coords) @ (weights / weights.sum()))

    compiled = run_chain.lower(jax.random.key(0)).compile()
    return lambda seed: np.asarray(compiled(jax.random.key(seed)))

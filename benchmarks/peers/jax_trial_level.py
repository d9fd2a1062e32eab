"""Trial-level rules in JAX: a jitted scan over the trials, batched over the parameter sets."""

import jax
import jax.numpy as jnp

jax.config.update("jax_enable_x64", True)


def _scan_trials(update, state, cues, outcomes):
    """Return the predictions, each cue's weights and other outputs, as (parameter set, trial)."""
    predictions, weights, *others = jax.lax.scan(update, state, (cues[..., None], outcomes))[1]
    others = [jnp.moveaxis(values, -1, 0) for values in others]
    return predictions.T, *weights.transpose(1, 2, 0), *others


@jax.jit
def simulate_rescorla_wagner_1972(cues, outcomes, alpha, beta_on, beta_off=0.25, lam=1.0):
    def update(weights, trial):
        x, outcome = trial
        prediction = sum(x * weights)
        beta = jnp.where(outcome > 0, beta_on, beta_off)
        weights += x * alpha * beta * (lam * outcome - prediction)
        return weights, (prediction, weights)

    return _scan_trials(update, jnp.zeros((cues.shape[1], len(alpha))), cues, outcomes)


@jax.jit
def simulate_kalman(cues, outcomes, noise_variance, diffusion_variance, prior_variance=1.0):
    identity = jnp.eye(cues.shape[1])[..., None]

    def update(state, trial):
        (weights, covariance), (x, outcome) = state, trial
        prediction = sum(x * weights)
        covariance += diffusion_variance * identity
        projection = sum(covariance * x[:, None])
        gain = projection / (sum(x * projection) + noise_variance)
        weights += gain * (outcome - prediction)
        covariance -= gain[:, None] * projection
        return (weights, covariance), (prediction, weights, covariance)

    weights = jnp.zeros((cues.shape[1], len(noise_variance)))
    return _scan_trials(update, (weights, prior_variance * identity + weights), cues, outcomes)

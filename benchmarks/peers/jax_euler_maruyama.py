"""The blocking experiment with noisy traces in JAX: jitted Euler-Maruyama, batched."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from .blocking import DURATION, TRIALS, stack_parameters
from .jax_rk4 import build_derivatives


def simulate(params, sigma, steps):
    return np.asarray(_simulate(stack_parameters(params).T, sigma, steps))


@partial(jax.jit, static_argnums=2)
def _simulate(parameters, sigma, steps):
    compute_derivatives, h = build_derivatives(False, parameters), DURATION / steps
    zero = jnp.zeros(parameters.shape[1])

    def integrate_segment(state, inputs, key):
        def take_step(index, carry):
            state, peak, area = carry
            derivatives, response = compute_derivatives(inputs, 0.0, state)
            state = [value + h * change for value, change in zip(state, derivatives, strict=True)]
            noise = (
                sigma * h**0.5 * jax.random.normal(jax.random.fold_in(key, index), (2, len(zero)))
            )
            state = (state[0] + noise[0], state[1] + noise[1], *state[2:])
            return state, jnp.maximum(peak, response), area + response / steps

        return jax.lax.fori_loop(0, steps, take_step, (state, zero, zero))

    def simulate_trial(state, trial):
        inputs, keys = trial
        state, peak, mean = integrate_segment(state, inputs, keys[0])
        state = integrate_segment(state, (0, 0, 0), keys[1])[0]
        return state, jnp.stack([peak, mean, state[2], state[3]], axis=-1)

    keys = jax.random.split(jax.random.key(0), (len(TRIALS), 2))
    return jax.lax.scan(simulate_trial, (zero,) * 5, (TRIALS, keys))[1].swapaxes(0, 1)

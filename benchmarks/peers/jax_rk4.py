"""The blocking experiment in JAX: jitted RK4, batched over the simulations."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from .blocking import DURATION, TRIALS, stack_parameters

jax.config.update("jax_enable_x64", True)


def simulate(rule, params, steps):
    return np.asarray(_simulate(rule == "hebb", stack_parameters(params).T, steps))


def integrate_segment(compute_derivatives, state, length, steps):
    """Integrate one segment with RK4. Return the state, and the response's peak and mean."""
    h = length / steps

    def add_scaled(state, h, k):
        return jax.tree.map(lambda value, change: value + h * change, state, k)

    def take_step(index, carry):
        state, peak, area = carry
        k1, r1 = compute_derivatives(index * h, state)
        k2, r2 = compute_derivatives((index + 0.5) * h, add_scaled(state, h / 2, k1))
        k3, r3 = compute_derivatives((index + 0.5) * h, add_scaled(state, h / 2, k2))
        k4, r4 = compute_derivatives((index + 1) * h, add_scaled(state, h, k3))
        k = jax.tree.map(lambda a, b, c, d: a + 2 * (b + c) + d, k1, k2, k3, k4)
        area += h / 6 * (r1 + 2 * (r2 + r3) + r4)
        return add_scaled(state, h / 6, k), jnp.maximum(peak, r1), area

    zero = jnp.zeros_like(compute_derivatives(0.0, state)[1])
    state, peak, area = jax.lax.fori_loop(0, steps, take_step, (state, zero, zero))
    return state, jnp.maximum(peak, compute_derivatives(length, state)[1]), area / length


def build_derivatives(is_hebb, parameters):
    alpha, beta, gamma, lam, theta, k1, k2, k3, k4, p, half = parameters
    half_p = half**p

    def compute_derivatives(inputs, time, state):
        (xa, xb, va, vb, y), (a, b, z) = state, inputs
        prediction = va * xa + vb * xb
        # XLA vectorises exp and log, but not a power.
        excitation = jnp.exp(p * jnp.log(jnp.maximum(y, 1e-300)))
        response = excitation / (excitation + half_p)
        teacher = response if is_hebb else lam * z - prediction
        return (
            -alpha * xa + k1 * (k2 - xa) * a,
            -alpha * xb + k1 * (k2 - xb) * b,
            -gamma * va + theta * xa * teacher,
            -gamma * vb + theta * xb * teacher,
            -beta * y + k3 * (k4 - y) * (prediction + lam * z),
        ), response

    return compute_derivatives


@partial(jax.jit, static_argnums=(0, 2))
def _simulate(is_hebb, parameters, steps):
    compute_derivatives = build_derivatives(is_hebb, parameters)

    def simulate_trial(state, inputs):
        state, peak, mean = integrate_segment(
            partial(compute_derivatives, inputs), state, DURATION, steps
        )
        state = integrate_segment(partial(compute_derivatives, (0, 0, 0)), state, DURATION, steps)[
            0
        ]
        return state, jnp.stack([peak, mean, state[2], state[3]], axis=-1)

    return jax.lax.scan(simulate_trial, (jnp.zeros(parameters.shape[1]),) * 5, TRIALS)[1].swapaxes(
        0, 1
    )

"""TD with microstimuli, and Rescorla-Wagner over many cues, in Numba and in JAX.

A design is `levels` (subject, trial, segment, stimulus), with the US last, and the `lengths` of a
trial's segments. The response is measured in the first. Every function takes the longest step
and returns (subject, trial, 2 + weights): the response's peak and mean, then the weights.
"""

import math
from functools import partial

import jax
import jax.numpy as jnp
import numba
import numpy as np

from .blocking import DEFAULTS
from .jax_rk4 import integrate_segment

ELEMENT_COUNT = 6
TD_PARAMETERS = (
    *("theta", "lam", "tau_discount", "tau_trace", "tau_response"),
    *("threshold", "tau_x", "tau_memory", "sigma"),
)
RW_PARAMETERS = tuple(DEFAULTS)
NO_ONSET_TIME = 1e9


def _count_steps(lengths, step):
    return tuple(math.ceil(length / step - 1e-9) for length in lengths)


@numba.njit(fastmath=True)
def _compute_td_derivatives(state, out, level, since_onset, time, parameters):
    """The state is v, x and the eligibility of each element, and then the response."""
    theta, lam, tau_discount, tau_trace, tau_response, threshold, tau_x, tau_memory, sigma = (
        parameters
    )
    n = len(level) * ELEMENT_COUNT
    prediction = prediction_rate = 0.0
    for stimulus in range(len(level)):
        memory = math.exp(-(since_onset[stimulus] + time) / tau_memory)
        for element in range(ELEMENT_COUNT):
            j = stimulus * ELEMENT_COUNT + element
            distance = memory - (element + 1) / ELEMENT_COUNT
            feature = memory * math.exp(-(distance**2) / (2 * sigma**2)) / math.sqrt(2 * math.pi)
            out[n + j] = (feature - state[n + j]) / tau_x
            prediction += state[j] * state[n + j]
            prediction_rate += state[j] * out[n + j]
    delta = lam * level[-1] - prediction / tau_discount + prediction_rate
    for j in range(n):
        out[j] = theta * delta * state[2 * n + j]
        out[2 * n + j] = state[n + j] - state[2 * n + j] * (1 / tau_discount + 1 / tau_trace)
    out[-1] = max(prediction - threshold, 0.0) - state[-1] / tau_response
    return state[-1]


@numba.njit(fastmath=True)
def _compute_rw_derivatives(state, out, level, since_onset, time, parameters):
    """The state is v and x of each cue, and then y."""
    alpha, beta, gamma, lam, theta, k1, k2, k3, k4, p, half = parameters
    n = len(level) - 1
    v, x, dv, dx, y = state[:n], state[n : 2 * n], out[:n], out[n : 2 * n], state[-1]
    prediction = 0.0
    for j in range(n):
        prediction += v[j] * x[j]
    error = theta * (lam * level[-1] - prediction)
    for j in range(n):
        dv[j] = -gamma * v[j] + x[j] * error
    for j in range(n):
        dx[j] = -alpha * x[j] + k1 * (k2 - x[j]) * level[j]
    out[-1] = -beta * y + k3 * (k4 - y) * (prediction + lam * level[-1])
    excitation = (max(y, 0.0) / half) ** p
    return excitation / (excitation + 1)


def _build_numba_solver(compute_derivatives):
    @numba.njit(fastmath=True)
    def simulate_subject(levels, lengths, steps, parameters, weight_count, state_count, out):
        state, trial_state = np.zeros(state_count), np.empty(state_count)
        k, total = np.empty(state_count), np.empty(state_count)
        since_onset, previous_level = (
            np.full(levels.shape[2], NO_ONSET_TIME),
            np.zeros(levels.shape[2]),
        )
        for trial in range(len(levels)):
            for segment in range(len(lengths)):
                level, h = levels[trial, segment], lengths[segment] / steps[segment]
                for j in range(len(level)):
                    since_onset[j] = 0.0 if level[j] > previous_level[j] else since_onset[j]
                peak = area = 0.0
                for step in range(steps[segment]):
                    response = compute_derivatives(
                        state, total, level, since_onset, step * h, parameters
                    )
                    peak, area = max(peak, response), area + h / 6 * response
                    for m in range(state_count):
                        trial_state[m] = state[m] + h / 2 * total[m]
                    for offset in (h / 2, h):
                        area += (
                            h
                            / 3
                            * compute_derivatives(
                                trial_state, k, level, since_onset, (step + 0.5) * h, parameters
                            )
                        )
                        for m in range(state_count):
                            total[m] += 2 * k[m]
                            trial_state[m] = state[m] + offset * k[m]
                    area += (
                        h
                        / 6
                        * compute_derivatives(
                            trial_state, k, level, since_onset, (step + 1) * h, parameters
                        )
                    )
                    for m in range(state_count):
                        state[m] += h / 6 * (total[m] + k[m])
                if segment == 0:
                    out[trial, 0] = max(
                        peak,
                        compute_derivatives(state, k, level, since_onset, lengths[0], parameters),
                    )
                    out[trial, 1] = area / lengths[0]
                since_onset += lengths[segment]
                previous_level = level
            for m in range(state_count):  # denormals would slow it down
                state[m] = 0.0 if abs(state[m]) < 1e-100 else state[m]
            out[trial, 2:] = state[:weight_count]

    @numba.njit(parallel=True)
    def simulate(levels, lengths, steps, parameters, weight_count, state_count):
        out = np.empty((levels.shape[0], levels.shape[1], 2 + weight_count))
        for run in numba.prange(len(levels)):
            simulate_subject(
                levels[run], lengths, steps, parameters, weight_count, state_count, out[run]
            )
        return out

    return simulate


_numba_td, _numba_rw = (
    _build_numba_solver(_compute_td_derivatives),
    _build_numba_solver(_compute_rw_derivatives),
)


def simulate_td_numba(levels, lengths, parameters, step):
    n = levels.shape[3] * ELEMENT_COUNT
    return _numba_td(levels, lengths, _count_steps(lengths, step), parameters, n, 3 * n + 1)


def simulate_rw_numba(levels, lengths, parameters, step):
    n = levels.shape[3] - 1
    return _numba_rw(levels, lengths, _count_steps(lengths, step), parameters, n, 2 * n + 1)


def compute_jax_td_derivatives(parameters, level, since_onset, time, state):
    theta, lam, tau_discount, tau_trace, tau_response, threshold, tau_x, tau_memory, sigma = (
        parameters
    )
    v, x, eligibility, response = state
    memory = jnp.exp(-(since_onset + time) / tau_memory)[:, None]
    distance = memory - (jnp.arange(ELEMENT_COUNT)[:, None] + 1) / ELEMENT_COUNT
    feature = memory * jnp.exp(-(distance**2) / (2 * sigma**2)) / math.sqrt(2 * math.pi)
    dx, prediction = (feature.reshape(len(x), -1) - x) / tau_x, (v * x).sum(0)
    delta = lam * level[-1] - prediction / tau_discount + (v * dx).sum(0)
    return (
        theta * delta * eligibility,
        dx,
        x - eligibility * (1 / tau_discount + 1 / tau_trace),
        jnp.maximum(prediction - threshold, 0) - response / tau_response,
    ), response


def _compute_jax_rw_derivatives(parameters, level, since_onset, time, state):
    alpha, beta, gamma, lam, theta, k1, k2, k3, k4, p, half = parameters
    v, x, y = state
    prediction, excitation = (v * x).sum(0), (jnp.maximum(y, 0) / half) ** p
    return (
        -gamma * v + theta * x * (lam * level[-1] - prediction),
        -alpha * x + k1 * (k2 - x) * level[:-1],
        -beta * y + k3 * (k4 - y) * (prediction + lam * level[-1]),
    ), excitation / (excitation + 1)


@partial(jax.jit, static_argnums=(0, 1, 2, 3, 4))
def _simulate_jax(
    compute_derivatives, lengths, steps, weight_count, vector_count, levels, parameters
):
    """Subjects are the last axis, along which XLA vectorises."""
    levels = jnp.moveaxis(levels, 0, -1)

    def simulate_trial(carry, trial_levels):
        state, since_onset, previous_level = carry
        measures = []
        for level, length, count in zip(trial_levels, lengths, steps, strict=True):
            since_onset = jnp.where(level > previous_level, 0.0, since_onset)
            state, *measured = integrate_segment(
                partial(compute_derivatives, parameters, level, since_onset), state, length, count
            )
            since_onset, previous_level, measures = (
                since_onset + length,
                level,
                measures or measured,
            )
        return (state, since_onset, previous_level), jnp.vstack([*measures, state[0]])

    subject_count, off = levels.shape[-1], jnp.zeros(levels.shape[2:])
    state = (*[jnp.zeros((weight_count, subject_count))] * vector_count, jnp.zeros(subject_count))
    return jnp.moveaxis(
        jax.lax.scan(simulate_trial, (state, off + NO_ONSET_TIME, off), levels)[1], -1, 0
    )


def simulate_td_jax(levels, lengths, parameters, step):
    n = levels.shape[3] * ELEMENT_COUNT
    return np.asarray(
        _simulate_jax(
            compute_jax_td_derivatives,
            lengths,
            _count_steps(lengths, step),
            n,
            3,
            levels,
            parameters,
        )
    )


def simulate_rw_jax(levels, lengths, parameters, step):
    n = levels.shape[3] - 1
    return np.asarray(
        _simulate_jax(
            _compute_jax_rw_derivatives,
            lengths,
            _count_steps(lengths, step),
            n,
            2,
            levels,
            parameters,
        )
    )

"""Sweeps of four models in JAX: jitted RK4, batched over the parameter sets.

`levels` is (trial, segment, stimulus), with the US last, and the response is measured in a trial's
first segment. The result is (parameter set, trial, column): the response's peak and mean, and then
each learned variable of each cue.
"""

import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from .jax_rk4 import integrate_segment
from .large_models import ELEMENT_COUNT, NO_ONSET_TIME, TD_PARAMETERS, compute_jax_td_derivatives


def _derive_traces(p, level, traces):
    return [-p["alpha"] * x + p["k1"] * (p["k2"] - x) * level[k] for k, x in enumerate(traces)]


def _derive_adaptive_unit(is_hebb, p, level, since_onset, time, state):
    # XLA is faster with an array for each cue than with an axis of cues.
    (weights, traces, y), us = state, p["lam"] * level[-1]
    prediction = sum(v * x for v, x in zip(weights, traces, strict=True))
    excitation = jnp.exp(p["p"] * jnp.log(jnp.maximum(y, 1e-300)))
    response = excitation / (excitation + p["A"] ** p["p"])
    teacher = response if is_hebb else us - prediction
    return (
        [-p["gamma"] * v + p["theta"] * x * teacher for v, x in zip(weights, traces, strict=True)],
        _derive_traces(p, level, traces),
        -p["beta"] * y + p["k3"] * (p["k4"] - y) * (prediction + us),
    ), response


def _derive_pearce_hall(p, level, since_onset, time, state):
    (learned, traces), z = state, level[-1]
    prediction = sum(v * x for v, x in zip(learned[0], traces, strict=True))
    error = p["lam"] * z - prediction
    weight = jnp.where(z > 0, 1.0, p["omission"])
    gain_rate = p["theta"] * p["lam"] * z * jnp.clip(error / p["margin"], 0, 1)
    loss_rate = p["theta_inhibition"] * jnp.maximum(-error, 0)
    rows = []
    for x, v, excitation, inhibition, associability in zip(traces, *learned, strict=True):
        exposure = weight * x
        gain, loss = (rate * exposure * associability for rate in (gain_rate, loss_rate))
        decay = p["decay"] * exposure
        changes = gain - loss - decay * v, gain - decay * excitation, loss - decay * inhibition
        rows.append((*changes, p["eta"] * exposure * (abs(error) - associability)))
    derivatives = [list(column) for column in zip(*rows, strict=True)]
    return (derivatives, _derive_traces(p, level, traces)), jnp.maximum(prediction, 0)


def _derive_td(p, level, since_onset, *arguments):
    parameters = [p[name] for name in TD_PARAMETERS]
    return compute_jax_td_derivatives(parameters, level[:, None], since_onset[:, None], *arguments)


def _prepare_model(model, p, cue_count, zero):
    """Return the derivatives, the initial state, and the function that lists its learned rows."""
    zeros = [zero] * cue_count
    if model == "pearce_hall":
        state = [zeros, zeros, zeros, [zero + p["naive"]] * cue_count], zeros
        return _derive_pearce_hall, state, lambda state: jax.tree.leaves(state[0])
    if model == "td_microstimulus":
        units = jnp.zeros(((cue_count + 1) * ELEMENT_COUNT, len(zero)))
        state = units, units, units, zero
        return _derive_td, state, lambda s: s[0].reshape(-1, ELEMENT_COUNT, len(zero)).sum(1)
    return partial(_derive_adaptive_unit, model == "hebb"), (zeros, zeros, zero), lambda s: s[0]


@partial(jax.jit, static_argnums=(0, 1, 2, 3))
def _simulate(model, constants, lengths, step_counts, levels, points):
    p, zero = {**dict(constants), **points}, jnp.zeros(len(next(iter(points.values()))))
    derive, state, list_learned = _prepare_model(model, p, levels.shape[2] - 1, zero)

    def simulate_trial(carry, trial_levels):
        (state, since_onset, previous_level), measures = carry, []
        for level, length, count in zip(trial_levels, lengths, step_counts, strict=True):
            since_onset = jnp.where(level > previous_level, 0.0, since_onset)
            state, *measured = integrate_segment(
                partial(derive, p, level, since_onset), state, length, count
            )
            since_onset, previous_level, measures = (
                since_onset + length,
                level,
                measures or measured,
            )
        return (state, since_onset, previous_level), jnp.stack([*measures, *list_learned(state)])

    off = jnp.zeros(levels.shape[2])
    rows = jax.lax.scan(simulate_trial, (state, off + NO_ONSET_TIME, off), levels)[1]
    return rows.transpose(2, 0, 1)


def simulate(model, constants, levels, lengths, points, step):
    """`step` is the longest step. `constants` are the parameters that `points` does not vary."""
    step_counts = tuple(math.ceil(length / step - 1e-9) for length in lengths)
    return np.asarray(_simulate(model, (*constants.items(),), lengths, step_counts, levels, points))

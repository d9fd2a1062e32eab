"""The blocking experiment in Numba: RK4 on scalars, with `prange` over the simulations."""

import numba
import numpy as np

from .blocking import DURATION, TRIALS, stack_parameters


def simulate(rule, params, steps):
    return _simulate(rule == "hebb", stack_parameters(params), TRIALS, steps)


@numba.njit(fastmath=True, inline="always")
def _compute_derivatives(state, inputs, parameters, is_hebb, is_measured):
    xa, xb, va, vb, y = state
    a, b, z = inputs
    alpha, beta, gamma, lam, theta, k1, k2, k3, k4, p, half_p = parameters
    prediction, response = va * xa + vb * xb, 0.0
    if is_hebb or is_measured:
        excitation = max(y, 0.0) ** p
        response = excitation / (excitation + half_p)
    teacher = response if is_hebb else lam * z - prediction
    return (
        -alpha * xa + k1 * (k2 - xa) * a,
        -alpha * xb + k1 * (k2 - xb) * b,
        -gamma * va + theta * xa * teacher,
        -gamma * vb + theta * xb * teacher,
        -beta * y + k3 * (k4 - y) * (prediction + lam * z),
    ), response


@numba.njit(fastmath=True, inline="always")
def _add_scaled(s, h, k):
    return s[0] + h * k[0], s[1] + h * k[1], s[2] + h * k[2], s[3] + h * k[3], s[4] + h * k[4]


@numba.njit(fastmath=True)
def _integrate_segment(state, inputs, parameters, is_hebb, is_measured, steps):
    h, peak, area = DURATION / steps, 0.0, 0.0
    for _ in range(steps):
        k1, r1 = _compute_derivatives(state, inputs, parameters, is_hebb, is_measured)
        k2, r2 = _compute_derivatives(
            _add_scaled(state, h / 2, k1), inputs, parameters, is_hebb, is_measured
        )
        k3, r3 = _compute_derivatives(
            _add_scaled(state, h / 2, k2), inputs, parameters, is_hebb, is_measured
        )
        k4, r4 = _compute_derivatives(
            _add_scaled(state, h, k3), inputs, parameters, is_hebb, is_measured
        )
        state = _add_scaled(
            _add_scaled(_add_scaled(_add_scaled(state, h / 6, k1), h / 3, k2), h / 3, k3), h / 6, k4
        )
        peak, area = max(peak, r1), area + h / 6 * (r1 + 2 * r2 + 2 * r3 + r4)
    return (
        state,
        max(peak, _compute_derivatives(state, inputs, parameters, is_hebb, is_measured)[1]),
        area / DURATION,
    )


@numba.njit(fastmath=True, parallel=True)
def _simulate(is_hebb, rows, trials, steps):
    out = np.empty((len(rows), len(trials), 4))
    for run in numba.prange(len(rows)):
        r = rows[run]
        parameters = (r[0], r[1], r[2], r[3], r[4], r[5], r[6], r[7], r[8], r[9], r[10] ** r[9])
        state = (0.0, 0.0, 0.0, 0.0, 0.0)
        for k in range(len(trials)):
            inputs = (trials[k, 0], trials[k, 1], trials[k, 2])
            state, out[run, k, 0], out[run, k, 1] = _integrate_segment(
                state, inputs, parameters, is_hebb, True, steps
            )
            state = _integrate_segment(state, (0.0, 0.0, 0.0), parameters, is_hebb, False, steps)[0]
            out[run, k, 2], out[run, k, 3] = state[2], state[3]
    return out


#: For a single simulation, which threads would only delay.
simulate_serially = numba.njit(fastmath=True)(_simulate.py_func)

"""The blocking experiment with `solve_ivp`, one call for each stimulus and each ITI."""

import numpy as np
from scipy.integrate import solve_ivp

from .blocking import DURATION, TRIALS, stack_parameters


def simulate(rule, params, rtol, method="RK45"):
    return np.array(
        [
            _simulate_run(rule == "hebb", row.tolist(), rtol, method)
            for row in stack_parameters(params)
        ]
    )


def _simulate_run(is_hebb, row, rtol, method):
    alpha, beta, gamma, lam, theta, k1, k2, k3, k4, p, half = row
    half_p = half**p

    def compute_derivatives(t, state, a, b, z):
        xa, xb, va, vb, y, _ = state.tolist()
        prediction = va * xa + vb * xb
        excitation = max(y, 0.0) ** p
        response = excitation / (excitation + half_p)
        teacher = response if is_hebb else lam * z - prediction
        return (
            -alpha * xa + k1 * (k2 - xa) * a,
            -alpha * xb + k1 * (k2 - xb) * b,
            -gamma * va + theta * xa * teacher,
            -gamma * vb + theta * xb * teacher,
            -beta * y + k3 * (k4 - y) * (prediction + lam * z),
            response,
        )

    options = {"method": method, "rtol": rtol, "atol": rtol * 1e-3}
    state, rows = np.zeros(6), []
    for inputs in TRIALS.tolist():
        state[5] = 0
        states = solve_ivp(compute_derivatives, (0, DURATION), state, args=inputs, **options).y
        iti_solution = solve_ivp(
            compute_derivatives, (0, DURATION), states[:, -1], args=(0, 0, 0), **options
        )
        state = iti_solution.y[:, -1]
        peak_excitation = max(states[4].max(), 0) ** p
        rows.append(
            (
                peak_excitation / (peak_excitation + half_p),
                states[5, -1] / DURATION,
                state[2],
                state[3],
            )
        )
    return rows

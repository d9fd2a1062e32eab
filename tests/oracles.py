"""Reference solutions: a stored table, and the two basic rules implemented for SciPy."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp

DEFAULTS = {
    "alpha": 0.3,
    "beta": 0.3,
    "gamma": 1e-4,
    "lam": 0.1,
    "theta": 0.1,
    "k1": 0.1,
    "k2": 1.0,
    "k3": 0.5,
    "k4": 1.0,
    "p": 0.4,
    "A": 0.5,
}
BLOCKING = ["A+"] * 10 + ["AB+"] * 10 + ["B-", "A-"] * 2


def load_blocking_table(rule):
    """From SciPy's DOP853, confirmed with Radau to 1e-11."""
    table = pd.read_csv(Path(__file__).with_name("blocking.csv"))
    return table[table.model == rule].reset_index(drop=True)


def compute_scaled_error(actual, expected):
    actual, expected = np.asarray(actual, dtype=float), np.asarray(expected, dtype=float)
    return float((abs(actual - expected) / (1 + abs(expected))).max())


def solve(rule, trials, params=None, cs=20.0, us=None, iti=20.0, method="DOP853", atol=1e-18):
    """Trials such as "AB+" or "#A", with a US that ends with the CS."""
    parameters = {**DEFAULTS, **(params or {})}
    us = cs if us is None else us
    cues = sorted({letter for trial in trials for letter in trial if letter.isalpha()})
    cue_count = len(cues)

    def compute_response(y):
        excitation = np.maximum(y, 0) ** parameters["p"]
        return excitation / (excitation + parameters["A"] ** parameters["p"])

    def compute_derivatives(t, state, levels, z, learning):
        x, v, y = state[:cue_count], state[cue_count : 2 * cue_count], state[2 * cue_count]
        prediction, response = v @ x, compute_response(y)
        teacher = response if rule == "hebb" else parameters["lam"] * z - prediction
        dx = -parameters["alpha"] * x + parameters["k1"] * (parameters["k2"] - x) * levels
        dv = learning * (-parameters["gamma"] * v + parameters["theta"] * x * teacher)
        dy = -parameters["beta"] * y + parameters["k3"] * (parameters["k4"] - y) * (
            prediction + parameters["lam"] * z
        )
        return [*dx, *dv, dy, response]

    state, rows = np.zeros(2 * cue_count + 2), []
    for trial in trials:
        levels, z = np.array([cue in trial for cue in cues], dtype=float), trial.count("+")
        segments = [(cs - us, levels, 0)] * (us < cs) + [(us, levels, z), (iti, 0 * levels, 0)]
        row = {}
        for length, *inputs in segments:
            state[-1] = 0
            solution = solve_ivp(
                compute_derivatives,
                (0, length),
                state,
                method,
                args=(*inputs, "#" not in trial),
                rtol=1e-10,
                atol=atol,
                dense_output=not row,
            )
            assert solution.success
            state = solution.y[:, -1].copy()
            if not row:
                times = np.union1d(np.linspace(0, length, 2001), solution.t)
                response = compute_response(solution.sol(times)[2 * cue_count])
                row = {"response_peak": response.max(), "response_mean": state[-1] / length}
        rows.append(row | {f"v_{cue}": state[cue_count + k] for k, cue in enumerate(cues)})
    return pd.DataFrame(rows)

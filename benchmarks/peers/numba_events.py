"""Event files to trial measures: pandas reads them, and Numba runs RK4 with `prange` over subjects.

The model is `rescorla_wagner`. A trial is cue A or B, and the US ends with the cue.
"""

import numba
import numpy as np
import pandas as pd

SECONDS_PER_UNIT, US_DURATION, FINAL_ITI = 0.2, 2.5, 20.0
COLUMNS = ["value", "error", "expectation", "response_mean", "v_A", "v_B"]


def read_files(paths):
    return pd.concat([pd.read_csv(path, sep="\t") for path in paths], keys=range(len(paths)))


def simulate(paths, step):
    events = read_files(paths)
    types = events["trial_type"].to_numpy()
    is_us = types == "shock"
    cues = events[~is_us]
    bounds = cues.index.codes[0].searchsorted(np.arange(len(paths) + 1))
    onsets, durations = (cues[name].to_numpy() / SECONDS_PER_UNIT for name in ("onset", "duration"))
    is_a, is_reinforced = types[~is_us] == "CSplus", np.append(is_us[1:], False)[~is_us]
    values = _simulate(bounds, onsets, durations, is_a, is_reinforced, step)
    return pd.DataFrame(values, columns=COLUMNS)


@numba.njit(fastmath=True, inline="always")
def _compute_derivatives(state, a, b, z, is_measured):
    xa, xb, va, vb, y, _, _ = state
    prediction, response = va * xa + vb * xb, 0.0
    if is_measured:
        excitation = max(y, 0.0) ** 0.4
        response = excitation / (excitation + 0.5**0.4)
    error = 0.1 * z - prediction
    return (
        -0.3 * xa + 0.1 * (1 - xa) * a,
        -0.3 * xb + 0.1 * (1 - xb) * b,
        -1e-4 * va + 0.1 * xa * error,
        -1e-4 * vb + 0.1 * xb * error,
        -0.3 * y + 0.5 * (1 - y) * (prediction + 0.1 * z),
        prediction,
        response,
    )


@numba.njit(fastmath=True, inline="always")
def _add_scaled(s, h, k):
    first = s[0] + h * k[0], s[1] + h * k[1], s[2] + h * k[2], s[3] + h * k[3]
    return (*first, s[4] + h * k[4], s[5] + h * k[5], s[6] + h * k[6])


@numba.njit(fastmath=True)
def _integrate_segment(state, a, b, z, is_measured, length, step):
    """The last two variables are the integrals of the prediction and of the response."""
    state, step_count = (*state[:5], 0.0, 0.0), int(np.ceil(length / step - 1e-9))
    h = length / max(step_count, 1)
    for _ in range(step_count):
        k1 = _compute_derivatives(state, a, b, z, is_measured)
        k2 = _compute_derivatives(_add_scaled(state, h / 2, k1), a, b, z, is_measured)
        k3 = _compute_derivatives(_add_scaled(state, h / 2, k2), a, b, z, is_measured)
        k4 = _compute_derivatives(_add_scaled(state, h, k3), a, b, z, is_measured)
        slope = _add_scaled(_add_scaled(_add_scaled(k1, 2, k2), 2, k3), 1, k4)
        state = _add_scaled(state, h / 6, slope)
    return state


@numba.njit(fastmath=True, parallel=True)
def _simulate(bounds, onsets, durations, is_a, is_reinforced, step):
    values = np.full((len(onsets), 6), np.nan)
    for subject in numba.prange(len(bounds) - 1):
        first, end = bounds[subject], bounds[subject + 1]
        window = durations[first:end][is_reinforced[first:end]].min() - US_DURATION
        state = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
        for k in range(first, end):
            a, b, z = 1.0 * is_a[k], 1.0 - is_a[k], 1.0 * is_reinforced[k]
            state = _integrate_segment(state, a, b, 0.0, True, window, step)
            values[k, 0] = state[0] * state[2] + state[1] * state[3]
            values[k, 2], values[k, 3] = state[5] / window, state[6] / window
            delay = durations[k] - US_DURATION - window
            state = _integrate_segment(state, a, b, 0.0, False, delay, step)
            state = _integrate_segment(state, a, b, z, False, US_DURATION, step)
            if z:
                values[k, 1] = 0.1 * US_DURATION - state[5]
            iti = onsets[k + 1] - onsets[k] - durations[k] if k + 1 < end else FINAL_ITI
            state = _integrate_segment(state, 0.0, 0.0, 0.0, False, iti, step)
            values[k, 4], values[k, 5] = state[2], state[3]
    return values

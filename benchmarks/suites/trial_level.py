"""Sweeps of trial-level models: 10,000 parameter sets over 200 trials."""

from functools import partial

import numpy as np
import pandas as pd

import brian_conn as bc

from ..harness import compare_times, time_call
from ..peers import jax_trial_level

LABELS = ["A+", "AB+", "B-", "AB-"] * 50
CUES = np.array([[cue in label for cue in "AB"] for label in LABELS], dtype=float)
OUTCOMES = np.array(["+" in label for label in LABELS], dtype=float)
SWEEPS = {
    "rescorla_wagner_1972": {
        "alpha": np.linspace(0.05, 0.9, 100),
        "beta_on": np.linspace(0.05, 0.9, 100),
    },
    "kalman": {
        "noise_variance": np.geomspace(0.1, 10, 100),
        "diffusion_variance": np.geomspace(0.001, 0.5, 100),
    },
}


def _simulate_peer(model, points):
    arrays = getattr(jax_trial_level, f"simulate_{model}")(CUES, OUTCOMES, **points)
    return [np.asarray(array).ravel() for array in arrays]


def _build_peer_table(model, points):
    """Return the columns of `Result.trials`. Both sides also keep kalman's covariances by trial."""
    predictions, weights_a, weights_b, *_ = _simulate_peer(model, points)
    row_count, point_count = len(predictions), len(predictions) // len(LABELS)
    types = pd.Categorical(LABELS)

    def make_constant_column(label):
        return pd.Categorical.from_codes(np.zeros(row_count, np.int8), [label], validate=False)

    columns = {
        **{name: values.repeat(len(LABELS)) for name, values in points.items()},
        "group": make_constant_column("Group 1"),
        "subject": np.zeros(row_count, int),
        "phase": make_constant_column("Training"),
        "trial": np.tile(np.arange(1, len(LABELS) + 1), point_count),
        "type": pd.Categorical.from_codes(
            np.tile(types.codes, point_count), types.categories, validate=False
        ),
        "response_peak": predictions.copy(),
        "response_mean": predictions,
        "peak_time": np.zeros(row_count),
        "v_A": weights_a,
        "v_B": weights_b,
        "diverged": (~np.isfinite(predictions[len(LABELS) - 1 :: len(LABELS)])).repeat(len(LABELS)),
    }
    return pd.DataFrame(columns, copy=False)


def _check_tables_agree(actual, expected):
    assert list(actual) == list(expected)
    for name in actual.select_dtypes("number"):
        assert abs(actual[name] - expected[name]).max(skipna=False) < 1e-10, name


def _measure_sweep(model, sweep):
    axes = np.meshgrid(*sweep.values(), indexing="ij")
    points = {name: axis.ravel() for name, axis in zip(sweep, axes, strict=True)}
    protocol = bc.Protocol("50A+/50AB+/50B-/50AB-")
    ours = partial(bc.simulate, model, protocol, sweep=sweep)
    peer = partial(_build_peer_table, model, points)
    _check_tables_agree(ours().trials, peer())
    case = f"10,000 points by 200 trials, {model}, up to the DataFrame"
    yield compare_times(case, time_call(lambda: ours().trials), {"JAX": time_call(peer)})
    peer_time = time_call(partial(_simulate_peer, model, points))
    yield compare_times("The same, up to the arrays", time_call(ours), {"JAX": peer_time})


def run_suite():
    for model, sweep in SWEEPS.items():
        yield from _measure_sweep(model, sweep)

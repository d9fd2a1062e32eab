"""Sweeps over random parameter sets on a design with three cues, against JAX."""

from bisect import bisect_left
from functools import partial

import numpy as np
import pandas as pd

import brian_conn as bc

from ..harness import compare_times, time_call
from ..peers import jax_sweeps

LABELS = ["A+", "C-"] * 6 + ["AB+", "BC-"] * 6 + ["A-", "B-", "C-"] * 2
_TRACE_RANGES = {"alpha": (0.1, 0.6), "k1": (0.05, 0.2)}
#: The number of parameter sets, and the ranges that they are drawn from.
SWEEPS = {
    "rescorla_wagner": (10_000, {"theta": (0.02, 0.3), **_TRACE_RANGES}),
    "hebb": (10_000, {"theta": (0.02, 0.3), **_TRACE_RANGES}),
    "pearce_hall": (1000, {"theta": (0.01, 0.1), "eta": (0.01, 0.1), "alpha": (0.05, 0.2)}),
    "td_microstimulus": (256, {"theta": (0.01, 0.1), "tau_trace": (5, 50), "sigma": (0.06, 0.12)}),
}
STEPS = np.geomspace(4, 0.03, 52)
CHECKED_POINT_COUNT = 200


def draw_points(model, seed=0):
    generator, (count, ranges) = np.random.default_rng(seed), SWEEPS[model]
    return pd.DataFrame({name: generator.uniform(*ends, count) for name, ends in ranges.items()})


def _build_design(timing):
    """Return the peer's levels and segment lengths. The US ends with the cues."""
    delay = timing["cs_duration"] - timing["us_duration"]
    lengths = (delay,) * bool(delay) + (timing["us_duration"], timing["iti"])
    levels = np.zeros((len(LABELS), len(lengths), 4))
    levels[:, :-1, :3] = [[[cue in label for cue in "ABC"]] for label in LABELS]
    levels[:, -2, 3] = ["+" in label for label in LABELS]
    return levels, lengths


def _compute_error(actual, expected):
    return (abs(actual - expected) / (1 + abs(expected))).to_numpy().max()


def _measure_sweep(name):
    model, points = bc.load_model(name), draw_points(name)
    ours = partial(bc.simulate, model, bc.Protocol(LABELS, **model.timing), progress=False)
    sample = points[:CHECKED_POINT_COUNT]
    expected = ours(sweep=sample, tolerance=1e-10).trials
    learned = [
        c for variable in model.system.learned for c in expected if c.startswith(f"{variable}_")
    ]
    solve = partial(jax_sweeps.simulate, name, model.parameters, *_build_design(model.timing))

    def run_peer(points, step):
        values = solve({name: points[name].to_numpy() for name in points}, step)
        table = pd.DataFrame(
            values.reshape(-1, values.shape[2]),
            columns=["response_peak", "response_mean", *learned],
            copy=False,
        )
        return table.assign(
            **{name: points[name].to_numpy().repeat(len(LABELS)) for name in points},
            trial=np.tile(np.arange(1, len(LABELS) + 1), len(points)),
        )

    def is_accurate(trials):
        return _compute_error(trials[learned][: len(expected)], expected[learned]) < 1e-5

    assert is_accurate(ours(sweep=points).trials)
    step = STEPS[bisect_left(STEPS, True, key=lambda step: is_accurate(run_peer(sample, step)))]
    return compare_times(
        f"{len(points):,} random sets, {name} (peer's step {step:.2g})",
        time_call(lambda: ours(sweep=points).trials),
        {"JAX": time_call(partial(run_peer, points, step))},
    )


def run_suite():
    yield from map(_measure_sweep, SWEEPS)

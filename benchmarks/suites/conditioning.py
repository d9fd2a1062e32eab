"""The blocking experiment: one run, a sweep, long ITIs, and the first result on a new machine."""

import os
import subprocess
import sys
import tempfile
from functools import partial

import numpy as np
import pandas as pd

import brian_conn as bc

from ..harness import Row, compare_times, format_seconds, time_call
from ..peers import brian_standalone, diffrax_adaptive, jax_rk4, numba_rk4, scipy_ivp
from ..peers.blocking import COLUMNS, TRIALS, find_coarsest_setting, is_accurate

RULES = ("rescorla_wagner", "hebb")
RTOLS = [digit * 10.0**-power for power in range(3, 11) for digit in (3, 1)]
PLAIN_BRIAN_STEPS = 200
FIRST_RESULT_SCRIPT = """
import time
start = time.perf_counter()
import brian_conn as bc
bc.simulate("rescorla_wagner", "blocking").trials
print(time.perf_counter() - start)
"""


def _make_grid(side):
    """Return a `side` by `side` grid as a sweep, and as flat arrays for the peers."""
    sweep = {"theta": np.linspace(0.02, 0.3, side), "alpha": np.linspace(0.1, 0.5, side)}
    points = (axis.ravel() for axis in np.meshgrid(*sweep.values(), indexing="ij"))
    return sweep, dict(zip(sweep, points, strict=True))


def _get_outputs(result):
    return result.trials[COLUMNS].to_numpy().reshape(-1, len(TRIALS), len(COLUMNS))


def _tabulate(peer, *arguments):
    return pd.DataFrame(peer(*arguments).reshape(-1, len(COLUMNS)), columns=COLUMNS, copy=False)


def _prepare_call(rule, protocol, **options):
    """Return our call, checked for accuracy, and the outputs at a tight tolerance."""
    ours = partial(bc.simulate, rule, protocol, **options)
    expected = _get_outputs(ours(tolerance=1e-10))
    assert is_accurate(_get_outputs(ours()), expected)
    return ours, expected


def _measure_single_run(rule):
    ours, expected = _prepare_call(rule, "blocking")
    times = {}
    for method in ("RK45", "DOP853", "LSODA"):
        peer = partial(scipy_ivp.simulate, rule, {}, method=method)
        rtol = find_coarsest_setting(peer, expected, RTOLS)
        times[method] = time_call(partial(_tabulate, peer, rtol), budget=0.5)
    case = f"One experiment up to `.trials`, {rule}, against solve_ivp"
    yield compare_times(case, time_call(lambda: ours().trials), times)


def _measure_sweep(rule):
    sweep, points = _make_grid(100)
    ours, expected = _prepare_call(rule, "blocking", sweep=sweep)
    sample = {name: values[::33] for name, values in points.items()}
    steps = find_coarsest_setting(partial(numba_rk4.simulate, rule, sample), expected[::33])
    times = {}
    for name, peer in (("Numba", numba_rk4), ("JAX", jax_rk4)):
        assert is_accurate(peer.simulate(rule, points, steps)[::33], expected[::33])
        times[name] = time_call(partial(_tabulate, peer.simulate, rule, points, steps))
    our_time = time_call(lambda: ours().trials)
    yield compare_times(f"10,000 points, {rule} (peers' step {20 / steps:.2g})", our_time, times)
    if rule == "rescorla_wagner":
        actual, run_time = brian_standalone.time_simulation(points, PLAIN_BRIAN_STEPS)
        error = abs(actual - expected)[..., 2:].max()
        assert error < 0.02
        case = f"The same, against plain Brian2 (step 0.1, weights off by {error:.0e})"
        yield compare_times(case, our_time, {"standalone binary": run_time})


def _measure_long_itis(side):
    rule, iti = "rescorla_wagner", 2000.0
    sweep, points = _make_grid(side)
    ours, expected = _prepare_call(
        rule, bc.load_protocol("blocking").replace(iti=iti), sweep=sweep, record=False
    )
    times = {}
    for solver in diffrax_adaptive.SOLVERS:
        peer = partial(diffrax_adaptive.simulate, rule, points, iti, solver)
        times[solver] = time_call(
            partial(peer, find_coarsest_setting(peer, expected, RTOLS)), warm_up=False
        )
    case = f"ITIs of 2,000, {side**2} point{'s' * (side > 1)}, against diffrax"
    return compare_times(case, time_call(ours), times)


def _measure_first_result():
    with tempfile.TemporaryDirectory() as cache:
        environment = {**os.environ, "CYTHON_CACHE_DIR": cache}
        cold, warm = (
            float(
                subprocess.check_output(
                    [sys.executable, "-c", FIRST_RESULT_SCRIPT], env=environment
                )
            )
            for _ in range(2)
        )
    detail = f"import, compile and run; {format_seconds(warm)} once cached"
    return Row("The first result on a new machine", detail, cold, "s")


def run_suite():
    yield _measure_first_result()
    for rule in RULES:
        yield from _measure_single_run(rule)
    for rule in RULES:
        yield from _measure_sweep(rule)
    for side in (1, 10):
        yield _measure_long_itis(side)

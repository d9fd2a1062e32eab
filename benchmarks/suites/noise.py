"""A sweep of a model with noise, against Euler-Maruyama in JAX at the same step."""

import numpy as np
import pandas as pd

import brian_conn as bc

from ..harness import compare_times, time_call
from ..peers import jax_euler_maruyama
from ..peers.blocking import COLUMNS, DURATION, TRIALS

SIGMA, STEPS, POINT_COUNT = 0.01, 100, 5000


def run_suite():
    model = bc.load_model("rescorla_wagner").replace(
        sensory="dx/dt = (-alpha*x + k1*(k2 - x)*cs)/time_unit + sigma*xi/sqrt(time_unit) : 1",
        parameters={"sigma": SIGMA},
    )
    # As subjects, the points have independent noise, as in the peer.
    points = pd.DataFrame({"theta": np.random.default_rng(0).uniform(0.02, 0.3, POINT_COUNT)})

    def run_ours():
        return bc.simulate(model, "blocking", subject_params=points, dt=DURATION / STEPS).trials

    def run_peer():
        outputs = jax_euler_maruyama.simulate(dict(points), SIGMA, STEPS)
        return pd.DataFrame(outputs.reshape(-1, len(COLUMNS)), columns=COLUMNS)

    weights = [run()["v_A"].to_numpy().reshape(-1, len(TRIALS)) for run in (run_ours, run_peer)]
    for statistic in (np.mean, np.std):
        assert np.allclose(*(statistic(values, axis=0) for values in weights), atol=2e-3)
    case = f"{POINT_COUNT:,} noisy parameter sets, step {DURATION / STEPS:g}"
    yield compare_times(case, time_call(run_ours), {"JAX": time_call(run_peer, warm_up=False)})

"""Seeded random protocols and parameters."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import brian_conn as bc
from tests.oracles import DEFAULTS, compute_scaled_error

TRIALS = ["A+", "B-", "AB+", "AC-", "C++", "A>+", "B>A+", "+>C", "1+", "1-", "#A", "#BC"]
MEASURES = ["response_peak", "response_mean"]


def draw_case(seed):
    generator = np.random.default_rng(seed)

    def draw_phase():
        notation = "!" + "/".join(generator.choice(TRIALS, 2, replace=False))
        params = [{}, {"theta[A]": 0.5}, {"beta": 0.2, "alpha": 0.4}][generator.integers(3)]
        return bc.Phase(notation, context=str(generator.choice(["", "K"])), params=params)

    groups = {name: [bc.Phase("ABC+"), draw_phase(), draw_phase()] for name in ("One", "Two")}
    settings = {
        "cs_duration": 5,
        "us_duration": float(generator.choice([2.5, 5, 7])),
        "gap": float(generator.choice([0, 1.5])),
        "iti": (2, 6),
        "configural": bool(generator.integers(2)),
    }
    params = {
        n: DEFAULTS[n] * generator.uniform(0.5, 1.5) for n in ("alpha", "beta", "theta", "lam")
    }
    return ["hebb", "rescorla_wagner"][seed % 2], groups, settings, params


@pytest.mark.parametrize("seed", range(4))
def test_fused_and_network_engines_agree(seed):
    model, groups, settings, params = draw_case(seed)
    fused, network = (
        bc.simulate(model, bc.Protocol(groups, **settings), params, subjects=2, seed=seed, engine=e)
        for e in ("fused", "network")
    )
    columns = [*MEASURES, *fused.trials.filter(like="v_")]
    assert list(fused.trials.type) == list(network.trials.type)
    assert compute_scaled_error(network.trials[columns], fused.trials[columns]) < 1e-3


@pytest.mark.parametrize("seed", range(10))
def test_results_are_invariant_to_group_order(seed):
    model, groups, settings, params = draw_case(seed)
    forward, backward = (
        bc.simulate(model, bc.Protocol(design, **settings), params, subjects=4, seed=seed)
        .trials.astype({"group": str, "type": str})
        .sort_values(["group", "subject", "trial"], ignore_index=True)
        for design in (groups, dict(reversed(groups.items())))
    )
    pd.testing.assert_frame_equal(forward, backward, rtol=1e-9)


@pytest.mark.parametrize(
    "name", ["Z", "ton é", "x;import os", '"; abort', "$x^{$", "=1*2", "..\\x"]
)
def test_results_are_invariant_to_cue_name(name):
    def simulate_with_cue(cue):
        protocol = bc.Protocol([f"!3({cue})+/3({cue})B-/3B>+"], iti=(5, 20))
        trials = bc.simulate("hebb", protocol, {f"theta[{cue}]": 0.3}, subjects=2, seed=0).trials
        return trials[[*MEASURES, f"v_{cue}", "v_B"]]

    assert_allclose(simulate_with_cue(name), simulate_with_cue("A"), rtol=1e-9)

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import brian_conn as bc
from brian_conn.engines.fused import engine, kernel
from brian_conn.engines.fused.inactive_cues import analyze_inactive_cues
from tests.oracles import compute_scaled_error, solve

FUNCTIONS = {
    "exp(u*100)": lambda u: np.exp(u * 100),
    "log(u)": np.log,
    "log10(u)": np.log10,
    "log1p(u)": np.log1p,
    "expm1(u)": np.expm1,
    "exprel(u)": special.exprel,
    "sqrt(u)": np.sqrt,
    "tanh(u*9) + sinh(u) + cosh(u)": lambda u: np.tanh(u * 9) + np.sinh(u) + np.cosh(u),
    "sin(u) + cos(u*pi) + tan(u)": lambda u: np.sin(u) + np.cos(u * np.pi) + np.tan(u),
    "arcsin(u) + 2*arccos(u) + arctan(u)": lambda u: np.arcsin(u) + 2 * np.arccos(u) + np.arctan(u),
    "floor(u) + 3*ceil(u) + 7*int(u)": lambda u: np.floor(u) + 3 * np.ceil(u) + 7 * np.trunc(u),
    "abs(u) + sign(u) + clip(u, -1, 0.5)": lambda u: abs(u) + np.sign(u) + np.clip(u, -1, 0.5),
    "u**0.4": lambda u: u**0.4,
    "u**three + u**zero + u**2": lambda u: u**3 + 1 + u**2,
    "u**-3 + u**-three": lambda u: 2 / u**3,
    "2**u + 1/2": lambda u: 2**u + 0.5,
    "u % 0.75 + u // 0.75": lambda u: u % 0.75 + u // 0.75,
    "int(u > 1 or not (u >= -1 and u != 0))": lambda u: (abs(u) > 1) | (u == 0),
    "u*mV/volt": lambda u: u / 1000,
}


def test_functions_agree_with_numpy(lane_count):
    lines = [f"f{k} = {code} : 1" for k, code in enumerate(FUNCTIONS)]
    model = bc.Model(
        adaptive="\n".join(["response = 0 : 1", *lines]), parameters={"u": 0, "three": 3, "zero": 0}
    )
    u = np.array([0, 1e-30, 1e-9, -1e-9, 1e-4, 0.019, *np.linspace(-2.9, 2.9, 40)])
    names = [f"f{k}" for k in range(len(FUNCTIONS))]
    data = bc.simulate(model, bc.Protocol("A+"), sweep={"u": u}, record=names, record_dt=40).data
    with np.errstate(all="ignore"):
        for name, (code, expected) in zip(names, FUNCTIONS.items(), strict=True):
            assert_allclose(
                data[name].isel(time=0).squeeze(), expected(u), rtol=1e-10, err_msg=code
            )


def test_a_new_protocol_cue_count_or_value_needs_no_compile(monkeypatch):
    bc.simulate("rescorla_wagner", "blocking", subjects=8)
    monkeypatch.setattr(kernel, "compile_extension", None)
    model = bc.load_model("rescorla_wagner").replace(parameters={"theta": 0.3}, elements=4)
    result = bc.simulate(model, bc.Protocol("!3ABC+/3D-", time_unit="1 s"), subjects=12)
    assert len(result.trials) == 72


def test_few_long_runs_split_over_threads_give_the_same_result():
    protocol, sweep = bc.Protocol("100A+"), {"theta": np.linspace(0.1, 1, 30)}
    one, two = (bc.simulate("hebb", protocol, sweep=sweep, threads=n).trials for n in (1, 2))
    assert_allclose(two.v_A, one.v_A, rtol=1e-9)


def test_large_sweep_is_bitwise_independent_of_threads():
    protocol, sweep = bc.Protocol("!10A+/10AB-", iti=(5, 30)), {"theta": np.linspace(0.1, 1, 50)}
    one, three = (
        bc.simulate("hebb", protocol, sweep=sweep, subjects=5, seed=1, threads=threads).trials
        for threads in (1, 3)
    )
    assert_array_equal(one.v_B, three.v_B)


@pytest.mark.parametrize("rule", ["rescorla_wagner", "hebb"])
def test_inactive_cues_decay_and_reactivate(rule, lane_count):
    trials = [f"{cue}+" for cue in "ABCDEFGHIJK"] + ["#A", "AK-", "B+"]
    params = {"gamma": 0.002}
    result = bc.simulate(rule, bc.Protocol(trials), params, subjects=3, record=False)
    expected = solve(rule, trials, params).filter(like="v_")
    assert compute_scaled_error(result.trials.tail(len(trials))[expected.columns], expected) < 1e-5


@pytest.mark.parametrize(
    ("derivative", "term", "is_skipped"),
    [
        ("x*z - gamma*v", "v*x", True),
        ("x*z", "v*x", True),
        ("x*z - v**2", "v*x", False),
        ("x*z - v*z", "v*x", False),
        ("z", "v*x", False),
        ("int(log(x) > -3)", "v*x", False),
        ("x*z + gamma*(1 - v)", "v*x", False),
        ("x*z", "v", False),
        ("x*z - v*int(since_onset < 5)", "v*x", False),
    ],
)
def test_cue_is_skipped_only_if_that_is_exact(derivative, term, is_skipped):
    synapses = f"dv/dt = ({derivative})/time_unit : 1\nprediction_post = {term} : 1 (summed)"
    model = bc.load_model("hebb").replace(synapses=synapses)
    assert (analyze_inactive_cues(model.system) is not None) == is_skipped


@pytest.mark.parametrize("lanes", [kernel.NARROW, kernel.WIDE])
def test_lanes_match_a_single_run_in_a_model_with_elements(lanes, monkeypatch):
    protocol = bc.Protocol("5A+/5AB-", us_duration=1, iti=50)
    single = bc.simulate("td_microstimulus", protocol)
    monkeypatch.setattr(engine, "_choose_lane_count", lambda *_: lanes)
    batched = bc.simulate("td_microstimulus", protocol, subjects=9)
    assert_allclose(batched.data.v_end[:, -1], single.data.v_end[:, 0], rtol=1e-8, atol=1e-12)


def test_reordered_sweep_points_keep_their_results():
    generator = np.random.default_rng(0)
    points = pd.DataFrame({name: generator.uniform(0.05, 0.5, 300) for name in ("alpha", "theta")})
    protocol = bc.Protocol({"G": "!2A+/2AB-", "H": "3B+"}, iti=(5, 30))
    options = {"subjects": 2, "seed": 0, "record": False}
    swept = bc.simulate("rescorla_wagner", protocol, sweep=points, **options).data.v_end
    for index in (0, 137, 299):
        single = bc.simulate("rescorla_wagner", protocol, dict(points.iloc[index]), **options)
        assert_allclose(swept[index], single.data.v_end, atol=1e-9)

"""The fused engine's promise: weights within 1e-5 and responses within 1e-3."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import brian_conn as bc
from tests.oracles import DEFAULTS, compute_scaled_error, load_blocking_table, solve

RULES = ["rescorla_wagner", "hebb"]
RESPONSES = ["response_peak", "response_mean"]
SHORT = ["A+"] * 3 + ["AB+"] * 3 + ["B-", "A-"]
FAST = {name: 100 * DEFAULTS[name] for name in ("alpha", "beta", "gamma", "theta", "k1", "k3")}
CASES = {
    "rates times 100": (["A+", "AB+", "B-"], FAST, {}),
    "rates over 100": (SHORT, {name: value / 1e4 for name, value in FAST.items()}, {}),
    "long ITI": (["A+", "AB+", "B-"], {}, {"iti": 10_000}),
    "no ITI": (SHORT, {}, {"iti": 0}),
    "odd edges": (SHORT, {}, {"cs": 7.3137, "us": np.pi, "iti": 11.0101}),
    "brief US": (SHORT, {"lam": 10}, {"us": 0.01}),
    "inhibition": (["A+", "AX-"] * 5 + ["#X", "#AX"], {"theta": 1}, {}),
    "a new cue after a pause": (["A+", "B-", "B-"], {}, {"iti": 80}),
    "delay conditioning": (["A+"] * 4 + ["#A"], {"theta": 0.5}, {"us": 5, "iti": 40}),
    "flat response": (SHORT, {"p": 0.2}, {}),
    "steep response": (SHORT, {"p": 6, "A": 0.15}, {}),
    "faint trace": (SHORT, {"alpha": 1.7, "theta": 1, "k1": 0.018, "lam": 0.64}, {"us": 5}),
    "weak US": (SHORT, {"lam": 1e-6}, {}),
}


def assert_accurate(trials, expected, tolerance=1e-5):
    weights = [name for name in expected if name.startswith("v_")]
    assert compute_scaled_error(trials[weights], expected[weights]) < tolerance
    assert abs(trials[RESPONSES].to_numpy() - expected[RESPONSES]).max(axis=None) < 100 * tolerance


def build_protocol(trials, cs=20, us=None, iti=20):
    return bc.Protocol(trials, cs_duration=cs, us_duration=us, iti=iti)


@pytest.mark.parametrize("rule", RULES)
def test_blocking_matches_the_reference_table(rule):
    trials, expected = bc.simulate(rule, "blocking").trials, load_blocking_table(rule)
    assert_accurate(trials, expected)
    for column in ("phase", "trial", "type"):
        assert list(trials[column]) == list(expected[column])


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("case", CASES)
def test_results_match_scipy(rule, case):
    trials, params, timing = CASES[case]
    expected = solve(rule, trials, params, **timing)
    protocol = build_protocol(trials, **timing)
    for subjects in (1, 8):
        result = bc.simulate(rule, protocol, params, subjects=subjects, record=False)
        assert_accurate(result.trials.tail(len(trials)), expected)


@pytest.mark.parametrize("rule", RULES)
def test_random_sweep_matches_scipy(rule):
    import pandas as pd

    generator = np.random.default_rng(0)
    names = ["alpha", "beta", "theta", "k1", "k3", "lam"]
    points = pd.DataFrame({n: DEFAULTS[n] * 10 ** generator.uniform(-1, 1, 8) for n in names})
    trials = bc.simulate(rule, build_protocol(SHORT), sweep=points).trials
    for index, point in points.iterrows():
        point_trials = trials.iloc[index * len(SHORT) : (index + 1) * len(SHORT)]
        assert_accurate(point_trials, solve(rule, SHORT, dict(point)))


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("tolerance", [1e-3, 1e-7])
def test_error_follows_the_tolerance(rule, tolerance):
    trials = bc.simulate(rule, "blocking", tolerance=tolerance).trials
    assert_accurate(trials, load_blocking_table(rule), tolerance)


def test_errors_do_not_accumulate_over_thousands_of_trials():
    protocol = bc.Protocol("1000A+/1000AB-")
    for rule in RULES:
        default, tight = (bc.simulate(rule, protocol, tolerance=t).trials for t in (1e-5, 1e-10))
        assert_accurate(default, tight[[*RESPONSES, "v_A", "v_B"]])


def test_a_fixed_step_converges_at_fifth_order():
    """Without the US and with one cue, dv/dt = -theta*x**2*v has a closed form."""
    steps, params = [0.5, 0.25, 0.125], {"theta": 4, "gamma": 0}
    options = {"initial": {"v[A]": 1}, "record": "v", "record_dt": 4}
    runs = [
        bc.simulate("rescorla_wagner", build_protocol("A-"), params, dt=dt, **options)
        for dt in steps
    ]
    integral = (4 - 2 * (1 - np.exp(-1.6)) / 0.4 + (1 - np.exp(-3.2)) / 0.8) / 16
    errors = [abs(run.data.v.sel(time=4).item() - np.exp(-4 * integral)) for run in runs]
    assert np.polyfit(np.log(steps), np.log(errors), 1)[0] == pytest.approx(5, abs=0.4)


@pytest.mark.parametrize("rate", [-30, -0.3, -1e-9, 0, 0.2])
def test_linear_states_are_exact(rate, lane_count):
    """The rate reaches x through a subexpression, and may be zero or positive."""
    model = bc.Model(
        sensory="change = rate*x + cs : 1\ndx/dt = change/time_unit : 1",
        adaptive="response = 0 : 1",
        parameters={"rate": 0},
    )
    result = bc.simulate(model, bc.Protocol("A+"), {"rate": rate}, subjects=2, record_dt=0.7)
    time = result.data.time.values
    duration = np.minimum(time, 20)
    expected = duration * special.exprel(rate * duration) * np.exp(rate * (time - duration))
    assert_allclose(result.data.x.isel(subject=1).squeeze(), expected, rtol=1e-10, atol=1e-9)


def test_errors_of_many_small_changes_do_not_accumulate():
    """Each trial adds the integral of x**2, and nothing corrects an error."""
    synapses = "dv/dt = theta*x_pre**2/time_unit : 1\nprediction_post = v*x_pre : 1 (summed)"
    model = bc.load_model("rescorla_wagner").replace(synapses=synapses)
    trials = bc.simulate(model, bc.Protocol("2000A-", iti=200), {"theta": 4e-4}).trials
    rise = 20 - 2 * (1 - np.exp(-8)) / 0.4 + (1 - np.exp(-16)) / 0.8
    change = 4e-4 * (rise + (1 - np.exp(-8)) ** 2 / 0.6) / 16
    assert compute_scaled_error(trials.v_A, change * trials.trial) < 1e-5


def test_a_fixed_step_that_is_too_coarse_is_refused():
    with pytest.raises(bc.InputError, match="dt was too coarse"):
        bc.simulate("rescorla_wagner", "blocking", dt=10)


def test_the_peak_is_found_between_steps():
    model = bc.load_model("hebb").replace(
        adaptive="dy/dt = (z - y)/time_unit : 1\nresponse = y*(1 - y) : 1\nprediction : 1"
    )
    row = bc.simulate(model, bc.Protocol("A+")).trials.iloc[0]
    assert row.response_peak == pytest.approx(0.25, abs=1e-6)
    assert row.peak_time == pytest.approx(np.log(2), abs=5e-3)
    assert row.response_mean == pytest.approx(0.5 / 20, abs=1e-5)


def test_derivative_jumps_at_a_threshold():
    synapses = "dv/dt = int(x > 0.1)/time_unit : 1\nprediction_post = v*x : 1 (summed)"
    model = bc.load_model("hebb").replace(synapses=synapses)
    rises, falls = -np.log(0.6) / 0.4, 20 + np.log(2.5 * (1 - np.exp(-8))) / 0.3
    for subjects in (1, 8):
        weight = bc.simulate(model, bc.Protocol("A+"), subjects=subjects).trials.v_A
        assert compute_scaled_error(weight, falls - rises) < 1e-5


@pytest.mark.parametrize("iti", [120, 300])
def test_residual_activity_starts_learning_of_a_new_cue(iti):
    trials = ["A+", "B-", "B-"]
    expected = solve("hebb", trials, iti=iti, atol=1e-60)
    assert expected.v_B.iloc[-1] > 0.1
    assert_accurate(bc.simulate("hebb", build_protocol(trials, iti=iti)).trials, expected)


def test_tiny_weights_are_kept():
    """One shrinks a hundred-billionfold and comes back; the other is always tiny."""
    model = bc.Model(
        adaptive="response = 0 : 1",
        synapses="""
            dv/dt = 0.1*cs*v*(1 - v)*(2*z - 1)/time_unit : 1
            dtiny/dt = 0.01*cs*(1e-12*z - tiny)/time_unit : 1""",
        initial={"v": 0.5},
    )
    last = bc.simulate(model, bc.Protocol(["12A-", "12A+", "A-"])).trials.iloc[-1]
    assert last.v_A == pytest.approx(1 / (1 + np.exp(2)), abs=1e-5)
    assert last.tiny_A * 1e12 == pytest.approx((1 - np.exp(-2.4)) * np.exp(-0.2), abs=1e-5)

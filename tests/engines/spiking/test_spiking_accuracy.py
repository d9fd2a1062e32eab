"""The twins against the rate models, at full size and compiled."""

import numpy as np
import pytest

import brian_conn as bc

pytestmark = [
    pytest.mark.usefixtures("target"),
    pytest.mark.parametrize("target", ["cython"], indirect=True),
]

DESIGNS = {
    "blocking": "blocking",
    "extinction": bc.Protocol(["10A+", "10A-"]),
    "conditioned inhibition": bc.Protocol(["30A+/30AX-", "#A/#X/#AX"]),
}


def compute_errors(twin, rate):
    """Return the weight error relative to the largest weight, and the mean response error."""
    weights, responses = (
        abs(twin.data[n] - rate.data[n]).max() for n in ("v_end", "response_mean")
    )
    return float(weights / abs(rate.data.v_end).max()), float(responses)


def simulate_twin_and_rate_model(model, protocol, neurons=400, **options):
    options = {"seed": 1, "record": False, **options}
    twin = bc.simulate_spiking(model, protocol, neurons=neurons, **options)
    return twin, bc.simulate(model, protocol, **options)


@pytest.mark.parametrize("design", DESIGNS)
def test_rescorla_wagner_twin_matches_rate_model(design):
    twin, rate = simulate_twin_and_rate_model("rescorla_wagner", DESIGNS[design])
    weights, responses = compute_errors(twin, rate)
    assert weights < 0.01 and responses < 0.02
    assert list(twin.trials.columns) == list(rate.trials.columns)
    if design == "blocking":  # from SciPy's DOP853
        assert twin.trials.loc[19, ["v_A", "v_B"]].tolist() == pytest.approx(
            [0.30572, 0.05913], abs=0.005
        )
    if design == "conditioned inhibition":
        assert twin.trials.v_X.iloc[-1] < -0.1


def test_error_decreases_with_population_size():
    sizes = (8, 80, 800)
    errors = np.array(
        [
            compute_errors(
                *simulate_twin_and_rate_model("rescorla_wagner", "blocking", n, subjects=2)
            )
            for n in sizes
        ]
    )
    assert (np.diff(errors, axis=0) < 0).all()
    assert errors[-1, 0] < errors[0, 0] / 10  # what remains, under 0.1%, is the step's error


def test_hebb_twin_matches_rate_model_without_blocking():
    twin, rate = simulate_twin_and_rate_model("hebb", "blocking_control")
    assert compute_errors(twin, rate)[0] < 0.01
    v_b = twin.trials.query("phase == 'Compound'").groupby("group").v_B.last()
    assert v_b["Blocking"] > v_b["Control"] > 2


def test_hebb_twin_is_stable_with_large_weights():
    twin, rate = simulate_twin_and_rate_model("hebb", bc.Protocol("8A+"), params={"theta": 20})
    assert rate.trials.v_A.iloc[-1] > 300  # the output's rate is then 4 for each step
    weights, responses = compute_errors(twin, rate)
    assert weights < 0.02 and responses < 0.02


def test_twin_matches_rate_model_with_all_options():
    protocol = bc.Protocol(
        {
            "Drug": ["!4A++/4B>A+", bc.Phase("4A+", params={"theta[A]": 0, "lam": 0.3}), "2#A/B-"],
            "Short": ["3AB+", "", "#B"],
        },
        context="K",
        us_duration=10,
        iti=(10, 30),
    )
    twin, rate = simulate_twin_and_rate_model(
        "rescorla_wagner",
        protocol,
        params={"theta": 0.3, "k1[B]": 0.2, "gamma": 0.002},
        subject_params={"alpha": [0.2, 0.3]},
        initial={"v[B]": -0.05, "x[A]": 0.3, "y": 0.1},
        record=None,
    )
    weights, responses = compute_errors(twin, rate)
    assert weights < 0.02 and responses < 0.02
    assert twin.trials.type.equals(rate.trials.type)
    assert float(abs(twin.data.v - rate.data.v).max()) < 0.01
    for name in ("x", "response", "cs", "z"):
        assert float(abs(twin.data[name] - rate.data[name]).mean()) < 0.015


def test_weights_are_independent_of_time_unit_and_dt():
    protocol = bc.Protocol("4A+", time_unit="1 s")
    for options in ({}, {"dt": 0.02}):
        twin = bc.simulate_spiking("rescorla_wagner", protocol, seed=1, **options)
        assert twin.trials.v_A.iloc[-1] == pytest.approx(0.138778, rel=0.02)

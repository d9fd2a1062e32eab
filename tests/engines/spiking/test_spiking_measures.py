"""`Measure` on the spiking twin, against its own logs and the rate model."""

from functools import partial

import pytest
from numpy.testing import assert_allclose

import brian_conn as bc

PROTOCOL = bc.Protocol({"G": ["3A+"], "H": ["AB+", "B-"]}, iti=5)
MEASURES = {
    "mean": bc.Measure("response"),
    "weight": bc.Measure("v", window=(0, 25), statistic="last"),
    "highest": bc.Measure("v", window=(0, 25), statistic="max"),
    "trace": bc.Measure("x", window=(0, 20), bins=2),
    "us": bc.Measure("z", window=(-1, 9), align="us_onset", statistic="integral"),
    "level": bc.Measure("cs", window=(0, 25)),
}


def test_twin_measures_match_its_logs_and_the_rate_model():
    options = {"measures": MEASURES, "record": False, "seed": 1}
    result = bc.simulate_spiking("rescorla_wagner", PROTOCOL, neurons=200, **options)
    twin, rate = result.data, bc.simulate("rescorla_wagner", PROTOCOL, **options).data
    assert_allclose(twin["mean"], twin.response_mean, atol=1e-12)
    assert_allclose(twin.weight, twin.v_end, atol=1e-12)
    for name, tolerance in {"us": 1e-9, "level": 1e-9, "trace": 0.02, "highest": 0.02}.items():
        assert_allclose(twin[name], rate[name], atol=tolerance, err_msg=name)
    assert set(result.spikes.population) == {"output neurons"}


def test_twin_measures_sum_the_elements_of_a_cue():
    measures = {
        "error": bc.Measure("delta", window=(-2, 8), align="us_onset", bins=2),
        "trace": bc.Measure("eligibility", window=(0, 20), statistic="max"),
        "feature": bc.Measure("feature", window=(0, 20), statistic="integral"),
    }
    twin, rate = (
        simulate("td_microstimulus", bc.Protocol("2A+", iti=5), measures=measures, record=False)
        for simulate in (partial(bc.simulate_spiking, neurons=100, seed=1), bc.simulate)
    )
    for name in measures:
        expected = rate.data[name]
        assert_allclose(twin.data[name], expected, atol=0.1 * float(expected.max()), err_msg=name)


def test_twin_refuses_an_instantaneous_statistic_of_the_response():
    measures = {"m": bc.Measure("response", statistic="max")}
    with pytest.raises(bc.InputError, match="is a firing rate"):
        bc.simulate_spiking("rescorla_wagner", PROTOCOL, measures=measures)

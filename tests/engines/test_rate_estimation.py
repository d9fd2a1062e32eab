"""The estimated rate of linear models, whose eigenvalues are known."""

import pytest

import brian_conn as bc
from brian_conn.batch.plan import build_plan
from brian_conn.engines.rate_estimation import estimate_fastest_rate

SHUNTING = bc.Model(
    sensory="dx/dt = -(decay + 2*cs)*x/time_unit : 1",
    adaptive="dresponse/dt = -us_gain*z*response/time_unit : 1",
    parameters={"decay": 0.5, "us_gain": 0},
)


def estimate_rate(model, design, **options):
    batch = build_plan(model, bc.Protocol(design), **options).batch
    return estimate_fastest_rate(batch, batch.initial_state)


@pytest.mark.parametrize(
    ("design", "options", "expected"),
    [
        ("+", {}, 0.5),
        ("A+", {}, 2.5),
        (bc.Phase("+", context="K"), {}, 2.5),
        ("A-", {"params": {"us_gain": 7}}, 2.5),
        (["A-", "A++"], {"params": {"us_gain": 7}}, 14),
        (["A+", bc.Phase("B+", params={"decay[B]": 4})], {}, 6),
        ("A+", {"sweep": {"decay": [1, 9, 3]}}, 11),
    ],
    ids=["no cue", "cue", "context", "no US", "US level", "phase override", "sweep"],
)
def test_rate_equals_fastest_decay(design, options, expected):
    assert estimate_rate(SHUNTING, design, **options) == pytest.approx(expected)


def test_rate_of_undamped_oscillator_is_scaled_angular_frequency():
    model = bc.Model(
        adaptive="dresponse/dt = 2*speed/time_unit : 1\ndspeed/dt = 8*(z - response)/time_unit : 1"
    )
    assert estimate_rate(model, "A+") == pytest.approx(0.7 * (2 * 8) ** 0.5)

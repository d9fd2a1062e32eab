"""An expression either runs on Brian2 or raises InputError when the model is constructed."""

import math

import pytest

import brian_conn as bc
from brian_conn.batch.plan import build_plan


def make_model(sensory):
    synapses = "dv/dt = x/time_unit : 1 (clock-driven)"
    return bc.Model(sensory=sensory, adaptive="response = z : 1", synapses=synapses)


@pytest.mark.parametrize(
    ("sensory", "message"),
    [
        ("x = rand() - rand() : 1", r"calls rand\(\) 2 times"),
        ("dx/dt = poisson(1)*poisson(2)/time_unit : 1", r"calls poisson\(\) 2 times"),
        ("dx/dt = xi**2 : 1", "not linear"),
        ("dx/dt = xi*xi_1 : 1", "not linear"),
        ("dx/dt = abs(xi)/sqrt(time_unit) : 1", "not linear"),
        ("dx/dt = exp(xi*sqrt(time_unit))/time_unit : 1", "not linear"),
        ("dx/dt = 1/(xi*time_unit**1.5) : 1", "not linear"),
        ("dx/dt = sqrt(-1)/time_unit : 1", "no real value"),
        ("dx/dt = arcsin(2)/time_unit : 1", "no real value"),
        ("dx/dt = log(0)/time_unit : 1", "no real value"),
        ("dx/dt = x/(x - x)/time_unit : 1", "no real value"),
        ("q = cs - cs : 1\ndx/dt = 1/q/time_unit : 1", "at 'x'.*no real value"),
        ("x : 1\nx_cue : 1 (summed)", "needs its term"),
    ],
)
def test_expression_unsupported_by_brian2_raises_input_error(sensory, message):
    with pytest.raises(bc.InputError, match=message):
        make_model(sensory)


@pytest.mark.parametrize(
    "sensory",
    [
        "x = rand() - randn() : 1",
        "first = rand() : 1\nx = first - rand() : 1",
        "dx/dt = -(x + 1)*(cs/time_unit + 2*(xi - xi_2)/sqrt(time_unit)) : 1",
    ],
)
def test_separate_draws_and_linear_noise_are_accepted(sensory):
    assert make_model(sensory).system.is_stochastic


@pytest.mark.parametrize("engine", ["fused", "network"])
def test_numbers_and_booleans_convert_in_both_directions(engine):
    model = make_model(
        "always = True : boolean\nshown = cs : boolean\n"
        "x = int(True) + 2*int(cs and z) + 4*int(always) + 8*int(shown) + 16*int(not cs) : 1"
    )
    trial = bc.Trial([bc.Stimulus("A", 0, 1, 0.5), bc.Stimulus("US", 0, 1, 0.25)], iti=0)
    trials = bc.simulate(model, bc.Protocol([trial]), engine=engine, dt=0.1).trials
    assert trials.v_A[0] == pytest.approx(15)


@pytest.mark.parametrize(
    ("function", "expected"),
    [("expm1", math.e - 1), ("exprel", math.e - 1), ("log1p", math.log(2))],
)
def test_initial_value_evaluates_brian2_functions(function, expected):
    model = make_model("x : 1").replace(initial={"x": f"{function}(n_elements)"})
    assert build_plan(model, "blocking").batch.initial_state["x"][0, 0] == pytest.approx(expected)


def test_cue_sum_accepts_random_term():
    model = make_model("x : 1\nx_cue = rand() : 1 (summed)").replace(elements=4)
    trials = bc.simulate(model, bc.Protocol("A+", iti=0), engine="network", dt=0.1, seed=0).trials
    assert trials.v_A[0] == pytest.approx(4 * 4 * 0.5 * 20, rel=0.1)

"""Features far narrower than a step, against their areas and peaks in closed form."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import brian_conn as bc
from tests.oracles import compute_scaled_error

CS_DURATION = 100
PROTOCOL = bc.Protocol("A+", cs_duration=CS_DURATION)
#: A function of `u` with a peak of 1, and its integral over `u`.
PULSES = {
    "exp(-u**2)": np.sqrt(np.pi),
    "exp(-u**8)": 2 * special.gamma(9 / 8),
    "exp(-abs(u))": 2,
    "2**(-u*u)": np.sqrt(np.pi / np.log(2)),
    "(1 + u**2)**-3": 3 * np.pi / 8,
    "1/(1 + u**6)": 2 * np.pi / 3,
    "1/cosh(u)": np.pi,
    "(1/(1 + exp(-u - 1)) - 1/(1 + exp(1 - u)))/tanh(0.5)": 2 / np.tanh(0.5),
    "clip(u, 0, inf)*exp(1 - clip(u, 0, inf))": np.e,
    "int(u*u < 1)": 2,
    "int(floor(clip(u, -9, 9)) == 0)": 1,
    "clip(1 - u*u, 0, inf)": 4 / 3,
    "clip(1 - u**4, 0, 1)": 8 / 5,
    "clip(u, 0, 1) - clip(u - 2, 0, 1)": 2,
}
#: An argument with a derivative of 1, as time and as a state variable.
CLOCKS = {"time": "age = since_onset : 1", "state": "dage/dt = 1/time_unit : 1"}


@pytest.mark.parametrize("clock", CLOCKS)
@pytest.mark.parametrize("pulse", PULSES)
def test_pulse_has_its_area_and_peak(pulse, clock, lane_count):
    """One kernel holds all pulses. Only the one under test has an argument that changes."""
    names = [f"on{index}" for index in range(len(PULSES))]
    terms = [
        f"{name}*({code.replace('u', f'({name}*u)')})"
        for name, code in zip(names, PULSES, strict=True)
    ]
    model = bc.Model(
        sensory=f"{CLOCKS[clock]}\nu = (age - center)/width : 1\nx = {' + '.join(terms)} : 1",
        adaptive="response : 1",
        synapses="dv/dt = x/width/time_unit : 1\nresponse_post = x : 1 (summed)",
        parameters={"center": 0, "width": 1, **dict.fromkeys(names, 0)},
    )
    generator = np.random.default_rng(list(PULSES).index(pulse))
    widths = 10 ** generator.uniform(-2.5, 0, 40)
    sweep = pd.DataFrame({"center": generator.uniform(25, 75, 40), "width": widths})
    params = {names[list(PULSES).index(pulse)]: 1}
    trials = bc.simulate(model, PROTOCOL, params, sweep=sweep, record=False).trials
    assert compute_scaled_error(trials.v_A, PULSES[pulse]) < 1e-5
    assert abs(trials.response_peak - 1).max() < 1e-3
    assert abs(trials.response_mean - PULSES[pulse] * widths / CS_DURATION).max() < 1e-3


def build_integrator(derivative, **parameters):
    return bc.Model(
        adaptive="response = 0 : 1",
        sensory="dx/dt = (cs - x)/(5*time_unit) : 1\ndy/dt = (x - y)/(5*time_unit) : 1",
        synapses=f"dv/dt = ({derivative})/time_unit : 1",
        parameters=parameters,
    )


def test_errors_do_not_accumulate_over_thousands_of_jumps(lane_count):
    gate = "int(sin(2*pi*since_onset/0.1) > level)"
    model = build_integrator(f"cs*({gate} - duty)", level=0, duty=0.5)
    duty = np.array([0.002, 0.03, 0.3, 0.5])
    sweep = pd.DataFrame({"duty": duty, "level": np.cos(np.pi * duty)})
    assert abs(bc.simulate(model, PROTOCOL, sweep=sweep).trials.v_A).max() < 1e-5


def test_threshold_just_below_the_peak_of_a_state(lane_count):
    """After a brief cue, y is an alpha function, which Lambert's W inverts."""
    model = build_integrator("0.05*int(y > level)", level=0)
    fractions = np.array([0.9, 0.99, 0.995, 0.998])
    protocol = bc.Protocol("A+", cs_duration=1e-9, iti=50)
    sweep = {"level": fractions / np.e}
    trials = bc.simulate(model, protocol, sweep=sweep, initial={"x": 1}).trials
    branches = [special.lambertw(-fractions / np.e, branch).real for branch in (0, -1)]
    assert compute_scaled_error(trials.v_A, 0.05 * 5 * (branches[0] - branches[1])) < 1e-5


def test_sliding_mode_stays_on_its_threshold(lane_count):
    model = build_integrator("rate*int(v < 0.5) - 0.001", rate=0.02)
    trials = bc.simulate(
        model, bc.Protocol("AB+", cs_duration=10), sweep={"rate": [0.03, 0.1]}
    ).trials
    assert compute_scaled_error(trials[["v_A", "v_B"]], 0.5) < 1e-5


def test_decayed_trace_stays_positive(lane_count):
    model = build_integrator("0.001*int(x > 0)")
    trials = bc.simulate(model, bc.Protocol("A+", iti=980)).trials
    assert compute_scaled_error(trials.v_A, 1) < 1e-5

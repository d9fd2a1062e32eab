"""Event updates on the network engine and in a `Circuit`, against the fused engine."""

import brian2
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import brian_conn as bc

#: Every statement reads what the other events and sections change, so any wrong order shows.
MODEL = bc.Model(
    sensory="""
        x : 1
        pooled : 1
        received : 1
        is_high = x > 0.31 : boolean
        pooled_cue = x : 1 (summed)""",
    adaptive="a : 1\ntotal : 1\nresponse = total + z + outcome : 1",
    synapses="v : 1\ntotal_post = v*(present_pre + cs_pre) : 1 (summed)",
    lateral="w : 1\nreceived_post = w*x_pre : 1 (summed)",
    on_onset={
        "sensory": "x = sin(x + cs + total + clip(since_offset, 0, 50)); x += 0.1*int(is_high)",
        "adaptive": "a = sin(a + z + total + gain)",
        "lateral": "w = sin(w + x_post + rate*is_diagonal)",
    },
    on_offset={
        "sensory": "x = sin(x + since_onset + z + rate*present + x_previous)",
        "adaptive": "a = cos(a + total + t/time_unit)",
        "synapses": "v = sin(v + x + received + rate)",
    },
    on_trial_start={
        "sensory": "x = sin(x + pooled + cs + present + clip(since_onset, 0, 50) + outcome)",
        "synapses": "v = sin(v + total + a + z + rate)",
    },
    on_trial_end={
        "adaptive": "a = sin(a + gain*outcome + total + t/time_unit)",
        "sensory": "x = sin(x + a + clip(since_offset, 0, 50) + onset_intensity)",
        "lateral": "w = sin(w + a + x_pre*present_post)",
    },
    parameters={"rate": 0.3, "gain": 0.7},
    learned=["v", "a"],
    lateral_diagonal=True,
    elements=2,
    us_elements=True,
)
DELTA_RULE = bc.Model(
    sensory="dx/dt = (cs - x)/(5*time_unit) : 1",
    adaptive="prediction : 1\nresponse = prediction : 1",
    synapses="v : 1\nprediction_post = v*cs_pre : 1 (summed)",
    on_trial_end={"synapses": "v += 0.5*x*(1 - v)"},
)
PHASES = st.builds(
    bc.Phase,
    st.lists(
        st.sampled_from(["A+", "AB++", "A>B-", "A>A+", "#B", "#AB+", "+", "B-"]),
        min_size=1,
        max_size=2,
    ).map("/".join),
    context=st.sampled_from([None, "X", "Y"]),
    params=st.sampled_from([{}, {"rate[A]": 0.9, "gain": 0.2}]),
    iti=st.sampled_from([0, 3]),
    gap=st.sampled_from([None, 0, 1]),
)
PROTOCOL = bc.Protocol(
    [bc.Phase("A+/#AB+", context="X"), bc.Phase("A>B++", context="Y", params={"rate": 0.1})],
    cs_duration=4,
    us_duration=2,
    iti=0,
)


def assert_same_data(actual, expected):
    for name, values in expected.data.data_vars.items():
        assert_allclose(actual.data[name], values, rtol=1e-9, atol=1e-9, err_msg=name)


@settings(derandomize=True, max_examples=6, deadline=None)
@given(st.lists(PHASES, min_size=1, max_size=3))
@example([bc.Phase("A>A+/#B", context="X", iti=0), bc.Phase("+", params={"gain": 2}, iti=0)])
def test_engines_agree(phases):
    protocol = bc.Protocol({"G": phases, "H": ["2AB+"]}, cs_duration=4, us_duration=2, iti=1)
    fused = bc.simulate(MODEL, protocol, record=False)
    assert_same_data(bc.simulate(MODEL, protocol, record=False, engine="network"), fused)


@pytest.mark.parametrize("target", ["numpy", "cpp_standalone"], indirect=True)
def test_circuit_has_ordinary_events(target):
    model = bc.Model(
        sensory="x : 1",
        adaptive="prediction : 1\nresponse = prediction : 1",
        synapses="v : 1\nprediction_post = v*present_pre : 1 (summed)",
        # Each event appends its digit to x.
        on_trial_start={"sensory": "x = 10*x + 1"},
        on_onset={"sensory": "x = 10*x + 2"},
        on_offset={"sensory": "x = 10*x + 3"},
        on_trial_end={
            "sensory": "x = 10*x + 4",
            "synapses": "v += 0.5*present_pre*(outcome - prediction_post)",
        },
        learned=["v"],
    )
    protocol = bc.Protocol(["2A+", "#A"], cs_duration=4, us_duration=2, iti=2)
    measures = {"peak": bc.Measure("prediction", window=(0, 6), statistic="max")}
    circuit = bc.Circuit(model, protocol, record=False, measures=measures)
    trial_ends = brian2.EventMonitor(circuit.sensory, "trial_end")
    brian2.Network(circuit, trial_ends).run(circuit.duration)
    expected = [[0, 0.5, 0.5], [0.5, 0.75, 0.75], [0.75, 0.75, 0.75]]
    assert_allclose(circuit.result().trials[["response_mean", "v_A", "peak"]], expected)
    assert circuit.result().data.x_final.item() == 1234_1234_1234
    assert_allclose((trial_ends.t[:] + circuit.clock.dt) / protocol.time_unit, [4, 10, 16])


def test_measures_of_summed_elements_agree():
    measures = {"m": bc.Measure("v", statistic="max"), "n": bc.Measure("x", statistic="first")}
    options = {"record": False, "measures": measures}
    network = bc.simulate(MODEL, PROTOCOL, engine="network", **options)
    assert_same_data(network, bc.simulate(MODEL, PROTOCOL, **options))


def test_final_state_continues_the_run():
    first = bc.simulate(MODEL, PROTOCOL, record=False, engine="network")
    options = {"initial": first, "record": False}
    second = bc.simulate(MODEL, PROTOCOL, engine="network", **options)
    assert_same_data(second, bc.simulate(MODEL, PROTOCOL, **options))


@pytest.mark.parametrize(
    ("timing", "options", "expected"),
    [
        ({}, {"record": False}, 5),
        ({"iti": 2.5}, {"record": False}, 2.5),
        ({}, {"record": "response", "record_dt": 2}, 1),
        ({}, {"record": False, "measures": {"m": bc.Measure("v", bins=2)}}, 2.5),
    ],
)
def test_model_without_derivatives_has_the_longest_exact_step(timing, options, expected):
    protocol = bc.Protocol("2A+", **{"cs_duration": 20, "us_duration": 5, "iti": 10, **timing})
    circuit = bc.Circuit(DELTA_RULE.replace(sensory="x = present : 1"), protocol, **options)
    assert circuit.clock.dt / protocol.time_unit == pytest.approx(expected)


def test_derivative_reads_the_event_inputs():
    model = bc.Model(
        sensory="dx/dt = present*outcome*exp(-since_offset)/time_unit : 1",
        adaptive="response = z : 1",
    )
    protocol = bc.Protocol("A++", cs_duration=2, us_duration=1, iti=3)
    final = bc.simulate(model, protocol, engine="network", dt=0.05).data.squeeze()
    assert final.x_final == pytest.approx(2 * (1 - np.exp(-3)), abs=1e-3)
    assert final.since_offset_final == pytest.approx(3)


def test_probe_ignores_an_update_that_is_not_finite():
    model = DELTA_RULE.replace(sensory="x = log(outcome + 0*cs) + 1 : 1")
    trials = bc.simulate(model, bc.Protocol(["A+", "#A"]), engine="network", record=False).trials
    assert_allclose(trials.v_A, [0.5, 0.5])


def test_random_statements_draw_for_each_unit_and_event():
    model = bc.Model(
        sensory="x : 1\ny : 1\nnoisy = cs + randn() : 1",
        adaptive="response = z : 1",
        on_onset={"sensory": "u = randn(); x += u + u; y += noisy"},
    )
    protocol = bc.Protocol("4A+", cs_duration=2, us_duration=1, iti=1)
    options = {"engine": "network", "dt": 1, "subjects": 4000, "seed": 1, "record": False}
    data = bc.simulate(model, protocol, **options).data
    moments = [data.x_final.mean(), data.x_final.std(), data.y_final.mean(), data.y_final.std()]
    assert_allclose(moments, [0, 4, 4, 2], atol=0.2)


@pytest.mark.parametrize(
    ("changes", "stimulus", "message"),
    [
        ({"sensory": "x = present : 1"}, "A", "through present"),
        ({"sensory": "x = outcome : 1"}, "US", "through outcome"),
        ({"on_offset": {"synapses": "v += 1"}}, "A", "through on_offset"),
        ({"on_trial_start": {"synapses": "v += prediction"}}, "A", "through on_trial_start"),
    ],
)
def test_drive_refuses_a_stimulus_that_events_read(changes, stimulus, message):
    circuit = bc.Circuit(DELTA_RULE.replace(**changes), bc.Protocol("A+"), dt=0.1)
    with pytest.raises(bc.InputError, match=message):
        circuit.drive(stimulus, brian2.PoissonGroup(1, 1 * brian2.Hz), 1 * brian2.Hz)


def test_driven_cue_reaches_an_update_through_a_state():
    protocol = bc.Protocol("A+", cs_duration=10, iti=1)
    circuit = bc.Circuit(DELTA_RULE, protocol, dt=0.1)
    source = brian2.NeuronGroup(1, "", threshold="True", clock=circuit.clock)
    circuit.drive("A", source, 0.5 / circuit.clock.dt, tau=0.01)  # a level of 2
    brian2.Network(circuit, source).run(circuit.duration)
    assert circuit.result().trials.v_A[0] == pytest.approx(1 - np.exp(-2), abs=0.01)


def test_drive_refuses_a_default_step_that_is_longer_than_tau():
    circuit = bc.Circuit(DELTA_RULE.replace(sensory="x = 1 : 1"), bc.Protocol("A+"), record=False)
    with pytest.raises(bc.InputError, match="longer than tau"):
        circuit.drive("A", brian2.PoissonGroup(1, 1 * brian2.Hz), 1 * brian2.Hz, tau=0.1)


def test_twin_refuses_event_updates():
    model = bc.load_model("rescorla_wagner").replace(on_trial_end={"synapses": "v *= 0.5"})
    with pytest.raises(bc.InputError, match="no spiking twin"):
        bc.simulate_spiking(model, "blocking")


def test_engines_agree_on_several_outcomes():
    protocol = bc.Protocol(["A(food)", "AB(shock)", "#B"], us=["food", "shock"], cs_duration=4)
    epoch = bc.Measure("response", window=(-2, 6), align="us_onset", bins=2)
    options = {"record": False, "measures": {"epoch": epoch}}
    network = bc.simulate("kalman", protocol, engine="network", **options)
    assert_same_data(network, bc.simulate("kalman", protocol, **options))

"""Twins of models that the construction knows nothing about, against their rate runs."""

import numpy as np
import pytest

import brian_conn as bc

PROTOCOL = bc.Protocol(["A+", "AB+", "B-"], cs_duration=10, us_duration=5, iti=5)
TRACE = "dx/dt = (cs - x)/(3*time_unit) : 1"
READOUT = "prediction : 1\nresponse = prediction : 1"
DELTA_RULE = """dv/dt = 0.05*{0}*({1} - prediction_post)/time_unit : 1 (clock-driven)
prediction_post = v*{0} : 1 (summed)"""
MODELS = {
    "signed signal and response": bc.Model(
        sensory=f"{TRACE}\nchange = cs - 1.5*x : 1",
        adaptive=READOUT,
        synapses=DELTA_RULE.format("change_pre", "z"),
    ),
    "preceding element and sum over a cue": bc.Model(
        elements=3,
        sensory="""dx/dt = (cs*int(element == 0) + x_previous - x)/(3*time_unit) : 1
            total : 1
            total_cue = x : 1 (summed)
            share = x/(0.5 + total) : 1""",
        adaptive=READOUT,
        synapses=DELTA_RULE.format("(share_pre + x_previous)", "z"),
    ),
    "feedback to the sensory units": bc.Model(
        sensory="dx/dt = (cs*(1 + 2*prediction - own + z/2) - x)/(3*time_unit) : 1\nown : 1",
        adaptive=READOUT,
        synapses=DELTA_RULE.format("x_pre", "z") + "\nown_pre = v*x_pre : 1 (summed)",
    ),
    "timers, conditions and trial inputs": bc.Model(
        sensory="is_recent = since_offset < width : boolean",
        adaptive=READOUT,
        synapses="feature = exp(-since_onset_pre/width) + int(is_recent_pre)*present_pre : 1\n"
        + DELTA_RULE.format("feature", "outcome*int(z > 0)"),
        parameters={"width": 4},
    ),
    "units": bc.Model(
        sensory="dx/dt = (cs*mV - x)/(3*time_unit) : volt",
        adaptive="current : amp\nprediction = current/pA : 1\nresponse = prediction : 1",
        synapses="""dv/dt = 0.05*nS*x_pre/mV*(z - prediction_post)/time_unit : siemens
            current_post = v*x_pre : amp (summed)""",
    ),
}


def compute_error(twin, rate, name):
    return float(abs(twin.data[name] - rate.data[name]).max() / abs(rate.data[name]).max())


def simulate_both(model, protocol=PROTOCOL, neurons=200, dt=0.05, **options):
    twin = bc.simulate_spiking(model, protocol, neurons=neurons, seed=1, dt=dt, **options)
    return twin, bc.simulate(model, protocol, seed=1, engine="network", dt=dt, **options)


@pytest.mark.parametrize("name", MODELS)
def test_twin_matches_rate_model(name):
    twin, rate = simulate_both(MODELS[name], neurons=1600, dt=0.025, record="response")
    assert compute_error(twin, rate, "v_end") < 0.03
    tolerance = 0.03 * float(abs(rate.data.response).max())
    assert twin.trials.response_mean.values == pytest.approx(
        rate.trials.response_mean, abs=tolerance
    )


def test_signed_signal_has_an_off_population():
    circuit = bc.SpikingCircuit(MODELS["signed signal and response"], PROTOCOL, neurons=16)
    sizes = [len(circuit.population(name)) for name in ("A", "US", None)]
    assert sizes == [32, 16, 4]


@pytest.mark.parametrize("model", ["sop", "attentional", "td_microstimulus"])
def test_bundled_model_matches_in_every_learned_variable(model):
    twin, rate = simulate_both(model, record=False)
    for name in rate.model.system.learned:
        assert compute_error(twin, rate, f"{name}_end") < 0.1, name


def test_each_outcome_has_its_own_network():
    protocol = bc.Protocol(["A(food)", "AB(shock)"], us=["food", "shock"], iti=5)
    twin, rate = simulate_both("rescorla_wagner", protocol, params={"lam[shock]": 0.3})
    assert compute_error(twin, rate, "v_end") < 0.01
    assert twin.trials.outcome.equals(rate.trials.outcome)
    times = twin.spikes.groupby("population").time
    assert times.max()["food"] < 25 <= times.min()["shock"]
    assert twin.spikes.query("population == 'A'").neuron.nunique() == 400


def test_multiplicative_noise_is_read_as_by_stratonovich():
    model = bc.Model(
        adaptive="response = 0 : 1\ndy/dt = 0.3*y*xi/sqrt(time_unit) : 1", initial={"y": 1}
    )
    protocol = bc.Protocol("A+", cs_duration=5, us_duration=5, iti=5)
    options = {"neurons": 2, "subjects": 300, "seed": 1, "record": False}
    logarithms = np.log(bc.simulate_spiking(model, protocol, **options).data.y_final.values)
    # Ito's reading would give a mean of -0.45.
    assert logarithms.mean() == pytest.approx(0, abs=0.15)
    assert logarithms.var() == pytest.approx(0.9, rel=0.25)


def test_gains_survive_a_variable_that_is_unstable_at_a_coarse_step():
    model = bc.Model(
        adaptive="dy/dt = 2*int(t > 300*ms)*y*(1 - y)/time_unit : 1\nresponse = y : 1",
        initial={"y": 0.3},
        learned=["y"],
    )
    twin, rate = simulate_both(model, bc.Protocol("2+", iti=5), record=False)
    assert compute_error(twin, rate, "response_mean") < 0.03

import runpy
from pathlib import Path

import brian2
import numpy as np
import pytest
from brian2 import Hz, ms

import brian_conn as bc

PROTOCOL = bc.Protocol("2A+", iti=10)
OPTIONS = {"dt": 1 * ms, "record": False}


def test_response_and_prediction_error_drive_user_neurons():
    circuit = bc.Circuit("rescorla_wagner", PROTOCOL, dt=1 * ms, record_dt=0.1)
    model = "du/dt = drive*500*Hz : 1\ndrive : 1\nerror : 1 (linked)"
    neurons = brian2.NeuronGroup(2, model, "euler", threshold="u > 1", reset="u -= 1", dt=1 * ms)
    neurons.error = brian2.linked_var(circuit.adaptive, "prediction_error")
    summed = "drive_post = response_pre : 1 (summed)"
    drive = brian2.Synapses(circuit.adaptive, neurons, summed, dt=1 * ms)
    drive.connect()
    spikes, error = brian2.SpikeMonitor(neurons), brian2.StateMonitor(neurons, "error", record=1)
    brian2.run(circuit.duration)
    rate = bc.simulate("rescorla_wagner", PROTOCOL, record_dt=0.1).data.squeeze()
    assert spikes.count[0] == pytest.approx(float(rate.response.mean()) * 500 * 0.6, abs=2)
    assert np.allclose(error.error[0], (0.1 * rate.z - rate.prediction)[:-1], atol=2e-4)


@pytest.mark.parametrize("stimulus", ["A", "US"])
def test_drive_replaces_stimulus_of_selected_subject(stimulus):
    """The spikes encode half the level, on a separate clock."""
    halved = [bc.Stimulus(name, 0, 20, 0.5 if name == stimulus else 1) for name in ("A", "US")]
    stimuli = bc.Stimuli(PROTOCOL, seed=1, neurons=500, rate=50 * Hz, dt=0.4 * ms)
    circuit = bc.Circuit("rescorla_wagner", PROTOCOL, subjects=2, **OPTIONS)
    reader = circuit.drive(stimulus, stimuli.population(stimulus), 100 * Hz, tau=1 * ms, subject=1)
    level = brian2.StateMonitor(reader, "level", record=0)
    brian2.Network(stimuli, circuit, level).run(circuit.duration)

    assert level.level[0, 20:200].mean() == pytest.approx(0.5, rel=0.03)
    result = circuit.result()
    changed = bc.Protocol([bc.Trial(halved, count=2)], iti=10)
    for subject, protocol, tolerance in ((0, PROTOCOL, 0.005), (1, changed, 0.04)):
        expected = bc.simulate("rescorla_wagner", protocol).data.v_end[0, 0]
        assert np.allclose(result.data.v_end[0, subject], expected, rtol=tolerance)
    with pytest.raises(bc.InputError, match="own"):
        result.rerun()


def test_invalid_drive_argument_raises_input_error():
    circuit = bc.Circuit("hebb", "blocking_control", **OPTIONS)
    source = brian2.PoissonGroup(5, 10 * Hz)
    circuit.drive("A", source, 10 * Hz, group="Control")
    circuit.drive("A", source, 10 * Hz, group="Blocking")
    for changes, message in [
        ({"stimulus": "A"}, "already drives 'A'"),
        ({"stimulus": "C"}, "Choose from: A, B, US"),
        ({"group": "Other"}, "Unknown group"),
        ({"subject": 1}, "subject must be from 0 to 0"),
        ({"rate": 10}, "must be a frequency"),
        ({"tau": 0}, "tau must be positive"),
        ({"source": circuit.adaptive}, "a group that fires spikes"),
        ({"source": [1, 2]}, "a group that fires spikes"),
    ]:
        with pytest.raises(bc.InputError, match=message):
            circuit.drive(**{"stimulus": "B", "source": source, "rate": 10 * Hz, **changes})
    with pytest.raises(bc.InputError, match="times 'A' from its onset"):
        bc.Circuit("td_csc", PROTOCOL, record=False).drive("A", source, 10 * Hz)


@pytest.mark.filterwarnings("ignore:.*non-interactive")
def test_dopamine_example_blocks_only_with_prediction_error():
    example = Path(__file__).parents[2] / "examples" / "spiking_dopamine.py"
    step = float(brian2.defaultclock.dt)
    try:
        rates = runpy.run_path(str(example))["rates"]
    finally:
        brian2.defaultclock.dt = step * brian2.second
    blocking, control = rates["Prediction error"]
    assert blocking < 0.65 * control
    blocking, control = rates["Raw US"]
    assert blocking > 0.95 * control > 20


def test_drive_rejects_stimuli_with_different_trial_order():
    protocol = bc.Protocol("!6A+/6B-")
    source = (stimuli := bc.Stimuli(protocol, neurons=5, seed=1)).population("A")
    with pytest.raises(bc.InputError, match="same seed"):
        bc.Circuit("hebb", protocol, seed=2).drive("A", source, 100 * Hz)
    reader = bc.Circuit("hebb", protocol, seed=stimuli.seed).drive("A", source, 100 * Hz)
    assert len(reader) == 1


def test_td_example_moves_the_burst_to_the_cue_and_dips_at_omission():
    example = Path(__file__).parents[2] / "examples" / "spiking_td_dopamine.py"
    before, after, omitted = runpy.run_path(str(example))["rates"].values()
    baseline, cue, us = before[:5].mean(), slice(5, 7), slice(20, 23)
    assert before[us].mean() > 5 * baseline and before[cue].mean() < 1.5 * baseline
    assert after[cue].mean() > 5 * baseline and after[us].mean() < before[us].mean() / 2
    assert omitted[us].mean() < baseline / 4

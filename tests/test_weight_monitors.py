"""`measure` of a monitor of the user's synapses."""

import brian2
import numpy as np
import pytest
from brian2 import ms

import brian_conn as bc

PROTOCOL = bc.Protocol(["2A+", "AB+", "B-"])
#: The weight grows by 1 nS in each second of its cue, and each cue lasts 0.2 s.
RULE = "dw/dt = level_pre*nS/second : siemens (clock-driven)"
EXPECTED = np.array([[0.2, 0], [0.4, 0], [0.6, 0.2], [0.6, 0.4]]) * 1e-9


def run_network(monitor_dt, is_relayed=False):
    stimuli = bc.Stimuli(PROTOCOL, seed=1, neurons=2, rate=20 * brian2.Hz, dt=10 * ms)
    neurons = brian2.NeuronGroup(2, "y : 1", threshold="y > 0", clock=stimuli.clock)
    source = stimuli.levels
    if is_relayed:
        source = brian2.NeuronGroup(3, "level : 1 (linked)", clock=stimuli.clock)
        source.level = brian2.linked_var(stimuli.levels, "level")
    synapses = brian2.Synapses(source, neurons, RULE, method="euler", clock=stimuli.clock)
    synapses.connect(i=[0, 0, 1, 1, 2], j=[0, 1, 0, 1, 0])
    weights = brian2.StateMonitor(synapses, "w", record=range(5), dt=monitor_dt)
    spikes = brian2.SpikeMonitor(neurons)
    network = brian2.Network(stimuli, neurons, synapses, weights, spikes, *[source] * is_relayed)
    network.run(stimuli.duration)
    return stimuli, weights, spikes, source, network


@pytest.mark.parametrize("target", ["numpy", "cpp_standalone"], indirect=True)
def test_monitor_with_one_sample_for_each_trial_gives_weight_columns(target):
    stimuli, weights, *_ = run_network(400 * ms)
    trials = bc.measure(weights, stimuli).trials
    np.testing.assert_allclose(trials[["v_A", "v_B"]], EXPECTED, rtol=1e-9)


def test_weights_join_a_response_and_are_compared_saved_and_plotted(tmp_path):
    stimuli, weights, spikes, *_ = run_network(50 * ms)
    bc.measure(spikes, stimuli, weights=weights).save(tmp_path / "mine.nc")
    mine, rate = bc.load_result(tmp_path / "mine.nc"), bc.simulate("hebb", PROTOCOL)
    assert mine.settings["unit"] == "Hz" and mine.plot_weights() and mine.plot()
    comparison = bc.compare({"hebb": rate, "mine": mine})
    row = comparison.overall.set_index("measure").loc["v_A"]
    assert np.isnan(row.rmse)  # siemens against a number
    assert row.correlation == pytest.approx(np.corrcoef(EXPECTED[:, 0], rate.trials.v_A)[0, 1])
    assert max(line.get_ydata()[-1] for line in comparison.plot_overlay("weights").lines) == 1
    assert comparison.plot_time_course("v_A").lines[1].get_ydata().max() == 1


def test_cues_name_the_presynaptic_neurons_of_another_group():
    stimuli, weights, spikes, source, _ = run_network(50 * ms, is_relayed=True)
    trials = bc.measure(weights, stimuli, cues={"A": source[:1], "B": [1]}).trials
    np.testing.assert_allclose(trials[["v_A", "v_B"]], EXPECTED, rtol=1e-9)
    assert "v_A" not in bc.measure(weights, stimuli).trials
    for options, message in [
        ({"weights": weights}, "Name the presynaptic neurons"),
        ({"weights": spikes}, "StateMonitor of Synapses"),
        ({"weights": weights, "cues": {"C": [0]}}, "Unknown cue"),
        ({"weights": weights, "cues": {"A": [3]}}, "indices from 0 to 2"),
        ({"weights": weights, "cues": {"A": stimuli.population("A")}}, "not presynaptic"),
    ]:
        with pytest.raises(bc.InputError, match=message):
            bc.measure(spikes, stimuli, **options)


def test_monitor_that_skips_a_trial_raises_input_error():
    stimuli, weights, *_ = run_network(800 * ms)
    with pytest.raises(bc.InputError, match="no sample between the response window of trial 1"):
        bc.measure(weights, stimuli)

"""`measure(measures=)` on monitors of signals that are known functions of time."""

import brian2
import numpy as np
import pytest
from brian2 import ms
from numpy.testing import assert_allclose

import brian_conn as bc

PROTOCOL = bc.Protocol({"G": ["A-"], "H": ["A+", "A-", "A+"]}, cs_duration=4, us_duration=1, iti=2)
US_ONSETS = np.array([3, np.nan, 15])


def run_network(pause_time=None):
    """`age` is the time in time units. The neuron fires at 500 Hz from time 14 on."""
    stimuli = bc.Stimuli(PROTOCOL, "H", neurons=0, dt=1 * ms)
    neuron = brian2.NeuronGroup(
        1,
        "age = t/(10*ms) : 1\ndoubled = 2*age : 1",
        threshold="age > 13.95 and t_in_timesteps % 2 == 0",
        clock=stimuli.clock,
    )
    monitors = [
        brian2.StateMonitor(neuron, ["age", "doubled"], record=True),
        brian2.SpikeMonitor(neuron),
        brian2.PopulationRateMonitor(neuron),
    ]
    network = brian2.Network(stimuli, neuron, *monitors)
    if pause_time:
        for duration, is_active in ((pause_time, True), (5 * ms, False)):
            for monitor in monitors:
                monitor.active = is_active
            network.run(duration)
        for monitor in monitors:
            monitor.active = True
    network.run(stimuli.duration - network.t)
    return stimuli, monitors


def test_monitors_give_each_statistic(tmp_path):
    stimuli, (states, *rate_monitors) = run_network()
    window = {"window": (-2, 2), "align": "us_onset"}
    offsets = {"first": -2, "min": -2, "last": 1.9, "max": 1.9, "mean": -0.05}
    measures = {name: bc.Measure("response", statistic=name, **window) for name in offsets}
    measures["area"] = bc.Measure("doubled", statistic="integral", **window)
    trials = bc.measure(states, stimuli, "age", measures=measures).trials
    for name, offset in offsets.items():
        assert_allclose(trials[name], US_ONSETS + offset)
    assert_allclose(trials.area, 8 * (US_ONSETS - 0.05))
    for monitor in rate_monitors:
        epoch = bc.Measure("response", window=(-2, 4), align="us_onset", bins=3)
        bc.measure(monitor, stimuli, measures={"epoch": epoch}).save(tmp_path / "run.nc")
        data = bc.load_result(tmp_path / "run.nc").data.squeeze()
        assert_allclose(data.epoch, [[0, 0, 0], [np.nan] * 3, [250, 500, np.nan]])
        assert_allclose(data.epoch_time, [-1, 1, 3])


def test_monitor_must_cover_the_window_of_a_measure():
    stimuli, monitors = run_network(pause_time=45 * ms)
    for monitor, variable in zip(monitors, ["age", None, None], strict=True):
        assert len(bc.measure(monitor, stimuli, variable).trials) == 3
        measures = {"m": bc.Measure("response", window=(0, 6))}
        with pytest.raises(bc.InputError, match=r"measures\['m'\].*window of trial 1"):
            bc.measure(monitor, stimuli, variable, measures=measures)


def test_invalid_measure_of_a_monitor_raises_input_error():
    stimuli, (_, spikes, _) = run_network()
    for name, measure, message in [
        ("m", bc.Measure("age"), "Unknown variable to measure 'age'"),
        ("m", bc.Measure("response", statistic="last"), "is a firing rate"),
        ("m", bc.Measure("response", bins=100), "less than the step"),
        ("response", bc.Measure("response"), "already uses the name"),
    ]:
        with pytest.raises(bc.InputError, match=message):
            bc.measure(spikes, stimuli, measures={name: measure})

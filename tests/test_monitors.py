import brian2
import numpy as np
import pytest
from brian2 import ms

import brian_conn as bc

# Windows of 0 to 100 ms and of 300 to 400 ms; the US is on for the next 100 ms.
PROTOCOL = bc.Protocol(["A+", "#A"], us_duration=10, iti=10)


@pytest.fixture
def network():
    """A network that has run for one second."""
    network = brian2.Network(brian2.NeuronGroup(1, "v : 1", dt=500 * ms))
    network.run(1000 * ms)
    return network


def test_spike_and_rate_monitors_count_spikes_in_each_window(network):
    stimuli = bc.Stimuli(PROTOCOL, neurons=0, dt=1 * ms)
    times = np.array([0, 50, 55, 60, 99.5, 100, 150, 299.5, 600, 650])
    source = brian2.SpikeGeneratorGroup(2, [0, 1] * 5, (1000 + times) * ms, dt=0.5 * ms)
    monitors = brian2.SpikeMonitor(source), brian2.PopulationRateMonitor(source)
    network.add(stimuli, source, *monitors)
    network.run(stimuli.duration + 100 * ms)
    for monitor in monitors:
        result = bc.measure(monitor, stimuli)
        assert result.settings["unit"] == "Hz" and result.model is None
        assert result.trials.response_mean.tolist() == pytest.approx([5 / 2 / 0.1, 0])
        assert result.trials.response_peak.tolist() == pytest.approx([3 / 2 / 0.02, 0])
        assert 5 <= result.trials.peak_time[0] <= 6
        assert float(result.data.response.mean()) == pytest.approx(8 / 2 / 0.6, rel=0.1)
        smooth = bc.measure(monitor, stimuli, smoothing=500 * ms).trials
        assert smooth.response_peak.equals(smooth.response_mean)
    assert bc.measure(monitors[0], stimuli).spikes.time.tolist() == pytest.approx(times[:8] / 10)


def test_state_monitor_result_stores_unit(network, tmp_path):
    stimuli = bc.Stimuli(PROTOCOL, neurons=0, dt=1 * ms)
    group = brian2.NeuronGroup(2, "v = -(i + 1)*(t/ms - 1000)*mV : volt\nu : 1", dt=1 * ms)
    monitor = brian2.StateMonitor(group, ["v", "u"], record=True)
    network.add(stimuli, group, monitor)
    network.run(stimuli.duration)
    result = bc.measure(monitor, stimuli, "v")
    assert result.settings["unit"] == "V"
    assert result.trials.response_mean.tolist() == pytest.approx([-1.5 * 0.0495, -1.5 * 0.3495])
    assert result.trials.response_peak.tolist() == pytest.approx([0, -0.45], abs=1e-9)
    assert result.trials.peak_time.tolist() == [0, 0]
    with pytest.raises(bc.InputError, match="Name the variable to measure: one of v, u"):
        bc.measure(monitor, stimuli)
    result.save(tmp_path / "measured.nc")
    assert bc.load_result(tmp_path / "measured.nc").trials.equals(result.trials)
    assert any("(V)" in ax.get_ylabel() for ax in result.plot().axes)


def test_measured_circuit_response_matches_simulate():
    protocol = bc.Protocol(
        {"Long": "9A+", "Mixed": ["!2A+/2B>A-", "#A"]}, iti=(2, 8), cs_duration=10
    )
    options = {"seed": 3, "subjects": 3}
    stimuli = bc.Stimuli(protocol, "Mixed", 2, seed=3, neurons=0, dt=1 * ms)
    circuit = bc.Circuit("hebb", protocol, dt=1 * ms, record=False, **options)
    unit = circuit.index(group="Mixed", subject=2)
    monitor = brian2.StateMonitor(circuit.adaptive, "response", record=unit)
    brian2.run(stimuli.duration)
    measured = bc.measure(monitor, stimuli).trials
    rate = bc.simulate("hebb", protocol, **options).trials.query(
        "group == 'Mixed' and subject == 2"
    )
    labels = ["group", "subject", "phase", "trial", "type"]
    assert measured[labels].values.tolist() == rate[labels].values.tolist()
    for name in ("response_mean", "response_peak"):
        assert np.allclose(measured[name], rate[name], atol=0.005)


def test_unusable_monitor_raises_input_error():
    stimuli = bc.Stimuli(PROTOCOL, dt=1 * ms)
    counts = brian2.SpikeMonitor(stimuli.spikes, record=False)
    coarse = brian2.StateMonitor(stimuli.levels, "level", record=0, dt=250 * ms)
    late = brian2.PopulationRateMonitor(stimuli.spikes)
    absent = brian2.SpikeMonitor(stimuli.spikes)
    network = brian2.Network(stimuli, counts, coarse, late)
    late.active = False
    network.run(50 * ms)
    with pytest.raises(bc.InputError, match="Only 50 of the experiment's 600 steps"):
        bc.measure(late, stimuli)
    late.active = True
    network.run(stimuli.duration)
    for arguments, message in [
        ((counts, stimuli), "kept no spike times"),
        ((coarse, stimuli), "0 samples in the window of trial 2. Record with a smaller dt"),
        ((late, stimuli), "50 samples in the window of trial 1. It was not active throughout"),
        ((absent, stimuli), "has never run"),
        ((coarse, stimuli, "v"), "Unknown recorded variable"),
        ((stimuli, late), "a monitor and then the Stimuli"),
        ((stimuli.spikes, stimuli), "takes a SpikeMonitor"),
    ]:
        with pytest.raises(bc.InputError, match=message):
            bc.measure(*arguments)


def create_periodic_source():
    """Return stimuli, a neuron that fires at 100 Hz, and its monitor."""
    stimuli = bc.Stimuli(PROTOCOL, neurons=0, dt=1 * ms)
    source = brian2.SpikeGeneratorGroup(1, [0], [0] * ms, period=10 * ms, dt=1 * ms)
    return stimuli, source, brian2.SpikeMonitor(source)


@pytest.mark.parametrize(
    ("mode", "missed_run", "trial"),
    [("absent", 0, 1), ("absent", 1, 2), ("inactive", 0, 1), ("inactive", 1, 2)],
)
def test_spike_monitor_inactive_in_window_raises_input_error(network, mode, missed_run, trial):
    stimuli, source, monitor = create_periodic_source()
    network.add(stimuli, source)
    for run_index, duration in enumerate([350 * ms, 250 * ms][:: 1 if missed_run else -1]):
        if mode == "inactive":
            monitor.active = run_index != missed_run
        if monitor not in network.objects and (mode == "inactive" or run_index != missed_run):
            network.add(monitor)
        elif mode == "absent" and monitor in network.objects:
            network.remove(monitor)
        network.run(duration)
    with pytest.raises(bc.InputError, match=f"not active throughout the window of trial {trial}"):
        bc.measure(monitor, stimuli)


def test_spike_monitor_created_between_runs_raises_input_error():
    stimuli = bc.Stimuli(PROTOCOL, dt=1 * ms)
    early = brian2.SpikeMonitor(stimuli.spikes)
    brian2.run(250 * ms)
    late = brian2.SpikeMonitor(stimuli.spikes)
    brian2.run(350 * ms)
    assert len(bc.measure(early, stimuli).trials) == 2
    with pytest.raises(bc.InputError, match="window of trial 1"):
        bc.measure(late, stimuli)


def test_spike_monitor_of_other_network_raises_input_error():
    stimuli, source, monitor = create_periodic_source()
    brian2.Network(source, monitor).run(250 * ms)
    brian2.Network(stimuli).run(stimuli.duration)
    with pytest.raises(bc.InputError, match="window of trial 1"):
        bc.measure(monitor, stimuli)


def test_spike_monitor_may_be_inactive_outside_windows_and_before_restore(network):
    stimuli, source, monitor = create_periodic_source()
    network.add(stimuli, source, monitor)
    network.store()
    monitor.active = False
    network.run(50 * ms)
    network.run(50 * ms)
    network.restore()
    for active, duration in [(True, 100), (False, 200), (True, 100), (False, 300)]:
        monitor.active = active
        network.run(duration * ms)
    assert bc.measure(monitor, stimuli).trials.response_mean.tolist() == pytest.approx([100, 100])


@pytest.mark.parametrize("from_file", [False, True])
def test_restore_restores_monitor_activity_log(from_file, tmp_path):
    def build_network():
        stimuli = bc.Stimuli(bc.Protocol("2A+"), dt=1 * ms, neurons=0, name="stimuli")
        clock = brian2.Clock(10 * ms, name="source_clock")
        source = brian2.NeuronGroup(1, "", threshold="True", reset="", clock=clock, name="source")
        monitor = brian2.SpikeMonitor(source, name="monitor")
        return brian2.Network(stimuli, source, monitor), stimuli, monitor

    filename = str(tmp_path / "states") if from_file else None
    network, stimuli, monitor = build_network()
    network.store("start", filename)
    for name, monitor.active in [("missed", False), ("recorded", True)]:
        network.restore("start", filename)
        network.run(stimuli.duration / 2)
        network.store(name, filename)

    def finish_from_snapshot(name):
        network.restore(name, filename)
        network.run(stimuli.duration / 2)
        return bc.measure(monitor, stimuli).trials.response_mean.tolist()

    if from_file:
        network, stimuli, monitor = build_network()
    with pytest.raises(bc.InputError, match="not active throughout the window of trial 1"):
        finish_from_snapshot("missed")
    assert finish_from_snapshot("recorded") == pytest.approx([100, 100])

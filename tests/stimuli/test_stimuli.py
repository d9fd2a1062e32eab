import brian2
import numpy as np
import pytest
from brian2 import Hz, ms

import brian_conn as bc

PROTOCOL = bc.Protocol(["A++", "#B>A"], cs_duration=4, us_duration=2, iti=2)


def test_levels_and_probe_flag_follow_protocol_from_first_step():
    network = brian2.Network(brian2.NeuronGroup(1, "v : 1"))
    network.run(30 * ms)
    stimuli = bc.Stimuli(PROTOCOL, neurons=0, dt=10 * ms)
    reader = brian2.NeuronGroup(3, "probe : 1 (linked)")
    reader.probe = brian2.linked_var(stimuli.probe, "probe")
    levels = brian2.StateMonitor(stimuli.levels, ["level", "probe"], record=True)
    flags = brian2.StateMonitor(reader, "probe", record=2, dt=10 * ms)
    network.add(stimuli, reader, levels, flags)
    network.run(stimuli.duration + 20 * ms)

    assert stimuli.names == ("A", "B", "US") and stimuli.spikes is None
    expected = {
        "A": "111100000011110000",
        "B": "000000111100000000",
        "US": "002200000000000000",
    }
    for name, digits in expected.items():
        assert levels.level[stimuli.index(name)].tolist() == list(map(int, digits))
    for flag in (*levels.probe, *flags.probe):
        assert flag.tolist() == list(map(int, "000000111111111100"))


def test_spikes_are_independent_poisson_at_rate_times_level():
    stimuli = bc.Stimuli(bc.Protocol("A++"), seed=1, neurons=2000, rate=50 * Hz, dt=1 * ms)
    monitor = brian2.SpikeMonitor(stimuli.spikes)
    brian2.run(stimuli.duration)
    assert monitor.t[:].max() < 200 * ms
    for counts, probability in zip(monitor.count[:].reshape(2, -1), (0.05, 0.1), strict=True):
        assert counts.mean() == pytest.approx(200 * probability, rel=0.02)
        assert counts.var() == pytest.approx(200 * probability * (1 - probability), rel=0.1)
    counts_per_step = np.bincount(np.rint(monitor.t[monitor.i < 2000] / ms).astype(int))
    assert counts_per_step.var() == pytest.approx(2000 * 0.05 * 0.95, rel=0.3)


def test_seed_reproduces_spikes_without_global_generator():
    def record_spikes(**options):
        stimuli = bc.Stimuli(PROTOCOL, neurons=10, dt=1 * ms, **options)
        monitor = brian2.SpikeMonitor(stimuli.spikes)
        brian2.Network(stimuli, monitor).run(stimuli.duration)
        return monitor.i[:].tolist()

    initial_state = np.random.get_state()[1:3]  # noqa: NPY002
    assert record_spikes(seed=1) == record_spikes(seed=1) != record_spikes(seed=2)
    assert record_spikes(seed=1, subject=1) != record_spikes(seed=1)
    np.testing.assert_equal(np.random.get_state()[1:3], initial_state)  # noqa: NPY002


def test_split_runs_pauses_and_restore_preserve_spikes():
    stimuli = bc.Stimuli(PROTOCOL, seed=1, neurons=10, dt=1 * ms)
    monitor = brian2.SpikeMonitor(stimuli.spikes)
    network = brian2.Network(stimuli, monitor, brian2.NeuronGroup(1, "v : 1", dt=1 * ms))
    network.run(13 * ms)
    network.store()
    network.run(stimuli.duration)
    neurons, times = monitor.i[:].copy(), monitor.t[:] / ms
    network.restore()
    stimuli.active = monitor.active = False
    network.run(100 * ms)
    stimuli.active = monitor.active = True
    for duration in (6, 1, 20, 200):
        network.run(duration * ms)
    assert np.array_equal(monitor.i, neurons) and len(neurons) > 100
    assert np.allclose(monitor.t / ms, times + 100 * (times > 12.5))


def test_synapses_select_by_stimulus_and_probe_flag():
    stimuli = bc.Stimuli(PROTOCOL, seed=1, neurons=10, dt=1 * ms)
    counter = brian2.NeuronGroup(2, "count : 1", dt=1 * ms)
    by_slice = brian2.Synapses(stimuli.population("A"), counter, on_pre="count += 1 - probe_pre")
    by_slice.connect(j="0")
    by_index = brian2.Synapses(stimuli.spikes, counter, on_pre="count += probe_pre")
    by_index.connect(f"stimulus_pre == {stimuli.index('A')} and j == 1")
    monitor = brian2.SpikeMonitor(stimuli.spikes[:10])
    brian2.run(stimuli.duration)
    training_spike_count = np.sum(monitor.t < 60 * ms)
    assert (
        counter.count[:].tolist()
        == [training_spike_count, monitor.num_spikes - training_spike_count]
        and training_spike_count > 20
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group": None}, "Name the group: one of Blocking, Control"),
        ({"group": "control"}, "Did you mean 'Control'"),
        ({"subject": -1}, "subject must be"),
        ({"neurons": 10**9}, "Too many Poisson neurons"),
        ({"rate": 50}, "must be a frequency"),
        ({"rate": -5 * Hz}, "must be positive"),
        ({"rate": 2000 * Hz, "dt": 1 * ms}, "Lower rate or dt"),
        ({"dt": 30}, "too coarse"),
    ],
)
def test_invalid_argument_raises_input_error(options, message):
    with pytest.raises(bc.InputError, match=message):
        bc.Stimuli("blocking_control", **{"group": "Control", **options})


def test_unknown_stimulus_and_changed_dt_raise_input_error():
    stimuli = bc.Stimuli(PROTOCOL, dt=1 * ms)
    with pytest.raises(bc.InputError, match="Choose from: A, B, US"):
        stimuli.index("C")
    stimuli.clock.dt = 2 * ms
    with pytest.raises(brian2.BrianObjectException) as error:
        brian2.Network(stimuli).run(stimuli.duration)
    assert "Set defaultclock.dt before" in str(error.value.__cause__)

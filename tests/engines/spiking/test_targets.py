"""`SpikingCircuit` and `Stimuli` on each code generation target."""

import brian2
import numpy as np
import pytest
from brian2 import ms

import brian_conn as bc
from brian_conn.brian.internals import use_private_runtime

PROTOCOL = bc.Protocol(["AB+", "#A"], iti=5)


def run_network():
    twin = bc.SpikingCircuit("rescorla_wagner", PROTOCOL, neurons=20, seed=1, name="twin")
    stimuli = bc.Stimuli(PROTOCOL, seed=1, neurons=20, dt=1 * ms, name="stimuli")
    monitor = brian2.SpikeMonitor(stimuli.population("A"), name="monitor")
    network = brian2.Network(twin, stimuli, monitor)
    network.run(twin.duration, namespace={})
    return twin.result(), bc.measure(monitor, stimuli)


@pytest.mark.parametrize("target", ["cython", "cpp_standalone"], indirect=True)
def test_seed_gives_same_spikes_on_every_target(target):
    actual = run_network()
    brian2.prefs.codegen.target = "numpy"
    with use_private_runtime():
        expected = run_network()
    for result, numpy_result in zip(actual, expected, strict=True):
        assert len(result.spikes) > 500
        assert np.array_equal(result.spikes.neuron, numpy_result.spikes.neuron)
        assert np.allclose(result.spikes.time, numpy_result.spikes.time)
    assert np.allclose(actual[0].data.v, expected[0].data.v)
    assert actual[1].trials.response_mean.tolist() == pytest.approx([100, 100], rel=0.2)

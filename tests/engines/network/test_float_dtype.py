"""Brian2's `default_float_dtype` changes none of our results."""

import brian2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import brian_conn as bc

PROTOCOL = bc.Protocol("2A+", cs_duration=5, iti=5)


@pytest.fixture(autouse=True)
def restore_float_dtype():
    yield
    brian2.prefs.core.default_float_dtype = np.float64


def test_slow_decay_is_exact_under_float32(target):
    brian2.prefs.core.default_float_dtype = np.float32
    options = {"params": {"gamma": 5e-7, "theta": 0}, "initial": {"v": 1}, "dt": 0.05}
    circuit = bc.Circuit("rescorla_wagner", PROTOCOL, name="simulation", **options)
    brian2.Network(circuit).run(circuit.duration)
    assert_allclose(circuit.result().trials.v_A, np.exp(-5e-7 * np.array([10, 20])), rtol=1e-12)
    assert brian2.prefs.core.default_float_dtype is np.float32


def run_twin():
    return bc.simulate_spiking("rescorla_wagner", PROTOCOL, neurons=10, seed=1).trials.v_A


def run_driven_circuit():
    stimuli = bc.Stimuli(PROTOCOL, neurons=20, seed=1, dt=0.1)
    circuit = bc.Circuit("rescorla_wagner", PROTOCOL, seed=1, dt=0.1)
    circuit.drive("A", stimuli.population("A"), 100 * brian2.Hz)
    brian2.Network(stimuli, circuit).run(circuit.duration)
    return circuit.result().trials.v_A


@pytest.mark.parametrize("run", [run_twin, run_driven_circuit])
def test_spiking_results_are_identical_under_float32(run):
    expected = run()
    brian2.prefs.core.default_float_dtype = np.float32
    assert_array_equal(run(), expected)
    assert expected.min() > 0

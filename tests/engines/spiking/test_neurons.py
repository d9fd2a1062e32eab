"""Leaky and user-defined neurons, and their calibration."""

import brian2
import numpy as np
import pytest
from brian2 import ms, nS, pF

import brian_conn as bc
from brian_conn.engines.spiking.calibration import HEADROOM, TABLE_SIZE, calibrate_neuron
from brian_conn.engines.spiking.neuron import NEURONS

PROTOCOL = bc.Protocol(["A+", "AB+"], iti=5)
LEAKY = {"equations": "dv/dt = (I - v)/(10*ms) : 1\nI : 1", "threshold": "v > 1", "reset": "v = 0"}


def test_calibration_inverts_the_closed_form_rate_curve():
    options = {"refractory": 2 * ms, "gain_spread": 0, "method": "exact", "max_rate": "80*Hz"}
    equations = LEAKY["equations"].replace(": 1", ": 1 (unless refractory)", 1)
    neuron = bc.Neuron(**LEAKY | {"equations": equations}, **options)
    curve = calibrate_neuron(neuron, 1e-4)
    expected = curve.peak_rate * HEADROOM * np.linspace(0, 1, TABLE_SIZE) ** 2
    inputs = curve.inputs[expected > 25]
    actual = 1 / (0.002 + 0.01 * np.log(inputs / (inputs - 1)))
    assert curve.peak_rate == pytest.approx(80) and 0.99 < curve.inputs[0] <= 1
    assert actual == pytest.approx(expected[expected > 25], rel=0.03)


def test_lif_twin_has_a_refractory_period_and_matches_rate_model():
    twin = bc.simulate_spiking("rescorla_wagner", PROTOCOL, neurons=100, neuron="lif", seed=1)
    rate = bc.simulate("rescorla_wagner", PROTOCOL)
    assert twin.data.v_end.values == pytest.approx(rate.data.v_end.values, rel=0.05)
    by_neuron = twin.spikes.query("population == 'US'").groupby("neuron").time
    assert by_neuron.diff().min() >= 0.2
    assert by_neuron.size().max() > 1.5 * by_neuron.size().min()  # the thresholds differ
    assert twin.settings["neuron"] == "lif" and "refractory" in NEURONS["lif"].equations


def test_user_neuron_with_units_is_calibrated_and_stored(tmp_path):
    quadratic = bc.Neuron(
        brian2.Equations("dv/dt = (g*(v + 65*mV)*(v + 50*mV)/(15*mV) + J)/C : volt\nJ : amp"),
        threshold="v > -30*mV",
        reset="v = -60*mV",
        input="J",
        namespace={"g": 10 * nS, "C": 200 * pF},
        initial={"v": "-65*mV"},
        max_rate=120 * brian2.Hz,
        dt=0.25 * ms,
    )
    twin = bc.simulate_spiking("rescorla_wagner", PROTOCOL, neurons=50, neuron=quadratic, seed=1)
    rate = bc.simulate("rescorla_wagner", PROTOCOL)
    assert twin.data.v_end.values == pytest.approx(rate.data.v_end.values, rel=0.1)
    twin.save(tmp_path / "twin.nc")
    loaded = bc.load_result(tmp_path / "twin.nc")
    assert loaded.rerun().spikes.equals(twin.spikes)
    assert loaded.rerun(neuron="integrator").settings["dt"] == 0.1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"input": "J"}, "must declare input='J'"),
        ({"threshold": "v < -1e9 and v > 1", "dt": "1*ms"}, "never fires"),
        ({"threshold": "v > -inf", "dt": "1*ms"}, "fires at every value"),
        ({"threshold": "v > 1*mV"}, "Brian2 cannot run neuron"),
        ({"threshold": "v > limit"}, "Brian2 cannot run neuron"),
        ({"threshold": "v.real > 1"}, "only arithmetic"),
        ({"reset": "print(v)"}, "not an assignment"),
        ({"refractory": 2}, "refractory must be a positive quantity"),
        ({"initial": {"v": "1*mV"}}, "must have the unit"),
        ({"initial": {"u": 0}}, "Unknown state variable"),
        ({"gain_spread": 1}, "gain_spread must be"),
        ({"treshold": "v > 1"}, "Did you mean 'threshold'"),
    ],
)
def test_invalid_neuron_raises_input_error(changes, message):
    with pytest.raises(bc.InputError, match=message):
        bc.simulate_spiking("hebb", PROTOCOL, neurons=4, neuron=LEAKY | changes)

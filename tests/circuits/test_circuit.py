import brian2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import brian_conn as bc
from tests.oracles import compute_scaled_error, load_blocking_table, solve

COLUMNS = ["response_peak", "response_mean", "v_A", "v_B"]
SHORT_TIMING = {"cs_duration": 5, "iti": 5}


def make_short_protocol(design=("A+", "AB+", "#B")):
    return bc.Protocol(design, **SHORT_TIMING)


def solve_short_protocol(rule="rescorla_wagner"):
    return solve(rule, ["A+", "AB+", "#B"], cs=5, iti=5)[COLUMNS]


@pytest.mark.parametrize("rule", ["rescorla_wagner", "hebb"])
def test_network_matches_blocking_table(rule):
    trials = bc.simulate(rule, "blocking", engine="network").trials
    assert compute_scaled_error(trials[COLUMNS], load_blocking_table(rule)[COLUMNS]) < 1e-3


def test_network_converges_at_first_order():
    steps, expected = [0.2, 0.1, 0.05], solve_short_protocol()
    runs = [
        bc.simulate("rescorla_wagner", make_short_protocol(), engine="network", dt=dt)
        for dt in steps
    ]
    errors = [compute_scaled_error(result.trials.v_A, expected.v_A) for result in runs]
    assert np.polyfit(np.log(steps), np.log(errors), 1)[0] == pytest.approx(1, abs=0.15)


def test_circuit_runs_with_user_monitor_on_every_target(target):
    circuit = bc.Circuit("rescorla_wagner", make_short_protocol(), name="simulation")
    weights = brian2.StateMonitor(circuit.synapses, "v", record=True, name="weights")
    brian2.Network(circuit, weights).run(circuit.duration)
    trials = circuit.result().trials
    assert compute_scaled_error(trials[COLUMNS], solve_short_protocol()) < 1e-3
    assert_allclose(weights.v[:, -1], trials[["v_A", "v_B"]].iloc[-1])


def test_parts_are_native_objects_that_magic_run_collects():
    circuit = bc.Circuit("hebb", make_short_protocol())
    assert {type(g) for g in (circuit.sensory, circuit.adaptive, circuit.us_unit)} == {
        brian2.NeuronGroup
    }
    assert type(circuit.synapses) is brian2.Synapses
    brian2.run(circuit.duration)
    assert (
        compute_scaled_error(circuit.result().trials[COLUMNS], solve_short_protocol("hebb")) < 1e-3
    )


def test_monitor_records_sum_of_current_step():
    circuit = bc.Circuit("rescorla_wagner", make_short_protocol("A+"), initial={"v": 0.5})
    unit = brian2.StateMonitor(circuit.adaptive, "prediction", record=0)
    synapse = brian2.StateMonitor(circuit.synapses, ["v", "x_pre"], record=0)
    brian2.Network(circuit, unit, synapse).run(circuit.duration)
    assert unit.prediction.max() > 0.1
    assert_allclose(unit.prediction, synapse.v * synapse.x_pre)


def test_two_circuits_with_different_starts_share_network():
    first, second = (
        bc.Circuit("hebb", make_short_protocol()),
        bc.Circuit("rescorla_wagner", make_short_protocol(), dt=0.025),
    )
    network = brian2.Network(first)
    network.run(73 * brian2.ms)
    network.add(second)
    network.run(second.duration + 100 * brian2.ms)
    assert compute_scaled_error(first.result().trials[COLUMNS], solve_short_protocol("hebb")) < 1e-3
    assert compute_scaled_error(second.result().trials[COLUMNS], solve_short_protocol()) < 1e-3
    assert not second.sensory.cs[:].any()


def test_restore_reproduces_run():
    circuit = bc.Circuit("rescorla_wagner", make_short_protocol())
    network = brian2.Network(circuit)
    network.run(circuit.duration / 4)
    network.store()
    results = []
    for theta in (0.1, 0.5, 0.1):
        network.restore()
        circuit.synapses.theta = theta
        network.run(circuit.duration * 3 / 4)
        results.append(circuit.result())
    assert results[1].trials.v_B[1] > 2 * results[0].trials.v_B[1]
    assert_array_equal(results[0].trials[COLUMNS], results[2].trials[COLUMNS])


def test_result_of_unfinished_run_raises_input_error():
    circuit = bc.Circuit("hebb", make_short_protocol(), dt=0.05)
    brian2.Network(circuit).run(circuit.duration / 2)
    with pytest.raises(bc.InputError, match="300 of the experiment's 600 steps"):
        circuit.result()


def test_index_and_phases_locate_units_and_times():
    protocol = make_short_protocol({"One": {"Early": "2A+", "Late": "B+"}, "Two": {"Late": "B+"}})
    circuit = bc.Circuit("hebb", protocol, subjects=2, params={"alpha[B]": 0.7})
    assert (circuit.index(group="Two", subject=1), circuit.index("B", "Two")) == (3, 5)
    assert circuit.sensory.alpha[5] == 0.7
    late = circuit.phases.query("group == 'One' and phase == 'Late'").iloc[0]
    assert_allclose([late.start / brian2.ms, late.stop / brian2.ms], [200, 300])
    with pytest.raises(bc.InputError, match="Name the group"):
        circuit.index("A")


def test_coarse_step_raises_input_error():
    with pytest.raises(bc.InputError, match=r"too coarse for rates of up to 30\.1"):
        bc.simulate("hebb", "blocking", {"alpha": 30}, engine="network", dt=0.1)
    with pytest.raises(bc.InputError, match="too coarse"):
        bc.Circuit("hebb", bc.Protocol("A+", us_duration=0.01), dt=0.1)


def test_default_step_resolves_fast_rates():
    params = {"alpha": 30, "beta": 30, "k1": 10, "k3": 50, "theta": 10}
    protocol = bc.Protocol(["A+", "AB+"], cs_duration=0.2, iti=0.2)
    trials = bc.simulate("hebb", protocol, params, engine="network").trials
    expected = solve("hebb", ["A+", "AB+"], params, cs=0.2, iti=0.2)
    assert compute_scaled_error(trials[COLUMNS], expected[COLUMNS]) < 1e-3


def test_default_step_resolves_rate_during_iti():
    model = bc.Model(adaptive="dresponse/dt = (z - response*(z + 25*int(z == 0)))/time_unit : 1")
    protocol = bc.Protocol("2A+", cs_duration=0.5, iti=0.3, window=(0.5, 0.8))
    trials = bc.simulate(model, protocol, engine="network").trials
    assert_allclose(trials.response_peak, 1 - np.exp(-0.5), atol=1e-3)


def test_default_step_resolves_oscillation():
    model = bc.Model(
        adaptive="dresponse/dt = 4*speed/time_unit : 1\ndspeed/dt = 4*(z - response)/time_unit : 1"
    )
    data = bc.simulate(model, bc.Protocol("A+", cs_duration=5, iti=0), engine="network").data
    assert data.response_final.item() == pytest.approx(1 - np.cos(20), abs=2e-3)


def test_changing_clock_dt_raises_input_error():
    circuit = bc.Circuit("hebb", make_short_protocol())
    circuit.clock.dt /= 2
    with pytest.raises(brian2.BrianObjectException) as caught:
        brian2.Network(circuit).run(circuit.duration)
    assert "Pass dt to the constructor" in str(caught.value.__cause__)


def test_assigned_parameter_applies_outside_overriding_phase():
    circuit = bc.Circuit("hebb", make_short_protocol(["A+", bc.Phase("B+", params={"theta": 0.1})]))
    circuit.sensory.theta = 0
    brian2.Network(circuit).run(circuit.duration)
    trials = circuit.result().trials
    assert trials.v_A[0] == 0 < trials.v_B[1]


def test_step_made_unstable_by_learning_raises_simulation_error():
    model = bc.Model(
        adaptive="dresponse/dt = (z - gain*response)/time_unit : 1\ndgain/dt = z*1.9/time_unit : 1"
    )
    with pytest.raises(bc.SimulationError, match=r"Learning raised.*Use dt=0\.01"):
        bc.simulate(model, bc.Protocol("A+", iti=0), engine="network", dt=0.05)

import brian2
import numpy as np
import pytest
import xarray as xr

import brian_conn as bc

SHORT = bc.Protocol(["AB+", "#A"], iti=5)


def simulate_twin(protocol=SHORT, model="rescorla_wagner", **options):
    return bc.simulate_spiking(model, protocol, **{"neurons": 20, "seed": 1, **options})


def test_seed_reproduces_run_without_changing_global_generator():
    brian2.seed(5)
    expected = np.random.rand(3)  # noqa: NPY002
    brian2.seed(5)
    first = simulate_twin(seed=None)
    assert np.array_equal(np.random.rand(3), expected)  # noqa: NPY002
    xr.testing.assert_identical(first.rerun().data, first.data)
    assert not simulate_twin(seed=first.seed + 1).spikes.equals(first.spikes)


def test_result_matches_synapses_and_spike_monitors():
    circuit = bc.SpikingCircuit("hebb", SHORT, {"gamma": 0}, neurons=30, subjects=2, seed=1)
    monitors = {
        name: brian2.SpikeMonitor(circuit.population(name, subject=1)) for name in ("B", None)
    }
    brian2.Network(circuit, *monitors.values()).run(circuit.duration + 50 * brian2.ms)
    result = circuit.result()

    weights = circuit.synapses.v[:].reshape(2, 2, -1)
    assert weights.std(axis=2).min() > 0
    assert np.allclose(result.data.v_final[0], weights.mean(axis=2), rtol=1e-9)
    assert np.array_equal(result.data.v_end[0, :, 0], result.data.v_end[0, :, 1])  # a probe
    spikes = result.spikes.query("subject == 1 and population == 'B'")
    in_run = monitors["B"].t < circuit.duration
    assert np.allclose(spikes.time, monitors["B"].t[in_run] / SHORT.time_unit)
    assert np.array_equal(spikes.neuron, monitors["B"].i[in_run])
    counts = np.histogram(monitors[None].t / brian2.ms, [0, 199.5, 249.5, 449.5])[0]
    responses = result.trials.response_mean
    assert responses[3] / responses[2] == pytest.approx(counts[2] / counts[0])


def test_weight_only_decays_without_presynaptic_spikes():
    protocol = bc.Protocol({"G": ["+", "-", "#B"], "Other": "A-"}, iti=5)
    trials = simulate_twin(protocol, params={"gamma": 0.01}, initial={"v[A]": 1}).trials
    assert trials.v_A[:3].tolist() == pytest.approx(np.exp([-0.25, -0.5, -0.5]))
    assert trials.group.tolist() == ["G", "G", "G", "Other"]


def test_initial_weights_persist_with_learning_disabled(tmp_path):
    trained = simulate_twin()
    trained.save(tmp_path / "twin.nc")
    loaded = bc.load_result(tmp_path / "twin.nc")
    assert loaded.spikes.equals(trained.spikes)
    continued = simulate_twin(initial=loaded, learning=False, keep="Phase 2", record=False)
    assert continued.trials.trial.tolist() == [2]
    assert continued.trials.v_A[0] == pytest.approx(trained.trials.v_A[1])
    assert set(continued.spikes.population) == {"output neurons"}


def test_spiking_accepts_renamed_model_with_other_parameters():
    model = bc.load_model("rescorla_wagner")
    renamed = model.replace(
        name="renamed", parameters={"theta": 0}, sensory=f"{model.sensory}  # comment"
    )
    assert not simulate_twin(model=renamed).trials.v_A.any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "kalman"}, r"'kalman' has no spiking twin.*trial-level updates \(on_trial_"),
        ({"neurons": 0}, "neurons must be a whole number"),
        ({"neurons": 2.5}, "neurons must be a whole number"),
        ({"neurons": 10**7}, "Too many"),
        ({"dt": 1}, "too coarse"),
        ({"protocol": bc.Protocol("9000A+"), "neurons": 10**6}, "Too many synapses times steps"),
        ({"neuron": "izhikevich"}, "Unknown neuron"),
        ({"neuron": "lif", "dt": 0.1}, "too coarse"),
        ({"params": {"thetta": 1}}, "Did you mean 'theta'"),
        ({"initial": {"y": -1e307}, "params": {"lam": -1.2}}, "diverged"),
    ],
)
def test_invalid_argument_raises_input_error(options, message):
    with pytest.raises(bc.InputError, match=message):
        simulate_twin(**options)


def test_weight_that_is_set_by_hand_reaches_the_result():
    options = {"neurons": 4, "initial": {"v": 0.5}, "learning": False, "seed": 1}
    circuit = bc.SpikingCircuit("hebb", SHORT, **options)
    circuit.synapses.v[0] = 0.9
    monitor = brian2.StateMonitor(circuit.synapses, "v", record=[0, 1])
    brian2.run(circuit.duration)
    assert monitor.v[:, 0].tolist() == [0.9, 0.5]
    assert circuit.result().trials.loc[0, ["v_A", "v_B"]].tolist() == pytest.approx([0.6, 0.5])


@pytest.mark.parametrize(
    ("stimulus", "silent_type", "other_type"), [("A", "#A", "#B"), ("US", "+", "#A")]
)
def test_silencing_a_population_removes_its_signal(stimulus, silent_type, other_type):
    protocol = bc.Protocol(["#A", "#B", "+"], iti=20, window=(0, 20))
    options = {"neurons": 30, "dt": 0.2, "initial": {"v": 1}, "learning": False, "seed": 1}
    circuit = bc.SpikingCircuit("sutton_barto", protocol, **options)
    circuit.population(stimulus).silenced = True
    brian2.Network(circuit).run(circuit.duration)
    result = circuit.result()
    responses = result.trials.set_index("type").response_mean
    assert responses[silent_type] < 0.01 and responses[other_type] > 0.4
    assert stimulus not in set(result.spikes.population)
    assert result.data.x.max("time").min() > 0.8  # the internal state is intact


def test_lateral_synapses_learn_nothing_from_a_silenced_population():
    circuit = bc.SpikingCircuit("hybrid", bc.Protocol("AB+", iti=5), neurons=16, seed=1)
    circuit.population("A").silenced = True
    brian2.Network(circuit).run(circuit.duration)
    final = circuit.result().data.isel(group=0, subject=0)
    assert final.w_final.sel(cue="A", cue_post="B") == final.v_final.sel(cue="A") == 0
    assert final.w_final.sel(cue="B", cue_post="A") > 0.3 and final.v_final.sel(cue="B") > 0.05


def test_long_run_stores_no_spikes_and_has_the_same_trials(monkeypatch):
    expected = simulate_twin(record=False)
    monkeypatch.setattr("brian_conn.engines.spiking.engine._MAX_OUTPUT_SPIKE_COUNT", 10)
    actual = simulate_twin(record=False)
    assert actual.trials.equals(expected.trials) and len(expected.spikes) > 10
    assert "spike_time" not in actual.data


def test_result_of_unfinished_run_raises_input_error():
    circuit = bc.SpikingCircuit("hebb", SHORT, neurons=4)
    brian2.run(10 * brian2.ms)
    with pytest.raises(bc.InputError, match="Only 10 of the experiment's 500 steps"):
        circuit.result()


def test_final_traces_are_read_at_end_of_each_group():
    protocol = bc.Protocol({"Short": "A+", "Long": "A+/B+"}, cs_duration=10, iti=1)
    twin = bc.simulate_spiking("rescorla_wagner", protocol, neurons=100, seed=1)
    rate = bc.simulate("rescorla_wagner", protocol)
    for name in ("x_final", "y_final"):
        assert twin.data[name].values == pytest.approx(rate.data[name].values, rel=0.1)
    probe = bc.Protocol({"Short": "#A", "Long": "#B"}, cs_duration=2)
    actual, expected = (
        bc.simulate("rescorla_wagner", probe, initial=initial).trials.response_mean.tolist()
        for initial in (twin, rate)
    )
    assert actual == pytest.approx(expected, abs=0.01)

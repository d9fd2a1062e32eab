"""The default dt meets its tolerance, with the fused reference and without a compiler."""

import brian2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import brian_conn as bc
from brian_conn.engines.network import refinement
from brian_conn.errors import CompilerError
from tests.oracles import compute_scaled_error, solve
from tests.simulation import test_narrow_features as features

COLUMNS = ["response_peak", "response_mean", "v_A", "v_B"]
SHORT_PROTOCOL = bc.Protocol(["A+", "AB+"], cs_duration=5, iti=1)
FAST_LEARNING = {"theta": 2.0, "lam": 0.5}
# A pulse that lies between the points of both the estimated step, 0.01, and twice that step.
PULSE = {"center": 0.505, "width": 0.003, "eta": 2.0}
PULSE_FEATURE = features.SHAPES["square"][0].format("since_onset")
PULSE_PROTOCOL = bc.Protocol("A+", cs_duration=1, iti=0)
PULSE_WEIGHT = -np.expm1(-2 * PULSE["width"] * PULSE["eta"])


@pytest.fixture
def without_compiler(monkeypatch):
    def fail_to_compile(*arguments, **keywords):
        raise CompilerError("no compiler")

    monkeypatch.setattr(refinement, "run_fused", fail_to_compile)


@pytest.fixture(params=["fused", "step doubling"])
def any_reference(request):
    if request.param != "fused":
        request.getfixturevalue("without_compiler")


@pytest.mark.parametrize("target", ["cython"], indirect=True)  # it takes 700,000 steps
def test_default_step_meets_tolerance_on_long_protocol(target):
    network, fused = (
        bc.simulate("hebb", "forward_blocking", engine=engine, seed=1, record=False).trials
        for engine in ("network", "fused")
    )
    columns = [*COLUMNS[:2], *fused.filter(like="v_")]
    assert compute_scaled_error(network[columns], fused[columns]) < 1e-3


def test_fast_learning_refines_the_step(any_reference):
    trials = bc.simulate("hebb", SHORT_PROTOCOL, FAST_LEARNING, engine="network").trials
    expected = solve("hebb", ["A+", "AB+"], FAST_LEARNING, cs=5, iti=1)
    assert compute_scaled_error(trials[COLUMNS], expected[COLUMNS]) < 1e-3


def test_pulse_between_two_steps_is_resolved(any_reference):
    model = features.build_model(PULSE_FEATURE, PULSE)
    trials = bc.simulate(model, PULSE_PROTOCOL, engine="network").trials
    assert_allclose(trials[["v_A", "response_peak"]], PULSE_WEIGHT, rtol=0, atol=1e-3)


@pytest.mark.parametrize("case", features.CASES[1::3], ids=str)
def test_step_doubling_resolves_random_features(case, without_compiler):
    draws = features.draw_parameters(case, 2, relative_widths=(0.02, 0.04), total_learning=0.04)
    actual, expected = features.simulate_with_reference(case, draws, "network")
    assert compute_scaled_error(actual[expected.columns], expected) < 1e-3


def test_explicit_step_is_not_refined():
    model = features.build_model(PULSE_FEATURE, PULSE)
    result = bc.simulate(model, PULSE_PROTOCOL, engine="network", dt=0.01)
    assert (result.settings["dt"], result.trials.v_A[0]) == (0.01, 0)


@pytest.mark.parametrize("target", ["numpy", "cpp_standalone"], indirect=True)
def test_circuit_refines_default_step(target):
    circuit = bc.Circuit(features.build_model(PULSE_FEATURE, PULSE), PULSE_PROTOCOL, subjects=3)
    brian2.Network(circuit).run(circuit.duration)
    assert_allclose(circuit.result().trials.v_A, PULSE_WEIGHT, rtol=0, atol=1e-3)


@pytest.mark.parametrize(
    "noise", ["1e-6*xi/time_unit**0.5", "1e-6*kick/time_unit"], ids=["xi", "random functions"]
)
def test_step_of_noisy_model_is_calibrated_without_noise(noise):
    model = features.build_model(PULSE_FEATURE, PULSE)
    jitter = f"djitter/dt = {noise} : 1\nkick = rand() + randn() + poisson(2) : 1"
    model = model.replace(adaptive=f"{model.adaptive}\n{jitter}")
    result = bc.simulate(model, PULSE_PROTOCOL, engine="network", seed=1)
    assert_allclose(result.trials.v_A, PULSE_WEIGHT, rtol=0, atol=1e-3)
    assert result.data.jitter_final.item() != 0


def test_rerun_keeps_the_step_until_an_argument_changes():
    model = features.build_model(PULSE_FEATURE, PULSE)
    first = bc.simulate(model, PULSE_PROTOCOL, {"eta": 0}, engine="network")
    second = first.rerun()
    assert second.settings == first.settings
    assert_array_equal(second.trials.v_A, first.trials.v_A)
    assert_allclose(second.rerun(params=PULSE).trials.v_A, PULSE_WEIGHT, rtol=0, atol=1e-3)


def test_refinement_past_step_limit_raises_simulation_error(monkeypatch):
    monkeypatch.setattr(refinement.limits, "MAX_FIXED_STEPS", 100_000)
    model = features.build_model(
        PULSE_FEATURE, {**PULSE, "center": 0.5053, "width": 1e-6, "eta": 1e6}
    )
    with pytest.raises(bc.SimulationError, match=r"error of 0\.4.*limit is 100,000.*pass dt="):
        bc.simulate(model, PULSE_PROTOCOL, engine="network")


def test_step_doubling_follows_random_event_updates(without_compiler):
    model = bc.Model(
        sensory="dx/dt = -x*int(since_offset > 0.5)*present/time_unit : 1",
        adaptive="response = outcome : 1",
        on_onset={"sensory": "x += 1 + 1e-6*randn()"},
        learned=["x"],
    )
    result = bc.simulate(model, PULSE_PROTOCOL.replace(iti=1), engine="network", seed=1)
    assert_allclose(result.trials.x_A, np.exp(-1.5), rtol=0, atol=2e-3)

import brian2
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import brian_conn as bc
from tests.oracles import compute_scaled_error, solve

RW = "rescorla_wagner"
both_engines = pytest.mark.parametrize(
    ("engine", "tolerance"), [("fused", 1e-5), ("network", 1e-3)]
)


def make_short_protocol(design, **settings):
    return bc.Protocol(design, **{"cs_duration": 5, "iti": 5, **settings})


@both_engines
def test_traces_match_closed_forms(engine, tolerance):
    protocol = bc.Protocol("A+", cs_duration=50, iti=10)
    data = bc.simulate(RW, protocol, {"theta": 0, "A": 1 / 7}, engine=engine).data.squeeze()
    time = data.time.values
    trace = (
        0.25 * (1 - np.exp(-0.4 * np.minimum(time, 50))) * np.exp(-0.3 * np.maximum(time - 50, 0))
    )
    assert_allclose(data.x, trace, atol=tolerance)
    assert data.y.sel(time=50) == pytest.approx(0.05 / 0.35, abs=tolerance)
    assert data.response.sel(time=50) == pytest.approx(0.5, abs=tolerance)
    assert_array_equal(data.z, time < 50)


def test_fast_traces_and_slow_learning_match_trial_level_rule():
    params = {"alpha": 50, "k1": 50, "k2": 2, "theta": 0.0005, "gamma": 0, "lam": 1}
    trials = bc.simulate(RW, bc.Protocol(["50A+", "50AB+"]), params).trials
    weights, history = np.zeros(2), []
    for present in [np.array([1, 0])] * 50 + [np.array([1, 1])] * 50:
        weights = weights + 0.01 * present * (1 - weights @ present)
        history.append(weights)
    assert_allclose(trials[["v_A", "v_B"]], history, atol=3e-3)


def test_rescorla_wagner_blocks_and_hebb_does_not():
    def get_final_weights_of_b(rule):
        trials = bc.simulate(rule, "blocking_control", keep="Compound").trials
        return list(trials.groupby("group", observed=True).v_B.last())

    assert get_final_weights_of_b(RW) == pytest.approx([0.0591, 0.1693], abs=1e-4)
    assert get_final_weights_of_b("hebb") == pytest.approx([2.63, 2.42], abs=0.01)


@both_engines
def test_inhibitor_has_negative_weight_and_no_response(engine, tolerance):
    result = bc.simulate(RW, make_short_protocol(["4A+/4AX-", "#X"]), {"theta": 2}, engine=engine)
    assert result.trials.v_X.iloc[-1] < -0.05
    assert result.data.y.min() < 0
    assert result.data.response.isel(time=-1).item() == 0
    assert not result.data.response.isnull().any()


def test_trial_table_rows_and_columns():
    protocol = bc.Protocol({"Long": {"One": "2A+", "Test": "#B"}, "Short": {"Test": "#A"}})
    trials = bc.simulate(RW, protocol, subjects=2).trials
    assert list(trials) == [
        *("group", "subject", "phase", "trial", "type"),
        *("response_peak", "response_mean", "peak_time", "v_A", "v_B"),
    ]
    assert list(trials.group) == ["Long"] * 6 + ["Short"] * 2
    assert list(trials.subject) == [0, 0, 0, 1, 1, 1, 0, 1]
    assert list(trials.trial) == [1, 2, 3, 1, 2, 3, 1, 1]
    assert list(trials.type) == ["A+", "A+", "#B"] * 2 + ["#A"] * 2


def test_editing_trial_table_does_not_modify_dataset():
    result = bc.simulate(RW, "blocking")
    result.trials.loc[0, ["response_peak", "v_A"]] = -1.0
    assert min(result.data.response_peak.min(), result.data.v_end.min()) >= 0


@both_engines
def test_parameters_by_cue_subject_and_phase(engine, tolerance):
    drug = bc.Phase("AB+", params={"theta": 0, "gamma": 0, "lam": 1})
    subjects = pd.DataFrame({"theta": [0.2, 0.4]})
    trials = bc.simulate(
        RW,
        make_short_protocol(["AB+", drug, "AB+"]),
        {"theta[B]": 0},
        subject_params=subjects,
        engine=engine,
    ).trials
    assert not trials.v_B.any()
    for subject, theta in enumerate(subjects.theta):
        subject_trials = trials[trials.subject == subject].reset_index()
        assert (subject_trials.theta == theta).all()
        expected = solve(RW, ["A+"], {"theta": theta}, cs=5, iti=5)
        assert subject_trials.v_A[0] == pytest.approx(expected.v_A[0], abs=tolerance)
        assert subject_trials.v_A[0] == subject_trials.v_A[1] < subject_trials.v_A[2]
        assert subject_trials.response_peak[1] > subject_trials.response_peak[2] + 0.05


def test_subject_params_apply_per_group():
    table = pd.DataFrame({"group": ["Control", "Blocking"], "subject": 0, "theta": [0, 0.1]})
    trials = bc.simulate(RW, "blocking_control", subject_params=table).trials
    indexed = bc.simulate(RW, "blocking_control", subject_params=table.set_index("group"))
    assert indexed.trials.equals(trials)
    assert not trials.v_A[trials.group == "Control"].any()
    assert trials.v_A[19] == pytest.approx(0.3057, abs=1e-4)


def test_sweep_equals_separate_runs():
    protocol, sweep = (
        bc.load_protocol("blocking_control"),
        {"theta[B]": [0.3, 0.1], "iti": [30, 5, 8]},
    )
    result = bc.simulate(RW, protocol, sweep=sweep, subjects=2)
    separate = [
        bc.simulate(RW, protocol.replace(iti=iti), {"theta[B]": theta}, subjects=2).trials
        for theta in sweep["theta[B]"]
        for iti in sweep["iti"]
    ]
    assert_allclose(result.trials.v_B, pd.concat(separate).v_B, rtol=1e-9)
    assert list(result.trials.iti.unique()) == [30, 5, 8]
    assert result.data.response_mean.dims == ("theta[B]", "iti", "group", "subject", "trial")


@both_engines
def test_run_continues_from_earlier_result(engine, tolerance):
    earlier = bc.simulate("hebb", make_short_protocol(["A+", "C+"]), engine=engine)
    later = bc.simulate("hebb", make_short_protocol(["AB+"]), initial=earlier, engine=engine).trials
    expected = solve("hebb", ["A+", "C+", "AB+"], cs=5, iti=5).tail(1)
    weights = ["v_A", "v_B", "v_C"]
    assert compute_scaled_error(later[weights], expected[weights]) < tolerance


def test_initial_weights_and_frozen_learning():
    initial = {"v[A]": 0.3, "v": -0.1}
    trials = bc.simulate(RW, "blocking", initial=initial, learning=False).trials
    assert_array_equal(trials[["v_A", "v_B"]], [[0.3, -0.1]] * 24)


def test_stored_seed_reproduces_run():
    protocol = bc.Protocol("!10A+/10B-", iti=(5, 50))
    first, second = (bc.simulate(RW, protocol, subjects=3) for _ in range(2))
    assert list(first.trials.type) != list(second.trials.type)
    assert first.trials.equals(bc.simulate(RW, protocol, subjects=3, seed=first.seed).trials)


def test_default_recording_depends_on_size_and_preserves_trials():
    small, unrecorded = bc.simulate(RW, "blocking"), bc.simulate(RW, "blocking", record=False)
    assert {"cs", "z", "x", "y", "v", "response"} <= set(small.data)
    assert small.trials.equals(unrecorded.trials)
    assert "time" not in bc.simulate(RW, "blocking", subjects=1000).data.dims
    selected = bc.simulate(RW, "blocking_control", record="v", record_dt=40).data
    assert "x" not in selected
    assert_allclose(selected.v.isel(time=slice(1, None)), selected.v_end, rtol=1e-12)


DIVERGING_PARAMS = {"lam": -50}


def test_diverging_fused_run_raises_simulation_error():
    with pytest.raises(bc.SimulationError, match=r"'y' diverged in trial 1 \(A\+\).*lam=-50"):
        bc.simulate(RW, "blocking", DIVERGING_PARAMS)


def test_diverging_network_run_raises_simulation_error():
    with pytest.raises(bc.SimulationError, match=r"'y' diverged in trial 2"):
        bc.simulate(RW, bc.Protocol("2A+", iti=1), DIVERGING_PARAMS, engine="network", dt=0.02)


def test_sweep_marks_only_diverged_points():
    with pytest.warns(bc.BrianConnWarning, match="2 of 8 sweep points diverged"):
        trials = bc.simulate(RW, "blocking", sweep={"lam": [0.1, -50, 0.1, 0.1] * 2}).trials
    assert_array_equal(trials.diverged, trials.lam == -50)
    assert_array_equal(trials.v_A.isna(), trials.diverged)
    assert_allclose(
        trials.v_A[~trials.diverged], np.tile(bc.simulate(RW, "blocking").trials.v_A, 6)
    )


def test_stiff_equations_raise_simulation_error():
    with pytest.raises(bc.SimulationError, match=r"'y' changed too fast"):
        bc.simulate(RW, "blocking", {"beta": 1e9})


def test_a_linear_trace_is_never_too_stiff():
    """The trace is 1/2 at once, so v approaches 2*lam at the rate theta/4."""
    trials = bc.simulate(RW, bc.Protocol("3A+"), {"alpha": 1e9, "k1": 1e9, "gamma": 0}).trials
    assert abs(trials.v_A - 0.2 * (1 - np.exp(-0.5 * trials.trial))).max() < 1e-5


@pytest.mark.parametrize("engine", ["fused", "network"])
def test_noise_depends_only_on_the_seed(engine):
    model = bc.Model(adaptive="dresponse/dt = xi/sqrt(time_unit) : 1")
    protocol, before = (
        bc.Protocol("A+", cs_duration=2, iti=2),
        brian2.get_device().get_random_state(),
    )
    first = bc.simulate(model, protocol, subjects=2000, seed=1, engine=engine)
    assert first.data.response_final.var() == pytest.approx(4, rel=0.1)
    assert first.trials.equals(first.rerun().trials)
    after = brian2.get_device().get_random_state()
    assert_array_equal(before["numpy_state"][1], after["numpy_state"][1])


@pytest.mark.parametrize("target", ["cpp_standalone"], indirect=True)
@both_engines
def test_simulate_does_not_use_standalone_device(target, engine, tolerance):
    device = brian2.get_device()
    trials = bc.simulate(RW, make_short_protocol("A+"), engine=engine).trials
    assert trials.v_A[0] == pytest.approx(solve(RW, ["A+"], cs=5, iti=5).v_A[0], abs=tolerance)
    assert brian2.get_device() is device
    assert not device.has_been_run


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "rescorla-wagner"}, "Did you mean 'rescorla_wagner'"),
        ({"protocol": "bloking"}, "Did you mean 'blocking'"),
        ({"protocol": "missing.toml"}, "no protocol file"),
        ({"engine": "fuse"}, "Did you mean 'fused'"),
        ({"params": {"thta": 1}}, "Did you mean 'theta'"),
        ({"params": {"theta[b]": 1}}, "Did you mean 'B'"),
        ({"params": {"beta[A]": 1}}, "all cues share"),
        ({"params": {"theta": float("nan")}}, "'theta' must be finite"),
        ({"params": {"theta": "0.1"}}, "must be a number"),
        ({"params": {"theta": 3 * brian2.Hz}}, "needs a time_unit"),
        ({"protocol": bc.Protocol(bc.Phase("A+", params={"gama": 0}))}, "Phase 1.*'gamma'"),
        ({"sweep": {"thta": [1]}}, "Did you mean 'theta'"),
        ({"sweep": {"theta": [1, float("inf")]}}, "item 1, must be finite"),
        ({"sweep": {"theta": []}}, "non-empty"),
        ({"sweep": {"theta": 0.1}}, "non-empty list"),
        ({"sweep": {"theta": [1, 2] * brian2.Hz}}, "needs a time_unit"),
        ({"sweep": {"iti": [5, -1]}}, "iti must be zero or positive"),
        ({"sweep": {"iti": [1, 2] * brian2.second}}, "needs a time_unit"),
        ({"sweep": {"context": ["K"]}}, "cannot be swept"),
        ({"sweep": dict.fromkeys(["theta", "alpha", "beta"], range(10**4))}, "Too many sweep"),
        ({"sweep": {"theta": np.ones(10**6)}, "subjects": 1000}, "keep="),
        ({"subjects": 0}, "at least 1"),
        ({"subjects": 10**9}, "Too many subjects"),
        ({"subjects": 3, "subject_params": {"theta": [1, 2]}}, "2 subjects, not 3"),
        ({"subject_params": {"subject": [1, 2], "theta": [1, 2]}}, "numbered 0, 1"),
        ({"seed": -1}, "seed"),
        ({"initial": {"w": 1}}, "Unknown state variable 'w'"),
        ({"initial": {"v[C]": 1}}, "Unknown cue 'C'"),
        ({"initial": {"y[A]": 1}}, "write 'y'"),
        ({"record": ["respons"]}, "Did you mean 'response'"),
        ({"record": True, "record_dt": 1e-7}, "Too many recorded values"),
        ({"keep": "test"}, "Did you mean 'Test'"),
        ({"dt": -1}, "dt must be positive"),
        ({"dt": 1e-9}, "Too many steps"),
        ({"dt": 3 * brian2.mV}, "must be a time"),
        ({"tolerance": 0}, "tolerance must be"),
        ({"tolerance": 1e-6, "engine": "network"}, "no tolerance"),
        ({"protocol": bc.Protocol("A+", iti=1e8), "engine": "network"}, "Too many steps"),
    ],
)
def test_invalid_argument_raises_input_error_before_compilation(options, message, monkeypatch):
    monkeypatch.setattr("brian_conn.engines.fused.engine.load_kernel", None)
    with pytest.raises(bc.InputError, match=message):
        bc.simulate(**{"model": RW, "protocol": "blocking", **options})


def test_continued_sweep_requires_same_points():
    sweep = {"theta": [0.1, 0.5]}
    earlier = bc.simulate(RW, make_short_protocol("A+"), sweep=sweep)
    later, combined = (
        bc.simulate(RW, make_short_protocol(design), sweep=sweep, initial=initial).data.v_final
        for design, initial in (("A+", earlier), ("2A+", None))
    )
    assert_allclose(later, combined, atol=1e-5)
    with pytest.raises(bc.InputError, match="same values of 'theta'"):
        bc.simulate(RW, make_short_protocol("A+"), sweep={"theta": [0.5, 0.1]}, initial=earlier)


@both_engines
def test_us_alone_gives_unconditioned_response(engine, tolerance):
    peak = bc.simulate(RW, make_short_protocol("+"), engine=engine).trials.response_peak[0]
    assert peak == pytest.approx(solve(RW, ["+"], cs=5).response_peak[0], abs=tolerance)


def test_shadowed_value_is_reported_or_dropped_from_settings():
    with pytest.warns(bc.BrianConnWarning, match="changes no trial"):
        bc.simulate(RW, bc.Protocol(bc.Phase("A+", iti=5)), sweep={"iti": [10, 500]})
    swept = bc.simulate(RW, make_short_protocol("A+"), {"theta": 0.5}, sweep={"theta": [0.1, 0.2]})
    assert swept.settings["params"] == {}
    with pytest.raises(bc.InputError, match="'theta' varies"):
        swept.rerun(params={"theta": 0.5})

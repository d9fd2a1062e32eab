"""A model's default ITI, its longest CS-US interval, and the intensity at a cue's onset."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from brian2 import Hz

import brian_conn as bc
from brian_conn.cli import main
from brian_conn.io.bundled import list_bundled_names

BLOCKING = {"Blocking": ["10N>+", "10NL>+/10#L"], "Control": ["", "10NL>+/10#L"]}
ONSET_MODELS = ["td_csc", "td_microstimulus", "spectral_timing"]
RW = bc.load_model("rescorla_wagner")
LONG_ITI = RW.replace(name="long_iti", timing={"iti": 70})
# v integrates the intensity of the latest onset over the 10 time units that follow it.
ONSET_INTEGRATOR = bc.Model(
    adaptive="response = z : 1",
    synapses="dv/dt = onset_intensity*int(since_onset < 10)/time_unit : 1 (clock-driven)",
    breakpoints=[10],
)


def get_trial_starts(result):
    return result.data.trial_start.values.ravel().tolist()


def make_trial(interval, intensity=1, count=1):
    stimuli = [bc.Stimulus("A", 0, 5, intensity), bc.Stimulus("US", interval, interval + 5)]
    return bc.Trial(stimuli, count=count)


def test_td_csc_blocks_at_its_default_iti():
    result = bc.simulate("td_csc", bc.Protocol(BLOCKING), record=False)
    last = result.trials.groupby("group", observed=True).response_mean.last()
    assert last.to_dict() == pytest.approx({"Blocking": 6.62, "Control": 7.73}, abs=0.01)
    assert result.protocol.settings["iti"] == 300


@pytest.mark.parametrize("name", list_bundled_names("model"))
def test_every_bundled_model_declares_its_timing(name):
    expected = (20, 20, 20) if name in ("hebb", "rescorla_wagner") else (30, 5, 300)
    timing = bc.load_model(name).timing
    assert (timing["cs_duration"], timing["us_duration"], timing["iti"]) == expected


@pytest.mark.parametrize(
    ("protocol", "expected"),
    [
        (bc.Protocol("3A+"), [0, 90, 180]),
        (bc.Protocol("3A+").replace(cs_duration=10), [0, 80, 160]),
        (pickle.loads(pickle.dumps(bc.Protocol("3A+"))), [0, 90, 180]),
        (bc.Protocol("3A+", iti=20), [0, 40, 80]),
        (bc.Protocol("3A+").replace(iti=0), [0, 20, 40]),
        (bc.Protocol([bc.Phase("A+", iti=20), "2A+"]), [0, 40, 130]),
    ],
)
def test_default_iti_applies_only_where_none_is_given(protocol, expected):
    assert get_trial_starts(bc.simulate(LONG_ITI, protocol)) == expected


def test_stored_result_keeps_its_iti_and_another_model_overrides_it(tmp_path):
    bc.simulate(LONG_ITI, bc.Protocol("2A+")).save(tmp_path / "result.nc")
    result = bc.load_result(tmp_path / "result.nc")
    assert result.protocol.settings["iti"] == 70
    assert get_trial_starts(result.rerun()) == [0, 90]
    assert get_trial_starts(result.rerun(model=RW.replace(timing={"iti": 5}))) == [0, 25]
    without_timing = bc.Model.from_dict({**RW.to_dict(), "timing": {}})
    assert get_trial_starts(result.rerun(model=without_timing)) == [0, 40]


def test_command_line_uses_default_iti(tmp_path):
    (tmp_path / "model.toml").write_text(
        'base = "rescorla_wagner"\n[timing]\niti = 70', encoding="utf-8"
    )
    main(["run", "blocking", "--model", str(tmp_path / "model.toml"), "--out", str(tmp_path)])
    expected = bc.simulate(RW, bc.load_protocol("blocking").replace(iti=70)).trials.v_A
    np.testing.assert_allclose(pd.read_csv(tmp_path / "trials.csv").v_A, expected, rtol=1e-4)


def test_fit_uses_default_iti():
    model = LONG_ITI.replace(parameters={"gamma": 0.01})
    trials = bc.simulate(model, bc.Protocol("8A+", iti=70)).trials
    data = trials[["trial"]].assign(response=trials.response_mean)
    fitted = bc.fit(model, bc.Protocol("8A+"), data, {"gamma": (0.001, 0.1)}, seed=0)
    assert fitted.protocol.settings["iti"] == 70
    assert fitted.params["gamma"] == pytest.approx(0.01, rel=0.01)


def test_compare_accepts_only_difference_in_default_iti():
    protocol = bc.Protocol("!3A+/3B-")
    reference = bc.simulate(RW, protocol, seed=1)
    results = {"reference": reference, "other": bc.simulate(LONG_ITI, protocol, seed=1)}
    assert (bc.compare(results).overall.n == 6).all()
    for other, message in (
        (bc.simulate(LONG_ITI, protocol, seed=2), "trial orders"),
        (bc.simulate(RW, protocol.replace(iti=70), seed=1), "timing"),
        (bc.simulate(LONG_ITI, protocol.replace(cs_duration=10), seed=1), "timing"),
    ):
        with pytest.raises(bc.InputError, match=message):
            bc.compare({"reference": reference, "other": other})


def test_compare_rejects_other_random_itis_under_different_defaults():
    protocol = bc.Protocol([bc.Phase("2A+", iti=(10, 30)), "2A-"])
    results = {"a": bc.simulate(RW, protocol, seed=1), "b": bc.simulate(LONG_ITI, protocol, seed=2)}
    with pytest.raises(bc.InputError, match="random ITIs"):
        bc.compare(results)


def test_stimuli_must_have_iti_of_circuit():
    protocol = bc.Protocol("2A+")
    circuit = bc.Circuit(LONG_ITI, protocol, dt=0.1)
    assert circuit.duration / protocol.time_unit == pytest.approx(180)
    stimuli = bc.Stimuli(protocol)
    with pytest.raises(bc.InputError, match=r"iti=20.*iti=70.*circuit\.protocol"):
        circuit.drive("A", stimuli.population("A"), 100 * Hz)
    stimuli = bc.Stimuli(circuit.protocol)
    circuit.drive("A", stimuli.population("A"), 100 * Hz)
    assert stimuli.duration / circuit.duration == pytest.approx(1)


def test_timing_is_merged_with_that_of_base(tmp_path):
    (tmp_path / "mine.toml").write_text('base = "td_csc"\n[timing]\ncs_duration = 10')
    model = bc.load_model(tmp_path / "mine.toml")
    assert model.timing == {"cs_duration": 10, "us_duration": 5, "iti": 300}
    assert model.max_interval == "n_elements*spacing"
    assert model.replace(sensory="feature = cs : 1").max_interval is None


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"timing": {"ity": 1}}, "Did you mean 'iti'"),
        ({"timing": {"iti": -1}}, "at least 0"),
        ({"timing": {"cs_duration": 0}}, "greater than 0"),
        ({"timing": {"iti": "long"}}, "timing.iti must be a number"),
        ({"timing": 300}, "timing .*got 300"),
        ({"max_interval": "x"}, "max_interval: .*only parameters"),
    ],
)
def test_invalid_declarations_are_rejected(changes, message):
    with pytest.raises(bc.InputError, match=message):
        RW.replace(**changes)


@pytest.mark.parametrize(
    ("model", "params"),
    [
        ("td_csc", {"spacing": 5}),
        ("td_microstimulus", {"tau_memory": 200}),
        ("spectral_timing", {"fastest": 0.04, "hold": 300}),
    ],
)
def test_long_interval_is_rejected_until_named_parameters_cover_it(model, params):
    probe = bc.Trial([bc.Stimulus("A", 0, 5)], probe=True, window=(0, 300))
    protocol = bc.Protocol([make_trial(200, count=30), probe], iti=600)
    for name in params:
        with pytest.raises(bc.InputError, match=f"200 time units after 'A'.*{name}"):
            bc.simulate(model, protocol)
    trials = bc.simulate(model, protocol, params, record=False).trials
    assert trials.peak_time.iloc[-1] == pytest.approx(200, rel=0.15)


@pytest.mark.parametrize(
    "options",
    [
        {"sweep": {"cs_duration": [20, 200]}},
        {"sweep": {"spacing": [2.5, 0.1]}},
        {"params": {"spacing[A]": 0.1}},
        {"subject_params": {"spacing": [2.5, 0.1]}},
        {"protocol": bc.Protocol(["A+", bc.Phase("A+", params={"spacing": 0.1})], us_duration=5)},
    ],
)
def test_interval_is_checked_in_every_run_and_phase(options):
    with pytest.raises(bc.InputError, match="spacing"):
        bc.simulate("td_csc", **{"protocol": bc.Protocol("A+", us_duration=5), **options})


def test_one_cue_within_interval_suffices():
    stimuli = [bc.Stimulus("K", 0, 300), bc.Stimulus("A", 250, 280), bc.Stimulus("US", 275, 280)]
    assert bc.simulate("td_csc", bc.Protocol([bc.Trial(stimuli)])).trials.v_A[0] > 0


@pytest.mark.parametrize("model", ONSET_MODELS)
def test_weaker_cue_gives_weaker_response(model):
    groups = {f"{level}": [make_trial(25, level, count=10)] for level in (1, 0.5)}
    trials = bc.simulate(model, bc.Protocol(groups, window=(0, 25)), record=False).trials
    strong, weak = trials.query("trial == 10").response_mean
    assert 0 < weak < 0.6 * strong


@pytest.mark.parametrize("engine", ["fused", "network"])
def test_onset_intensity_outlasts_cue_and_carries_over(engine):
    options = {"engine": engine, "dt": 0.01 if engine == "network" else None, "record": False}
    trials = [bc.Trial([bc.Stimulus("A", 0, 2, 3), bc.Stimulus("US", 0, 2)], iti=20)]
    trials.append(bc.Trial([bc.Stimulus("A", 0, 2, 0.5)], iti=2))
    first = bc.simulate(ONSET_INTEGRATOR, bc.Protocol(trials), **options)
    np.testing.assert_allclose(first.trials.v_A, [30, 32], atol=0.05)
    second = bc.simulate(ONSET_INTEGRATOR, bc.Protocol("+"), initial=first, **options)
    assert second.trials.v_A[0] == pytest.approx(35, abs=0.05)

    # A result of version 0.1.0 has no such variable, and its cues acted at an intensity of 1.
    stored = bc.Result(first.data.drop_vars("onset_intensity_final"))
    second = bc.simulate(ONSET_INTEGRATOR, bc.Protocol("+"), initial=stored, **options)
    assert second.trials.v_A[0] == pytest.approx(38, abs=0.05)


def test_format_1_result_continues_under_current_model():
    stored = bc.load_result(Path(__file__).parents[1] / "result/format_1/timing_model.nc")
    current, expected = (
        bc.simulate(model, stored.protocol, initial=stored, seed=1).trials.response_mean
        for model in ("td_microstimulus", stored.model)
    )
    assert expected.max() > 0
    np.testing.assert_allclose(current, expected, rtol=1e-3, atol=1e-6)


def test_model_may_define_onset_intensity_itself():
    model = ONSET_INTEGRATOR.replace(parameters={"onset_intensity": 7})
    assert bc.simulate(model, bc.Protocol("A+")).trials.v_A[0] == pytest.approx(70)
    system = RW.replace(sensory="x = cs : 1\nonset_intensity : 1").system
    assert system.variables["onset_intensity"].kind == "state"


def test_score_phenomena_reports_interval_beyond_model_as_missing():
    model = bc.load_model("td_csc").replace(parameters={"spacing": 0.8})
    with pytest.warns(bc.BrianConnWarning, match="delay_beats_trace.*spacing"):
        scores = bc.score_phenomena(model, ["delay_beats_trace", "acquisition"])
    assert scores.effect.isna().tolist() == [True, False]

"""The settings `intensity` and `features`."""

import json
import pickle

import numpy as np
import pytest

import brian_conn as bc
from brian_conn.protocol.schedule import draw_schedule

FEATURES = {"A": {"f1": 1, "f2": 0.5}, "B": {"f2": 1, "f3": 0.25}}


def get_levels(protocol, times):
    events = draw_schedule(protocol).events
    run = events.get_run_events(0, 0)
    return {n: run.get_levels(k, np.array(times)).tolist() for k, n in enumerate(events.stimuli)}


def test_generalisation_follows_the_delta_rule():
    protocol = bc.Protocol(["5A+/5B-", "#A/#B/#AB"], features=FEATURES, intensity={"B": 0.8})
    params = {"alpha": 0.5, "beta_on": 0.5, "beta_off": 0.5}
    trials = bc.simulate("rescorla_wagner_1972", protocol, params).trials
    a, b, weights = np.array([1, 0.5, 0]), 0.8 * np.array([0, 1, 0.25]), np.zeros(3)
    for pattern, outcome in [(a, 1), (b, 0)] * 5:
        weights += 0.25 * pattern * (outcome - weights @ pattern)
    assert trials.type.tail(3).tolist() == ["#A", "#B", "#AB"]
    np.testing.assert_allclose(trials[["v_f1", "v_f2", "v_f3"]].iloc[-1], weights)
    np.testing.assert_allclose(trials.response_mean.tail(3), np.array([a, b, a + b]) @ weights)


def test_overlapping_explicit_cues_sum():
    stimuli = [bc.Stimulus("A", 0, 10, 2), bc.Stimulus("B", 5, 15), bc.Stimulus("US", 10, 15)]
    levels = get_levels(bc.Protocol([bc.Trial(stimuli)], features=FEATURES), [1, 6, 11, 16])
    assert levels["f1"] == [2, 2, 0, 0]
    assert levels["f2"] == [1, 2, 1, 0]


def test_phase_overrides_one_cue():
    phases = ["AB+", bc.Phase("AB+", intensity={"B": 0})]
    protocol = bc.Protocol(phases, intensity={"A": 0.5, "A&B": 0.1}, configural=True)
    levels = get_levels(protocol, [1, 41])
    assert levels == {"A": [0.5, 0.5], "A&B": [0.1, 0], "B": [1, 0], "US": [1, 1]}


def test_files_and_tables_give_the_same_protocol(tmp_path):
    expected = bc.Protocol(
        {"G": {"Training": bc.Phase("4A>+/4B-", shuffle=True)}},
        name="design",
        features=FEATURES,
        intensity={"A": 0.5},
        p_us=0.5,
        gap=(1, 3),
        cs_duration=(10, 20),
    )
    features = "A = {f1 = 1, f2 = 0.5}, B = {f2 = 1, f3 = 0.25}"
    (tmp_path / "design.toml").write_text(
        f"features = {{ {features} }}\nintensity.A = 0.5\np_us = 0.5\ngap = [1, 3]\n"
        'cs_duration = [10, 20]\n[groups.G]\nTraining = { trials = "4A>+/4B-", shuffle = true }'
    )
    (tmp_path / "design.csv").write_text(
        "Group,Training,Training shuffle,features,intensity,p_us,gap,cs_duration\n"
        f'G,4A>+/4B-,yes,"{features}",A=0.5,0.5,1 to 3,10 to 20\n'
    )
    assert bc.load_protocol(tmp_path / "design.toml") == expected
    assert bc.load_protocol(tmp_path / "design.csv") == expected
    assert bc.Protocol.from_dict(json.loads(json.dumps(expected.to_dict()))) == expected
    assert pickle.loads(pickle.dumps(expected)) == expected
    assert "intensity={A: 0.5}" in repr(expected)


def test_trial_table_takes_features():
    protocol = bc.Protocol.from_trials({"type": ["A+", "B-"]}, features=FEATURES)
    assert get_levels(protocol, [1, 41])["f2"] == [0.5, 1]


def test_setting_names_remain_valid_for_phases():
    assert bc.Protocol({"intensity": {"shuffle": "2A+"}}).phases == ("shuffle",)
    assert bc.Protocol({"Group": ["G"], "Intensity": ["2A+"]}).phases == ("Intensity",)
    with pytest.raises(bc.InputError, match="This is a setting"):
        bc.Protocol({"G": {"Training": "2A+", "shuffle": True}})


def test_unused_entry_is_accepted_if_every_cue_has_one():
    assert bc.Protocol("A+", features=FEATURES).cues == ("f1", "f2")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"intensity": {"a": 0.5}}, "cue in intensity"),
        ({"intensity": 0.5}, "must map names"),
        ({"intensity": {"A": -1}}, "zero or positive"),
        ({"intensity": {"US": 2}}, "us_intensity"),
        ({"intensity": {"K": 2}, "context": "K"}, "context 'K'"),
        ({"features": {"a": {"f": 1}}}, "cue in features"),
        ({"features": {"A": {}}}, "at least one feature"),
        ({"features": {"A": ["f"]}}, "must map names"),
        ({"features": {"A": {"US": 1}}}, "would be read as a cue"),
        ({"features": {"A": {"K": 1}}, "context": "K"}, "also a feature"),
    ],
)
def test_invalid_setting(settings, message):
    with pytest.raises(bc.InputError, match=message):
        bc.Protocol("A+", **settings)

"""Optional columns and settings of event logs and trial tables, and the checks of their onsets."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import brian_conn as bc
from brian_conn.protocol.schedule import draw_schedule

STIMULI = {"A": "A", "B": "B", "shock": "+", "rating": None}
FEATURES = {"A": {"f1": 1, "f2": 0.3}, "B": {"f2": 0.6, "f3": 0}}


def make_events(*rows, **columns):
    return pd.DataFrame(rows, columns=["onset", "duration", "trial_type"]).assign(**columns)


def build_protocol(events, **options):
    return bc.Protocol.from_events(events, STIMULI, time_unit="1 s", literal=True, **options)


def list_trials(protocol):
    return [(t.label, start) for t, start, _ in draw_schedule(protocol).iterate_trials(0, 0)]


def draw_run(generator, trial_count):
    rows = []
    for onset in generator.uniform(14, 22, trial_count).cumsum():
        kind = generator.integers(3)
        rows += [(onset, 4, "AAB"[kind])] + [(onset + 3.5, 0.5, "shock")] * int(kind == 0)
    return rows


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"subject": ["s1", "s1", "s2"]}, "row 2: subject 's2' has no trial"),
        ({"group": ["g", "g", "h"]}, "row 2: group 'h' has no trial"),
        ({"group": ["g", "g", "h"], "subject": 1}, "row 2: group 'h', subject 1 has no trial"),
    ],
)
def test_subject_with_only_ignored_rows_is_an_error(columns, message):
    events = make_events((0, 4, "A"), (5, 1, "rating"), (5, 1, "rating"), **columns)
    with pytest.raises(bc.InputError, match=message):
        build_protocol(events)
    table = events.drop(columns=["onset", "duration"]).rename(columns={"trial_type": "type"})
    with pytest.raises(bc.InputError, match=message):
        bc.Protocol.from_trials(table, {"A": "A+", "rating": None})


def test_ignored_rows_need_no_subject():
    events = make_events((0, 4, "A"), (5, 1, "rating"), subject=["s1", None])
    assert build_protocol(events).subject_labels == ("s1",)


def test_subject_with_only_omitted_outcomes_is_an_error():
    events = make_events((0, 4, "A"), (0, 1, "shock"), subject=[1, 2], intensity=[1, 0])
    with pytest.raises(bc.InputError, match="row 1: no row of this subject presents a stimulus"):
        build_protocol(events)


@pytest.mark.parametrize("trial_count", [4, 6, 8, 16])
def test_shuffled_runs_are_accepted(trial_count):
    generator, rejected_count = np.random.default_rng(trial_count), 0
    for _ in range(150):
        events = make_events(*draw_run(generator, trial_count)).sample(
            frac=1, random_state=generator
        )
        try:
            build_protocol(events)
        except bc.InputError:
            rejected_count += 1
    assert rejected_count <= 1


@pytest.mark.parametrize(("run_count", "trial_count"), [(2, 6), (3, 4), (2, 16), (10, 3)])
def test_concatenated_runs_are_rejected(run_count, trial_count):
    generator = np.random.default_rng(0)
    for _ in range(20):
        rows = [row for _ in range(run_count) for row in draw_run(generator, trial_count)]
        with pytest.raises(bc.InputError, match="the onsets restart"):
            build_protocol(make_events(*rows))


def test_brief_cues_are_not_milliseconds():
    protocol = build_protocol(make_events(*((60 * k, 0.05, "A") for k in range(4))))
    assert_allclose([start for _, start in list_trials(protocol)], [0, 60, 120, 180])


@pytest.mark.parametrize(
    "settings",
    [
        {"features": FEATURES},
        {"features": FEATURES, "intensity": {"A": 0.5}},
        {"intensity": {"B": 0}},
    ],
)
def test_cue_patterns_of_events_equal_those_of_explicit_trials(settings):
    trials = [
        [("A", 0, 6), ("B", 2, 8), ("shock", 7, 8)],
        [("B", 0, 8)],
        [("A", 0, 8), ("B", 0, 8)],
    ]
    rows = [(20 * k + a, b - a, name) for k, trial in enumerate(trials) for name, a, b in trial]
    options = {"iti": 12, "window": (0, 6), **settings}
    logged = bc.Protocol.from_dict(build_protocol(make_events(*rows), **options).to_dict())
    explicit = bc.Protocol(
        [bc.Trial([bc.Stimulus(*stimulus) for stimulus in trial]) for trial in trials],
        us="shock",
        **options,
    )
    assert logged.cues == explicit.cues
    columns = ["response_mean", *(f"v_{cue}" for cue in explicit.cues)]
    actual, expected = (bc.simulate("rescorla_wagner", p).trials for p in (logged, explicit))
    assert expected[columns].to_numpy().max() > 0
    assert_allclose(actual[columns], expected[columns], atol=1e-9)
    assert actual["type"].tolist() == ["AB+", "B-", "AB-"]


def test_trial_table_intensity_scales_the_outcome_or_else_the_cues():
    table = {"type": ["A+", "A+", "A+", "A-", "A+"], "intensity": [0.5, None, 0, 0.25, 2]}
    protocol = bc.Protocol.from_trials(table)
    templates = [t for t, _, _ in draw_schedule(protocol).iterate_trials(0, 0)]
    assert [(t.label, [p.intensity for p in t.pulses]) for t in templates] == [
        ("A+", [1, 0.5]),
        ("A+", [1, 1]),
        ("A-", [1]),
        ("A-", [0.25]),
        ("A+", [1, 2]),
    ]
    model = bc.Model(
        adaptive="response = outcome : 1", on_trial_end={"sensory": "x = 0"}, sensory="x : 1"
    )
    trials = bc.simulate(model, protocol, sweep={"us_intensity": [1, 3]}, engine="network").trials
    assert_allclose(trials.response_mean, [0.5, 1, 0, 0, 2, 1.5, 3, 0, 0, 6])


@pytest.mark.parametrize(
    ("sessions", "numbers"),
    [
        ([10, 10, 2, 2], [2, 1, 1, 2]),
        ([10, 10, 2, 2], [4, 3, 1, 2]),
        (["post", "post", "pre", "pre"], [4, 3, 1, 2]),
    ],
)
def test_trial_table_is_ordered_by_session(sessions, numbers):
    table = {"type": ["D+", "C+", "A+", "B+"], "session": sessions, "trial": numbers}
    protocol = bc.Protocol.from_trials(table, iti=5, session_gap="1 min", time_unit="1 s")
    assert list_trials(bc.Protocol.from_dict(protocol.to_dict())) == [
        ("A+", 0),
        ("B+", 25),
        ("C+", 105),
        ("D+", 130),
    ]
    assert bc.simulate("rescorla_wagner", protocol).trials.session.tolist() == sessions[::-1]


@pytest.mark.parametrize("name", ["onset", "cs_duration", "context", "us_intensity"])
def test_column_that_looks_like_a_setting_warns(name):
    with pytest.warns(bc.BrianConnWarning, match=f"the column '{name}' has no effect"):
        bc.Protocol.from_trials({"type": ["A+"], name: [2]})


def test_integer_runs_stay_integers(tmp_path):
    text = "onset\tduration\ttrial_type\n0\t4\tA\n3\t1\tshock\n"
    for subject, run in (("1", 1), ("1", 2), ("2", 1)):
        (tmp_path / f"sub-{subject}_ses-01_run-{run}_events.tsv").write_text(text)
    bc.simulate("rescorla_wagner", build_protocol(tmp_path)).save(tmp_path / "result.nc")
    result = bc.load_result(tmp_path / "result.nc")
    assert result.trials.run.dtype == np.int64
    assert result.trials[["session", "run"]].to_numpy().tolist() == [["01", k] for k in (1, 2, 1)]
    assert len(result.to_events("response_mean", subject=1, run=2)) == 1
    with pytest.raises(bc.InputError, match=r"has 1, 2\. Choose one, as run=1"):
        result.to_events("response_mean", subject=1)

    (tmp_path / "trials.csv").write_text("type,Session\nA+,1\nA+,2\n")
    protocol = bc.Protocol.from_trials(tmp_path / "trials.csv")
    assert bc.simulate("rescorla_wagner", protocol).trials.session.tolist() == [1, 2]
    (tmp_path / "codes.csv").write_text("time,code,run\n0,1,3\n")
    assert bc.convert_codes(tmp_path / "codes.csv", {"food": 1}).run.tolist() == [3]


def test_fit_matches_the_rows_of_a_trial_table_with_sessions_out_of_order():
    table = pd.DataFrame(
        {"session": [1] * 4 + [2] * 4, "type": "A+", "intensity": [1, 0, 2, 1] * 2}
    )
    protocol = bc.Protocol.from_trials(table, us_duration=5)
    table["response"] = bc.simulate(
        "rescorla_wagner", protocol, {"theta": 0.3}
    ).trials.response_mean
    table = table.sort_values("session", ascending=False, kind="stable")
    protocol = bc.Protocol.from_trials(table, us_duration=5)
    fitted = bc.fit("rescorla_wagner", protocol, table, {"theta": (0.05, 1)})
    assert fitted.params["theta"] == pytest.approx(0.3, abs=1e-3)

"""The schedule that an event log or a trial table gives, and its errors."""

import pickle

import numpy as np
import pandas as pd
import pytest

import brian_conn as bc
from brian_conn.protocol.schedule import draw_schedule

COLUMNS = ["onset", "duration", "trial_type"]
STIMULI = {"A": "A", "B": "B", "C": "C", "shock": "+", "paired": "A+", "rating": None}


def make_events(*rows, **columns):
    return pd.DataFrame(rows, columns=COLUMNS).assign(**columns)


def build_protocol(events, stimuli=STIMULI, **options):
    defaults = {"time_unit": "1 s", "iti": 7, "literal": True}
    return bc.Protocol.from_events(events, stimuli, **defaults | options)


def list_trials(protocol, subject=0, group=0):
    """Return (label, start, pulses) for each trial, with times from the first onset."""
    return [
        (
            t.label,
            round(start, 6),
            sorted((round(start + p.start, 6), round(start + p.stop, 6), p.name) for p in t.pulses),
        )
        for t, start, _ in draw_schedule(protocol).iterate_trials(group, subject)
    ]


def list_templates(protocol, subject=0):
    return [template for template, _, _ in draw_schedule(protocol).iterate_trials(0, subject)]


def segment_with_loop(rows, max_gap):
    """The documented rules, one event at a time. Return None if two trials overlap."""
    trials, last_cue, lone_us_stop = [], None, -1
    for start, stop, name in sorted(rows, key=lambda row: (row[0], row[2] == "US")):
        if name == "US":
            gap = last_cue and (last_cue[1] - last_cue[0] if max_gap is None else max_gap)
            is_first = last_cue is None or start > last_cue[1] + gap
            lone_us_stop = stop if is_first else lone_us_stop
        else:
            is_first = (last_cue is None or start >= last_cue[1]) and start >= lone_us_stop
            last_cue = (start, stop) if last_cue is None or stop >= last_cue[1] else last_cue
        if is_first and trials and start < max(pulse[1] for pulse in trials[-1]):
            return None
        trials += [[]] * is_first
        trials[-1].append((start, stop, name))
    return trials


def draw_pulses(generator):
    """Times are integers, so that edges often coincide. No stimulus overlaps itself."""
    pulses = []
    for name, max_duration in (("A", 6), ("B", 6), ("US", 3)):
        stop = 0
        for _ in range(generator.integers(1, 5)):
            start = stop + int(generator.integers(0, 16))
            stop = start + int(generator.integers(1, max_duration))
            pulses.append((start, stop, name))
    return pulses


@pytest.mark.parametrize("max_gap", [None, 0, 4])
def test_segmentation_agrees_with_a_loop_over_events(max_gap):
    generator, rows, expected = np.random.default_rng(13), [], []
    options = {"stimuli": None, "time_unit": "0.1 s", "max_gap": max_gap}
    rejected_count = 0
    while len(expected) < 150:
        pulses = draw_pulses(generator)
        # Tenths of a second are inexact in binary, so that onset + duration has rounding errors.
        subject_rows = [(3.3 + a / 10, (b - a) / 10, name) for a, b, name in pulses]
        if (trials := segment_with_loop(pulses, max_gap)) is not None:
            rows += [(*row, len(expected)) for row in subject_rows]
            expected.append(trials)
        elif (rejected_count := rejected_count + 1) < 8:
            with pytest.raises(bc.InputError, match="of the previous trial"):
                build_protocol(make_events(*subject_rows), **options)
    assert rejected_count > 3
    events = pd.DataFrame(rows, columns=[*COLUMNS, "subject"]).sort_values(
        "trial_type", kind="stable"
    )
    schedule = draw_schedule(build_protocol(events, **options))
    for subject, trials in enumerate(expected):
        actual, origin = list(schedule.iterate_trials(0, subject)), trials[0][0][0]
        assert len(actual) == len(trials)
        for (template, start, _), pulses in zip(actual, trials, strict=True):
            times = [
                (round(origin + start + p.start, 6), round(origin + start + p.stop, 6), p.name)
                for p in template.pulses
            ]
            assert sorted(times) == sorted(pulses)
            cues = "".join(sorted({name for *_, name in pulses} - {"US"}))
            outcomes = [p for p in template.pulses if p.name == "US"]
            assert template.label == cues + ("+" if outcomes else "-")
            first, last = template.window
            assert 0 <= first < last <= template.length
            if cues and any(us.start < last and first < us.stop for us in outcomes):
                assert any(
                    us.start == first or us.start < first < last <= us.stop for us in outcomes
                )


PAIRED = [
    ("A+", 0, [(0, 4, "A"), (3.5, 4, "US")]),
    ("B-", 20, [(20, 24, "B")]),
    ("A-", 45, [(45, 49, "A")]),
]


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        ([(10, 4, "A"), (13.5, 0.5, "shock"), (30, 4, "B"), (55, 4, "A")], {}),
        ([(10, 4, "paired"), (30, 4, "B"), (55, 4, "A")], {"us_duration": "0.5 s"}),
        (
            [(10, 0, "A"), (13.5, "n/a", "shock"), (30, None, "B"), (55, 0, "A")],
            {"us_duration": 0.5, "cs_duration": "4 s"},
        ),
        (
            [
                (55, 4, "A"),
                (13.5, 0.5, "shock"),
                ("n/a", "slow", "rating"),
                (30, 4, "B"),
                (10, 4, "A"),
            ],
            {},
        ),
        (
            [(10_000, 4, "A"), (13_500, 0.5, "shock"), (30_000, 4, "B"), (55_000, 4, "A")],
            {"onset_unit": "ms"},
        ),
        ([(-2, 4, "A"), (1.5, 0.5, "shock"), (18, 4, "B"), (43, 4, "A")], {}),
    ],
    ids=["us_row", "us_in_type", "no_durations", "unsorted_with_rating", "ms", "negative_onset"],
)
def test_equivalent_logs_give_one_schedule(rows, options):
    protocol = build_protocol(make_events(*rows), **options)
    assert list_trials(protocol) == PAIRED
    assert {template.window for template in list_templates(protocol)} == {(0, 3.5)}


def test_types_are_stimuli_without_a_mapping():
    events = make_events((0, 4, "CS+"), (3, 1, "shock"), (20, 4, "CS-"))
    protocol = bc.Protocol.from_events(events, time_unit="1 s", us="shock")
    assert protocol.cues == ("CS+", "CS-")
    assert [label for label, *_ in list_trials(protocol)] == ["(CS+)+", "(CS-)-"]


def test_runs_and_sessions_follow_in_numerical_order():
    events = make_events(
        (5, 4, "C"), (5, 4, "B"), (2, 4, "A"), session=["10", "2", "2"], run=[1, 2, 1]
    )
    starts = {
        "session_gap": [0, 4 + 86_400 + 5, 2 * (4 + 86_400 + 5)],
        "run_gap": [0, 4 + 60 + 5, 69 + 4 + 86_400 + 5],
    }
    for name, options in (("session_gap", {}), ("run_gap", {"run_gap": "1 min"})):
        trials = list_trials(build_protocol(events, session_gap="1 d", **options))
        assert [trial[:2] for trial in trials] == list(
            zip(["A-", "B-", "C-"], starts[name], strict=True)
        )
    assert [start for _, start, _ in list_trials(build_protocol(events))] == [0, 16, 32]


def test_named_sessions_follow_each_subjects_rows_or_an_ordered_categorical():
    sessions = ["drug", "saline", "saline", "drug"]
    events = make_events(*((0, 4, cue) for cue in "ABBA"), subject=[1, 1, 2, 2], session=sessions)
    ordered = pd.Categorical(sessions, ["saline", "drug"], ordered=True)
    for column, expected in ((sessions, ["A-", "B-"]), (ordered, ["B-", "B-"])):
        protocol = bc.Protocol.from_dict(build_protocol(events.assign(session=column)).to_dict())
        assert [list_trials(protocol, subject)[0][0] for subject in (0, 1)] == expected


def test_days_between_onsets_are_not_milliseconds():
    events = make_events(*((day * 86_400 + k * 60, 4, "A") for day in range(3) for k in range(2)))
    assert list_trials(build_protocol(events))[2][1] == 86_400


def test_trial_column_overrides_the_rules_and_may_restart():
    events = make_events(
        (0, 4, "A"),
        (6, 4, "B"),
        (30, 1, "shock"),
        (40, 4, "A"),
        (60, 4, "A"),
        trial=[1, 1, 1, 2, 1],
        phase=[*"xxxx", "y"],
    )
    templates = list_templates(build_protocol(events))
    assert [(t.phase, t.label, t.window) for t in templates] == [
        ("x", "AB+", (6, 10)),
        ("x", "A-", (0, 4)),
        ("y", "A-", (0, 4)),
    ]


def test_intensity_and_probe_columns():
    events = make_events(
        (0, 4, "paired"),
        (20, 4, "paired"),
        (40, 4, "B"),
        intensity=[0.3, 0, 0.5],
        probe=["no", None, "TRUE"],
    )
    templates = list_templates(build_protocol(events, us_duration=1, us_intensity=2))
    assert [(t.label, t.probe, [p.intensity for p in t.pulses]) for t in templates] == [
        ("A+", False, [1, 0.6]),
        ("A-", False, [1]),
        ("#B", True, [0.5]),
    ]


@pytest.mark.parametrize(
    ("rows", "windows"),
    [
        (
            [(0, 4, "A"), (3, 1, "shock"), (20, 5, "A"), (22, 1, "shock"), (40, 6, "A")],
            [(0, 2)] * 3,
        ),
        ([(0, 4, "A"), (6, 1, "shock"), (20, 4, "A")], [(0, 4)] * 2),
        ([(0, 4, "A"), (0, 1, "shock"), (20, 4, "A")], [(0, 4)] * 2),
        (
            [(0, 4, "A"), (2, 1, "shock"), (20, 9, "B"), (28, 1, "shock"), (40, 9, "C")],
            [(0, 2), (0, 8), (0, 2)],
        ),
        ([(0, 2, "shock"), (1, 4, "A")], [(2, 5)]),
    ],
    ids=["jittered_us", "trace", "simultaneous", "for_each_cue", "backward"],
)
def test_default_window(rows, windows):
    assert [t.window for t in list_templates(build_protocol(make_events(*rows)))] == windows


RESTARTING = [(onset + shift, 4, "A") for shift in (0, 7) for onset in (10, 30, 50)]


@pytest.mark.parametrize(
    ("events", "options", "message"),
    [
        (
            make_events((0, 4, "A"), (9, 1, "key"), (11, 1, "fix")),
            {},
            "row 1: stimuli lacks the trial_type 'key', 'fix'",
        ),
        (
            make_events((0, 4, "A"), (3, 0, "shock")),
            {},
            "row 1: 'shock' has a duration of 0 or n/a. Pass us_duration",
        ),
        (make_events((0, None, "A")), {}, "row 0: .* Pass cs_duration"),
        (make_events((0, 0, "shock")), {"stimuli": None}, "If it is an outcome .* name it in us"),
        (make_events((0, 4, "A"), (None, 4, "B")), {}, "row 1: 'B' has no onset"),
        (
            make_events((0, 4, "A"), ("soon", 4, "B")),
            {},
            "row 1: column 'onset' needs a plain number",
        ),
        (make_events((0, -4, "A")), {}, "row 0: 'A' has a negative duration"),
        (
            make_events((1000, 4, "A"), (21_000, 4, "B")),
            {},
            "row 1: the onsets look like milliseconds",
        ),
        (
            make_events((0, 4, "A"), (0, 4, "A")),
            {},
            r"row 1: 'A' turns a cue on .*\(events: row 0\)",
        ),
        (make_events((0, 4, "paired"), (3, 1, "shock")), {}, "row 1: 'shock' turns the US on"),
        (make_events(*RESTARTING), {}, "row 3: the onsets restart, from 50 to 17"),
        (
            make_events(*RESTARTING[:3], *((onset, 4, "A") for onset in range(17, 900, 20))),
            {},
            "row 3: the onsets restart, from 50 to 17",
        ),
        (
            make_events((10, 4, "A"), (30, 4, "A"), (20, 4, "B"), phase=[*"xxy"]),
            {},
            "row 2: the onsets restart, from 30 to 20",
        ),
        (
            make_events((1000, 4000, "A"), (21_000, 4000, "B")),
            {},
            "row 0: the durations look like milliseconds",
        ),
        (make_events(*RESTARTING[:2], participant_id=[1, 2]), {}, "column 'participant_id' but no"),
        (make_events(*RESTARTING[:3], trial=[1, 2, 1]), {}, "row 2: trial 1 continues"),
        (make_events(*RESTARTING[:2], subject=["a", None]), {}, "row 1: column 'subject' is empty"),
        (make_events((0, 4, "A"), intensity=0), {}, "row 0: the cue 'A' has the intensity 0"),
        (make_events((0, 4, "A"), probe="maybe"), {}, "row 0: column 'probe' needs true or false"),
        (make_events(*RESTARTING[:2]), {"window": (0, 25)}, "row 0: the window ends"),
        (
            make_events((0, 4, "x")),
            {"stimuli": {"x": "CS+"}, "literal": False},
            "row 0: 'CS' is ambiguous",
        ),
        (make_events((0, 4, "x")), {"stimuli": {"x": "A>+"}}, "must be one period"),
        (make_events((0, 4, "A")), {"stimuli": None, "us": "shok"}, "Unknown trial_type for us"),
        (make_events((0, 4, "A")), {"gap": 2}, "gap does not apply"),
        (make_events((0, 4, "A")), {"iti": (1, 2)}, "iti must be one time"),
        (make_events((0, 4, "A")), {"time_unit": None}, "need a time_unit"),
        (make_events(), {}, "has no rows"),
    ],
)
def test_invalid_log_names_the_row_and_the_cause(events, options, message):
    with pytest.raises(bc.InputError, match=message):
        build_protocol(events, **options)


def test_sorted_rows_may_alternate_phases_and_onset_unit_accepts_long_cues():
    events = make_events((0, 1800, "A"), (2000, 1800, "B"), (4000, 1800, "A"), phase=[*"xyx"])
    templates = list_templates(build_protocol(events, onset_unit="s"))
    assert [template.phase for template in templates] == [*"xyx"]


def test_trial_table_rejects_subjects_under_another_column_name():
    table = pd.DataFrame({"Rat ID": ["r1", "r2"], "type": "A+"})
    with pytest.raises(bc.InputError, match="column 'Rat ID' but no column 'subject'"):
        bc.Protocol.from_trials(table)
    assert len(list_trials(bc.Protocol.from_trials(table.assign(**{"Rat ID": "r1"})))) == 2


def test_trial_table_rejects_a_probe_flag_that_its_notation_lacks():
    table = pd.DataFrame({"type": ["A+", "#A", "A-"], "probe": [False, True, True]})
    with pytest.raises(bc.InputError, match="row 2: column 'probe' is true, but 'A-'"):
        bc.Protocol.from_trials(table)
    assert len(list_trials(bc.Protocol.from_trials(table[:2]))) == 2


def test_protocol_survives_serialization_and_replace():
    events = make_events((0, 4, "paired"), (9, 0, "B"), subject=["004", "007"])
    protocol = build_protocol(events, us_duration="0.5 s", cs_duration=3, max_gap=2)
    assert (
        bc.Protocol.from_dict(protocol.to_dict())
        == pickle.loads(pickle.dumps(protocol))
        == protocol
    )
    assert protocol != build_protocol(
        events.assign(onset=[1, 9]), us_duration="0.5 s", cs_duration=3, max_gap=2
    )
    assert list_trials(protocol.replace(us_duration=1))[0][2] == [(0, 4, "A"), (3, 4, "US")]
    assert "0.5A+/0.5B-" in repr(protocol)


def test_trial_table_is_ordered_by_phase_and_number():
    table = {
        "phase": ["train"] * 2 + ["test"] * 2,
        "trial": [2, 1, 1, 2],
        "type": ["B-", "A+", "#B", "#A"],
        "iti": [5, 30.1, None, 0],
    }
    trials = list_trials(bc.Protocol.from_trials(table, cs_duration=10, iti=8))
    assert [trial[:2] for trial in trials] == [("A+", 0), ("B-", 40.1), ("#B", 55.1), ("#A", 73.1)]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"type": ["A+", "10A+"]}, "row 1: '10A.' is not valid notation"),
        ({"type": ["A+", "CS-"]}, "row 1: 'CS' is ambiguous"),
        ({"type": ["A+", None]}, "row 1: column 'type' is empty"),
        ({"type": ["A+"] * 2, "trial": [1, 1]}, "row 1: trial 1 is also in trials: row 0"),
        (
            {"type": ["A+"] * 3, "trial": [1, 1, 2], "phase": [*"aba"]},
            "order of the phases is unknown",
        ),
        ({"type": ["A+"] * 2, "phase": ["acq", "ACQ"]}, "row 1: .* both 'acq' and 'ACQ'"),
        ({"type": ["A+"] * 2, "subject": ["004", "4"]}, "row 1: .* both '004' and '4'"),
        ({"type": ["A+"], "iti": [-1]}, "row 0: iti must be from 0"),
    ],
)
def test_invalid_trial_table_names_the_row_and_the_cause(table, message):
    with pytest.raises(bc.InputError, match=message):
        bc.Protocol.from_trials(table)


def test_milliseconds_are_detected_between_staggered_compounds():
    events = make_events((0, 4, "A"), (2000, 4, "B"), (30_000, 4, "A"), (32_000, 4, "B"))
    with pytest.raises(bc.InputError, match="row 2: the onsets look like milliseconds"):
        build_protocol(events)

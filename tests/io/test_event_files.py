"""`read_events` and `convert_codes`."""

import numpy as np
import pandas as pd
import pytest

import brian_conn as bc

CLEAN = (
    "onset\tduration\ttrial_type\trt\n10.25\t4\tCS+\t0.5\n13.5\tn/a\tshock\tn/a\n30\t4\tCS-\t1\n"
)


def write_files(directory, names, text=CLEAN):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


def test_bids_names_supply_labels_in_numerical_order(tmp_path):
    names = [f"sub-004/ses-1/func/sub-004_ses-1_task-pain_run-{k}_events.tsv" for k in (10, 2)]
    others = [f"derivatives/{names[0]}", "sub-004/sub-004_ses-1_task-rest_events.tsv"]
    write_files(tmp_path, [*names, *others])
    events = bc.read_events(tmp_path, task="pain")
    assert events.loc[3, ["subject", "session", "task", "run", "line"]].tolist() == [
        "004",
        1,
        "pain",
        10,
        2,
    ]
    assert list(events["file"].unique()) == [str(tmp_path / name) for name in reversed(names)]
    pd.testing.assert_frame_equal(bc.read_events(f"{tmp_path}/sub-*/**/*pain*.tsv"), events)
    with pytest.raises(bc.InputError, match=r"have the tasks .*Pass task="):
        bc.read_events(tmp_path)


@pytest.mark.parametrize("title", ["", "Day 1\n"])
def test_labels_in_columns_keep_their_digits(tmp_path, title):
    text = "subject,run,trial,onset,duration,trial_type\n004,1,1,0,4,1\n010,2,1,0,4,02\n"
    write_files(tmp_path, ["log.csv"], title + text)
    events = bc.read_events(tmp_path / "log.csv")
    labels = events[["subject", "run", "trial", "trial_type"]].to_numpy().tolist()
    assert labels == [["004", 1, 1, "1"], ["010", 2, 1, "02"]]


def test_named_sessions_need_an_order(tmp_path):
    write_files(tmp_path, [f"sub-1_ses-{name}_events.tsv" for name in ("pre", "post")])
    with pytest.raises(bc.InputError, match="Pass sessions="):
        bc.read_events(tmp_path)
    assert list(bc.read_events(tmp_path, sessions=["pre", "post"]).session.unique()) == [
        "pre",
        "post",
    ]


def test_files_without_entities_are_subjects(tmp_path):
    write_files(tmp_path, ["rat10.tsv", "rat9.tsv"], CLEAN.replace("trial_type", "Condition"))
    events = bc.read_events(tmp_path, columns={"condition": "trial_type"})
    assert list(events.subject.unique()) == ["rat9", "rat10"]
    assert events.trial_type[0] == "CS+"


def test_two_files_of_one_run_are_an_error(tmp_path):
    write_files(tmp_path, [f"sub-1_task-a_acq-{name}_events.tsv" for name in "xy"])
    with pytest.raises(bc.InputError, match="the same subject, session, task and run"):
        bc.read_events(tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\t", ","),
        CLEAN.replace("\t", ";").replace(".", ","),
        CLEAN.replace("\t", " \t "),
        CLEAN.replace("CS+", '"CS+"'),
        CLEAN.replace("n/a", "NA"),
        CLEAN.replace("\n13", "\n\t\t\t\n\n13") + "\n\n",
        CLEAN.replace("\n13", "\n\t\t\t\n13"),
        "Day 1\n" + CLEAN.replace("onset", "Onset").replace("trial_type", "Trial type"),
    ],
)
def test_file_as_people_save_it_gives_the_clean_table(tmp_path, text):
    (tmp_path / "log.csv").write_bytes(text.encode())
    expected = {
        "onset": [10.25, 13.5, 30],
        "duration": [4, np.nan, 4],
        "trial_type": ["CS+", "shock", "CS-"],
        "rt": [0.5, np.nan, 1],
    }
    actual = bc.read_events(tmp_path / "log.csv").drop(columns=["file", "line"])
    pd.testing.assert_frame_equal(actual, pd.DataFrame(expected))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\t4\tCS-\t1", "\t4", "line 4 has 2 cells"),
        ("13.5", "13:30", "line 3: column 'onset' needs a plain number"),
        ("13.5", "inf", "line 3: column 'onset' needs a plain number"),
        ("13.5", "n/a", "line 3: 'shock' has no onset"),
        ("duration", "length", "Unknown column 'duration'"),
        ("30\t", "30000\t", "line 4: the onsets look like milliseconds"),
        ("CS-", "key", "line 4: stimuli lacks the trial_type 'key'"),
    ],
)
def test_error_names_the_file_and_the_line(tmp_path, old, new, message):
    write_files(tmp_path, ["sub-1_events.tsv", "sub-3_events.tsv"])
    write_files(tmp_path, ["sub-2_events.tsv"], CLEAN.replace(old, new))
    stimuli = {"CS+": "A", "CS-": "B", "shock": "+"}
    with pytest.raises(bc.InputError, match=f"sub-2_events.tsv: {message}"):
        bc.Protocol.from_events(tmp_path, stimuli, time_unit="1 s", us_duration=1)


def test_codes_are_paired_within_each_subject(tmp_path):
    rows = [
        "subject,time,code",
        "01,0,12",
        "01,100,11",
        "02,150,11",
        "01,190,030",
        "01,200,12.0",
        "01,210,1",
        "02,400,12",
    ]
    (tmp_path / "log.csv").write_text("\n".join(rows))
    events = bc.convert_codes(
        tmp_path / "log.csv", {"tone": (11, 12), "food": 30}, seconds_per_tick=0.1
    )
    assert events[["subject", "onset", "duration", "trial_type", "line"]].fillna(
        0
    ).to_numpy().tolist() == [
        ["01", 10, 10, "tone", 3],
        ["01", 19, 0, "food", 5],
        ["02", 15, 25, "tone", 4],
    ]


def test_simultaneous_codes_keep_their_order():
    log = {"time": [0, 5, 5, 9], "code": [11, 12, 11, 12]}
    assert bc.convert_codes(log, {"tone": (11, 12)}).duration.tolist() == [5, 4]


@pytest.mark.parametrize(
    ("times", "codes", "message"),
    [
        ([0, 1, 2], [11, 11, 12], "row 0: 'tone' comes on .* no off code 12"),
        ([0, 1, 2], [11, 12, 11], "row 2: 'tone' comes on"),
        ([0, 1, 2], [1, 2, 3], "no row has an on code"),
        ([10, 20, 3, 6], [11, 12, 11, 12], "row 2: the time goes back"),
    ],
)
def test_invalid_code_log_is_an_error(times, codes, message):
    with pytest.raises(bc.InputError, match=message):
        bc.convert_codes({"time": times, "code": codes}, {"tone": (11, 12)})

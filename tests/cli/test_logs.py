"""Event files and trial tables on the command line."""

from pathlib import Path

import pandas as pd
import pytest

import brian_conn as bc
from brian_conn.cli import main
from tests.event_logs import STIMULI, make_events

OPTIONS = "--stimulus CS+=A --stimulus CS-=B --stimulus shock=+ --stimulus rating=none"


@pytest.fixture(autouse=True)
def enter_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def expected():
    """Write a BIDS directory whose column `scr` is the response, and return its trials."""
    events = make_events()
    protocol = bc.Protocol.from_events(events, STIMULI, time_unit="0.2 s", run_gap="1 s")
    trials = bc.simulate("rescorla_wagner", protocol, {"theta": 0.2}).trials
    events = events.merge(
        trials[["subject", "run", "onset"]].assign(scr=trials.response_mean), how="left"
    )
    Path("bids").mkdir()
    for (subject, run), rows in events.groupby(["subject", "run"]):
        path = f"bids/sub-{subject}_task-fear_run-{run}_events.tsv"
        rows.drop(columns=["subject", "run"]).to_csv(path, sep="\t", index=False, na_rep="n/a")
    return trials


def test_run_a_directory(expected, capsys):
    command = f"run bids {OPTIONS} --time-unit 0.2s --set theta=0.2 --set run_gap=1s"
    assert main(command.split()) == 0
    actual = pd.read_csv("results/trials.csv", dtype={"subject": str})
    assert list(actual.subject) == list(expected.subject)
    assert list(actual.response_mean) == pytest.approx(list(expected.response_mean), abs=1e-9)
    final = expected.query("group == 'Patients'").groupby("subject").v_A.last().mean()
    output = capsys.readouterr().out
    assert f"{final:.4g}" in output and "nan" not in output and "3 subjects," in output


def test_fit_the_events_own_column(expected):
    options = "--time-unit 0.2s --set run_gap=1s --column scr=response --bounds theta --by-subject"
    assert main(f"fit bids {OPTIONS} {options} --seed 0".split()) == 0
    parameters = pd.read_csv("results/parameters.csv", dtype={"subject": str})
    assert list(parameters.subject) == ["004", "007", "011"]
    assert list(parameters.estimate) == pytest.approx([0.2] * 3, rel=1e-3)


def test_fit_a_trial_table_with_a_second_type_column():
    trials = bc.simulate("rescorla_wagner", bc.Protocol(["4A+", "3A-"], us_duration=5)).trials
    table = {"Subject": "004", "Type": "tone", "Shock": ["yes"] * 4 + ["no"] * 3}
    pd.DataFrame(table).assign(Response=trials.response_mean).to_csv("trials.csv", index=False)
    options = "--type-column shock --stimulus tone_yes=A+ --stimulus tone_no=A- --bounds theta"
    assert main(f"fit trials.csv {options} --set us_duration=5".split()) == 0
    assert pd.read_csv("results/parameters.csv").estimate[0] == pytest.approx(0.1, rel=1e-3)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"run bids {OPTIONS}", "need a time unit, as --time-unit 0.2s"),
        ("run bids/sub-004* --time-unit 1s --stimulus CS+=A", "_events.tsv: line "),
        ("run bids --time-unit 1s --stimulus a=A --stimulus a=B", "given twice for 'a'"),
        ("run bids --time-unit 1s --column eda=response", "Unknown column 'response'"),
        ("run blocking --stimulus a=A", "--stimulus is for event files"),
        ("fit blocking --bounds theta", "DATA is required"),
    ],
)
def test_invalid_input(expected, capsys, command, message):
    assert main(command.split()) == 2
    assert message in capsys.readouterr().err


def test_repeated_us_option_names_several_outcomes():
    rows = "0,4,tone\n3,1,food\n20,4,light\n23,1,shock\n"
    Path("events.csv").write_text(f"onset,duration,trial_type\n{rows}")
    assert main(["run", "events.csv", "--time-unit", "0.2s", "--us", "food", "--us", "shock"]) == 0
    trials = pd.read_csv("results/trials.csv")
    assert list(trials.outcome) == ["food", "food", "shock", "shock"]
    assert list(trials.filter(like="v_")) == ["v_light", "v_tone"]

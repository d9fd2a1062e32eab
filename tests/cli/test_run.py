import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from matplotlib import image

import brian_conn as bc
from brian_conn.cli import main

SHORT_PROTOCOL = '[groups."=G"]\nTraining = "!2A+/2AB-"\nTest = "#A/#B"\n'


@pytest.fixture(autouse=True)
def create_protocol_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("short.toml").write_text(SHORT_PROTOCOL)


def run_cli(*arguments):
    try:
        return main(arguments)
    except SystemExit as error:
        return error.code


def list_output_files():
    return {path.name for path in Path("results").glob("[!.]*")}


def test_run_prints_summary_and_writes_table_and_figures(capsys):
    assert run_cli("run", "blocking_control") == 0
    assert list_output_files() == {"trials.csv", "overview.png", "timeline.png", "time_course.png"}
    trials = pd.read_csv("results/trials.csv")
    assert trials.v_B[[19, 33]].tolist() == pytest.approx([0.0591, 0.1693], abs=1e-4)
    assert image.imread("results/overview.png").min() < 0.2
    printed = capsys.readouterr().out
    assert printed.startswith("rescorla_wagner on blocking_control (fused engine")
    last_weights, responses = "Blocking  0.2405  0.04649", "Control   0.2632  0.2619"
    assert last_weights in printed and responses in printed


def test_options_are_passed_to_simulate():
    options = "--model hebb --set theta=0.2 --set theta[B]=0.05 --set iti=5 --subjects 2 --seed 3"
    assert (
        run_cli("run", "short.toml", *options.split(), "--engine", "network", "--out", "a/b") == 0
    )
    protocol = bc.load_protocol("short.toml").replace(iti=5)
    params = {"theta": 0.2, "theta[B]": 0.05}
    expected = bc.simulate("hebb", protocol, params, subjects=2, seed=3, engine="network").trials
    trials = pd.read_csv("a/b/trials.csv")
    assert trials.v_B.tolist() == pytest.approx(expected.v_B.tolist(), rel=1e-12)
    assert set(trials.group) == {"'=G"}


def test_later_run_removes_stale_comparison_files():
    assert run_cli("run", "short.toml", "--spiking", "--neurons", "20", "--set", "iti=5") == 0
    assert {"comparison.csv", "comparison.png"} <= list_output_files()
    Path("results/comparison.csv").write_text("my notes")
    assert run_cli("run", "short.toml", "--subjects", "3000") == 0
    assert list_output_files() == {"trials.csv", "overview.png", "timeline.png", "comparison.csv"}
    assert Path("results/comparison.csv").read_text() == "my notes"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("bloking", "Did you mean 'blocking'"),
        ("absent.toml", "no protocol file"),
        ("blocking --model heb", "Did you mean 'hebb'"),
        ("blocking --set teta=1", "Did you mean 'theta'"),
        ("blocking --set theta[C]=1", "Unknown cue 'C'"),
        ("blocking --set theta", "as theta=0.2"),
        ("blocking --set theta=0,2", "as theta=0.2"),
        ("blocking --set theta=nan", "as theta=0.2"),
        ("blocking --set theta=1 --set theta=2", "set twice"),
        ("blocking --set iti=-1", "iti must be zero or positive"),
        ("blocking --set gamma=-50", "trial"),
        ("blocking --subjects 0", "at least 1"),
        ("blocking --seed 1.5", "expected an integer"),
        ("blocking --neurons 5", "needs --spiking"),
        ("blocking --neuron lif", "--neuron needs --spiking"),
        ("blocking --spiking --model kalman", "kalman"),
        ("blocking --out short.toml", "not a directory"),
    ],
)
def test_invalid_input_prints_error_and_writes_nothing(capsys, arguments, message):
    assert run_cli("run", *arguments.split()) == 2
    printed = capsys.readouterr()
    assert message in printed.err and printed.err.count("error:") == 1
    assert not printed.out and not Path("results").exists()


def test_user_file_is_preserved():
    Path("trials.csv").write_text("user")
    assert run_cli("run", "blocking", "--out", ".") == 2
    assert Path("trials.csv").read_text() == "user"


def test_list_prints_bundled_models_and_protocols(capsys):
    for arguments, expected, absent in [
        ([], ["Models\n", "  hebb ", "Protocols\n", "  blocking_control "], "dv/dt"),
        (["models"], ["  rescorla_wagner "], "Protocols"),
        (["hebb"], ["dv/dt", "theta=0.1"], "Protocols"),
        (["blocking"], ["2B-/2A-"], "Models"),
    ]:
        assert run_cli("list", *arguments) == 0
        printed = capsys.readouterr().out
        assert all(text in printed for text in expected) and absent not in printed
    assert run_cli("list", "heb") == 2
    assert "Did you mean 'hebb'" in capsys.readouterr().err


@pytest.mark.parametrize("arguments", [["run", "--help"], ["list"]])
def test_help_and_list_import_no_slow_library(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "brian_conn", *arguments]
    process = subprocess.run(
        command, capture_output=True, text=True, cwd=Path(bc.__file__).parents[1]
    )
    loaded = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert process.returncode == 0 and "argparse" in loaded
    assert not loaded & {"numpy", "brian2", "matplotlib", "pandas"}


def test_set_accepts_times_with_units(capsys):
    times = ["--set", "iti=1 min", "--set", "cs_duration=30s"]
    assert run_cli("run", "short.toml", *times) == 2
    assert "needs a time_unit" in capsys.readouterr().err
    assert run_cli("run", "short.toml", *times, "--set", "time_unit=2 s", "--seed", "1") == 0
    protocol = bc.load_protocol("short.toml").replace(iti=30, cs_duration=15)
    expected = bc.simulate("rescorla_wagner", protocol, seed=1).trials
    assert pd.read_csv("results/trials.csv").v_A.tolist() == pytest.approx(expected.v_A.tolist())
    assert run_cli("run", "short.toml", "--set", "theta=2 s") == 2
    assert "'theta' must be a number or a rate" in capsys.readouterr().err

import pandas as pd
import pytest

import brian_conn as bc
from brian_conn.cli import main

FIT = ["fit", "design.csv", "data.csv", "--seed", "0"]


@pytest.fixture(autouse=True)
def create_input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "design.csv").write_text("Group;Training;Test\n=G;6A+/6#A;4A-\n")
    trials = bc.simulate("rescorla_wagner", "design.csv", {"theta": 0.25, "lam": 0.2}).trials
    trials["Response"] = (100 * trials.response_mean).round(1)
    trials[["group", "trial", "Response"]].to_csv("data.csv", sep=";", decimal=",", index=False)


@pytest.mark.filterwarnings("default:Fit of 'hebb'")
def test_two_models_are_fitted_and_ranked(tmp_path, capsys):
    options = "--bounds theta=0.01:1 --set lam=0.2 --scale --bootstrap 20"
    assert main([*FIT, *options.split(), "--model", "hebb", "--model", "rescorla_wagner"]) == 0
    assert list(pd.read_csv("results/ranking.csv").model) == ["rescorla_wagner", "hebb"]
    parameters = pd.read_csv("results/parameters.csv")
    assert list(parameters.estimate[:2]) == pytest.approx([0.25, 100], rel=0.01)
    assert (parameters.low < parameters.high).all()
    predictions = pd.read_csv("results/predictions.csv")
    assert len(predictions) == 32 and set(predictions.group) == {"'=G"}
    assert (tmp_path / "results/fit.png").read_bytes().startswith(b"\x89PNG")
    captured = capsys.readouterr()
    assert "16 responses" in captured.out and "theta is on its lower bound" in captured.err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--bounds thetta=0:1", "Did you mean 'theta'"),
        ("--bounds theta=0:1 --bounds theta=0:2", "twice"),
        ("--bounds theta=0:1 --by-subject", "column 'subject'"),
        ("--bounds theta=0:1 --block-size 2", "column 'block'"),
    ],
)
def test_invalid_input_prints_error_and_writes_nothing(options, message, tmp_path, capsys):
    assert main([*FIT, *options.split()]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize("bounds", ["0:1", "theta=1", "=0:1", "theta=0,1,2"])
def test_malformed_bounds_are_rejected(bounds, capsys):
    with pytest.raises(SystemExit, match="2"):
        main([*FIT, "--bounds", bounds])
    assert "theta=0.01:1" in capsys.readouterr().err

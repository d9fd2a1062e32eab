import pandas as pd
import pytest

import brian_conn as bc
from brian_conn.cli import main

USER_PHENOMENON = """
us_duration = 5
[claim]
title = "Practice pays"
more = "Long"
less = "Short"
[groups]
Long = ["10A+", "#A"]
Short = ["A+", "#A"]
"""


@pytest.fixture(autouse=True)
def change_to_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_user_and_bundled_files_are_scored_together(tmp_path, capsys):
    (tmp_path / "idle.toml").write_text('base = "rescorla_wagner"\n[parameters]\ntheta = 0')
    (tmp_path / "practice.toml").write_text(USER_PHENOMENON)
    models, phenomena = ["rescorla_wagner", "idle.toml"], ["practice.toml", "latent_inhibition"]
    assert main(["phenomena", *phenomena, "--model", models[0], "--model", models[1]]) == 0
    actual, expected = pd.read_csv("results/phenomena.csv"), bc.score_phenomena(models, phenomena)
    pd.testing.assert_frame_equal(actual, pd.DataFrame(expected))
    assert (tmp_path / "results/phenomena.png").read_bytes().startswith(b"\x89PNG")
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["Practice", "pays", f"{expected.effect[0]:.2f}*", "0.00"] in lines
    assert ["Reproduced,", "of", "2", "1", "0"] in lines


def test_set_applies_to_the_default_models_that_have_the_parameter(capsys):
    assert main(["phenomena", "acquisition", "--set", "theta=0"]) == 0
    actual = pd.read_csv("results/phenomena.csv")
    assert len(actual) > 10
    effects = actual.set_index("model").effect
    assert effects[["hebb", "rescorla_wagner", "td_csc", "hybrid"]].tolist() == [0] * 4
    assert effects["kalman"] == pytest.approx(1)
    assert f"(1) {actual.model[0]}" in capsys.readouterr().out


def test_samples_print_categories_and_hold_set_parameters_fixed(capsys):
    name, phenomena = "rescorla_wagner_1972", ["latent_inhibition", "relative_validity"]
    arguments = ["phenomena", *phenomena, "--model", name, "--samples", "40", "--seed", "2"]
    assert main(arguments) == 0
    expected = bc.score_phenomena(name, phenomena, samples=40, seed=2)
    pd.testing.assert_frame_equal(pd.read_csv("results/phenomena.csv"), pd.DataFrame(expected))
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["Latent", "inhibition", "never"] in lines
    assert ["Relative", "validity", f"{expected.share[1]:.0%}"] in lines
    assert main([*arguments, "--set", "beta_on=0.2", "--set", "beta_off=0.8", "--out", "b"]) == 0
    output = capsys.readouterr().out
    assert ["Relative", "validity", "reversed"] in [line.split() for line in output.splitlines()]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["blocking"], "Did you mean 'forward_blocking'"),
        (["--model", "heb"], "Did you mean 'hebb'"),
        (["--model", "hebb", "--set", "thta=1"], "Did you mean 'theta'"),
        (["--samples", "0"], "samples"),
        (["--set", "thta=1"], "Did you mean 'theta'"),
        (["--model", "kalman", "--set", "theta=1"], "Unknown parameter 'theta'"),
    ],
)
def test_invalid_input_prints_error_and_writes_nothing(arguments, message, tmp_path, capsys):
    assert main(["phenomena", *arguments]) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())

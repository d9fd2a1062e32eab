"""Comparisons, fits, plots and the command line with several outcomes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import brian_conn as bc
from brian_conn.cli import main

MODEL = "rescorla_wagner"
PROTOCOL = bc.Protocol(
    {"G": ["!4A+/4B(shock)", "#A/#B"], "H": ["!4A(shock)/4B-", "#A/#B"]},
    us=["food", "shock"],
    us_duration=5,
    time_unit="1 s",
)
MEASURES = {"epoch": bc.Measure("response", window=(0, 15), bins=3)}


@pytest.fixture(scope="module")
def result():
    return bc.simulate(MODEL, PROTOCOL, {"lam[shock]": 0.6}, subjects=2, seed=1, measures=MEASURES)


def test_a_comparison_has_rows_for_each_outcome(result):
    other = result.rerun(params={"lam[shock]": 1.2})
    comparison = bc.compare({"weak": result, "strong": other})
    errors = comparison.overall.set_index(["outcome", "measure"])["max_error"]
    assert errors["food"].max() < 1e-4
    assert errors["shock", "v_A"] == pytest.approx(abs(other.trials.v_A - result.trials.v_A).max())
    assert list(comparison.table["outcome"].unique()) == ["food", "shock"]
    assert list(comparison.trials.columns[:3]) == ["result", "outcome", "group"]
    ax = comparison.plot_overlay("v_B", outcome="shock")
    final = other.data["v_end"].sel(outcome="shock", group="G", cue="B").mean("subject")[-1]
    assert max(
        np.nanmax(line.get_ydata()) for line in ax.lines if line.get_marker() != "None"
    ) == pytest.approx(float(final), rel=0.02)
    with pytest.raises(bc.InputError, match="select_outcome"):
        bc.compare({"all": result, "one": other.select_outcome("shock")})


@pytest.mark.parametrize("continues", [False, True])
def test_a_fit_recovers_the_parameter_of_each_outcome(result, continues):
    expected = {"lam[food]": 0.4, "lam[shock]": 1.3}
    initial = result if continues else {"v[A,shock]": 0.2}
    data = bc.simulate(MODEL, PROTOCOL, expected, subjects=2, seed=5, initial=initial).trials
    bounds = dict.fromkeys(expected, (0.1, 2))
    fitted = bc.fit(MODEL, PROTOCOL, data, bounds, initial=initial, seed=0)
    assert fitted.params == pytest.approx(expected, rel=1e-3)
    assert list(fitted.data["outcome"]) == list(data["outcome"])
    assert [ax.get_title() for ax in fitted.plot()] == [
        "G, food",
        "G, shock",
        "H, food",
        "H, shock",
    ]


def test_a_fit_needs_valid_outcomes(result):
    for data, message in [
        (result.trials.drop(columns="outcome"), "need a column 'outcome'"),
        (result.trials.assign(outcome="air"), "Unknown outcome"),
        (result.trials.assign(outcome=""), "outcome is missing"),
    ]:
        with pytest.raises(bc.InputError, match=message):
            bc.fit(MODEL, PROTOCOL, data, {"lam": (0, 1)})


@pytest.mark.parametrize(
    "name",
    ["weights", "learning_curve", "probes", "within_trial", "trial_image", "time_course", "bins"],
)
def test_a_plot_names_its_outcome(result, name):
    for outcome, expected in [(None, "for food"), ("shock", "for shock")]:
        figure = getattr(result, f"plot_{name}")(outcome=outcome).figure
        assert any(expected in ax.get_ylabel().replace("\n", " ") for ax in figure.axes)


def test_plots_and_regressors_show_the_selected_outcome(result):
    trials = result.trials.query("outcome == 'shock' and group == 'H' and subject == 1")
    run = {"group": "H", "subject": 1, "outcome": "shock"}
    assert_allclose(result.to_events("response_mean", **run)["modulation"], trials["response_mean"])
    assert_allclose(result.plot_weights(cues="A", **run).lines[0].get_ydata(), trials["v_A"])
    swept = bc.simulate(MODEL, PROTOCOL, sweep={"lam[shock]": [0.5, 1]})
    for outcome, rows in swept.trials.query("phase == 'Phase 2'").groupby("outcome"):
        expected = rows.groupby("lam[shock]")["response_mean"].mean()
        assert_allclose(swept.plot_sweep(outcome=outcome).lines[0].get_ydata(), expected)


def test_the_command_runs_a_design_with_numbered_outcomes(tmp_path, capsys):
    (tmp_path / "design.csv").write_text("Group,Train,Test\nG,!4A>(US1)/4B>(US2),#A/#B\n")
    main(
        [
            "run",
            str(tmp_path / "design.csv"),
            "--model",
            MODEL,
            "--set",
            "lam[US2]=0",
            "--out",
            str(tmp_path),
        ]
    )
    weights = pd.read_csv(tmp_path / "trials.csv").groupby("outcome")[["v_A", "v_B"]].last()
    assert weights.loc["US1", "v_A"] > 0
    assert (weights.loc["US2"] == 0).all()
    assert "v after the last trial, for US2" in capsys.readouterr().out


def test_a_fit_to_an_event_log_recovers_each_outcome():
    orders = {"s1": "A food B shock B shock A food", "s2": "B shock A food A shock"}
    rows = [
        (subject, 20 * (index // 2) + 3 * (index % 2), 4, name)
        for subject, order in orders.items()
        for index, name in enumerate(order.split())
    ]
    events = pd.DataFrame(rows, columns=["subject", "onset", "duration", "trial_type"])
    protocol = bc.Protocol.from_events(events, us=["food", "shock"], time_unit="0.2 s")
    expected = {"lam[food]": 0.4, "lam[shock]": 1.3}
    data = bc.simulate(MODEL, protocol, expected).trials
    fitted = bc.fit(MODEL, protocol, data, dict.fromkeys(expected, (0.1, 2)), seed=0)
    assert fitted.params == pytest.approx(expected, rel=1e-3)

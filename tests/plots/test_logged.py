"""Plots, regressors and comparisons of subjects with their own trials."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import brian_conn as bc
from tests.event_logs import MEASURES, build_protocol, make_events

EVENTS = make_events()
PROTOCOL = build_protocol(EVENTS)


@pytest.fixture(scope="module")
def result():
    return bc.simulate("rescorla_wagner", PROTOCOL, measures=MEASURES, record=["response", "v"])


def get_lines(ax):
    return {line.get_label(): line for line in ax.lines if not line.get_label().startswith("_")}


def test_learning_curve_averages_by_occurrence(result):
    ax = result.plot_learning_curve("value", group="Patients", types="A+")
    trials = result.trials.query("group == 'Patients' and type == 'A+'")
    expected = trials.groupby(trials.groupby("subject").cumcount())[["trial", "value"]].mean()
    assert_allclose(get_lines(ax)["A+"].get_ydata(), expected.value)
    assert_allclose(get_lines(ax)["A+"].get_xdata(), expected.trial.cummax())
    assert "of 2 subjects" in ax.get_ylabel()


def test_weights_align_the_phases_of_the_subjects(result):
    ax = result.plot_weights(group="Patients", cues="A")
    trials = result.trials.query("group == 'Patients'")
    position = trials.groupby(["subject", "phase"], observed=True).cumcount()
    expected = trials.groupby(["phase", position], observed=True).v_A.mean()
    assert_allclose(get_lines(ax)["A"].get_xydata(), np.c_[np.arange(len(expected)) + 1, expected])
    assert ax.get_xlabel() == "Trial in its phase"


@pytest.mark.parametrize("subject", ["011", 11, "sub-011"])
def test_one_subject_by_label(result, subject):
    trials = result.trials.query("subject == '011'")
    line = get_lines(result.plot_weights(subject=subject, cues="A"))["A"]
    assert_allclose(line.get_xydata(), trials[["trial", "v_A"]])


def test_bars_and_bins_weight_subjects_equally(result):
    trials = result.trials.query("group == 'Patients' and phase == 'Extinction'")
    expected = (
        trials.groupby(["type", "subject"], observed=True).value.mean().groupby("type").mean()
    )
    ax = result.plot_probes("value", group="Patients")
    labels = [text.get_text() for text in ax.get_xticklabels()]
    assert_allclose([bar.get_height() for bar in ax.patches], expected[labels])
    epoch = result.data.epoch.sel(group="Patients")
    line = get_lines(result.plot_bins(group="Patients").axes[0])["A+"]
    assert_allclose(line.get_ydata(), epoch.where(epoch.type == "A+").mean("trial").mean("subject"))


def test_timelines_show_the_subjects_own_onsets(result):
    rows = EVENTS.query("subject == '011' and run == '01' and trial_type in ['CS+', 'CS-']")
    options = {"subject": "011", "trials": (1, len(rows))}
    for ax in PROTOCOL.plot(**options), result.plot_time_course(**options).axes[0]:
        starts = {path.vertices[0, 0].round(6) for path in ax.collections[0].get_paths()}
        assert set(((rows.onset - rows.onset.min()) / 0.2).round(6)) <= starts
    assert PROTOCOL.plot().get_title() == "Subjects 004, 011"


def test_other_plots_draw(result):
    assert result.plot().axes and result.plot(subject="007").axes
    assert "subject 011" in result.plot_within_trial(group="Controls").get_xlabel()
    image = result.plot_trial_image(subject="007").images[0].get_array()
    assert len(image) == (result.trials.subject == "007").sum()
    with pytest.raises(bc.InputError, match="no trial of subject '004' in group 'Controls'"):
        result.plot_weights(subject="004", group="Controls")
    with pytest.raises(bc.InputError, match="Unknown subject 0"):
        result.plot_weights(subject=0)


def test_sweep_with_kept_phase():
    options = {"sweep": {"us_intensity": [0.5, 1]}, "keep": "Extinction", "measures": MEASURES}
    result = bc.simulate("rescorla_wagner", PROTOCOL, **options)
    expected = result.trials.groupby("us_intensity").value.mean()
    assert_allclose(result.plot_sweep("value").lines[0].get_ydata(), expected)
    expected = result.trials.query("subject == '007'").groupby("us_intensity").value.mean()
    assert_allclose(result.plot_sweep("value", where={"subject": 7}).lines[0].get_ydata(), expected)
    line = get_lines(result.plot_weights(point=1, subject="004", cues="A"))["A"]
    trials = result.trials.query("subject == '004' and us_intensity == 1")
    assert_allclose(line.get_xydata(), trials[["trial", "v_A"]])
    assert result.plot(point=0).axes


def test_interval_curve_of_a_trial_table():
    table = {"subject": list("aaabb"), "type": ["A>+", "A>+", "#A", "A>+", "#A"]}
    protocol = bc.Protocol.from_trials(table, us_duration=5)
    result = bc.simulate("rescorla_wagner", protocol, sweep={"gap": [0, 5]})
    assert list(result.plot_interval_curve().lines[0].get_xdata()) == [20, 25]


def test_regressors_have_the_onsets_of_their_run(result):
    events = result.to_events(["value", "error"], subject=7, run=2)
    rows = EVENTS.query("subject == '007' and run == '02'")
    for name, types in (("value", ["CS+", "CS-"]), ("error", ["shock"])):
        actual = events[events.trial_type == name]
        assert_allclose(actual.onset, rows.onset[rows.trial_type.isin(types)], atol=1e-8)
        expected = result.trials.query("subject == '007' and run == '02'")[name].dropna()
        assert list(actual.modulation) == list(expected)
    with pytest.raises(bc.InputError, match=r"Onsets restart in each run, .* run='01'"):
        result.to_events(subject="007")
    with pytest.raises(bc.InputError, match="Unknown run of this subject 3"):
        result.to_events(subject="007", run=3)


def test_compare(result):
    other = bc.simulate("rescorla_wagner", PROTOCOL, {"theta": 0.3}, measures=MEASURES)
    comparison = bc.compare({"slow": result, "fast": other})
    rmse = comparison.overall.set_index("measure").rmse
    assert rmse["value"] == pytest.approx(
        ((other.trials.value - result.trials.value) ** 2).mean() ** 0.5
    )
    assert set(comparison.trials.subject) == {"004", "007", "011"}
    assert len(comparison.plot("value").axes) == 4
    weights = comparison.plot_overlay("v_A", group="Patients").lines[0]
    expected = get_lines(result.plot_weights(group="Patients", cues="A"))["A"]
    assert_allclose(weights.get_xydata(), expected.get_xydata())
    shifted = build_protocol(EVENTS.assign(onset=EVENTS.onset * 1.01))
    with pytest.raises(bc.InputError, match="differ in their trials or timing"):
        bc.compare({"first": result, "second": bc.simulate("rescorla_wagner", shifted)})

import numpy as np
import pytest
from matplotlib import pyplot

import brian_conn as bc
from brian_conn.plots.learning import US_IN_WINDOW_LABEL
from brian_conn.plots.lines import downsample_line


def simulate_design(design, *, subjects=None, keep=None, **settings):
    protocol = bc.Protocol(design, **settings)
    return bc.simulate("rescorla_wagner", protocol, subjects=subjects, keep=keep, seed=1)


def get_lines(ax):
    return {line.get_label(): line for line in ax.lines if not line.get_label().startswith("_")}


def get_legend_labels(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_weights_match_trial_table_and_phases_align():
    result = bc.simulate("rescorla_wagner", "blocking_control")
    ax = pyplot.subplots()[1]
    assert result.plot_weights(ax=ax) is ax
    for group, first in [("Blocking", 1), ("Control", 11)]:
        rows, line = result.trials[result.trials.group == group], get_lines(ax)[f"{group}: B"]
        assert line.get_ydata().tolist() == rows.v_B.tolist()
        assert line.get_xdata().tolist() == list(range(first, 25))
    assert ax.get_xlabel() == "Trial in its phase"
    single_group = result.plot_weights(group="Control", cues="B")
    assert (get_lines(single_group)["B"].get_xdata()[0], single_group.get_xlabel()) == (1, "Trial")


def test_opposite_phase_orders_align_by_index():
    ax = simulate_design(
        {"G": {"P": "3A+", "Q": "2A-"}, "H": {"Q": "2A-", "P": "3A+"}}
    ).plot_weights()
    np.testing.assert_array_equal(get_lines(ax)["H: A"].get_xdata(), [1, 2, np.nan, 4, 5, 6])
    assert [text.get_text() for text in ax.texts] == ["P | Q", "Q | P"]


def test_line_has_gap_at_dropped_phase():
    ax = simulate_design(["2A+", "5A-", "#A"], keep=["Phase 1", "Phase 3"]).plot_weights()
    np.testing.assert_array_equal(get_lines(ax)["A"].get_xdata(), [1, 2, np.nan, 8])


def test_group_without_kept_trials_is_omitted():
    result = simulate_design({"G": ["2A+", "2A-"], "H": ["2A+"]}, keep="Phase 2")
    assert list(get_lines(result.plot_weights())) == ["A"]
    assert result.plot().axes[0].get_title("left") == "Weights: G"
    with pytest.raises(bc.InputError, match="no trial"):
        result.plot_learning_curve(group="H")


def test_shuffled_subjects_are_averaged_by_occurrence():
    result = simulate_design("!6A+/3B-", subjects=5, us_duration=5, iti=(5, 40))
    rows = result.trials.query("type == 'A+'")
    by_occurrence = rows.groupby(rows.groupby("subject").cumcount())
    mean, sd = by_occurrence.response_peak.mean(), by_occurrence.response_peak.std()
    ax = result.plot_learning_curve("response_peak", types="A+")
    np.testing.assert_allclose(get_lines(ax)["A+"].get_ydata(), mean)
    np.testing.assert_allclose(get_lines(ax)["A+"].get_xdata(), by_occurrence.trial.mean())
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    np.testing.assert_allclose(np.unique(band), np.unique([*(mean - sd), *(mean + sd)]))
    assert "SD of 5 subjects" in ax.get_ylabel()
    subject_line = get_lines(result.plot_learning_curve(subject=3))["B-"]
    assert list(subject_line.get_xdata()) == list(
        result.trials.query("subject == 3 and type == 'B-'").trial
    )


@pytest.mark.parametrize(
    ("trials", "settings", "is_curve"),
    [
        ("5A+", {}, False),
        ("5A+", {"us_duration": 30}, False),
        ("5A+", {"us_duration": 5, "window": (0, 16)}, False),
        ("5#A+", {}, False),
        ("5+/5A+", {}, False),
        ([bc.Trial([bc.Stimulus("A", 0, 9), bc.Stimulus("US", 8, 9)])], {}, False),
        ("5A+", {"us_duration": 5}, True),
        ("5A>+", {}, True),
        ("5A+", {"us_intensity": 0}, True),
    ],
)
def test_response_with_us_in_window_is_unconnected(trials, settings, is_curve):
    result = simulate_design(trials, **settings)
    ax = result.plot_learning_curve()
    ((label, line),) = get_lines(ax).items()
    assert (line.get_linestyle() != "None") == is_curve
    assert (
        (label == US_IN_WINDOW_LABEL)
        == (US_IN_WINDOW_LABEL in get_legend_labels(ax))
        == (not is_curve)
    )
    assert ("Responses by trial" in [a.get_title("left") for a in result.plot().axes]) == is_curve


def test_swept_us_duration_determines_line_style():
    result = bc.simulate("rescorla_wagner", bc.Protocol("5A+"), sweep={"us_duration": [5, 20]})
    assert get_legend_labels(result.plot_learning_curve(point=0)) == ["A+"]
    assert get_legend_labels(result.plot_learning_curve(point=1)) == [US_IN_WINDOW_LABEL]


def test_only_six_largest_weights_are_coloured():
    result = simulate_design(
        "/".join(f"(c{k})" + "+" * (1 + 4 * (k % 50 == 7)) for k in range(300))
    )
    ax = result.plot_weights()
    assert set(get_legend_labels(ax)) == {*(f"c{k}" for k in range(7, 300, 50)), "294 other cues"}
    assert len({line.get_color() for line in get_lines(ax).values()}) == 6
    assert len(ax.collections[0].get_segments()) == 294


def test_downsample_line_keeps_endpoints_and_extremes():
    y = np.random.default_rng(0).normal(size=100_003)
    y[[777, 100_001]] = 9, -9
    kept_x, kept_y = downsample_line(np.arange(len(y)), y)
    assert len(kept_x) < 5000
    assert {0, 777, 100_001, 100_002} <= set(kept_x)
    assert (np.diff(kept_x) > 0).all() and (kept_y == y[kept_x]).all()


def test_probe_bars_show_mean_and_subject_sd():
    result = simulate_design(
        {"G": ["!4A+/4B-", "2#A/2#B/2A-"], "H": ["2B+", "#B"]}, subjects=3, iti=(1, 9)
    )
    probes = result.trials[result.trials.type.str.startswith("#")]
    by_subject = probes.groupby(["group", "type", "subject"], observed=True).response_mean.mean()
    expected = by_subject.groupby(["group", "type"], observed=True).agg(["mean", "std"])
    ax = result.plot_probes()
    np.testing.assert_allclose([bar.get_height() for bar in ax.patches], expected["mean"])
    errors = [np.ptp(segment[:, 1]) / 2 for segment in ax.collections[0].get_segments()]
    np.testing.assert_allclose(errors, expected["std"])
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["#A", "#B", "#B"]


def test_test_trials_default_to_unreinforced_last_phase():
    result = simulate_design(["2C-/2A+", "B-/A+/A-"])
    assert [tick.get_text() for tick in result.plot_probes().get_xticklabels()] == ["B-", "A-"]
    assert len(result.plot_probes(phase="Phase 1").patches) == 1
    with pytest.raises(bc.InputError, match="no test trial"):
        simulate_design("3A+").plot_probes()

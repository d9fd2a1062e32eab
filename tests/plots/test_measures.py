"""A `Measure` in the plots and in `compare`."""

import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose

import brian_conn as bc

PROTOCOL = bc.Protocol(
    {"G": {"Training": "!4A+/4B-", "Test": "#A/#B"}}, us_duration=5, iti=80, time_unit="0.2 s"
)
MEASURES = {
    "value": bc.Measure("prediction", statistic="last"),
    "error": bc.Measure("prediction_error", window=(0, 5), align="us_onset", statistic="integral"),
    "epoch": bc.Measure("response", window=("-1 s", "5 s"), align="cue_onset", bins=6),
    "weight": bc.Measure("v", statistic="first"),
}


def simulate(protocol=PROTOCOL, measures=MEASURES, **options):
    return bc.simulate(
        "rescorla_wagner", protocol, measures=measures, subjects=3, seed=1, **options
    )


def get_lines(ax):
    return {line.get_label(): line for line in ax.lines if not line.get_label().startswith("_")}


@pytest.fixture(scope="module")
def result():
    return simulate()


def test_bins_are_means_by_type_and_phase_in_seconds(result):
    training, test = result.plot_bins().axes
    assert (training.get_title(), test.get_xlabel()) == ("Training", "Time from cue onset (s)")
    assert set(get_lines(test)) == {"#A", "#B"}
    line, epoch = get_lines(training)["A+"], result.data.epoch
    assert_allclose(line.get_xdata(), np.arange(-0.5, 5))
    expected = epoch.where(epoch.type == "A+").mean("trial").mean(["group", "subject"])
    assert_allclose(line.get_ydata(), expected)


def test_bins_without_a_time_unit_and_for_one_cue():
    measures = {"trace": bc.Measure("v", window=(0, 20), statistic="first", bins=2)}
    result, ax = simulate(bc.Protocol("3A+/3B-"), measures), pyplot.subplots()[1]
    assert result.plot_bins(cue="A", types="A+", ax=ax) is ax
    assert ax.get_xlabel() == "Time from trial start (time units)"
    assert list(get_lines(ax)["A+"].get_xdata()) == [5, 15]
    with pytest.raises(bc.InputError, match="cue='A'"):
        result.plot_bins()


def test_learning_curve_and_probes(result):
    trials = result.trials
    lines = get_lines(result.plot_learning_curve("error"))
    assert list(lines) == ["A+"]
    assert_allclose(lines["A+"].get_ydata(), trials.error.dropna().values.reshape(3, 4).mean(0))
    heights = [bar.get_height() for bar in result.plot_probes("weight_A").patches]
    assert_allclose(heights, trials.query("phase == 'Test'").groupby("trial").weight_A.mean())


@pytest.mark.parametrize(
    ("measure", "message"),
    [("epoch", "plot_bins"), ("weight", "'weight_A'"), (MEASURES["value"], "must be a name")],
)
def test_column_errors(result, measure, message):
    with pytest.raises(bc.InputError, match=message):
        result.plot_learning_curve(measure)


def test_sweep_averages_the_trials_that_have_the_event():
    result = simulate(sweep={"theta": [0.1, 0.2, 0.3]})
    line = result.plot_sweep("error", where={"phase": "Training"}).lines[0]
    assert_allclose(line.get_ydata(), result.trials.groupby("theta").error.mean())
    with pytest.raises(bc.InputError, match="no value in phase Test"):
        result.plot_sweep("error")


def test_compare(result):
    other = simulate(params={"theta": 0.3})
    comparison = bc.compare({"slow": result, "fast": other})
    overall = comparison.overall.set_index("measure")
    for name, count in (("error", 12), ("epoch", 3 * 10 * 6 - 3), ("value", 30)):
        difference = other.data[name] - result.data[name]
        assert overall.n[name] == count
        assert overall.rmse[name] == pytest.approx(np.sqrt((difference**2).mean().item()))
    assert list(comparison.table.query("measure == 'error'").phase) == ["Training"]
    epoch = comparison.trials.query("measure == 'epoch' and bin == 3")
    assert_allclose(epoch.value, other.data.epoch.sel(epoch_bin=3).values.ravel())
    assert comparison.plot("error").axes[0].get_ylabel() == "error"


def test_compare_rejects_another_window(result):
    other = simulate(measures={"epoch": bc.Measure("response", window=(0, 30), bins=6)})
    with pytest.raises(bc.InputError, match="Measure 'epoch' has window"):
        bc.compare({"first": result, "second": other})

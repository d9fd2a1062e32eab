import brian2
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.text import Text

import brian_conn as bc

pytestmark = pytest.mark.filterwarnings("error:.*layout")


def get_titles(figure):
    return [title for ax in figure.axes if (title := ax.get_title("left"))]


def test_blocking_overview_has_expected_panels_and_shared_y_axis():
    figure = bc.simulate("rescorla_wagner", "blocking_control").plot()
    assert get_titles(figure) == [
        "Weights: Blocking",
        "Weights: Control",
        "Responses in the test",
        "Real time: Blocking",
    ]
    assert figure.axes[0].get_ylim() == figure.axes[1].get_ylim()


def test_overview_with_ax_draws_weights_without_new_figure():
    result, ax = bc.simulate("rescorla_wagner", "blocking"), pyplot.subplots()[1]
    assert result.plot(ax=ax) is ax
    assert ax.lines[0].get_ydata().tolist() == result.trials.v_A.tolist()
    assert len(pyplot.get_fignums()) == 1


@pytest.mark.parametrize(
    "design",
    [
        "A+",
        ["!5000A+/5000AB-", "#A/#B"],
        ["/".join(f"(c{k})+" for k in range(300)), "/".join(f"#(c{k})" for k in range(300))],
        {f"G{k}": [f"{k}A+", "#A"] for k in range(1, 13)},
        ["2A+", "2A-"] * 50,
    ],
    ids=["one trial", "10,000 trials", "300 cues", "12 groups", "100 phases"],
)
def test_large_designs_keep_panels_labelled_and_artist_count_bounded(design):
    figure = bc.simulate("rescorla_wagner", bc.Protocol(design, us_duration=5), seed=0).plot()
    figure.canvas.draw()
    for ax in figure.axes:
        assert ax.get_ylabel()
        assert ax.bbox.width / figure.dpi > 2
        assert len(ax.get_children()) < 100
        assert all(len(line.get_xdata()) < 8000 for line in ax.lines)
        boxes = [text.get_window_extent() for text in ax.texts if getattr(text, "is_drawn", False)]
        assert boxes or not ax.texts
        assert all(box.count_overlaps(boxes) == 1 for box in boxes)


def test_names_are_escaped():
    design = {r"$\bad$": {r"$\worse$": r"3(_a)($\x$)+", "Test": r"#(_a)/#($\x$)"}, "_H": "(_a)+"}
    protocol = bc.Protocol(design, name=r"$\name$", us=r"$\us$", us_duration=5)
    result = bc.simulate("rescorla_wagner", protocol)
    for artist in (
        result.plot(),
        result.plot_weights(),
        result.plot_time_course(),
        protocol.plot(),
    ):
        artist.figure.canvas.draw()  # mathtext with an unknown command would raise
        shown = [text.get_text().replace("\u200b", "") for text in artist.figure.findobj(Text)]
        assert {"_a", r"\$\x\$"} <= set(shown)


def test_elements_are_summed_by_trial_and_separate_over_time():
    model = bc.load_model("rescorla_wagner").replace(elements=3)
    result = bc.simulate(model, bc.Protocol("3A+"))
    ax = result.plot().axes[0]
    np.testing.assert_allclose(ax.lines[0].get_ydata(), result.trials.v_A)
    assert "sum of elements" in ax.get_ylabel()
    assert len(result.plot_time_course("v").axes[1].lines) == 3


def test_measured_result_has_unit_label_and_no_weights():
    stimuli = bc.Stimuli(bc.Protocol("!3A+/3B-", us_duration=5, iti=(1, 3)), subject=2, seed=1)
    cell = brian2.NeuronGroup(1, "u : volt", dt=10 * brian2.ms)
    cell.u = -0.07 * brian2.volt
    monitor = brian2.StateMonitor(cell, "u", record=True)
    brian2.Network(stimuli, cell, monitor).run(stimuli.duration)
    result = bc.measure(monitor, stimuli)
    curve = result.plot().axes[0]
    assert curve.get_ylabel() == "Mean response (V)"
    line = next(line for line in curve.lines if line.get_label() == "B-")
    assert list(line.get_xdata()) == list(result.trials.query("type == 'B-'").trial)
    assert result.plot_probes().get_ylim()[0] < -0.07
    with pytest.raises(bc.InputError, match="no weights"):
        result.plot_weights()

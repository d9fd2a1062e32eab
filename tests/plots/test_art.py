import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

from brian_conn import ART1, ART1Circuit, FuzzyARTMAP, InputError
from brian_conn.plots.art import plot_search, plot_templates, plot_time_courses, plot_vigilance

X = np.array([[1, 1, 0, 0], [0, 0, 0, 1], [1, 0, 0, 0], [0, 0, 1, 1], [0, 0, 0, 1]])


def get_shades(ax):
    return [np.asarray(image.get_array())[..., 0] for image in ax.images]


def get_captions(ax):
    return [text.get_text() for text in ax.texts]


def test_plots_accept_fuzzy_artmap():
    patterns, classes = [[0, 0.25, 0.5, 1], [1, 1, 0, 0]], ["$a^$", "b"]
    model = FuzzyARTMAP().fit(patterns, classes)
    ax = plot_templates(model, shape=(2, 2))
    ax.figure.canvas.draw()
    assert get_captions(ax) == ["0 (n=1)\n$a^$", "1 (n=1)\nb"]
    assert (np.diff(get_shades(ax)[0].ravel()) < 0).all()
    captions = get_captions(plot_search(model.explain([0, 0.25, 0.5, 0.5], "b")))
    assert [text.split("\n")[-1] for text in captions[1:]] == ["wrong class", "reset", "resonance"]
    ax = plot_vigilance(patterns, [0, 1], estimator=model, y=["a", "a"])
    assert ax.lines[0].get_ydata().tolist() == [1, 2]
    assert model.rho == 0


def test_fuzzy_templates_of_tabular_data_are_rows_sorted_by_class():
    patterns = pd.DataFrame([[1, 0, 0], [0, 1, 0], [0, 0, 1]], columns=["x", "$y^$", "z"])
    ax = plot_templates(FuzzyARTMAP(rho=1).fit(patterns, ["b", "a", "b"]))
    ax.figure.canvas.draw()
    assert [label.get_text() for label in ax.get_xticklabels()] == list(patterns)
    labels = [label.get_text() for label in ax.get_yticklabels()]
    assert labels == ["1 (n=1): a", "0 (n=1): b", "2 (n=1): b"]
    assert np.array_equal(get_shades(ax)[0] < 0.5, patterns.iloc[[1, 0, 2]])


def test_search_title_of_one_row_pattern_is_inside_figure():
    patterns = np.random.default_rng(0).random((1, 13))
    ax = plot_search(FuzzyARTMAP().fit(patterns, ["a"]).explain(patterns[0], "a"))
    ax.figure.canvas.draw()
    assert ax.title.get_window_extent().y1 <= ax.figure.bbox.y1


def test_plot_templates_accepts_estimator_circuit_and_array():
    art = ART1(0.4).fit(X)
    for model in (art, ART1Circuit(X, 0.4).run(), art.templates_):
        ax = pyplot.subplots()[1]
        assert plot_templates(model, ax=ax) is ax
        assert np.array_equal(np.less(get_shades(ax), 0.5), art.templates_.reshape(2, 2, 2))
    assert get_captions(plot_templates(art, most=1)) == ["1 (n=3)"]
    assert plot_templates(ART1().fit([[0, 0]])).get_title() == "0 templates"
    with pytest.raises(InputError, match="does not hold the 4 bits"):
        plot_templates(art, shape=(3, 2))


def test_plot_templates_shades_complement_coding():
    art = ART1(0.5, complement=True).fit([[1, 1, 0], [1, 0, 0]])
    on, either, off = get_shades(plot_templates(art))[0][0]
    assert on < either < off


def test_plot_search_labels_candidates_and_truncates():
    ax = plot_search(ART1(0.9).fit(X[1:2]).explain(X[3]))
    assert get_captions(ax)[1:] == ["Node 0\nmatch 0.5\nreset", "New 1\nmatch 1\nresonance"]
    long = plot_search(ART1(0.9).fit(np.eye(36)).explain(np.ones(36)))
    assert get_captions(long)[-2:] == ["28\nmore\nresets", "New 36\nmatch 1\nresonance"]


def test_plot_time_courses_draws_monitor_data():
    circuit = ART1Circuit(X, 0.7)
    monitors = circuit.monitors()
    with pytest.raises(InputError, match="empty"):
        plot_time_courses(monitors)
    circuit.run(monitors)
    f1, gain, f2, orienting = plot_time_courses(monitors)
    assert np.array_equal(f1.images[0].get_array(), monitors["f1"].x)
    assert np.array_equal(gain.lines[0].get_ydata()[:-1], monitors["gain"].g[0])
    assert len(f2.lines) == len(circuit.templates)
    assert orienting.get_xlabel() == "Time (ms)"


def test_plot_vigilance_draws_category_counts():
    assert plot_vigilance(X, [0.7, 0.4]).lines[0].get_xydata().tolist() == [[0.4, 2], [0.7, 4]]

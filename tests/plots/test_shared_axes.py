"""Several results on one Axes."""

import pytest
from matplotlib import pyplot
from matplotlib.colors import to_hex

import brian_conn as bc
from brian_conn.plots.style import GREY

PROTOCOL = bc.Protocol({"G": ["3A+/3AB+", "#A/#B"], "H": ["2B+", "#B"]}, us_duration=5)
SWEEP = {"sweep": {"cs_duration": [10, 20]}}


def get_colours(artists):
    colours = (a.get_color() if hasattr(a, "get_color") else a.get_facecolor() for a in artists)
    return {to_hex(colour) for colour in colours} - {GREY}


def count_legend_colours(ax):
    return len(get_colours(ax.get_legend().legend_handles)) if ax.get_legend() else 0


@pytest.mark.parametrize(
    ("plot", "options"),
    [
        ("plot", {}),
        ("plot_weights", {}),
        ("plot_learning_curve", {}),
        ("plot_probes", {}),
        ("plot_time_course", {}),
        ("plot_within_trial", {}),
        ("plot_sweep", SWEEP),
        ("plot_interval_curve", SWEEP),
    ],
)
def test_each_result_gets_distinct_colours(plot, options):
    ax, previous_artists = pyplot.subplots()[1], set()
    for theta in (0.1, 0.2, 0.3, 0.4, 0.5):
        result = bc.simulate("rescorla_wagner", PROTOCOL, {"theta": theta}, **options)
        legend_colour_count = count_legend_colours(ax)
        getattr(result, plot)(ax=ax)
        added = {*ax.lines, *ax.patches} - previous_artists
        assert get_colours(added)
        assert get_colours(added).isdisjoint(get_colours(previous_artists))
        assert ax.get_legend() is None or count_legend_colours(ax) > legend_colour_count
        previous_artists |= added
    ax.figure.canvas.draw()


def test_second_result_bars_do_not_overlap_first():
    ax = bc.simulate("rescorla_wagner", PROTOCOL, {"theta": 0.02}).plot_probes()
    bc.simulate("rescorla_wagner", PROTOCOL, {"theta": 0.5}).plot_probes(ax=ax)
    centres = [bar.get_center()[0] for bar in ax.patches]
    assert centres == pytest.approx(sorted(set(ax.get_xticks())))
    assert [label.get_text() for label in ax.get_xticklabels()] == ["#A", "#B", "#B"] * 2
    assert ax.get_ylim()[1] > max(bar.get_height() for bar in ax.patches)

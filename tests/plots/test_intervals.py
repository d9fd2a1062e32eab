import numpy as np
import pytest

import brian_conn as bc
from brian_conn.plots.intervals import plot_interval_curve

RW = "rescorla_wagner"
DELAY = bc.Protocol(["10A+", "#A"], us_duration=5, iti=100)


def test_sweep_plots_probe_response_against_interval():
    result = bc.simulate(RW, DELAY, sweep={"cs_duration": [45, 10, 25], "theta": [0.1, 0.2]})
    (line,) = plot_interval_curve(result, point={"theta": 0.2}).lines
    probes = result.trials.query("type == '#A' and theta == 0.2").sort_values("cs_duration")
    np.testing.assert_array_equal(line.get_xdata(), [5, 20, 40])
    np.testing.assert_array_equal(line.get_ydata(), probes.response_peak)


def test_group_timings_form_one_line_per_result():
    groups = {"Trace": [bc.Phase("5A>+", gap=7), "#A"], "Back": ["5+>A", "#A"], "On": ["5A+", "#A"]}
    protocol = DELAY.replace(groups=groups)
    ax = plot_interval_curve(bc.simulate(RW, protocol))
    plot_interval_curve(bc.simulate("hebb", protocol), ax=ax)
    assert [text.get_text() for text in ax.get_legend().texts] == [RW, "hebb"]
    np.testing.assert_array_equal(ax.lines[0].get_xdata(), [-5, 15, 27])
    assert ax.lines[0].get_color() != ax.lines[1].get_color()


@pytest.mark.parametrize(
    ("groups", "sweep", "message"),
    [
        (["2A+", "#A"], None, "distinct CS-US intervals"),
        (["2A+", "#A"], {"gap": [0, 5]}, "distinct CS-US intervals"),
        (["2A+", "#A"], {"gap": [0, 5], "cs_duration": [10, 20]}, "Fix one with point="),
        (["2A+"], {"cs_duration": [10, 20]}, "no test trial"),
        (["2+", "#A"], {"cs_duration": [10, 20]}, "never pairs a cue with the US"),
    ],
)
def test_invalid_interval_design_raises_input_error(groups, sweep, message):
    with pytest.raises(bc.InputError, match=message):
        plot_interval_curve(bc.simulate(RW, DELAY.replace(groups=groups), sweep=sweep))

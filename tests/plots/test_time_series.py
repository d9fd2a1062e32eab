import numpy as np
import pytest
from matplotlib import pyplot

import brian_conn as bc


@pytest.fixture(scope="module")
def result():
    protocol = bc.Protocol({"G": "A+", "H": "!3A+/3B-"}, iti=(10, 30))
    return bc.simulate("rescorla_wagner", protocol, subjects=2, seed=4)


def get_bars(ax):
    """Map artist row label to the start, stop and height of its bars."""
    names = {tick.get_position()[1]: tick.get_text() for tick in ax.get_yticklabels()}
    bars = {}
    for path in (path for artist in ax.collections if artist.zorder for path in artist.get_paths()):
        box = path.get_extents()
        name = names[min(names, key=lambda y: abs(y - box.y0 - 0.35))]
        bars.setdefault(name, []).append((box.x0, box.x1, round(box.height / 0.7, 6)))
    return {name: sorted(row) for name, row in bars.items()}


def test_timeline_shows_times_intensities_context_and_windows():
    ax = bc.Protocol("A++/A>+/#B", us_duration=5, gap=2, iti=10, context="K").plot()
    assert get_bars(ax) == {
        "A": [(0, 20, 1), (30, 50, 1)],
        "B": [(67, 87, 1)],
        "K": [(0, 97, 1)],
        "US": [(15, 20, 1), (52, 57, 0.5)],
        "window": [(0, 15, 1), (30, 45, 1), (67, 82, 1)],
    }
    assert ax.get_xlabel() == "Time (units of 10 ms)"


def test_timeline_clips_context_to_selected_trials():
    ax = bc.Protocol("A+/#B/A-", iti=10, context="K").plot(trials=2)
    assert get_bars(ax) == {"B": [(30, 50, 1)], "K": [(30, 60, 1)], "window": [(30, 50, 1)]}


def test_timeline_without_stimuli_has_no_bars():
    assert get_bars(bc.Protocol("10-").plot()) == {}


def test_timeline_matches_simulated_schedule(result):
    run = result.data.sel(group="H", subject=1)
    starts = run["trial_start"].values[run["type"].values == "B-"]
    timeline = result.protocol.plot(group="H", subject=1, seed=result.seed)
    stimulus_panel = result.plot_time_course(group="H", subject=1).axes[0]
    for ax in (timeline, stimulus_panel):
        assert [start for start, *_ in get_bars(ax)["B"]] == starts.tolist()


def test_long_timeline_merges_bars_and_keeps_visible_gaps():
    bars = get_bars(bc.Protocol(["10000A+", "5000B-", "10000A+"]).plot())
    assert bars["A"] == [(0, 399_980, 1), (600_000, 999_980, 1)]


def test_timeline_title_reports_omitted_groups():
    ax = bc.Protocol({f"G{k}": "9A+" for k in range(30)}).plot()
    assert ax.get_title() == "The first 8 of 30 groups"
    assert len(get_bars(ax)["A"]) == 8 * 9


def test_time_series_matches_recorded_data_of_selected_trials(result):
    run = result.data.sel(group="H", subject=1)
    start, stop = run["trial_start"].values[[1, 3]]
    ax = pyplot.subplots()[1]
    assert result.plot_time_course("x", trials=(2, 3), cues="B", group="H", subject=1, ax=ax) is ax
    expected = run["x"].sel(cue="B", time=slice(start, stop))
    np.testing.assert_array_equal(ax.lines[0].get_data(), [expected["time"], expected])
    assert ax.get_xlim() == (start, stop)


def test_default_panels_depend_on_axes_count(result):
    labels = ["Stimulus", "x", "Response", "Weight v"]
    assert [ax.get_ylabel() for ax in result.plot_time_course().axes] == labels
    for axes_count, expected in [(4, labels), (3, labels[1:]), (1, ["Response"])]:
        axes = pyplot.subplots(axes_count)[1]
        result.plot_time_course(ax=axes)
        assert [ax.get_ylabel() for ax in np.ravel(axes)] == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"variables": "respons"}, "Did you mean 'response'"),
        ({"cues": "C"}, "Unknown cue 'C'"),
        ({"trials": 2}, "from 1 to 1"),
        ({"trials": 0}, "at least 1"),
        ({"group": ["G", "H"]}, "group must be text"),
        ({"ax": "here"}, "matplotlib Axes"),
    ],
)
def test_invalid_arguments_raise_input_error(result, options, message):
    with pytest.raises(bc.InputError, match=message):
        result.plot_time_course(**options)


def test_result_without_time_series_raises_input_error():
    result = bc.simulate("rescorla_wagner", "blocking", record=False)
    with pytest.raises(bc.InputError, match="record=True"):
        result.plot_time_course()
    assert len(result.plot().axes) == 2

"""The overview figure of a result."""

import math
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

from matplotlib import pyplot
from matplotlib.axes import Axes

from ..protocol.protocol import UNNAMED
from ..result.result import Result
from ..result.schema import list_outcomes
from ..result.selection import Names, Point, Subject
from . import style, time_series
from .learning import draw_learning_curve, draw_weights
from .probes import draw_probes, select_test_trials
from .variables import format_outcome_suffix, get_weight_name
from .view import View

_MEASURE = "response_mean"
_MAX_GROUP_PANELS, _MAX_OUTCOMES = 8, 4
_MAX_TIME_SERIES_TRIALS = 60
_MIN_CURVE_TRIALS = 3
_MAX_NARROW_PANEL_CUES = 4
_CURVE_TITLE = "Responses by trial"
_FIGURE_WIDTH, _PANEL_HEIGHT, _RESPONSE_HEIGHT = 11, 3.1, 1.2


def plot_overview(
    result: Result,
    *,
    group: Names = None,
    subject: Subject = None,
    point: Point = None,
    outcome: str | None = None,
    ax: Axes | None = None,
) -> Any:
    """Draw the weights, the learning curve, the test responses and a short run's time series.

    Parameters
    ----------
    group, subject, point
        As for `plot_weights`.
    outcome : str, optional
        By default the first four, with the time series of the first.
    ax : Axes, optional
        Draw only the main panel there: the weights or, if there are none, the responses.

    Returns
    -------
    Figure or Axes
        The new figure, or `ax` if it was passed.
    """
    outcomes = list_outcomes(result.data) if outcome is None else []
    names: list[str | None] = [*outcomes[:_MAX_OUTCOMES]] or [outcome]
    views = [View.from_result(result.select_outcome(name), group, subject, point) for name in names]
    view, result, weight = views[0], views[0].result, get_weight_name(result)
    if ax is not None:
        if weight:
            return draw_weights(view, view.groups, weight, None, ax)
        return draw_learning_curve(view, _MEASURE, None, ax)

    groups = view.groups[: _MAX_GROUP_PANELS // len(views)] if weight else []
    panels: list[tuple[str, Callable[[Axes], Axes]]] = []
    for name, item in product(groups, views):
        title = "Weights" + format_outcome_suffix(item.result)
        title += f": {style.format_label(name)}" * (len(result.protocol.groups) > 1)
        panels.append((title, partial(draw_weights, item, [name], str(weight), None)))
    has_curve = any(
        s.numbers.shape[1] >= _MIN_CURVE_TRIALS and not item.has_us_in_window(s.template)
        for item in views
        for s in item.iter_trial_sets(_MEASURE)
    )
    for item in views if has_curve or not weight else ():
        title = _CURVE_TITLE + format_outcome_suffix(item.result)
        panels.append((title, partial(draw_learning_curve, item, _MEASURE, None)))
    for item in views:
        tests = select_test_trials(item, _MEASURE)
        if len(tests) > int(has_curve):  # a single bar would duplicate the curve
            title = "Responses in the test" + format_outcome_suffix(item.result)
            panels.append((title, partial(draw_probes, item, tests, _MEASURE)))

    # A long legend is positioned beside its panel, which then needs more width.
    is_narrow = weight and not has_curve and len(result.protocol.cues) <= _MAX_NARROW_PANEL_CUES
    column_count = min(len(panels), 3 if is_narrow and len(panels) != 4 else 2)
    row_count = math.ceil(len(panels) / column_count)
    heights = [row_count * _PANEL_HEIGHT]
    series_heights = [time_series.get_timeline_height(result), _RESPONSE_HEIGHT]
    has_response = "response" in time_series.list_recorded_variables(result)
    run = View.from_run(result, view.groups[0], subject, point)
    if has_response and len(run.run_events.trials) <= _MAX_TIME_SERIES_TRIALS:
        heights.append(sum(series_heights) + 0.9)

    size = _FIGURE_WIDTH * (1 if column_count > 1 else 0.75), sum(heights) + 0.4
    figure = pyplot.figure(layout="constrained", figsize=size)
    subfigures: Any = figure.subfigures(len(heights), height_ratios=heights, squeeze=False)
    grid = subfigures[0, 0].add_gridspec(row_count, column_count)
    for k, (title, draw_panel) in enumerate(panels):
        cells = grid[k] if k < len(panels) - 1 else grid[-1, k % column_count :]
        _set_title(draw_panel(subfigures[0, 0].add_subplot(cells)), title)
    style.share_y_axis(figure.axes[: len(groups) * len(views)])
    if len(heights) > 1:
        axes = subfigures[1, 0].subplots(2, sharex=True, height_ratios=series_heights)
        time_series.draw_time_series(run, ["response"], None, None, list(axes))
        _set_title(axes[0], f"Real time: {time_series.format_run_label(run)}".removesuffix(": "))
    figure.suptitle(_format_heading(view, len(groups)))
    return figure


def _set_title(ax: Axes, title: str) -> None:
    ax.set_title(title, loc="left", fontsize="medium", weight="bold", pad=17, y=1)


def _format_heading(view: View, weight_panel_count: int) -> str:
    result = view.result
    names = [result.model.name] if result.model else []
    names += [result.protocol.name] if result.protocol.name != UNNAMED else []
    heading = " on ".join(map(style.format_label, names))
    for name in result.settings.get("sweep", ()):
        heading += f", {style.format_label(name)} = {float(view.data[name]):g}"
    if 0 < weight_panel_count < len(view.groups):
        heading += f" (weights of {weight_panel_count} of {len(view.groups)} groups)"
    return heading

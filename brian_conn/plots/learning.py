"""Weights and responses by trial."""

from collections import Counter
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ..errors import InputError
from ..result.result import Result
from ..result.schema import get_variable_name
from ..result.selection import Names, Point, Subject, select_names
from . import lines, style
from .phases import TrialAxis
from .variables import format_variable_label, get_weight_name, split_by_cue
from .view import TrialSet, View

US_IN_WINDOW_LABEL = "US in the window:\nnot a learning curve"
_CROSS_STYLE: dict[str, Any] = {"marker": "x", "markersize": 4, "linestyle": "", "alpha": 0.45}
_CROSS_BIN_COUNT = 25
_FILL_STYLES = ("none", "full", "left", "right", "top", "bottom")
_MAX_LEGEND_GROUPS = 8


def plot_weights(
    result: Result,
    variable: str | None = None,
    *,
    cues: Names = None,
    group: Names = None,
    subject: Subject = None,
    point: Point = None,
    outcome: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each cue's weight after each trial, with the groups' phases aligned.

    Parameters
    ----------
    variable : str, optional
        Any learned variable; `v` by default. A cue's elements are summed.
    cues : str or list of str, optional
        By default all with a non-zero weight. All but the six largest are grey.
    group : str or list of str, optional
        All by default, distinguished by line style.
    subject : int or str, optional
        By default the mean of all, in a band of one standard deviation.
    point : dict or int, optional
        The sweep point, as ``{"theta": 0.1}`` or as an index.
    outcome : str, optional
        The outcome whose adaptive unit is drawn; the first by default.
    ax : Axes, optional
        The axes to draw on; new ones by default.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    result = result.select_outcome(outcome)
    view = View.from_result(result, group, subject, point)
    if not (name := variable or get_weight_name(result)):
        raise InputError("This result has no weights. Use plot_learning_curve() or plot_probes().")
    select_names(name, result.settings.get("learned", []), "learned variable")
    return draw_weights(view, view.groups, name, cues, ax)


def draw_weights(view: View, groups: list[str], name: str, cues: Names, ax: Axes | None) -> Axes:
    """Draw `groups` on a trial axis that is aligned over all groups of `view`."""
    axis = view.trial_axis
    curves, magnitudes, is_shown = {}, {}, {}
    for group in groups:
        weights = view.get_group_variable(get_variable_name(name, "end"), group)
        labels, values = split_by_cue(weights, cues)
        is_summed = values.shape[-1] > 1
        values = values.sum(axis=-1) if is_summed else values[..., 0]
        x, values = axis.align_subjects(group, weights["trial"].values, values)
        mean, sd = lines.compute_mean_and_sd(values)
        curves[group] = _insert_gaps(x, mean, sd)
        magnitudes[group] = np.fmax.reduce(abs(mean), initial=0)
        is_shown[group] = (magnitudes[group] > 0) | (
            cues is not None or not magnitudes[group].any()
        )
    shown = np.flatnonzero(np.any(list(is_shown.values()), axis=0))
    coloured = shown[lines.select_largest(np.max([*magnitudes.values()], axis=0)[shown])].tolist()

    ax, background = style.prepare_axes(ax), []
    colours = view.palette.assign_distinct_colours(labels[index] for index in coloured)
    styles = LineStyles(groups, colours, ax)
    for group, (x, mean, sd) in curves.items():
        for index in np.flatnonzero(is_shown[group]):
            if index in coloured:
                line_style = styles.get_style(group, labels[index])
                lines.draw_line(ax, x, mean[:, index], sd[:, index], axis.marker_gap, **line_style)
            else:
                background.append((x, mean[:, index]))
    lines.draw_background_lines(ax, background)
    suffix = ", sum of elements" * is_summed + view.sd_suffix
    ax.set_ylabel(format_variable_label(view.result, name) + suffix)
    background_handles = lines.make_background_handles(len(shown) - len(coloured), "cue")
    return _decorate_axes(ax, view, axis, styles.make_handles() + background_handles)


def plot_learning_curve(
    result: Result,
    measure: str = "response_mean",
    *,
    types: Names = None,
    group: Names = None,
    subject: Subject = None,
    point: Point = None,
    outcome: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the response on each trial, with a line for each trial type, phase and group.

    If the US is on during the response window, as it is by default, the response is mostly
    unconditioned, and the trial is drawn as an unconnected cross. To get a curve, shorten
    `us_duration`, or interleave probes as in ``10A+/10#A``.

    Parameters
    ----------
    measure : str
        "response_mean", "response_peak", "peak_time", or a column of a `Measure`.
    types : str or list of str, optional
        Such as ``["A+", "#B"]``; all by default. All but the six most frequent are grey.
    group, subject, point, outcome, ax
        As for `plot_weights`. Shuffled subjects are averaged by each type's occurrence number.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    result = result.select_outcome(outcome)
    return draw_learning_curve(View.from_result(result, group, subject, point), measure, types, ax)


def draw_learning_curve(view: View, measure: str, types: Names, ax: Axes | None) -> Axes:
    trial_sets = list(view.iter_trial_sets(measure))
    if not trial_sets:
        raise InputError(f"{measure!r} has no value in these trials.")
    labels = list(dict.fromkeys(s.template.label for s in trial_sets))
    selected = set(select_names(types, labels, "trial type"))
    trial_sets = [s for s in trial_sets if s.template.label in selected]
    colours = _assign_type_colours(view, trial_sets, measure)
    axis, ax = view.trial_axis, style.prepare_axes(ax)
    styles = LineStyles(view.groups, colours, ax)
    background, crosses, background_types = [], [], set()
    for group, template, numbers, values in trial_sets:
        # The last occurrences are those of only some subjects, whose mean position can be lower.
        x = np.maximum.accumulate(lines.compute_finite_mean(axis.get_positions(group, numbers), 0))
        mean, sd = lines.compute_mean_and_sd(values)
        if view.is_unconditioned(template, measure):
            crosses.append(lines.downsample_line(x, mean, _CROSS_BIN_COUNT))
        elif template.label in colours:
            line_style = styles.get_style(group, template.label)
            lines.draw_line(ax, x, mean, sd, axis.marker_gap, **line_style)
        else:
            background.append((x, mean))
            background_types.add(template.label)
    lines.draw_background_lines(ax, background)
    handles = styles.make_handles() if colours else []
    handles += lines.make_background_handles(len(background_types), "type")
    if crosses:
        cross_style: dict[str, Any] = _CROSS_STYLE | {"color": style.choose_colour(ax, "black")}
        handles += ax.plot(*np.hstack(crosses), label=US_IN_WINDOW_LABEL, **cross_style)
    ax.set_ylabel(view.format_measure_label(measure))
    return _decorate_axes(ax, view, axis, handles)


def _assign_type_colours(view: View, trial_sets: list[TrialSet], measure: str) -> dict[str, str]:
    counts: Counter[str] = Counter()
    keys = {}
    for _, template, numbers, _ in trial_sets:
        if not view.is_unconditioned(template, measure):
            counts[template.label] += numbers.shape[1]
            keys[template.label] = view.palette.get_key(template)
    labels = [list(counts)[k] for k in lines.select_largest(np.array(list(counts.values())))]
    colours = view.palette.assign_distinct_colours(keys[label] for label in labels)
    return {label: colours[keys[label]] for label in labels}


class LineStyles:
    """Colour encodes the line and dashes the group. With one line per group, colour does too."""

    def __init__(self, groups: list[str], colours: dict[str, str], ax: Axes) -> None:
        self._groups, self._names = groups, list(colours)
        self._is_by_group = len(groups) > 1 and len(colours) == 1
        preferred = map(style.get_colour, range(len(groups))) if self._is_by_group else None
        used = style.get_used_colours(ax)
        self._colours = style.replace_used_colours(preferred or colours.values(), used)

    def get_style(self, group: str, name: str) -> dict[str, Any]:
        group_index = self._groups.index(group)
        index = group_index if self._is_by_group else self._names.index(name)
        colour = self._colours[index]
        parts = [group] * (len(self._groups) > 1) + [name] * bool(name)
        line_style = lines.get_line_style(colour, index, len(self._colours))
        line_style["label"] = ": ".join(map(style.format_label, parts))
        return line_style | _get_group_style(group_index, colour)

    def make_handles(self) -> list[Any]:
        groups = self._groups[:_MAX_LEGEND_GROUPS]
        if self._is_by_group:
            entries = [self.get_style(group, self._names[0]) for group in groups]
        else:
            labels = {name: style.format_label(name) for name in self._names if name}
            entries = [self.get_style(groups[0], n) | {"label": labels[n]} for n in labels]
            for index, group in enumerate(groups if len(groups) > 1 else ()):
                entry = {"label": style.format_label(group), "marker": "o", "lw": 1}
                entries.append(entry | _get_group_style(index, "black"))
        if omitted_count := len(self._groups) - len(groups):
            entries.append({"label": f"and {omitted_count:,} more groups", "linestyle": ""})
        return [lines.make_handle(**entry) for entry in entries]


def _get_group_style(index: int, colour: str) -> dict[str, Any]:
    """Return dashes, and a marker fill that identifies the group of a single point."""
    dashes, fill = lines.get_dashes(index), _FILL_STYLES[index % len(_FILL_STYLES)]
    return {"color": colour, "linestyle": dashes, "fillstyle": fill, "markerfacecolor": colour}


def _insert_gaps(x: np.ndarray, *values: np.ndarray) -> list[np.ndarray]:
    """Insert NaN where `x` jumps, so that no line crosses a skipped or dropped phase."""
    gaps = np.flatnonzero(np.diff(x) > 1) + 1
    arrays = [x.astype(float), *values]
    return [np.insert(array, gaps, np.nan, axis=0) for array in arrays] if len(gaps) else arrays


def _decorate_axes(ax: Axes, view: View, axis: TrialAxis, handles: list[Any]) -> Axes:
    ax.axhline(0, color=style.GREY, linewidth=0.6, zorder=1)
    axis.draw_axis(ax, set(view.data["phase"].values.ravel()))
    # Inside the axes, the legend's cross would be mistaken for a data point.
    style.add_legend(ax, handles, beside=any(h.get_label() == US_IN_WINDOW_LABEL for h in handles))
    return ax

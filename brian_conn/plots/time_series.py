"""Recorded variables over time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ..errors import InputError
from ..result.result import Result
from ..result.selection import Names, Point, Subject, select_names
from . import lines, style
from .phases import label_phases, shade_phases
from .timeline import Trials, build_timelines, draw_timelines, format_time_label
from .variables import format_variable_label, get_weight_name, split_by_cue
from .view import View

_MAX_ELEMENT_LINES = 12


def plot_time_course(
    result: Result,
    variables: Names = None,
    *,
    trials: Trials = None,
    cues: Names = None,
    group: str | None = None,
    subject: Subject = None,
    point: Point = None,
    outcome: str | None = None,
    ax: Axes | Sequence[Axes] | None = None,
) -> Any:
    """Draw one subject's recorded variables over time, below the stimuli.

    Parameters
    ----------
    variables : str or list of str, optional
        By default the trace, the response and the weight, if recorded.
    trials : int or (int, int), optional
        One trial, or the first and the last, counted from 1. All by default.
    cues : str or list of str, optional
        By default all with a non-zero value. All but the six largest are grey.
    group, subject : optional
        The first by default.
    point : dict or int, optional
        The sweep point, as ``{"theta": 0.1}`` or as an index.
    outcome : str, optional
        The outcome whose adaptive unit is drawn; the first by default.
    ax : Axes or list of Axes, optional
        One for all variables, which then default to the response; or one for each variable,
        optionally preceded by one for the stimuli.

    Returns
    -------
    Figure or Axes
        The new figure, or `ax` if it was passed.
    """
    result = result.select_outcome(outcome)
    view, recorded = View.from_run(result, group, subject, point), list_recorded_variables(result)
    if not recorded:
        raise InputError(
            "This result has no time series; large simulations omit them by default. "
            "Pass record=True or a list such as record=['response'] to simulate."
        )
    names = select_names(variables, recorded, "recorded variable")
    if variables is None:
        defaults = ["response"] if isinstance(ax, Axes) else _list_default_variables(result)
        names = [name for name in dict.fromkeys(defaults) if name in recorded] or recorded[:1]
    if ax is not None:
        panels = [style.prepare_axes(panel) for panel in np.ravel(np.array(ax, dtype=object))]
        if len(panels) not in (1, len(names), len(names) + 1):
            raise InputError(
                f"To draw {', '.join(names)}, ax must have 1 Axes, {len(names)} (one for each), or "
                f"{len(names) + 1} (with the stimuli), but got {len(panels)}."
            )
        draw_time_series(view, names, trials, cues, panels)
        return ax
    heights = [get_timeline_height(result), *[1.5] * len(names)]
    figure, panels = style.create_subplots(
        len(heights), sharex=True, height_ratios=heights, figsize=(9, 1 + sum(heights))
    )
    draw_time_series(view, names, trials, cues, list(panels))
    if title := format_run_label(view):
        figure.suptitle(title, fontsize="medium", weight="bold")
    return figure


def list_recorded_variables(result: Result) -> list[str]:
    return [str(name) for name, data in result.data.data_vars.items() if "time" in data.dims]


def _list_default_variables(result: Result) -> list[Any]:
    """Return the trace (`x`, or else the first sensory state), the response and the weight."""
    variables = result.model.system.variables.values() if result.model else ()
    sensory = [v for v in variables if v.section == "sensory" and v.formula]
    traces = [v for v in sensory if v.name == "x"] or [v for v in sensory if v.kind == "state"]
    return [*(trace.name for trace in traces[:1]), "response", get_weight_name(result)]


def format_run_label(view: View) -> str:
    """Name the group and the subject, each only if the result has several."""
    sizes = view.result.data.sizes
    parts = [style.format_label(view.groups[0])] * (sizes["group"] > 1)
    parts += [f"subject {style.format_label(view.data['subject'].item())}"] * (sizes["subject"] > 1)
    return ", ".join(parts)


def get_timeline_height(result: Result) -> float:
    """Return the height of the stimulus panel in inches."""
    return min(0.22 * (len(result.protocol.cues) + len(result.protocol.outcomes) + 0.5), 2.5)


def draw_time_series(
    view: View, names: list[str], trials: Trials, cues: Names, panels: list[Axes]
) -> None:
    """Draw the variables `names` of a single-run view. An extra first panel gets the stimuli."""
    timelines = build_timelines(view.schedule, {view.groups[0]: 0}, trials)
    start, stop, bands, _ = timelines[view.groups[0]]
    run = view.data.isel(group=0, subject=0).sel(time=slice(start, stop))
    time = run["time"].values
    series = {name: split_by_cue(run[name], cues) for name in names}
    # The last variable decides which cues are coloured, so that all panels agree.
    priorities = {tuple(labels): _compute_magnitudes(values) for labels, values in series.values()}
    if len(panels) > len(names):
        draw_timelines(view.result.protocol, timelines, panels[0]).set_xlabel("")
        panels = panels[1:]
    elif _is_topmost(panels[0]):
        label_phases(panels[0], bands)
    used_colours = style.get_used_colours(*panels)

    def draw_variable(ax: Axes, name: str, prefix: str, dashes: Any) -> list[Any]:
        """Draw a line for each cue and element, and return the legend handles."""
        labels, values = series[name]
        element_count, magnitudes = values.shape[2], _compute_magnitudes(values)
        elements = np.unique(np.linspace(0, element_count - 1, _MAX_ELEMENT_LINES).round())
        values = values[..., elements.astype(int)] if len(elements) < element_count else values
        active = np.flatnonzero((magnitudes > 0) | (not magnitudes.any()))
        coloured = active[lines.select_largest(priorities[tuple(labels)][active])].tolist()
        palette = view.palette.assign_distinct_colours(labels[index] for index in coloured)
        colours = style.replace_used_colours((palette | {"": "#333333"}).values(), used_colours)
        handles = []
        for k, index in enumerate(coloured):
            width = 0.8 if len(elements) > 1 else 1.7 - 0.8 * k / max(len(coloured) - 1, 1)
            line_style = {"color": colours[k], "lw": width if labels[index] else 1.1, "ls": dashes}
            label = style.format_label(f"{prefix}{labels[index]}".strip())
            for y in values[:, index].T:
                lines.draw_line(ax, time, y, label=label, **line_style)
            if len(elements) < element_count:
                label += f"\n{len(elements)} of {element_count:,} elements"
            handles += [lines.make_handle(label, **line_style)] * bool(label)
        background = np.setdiff1d(active, coloured)
        lines.draw_background_lines(ax, [(time, y) for k in background for y in values[:, k].T])
        return handles + lines.make_background_handles(len(background), "cue")

    for panel_index, ax in enumerate(map(style.prepare_axes, panels)):
        panel_names, handles = names if len(panels) == 1 else [names[panel_index]], []
        for k, name in enumerate(panel_names):
            prefix = f"{name} " if len(panel_names) > 1 else ""
            handles += draw_variable(ax, name, prefix, lines.get_dashes(k))
        shade_phases(ax, bands)
        ax.set_xlim(start, stop)
        ax.set_ylabel(", ".join(format_variable_label(view.result, name) for name in panel_names))
        style.add_legend(ax, handles, beside=True)
    # Axes that share x with a lower panel have no tick labels, and need no axis label.
    if panels[-1].get_xticklabels():
        panels[-1].set_xlabel(format_time_label(view.result.protocol))


def _is_topmost(ax: Axes) -> bool:
    siblings = ax.get_shared_x_axes().get_siblings(ax)
    return all(sibling.get_position().y0 <= ax.get_position().y0 for sibling in siblings)


def _compute_magnitudes(values: np.ndarray) -> np.ndarray:
    """Return each line's maximum absolute value, from `values` of (time, line, element)."""
    maxima, minima = (f.reduce(values, axis=(0, 2), initial=0) for f in (np.fmax, np.fmin))
    return np.asarray(np.maximum(maxima, -minima))

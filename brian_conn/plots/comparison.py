"""Overlaid responses and weights of several results, above their spike rasters."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..result.columns import get_measure_columns
from ..result.result import Result
from ..result.schema import RESPONSE_MEASURES, get_variable_name, get_weight_columns
from ..result.selection import Names, select_names
from . import lines, style
from .learning import US_IN_WINDOW_LABEL
from .phases import TrialAxis
from .raster import plot_raster
from .variables import format_outcome_suffix, format_unit_suffix
from .view import View

NORMALIZED_SUFFIX = "\n(0 to 1 of own range)"
_ALL_WEIGHTS = "weights"
_MAX_LABELLED_TYPES = 10
_MAX_DEFAULT_GROUPS = 6


class ComparisonTables(NamedTuple):
    """The input of the plots below. The mappings have the names of the results as keys."""

    #: The columns of `Result.trials`, and each trial's `occurrence` of its type in its phase.
    trials: Mapping[str, pd.DataFrame]
    #: The results that each table was concatenated from.
    results: Mapping[str, Sequence[Result]]
    reference: str
    #: The groups and the measures that any result shares with the reference.
    groups: list[str]
    measures: set[str]
    #: Maps a result's name and a measure to its unit.
    get_unit: Callable[[str, str], str]

    def list_columns(self, get_columns: Callable[[Any], Iterable[str]]) -> list[str]:
        datasets = (results[0].data for results in self.results.values())
        return list(dict.fromkeys(name for data in datasets for name in get_columns(data)))


def plot_comparison(tables: ComparisonTables, measure: str, group: Names) -> Figure:
    """Draw the figure of `Comparison.plot`."""
    select_names(
        measure, [*RESPONSE_MEASURES, *tables.list_columns(get_measure_columns)], "measure"
    )
    groups = select_names(group, tables.groups, "group")
    groups = groups[:_MAX_DEFAULT_GROUPS] if group is None else groups
    has_weights = not tables.measures.isdisjoint(tables.list_columns(get_weight_columns))
    measures = [measure, *[_ALL_WEIGHTS] * has_weights]
    spiking = {
        name: parts
        for name, results in tables.results.items()
        if (parts := [part for part in results if get_variable_name("time", "spike") in part.data])
    }
    shape = len(measures) + len(spiking), len(groups)
    size = (3.5 + 4.5 * shape[1], 0.4 + 2.3 * shape[0])
    figure, panels = style.create_subplots(*shape, figsize=size, squeeze=False, sharex="col")
    for column, group_name in zip(panels.T, groups, strict=True):
        for ax, row_measure in zip(column, measures, strict=False):
            plot_overlay(tables, row_measure, group_name, ax)
        for ax, (name, parts) in zip(column[len(measures) :], spiking.items(), strict=True):
            if results := [part for part in parts if group_name in part.data["group"].values]:
                plot_raster(results[0], group=group_name, ax=ax)
                ax.set_ylabel(f"Spikes: {style.format_label(name)}")
            ax.set_visible(bool(results))
        column[0].set_title(style.format_label(group_name), pad=16)
        for ax in column[:-1]:
            ax.set_xlabel("")
    for row in panels[: len(measures)]:
        style.share_y_axis(row)
    for ax in set(panels.flat) - {panels[0, -1]}:
        if legend := ax.get_legend():
            legend.remove()
    return cast("Figure", figure)


def plot_overlay(
    tables: ComparisonTables, measure: str, group: str | None, ax: Axes | None
) -> Axes:
    """Draw the panel of `Comparison.plot_overlay`."""
    group = select_names(group, tables.groups, "group")[0]
    weights = tables.list_columns(get_weight_columns)
    by_type = [*RESPONSE_MEASURES, *tables.list_columns(get_measure_columns)]
    select_names(measure, [*by_type, *[_ALL_WEIGHTS] * bool(weights), *weights], "measure")
    axis = TrialAxis(tables.results[tables.reference][0].protocol, [group])
    by_name = {name: rows[rows["group"] == group] for name, rows in tables.trials.items()}
    positions = {
        name: pd.Series(axis.get_row_positions(group, rows["subject"], rows["trial"]), rows.index)
        for name, rows in by_name.items()
    }
    tables = tables._replace(
        trials={name: rows.assign(trial=positions[name]) for name, rows in tables.trials.items()}
    )
    ax = style.prepare_axes(ax)
    styles = build_result_styles(list(tables.trials), ax)
    if measure in by_type:
        handles = _draw_responses(ax, tables, group, measure, axis, styles)
    else:
        columns = weights if measure == _ALL_WEIGHTS else [measure]
        handles = _draw_weights(ax, tables, group, columns, axis, styles)
    axis.draw_axis(ax, set(tables.trials[tables.reference]["phase"]))
    style.add_legend(ax, handles, beside=True)
    return ax


def build_result_styles(names: Sequence[str], ax: Axes) -> dict[str, dict[str, Any]]:
    preferred = map(style.get_colour, range(len(names)))
    colours = style.replace_used_colours(preferred, style.get_used_colours(ax))
    return {
        name: lines.get_line_style(colours[k], k, len(names))
        | {"linestyle": lines.get_dashes(k), "label": style.format_label(name)}
        for k, name in enumerate(names)
    }


def normalize_values(values: Any, population: Any, unit: str, line_style: dict[str, Any]) -> Any:
    """Map the range of `population` onto 0 to 1, and add that range to the line's label."""
    low, high = np.nanmin(population), np.nanmax(population)
    line_style["label"] += f"\n{low:.3g} to {high:.3g} {unit}".removesuffix(" 1")
    return (values - low) / (high - low or 1)


def _draw_responses(
    ax: Axes, tables: ComparisonTables, group: str, measure: str, axis: TrialAxis, styles: Any
) -> list[Any]:
    units = {n: tables.get_unit(n, measure) for n, rows in tables.trials.items() if measure in rows}
    is_normalized = len(set(units.values())) > 1
    results = tables.results[tables.reference]
    result = next((item for item in results if group in item.data["group"].values), results[0])
    view = View.from_result(result, None, None, None)
    templates = (
        trial_set.template
        for trial_set in view.iter_trial_sets("response_mean")
        if trial_set.group == group
    )
    with_us = {(t.phase, t.label) for t in templates if view.is_unconditioned(t, measure)}
    handles, line_ends = [], {}
    for name in units:
        trials, line_style = tables.trials[name], styles[name]
        rows = trials[(trials["group"] == group) & trials[measure].notna()]
        if is_normalized:
            values = normalize_values(rows[measure], trials[measure], units[name], line_style)
            rows = rows.assign(**{measure: values})
        by_occurrence = rows.groupby(["phase", "type", "occurrence"], sort=False)
        means = by_occurrence.agg(x=("trial", "mean"), y=(measure, "mean"), sd=(measure, "std"))
        for key, curve in means.fillna({"sd": 0}).groupby(level=[0, 1], sort=False):
            x, y, sd = curve.sort_index().to_numpy().T
            x = np.maximum.accumulate(x)
            unconnected = {"linestyle": "", "alpha": 0.5} if key in with_us else {}
            lines.draw_line(ax, x, y, sd, axis.marker_gap, **line_style | unconnected)
            if name == tables.reference:
                line_ends[key] = x[-1], y[-1] + sd[-1]
        handles += [lines.make_handle(**line_style)] * bool(len(rows))
    for (_, label), end in line_ends.items() if len(line_ends) <= _MAX_LABELLED_TYPES else ():
        _annotate_point(ax, label, end, (0, 6), ha="center")
    ax.margins(y=0.15)
    suffix = NORMALIZED_SUFFIX if is_normalized else format_unit_suffix(view.result)
    outcome = format_outcome_suffix(view.result)
    if measure in RESPONSE_MEASURES:
        ax.set_ylabel(f"{measure.removeprefix('response_').title()} response{outcome}{suffix}")
    else:
        ax.set_ylabel(style.format_label(measure) + outcome + suffix * is_normalized)
    if with_us & line_ends.keys():
        marker_style = {"color": "#666666", "marker": "o", "mfc": "none", "ls": "", "alpha": 0.5}
        handles.append(lines.make_handle(US_IN_WINDOW_LABEL, **marker_style))
    return handles


def _draw_weights(
    ax: Axes, tables: ComparisonTables, group: str, weights: list[str], axis: TrialAxis, styles: Any
) -> list[Any]:
    means, sds = {}, {}
    for name, trials in tables.trials.items():
        rows = trials[trials["group"] == group]
        if len(rows) and (columns := [weight for weight in weights if weight in rows]):
            by_trial = rows.groupby("trial")[columns]
            means[name], sds[name] = by_trial.mean(), by_trial.std().fillna(0)
    is_scaled = len({tables.get_unit(name, mean.columns[0]) for name, mean in means.items()}) > 1
    for name, mean in means.items() if is_scaled else ():
        scale = mean.abs().max().max() or 1
        means[name], sds[name] = mean / scale, sds[name] / scale
    peaks = [mean.abs().max().to_dict() for mean in means.values()]
    magnitudes = np.array([max((peak.get(w, 0) for peak in peaks), default=0) for w in weights])
    indices = [k for k in lines.select_largest(magnitudes) if magnitudes[k] or not magnitudes.any()]
    line_ends = []
    for weight in (weights[k] for k in indices):
        for name, mean in means.items():
            if weight in mean:
                x, y, sd = map(np.asarray, (mean.index, mean[weight], sds[name][weight]))
                lines.draw_line(ax, x, y, sd, axis.marker_gap, **styles[name])
                line_ends.append((y[-1], x[-1], weight))
    _label_line_ends(ax, line_ends)
    ax.axhline(0, color=style.GREY, linewidth=0.6, zorder=1)
    ax.set_ylabel("Weight" + "\n(over own largest)" * is_scaled)
    return [lines.make_handle(**styles[name]) for name in means]


def _label_line_ends(ax: Axes, line_ends: list[tuple[float, float, str]]) -> None:
    """Label each (y, x, name). Ends within 8% of the y range share one label."""
    labels: list[tuple[float, float, set[str]]] = []
    for y, x, name in sorted(line_ends):
        if not labels or y - labels[-1][0] > 0.08 * np.ptp(ax.get_ylim()):
            labels.append((y, x, set()))
        labels[-1][2].add(name)
    for y, x, names in labels:
        _annotate_point(ax, ", ".join(sorted(names)), (x, y), (7, 0), va="center")


def _annotate_point(ax: Axes, text: str, xy: Any, offset: tuple[int, int], **align: Any) -> None:
    label = style.format_label(text)
    ax.annotate(label, xy, offset, textcoords="offset points", size="small", **align)

"""Overlaid time courses and binned measures of several results."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ..batch.measure import Measure
from ..errors import InputError
from ..result.selection import Names, select_names
from . import lines, style
from .bins import compute_bin_axis
from .comparison import NORMALIZED_SUFFIX, ComparisonTables, build_result_styles, normalize_values

_MAX_COLUMNS, _MAX_DEFAULT_PANELS, _MARKERS_PER_LINE = 4, 12, 12


def plot_time_courses(
    tables: ComparisonTables, samples: pd.DataFrame, variable: str, ax: Axes | None
) -> Axes:
    """`samples` has the rows of `Comparison.time_courses` for one run and one variable."""
    ax, by_result = style.prepare_axes(ax, (9, 3.2)), samples.groupby("result", sort=False)
    curves = {tables.reference: samples.drop_duplicates("time").sort_values("time")}
    curves |= {str(name): rows for name, rows in by_result}
    styles = build_result_styles(list(tables.trials), ax)
    units = {name: tables.get_unit(name, variable) for name in curves}
    is_normalized = len(set(units.values())) > 1
    protocol = tables.results[tables.reference][0].protocol
    has_seconds = protocol.explicit_time_unit is not None
    for name, rows in curves.items():
        values = rows["reference" if name == tables.reference else "value"].to_numpy()
        line_style: dict[str, Any] = styles[name] | {"marker": "", "linestyle": "-"}
        if is_normalized:
            values = normalize_values(values, values, units[name], line_style)
        times = rows["time"].to_numpy() * (protocol.seconds_per_unit if has_seconds else 1)
        ax.plot(*lines.downsample_line(times, values), **line_style)
    ax.set_xlabel("Time (s)" if has_seconds else "Time (time units)")
    ax.set_ylabel(style.format_label(variable) + NORMALIZED_SUFFIX * is_normalized)
    style.add_legend(ax, ax.lines[-len(curves) :], beside=True)
    return ax


def plot_bin_overlay(
    tables: ComparisonTables,
    name: str,
    measure: Measure,
    columns: Sequence[str],
    selection: Mapping[str, Names],
    ax: Any,
) -> Any:
    """`columns` hold the bins, and `selection` has the names of "group", "phase" and "type"."""
    trials = {key: rows for key, rows in tables.trials.items() if columns[0] in rows}
    rows = trials[tables.reference].dropna(subset=list(columns), how="all")
    group = select_names(selection["group"], tables.groups, "group")[0]
    rows = rows[rows["group"] == group]
    for key, category in (("phase", "phase"), ("type", "trial type")):
        rows = rows[
            rows[key].isin(select_names(selection[key], list(rows[key].unique()), category))
        ]
    keys = list(rows[["phase", "type"]].drop_duplicates().itertuples(index=False))
    if not keys:
        raise InputError(f"{name!r} has no value in the selected trials of group {group!r}.")
    shown = keys if any(selection[key] for key in ("phase", "type")) else keys[:_MAX_DEFAULT_PANELS]
    column_count = min(len(shown), _MAX_COLUMNS)
    size = 3 + 3 * column_count, 0.4 + 3 * -(-len(shown) // column_count)
    panels = style.prepare_panels(ax, len(shown), column_count, figsize=size, sharey=True)
    styles = build_result_styles(list(tables.trials), panels[0])
    units = {key: tables.get_unit(key, name) for key in trials}
    is_normalized = len(set(units.values())) > 1
    times, time_label = compute_bin_axis(measure, tables.results[tables.reference][0].protocol)
    for key, table in trials.items():
        table = table[table["group"] == group]
        means = table.groupby(["phase", "type", "subject"])[list(columns)].mean().sort_index()
        if is_normalized and len(means):
            values = means.to_numpy()
            means[:] = normalize_values(values, values, units[key], styles[key])
        for panel, (phase, label) in zip(panels, shown, strict=True):
            if (phase, label) in means.index:
                mean, sd = lines.compute_mean_and_sd(means.loc[phase, label].to_numpy())
                gap = np.ptp(times) / _MARKERS_PER_LINE or 1
                lines.draw_line(panel, times, mean, sd, gap, **styles[key])
    for panel, (phase, label) in zip(panels, shown, strict=True):
        panel.set_title(f"{style.format_label(phase)}: {style.format_label(label)}", size="medium")
        panel.set_xlabel(time_label)
    panels[0].set_ylabel(style.format_label(name) + NORMALIZED_SUFFIX * is_normalized)
    handles = [lines.make_handle(**styles[key]) for key in trials]
    style.add_legend(panels[column_count - 1], handles, beside=ax is None)
    if len(shown) < len(keys):
        panels[0].figure.suptitle(f"The first {len(shown)} of {len(keys):,} trial types")
    return panels[0].figure if ax is None else ax

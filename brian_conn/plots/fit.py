"""A fitted model's predictions, plotted with the data."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from ..batch.measure import Measure
from ..protocol.protocol import Protocol
from ..protocol.subjects import get_subject_index
from ..result.selection import Names, select_names
from .bins import compute_bin_axis
from .style import MARKERS, escape_text, get_colour, prepare_panels

_MAX_SINGLE_COLUMN_ROWS = 4
_MAX_LEGEND_TYPES = 14
_SMALL_MARKER_THRESHOLD = 80


def plot_fit(
    data: pd.DataFrame,
    protocol: Protocol,
    measures: Mapping[str, str | Measure],
    model_name: str,
    *,
    group: Names = None,
    subject: Any = None,
    ax: Axes | Sequence[Axes] | None = None,
) -> Any:
    """Plot the table `Fit.data`. See `Fit.plot` for the options."""
    if subject is not None:
        labels = list(data["subject"].unique()) if "subject" in data else []
        subject = labels[get_subject_index(subject, labels)]
        data = data[data["subject"] == subject]
    else:  # the mean response and the mean prediction must be over the same subjects
        data = data[data["predicted"].notna()]
    observed = set(data["group"].unique())
    groups = select_names(group, [name for name in protocol.groups if name in observed], "group")
    data = data[data["group"].isin(groups)]
    contents = []
    for measure_name, measure in measures.items():
        rows = data[data["measure"] == measure_name] if measure_name else data
        present = [name for name in groups if (rows["group"] == name).any()]
        parts, x_label = _split_panels(rows, protocol, measure, present)
        y_label = escape_text(measure_name) or "Response"
        contents += [(*part, x_label, y_label, measure) for part in parts.items()]
    types = list(data["type"].unique())
    panels = _prepare_panels(ax, len(contents), share_y=len(measures) == 1)
    for panel, (name, rows, x_label, y_label, measure) in zip(panels, contents, strict=True):
        _draw_group(panel, rows, types)
        panel.set_title(escape_text(name + ("" if subject is None else f", subject {subject}")))
        panel.set(xlabel=x_label, ylabel=y_label)
        if not getattr(measure, "bins", None):
            panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    _add_legend(panels, model_name, types, is_new_figure=ax is None)
    return panels[0] if len(panels) == 1 else np.array(panels)


def _split_panels(
    data: pd.DataFrame, protocol: Protocol, measure: str | Measure, groups: Sequence[str]
) -> tuple[dict[str, pd.DataFrame], str]:
    """Return one measure's rows, with a column `x`, by the panel's title; and the label of `x`."""
    parts = {name: data[data["group"] == name] for name in groups}
    if "outcome" in data:
        parts = {
            f"{name}, {outcome}": selected
            for name, rows in parts.items()
            for outcome, selected in rows.groupby("outcome", sort=False)
        }
    if isinstance(measure, Measure) and measure.bins:
        times, x_label = compute_bin_axis(measure, protocol)
        parts = {
            f"{name}: {phase}": _average_trials(rows[rows["phase"] == phase], times)
            for name, rows in parts.items()
            for phase in protocol.phases
            if (rows["phase"] == phase).any()
        }
    else:
        x_label = "Trial" if "trial" in data else "Trial (middle of block)"
        columns = ["trial"] if "trial" in data else ["first_trial", "last_trial"]
        parts = {name: rows.assign(x=rows[columns].mean(axis=1)) for name, rows in parts.items()}
        if protocol.subject_labels and "subject" in data and "trial" in data:
            parts = {name: _align_occurrences(rows) for name, rows in parts.items()}
    return parts, x_label


def _align_occurrences(data: pd.DataFrame) -> pd.DataFrame:
    """Give each subject's k-th response to a type in a phase the mean `x` of all of them.

    Occurrences that under half of the subjects have are pooled with the last one that half have.
    Their own means would be noisy, and out of order in `x`.
    """
    data = data.sort_values("x")
    by_subject = data.groupby(["subject", "phase", "type"])
    counts = by_subject.size().groupby(["phase", "type"]).quantile(0.5, interpolation="higher")
    max_count = data.join(counts.rename("max_count"), on=["phase", "type"])["max_count"]
    occurrence = np.minimum(by_subject.cumcount(), max_count - 1)
    return data.assign(x=data.groupby(["phase", "type", occurrence])["x"].transform("mean"))


def _average_trials(data: pd.DataFrame, times: np.ndarray) -> pd.DataFrame:
    """Return the mean of each subject, type and bin, with the bin's time as `x`."""
    keys = list(data.filter(["subject", "phase", "type", "bin"]))
    if data["predicted"].notna().any():
        data = data[data["predicted"].notna()]
    means = data.groupby(keys, as_index=False)[["response", "predicted"]].mean()
    return means.assign(x=times[means["bin"] - 1])


def _prepare_panels(ax: Any, count: int, share_y: bool) -> list[Axes]:
    column_count = math.ceil(math.sqrt(count / 2)) if count > _MAX_SINGLE_COLUMN_ROWS else 1
    size = (2 + 6 * column_count**0.8, 0.9 + 2.5 * math.ceil(count / column_count))
    return prepare_panels(ax, count, column_count, figsize=size, sharey=share_y)


def _get_style(index: int) -> dict[str, Any]:
    # The marker cycle shifts after each colour cycle, so that many types stay distinct.
    return {"color": get_colour(index), "marker": MARKERS[(index + index // 7) % len(MARKERS)]}


def _draw_group(ax: Axes, data: pd.DataFrame, types: list[str]) -> None:
    means = data.groupby(["phase", "type", "x"]).agg(
        response=("response", "mean"), error=("response", "sem"), predicted=("predicted", "mean")
    )
    size = 4.5 if len(means) < _SMALL_MARKER_THRESHOLD else 2.5
    for (_, label), series in means.reset_index().groupby(["phase", "type"]):
        style, trial = _get_style(types.index(label)), series["x"]
        errors = series["error"] if series["error"].notna().any() else None
        points = {"linestyle": "none", "markersize": size, "markerfacecolor": "white", **style}
        ax.errorbar(trial, series["response"], errors, elinewidth=0.8, alpha=0.8, **points)
        style.update(marker="_" if len(series) == 1 else "", markersize=14, zorder=3)
        ax.plot(trial, series["predicted"], linewidth=1.8, markeredgewidth=1.8, **style)
    spans = data.groupby("phase")["x"].agg(["min", "max"]).sort_values("min").to_numpy()
    for boundary in (spans[1:, 0] + spans[:-1, 1]) / 2:
        ax.axvline(boundary, color="0.8", linewidth=0.8, zorder=0)


def _add_legend(panels: list[Axes], model_name: str, types: list[str], is_new_figure: bool) -> None:
    hollow: dict[str, Any] = {"linestyle": "none", "markerfacecolor": "white"}
    handles = [
        Line2D([], [], color="0.3", marker="o", label="data", **hollow),
        Line2D([], [], color="0.3", label=escape_text(model_name)),
    ]
    if 1 < len(types) <= _MAX_LEGEND_TYPES:
        handles += [
            Line2D(
                [], [], label=escape_text(name or "mixed"), markerfacecolor="white", **_get_style(k)
            )
            for k, name in enumerate(types)
        ]
    if is_new_figure:
        panels[0].figure.legend(handles=handles, loc="outside right upper", frameon=False)
    else:
        panels[0].legend(handles=handles, frameon=False, fontsize="small")

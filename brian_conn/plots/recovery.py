"""Parameter recovery as scatter plots, and model recovery as a confusion matrix."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from . import style

_MAX_COLUMN_COUNT = 4
#: In inches.
_PANEL_SIZE, _CELL_SIZE, _MATRIX_MARGINS = 3.0, 0.6, (3.4, 2.2)


def plot_parameter_recovery(
    table: pd.DataFrame, correlations: pd.Series, ax: Axes | Sequence[Axes] | None = None
) -> Any:
    """Plot `estimate` against `true`, in a panel for each parameter of `correlations`."""
    count = len(correlations)
    row_count = math.ceil(count / _MAX_COLUMN_COUNT)
    column_count = math.ceil(count / row_count)
    size = _PANEL_SIZE * column_count, _PANEL_SIZE * row_count + 0.3
    table = table[table["parameter"].isin(correlations.index)]
    panels = style.prepare_panels(ax, count, column_count, figsize=size)
    for panel, (name, correlation) in zip(panels, correlations.items(), strict=True):
        rows = table[table["parameter"] == name].dropna(subset="estimate")
        colour = style.choose_colour(panel)
        faces = np.where(rows["determined"], colour, "#FFFFFF")
        panel.scatter(rows["true"], rows["estimate"], 20, faces, edgecolors=colour, linewidths=0.8)
        ends = [*panel.get_xlim(), *panel.get_ylim()]
        limits = min(ends), max(ends)
        panel.axline((limits[0], limits[0]), slope=1, color=style.GREY, linewidth=0.8, zorder=0)
        suffix = "" if math.isnan(correlation) else f", r = {correlation:z.2f}"
        title = style.format_label(name) + suffix.replace("-", "\N{MINUS SIGN}")
        panel.set(xlim=limits, ylim=limits, title=title)
        panel.set(xlabel="True value", ylabel="Estimate")
    if not table.dropna(subset="estimate")["determined"].all():
        hollow = Line2D([], [], color=colour, linestyle="none", marker="o", markerfacecolor="white")
        owner: Any = panels[0].figure if ax is None else panels[0]
        position = "outside lower right" if ax is None else "best"
        owner.legend([hollow], ["undetermined"], loc=position, fontsize="small")
    return panels[0] if count == 1 else np.array(panels)


def plot_confusion(shares: pd.DataFrame, label: str, ax: Axes | None = None) -> Axes:
    """Draw `shares`, a table of generating model by selected model, as a heat map."""
    width, height = np.add(_MATRIX_MARGINS, _CELL_SIZE * max(len(shares), 3))
    ax = style.prepare_axes(ax, figsize=(width, height))
    image = ax.imshow(shares.to_numpy(), cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (row, column), share in np.ndenumerate(shares.to_numpy()):
        text = "none" if math.isnan(share) else f"{share:.2f}"
        colour = "white" if share > 0.5 else "black"
        ax.text(column, row, text, color=colour, ha="center", va="center")
    ticks, labels = range(len(shares)), list(map(style.format_label, shares.index))
    ax.set_xticks(ticks, labels, rotation=30, ha="right", rotation_mode="anchor")
    ax.set_yticks(ticks, labels)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    ax.set(xlabel="Selected model", ylabel="Generating model")
    ax.figure.colorbar(image, ax=ax, shrink=0.7, label=label)
    return ax

"""The effects of models on phenomena, or the shares of their parameter sets, as a heat map."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm, ListedColormap
from matplotlib.patches import Patch

from . import style

_COLOURS = ("#FBE3CF", "#F7F7F7", "#8FC1E3", "#3182BD", "#08457E")
_MEDIUM_EFFECT, _LARGE_EFFECT = 0.2, 0.5
_MIN_ALWAYS_SHARE, _MIN_SOMETIMES_SHARE, _MIN_REVERSED_SHARE = 0.95, 0.05, 0.5
#: The first definition that holds gives a cell's category.
CATEGORY_DEFINITIONS = {
    "always": f"at least {_MIN_ALWAYS_SHARE:.0%} show the effect",
    "sometimes": f"at least {_MIN_SOMETIMES_SHARE:.0%} show it",
    "reversed": f"fewer do, and at least {_MIN_REVERSED_SHARE:.0%} show the opposite",
    "never": "none of these",
}
_NO_VALUE = "no value"
#: The colours of a cell and of its text.
_CATEGORY_COLOURS = {
    "always": (_COLOURS[4], "white"),
    "sometimes": (_COLOURS[2], "black"),
    "reversed": (_COLOURS[0], "#8C3B00"),
    "never": (_COLOURS[1], "#666666"),
    _NO_VALUE: (style.GREY, "black"),
}
#: Each is a width and a height in inches.
_CELL_SIZE, _MIN_ANNOTATED_CELL_SIZE, _MARGINS = (0.56, 0.25), (0.3, 0.12), (4.1, 1.7)
_FONT_POINTS_PER_ROW_INCH = 56


def plot_effects(effects: pd.DataFrame, threshold: float, ax: Axes | None = None) -> Axes:
    """Draw `effects`, a table of phenomenon by model. Effects above `threshold` are reproduced."""
    ax = _prepare_grid(effects > threshold, "reproduced", ax)
    colormap = ListedColormap(_COLOURS).with_extremes(bad=style.GREY)
    boundaries = -threshold, threshold, _MEDIUM_EFFECT, _LARGE_EFFECT
    norm = BoundaryNorm(boundaries, colormap.N, extend="both")
    mesh = ax.pcolormesh(effects.to_numpy(), cmap=colormap, norm=norm, edgecolors="white", lw=1)
    cells = [_describe_effect(effect, threshold) for effect in effects.to_numpy().flat]
    _annotate_cells(ax, effects.shape, cells)
    shrink, label = min(1, 12 / len(effects)), f"Effect (reproduced above {threshold:g})"
    ax.figure.colorbar(mesh, ax=ax, shrink=shrink, aspect=14, extendfrac="auto", label=label)
    return ax


def plot_shares(
    shares: pd.DataFrame, reversed_shares: pd.DataFrame, ax: Axes | None = None
) -> Axes:
    """Draw the category of each cell. A cell that is "sometimes" shows its share."""
    categories = classify_shares(shares, reversed_shares)
    ax = _prepare_grid(categories.isin(["always", "sometimes"]), "always or sometimes shown", ax)
    colormap = ListedColormap([colour for colour, _ in _CATEGORY_COLOURS.values()])
    indices = categories.map(list(_CATEGORY_COLOURS).index).to_numpy()
    ax.pcolormesh(indices, cmap=colormap, vmin=0, vmax=colormap.N, edgecolors="white", lw=1)
    cells = [
        (format_share(name, share), _CATEGORY_COLOURS[name][1], False)
        for name, share in zip(categories.to_numpy().flat, shares.to_numpy().flat, strict=True)
    ]
    _annotate_cells(ax, shares.shape, cells)
    handles = [
        Patch(facecolor=_CATEGORY_COLOURS[name][0], edgecolor=style.GREY, label=name)
        for name in ("always", "sometimes", "never", "reversed")
    ]
    ax.legend(
        handles=handles,
        title="Parameter sets",
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
    )
    return ax


def classify_shares(shares: pd.DataFrame, reversed_shares: pd.DataFrame) -> pd.DataFrame:
    """Return each cell's key of `CATEGORY_DEFINITIONS`, or "no value"."""
    conditions = [
        shares >= _MIN_ALWAYS_SHARE,
        shares >= _MIN_SOMETIMES_SHARE,
        reversed_shares >= _MIN_REVERSED_SHARE,
        shares.notna(),
    ]
    names = np.select(conditions, list(CATEGORY_DEFINITIONS), _NO_VALUE)
    return pd.DataFrame(names, shares.index, shares.columns)


def format_share(category: str, share: float) -> str:
    """A share just below that of "always" is not rounded up to it."""
    return f"{min(share, _MIN_ALWAYS_SHARE - 0.01):.0%}" if category == "sometimes" else category


def format_effect(effect: float) -> str:
    """A space takes the position of a plus sign. A diverging model's effect gets an exponent."""
    return format(effect, " .0e" if abs(effect) >= 100 else " z.2f")


def _describe_effect(effect: float, threshold: float) -> tuple[str, str, bool]:
    number = format_effect(effect).lstrip()
    label = _NO_VALUE if math.isnan(effect) else number.replace("-", "\N{MINUS SIGN}")
    colour = "white" if effect > _MEDIUM_EFFECT else "#666666" if effect <= threshold else "black"
    return label, colour, effect > threshold


def _prepare_grid(is_counted: pd.DataFrame, criterion: str, ax: Axes | None) -> Axes:
    """Label the rows, and the columns with their totals of `is_counted`."""
    row_count, column_count = is_counted.shape
    counts = max(column_count, 2), max(row_count, 6)
    size = [m + cell * n for m, cell, n in zip(_MARGINS, _CELL_SIZE, counts, strict=True)]
    ax = style.prepare_axes(ax, figsize=(size[0], size[1]))
    labels = [f"{style.format_label(name)} ({total})" for name, total in is_counted.sum().items()]
    x, y = np.arange(column_count) + 0.5, np.arange(row_count) + 0.5
    ax.set_xticks(x, labels, rotation=40, ha="left", rotation_mode="anchor")
    ax.set_yticks(y, map(style.format_label, is_counted.index))
    font_size = min(10, _FONT_POINTS_PER_ROW_INCH * style.get_axes_size(ax)[1] / row_count)
    ax.tick_params(labelsize=font_size, length=0, labeltop=True, labelbottom=False)
    ax.spines[:].set_visible(False)
    ax.set(xlim=(0, column_count), ylim=(row_count, 0), ylabel="Phenomenon")
    ax.set_xlabel(f"Model (phenomena {criterion}, of {row_count})")
    return ax


def _annotate_cells(ax: Axes, shape: Sequence[int], cells: Iterable[tuple[str, str, bool]]) -> None:
    """`cells` has the text, its colour and whether it is bold, row by row."""
    if (np.divide(style.get_axes_size(ax), shape[::-1]) < _MIN_ANNOTATED_CELL_SIZE).any():
        return
    for (row, column), (label, colour, is_bold) in zip(np.ndindex(*shape), cells, strict=True):
        text = ax.text(column + 0.5, row + 0.5, label, color=colour, size="x-small", ha="center")
        text.set(va="center_baseline", weight="bold" if is_bold else "normal")
        text.set_in_layout(False)

"""Colours, labels, axes and legends that all figures share."""

import math
from collections.abc import Iterable, Sequence
from itertools import chain, count
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import hsv_to_rgb, to_hex
from matplotlib.lines import Line2D

from ..errors import InputError

# Okabe and Ito's palette, which stays distinct under the common forms of colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
LINE_STYLES = ("-", "--", ":", "-.")
MARKERS = ("o", "s", "^", "D", "v", "P", "X")
GREY = "#999999"
SHADE = "#F2F2F2"
BARS_GID = "brian_conn_bars"
_GOLDEN_RATIO = (1 + 5**0.5) / 2
_MAX_LABEL_LENGTH = 32
_MAX_INSIDE_LEGEND_ENTRIES = 4


def get_colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def get_used_colours(*panels: Axes) -> set[str]:
    """Return the hex codes of the lines and bars on `panels`."""
    colours: list[Any] = []
    for ax in panels:
        colours += [line.get_color() for line in ax.lines]
        colours += [bar.get_facecolor() for bar in ax.patches]
        merged_bars = (bars for bars in ax.collections if bars.get_gid() == BARS_GID)
        colours += chain.from_iterable(bars.get_facecolor() for bars in merged_bars)
    return set(map(to_hex, colours))


def replace_used_colours(colours: Iterable[Any], used: set[str]) -> list[Any]:
    """Replace each colour that is in `used` with an unused one. Equal colours stay equal."""
    colours = list(colours)
    codes = [to_hex(colour) for colour in colours]
    hues = (to_hex(tuple(hsv_to_rgb((k * _GOLDEN_RATIO % 1, 0.8, 0.6)))) for k in count())
    reserved = used | set(codes)
    unused = (colour for colour in chain(COLOURS[:-1], hues) if colour.lower() not in reserved)
    replacements = {code: next(unused) for code in dict.fromkeys(codes) if code in used}
    return [replacements.get(code, colour) for code, colour in zip(codes, colours, strict=True)]


def choose_colour(ax: Axes, preferred: str = COLOURS[0]) -> str:
    """Return `preferred`, or an unused colour if an artist on `ax` already has it."""
    return str(replace_used_colours([preferred], get_used_colours(ax))[0])


def escape_text(text: object) -> str:
    """Escape `$` (mathtext) and a leading `_` (which hides a legend entry)."""
    escaped = str(text).replace("$", r"\$")
    return "\N{ZERO WIDTH SPACE}" + escaped if escaped.startswith("_") else escaped


def format_label(text: object) -> str:
    """Truncate `text` to `_MAX_LABEL_LENGTH` characters and escape it."""
    label = str(text)
    if len(label) > _MAX_LABEL_LENGTH:
        label = label[: _MAX_LABEL_LENGTH - 1] + "…"
    return escape_text(label)


def create_subplots(*shape: int, **options: Any) -> Any:
    """Call `pyplot.subplots` with constrained layout, importing pyplot on first use."""
    from matplotlib import pyplot

    return pyplot.subplots(*shape, layout="constrained", **options)


def prepare_axes(ax: Axes | None, figsize: tuple[float, float] = (7, 3.5)) -> Axes:
    """Return `ax`, or the axes of a new figure, without the top and right spines."""
    if ax is None:
        ax = create_subplots(figsize=figsize)[1]
    elif not isinstance(ax, Axes):
        raise InputError(f"ax must be one matplotlib Axes, but got {ax!r}.")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def prepare_panels(ax: Any, count: int, column_count: int, **options: Any) -> list[Axes]:
    """Return the `count` axes in `ax`, or those of a new grid. `options` go to `subplots`."""
    if ax is not None:
        if np.size(ax) != count:
            raise InputError(f"ax needs {count} axes, one per panel, but got {np.size(ax)}.")
        return [prepare_axes(panel) for panel in np.ravel(ax)]
    row_count = math.ceil(count / column_count)
    grid = create_subplots(row_count, column_count, squeeze=False, **options)[1].ravel()
    for unused in grid[count:]:
        unused.remove()
    return [prepare_axes(panel) for panel in grid[:count]]


def share_y_axis(panels: Sequence[Axes]) -> None:
    for ax in panels[1:]:
        ax.sharey(panels[0])
        ax.autoscale(axis="y")


def add_legend(ax: Axes, handles: Sequence[Any], *, beside: bool = False) -> None:
    """Append `handles` to the legend of `ax`. A long legend is positioned outside the axes."""
    if legend := ax.get_legend():
        entries = zip(legend.legend_handles, legend.get_texts(), strict=True)
        existing = {handle: text for handle, text in entries if handle is not None}
        for handle, text in existing.items():
            handle.set_label(text.get_text())
        keys = set(map(_get_entry_key, existing))
        handles = [*existing, *(new for new in handles if _get_entry_key(new) not in keys)]
    beside = beside or len(handles) > _MAX_INSIDE_LEGEND_ENTRIES
    position: Any = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if beside else {"loc": "best"}
    if handles:
        ax.legend(handles=handles, frameon=False, fontsize="small", handlelength=2.6, **position)


def _get_entry_key(handle: Any) -> tuple[str, str]:
    return handle.get_label(), to_hex(handle.get_color()) if isinstance(handle, Line2D) else ""


def get_axes_size(ax: Axes) -> tuple[float, float]:
    """Return the width and height in inches, before the layout engine has run."""
    return ax.bbox.width / ax.figure.dpi, ax.bbox.height / ax.figure.dpi

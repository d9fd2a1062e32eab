"""Figures of ART: templates, one search, the circuit's signals, and the effect of vigilance."""

from collections.abc import Iterable, Mapping, Sequence
from math import ceil, isqrt, sqrt
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from ..art.explanation import Search
from ..art.patterns import Patterns
from ..errors import InputError
from ..validation import validate_integer
from .style import LINE_STYLES, choose_colour, create_subplots, get_colour, prepare_axes

Shape = tuple[int, int]

_ON, _OFF, _EITHER = (0.1, 0.1, 0.1), (0.94, 0.94, 0.94), (0.62, 0.62, 0.62)
_MAX_CANDIDATES = 10
_MAX_LINES = 8
_MIN_IMAGE_ROWS = 4
_MAX_FEATURE_LABELS = 40


def plot_templates(
    model: Any, shape: Shape | None = None, ax: Axes | None = None, most: int = 100
) -> Axes:
    """Draw each category's template as an image.

    Parameters
    ----------
    model : ART1, FuzzyART, FuzzyARTMAP, ART1Circuit or array_like
        A fitted estimator, a circuit that has run, or templates. With complement coding, a pixel
        is dark if it is always on, light if always off, and grey if it varies. For Fuzzy ART the
        shade is the centre of the category's range.
    shape : (int, int), optional
        An image's rows and columns. By default a square if possible, and otherwise one row. Fuzzy
        templates that form no square of at least 4 by 4 are the rows of one table by default, with
        a labelled column for each feature.
    ax : Axes, optional
        The axes to draw on. By default a new figure is created.
    most : int
        The maximum number of templates. Those with the most patterns are drawn.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    templates, labels = _get_templates_and_labels(model)
    is_fuzzy = hasattr(model, "fit") and templates.dtype.kind == "f"
    complement = is_fuzzy or bool(getattr(model, "complement", False))
    image_shape = infer_image_shape(shape, templates.shape[1] // (1 + complement))
    pattern_counts = np.bincount(labels[labels >= 0], minlength=len(templates))
    indices = np.sort(
        np.argsort(-pattern_counts, kind="stable")[: validate_integer(most, "most", 1)]
    )
    captions = [f"{k} (n={pattern_counts[k]})" if len(labels) else str(k) for k in indices]
    if hasattr(model, "category_classes_"):
        classes = model.category_classes_[indices]
        captions = [f"{text}\n{name!s:.12}" for text, name in zip(captions, classes, strict=True)]
    if is_fuzzy and shape is None and image_shape[0] < _MIN_IMAGE_ROWS:
        ax = _draw_feature_table(ax, model, indices, captions)
    else:
        aspect_ratio = max(image_shape[0] / image_shape[1], 0.08) + 0.3
        columns = max(1, min(len(indices), ceil(sqrt(len(indices) * aspect_ratio * 2.4))))
        tiles = [_convert_to_rgb(templates[k], image_shape, complement) for k in indices]
        ax = _draw_tiles(ax, tiles, captions, columns)
    title = f"{len(templates)} template{'' if len(templates) == 1 else 's'}"
    title += f", the {len(indices)} most used" if len(indices) < len(templates) else ""
    if complement:
        title += "\ndark: " + ("1, light: 0" if is_fuzzy else "on, light: off, grey: either")
    ax.set_title(title)
    return ax


def plot_search(search: Search, shape: Shape | None = None, ax: Axes | None = None) -> Axes:
    """Draw a search as a row of images: the input, and then each candidate.

    A candidate shows the input bits that its template matches, those that it misses, and the rest
    of the template. The two halves of a complement-coded pattern lie one above the other.

    Parameters
    ----------
    search : Search
        The result of an estimator's `explain`.
    shape : (int, int), optional
        As for `plot_templates`.
    ax : Axes, optional
        The axes to draw on. By default a new figure is created.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    rows, columns = infer_image_shape(shape, len(search.pattern) // (1 + search.complement))
    shape = (rows * (1 + search.complement), columns)
    tiles = [_convert_to_rgb(search.pattern, shape, complement=False)]
    heading = "X, 1 - X" if search.complement else "Input"
    is_fuzzy = search.pattern.dtype.kind == "f"
    size = f"sum {search.pattern.sum():g}" if is_fuzzy else f"{search.pattern.sum()} bits on"
    captions = [f"{heading}\n{size}\nrho = {search.rho:g}"]
    skipped = range(_MAX_CANDIDATES - 2, len(search.candidates) - 1)
    palette = np.array([_OFF, (0.72, 0.72, 0.72), to_rgb(get_colour(4)), to_rgb(get_colour(0))])
    for rank, node in enumerate(search.candidates):
        if len(skipped) > 1 and rank in skipped:
            if rank == skipped[0]:
                tiles.append(np.ones((*shape, 3)))
                captions.append(f"{len(skipped)}\nmore\nresets")
            continue
        pattern, template = search.pattern, search.templates[rank]
        shared = np.minimum(pattern, template)
        fractions = [1 - np.maximum(pattern, template), template - shared, pattern - shared, shared]
        tiles.append((np.transpose(fractions) @ palette).reshape(*shape, 3))
        accepted = node == search.label
        name = f"{'New' if accepted and search.is_new else 'Node'} {node}"
        outcome = "resonance" if accepted else "reset"
        if not accepted and search.matches[rank] >= search.vigilances[rank]:
            outcome = "wrong class"
        captions.append(f"{name}\nmatch {search.matches[rank]:.3g}\n{outcome}")
    ax = _draw_tiles(ax, tiles, captions, len(tiles), min_width=4.5)
    for rgb, label in zip(palette[:0:-1], ("matched", "missed", "template only"), strict=True):
        ax.fill([], [], color=rgb, label=label)
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False)
    ax.set_title(search.summary, pad=28)
    return ax


def plot_time_courses(monitors: Mapping[str, Any], ax: Sequence[Axes] | None = None) -> list[Axes]:
    """Draw the activities of F1, G, F2 and A over time.

    Parameters
    ----------
    monitors : dict
        The result of `ART1Circuit.monitors`, after a run.
    ax : sequence of Axes, optional
        Four axes to draw on. By default a new figure is created.

    Returns
    -------
    list of Axes
        The axes of F1, G, F2 and A.
    """
    panels = list(create_subplots(4, 1, sharex=True, figsize=(8, 7))[1] if ax is None else ax)
    if len(panels) != 4:
        raise InputError(f"ax must hold four axes, for F1, G, F2 and A, but got {len(panels)}.")
    times = np.array(monitors["f1"].t_[:]) * 1e3
    if not len(times):
        raise InputError("The monitors are empty. Run them: circuit.run(monitors).")
    step = float(monitors["f1"].clock.dt_) * 1e3
    edges = np.append(times, times[-1] + step)
    _draw_heat_map(panels[0], edges, monitors["f1"].x, "F1 unit", "x")
    activity = np.asarray(monitors["f2"].y)
    node_count = 1 + int(np.flatnonzero(activity.max(axis=1) > 0).max(initial=0))
    if node_count <= _MAX_LINES:
        _draw_lines(panels[2], edges, activity[:node_count])
    else:
        _draw_heat_map(panels[2], edges, activity[:node_count], "F2 node", "y")
    for panel, values, label in (
        (panels[1], monitors["gain"].g[0], "Gain G"),
        (panels[3], monitors["orienting"].a[0], "Orienting A"),
    ):
        prepare_axes(panel)
        panel.plot(edges, [*values, values[-1]], color=get_colour(0), drawstyle="steps-post")
        panel.set_ylabel(label)
    panels[1].set_yticks([0, 1], ["off", "on"])
    panels[3].axhline(0, color="0.6", linewidth=0.8, zorder=0)
    panels[3].set(xlabel="Time (ms)", xlim=(edges[0], edges[-1]))
    return panels


def plot_vigilance(
    X: Any,
    rhos: Iterable[float] | None = None,
    ax: Axes | None = None,
    *,
    estimator: Any = None,
    y: Any = None,
    **parameters: Any,
) -> Axes:
    """Draw the number of categories against vigilance.

    Parameters
    ----------
    X : array_like, DataFrame or sparse matrix
        Patterns, one in each row.
    rhos : iterable of float, optional
        The vigilances. By default 0.05 to 0.95 in steps of 0.05.
    ax : Axes, optional
        The axes to draw on. By default a new figure is created.
    estimator : ART1, FuzzyART or FuzzyARTMAP, optional
        The estimator to clone for each vigilance; ``ART1()`` by default.
    y : array_like, optional
        The class of each row, for `FuzzyARTMAP`.
    **parameters
        Other parameters of the estimator.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    from sklearn.base import clone

    from ..art.estimator import ART1

    model = clone(ART1() if estimator is None else estimator).set_params(**parameters)
    values = sorted(np.arange(1, 20) / 20 if rhos is None else rhos)
    categories = [model.set_params(rho=rho).fit(X, y).n_categories_ for rho in values]
    ax = prepare_axes(ax, figsize=(5, 3.5))
    ax.plot(values, categories, "o-", color=choose_colour(ax), clip_on=False)
    ax.set(xlabel="Vigilance rho", ylabel="Categories", xlim=(0, 1), ylim=(0, None))
    ax.yaxis.set_major_locator(MaxNLocator("auto", integer=True))
    return ax


def _get_templates_and_labels(model: Any) -> tuple[NDArray[Any], NDArray[np.int64]]:
    if hasattr(model, "fit"):
        return model.templates_, model.labels_
    if hasattr(model, "templates"):
        return model.templates, model.labels
    return Patterns(model).to_bits(), np.zeros(0, np.int64)


def infer_image_shape(shape: Shape | None, bit_count: int) -> Shape:
    """Validate `shape`. The default is a square if possible, and otherwise one row."""
    if shape is None:
        return (side, side) if (side := isqrt(bit_count)) ** 2 == bit_count else (1, bit_count)
    if len(shape) != 2 or min(shape) < 1 or shape[0] * shape[1] != bit_count:
        raise InputError(f"shape {shape} does not hold the {bit_count} bits of a pattern.")
    return shape


def _convert_to_rgb(values: NDArray[Any], shape: Shape, complement: bool) -> Any:
    if complement:  # the centre of the range from `on` to 1 - `off`
        on, off = values.reshape(2, -1).astype(float)
        values = (on + 1 - off) / 2
    channels = [np.interp(values, [0, 0.5, 1], c) for c in zip(_OFF, _EITHER, _ON, strict=True)]
    return np.transpose(channels).reshape(*shape, 3)


def _draw_feature_table(
    ax: Axes | None, model: Any, indices: NDArray[np.intp], captions: list[str]
) -> Axes:
    """Draw a row for each of the fuzzy categories `indices`, sorted by class if they have one."""
    has_classes = hasattr(model, "category_classes_")
    keys = model.category_classes_[indices] if has_classes else indices
    order, feature_count = np.argsort(keys, kind="stable"), model.n_features_in_
    rows = [_convert_to_rgb(model.templates_[k], (1, feature_count), True) for k in indices[order]]
    width = 3.5 + 0.25 * min(feature_count, _MAX_FEATURE_LABELS)
    ax = prepare_axes(ax, (width, 2.8 + 0.18 * len(rows)))
    ax.imshow(np.concatenate(rows), aspect="auto", interpolation="nearest")
    labels = [captions[k].replace("\n", ": ") for k in order]
    ax.set_yticks(range(len(rows)), labels, size="small", parse_math=False)
    if hasattr(model, "feature_names_in_") and feature_count <= _MAX_FEATURE_LABELS:
        names = [f"{name:.24}" for name in model.feature_names_in_]
        ax.set_xticks(range(feature_count), names, size="small", rotation=90, parse_math=False)
    else:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="Feature", ylabel="Category: class" if has_classes else "Category")
    return ax


def _draw_tiles(
    ax: Axes | None, tiles: list[Any], captions: list[str], columns: int, min_width: float = 3
) -> Axes:
    """Draw images of width 1 in a grid, each with a caption below it."""
    height = float(np.clip(tiles[0].shape[0] / tiles[0].shape[1], 0.12, 3)) if tiles else 1
    line_count = max((caption.count("\n") + 1 for caption in captions), default=1)
    cell_width, cell_height = 1.2, height + 0.12 + 0.2 * line_count
    grid = np.array([columns * cell_width, max(1, ceil(len(tiles) / columns)) * cell_height])
    inches = grid * min(1.6 if height < 0.3 else 0.9, 11 / grid[0])
    is_new_figure = ax is None
    ax = prepare_axes(ax, (max(inches[0] + 0.3, min_width), inches[1] + 0.9))
    if is_new_figure:  # with a fixed aspect ratio, the constrained layout can clip the title
        cast(Figure, ax.figure).set_layout_engine("compressed")
    font_size = min(10, 72 * 0.17 * 1.1 * min(np.divide(ax.bbox.size, grid)) / ax.figure.dpi)
    for index, (tile, caption) in enumerate(zip(tiles, captions, strict=True)):
        left, top = index % columns * cell_width, index // columns * cell_height
        ax.imshow(tile, extent=(left, left + 1, top + height, top))
        position = (left + 0.5, top + height + 0.05)
        ax.text(*position, caption, ha="center", va="top", size=font_size, parse_math=False)
    ax.set(xlim=(-0.1, grid[0] - 0.1), ylim=(grid[1], -0.05))
    ax.set_axis_off()
    return ax


def _draw_lines(ax: Axes, edges: NDArray[np.float64], activity: Any) -> None:
    prepare_axes(ax).set_ylabel("F2 activity y")
    for index, values in enumerate(activity):
        style: Any = {"color": get_colour(index), "ls": LINE_STYLES[index % len(LINE_STYLES)]}
        ax.plot(edges, [*values, values[-1]], drawstyle="steps-post", label=index, **style)
    layout: Any = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "frameon": False}
    ax.legend(title="F2 node", ncols=1 + (len(activity) > 4), fontsize="small", **layout)


def _draw_heat_map(
    ax: Axes, edges: NDArray[np.float64], activity: Any, unit: str, symbol: str
) -> None:
    extent = (edges[0], edges[-1], -0.5, len(activity) - 0.5)
    image = prepare_axes(ax).imshow(
        activity, "cividis", aspect="auto", origin="lower", extent=extent, interpolation="nearest"
    )
    ax.figure.colorbar(image, cax=ax.inset_axes((1.02, 0, 0.02, 1)), label=f"Activity {symbol}")
    ax.set_ylabel(unit)
    ax.yaxis.set_major_locator(MaxNLocator(5, integer=True))

"""An effect against the swept parameters."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm
from matplotlib.patches import Patch

from .. import validation
from ..errors import InputError, make_unknown_name_error
from ..result.result import Result
from ..result.schema import list_outcomes
from ..result.selection import match_swept_value
from ..result.sweep_effect import TrialSelector, compute_sweep_effect
from .style import choose_colour, escape_text, prepare_axes

_DIVERGED_COLOUR = "0.55"
_MAX_MARKER_COUNT = 40


def plot_sweep(
    result: Result,
    measure: str | Callable[[xr.Dataset], xr.DataArray] = "response_mean",
    *,
    where: TrialSelector | None = None,
    minus: TrialSelector | None = None,
    x: str | None = None,
    y: str | None = None,
    at: Mapping[str, float] | None = None,
    outcome: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a heat map of an effect over two swept names, or a line over one.

    Parameters
    ----------
    measure : str or function
        A measure or a weight in `result.trials`, such as ``"v_B"``. Or a function from
        `result.data` to an array with the sweep's dimensions.
    where : dict, optional
        The trials to average, by `group`, `phase`, `type`, `trial` or `subject`, each a value or a
        list. By default, those of the last phase.
    minus : dict, optional
        Trials whose mean is subtracted. It needs only what differs from `where`.
    x, y : str, optional
        The swept names along each axis; by default in the order of the sweep.
    at : dict, optional
        The value at which to fix each other swept name.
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
    effect, swept = compute_sweep_effect(result, measure, where, minus), result.settings["sweep"]
    for name, value in validation.validate_mapping({} if at is None else at, "at").items():
        mask = match_swept_value(effect, swept, name, value)
        effect = effect.isel({effect[name].dims[0]: mask})
    names = _choose_axis_names(effect, swept, x, y)
    ax = prepare_axes(ax, figsize=(6.4, 4.8) if len(names) == 2 else (6.4, 3.8))
    if len(names) == 2:
        _draw_heat_map(ax, effect, names, minus is not None)
    else:
        _draw_line(ax, effect, names[0], minus is not None)
    for name, axis in zip(names, "xy", strict=False):
        ax.set(
            **{
                f"{axis}label": escape_text(name),
                f"{axis}scale": _choose_scale(effect[name].values),
            }
        )
    fixed = [f"{name} = {effect[name].values.flat[0]:g}" for name in swept if name not in names]
    fixed += [f"outcome = {name}" for name in list_outcomes(result.data)]
    title = "\n".join([*effect.attrs["trials"], *[", ".join(fixed)] * bool(fixed)])
    ax.set_title(escape_text(title), fontsize="medium", wrap=True)
    return ax


def _choose_axis_names(
    effect: xr.DataArray, swept: list[str], x: str | None, y: str | None
) -> list[str]:
    for name in {x, y} - {None, *swept}:
        raise make_unknown_name_error("swept name", name, swept)
    if x and x == y:
        raise InputError(f"x and y must differ, but both are {x!r}.")
    remaining = [name for name in swept if name not in (x, y) and np.ptp(effect[name].values)]
    names = [name or (remaining.pop(0) if remaining else "") for name in (x, y)]
    if remaining:
        example = ", ".join(f"{name!r}: {effect[name].values[0]:g}" for name in remaining)
        raise InputError(f"A heat map has two axes. Fix the other names, as at={{{example}}}.")
    return [name for name in names if name] or swept[:1]


def _is_geometric(values: np.ndarray) -> bool:
    """Return whether the sorted, unique values are far more uniform on a logarithmic scale."""
    if len(values) < 3 or values[0] <= 0:
        return False
    uniform = np.linspace(0, 1, len(values))
    linear, logarithmic = (
        abs((v - v[0]) / (v[-1] - v[0]) - uniform).mean() for v in (values, np.log(values))
    )
    return bool(logarithmic < linear / 2 and linear > 0.02)


def _choose_scale(axis: np.ndarray) -> str:
    return "log" if _is_geometric(np.unique(axis)) else "linear"


def _compute_cell_edges(centres: np.ndarray) -> np.ndarray:
    if len(centres) == 1:
        return np.asarray(centres + np.array([-0.5, 0.5]) * (abs(centres[0]) or 1))
    is_log = _is_geometric(centres)
    padded = np.pad(np.log(centres) if is_log else centres, 1, mode="reflect", reflect_type="odd")
    edges = (padded[1:] + padded[:-1]) / 2
    return np.asarray(np.exp(edges) if is_log else edges)


def _flatten_coordinate(effect: xr.DataArray, name: str) -> np.ndarray:
    return effect[name].broadcast_like(effect).transpose(*effect.dims).values.ravel()


def _draw_heat_map(ax: Axes, effect: xr.DataArray, names: list[str], is_signed: bool) -> None:
    values = effect.values.ravel()
    is_signed = is_signed or bool((values < 0).any() and (values > 0).any())
    style: dict[str, Any] = {
        "cmap": colormaps["RdBu_r" if is_signed else "viridis"].with_extremes(bad=_DIVERGED_COLOUR),
        "norm": CenteredNorm() if is_signed else None,
        "rasterized": True,
    }
    points = [_flatten_coordinate(effect, name) for name in names]
    (xs, column), (ys, row) = (np.unique(axis, return_inverse=True) for axis in points)
    artist: Any
    if len(np.unique(row * len(xs) + column)) == len(xs) * len(ys):
        grid = np.empty((len(ys), len(xs)))
        grid[row, column] = values
        artist = ax.pcolormesh(_compute_cell_edges(xs), _compute_cell_edges(ys), grid, **style)
    else:
        size = np.clip(20_000 / len(values), 1, 60)
        artist = ax.scatter(
            points[0], points[1], s=size, c=values, plotnonfinite=True, linewidths=0, **style
        )
        ax.set_facecolor("0.85" if is_signed else "white")  # an effect of zero is white
    ax.figure.colorbar(artist, ax=ax, label=escape_text(effect.name))
    if np.isnan(values).any():
        ax.legend(handles=[Patch(color=_DIVERGED_COLOUR, label="diverged")], loc="upper right")


def _draw_line(ax: Axes, effect: xr.DataArray, name: str, is_signed: bool) -> None:
    points = _flatten_coordinate(effect, name)
    order = points.argsort()
    points, values = points[order], effect.values.ravel()[order]
    marker = "o" if len(points) <= _MAX_MARKER_COUNT else ""
    ax.plot(points, values, color=choose_colour(ax), marker=marker)
    if is_signed:
        ax.axhline(0, color="0.7", linewidth=0.8, zorder=0)
    if len(diverged := points[np.isnan(values)]):
        options: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "clip_on": False}
        ax.plot(
            diverged,
            np.zeros(len(diverged)),
            "x",
            color=_DIVERGED_COLOUR,
            label="diverged",
            **options,
        )
        ax.legend(frameon=False)
    ax.set_ylabel(escape_text(effect.name))

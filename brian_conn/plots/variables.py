"""Axis labels of a result's variables, and their values as one line for each cue."""

from typing import TYPE_CHECKING

import numpy as np

from ..result.result import Result
from ..result.schema import list_outcomes
from ..result.selection import Names, select_names
from .style import escape_text, format_label

if TYPE_CHECKING:
    import xarray as xr


def get_weight_name(result: Result) -> str | None:
    """Return the default learned variable, or None if the result has none."""
    learned: list[str] = result.settings.get("learned", [])
    return "v" if "v" in learned else next(iter(learned), None)


def split_by_cue(variable: xr.DataArray, cues: Names) -> tuple[list[str], np.ndarray]:
    """Return the line names, and the values with the axes (..., line, element).

    A lateral variable has a line for each pair of stimuli; a shared one has one line, named "".
    """
    if "cue" not in variable.dims:
        return [""], variable.values[..., None, None]
    if cues is not None:
        variable = variable.sel(cue=select_names(cues, list(variable["cue"].values), "cue"))
    names = [str(name) for name in variable["cue"].values]
    if "cue_post" in variable.dims:
        names = [f"{pre} → {post}" for pre in names for post in variable["cue_post"].values]
    dims = [dim for dim in ("cue", "cue_post", "element", "element_post") if dim in variable.dims]
    values = variable.transpose(..., *dims).values
    return names, values.reshape(*values.shape[: -len(dims)], len(names), -1)


def format_variable_label(result: Result, name: str) -> str:
    labels = {"response": f"Response{format_unit_suffix(result)}", "v": "Weight v"}
    return labels.get(name, escape_text(name)) + format_outcome_suffix(result) * (name != "cs")


def format_outcome_suffix(result: Result) -> str:
    """Return " for shock" for that outcome among several, and "" for a protocol's only one."""
    return "".join(f" for {format_label(name)}" for name in list_outcomes(result.data))


def format_unit_suffix(result: Result) -> str:
    """Return " (unit)" for a measured response with a physical unit, and "" otherwise."""
    unit = result.settings.get("unit", "1")
    return "" if unit == "1" else f" ({escape_text(unit)})"

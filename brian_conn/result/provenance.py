"""Serialization of the initial state of a run and of the package versions."""

import platform
from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from ..batch.initial_state import STATE_DIMS, State
from .schema import Variable, get_variable_name

if TYPE_CHECKING:
    import xarray as xr

_PACKAGES = ("brian_conn", "brian2", "numpy", "xarray")


@cache
def get_package_versions() -> dict[str, str]:
    from importlib.metadata import version

    return {"python": platform.python_version(), **{name: version(name) for name in _PACKAGES}}


def serialize_initial(initial: State | Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the settings entry `initial` and the dataset variables to which it refers."""
    if not isinstance(initial, State):
        return {"values": {k: np.asarray(v, float).tolist() for k, v in initial.items()}}, {}
    # The previous result may have other groups and cues, so its axes need separate names.
    dims = tuple(f"initial_{dim}" for dim in STATE_DIMS)
    variables = {
        get_variable_name(name, "initial"): Variable(dims[: values.ndim], values.copy())
        for name, values in initial.arrays.items()
    }
    labels = {name: list(getattr(initial, name)) for name in ("groups", "stimuli", "cues")}
    labels |= {"outcomes": list(initial.outcomes)} if initial.outcomes else {}
    if initial.subject_labels:
        labels["subject_labels"] = list(initial.subject_labels)
    return {"variables": list(initial.arrays), **labels}, variables


def deserialize_initial(entry: Mapping[str, Any], data: xr.Dataset) -> State | Mapping[str, Any]:
    """Invert `serialize_initial`."""
    if "values" in entry:
        return dict(entry["values"])
    arrays = {name: data[get_variable_name(name, "initial")].values for name in entry["variables"]}
    labels = {name: entry[name] for name in ("outcomes", "subject_labels") if name in entry}
    return State(entry["groups"], entry["stimuli"], entry["cues"], arrays, **labels)

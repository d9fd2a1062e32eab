"""Selection of the sweep point, groups and subject that a plot or a table shows."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import InputError, make_unknown_name_error
from ..protocol.subjects import get_subject_index
from ..validation import validate_integer, validate_names, validate_number
from .result import Result

if TYPE_CHECKING:
    import xarray as xr

#: A sweep point: its values, such as ``{"theta": 0.1}``, or its index in row order.
Point = Mapping[str, float] | int | None
#: A subject's label or, where subjects have none, its index.
Subject = int | str | None
Names = str | Sequence[str] | None


def select_data(
    result: Result, group: Names = None, subject: Subject = None, point: Point = None
) -> xr.Dataset:
    """Return the data at one sweep point, keeping the dimensions `group` and `subject`."""
    data = _select_point(result.data, result.settings.get("sweep", []), point)
    if group is not None:
        data = data.sel(group=select_names(group, list(data["group"].values), "group"))
    if result.settings.get("has_labels"):
        return _select_labelled(data, group, subject)
    if subject is not None:
        subjects = data["subject"].values
        if validate_integer(subject, "subject", minimum=0) not in subjects:
            raise InputError(f"There is no subject {subject}; the range is 0 to {subjects[-1]}.")
        data = data.sel(subject=[subject])
    return data


def _select_labelled(data: xr.Dataset, group: Names, subject: Subject) -> xr.Dataset:
    """Omit the subjects that no selected group has, and the groups that lack `subject`."""
    if subject is not None:
        data = data.isel(subject=[get_subject_index(subject, data["subject"].values.tolist())])
    exists = (data["type"].values != "").any(axis=2)
    if not exists.any():
        selection = {"subject": subject, "group": group}
        names = " in ".join(f"{k} {v!r}" for k, v in selection.items() if v is not None)
        raise InputError(f"This result has no trial of {names}.")
    return data if exists.all() else data.isel(group=exists.any(axis=1), subject=exists.any(axis=0))


def select_names(names: Names, valid_names: Sequence[str], noun: str) -> list[str]:
    """Validate `names` against `valid_names`. None selects all."""
    if names is None:
        return list(valid_names)
    names = list(names) if isinstance(names, np.ndarray) else names
    if not (selected := validate_names(names, valid_names, noun)):
        raise InputError(f"Expected at least one {noun}, but got an empty list.")
    return list(selected)


def _select_point(data: xr.Dataset, swept: Sequence[str], point: Any) -> xr.Dataset:
    if not swept:
        if point is not None:
            raise InputError(f"point={point!r} requires a sweep, but this result has none.")
        return data
    sizes = {dim: size for name in swept for dim, size in data[name].sizes.items()}
    matches = np.ones(tuple(sizes.values()), dtype=bool)
    if point is None or isinstance(point, Mapping):
        for name, value in (point or {}).items():
            mask = match_swept_value(data, swept, name, value)
            matches &= mask.reshape([-1 if dim in data[name].dims else 1 for dim in sizes])
        indices = np.flatnonzero(matches)
    else:
        indices = np.array([validate_integer(point, "point", minimum=0)])
        if point >= matches.size:
            raise InputError(f"There is no point {point}; the range is 0 to {matches.size - 1}.")
    if not len(indices):
        raise InputError(f"The sweep has no point {point}.")
    first = data.isel(dict(zip(sizes, np.unravel_index(indices[0], matches.shape), strict=True)))
    if len(indices) > 1:
        example = ", ".join(f"{name!r}: {float(first[name]):g}" for name in swept)
        raise InputError(
            f"This needs one point of the sweep, and there are {len(indices):,} to choose "
            f"from. Pass point={{{example}}} or point={indices[0]}, or use plot_sweep() for all."
        )
    if first["diverged"].all():
        raise InputError(f"The simulation diverged at point={point!r}. Select another point.")
    return first


def match_swept_value(
    data: xr.Dataset | xr.DataArray, swept: Sequence[str], name: str, value: Any
) -> np.ndarray:
    """Return a mask along the axis of `name`. `value` must match to six digits, as tables print."""
    if name not in swept:
        raise make_unknown_name_error("swept name", name, swept)
    axis = data[name].values
    nearest = axis[np.abs(axis - validate_number(value, f"The value of {name}")).argmin()]
    if not np.isclose(nearest, value, rtol=1e-5, atol=1e-12):
        raise InputError(f"The sweep has no {name}={value:g}; the nearest is {nearest:g}.")
    return np.asarray(axis == nearest)

"""One value for each sweep point: the mean over selected trials, or the difference of two means."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from .. import validation
from ..errors import InputError, make_unknown_name_error
from ..protocol.subjects import get_subject_index
from .columns import select_column
from .result import Result
from .schema import TRIAL_DIMS, get_variable_name, get_weight_columns

#: Such as ``{"group": "Control", "type": ["A-", "B-"]}``.
TrialSelector = Mapping[str, Any]
_SELECTOR_KEYS = ("group", "phase", "type", "trial", "subject")


def compute_sweep_effect(
    result: Result,
    measure: str | Callable[[xr.Dataset], xr.DataArray],
    where: TrialSelector | None,
    minus: TrialSelector | None,
) -> xr.DataArray:
    """The arguments are those of `plot_sweep`. ``attrs["trials"]`` describes each selector."""
    data, swept_names = result.data, result.settings.get("sweep")
    if not swept_names:
        raise InputError("This result is no sweep. Pass sweep= to simulate.")
    dims = list(dict.fromkeys(data[name].dims[0] for name in swept_names))
    if callable(measure):
        if where is not None or minus is not None:
            raise InputError(
                "A function as measure selects the trials, so it takes no where or minus."
            )
        effect = measure(data)
        if not isinstance(effect, xr.DataArray) or set(effect.dims) != set(dims):
            actual = effect.dims if isinstance(effect, xr.DataArray) else type(effect).__name__
            raise InputError(f"measure must return an array over {dims}, but gave {actual}.")
        return effect.rename(effect.name or "effect").assign_attrs(trials=[])

    values = _select_measure(data, measure)
    if where is None:
        kept_phases = set(data["phase"].values.ravel())
        where = {"phase": [phase for phase in result.protocol.phases if phase in kept_phases][-1]}
    where = validation.validate_mapping(where, "where")
    effect, descriptions = _average_trials(values, where), [_format_selector(where)]
    if minus is not None:
        baseline = where | validation.validate_mapping(minus, "minus")
        effect = effect - _average_trials(values, baseline)
        descriptions.append(f"minus {_format_selector(baseline)}")
    name = measure if minus is None else f"difference in {measure}"
    return effect.rename(name).assign_attrs(trials=descriptions)


def _select_measure(data: xr.Dataset, measure: str) -> xr.DataArray:
    columns = get_weight_columns(data)
    if measure not in columns:
        return select_column(data, measure, tuple(columns))
    variable, cue_index = columns[measure]
    weights = data[get_variable_name(variable, "end")]
    weights = weights if cue_index is None else weights.isel(cue=cue_index, drop=True)
    return weights.sum("element", skipna=False) if "element" in weights.dims else weights


def _average_trials(values: xr.DataArray, selector: TrialSelector) -> xr.DataArray:
    mask = values["type"].variable != ""
    for key, requested in selector.items():
        if key not in _SELECTOR_KEYS:
            raise make_unknown_name_error("label of a trial", key, _SELECTOR_KEYS)
        labels = values[key].variable
        valid = [label for label in dict.fromkeys(labels.values.ravel().tolist()) if label != ""]
        selection = _convert_to_list(requested)
        if key == "subject":
            selection = [valid[get_subject_index(label, valid)] for label in selection]
        for label in selection:
            if label not in valid:
                raise make_unknown_name_error(key, label, map(str, valid))
        mask = mask & labels.copy(data=np.isin(labels.values, selection))
    if not mask.any():
        raise InputError(f"No trial of this result has {_format_selector(selector)}.")
    indices = zip(TRIAL_DIMS, np.nonzero(mask.transpose(*TRIAL_DIMS).values), strict=True)
    indexers = {dim: xr.Variable("selected", index) for dim, index in indices}
    selected = values.drop_vars("trial_start").isel(indexers)
    # A trial that lacks a measure's event is NaN at every point. A diverged point stays NaN.
    has_value = selected.notnull().any([dim for dim in selected.dims if dim != "selected"]).values
    if not has_value.any() and values.notnull().any():
        raise InputError(f"{values.name!r} has no value in {_format_selector(selector)}.")
    selected = selected.isel(selected=has_value) if has_value.any() else selected
    return selected.mean("selected", skipna=False)


def _convert_to_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple | range | np.ndarray) else [value]


def _format_selector(selector: TrialSelector) -> str:
    parts = [f"{k} {'/'.join(map(str, _convert_to_list(v)))}" for k, v in selector.items()]
    return ", ".join(parts) or "all trials"

"""The names under which a result's dataset stores its contents. docs/storage.md has the format."""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from ..errors import InputError

if TYPE_CHECKING:
    import xarray as xr

#: The latest format. A file has the lowest one whose readers interpret it correctly.
FORMAT_VERSION = 2
FORMAT_ATTRIBUTE = "brian_conn_format"
JSON_ATTRIBUTES = ("protocol", "settings", "model", "versions")
_REQUIRED_SETTINGS = ("engine", "seed", "learned")

RESPONSE_MEASURES = ("response_mean", "response_peak")
#: Precedes `RUN_DIMS`, only if the protocol has several outcomes.
OUTCOME_DIM = "outcome"
RUN_DIMS = ("group", "subject")
TRIAL_DIMS = (*RUN_DIMS, "trial")
#: The coordinates that a protocol from an event log adds, where the log has them.
LOG_COLUMNS = ("session", "task", "run", "onset")
#: The axes of the coordinates below, which cover every scheduled trial, kept or not.
SCHEDULE_DIMS = (*RUN_DIMS, "drawn")
TEMPLATE_INDICES, ITI_FRACTIONS = "drawn_kind", "drawn_iti"
#: Two more, for a protocol with a range of `cs_duration` or `gap`.
TIMING_FRACTIONS = ("drawn_cs_duration", "drawn_gap")
#: The label of the output population. The space prevents a collision with a cue name.
OUTPUT_POPULATION = "output neurons"

type Role = Literal["time_series", "end", "final", "initial", "spike", "bin", "bin_time"]
_NAME_FORMATS: Mapping[Role, str] = {
    "time_series": "{}",
    "end": "{}_end",
    "final": "{}_final",
    "initial": "{}_initial",
    "spike": "spike_{}",
    "bin": "{}_bin",
    "bin_time": "{}_time",
}


class Variable(NamedTuple):
    dims: tuple[str, ...]
    values: np.ndarray


class DatasetContents(NamedTuple):
    """The arguments of `xarray.Dataset`, whose constructor takes longer than a small simulation."""

    data_vars: Mapping[str, Variable]
    coords: Mapping[str, Variable]
    attrs: Mapping[str, str]

    @property
    def variables(self) -> Mapping[str, Variable]:
        return {**self.data_vars, **self.coords}

    def copy_trial_arrays(self) -> DatasetContents:
        """Return the contents with a copy of every array that a table of trials can share."""

        def copy_variables(variables: Mapping[str, Variable]) -> dict[str, Variable]:
            return {
                name: Variable(
                    dims, values.copy() if "trial" in dims and values.flags.writeable else values
                )
                for name, (dims, values) in variables.items()
            }

        return DatasetContents(
            copy_variables(self.data_vars), copy_variables(self.coords), self.attrs
        )


type DatasetLike = xr.Dataset | DatasetContents


def build_dataset(contents: DatasetContents) -> xr.Dataset:
    import xarray as xr

    return xr.Dataset(*contents)


def get_variable_name(variable: str, role: Role) -> str:
    """Return the stored name of a model variable or, with role "spike", of a spike column.

    "end" is the value after each trial, "final" after the run, and "initial" before the run.
    """
    return _NAME_FORMATS[role].format(variable)


def list_final_variables(dataset: xr.Dataset) -> list[str]:
    """Return the model variables whose final value `dataset` stores."""
    suffix, names = get_variable_name("", "final"), map(str, dataset.data_vars)
    return [name.removesuffix(suffix) for name in names if name.endswith(suffix)]


def read_attribute(dataset: DatasetLike, name: str) -> Any:
    """Parse one of `JSON_ATTRIBUTES`. A missing attribute gives None."""
    return json.loads(dataset.attrs.get(name, "null"))


def get_format_version(dataset: DatasetLike) -> int:
    protocol = read_attribute(dataset, "protocol") or {}
    has_labels = (read_attribute(dataset, "settings") or {}).get("has_labels")
    return 2 if isinstance(protocol.get("us"), list) or "log" in protocol or has_labels else 1


def has_outcome_axis(dataset: DatasetLike, protocol: Mapping[str, Any]) -> bool:
    """`protocol` is the parsed attribute. With one outcome, a model variable may have this name."""
    return isinstance(protocol.get("us"), list) and OUTCOME_DIM in dataset.variables


def list_outcomes(dataset: DatasetLike) -> list[str]:
    """Return the outcomes in `dataset`, or nothing if its protocol has only one."""
    has_axis = has_outcome_axis(dataset, read_attribute(dataset, "protocol"))
    return list(dataset.variables[OUTCOME_DIM].values.ravel()) if has_axis else []


def list_weight_columns(dataset: DatasetLike, variable: str) -> list[str]:
    """Return the columns of a learned variable in `Result.trials`. Lateral weights have none."""
    variables = dataset.variables
    dims = variables[get_variable_name(variable, "end")].dims
    if "cue" not in dims:
        return [variable]
    return [] if "cue_post" in dims else [f"{variable}_{cue}" for cue in variables["cue"].values]


def list_measure_columns(dataset: DatasetLike, name: str, with_bins: bool = False) -> list[str]:
    """Return the columns of a `Measure` in `Result.trials`. By default, none if it has bins."""
    variables = dataset.variables
    if get_variable_name(name, "bin") in variables[name].dims and not with_bins:
        return []
    if "cue" not in variables[name].dims:
        return [name]
    return [f"{name}_{cue}" for cue in variables["cue"].values]


def get_weight_columns(dataset: DatasetLike) -> dict[str, tuple[str, int | None]]:
    """Map each weight column to its learned variable and its cue index, if it has a cue axis."""
    return {
        column: (variable, None if column == variable else cue_index)
        for variable in read_attribute(dataset, "settings")["learned"]
        for cue_index, column in enumerate(list_weight_columns(dataset, variable))
    }


def validate_dataset(dataset: xr.Dataset) -> None:
    """Raise `InputError` unless `dataset` has the trials and the metadata of a result."""
    metadata = {name: read_attribute(dataset, name) for name in JSON_ATTRIBUTES}
    missing = [] if "response_mean" in dataset else ["response_mean"]
    missing += [name for name in ("protocol", "settings") if not isinstance(metadata[name], dict)]
    missing = missing or [name for name in _REQUIRED_SETTINGS if name not in metadata["settings"]]
    if missing:
        raise InputError(f"this file lacks {', '.join(missing)}, which every result has.")
    for dim in TRIAL_DIMS:
        if dim not in dataset["response_mean"].dims:
            raise InputError(
                f"this file lacks the {dim!r} axis. Select with a list to keep an axis."
            )

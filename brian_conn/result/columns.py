"""The measure columns of `Result.trials`, looked up by name as arrays."""

from typing import TYPE_CHECKING

from ..batch.batch import BUILTIN_MEASURES
from ..batch.measure import Measure, validate_measures
from ..errors import InputError, make_unknown_name_error
from .schema import DatasetLike, list_measure_columns, read_attribute

if TYPE_CHECKING:
    import xarray as xr


def read_measures(dataset: DatasetLike) -> dict[str, Measure]:
    """Return the `measures` argument that produced `dataset`."""
    return validate_measures(read_attribute(dataset, "settings").get("measures"))


def get_measure_columns(
    dataset: DatasetLike, with_bins: bool = False
) -> dict[str, tuple[str, int | None]]:
    """Map each column of a `Measure` to the measure's name and its cue index, if it has one."""
    return {
        column: (name, None if column == name else cue_index)
        for name in read_attribute(dataset, "settings").get("measures", ())
        for cue_index, column in enumerate(list_measure_columns(dataset, name, with_bins))
    }


def select_column(data: xr.Dataset, column: str, other_names: tuple[str, ...] = ()) -> xr.DataArray:
    """Return a built-in measure, or a column of a `Measure`, with one value for each trial.

    `other_names` are those that the caller also accepts, for the error message.
    """
    if column in BUILTIN_MEASURES:
        return data[column]
    columns, measures = get_measure_columns(data), read_measures(data)
    if isinstance(column, str) and column in columns:
        name, cue_index = columns[column]
        return data[name] if cue_index is None else data[name].isel(cue=cue_index, drop=True)
    if isinstance(column, Measure):
        raise InputError(
            "measure must be a name. Pass measures={'name': Measure(...)} to simulate, and "
            "measure='name' here."
        )
    if isinstance(column, str) and column in measures:
        if measures[column].bins:
            raise InputError(f"Measure {column!r} has bins. Use plot_bins({column!r}).")
        example = list_measure_columns(data, column)[0]
        raise InputError(f"Measure {column!r} has a value for each cue. Name one, as {example!r}.")
    raise make_unknown_name_error("measure", column, [*BUILTIN_MEASURES, *columns, *other_names])

"""The tables of a result: one row for each trial, and one row for each spike."""

import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.internals import create_dataframe_from_blocks

from ..batch.batch import BUILTIN_MEASURES
from ..errors import InputError
from ..protocol.protocol import merge_phase_orders
from .schema import (
    LOG_COLUMNS,
    OUTCOME_DIM,
    DatasetLike,
    Variable,
    get_variable_name,
    has_outcome_axis,
    list_measure_columns,
    list_weight_columns,
    read_attribute,
)

#: With fewer rows, starting threads takes longer than filling the columns.
_MIN_ROWS_FOR_THREADS = 500_000


class _Block(NamedTuple):
    """Adjacent columns of the table. With `dtype`, the variable holds category codes."""

    names: Sequence[str]
    variable: Any
    dtype: pd.CategoricalDtype | None = None


def build_trial_table(dataset: DatasetLike, copy: bool = True) -> pd.DataFrame:
    """Without `copy`, a column shares the memory of its variable where the layouts agree."""
    variables = dataset.variables
    reference = variables[BUILTIN_MEASURES[0]]
    row_dims, row_shape = reference.dims, reference.values.shape
    has_trial = variables["type"].values != ""
    is_padded = not has_trial.all()

    def broadcast_to_rows(variable: Any) -> np.ndarray:
        """Return an array whose first axis is the row. Axes such as the cue follow it."""
        own_dims = variable.dims
        dims = [*row_dims, *(dim for dim in own_dims if dim not in row_dims)]
        values = variable.values.transpose([own_dims.index(d) for d in dims if d in own_dims])
        values = values[tuple(slice(None) if dim in own_dims else None for dim in dims)]
        cell_shape = values.shape[len(row_dims) :]
        shape = row_shape + cell_shape
        if is_padded:
            index: Any = (..., has_trial, *[slice(None)] * len(cell_shape))
            values = np.broadcast_to(values, shape)[index]
        elif copy or values.shape != shape or not values.flags.writeable:
            values = _copy_broadcast(values, shape)
        return np.asarray(values.reshape(-1, *cell_shape))

    def build_array(block: _Block) -> Any:
        values = broadcast_to_rows(block.variable)
        if block.dtype is not None:
            return pd.Categorical.from_codes(values, dtype=block.dtype, validate=False)
        if values.dtype.kind in "OU" and (text := pd.Series(values)).dtype != object:
            return text.array
        return values.T if values.ndim > 1 else values[None]

    blocks = _list_blocks(dataset)
    if reference.values.size < _MIN_ROWS_FOR_THREADS:
        arrays = list(map(build_array, blocks))
    else:
        with ThreadPoolExecutor(os.process_cpu_count()) as pool:
            arrays = list(pool.map(build_array, blocks))
    names = tuple(name for block in blocks for name in block.names)
    bounds = pairwise(accumulate((len(block.names) for block in blocks), initial=0))
    return create_dataframe_from_blocks(
        [(array, np.arange(*ends)) for array, ends in zip(arrays, bounds, strict=True)],
        pd.RangeIndex(arrays[0].shape[-1]),
        _make_index(names).view(),
    )


def _list_blocks(dataset: DatasetLike) -> list[_Block]:
    variables, settings = dataset.variables, read_attribute(dataset, "settings")
    protocol = read_attribute(dataset, "protocol")

    def select(names: Iterable[str]) -> list[_Block]:
        return [_Block([name], variables[name]) for name in names]

    def encode(name: str, order: Sequence[str] | None = None) -> _Block:
        """The categories are those of `order` that occur, by default as they first appear."""
        variable = variables[name]
        labels = variable.values.ravel().tolist()
        occurring = dict.fromkeys(labels)
        categories = tuple(label for label in order or occurring if label and label in occurring)
        lookup = dict.fromkeys(occurring, -1) | {c: k for k, c in enumerate(categories)}
        code_type = np.min_scalar_type(-len(categories) - 1)
        codes = np.fromiter(map(lookup.__getitem__, labels), code_type, len(labels))
        encoded = Variable(tuple(map(str, variable.dims)), codes.reshape(variable.values.shape))
        return _Block([name], encoded, _make_categorical_dtype(categories))

    blocks = [
        *select(settings.get("sweep", ())),
        *([encode(OUTCOME_DIM)] if has_outcome_axis(dataset, protocol) else []),
        encode("group"),
        *select(["subject"]),
        encode("phase", merge_phase_orders(protocol["groups"].values())),
        *select(["trial"]),
        encode("type"),
        *select(name for name in LOG_COLUMNS if "log" in protocol and name in variables),
        *select(BUILTIN_MEASURES),
    ]
    for name in settings.get("measures", ()):
        if column_names := list_measure_columns(dataset, name):
            blocks.append(_Block(column_names, variables[name]))
    for name in settings["learned"]:
        if column_names := list_weight_columns(dataset, name):
            weights: Any = variables[get_variable_name(name, "end")]
            if "element" in weights.dims:
                dims = tuple(dim for dim in weights.dims if dim != "element")
                weights = Variable(dims, weights.values.sum(weights.dims.index("element")))
            blocks.append(_Block(column_names, weights))
    return blocks + select([*settings.get("subject_params", ()), *{"diverged"} & variables.keys()])


def _copy_broadcast(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return a new array of `shape`. A single 0 is not written, because new memory holds it."""
    result = np.zeros(shape, values.dtype)
    if values.size > 1 or values.dtype.kind != "i" or values.item():
        result[...] = values
    return result


@lru_cache(maxsize=64)
def _make_index(labels: tuple[str, ...]) -> pd.Index:
    """Cached, because pandas takes as long for the indexes as a short simulation takes."""
    return pd.Index(labels)


@lru_cache(maxsize=64)
def _make_categorical_dtype(categories: tuple[str, ...]) -> pd.CategoricalDtype:
    return pd.CategoricalDtype(categories)


def build_spike_table(dataset: DatasetLike) -> pd.DataFrame:
    variables = dataset.variables
    if get_variable_name("time", "spike") not in variables:
        raise InputError(
            "This result has no spikes. Use simulate_spiking, or measure with a SpikeMonitor."
        )
    outcome = [OUTCOME_DIM] if get_variable_name(OUTCOME_DIM, "spike") in variables else []
    names = (*outcome, "group", "subject", "population", "neuron", "time")
    columns = {name: variables[get_variable_name(name, "spike")].values for name in names}
    for name in (*outcome, "group", "population"):
        columns[name] = pd.Categorical.from_codes(columns[name], variables[name].values)
    if read_attribute(dataset, "settings").get("has_labels"):
        columns["subject"] = variables["subject"].values[columns["subject"]]
    return pd.DataFrame(columns)

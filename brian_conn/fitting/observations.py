"""Measured responses as arrays, and operations on their columns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError
from ..io.columns import Table

#: Plain arrays, because a DataFrame's overhead would dominate the run time of a small fit.
Columns = dict[str, np.ndarray]
#: The cell of an observation that the model has no value for.
NO_CELL = -1


@dataclass(frozen=True)
class Observations:
    """Each row of `table` is the mean response from its `first_trial` to its `last_trial`.

    Its `subject`, `phase` and `type` are empty if unspecified, its `bin` is 1 without bins, and its
    `response` is NaN where it is missing. Its `outcome` is empty if the protocol has only one.
    Its `measure` is empty unless the measures have names.
    Its `subject_index` is the protocol's row of trials, or `NO_SUBJECT` for the mean of a group.
    """

    table: Columns
    blocked: bool
    source: Table

    def make_error(self, row: Any, message: object) -> InputError:
        return self.source.make_row_error(int(row), message)


def factorize_rows(*columns: np.ndarray) -> np.ndarray:
    """Return an integer code for each row; distinct rows are numbered by first appearance."""
    codes = np.zeros(len(columns[0]), dtype=int)
    for column in columns:
        if (column != column[:1]).any():  # most columns are constant
            codes = pd.factorize(codes * len(column) + pd.factorize(column)[0])[0]
    return codes


def index_subjects(data: pd.DataFrame) -> np.ndarray:
    """Return, for each row of `Fit.data`, the index of its subject over all groups."""
    return factorize_rows(*data.filter(["group", "subject"]).to_numpy().T)


def index_trials(data: pd.DataFrame) -> np.ndarray:
    """Return, for each row of `Fit.data`, the index of its trial or block over all subjects."""
    names = ["group", "subject", "trial", "first_trial", "last_trial"]
    return factorize_rows(*data.filter(names).to_numpy().T)


def group_row_indices(codes: np.ndarray) -> list[np.ndarray]:
    return np.split(codes.argsort(kind="stable"), np.bincount(codes).cumsum()[:-1])


def map_values(column: np.ndarray, mapping: Mapping[Any, Any], dtype: type) -> np.ndarray:
    return np.array([mapping[key] for key in column], dtype=dtype)


def is_integer_label(label: str) -> bool:
    """Return whether `label` survives conversion to an integer and back, which 007 does not."""
    return label.isdecimal() and len(label) < 16 and str(int(label)) == label


def index_error_blocks(table: Columns, rows: np.ndarray) -> np.ndarray:
    """Return a code for each of `rows`, which only the bins of one trial's response share."""
    names = "group", "subject", "first_trial", "last_trial", "type", "outcome", "measure"
    return factorize_rows(*(table[name][rows] for name in names))

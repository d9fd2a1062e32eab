"""Validation of real-valued patterns."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError
from ...limits import MAX_ART_INPUTS, require_at_most
from ..patterns import describe_cell, get_column_names

Floats = NDArray[np.float64]

SCALING_ADVICE = "Scale the data first, for example with scikit-learn's MinMaxScaler(clip=True)."
_VALUES_PER_CHUNK = 2**18
_BITS_OF_ONE = np.float64(1).view(np.uint64)


class FuzzyPatterns:
    """Validated patterns in [0, 1], from an array, a DataFrame or a sparse matrix."""

    def __init__(self, X: Any) -> None:
        self.column_names = get_column_names(X)
        self._matrix = _convert_to_matrix(X)
        self.row_count, self.width = self._matrix.shape
        require_at_most(MAX_ART_INPUTS // 2, self.width, "features in a pattern")
        #: For ARTMAP, the class ID of each row.
        self.class_ids: NDArray[np.int64] = np.zeros(self.row_count, np.int64)
        for start, chunk in self.iterate_chunks():
            # One pass: as integers, negative numbers and NaN are greater than 1.0 too.
            if chunk.view(np.uint64).max() > _BITS_OF_ONE:
                self._check_range(start, chunk)

    def iterate_chunks(self) -> Iterator[tuple[int, Floats]]:
        """Yield the index of each chunk's first row, and its rows as a C-contiguous array."""
        step = max(1, _VALUES_PER_CHUNK // self.width)
        for start in range(0, self.row_count, step):
            rows = self._matrix[start : start + step]
            dense = rows if isinstance(rows, np.ndarray) else rows.toarray()
            yield start, np.ascontiguousarray(dense, np.float64)

    def _check_range(self, start: int, chunk: Floats) -> None:
        if (is_valid := (chunk >= 0) & (chunk <= 1)).all():  # -0.0 is valid
            return
        row, column = divmod(int(is_valid.argmin()), self.width)
        value = chunk[row, column]
        # scikit-learn's convention for estimators with the tag `positive_only`.
        prefix = "Negative values in data. " if (chunk < 0).any() else ""
        raise InputError(
            f"{prefix}Patterns must be in [0, 1], but "
            f"{describe_cell(start + row, column, value, self.column_names)}. "
            + ("Fill in missing values." if np.isnan(value) else SCALING_ADVICE)
        )


def _convert_to_matrix(X: Any) -> Any:
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "biuf":
        return X  # `check_array` would return it too, in the time of 200 searches
    from sklearn.utils import check_array

    if isinstance(X, np.ma.MaskedArray):
        X = X.astype(float).filled(np.nan)
    try:
        return check_array(X, accept_sparse="csr", ensure_all_finite=False)
    except ValueError as error:
        raise InputError(str(error)) from None

"""Validation of binary patterns, and their packing into 64-bit words."""

import sys
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from ..limits import MAX_ART_INPUTS, require_at_most

Words = NDArray[np.uint64]
Bits = NDArray[np.uint8]

_CELLS_PER_VALIDATION_BLOCK = 2**16  # fits in the CPU cache
_WORDS_PER_CHUNK = 2**17
_MAX_CACHED_WORDS = 2**24  # 128 MB; beyond it, each pass packs the patterns again


class Patterns:
    """A validated list of binary patterns, from an array, a DataFrame or a sparse matrix."""

    def __init__(self, X: Any, complement: bool = False) -> None:
        self.column_names = get_column_names(X)
        self.complement = complement
        self._matrix = _convert_to_matrix(X)
        self.row_count, self.width = self._matrix.shape
        self.input_count = self.width * (2 if complement else 1)
        require_at_most(MAX_ART_INPUTS, self.input_count, "bits in a pattern")
        word_count = count_words(self.width)
        self._rows_per_chunk = max(1, _WORDS_PER_CHUNK // word_count)
        self._chunk_starts = range(0, self.row_count, self._rows_per_chunk)
        self._cache: list[Words] = []
        for start in self._chunk_starts:
            chunk = self._pack_chunk(start)  # also validates it
            if start * word_count < _MAX_CACHED_WORDS:
                self._cache.append(chunk)

    def iterate_chunks(self) -> Iterator[Words]:
        """Yield consecutive chunks of packed rows. A complement starts at a word boundary."""
        for index, start in enumerate(self._chunk_starts):
            chunk = self._cache[index] if index < len(self._cache) else self._pack_chunk(start)
            if self.complement:
                chunk = np.concatenate([chunk, chunk ^ _make_bit_mask(self.width)], axis=1)
            yield chunk

    def to_bits(self) -> Bits:
        return unpack_bits(np.concatenate(list(self.iterate_chunks())), self.width)

    def find_nonzero_rows(self) -> NDArray[np.bool_]:
        return np.concatenate([chunk.any(axis=1) for chunk in self.iterate_chunks()])

    def _pack_chunk(self, start: int) -> Words:
        stop = min(start + self._rows_per_chunk, self.row_count)
        packed = np.zeros((stop - start, count_words(self.width) * 8), np.uint8)
        pack = self._pack_dense if isinstance(self._matrix, np.ndarray) else self._pack_sparse
        pack(self._matrix[start:stop], start, packed)
        return packed.view(np.uint64)

    def _pack_dense(self, rows: NDArray[Any], start: int, packed: Bits) -> None:
        step = (
            len(rows) if rows.dtype == bool else max(1, _CELLS_PER_VALIDATION_BLOCK // self.width)
        )
        if not rows.flags.c_contiguous:  # column-major, as in a DataFrame: read long slices
            step = 512
        for offset in range(0, len(rows), step):
            block = ones = rows[offset : offset + step]
            if block.dtype != bool:
                ones, zeros = _find_ones_and_zeros(block)
                if np.count_nonzero(ones) + np.count_nonzero(zeros) != block.size:
                    row, column = np.argwhere(~(ones | zeros))[0].tolist()
                    raise self._make_non_binary_error(
                        start + offset + row, column, block[row, column]
                    )
            octets = np.packbits(np.ascontiguousarray(ones), axis=1, bitorder="little")
            packed[offset : offset + step, : octets.shape[1]] = octets

    def _pack_sparse(self, rows: Any, start: int, packed: Bits) -> None:
        rows.sum_duplicates()  # `rows` is a copy
        row = np.repeat(np.arange(len(packed)), np.diff(rows.indptr))
        ones, zeros = _find_ones_and_zeros(rows.data)
        if not (ones | zeros).all():
            index = np.argmin(ones | zeros)
            raise self._make_non_binary_error(
                start + int(row[index]), rows.indices[index], rows.data[index]
            )
        column = rows.indices[ones]
        byte_indices = row[ones] * packed.shape[1] + (column >> 3)
        np.add.at(packed.reshape(-1), byte_indices, (1 << (column & 7)).astype(np.uint8))

    def _make_non_binary_error(self, row: int, column: int, value: Any) -> InputError:
        return InputError(
            "Patterns may hold only 0 and 1, but "
            f"{describe_cell(row, column, value, self.column_names)}. "
            "Fill in missing values, and threshold graded ones, as in X > 0.5, or use FuzzyART."
        )


def get_column_names(X: Any) -> list[str] | None:
    """Return the column names of a DataFrame, if all are strings."""
    columns = getattr(X, "columns", None)
    has_names = columns is not None and all(isinstance(name, str) for name in columns)
    return list(X.columns) if has_names else None


def describe_cell(row: int, column: int, value: Any, column_names: list[str] | None) -> str:
    name = f" ({column_names[column]!r})" if column_names else ""
    value = value.item() if isinstance(value, np.generic) else value
    text = "NaN" if str(value) == "nan" else repr(value)
    return f"row {row}, column {column}{name} is {text} (counting from 0)"


def count_words(width: int) -> int:
    return -(-width // 64)


def unpack_bits(words: Words, width: int) -> Bits:
    """Unpack rows to `width` columns of 0 and 1, or twice as many if they include a complement."""
    half_count = words.shape[1] // count_words(width)
    octets = np.ascontiguousarray(words).view(np.uint8).reshape(-1, count_words(width) * 8)
    bits = np.unpackbits(octets, axis=1, count=width, bitorder="little")
    return bits.reshape(len(words), half_count * width)


@lru_cache(maxsize=8)
def _make_bit_mask(width: int) -> Words:
    return np.packbits(np.arange(count_words(width) * 64) < width, bitorder="little").view(
        np.uint64
    )


def _find_ones_and_zeros(values: NDArray[Any]) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    if values.dtype.kind == "O":  # pandas' NA is neither equal nor unequal to anything
        equals = np.frompyfunc(lambda cell, bit: str(cell == bit) == "True", 2, 1)
        return equals(values, 1).astype(bool), equals(values, 0).astype(bool)
    return values == 1, values == 0


def _convert_to_matrix(X: Any) -> Any:
    """Convert `X` to a 2D array or CSR matrix, without a copy where possible."""
    sparse = sys.modules.get("scipy.sparse")  # `X` cannot be sparse unless this is imported
    if sparse is not None and sparse.issparse(X):
        matrix = X.tocsr()
    elif isinstance(X, np.ma.MaskedArray) and np.ma.is_masked(X):
        matrix = np.where(X.mask, np.nan, X.data)
    elif hasattr(X, "columns") and np.ndim(X) == 2:
        matrix = _convert_dataframe(X)
    else:
        try:
            matrix = np.asarray(X)
        except ValueError:
            raise _make_ragged_rows_error(X) from None
    if 0 in matrix.shape:
        raise InputError(f"There are no patterns: the input is empty, with shape {matrix.shape}.")
    if matrix.ndim != 2:
        hint = " For one pattern, pass [pattern]." if matrix.ndim == 1 else ""
        hint += " Flatten images with X.reshape(len(X), -1)." if matrix.ndim > 2 else ""
        raise InputError(
            f"Patterns must be 2D, with one in each row, but the shape is {matrix.shape}.{hint}"
        )
    return matrix if matrix.dtype.kind in "biufc" else matrix.astype(object, copy=False)


def _convert_dataframe(frame: Any) -> NDArray[Any]:
    """Convert a DataFrame, avoiding the slow object dtype for mixed and nullable columns."""
    dtypes = set(frame.dtypes)
    is_homogeneous = len(dtypes) == 1 and isinstance(next(iter(dtypes)), np.dtype)
    if not is_homogeneous and all(getattr(dtype, "kind", "O") in "biuf" for dtype in dtypes):
        ones, zeros = (frame.eq(bit).to_numpy(dtype=bool, na_value=False) for bit in (1, 0))
        if (ones | zeros).all():
            return np.asarray(ones)
    return np.asarray(frame)


def _make_ragged_rows_error(rows: Any) -> InputError:
    widths = [len(row) if hasattr(row, "__len__") else 1 for row in rows]
    for index, width in enumerate(widths):
        if width != widths[0]:
            return InputError(f"Row {index} has {width} values, but row 0 has {widths[0]}.")
    return InputError("Patterns must be a table with a single 0 or 1 in each cell.")

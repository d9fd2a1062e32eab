"""Column lookup and cell conversion for a DataFrame, from `read_table` or from the caller."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import InputError, make_unknown_name_error

if TYPE_CHECKING:
    import pandas as pd

MISSING_VALUES = frozenset({"", "na", "n/a", "#n/a", "nan", "null"})
#: Their labels in a file are integers if all are written as such.
NUMBERED_COLUMNS = ("session", "run")
_PLAIN_INTEGER = re.compile(r"0|[1-9][0-9]{0,14}")
_ASCII_MARKS = str.maketrans({"\N{MINUS SIGN}": "-", ",": "."})
_DIGITS = re.compile(r"([0-9]+)")
_FLAGS = {"true": 1, "yes": 1, "1": 1, "1.0": 1, "false": 0, "no": 0, "0": 0, "0.0": 0}
_THOUSANDS = re.compile(r"[+\N{MINUS SIGN}-]?[1-9][0-9]{0,2}[.,][0-9]{3}")


def normalize_column_name(name: str) -> str:
    return " ".join(name.replace("_", " ").casefold().split())


def get_natural_key(text: str) -> list[Any]:
    """Return a sort key under which "run-2" precedes "run-10"."""
    return [
        (len(p := part.lstrip("0")), p) if k % 2 else part
        for k, part in enumerate(_DIGITS.split(text))
    ]


def has_natural_order(labels: Sequence[str]) -> bool:
    """Return whether `labels` differ only in their digits."""
    return len({_DIGITS.sub("0", label) for label in labels}) <= 1


def convert_plain_integers(labels: Sequence[Any]) -> Sequence[Any]:
    """Return integers if every label is one without leading zeros, and otherwise `labels`."""
    is_plain = all(_PLAIN_INTEGER.fullmatch(str(label)) for label in labels)
    return list(map(int, labels)) if is_plain else labels


@dataclass(frozen=True)
class Table:
    """A DataFrame whose column lookup ignores letter case, spaces and underscores.

    An error message starts with `source`, then `row_term` and the row's index label.
    """

    frame: pd.DataFrame
    source: str
    row_term: str = "line"

    @cached_property
    def header(self) -> list[str]:
        return list(map(str, self.frame.columns))

    @cached_property
    def _keys(self) -> list[str]:
        return list(map(normalize_column_name, self.header))

    @property
    def delimiter(self) -> str:
        return str(self.frame.attrs.get("delimiter", ","))

    def __contains__(self, name: str) -> bool:
        return normalize_column_name(name) in self._keys

    def get_column_index(self, name: str) -> int:
        key = normalize_column_name(name)
        if key not in self._keys:
            error = make_unknown_name_error("column", name, self.header)
            raise InputError(f"{self.source}: {error}")
        if self._keys.count(key) > 1:
            raise InputError(f"{self.source}: there are two columns named {name!r}.")
        return self._keys.index(key)

    def get_column(self, name: str) -> pd.Series:
        return self.frame[self.frame.columns[self.get_column_index(name)]]

    def get_text(self, name: str) -> list[str]:
        """Return a column as text. ``NA`` stays text, and a null value is an empty string."""
        codes, values = self.get_column(name).factorize()
        texts = [f"{v:.15g}" if isinstance(v, float) else str(v).strip() for v in values]
        return list(np.array([*texts, ""], dtype=object)[codes])

    def parse_numbers(self, name: str, allow_missing: bool = False) -> np.ndarray:
        """Return a column as finite numbers. Text may have decimal points or decimal commas.

        With `allow_missing`, a null value or one of `MISSING_VALUES` gives NaN, not an error.
        """
        column = self.get_column(name)
        is_numeric = column.dtype.kind in "biuf"
        numbers: np.ndarray = (
            column.to_numpy(float, na_value=np.nan, copy=True)
            if is_numeric
            else _parse_cells(column)
        )
        if is_numeric and (~np.isinf(numbers) if allow_missing else np.isfinite(numbers)).all():
            return numbers
        cells = self.get_text(name)
        for row_index in np.flatnonzero(~np.isfinite(numbers)):
            cell = cells[row_index]
            if not (allow_missing and cell.casefold() in MISSING_VALUES):
                actual = repr(cell) if cell else "an empty cell"
                message = f"column {name!r} needs a plain number, not {actual}."
                raise self.make_row_error(row_index, message)
        if not is_numeric:
            self._check_decimal_mark(name, cells)
        return numbers

    def parse_flags(self, name: str, allow_missing: bool = False) -> np.ndarray:
        """Return a column of true or false, yes or no, or 1 or 0. A missing value is false."""
        codes, cells = self.get_column(name).factorize(use_na_sentinel=False)
        flags = _FLAGS | dict.fromkeys(
            (*MISSING_VALUES, "none", "<na>") if allow_missing else (), 0
        )
        values = np.array([flags.get(str(cell).strip().casefold(), -1) for cell in cells])[codes]
        for row_index in np.flatnonzero(values < 0):
            message = f"column {name!r} needs true or false, not {cells[codes[row_index]]!r}."
            raise self.make_row_error(row_index, message)
        return np.asarray(values == 1)

    def make_row_error(self, row_index: int | np.integer, message: object) -> InputError:
        label = self.frame.index[row_index]
        return InputError(f"{self.source}: {self.row_term} {label}: {message}")

    def _check_decimal_mark(self, name: str, cells: list[str]) -> None:
        """Reject a mark that is atypical for the delimiter if it could separate thousands."""
        typical, atypical = ",." if self.delimiter == ";" else ".,"
        indices = [index for index, cell in enumerate(cells) if atypical in cell]
        if not indices:
            return
        cell = cells[indices[0]]
        if other := next((other for other in cells if typical in other), None):
            raise self.make_row_error(
                indices[0],
                f"column {name!r} has both {cell!r} and {other!r}. "
                "Use one decimal mark, and no thousands separator.",
            )
        if all(_THOUSANDS.fullmatch(cells[index]) for index in indices):
            raise self.make_row_error(
                indices[0],
                f"{cell!r} in column {name!r} could be a decimal or thousands. Write "
                f"{cell.replace(atypical, typical)} or {cell.replace(atypical, '')}.",
            )


def _parse_cells(column: pd.Series) -> np.ndarray:
    """Return NaN for a cell that is not a number."""
    import pandas as pd

    cells = [
        v.strip().translate(_ASCII_MARKS) if isinstance(v, str) else v for v in column.tolist()
    ]
    numbers = pd.to_numeric(pd.Series(cells, dtype=object), errors="coerce")
    return np.array(numbers.to_numpy(float, na_value=np.nan))

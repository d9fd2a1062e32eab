"""The CSV reader and writer."""

import csv
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..errors import InputError, prefix_errors
from .atomic_write import write_atomically
from .columns import Table, normalize_column_name
from .read_errors import convert_read_errors

if TYPE_CHECKING:
    import pandas as pd

_DELIMITERS = "\t;,"  # in order of preference: a comma may also be a decimal mark
_SAMPLE_ROW_COUNT = 20
# Text that a spreadsheet evaluates. Leading apostrophes match too, so that escaping is reversible.
_FORMULA = re.compile(r"(?![+-]\Z)['\s]*[=+\-@]")


class Row(NamedTuple):
    """A 1-based line number, and that row's cells without surrounding whitespace."""

    line: int
    cells: list[str]


def read_table(path: str | os.PathLike[str], header_names: Sequence[str] = ()) -> pd.DataFrame:
    """Read a UTF-8 CSV file, delimited by commas, semicolons or tabs, as text cells.

    The header is the first row that contains one of `header_names`, so a title may precede it.
    Blank rows and columns are dropped, and only the first column may be unnamed. The index holds
    line numbers, and ``attrs["delimiter"]`` the delimiter. `columns.Table` converts the cells.
    """
    import pandas as pd

    with prefix_errors(str(path)):
        row_iterator, delimiter = read_rows(path)
        rows = list(row_iterator)
        header, *body = rows[_find_header_index(rows, header_names) :]
        if not body:
            raise InputError(f"there are no rows under the header on line {header.line}.")
        indices = _select_column_indices(header, body, delimiter)
    frame = pd.DataFrame(
        np.array([row.cells[: indices[-1] + 1] for row in body], dtype=object)[:, indices],
        index=np.array([row.line for row in body]),
        columns=[header.cells[index] for index in indices],
        dtype=object,
    )
    frame.attrs["delimiter"] = delimiter
    return frame


def convert_to_table(source: Any, name: str, header_names: Sequence[str]) -> Table:
    """Convert the argument `name`: a DataFrame, a dict of columns, or the path of a CSV file."""
    import pandas as pd

    if isinstance(source, str | os.PathLike):
        return Table(read_table(os.path.expanduser(source), header_names), str(source))
    if isinstance(source, Mapping):
        try:
            source = pd.DataFrame(source)
        except ValueError as error:
            raise InputError(f"{name} must have columns of one length ({error}).") from None
    if not isinstance(source, pd.DataFrame):
        raise InputError(f"{name} must be a DataFrame or the path of a file, but got {source!r}.")
    named_levels = [level for level in source.index.names if level and level not in source]
    return Table(source.reset_index(named_levels) if named_levels else source, name, "row")


def read_rows(path: str | os.PathLike[str]) -> tuple[Iterator[Row], str]:
    """Return the non-blank rows, which may differ in length, and the delimiter."""
    lines, delimiter = read_lines(path)
    return parse_rows(lines, delimiter), delimiter


def read_lines(path: str | os.PathLike[str]) -> tuple[list[str], str]:
    """Return the lines and the delimiter.

    The delimiter is the candidate that occurs, outside quotes, in most of the first lines.
    """
    with convert_read_errors(), open(path, encoding="utf-8-sig") as stream:
        lines = stream.readlines()
    sample = islice(filter(str.strip, lines), _SAMPLE_ROW_COUNT)
    unquoted = [re.sub(r'"[^"]*"', "_", line).strip() for line in sample]
    delimiter = max(_DELIMITERS, key=lambda candidate: sum(candidate in line for line in unquoted))
    return lines, delimiter


def parse_rows(lines: list[str], delimiter: str) -> Iterator[Row]:
    # pandas.read_csv pads short rows silently and does not report line numbers.
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    clean_cell = _unescape_formula if any("'" in line for line in lines) else str.strip
    line_number = 1
    try:
        for raw_cells in reader:
            if any(cells := list(map(clean_cell, raw_cells))):
                yield Row(line_number, cells)
            line_number = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"line {line_number}: check the quotation marks ({error}).") from None


def _find_header_index(rows: list[Row], header_names: Sequence[str]) -> int:
    if not rows:
        raise InputError("the file is empty.")
    keys = set(map(normalize_column_name, header_names))
    for index, row in enumerate(rows[:_SAMPLE_ROW_COUNT]):
        if not keys or keys.intersection(map(normalize_column_name, row.cells)):
            return index
    raise InputError(
        f"line {rows[0].line}: the header needs a column {' or '.join(map(repr, header_names))}, "
        f"but has {', '.join(map(repr, rows[0].cells[:12]))}."
    )


def _select_column_indices(header: Row, body: list[Row], delimiter: str) -> list[int]:
    """Return the indices of the non-blank columns, after checking each row against `header`."""
    indices_by_key: dict[str, int] = {}
    for index, name in enumerate(header.cells):
        if name and indices_by_key.setdefault(normalize_column_name(name), index) != index:
            raise InputError(f"line {header.line}: there are two columns named {name!r}.")
    indices = list(indices_by_key.values())
    if indices[0] and any(row.cells[0] for row in body):
        indices.insert(0, 0)
    selected = set(indices)
    for line, cells in body:
        if len(cells) <= indices[-1]:
            raise InputError(
                f"line {line} has {len(cells)} cells, but the header on line {header.line} has "
                f"{indices[-1] + 1}. An empty cell still needs its {delimiter!r}."
            )
        for index, cell in enumerate(cells if len(cells) > len(indices) else ()):
            if cell and index not in selected:
                raise InputError(
                    f"line {line}: {cell!r} is in column {index + 1}, which has no name in the "
                    f"header on line {header.line}. A cell that contains {delimiter!r} needs "
                    "quotation marks."
                )
    return indices


def write_table(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write `frame` atomically, without its index, with an apostrophe before each formula."""
    escaped = frame.rename(columns=lambda name: f"'{name}" if _is_formula(name) else name)
    for index, (_, column) in enumerate(frame.items()):
        formulas = filter(_is_formula, column.unique() if column.dtype.kind == "O" else ())
        if replacements := {formula: f"'{formula}" for formula in formulas}:
            escaped.isetitem(index, column.astype(object).replace(replacements))
    with write_atomically(path) as temporary_path:
        # With CRLF as the terminator, a cell that contains either character is quoted.
        escaped.to_csv(temporary_path, index=False, lineterminator="\r\n", compression=None)


def _is_formula(value: object) -> bool:
    return isinstance(value, str) and _FORMULA.match(value) is not None


def _unescape_formula(cell: str) -> str:
    cell = cell.strip()
    return cell[1:].strip() if cell.startswith("'") and _is_formula(cell) else cell

"""Reading binary or real-valued patterns from CSV and .npy files."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import tee
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError, prefix_errors
from ..io.read_errors import convert_read_errors
from ..io.tables import Row, parse_rows, read_lines
from .fuzzy.patterns import SCALING_ADVICE, Floats, FuzzyPatterns
from .patterns import Patterns

_LABEL_HEADERS = frozenset({"name", "id", "label", "class", "category", "target"})
_NAME_HEADERS = _LABEL_HEADERS | {"", "index", "pattern", "unnamed: 0"}
_KEYWORD_VALUES = {"false": 0.0, "true": 1.0, "na": np.nan, "n/a": np.nan, "#n/a": np.nan}
_BIT_STRING = re.compile("[01]+")
_LAYOUT_LINE_COUNT = 10


@dataclass(frozen=True)
class PatternFile:
    """One row for each pattern, with the row names and the image shape if the file has them."""

    patterns: Any
    names: list[str] | None = None
    shape: tuple[int, int] | None = None


class _PatternRow(NamedTuple):
    """A row's first cell, which may be a name, and the values of its other cells."""

    line: int
    first_cell: str
    values: Floats


class _ParsedText(NamedTuple):
    patterns: Floats
    names: list[str] | None
    names_last: bool
    first_line: int


def read_patterns(path: str | os.PathLike[str], binary: bool = True) -> PatternFile:
    """Read a .npy array of patterns or images, or a text file with one pattern on each line.

    A line has 0 and 1, or without `binary` numbers in [0, 1], delimited by commas, semicolons,
    tabs or spaces. Bits need no delimiter. A title and a header may precede the patterns, and the
    first or the last column may contain names.
    """
    read_file = _read_array if Path(path).suffix.lower() == ".npy" else _read_text
    with prefix_errors(str(path)):
        return read_file(path, binary)


def _read_array(path: str | os.PathLike[str], binary: bool) -> PatternFile:
    with convert_read_errors():
        try:
            array: Any = np.lib.format.open_memmap(path, mode="r")
        except ValueError as error:
            raise InputError(f"this is not a complete .npy file of numbers ({error}).") from None
    shape = None
    if array.ndim == 3 and array.size:
        array, shape = array.reshape(len(array), -1), (array.shape[1], array.shape[2])
    if binary:
        return PatternFile(Patterns(array).to_bits().view(bool), shape=shape)
    FuzzyPatterns(array)  # validates it
    return PatternFile(array, shape=shape)


def _read_text(path: str | os.PathLike[str], binary: bool) -> PatternFile:
    lines, delimiter = read_lines(path)
    text = _load_regular_lines(lines, delimiter, binary) or _parse_lines(lines, delimiter, binary)
    patterns = text.patterns.astype(bool if binary else float, copy=False)
    return PatternFile(patterns, text.names if any(text.names or ()) else None)


def _load_regular_lines(lines: list[str], delimiter: str, binary: bool) -> _ParsedText | None:
    """Load plain numbers with NumPy, in the layout of the first lines.

    Return None for any other file: `_parse_lines` reads it, or locates the error.
    """
    try:
        head = _parse_lines(lines[:_LAYOUT_LINE_COUNT], delimiter, binary)
    except InputError:
        return None
    body = [line for line in lines[head.first_line - 1 :] if not line.isspace()]
    if body[-1].count('"') % 2:  # NumPy accepts an unclosed quotation mark there
        return None
    is_csv = delimiter in body[0]  # otherwise whitespace delimits, and nothing is quoted
    names: list[str] = []

    def collect_name(cell: str) -> int:
        names.append(cell.strip())
        return 0

    options: dict[str, Any] = {
        **({"delimiter": delimiter, "quotechar": '"'} if is_csv else {}),
        "converters": {-1 if head.names_last else 0: collect_name} if head.names else None,
    }
    for dtype in (np.uint8, np.float64):  # integers parse four times faster
        names.clear()
        with suppress(ValueError):
            values = np.loadtxt(body, dtype, comments=None, ndmin=2, **options)
            break
    else:
        return None
    if head.names:
        values = values[:, :-1] if head.names_last else values[:, 1:]
        is_regular = all(names) and not re.search("['\"]", "".join(names))  # nothing escaped
        if not is_regular or _are_all_text(names) != _are_all_text(head.names):
            return None
    if values.shape != (len(body), head.patterns.shape[1]) or not _is_valid(values, binary).all():
        return None
    return head._replace(patterns=values, names=names)


def _parse_lines(lines: list[str], delimiter: str, binary: bool) -> _ParsedText:
    # Rows are streamed: a DataFrame of text would hold a string for each value.
    (file_rows,) = tee(map(_drop_trailing_blanks, parse_rows(lines, delimiter)), 1)
    names_last = _has_names_last(tee(file_rows, 1)[0])
    header: list[str] = []
    rows: list[_PatternRow] = []
    for line, cells in file_rows:
        cells = _move_last_cell_first(cells) if names_last else cells
        # Below a header with a name column, every row is a pattern, even an invalid one.
        if rows or _has_name_header(header) or not _is_title_or_header(cells):
            rows.append(_parse_row(line, cells, 1 if names_last else 2, binary))
        else:
            header = cells
    if not rows:
        raise InputError("there are no patterns in this file.")

    names = [row.first_cell for row in rows]
    has_values = [len(row.values) > 0 for row in rows]
    has_names = (
        any(has_values) if _has_name_header(header) else all(has_values) and _are_all_text(names)
    )
    patterns = [
        row.values if has_names else np.concatenate([_parse_first_cell(row, binary), row.values])
        for row in rows
    ]
    width = len(patterns[0])
    for row, pattern in zip(rows, patterns, strict=True):
        if len(pattern) != width:
            raise InputError(
                f"line {row.line} has {len(pattern)} values, but line {rows[0].line} has {width}."
            )
    _check_header(header, width + has_names, width)
    return _ParsedText(np.array(patterns), names if has_names else None, names_last, rows[0].line)


def _are_all_text(cells: list[str]) -> bool:
    return all(_parse_value(cell) is None for cell in cells)


def _is_valid(values: Any, binary: bool) -> Any:
    return (values == 0) | (values == 1) if binary else (values >= 0) & (values <= 1)


def _drop_trailing_blanks(row: Row) -> Row:
    while not row.cells[-1]:
        row.cells.pop()
    return row


def _has_names_last(rows: Iterable[Row]) -> bool:
    """Return whether the last column has a label header, or is text in every pattern row."""
    has_patterns = False
    for _, cells in rows:
        if not has_patterns and any(map(_is_title_or_header, (cells, cells[-1:] + cells[:-1]))):
            if _has_name_header(cells):
                return False
            if len(cells) > 1 and cells[-1].casefold() in _LABEL_HEADERS:
                return True
        else:
            cells = cells[0].split() if len(cells) == 1 else cells
            if _parse_value(cells[0]) is None or _parse_value(cells[-1]) is not None:
                return False
            has_patterns = True
    return has_patterns


def _move_last_cell_first(cells: list[str]) -> list[str]:
    if len(cells) > 1:
        return [cells[-1], *cells[:-1]]
    *others, last = cells[0].split()
    return [" ".join([last, *others])]


def _check_header(header: list[str], column_count: int, width: int) -> None:
    # R omits the header of the name column, and a bit string has a single header.
    if len(header) > 2 and len(header) not in (column_count, width):
        raise InputError(
            f"the header has {len(header)} columns, but the lines have {column_count}."
        )
    for name in header[1:]:
        if name.casefold() in _LABEL_HEADERS:
            raise InputError(
                f"column {name!r} would count as data. Keep one column of names, first or last."
            )


def _parse_row(line: int, cells: list[str], first_value_column: int, binary: bool) -> _PatternRow:
    first_cell, *others = cells[0].split() if len(cells) == 1 else cells
    is_name = first_value_column == 1 or not _is_valid(_parse_pattern_value(first_cell), binary)
    if len(others) == 1 and _BIT_STRING.fullmatch(others[0]) and is_name:
        return _PatternRow(line, first_cell, _parse_bit_string(others[0]))
    return _PatternRow(line, first_cell, _parse_cells(others, line, first_value_column, binary))


def _parse_first_cell(row: _PatternRow, binary: bool) -> Any:
    if not len(row.values) and _BIT_STRING.fullmatch(row.first_cell):
        return _parse_bit_string(row.first_cell)
    return _parse_cells([row.first_cell], row.line, 1, binary)


def _parse_bit_string(cell: str) -> Any:
    return np.frombuffer(cell.encode(), np.uint8) == ord("1")


def _parse_cells(cells: list[str], line: int, first_column: int, binary: bool) -> Any:
    values = np.fromiter(map(_parse_pattern_value, cells), float, len(cells))
    if not (is_valid := _is_valid(values, binary)).all():
        index = int(is_valid.argmin())
        raise _make_value_error(line, first_column + index, cells[index], binary)
    return values.astype(bool) if binary else values


def _has_name_header(header: list[str]) -> bool:
    return len(header) > 1 and header[0].casefold() in _NAME_HEADERS


def _is_title_or_header(cells: list[str]) -> bool:
    """Return False for a pattern, including an invalid one, which must raise an error."""
    if len(cells) == 1:
        words = cells[0].split()
        is_mostly_bits = 2 * sum(map(cells[0].count, "01")) >= len("".join(words))
        number_count = sum(_parse_value(word) is not None for word in words)
        return not is_mostly_bits and number_count < min(2, len(words))
    values = [_parse_value(cell) for cell in cells]
    numbers = values[1:] if values[0] is None else values
    is_range = numbers in (list(range(len(numbers))), list(range(1, len(numbers) + 1)))
    if is_range and (max(len(numbers), numbers[-1] or 0) > 2 or not cells[0]):  # as pandas writes
        return True
    return all(value is None for value in values)


@lru_cache(maxsize=1024)
def _parse_value(cell: str) -> float | None:
    """Return the number in `cell`, NaN for a missing-value marker, and None for other text."""
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return _KEYWORD_VALUES.get(cell.casefold())


@lru_cache(maxsize=1024)
def _parse_pattern_value(cell: str) -> float:
    """Return NaN for text, and for several digits, such as 01, which may be a bit string."""
    value = None if len(cell) > 1 and cell.isdigit() else _parse_value(cell)
    return np.nan if value is None else value


def _make_value_error(line: int, column: int, cell: str, binary: bool) -> InputError:
    value = _parse_value(cell)
    may_be_name = column == 1 and cell and not np.isnan(value or 0)
    hint = " If this column holds names, give it the header 'name'." if may_be_name else ""
    if not binary and value is not None and np.isfinite(value):
        hint += f" {SCALING_ADVICE}"
    elif value is not None and 0 < value < 1:
        hint += " For values between 0 and 1, use --model fuzzy-art."
    return InputError(
        f"line {line}, column {column}: patterns may hold only "
        f"{'0 and 1' if binary else 'numbers in [0, 1]'}, not "
        f"{repr(cell) if cell else 'an empty cell'}.{hint}"
    )

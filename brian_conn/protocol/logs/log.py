"""`Log`: the rows of an event log or a trial table, as arrays."""

import base64
import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ... import limits, validation
from ...errors import InputError, warn
from ...io.columns import (
    NUMBERED_COLUMNS,
    Table,
    convert_plain_integers,
    get_natural_key,
    has_natural_order,
    normalize_column_name,
)

MISSING_LABEL = -1
#: Onsets restart with each label of these columns.
RUN_COLUMNS = ("session", "task", "run")
#: The type of a row whose cell is empty.
MISSING_TYPE = "n/a"
_DEFAULT_LABELS = {"group": "Group 1", "phase": "Phase 1"}
_LABEL_DTYPE, _NUMBER_DTYPE = np.dtype("<i4"), np.dtype("<f8")
_MAX_LISTED_TYPES = 100
_SUBJECT_ALIAS = re.compile(
    r"(participant|subject|subj|sub|animal|rat|mouse)[ .-]?(id|nr|no|num|number)?"
)


@dataclass(frozen=True)
class RowLocator:
    """Names the source of a table's rows in an error. It is not stored with a result."""

    source: str = "log"
    row_term: str = "row"
    #: For each row, its index label or line, and its file if it came from `read_events`.
    labels: Any = None
    files: Any = None

    @staticmethod
    def from_table(table: Table) -> RowLocator:
        frame = table.frame
        if table.row_term != "line" and {"file", "line"} <= set(frame.columns):
            return RowLocator(table.source, "line", frame["line"].array, frame["file"].array)
        return RowLocator(table.source, table.row_term, frame.index)

    def select_rows(self, rows: np.ndarray) -> RowLocator:
        files = None if self.files is None else self.files[rows]
        return replace(self, labels=self.labels[rows], files=files)

    def format_row(self, row: int) -> str:
        source = self.source if self.files is None else self.files[row]
        return f"{source}: {self.row_term} {row if self.labels is None else self.labels[row]}"


@dataclass(frozen=True)
class Log:
    """A column that has `labels` holds indices into them, or `MISSING_LABEL`; others are floats."""

    columns: Mapping[str, np.ndarray]
    labels: Mapping[str, tuple[Any, ...]]
    #: The notation for each label of the column "type", or None if each names a stimulus.
    notations: tuple[str, ...] | None
    locator: RowLocator = field(default_factory=RowLocator)
    #: The `RUN_COLUMNS` whose labels have no order, so that each subject's rows give it.
    unordered: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.columns["type"])

    def get_codes(self, name: str) -> np.ndarray:
        """Return a column of labels, which is all 0 if the log lacks it."""
        return (
            self.columns[name].astype(np.int64)
            if name in self.columns
            else np.zeros(len(self), int)
        )

    def get_labels(self, name: str) -> tuple[Any, ...]:
        return self.labels.get(name, (_DEFAULT_LABELS.get(name),))

    def number_subjects(self) -> np.ndarray:
        """Return each row's index in the flattened (group, subject)."""
        first_indices = self.get_codes("group") * len(self.get_labels("subject"))
        return np.asarray(first_indices + self.get_codes("subject"))

    def get_run_labels(self) -> dict[str, tuple[Any, ...]]:
        """Return the labels of the `RUN_COLUMNS` that a result shows."""
        labels = {name: self.labels[name] for name in RUN_COLUMNS if name in self.labels}
        return {name: v for name, v in labels.items() if name != "task" or len(v) > 1}

    def get_type(self, row: int) -> str:
        return str(self.labels["type"][self.columns["type"][row]])

    def find_first_row(self, type_index: int) -> int:
        return int((self.columns["type"] == type_index).argmax())

    def make_row_error(self, row: int, message: object) -> InputError:
        return InputError(f"{self.locator.format_row(row)}: {message}")

    def require_rows(self, is_valid: np.ndarray, message: str, values: Any = None) -> None:
        """Raise InputError for the first invalid row. `message` may have {type} and {value}."""
        if not is_valid.all():
            row = int(is_valid.argmin())
            value = None if values is None else values[row]
            raise self.make_row_error(row, message.format(type=self.get_type(row), value=value))

    def check_intensities(self, has_us: Sequence[bool]) -> None:
        """`has_us` has a flag for each type."""
        if (values := self.columns.get("intensity")) is not None:
            self.require_rows(
                ~(values < 0), "{type!r} has a negative intensity, {value:g}.", values
            )
            self.require_rows(
                np.array(has_us)[self.columns["type"]] | (values != 0),
                "the cue {type!r} has the intensity 0. Write n/a where the column does not apply.",
            )

    def serialize(self) -> dict[str, Any]:
        """Columns are base64, because a million numbers take seconds to write as JSON."""
        return {
            "columns": {k: base64.b64encode(v.tobytes()).decode() for k, v in self.columns.items()},
            "labels": {name: list(labels) for name, labels in self.labels.items()},
            "unordered": list(self.unordered),
            **({} if self.notations is None else {"notations": list(self.notations)}),
        }

    @staticmethod
    def deserialize(data: Mapping[str, Any]) -> Log:
        try:
            labels = {name: tuple(values) for name, values in data["labels"].items()}
            columns = {
                name: np.frombuffer(
                    base64.b64decode(text), _LABEL_DTYPE if name in labels else _NUMBER_DTYPE
                )
                for name, text in data["columns"].items()
            }
            is_valid = all(len(column) == len(columns["type"]) for column in columns.values())
            is_valid &= all(int(columns[name].max()) < len(labels[name]) for name in labels)
        except AttributeError, LookupError, TypeError, ValueError:
            is_valid = False
        if not is_valid:
            raise InputError("The protocol's log is not one that Protocol.to_dict wrote.")
        notations = tuple(data["notations"]) if "notations" in data else None
        return Log(columns, labels, notations, unordered=tuple(data.get("unordered", ())))


def build_log(
    table: Table,
    type_column: str,
    stimuli: Any,
    label_columns: Sequence[str],
    number_columns: Sequence[str],
    ignored_columns: Mapping[str, str],
    nullable_columns: Collection[str] = (),
) -> Log:
    """Read the columns that `table` has, from the rows that `stimuli` does not ignore.

    Each of `ignored_columns` that it has gives a warning, which ends with that column's advice.
    """
    limits.require_at_most(limits.MAX_LOG_ROWS, len(table.frame), f"rows in {table.source}")
    if not len(table.frame):
        raise InputError(f"{table.source}: the table has no rows.")
    _check_subject_column(table)
    for name in filter(table.__contains__, ignored_columns):
        warn(f"{table.source}: the column {name!r} has no effect. {ignored_columns[name]}")
    locator = RowLocator.from_table(table)
    codes, types = _encode_labels(table, type_column)
    types = tuple(map(str, types))
    if (codes == MISSING_LABEL).any():
        codes, types = np.where(codes == MISSING_LABEL, len(types), codes), (*types, MISSING_TYPE)
    log = Log({"type": codes}, {"type": types}, None, locator)
    notations = None
    if stimuli is None:
        log.require_rows(
            codes < len(types) - (types[-1] == MISSING_TYPE),
            f"column {type_column!r} is empty. To ignore such rows, map 'n/a' to None in stimuli.",
        )
    else:
        mapped = _map_types(log, stimuli, type_column)
        is_used = np.array([notation is not None for notation in mapped])
        if not is_used.any():
            raise InputError("stimuli maps every type of the table to None.")
        if not is_used.all():
            _require_used_subjects(table, log, is_used[codes])
            rows = np.flatnonzero(is_used[codes])
            table, locator = replace(table, frame=table.frame.iloc[rows]), locator.select_rows(rows)
            codes = (is_used.cumsum() - 1)[codes[rows]]
        types = tuple(name for name, is_kept in zip(types, is_used, strict=True) if is_kept)
        notations = tuple(notation for notation in mapped if notation is not None)

    columns, labels = {"type": codes.astype(_LABEL_DTYPE)}, {"type": types}
    log = Log(columns, labels, notations, locator)
    unordered = []
    for name in filter(table.__contains__, label_columns):
        codes, values = _encode_labels(table, name)
        if not values:
            continue
        if name not in nullable_columns:
            log.require_rows(codes != MISSING_LABEL, f"column {name!r} is empty.")
        check_labels(log, name, codes, values)
        columns[name] = codes.astype(_LABEL_DTYPE)
        if (
            name in RUN_COLUMNS
            and not _is_ordered(table.get_column(name))
            and not has_natural_order(list(map(str, values)))
        ):
            unordered.append(name)
        if name in NUMBERED_COLUMNS and table.row_term == "line":
            values = tuple(convert_plain_integers(values))
        is_text = name not in ("subject", *NUMBERED_COLUMNS)
        labels[name] = tuple(map(str, values)) if is_text else values
    located = _LocatedTable(table.frame, table.source, table.row_term, locator)
    for name in filter(table.__contains__, number_columns):
        parse = located.parse_flags if name == "probe" else located.parse_numbers
        columns[name] = parse(name, allow_missing=True).astype(_NUMBER_DTYPE)
    return replace(log, unordered=tuple(unordered))


def locate_rows(table: Table) -> Table:
    """Return a table whose errors name the file and the line of a row from `read_events`."""
    return _LocatedTable(table.frame, table.source, table.row_term, RowLocator.from_table(table))


def check_labels(log: Log, name: str, codes: np.ndarray, labels: Sequence[Any]) -> None:
    """Reject invisible characters, and two labels that look like spellings of one."""
    first_labels: dict[tuple[Any, ...], Any] = {}
    for index, label in enumerate(labels if isinstance(labels[0], str) else ()):
        text = unicodedata.normalize("NFKC", label).rstrip(".")
        key = tuple(get_natural_key(text.casefold() if len(text) > 1 else text))
        if not label.isprintable():
            message = f"column {name!r} needs one line of visible text, not {label!r}."
        elif (other := first_labels.setdefault(key, label)) != label:
            message = f"column {name!r} has both {other!r} and {label!r}. Spell them alike."
        else:
            continue
        raise log.make_row_error(int((codes == index).argmax()), message)


@dataclass(frozen=True)
class _LocatedTable(Table):
    locator: RowLocator = field(default_factory=RowLocator)

    def make_row_error(self, row_index: int | np.integer, message: object) -> InputError:
        return InputError(f"{self.locator.format_row(int(row_index))}: {message}")


def _check_subject_column(table: Table) -> None:
    """Reject subjects under another column name, whose trials would form one sequence."""
    if "subject" in table:
        return
    for index, name in enumerate(table.header):
        is_alias = _SUBJECT_ALIAS.fullmatch(normalize_column_name(name))
        if is_alias and table.frame.iloc[:, index].nunique() > 1:
            raise InputError(
                f"{table.source}: there is a column {name!r} but no column 'subject', so all rows "
                f"would be one subject's. Rename it to 'subject' (--column {name}=subject on the "
                "command line), or to any other name if it does not identify subjects."
            )


def _require_used_subjects(table: Table, log: Log, is_used: np.ndarray) -> None:
    """Reject a subject or a group that would be missing from the result."""
    names = [name for name in ("group", "subject") if name in table]
    columns = {name: _encode_labels(table, name) for name in names}
    columns = {name: column for name, column in columns.items() if column[1]}
    keys, is_labelled = np.zeros(len(log), dtype=np.int64), np.ones(len(log), dtype=bool)
    for codes, labels in columns.values():
        keys = keys * len(labels) + codes
        is_labelled &= codes != MISSING_LABEL
    for row in np.flatnonzero(is_labelled & ~np.isin(keys, keys[is_used]))[:1].tolist():
        owner = ", ".join(f"{k} {labels[codes[row]]!r}" for k, (codes, labels) in columns.items())
        raise log.make_row_error(
            row,
            f"{owner} has no trial, because stimuli maps all its types, such as "
            f"{log.get_type(row)!r}, to None. Map one to notation, or remove its rows.",
        )


def _map_types(log: Log, stimuli: Any, type_column: str) -> list[str | None]:
    if not isinstance(stimuli, Mapping):
        raise InputError(f"stimuli must map each {type_column} to notation, but got {stimuli!r}.")
    mapping, types = {str(key): value for key, value in stimuli.items()}, log.labels["type"]
    if unlisted := [name for name in types if name not in mapping]:
        raise log.make_row_error(
            log.find_first_row(types.index(unlisted[0])),
            f"stimuli lacks the {type_column} {', '.join(map(repr, unlisted[:_MAX_LISTED_TYPES]))}"
            f"{', ...' * (len(unlisted) > _MAX_LISTED_TYPES)}. Map each to notation such as 'A', "
            "'A+' or '+', or to None to ignore it.",
        )
    return [
        None
        if mapping[name] is None
        else validation.validate_text(mapping[name], f"stimuli[{name!r}]")
        for name in types
    ]


def _encode_labels(table: Table, name: str) -> tuple[np.ndarray, tuple[Any, ...]]:
    """Return a code for each row, and the labels: integers if all are, and otherwise text.

    Labels are in the order of an ordered categorical, else of their numbers if they differ only in
    those, else of their first rows.
    """
    column = table.get_column(name)
    is_categorical, is_ordered = column.dtype == "category", _is_ordered(column)
    codes, values = pd.factorize(
        column.array if is_categorical else np.asarray(column.array), sort=is_ordered
    )
    cells = [_convert_label(value) for value in values.tolist()]
    if not all(isinstance(cell, int | None) for cell in cells):
        cells = [cell if cell is None else str(cell) for cell in cells]
    labels = [cell for cell in dict.fromkeys(cells) if cell is not None]
    if not is_ordered and has_natural_order(list(map(str, labels))):
        labels.sort(key=lambda label: get_natural_key(str(label)))
    indices: dict[object, int] = {label: index for index, label in enumerate(labels)}
    cell_indices = [indices.get(cell, MISSING_LABEL) for cell in cells]
    recoded: np.ndarray = np.array([*cell_indices, MISSING_LABEL])
    return np.asarray(recoded[codes]), tuple(labels)


def _is_ordered(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype) and bool(column.dtype.ordered)


def _convert_label(value: Any) -> str | int | None:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return int(value) if abs(value) < 2**63 and value == int(value) else f"{value:.15g}"
    text = str(value).strip()
    return None if text.casefold() in ("", MISSING_TYPE) else text

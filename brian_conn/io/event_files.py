"""`read_events`: BIDS event files, or any CSV or TSV event logs, as one table."""

import glob
import io
import os
import re
from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..errors import InputError, make_unknown_name_error, prefix_errors
from .columns import (
    MISSING_VALUES,
    NUMBERED_COLUMNS,
    Table,
    convert_plain_integers,
    get_natural_key,
    has_natural_order,
    normalize_column_name,
)
from .read_errors import convert_read_errors
from .tables import read_table

#: The column for each entity of a BIDS file name.
_ENTITY_COLUMNS = {"sub": "subject", "ses": "session", "task": "task", "run": "run"}
_ENTITY = re.compile(r"(?:^|_)(sub|ses|task|run)-([^_.]+)")
_REQUIRED_COLUMNS = ("onset", "duration", "trial_type")
_TEXT_COLUMNS = ("trial_type", "group", "phase", *_ENTITY_COLUMNS.values())
_NUMBER_COLUMNS = ("onset", "duration")
_COLUMN_NAMES = {
    normalize_column_name(name): name
    for name in (*_TEXT_COLUMNS, *_NUMBER_COLUMNS, "trial", "intensity", "probe")
}
_EXCLUDED_DIRECTORIES = {"derivatives", "sourcedata", "code", "stimuli"}
_PLAIN_HEADER = re.compile(r"\w+(?:([\t,])\w+)(?:\1\w+)*")


class _EventFile(NamedTuple):
    path: str
    #: The labels in the file's name, by column.
    entities: dict[str, str]


def read_events(
    source: Any,
    task: str | Sequence[str] | None = None,
    *,
    sessions: Sequence[str] | None = None,
    columns: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """Read event files into one table.

    Parameters
    ----------
    source : path, glob or list of paths
        CSV or TSV files with the columns ``onset``, ``duration`` and ``trial_type``. A directory
        gives the ``*_events.tsv`` files below it or, if there are none, its CSV and TSV files.
    task : str or list of str, optional
        The BIDS task to read, or several in the order in which they took place. It is required if
        the file names have more than one.
    sessions : list of str, optional
        The BIDS sessions to read, in order. It is required if their labels are not numbered.
    columns : dict, optional
        A new name for columns of the files, such as ``{"condition": "trial_type"}``.

    Returns
    -------
    DataFrame
        All columns of the files; ``subject``, ``session``, ``task`` and ``run``, where the file
        names have them; and the ``file`` and ``line`` of each row. Labels are text, but sessions
        and runs are integers if all are written without leading zeros. If several files name no
        subject, each is a subject with the name of its file.
    """
    return _convert_categoricals(read_categorical_events(source, task, sessions, columns))


def read_categorical_events(
    source: Any, task: Any = None, sessions: Any = None, columns: Mapping[str, str] | None = None
) -> pd.DataFrame:
    """`read_events`, but text may be categorical, which is faster to build and to encode."""
    files = _select_files(source, task, sessions)
    renamed = {normalize_column_name(old): new for old, new in (columns or {}).items()}
    names = _COLUMN_NAMES | renamed
    texts = []
    for file in files:
        with prefix_errors(file.path), convert_read_errors(), open(file.path, "rb", 0) as stream:
            text = stream.read().decode("utf-8-sig")
        texts.append(text.replace("\r\n", "\n").partition("\n"))
    frames = []
    for header, group in groupby(range(len(files)), lambda index: texts[index][0]):
        indices = list(group)
        frame = _parse_plain_files(header, [texts[k][2] for k in indices], indices, names)
        if frame is None:
            frames += [_read_irregular_file(files[k].path, k, names) for k in indices]
        else:
            frames.append(frame)
    if len(frames) > 1:  # categoricals with different categories would become objects
        frames = list(map(_convert_categoricals, frames))
    events = pd.concat(frames, ignore_index=True)
    file_indices, lines = events.pop("file").to_numpy(), events.pop("line")
    if (
        len(files) > 1
        and "subject" not in events
        and not any("subject" in f.entities for f in files)
    ):
        for file in files:
            if not file.entities.keys() & {"session", "run"}:
                file.entities["subject"] = Path(file.path).stem.removesuffix("_events")
    _require_distinct_entities(files, events)
    for name in reversed(_ENTITY_COLUMNS.values()):
        labels = [file.entities.get(name) for file in files]
        if any(labels):
            column = _build_text_column(labels, file_indices)
            if name in events:
                column = events.pop(name).astype("str").fillna(pd.Series(column, dtype="str"))
            events.insert(0, name, column)
    for name, order in (("task", task), ("session", sessions)):
        if isinstance(order, list | tuple) and len(order) > 1:
            categories = list(dict.fromkeys([*map(str, order), *events[name].dropna().unique()]))
            events[name] = pd.Categorical(events[name], categories, ordered=True)
    convert_numbered_columns(events)
    events["file"] = pd.Categorical.from_codes(file_indices, [file.path for file in files])
    events["line"] = lines
    return events


def convert_numbered_columns(events: pd.DataFrame) -> None:
    """Convert the text of `NUMBERED_COLUMNS`, in place, where all of it is plain integers."""
    for name in events:
        if normalize_column_name(str(name)) in NUMBERED_COLUMNS:
            column = events[name]
            codes, labels = pd.factorize(column, use_na_sentinel=False)
            if (numbers := convert_plain_integers(labels)) is labels:
                continue
            if column.dtype == "category" and column.cat.ordered:
                events[name] = column.cat.rename_categories(dict(zip(labels, numbers, strict=True)))
            else:
                events[name] = np.array(numbers)[codes]


def _convert_categoricals(events: pd.DataFrame) -> pd.DataFrame:
    """Convert the unordered categoricals to text, which a user can edit."""
    names = [
        name
        for name, dtype in events.dtypes.items()
        if dtype == "category" and not dtype.ordered and name != "file"
    ]
    return events.astype(dict.fromkeys(names, "str"))


def _select_files(source: Any, task: Any, sessions: Any) -> list[_EventFile]:
    is_list = isinstance(source, list | tuple)
    paths = [path for item in (source if is_list else [source]) for path in _list_paths(item)]
    if not paths:
        raise InputError("The list of event files is empty.")
    files = [
        _EventFile(
            path, {_ENTITY_COLUMNS[k]: v for k, v in _ENTITY.findall(os.path.basename(path))}
        )
        for path in dict.fromkeys(paths)
    ]
    for name, argument, selection in (("task", "task", task), ("session", "sessions", sessions)):
        labels = list(dict.fromkeys(f.entities[name] for f in files if name in f.entities))
        if selection is None:
            is_ordered = (
                len(labels) < 2 or is_list or (name != "task" and has_natural_order(labels))
            )
            if not is_ordered:
                raise InputError(
                    f"{source}: the files have the {name}s {', '.join(labels)}. Pass {argument}= "
                    "with those to read, in the order in which they took place."
                )
            continue
        selection = selection if isinstance(selection, list | tuple) else [selection]
        selection = list(map(str, selection))
        if not selection:
            raise InputError(f"{argument} must name at least one {name}.")
        for label in (label for label in selection if label not in labels):
            raise make_unknown_name_error(f"{name} in the file names", label, labels)
        files = [file for label in selection for file in files if file.entities.get(name) == label]
    return files


def _list_paths(source: Any) -> list[str]:
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"Event files must be a path, a glob or a list of paths, but got {source!r}."
        )
    path = os.path.expanduser(source)
    if os.path.isfile(path):
        return [path]
    if os.path.isdir(path):
        paths = []
        for directory, subdirectories, names in os.walk(path):
            subdirectories[:] = [
                name
                for name in subdirectories
                if name not in _EXCLUDED_DIRECTORIES and name[0] != "."
            ]
            paths += [
                os.path.join(directory, n)
                for n in names
                if n.endswith("_events.tsv") and n[0] != "."
            ]
        paths = paths or glob.glob(os.path.join(glob.escape(path), "*.[ctCT][sS][vV]"))
    elif os.path.lexists(path) or glob.escape(path) == path:
        return [path]
    else:
        paths = glob.glob(path, recursive=True)
    if not paths:
        raise InputError(f"{source}: no event files were found.")
    return sorted(paths, key=get_natural_key)


def _require_distinct_entities(files: Sequence[_EventFile], events: pd.DataFrame) -> None:
    """Two files of one run would be merged, unless their columns tell them apart."""
    if any(name in events for name in _ENTITY_COLUMNS.values()):
        return
    first_files: dict[frozenset[tuple[str, str]], _EventFile] = {}
    for file in files:
        if (other := first_files.setdefault(frozenset(file.entities.items()), file)) is not file:
            raise InputError(
                f"{other.path} and {file.path} have the same subject, session, task and run. "
                "Select one of them with a glob or a list of paths."
            )


def _parse_plain_files(
    header: str, bodies: Sequence[str], file_indices: Sequence[int], names: Mapping[str, str]
) -> pd.DataFrame | None:
    """Parse files with one header in one call. Return None unless every row is regular."""
    if not (match := _PLAIN_HEADER.fullmatch(header)):
        return None
    delimiter = match[1]
    columns = [names.get(normalize_column_name(name), name) for name in header.split(delimiter)]
    bodies = [body.rstrip("\n") for body in bodies]
    row_counts = np.array([body.count("\n") + 1 for body in bodies])
    text = "\n".join([*bodies, ""]).encode()
    characters = np.frombuffer(text, np.uint8)
    separators = characters.compress((characters == ord(delimiter)) | (characters == ord("\n")))
    is_regular = (
        len(separators) == row_counts.sum() * len(columns)
        and (separators[len(columns) - 1 :: len(columns)] == ord("\n")).all()
        and len(set(map(normalize_column_name, columns))) == len(columns)
        and set(_REQUIRED_COLUMNS) <= set(columns)
        and not {"file", "line"} & set(columns)
        and not any(part in text for part in (b'"', b"'", b"\0", b"\r"))
    )
    if not is_regular:
        return None
    frame = pd.read_csv(
        io.BytesIO(text),
        sep=delimiter,
        names=columns,
        dtype={name: object for name in columns if name not in _NUMBER_COLUMNS},
        na_values=dict.fromkeys(_NUMBER_COLUMNS, ("n/a", "")),
        keep_default_na=False,
        skip_blank_lines=False,
        low_memory=False,
    )
    for name in _NUMBER_COLUMNS:
        if frame[name].dtype.kind not in "if" or np.isinf(frame[name].to_numpy()).any():
            return None
    frame = _convert_columns(frame, delimiter)
    if frame["trial_type"].isna().any() and frame.isna().all(axis=1).any():
        return None
    frame["file"] = np.repeat(file_indices, row_counts)
    first_rows = np.repeat(row_counts.cumsum() - row_counts, row_counts)
    frame["line"] = np.arange(len(frame)) - first_rows + 2
    return frame


def _read_irregular_file(path: str, file_index: int, names: Mapping[str, str]) -> pd.DataFrame:
    frame = read_table(path, [old for old, new in names.items() if new == "onset"])
    frame.columns = [names.get(normalize_column_name(name), name) for name in frame.columns]
    # The columns `file` and `line` of a table that `read_events` returned keep no meaning here.
    frame = frame.rename(columns={"file": "logged_file", "line": "logged_line"})
    table = Table(frame, path)
    for name in _REQUIRED_COLUMNS:
        table.get_column_index(name)
    numbers = {name: table.parse_numbers(name, allow_missing=True) for name in _NUMBER_COLUMNS}
    frame = _convert_columns(frame.assign(**numbers), table.delimiter)
    return frame.assign(file=file_index, line=frame.index)


def _convert_columns(frame: pd.DataFrame, delimiter: str) -> pd.DataFrame:
    """Convert text cells. A column other than the labels is numeric if all its cells are."""
    columns: dict[str, Any] = {}
    for name, column in frame.items():
        if name in _NUMBER_COLUMNS:
            columns[name] = column.to_numpy(float)
            continue
        codes, cells = pd.factorize(column.to_numpy())
        cells = [cell.strip() for cell in cells]
        # "NA" and "null" can be labels.
        missing = ("", "n/a") if name in _TEXT_COLUMNS else MISSING_VALUES
        texts = [None if cell.casefold() in missing else cell for cell in cells]
        if name not in _TEXT_COLUMNS:
            distinct = pd.DataFrame({"cell": cells}, dtype=object)
            distinct.attrs["delimiter"] = delimiter
            try:
                values = Table(distinct, "").parse_numbers("cell", allow_missing=True)
            except InputError:
                pass
            else:
                columns[name] = (values.astype(int) if all(map(_is_integer, cells)) else values)[
                    codes
                ]
                continue
        columns[name] = _build_text_column(texts, codes)
    return pd.DataFrame(columns, index=frame.index, copy=False)


def _build_text_column(labels: Sequence[str | None], indices: np.ndarray) -> Any:
    codes, categories = pd.factorize(np.array(labels, dtype=object))
    return pd.Categorical.from_codes(
        codes[indices], pd.Index(categories, dtype="str"), validate=False
    )


def _is_integer(cell: str) -> bool:
    return cell.isdecimal() and len(cell) < 16

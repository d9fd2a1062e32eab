"""Design tables: one row for each group and one column for each phase."""

import re
import tomllib
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..errors import InputError, prefix_errors
from ..io.columns import Table
from .durations import TIME_PATTERN, is_sequence
from .notation import parse_notation
from .outcomes import parse_outcomes
from .settings import CUE_SETTINGS, DEFAULTS, JITTERED, UNRESERVED_SETTINGS

_REMARK_HEADER = re.compile(
    r"(?i)(?:(.+)[ _])?(?:note|comment|remark|description|annotation|explanation)(?:s|\(s\))?"
    r"[ _]?\d*:?"
)
_COVARIATE_HEADER = re.compile(r"(?i)blood.*|rh|.*(geno|pheno)type|sex|strain|marker|grade")
_PROTOCOL_OPTIONS = ("subjects", "seed", "us", "time_unit")
_DASHED_RANGE = re.compile(r"[\ds] *[-\u2013] *\d")
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
# Each would be valid notation: NA is a compound of N and A, as is any word, and #REF! a probe.
_NON_TRIAL_TEXT = re.compile(
    r"(?i:n/?a|nan|null|none|true|false|#n/a|#name\?|#(ref|value|num|null)!)"
    r"|(?=.*[a-z]{2})[A-Za-z ]+"
)
# Syntax that only trials have: an operator, or a sign after a cue or a count.
_TRIAL_SYNTAX = re.compile(r"[#!>(]|\w\s*[-+\u2010-\u2015\u2212]")
# Without a count, these are more likely a genotype or a marker: Cre+, KO -/-.
_GENOTYPE = re.compile(r"(?=.*([a-z]{2}|[-+]\s*/\s*[-+]))[^\d#!>(]*")
_DASHES_ONLY = re.compile(r"[-\u2010-\u2015\u2212\ufe63\uff0d ]+")
_MISSING_VALUE = re.compile(r"(?i)n/?a|nan|null|none|no|[-\u2013\u2014]")


def convert_to_table(groups: Any) -> Table | None:
    """Return `groups` as a table if it is a DataFrame or a dict with a ``Group`` column."""
    if hasattr(groups, "columns") and hasattr(groups, "reset_index"):
        if not any(map(_is_group_header, groups.columns)):
            if groups.index.dtype.kind in "iu" and not _is_group_header(groups.index.name):
                raise InputError("A DataFrame needs a column 'Group', or group names as its index.")
            groups = groups.reset_index(names="Group")
    elif not (isinstance(groups, Mapping) and _has_group_column(groups)):
        return None
    import pandas as pd

    def format_cell(value: Any) -> str:
        if not pd.api.types.is_scalar(value):
            raise InputError(f"A design table's cell must be text or a number, not {value!r}.")
        return "" if pd.isna(value) else str(value).strip()

    header = [str(name).strip() for name in groups]
    columns = [list(map(format_cell, values)) for _, values in groups.items()]
    lengths = list(map(len, columns))
    if len(set(lengths)) > 1 or not lengths[0]:
        raise InputError(f"The columns {header} need one value for each group, but have {lengths}.")
    lines = range(2, lengths[0] + 2)  # as in a CSV file, whose header is line 1
    return Table(pd.DataFrame(columns, index=header, columns=lines, dtype=object).T, "design table")


def _is_group_header(name: Any) -> bool:
    return isinstance(name, str) and name.strip().casefold() in ("group", "groups")


def _has_group_column(groups: Mapping[Any, Any]) -> bool:
    """Return whether a key ``Group`` holds group names, not the phases of a group of that name."""
    name = next(filter(_is_group_header, groups), None)
    if name is None or len(groups) < 2 or not is_sequence(groups[name]):
        return False
    cells = list(groups[name])
    if not all(isinstance(cell, str) or hasattr(cell, "__index__") for cell in cells):
        return False
    trials = [cell for cell in cells if isinstance(cell, str) and _is_trial_notation(cell)]
    if any(re.match(r"\s*[\d#!]", cell) for cell in trials):
        return False
    if trials and len(trials) == len(cells):
        raise InputError(
            f"{name!r}: {cells!r} is ambiguous. Pass a DataFrame if these are group names, or "
            f"write counts, as in '1{trials[0]}', if they are the phases of a group."
        )
    for key in (key for key, values in groups.items() if not is_sequence(values)):
        raise InputError(f"Column {key!r} must be a list with one value for each of {cells!r}.")
    return True


def _is_trial_notation(cell: str) -> bool:
    try:
        parse_notation(cell)
    except InputError:
        return False
    return _has_trial_syntax(cell)


def _has_trial_syntax(cell: str) -> bool:
    return bool(_TRIAL_SYNTAX.search(cell)) and not _GENOTYPE.fullmatch(cell)


def parse_design_table(table: Table, us: Any = "US") -> dict[str, Any]:
    """Return the arguments of `Protocol`. A column named after a setting holds that setting.

    A column such as ``Test context`` holds a setting of the phase ``Test``. Remarks are ignored.
    """
    group_column = "group" if "group" in table else "groups"
    group_names = _parse_group_names(table, group_column)
    setting_names = [
        name for name in (*DEFAULTS, *_PROTOCOL_OPTIONS) if _has_setting(table, name, name)
    ]
    settings = {name: _parse_setting(table, name, name) for name in setting_names}
    reserved = {table.header[table.get_column_index(name)] for name in (group_column, *settings)}
    phases = [n for n in table.header if n and n not in reserved and not _is_remark(table, n)]
    phase_settings = _find_phase_settings(table, phases)
    phases = [name for name in phases if name not in phase_settings]
    trials = {phase: _parse_trials(table, phase) for phase in phases}
    _check_phase_columns(table, trials, settings.get("us", [us])[0])
    phase_columns: dict[str, dict[str, list[Any]]] = {p: {"trials": trials[p]} for p in phases}
    for column, (phase, name) in phase_settings.items():
        phase_columns[phase][name] = _parse_setting(table, column, name)

    shared = {
        name: cells[0] for name, cells in settings.items() if cells.count(cells[0]) == len(cells)
    }
    per_group = {name: cells for name, cells in settings.items() if name not in shared}
    with prefix_errors(table.source):
        if not phases:
            raise InputError("there is no column for a phase.")
        for name in per_group.keys() & _PROTOCOL_OPTIONS:
            raise InputError(f"column {name!r} must have the same value for every group.")
    groups = {
        group: {
            " ".join(phase.split()): {
                name: cells[row_index]
                for name, cells in (*per_group.items(), *columns.items())
                if cells[row_index] is not None
            }
            for phase, columns in phase_columns.items()
        }
        for row_index, group in enumerate(group_names)
    }
    return {"groups": groups, **{k: v for k, v in shared.items() if v is not None}}


def _has_setting(table: Table, column: str, name: str) -> bool:
    """A column of trials under a heading such as ``Shuffle`` is a phase."""
    if column not in table:
        return False
    return name not in UNRESERVED_SETTINGS or not any(map(_is_trials, table.get_text(column)))


def _is_trials(cell: str) -> bool:
    return "=" not in cell and (_has_trial_syntax(cell) or bool(re.fullmatch(r"\d+[A-Z]+", cell)))


def _is_remark(table: Table, column: str) -> bool:
    """``Test notes`` annotates the phase ``Test``, whereas ``High note`` is a phase."""
    match = _REMARK_HEADER.fullmatch(column)
    return match is not None and (not match[1] or match[1] in table)


def _find_phase_settings(table: Table, columns: list[str]) -> dict[str, tuple[str, str]]:
    """Map each column that holds a setting of one phase to (phase column, setting name)."""
    matches = {
        table.header[table.get_column_index(f"{phase} {name}")]: (phase, name)
        for phase in columns
        for name in DEFAULTS
        if _has_setting(table, f"{phase} {name}", name)
    }
    return {k: match for k, match in matches.items() if k in columns and match[0] not in matches}


def _parse_group_names(table: Table, column: str) -> list[str]:
    names = [" ".join(cell.split()) for cell in table.get_text(column)]
    row_counts = Counter(names)
    for index, (name, first_cell) in enumerate(zip(names, table.frame.iloc[:, 0], strict=True)):
        if not name:
            raise table.make_row_error(index, "this row has no group. Use one row for each group.")
        if row_counts[name] > 1:
            raise table.make_row_error(index, f"group {name!r} has more than one row.")
        # Only row numbers, as pandas and R write them, may be in an unnamed column.
        if not table.header[0] and not first_cell.isdecimal():
            raise table.make_row_error(index, f"{first_cell!r} is in a column that has no name.")
    return names


def _parse_trials(table: Table, phase: str) -> list[str]:
    cells = table.get_text(phase)
    for index, cell in enumerate(cells):
        if TIME_PATTERN.fullmatch(cell.replace(",", ".")):
            raise table.make_row_error(
                index,
                f"{cell!r} in column {phase!r} is a time, not trials. Name the column after one "
                f"of the settings: {', '.join(DEFAULTS)}.",
            )
        if _DASHES_ONLY.fullmatch(cell):
            raise table.make_row_error(
                index,
                f"the dash in column {phase!r} could mean no trials (leave the cell empty) or one "
                "empty trial (write 1-).",
            )
        if _NON_TRIAL_TEXT.fullmatch(cell):
            raise table.make_row_error(
                index,
                f"{cell!r} in column {phase!r} would be read as cues, one for each letter. Leave "
                "the cell empty if the group skips the phase; if these are cues, give them a count "
                "and a sign, as in 1AB-.",
            )
    return cells


def _check_phase_columns(table: Table, trials: Mapping[str, list[str]], us: Any) -> None:
    """F, WT, +/- and 10mg are valid notation, so a phase needs one cell that can only be trials.

    That is a cell with trial syntax or, as in 10A, with a count and stimuli of other phases.
    """

    def is_count_of_known_stimuli(cell: str) -> bool:
        letters = set(filter(str.isalpha, cell))
        return cell[:1].isdigit() and bool(letters) and letters <= known_stimuli

    def has_trials(phase: str) -> bool:
        cells = trials[phase]
        if _COVARIATE_HEADER.fullmatch(phase):  # blood group A+ is also a valid trial
            cells = [cell for cell in cells if re.match(r"[\d#!]", cell)]
        return any(map(_has_trial_syntax, cells))

    confirmed = list(filter(has_trials, trials))
    text = " ".join(cell for phase in confirmed for cell in trials[phase])
    outcomes = () if us is None else parse_outcomes(us)
    known_stimuli = {*outcomes, *filter(str.isalpha, re.sub(r"\([^()]{2,}\)", "", text))}
    for phase, cells in trials.items():
        if phase not in confirmed and any(cells) and not any(map(is_count_of_known_stimuli, cells)):
            cell = next(filter(None, cells))
            raise table.make_row_error(
                cells.index(cell),
                f"column {phase!r} may not be a phase, but {cell!r} would be read as trials. If it "
                "is one, write a count and a sign, as in 10A- or 1+, or a probe, as in #A. If not, "
                "remove the column or name it 'notes'.",
            )


def _parse_setting(table: Table, column: str, name: str) -> list[Any]:
    """Return the value of the setting `name` for each group, with None for an empty cell."""
    cells = table.get_text(column)
    if name in ("context", "us", "time_unit"):
        for index, cell in enumerate(cells):
            if _MISSING_VALUE.fullmatch(cell):
                message = f"{cell!r} would be a name. For no {name}, leave it empty."
                raise table.make_row_error(index, message)
            if name == "us" and cell[:1].isdigit():
                message = f"column {column!r} names the outcome; use us_intensity or us_duration."
                raise table.make_row_error(index, message)
        if name == "us":
            return [tuple(cell.split("/")) if "/" in cell else cell or None for cell in cells]
        return [cell or None for cell in cells]
    if name in CUE_SETTINGS:
        return [_parse_cue_entries(table, column, name, *item) for item in enumerate(cells)]
    if name in ("configural", "shuffle"):
        return [_BOOLEANS.get(cell.casefold(), cell or None) for cell in cells]
    if name in JITTERED and not any(re.search(r"(?i)\sto\s", cell) for cell in cells):
        return _parse_quantities(table, column)  # here a comma is a decimal mark
    return (_parse_ranges if name in ("iti", "window", *JITTERED) else _parse_quantities)(
        table, column
    )


def _parse_cue_entries(table: Table, column: str, name: str, row_index: int, cell: str) -> Any:
    """Parse the content of a TOML inline table, such as ``A = 0.5, B = 2``."""
    try:
        return tomllib.loads(f"cell = {cell if cell[:1] == '{' else f'{{{cell}}}'}")["cell"] or None
    except tomllib.TOMLDecodeError:
        example = "A = 0.5, B = 2" if name == "intensity" else "A = {f1 = 1}, B = {f1 = 0.5}"
        message = f"column {column!r} needs entries such as {example!r}, but has {cell!r}."
        raise table.make_row_error(row_index, message) from None


def _parse_ranges(table: Table, column: str) -> list[Any]:
    """Parse a cell such as ``10 to 30`` as a pair. A spreadsheet would convert 10-30 to a date."""
    ranges = [re.split(r"(?i)\s+to\s+", cell, maxsplit=1) for cell in table.get_text(column)]
    for index, bounds in enumerate(ranges):
        if table.delimiter == "," and len(bounds) == 1 and "," in bounds[0]:
            raise table.make_row_error(
                index,
                f"{bounds[0]!r} in {column!r} could be a range or a decimal: write 10 to 30, or "
                "10.3.",
            )
        if _DASHED_RANGE.search(bounds[0]) or bounds[0][-1:].isalpha() != bounds[-1][-1:].isalpha():
            message = f"write a range in {column!r} as in 10 to 30, or with a unit on both ends."
            raise table.make_row_error(index, message)
    frame = table.frame.iloc[:, :0].copy()
    frame[column] = ranges
    values = iter(_parse_quantities(replace(table, frame=frame.explode(column)), column))
    return [(next(values), next(values)) if len(bounds) > 1 else next(values) for bounds in ranges]


def _parse_quantities(table: Table, column: str) -> list[Any]:
    cells = table.get_text(column)
    if all(cell[-1:].isalpha() or not cell for cell in cells):  # times with units, such as 30 s
        decimal_mark = "," if table.delimiter == ";" else "."
        return [cell.replace(decimal_mark, ".") or None for cell in cells]
    numbers = zip(cells, table.parse_numbers(column, allow_missing=True).tolist(), strict=True)
    return [(int(n) if n.is_integer() else n) if cell else None for cell, n in numbers]

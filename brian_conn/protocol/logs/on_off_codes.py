"""`convert_codes`: a log of on and off codes as a table of events."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ... import validation
from ...errors import InputError
from ...io.event_files import convert_numbered_columns
from ...io.tables import convert_to_table
from .log import RUN_COLUMNS


def convert_codes(
    log: Any, codes: Mapping[str, Any], *, seconds_per_tick: float = 1.0
) -> pd.DataFrame:
    """Convert a log of on and off codes, as operant chambers write it, to events.

    Parameters
    ----------
    log : DataFrame or path
        A row for each code in order of time, with the columns ``time`` and ``code``. Codes are
        paired within each ``group``, ``subject``, ``session``, ``task`` and ``run`` that it has.
    codes : dict
        For each ``trial_type``, its ``(on, off)`` codes, or one code for an event without a
        duration. Types may share an off code. Other codes are ignored.
    seconds_per_tick : float
        The unit of ``time``, such as 0.01 for a clock that counts hundredths of a second.

    Returns
    -------
    DataFrame
        A row for each on code, for `Protocol.from_events`: ``onset`` and ``duration`` in seconds,
        ``trial_type``, and that row's other columns.

    Examples
    --------
    >>> log = {"time": [10, 19, 20, 25], "code": [11, 30, 12, 99]}
    >>> convert_codes(log, {"tone": (11, 12), "pellet": 30})
       onset  duration trial_type
    0   10.0      10.0       tone
    1   19.0       NaN     pellet
    """
    table = convert_to_table(log, "log", ["time"])
    if (scale := validation.validate_number(seconds_per_tick, "seconds_per_tick")) <= 0:
        raise InputError(f"seconds_per_tick must be positive, but got {seconds_per_tick!r}.")
    pairs = _validate_codes(codes)
    times = table.parse_numbers("time")
    code_indices, logged_codes = pd.factorize(np.array(table.get_text("code"), dtype=object))
    logged_codes = np.array(list(map(_normalize_code, logged_codes)), dtype=object)
    runs = np.zeros(len(times), dtype=np.int64)
    for name in filter(table.__contains__, ("group", "subject", *RUN_COLUMNS)):
        indices, labels = pd.factorize(np.array(table.get_text(name), dtype=object))
        runs = pd.factorize(runs * len(labels) + indices)[0]
    order = runs.argsort(kind="stable")
    for row in order[1:][(np.diff(times[order]) < 0) & (np.diff(runs[order]) == 0)]:
        raise table.make_row_error(
            row,
            f"the time goes back to {times[row]:g}. If it restarts, add a column 'subject', "
            "'session' or 'run'; otherwise sort the rows by time.",
        )

    def find_code(code: str) -> np.ndarray:
        return np.asarray((logged_codes == code)[code_indices[order]])

    types, durations = np.full(len(times), None), np.full(len(times), np.nan)
    for name, (on, *off) in pairs.items():
        is_on = find_code(on)
        types[order[is_on]] = name
        if not off:
            continue
        positions = np.flatnonzero(is_on | find_code(off[0]))
        rows, is_on = order[positions], is_on[positions]
        is_closed = np.zeros(len(rows), bool)
        is_closed[:-1] = runs[rows[1:]] == runs[rows[:-1]]
        is_closed[:-1] &= ~is_on[1:]
        for row in rows[is_on & ~is_closed]:
            raise table.make_row_error(
                row,
                f"{name!r} comes on (code {on}) at time {times[row]:g}, but has no off code "
                f"{off[0]} before its next on code or the end of its run.",
            )
        # An off code while the stimulus is off changes nothing; programs reset outputs that way.
        starts, stops = rows[is_on], rows[np.flatnonzero(is_on) + 1]
        durations[starts] = (times[stops] - times[starts]) * scale
    rows = order[pd.notna(types[order])]
    if not len(rows):
        raise InputError(
            f"{table.source}: no row has an on code of `codes`. The log has the codes "
            f"{', '.join(logged_codes[:12])}."
        )
    events = {"onset": times[rows] * scale, "duration": durations[rows], "trial_type": types[rows]}
    used = [table.get_column_index("time"), table.get_column_index("code")]
    others = table.frame.iloc[rows].drop(columns=table.frame.columns[used])
    if table.row_term == "line":
        others = others.assign(file=table.source, line=others.index)
        convert_numbered_columns(others)
    others = others.drop(columns=list(events), errors="ignore").reset_index(drop=True)
    return pd.concat([pd.DataFrame(events), others], axis=1)


def _validate_codes(codes: Any) -> dict[str, list[str]]:
    pairs, names_by_code = {}, dict[str, str]()
    for name, value in validation.validate_mapping(codes, "codes").items():
        items = value if isinstance(value, list | tuple) else [value]
        pairs[name] = pair = list(map(_normalize_code, items))
        if len(pair) not in (1, 2) or len(set(pair)) < len(pair):
            raise InputError(
                f"codes[{name!r}] must be one code, or two different codes for on and off, but got "
                f"{value!r}."
            )
        if (other := names_by_code.setdefault(pair[0], name)) != name:
            raise InputError(f"codes: {other!r} and {name!r} have the same on code, {pair[0]}.")
    return pairs


def _normalize_code(code: Any) -> str:
    """11, 11.0 and "011" are one code."""
    try:
        return f"{float(code):.15g}"
    except TypeError, ValueError:
        return str(code).strip()

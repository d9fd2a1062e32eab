"""Event files or a trial table as the argument PROTOCOL."""

import argparse
import glob
import os
from itertools import islice
from pathlib import Path
from typing import Any

from ..errors import InputError, prefix_errors

_EVENT_OPTIONS = ("task", "session", "onset_unit")
_LOG_OPTIONS = ("stimulus", "us", "column", "type_column")
_GAP_NAMES = ("session_gap", "run_gap")
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
#: A title may precede the header.
_MAX_HEADER_INDEX = 20


def add_log_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("for event files or a trial table as PROTOCOL").add_argument
    add(
        "--stimulus",
        action="append",
        type=_parse_pair,
        metavar="TYPE=NOTATION",
        help="what a trial_type presents, as CSplus=A, shock=+ or rating=none; one for each type",
    )
    add("--time-unit", metavar="TIME", help="one time unit, as 0.2s; required for event files")
    add("--us", action="append", metavar="NAME", help="an outcome's name; repeat it for several")
    add(
        "--column",
        action="append",
        type=_parse_pair,
        metavar="OLD=NEW",
        help="rename a column, as condition=trial_type or scr=response; may be repeated",
    )
    add(
        "--type-column",
        action="append",
        metavar="NAME",
        help="append this column to each type after '_', as in CSplus_paired; may be repeated",
    )
    add("--task", action="append", metavar="NAME", help="a BIDS task; repeat it, in order")
    add("--session", action="append", metavar="NAME", help="a BIDS session; repeat it, in order")
    add("--onset-unit", choices=("s", "ms"), help="the unit of the onsets (default: s)")


def read_log(options: argparse.Namespace) -> Any:
    """Return the table that PROTOCOL names, or None if it names a design."""
    log_format = _detect_format(options.protocol)
    unused = {"events": (), "trials": _EVENT_OPTIONS, None: _LOG_OPTIONS + _EVENT_OPTIONS}
    for name in (name for name in unused[log_format] if getattr(options, name)):
        raise InputError(
            f"--{name.replace('_', '-')} is for event files, with the columns onset, duration and "
            f"trial_type, but {options.protocol} is not one."
        )
    if log_format is None:
        return None

    from ..io.columns import Table, normalize_column_name
    from ..io.event_files import read_events
    from ..io.tables import read_table

    renamed = _convert_to_dict(options.column, "--column")
    if log_format == "events":
        frame = read_events(
            options.protocol, options.task, sessions=options.session, columns=renamed
        )
    else:
        names = {normalize_column_name(old): new for old, new in renamed.items()}
        frame = read_table(os.path.expanduser(options.protocol), ["type"])
        frame = frame.rename(columns=lambda name: names.get(normalize_column_name(name), name))
        frame = frame.assign(file=options.protocol, line=frame.index)
    table = Table(frame, options.protocol)
    for name in renamed.values():
        table.get_column_index(name)
    if options.type_column:
        columns = ["trial_type" if log_format == "events" else "type", *options.type_column]
        cells = zip(*map(table.get_text, columns), strict=True)
        name = frame.columns[table.get_column_index(columns[0])]
        frame[name] = ["_".join(filter(None, parts)) for parts in cells]
    frame.attrs["format"] = log_format
    return frame


def build_logged_protocol(log: Any, options: argparse.Namespace, params: dict[str, Any]) -> Any:
    """Build the protocol from the result of `read_log`, and remove its settings from `params`."""
    from ..protocol.protocol import Protocol
    from ..protocol.settings import SWEEPABLE

    has_onsets = log.attrs["format"] == "events"
    names = ("time_unit", *SWEEPABLE, *_GAP_NAMES, *["max_gap"] * has_onsets)
    settings = {name: params.pop(name) for name in names if name in params}
    settings["name"] = Path(options.protocol).resolve().stem or "events"
    settings |= {"us": options.us} if options.us else {}
    stimuli = {
        name: None if notation.casefold() in ("", "none") else notation
        for name, notation in _convert_to_dict(options.stimulus, "--stimulus").items()
    }
    if not has_onsets:
        return Protocol.from_trials(log, stimuli or None, **settings)
    if "time_unit" not in settings:
        raise InputError(
            "Events are in seconds, so they need a time unit, as --time-unit 0.2s. The bundled "
            "models expect a CS of about 20 time units."
        )
    return Protocol.from_events(log, stimuli or None, onset_unit=options.onset_unit, **settings)


def _detect_format(source: str) -> str | None:
    from ..io.bundled import is_bundled_name, list_bundled_names
    from ..io.columns import normalize_column_name
    from ..io.tables import read_rows

    path = Path(source).expanduser()
    if is_bundled_name(source) and source in list_bundled_names("protocol"):
        return None
    if path.is_dir() or (not path.exists() and glob.escape(source) != source):
        return "events"
    if not path.is_file() or path.suffix.lower() not in _TABLE_SUFFIXES:
        return None
    with prefix_errors(source):
        for _, cells in islice(read_rows(path)[0], _MAX_HEADER_INDEX):
            names = set(map(normalize_column_name, cells))
            if {"onset", "duration"} <= names:
                return "events"
            if "type" in names and (names & {"subject", "trial"} or "group" not in names):
                return "trials"
            if "group" in names:
                break
    return None


def _parse_pair(text: str) -> tuple[str, str]:
    name, separator, value = text.rpartition("=")
    if not separator or not name.strip():
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, but got {text!r}")
    return name.strip(), value.strip()


def _convert_to_dict(pairs: list[tuple[str, str]] | None, option: str) -> dict[str, str]:
    mapping: dict[str, str] = {}
    for name, value in pairs or ():
        if mapping.setdefault(name, value) != value:
            raise InputError(f"{option} is given twice for {name!r}.")
    return mapping

"""Reading the argument `data` of a fit, and validating it against the protocol."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from .. import validation
from ..batch.measure import Measure
from ..errors import InputError, make_unknown_name_error, prefix_errors
from ..io.columns import Table
from ..io.event_files import read_events
from ..io.tables import convert_to_table
from ..protocol.logs.base_protocol import LoggedProtocol
from ..protocol.logs.log import locate_rows
from ..protocol.protocol import Protocol
from ..protocol.subjects import NO_SUBJECT, match_subjects
from .observations import Observations, factorize_rows, map_values
from .settings import Measures
from .trial_numbers import match_onsets, number_rows, resolve_trial_numbers

_NUMBERING_HINT = (
    "Trials count from 1 through a group's whole experiment, over all phases and types, or from 1 "
    "in each phase or run if a column names it."
)
_TRIAL_COLUMNS = ("trial", "block", "first_trial", "last_trial")


def read_observations(
    data: Any, protocol: Protocol, measures: Measures, block_size: int | None = None
) -> Observations:
    """The responses of a single measure are in the column `response`, or else in that of the
    measured variable. Named measures have a column each, or a column `measure` names each row's.
    """
    if "" in measures:
        variable = getattr(measures[""], "variable", measures[""])
        assert isinstance(variable, str)
        columns = _load_table(data, protocol, [variable])
        column = variable if variable in columns and "response" not in columns else "response"
        return _read_measure(columns, column, protocol, "", measures[""], block_size)
    columns, parts = _load_table(data, protocol, list(measures)), []
    labels = np.array(columns.get_text("measure"), object) if "measure" in columns else None
    for row in np.flatnonzero(~np.isin(labels, list(measures)))[:1] if labels is not None else ():
        label = columns.get_text("measure")[row]
        raise columns.make_row_error(row, make_unknown_name_error("measure", label, measures))
    for name, measure in measures.items():
        if labels is None and name not in columns:
            raise InputError(
                f"The data need a column {name!r}, or the columns 'measure' and 'response'."
            )
        rows, column = columns, name
        if labels is not None:
            rows = locate_rows(replace(columns, frame=columns.frame[labels == name]))
            column = "response"
        with prefix_errors(f"Measure {name!r}"):
            parts.append(_read_measure(rows, column, protocol, name, measure, block_size))
    table = {key: np.concatenate([part.table[key] for part in parts]) for key in parts[0].table}
    frame = pd.concat([part.source.frame for part in parts])
    return Observations(table, parts[0].blocked, locate_rows(replace(columns, frame=frame)))


def _read_measure(
    columns: Table,
    column: str,
    protocol: Protocol,
    measure_name: str,
    measure: str | Measure,
    block_size: int | None,
) -> Observations:
    response = columns.parse_numbers(column, allow_missing=True)
    if np.isnan(response).all():
        raise InputError("The data hold no response.")
    method = _choose_trial_method(columns, protocol, block_size)
    if isinstance(protocol, LoggedProtocol):
        is_kept = ~np.isnan(response) | (method != "onset" and _find_known_types(columns, protocol))
        columns = locate_rows(replace(columns, frame=columns.frame[is_kept]))
        response = response[is_kept]
    first = last = np.ones(len(response))
    if method in ("trial", "block"):
        first, last = _parse_trial_ranges(columns, block_size)
    has_groups = "group" in columns or (protocol.subject_labels and "subject" in columns)
    if not has_groups and len(protocol.groups) > 1:
        raise InputError(f"The data need a column 'group', with {', '.join(protocol.groups)}.")
    table = {
        name: np.array(columns.get_text(name) if name in columns else [""] * len(first), object)
        for name in ("group", "subject", "phase", "type")
    }
    table |= {"first_trial": first, "last_trial": last, "response": response}
    table["outcome"] = _read_outcomes(columns, protocol)
    table["measure"] = np.full(len(response), measure_name, object)
    table["bin"] = _parse_bins(columns, getattr(measure, "bins", None), response)
    blocked = method == "block"
    observations = Observations(table, blocked, columns)
    if "group" not in columns:
        table["group"][:] = next(iter(protocol.groups))
    for name in ("group", "subject"):
        if name in columns and (is_empty := table[name] == "").any():
            hint = " pandas.read_csv loses the name NA; pass the file's path instead."
            hint *= columns.row_term == "row"
            raise observations.make_error(is_empty.argmax(), f"the {name} is missing.{hint}")
    _normalize_names(observations, "group", list(protocol.groups))
    _normalize_names(observations, "outcome", protocol.outcomes)
    _normalize_names(observations, "phase", protocol.phases)
    table["subject_index"] = _match_subjects(observations, protocol)
    if isinstance(protocol, LoggedProtocol):
        _convert_types(observations, protocol)
        if method in ("onset", "order"):
            locate_trials = match_onsets if method == "onset" else number_rows
            table["first_trial"] = table["last_trial"] = locate_trials(observations, protocol)
    if method == "trial":
        table["first_trial"] = table["last_trial"] = resolve_trial_numbers(observations, protocol)
    _validate_trial_ranges(observations, protocol, truncate=block_size is not None)
    _reject_duplicates(observations, by_onset=method == "onset")
    return observations


def _load_table(data: Any, protocol: Protocol, names: Sequence[str]) -> Table:
    is_path = isinstance(data, str | os.PathLike)
    # One file is a table like any other, unless its name has the labels of a BIDS run.
    is_plain_file = is_path and Path(data).expanduser().is_file() and "sub-" not in Path(data).name
    if _has_onsets(protocol) and (is_path or isinstance(data, list | tuple)) and not is_plain_file:
        data = read_events(data)
    elif not is_path and not isinstance(data, Mapping | pd.DataFrame):
        raise InputError(
            f"data must be a DataFrame or a CSV file's path, but got a {type(data).__name__}."
        )
    return locate_rows(convert_to_table(data, "data", ["response", *names]))


def _has_onsets(protocol: Protocol) -> bool:
    return isinstance(protocol, LoggedProtocol) and "onset" in protocol.log.columns


def _choose_trial_method(
    columns: Table, protocol: Protocol, block_size: int | None
) -> Literal["trial", "block", "onset", "order"]:
    """Return what identifies the trials of a row."""
    has_numbers = any(name in columns for name in _TRIAL_COLUMNS)
    if block_size is None and isinstance(protocol, LoggedProtocol):
        has_trials = "trial" in columns or "first_trial" in columns
        if _has_onsets(protocol) and "onset" in columns:
            if "trial_type" in columns or not has_trials:
                return "onset"
        elif "type" in columns and not has_numbers and "trial" not in protocol.log.columns:
            return "order"
    return "trial" if block_size is None and "trial" in columns else "block"


def _find_known_types(columns: Table, protocol: LoggedProtocol) -> np.ndarray:
    """Return a mask without the rows of a trial table that its `stimuli` ignored."""
    if "type" not in columns or not _has_type_names(protocol):
        return np.ones(len(columns.frame), dtype=bool)
    names = "", *protocol.log.labels["type"], *(protocol.log.notations or ())
    return np.isin(columns.get_text("type"), names)


def _has_type_names(protocol: LoggedProtocol) -> bool:
    return protocol.log.notations is not None and not _has_onsets(protocol)


def _convert_types(observations: Observations, protocol: LoggedProtocol) -> None:
    """Replace the names that the protocol's `stimuli` mapped with their notation."""
    table, log = observations.table, protocol.log
    if _has_onsets(protocol) and "trial_type" in observations.source:
        table["type"][:] = ""  # in an event log, a column of this name has another meaning
        table["phase"][:] = ""  # a trial has the phase of its first row
    elif _has_type_names(protocol):
        notations = dict(zip(log.labels["type"], log.notations or (), strict=True))
        if not set(table["type"]) <= {"", *notations.values()} or set(table["type"]) <= {
            *notations
        }:
            table["type"] = np.array([notations.get(k, k) for k in table["type"]], dtype=object)
    if "intensity" in log.columns and "intensity" in observations.source:
        is_omitted = observations.source.parse_numbers("intensity", allow_missing=True) == 0
        table["type"][is_omitted] = ""  # the protocol has A- for such an A+


def _match_subjects(observations: Observations, protocol: Protocol) -> np.ndarray:
    """Return `subject_index`. Labels take the protocol's spelling, and give a missing group."""
    table, labels = observations.table, protocol.subject_labels
    if not labels:
        return np.zeros(len(table["subject"]), dtype=int)
    exists, groups = protocol.has_subject, np.array(list(protocol.groups), dtype=object)
    group_indices = map_values(table["group"], {name: k for k, name in enumerate(groups)}, int)
    if "subject" not in observations.source:
        return np.asarray(
            np.where(exists.sum(axis=1) == 1, exists.argmax(axis=1), NO_SUBJECT)[group_indices]
        )
    codes, texts = pd.factorize(table["subject"])
    subjects = match_subjects(texts, labels)[codes]
    for row in np.flatnonzero(subjects == NO_SUBJECT)[:1]:
        error = make_unknown_name_error("subject", table["subject"][row], map(str, labels))
        raise observations.make_error(row, error)
    table["subject"] = np.array(list(map(str, labels)), dtype=object)[subjects]
    if "group" not in observations.source:
        for row in np.flatnonzero(exists.sum(axis=0)[subjects] > 1)[:1]:
            message = (
                f"subject {table['subject'][row]!r} is in several groups. Add a column 'group'."
            )
            raise observations.make_error(row, message)
        group_indices = exists.argmax(axis=0)[subjects]
        table["group"] = groups[group_indices]
    for row in np.flatnonzero(~exists[group_indices, subjects])[:1]:
        message = f"group {table['group'][row]!r} has no subject {table['subject'][row]!r}."
        raise observations.make_error(row, message)
    return np.asarray(subjects)


def _parse_trial_ranges(columns: Table, block_size: int | None) -> tuple[np.ndarray, np.ndarray]:
    if block_size is not None:
        size = validation.validate_integer(block_size, "block_size", minimum=1)
        block = columns.parse_numbers("block")
        block[block % 1 != 0] = np.nan
        return (block - 1) * size + 1, block * size
    if "trial" in columns:
        trial = columns.parse_numbers("trial")
        return trial, trial
    if "first_trial" in columns or "last_trial" in columns:
        return columns.parse_numbers("first_trial"), columns.parse_numbers("last_trial")
    with prefix_errors(columns.source):
        if "block" in columns:
            raise InputError("column 'block' requires the block size: the trials per block.")
        raise InputError("there is no column 'trial', 'block', or 'first_trial' and 'last_trial'.")


def _read_outcomes(columns: Table, protocol: Protocol) -> np.ndarray:
    """With one outcome, a column of this name is ignored: it often says whether the US came."""
    if len(protocol.outcomes) == 1:
        return np.full(len(columns.frame), "", object)
    if "outcome" not in columns:
        raise InputError(
            "The data need a column 'outcome', which names the outcome that each response "
            f"predicts: {', '.join(protocol.outcomes)}."
        )
    names = np.array(columns.get_text("outcome"), object)
    if (is_empty := names == "").any():
        raise columns.make_row_error(is_empty.argmax(), "the outcome is missing.")
    return names


def _parse_bins(columns: Table, bin_count: int | None, response: np.ndarray) -> np.ndarray:
    if bin_count is None:
        return np.ones(len(columns.frame), dtype=int)
    if "bin" not in columns:
        raise InputError(
            f"{columns.source}: a measure with bins needs a column 'bin', from 1 to {bin_count}."
        )
    bins = columns.parse_numbers("bin", allow_missing=True)
    bins[np.isnan(bins) & np.isnan(response)] = 1  # the row of another measure
    if (is_invalid := (bins % 1 != 0) | (bins < 1) | (bins > bin_count)).any():
        row = is_invalid.argmax()
        raise columns.make_row_error(
            row, f"bin must be a whole number from 1 to {bin_count}, but got {bins[row]:g}."
        )
    return bins.astype(int)


def _normalize_names(observations: Observations, column: str, names: Sequence[str]) -> None:
    """Match to `names`, ignoring letter case and whitespace unless that is ambiguous."""

    def fold_name(name: str) -> str:
        return " ".join(name.casefold().split())

    labels, mapping = observations.table[column], {"": ""}
    for name in filter(None, dict.fromkeys(labels)):
        matches = [name] if name in names else [n for n in names if fold_name(n) == fold_name(name)]
        if len(matches) != 1:
            row = (labels == name).argmax()
            raise observations.make_error(row, make_unknown_name_error(column, name, names))
        mapping[name] = matches[0]
    observations.table[column] = map_values(labels, mapping, object)


def _validate_trial_ranges(observations: Observations, protocol: Protocol, truncate: bool) -> None:
    table, unit = observations.table, "block" if truncate else "trial"
    first, last = table["first_trial"], table["last_trial"]
    if (is_invalid := (first % 1 != 0) | (last % 1 != 0) | (first < 1)).any():
        raise observations.make_error(
            is_invalid.argmax(), f"a {unit}'s number is a whole number, counted from 1."
        )
    if (is_invalid := last < first).any():
        raise observations.make_error(is_invalid.argmax(), "last_trial is before first_trial.")
    if isinstance(protocol, LoggedProtocol):
        counts = (protocol.get_trial_rows() >= 0).sum(axis=2)
        counts = np.column_stack([counts, counts.max(axis=1)])  # the last is for `NO_SUBJECT`
    else:
        groups = protocol.resolve_timing({}).values()
        counts = np.array([[sum(p.trial_count for p in group.values())] for group in groups])
    group_indices = map_values(table["group"], {g: k for k, g in enumerate(protocol.groups)}, int)
    trial_counts = counts[group_indices, table["subject_index"]]
    required = first if truncate else last
    # A table may be padded to the longest group with rows that hold no response.
    if (is_invalid := (required > trial_counts) & ~np.isnan(table["response"])).any():
        row = is_invalid.argmax()
        owner = "subject" if protocol.subject_labels and table["subject"][row] else "group"
        raise observations.make_error(
            row,
            f"{owner} {table[owner][row]!r} has no trial {required[row]:.0f}: the protocol gives "
            f"it {trial_counts[row]}.",
        )
    table["first_trial"] = np.minimum(first, trial_counts + 1).astype(int)
    table["last_trial"] = np.minimum(last, trial_counts).astype(int)


def _reject_duplicates(observations: Observations, by_onset: bool) -> None:
    """Several events of one trial may repeat its response, which then counts once."""
    is_group_mean = (observations.table["subject_index"] == NO_SUBJECT).any()
    key = [
        "group",
        "subject",
        "first_trial",
        "last_trial",
        "bin",
        "outcome",
        *["type"] * bool(observations.blocked or is_group_mean),
    ]
    table = observations.table

    def find_duplicates(names: Sequence[str]) -> np.ndarray:
        rows = np.flatnonzero(~np.isnan(table["response"]))
        codes = factorize_rows(*(table[name][rows] for name in names))
        return np.delete(rows, np.unique(codes, return_index=True)[1])

    if by_onset:
        table["response"][find_duplicates([*key, "response"])] = np.nan
    for row in find_duplicates(key)[:1]:
        hints = ["Give each trial one response." if by_onset else _NUMBERING_HINT]
        if not table["subject"][row]:
            hints.append("Several subjects need a column 'subject'.")
        if "bin" in observations.source:
            hints.append("Several bins need measure=Measure(..., bins=), and distinct numbers.")
        raise observations.make_error(row, f"an earlier row has the same trial. {' '.join(hints)}")

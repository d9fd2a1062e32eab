"""The trial that each row of the data refers to, by its number, its onset or its position."""

import numpy as np

from ..errors import InputError
from ..protocol.logs.base_protocol import LoggedProtocol
from ..protocol.logs.log import MISSING_LABEL, RUN_COLUMNS
from ..protocol.protocol import Protocol
from ..protocol.subjects import NO_SUBJECT, match_subjects
from .observations import Columns, Observations, factorize_rows, map_values

_NOT_FOUND = -1
#: In the unit of the log's onsets. It allows for onsets that were saved with three decimals.
_ONSET_TOLERANCE = 1e-3


def resolve_trial_numbers(observations: Observations, protocol: Protocol) -> np.ndarray:
    """Convert numbers that restart in each phase or run, or are the log's, to running numbers.

    If no numbering fits better than the running one, the numbers are returned as they are.
    """
    table = observations.table
    numbers, has_response = table["first_trial"], ~np.isnan(table["response"])
    rows = _read_labels(observations, protocol)
    is_logged = isinstance(protocol, LoggedProtocol)
    if (rows["subject"] == NO_SUBJECT).any() or not (is_logged or "phase" in rows):
        return numbers
    trials = _list_trials(protocol)
    runs = [name for name in RUN_COLUMNS if name in rows]
    scopes = [runs[:count] for count in range(len(runs) + 1)]
    scopes += [[*scope, "phase"] for scope in scopes if "phase" in rows]
    numberings = {
        f"from 1 in each {' and '.join(scope) or 'subject'}": _count_rows(
            *(trials[name] for name in ("group", "subject", *scope))
        )
        for scope in scopes
    }
    if "logged_number" in trials:
        numberings["as in the protocol's table"] = trials["logged_number"]
    keys = [trials[name] for name in rows]
    matches = {
        name: _find_rows([*keys, values], [*rows.values(), numbers])
        for name, values in numberings.items()
    }
    scores = {k: ((v[has_response] >= 0).sum(), (v >= 0).sum()) for k, v in matches.items()}
    running, best = next(iter(matches)), max(scores, key=scores.__getitem__)
    found = matches[best]
    if (is_missing := has_response & (found == _NOT_FOUND)).any():
        if best == running and not runs:  # the later checks name the cause
            return numbers
        row = int(is_missing.argmax())
        raise observations.make_error(
            row,
            f"the protocol has no trial {numbers[row]:g} {_describe_row(observations, row, rows)}, "
            f"with trials numbered {best}.",
        )
    # Running numbers are the default, unless the protocol's own table contradicts them.
    rivals = list(matches)[len(scopes) if best == running else 1 :]
    for other in (name for name in rivals if scores[name] == scores[best]):
        if (differs := has_response & (matches[other] != found)).any():
            raise observations.make_error(
                differs.argmax(),
                f"the trials could be numbered {best} or {other}. Give every trial a row, with an "
                "empty response where there is none.",
            )
    unknown = numbers if best == running else len(trials["number"]) + 1
    return np.where(found == _NOT_FOUND, unknown, trials["number"][found])


def number_rows(observations: Observations, protocol: LoggedProtocol) -> np.ndarray:
    """Number the rows of each subject's runs in order, as `Protocol.from_trials` does."""
    rows = _read_labels(observations, protocol)
    _require_subjects(observations, rows)
    sequences = rows["group"], rows["subject"], *(observations.table[k] for k in ("bin", "outcome"))
    codes = factorize_rows(*sequences)
    counts = np.bincount(codes)[codes]
    expected = (protocol.get_trial_rows() >= 0).sum(axis=2)[rows["group"], rows["subject"]]
    for row in np.flatnonzero(counts != expected)[:1].tolist():
        raise observations.make_error(
            row,
            f"without a column 'trial', each of this subject's {expected[row]} trials needs a row, "
            f"but there are {counts[row]}.",
        )
    names, trials = [name for name in rows if name != "phase"], _list_trials(protocol)
    keys, queries = [trials[name] for name in names], [rows[name] for name in names]
    found = _find_rows([*keys, _count_rows(*keys)], [*queries, _count_rows(codes, *queries)])
    for row in np.flatnonzero(found == _NOT_FOUND)[:1].tolist():
        message = f"the protocol has fewer trials {_describe_row(observations, row, rows)}."
        raise observations.make_error(row, message)
    return np.asarray(trials["number"][found])


def match_onsets(observations: Observations, protocol: LoggedProtocol) -> np.ndarray:
    """Return the number of the last trial of each row's run that starts by the row's onset.

    Unless the protocol ignores the row's `trial_type`, its onset must be that of a logged event.
    """
    source, log, trials = observations.source, protocol.log, _list_trials(protocol)
    rows = _read_labels(observations, protocol)
    rows.pop("phase", None)
    _require_subjects(observations, rows)
    keys = [trials[name] for name in rows]
    for name in (name for name in RUN_COLUMNS if name in trials and name not in rows):
        if factorize_rows(*keys, trials[name]).max() > factorize_rows(*keys).max():
            raise InputError(
                f"{source.source}: onsets restart in each {name}, so it needs a column {name!r}."
            )
    onsets, logged_onsets = source.parse_numbers("onset"), log.columns["onset"]

    def find_latest(columns: list[np.ndarray], times: np.ndarray) -> np.ndarray:
        """Return, for each row, the index of the latest of `times` in its run, or `_NOT_FOUND`."""
        codes = factorize_rows(*map(np.append, columns, rows.values(), strict=True))
        known, queries = codes[: len(times)] + 1j * times, codes[len(times) :]
        order = known.argsort()  # complex numbers sort lexicographically
        limits = queries + 1j * (onsets + _ONSET_TOLERANCE)
        positions = known[order].searchsorted(limits, side="right") - 1
        is_found = (positions >= 0) & (codes[order[positions]] == queries)
        return np.asarray(np.where(is_found, order[positions], _NOT_FOUND))

    found = find_latest(keys, logged_onsets[trials["log_row"]])
    events = find_latest([log.get_codes(name) for name in rows], logged_onsets)
    is_valid = (events != _NOT_FOUND) & (abs(logged_onsets[events] - onsets) <= _ONSET_TOLERANCE)
    if "trial_type" in source:
        is_valid |= ~np.isin(source.get_text("trial_type"), log.labels["type"])
    for row in np.flatnonzero(~is_valid | (found == _NOT_FOUND))[:1].tolist():
        problem = "no trial up to" if is_valid[row] else "no event at"
        raise observations.make_error(
            row,
            f"the protocol has {problem} onset {onsets[row]:.10g} "
            f"{_describe_row(observations, row, rows)}.",
        )
    return np.asarray(trials["number"][found])


def _list_trials(protocol: Protocol) -> Columns:
    """Return a row for each trial, in order. Its labels are the indices of `_read_labels`."""
    if not isinstance(protocol, LoggedProtocol):
        phases = [
            (index, protocol.phases.index(name), phase.trial_count)
            for index, group in enumerate(protocol.resolve_timing({}).values())
            for name, phase in group.items()
        ]
        *labels, counts = np.transpose(phases)
        groups, phase_indices = np.repeat(labels, counts, axis=1)
        trials = {"group": groups, "subject": np.zeros_like(groups), "phase": phase_indices}
        return trials | {"number": _count_rows(groups)}
    log, first_rows = protocol.log, protocol.get_trial_rows()
    groups, subjects, indices = np.nonzero(first_rows >= 0)
    rows = first_rows[groups, subjects, indices]
    trials = {"group": groups, "subject": subjects, "number": indices + 1, "log_row": rows}
    phase_ranks = np.array([*map(_get_phase_ranks(protocol).get, log.get_labels("phase"))])
    trials["phase"] = phase_ranks[log.get_codes("phase")[rows]].astype(int)
    trials |= {name: log.get_codes(name)[rows] for name in RUN_COLUMNS if name in log.columns}
    if "trial" in log.labels:
        values = [float(text) if text.isdecimal() else np.nan for text in log.labels["trial"]]
        codes = log.columns["trial"][rows]
        trials["logged_number"] = np.where(codes == MISSING_LABEL, np.nan, np.take(values, codes))
    elif "trial" in log.columns:
        trials["logged_number"] = log.columns["trial"][rows]
    if "logged_number" in trials:
        trials["logged_number"] = np.nan_to_num(trials["logged_number"], nan=np.inf)
    return trials


def _get_phase_ranks(protocol: Protocol) -> dict[str, int]:
    return {name: index for index, name in enumerate(protocol.phases)}


def _read_labels(observations: Observations, protocol: Protocol) -> Columns:
    """Return the indices of each row's group and subject, and of any session, run and phase."""
    table, source = observations.table, observations.source
    groups = {name: index for index, name in enumerate(protocol.groups)}
    rows = {"group": map_values(table["group"], groups, int), "subject": table["subject_index"]}
    if isinstance(protocol, LoggedProtocol):
        for name in RUN_COLUMNS:
            if name in source and name in protocol.log.labels:
                texts, codes = np.unique(source.get_text(name), return_inverse=True)
                rows[name] = match_subjects(texts, protocol.log.labels[name])[codes]
    if (table["phase"] != "").all():
        rows["phase"] = map_values(table["phase"], _get_phase_ranks(protocol), int)
    return rows


def _require_subjects(observations: Observations, rows: Columns) -> None:
    if (rows["subject"] == NO_SUBJECT).any():
        raise InputError(
            f"{observations.source.source}: each subject has its own trials, so it needs a column "
            "'subject'."
        )


def _describe_row(observations: Observations, row: int, rows: Columns) -> str:
    names = [name for name in rows if name in observations.source]
    labels = ", ".join(f"{name} {observations.source.get_text(name)[row]!r}" for name in names)
    return f"for {labels or 'its subject'}"


def _count_rows(*columns: np.ndarray) -> np.ndarray:
    """Number the rows from 1 among those with equal values in `columns`."""
    codes = factorize_rows(*columns)
    counts, numbers = np.bincount(codes), np.empty(len(codes), dtype=int)
    starts = (counts.cumsum() - counts).repeat(counts)
    numbers[codes.argsort(kind="stable")] = np.arange(len(codes)) - starts + 1
    return numbers


def _find_rows(keys: list[np.ndarray], queries: list[np.ndarray]) -> np.ndarray:
    """Return the index of the only row of `keys` that equals each query, or `_NOT_FOUND`."""
    codes = factorize_rows(*map(np.append, keys, queries, strict=True))
    known, indices = codes[: len(keys[0])], np.full(len(codes), _NOT_FOUND)
    indices[known] = np.where(np.bincount(known)[known] == 1, np.arange(len(known)), _NOT_FOUND)
    query_codes = codes[len(known) :]
    return np.asarray(indices[query_codes])

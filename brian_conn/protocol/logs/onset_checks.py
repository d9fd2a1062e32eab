"""Checks for onsets that restart within a run, and for times in milliseconds."""

import numpy as np

from ...errors import InputError
from .log import MISSING_LABEL, Log
from .segmentation import TIME_MARGIN, Pulses

_SPARSE_RATIO, _MILLISECOND_RATIO = 100, 1000
_MILLISECOND_DURATION = 1000 - TIME_MARGIN
#: Trials in milliseconds are at least this far apart, however brief their cues.
_MIN_MILLISECOND_INTERVAL = 500
_MIN_ROWS_BETWEEN_RESTARTS = 3
_MAX_IRREGULAR_SHARE = 0.05
#: In standard deviations. About 3 in 10,000 shuffles have so few descents.
_MIN_ORDER_SCORE = 3.5
#: A shuffle gives two ascending sequences of this length once in 576 times.
_MIN_EQUAL_LENGTH = 4
#: As a share of the interval between cues. Alternate cues of one run differ by 0.5.
_MAX_ALIGNED_DIFFERENCE = 0.4


def check_restarts(log: Log, runs: np.ndarray, has_cues: np.ndarray) -> None:
    """Reject a run whose rows are several ascending sequences that each begin anew.

    Sorting would interleave what are really several runs. Rows that are sorted by type do not
    have that pattern. A short shuffled run can have it by chance, so the order must also be
    improbable for a shuffle, or the sequences must be alike.
    """
    rows = runs.argsort(kind="stable")
    runs, times = runs[rows], log.columns["onset"][rows]
    is_same_run = np.diff(runs, prepend=-1) == 0
    is_descent = is_same_run & (np.diff(times, prepend=0) < 0)
    if not is_descent.any():
        return
    _check_phase_restarts(log, rows, runs, times)
    # A response or a US that is logged a few rows late does not begin a sequence.
    run_starts = np.flatnonzero(~is_same_run)
    run_indices = (~is_same_run).cumsum() - 1
    first = np.minimum.reduceat(times, run_starts)[run_indices]
    last = np.maximum.reduceat(times, run_starts)[run_indices]
    previous = np.roll(times, 1)
    # After a short sequence the decrease is small for the run, but two rows overlap on each side.
    is_early_restart = (previous - times > (previous - first) / 2) & (times < np.roll(times, 2))
    is_early_restart &= np.roll(times, -1) < previous
    is_restart = is_descent & ((previous - times > (last - first) / 4) | is_early_restart)
    starts = np.flatnonzero(is_restart | ~is_same_run)
    lengths = np.diff(starts, append=len(rows))
    descent_counts = np.add.reduceat((is_descent & ~is_restart).astype(int), starts)
    is_irregular = (lengths < _MIN_ROWS_BETWEEN_RESTARTS) | (descent_counts > lengths // 3)
    irregular_counts = np.bincount(run_indices[starts], is_irregular * lengths)
    row_counts = np.bincount(run_indices)
    is_mixed = irregular_counts > _MAX_IRREGULAR_SHARE * row_counts
    # The descents of a shuffle of n rows have the mean (n - 1)/2 and the variance (n + 1)/12.
    deficits = (row_counts - 1) / 2 - np.bincount(run_indices, is_descent)
    is_ordered = deficits >= _MIN_ORDER_SCORE * np.sqrt((row_counts + 1) / 12)
    types = log.columns["type"][rows]
    is_candidate = is_restart[starts] & (lengths > 1) & ~is_mixed[run_indices[starts]]
    for index in np.flatnonzero(is_candidate):
        before = slice(starts[index - 1], starts[index])
        after = slice(starts[index], starts[index] + lengths[index])
        is_interleaved = times[after].max() > times[before].min()
        if not (is_interleaved and np.isin(types[after], types[before]).any()):
            continue
        cue_onsets = (times[part].compress(has_cues.take(rows[part])) for part in (before, after))
        if is_ordered[run_indices[starts[index]]] or _are_alike(*cue_onsets):
            raise _make_restart_error(log, rows[starts[index]], times[before][-1], times[after][0])


def _are_alike(first: np.ndarray, second: np.ndarray) -> bool:
    """Return whether two sequences of cue onsets have one length, or nearly the same onsets."""
    count = min(len(first), len(second))
    intervals = np.append(np.diff(first), np.diff(second))
    if count < _MIN_ROWS_BETWEEN_RESTARTS or intervals.min() < 0:
        return False
    if len(first) == len(second) >= _MIN_EQUAL_LENGTH:
        return True
    differences: np.ndarray = first[:count] - second[:count]
    differences = abs(differences)
    return bool(differences.mean() < _MAX_ALIGNED_DIFFERENCE * intervals.mean())


def _check_phase_restarts(log: Log, rows: np.ndarray, runs: np.ndarray, times: np.ndarray) -> None:
    """Reject consecutive blocks of rows whose phases differ and whose onsets overlap."""
    phases = log.get_codes("phase")[rows]
    rows, runs, times, phases = (x[phases != MISSING_LABEL] for x in (rows, runs, times, phases))
    starts = np.flatnonzero(np.diff(runs, prepend=-1) | np.diff(phases, prepend=-1))
    first, last = np.minimum.reduceat(times, starts), np.maximum.reduceat(times, starts)
    is_overlap = (np.diff(runs[starts]) == 0) & (first[1:] < last[:-1]) & (last[1:] > first[:-1])
    for index in np.flatnonzero(is_overlap):
        raise _make_restart_error(log, rows[starts[index + 1]], last[index], first[index + 1])


def _make_restart_error(log: Log, row: int, previous_onset: float, onset: float) -> InputError:
    return log.make_row_error(
        row,
        f"the onsets restart, from {previous_onset:g} to {onset:g}. Add a column 'run' or "
        "'subject' that tells the sequences apart or, if they are one run, sort the rows by onset.",
    )


def check_onset_unit(log: Log, pulses: Pulses) -> None:
    """Reject a run whose cues are mostly 100 durations apart, and often 1,000.

    In milliseconds, successive trials are at least 1,000 apart. A few trials a day pass.
    Also reject a log in which every cue lasts 1,000 or more, as its durations are milliseconds too.
    """
    cues = pulses.select(np.flatnonzero(~pulses.is_us))
    if len(cues.row) and (cues.stop - cues.start).min() >= _MILLISECOND_DURATION:
        raise log.make_row_error(
            cues.row[0],
            "the durations look like milliseconds: every cue lasts at least "
            f"{(cues.stop - cues.start).min():g}. Convert the columns 'onset' and 'duration' to "
            "seconds, or pass onset_unit='s' if they are seconds.",
        )
    intervals, durations = np.diff(cues.start), (cues.stop - cues.start)[:-1]
    is_interval = (np.diff(cues.run) == 0) & (intervals > durations)
    is_long = is_interval & (intervals >= _MILLISECOND_RATIO * durations)
    is_long &= intervals >= _MIN_MILLISECOND_INTERVAL
    if not is_long.any():
        return
    runs = cues.run[:-1]
    counts = np.bincount(runs, is_interval)
    is_suspect = (
        np.bincount(runs, is_interval & (intervals >= _SPARSE_RATIO * durations)) > counts / 2
    )
    is_suspect &= np.bincount(runs, is_long) >= counts / 3
    for index in np.flatnonzero(is_long & is_suspect[runs]):
        raise log.make_row_error(
            cues.row[index + 1],
            f"the onsets look like milliseconds: this one is {intervals[index]:g} after that of a "
            f"cue that lasts {durations[index]:g} s. Pass onset_unit='ms', or onset_unit='s' if "
            "they are seconds.",
        )

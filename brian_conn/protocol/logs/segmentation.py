"""The division of an event log into runs and trials, and each trial's default window.

Times are in seconds. A complex number `index + 1j*time` sorts by its index and then by its time,
so one `accumulate` or `searchsorted` serves all runs or trials.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from .log import MISSING_LABEL, RUN_COLUMNS, Log

#: Times that differ by less are equal, so that rounding in a log makes no overlap.
TIME_MARGIN = 1e-6


class Pulses(NamedTuple):
    """An entry for each presentation of a stimulus, with the row of the log that it came from."""

    row: np.ndarray
    run: np.ndarray
    start: np.ndarray
    stop: np.ndarray
    stimulus: np.ndarray
    level: np.ndarray
    is_us: np.ndarray

    def select(self, indices: np.ndarray) -> Pulses:
        """Select by integer indices, which is several times as fast as by a mask."""
        return Pulses(*(column.take(indices) for column in self))


@dataclass(frozen=True)
class Trials:
    """Pulses in order of run and start, in which each trial is a contiguous range."""

    pulses: Pulses
    #: The trial of each pulse.
    owners: np.ndarray
    #: For each trial: the index of its first pulse, its first onset and its last offset.
    first_pulses: np.ndarray
    starts: np.ndarray
    stops: np.ndarray


def number_runs(log: Log) -> np.ndarray:
    """Return each row's run, counted in order of group, subject, session, task and run."""
    runs = np.zeros(len(log), dtype=np.int64)
    for name in ("group", "subject", *RUN_COLUMNS):
        if (label_count := len(log.get_labels(name))) > 1:
            keys = runs * label_count + log.get_codes(name)
            if name in log.unordered:
                _, first_rows, indices = np.unique(keys, return_index=True, return_inverse=True)
                keys = runs * len(log) + first_rows[indices]
            is_sorted = (keys[1:] >= keys[:-1]).all()
            runs = _number_blocks(keys) if is_sorted else np.unique(keys, return_inverse=True)[1]
    return runs


def segment_trials(log: Log, pulses: Pulses, max_gap: float | None) -> Trials:
    """`pulses` are in order of run and start, with the cues first among equal starts."""
    is_first = (
        _read_trial_column(log, pulses)
        if "trial" in log.columns
        else _find_trial_starts(pulses, max_gap)
    )
    first_pulses, owners = np.flatnonzero(is_first), is_first.cumsum() - 1
    starts, stops = pulses.start[first_pulses], np.maximum.reduceat(pulses.stop, first_pulses)
    _check_self_overlap(log, pulses)
    is_overlap = (np.diff(pulses.run[first_pulses]) == 0) & (stops[:-1] > starts[1:] + TIME_MARGIN)
    for trial in np.flatnonzero(is_overlap):
        members = np.arange(first_pulses[trial], first_pulses[trial + 1])
        row, other = (
            pulses.row[first_pulses[trial + 1]],
            pulses.row[members[pulses.stop[members].argmax()]],
        )
        raise log.make_row_error(
            row,
            f"{log.get_type(row)!r} starts a trial at {starts[trial + 1]:g} s, but "
            f"{log.get_type(other)!r} of the previous trial ({log.locator.format_row(other)}) "
            f"lasts until {stops[trial]:g} s. Shorten it, or give both rows one number in a "
            "column 'trial'.",
        )
    return Trials(pulses, owners, first_pulses, starts, stops)


def compute_windows(trials: Trials, subjects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the start and stop of each trial's window. `subjects` has an index for each trial.

    It is the last interval of overlapping cues, up to the earliest time after a cue's onset at
    which that subject ever receives the US.
    """
    starts, stops = trials.starts.copy(), trials.stops.copy()
    pulses, is_us = trials.pulses, trials.pulses.is_us
    cue_indices, us_indices = np.flatnonzero(~is_us), np.flatnonzero(is_us)
    cues, owners = pulses.select(cue_indices), trials.owners[cue_indices]
    if not len(owners):
        return starts, stops
    is_first = _find_interval_starts(owners, cues.start, cues.stop)
    firsts = np.flatnonzero(is_first)
    interval_stops = np.maximum.reduceat(cues.stop, firsts)

    us_onsets = np.append(trials.owners[us_indices] + 1j * pulses.start[us_indices], np.inf)
    onsets = owners + 1j * cues.start
    next_us = us_onsets.searchsorted(onsets - 1j * TIME_MARGIN)
    delays = us_onsets[next_us] - onsets
    latencies = np.where(delays.real == 0, delays.imag, np.inf)
    is_simultaneous = latencies < TIME_MARGIN
    latencies[is_simultaneous] = np.inf
    cue_subjects = subjects[owners]
    key_indices, keys = pd.factorize(cue_subjects * (cues.stimulus.max() + 1) + cues.stimulus)
    by_cue, by_subject = np.full(len(keys), np.inf), np.full(subjects.max() + 1, np.inf)
    np.minimum.at(by_cue, key_indices, latencies)
    np.minimum.at(by_subject, cue_subjects, latencies)
    # A cue that the US never follows has the shortest of the other windows, for comparison.
    is_reinforced = np.isfinite(by_cue) | (np.bincount(key_indices, is_simultaneous) > 0)
    limits = np.where(is_reinforced[key_indices], by_cue[key_indices], by_subject[cue_subjects])
    limits[is_simultaneous & is_first] = np.inf
    cue_limits = np.where(is_simultaneous & ~is_first, cues.start, cues.start + limits)
    is_whole = (is_simultaneous & is_first)[firsts]
    window_stops = np.minimum(interval_stops, np.minimum.reduceat(cue_limits, firsts))
    window_stops = np.where(is_whole, interval_stops, window_stops)

    # The window starts after a US that is already on, unless nothing would remain of it.
    us_stops = trials.owners[us_indices] + 1j * pulses.stop[us_indices]
    us_ends = np.append(-1, np.maximum.accumulate(us_stops))
    previous = us_ends[next_us[firsts]]
    is_covered = (previous.real == owners[firsts]) & (previous.imag < window_stops - TIME_MARGIN)
    window_starts = np.maximum(cues.start[firsts], np.where(is_covered, previous.imag, -np.inf))
    is_last = np.diff(owners[firsts], append=-1) != 0
    with_cues = owners[firsts][is_last]
    starts[with_cues], stops[with_cues] = window_starts[is_last], window_stops[is_last]
    return starts, stops


def _number_blocks(keys: np.ndarray) -> np.ndarray:
    return np.asarray(np.append(0, (keys[1:] != keys[:-1]).cumsum()))


def _find_interval_starts(scopes: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """Return whether each pulse starts while no earlier one of its scope is on."""
    scoped_stops = scopes + 1j * stops
    ends = np.append(-1, np.maximum.accumulate(scoped_stops))[:-1]
    return np.asarray((ends.real != scopes) | (starts >= ends.imag - TIME_MARGIN))


def _find_trial_starts(pulses: Pulses, max_gap: float | None) -> np.ndarray:
    is_cue, runs = ~pulses.is_us, pulses.run
    is_first = np.zeros(len(runs), dtype=bool)
    is_first[is_cue] = _find_interval_starts(
        runs[is_cue], pulses.start[is_cue], pulses.stop[is_cue]
    )
    # For each pulse, the cue with the latest offset so far.
    offsets = np.where(is_cue, runs + 1j * pulses.stop, -1)
    latest = np.maximum.accumulate(offsets)
    latest_indices = np.maximum.accumulate(np.where(offsets == latest, np.arange(len(runs)), 0))
    gaps = (pulses.stop - pulses.start)[latest_indices] if max_gap is None else max_gap
    is_alone = pulses.is_us & (
        (latest.real != runs) | (pulses.start > latest.imag + gaps + TIME_MARGIN)
    )
    if not is_alone.any():
        return is_first
    is_first |= is_alone
    # What comes on during a US without a cue joins that US's trial.
    lone_stops = np.where(is_alone, runs + 1j * pulses.stop, -1)
    lone_ends = np.append(-1, np.maximum.accumulate(lone_stops))[:-1]
    return np.asarray(
        is_first & ~((lone_ends.real == runs) & (pulses.start < lone_ends.imag - TIME_MARGIN))
    )


def _read_trial_column(log: Log, pulses: Pulses) -> np.ndarray:
    """Numbers may restart in each run and phase. A row without one joins the current trial."""
    numbers, phases = log.get_codes("trial")[pulses.row], log.get_codes("phase")[pulses.row]
    for index in np.flatnonzero(
        (numbers == MISSING_LABEL) & (~pulses.is_us | (np.diff(pulses.run, prepend=-1) != 0))
    ):
        raise log.make_row_error(pulses.row[index], "column 'trial' is empty.")
    positions = np.arange(len(numbers))
    numbers, phases = (
        codes[np.maximum.accumulate(np.where(codes == MISSING_LABEL, 0, positions))]
        for codes in (numbers, phases)
    )
    blocks = np.append(True, (np.diff(pulses.run) != 0) | (np.diff(phases) != 0)).cumsum()
    keys = blocks * len(log.labels["trial"]) + numbers
    is_first = np.diff(keys, prepend=-1) != 0
    firsts = np.flatnonzero(is_first)
    order = keys[firsts].argsort(kind="stable")
    for index in np.sort(firsts[order[1:][np.diff(keys[firsts][order]) == 0]]):
        raise log.make_row_error(
            pulses.row[index],
            f"trial {log.labels['trial'][numbers[index]]} continues at {pulses.start[index]:g} s, "
            "after another has started. If the numbers restart, add a column 'run' or 'phase'.",
        )
    return np.asarray(is_first)


def _check_self_overlap(log: Log, pulses: Pulses) -> None:
    order = pulses.stimulus.astype(np.int16).argsort(kind="stable")
    earlier, later = order[:-1], order[1:]
    is_overlap = (np.diff(pulses.stimulus[order]) == 0) & (np.diff(pulses.run[order]) == 0)
    is_overlap &= pulses.start[later] < pulses.stop[earlier] - TIME_MARGIN
    for first, second in zip(earlier[is_overlap], later[is_overlap], strict=True):
        row, other = pulses.row[second], pulses.row[first]
        raise log.make_row_error(
            row,
            f"{log.get_type(row)!r} turns {'the US' if pulses.is_us[second] else 'a cue'} on at "
            f"{pulses.start[second]:g} s, but {log.get_type(other)!r} "
            f"({log.locator.format_row(other)}) has it on until {pulses.stop[first]:g} s. Check "
            "for a repeated row, a US that is both in a type and a row of its own, durations in "
            "milliseconds, or a missing column 'run' or 'subject'.",
        )

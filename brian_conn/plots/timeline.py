"""Stimulus onsets and offsets over time, as rows of bars."""

import math
import re
from collections.abc import Mapping
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.patches import Patch

from ..errors import InputError
from ..protocol.event_table import EventTable
from ..protocol.protocol import Protocol
from ..protocol.schedule import Schedule, draw_schedule
from ..protocol.subjects import get_subject_index
from ..result.selection import Names, Subject, select_names
from ..validation import validate_integer
from . import style
from .lines import Palette
from .phases import Band, label_phases, shade_phases

#: A trial number, or the first and last trial numbers.
Trials = int | tuple[int, int] | range | None
_MAX_DEFAULT_GROUPS = 8
_MAX_BARS_PER_ROW = 1000
_ROW_LABELS_PER_INCH = 5
_MIN_ROW_LABELS = 12
_MAX_COLOURED_ROWS = 40
_MAX_TRIALS_WITH_WINDOWS = 8
_BAR_HEIGHT = 0.7


class Timeline(NamedTuple):
    """The phases and stimuli of consecutive trials of one run."""

    start: float
    stop: float
    bands: list[Band]
    #: For each stimulus, rows of (start, stop, level, is_probe). None is the response window.
    bars: dict[str | None, np.ndarray]


def plot_timeline(
    protocol: Protocol,
    *,
    trials: Trials = None,
    group: Names = None,
    subject: Subject = None,
    seed: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a row of bars for each stimulus of each group.

    A bar's height is its intensity, and a probe's bars are open. With eight trials or fewer, a row
    shows the response windows.

    Parameters
    ----------
    trials : int or (int, int), optional
        One trial, or the first and the last, counted from 1. All by default.
    group : str or list of str, optional
        By default all, up to eight.
    subject : int or str, optional
        The subject's label, or else its index; by default each group's first.
    seed : int, optional
        Selects the random orders and ITIs that `simulate` draws from that seed.
    ax : Axes, optional
        The axes to draw on; new ones by default.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    labels = protocol.subject_labels
    index = 0 if labels or subject is None else validate_integer(subject, "subject", minimum=0)
    schedule = draw_schedule(protocol, index + 1, seed)
    groups = select_names(group, schedule.groups, "group")
    subjects = dict.fromkeys(groups, index)
    if labels:
        exists = dict(zip(schedule.groups, schedule.subject_trial_counts > 0, strict=True))
        subjects = {name: int(exists[name].argmax()) for name in groups}
        if subject is not None:
            index = get_subject_index(subject, labels)
            if not (subjects := {name: index for name in groups if exists[name][index]}):
                raise InputError(f"Group {group!r} has no subject {subject!r}.")
    shown = dict(islice(subjects.items(), _MAX_DEFAULT_GROUPS if group is None else None))
    ax = draw_timelines(protocol, build_timelines(schedule, shown, trials), ax)
    titles = [f"The first {len(shown)} of {len(subjects):,} groups"] * (len(shown) < len(subjects))
    if labels:
        names = dict.fromkeys(style.format_label(labels[k]) for k in shown.values())
        titles.append(f"Subject{'s' * (len(names) > 1)} {', '.join(names)}")
    if titles:
        ax.set_title("; ".join(titles), pad=17)
    return ax


def build_timelines(
    schedule: Schedule, subjects: Mapping[str, int], trials: Trials
) -> dict[str, Timeline]:
    """`subjects` maps groups to subject indices. Return a timeline for each with any `trials`."""
    runs = {group: (schedule.groups.index(group), index) for group, index in subjects.items()}
    counts = {group: int(schedule.subject_trial_counts[run]) for group, run in runs.items()}
    first, last = _parse_trial_range(trials, max(counts.values()))
    return {
        group: _build_timeline(schedule.events, *run, first - 1, last)
        for group, run in runs.items()
        if first <= counts[group]
    }


def _parse_trial_range(trials: Any, trial_count: int) -> tuple[int, int]:
    if trials is None:
        return 1, trial_count
    if isinstance(trials, range) and trials and trials.step == 1:
        trials = trials[0], trials[-1]
    pair = trials if isinstance(trials, list | tuple) and len(trials) == 2 else (trials, trials)
    first, last = (validate_integer(k, "trials, or each of a pair,", minimum=1) for k in pair)
    if not first <= last <= trial_count:
        raise InputError(f"trials must be ascending, from 1 to {trial_count}, but got {trials!r}.")
    return first, last


def _build_timeline(table: EventTable, group: int, subject: int, first: int, end: int) -> Timeline:
    """Slice the trial indices `first:end` from one run."""
    run = table.get_run_events(group, subject)
    edges, phases = run.edges[first : end + 1], run.trials["phase_index"][first:end]
    starts = np.flatnonzero(np.diff(phases, prepend=-1))
    limits = zip(starts, [*starts[1:], len(phases)], strict=True)
    bands = [(table.phases[phases[a]], edges[a], edges[b]) for a, b in limits]

    pulses = run.pulses[(run.pulses["stop"] > edges[0]) & (run.pulses["start"] < edges[-1])]
    trials, stimuli = pulses["trial_index"], pulses["stimulus_index"]
    is_probe = run.trials["is_probe"][trials] & (stimuli != run.trials["context_index"][trials])
    times = np.clip([pulses["start"], pulses["stop"]], edges[0], edges[-1])
    rows = np.column_stack([*times, pulses["level"], is_probe])
    indices, offsets = np.unique(stimuli, return_index=True)
    by_index = dict(zip(indices, np.split(rows, offsets[1:]), strict=False))
    order = sorted(
        indices, key=lambda k: (k in table.outcome_indices, _pad_digits(table.stimuli[k]))
    )
    bars: dict[str | None, np.ndarray] = {table.stimuli[k]: by_index[k] for k in order}
    if len(phases) <= _MAX_TRIALS_WITH_WINDOWS:
        bars[None] = np.array([(*window, 1, False) for window in run.windows[first:end]])
    return Timeline(edges[0], edges[-1], bands, bars)


def _pad_digits(name: str) -> str:
    """Return a natural sort key, so that c2 precedes c10."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(12), name)


def format_time_label(protocol: Protocol) -> str:
    seconds = protocol.seconds_per_unit
    return f"Time (units of {f'{seconds * 1000:g} ms' if seconds < 1 else f'{seconds:g} s'})"


def draw_timelines(protocol: Protocol, timelines: Mapping[str, Timeline], ax: Axes | None) -> Axes:
    row_count = sum(len(timeline.bars) for timeline in timelines.values())
    gap = max(1.3, row_count / 25)  # above each group, for its phase labels
    height = min(1.1 + 0.27 * (row_count + gap * len(timelines)), 10)
    ax, palette = style.prepare_axes(ax, figsize=(9, height)), Palette(protocol)
    ticks: list[tuple[float, str]] = []
    top, has_probes = 0.0, False
    for group, (_, _, bands, bars) in timelines.items():
        colours = [style.GREY if name is None else palette.get_colour(name) for name in bars]
        if len(bars) > _MAX_COLOURED_ROWS:
            colours = ["black"] * len(bars)
        _draw_rows(ax, list(bars.values()), colours, top)
        has_probes |= any(row[:, 3].any() for row in bars.values())
        ticks += [(top - k - 0.6, name or "window") for k, name in enumerate(bars)]
        shade_phases(ax, bands, (top - len(bars), len(bars)))
        label_phases(ax, bands, top)
        if len(timelines) > 1:
            text = ax.text(1.01, top - len(bars) / 2, style.format_label(group))
            text.set(transform=ax.get_yaxis_transform(), va="center", weight="bold")
        top -= len(bars) + gap
    label_count = max(_MIN_ROW_LABELS, _ROW_LABELS_PER_INCH * style.get_axes_size(ax)[1])
    ticks = ticks[:: -max(1, math.ceil(row_count / label_count))]
    ax.set_yticks([y for y, _ in ticks], [style.format_label(name) for _, name in ticks])
    ax.tick_params("y", length=0, labelsize="small" if row_count > _MIN_ROW_LABELS else "medium")
    ax.spines["left"].set_visible(False)
    ax.set_xlim(min(t.start for t in timelines.values()), max(t.stop for t in timelines.values()))
    ax.set_ylim(min(top + gap, -1) - 0.1, 0)
    ax.set(xlabel=format_time_label(protocol), ylabel="Stimulus")
    if has_probes and len(timelines) > 1:  # the group labels occupy the legend's position
        ax.set_ylabel("Stimulus (open bars: probes)")
    elif has_probes:
        style.add_legend(ax, [Patch(fc="white", ec="black", label="probe")], beside=True)
    return ax


def _draw_rows(ax: Axes, rows: list[np.ndarray], colours: list[str], top: float) -> None:
    for is_probe in (False, True):
        corners, bar_colours = [], []
        for k, (row, colour) in enumerate(zip(rows, colours, strict=True)):
            start, stop, level = _merge_bars(row[row[:, 3] == is_probe, :3]).T
            height = _BAR_HEIGHT * level / row[:, 2].max()
            y = top - k - 0.95 + height[:, None] * [0, 1, 1, 0]
            corners.append(np.stack([np.column_stack([start, start, stop, stop]), y], axis=-1))
            bar_colours += [colour] * len(start)
        if bar_colours:
            # The outline keeps a bar visible when it is narrower than a pixel.
            fill: Any = {"fc": "white", "lw": 1} if is_probe else {"fc": bar_colours, "lw": 0.5}
            vertices: Any = np.concatenate(corners)
            ax.add_collection(PolyCollection(vertices, ec=bar_colours, snap=False, **fill))


def _merge_bars(bars: np.ndarray) -> np.ndarray:
    """Above `_MAX_BARS_PER_ROW`, merge the sorted bars whose gaps are below the resolution."""
    if len(bars) <= _MAX_BARS_PER_ROW:
        return bars
    start, stop, level = bars.T
    has_gap = start[1:] - stop[:-1] > (stop[-1] - start[0]) / _MAX_BARS_PER_ROW
    firsts = np.flatnonzero(np.r_[True, has_gap])
    return np.column_stack([start[firsts], *np.maximum.reduceat([stop, level], firsts, axis=1)])

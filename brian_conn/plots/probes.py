"""Responses on test trials, as bars."""

import math
from itertools import groupby
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from ..errors import InputError
from ..result.result import Result
from ..result.selection import Names, Point, Subject, select_names
from . import style
from .lines import MAX_COLOURED_LINES, compute_finite_mean, compute_mean_and_sd
from .phases import label_phases
from .view import TrialSet, View

_VALUE_LABELS_PER_INCH = 1.8
_MAX_BAR_ARTISTS = 40
_TICKS_PER_INCH = 4
_CHARACTERS_PER_INCH = 10
_CLUSTER_GAP = 0.8


def plot_probes(
    result: Result,
    measure: str = "response_mean",
    *,
    phase: Names = None,
    group: Names = None,
    subject: Subject = None,
    point: Point = None,
    outcome: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a bar for the mean of each type of test trial in each group.

    The test trials are the probes or, if there are none, the unreinforced trials of each group's
    last phase. Trials with the US in their response window are excluded.

    Parameters
    ----------
    measure : str
        "response_mean", "response_peak", "peak_time", or a column of a `Measure`.
    phase : str or list of str, optional
        Select the trials of these phases instead.
    group, subject, point, outcome, ax
        As for `plot_weights`. Error bars are one standard deviation over subjects.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    result = result.select_outcome(outcome)
    view = View.from_result(result, group, subject, point)
    if not (tests := select_test_trials(view, measure, phase)):
        raise InputError(
            "There is no test trial to draw. Add probes such as '#A' to the protocol, or set "
            "phase= to a phase with trials that have no US in their response window."
        )
    return draw_probes(view, tests, measure, ax)


def select_test_trials(view: View, measure: str, phase: Names = None) -> list[TrialSet]:
    trial_sets = list(view.iter_trial_sets(measure))
    tests = [s for s in trial_sets if not view.is_unconditioned(s.template, measure)]
    if phase is not None:
        phases = select_names(
            phase, [*dict.fromkeys(s.template.phase for s in trial_sets)], "phase"
        )
        return [s for s in tests if s.template.phase in phases]
    last_phases = {s.group: s.template.phase for s in trial_sets}
    final = (s for s in tests if s.template.phase == last_phases[s.group])
    probes = [s for s in tests if s.template.probe]
    return probes or [s for s in final if not view.list_us_pulses(s.template)]


def draw_probes(view: View, tests: list[TrialSet], measure: str, ax: Axes | None) -> Axes:
    ax = style.prepare_axes(ax, figsize=(min(4 + len(tests) / 4, 10), 3.5))
    shows_group = len(view.groups) > 1
    shows_phase = not shows_group or len({s.template.phase for s in tests}) > 1
    clusters = [
        ": ".join([s.group] * shows_group + [s.template.phase] * shows_phase) for s in tests
    ]
    # The bars of a previous result keep their positions and labels, to the left of the new ones.
    has_bars = any(artist.get_gid() == style.BARS_GID for artist in ax.get_children())
    previous_ticks = list(ax.get_xticks()) if has_bars else []
    previous_labels = [text.get_text() for text in ax.get_xticklabels()] if has_bars else []
    origin = ax.dataLim.x1 + 0.6 + 2 * _CLUSTER_GAP if has_bars else 0

    x, bands = np.empty(0), []
    for k, (name, members) in enumerate(groupby(clusters)):
        positions = origin + len(x) + k * _CLUSTER_GAP + np.arange(len(list(members)))
        bands.append((name, positions[0] - 0.5, positions[-1] + 0.5))
        x = np.append(x, positions)
    means = (compute_finite_mean(s.values, axis=1) for s in tests)
    heights, sds = np.transpose(list(map(compute_mean_and_sd, means)))
    _draw_bars(ax, view, tests, x, heights)
    if view.data.sizes["subject"] > 1:
        ax.errorbar(x, heights, sds, fmt="none", ecolor="#333333", elinewidth=1)
    width = style.get_axes_size(ax)[0]
    if len(tests) <= _VALUE_LABELS_PER_INCH * width:
        offset: Any = {"xytext": (0, 2), "textcoords": "offset points"}
        for position, height, top in zip(x, heights, np.maximum(heights + sds, 0), strict=True):
            ax.annotate(f"{height:.3g}", (position, top), ha="center", fontsize="small", **offset)
    ax.margins(y=0.12)
    ax.autoscale(axis="y")
    ax.set_ylim(bottom=None if has_bars or (heights < 0).any() else 0)

    step = math.ceil(len(tests) / (_TICKS_PER_INCH * width))
    labels = [*previous_labels, *(style.format_label(s.template.label) for s in tests[::step])]
    labels_overlap = (max(map(len, labels)) + 1) * len(labels) > _CHARACTERS_PER_INCH * width
    ax.set_xticks([*previous_ticks, *x[::step]], labels, rotation=90 if labels_overlap else 0)
    margin = max(0.9, (width - x[-1]) / 2)  # limits the bar width to one inch
    ax.set_xlim(-margin, x[-1] + margin)
    label_phases(ax, bands)
    ax.set_xlabel("Test trial" if step == 1 else f"Test trial (one in {step} is named)")
    ax.set_ylabel(view.format_measure_label(measure))
    return ax


def _draw_bars(ax: Axes, view: View, tests: list[TrialSet], x: Any, heights: Any) -> None:
    keys = [view.palette.get_key(s.template) for s in tests]
    is_merged = len(tests) > _MAX_BAR_ARTISTS  # one artist for each bar would take seconds
    is_uniform = is_merged and len(set(keys)) > MAX_COLOURED_LINES
    preferred = style.COLOURS[:1] if is_uniform else map(view.palette.get_colour, keys)
    colours = style.replace_used_colours(preferred, style.get_used_colours(ax))
    if is_merged:
        corners = [x[:, None] + [-0.4, -0.4, 0.4, 0.4], heights[:, None] * [0, 1, 1, 0]]
        bars = PolyCollection(list(np.stack(corners, axis=-1)), color=colours, lw=0.3, snap=False)
        ax.add_collection(bars).set_gid(style.BARS_GID)
    else:
        ax.bar(x, heights, color=colours, gid=style.BARS_GID)

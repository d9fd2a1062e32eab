"""The test response against the CS-US interval."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes

from ..batch.measure import Measure
from ..batch.measure_table import compute_alignment_times
from ..errors import InputError
from ..protocol.logs.base_protocol import LoggedProtocol
from ..protocol.schedule import (
    StoredDraws,
    build_schedule,
    get_first_template_indices,
    get_written_order,
    has_jitter,
)
from ..protocol.settings import JITTERED
from ..protocol.subjects import match_subjects
from ..result.result import Result
from ..result.selection import Names, Subject
from ..result.trial_events import read_swept_settings
from ..validation import validate_mapping
from . import lines, style
from .probes import select_test_trials
from .view import View

_TIMING_SETTINGS = ("cs_duration", "us_duration", "gap")


def plot_interval_curve(
    result: Result,
    measure: str = "response_peak",
    *,
    label: str | None = None,
    group: Names = None,
    subject: Subject = None,
    point: Mapping[str, float] | None = None,
    outcome: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the test response against the time from CS onset to US onset in training.

    A sweep of `cs_duration`, `us_duration` or `gap` gives a line for each group. Without one,
    groups that differ in their timing form a single line.

    Parameters
    ----------
    measure : str
        "response_mean", "response_peak", "peak_time", or a column of a `Measure`.
    label : str, optional
        The legend entry, by default the model's name. Pass one `ax` to compare several results.
    group, subject : optional
        By default all groups, and the mean over subjects.
    point : dict, optional
        A value for each other swept name.
    outcome : str, optional
        The outcome whose adaptive unit is drawn; the first by default.
    ax : Axes, optional
        The axes to draw on; new ones by default.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    result = result.select_outcome(outcome)
    fixed = validate_mapping(point or {}, "point")
    swept = [
        n for n in result.settings.get("sweep", []) if n in _TIMING_SETTINGS and n not in fixed
    ]
    if len(swept) > 1:
        raise InputError(f"Both {swept[0]} and {swept[1]} were swept. Fix one with point=.")
    points = [fixed | {n: value} for n in swept for value in np.unique(result.data[n]).tolist()]
    curves: dict[tuple[str, str], list[tuple[float, float, float]]] = {}
    for sweep_point in points or [fixed]:
        view = View.from_result(result, group, subject, sweep_point or None)
        for test in select_test_trials(view, measure):
            mean, sd = lines.compute_mean_and_sd(lines.compute_finite_mean(test.values, axis=1))
            curve = curves.setdefault((test.group if swept else "", test.template.label), [])
            curve.append((_compute_interval(view, test.group), float(mean), float(sd)))
    if not curves:
        raise InputError("There is no test trial to draw. End the protocol with a probe, as '#A'.")
    if not all(1 < len({row[0] for row in curve}) == len(curve) for curve in curves.values()):
        raise InputError(
            "The curve needs two or more distinct CS-US intervals, one for each point. Sweep gap, "
            "or cs_duration with a shorter us_duration; or give each group a different interval."
        )

    ax = style.prepare_axes(ax, figsize=(6, 3.5))
    label = label or (result.model.name if result.model else result.protocol.name)
    varying = [k for k in range(2) if len({key[k] for key in curves}) > 1]
    for key, curve in curves.items():
        (intervals, means, sds), index = np.transpose(sorted(curve)), len(ax.lines)
        line_style = lines.get_line_style(
            style.choose_colour(ax, style.get_colour(index)), index, 1
        )
        line_style |= {"markersize": 5, "linewidth": None, "linestyle": lines.get_dashes(index)}
        text = ", ".join(map(style.format_label, [label, *(key[k] for k in varying)]))
        lines.draw_line(ax, intervals, means, sds, np.ptp(intervals) / 50, label=text, **line_style)
    style.add_legend(ax, ax.get_legend_handles_labels()[0])
    ax.set(xlabel="CS-US interval (time units)", ylabel=view.format_measure_label(measure))
    return ax


def _compute_interval(view: View, group: str) -> float:
    """Return the time from cue onset to US onset on the group's last written trial with both.

    A range of durations counts as its midpoint. For a protocol from a log, it is the median over
    the last such trial of each subject.
    """
    protocol, changes = view.result.protocol, read_swept_settings(view.result, view.data)
    if isinstance(protocol, LoggedProtocol):
        table = protocol.build_event_table([changes], 1, 0)
        orders = table.template_indices[list(protocol.groups).index(group)]
        if protocol.subject_labels:
            orders = orders[match_subjects(view.data["subject"].values, protocol.subject_labels)]
    else:
        design = protocol.resolve_timing(changes)
        orders = get_written_order(design[group], get_first_template_indices(design)[group])[None]
        midpoints = np.full((*orders.shape, len(JITTERED)), 0.5) if has_jitter(design) else None
        table = build_schedule(
            protocol, 1, [design], StoredDraws(0, orders, orders, midpoints)
        ).events
        orders = table.template_indices
    cue = Measure("cs", window=(0, 1), align="cue_onset")
    outcome = view.outcomes[0] if len(view.outcomes) == 1 else None
    us = Measure("us", window=(0, 1), align="us_onset", stimulus=outcome)
    delays = compute_alignment_times(us, table) - compute_alignment_times(cue, table)
    intervals = np.append(delays[0], np.nan)[orders]
    if last := [row[np.isfinite(row)][-1] for row in intervals if np.isfinite(row).any()]:
        return float(np.median(last))
    raise InputError(f"Group {group!r} never pairs a cue with the US. Exclude it with group=.")

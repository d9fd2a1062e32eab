"""A binned measure against the time in its window, by trial type and phase."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes

from ..batch.measure import Measure
from ..batch.measure_table import convert_window
from ..errors import InputError
from ..protocol.protocol import Protocol
from ..result.columns import read_measures
from ..result.result import Result
from ..result.selection import Names, Point, Subject, select_names
from . import lines, style
from .learning import LineStyles
from .variables import format_outcome_suffix
from .view import TrialSet, View

if TYPE_CHECKING:
    import xarray as xr

_EVENT_NAMES = {
    "trial": "trial start",
    "cue_onset": "cue onset",
    "cue_offset": "cue offset",
    "us_onset": "US onset",
}
_MAX_COLUMNS, _MAX_DEFAULT_PHASES = 4, 12
_MARKERS_PER_LINE = 12


def plot_bins(
    result: Result,
    measure: str | None = None,
    *,
    cue: str | None = None,
    types: Names = None,
    phase: Names = None,
    group: Names = None,
    subject: Subject = None,
    point: Point = None,
    outcome: str | None = None,
    ax: Axes | Sequence[Axes] | None = None,
) -> Any:
    """Draw a binned measure against time, with a panel for each phase and a line for each type.

    A line is the mean over each subject's trials, and then over subjects. Time is in seconds if
    the protocol has a `time_unit`.

    Parameters
    ----------
    measure : str, optional
        The name of a `Measure` with `bins`; the first by default.
    cue : str, optional
        The cue, for a variable of the cues.
    types : str or list of str, optional
        Such as ``["A+", "B-"]``; all by default. All but the six most frequent are grey.
    phase : str or list of str, optional
        By default all in which the measure has a value, up to twelve.
    group, subject, point, outcome
        As for `plot_weights`.
    ax : Axes or list of Axes, optional
        One for each phase.

    Returns
    -------
    Figure or Axes
        The new figure, or `ax` if it was passed.
    """
    result = result.select_outcome(outcome)
    view = View.from_result(result, group, subject, point)
    binned = {name: item for name, item in read_measures(view.data).items() if item.bins}
    if not binned:
        raise InputError(
            "This result has no measure with bins. Pass one to simulate, as "
            "measures={'epoch': Measure('response', window=(0, 20), bins=20)}."
        )
    name = select_names(measure, list(binned), "measure with bins")[0]
    trial_sets = _select_trial_sets(view, _select_cue(view.data[name], cue), types, phase)
    present = {s.template.phase for s in trial_sets}
    phases = [name for name in result.protocol.phases if name in present]
    shown = phases[:_MAX_DEFAULT_PHASES] if phase is None else phases
    panels = _prepare_panels(ax, shown)

    colours = _assign_colours(trial_sets)
    styles = LineStyles(view.groups, colours, panels[0])
    times, time_label = compute_bin_axis(binned[name], result.protocol)
    marker_gap = np.ptp(times) / _MARKERS_PER_LINE or 1
    for panel, phase_name in zip(panels, shown, strict=True):
        background = []
        for group_name, template, _, values in trial_sets:
            if template.phase != phase_name:
                continue
            mean, sd = lines.compute_mean_and_sd(lines.compute_finite_mean(values, axis=1))
            if template.label in colours:
                line_style = styles.get_style(group_name, template.label)
                lines.draw_line(panel, times, mean, sd, marker_gap, **line_style)
            else:
                background.append((times, mean))
        lines.draw_background_lines(panel, background)
        if times[0] < 0 < times[-1]:
            panel.axvline(0, color=style.GREY, linewidth=0.6, zorder=1)
        panel.set_title(style.format_label(phase_name), fontsize="medium")
        panel.set_xlabel(time_label)
    suffix = "" if cue is None else f" of {style.format_label(cue)}"
    for panel in panels[:: _MAX_COLUMNS if ax is None else 1]:
        panel.set_ylabel(
            style.format_label(name) + suffix + format_outcome_suffix(result) + view.sd_suffix
        )
    grey_count = len({s.template.label for s in trial_sets}) - len(colours)
    handles = styles.make_handles() + lines.make_background_handles(grey_count, "type")
    style.add_legend(panels[:_MAX_COLUMNS][-1], handles, beside=ax is None)
    if len(shown) < len(phases):
        panels[0].figure.suptitle(f"The first {len(shown)} of {len(phases):,} phases")
    return panels[0].figure if ax is None else ax


def compute_bin_axis(measure: Measure, protocol: Protocol) -> tuple[np.ndarray, str]:
    """Return the centres of the bins and the axis label. Response windows differ in length."""
    assert measure.bins
    if measure.window is None:
        return np.arange(1.0, measure.bins + 1), "Bin of the response window"
    centers = np.linspace(*convert_window(measure, protocol), 2 * measure.bins + 1)[1::2]
    event = _EVENT_NAMES[measure.align]
    if measure.stimulus:
        event = f"{event.split()[1]} of {style.format_label(measure.stimulus)}"
    if protocol.explicit_time_unit is None:
        return centers, f"Time from {event} (time units)"
    return centers * protocol.seconds_per_unit, f"Time from {event} (s)"


def _select_cue(variable: xr.DataArray, cue: str | None) -> xr.DataArray:
    if "cue" not in variable.dims:
        if cue is not None:
            raise InputError(f"{variable.name!r} has no cue axis. Remove cue={cue!r}.")
        return variable
    cues = list(variable["cue"].values)
    if cue is None and len(cues) > 1:
        raise InputError(
            f"{variable.name!r} has a value for each cue. Pass one, as cue={cues[0]!r}."
        )
    return variable.sel(cue=select_names(cue, cues, "cue")[0], drop=True)


def _select_trial_sets(
    view: View, variable: xr.DataArray, types: Names, phase: Names
) -> list[TrialSet]:
    trial_sets = list(view.split_by_type(variable))
    labels = select_names(types, [*{s.template.label: 0 for s in trial_sets}], "trial type")
    phases = select_names(phase, [*{s.template.phase: 0 for s in trial_sets}], "phase")
    selected = [
        s
        for s in trial_sets
        if s.template.label in labels and s.template.phase in phases and np.isfinite(s.values).any()
    ]
    if not selected:
        raise InputError(f"{variable.name!r} has no value in the trials of {types=} and {phase=}.")
    return selected


def _assign_colours(trial_sets: list[TrialSet]) -> dict[str, str]:
    """Types of one cue share a panel and an x range, so each type has its own colour."""
    counts = dict.fromkeys((s.template.label for s in trial_sets), 0)
    for trial_set in trial_sets:
        counts[trial_set.template.label] += trial_set.numbers.shape[1]
    labels = [list(counts)[k] for k in lines.select_largest(np.array(list(counts.values())))]
    return dict(zip(sorted(labels), style.COLOURS, strict=False))


def _prepare_panels(ax: Any, phases: list[str]) -> list[Axes]:
    if ax is not None:
        if np.size(ax) != len(phases):
            raise InputError(
                f"ax needs {len(phases)} axes, one for each phase, but got {np.size(ax)}. "
                f"Or select one, as phase={phases[0]!r}."
            )
        return [style.prepare_axes(panel) for panel in np.ravel(ax)]
    shape = math.ceil(len(phases) / _MAX_COLUMNS), min(len(phases), _MAX_COLUMNS)
    size = 3 + 3 * shape[1], 0.4 + 3 * shape[0]
    grid = style.create_subplots(*shape, figsize=size, sharey=True, squeeze=False)[1].ravel()
    for unused in grid[len(phases) :]:
        unused.remove()
    return [style.prepare_axes(panel) for panel in grid[: len(phases)]]

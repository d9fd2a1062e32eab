"""A recorded variable against the time in the trial, across training."""

from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm, to_hex
from matplotlib.ticker import MaxNLocator

from ..errors import InputError, make_unknown_name_error
from ..result.result import Result
from ..result.selection import Names, Point, Subject, select_names
from ..validation import validate_integer, validate_number
from . import style
from .time_series import list_recorded_variables
from .variables import format_variable_label, split_by_cue
from .view import View

_DEFAULT_LINE_COUNT = 6
#: For each result on one Axes: a colormap, and its lightest and darkest position.
_GRADIENTS = (("viridis", 0.85, 0), ("Oranges", 0.25, 0.9), ("Greys", 0.25, 1), ("RdPu", 0.2, 0.7))
_MAX_STIMULUS_BARS = 6
_BAR_PITCH = 0.055
_BAR_RESOLUTION = 100
#: More rows than this exceed the pixel height, and are antialiased.
_MAX_UNSMOOTHED_ROWS = 300


class _TrialSeries(NamedTuple):
    """One run's time series, split by trial. `values` is (trial, time); `numbers` count from 1."""

    numbers: np.ndarray
    times: np.ndarray
    values: np.ndarray


def plot_within_trial(
    result: Result,
    variable: str = "response",
    *,
    trials: Any = None,
    phase: Names = None,
    trial_type: Names = None,
    cue: str | None = None,
    until: float | None = None,
    group: str | None = None,
    subject: Subject = None,
    point: Point = None,
    outcome: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a recorded variable against the time in the trial, with a line for each trial.

    Parameters
    ----------
    variable : str
        The recorded variable.
    trials : int or list of int, optional
        Trial numbers. By default six, from the first to the last and denser early in training.
    phase, trial_type : str or list of str, optional
        Select the trials of these phases, or of these types, such as ``"A+"``.
    cue : str, optional
        The cue, for a variable with a cue axis. Its elements are summed.
    until : float, optional
        The last time shown; by default twice the duration of the stimuli, at most the whole trial.
    group, subject, point, outcome : optional
        The run; by default the first subject of the first group, and the first outcome.
    ax : Axes, optional
        The axes to draw on; new ones by default.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    result = result.select_outcome(outcome)
    view = View.from_run(result, group, subject, point)
    numbers, times, values = _split_by_trial(view, variable, cue, until, trials, phase, trial_type)
    if trials is None and len(numbers) > _DEFAULT_LINE_COUNT:
        skips = np.linspace(0, 1, _DEFAULT_LINE_COUNT) ** 2 * (len(numbers) - _DEFAULT_LINE_COUNT)
        rows = np.arange(_DEFAULT_LINE_COUNT) + skips.round().astype(int)
        numbers, values = numbers[rows], values[rows]
    ax, handles = style.prepare_axes(ax), []
    for number, y, colour in zip(numbers, values, _choose_gradient(ax, len(numbers)), strict=True):
        template = view.schedule.events.get_template(
            0, view.run_events.template_indices[number - 1]
        )
        label = f"Trial {number} ({style.format_label(template.label)})"
        dashes = "-" if view.list_us_pulses(template) else "--"
        handles += ax.plot(times, y, dashes, color=colour, label=label)
    style.add_legend(ax, handles[:: -(-len(handles) // (2 * _DEFAULT_LINE_COUNT))], beside=True)
    ax.set(xlim=times[[0, -1]], ylabel=_format_value_label(result, variable, cue))
    _draw_time_axis(ax, view, numbers, times[-1])
    return ax


def plot_trial_image(
    result: Result,
    variable: str | None = None,
    *,
    trials: Any = None,
    phase: Names = None,
    trial_type: Names = None,
    cue: str | None = None,
    until: float | None = None,
    group: str | None = None,
    subject: Subject = None,
    point: Point = None,
    outcome: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a recorded variable as an image, with a row for each trial and time along the rows.

    Parameters
    ----------
    variable : str, optional
        By default the TD error `delta` if it was recorded, and otherwise the response.
    trials, phase, trial_type, cue, until, group, subject, point, outcome, ax
        As for `plot_within_trial`, except that all trials are shown by default.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    result = result.select_outcome(outcome)
    variable = variable or ("delta" if "delta" in list_recorded_variables(result) else "response")
    view = View.from_run(result, group, subject, point)
    numbers, times, values = _split_by_trial(view, variable, cue, until, trials, phase, trial_type)
    ax = style.prepare_axes(ax, figsize=(7, 4.5))
    is_signed = np.nanmin(values) < -1e-3 * abs(np.nanmax(values))
    half_step = (times[1] - times[0]) / 2
    image = ax.imshow(
        values,
        extent=(-half_step, times[-1] + half_step, len(numbers) + 0.5, 0.5),
        aspect="auto",
        interpolation="nearest" if len(numbers) <= _MAX_UNSMOOTHED_ROWS else "antialiased",
        cmap="RdBu_r" if is_signed else "viridis",
        norm=CenteredNorm() if is_signed else None,
    )
    ax.figure.colorbar(image, ax=ax, label=_format_value_label(result, variable, cue))
    ax.yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    number_by_row = dict(enumerate(numbers.tolist(), 1))
    ax.yaxis.set_major_formatter(lambda row, _: str(number_by_row.get(round(row), "")))
    ax.set_ylabel("Trial")
    _draw_time_axis(ax, view, numbers, times[-1])
    return ax


def _choose_gradient(ax: Axes, line_count: int) -> list[Any]:
    """Return colours from light to dark, from the first colormap that `ax` does not use."""
    used = style.get_used_colours(ax)
    for name, lightest, darkest in _GRADIENTS:
        colours = colormaps[name](np.linspace(lightest, darkest, line_count + 1)[1:])
        if to_hex(colours[-1]) not in used:
            break
    return style.replace_used_colours(colours, used)


def _format_value_label(result: Result, variable: str, cue: str | None) -> str:
    name = "TD error " * (variable == "delta") + format_variable_label(result, variable)
    return name if cue is None else f"{name} of {style.format_label(cue)}"


def _split_by_trial(
    view: View,
    variable: str,
    cue: str | None,
    until: float | None,
    trials: Any,
    phase: Names,
    trial_type: Names,
) -> _TrialSeries:
    run = view.get_run_data()
    series, clock = _get_time_series(view.result, run, variable, cue), run["time"].values
    numbers = _select_trial_numbers(run, trials, phase, trial_type)
    starts, stops = view.run_events.edges[[numbers - 1, numbers]]
    if until is None:
        templates = view.run_events.trials[numbers - 1]
        until = max(2 * templates["duration"].max(), templates["window_stop"].max())
    durations = stops - starts
    until = min(validate_number(until, "until"), durations.max())
    times = clock[clock <= until * (1 + 1e-9)]
    if len(times) < 2:
        raise InputError(f"until={until:g} spans under 2 samples. Raise until or lower record_dt.")
    # Interpolate only between a trial's samples, so that no value comes from an adjacent trial.
    first, last = np.searchsorted(clock, np.array([starts, stops]) - 1e-6 * clock[1]) - [[0], [1]]
    earliest, latest = clock[np.minimum(first, last), None], clock[last, None]
    values = np.interp(np.add.outer(starts, times).clip(earliest, latest), clock, series)
    values[times > durations[:, None] * (1 + 1e-9)] = np.nan  # these belong to the next trial
    return _TrialSeries(numbers, times, values)


def _get_time_series(result: Result, run: Any, variable: str, cue: str | None) -> np.ndarray:
    if variable not in (recorded := list_recorded_variables(result)):
        recordable = result.model.system.recordable_names if result.model else recorded
        if variable not in recordable:
            raise make_unknown_name_error("variable", variable, recordable)
        raise InputError(f"{variable!r} was not recorded. Pass record={variable!r} to simulate.")
    if "cue_post" in run[variable].dims:
        raise InputError(f"{variable!r} has a value for each pair of cues; use plot_time_course.")
    if cue is not None and "cue" not in run[variable].dims:
        raise InputError(f"{variable!r} has no cue axis. Remove cue={cue!r}.")
    names, values = split_by_cue(run[variable], cue)
    if len(names) > 1:
        raise InputError(f"{variable!r} has a value for each cue. Pass one, as cue={names[0]!r}.")
    return np.asarray(values[:, 0].sum(axis=-1))


def _select_trial_numbers(run: Any, trials: Any, phase: Names, trial_type: Names) -> np.ndarray:
    numbers: np.ndarray = run["trial"].values
    mask = np.ones(len(numbers), dtype=bool)
    for coordinate, names in (("phase", phase), ("type", trial_type)):
        labels = run[coordinate].values
        mask &= np.isin(
            labels, select_names(names, [*dict.fromkeys(labels)], f"trial {coordinate}")
        )
    if trials is not None:
        requested = [validate_integer(n, "A trial", minimum=1) for n in np.ravel(trials).tolist()]
        if missing := set(requested) - set(numbers.tolist()):
            raise InputError(
                f"There is no trial {min(missing)}; the range is {numbers[0]} to {numbers[-1]}."
            )
        mask &= np.isin(numbers, requested)
    if not mask.any():
        raise InputError(f"No trial matches all of {trials=}, {phase=} and {trial_type=}.")
    return np.asarray(numbers[mask])


def _draw_time_axis(ax: Axes, view: View, numbers: np.ndarray, until: float) -> None:
    """Label the x axis, and draw a bar above it for each distinct pulse of the trials `numbers`."""
    dims = [dim for dim in ("group", "subject") if view.result.data.sizes[dim] > 1]
    run_label = ", ".join(f"{dim} {style.format_label(view.data[dim].item())}" for dim in dims)
    ax.set_xlabel(f"Time in the trial (time units)\n{run_label}".rstrip("\n"))

    table, run = view.schedule.events, view.run_events
    first_occurrences = np.unique(run.template_indices[numbers - 1], return_index=True)[1]
    pulses = run.pulses[np.isin(run.pulses["trial_index"], numbers[first_occurrences] - 1)]
    spans, seen = {}, set()
    for start, stop, _, stimulus, trial in np.sort(pulses, order=["trial_index", "start"]).tolist():
        start, stop = (round(time - run.edges[trial], 6) for time in (start, stop))
        # Under jitter, a stimulus has one bar for all pulses that differ by less than it can show.
        key = (
            round(start / until * _BAR_RESOLUTION),
            round(stop / until * _BAR_RESOLUTION),
            stimulus,
        )
        if start < until and stimulus != run.trials["context_index"][trial] and key not in seen:
            seen.add(key)
            spans[start, stop, stimulus] = stimulus not in table.outcome_indices, stop - start
    suffixes = {}
    if len(spans) > _MAX_STIMULUS_BARS:  # then one bar covers all pulses of a stimulus
        for stimulus, group in groupby(sorted(spans, key=itemgetter(2)), itemgetter(2)):
            if len(own := list(group)) > 1:
                envelope = min(span[0] for span in own), max(span[1] for span in own), stimulus
                spans[envelope] = max([spans.pop(span) for span in own])
                suffixes[stimulus] = " (range)"
    options: Any = {"transform": ax.get_xaxis_transform(), "clip_on": False}
    for row, span in enumerate(sorted(spans, key=spans.__getitem__)[:_MAX_STIMULUS_BARS]):
        y, stop, name = 1 + _BAR_PITCH * (row + 0.6), min(span[1], until), table.stimuli[span[2]]
        ax.hlines(y, span[0], stop, color=view.palette.get_colour(name), linewidth=4, **options)
        text = f" {style.format_label(name)}{suffixes.get(span[2], '')}"
        ax.text(stop, y, text, va="center", fontsize="small", **options)

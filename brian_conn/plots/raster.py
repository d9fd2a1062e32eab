"""Spike rasters."""

import math

import numpy as np
from matplotlib.axes import Axes

from ..result.result import Result
from ..result.schema import OUTPUT_POPULATION
from ..result.selection import Subject
from . import style
from .view import View

_MAX_POPULATIONS = 8
_MAX_NEURONS_PER_BAND = 20
#: Many more spikes would fill a band with solid colour.
_MAX_SPIKES_PER_BAND = 4000


def plot_raster(
    result: Result,
    *,
    group: str | None = None,
    subject: Subject = None,
    outcome: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw one subject's spikes against trials, in a band for each population.

    A band shows up to 20 neurons, and fewer at high firing rates.

    Parameters
    ----------
    group : str, optional
        The first by default.
    subject : int or str, optional
        The first by default.
    outcome : str, optional
        The outcome whose network is drawn; the first by default.
    ax : Axes, optional
        The axes to draw on; new ones by default.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    result = result.select_outcome(outcome)
    spikes, view = result.spikes, View.from_run(result, group, subject, None)
    run, edges = view.get_run_data(), view.run_events.edges
    spikes = spikes[(spikes.group == view.groups[0]) & (spikes.subject == run["subject"].item())]
    bands = list(spikes.groupby("population", observed=True))[-_MAX_POPULATIONS:]
    limits = {n: math.ceil(_MAX_SPIKES_PER_BAND * b.neuron.nunique() / len(b)) for n, b in bands}
    # Input bands show equally many neurons, so that their densities are comparable.
    input_limit = min((limits[name] for name in limits if name != OUTPUT_POPULATION), default=1)
    ax, labels = style.prepare_axes(ax), []
    colour = style.choose_colour(ax, "black")
    for index, (name, band) in enumerate(bands):
        is_output, active = name == OUTPUT_POPULATION, np.unique(band["neuron"])
        neuron_count = min(_MAX_NEURONS_PER_BAND, limits[name] if is_output else input_limit)
        neurons = active[np.unique(np.linspace(0, len(active) - 1, neuron_count).astype(int))]
        band = band[band["neuron"].isin(neurons)]
        # Trial n spans n - 1/2 to n + 1/2, regardless of its duration.
        x = np.interp(band["time"], edges, np.arange(len(edges)) + 0.5)
        y = index + 0.8 * ((np.searchsorted(neurons, band["neuron"]) + 0.5) / len(neurons) - 0.5)
        height = float(np.clip(70 / len(bands) / len(neurons), 1, 6))
        ax.plot(x, y, "|", color=colour, ms=height, mew=0.4, rasterized=True)
        labels.append("output" if is_output else style.format_label(name))
    if not bands:
        ax.text(0.5, 0.5, "No spikes", transform=ax.transAxes, ha="center", color=style.GREY)
    ax.set_yticks(range(len(bands)), labels)
    ax.set(ylim=(max(len(bands), 1) - 0.5, -0.5), ylabel="Spikes")
    view.trial_axis.draw_axis(ax, set(run["phase"].values))
    return ax

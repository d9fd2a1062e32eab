"""Reads a `StateMonitor` of the user's `Synapses` as one weight for each cue."""

from typing import Any, NamedTuple

import brian2
import numpy as np

from .. import validation
from ..brian.internals import get_clock_time, get_live_array
from ..errors import InputError, make_unknown_name_error
from .stimuli import Stimuli


class CueWeights(NamedTuple):
    """The mean over each cue's recorded synapses, in SI units; NaN for a cue that has none."""

    #: (trial, cue), after the trial's ITI
    by_trial: np.ndarray
    #: (sample, cue)
    time_series: np.ndarray


def is_synapse_monitor(monitor: Any) -> bool:
    return isinstance(monitor, brian2.StateMonitor) and isinstance(monitor.source, brian2.Synapses)


def find_cue_synapses(monitor: Any, stimuli: Stimuli, cues: Any) -> np.ndarray | None:
    """Return (cue, recorded synapse): whether the cue's neurons are presynaptic to the synapse.

    Without `cues`, that is known only for synapses from the groups of `stimuli`.
    """
    synapses, names = monitor.source, stimuli.protocol.cues
    # These index the whole group, also where the source is a slice of it.
    sources = np.array(get_live_array(synapses, "_synaptic_pre"))[monitor.record]
    group_name = _get_whole_group(synapses.source).name
    if cues is None:
        sizes = {stimuli.levels.name: 1}
        if stimuli.neurons and stimuli.spikes is not None:
            sizes[stimuli.spikes.name] = stimuli.neurons
        if group_name not in sizes:
            return None
        return np.asarray(sources // sizes[group_name] == np.arange(len(names))[:, None])
    mask = np.zeros((len(names), len(sources)), dtype=bool)
    for name, neurons in validation.validate_mapping(cues, "cues").items():
        if name not in names:
            raise make_unknown_name_error("cue", name, names)
        if isinstance(neurons, brian2.Group):
            if _get_whole_group(neurons).name != group_name:
                raise InputError(f"cues[{name!r}] is not presynaptic to {synapses.name!r}.")
            indices = np.arange(neurons.start, neurons.stop)
        else:
            indices = validation.validate_numbers(np.ravel(neurons), f"cues[{name!r}]")
            if not np.isin(indices, np.arange(len(synapses.source))).all():
                raise InputError(
                    f"cues[{name!r}] must hold indices from 0 to {len(synapses.source) - 1}."
                )
            indices = indices + synapses.source.start
        mask[names.index(name)] = np.isin(sources, indices)
    return mask


def read_cue_weights(
    monitor: Any,
    stimuli: Stimuli,
    variable: str,
    mask: np.ndarray,
    recorded: np.ndarray,
    sample_steps: np.ndarray,
) -> CueWeights:
    """`recorded` has the step of the experiment at each of the monitor's samples."""
    if not mask.any():
        raise InputError(f"The monitor {monitor.name!r} records no synapse from a cue's neurons.")
    events = stimuli.run_events
    values = np.array(getattr(monitor, f"{variable}_"), dtype=float)
    # A monitor records at the start of a step, so only the synapses have the state at the end.
    elapsed = get_clock_time(stimuli.clock) - stimuli.get_start_time()
    if round(elapsed / float(stimuli.clock.dt)) == events.edges[-1]:
        final = np.array(getattr(monitor.source, f"{variable}_")[:])[monitor.record]
        recorded, values = np.append(recorded, events.edges[-1]), np.column_stack([values, final])
    means = np.array([values[row].mean(axis=0) if row.any() else recorded * np.nan for row in mask])
    indices = recorded.searchsorted(events.edges[1:], side="right") - 1
    is_stale = recorded[indices] < events.windows[:, 1] if len(recorded) else indices < 0
    for trial in np.flatnonzero(is_stale | (indices < 0))[:1]:
        raise InputError(
            f"The monitor {monitor.name!r} has no sample between the response window of trial "
            f"{trial + 1} and the end of its ITI. Keep it active, and record with a smaller dt."
        )
    time_series = [np.interp(sample_steps, recorded, mean) for mean in means]
    return CueWeights(means.T[indices], np.column_stack(time_series))


def _get_whole_group(group: Any) -> Any:
    return group.source if isinstance(group, brian2.Subgroup) else group

"""The settings `intensity` and `features` for an event log: `cue_patterns.py` on arrays."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ... import limits
from ..settings import CUE_SETTINGS

#: Removes the rounding errors of a running sum of levels.
_LEVEL_DECIMAL_PLACES = 12


class TrialPulses(NamedTuple):
    """An entry for each pulse, with times from the start of its trial."""

    trial: np.ndarray
    start: np.ndarray
    stop: np.ndarray
    stimulus: np.ndarray
    level: np.ndarray


def convert_to_units(
    pulses: TrialPulses,
    stimulus_names: Sequence[str],
    unit_indices: Mapping[str, int],
    settings: Mapping[str, Any],
) -> TrialPulses:
    """Convert pulses that index `stimulus_names` to pulses of the units that those drive."""
    intensities, features = (settings[name] or {} for name in CUE_SETTINGS)
    if not intensities and not features:
        indices = np.array([unit_indices[name] for name in stimulus_names])
        return pulses._replace(stimulus=indices[pulses.stimulus])
    patterns = [
        {
            unit_indices[unit]: level
            for unit, weight in features.get(name, {name: 1.0}).items()
            if (level := weight * intensities.get(name, 1.0))
        }
        for name in stimulus_names
    ]
    sources, entries = expand_indices(pulses.stimulus, list(map(len, patterns)), "feature")
    units = np.array([unit for pattern in patterns for unit in pattern], dtype=int)
    weights = np.array([level for pattern in patterns for level in pattern.values()])
    levels = pulses.level[sources] * weights[entries]
    timing = pulses.trial[sources], pulses.start[sources], pulses.stop[sources]
    return _sum_overlaps(TrialPulses(*timing, units[entries], levels))


def expand_indices(
    indices: np.ndarray, sizes: Sequence[int], category: str
) -> tuple[np.ndarray, np.ndarray]:
    """Replace each index of a list with that list's entries. `sizes` has the length of each list.

    Return, for each entry, its position in `indices` and its index in the concatenated lists.
    """
    lengths = np.array(sizes)
    counts = lengths[indices]
    limits.require_at_most(limits.MAX_LOG_ROWS, counts.sum(), f"{category} presentations")
    sources = np.arange(len(indices)).repeat(counts)
    shifts = lengths.cumsum()[indices] - counts.cumsum()
    return sources, np.arange(len(sources)) + shifts[sources]


def _sum_overlaps(pulses: TrialPulses) -> TrialPulses:
    """Return a pulse for each interval in which the same pulses of a unit are on."""
    trials, units = np.tile(pulses.trial, 2), np.tile(pulses.stimulus, 2)
    times = np.append(pulses.stop, pulses.start)
    order = np.lexsort([times, units, trials])
    trials, units, times = trials[order], units[order], times[order]
    active_counts = np.where(order < len(pulses.stop), -1, 1).cumsum()
    sums = np.append(-pulses.level, pulses.level)[order].cumsum()
    # Each sum counts from the last time that nothing was on, so errors do not accumulate.
    origins = np.maximum.accumulate(np.where(active_counts == 0, np.arange(len(order)), -1))
    levels = sums - np.append(sums, 0.0)[origins]
    firsts = np.flatnonzero((active_counts[:-1] > 0) & (np.diff(times) > 0))
    levels = levels[firsts].round(_LEVEL_DECIMAL_PLACES).clip(min=np.finfo(float).tiny)
    return TrialPulses(trials[firsts], times[firsts], times[firsts + 1], units[firsts], levels)

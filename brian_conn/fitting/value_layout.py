"""`ValueLayout`: the names and the bounds of all values that a fit estimates."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..batch.parameter_units import split_key
from ..errors import InputError, make_unknown_name_error
from .likelihoods import LIKELIHOODS, NOISE_SD
from .observations import NO_CELL, Columns, index_error_blocks
from .priors import compute_mass
from .settings import Settings

#: Relative to the responses' standard deviation. Smaller residuals are solver error.
_MIN_NOISE = 1e-5


@dataclass(frozen=True)
class ValueLayout:
    """The keys of `bounds`, then each measure's slope and intercept, then its noise values."""

    names: Sequence[str]
    #: Within the support of a value's prior.
    low: np.ndarray
    high: np.ndarray
    is_shared: np.ndarray
    #: The number of values that are not noise values.
    mean_count: int
    # By measure. The intercept follows the slope.
    slope_indices: Mapping[str, int]
    noise_indices: Mapping[str, np.ndarray]


def build_value_layout(settings: Settings, table: Columns) -> ValueLayout:
    entries = list(settings.bounds.items())
    suffixes = {name: f"[{name}]" if name else "" for name in settings.measures}
    slope_indices, noise_indices = {}, {}
    for measure, sign in settings.slope_signs.items():
        if settings.scaled[measure]:
            slope_indices[measure] = len(entries)
            slope_bounds = 0 if sign > 0 else -math.inf, 0 if sign < 0 else math.inf
            entries.append((f"scale_slope{suffixes[measure]}", slope_bounds))
            entries.append((f"scale_intercept{suffixes[measure]}", (-math.inf, math.inf)))
    mean_count = len(entries)
    for measure, likelihood in settings.likelihoods.items():
        rows = np.flatnonzero((table["measure"] == measure) & (table["cell"] != NO_CELL))
        has_bins = getattr(settings.measures[measure], "bins", None) and len(rows)
        bin_count = int(np.bincount(index_error_blocks(table, rows)).max()) if has_bins else 1
        values = LIKELIHOODS[likelihood].list_noise_values(bin_count)
        noise_indices[measure] = len(entries) + np.arange(len(values))
        min_sd = _MIN_NOISE * (float(table["response"][rows].std()) or 1)
        entries += [
            (item.name + suffixes[measure], (min_sd if item == NOISE_SD else item.low, item.high))
            for item in values
        ]
    names = [name for name, _ in entries]
    for name in settings.bounds.keys() & names[len(settings.bounds) :]:
        raise InputError(f"A fit has a value {name!r} of its own. Rename the model's parameter.")
    low, high = np.array([pair for _, pair in entries], dtype=float).T
    for name, prior in settings.priors.items():
        if name not in names:
            raise make_unknown_name_error("fitted value in priors", name, names)
        index, support = names.index(name), prior.support()
        if not compute_mass(prior, low[index], high[index]) > 0:
            raise InputError(
                f"The prior of {name!r} has no probability within its bounds, "
                f"({low[index]:g}, {high[index]:g})."
            )
        low[index], high[index] = max(low[index], support[0]), min(high[index], support[1])
    is_shared = _find_shared(settings.shared, names, len(settings.bounds))
    return ValueLayout(names, low, high, is_shared, mean_count, slope_indices, noise_indices)


def _find_shared(shared: Sequence[str], names: Sequence[str], parameter_count: int) -> np.ndarray:
    """The name of a scale or a noise value, without a measure, selects that of every measure."""
    is_shared = np.zeros(len(names), dtype=bool)
    bases = [*names[:parameter_count], *(split_key(name)[0] for name in names[parameter_count:])]
    for name in shared:
        is_selected = np.array([name in pair for pair in zip(names, bases, strict=True)])
        if not is_selected.any():
            raise make_unknown_name_error("fitted value in shared", name, names)
        is_shared |= is_selected
    if is_shared.all():
        raise InputError("shared names every value, which is a pooled fit. Omit shared for that.")
    return is_shared

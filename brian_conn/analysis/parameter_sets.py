"""Parameter sets drawn from a model's declared ranges."""

import numpy as np
import pandas as pd
from scipy.stats import qmc

from ..errors import InputError
from ..model.model import Model

#: A positive range whose ends have at least this ratio is sampled on a logarithmic scale.
_MIN_LOGARITHMIC_RATIO = 10


def draw_parameter_sets(model: Model, count: int, seed: int) -> pd.DataFrame:
    """Return a Latin hypercube of `count` rows, with a column for each parameter with a range.

    A parameter that no equation reads, as after `Model.replace`, gets no column.
    """
    ranges = {name: ends for name, ends in model.ranges.items() if name in model.system.variables}
    if not ranges:
        raise InputError(
            "samples= draws parameters from their ranges, but this model declares none. Write "
            "them as in theta = { value = 0.1, range = [0.01, 1] }."
        )
    quantiles = qmc.LatinHypercube(len(ranges), rng=seed).random(count)
    columns = {}
    for (name, (low, high)), quantile in zip(ranges.items(), quantiles.T, strict=True):
        is_logarithmic = low > 0 and high / low > np.nextafter(_MIN_LOGARITHMIC_RATIO, 0)
        columns[name] = (
            low * (high / low) ** quantile if is_logarithmic else low + (high - low) * quantile
        )
    return pd.DataFrame(columns)

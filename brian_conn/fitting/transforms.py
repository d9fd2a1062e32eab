"""`Transform`: the coordinates in which a fit's values are searched or integrated."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from scipy.special import expit, logit

#: The box of a logarithmic or logistic coordinate, within which no value rounds to its bound.
MAX_COORDINATE = 25.0


class Link(IntEnum):
    LINEAR = 0
    LOG = 1
    LOGIT = 2


@dataclass(frozen=True)
class Transform:
    """A value is ``offset + unit*f(z)``, where f inverts its link. Values are the last axis."""

    links: np.ndarray
    offset: np.ndarray
    unit: np.ndarray
    #: The values' bounds as (2, value), and the coordinates that reach them.
    bounds: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def to_values(self, coords: np.ndarray) -> np.ndarray:
        fractions = self._select(coords, lambda z: np.exp(z.clip(None, MAX_COORDINATE)), expit)
        values = self.offset + self.unit * fractions
        return np.asarray(values.clip(*self.bounds))

    def to_coordinates(self, values: np.ndarray) -> np.ndarray:
        fractions = (values.clip(*self.bounds) - self.offset) / self.unit
        fractions = np.where(self.links == Link.LOGIT, fractions.clip(0, 1), fractions)
        with np.errstate(divide="ignore"):
            coords = self._select(fractions, np.log, logit)
        return np.asarray(coords.clip(self.low, self.high))

    def compute_derivatives(self, coords: np.ndarray) -> np.ndarray:
        """Return the derivative of each value with respect to its coordinate."""
        slopes = self._select(coords, np.exp, lambda z: expit(z) * expit(-z))
        return np.asarray(self.unit * np.where(self.links == Link.LINEAR, 1, slopes))

    def compute_bends(self, coords: np.ndarray) -> np.ndarray:
        """Return the ratio of each value's second derivative to its first."""
        bends = self._select(coords, np.ones_like, lambda z: 1 - 2 * expit(z))
        return np.where(self.links == Link.LINEAR, 0, bends)

    def _select(
        self, array: np.ndarray, *functions: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        result = np.array(array, dtype=float)
        for link, function in zip((Link.LOG, Link.LOGIT), functions, strict=True):
            result[..., self.links == link] = function(array[..., self.links == link])
        return result


def build_unconstrained_transform(
    low: np.ndarray, high: np.ndarray, centre: np.ndarray, unit: np.ndarray
) -> Transform:
    """Logistic between two bounds, logarithmic from one, and otherwise linear about `centre`."""
    has_low, has_high = np.isfinite(low), np.isfinite(high)
    links = has_low.astype(int) + has_high
    offset = np.where(has_low, low, np.where(has_high, high, centre))
    unit = np.where(has_low & has_high, high - low, np.where(has_high, -unit, unit))
    limit = np.where(links == Link.LINEAR, np.inf, MAX_COORDINATE)
    return Transform(links, offset, unit, np.array([low, high]), -limit, limit)


def build_search_transform(base: Transform, shifts: np.ndarray) -> Transform:
    """Make the bounds of the first `len(shifts)` values of `base` reachable.

    Such a value is logarithmic in its magnitude plus its shift if it has one sign, else linear.
    """
    count = len(shifts)
    low, high = (bound[:count] for bound in base.bounds)
    is_log = (low >= 0) | ((high <= 0) & np.isinf(low))
    sign = np.where(low >= 0, 1, -1)
    links, offset, unit = base.links.copy(), base.offset.copy(), base.unit.copy()
    links[:count] = np.where(is_log, Link.LOG, Link.LINEAR)
    offset[:count] = np.where(is_log, -sign * shifts, offset[:count])
    unit[:count] = np.where(is_log, sign * shifts, abs(unit[:count]))
    limit = np.full(len(links), np.inf)
    unbounded = Transform(links, offset, unit, base.bounds, -limit, limit)
    ends = np.sort(unbounded.to_coordinates(base.bounds), axis=0)
    ends[:, count:] = base.low[count:], base.high[count:]
    ends[1] = np.where(np.isinf(ends[1]) & (links == Link.LOG), MAX_COORDINATE, ends[1])
    return Transform(links, offset, unit, base.bounds, ends[0], ends[1])

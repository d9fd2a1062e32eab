"""The correlation of the errors within a trial: a common offset, plus an autoregression over bins.

Arrays have the axes (point, ..., trial, bin). A trial's observed bins come first, then padding.
"""

from typing import NamedTuple

import numpy as np


class Whitening(NamedTuple):
    """A linear map that decorrelates errors. Its arrays are (point, 1, trial or 1, bin)."""

    #: Of an error, and of the errors of the one and two preceding observed bins.
    coefficients: tuple[np.ndarray, np.ndarray, np.ndarray]
    #: The common offset's standard deviation, after the autoregression is removed.
    offset: np.ndarray
    #: (point, trial or 1), of the correlation matrix.
    log_determinant: np.ndarray

    def apply(self, errors: np.ndarray) -> np.ndarray:
        """Whiten (point, any, trial, bin)."""
        return remove_offset(_filter_errors(self.coefficients, errors), self.offset)


def build_whitening(correlations: np.ndarray, bins: np.ndarray) -> Whitening:
    """`correlations` is (point, up to 3): the offset's share of the variance, then the partial
    autocorrelations at lags 1 and 2. `bins` is (point, trial or 1, bin), from 1, and 0 for padding.

    An error is conditioned on the two preceding observed ones. Where bins are missing, that is
    exact for a first-order autoregression, and otherwise an approximation with a proper density.
    """
    padded = np.pad(correlations, ((0, 0), (0, 3 - correlations.shape[1])))
    share, first, second = padded.T
    # The last column stays 0, for the lag -1 of a predecessor that does not exist.
    by_lag = np.zeros((len(share), bins.max() + 2))
    by_lag[:, 0], by_lag[:, 1] = 1, first
    for lag in range(2, by_lag.shape[1] - 1):
        by_lag[:, lag] = first * (1 - second) * by_lag[:, lag - 1] + second * by_lag[:, lag - 2]

    def get_correlation(later: np.ndarray, earlier: np.ndarray) -> np.ndarray:
        lags = np.where((bins > 0) & (earlier > 0), later - earlier, -1)
        return np.take_along_axis(by_lag[:, None], lags, axis=2)

    previous = _shift_bins(bins)
    before = _shift_bins(previous)
    near, far = get_correlation(bins, previous), get_correlation(bins, before)
    between = get_correlation(previous, before)
    far_weight = (far - near * between) / (1 - between**2)
    near_weight = near - far_weight * between
    share = share[:, None, None]
    variance = (1 - near_weight * near - far_weight * far) * (1 - share)
    variance = np.where(bins > 0, variance, 1)
    gain = (bins > 0) / np.sqrt(variance)
    offset = gain * (1 - near_weight - far_weight) * np.sqrt(share)
    log_determinant = np.log(variance).sum(axis=-1) + np.log1p((offset**2).sum(axis=-1))
    coefficients = gain[:, None], (-gain * near_weight)[:, None], (-gain * far_weight)[:, None]
    return Whitening(coefficients, offset[:, None], log_determinant)


def remove_offset(values: np.ndarray, offset: np.ndarray, inverse: bool = False) -> np.ndarray:
    """Multiply by the inverse square root of ``I + outer(offset, offset)``, or undo that."""
    root = np.sqrt(1 + (offset**2).sum(axis=-1, keepdims=True))
    factor = 1 / (root + 1) if inverse else -1 / (root * (root + 1))
    projection = np.einsum("...k,...k->...", offset, values)[..., None]
    return np.asarray(values + factor * projection * offset)


def color_errors(whitening: Whitening, white: np.ndarray) -> np.ndarray:
    """Invert `Whitening.apply`."""
    errors = remove_offset(white, whitening.offset, inverse=True)
    gain, near, far = whitening.coefficients
    for k in range(errors.shape[-1]):  # the weight of a predecessor that does not exist is 0
        explained = near[..., k] * errors[..., k - 1] + far[..., k] * errors[..., k - 2]
        errors[..., k] = (errors[..., k] - explained) / np.where(gain[..., k], gain[..., k], 1)
    return errors


def _filter_errors(coefficients: tuple[np.ndarray, ...], errors: np.ndarray) -> np.ndarray:
    gain, near, far = coefficients
    filtered: np.ndarray = gain * errors
    for lag, weights in enumerate((near, far), 1):
        term: np.ndarray = weights[..., lag:] * errors[..., :-lag]
        lagged: np.ndarray = filtered[..., lag:]
        lagged += term
    return filtered


def _shift_bins(bins: np.ndarray) -> np.ndarray:
    return np.pad(bins[..., :-1], ((0, 0), (0, 0), (1, 0)))

"""Fuzzy ART and ARTMAP in Numba: cached norms, one vectorised overlap a category, and no sort."""

import numpy as np
from numba import njit


@njit(fastmath=True)
def _compute_overlaps(pattern, weights, count, overlaps):
    for j in range(count):
        total = 0.0
        for k in range(len(pattern)):
            total += min(pattern[k], weights[j, k])
        overlaps[j] = total


@njit
def _find_winner(overlaps, sizes, count, min_overlap, alpha):
    winner, max_choice = -1, -1.0
    for j in range(count):
        if overlaps[j] >= min_overlap:
            choice = overlaps[j] / (alpha + sizes[j])
            if choice > max_choice:
                winner, max_choice = j, choice
    return winner


@njit
def fit(X, y, rho, alpha=1e-3, epsilon=1e-10):
    """One pass of fast learning with MT+ on complement-coded `X`. A constant `y` is Fuzzy ART."""
    row_count, feature_count = len(X), X.shape[1] // 2
    weights, sizes, overlaps = np.empty_like(X), np.empty(row_count), np.empty(row_count)
    labels, classes, count = np.empty(row_count, np.int64), np.empty(row_count, np.int64), 0
    for row in range(row_count):
        _compute_overlaps(X[row], weights, count, overlaps)
        winner = _find_winner(overlaps, sizes, count, rho * feature_count, alpha)
        while winner >= 0 and classes[winner] != y[row]:
            min_overlap = overlaps[winner] + epsilon * feature_count
            winner = _find_winner(overlaps, sizes, count, min_overlap, alpha)
        if winner < 0:
            winner, count = count, count + 1
            weights[winner], sizes[winner], classes[winner] = X[row], feature_count, y[row]
        else:
            for k in range(X.shape[1]):
                weights[winner, k] = min(weights[winner, k], X[row, k])
            sizes[winner] = overlaps[winner]
        labels[row] = winner
    return labels, weights[:count], sizes[:count]


@njit
def predict(X, weights, sizes, rho, alpha=1e-3):
    labels, overlaps = np.empty(len(X), np.int64), np.empty(len(weights))
    for row in range(len(X)):
        _compute_overlaps(X[row], weights, len(weights), overlaps)
        labels[row] = _find_winner(overlaps, sizes, len(weights), rho * (X.shape[1] // 2), alpha)
    return labels

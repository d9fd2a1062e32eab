"""Fisher scoring with bounds and damping, for many problems at once.

Arrays have the axes (problem, member, value). The members of a problem are subjects that share some
values. Without shared values, each subject is a problem with one member.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .objective import Linearization
from .transforms import Link, Transform

#: The largest step of a logarithmic or logistic coordinate.
_MAX_STEP = 1.5
_MAX_ITERATIONS = 200
#: A search stops if its density increases negligibly over this many iterations.
_STALL_ITERATION_COUNT, _STALL_FACTOR = 8, 30


class Modes(NamedTuple):
    coords: np.ndarray
    linearization: Linearization
    #: (problem,)
    converged: np.ndarray

    @property
    def log_densities(self) -> np.ndarray:
        return np.asarray(self.linearization.log_density.sum(axis=1))


def maximize_batch(
    linearize: Callable[[np.ndarray, np.ndarray], Linearization],
    starts: np.ndarray,
    transform: Transform,
    min_gain: float,
    is_shared: np.ndarray | None = None,
    is_fixed: np.ndarray | bool = False,
    max_iterations: int = _MAX_ITERATIONS,
) -> Modes:
    """Maximise until the predicted gain in log density is below `min_gain`.

    `linearize` takes the coordinates of some problems and their indices.
    """
    coords = starts.copy()
    is_shared = np.zeros(coords.shape[2], dtype=bool) if is_shared is None else is_shared
    max_step = np.where(is_fixed, 0, np.where(transform.links == Link.LINEAR, np.inf, _MAX_STEP))
    max_step = np.broadcast_to(max_step, coords.shape)
    current = linearize(coords, np.arange(len(coords)))
    previous = current.log_density.sum(axis=1)
    active, damping = np.flatnonzero(np.isfinite(previous)), np.full(len(coords), 1e-3)
    for iteration in range(max_iterations):
        totals = current.log_density.sum(axis=1)
        if iteration and not iteration % _STALL_ITERATION_COUNT:
            is_improving = totals[active] - previous[active] > _STALL_FACTOR * min_gain
            active, previous = active[is_improving], totals
        gradient, information = current.gradient[active], current.information[active]
        start, reach = coords[active], max_step[active]
        to_low, to_high = transform.low - start, transform.high - start
        limits = np.maximum(to_low, -reach), np.minimum(to_high, reach)
        steps = _compute_steps(gradient, information, damping[active], limits, is_shared)
        curvature = (information @ steps[..., None])[..., 0]
        gains = abs((steps * (gradient - curvature / 2)).sum(axis=(1, 2)))
        active, steps, gains = (array[gains > min_gain] for array in (active, steps, gains))
        if not len(active):
            break
        candidates = (coords[active] + steps).clip(transform.low, transform.high)
        new = linearize(candidates, active)
        ratio = (new.log_density.sum(axis=1) - totals[active]) / gains
        factor = np.where(ratio > 0.75, 0.2, np.where(ratio > 0.25, 1, np.where(ratio > 0, 4, 10)))
        damping[active] = np.maximum(damping[active] * factor, 1e-9)
        is_accepted = ratio > 0
        accepted = active[is_accepted]
        for array, new_array in zip((coords, *current), (candidates, *new), strict=True):
            array[accepted] = new_array[is_accepted]
    return Modes(coords, current, ~np.isin(np.arange(len(coords)), active))


def _compute_steps(
    gradient: np.ndarray,
    information: np.ndarray,
    damping: np.ndarray,
    limits: tuple[np.ndarray, np.ndarray],
    is_shared: np.ndarray,
) -> np.ndarray:
    """Return damped steps within `limits`. A value that reaches its limit stays there."""

    def pool_shared(array: np.ndarray) -> np.ndarray:
        return np.where(is_shared, array.mean(axis=1, keepdims=True), array)

    norms = np.sqrt(pool_shared(np.einsum("...jj->...j", information)))
    pooled = pool_shared(gradient)
    is_fixed = np.where(pooled > 0, limits[1] <= 0, limits[0] >= 0)
    # A prior may pull on a value that has no curvature, so a tiny one stands in.
    min_norms: np.ndarray = abs(pooled) ** 0.5 / 1000
    norms = np.maximum(norms, min_norms)
    steps, identity = np.zeros_like(gradient), np.eye(gradient.shape[2])
    for _ in range(3):
        gains = 1 / np.where(is_fixed | (norms < 1e-100), np.inf, norms)
        matrix = information * gains[..., None] * gains[..., None, :]
        matrix += damping[:, None, None, None] * identity
        remainder = gradient - (information @ (steps * is_fixed)[..., None])[..., 0]
        solution = solve_shared(matrix, remainder * gains, is_shared)
        unclipped = steps * is_fixed + solution * gains
        steps = unclipped.clip(*limits)
        if (steps == unclipped).all():
            break
        is_fixed |= steps != unclipped
    return steps


def solve_shared(matrix: np.ndarray, vector: np.ndarray, is_shared: np.ndarray) -> np.ndarray:
    """Solve each problem's linear system, in which the members' shared values are one unknown."""
    if not is_shared.any():
        return np.linalg.solve(matrix, vector[..., None])[..., 0]
    augmented = np.concatenate([matrix[..., is_shared], vector[..., None]], axis=-1)
    own_rows, shared_rows = matrix[..., ~is_shared, :], matrix[..., is_shared, :]
    own_block, own_targets = own_rows[..., ~is_shared], augmented[..., ~is_shared, :]
    own = np.linalg.solve(own_block, own_targets)
    reduced = augmented[..., is_shared, :] - shared_rows[..., ~is_shared] @ own
    reduced = reduced.sum(axis=1, keepdims=True)
    shared = np.linalg.solve(reduced[..., :-1], reduced[..., -1:])
    solution = np.empty_like(vector)
    solution[..., is_shared] = shared[..., 0]
    solution[..., ~is_shared] = (own[..., -1:] - own[..., :-1] @ shared)[..., 0]
    return solution


def add_other_members(information: np.ndarray, is_shared: np.ndarray) -> np.ndarray:
    """Add to each of (member, value, value) what the other members know of the shared values."""
    if not is_shared.any():
        return information
    own, shared = np.flatnonzero(~is_shared), np.flatnonzero(is_shared)
    cross = information[:, shared[:, None], own]
    explained = cross @ invert_information(information[:, own[:, None], own]) @ cross.swapaxes(1, 2)
    reduced = information[:, shared[:, None], shared] - explained
    combined = information.copy()
    combined[:, shared[:, None], shared] += reduced.sum(axis=0) - reduced
    return combined


def invert_information(information: np.ndarray) -> np.ndarray:
    """Return a pseudo-inverse that does not depend on the values' units."""
    norms = np.sqrt(abs(np.einsum("...jj->...j", information)))
    norms[norms == 0] = 1
    units = norms[..., None] * norms[..., None, :]
    return np.asarray(np.linalg.pinv(information / units, rtol=1e-8, hermitian=True) / units)

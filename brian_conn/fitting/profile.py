"""Profile likelihood intervals, for all subjects, values and sides in one batch."""

from collections.abc import Callable

import numpy as np

from .mode_search import ModeSearch
from .objective import Linearization
from .scoring import add_other_members, invert_information, maximize_batch
from .transforms import Link

_MAX_ITERATIONS = 25
#: Relative to the square root of the decrease in log density that ends an interval.
_TOLERANCE = 2e-3
_MIN_GAIN = 1e-4
#: The largest first step of a coordinate that is not linear, and the largest growth of a step.
_MAX_FIRST_STEP, _MAX_GROWTH = 1.0, 3.0
#: In natural units. A slope or an intercept whose profile reaches this far is unbounded.
_MAX_DISTANCE = 1e3

Linearize = Callable[[np.ndarray, np.ndarray], Linearization]


def compute_profile_intervals(
    search: ModeSearch,
    values: np.ndarray,
    subjects: np.ndarray,
    decreases: np.ndarray,
    report_progress: Callable[[float], None],
) -> np.ndarray:
    """Return (subject, value, 2), without the noise values.

    An interval ends where the log density is lower by `decreases`, which is (subject, value).
    """
    objective, transform = search.objective, search.prior.search_transform
    count, is_shared = objective.mean_count, objective.is_shared
    coords = transform.to_coordinates(values)
    mode = Linearization(*(a[0] for a in search.linearize(coords[None], subjects[None])))
    information = add_other_members(mode.information, is_shared)
    errors = np.sqrt(abs(np.einsum("sjj->sj", invert_information(information))))
    ends = np.empty((len(subjects), count, 2))

    members, indices, sides = np.nonzero(np.broadcast_to(~is_shared[:count, None], ends.shape))
    # For a subject's own value, a quadratic in the shared values stands in for the other subjects.
    pull, curvature = -mode.gradient * is_shared, information - mode.information
    pull += is_shared * mode.gradient.sum(axis=0)

    def linearize_subject(points: np.ndarray, problems: np.ndarray) -> Linearization:
        rows = members[problems]
        own, shift = search.linearize(points, subjects[rows, None]), points - coords[rows, None]
        slope = pull[rows, None] - shift @ curvature[rows]
        return Linearization(
            own.log_density + (shift * (pull[rows, None] + slope)).sum(axis=2) / 2,
            own.gradient + slope,
            own.information + curvature[rows, None],
        )

    if len(members):
        drop = decreases[members, indices]
        steps = (2 * sides - 1) * np.sqrt(2 * drop) * errors[members, indices]
        ends[members, indices, sides] = _find_crossings(
            linearize_subject, search, coords[members, None], indices, sides, steps,
            mode.log_density[members], drop, report_progress,
        )  # fmt: skip
    indices, sides = np.nonzero(np.broadcast_to(is_shared[:count, None], ends.shape[1:]))
    if len(indices):
        drop = decreases[0, indices]
        steps = (2 * sides - 1) * np.sqrt(2 * drop) * errors[0, indices]
        ends[:, indices, sides] = _find_crossings(
            lambda points, _: search.linearize(points, np.tile(subjects, (len(points), 1))),
            search, np.tile(coords, (len(indices), 1, 1)), indices, sides, steps,
            np.full(len(indices), mode.log_density.sum()), drop, report_progress,
        )  # fmt: skip
    return np.sort(ends, axis=2)


def _find_crossings(
    linearize: Linearize,
    search: ModeSearch,
    modes: np.ndarray,
    indices: np.ndarray,
    sides: np.ndarray,
    steps: np.ndarray,
    peaks: np.ndarray,
    decreases: np.ndarray,
    report_progress: Callable[[float], None],
) -> np.ndarray:
    """Return each problem's value `indices` at which its profile has fallen by `decreases`.

    The root of the fall is almost linear in the coordinate, so the secant method needs few steps.
    """
    transform, problems = search.prior.search_transform, np.arange(len(modes))
    origins, signs = modes[problems, 0, indices], 2 * sides - 1
    limits = abs(np.where(sides, transform.high[indices], transform.low[indices]) - origins)
    is_linear = transform.links[indices] == Link.LINEAR
    is_unbounded = np.isinf(transform.bounds).any(axis=0)[indices] & (sides | is_linear).astype(
        bool
    )
    limits = np.minimum(limits, np.where(is_linear, _MAX_DISTANCE, np.log(_MAX_DISTANCE) + 30))
    distances = np.where(is_linear, abs(steps), np.minimum(abs(steps), _MAX_FIRST_STEP))
    distances = np.where(distances > 0, distances, _MAX_FIRST_STEP)
    distances = np.minimum(distances, limits)
    # (problem, 2): the distance and the relative root of the fall, inside and outside the interval.
    inside, outside = np.zeros((len(modes), 2)), np.full((len(modes), 2), np.inf)
    starts, active = modes.copy(), problems
    is_fixed = (indices[:, None] == np.arange(modes.shape[2]))[:, None]
    is_shared = search.objective.is_shared & (modes.shape[1] > 1)

    def linearize_active(points: np.ndarray, subset: np.ndarray) -> Linearization:
        return linearize(points, active[subset])

    for iteration in range(_MAX_ITERATIONS):
        target = (origins + signs * distances)[active, None, None]
        found = maximize_batch(
            linearize_active,
            np.where(is_fixed[active], target, starts[active]),
            transform,
            _MIN_GAIN,
            is_shared,
            is_fixed[active],
        )
        roots = np.sqrt((peaks[active] - found.log_densities).clip(0) / decreases[active])
        nodes, is_inside = np.column_stack([distances[active], roots]), roots < 1
        within, beyond = active[is_inside], active[~is_inside]
        inside[within], outside[beyond] = nodes[is_inside], nodes[~is_inside]
        starts[within] = found.coords[is_inside]
        is_open = (abs(roots - 1) > _TOLERANCE) & (inside[active, 0] < limits[active])
        is_open &= inside[active, 0] < outside[active, 0] * (1 - _TOLERANCE)
        active = active[is_open]
        report_progress(1 - len(active) / len(modes))
        if not len(active):
            break
        (near, near_root), (far, far_root) = inside[active].T, outside[active].T
        with np.errstate(invalid="ignore"):
            fraction = ((1 - near_root) / (far_root - near_root)).clip(0.02, 0.98)
            fraction = np.where(np.isinf(far_root) | (iteration % 3 == 2), 0.5, fraction)
            bracketed = near + fraction * (far - near)
        extended = near * 1.02 / near_root.clip(1 / _MAX_GROWTH)
        extended = np.minimum(extended, limits[active])
        distances[active] = np.where(np.isinf(far), extended, bracketed)
    points = np.where(is_fixed[:, 0], (origins + signs * distances)[:, None], modes[:, 0])
    ends = transform.to_values(points)[problems, indices]
    is_endless = is_unbounded & np.isinf(outside[:, 0]) & (inside[:, 1] < 1 - _TOLERANCE)
    return np.where(is_endless, np.inf * signs * np.sign(transform.unit[indices]), ends)

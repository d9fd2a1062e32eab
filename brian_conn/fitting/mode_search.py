"""The mode of any likelihood, times the user's priors, by Fisher scoring from many starts.

The candidates of all subjects run as one batch.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .objective import Linearization, Objective
from .priors import Prior, add_prior, linearize_densities
from .scoring import Modes, maximize_batch
from .starting_values import complete_scattered_points, scatter_points

_POINTS_PER_PARAMETER = 24
#: Of each round: from the best scattered points, and from the first ones, which are independent.
_BEST_START_COUNT, _RANDOM_START_COUNT = 3, 5
_MAX_ROUNDS, _MIN_AGREEING_COUNT = 4, 5
#: In log density: a search's precision, and the distance within which two searches agree.
_MIN_GAIN, _AGREEMENT = 0.01, 0.3
_MAX_ITERATIONS = 30
_SHARED_START_QUANTILES = (0.5, 0.15, 0.85)
_MAX_SHARED_ROUNDS = 3


@dataclass(frozen=True)
class ModeSearch:
    """Coordinates are those of `Prior.search_transform`."""

    objective: Objective
    prior: Prior
    seed: int
    #: The number of subjects that the shared values have in common.
    member_count: int = 1

    def linearize(self, coords: np.ndarray, subjects: np.ndarray) -> Linearization:
        """Linearise (problem, member, value). Each member has a part of a shared value's prior."""
        transform = self.prior.search_transform
        flat = self.objective.linearize(
            transform, coords.reshape(-1, coords.shape[2]), subjects.ravel()
        )
        likelihood = Linearization(*(a.reshape(*coords.shape[:2], *a.shape[1:]) for a in flat))
        if not self.prior.distributions:
            return likelihood
        weights = np.where(self.objective.is_shared, 1 / self.member_count, 1)
        return add_prior(likelihood, self.linearize_prior(coords), weights)

    def linearize_prior(self, coords: np.ndarray) -> Linearization:
        transform = self.prior.search_transform

        def compute_densities(nodes: np.ndarray) -> np.ndarray:
            return self.prior.compute_given_densities(transform.to_values(nodes))

        return linearize_densities(compute_densities, coords, transform)

    def maximize(
        self,
        starts: np.ndarray,
        subjects: np.ndarray,
        min_gain: float = _MIN_GAIN,
        is_fixed: np.ndarray | bool = False,
        max_iterations: int = 200,
    ) -> Modes:
        """`subjects` is (problem, member). Members share the objective's shared values."""
        return maximize_batch(
            lambda coords, problems: self.linearize(coords, subjects[problems]),
            starts,
            self.prior.search_transform,
            min_gain,
            self.objective.is_shared & (subjects.shape[1] > 1),
            is_fixed,
            max_iterations,
        )

    def search_separately(
        self, subjects: np.ndarray, shared_coords: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each subject's best coordinates and their log density, -inf if all diverge.

        Rounds of local searches continue for the subjects whose searches disagree. The shared
        values are held at `shared_coords`, or else are free for each subject.
        """
        objective, transform = self.objective, self.prior.search_transform
        generator = np.random.default_rng(self.seed)
        is_fixed = objective.is_shared & (shared_coords is not None)
        best = np.zeros((len(subjects), len(objective.names)))
        found = np.full(
            (len(subjects), _MAX_ROUNDS, _BEST_START_COUNT + _RANDOM_START_COUNT), -np.inf
        )
        active, size = np.arange(len(subjects)), objective.parameter_count
        for round_index in range(_MAX_ROUNDS):
            points = scatter_points(objective, transform, _POINTS_PER_PARAMETER * size, generator)
            if shared_coords is not None:
                points = np.where(
                    is_fixed[:size], transform.to_values(shared_coords)[:size], points
                )
            values, densities = complete_scattered_points(objective, points, subjects[active])
            densities += self.prior.compute_given_densities(values).sum(axis=2)
            independent = np.arange(_RANDOM_START_COUNT) + bool(round_index)  # 0 is the defaults
            densities[:, independent] = np.inf
            chosen = np.argsort(-densities, axis=1, kind="stable")[:, : found.shape[2], None]
            starts = transform.to_coordinates(np.take_along_axis(values, chosen, axis=1))
            if shared_coords is not None:
                starts = np.where(is_fixed, shared_coords, starts)
            modes = self.maximize(
                starts.reshape(-1, 1, starts.shape[2]),
                subjects[active].repeat(starts.shape[1])[:, None],
                is_fixed=is_fixed,
                max_iterations=_MAX_ITERATIONS,
            )
            new = modes.log_densities.reshape(starts.shape[:2])
            is_better = new.max(axis=1) > found[active].max(axis=(1, 2))
            indices = new.argmax(axis=1) + np.arange(len(new)) * new.shape[1]
            improved, winners = active[is_better], indices[is_better]
            best[improved], found[active, round_index] = modes.coords[winners, 0], new
            threshold = found.max(axis=(1, 2), keepdims=True) - _AGREEMENT
            active = np.flatnonzero((found > threshold).sum(axis=(1, 2)) < _MIN_AGREEING_COUNT)
            if not len(active):
                break
        return best, found.max(axis=(1, 2))

    def search_jointly(
        self, subjects: np.ndarray, separate: np.ndarray, report_progress: Callable[[float], None]
    ) -> np.ndarray:
        """Return the coordinates of the joint mode, starting from those of `search_separately`.

        Joint local searches alternate with global ones of the subjects' own values.
        """
        is_shared = self.objective.is_shared
        candidates = np.quantile(separate, _SHARED_START_QUANTILES, axis=0)
        starts = np.where(is_shared, candidates[:, None], separate)
        # Separate estimates compensate for their own shared values, so they need a new search.
        starts[0] = self.search_separately(subjects, candidates[0])[0]
        for round_index in range(_MAX_SHARED_ROUNDS):
            modes = self.maximize(starts, np.tile(subjects, (len(starts), 1)))
            winner = modes.log_densities.argmax()
            coords, densities = modes.coords[winner], modes.linearization.log_density[winner]
            others, other_densities = self.search_separately(subjects, coords[0])
            starts = np.where((other_densities > densities)[:, None], others, coords)[None]
            report_progress((round_index + 1) / _MAX_SHARED_ROUNDS)
            if not (other_densities > densities + _AGREEMENT).any():
                break
        return np.asarray(starts[0])

    def scale_limits(self, tolerance: float, step_factor: float, first_order: bool) -> ModeSearch:
        return replace(
            self, objective=self.objective.scale_limits(tolerance, step_factor, first_order)
        )

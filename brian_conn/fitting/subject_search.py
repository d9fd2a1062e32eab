"""Least squares for many subjects in one batch, with fewer starts than a global search has.

The subjects' problems resemble one another, so the optimum of one is a start for the others. A
subject whose local searches disagree is left to the global search.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .estimation import (
    SEARCH_TOLERANCE_FACTOR,
    STEP_LIMIT_MARGIN,
    get_refinement_factor,
)
from .least_squares import FiniteDifferences, Targets, compute_cost
from .levenberg_marquardt import Optima, SearchSpace, minimize_batch
from .objective import Objective
from .starting_values import draw_latin_hypercube

_POINTS_PER_PARAMETER, _MIN_POINT_COUNT = 6, 16
#: Of the local searches. A precision is in standard errors.
_PRECISION, _FINAL_PRECISION, _MAX_ITERATIONS = 0.15, 0.03, 12
#: Of the four searches of a subject: those that end within 0.5 in AIC of the best.
_MIN_AGREEING_COUNT = 3


class SubjectFit(NamedTuple):
    #: The parameters, then the slope and intercept if the fit is scaled.
    values: np.ndarray
    undetermined: np.ndarray
    #: Per row of the subject, in the data's units.
    predicted: np.ndarray


def search_subjects(objective: Objective, subjects: np.ndarray, seed: int) -> dict[int, SubjectFit]:
    """Return the fit of each subject whose local searches agree. `objective` has one channel."""
    problem = _SubjectProblems(objective, _compute_targets(objective))
    coarse = problem.scale_limits(SEARCH_TOLERANCE_FACTOR, first_order=True)
    points, is_accepted = coarse.find_optima(subjects, np.random.default_rng(seed))
    if not is_accepted.any():
        return {}
    fine = problem.scale_limits(get_refinement_factor(objective.stencil))
    subjects = subjects[is_accepted]
    optima = fine.minimize(points[is_accepted], subjects, _FINAL_PRECISION)
    restricted = objective.scale_limits(SEARCH_TOLERANCE_FACTOR, STEP_LIMIT_MARGIN)
    is_finite = np.isfinite(restricted.predict(optima.points, subjects).sum(axis=1) + optima.costs)
    return {
        int(subjects[index]): fine.summarize(optima, index, subjects[index])
        for index in np.flatnonzero(is_finite).tolist()
    }


@dataclass(frozen=True)
class _SubjectProblems:
    objective: Objective
    #: (subject, cell). Padding has the weight 0.
    targets: Targets

    def scale_limits(self, tolerance_factor: float, first_order: bool = False) -> _SubjectProblems:
        return replace(
            self, objective=self.objective.scale_limits(tolerance_factor, 1, first_order)
        )

    def minimize(
        self,
        starts: np.ndarray,
        subjects: np.ndarray,
        precision: float,
        known_residuals: np.ndarray | None = None,
    ) -> Optima:
        is_coarse = self.objective.stencil.first_order
        return minimize_batch(
            self.objective.stencil,
            starts,
            self.targets.select(subjects),
            precision,
            max_iterations=_MAX_ITERATIONS * (1 if is_coarse else 4),
            evaluate_stencils=lambda points, k: self.objective.evaluate_stencils(
                points, subjects[k]
            ),
            known_residuals=known_residuals,
        )

    def compute_residuals(self, predicted: np.ndarray, subjects: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):
            return self.objective.stencil.compute_residuals(
                predicted, self.targets.select(subjects)
            )

    def find_optima(
        self, subjects: np.ndarray, generator: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each subject's optimum, and whether searches from distant starts confirm it."""
        space, indices = SearchSpace(self.objective.stencil), np.arange(len(subjects))
        count = max(_MIN_POINT_COUNT, _POINTS_PER_PARAMETER * len(space.low))
        # Each subject has its own points, so that together they cover the bounds densely.
        fractions = np.array(
            [draw_latin_hypercube(count, len(space.low), generator) for _ in indices]
        )
        candidates = space.to_parameters(space.low + fractions * (space.high - space.low))
        owners = subjects.repeat(count)
        predicted = self.objective.predict(candidates.reshape(len(owners), -1), owners)
        costs = compute_cost(self.compute_residuals(predicted, owners)).reshape(-1, count)
        ranks = costs.argsort(axis=1)
        first = self.minimize(candidates[indices, ranks[:, 0]], subjects, _PRECISION)
        residuals = self.compute_residuals(first.stencils.predicted[:, 0], subjects)

        # The checks start from the most distant optimum of another subject, from the most distant
        # of the subject's better points, and from the next best of them.
        found = (space.to_coordinates(first.points) - space.low) / (space.high - space.low)
        distances = compute_cost(found[:, None] - found) * np.isfinite(first.costs)
        better = ranks[:, 2 : count // 2]
        offsets = np.take_along_axis(fractions, better[..., None], axis=1) - found[:, None]
        spreads = compute_cost(offsets)
        distant = better[indices, spreads.argmax(axis=1)]
        starts = [first.points[distances.argmax(axis=1)], candidates[indices, distant]]
        starts.append(candidates[indices, ranks[:, 1]])
        checks = self.minimize(
            np.vstack(starts), np.tile(subjects, 3), _PRECISION, np.tile(residuals, (3, 1))
        )
        check_costs = np.where(checks.is_known, np.tile(first.costs, 3), checks.costs)
        costs = np.append(first.costs, check_costs).reshape(4, -1)
        targets, min_costs = self.targets.select(subjects), costs.min(axis=0)
        margins = min_costs / targets.cell_counts / 2
        margins += self.objective.stencil.compute_resolution_cost(targets) * 30**2
        agreeing_counts = (costs < min_costs + margins).sum(axis=0)
        points = np.vstack([first.points, checks.points]).reshape(4, len(subjects), -1)
        best = costs.argmin(axis=0)
        return points[best, indices], agreeing_counts >= _MIN_AGREEING_COUNT

    def summarize(self, optima: Optima, index: int, subject: int) -> SubjectFit:
        problem, targets = self.objective.stencil, self.targets.select(subject)
        stencil = FiniteDifferences(*(array[[index]] for array in optima.stencils))
        (channel,), responses = self.objective.channels, stencil.predicted[0, 0]
        mask = channel.trials.mask[subject]
        slope, intercept = problem.fit_scale(responses, targets)
        cells = channel.cells[subject][mask]
        predicted = slope * responses[cells] + intercept
        point = optima.points[index]
        values = np.hstack([point, slope, intercept]) if problem.scaled else point
        cost = compute_cost(channel.trials.response[subject][mask] - predicted)
        noise = (float(cost) / (len(predicted) - len(values))) ** 0.5
        return SubjectFit(values, problem.find_undetermined(stencil, targets, noise), predicted)


def _compute_targets(objective: Objective) -> Targets:
    (channel,) = objective.channels
    totals, weights = np.zeros((2, objective.subject_count, channel.cells.max() + 1))
    cells = np.arange(len(totals))[:, None, None], channel.cells
    np.add.at(totals, cells, channel.trials.response)
    np.add.at(weights, cells, channel.trials.mask)
    return Targets(totals / weights.clip(1), weights)

"""Global optimisation: rounds of local searches, then differential evolution if they disagree."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import differential_evolution

from ..errors import InputError, SimulationError
from .least_squares import FiniteDifferences, LeastSquares, Targets, compute_cost
from .levenberg_marquardt import Optima, SearchSpace, minimize_batch

MAX_GENERATIONS = 500
_MIN_POPULATION_SIZE, _POPULATION_SIZE_PER_PARAMETER = 32, 10
#: The coefficient of variation of the population's costs at which the evolution has converged.
_EVOLUTION_TOLERANCE = 0.01
_START_COUNT, _MIN_AGREEING_COUNT = 8, 5
#: Of the local searches. The precision is in standard errors.
_PRECISION, _MAX_ITERATIONS = 0.2, 15
#: Of the rounds after the first.
_MAX_ROUND_COUNT, _STARTS_PER_PARAMETER, _CANDIDATES_PER_START = 8, 4, 8
#: The search ends after this many consecutive rounds without a lower minimum.
_STALL_ROUND_COUNT = 2
#: The share of sampled coordinates that lie on a bound, where a term of the model may vanish.
_BOUND_SHARE = 0.2


def search_globally(
    problem: LeastSquares[Any],
    targets: Targets,
    seed: int,
    report_progress: Callable[[float], None] = lambda fraction: None,
) -> tuple[np.ndarray, bool]:
    """Return a point near the global minimum, and whether the search converged."""
    search = _Search(problem, targets, np.random.default_rng(seed), report_progress)
    optima = search.run_first_round()
    if search.is_exact or _is_unimodal(optima, problem, targets, search.cost_tolerance):
        return search.best_point, True
    stalled_count = 0
    for _ in range(_MAX_ROUND_COUNT):
        previous_cost = search.min_cost
        search.run_round()
        if not np.isfinite(search.min_cost):
            raise SimulationError(
                "The model diverged, or was too stiff, at every point evaluated within the bounds. "
                "Narrow the bounds to a range in which it is stable."
            )
        has_improved = search.min_cost + search.cost_margin < previous_cost
        stalled_count = 0 if has_improved else stalled_count + 1
        if search.is_exact or stalled_count == _STALL_ROUND_COUNT:
            break
    if not (search.is_exact or problem.scaled or (search.is_replicated and search.beats_mean)):
        search.run_magnitude_round()
    converged = search.is_exact or search.is_replicated or search.run_evolution()
    return search.best_point, converged


class _Search:
    """The state of one global search. Points are in the coordinates of a `SearchSpace`."""

    def __init__(
        self,
        problem: LeastSquares[Any],
        targets: Targets,
        generator: np.random.Generator,
        report_progress: Callable[[float], None],
    ) -> None:
        self._problem, self._targets, self._report_progress = problem, targets, report_progress
        self._space, self._generator = SearchSpace(problem), generator
        self._dimension, self._sample_count = len(problem.low), 0
        self._size = max(_MIN_POPULATION_SIZE, _POPULATION_SIZE_PER_PARAMETER * self._dimension)
        self._best_coords, self.min_cost = self._space.low, np.inf
        #: The final costs of the searches whose starts did not derive from an earlier minimum.
        self._independent_costs: list[float] = []
        # Noise-free data have a minimum cost of zero, which a relative tolerance never accepts.
        self._total_squares = float(targets.weights.sum() * targets.variance)
        resolution_cost = problem.compute_resolution_cost(targets)
        self.cost_tolerance = float(1e-5 * self._total_squares + 30**2 * resolution_cost)

    @property
    def best_point(self) -> np.ndarray:
        return self._space.to_parameters(self._best_coords)

    @property
    def cost_margin(self) -> float:
        """A difference in cost of about 0.5 in AIC."""
        return 0.5 * self.min_cost / len(self._targets.means) + self.cost_tolerance / 10

    @property
    def is_exact(self) -> bool:
        return self.min_cost < self.cost_tolerance

    @property
    def beats_mean(self) -> bool:
        return self.min_cost < self._total_squares

    @property
    def is_replicated(self) -> bool:
        """Whether local searches suit the problem, which they do not if it is rough or stepped."""
        threshold = self.min_cost + self.cost_margin
        return sum(cost < threshold for cost in self._independent_costs) >= _MIN_AGREEING_COUNT

    def run_first_round(self) -> Optima:
        """Start from the model's default values and from the best points of a sample."""
        candidates = self._sample_coordinates(self._size)
        best = candidates[self._evaluate_costs(candidates).argsort()[: _START_COUNT - 1]]
        defaults = self._problem.defaults.clip(self._problem.low, self._problem.high)
        optima = self._minimize(np.vstack([self._space.to_coordinates(defaults), best]))
        self._independent_costs += optima.costs.tolist()
        return optima

    def run_round(self) -> None:
        """Continue from the best minimum, and start from new points and from mutations of it."""
        count = max(_START_COUNT, _STARTS_PER_PARAMETER * self._dimension) // 2
        shape = 2 * count, _CANDIDATES_PER_START, self._dimension
        candidates = self._sample_coordinates(shape[0] * shape[1], _BOUND_SHARE).reshape(shape)
        # A mutation redraws up to half of the coordinates, the same for all of its candidates.
        ranks = self._generator.random((count, 1, self._dimension)).argsort(axis=2)
        max_ranks = self._generator.integers(max(self._dimension // 2, 1), size=(count, 1, 1))
        is_from_best: np.ndarray = ranks > max_ranks
        np.copyto(candidates[count:], self._best_coords, where=is_from_best)
        costs = self._evaluate_costs(candidates.reshape(-1, self._dimension)).reshape(shape[:2])
        # The lowest costs often share one wide basin, so every other start is the better of two.
        is_small_tournament = np.isfinite(costs[:, :2]).any(axis=1)
        is_small_tournament[1::2] = False
        costs[is_small_tournament, 2:] = np.inf
        starts = candidates[np.arange(len(costs)), costs.argmin(axis=1)]
        optima = self._minimize(np.vstack([starts, self._best_coords]))
        self._independent_costs += optima.costs[:count].tolist()

    def run_magnitude_round(self) -> None:
        """Start from the best fit of the responses' shape and of the logarithm of their size.

        If that size spans orders of magnitude, the cost itself is a plateau beside a steep rise.
        """
        problem, targets = self._problem, self._targets
        size = np.sqrt(targets.average(targets.means**2))

        def predict(points: np.ndarray) -> np.ndarray:
            predicted = problem.predict(points)
            with np.errstate(all="ignore"):
                ratio = np.sqrt(targets.average(predicted**2)) / size
                return np.hstack([predicted / ratio, size * np.log(ratio)])

        extended = np.append(targets.means, 0), np.append(targets.weights, targets.weights.sum())
        arguments = Targets(*extended), self._generator, lambda fraction: None
        surrogate = _Search(replace(problem, predict=predict), *arguments)
        surrogate.run_first_round()
        surrogate.run_round()
        self._minimize(surrogate._best_coords[None])

    def run_evolution(self) -> bool:
        """Evolve a new population, and return whether it converged."""
        population = self._sample_coordinates(self._size)
        # If almost every point diverges, the population needs a member that does not.
        if not np.isfinite(self._evaluate_costs(population)).any():
            population[0] = self._best_coords
        try:
            with np.errstate(over="ignore", invalid="ignore"):
                result = differential_evolution(
                    lambda columns: self._evaluate_costs(columns.T),
                    np.column_stack([self._space.low, self._space.high]),
                    init=population,
                    maxiter=MAX_GENERATIONS,
                    tol=_EVOLUTION_TOLERANCE,
                    atol=self.cost_tolerance,
                    rng=self._generator,
                    polish=False,
                    updating="deferred",
                    vectorized=True,
                )
        except RuntimeError as error:  # SciPy wraps any ValueError from the cost function
            if isinstance(error.__cause__, InputError):
                raise error.__cause__ from None
            raise
        self._minimize(result.x[None])
        return bool(result.success)

    def _sample_coordinates(self, count: int, bound_share: float = 0) -> np.ndarray:
        """Return a Latin hypercube."""
        strata = self._generator.random((count, self._dimension)).argsort(axis=0)
        fractions = (strata + self._generator.random(strata.shape)) / count
        fractions = ((fractions - bound_share / 2) / (1 - bound_share)).clip(0, 1)
        return np.asarray((1 - fractions) * self._space.low + fractions * self._space.high)

    def _evaluate_costs(self, coords: np.ndarray) -> np.ndarray:
        predicted = self._problem.predict(self._space.to_parameters(coords))
        self._sample_count += 1
        self._report_progress(self._sample_count / (self._sample_count + 3))  # the total is unknown
        with np.errstate(over="ignore", invalid="ignore"):
            return compute_cost(self._problem.compute_residuals(predicted, self._targets))

    def _minimize(self, starts: np.ndarray) -> Optima:
        tiled = Targets(*(np.tile(column, (len(starts), 1)) for column in self._targets))
        limits = _PRECISION, self.cost_tolerance / 10, _MAX_ITERATIONS
        optima = minimize_batch(self._problem, self._space.to_parameters(starts), tiled, *limits)
        index = optima.costs.argmin()
        if optima.costs[index] < self.min_cost:
            self._best_coords = self._space.to_coordinates(optima.points[index])
            self.min_cost = float(optima.costs[index])
        return optima


def _is_unimodal(
    optima: Optima, problem: LeastSquares[Any], targets: Targets, cost_tolerance: float
) -> bool:
    """Return whether most local searches reached the same interior, identifiable minimum.

    They also agree on a plateau or on a bound, while a narrow basin may lie elsewhere.
    """
    best_index = optima.costs.argmin()
    point, min_cost = optima.points[best_index], optima.costs[best_index]
    if not np.isfinite(min_cost):
        return False
    # Responses are compared instead of parameters, because a long valley is one basin.
    residuals = problem.compute_residuals(optima.stencils.predicted[:, 0], targets)
    distances = np.maximum(optima.costs - min_cost, compute_cost(residuals - residuals[best_index]))
    variance = min_cost / len(targets.means)
    stencil = FiniteDifferences(*(array[[best_index]] for array in optima.stencils))
    return bool(
        (distances < variance + cost_tolerance).sum() >= _MIN_AGREEING_COUNT
        and ((point != problem.low) & (point != problem.high)).all()
        and not problem.find_undetermined(stencil, targets, variance**0.5).any()
    )

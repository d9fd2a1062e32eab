"""Runs emcee's ensemble until it has converged, and the posterior of one subject."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import arviz
import emcee
import numpy as np
from threadpoolctl import threadpool_limits

from .objective import Objective
from .priors import Prior

MAX_R_HAT, MIN_ESS = 1.01, 400
_CANDIDATES_PER_WALKER = 16
#: Of the thinning that the last run's diagnostics call for, because they are noisy.
_THINNING_MARGIN = 1.5
#: In the warm-up, a walker is stuck if its log density is below the median by this many spreads.
_MAX_DEFICIT = 8


class Budget(NamedTuple):
    draws: int
    warmup: int
    walkers: Any
    max_thinning: int


class Target(Protocol):
    def compute_log_densities(self, coords: np.ndarray) -> np.ndarray:
        """Map (walker, coordinate) to (walker,)."""

    def draw_starts(self, count: int, generator: np.random.Generator) -> np.ndarray: ...

    def list_moves(self) -> list[tuple[Any, float]]:
        """Return emcee's moves, with their weights."""

    def compute_monitored(self, draws: np.ndarray) -> np.ndarray:
        """Map (walker, draw, coordinate) to the quantities that must converge."""


@dataclass(frozen=True)
class SubjectPosterior:
    """In the coordinates of `prior.transform`. `mode` and `covariance` approximate it."""

    objective: Objective
    prior: Prior
    subject: int
    mode: np.ndarray
    covariance: np.ndarray

    def compute_log_densities(self, coords: np.ndarray) -> np.ndarray:
        subjects = np.full(len(coords), self.subject)
        likelihoods = compute_log_likelihoods(self.objective, self.prior, coords, subjects)
        with np.errstate(all="ignore"):
            densities = likelihoods + self.prior.compute_log_densities(coords).sum(axis=1)
        is_invalid = np.isnan(densities)
        return np.asarray(np.where(is_invalid, -np.inf, densities))

    def draw_starts(self, count: int, generator: np.random.Generator) -> np.ndarray:
        """Resample an approximation that is too wide, without replacement, by the density."""
        normal = generator.standard_normal((count * _CANDIDATES_PER_WALKER, len(self.mode)))
        candidates = self.mode + 2 * normal @ np.linalg.cholesky(self.covariance).T
        keys = self.compute_log_densities(candidates) + generator.gumbel(size=len(candidates))
        return np.asarray(candidates[keys.argsort()[-count:]])

    def list_moves(self) -> list[tuple[Any, float]]:
        # A step of the whole difference between two walkers crosses between their modes.
        moves = emcee.moves.KDEMove(), emcee.moves.DEMove(), emcee.moves.DEMove(gamma0=1)
        return list(zip(moves, (0.6, 0.3, 0.1), strict=True))

    def compute_monitored(self, draws: np.ndarray) -> np.ndarray:
        return self.prior.transform.to_values(draws)


def compute_log_likelihoods(
    objective: Objective, prior: Prior, coords: np.ndarray, subjects: np.ndarray
) -> np.ndarray:
    """Return -inf outside the box in which the coordinates resolve the values."""
    inside = coords.clip(prior.transform.low, prior.transform.high)
    likelihoods = objective.compute_log_likelihood(prior.transform.to_values(inside), subjects)
    return np.where((inside == coords).all(axis=1), likelihoods, -np.inf)


def run_sampler(
    target: Target,
    seed: Sequence[int],
    budget: Budget,
    report_progress: Callable[[float], None] = lambda fraction: None,
) -> np.ndarray:
    """Return (walker, draw, coordinate). A run that has not converged is the next one's warm-up."""
    generator = np.random.default_rng(seed)
    coords = target.draw_starts(budget.walkers, generator)
    sampler = emcee.EnsembleSampler(
        *coords.shape, target.compute_log_densities, moves=target.list_moves(), vectorize=True
    )
    sampler.random_state = np.random.RandomState(generator.integers(2**32)).get_state()
    step_count, total = 0, budget.warmup + budget.draws * budget.max_thinning

    def advance(start: np.ndarray, count: int, thinning: int = 1) -> np.ndarray:
        nonlocal step_count
        draws = []
        options = {"thin_by": thinning, "store": False, "skip_initial_state_check": True}
        # emcee subtracts -inf from -inf, and BLAS threads are slow on its small matrices.
        with np.errstate(invalid="ignore"), threadpool_limits(1, "blas"):
            for state in sampler.sample(start, iterations=count, **options):
                draws.append(state.coords.copy())
                step_count += thinning
                report_progress(step_count / (step_count + total / 4))  # the total is unknown
        return np.stack(draws, axis=1)

    coords = advance(coords, budget.warmup // 2)[:, -1]
    coords = _replace_stuck_walkers(coords, target.compute_log_densities(coords), generator)
    draws, thinning = advance(coords, budget.warmup // 2), 1
    while True:
        draws = advance(draws[:, -1], budget.draws, thinning)
        r_hat, *sizes = compute_diagnostics(target.compute_monitored(draws))
        shortfall = np.max([(r_hat.max() - 1) / (MAX_R_HAT - 1), MIN_ESS / np.min(sizes)])
        if shortfall <= 1 or thinning == budget.max_thinning:
            return draws
        thinning = math.ceil(np.fmin(thinning * shortfall * _THINNING_MARGIN, budget.max_thinning))


def _replace_stuck_walkers(
    coords: np.ndarray, densities: np.ndarray, generator: np.random.Generator
) -> np.ndarray:
    """A Gaussian's log density has the standard deviation ``sqrt(dimension/2)``."""
    threshold = np.median(densities) - _MAX_DEFICIT * math.sqrt(coords.shape[1] / 2 + 1)
    is_stuck = ~(densities > threshold)
    if is_stuck.all():
        return coords
    others, coords = coords[~is_stuck], coords.copy()
    first, second = generator.choice(others, (2, is_stuck.sum()))
    coords[is_stuck] = first + 0.01 * (second - first)  # equal walkers would give steps of 0
    return coords


def compute_diagnostics(draws: np.ndarray) -> np.ndarray:
    """Map (chain, draw, ...) to (3, ...): rank-normalised R-hat, and the bulk and the tail ESS."""
    axes = {"chain_axis": 0, "draw_axis": 1}
    tail = arviz.ess(draws, method="tail", prob=(0.05, 0.95), **axes)
    return np.array([arviz.rhat(draws, **axes), arviz.ess(draws, method="bulk", **axes), tail])

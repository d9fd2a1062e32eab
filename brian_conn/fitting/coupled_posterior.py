"""The joint posterior of subjects who share values or a population.

It has too many dimensions for emcee's moves, so they are applied to one block at a time: the global
coordinates, and then every subject's own, in one batch. A subject's coordinates are standardised by
a normal approximation of their posterior given the global ones, which decorrelates the blocks.
"""

import math
from collections.abc import Sequence
from typing import Any

import emcee
import numpy as np
import xarray as xr

from .estimates import Estimates
from .evidence import approximate_posteriors
from .mixed_model import compute_deviation_log_prior
from .objective import Objective
from .population import compute_moments
from .problem import Problem
from .sampler import compute_log_likelihoods

#: Stands in for the prior of a subject's coordinates in the approximation, without a population.
_PRIOR_PRECISION = 0.3
#: Of the starting points, in approximate posterior standard deviations.
_START_SPREAD = 0.5


class CoupledPosterior:
    """A walker has the shared coordinates, any population's means and log standard deviations, and
    then each subject's standardised coordinates.
    """

    def __init__(
        self, problem: Problem, estimates: Estimates, objective: Objective, groups: Sequence[str]
    ) -> None:
        self._objective, self._prior, self._groups = objective, problem.prior, list(groups)
        self._population, self._subjects = estimates.population, estimates.fitted_subjects
        self._own, self._shared = map(np.flatnonzero, (~objective.is_shared, objective.is_shared))
        labels = [problem.subject_labels[subject]["group"] for subject in self._subjects]
        self._group_indices = np.array(list(map(self._groups.index, labels)))
        if self._population:
            self._centres = self._population.subject_means[self._subjects]
        else:
            arguments = self._prior, estimates.values[self._subjects], self._subjects
            self._centres = approximate_posteriors(objective, *arguments)[0]
        terms = objective.linearize(self._prior.transform, self._centres, self._subjects)
        self._gradient, self._information = terms.gradient[:, self._own], terms.information
        self.subject_shape = len(self._subjects), len(self._own)
        population_size = (len(groups) + 1) * len(self._own) if self._population else 0
        self.global_count = len(self._shared) + population_size

    def compute_log_densities(self, coords: np.ndarray) -> np.ndarray:
        return np.asarray(self.compute_terms(coords).sum(axis=1))

    def compute_terms(self, coords: np.ndarray) -> np.ndarray:
        """Return (walker, 1 + subject): the global log prior, and each subject's log density."""
        with np.errstate(all="ignore"):
            full, log_jacobians = self._expand(coords)
            subjects = np.tile(self._subjects, len(coords))
            arguments = self._prior, full.reshape(len(subjects), -1), subjects
            terms = compute_log_likelihoods(self._objective, *arguments).reshape(len(coords), -1)
            terms += log_jacobians
            priors = self._prior.compute_log_densities(full[:, :1] if self._population else full)
            log_prior = priors[:, 0, self._shared].sum(axis=1)
            if self._population:
                means, deviations = self._split_population(coords)
                scales = deviations[:, None, self._own]
                standard = (full - means[:, self._group_indices])[..., self._own] / scales
                terms -= (standard**2 / 2 + np.log(scales)).sum(axis=2)
                log_prior += self._prior.compute_log_densities(means)[..., self._own].sum((1, 2))
                log_prior += compute_deviation_log_prior(scales).sum(axis=(1, 2))
            else:
                terms += priors[..., self._own].sum(axis=2)
        terms = np.column_stack([log_prior, terms])
        return np.where(np.isnan(terms), -np.inf, terms)

    def draw_starts(self, count: int, generator: np.random.Generator) -> np.ndarray:
        centre = self._centres[0, self._shared]
        variances = 1 / (np.einsum("sjj->j", self._information)[self._shared] + _PRIOR_PRECISION)
        if population := self._population:
            mean_variances = np.diag(population.mean_covariance).reshape(population.means.shape)
            log_variances = np.diag(population.deviation_covariance)[self._own]
            log_deviations = np.log(population.deviations[self._own])
            centre = np.hstack([centre, population.means[:, self._own].ravel(), log_deviations])
            variances = np.hstack([variances, mean_variances[:, self._own].ravel(), log_variances])
        size = math.prod(self.subject_shape)
        centre, variances = np.append(centre, np.zeros(size)), np.append(variances, np.ones(size))
        return generator.normal(centre, _START_SPREAD * np.sqrt(variances), (count, len(centre)))

    def list_moves(self) -> list[tuple[Any, float]]:
        return [(_BlockMove(self), 1)]

    def compute_monitored(self, draws: np.ndarray) -> np.ndarray:
        values, variables = self.convert_draws(draws)
        parts = [values[:, :, 0, self._shared], values[..., self._own], *variables.values()]
        return np.concatenate(
            [np.reshape(p, (*draws.shape[:2], -1)) for p in map(np.asarray, parts)], 2
        )

    def convert_draws(self, draws: np.ndarray) -> tuple[np.ndarray, dict[str, Any]]:
        """Return the values as (walker, draw, subject, value), and the population's moments."""
        transform = self._prior.transform
        values = np.stack([transform.to_values(self._expand(chain)[0]) for chain in draws])
        if not self._population:
            return values, {}
        means, deviations = self._split_population(draws.reshape(-1, draws.shape[2]))
        moments = compute_moments(transform, means, deviations[:, None])
        names = [self._objective.names[index] for index in self._own.tolist()]
        labels = {"group": self._groups, "parameter": names}
        dims, shape = ("chain", "draw", *labels), (*draws.shape[:2], -1, len(names))
        arrays = (xr.DataArray(m[..., self._own].reshape(shape), labels, dims) for m in moments)
        return values, dict(zip(("population_mean", "population_sd"), arrays, strict=True))

    def _split_population(self, coords: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the means as (walker, group, value), and the deviations as (walker, value)."""
        rows = np.zeros((len(coords), len(self._groups) + 1, self._centres.shape[1]))
        block = coords[:, len(self._shared) : self.global_count]
        rows[..., self._own] = block.reshape(*rows.shape[:2], -1)
        return rows[:, :-1], np.exp(rows[:, -1])

    def _expand(self, coords: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the coordinates as (walker, subject, value), and each subject's log Jacobian."""
        own, shared, centres = self._own, self._shared, self._centres
        full = centres[None].repeat(len(coords), axis=0)
        full[..., shared] = coords[:, None, : len(shared)]
        rows = self._information[:, own]
        gradient = self._gradient - np.einsum("sjk,wsk->wsj", rows, full - centres)
        precisions = np.full((1, 1, len(own)), _PRIOR_PRECISION)
        if self._population:
            means, deviations = self._split_population(coords)
            precisions = deviations[:, None, own].clip(1e-50, 1e3) ** -2
            gradient += precisions * (means[:, self._group_indices] - centres)[..., own]
        identity = np.eye(len(own))
        matrix = rows[..., own] * (1 + 1e-9 * identity) + precisions[..., None] * identity
        inverse = np.linalg.inv(np.linalg.cholesky(matrix))
        standard = coords[:, self.global_count :].reshape(gradient.shape)
        standard = standard + np.einsum("...jk,...k->...j", inverse, gradient)
        full[..., own] += np.einsum("...kj,...k->...j", inverse, standard)
        return full, np.log(np.einsum("...jj->...j", inverse)).sum(axis=2)


class _BlockMove(emcee.moves.Move):  # type: ignore[misc]
    """Metropolis within Gibbs. Each half of the ensemble gets its proposals from the other."""

    def __init__(self, target: CoupledPosterior) -> None:
        self._target = target
        #: The coordinates after the last step, and their terms.
        self._cache = np.empty(0), np.empty(0)

    def propose(self, model: Any, state: Any) -> tuple[Any, np.ndarray]:
        coords, terms = self._cache
        if not np.array_equal(coords, state.coords):
            coords, terms = state.coords.copy(), self._target.compute_terms(state.coords)
        is_first = model.random.permutation(len(coords)) % 2 == 0
        for active in (is_first, ~is_first):
            block = coords[active], terms[active]
            self._update_globals(*block, coords[~active], model.random)
            self._update_subjects(*block, coords[~active], model.random)
            coords[active], terms[active] = block
        self._cache = coords, terms
        is_moved = (coords != state.coords).any(axis=1)
        return emcee.State(coords.copy(), log_prob=terms.sum(axis=1)), is_moved

    def _update_globals(
        self, coords: np.ndarray, terms: np.ndarray, others: np.ndarray, random: Any
    ) -> None:
        count, proposed = self._target.global_count, coords.copy()
        proposed[:, :count] = _propose_step(coords[:, :count], others[:, :count], count, random)
        new = self._target.compute_terms(proposed)
        is_accepted = np.log(random.rand(len(new))) < new.sum(axis=1) - terms.sum(axis=1)
        coords[is_accepted], terms[is_accepted] = proposed[is_accepted], new[is_accepted]

    def _update_subjects(
        self, coords: np.ndarray, terms: np.ndarray, others: np.ndarray, random: Any
    ) -> None:
        count, size = self._target.global_count, self._target.subject_shape[1]
        proposed = coords.copy()
        proposed[:, count:] = _propose_step(coords[:, count:], others[:, count:], size, random)
        new = self._target.compute_terms(proposed)[:, 1:]
        is_accepted = np.log(random.rand(*new.shape)) < new - terms[:, 1:]
        np.copyto(terms[:, 1:], new, where=is_accepted)
        np.copyto(coords[:, count:], proposed[:, count:], where=is_accepted.repeat(size, axis=1))


def _propose_step(
    coords: np.ndarray, others: np.ndarray, block_size: int, random: Any
) -> np.ndarray:
    """A block's conditional posterior is narrower than the ensemble, so some steps are shorter."""
    move = emcee.moves.DEMove(gamma0=random.uniform(0.4, 1) * 2.38 / math.sqrt(2 * block_size))
    move.setup(coords)
    return np.asarray(move.get_proposal(coords, [others], random)[0])

"""Hierarchical fits: the population and the subjects, estimated together.

1. Laplace EM linearises each subject at its mode, which is biased where the data are few.
2. Gaussian variational EM averages that linearisation over the subject's posterior.
3. Importance sampling corrects for posteriors that are not normal, and gives the evidence.
"""

import math
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import replace

import numpy as np

from ..errors import InputError, SimulationError
from .estimates import Estimates, find_insufficient_data
from .importance_sampling import Normal, extend_sample
from .maximum_likelihood import DIVERGED
from .mixed_model import MixedModel
from .objective import Linearization, Objective
from .population import Population, compute_moments
from .priors import Prior, add_prior
from .problem import Problem
from .scoring import maximize_batch
from .starting_values import complete_scattered_points, scatter_points
from .transforms import Link

_POINTS_PER_PARAMETER = 12
#: Multiples of the solver's initial step limit: for the scattered points, and for the rest.
_SCATTER_STEP_FACTORS, _STEP_FACTOR = (4, 512), 64
_LAPLACE_ROUNDS, _ITERATIONS_PER_ROUND = 3, 3
_MAX_ITERATIONS = 150
#: For each subject, with up to three own values. More take four times as many.
_DRAW_COUNT = 64
_MAX_SAMPLING_ROUNDS, _MAX_REWEIGHTING_COUNT = 3, 15
#: In standard errors: a change of the population that the draws still cover.
_MAX_SAMPLED_CHANGE = 0.5
#: In standard errors: the change of the population, and of a subject, at convergence.
_POPULATION_TOLERANCE, _SUBJECT_TOLERANCE = 0.03, 0.1
#: Of a variance, by importance sampling. A larger factor is more likely to be its error.
_MAX_INFLATION = 2
#: A mean is undetermined if the prior provides more than this share of its precision.
_MAX_PRIOR_SHARE = 0.4
#: Beyond it, such a mean is on a bound instead: only the prior keeps it inside.
_BOUND_COORDINATE = 3


def estimate_hierarchy(
    problem: Problem, executor: Executor | None, report_progress: Callable[[float], None]
) -> Estimates:
    failures, prior = find_insufficient_data(problem), problem.prior
    subjects = Estimates.allocate(problem, failures).fitted_subjects
    base = problem.objective.replace_predictor(executor=executor)
    generator = np.random.default_rng(problem.settings.seed)
    count = _POINTS_PER_PARAMETER * base.parameter_count
    points = scatter_points(base, prior.search_transform, count, generator)
    for factor in _SCATTER_STEP_FACTORS:
        values, densities = complete_scattered_points(
            base.scale_limits(1, factor), points, subjects
        )
        if (is_finite := np.isfinite(densities).any(axis=1)).all():
            break
    failures |= dict.fromkeys(subjects[~is_finite].tolist(), SimulationError(DIVERGED))
    estimates, subjects = Estimates.allocate(problem, failures), subjects[is_finite]
    if len(subjects) < 2:
        raise InputError(
            "A hierarchical fit needs at least two subjects that can be fitted, but the data have "
            "one. Use priors= for a single subject."
        )
    estimates.step_factors[:] = factor = max(factor, _STEP_FACTOR)
    objective = base.scale_limits(1, factor, first_order=True)
    names = list(problem.settings.protocol.groups)
    indices = [names.index(problem.subject_labels[subject]["group"]) for subject in subjects]
    groups = np.unique(indices, return_inverse=True)[1]
    candidates = prior.transform.to_coordinates(values[is_finite])

    model, coords = _initialize(objective, prior, groups, candidates, densities[is_finite])
    for index in range(_LAPLACE_ROUNDS):
        starts = coords[:, None]
        if index in (0, 2):  # a subject may have a better mode, given the population so far
            best = densities[is_finite] + _compute_log_population(model, candidates)
            winners = best.argmax(axis=1)[:, None, None]
            starts = np.hstack([starts, np.take_along_axis(candidates, winners, axis=1)])
        model, coords = _run_laplace_round(objective, model, subjects, starts)
        report_progress(0.1 + 0.2 * (index + 1) / _LAPLACE_ROUNDS)
    model, converged = _run_variational_em(objective, model, subjects, coords, report_progress)
    if not converged:
        note = f"The hierarchical fit did not converge in {_MAX_ITERATIONS} iterations."
        estimates.convergence_notes[subjects[0]] = note
    model, evidences = _correct_by_sampling(objective, model, subjects)
    return _summarize(objective, model, subjects, evidences, estimates)


def _initialize(
    objective: Objective,
    prior: Prior,
    groups: np.ndarray,
    candidates: np.ndarray,
    densities: np.ndarray,
) -> tuple[MixedModel, np.ndarray]:
    """Start at the scattered point that suits all subjects best, each with its own scale."""
    is_shared, count, size = objective.is_shared, objective.parameter_count, len(objective.names)
    is_failed = np.isinf(densities)
    totals = np.where(is_failed, 0, densities).sum(axis=0)
    totals += prior.compute_log_densities(candidates[0])[:, :count].sum(axis=1)
    best = np.lexsort([-totals, is_failed.sum(axis=0)])[0]
    coords = candidates[:, best].copy()
    for channel in objective.channels:  # a constrained slope of 0 has no logarithm
        if (index := channel.slope_index) is not None and prior.transform.links[index] == Link.LOG:
            slopes: np.ndarray = coords[:, index]
            lowest = max(float(slopes.max()), -2) - 3
            slopes.clip(lowest, out=slopes)
    lower, centre, upper = np.quantile(coords, [0.16, 0.5, 0.84], axis=0)
    deviations = np.where(prior.transform.links == Link.LOGIT, 1, (upper - lower) / 2 + 0.1)
    offsets = np.outer(range(groups.max() + 1), ~is_shared)
    design = offsets * size + np.arange(size)
    design = np.unique(design, return_inverse=True)[1]
    coefficients = np.empty(design.max() + 1)
    coefficients[design] = centre
    matrices, vectors = np.zeros((len(coords), size, size)), np.zeros(coords.shape)
    arrays = design, groups, coefficients, deviations * ~is_shared, matrices, vectors
    return MixedModel(prior, *arrays, Normal(vectors, matrices)), coords


def _linearize_population(
    model: MixedModel, coords: np.ndarray, means: np.ndarray
) -> Linearization:
    """Return each value's normal log density, its gradient and its curvature; 0 if it is shared."""
    is_own = model.deviations > 0
    deviations = np.where(is_own, model.deviations, 1)
    standard = is_own * (coords - means) / deviations
    log_scales: np.ndarray = np.log(deviations) + math.log(math.tau) / 2
    densities = -(standard**2) / 2 - is_own * log_scales
    curvatures = np.broadcast_to(is_own / deviations**2, coords.shape)
    return Linearization(densities, -standard / deviations, curvatures)


def _compute_log_population(model: MixedModel, coords: np.ndarray) -> np.ndarray:
    """Map (subject, point, value) to (subject, point)."""
    terms = _linearize_population(model, coords, model.prior_means[:, None])
    return np.asarray(terms.log_density.sum(axis=2))


def _replace_sites(
    model: MixedModel, coords: np.ndarray, terms: Linearization, rates: np.ndarray
) -> MixedModel:
    """Move each subject's quadratic, by its rate, towards the one of `terms` at `coords`."""
    shifts = terms.gradient + (terms.information @ coords[..., None])[..., 0]
    return replace(
        model,
        precisions=model.precisions + rates[:, None, None] * (terms.information - model.precisions),
        shifts=model.shifts + rates[:, None] * (shifts - model.shifts),
    )


def _run_laplace_round(
    objective: Objective, model: MixedModel, subjects: np.ndarray, starts: np.ndarray
) -> tuple[MixedModel, np.ndarray]:
    """Approach each subject's mode from (subject, start, value), and update the population."""
    transform, is_shared = model.prior.transform, objective.is_shared
    members = np.arange(len(subjects)).repeat(starts.shape[1])
    means = model.prior_means[members]

    def linearize(coords: np.ndarray, problems: np.ndarray) -> Linearization:
        likelihood = objective.linearize(transform, coords[:, 0], subjects[members[problems]])
        population = _linearize_population(model, coords[:, 0], means[problems])
        return Linearization(*(array[:, None] for array in add_prior(likelihood, population, 1)))

    flat = np.where(is_shared, means, starts.reshape(means.shape))[:, None]
    modes = maximize_batch(linearize, flat, transform, 0.02, None, is_shared, _ITERATIONS_PER_ROUND)
    best = modes.log_densities.reshape(starts.shape[:2]).argmax(axis=1)
    best += starts.shape[1] * np.arange(len(subjects))
    coords = modes.coords[best, 0]
    posterior = Linearization(*(array[best, 0] for array in modes.linearization))
    terms = add_prior(posterior, _linearize_population(model, coords, means[best]), -1)
    model = _replace_sites(model, coords, terms, 1.0 * np.isfinite(terms.log_density))
    return model.update_means().update_deviations().update_deviations(), coords


def _average_linearization(
    objective: Objective, model: MixedModel, subjects: np.ndarray, coords: np.ndarray
) -> Linearization:
    """Average over each posterior, with the cubature rule that has two nodes for each own value."""
    own, transform = np.flatnonzero(~objective.is_shared), model.prior.transform
    roots = np.linalg.cholesky(model.own_posterior.covariances)
    offsets = np.zeros((len(coords), len(own), coords.shape[1]))
    offsets[..., own] = math.sqrt(len(own)) * roots.swapaxes(1, 2)
    nodes = (coords[:, None] + np.hstack([offsets, -offsets])).clip(transform.low, transform.high)
    flat = objective.linearize(
        transform, nodes.reshape(-1, coords.shape[1]), subjects.repeat(nodes.shape[1])
    )
    density, gradient, information = (a.reshape(*nodes.shape[:2], *a.shape[1:]) for a in flat)
    # Extrapolated to the mean, so that a node whose simulation fails can be left out.
    is_finite = np.isfinite(density)
    weights = is_finite / is_finite.sum(axis=1, keepdims=True).clip(1)
    information = np.einsum("sn,snjk->sjk", weights, information)
    displacement = np.einsum("sn,snj->sj", weights, nodes) - coords
    gradient = np.einsum("sn,snj->sj", weights, gradient)
    gradient += (information @ displacement[..., None])[..., 0]
    return Linearization(density.max(axis=1), gradient, information)


def _run_variational_em(
    objective: Objective,
    model: MixedModel,
    subjects: np.ndarray,
    coords: np.ndarray,
    report_progress: Callable[[float], None],
) -> tuple[MixedModel, bool]:
    """Return the model and whether it converged. Whatever oscillates gets a lower rate."""
    is_shared, is_linear = objective.is_shared, model.prior.transform.links == Link.LINEAR
    rates, population_rate = np.ones(len(subjects)), 1.0
    previous = np.zeros(coords.shape), np.zeros(len(model.coefficients) + (~is_shared).sum())
    for iteration in range(_MAX_ITERATIONS):
        coords = np.where(is_shared, model.prior_means, coords)
        terms = _average_linearization(objective, model, subjects, coords)
        new = _replace_sites(model, coords, terms, rates * np.isfinite(terms.log_density))
        new = new.update_deviations(population_rate).update_means(population_rate)
        new = new.update_deviations(population_rate)
        steps = new.posterior_means - coords
        steps /= np.maximum(1, (abs(steps) * ~is_linear).max(axis=1, keepdims=True))
        coords = coords + steps

        variances = np.einsum("sjj->sj", new.posterior_covariances)
        steps = ~is_shared * steps / np.sqrt(np.where(is_shared, 1, variances))
        change, model = new.measure_change(model), new
        report_progress(0.3 + 0.6 * iteration / (iteration + 15))
        if abs(change).max() < _POPULATION_TOLERANCE and abs(steps).max() < _SUBJECT_TOLERANCE:
            return model, True
        rates = _adapt_rates(rates, steps, previous[0])
        population_rate = float(_adapt_rates(np.array(population_rate), change, previous[1]))
        previous = steps, change
    return model, False


def _adapt_rates(rates: np.ndarray, steps: np.ndarray, previous: np.ndarray) -> np.ndarray:
    """Halve the rate if a step undoes more than half of the previous one, and else raise it."""
    is_oscillating = (steps * previous).sum(axis=-1) < -(previous**2).sum(axis=-1) / 2
    return np.asarray(np.where(is_oscillating, rates / 2, rates * 1.1).clip(0.05, 1))


def _correct_by_sampling(
    objective: Objective, model: MixedModel, subjects: np.ndarray
) -> tuple[MixedModel, np.ndarray]:
    """Return the model with its excess moments, and the subjects' log evidences.

    Reweighting the draws needs no simulation. More are drawn if the population moves far.
    """
    own, sample = ~objective.is_shared, None
    indices = np.flatnonzero(own)
    count = _DRAW_COUNT * (1 if len(indices) <= 3 else 4)
    for _ in range(_MAX_SAMPLING_ROUNDS):
        start = model
        arguments = subjects, model.posterior_means, model.own_posterior, count
        sample = extend_sample(sample, objective, model.prior.transform, *arguments)
        for _ in range(_MAX_REWEIGHTING_COUNT):
            log_priors = _compute_log_population(model, sample.coords)
            evidences, excess = sample.compare_densities(log_priors, model.own_posterior)
            means, covariances = np.zeros_like(model.shifts), np.zeros_like(model.precisions)
            means[:, own], covariances[:, indices[:, None], indices] = (
                excess.means,
                excess.covariances,
            )
            model = replace(model, excess=Normal(means, covariances))
            # The draws have one value of a shared coordinate, so they cannot move it.
            new = model.update_means(is_fixed=~own).update_deviations()
            if abs(new.measure_change(model)).max() < _POPULATION_TOLERANCE:
                break
            model = new
        if abs(model.measure_change(start)).max() < _MAX_SAMPLED_CHANGE:
            break
    return model, evidences


def _summarize(
    objective: Objective,
    model: MixedModel,
    subjects: np.ndarray,
    subject_evidences: np.ndarray,
    estimates: Estimates,
) -> Estimates:
    transform = model.prior.transform
    coords = (model.posterior_means + model.excess.means).clip(transform.low, transform.high)
    evidences = np.full(objective.subject_count, np.nan)
    evidences[subjects] = subject_evidences
    deviations = np.sqrt(np.einsum("sjj->sj", model.posterior_covariances))
    estimates.assign_values(objective, subjects, compute_moments(transform, coords, deviations)[0])

    # Averaged over the posterior, the information would be too high along a curved ridge.
    terms = objective.linearize(transform, coords, subjects)
    local = _replace_sites(model, coords, terms, 1.0 * np.isfinite(terms.log_density))
    covariance, flat = local.coefficient_covariance, model.design.ravel()
    factors = np.sqrt(
        (model.compute_true_variances() / np.diag(covariance)).clip(1, _MAX_INFLATION)
    )
    has_prior = np.isin(range(len(objective.names)), list(model.prior.distributions))
    is_weak = (np.diag(covariance) * local.prior_terms[1] > _MAX_PRIOR_SHARE)[model.design]
    is_weak &= ~has_prior
    centres = model.coefficients[model.design]
    is_at_bound = is_weak & (transform.links != Link.LINEAR) & (abs(centres) > _BOUND_COORDINATE)
    estimates.undetermined[subjects] = (is_weak & ~is_at_bound)[model.groups]
    means, variances = np.full((2, *estimates.values.shape), np.nan)
    means[subjects], variances[subjects] = coords, local.compute_total_variances()
    population = Population(
        transform,
        model.coefficients[model.design],
        model.deviations,
        (covariance * np.outer(factors, factors))[flat[:, None], flat],
        local.deviation_covariance,
        max(len(subjects) - len(model.design), 1),
        means,
        variances,
        evidences,
        is_at_bound,
    )
    return replace(estimates, population=population)

"""`Fit.sample_posterior`: emcee's draws, in the form that ArviZ reads."""

from collections.abc import Sequence
from concurrent.futures import Executor
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from threadpoolctl import threadpool_limits

from .. import limits, validation
from ..cancellation import cancel_on_exit
from ..errors import InputError, warn
from ..progress import open_progress_bar
from ..simulation.dispatch import require_executor
from .coupled_posterior import CoupledPosterior
from .estimates import Estimates
from .evidence import MIN_STEP_FACTOR, approximate_posteriors
from .problem import Problem
from .sampler import MAX_R_HAT, MIN_ESS, Budget, SubjectPosterior, compute_diagnostics, run_sampler

#: Walkers. A batch of one subject's runs is mostly overhead, so more of them cost little.
_WALKER_COUNT, _COUPLED_WALKER_COUNT, _WALKERS_PER_COORDINATE = 64, 32, 4
_MIN_DRAW_COUNT, _MAX_STORED_COUNT = 10, 200_000_000


def sample_posterior(
    problem: Problem,
    estimates: Estimates,
    groups: Sequence[str],
    budget: Budget,
    seed: int | None,
    executor: Executor | None,
    progress: bool | None,
) -> xr.DataTree:
    """`groups` are those with fitted subjects. `budget` is not validated yet."""
    require_executor(executor)
    settings, subjects, size = (
        problem.settings,
        estimates.fitted_subjects,
        len(problem.layout.names),
    )
    seed = settings.seed if seed is None else validation.validate_integer(seed, "seed", minimum=0)
    is_coupled = bool(settings.shared or settings.hierarchical)
    dimension = size * (len(groups) + 1 if settings.hierarchical else 1)
    budget = _validate_budget(budget, dimension, is_coupled, len(subjects) * size)
    factor = max(estimates.step_factors.max(), MIN_STEP_FACTOR)
    objective = problem.objective.scale_limits(1, factor, first_order=True)
    variables: dict[str, Any] = {}
    with (
        threadpool_limits(1, "blas"),  # tasks on threads would restore it in the wrong order
        open_progress_bar("Sampling", progress) as report,
        cancel_on_exit(executor) as task_group,
    ):
        if is_coupled:
            objective = objective.replace_predictor(executor=executor)
            target = CoupledPosterior(problem, estimates, objective, groups)
            values, variables = target.convert_draws(run_sampler(target, [seed], budget, report))
        else:
            if executor and settings.by_subject:
                engine = objective.predict.predictor.engine.copy_for_task()
                objective = objective.replace_predictor(engine=engine)
            arguments = objective, problem.prior, estimates.values[subjects], subjects
            approximations = zip(subjects, *approximate_posteriors(*arguments), strict=True)
            targets = [SubjectPosterior(objective, problem.prior, *item) for item in approximations]
            task = partial(run_sampler, budget=budget)
            if not settings.by_subject:
                task = partial(task, report_progress=report)
            map_tasks: Any = task_group.map if executor and settings.by_subject else map
            parts = []
            for part in map_tasks(task, targets, [[seed, subject] for subject in subjects]):
                parts.append(problem.prior.transform.to_values(part))
                report(len(parts) / len(subjects))
            values = np.stack(parts, axis=2)
    posterior = _label_draws(problem, subjects, values, variables)
    diagnostics = _diagnose_draws(posterior)
    attrs = {"inference_library": "emcee", "seed": seed, "sample_dims": ["chain", "draw"]}
    tree = {"posterior": posterior.assign_attrs(attrs), "diagnostics": diagnostics}
    if settings.by_subject:  # ArviZ cannot summarise variables with different extra coordinates
        names = [problem.subject_labels[subject]["group"] for subject in subjects]
        tree["constant_data"] = posterior[["subject"]].assign(subject_group=("subject", names))
    return xr.DataTree.from_dict(tree)


def _validate_budget(budget: Budget, dimension: int, is_coupled: bool, value_count: int) -> Budget:
    minimum = _WALKERS_PER_COORDINATE * dimension
    default = max(minimum, _COUPLED_WALKER_COUNT if is_coupled else _WALKER_COUNT)
    walkers = default if budget.walkers is None else budget.walkers
    draws = validation.validate_integer(budget.draws, "draws", minimum=_MIN_DRAW_COUNT)
    walkers = validation.validate_integer(walkers, "walkers", minimum=max(minimum, 8))
    limits.require_at_most(_MAX_STORED_COUNT, draws * walkers * value_count, "sampled values")
    warmup = validation.validate_integer(budget.warmup, "warmup", minimum=2)
    thinning = validation.validate_integer(budget.max_thinning, "max_thinning", minimum=1)
    return Budget(draws, warmup, walkers, thinning)


def _label_draws(
    problem: Problem, subjects: np.ndarray, values: np.ndarray, variables: dict[str, Any]
) -> xr.Dataset:
    """`values` is (chain, draw, subject, value). A shared or pooled value has no subject axis."""
    layout, by_subject = problem.layout, problem.settings.by_subject
    coords: dict[str, Any] = {"chain": range(values.shape[0]), "draw": range(values.shape[1])}
    if by_subject:
        rows = [problem.subject_labels[subject] for subject in subjects]
        labels = [row["subject"] for row in rows]
        if len(set(labels)) < len(labels):
            labels = [f"{row['group']}: {row['subject']}" for row in rows]
        coords["subject"] = labels
    arrays = {}
    for name, is_shared, array in zip(
        layout.names, layout.is_shared, np.moveaxis(values, 3, 0), strict=True
    ):
        if name in (*coords, *variables, "group", "parameter", "statistic"):
            raise InputError(f"ArviZ data have an axis {name!r}. Rename the model's parameter.")
        # A tree reads a slash as a path.
        arrays[name.replace("/", "%2F")] = (
            (("chain", "draw", "subject"), array)
            if by_subject and not is_shared
            else (("chain", "draw"), array[..., 0])
        )
    return xr.Dataset(arrays | variables, coords)


def _diagnose_draws(posterior: xr.Dataset) -> xr.Dataset:
    """Return each variable's statistics, and warn of those that miss their limits."""
    statistics = ["r_hat", "ess_bulk", "ess_tail"]
    diagnostics = posterior.isel(chain=0, draw=0, drop=True).assign_coords(statistic=statistics)
    failures = []
    for name, variable in posterior.items():
        r_hat, *sizes = table = compute_diagnostics(variable.values)
        diagnostics[name] = ("statistic", *variable.dims[2:]), table
        if not (r_hat.max() <= MAX_R_HAT and np.min(sizes) >= MIN_ESS):
            failures.append(f"{name} (R-hat {r_hat.max():.3f}, ESS {np.min(sizes):.0f})")
    if failures:
        warn(
            f"The sampler has not converged for {', '.join(failures)}. R-hat should be at most "
            f"{MAX_R_HAT} and ESS at least {MIN_ESS}. Raise draws or max_thinning, or give priors "
            "to what the data do not determine."
        )
    return diagnostics

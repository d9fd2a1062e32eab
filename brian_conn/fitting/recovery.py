"""`recover_parameters` and `recover_models`: fits to synthetic data whose origin is known."""

import secrets
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from .. import validation
from ..cancellation import cancel_on_exit
from ..errors import InputError, SimulationError, make_unknown_name_error, prefix_errors, warn
from ..model.loading import ModelLike, load_model
from ..model.model import Model
from ..progress import open_progress_bar
from ..protocol.loading import ProtocolLike
from ..simulation.dispatch import require_executor
from .bounds import BoundsLike
from .fit import solve_problem
from .fit_result import Fit
from .model_sets import (
    CRITERIA,
    Models,
    load_named_models,
    restrict_to_common_rows,
    score_subjects,
    split_arguments,
    split_fitted_names,
)
from .problem import Problem
from .recovery_result import ModelRecovery, ParameterRecovery
from .synthetic_data import Source, build_design_problem, build_source

#: A pooled fit has one estimate for each data set.
_POOLED_REPETITION_COUNT = 40


def recover_parameters(
    model: ModelLike | Fit,
    protocol: ProtocolLike | None = None,
    bounds: BoundsLike | None = None,
    *,
    noise: float | None = None,
    subjects: int | None = None,
    values: Any = None,
    repetitions: int | None = None,
    seed: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
    **options: Any,
) -> ParameterRecovery:
    """Simulate subjects with known parameters, fit them, and compare the estimates with the truth.

    Parameters
    ----------
    model : Model, str, path or Fit
        A fit supplies its design, its missing trials, its options and its estimates.
    protocol : Protocol, str or path, optional
        As for `fit`; not with a `Fit`.
    bounds : dict or list of str, optional
        As for `fit`; not with a `Fit`. The true values are uniform in them, or follow `priors`.
    noise : float, optional
        The standard deviation of the errors, in the responses' units. By default 0.1, or a fit's
        own. Bernoulli and Poisson responses have none.
    subjects : int, optional
        In each group. By default 40, or the subjects of a protocol from a log.
    values : dict or DataFrame, optional
        True values, by the name of a parameter or of a value such as `scale_slope`. Each is a
        number, one for each subject, or a frozen SciPy distribution.
    repetitions : int, optional
        The number of data sets. By default one, or 40 for a pooled fit.
    seed : int, optional
        For the true values, the trial orders and the noise.
    executor : concurrent.futures.Executor, optional
        Where to fit the subjects or the data sets.
    progress : bool, optional
        As for `simulate`.
    **options
        Any other argument of `fit`, such as `likelihood` or `hierarchical`. `by_subject` is the
        default.

    Returns
    -------
    ParameterRecovery
        The true and the estimated values, with a `summary` and a `plot`.

    Examples
    --------
    >>> from brian_conn import Protocol
    >>> model, protocol = "rescorla_wagner_1972", Protocol("20A+")
    >>> recovery = recover_parameters(model, protocol, ["lam"], noise=0.01, subjects=5, seed=0)
    >>> bool(recovery.summary.correlation[0] > 0.99)
    True
    """
    require_executor(executor)
    seed = _resolve_seed(seed)
    item: Fit | Problem
    if isinstance(model, Fit):
        _reject_design(protocol=protocol, bounds=bounds, subjects=subjects, **options)
        item = model
    else:
        _require_design(protocol, bounds)
        assert protocol is not None
        options |= {"bounds": bounds, "seed": seed}
        item = build_design_problem(load_model(model), protocol, subjects, **options)
    source = build_source(item, values, noise, varies_pooled=True)
    data_sets = _draw_data_sets(source, repetitions, np.random.default_rng(seed))
    jobs = [(source.problem, responses) for _, responses in data_sets]
    fits = _run_jobs(_keep_fit, jobs, "Recovering parameters", executor, progress)
    if not any(fits):
        raise SimulationError("No synthetic data set could be fitted. Narrow the bounds.")
    count, tables = source.problem.layout.mean_count, []
    for number, ((truth, _), fitted) in enumerate(zip(data_sets, fits, strict=True), 1):
        if fitted:
            table = fitted.table
            table.insert(table.columns.get_loc("estimate"), "true", truth[:, :count].ravel())
            table.insert(0, "repetition", number)
            tables.append(table.dropna(subset="true"))
    table = pd.concat(tables, ignore_index=True)
    expected_count = sum(int(np.isfinite(truth).all(axis=1).sum()) for truth, _ in data_sets)
    _warn_of_failures(expected_count - table["estimate"].count() // count, expected_count)
    return ParameterRecovery(table, [fitted for fitted in fits if fitted], seed)


def recover_models(
    models: Models,
    protocol: ProtocolLike | None = None,
    bounds: BoundsLike | None = None,
    *,
    params: Mapping[str, Any] | None = None,
    noise: float | None = None,
    subjects: int | None = None,
    values: Mapping[str, Any] | None = None,
    criterion: str | None = None,
    repetitions: int | None = None,
    seed: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
    **options: Any,
) -> ModelRecovery:
    """Simulate subjects from each model, fit every model to them, and count which is selected.

    Parameters
    ----------
    models : list or dict
        Models, or fits to the same data. The keys of a dict are used as names.
    protocol : Protocol, str or path, optional
        As for `fit`; not with fits.
    bounds, params : dict or list, optional
        As for `rank_models`; not with fits.
    noise, subjects : optional
        As for `recover_parameters`.
    values : dict, optional
        As for `recover_parameters`, and divided among the models as `bounds` are.
    criterion : {"evidence", "aic", "bic"}, optional
        What selects a model. By default the evidence for a subject, and AIC for a pooled fit.
    repetitions, seed, executor, progress : optional
        As for `recover_parameters`.
    **options
        Any other argument of `fit`. `by_subject` is the default.

    Returns
    -------
    ModelRecovery
        Each subject's scores, with the `confusion` matrix and its `plot`.
    """
    require_executor(executor)
    if criterion not in (None, *CRITERIA):
        raise make_unknown_name_error("criterion", criterion, CRITERIA)
    seed, named = _resolve_seed(seed), load_named_models(models)
    if len(named) < 2:
        raise InputError(f"recover_models needs at least two models, but got only {[*named]}.")
    fits = {name: item for name, item in named.items() if isinstance(item, Fit)}
    items: dict[str, Fit | Problem] = dict(fits)
    rows: dict[str, Any] = dict.fromkeys(named, slice(None))
    if fits:
        if len(fits) < len(named) or len({item.by_subject for item in fits.values()}) > 1:
            raise InputError("models must be all models, all pooled fits or all fits by subject.")
        _reject_design(
            protocol=protocol, bounds=bounds, params=params, subjects=subjects, **options
        )
        common = restrict_to_common_rows(fits)
        rows = {name: item.data.index.to_numpy() for name, item in zip(fits, common, strict=True)}
    else:
        _require_design(protocol, bounds)
        assert protocol is not None
        unfitted = {name: item for name, item in named.items() if isinstance(item, Model)}
        arguments = split_arguments(unfitted, bounds, params, options | {"seed": seed})
        for name, model in unfitted.items():
            with prefix_errors(f"Model {name!r}"):
                items[name] = build_design_problem(model, protocol, subjects, **arguments[name])
    problems = {k: item._problem if isinstance(item, Fit) else item for k, item in items.items()}
    by_subject = next(iter(problems.values())).settings.by_subject
    criterion = criterion or ("evidence" if by_subject else "aic")
    all_bounds = {name: problem.settings.bounds for name, problem in problems.items()}
    own_values = split_fitted_names(all_bounds, values, "values")

    generator, jobs, job_labels = np.random.default_rng(seed), [], []
    for name, item in items.items():
        with prefix_errors(f"Model {name!r}"):
            source = build_source(item, own_values[name], noise, varies_pooled=False)
            data_sets = _draw_data_sets(source, repetitions, generator)
        for number, (_, responses) in enumerate(data_sets, 1):
            for candidate, problem in problems.items():
                aligned = np.full(len(problem.matching.table["response"]), np.nan)
                aligned[rows[candidate]] = responses[rows[name]]
                jobs.append((problem, aligned))
                job_labels.append({"true_model": name, "repetition": number, "model": candidate})
    score = partial(score_subjects, criterion=criterion)
    scores = _run_jobs(score, jobs, "Recovering models", executor, progress)
    tables = [
        item.reset_index(name="score").assign(**labels)
        for labels, item in zip(job_labels, scores, strict=True)
        if item is not None
    ]
    return _select_models(tables, list(problems), criterion, seed)


def _select_models(
    tables: Sequence[pd.DataFrame], names: list[str], criterion: str, seed: int
) -> ModelRecovery:
    """A model that could not be fitted to a subject is not selected for it."""
    if not tables:
        raise SimulationError("No synthetic data set could be fitted. Narrow the bounds.")
    table = pd.concat(tables, ignore_index=True)
    keys = list(table.filter(["true_model", "repetition", "group", "subject"]))
    table = table[np.isfinite(table["score"])].reset_index(drop=True)
    scores = table.groupby(keys, sort=False)["score"]
    _warn_of_failures(scores.ngroups * len(names) - len(table), scores.ngroups * len(names))
    table["selected"] = table["score"] == scores.transform("max")
    return ModelRecovery(table[[*keys, "model", "score", "selected"]], names, criterion, seed)


def _resolve_seed(seed: int | None) -> int:
    return secrets.randbits(31) if seed is None else validation.validate_integer(seed, "seed", 0)


def _require_design(protocol: Any, bounds: Any) -> None:
    if protocol is None or bounds is None:
        raise InputError("Recovery needs a protocol and bounds, or a Fit instead of a model.")


def _reject_design(**arguments: Any) -> None:
    if names := [name for name, value in arguments.items() if value is not None]:
        raise InputError(f"A Fit has its own design and options, so omit {', '.join(names)}.")


def _warn_of_failures(failed_count: int, total: int) -> None:
    if failed_count:
        warn(
            f"{failed_count} of {total} fits to synthetic data have no estimates, because the "
            "model diverged or the responses were too few."
        )


def _draw_data_sets(
    source: Source, repetitions: int | None, generator: np.random.Generator
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return each data set's true values, and its response in each row of the problem."""
    if repetitions is None:
        repetitions = 1 if source.problem.settings.by_subject else _POOLED_REPETITION_COUNT
    count = validation.validate_integer(repetitions, "repetitions", minimum=1)
    truths = [source.draw_values(generator) for _ in range(count)]
    return [(truth, source.draw_responses(truth, generator)) for truth in truths]


def _keep_fit(fitted: Fit) -> Fit:
    return fitted


def _run_jobs[T](
    summarize: Callable[[Fit], T],
    jobs: Sequence[tuple[Problem, np.ndarray]],
    description: str,
    executor: Executor | None,
    progress: bool | None,
) -> list[T | None]:
    """Fit each problem to its responses. The executor gets the jobs, or else their subjects."""
    if len(jobs) == 1:
        return [_run_job(summarize, jobs[0], executor, progress)]
    results = []
    with open_progress_bar(description, progress) as report, cancel_on_exit(executor) as task_group:
        iterator = map(partial(_run_job, summarize, executor=executor), jobs)
        if executor and not all(p.is_least_squares and p.settings.by_subject for p, _ in jobs):
            tasks = [(_limit_threads(problem), responses) for problem, responses in jobs]
            iterator = task_group.map(partial(_run_job, summarize), tasks)
        for result in iterator:
            results.append(result)
            report(len(results) / len(jobs))
    return results


def _limit_threads(problem: Problem) -> Problem:
    """The executor distributes the cores, so a task uses one thread by default."""
    settings = problem.settings
    return replace(problem, settings=replace(settings, threads=settings.threads or 1))


def _run_job[T](
    summarize: Callable[[Fit], T],
    job: tuple[Problem, np.ndarray],
    executor: Executor | None = None,
    progress: bool | None = False,
) -> T | None:
    """Return None if the generating or the fitted model diverged for every subject."""
    problem, responses = job
    if np.isnan(responses).all():
        return None
    try:
        return summarize(solve_problem(problem.replace_responses(responses), executor, progress))
    except SimulationError:
        return None

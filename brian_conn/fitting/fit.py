"""`fit`: estimation of a model's parameters from measured responses."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np

from ..batch.measure import Measure
from ..errors import warn
from ..model.loading import ModelLike
from ..progress import open_progress_bar
from ..protocol.loading import ProtocolLike
from ..simulation.dispatch import require_executor
from .bounds import BoundsLike
from .fit_result import Fit, build_fit
from .hierarchical import estimate_hierarchy
from .maximum_likelihood import estimate_least_squares, estimate_modes
from .problem import Problem, build_problem, find_interval_error


def fit(
    model: ModelLike,
    protocol: ProtocolLike,
    data: Any,
    bounds: BoundsLike,
    *,
    params: Mapping[str, Any] | None = None,
    measure: str | Measure | Mapping[str, str | Measure] = "response_mean",
    likelihood: str | Mapping[str, str] | None = None,
    scale: bool | Mapping[str, bool] = False,
    slope: str | Mapping[str, str] | None = None,
    by_subject: bool = False,
    hierarchical: bool = False,
    shared: Sequence[str] | None = None,
    priors: Mapping[str, Any] | None = None,
    block_size: int | None = None,
    subjects: int | None = None,
    seed: int | None = None,
    initial: Any = None,
    tolerance: float | None = None,
    executor: Executor | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> Fit:
    """Find the parameters within `bounds` that maximise the likelihood of the data.

    A warning names each parameter that is on a bound or that the data do not determine.

    Parameters
    ----------
    model : Model, str or path
        A model, a bundled name or a file.
    protocol : Protocol, str or path
        A protocol, a bundled name or a file.
    data : DataFrame or path of a CSV file
        The columns `group`, `trial` and `response`, and optionally `subject`, `type` and `phase`.
        Means over blocks have `block`, or `first_trial` and `last_trial`, in place of `trial`.
        Any trial may be missing. Where trials are shuffled, `type` gives each subject's order.
        Trials may count from 1 in each `phase`, `session` or `run`. For a protocol from events,
        the data may be the events with a column `response`, or their files.
        With several outcomes, `outcome` names the one that each response predicts.
    bounds : dict or list of str
        Such as ``{"theta": (0.01, 1), "theta[B]": (0, 1)}``. A name in a list, or with None for
        its bounds, has the range that the model declares. ``"v[A]"`` is a starting value, and
        ``"theta[Extinction]"`` the value in one phase.
    params : dict, optional
        Parameters to set and not fit.
    measure : {"response_mean", "response_peak", "peak_time"}, Measure or dict
        What the data are compared with. With `bins`, the data have a column `bin`, from 1. A dict
        names several: the data have a column for each, or a column `measure` with the names.
        `likelihood`, `scale` and `slope` may then be dicts too.
    likelihood : {"gaussian", "student_t", "bernoulli", "poisson"}, optional
        By default Bernoulli if every response is 0 or 1, and otherwise Gaussian.
    scale : bool
        Whether to fit a slope and an intercept from the model's response to the measured one.
        The logistic link of Bernoulli and the log link of Poisson always have them.
    slope : {"positive", "negative"}, optional
        The sign that the slope must have. It implies `scale`.
    by_subject : bool
        Whether each subject of each group has separate parameters.
    hierarchical : bool
        Whether to estimate, with the subjects, a population distribution for each parameter, the
        scale and the noise. It implies `by_subject`.
    shared : list of str, optional
        The values that all subjects have in common, such as ``["lam", "noise_sd"]``.
    priors : dict, optional
        A frozen SciPy distribution for any value, whose estimate is then the posterior mode. In a
        hierarchical fit, it is the prior of the population's median.
    block_size : int, optional
        The number of trials in each `block`.
    subjects : int, optional
        Simulated subjects to average over, where trial orders or ITIs are random and the data do
        not give them. By default five for each subject of the largest group in a pooled fit, and
        at least the protocol's number, or 20.
    seed : int, optional
        For the search, those orders and the bootstrap. By default a new one, which the fit keeps.
    initial : dict or Result, optional
        Starting values such as ``{"v[A]": 0.3}``, or a result to continue from. If it has several
        subjects, each subject of the data continues from the one with the same number.
    tolerance : float, optional
        As for `simulate`.
    executor : concurrent.futures.Executor, optional
        Where to fit the subjects or, if they are not independent, to run each batch.
    threads : int, optional
        As for `simulate`.
    progress : bool, optional
        As for `simulate`.

    Returns
    -------
    Fit
        The estimates, the predictions and the goodness of fit.

    Examples
    --------
    >>> from brian_conn import simulate
    >>> data = simulate("rescorla_wagner", "blocking", {"theta": 0.25}).trials
    >>> round(fit("rescorla_wagner", "blocking", data, {"theta": (0.01, 1)}).params["theta"], 3)
    0.25
    """
    require_executor(executor)
    problem = build_problem(
        model,
        protocol,
        data,
        bounds,
        params=params,
        measure=measure,
        likelihood=likelihood,
        scale=scale,
        slope=slope,
        by_subject=by_subject,
        hierarchical=hierarchical,
        shared=shared,
        priors=priors,
        block_size=block_size,
        subjects=subjects,
        seed=seed,
        initial=initial,
        tolerance=tolerance,
        threads=threads,
    )
    fitted = solve_problem(problem, executor, progress)
    _warn_of_invalid_range(problem, fitted._estimates.values[:, : len(fitted.bounds)])
    if fitted.notes:
        warn(f"Fit of {fitted.model.name!r}: {' '.join(fitted.notes)}")
    return fitted


def solve_problem(
    problem: Problem, executor: Executor | None = None, progress: bool | None = None
) -> Fit:
    """Estimate the values, without the warnings of `fit`."""
    estimate = estimate_least_squares if problem.is_least_squares else estimate_modes
    estimate = estimate_hierarchy if problem.settings.hierarchical else estimate
    with open_progress_bar("Fitting", progress) as report_progress:
        return build_fit(problem, estimate(problem, executor, report_progress))


def _warn_of_invalid_range(problem: Problem, points: np.ndarray) -> None:
    if problem.settings.model.system.max_interval is None:
        return
    for subject in np.flatnonzero(np.isfinite(points).all(axis=1)).tolist():
        plan = problem.select_subject(subject)[0].predict.plan
        if violation := find_interval_error(plan, points[subject]):
            warn(f"The estimated parameters are outside the model's valid range. {violation}")
            break

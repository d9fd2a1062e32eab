"""`simulate`: a model under a protocol."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

from ..batch.measure import Measure
from ..batch.plan import build_plan, convert_step
from ..model.loading import ModelLike
from ..protocol.loading import ProtocolLike
from ..result.result import Result
from .dispatch import create_engine, require_executor, simulate_plan


def simulate(
    model: ModelLike,
    protocol: ProtocolLike,
    params: Mapping[str, Any] | None = None,
    *,
    engine: str = "fused",
    subjects: int | None = None,
    seed: int | None = None,
    subject_params: Any = None,
    sweep: Any = None,
    initial: Mapping[str, Any] | Result | None = None,
    learning: bool = True,
    keep: str | Sequence[str] | None = None,
    record: bool | str | Sequence[str] | None = None,
    record_dt: Any = None,
    measures: Mapping[str, Measure] | None = None,
    tolerance: float | None = None,
    dt: Any = None,
    executor: Executor | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> Result:
    """Run every group and subject of a protocol under a model.

    Parameters
    ----------
    model : Model, str or path
        A model, a bundled name or a file.
    protocol : Protocol, str or path
        A protocol, a bundled name or a file.
    params : dict, optional
        Such as ``{"theta": 0.1, "theta[B]": 0.05}``. A per-cue value takes precedence. A
        parameter that is declared as a time or a rate also takes ``2*second`` or ``"0.5 Hz"``.
    engine : {"fused", "network"}
        One compiled kernel with error control, or ordinary Brian2 groups with a fixed step.
    subjects : int, optional
        The number of subjects in each group.
    seed : int, optional
        For trial orders, ITIs and noise. By default a new one, which the result stores.
    subject_params : DataFrame, optional
        A row for each subject and a column for each parameter. With a `group` column, a row for
        each subject of each group.
    sweep : dict or DataFrame, optional
        Parameters or protocol settings. A dict of lists is a grid; a DataFrame is a list of points.
    initial : dict or Result, optional
        Initial values such as ``{"v[A]": 0.3}``, or an earlier result to continue from.
    learning : bool
        False freezes the learned variables throughout, as a probe does.
    keep : str or list of str, optional
        The phases whose trials the result keeps; all by default.
    record : bool, str or list of str, optional
        The variables to record as time series; by default all, if under a million values.
    record_dt : float, optional
        The time between samples.
    measures : dict, optional
        A `Measure` for each name. It becomes a column of `trials`, or with bins an array of `data`.
    tolerance : float, optional
        The error that the fused engine aims to stay under in the weights, absolute plus relative.
        1e-5 by default; responses are allowed a hundred times as much.
    dt : float or Quantity, optional
        A fixed step in time units, on either engine.
    executor : concurrent.futures.Executor, optional
        Runs the sweep points and subjects as tasks.
    threads : int, optional
        By default every core, or one for each task of an executor.
    progress : bool, optional
        By default, long runs show a progress bar on a terminal.

    Returns
    -------
    Result
        The measures and weights of each trial, the time series and the settings.

    Raises
    ------
    InputError
        For invalid input, before anything is compiled.
    SimulationError
        For a run that diverges. In a sweep, it is marked in the column `diverged` instead.

    Examples
    --------
    >>> trials = simulate("rescorla_wagner", "blocking").trials
    >>> round(float(trials.v_B[19]), 4)
    0.0591
    """
    require_executor(executor)
    plan = build_plan(
        model,
        protocol,
        params=params,
        subjects=subjects,
        seed=seed,
        subject_params=subject_params,
        sweep=sweep,
        initial=initial,
        learning=learning,
        keep=keep,
        record=record,
        record_dt=record_dt,
        measures=measures,
    )
    selected_engine = create_engine(engine, tolerance, convert_step(dt, plan), threads)
    return simulate_plan(plan, selected_engine, executor, progress)

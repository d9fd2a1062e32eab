"""Engine selection, and running a plan in this process or on an executor."""

import math
from concurrent.futures import Executor, as_completed
from dataclasses import replace
from functools import partial

import numpy as np

from .. import validation
from ..batch.batch import Batch, Outputs
from ..batch.failures import report_failures
from ..batch.plan import Plan
from ..cancellation import cancel_on_exit, make_cancellable
from ..engines.base import Engine, ProgressCallback
from ..engines.fused.engine import DEFAULT_TOLERANCE, TOLERANCE_RANGE, FusedEngine
from ..engines.network.engine import NetworkEngine
from ..engines.network.time_step import find_exact_step, resolve_time_step
from ..errors import CompilerError, InputError, make_unknown_name_error, warn
from ..model.system import System
from ..progress import open_progress_bar
from ..protocol.logs.base_protocol import LoggedProtocol
from ..result.builder import build_result
from ..result.result import Result

ENGINE_NAMES = ("fused", "network")
_MAX_RUNS_PER_TASK = 20_000
_MIN_RUNS_PER_TASK = 32
_DEFAULT_TASK_COUNT = 32
_reported_fallbacks: set[tuple[System, str]] = set()


def create_engine(
    name: str, tolerance: float | None, dt: float | None, threads: int | None
) -> Engine:
    """Validate the engine arguments of `simulate`. `dt` is in time units."""
    if name not in ENGINE_NAMES:
        raise make_unknown_name_error("engine", name, ENGINE_NAMES)
    if tolerance is not None and (name != "fused" or dt is not None):
        raise InputError(
            f"A fixed step has no tolerance: tolerance={tolerance!r} needs engine='fused' and "
            f"no dt, got engine={name!r} and dt={dt}."
        )
    fused = create_fused_engine(tolerance, threads)
    return replace(fused, dt=dt) if name == "fused" else NetworkEngine(dt, fused.threads)


def create_fused_engine(tolerance: float | None, threads: int | None) -> FusedEngine:
    """Validate `tolerance` and `threads`."""
    tolerance = DEFAULT_TOLERANCE if tolerance is None else tolerance
    lower, upper = TOLERANCE_RANGE
    if not lower <= validation.validate_number(tolerance, "tolerance") <= upper:
        raise InputError(f"tolerance must be from {lower:g} to {upper:g}, got {tolerance!r}.")
    if threads is not None:
        threads = validation.validate_integer(threads, "threads", minimum=1)
    return FusedEngine(float(tolerance), threads=threads)


def require_executor(executor: object) -> None:
    if executor is not None and not isinstance(executor, Executor):
        raise InputError(
            f"executor must be a concurrent.futures.Executor, but got {executor!r}. "
            "With Dask, pass client.get_executor()."
        )


def simulate_plan(
    plan: Plan, engine: Engine, executor: Executor | None, progress: bool | None
) -> Result:
    """Run `plan`, report its failed runs and label its outputs."""
    plan, outputs, engine = run_plan(plan, engine, executor, progress)
    report_failures(plan, outputs)
    return build_result(plan, outputs, **engine.get_settings())


def run_plan(
    plan: Plan, engine: Engine, executor: Executor | None = None, progress: bool | None = None
) -> tuple[Plan, Outputs, Engine]:
    """Return the prepared plan, its outputs and the engine that computed them.

    The fused engine falls back to the network engine. Failed runs are marked, not raised.
    """
    run = partial(_run_with_progress, executor=executor, show_progress=progress)
    try:
        engine, batch, outputs = engine.solve_batch(plan.batch, run)
    except CompilerError as error:
        if not isinstance(engine, FusedEngine):
            raise
        fallback, reason = NetworkEngine(engine.dt, engine.threads), str(error)
    else:
        return replace(plan, batch=batch), outputs, engine
    _warn_of_fallback(plan.batch, fallback.dt, reason)
    return run_plan(plan, fallback, executor, progress)


def _warn_of_fallback(batch: Batch, dt: float | None, reason: str) -> None:
    if (batch.model.system, reason) in _reported_fallbacks:
        return
    _, dt = resolve_time_step(batch, dt or find_exact_step(batch))
    step_count = round(batch.schedule.events.max_duration / dt)
    _reported_fallbacks.add((batch.model.system, reason))
    warn(
        f"Model {batch.model.name!r} cannot use the fused engine: {reason}. It runs as an "
        f"ordinary Brian2 network, in at least {step_count:,} steps, "
        "which is slower and, at the default dt, accurate to 1e-3."
    )


def _run_with_progress(
    engine: Engine, batch: Batch, executor: Executor | None, show_progress: bool | None
) -> Outputs:
    with open_progress_bar("Simulating", show_progress) as report_progress:
        if executor is None or not engine.can_partition(batch):
            return _run_task(engine, batch, report_progress)
        task_size = math.ceil(batch.run_count / _DEFAULT_TASK_COUNT)
        task_size = min(max(task_size, _MIN_RUNS_PER_TASK), _MAX_RUNS_PER_TASK)
        starts = range(0, batch.run_count, task_size)
        outputs, runs_by_task = Outputs.allocate(batch), {}
        with cancel_on_exit(executor) as task_group:
            for runs in (slice(start, start + task_size) for start in starts):
                task_batch = _drop_unused_subjects(batch.select_runs(runs))
                task = task_group.submit(_run_task, engine.copy_for_task(), task_batch)
                runs_by_task[task] = runs
            for completed_count, task in enumerate(as_completed(runs_by_task), 1):
                outputs.assign_runs(runs_by_task.pop(task), task.result())
                report_progress(completed_count / len(starts))
        return outputs


def _run_task(
    engine: Engine, batch: Batch, report_progress: ProgressCallback = lambda fraction: None
) -> Outputs:
    return engine.run_batch(batch, make_cancellable(report_progress))


def _drop_unused_subjects(batch: Batch) -> Batch:
    """Remove other subjects from the schedule, so that a task does not serialize them."""
    schedule = batch.schedule
    subjects, subject_indices = np.unique(batch.subject_indices, return_inverse=True)
    # The samples of a time series span the longest run of all subjects.
    if len(subjects) >= schedule.template_indices.shape[1] or batch.recording.variables:
        return batch
    schedule = schedule.replace_trials(
        schedule.template_indices[:, subjects],
        schedule.iti_fractions[:, subjects],
        subjects=len(subjects),
        subject_numbers=subjects,
        subject_labels=None,
    )
    protocol = schedule.protocol
    protocol = protocol.outline if isinstance(protocol, LoggedProtocol) else protocol
    schedule = replace(schedule, protocol=protocol, events=schedule.events.drop_unused_templates())
    return replace(batch, schedule=schedule, subject_indices=subject_indices)

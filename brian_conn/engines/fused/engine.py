"""Runs a batch through its kernel, on all the cores that this process may use."""

import math
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from ... import limits
from ...batch.batch import Batch, Outputs
from ..base import Engine, ProgressCallback
from .accuracy import compute_error_bounds
from .job import Job
from .kernel import NARROW, WIDE, load_kernel
from .lowering import build_program
from .noise_step import check_noise_step, choose_noise_step
from .run_order import order_runs

DEFAULT_TOLERANCE = 1e-5
TOLERANCE_RANGE = (1e-11, 1e-2)
#: With noise, weights are allowed as much error as responses.
_NOISE_ERROR_FACTOR = 100
#: Steps in one segment, after which a run counts as too stiff.
_DEFAULT_MAX_STEP_COUNT = 2_000_000
_VECTOR_WIDTH = _TYPICAL_ACTIVE_CUE_COUNT = 8
#: With a larger state, a block spills the cache, and a narrower one saturates the processor.
_MAX_STATE_SIZES = {WIDE: 24, NARROW: 96}
#: A narrow block takes as long as one single run for each so many state values.
_STATE_SIZE_PER_SINGLE_RUN_COST = 10
#: A batch this small would save less time in a block than it is worth compiling that kernel for.
_MAX_SERIAL_RUN_COUNT, _MAX_SERIAL_TRIALS = 4, 1000
#: Trials times state size: below this, starting a thread takes longer than the work.
_MIN_WORK_PER_THREAD = 4000
_CHUNKS_PER_THREAD = 16


@dataclass(frozen=True)
class FusedEngine(Engine):
    """One compiled kernel for each model: adaptive to `tolerance`, or with a fixed `dt`."""

    tolerance: float = DEFAULT_TOLERANCE
    dt: float | None = None
    threads: int | None = None
    #: Replaces the default limit on the number of steps in one segment.
    max_step_count: int | None = None
    #: Whether the engine chose `dt` for noise. It is then valid only for this batch.
    automatic_dt: bool = False

    def prepare_batch(self, batch: Batch) -> tuple[Self, Batch]:
        if not batch.model.system.has_continuous_noise:
            return self, batch
        if self.dt is not None:
            check_noise_step(batch, self.dt)
            return self, batch

        def run_without_noise(pilot: Batch, dt: float | None) -> Outputs:
            return run_fused(pilot, self.tolerance, dt, self.threads, has_noise=False)

        dt = choose_noise_step(batch, _NOISE_ERROR_FACTOR * self.tolerance, run_without_noise)
        return replace(self, dt=dt, automatic_dt=True), batch

    def run_batch(self, batch: Batch, report_progress: ProgressCallback) -> Outputs:
        return run_fused(
            batch, self.tolerance, self.dt, self.threads, report_progress, self.max_step_count
        )

    def get_settings(self) -> dict[str, str | float]:
        accuracy = {"tolerance": self.tolerance} if self.dt is None else {"dt": self.dt}
        origin = {"automatic_dt": True} if self.automatic_dt else {}
        return {"engine": "fused", **accuracy, **origin}

    def copy_for_task(self) -> Self:
        """The executor distributes the cores, so a task uses one thread by default."""
        return replace(self, threads=self.threads or 1)


def run_fused(
    batch: Batch,
    tolerance: float,
    dt: float | None = None,
    threads: int | None = None,
    progress: Callable[[float], None] = lambda fraction: None,
    max_step_count: int | None = None,
    has_noise: bool = True,
) -> Outputs:
    """Raises CompilerError if the kernel cannot be built. With `dt`, the step is fixed.

    Without `has_noise`, each random term is its mean. Otherwise continuous noise requires `dt`.
    """
    if dt:
        limits.require_at_most(
            limits.MAX_FIXED_STEPS, batch.schedule.events.max_duration / dt, "steps", "Raise dt."
        )
    program = build_program(batch.model.system)
    outputs = Outputs.allocate(batch)
    trial_count = int(batch.trial_counts.sum())
    state_size = sum(
        batch.layout.get_size(state.name) for state in batch.model.system.get_variables("state")
    )
    statistics = batch.allocate_statistics()
    measured = tuple(name for name, _ in statistics)
    reads_cues = batch.recording.variables or any(map(batch.layout.get_shape, measured))
    can_skip_cues = program.inactive_cues is not None and not reads_cues
    max_useful_threads = math.ceil(trial_count * max(state_size, 1) / _MIN_WORK_PER_THREAD)
    threads = min(threads or os.process_cpu_count() or 1, max_useful_threads)
    lanes = _choose_lane_count(batch, state_size, can_skip_cues, threads)
    kernel = load_kernel(program, lanes)
    settings = {
        "run_order": order_runs(batch, lanes),
        "fixed_step": dt or 0.0,
        "noise_gain": float(has_noise),
        "xi_gain": has_noise / math.sqrt((dt or 1) * batch.schedule.protocol.seconds_per_unit),
        "max_step_count": max_step_count or _DEFAULT_MAX_STEP_COUNT,
        # With one lane, up to a vector of units takes no longer than one.
        "skips_inactive_cues": can_skip_cues
        and (lanes > 1 or batch.layout.unit_count > _VECTOR_WIDTH),
        **compute_error_bounds(batch.model.system, measured, tolerance, dt),
    }
    job = Job(batch, outputs, statistics, program, settings, kernel.get_address)
    run_chunk = partial(kernel.run, job.address)
    _run_on_threads(run_chunk, batch.run_count, lanes, threads, lambda n: progress(n / trial_count))
    if statistics:
        outputs.assign_measures(batch.measure_table, statistics)
    return outputs


def _run_on_threads(
    run_chunk: Callable[[int, int, Callable[[int], bool]], None],
    run_count: int,
    lanes: int,
    threads: int,
    report_trial_count: Callable[[int], None],
) -> None:
    block_count = math.ceil(run_count / lanes)
    threads = min(threads, block_count)
    chunk_count = threads * _CHUNKS_PER_THREAD if threads > 1 else 1
    chunk_size = lanes * math.ceil(block_count / chunk_count)
    starts = iter(range(0, run_count, chunk_size))
    lock, is_cancelled, completed_count = threading.Lock(), False, 0

    def poll(trial_count: int) -> bool:
        """Report progress. KeyboardInterrupt also reaches a running kernel here."""
        nonlocal completed_count
        with lock:
            completed_count += trial_count
            report_trial_count(completed_count)
        return is_cancelled

    def run_chunks() -> None:
        while not is_cancelled:
            with lock:
                start = next(starts, None)
            if start is None:
                return
            run_chunk(start, min(start + chunk_size, run_count), poll)

    if threads == 1:
        return run_chunks()
    with ThreadPoolExecutor(threads - 1) as pool:
        try:
            futures = [pool.submit(run_chunks) for _ in range(threads - 1)]
            run_chunks()
            for future in futures:
                future.result()
        finally:
            is_cancelled = True


def _choose_lane_count(batch: Batch, state_size: int, can_skip_cues: bool, threads: int) -> int:
    """Return the number of runs in a block. Two narrow blocks take no longer than a wide one."""
    if batch.run_count <= _MAX_SERIAL_RUN_COUNT and batch.trial_counts.sum() < _MAX_SERIAL_TRIALS:
        return 1
    if can_skip_cues and batch.schedule.template_indices.shape[1] == 1:
        # All lanes have the same few active cues.
        state_size = (
            state_size * min(len(batch.stimuli), _TYPICAL_ACTIVE_CUE_COUNT) // len(batch.stimuli)
        )
    if state_size <= _MAX_STATE_SIZES[WIDE] and batch.run_count > 2 * NARROW * threads:
        return WIDE
    many = batch.run_count > max(1, state_size / _STATE_SIZE_PER_SINGLE_RUN_COST)
    return NARROW if many and state_size <= _MAX_STATE_SIZES[NARROW] else 1

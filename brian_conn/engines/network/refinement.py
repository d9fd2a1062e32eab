"""The default `dt`: measure the error of a run, and refine `dt` until it meets the tolerance."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ... import limits
from ...batch.batch import Batch, Failure, Outputs
from ...batch.recording import round_down
from ...errors import CompilerError, SimulationError
from ...model.model import Model
from ...model.system import EVENTS, SECTIONS
from ..fused.engine import run_fused
from ..step_error import compute_error, disable_recording, select_distinct_runs
from .roughness import estimate_roughness_error, record_every_step
from .time_step import resolve_time_step

#: Absolute plus relative, in the learned variables, the response's peak and mean, and the measures.
TOLERANCE = 1e-3
#: Leaves a margin for the error of the reference.
_ACCEPTED_ERROR = 0.98 * TOLERANCE
_REFERENCE_TOLERANCE = 1e-7
#: A large error is not yet proportional to `dt`, so it is extrapolated no further than this.
_MAX_REFINEMENT_FACTOR = 20
_MAX_RECORDED_VALUES = 20_000_000
_NOISE_MEANS = {
    r"\bxi(_\w*)?\b": "(0*second**-0.5)",
    r"\brand\s*\(\s*\)": "0.5",
    r"\brandn\s*\(\s*\)": "0.0",
    r"\bpoisson\b": "",
}
type StepRunner = Callable[[Batch, float], Outputs]


def run_to_tolerance(
    batch: Batch, run: StepRunner, threads: int | None = None
) -> tuple[Batch, float, Outputs]:
    """Return the aligned batch, the `dt` and the outputs of the first accurate `run`.

    The model must have no noise. The reference is the fused engine or, where that cannot run,
    `run` at twice the step.
    """
    aligned, dt = resolve_time_step(batch, None)
    reference = _run_reference(batch, threads)
    while True:
        outputs = run(aligned, dt)
        if reference is None:
            error = _estimate_error(batch, dt, outputs, run)
        else:
            _copy_failures(reference, outputs)
            error = compute_error(outputs, reference)
        if error <= _ACCEPTED_ERROR:
            return aligned, dt, outputs
        aligned, dt = resolve_time_step(batch, _refine_step(batch, dt, error))


def build_pilot_batch(batch: Batch) -> Batch:
    """Return the distinct runs of `batch`, without recording or noise."""
    pilot = select_distinct_runs(disable_recording(batch))
    is_stochastic = batch.model.system.is_stochastic
    return pilot.replace_model(_remove_noise(batch.model)) if is_stochastic else pilot


def _run_reference(batch: Batch, threads: int | None) -> Outputs | None:
    try:
        reference = run_fused(
            disable_recording(batch),
            _REFERENCE_TOLERANCE,
            threads=threads,
        )
    except CompilerError:
        return None
    # A switch that chatters stalls an adaptive step, but not a fixed one.
    return None if (reference.failures[:, 0] == Failure.TOO_MANY_STEPS).any() else reference


def _refine_step(batch: Batch, dt: float, error: float) -> float:
    """First-order extrapolation. An infinite `error` is a run that `dt` made diverge."""
    factor = error / _ACCEPTED_ERROR if np.isfinite(error) else _MAX_REFINEMENT_FACTOR
    factor = max(factor, 1.01)  # so that rounding down reaches the next round value
    step_count = batch.schedule.events.max_duration / round_down(dt / factor)
    if step_count > limits.MAX_FIXED_STEPS:
        raise SimulationError(
            f"Model {batch.model.name!r} has an error of {error:.2g} on the network engine at "
            f"dt={dt:g}. An error of {TOLERANCE:g} would take about {step_count:.2g} steps; the "
            f"limit is {limits.MAX_FIXED_STEPS:,}. Use the fused engine, shorten the protocol, or "
            "pass dt= to accept a larger error."
        )
    return round_down(dt / min(factor, _MAX_REFINEMENT_FACTOR))


def _copy_failures(reference: Outputs, outputs: Outputs) -> None:
    """A fixed step can stay finite past a singularity, where the equations have no solution."""
    missed = (reference.failures[:, 0] != 0) & (outputs.failures[:, 0] == 0)
    for array in outputs.iter_arrays():
        array[missed] = reference.failures[missed] if array is outputs.failures else np.nan


def _estimate_error(batch: Batch, dt: float, outputs: Outputs, run: StepRunner) -> float:
    """At first order, the difference from a run at `2*dt` equals the error at `dt`.

    Both runs can miss a pulse or misplace a jump alike, so their roughness counts too.
    """
    coarse_batch = record_every_step(batch, 2 * dt)
    recording = coarse_batch.recording
    values_per_run = recording.sample_count * sum(map(batch.layout.get_size, recording.variables))
    chunk_size = max(1, _MAX_RECORDED_VALUES // max(values_per_run, 1))
    coarse, roughness_error = Outputs.allocate(disable_recording(batch)), 0.0
    for start in range(0, batch.run_count, chunk_size):
        runs = slice(start, start + chunk_size)
        chunk = coarse_batch.select_runs(runs)
        recorded = run(chunk, 2 * dt)
        coarse.assign_runs(runs, replace(recorded, time_series={}))
        roughness_error = max(roughness_error, estimate_roughness_error(chunk, recorded))
    return max(compute_error(coarse, outputs), roughness_error)


def _remove_noise(model: Model) -> Model:
    """Replace each random term by its mean."""

    def substitute_means(code: str) -> str:
        for pattern, mean in _NOISE_MEANS.items():
            code = re.sub(pattern, mean, code)
        return code

    changes: dict[str, Any] = {name: substitute_means(getattr(model, name)) for name in SECTIONS}
    for event in EVENTS:
        changes[event] = {k: substitute_means(code) for k, code in getattr(model, event).items()}
    return model.replace(**changes)

"""The fixed step for a model with noise in its equations."""

import math
from collections.abc import Callable

import numpy as np

from ... import limits
from ...batch.batch import Batch, Outputs
from ...batch.recording import round_down
from ...errors import InputError
from ..rate_estimation import estimate_fastest_rate
from ..step_error import compute_error, disable_recording, select_distinct_runs

_MAX_PILOT_RUN_COUNT = 32
_MIN_STEPS_PER_WINDOW = 20
_MAX_RATE_STEP = 1.0  # Heun's method is stable up to 2
_MAX_REFINEMENT_FACTOR = 10


def choose_noise_step(
    batch: Batch, max_error: float, run_without_noise: Callable[[Batch, float | None], Outputs]
) -> float:
    """Refine `dt` until Heun's method, without noise, is within `max_error` of the adaptive one."""
    pilot, templates = _select_pilot_runs(batch), batch.schedule.events.templates
    min_window = (templates["window_stop"] - templates["window_start"]).min()
    # The relative error of an Ornstein-Uhlenbeck process's variance is (rate*dt)**2/4.
    rate = max(estimate_fastest_rate(pilot, pilot.initial_state), 1e-300)
    dt = round_down(min(2 * math.sqrt(max_error) / rate, min_window / _MIN_STEPS_PER_WINDOW))
    reference = run_without_noise(pilot, None)
    while True:
        advice = "The model's noise needs a fixed step. Shorten the protocol, or pass dt."
        step_count = batch.schedule.events.max_duration / dt
        limits.require_at_most(limits.MAX_FIXED_STEPS, step_count, "steps", advice)
        error = compute_error(run_without_noise(pilot, dt), reference)
        if error <= max_error:
            return dt
        dt = round_down(dt / np.clip(math.sqrt(error / max_error), 1.01, _MAX_REFINEMENT_FACTOR))


def check_noise_step(batch: Batch, dt: float) -> None:
    """Heun's method has no error estimate that would reject a `dt` that is too coarse."""
    pilot = _select_pilot_runs(batch)
    if dt * (rate := estimate_fastest_rate(pilot, pilot.initial_state)) > _MAX_RATE_STEP:
        raise InputError(
            f"dt={dt:g} is too coarse for rates of up to {rate:.3g} per time unit. Lower dt."
        )


def _select_pilot_runs(batch: Batch) -> Batch:
    """Evenly spaced runs, and those with the lowest and highest value of each parameter."""
    spaced = np.linspace(0, batch.run_count - 1, _MAX_PILOT_RUN_COUNT).astype(int)
    extremes = [batch.varying_values.argmin(axis=0), batch.varying_values.argmax(axis=0)]
    pilot = disable_recording(batch).select_runs(np.unique(np.concatenate([spaced, *extremes])))
    return select_distinct_runs(pilot)

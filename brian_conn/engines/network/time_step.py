"""Estimates and validates the network's time step."""

import math
from dataclasses import replace

import numpy as np

from ... import limits
from ...batch.batch import Batch, Outputs, Recording
from ...batch.measure_table import compute_bin_offsets, compute_min_width
from ...batch.recording import round_down
from ...errors import InputError, SimulationError
from ...model.guards import find_varying_names
from ...protocol.schedule import Schedule
from ..rate_estimation import estimate_fastest_rate

# Values of dt times the fastest rate.
_DEFAULT_RATE_STEP = 0.021
_MAX_RATE_STEP = 0.5
_STABLE_RATE_STEP = 1.5  # the midpoint method is stable up to 2
_MIN_STEPS_PER_STIMULUS = 100
_STEPS_BETWEEN_BREAKPOINTS = 20
_MIN_STEPS_PER_BIN = 4
_STEP_DIVISORS = (1, 2, 2.5, 5)
#: An exact step is a whole number of ticks, and this many ticks make a time unit.
_TICK_COUNT = 1e6


def resolve_time_step(
    batch: Batch, dt: float | None, rate: float | None = None
) -> tuple[Batch, float]:
    """Return the batch with its samples on the step's grid, and the step in time units.

    Without `dt`, the step is the estimate from which `refinement.py` starts. `rate` is the
    model's fastest, if the caller has estimated it.
    """
    rate, schedule = rate or estimate_fastest_rate(batch, batch.initial_state), batch.schedule
    min_gap = _compute_min_breakpoint_gap(batch)
    if dt is None:
        max_dt = min(_DEFAULT_RATE_STEP / max(rate, 1e-300), min_gap / _STEPS_BETWEEN_BREAKPOINTS)
        bin_widths = map(compute_min_width, _list_bin_offsets(batch))
        dt = choose_time_step(
            schedule, min([max_dt, *(w / _MIN_STEPS_PER_BIN for w in bin_widths)])
        )
    if dt * rate > _MAX_RATE_STEP:
        raise InputError(
            f"dt={dt:g} is too coarse for rates of up to {rate:.3g} per time unit. "
            f"Use dt={round_down(_DEFAULT_RATE_STEP / rate):g}, or omit dt for an error under 1e-3."
        )
    check_step_fits(schedule, dt)
    if dt > min_gap:
        raise InputError(f"dt={dt:g} is too coarse: breakpoints are {min_gap:g} apart. Lower dt.")
    recording = batch.recording
    if recording.variables:
        interval = max(1, round(recording.interval / dt)) * dt
        if not math.isclose(interval, recording.interval):
            aligned = Recording.from_schedule(schedule, recording.variables, interval)
            batch = replace(batch, recording=aligned)
    return batch, dt


def find_exact_step(batch: Batch) -> float | None:
    """For a model that changes only at its events, return the longest step that has no error.

    That step divides the time of every stimulus edge, window edge, bin edge and sample. There is
    none if they have no common divisor above the ordinary step, as with random ITIs.
    """
    system, events = batch.model.system, batch.schedule.events
    varying = find_varying_names(system) & {*system.recordable_names}
    if not system.updates or varying or system.has_continuous_noise or system.breakpoints:
        return None
    times = [events.events["time"], list_intervals(batch.schedule), *_list_bin_offsets(batch)]
    times += [np.diff(events.compute_trial_edges(k)) for k in range(len(events.templates))]
    times += [np.array(batch.recording.interval)] * bool(batch.recording.variables)
    ticks = np.nan_to_num(np.concatenate([values.ravel() for values in times])) * _TICK_COUNT
    if not np.allclose(ticks, ticks.round(), rtol=0, atol=0.01):
        return None
    dt = float(np.gcd.reduce(ticks.round().astype(np.int64))) / _TICK_COUNT
    return dt if dt >= choose_time_step(batch.schedule, math.inf) else None


def choose_time_step(
    schedule: Schedule, max_dt: float, min_step_count: int = _MIN_STEPS_PER_STIMULUS
) -> float:
    """Return a round step that resolves every stimulus and, if possible, divides every edge."""
    edges = list_intervals(schedule)
    coarsest_dt = round_down(min(max_dt, float(np.diff(edges).min()) / min_step_count))
    for divisor in _STEP_DIVISORS:
        dt = round_down(coarsest_dt / divisor)
        if np.allclose(edges / dt, np.round(edges / dt), rtol=0, atol=1e-6):
            break
    return dt


def check_step_fits(schedule: Schedule, dt: float) -> None:
    """Reject a `dt` that exceeds a stimulus or a window, or that needs too many steps."""
    if dt * (1 - 1e-9) > (min_duration := np.diff(list_intervals(schedule)).min()):
        raise InputError(
            f"dt={dt:g} is too coarse: a stimulus or window lasts only {min_duration:g}. Lower dt."
        )
    advice = f"The step is {dt:g} time units. Shorten the ITIs or raise dt."
    limits.require_at_most(
        limits.MAX_FIXED_STEPS, schedule.events.max_duration / dt, "steps", advice
    )


def require_stable(batch: Batch, dt: float, outputs: Outputs) -> None:
    """Check `dt` against the final rates. They rose gradually, so stability is sufficient."""
    is_complete = outputs.failures[:, 0] == 0
    if not is_complete.any():
        return
    final_state = {name: values[is_complete] for name, values in outputs.final.items()}
    rate = estimate_fastest_rate(batch.select_runs(is_complete), final_state)
    if dt * rate > _STABLE_RATE_STEP:
        raise SimulationError(
            f"Learning raised the model's rates to {rate:.3g} per time unit, for which dt={dt:g} "
            f"is too coarse. Use dt={round_down(_MAX_RATE_STEP / rate):g}."
        )


def list_intervals(schedule: Schedule) -> np.ndarray:
    """(interval, 2): the start and stop of each template's response window and pulses."""
    templates, pulses = schedule.events.templates.ravel(), schedule.events.pulses
    starts = np.append(templates["window_start"], pulses["start"])
    return np.column_stack([starts, np.append(templates["window_stop"], pulses["stop"])])


def _list_bin_offsets(batch: Batch) -> list[np.ndarray]:
    events, protocol = batch.schedule.events, batch.schedule.protocol
    return [compute_bin_offsets(measure, events, protocol) for measure in batch.measures.values()]


def _compute_min_breakpoint_gap(batch: Batch) -> float:
    evaluator = batch.make_evaluator({})
    times = [evaluator.evaluate(formula) for formula in batch.model.system.breakpoints]
    if not times:
        return math.inf
    by_run = np.concatenate(np.broadcast_arrays(*times, np.zeros((1, 1))), axis=1)
    gaps = np.diff(np.sort(by_run, axis=1), axis=1)
    return float(gaps[gaps > 1e-9].min(initial=math.inf))

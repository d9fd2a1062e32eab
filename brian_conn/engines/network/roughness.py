"""The error that jumps and narrow features between two steps cause, from a recorded run.

The states are interpolated between steps, and the formulas are evaluated at many points in each.
A formula that the step resolves is nearly linear there; its roughness is how far it is from that.
"""

from dataclasses import replace

import numpy as np

from ...batch.batch import Batch, Outputs, Recording
from ...model.guards import find_guards
from ...model.system import OUTCOME, PRESENT, Formula

_SUBSTEP_COUNT = 64
_FRACTIONS = np.linspace(0, 1, _SUBSTEP_COUNT + 1)[:, None]
_MAX_EVALUATED_VALUES = 500_000
_RESPONSE = Formula("response", "adaptive", {"response": ("response", "own")})


def record_every_step(batch: Batch, dt: float) -> Batch:
    """Record what `estimate_roughness_error` reads, which is nothing if the model has no guards."""
    system = batch.model.system
    if not find_guards(system):
        return replace(batch, recording=Recording())
    trial_inputs = [v.name for v in (PRESENT, OUTCOME) if system.reads_input(v)]
    variables = ("cs", "z", *trial_inputs, *system.final_names)
    return replace(batch, recording=Recording.from_schedule(batch.schedule, variables, dt))


def estimate_roughness_error(batch: Batch, outputs: Outputs) -> float:
    """Return the largest scaled error in a state or in the response, at half the recorded step."""
    completed = np.flatnonzero((outputs.failures[:, 0] == 0) & bool(outputs.time_series))
    return max((_estimate_run_error(batch, outputs, int(k)) for k in completed), default=0.0)


def _estimate_run_error(batch: Batch, outputs: Outputs, run_index: int) -> float:
    batch = batch.select_runs(slice(run_index, run_index + 1))
    time_series = {name: values[run_index] for name, values in outputs.time_series.items()}
    system, dt = batch.model.system, batch.recording.interval
    seconds = dt * batch.schedule.protocol.seconds_per_unit
    key = batch.group_indices[0], batch.subject_indices[0], batch.variant_indices[0]
    run = batch.schedule.events.get_run_events(*key, dt)
    derivatives = {v.name: v.formula for v in system.get_variables("state") if v.formula}
    # For each value of each state: the integrals of its derivative's roughness and magnitude.
    integrals = {name: np.zeros((2, batch.layout.get_size(name))) for name in derivatives}
    max_size = max(map(batch.layout.get_size, system.variables))
    chunk_size = max(1, _MAX_EVALUATED_VALUES // (len(_FRACTIONS) * max_size))
    errors = [0.0]
    for index, trial in enumerate(run.trials):
        first, stop = run.edges[index], min(run.edges[index + 1], run.edges[-1] - 1)
        window_start, window_stop = run.windows[index]
        mean_error = 0.0
        for start in range(first, stop, chunk_size):
            steps = np.arange(start, min(start + chunk_size, stop))
            evaluator = batch.make_evaluator(
                _interpolate_inputs(batch, time_series, steps), trial["parameter_set_index"]
            )
            for name, formula in derivatives.items():
                if name not in system.learned or (batch.learning and not trial["is_probe"]):
                    slopes = _split_by_step(evaluator.evaluate(formula), len(steps))
                    for row, values in enumerate((_compute_roughness(slopes), abs(slopes))):
                        integrals[name][row] += seconds * values.mean(axis=0).sum(axis=0)
            response = _split_by_step(evaluator.evaluate(_RESPONSE), len(steps))
            response = response[:, (window_start <= steps) & (steps < window_stop)]
            peak = response.max(axis=0)
            overshoot = (peak - response[[0, -1]].max(axis=0)) / (1 + abs(peak))
            errors.append(overshoot.max(initial=0))
            mean_error += (_compute_roughness(response).mean(axis=0) / (1 + abs(peak))).sum()
        errors.append(mean_error / max(window_stop - window_start, 1))
    for name, (roughness, variation) in integrals.items():
        # A state accumulates error in proportion to its change, and both decay at one rate.
        amplitude = np.nanmax(abs(time_series[name]), axis=0)
        fraction = np.minimum((amplitude + roughness) / np.maximum(variation, 1e-300), 1)
        errors.append((roughness * fraction / (1 + amplitude)).max())
    return float(np.nanmax(errors))


def _interpolate_inputs(
    batch: Batch, time_series: dict[str, np.ndarray], steps: np.ndarray
) -> dict[str, np.ndarray]:
    """Return the states and inputs at each fraction of each of `steps`, as rows of runs."""
    system, dt, fractions = batch.model.system, batch.recording.interval, _FRACTIONS[..., None]
    times = (steps + _FRACTIONS) * dt * batch.schedule.protocol.seconds_per_unit
    inputs = {"t": times.reshape(-1, 1)}
    for name, values in time_series.items():
        increment = dt * (name in system.timer_names)
        if system.variables[name].formula:  # anything else changes only at an event
            increment = values[steps + 1] - values[steps]
        unit_axes = [batch.layout.unit_count] * (len(batch.layout.get_shape(name)) // 2) or [1]
        inputs[name] = (values[steps] + fractions * increment).reshape(-1, *unit_axes)
    return inputs


def _split_by_step(values: np.ndarray, step_count: int) -> np.ndarray:
    """(fraction, step, value)"""
    rows = np.broadcast_to(values, (len(_FRACTIONS) * step_count, *values.shape[1:]))
    return rows.reshape(len(_FRACTIONS), step_count, -1)


def _compute_roughness(values: np.ndarray) -> np.ndarray:
    """The distance from the chord across each step."""
    chord = values[0] + _FRACTIONS[..., None] * (values[-1] - values[0])
    return np.asarray(abs(values - chord))

"""Measures a neuron model's rate curve, and inverts it."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import brian2
import numpy as np

from ...brian.internals import ignore_invalid_states, use_numpy_target
from ...errors import InputError
from ..network.runtime import use_isolated_runtime
from .neuron import Neuron, compute_input_gains, create_neuron_group

#: The table reaches this multiple of a signal's peak.
HEADROOM = 1.25
TABLE_SIZE = 2048
#: Wide enough for an input in amperes, in volts or without a unit.
_MAGNITUDES = np.geomspace(1e-15, 1e6, 141)
_CURVE_POINT_COUNT = 64
_COARSE_SAMPLE_SIZE, _FINE_SAMPLE_SIZE = 4, 32
#: In seconds: the time for a neuron to settle, and then for its rate to be measured.
_COARSE_TIMES, _FINE_TIMES = (0.1, 0.2), (0.2, 0.8)
_SPIKE_TIMES = "bc_count : 1\nbc_first_spike : second\nbc_last_spike : second"
_ON_SPIKE = """bc_is_counted = int(t >= bc_settling_time)
bc_count += bc_is_counted
bc_first_spike += int(bc_count == 1)*t
bc_last_spike = t"""


class RateCurve(NamedTuple):
    """The inverse of a population's mean rate as a function of its input."""

    #: In Hz, at the peak of a signal.
    peak_rate: float
    #: The inputs, in SI units, for the levels `HEADROOM*linspace(0, 1, TABLE_SIZE)**2` of the peak.
    inputs: np.ndarray
    #: The state of the neurons at `quantiles` while the signal is 0.
    resting_state: Mapping[str, np.ndarray]
    quantiles: np.ndarray


class _Measurement(NamedTuple):
    rates: np.ndarray
    is_silent: np.ndarray
    #: (input, quantile)
    final_state: Mapping[str, np.ndarray]
    quantiles: np.ndarray


@lru_cache(maxsize=16)
def calibrate_neuron(neuron: Neuron, seconds: float) -> RateCurve:
    """`seconds` is the twin's step, on which a neuron's rate depends."""
    target_rate = HEADROOM * float(neuron.evaluate(neuron.max_rate))
    inputs = np.concatenate([-_MAGNITUDES[::-1], [0], _MAGNITUDES])
    coarse = _measure_rates(neuron, seconds, inputs, _COARSE_SAMPLE_SIZE, _COARSE_TIMES)
    first, last = _find_rising_range(neuron, coarse, inputs, target_rate)
    # The points are denser near the threshold, where the curve bends.
    first = max(first - 1, 0) if coarse.is_silent[max(first - 1, 0)] else first
    fractions = np.linspace(0, 1, _CURVE_POINT_COUNT) ** 3
    inputs = inputs[first] + (inputs[last] - inputs[first]) * fractions
    fine = _measure_rates(neuron, seconds, inputs, _FINE_SAMPLE_SIZE, _FINE_TIMES)
    first, last = _find_rising_range(neuron, fine, inputs, target_rate)
    rates = np.maximum.accumulate(fine.rates[first : last + 1])
    max_rate = min(target_rate, rates[-1])
    table_rates: np.ndarray = max_rate * np.linspace(0, 1, TABLE_SIZE) ** 2
    rising_inputs: np.ndarray = inputs[first : last + 1]
    table = np.interp(table_rates, rates, rising_inputs)
    table[0] = inputs[first]
    resting_state = {name: values[first] for name, values in fine.final_state.items()}
    return RateCurve(max_rate / HEADROOM, table, resting_state, fine.quantiles)


def _find_rising_range(
    neuron: Neuron, measurement: _Measurement, inputs: np.ndarray, target_rate: float
) -> tuple[int, int]:
    """Return the index of the last silent input, and of the first that reaches the top rate."""
    rates, is_silent = measurement.rates, measurement.is_silent
    # Far from 0 a numerical instability can pass for firing, so the search starts next to 0.
    silent_indices = np.flatnonzero(is_silent)
    if not len(silent_indices):
        raise InputError(f"neuron fires at every value of {neuron.input!r}, so it cannot encode 0.")
    start = int(silent_indices[abs(inputs[silent_indices]).argmin()])
    if not rates[start:].any():
        raise InputError(
            f"neuron never fires repeatedly as {neuron.input!r} rises to {inputs[-1]:g} in SI "
            "units. Check its threshold, its reset and the sign of its input."
        )
    first = start + int(np.argmax(~is_silent[start:])) - 1
    rising = rates[first:]
    has_collapsed = rising < 0.5 * np.maximum.accumulate(rising)  # as in a depolarization block
    rising = rising[: np.argmax(has_collapsed) or None]
    return first, first + int(np.argmax(rising >= min(target_rate, rising.max())))


def _measure_rates(
    neuron: Neuron, seconds: float, inputs: np.ndarray, size: int, times: tuple[float, float]
) -> _Measurement:
    """The quantiles 0 and 1 are simulated too, because they decide whether all are silent."""
    quantiles = np.concatenate([[0], (np.arange(size) + 0.5) / size, [1]])
    shape = len(inputs), len(quantiles)
    with use_isolated_runtime(0):
        group = _run_neurons(neuron, seconds, np.tile(quantiles, len(inputs)), inputs, times)
    counts, first, last = (
        np.array(group.state(name, use_units=False)[:]).reshape(shape)
        for name in ("bc_count", "bc_first_spike", "bc_last_spike")
    )
    spans: np.ndarray = np.maximum(last - first, seconds)
    interval_rates: np.ndarray = (counts - 1) / spans
    rates = np.where(counts > 2, interval_rates, counts / times[1])
    final_state = {
        name: np.array(group.state(name, use_units=False)[:]).reshape(shape)
        for name in group.equations.diff_eq_names
    }
    return _Measurement(rates[:, 1:-1].mean(axis=1), ~counts.any(axis=1), final_state, quantiles)


def _run_neurons(
    neuron: Neuron,
    seconds: float,
    quantiles: np.ndarray,
    inputs: np.ndarray,
    times: tuple[float, float],
) -> Any:
    clock = brian2.Clock(seconds * brian2.second, name="calibration_clock*")
    extra = f"{_SPIKE_TIMES}\nbc_settling_time : second (shared, constant)"
    try:
        group = create_neuron_group(neuron, quantiles, clock, "calibration*", extra, _ON_SPIKE)
        group.bc_settling_time_ = times[0]
        gains = compute_input_gains(neuron, quantiles)
        setattr(group, f"{neuron.input}_", inputs.repeat(len(quantiles) // len(inputs)) * gains)
        use_numpy_target([group])
        ignore_invalid_states(group)  # the largest inputs may be unstable
        brian2.Network(group).run(sum(times) * brian2.second, namespace={})
    except (
        brian2.BrianObjectException,
        brian2.DimensionMismatchError,
        SyntaxError,
        TypeError,
        ValueError,
    ) as error:
        raise InputError(f"Brian2 cannot run neuron: {error.__cause__ or error}") from None
    return group

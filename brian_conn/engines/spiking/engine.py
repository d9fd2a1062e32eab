"""`SpikingEngine`: simulates a batch on the spiking twin of its model."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

from ... import limits, validation
from ...batch.batch import Batch, Outputs
from ...errors import InputError
from ..base import Engine, ProgressCallback
from ..network.runtime import run_privately
from ..network.time_step import choose_time_step, list_intervals, resolve_time_step
from ..rate_estimation import estimate_fastest_rate
from .calibration import calibrate_neuron
from .design import TwinDesign
from .firing_rates import check_rate_statistic
from .network import SpikingNetwork
from .neuron import INTEGRATOR, Neuron, serialize_neuron
from .populations import Populations
from .ranges import measure_ranges
from .wiring import Source, build_wiring

# The default step, and that of the run that finds the ranges, times the model's fastest rate.
_DEFAULT_RATE_STEP, _RANGE_RATE_STEP = 0.125, 0.8
_STEPS_PER_SHORTEST_INTERVAL, _STEPS_PER_LONGEST_INTERVAL, _RANGE_STEPS_PER_INTERVAL = 25, 200, 3
_MAX_DT_RATIO = 3
# An integrator's spikes in one default step, at the peak of its signal and of the response.
_SPIKES_PER_STEP, _OUTPUT_SPIKES_PER_STEP = 0.1, 0.2
#: The synaptic time constant of integrators, in default steps, times the root of their number.
#: Both the noise and the lag of a pooled trace then vanish as the population grows.
_TAU_FACTOR = 30
_MAX_DEFAULT_SPIKE_COUNT, _MAX_OUTPUT_SPIKE_COUNT = 5_000_000, 1_000_000
_INPUT_SOURCES: tuple[Source, ...] = ("sensory", "us")


@dataclass(frozen=True)
class SpikingEngine(Engine):
    neurons: int
    neuron: Neuron = INTEGRATOR
    dt: float | None = None
    #: The argument of `simulate_spiking`. A default selection is reduced; an explicit one is not.
    record: bool | str | Sequence[str] | None = None
    #: Set by `prepare_batch`.
    design: TwinDesign | None = field(default=None, compare=False, repr=False)

    def prepare_batch(self, batch: Batch) -> tuple[Self, Batch]:
        _check_batch(batch)
        neurons = validation.validate_integer(self.neurons, "neurons", minimum=2)
        is_integrator, wiring = self.neuron is INTEGRATOR, build_wiring(batch.model.system)
        make_populations = partial(
            Populations, batch, wiring, neurons=neurons, is_homogeneous=is_integrator
        )
        _check_size(make_populations({}), 1)
        rate = max(estimate_fastest_rate(batch, batch.initial_state), 1e-300)
        durations = [stop - start for start, stop in list_intervals(batch.schedule).tolist()]
        max_dt = min(_DEFAULT_RATE_STEP / rate, max(durations) / _STEPS_PER_LONGEST_INTERVAL)
        default_dt = choose_time_step(batch.schedule, max_dt, _STEPS_PER_SHORTEST_INTERVAL)
        batch, dt = resolve_time_step(batch, self._choose_step(batch, default_dt), rate)
        step_count = batch.schedule.events.max_duration / dt
        _check_size(make_populations({}), step_count)

        range_dt = min(_RANGE_RATE_STEP / rate, min(durations) / _RANGE_STEPS_PER_INTERVAL)
        populations = make_populations(measure_ranges(batch, wiring.signals, range_dt, default_dt))
        _check_size(populations, step_count)
        seconds = batch.schedule.protocol.seconds_per_unit
        if is_integrator:
            curve, tau = None, _TAU_FACTOR * default_dt / neurons**0.5
            rates = _SPIKES_PER_STEP / default_dt, _OUTPUT_SPIKES_PER_STEP / default_dt
        else:
            curve = calibrate_neuron(self.neuron, dt * seconds)
            tau = float(self.neuron.evaluate(self.neuron.tau_synapse)) / seconds
            rates = curve.peak_rate * seconds, curve.peak_rate * seconds
        design = TwinDesign(batch, dt, wiring, populations, self.neuron, curve, *rates, tau, ())
        design = self._select_stored_data(design)
        return replace(self, neurons=neurons, dt=dt, design=design), design.batch

    def run_batch(self, batch: Batch, report_progress: ProgressCallback) -> Outputs:
        assert self.design
        # Brian2 names end up in the generated code, so a fixed one reuses the compiled code.
        build = partial(SpikingNetwork, self.design, "twin")
        network = run_privately(build, "the spiking twin", report_progress, batch.schedule.seed)
        return network.read_outputs()

    def get_settings(self) -> dict[str, Any]:
        neuron = serialize_neuron(self.neuron)
        return {"engine": "spiking", "neurons": self.neurons, "neuron": neuron, "dt": self.dt}

    def can_partition(self, batch: Batch) -> bool:
        return False

    def _choose_step(self, batch: Batch, default_dt: float) -> float:
        max_dt = _MAX_DT_RATIO * default_dt
        if self.neuron is not INTEGRATOR:
            seconds = float(self.neuron.evaluate(self.neuron.dt))
            neuron_dt = seconds / batch.schedule.protocol.seconds_per_unit
            max_dt = min(max_dt, neuron_dt)
            default_dt = choose_time_step(batch.schedule, min(default_dt, neuron_dt), 1)
        if self.dt is not None and self.dt > max_dt * (1 + 1e-9):
            raise InputError(
                f"dt={self.dt:g} is too coarse for the twin's neurons. "
                f"Use at most {max_dt:g}; the default is {default_dt:g}."
            )
        return self.dt or default_dt

    def _select_stored_data(self, design: TwinDesign) -> TwinDesign:
        """Recording a variable that the sensory neurons carry stores the input spikes."""
        batch, names = design.batch, design.batch.recording.variables
        system, is_explicit = batch.model.system, not isinstance(self.record, bool | None)
        signals = [signal for signal in design.wiring.signals if signal.source == "sensory"]
        carried = {name for signal in signals for name in signal.formula.variables} - {"cs"}
        if not is_explicit:
            defaults = {"cs", "z", "response", *system.learned, *carried}
            names = tuple(name for name in names if name in defaults)
        input_count = sum(_estimate_spike_count(design, source) for source in _INPUT_SOURCES)
        output_count = _estimate_spike_count(design, "output")
        has_inputs = not (carried or {"cs"}).isdisjoint(names)
        has_inputs &= self.record is not None or input_count <= _MAX_DEFAULT_SPIKE_COUNT
        has_output = output_count <= _MAX_OUTPUT_SPIKE_COUNT or "response" in names
        limits.require_at_most(
            limits.MAX_STORED_SPIKES,
            has_inputs * input_count + has_output * output_count,
            "spikes to store",
            f"Leave {', '.join(map(repr, sorted(carried) or ['response']))} out of record.",
        )
        output_sources: tuple[Source, ...] = ("output",)
        sources = output_sources * has_output + _INPUT_SOURCES * has_inputs
        batch = replace(batch, recording=replace(batch.recording, variables=names))
        return replace(design, batch=batch, stored_sources=sources)


def _estimate_spike_count(design: TwinDesign, source: Source) -> float:
    ranges = design.populations.ranges.items()
    activity = sum(item.activity for signal, item in ranges if signal.source == source)
    size = design.populations.blocks[source].population_size
    return activity * size * design.get_peak_rate(source)


def _check_batch(batch: Batch) -> None:
    if events := list(batch.model.system.updates):
        raise InputError(
            f"Model {batch.model.name!r} has no spiking twin, because it has trial-level updates "
            f"({', '.join(events)}). These read exact values at an instant, but spikes carry a "
            "value only as a rate over time. Use a continuous-time model, or connect this model's "
            "Circuit to your spiking neurons."
        )
    for name, measure in batch.measures.items():
        if measure.variable == "response":
            check_rate_statistic(name, measure)


def _check_size(populations: Populations, step_count: float) -> None:
    advice = "Use fewer neurons or subjects."
    size = max(populations.count_afferents(), populations.neuron_count)
    limits.require_at_most(limits.MAX_SPIKING_SYNAPSES, size, "synapses in the twin", advice)
    limits.require_at_most(
        limits.MAX_SPIKING_SYNAPSE_STEPS,
        size * step_count,
        "synapses times steps in the twin",
        f"{advice} Or shorten the protocol.",
    )

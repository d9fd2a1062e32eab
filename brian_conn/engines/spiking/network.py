"""`SpikingNetwork`: the twins of all runs of a batch, in one set of Brian2 objects."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, get_args

import brian2
import numpy as np

from ...batch.batch import Outputs
from ...brian.internals import (
    Container,
    add_reference,
    connect_synapses,
    declare_unique,
    force_float64,
)
from ...model.system import IS_DIAGONAL, SECTIONS, Formula, Section
from ..network.equations import SYNAPTIC_SECTIONS
from ..network.event_inputs import Reader
from ..network.inputs import Inputs
from ..network.signal_table import require_finished, require_unchanged_step
from ..network.stages import Stage
from .calibration import HEADROOM, TABLE_SIZE
from .design import TwinDesign
from .equations import Part, TwinEquations
from .neuron import compute_input_gains, create_neuron_group
from .ranges import build_initial_evaluator
from .recorder import Recorder, list_observed_names
from .wiring import POSTSYNAPTIC_SECTIONS, Source, get_trace_name

_UNIT_EQUATIONS = "time_unit : second (shared, constant)\nbc_trace_decay : 1 (shared, constant)"
#: In the slot `before_start`, so that a user's monitors see this step's values.
_ORDERS = {"sums": -20, "us": -12, "adaptive": -11, "sensory": -10}
#: Without event updates, an offset may as well be handled at the start of the next step.
_INPUT_STAGES: tuple[Stage, ...] = ("context_offset", "offset", "trial_start", "onset")
_SENDING_PARTS: Mapping[Source, Part] = {
    "sensory": "sensory",
    "relay": "sensory",
    "us": "us",
    "output": "adaptive",
    "adaptive": "adaptive",
}
_AFFERENT_NAMES: Mapping[Section, str] = {
    "synapses": "synapses",
    "adaptive": "us_synapses",
    "lateral": "lateral",
    "sensory": "feedback_synapses",
}
_TIMER_ORIGINS = {"since_onset": "bc_onset_step", "since_offset": "bc_offset_step"}


class SpikingNetwork(Container):
    """The neurons of a unit receive the same input, so their common state is integrated once.

    A step sums the synaptic currents, updates the units, which set the input of their neurons, and
    then updates the neurons and the plastic synapses. Its spikes take effect in the next step.
    """

    sensory: Any
    us: Any
    output: Any
    synapses: Any
    us_synapses: Any
    lateral: Any
    feedback_synapses: Any

    @force_float64
    def __init__(self, design: TwinDesign, name: str) -> None:
        self._design, batch, populations = design, design.batch, design.populations
        self.neurons = populations.neurons
        self.output_neurons = populations.blocks["output"].neurons_per_unit
        name = Container.find_free_name(name)
        clock = brian2.Clock(design.dt * batch.schedule.protocol.time_unit, name=f"{name}_clock")
        super().__init__(clock=clock, name=name)
        self._inputs = inputs = Inputs(batch, design.dt)
        self._equations = TwinEquations(
            design.wiring,
            batch.model.elements,
            inputs.overridden_names,
            list_observed_names(batch),
        )
        self._recorder = Recorder(design, self._equations)
        self._parts: dict[Part, Any] = {}
        self._sizes: dict[Part, int] = {}
        self._add_encoders()
        # A run that has finished waits for the others with its weights frozen.
        self._equations.statements["us"].append("bc_learning *= int(bc_step < bc_step_count)")
        self._create_units()
        self._create_plastic_synapses()
        initial = self._set_initial_values()
        self._schedule_parts()
        for part in SECTIONS:
            if part in self._parts:
                group, size = self._parts[part], self._sizes[part]
                self.add_parts(*self._recorder.attach_logs(part, group, size, initial))

        ranks, quantiles = populations.draw_ranks(np.random.default_rng([batch.schedule.seed, 1]))
        self.all_neurons = self._create_neurons(quantiles)
        for source in ("sensory", "us", "output"):
            setattr(self, source, self._slice_neurons(source))
        for receiver, attribute in _AFFERENT_NAMES.items():
            setattr(self, attribute, self._create_afferents(receiver, ranks))
        self._recorder.attach_observers(self, self.adaptive, self.sensory_units, self.all_neurons)

    @property
    def duration(self) -> Any:
        """The run time after which every group has finished."""
        return self._design.step_count * self.clock.dt

    def before_run(self, run_namespace: Any) -> None:
        expected = self._design.dt * self._design.batch.schedule.protocol.seconds_per_unit
        require_unchanged_step(self.clock, expected)
        super().before_run(run_namespace)
        self._recorder.skip_idle_steps(self._parts["us"])

    def read_outputs(self) -> Outputs:
        """Read the finished run.

        Returns
        -------
        Outputs
            The unlabelled arrays, on the rate model's scale.
        """
        us_unit = self._parts["us"]
        require_finished(us_unit, self._design.step_count, "circuit")
        return self._recorder.read_outputs(float(us_unit.bc_start_[:][0]), float(self.clock.dt))

    def _iter_channels(self) -> Iterator[tuple[Source, int, str]]:
        """Yield each source, its channel indices, and the prefix of their variables."""
        for source, block in self._design.populations.blocks.items():
            yield from ((source, k, f"bc_{source}_channel_{k}") for k in range(len(block.channels)))

    def _add_encoders(self) -> None:
        """Each unit converts its signals to the input of their populations."""
        design, equations = self._design, self._equations
        for source, index, prefix in self._iter_channels():
            signal, _ = design.populations.blocks[source].channels[index]
            level = f"clip({prefix}_gain*({equations.translate_signal(signal)}), 0, inf)"
            if design.rate_curve:
                level = (
                    f"{self.name}_curve((sqrt({level}/{HEADROOM})*{TABLE_SIZE - 1} + 0.5)*second)"
                )
            part = _SENDING_PARTS[source]
            equations.lines[part].append(f"{prefix}_gain : 1 (constant)")
            equations.lines[part].append(f"{prefix}_index : integer (constant)")
            equations.statements[part].append(f"{prefix}_drive = {level}")

    def _create_units(self) -> None:
        design, batch, inputs = self._design, self._design.batch, self._inputs
        unit_parts: dict[Part, tuple[int, str]] = {
            "us": (1, inputs.build_equations("us")),
            "adaptive": (1, inputs.adaptive_equations),
            "sensory": (batch.layout.unit_count, inputs.build_equations("sensory")),
        }
        namespace = {}
        if design.rate_curve:
            name = f"{self.name}_curve"
            namespace[name] = brian2.TimedArray(design.rate_curve.inputs, brian2.second, name=name)
        for part, (size, input_equations) in unit_parts.items():
            model = "\n".join([*self._equations.lines[part], input_equations, _UNIT_EQUATIONS])
            self._sizes[part] = batch.run_count * size
            self._parts[part] = group = self.add_group(f"{part}_units", self._sizes[part], model)
            group.namespace.update(namespace)
            group.time_unit = batch.schedule.protocol.time_unit
            group.bc_trace_decay = math.exp(-design.dt / design.tau_synapse)
        self.adaptive, self.sensory_units = self._parts["adaptive"], self._parts["sensory"]
        inputs.link_groups(self._parts["us"], self.adaptive, self.sensory_units)
        self._link_adaptive_constants("us", "_idx")
        self._link_adaptive_constants("sensory", "bc_run")

        self._drives = self.add_group("drives", design.populations.population_count, "drive : 1")
        for source, index, prefix in self._iter_channels():
            group, block = self._parts[_SENDING_PARTS[source]], design.populations.blocks[source]
            signal, sign = block.channels[index]
            gain = sign / design.populations.get_peaks(signal)
            if not design.rate_curve:
                gain *= design.get_peak_rate(source) / batch.schedule.protocol.seconds_per_unit
            indices = block.first_population + np.arange(len(group)) * len(block.channels) + index
            setattr(group, f"{prefix}_gain", gain)
            setattr(group, f"{prefix}_index", indices.astype(np.int32))
            declare_unique(group, f"{prefix}_index")
            add_reference(group, f"{prefix}_drive", self._drives, "drive", f"{prefix}_index")

    def _link_adaptive_constants(self, part: Part, index: str) -> None:
        for name in self._equations.adaptive_reads[part]:
            add_reference(self._parts[part], f"bc_adaptive_{name}", self.adaptive, name, index)

    def _create_plastic_synapses(self) -> None:
        batch, populations = self._design.batch, self._design.populations
        units = np.arange(self._sizes["sensory"])
        pairs: dict[Section, tuple[np.ndarray, np.ndarray]] = {
            "synapses": (units, units // batch.layout.unit_count)
        }
        if batch.model.system.has_lateral and batch.layout.lateral_mask.any():
            pairs["lateral"] = populations.list_lateral_pairs()
        for part, indices in pairs.items():
            pre, post = (values.repeat(populations.site_counts[part]) for values in indices)
            run_index = f"bc_{part}_run"
            self._parts[part] = synapses = brian2.Synapses(
                self.sensory_units,
                self._parts[POSTSYNAPTIC_SECTIONS[part]],
                "\n".join([*self._equations.lines[part], f"{run_index} : integer (constant)"]),
                clock=self.clock,
                name=f"{self.name}_plastic_{part}",
                namespace={},
            )
            connect_synapses(synapses, pre, post)
            self._sizes[part] = len(pre)
            setattr(synapses, f"bc_{part}_site_count", populations.site_counts[part])
            setattr(synapses, run_index, (pre // batch.layout.unit_count).astype(np.int32))
            self._link_adaptive_constants(part, run_index)
            self.add_parts(synapses)

    def _set_initial_values(self) -> dict[str, np.ndarray]:
        """Return the initial value of each variable, for each unit of the part that logs it."""
        batch, system = self._design.batch, self._design.batch.model.system
        evaluator, initial = build_initial_evaluator(batch), {}
        inputs = {"element", "is_us", *system.final_names}
        inputs |= {IS_DIAGONAL.name} if system.reads_input(IS_DIAGONAL) else set()
        for name, variable in system.variables.items():
            section = variable.section
            if section not in self._parts or (variable.kind == "input" and name not in inputs):
                continue
            values = evaluator.evaluate(Formula(name, section, {name: (name, "own")}))
            values = batch.broadcast_to_runs(values.reshape(len(values), -1))
            if section == "lateral":
                values = values[:, batch.layout.lateral_mask.ravel()]
            site_values = values.repeat(self._design.populations.site_counts.get(section, 1))
            initial[name] = site_values if section == "lateral" else values.flatten()
            targets = [(section, name)]
            if name in self._inputs.overridden_names:
                targets.append((section, f"bc_phased_{name}"))
            if name in system.timer_names:
                targets, site_values = (
                    [(section, _TIMER_ORIGINS[name])],
                    -site_values / self._design.dt,
                )
            elif section in SYNAPTIC_SECTIONS and variable.kind == "expression":
                targets = []
            for part, target in targets:
                setattr(self._parts[part], f"{target}_", site_values)
            if f"bc_mean_{name}" in self.sensory_units.variables:
                setattr(self.sensory_units, f"bc_mean_{name}", initial[name])
        return initial

    def _schedule_parts(self) -> None:
        inputs, statements = self._inputs, self._equations.statements
        attach_tables = {"us": inputs.attach_us_table, "sensory": inputs.attach_cue_table}
        for reader in get_args(Reader):
            lines = [
                line for stage in _INPUT_STAGES for line in inputs.build_code(reader, stage, ())
            ]
            code = "\n".join([*lines, *statements[reader]])
            self.add_parts(attach_tables[reader](self._parts[reader], code, _ORDERS[reader]))
        slots: dict[Part, tuple[str, int]] = {
            "adaptive": ("before_start", _ORDERS["adaptive"]),
            "synapses": ("groups", 0),
            "lateral": ("groups", 0),
        }
        for part, (when, order) in slots.items():
            if part not in self._parts:
                continue
            group, code = self._parts[part], "\n".join(statements[part])
            if code:
                group.run_regularly(code, when=when, order=order, name=f"{group.name}_update")
            for target, updater in getattr(group, "summed_updaters", {}).items():
                updater.when, updater.order = "before_start", _ORDERS["sums"]
                if target.startswith("bc_mean_"):
                    updater.when = "after_groups"
                    self._recorder.add_mean(updater)
            if updater := getattr(group, "subexpression_updater", None):
                updater.when, updater.order = "before_start", _ORDERS["sums"] - 1

    def _create_neurons(self, quantiles: np.ndarray) -> Any:
        neuron, curve = self._design.neuron, self._design.rate_curve
        name = f"{self.name}_neurons"
        group = create_neuron_group(
            neuron, quantiles, self.clock, name, "bc_count : 1", "bc_count += 1"
        )
        self.add_parts(group)
        if curve:
            for variable, values in curve.resting_state.items():
                setattr(group, f"{variable}_", np.interp(quantiles, curve.quantiles, values))
        # A separate group copies the input, because Brian2 cannot slice a group with such an index.
        model = "bc_population : integer (constant)\nbc_gain : 1 (constant)"
        driver = self.add_group("driver", len(group), model)
        driver.bc_population = self._design.populations.list_population_indices()
        driver.bc_gain = compute_input_gains(neuron, quantiles)
        add_reference(driver, "bc_drive", self._drives, "drive", "bc_population")
        add_reference(driver, "bc_input", group, neuron.input, "_idx")
        add_reference(driver, "bc_silenced", group, "silenced", "_idx")
        dimensions = group.variables[neuron.input].dim
        factors = ["bc_drive", "int(not bc_silenced)", *["bc_gain"] * bool(neuron.gain_spread)]
        factors += [f"({brian2.get_unit(dimensions)!r})"] * (not dimensions.is_dimensionless)
        code = f"bc_input = {'*'.join(factors)}"
        driver.run_regularly(code, when="before_groups", name=f"{driver.name}_update")
        return group

    def _slice_neurons(self, source: Source) -> Any:
        block = self._design.populations.blocks[source]
        if not block.channels:
            return None
        return brian2.Subgroup(self.all_neurons, block.start, block.stop, f"{self.name}_{source}")

    def _create_afferents(self, receiver: Section, ranks: np.ndarray) -> Any:
        """The only path from one population to another."""
        design = self._design
        afferents = receiver in self._parts and design.populations.list_afferents(receiver, ranks)
        if not afferents:
            return None
        traces = {k: get_trace_name(k) for k in np.unique(afferents.projection_indices).tolist()}
        synapses = brian2.Synapses(
            self.all_neurons,
            self._parts[receiver],
            "\n".join(f"{trace}_jump : 1 (constant)" for trace in traces.values()),
            on_pre="\n".join(f"{trace}_post += {trace}_jump" for trace in traces.values()),
            clock=self.clock,
            name=f"{self.name}_{_AFFERENT_NAMES[receiver]}",
            namespace={},
        )
        connect_synapses(synapses, afferents.sources, afferents.targets)
        scale = -math.expm1(-design.dt / design.tau_synapse) / (design.peak_rate * design.dt)
        for index, trace in traces.items():
            jumps = scale * afferents.weights * (afferents.projection_indices == index)
            setattr(synapses, f"{trace}_jump", jumps)
        self.add_parts(synapses)
        return synapses

"""`BatchNetwork`: all runs of a batch in one set of Brian2 objects."""

from collections.abc import Iterator
from itertools import count
from typing import Any

import brian2
import numpy as np

from ... import limits
from ...batch.batch import Batch, Outputs
from ...brian.internals import Container, add_reference, connect_synapses, force_float64
from ...model.expressions import find_names, is_noise, parse_expression
from ...model.system import IS_DIAGONAL, Section, System
from .equations import Copy, Draw, NetworkEquations, Part
from .event_inputs import Reader
from .inputs import Inputs
from .output_tables import OutputTables, build_output_equations
from .signal_table import require_finished, require_unchanged_step
from .stages import FIRST_ORDER, STAGE_SLOTS, Stage, select_stage_updates
from .statistics import (
    StatisticAccumulator,
    add_measured_variables,
    get_measured_name,
    read_statistics,
)
from .updates import EventHandlers

_COMMON_EQUATIONS = """
time_unit : second (shared, constant)
n_elements : 1 (shared, constant)
bc_time = t - bc_start : second
"""
# Synapses advance first, so that every group sees the others as they were at the step's start.
_UPDATE_ORDER = ("synapses", "lateral", "cue", "adaptive", "sensory")
_FIRST_EXCHANGE_ORDER = 10
_TIMER_ORIGINS = {"since_onset": "bc_onset_step", "since_offset": "bc_offset_step"}


def _find_noisy_sections(system: System) -> set[Section]:
    formulas = [variable.formula for variable in system.variables.values() if variable.formula]
    return {f.section for f in formulas if any(map(is_noise, find_names(parse_expression(f.code))))}


class BatchNetwork(Container):
    """Run `r` has adaptive unit `r`, and the `r`-th block of sensory units and synapses."""

    @force_float64
    def __init__(
        self, batch: Batch, dt: float, name: str, original_system: System | None = None
    ) -> None:
        """`batch` is prepared, and the other arguments are fields of its `NetworkEngine`."""
        seconds = dt * batch.schedule.protocol.seconds_per_unit
        name = Container.find_free_name(name)
        clock = brian2.Clock(seconds * brian2.second, name=f"{name}_clock")
        super().__init__(clock=clock, name=name)
        self._batch, self._dt = batch, dt
        self._inputs = inputs = Inputs(batch, dt)
        self._updates = select_stage_updates(batch)
        targets = {stage: list(names.values()) for stage, names in self._updates.items()}
        if batch.measures:
            targets["measure"] = [get_measured_name(m.variable) for m in batch.measures.values()]
        system = add_measured_variables(batch)
        self._equations = NetworkEquations(system, inputs.overridden_names, targets)
        self._handlers = EventHandlers(system, self._updates, self._equations)
        self._measure_table = batch.build_measure_table(dt) if batch.measures else None
        self._accumulators: list[StatisticAccumulator] = []
        self._noisy_sections = _find_noisy_sections(original_system or batch.model.system)
        self._output_tables = OutputTables(batch, inputs, dt)
        self._parts: dict[Part, Any] = {}
        self._sizes: dict[Part, int] = {}

        run_count, sensory_count = batch.run_count, batch.run_count * batch.layout.unit_count
        self.us_unit = brian2.NeuronGroup(
            run_count,
            inputs.build_equations("us"),
            clock=self.clock,
            name=f"{name}_us",
            namespace={},
        )
        self.adaptive = self._create_group("adaptive", run_count, inputs.adaptive_equations)
        self.sensory = self._create_group(
            "sensory", sensory_count, inputs.build_equations("sensory")
        )
        # Before any Synapses exist, because they take the references that their groups have then.
        inputs.link_groups(self.us_unit, self.adaptive, self.sensory)
        units = np.arange(sensory_count)
        run_indices = units // batch.layout.unit_count
        self.synapses = self._create_synapses("synapses", self.adaptive, units, run_indices)
        self.lateral = None
        if batch.model.system.has_lateral and batch.layout.lateral_mask.any():
            self.lateral = self._connect_sensory_units("lateral", batch.layout.lateral_mask)
        if self._equations.lines["cue"]:
            cue_indices = np.arange(batch.layout.unit_count) // batch.model.elements
            self._connect_sensory_units("cue", cue_indices[:, None] == cue_indices)

        self.add_parts(self.us_unit, *self._parts.values())
        self._set_initial_values()
        self._schedule_stages()
        # Before the slot `start`, so that a user's monitors see this step's sums.
        self._schedule_exchanges(None, "before_start", count(_FIRST_EXCHANGE_ORDER))
        for part, group in self._parts.items():
            if part != "cue":
                self.add_parts(*self._output_tables.attach_group(part, group, self._sizes[part]))

    @property
    def duration(self) -> Any:
        """The time for which the network must run until every group has finished."""
        return int(self._inputs.step_counts.max()) * self.clock.dt

    def before_run(self, run_namespace: Any) -> None:
        expected = self._dt * self._batch.schedule.protocol.seconds_per_unit
        require_unchanged_step(self.clock, expected)
        super().before_run(run_namespace)

    def read_outputs(self) -> Outputs:
        """Return the logged values as arrays. The run must be complete."""
        require_finished(self.us_unit, int(self._inputs.step_counts.max()), "circuit")
        outputs = self._output_tables.read_outputs()
        if self._measure_table:
            outputs.assign_measures(self._measure_table, read_statistics(self._accumulators))
        return outputs

    def _build_options(self, part: Part, extra: str = "") -> dict[str, Any]:
        output_equations = "" if part == "cue" else build_output_equations(part)
        equations = "\n".join(self._equations.lines[part])
        # The coupling is first order, so a costlier method would gain nothing.
        method = "rk2"
        if part in self._noisy_sections:  # Brian2's heun is Euler's method in the drift
            method = "heun" if brian2.Equations(equations).is_stochastic else "euler"
        return {
            "model": "\n".join([equations, extra, output_equations]),
            "method": method,
            "clock": self.clock,
            "order": _UPDATE_ORDER.index(part),
            "name": f"{self.name}_{part}",
            "namespace": {},
            **self._handlers.build_options(part),
        }

    def _create_group(self, section: Section, size: int, extra: str) -> Any:
        group = brian2.NeuronGroup(size, **self._build_options(section, extra + _COMMON_EQUATIONS))
        group.time_unit = self._batch.schedule.protocol.time_unit
        group.n_elements = self._batch.model.elements
        self._parts[section], self._sizes[section] = group, size
        return group

    def _create_synapses(self, part: Part, target: Any, pre: np.ndarray, post: np.ndarray) -> Any:
        self._parts[part] = brian2.Synapses(self.sensory, target, **self._build_options(part))
        self._sizes[part] = len(pre)
        connect_synapses(self._parts[part], pre, post)
        return self._parts[part]

    def _connect_sensory_units(self, part: Part, adjacency: np.ndarray) -> Any:
        """`adjacency` is the (unit, unit) matrix of one run."""
        batch, (pre, post) = self._batch, np.nonzero(adjacency)
        synapse_count = batch.run_count * len(pre)
        limits.require_at_most(
            limits.MAX_STATE_VALUES, synapse_count, "synapses between sensory units"
        )
        offsets = np.arange(batch.run_count)[:, None] * batch.layout.unit_count
        pre, post = (offsets + pre).ravel(), (offsets + post).ravel()
        return self._create_synapses(part, self.sensory, pre, post)

    def _set_initial_values(self) -> None:
        batch, system = self._batch, self._batch.model.system
        names = ["element", "is_us", *batch.parameters.names]
        names += [IS_DIAGONAL.name] * system.reads_input(IS_DIAGONAL)
        constants = {name: batch.get_constant(name) for name in names}
        for name, values in {**constants, **batch.initial_state}.items():
            values = batch.broadcast_to_runs(values)
            if system.variables[name].level == "pair":
                values = values[:, batch.layout.lateral_mask.ravel()]
            if name in system.timer_names:
                setattr(self.sensory, _TIMER_ORIGINS[name], -values.flatten() / self._dt)
            elif values.size:
                setattr(self._parts[self._equations.sections[name]], f"{name}_", values.flatten())
        units = np.arange(batch.run_count * batch.layout.unit_count, dtype=np.int32)
        self.sensory.bc_preceding = units - (units % batch.model.elements > 0)

    def _schedule_stages(self) -> None:
        """Consecutive stages share a block of input statements if nothing runs between them."""
        inputs, orders = self._inputs, count(FIRST_ORDER + 1)
        groups: dict[Reader, Any] = {"us": self.us_unit, "sensory": self.sensory}
        pending: dict[Reader, list[str]] = {reader: [] for reader in groups}
        for stage, when in STAGE_SLOTS.items():
            is_measuring = stage == "measure" and bool(self._batch.measures)
            for reader, group in groups.items():
                pending[reader] += inputs.build_code(reader, stage, self._updates)
                code = "\n".join(pending[reader])
                if stage == "onset":
                    attach = inputs.attach_us_table if reader == "us" else inputs.attach_cue_table
                    self.add_parts(attach(group, code, next(orders)))
                elif code and (is_measuring or stage in (*self._updates, "trial_end")):
                    name = f"{group.name}_{stage}_inputs"
                    group.run_regularly(code, when=when, order=next(orders), name=name)
                else:
                    continue
                pending[reader] = []
            self._schedule_exchanges(stage, when, orders)
            self._handlers.schedule_stage(stage, self._parts, when, orders)
            if is_measuring:
                self._create_accumulators(next(orders))

    def _create_accumulators(self, order: int) -> None:
        assert self._measure_table
        batch, equations = self._batch, self._equations
        orders = _FIRST_EXCHANGE_ORDER + len(equations.exchanges[None]), order
        names = {m.variable: get_measured_name(m.variable) for m in batch.measures.values()}
        strides: dict[Part, int] = {"adaptive": 1, "sensory": batch.model.elements}
        for section, stride in strides.items():
            sources = {
                variable: (name, equations.get_stage_name(name, "measure"))
                for variable, name in names.items()
                if equations.sections[name] == section
            }
            if sources:
                group = self._parts[section]
                units = np.arange(0, len(group), stride).reshape(batch.run_count, -1)
                name, table = f"{group.name}_accumulator", self._measure_table
                self._accumulators.append(
                    StatisticAccumulator(name, table, self._dt, group, units, sources, orders)
                )
                self.add_parts(*self._accumulators[-1].parts)

    def _schedule_exchanges(self, stage: Stage | None, when: str, orders: Iterator[int]) -> None:
        prefix = f"{self.name}_{stage}" if stage else self.name
        for exchange in self._equations.exchanges[stage]:
            if isinstance(exchange, Copy):
                group, code = self.sensory, self._link_copy(exchange)
            elif isinstance(exchange, Draw):
                group, code = self._parts.get(exchange.section), exchange.code
            else:
                if exchange.part in self._parts:
                    updater = self._parts[exchange.part].summed_updaters[exchange.target]
                    updater.when, updater.order = when, next(orders)
                continue
            if group is not None:
                code, name = f"{exchange.target} = {code}", f"{prefix}_{exchange.target}"
                group.run_regularly(code, when=when, order=next(orders), name=name)

    def _link_copy(self, copy: Copy) -> str:
        """Return the expression for the value of `copy` in the sensory units."""
        original, is_adaptive = f"{copy.target}_original", copy.source == "adaptive"
        source, index = (self.adaptive, "bc_run") if is_adaptive else (self.sensory, "bc_preceding")
        if original not in self.sensory.variables:
            add_reference(self.sensory, original, source, copy.variable, index)
        if is_adaptive:
            return original
        return original + (" and element > 0" if copy.is_boolean else "*int(element > 0)")

"""`Recorder`: the objects that observe a twin. None of them affects it."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import brian2
import numpy as np

from ...batch.batch import Batch, Outputs
from ...brian.internals import (
    CONSTANT_VALUES,
    Container,
    connect_synapses,
    get_live_array,
    is_standalone,
)
from ...model.expressions import substitute_names
from ...model.system import Section
from ..network.statistics import StatisticAccumulator, read_statistics
from .design import TwinDesign
from .equations import TwinEquations
from .firing_rates import convert_to_steps
from .readout import Readout
from .step_log import StepLog
from .wiring import Source

#: The part that logs the variables of each section.
_LOGGING_PARTS: Mapping[Section, Section] = {
    "adaptive": "adaptive",
    "sensory": "sensory",
    "synapses": "sensory",
    "lateral": "lateral",
}
#: The US unit has already counted the step when the adaptive unit and the synapses run.
_STEP_CODE: Mapping[Section, str] = {
    "adaptive": "bc_step - 1",
    "sensory": "bc_step",
    "lateral": "bc_step_post - 1",
}
#: These time series come from the protocol and from spike counts.
_UNLOGGED = ("cs", "z", "response")
#: After the units have run, in the slot `before_start`.
_MEASURE_ORDER = -1


def list_observed_names(batch: Batch) -> list[str]:
    measured = [measure.variable for measure in batch.measures.values()]
    return [*batch.model.system.final_names, *batch.recording.variables, *measured]


class Recorder:
    """Adds its variables and its code to `equations`, before the groups are made from them."""

    def __init__(self, design: TwinDesign, equations: TwinEquations) -> None:
        self._design, self._batch, self._equations = design, design.batch, equations
        self._readout, system = Readout(design), design.batch.model.system
        self._accumulators: list[StatisticAccumulator] = []
        self._monitors: dict[Source, Any] = {}
        #: Each runner, and the logs that it serves.
        self._sparse_runners: list[tuple[Any, list[StepLog]]] = []
        runs = range(self._batch.run_count)
        trial_steps = [events.edges[1:] for events in design.run_events]
        recorded = [name for name in self._batch.recording.variables if name not in _UNLOGGED]
        self._logs: dict[tuple[str, Section], StepLog] = {}
        for log, names, steps in (
            ("trial", [*system.final_names, "response"], trial_steps),
            ("sample", recorded, list(map(design.get_sample_steps, runs))),
        ):
            for part in _STEP_CODE:
                columns = {
                    name: equations.get_value_code(name, is_step_end=True)
                    for name in names
                    if _LOGGING_PARTS[system.variables[name].section] == part
                }
                if "response" in columns and "response" not in system.final_names:
                    columns["response"] = "bc_response_total"  # NaN emits no spike
                if columns:
                    self._logs[log, part] = StepLog(f"{part}_{log}", columns, steps)
        counts = StepLog("counts", {"bc_total": "bc_spike_total"}, self._readout.count_steps)
        self._logs["counts", "adaptive"] = counts
        equations.lines["adaptive"] += ["bc_response_total : 1", "bc_spike_total : 1"]
        equations.statements["adaptive"].append("bc_response_total += response")
        for (_, part), step_log in self._logs.items():
            equations.lines[part].append(step_log.declaration)
            equations.statements[part].append(step_log.build_advance_code(_STEP_CODE[part]))

    def attach_logs(
        self, part: Section, group: Any, size: int, initial: Mapping[str, np.ndarray]
    ) -> Iterator[Any]:
        """Yield the storage groups, which the caller must add to the network."""
        logs = [step_log for key, step_log in self._logs.items() if key[1] == part]
        yield from (step_log.attach_group(group, size, initial) for step_log in logs)
        if code := "\n".join(line for step_log in logs for line in step_log.write_code):
            runner = group.run_regularly(code, when="end", name=f"{group.name}_log")
            self._sparse_runners.append((runner, logs))

    def add_mean(self, updater: Any) -> None:
        """`updater` computes the mean of a synaptic variable, which the sensory units log."""
        variables = self._batch.model.system.variables
        if all(variables[m.variable].section != "synapses" for m in self._batch.measures.values()):
            logs = [step_log for key, step_log in self._logs.items() if key[1] == "sensory"]
            self._sparse_runners.append((updater, logs))

    def skip_idle_steps(self, step_counter: Any) -> None:
        """On the runtime device, run a log's code only in the steps whose values it keeps."""
        if is_standalone():
            return
        counter = memoryview(get_live_array(step_counter, "bc_step"))
        for runner, logs in self._sparse_runners:
            steps = np.concatenate([steps for step_log in logs for steps in step_log.run_steps])
            runner.run = partial(_run_if_due, runner.code_objects, counter, set(steps.tolist()))

    def attach_observers(self, owner: Container, adaptive: Any, sensory: Any, neurons: Any) -> None:
        """Count the output spikes, keep the stored spikes, and accumulate the measures."""
        blocks = self._design.populations.blocks
        output, runs = blocks["output"], np.arange(self._batch.run_count)
        model = "bc_sign : 1 (constant)\nbc_spike_total_post = bc_sign*bc_count_pre : 1 (summed)"
        sources = np.arange(output.start, output.stop)
        counter = _create_sums(
            owner,
            "counter",
            neurons,
            adaptive,
            model,
            sources,
            runs.repeat(output.neurons_per_unit),
        )
        signs = np.repeat([sign for _, sign in output.channels], output.population_size)
        counter.bc_sign = np.tile(signs.astype(float), len(runs))
        updater = counter.summed_updaters["bc_spike_total_post"]
        updater.when = "after_resets"
        self._sparse_runners.append((updater, [self._logs["counts", "adaptive"]]))
        for source in self._design.stored_sources:
            if (block := blocks[source]).channels:
                name = f"{owner.name}_{source}_stored"
                subgroup = brian2.Subgroup(neurons, block.start, block.stop, name)
                self._monitors[source] = brian2.SpikeMonitor(subgroup, name=f"{name}_spikes")
                owner.add_parts(self._monitors[source])
        variables = self._batch.model.system.variables
        measured = sorted({m.variable for m in self._batch.measures.values()} - {"response"})
        for group, is_shared in ((adaptive, True), (sensory, False)):
            if names := [
                name for name in measured if (variables[name].level == "shared") == is_shared
            ]:
                self._attach_accumulator(owner, group, names, 1 if is_shared else None)

    def read_outputs(self, start_time: float, step_seconds: float) -> Outputs:
        trials, samples = (
            {name: self._read_variable(log, name) for name in names}
            for log, names in (
                ("trial", [*self._batch.model.system.final_names, "response"]),
                ("sample", set(self._batch.recording.variables) - {*_UNLOGGED}),
            )
        )
        counts = self._logs["counts", "adaptive"].read_column("bc_total")
        outputs = self._readout.build_outputs(trials, samples, counts)
        if table := self._readout.measure_table:
            measures = {k: m for k, m in table.measures.items() if m.variable != "response"}
            statistics = read_statistics(self._accumulators)
            outputs.assign_measures(replace(table, measures=measures), statistics)
        trains = {
            source: (convert_to_steps(monitor.t_[:], start_time, step_seconds), monitor.i[:])
            for source, monitor in self._monitors.items()
        }
        return replace(outputs, spikes=self._readout.label_spikes(trains))

    def _attach_accumulator(
        self, owner: Container, group: Any, names: list[str], cue_count: int | None
    ) -> None:
        """Measure each cue's total over its elements, or with one cue the adaptive unit."""
        batch, table = self._batch, self._readout.measure_table
        assert table
        total_count = batch.run_count * (cue_count or len(batch.stimuli))
        element_count, prefix = len(group) // total_count, group.name.removeprefix(f"{owner.name}_")
        sources = {name: (f"bc_start_{name}", f"bc_stop_{name}") for name in names}
        model = "\n".join(f"{target} : 1" for targets in sources.values() for target in targets)
        totals = owner.add_group(f"{prefix}_totals", total_count, model)
        lines = [
            f"{target}_post = ({self._get_presynaptic_code(name, bool(is_end))})"
            f"*{batch.layout.count_terms(name) / element_count} : 1 (summed)"
            for name, targets in sources.items()
            for is_end, target in enumerate(targets)
        ]
        units = np.arange(len(group))
        sums = _create_sums(
            owner, f"{prefix}_sums", group, totals, "\n".join(lines), units, units // element_count
        )
        for target, updater in sums.summed_updaters.items():
            updater.when = "before_start" if target.startswith("bc_start_") else "before_end"
            updater.order = _MEASURE_ORDER - 1
        run_units = np.arange(total_count).reshape(batch.run_count, -1)
        orders = _MEASURE_ORDER, _MEASURE_ORDER
        accumulator = StatisticAccumulator(
            f"{totals.name}_accumulator", table, self._design.dt, totals, run_units, sources, orders
        )
        self._accumulators.append(accumulator)
        owner.add_parts(*accumulator.parts)

    def _get_presynaptic_code(self, name: str, is_step_end: bool) -> str:
        code = self._equations.get_value_code(name, is_step_end)
        return substitute_names(code, lambda k: k if k in ("dt", *CONSTANT_VALUES) else f"{k}_pre")

    def _read_variable(self, log: str, name: str) -> list[np.ndarray]:
        """Return (step, value) for each run. A pair's value is the mean over its synapses."""
        layout = self._batch.layout
        part = _LOGGING_PARTS[layout.model.system.variables[name].section]
        step_log = self._logs[log, part]
        if part != "lateral":
            return step_log.read_column(name)
        arrays = [np.zeros((len(steps), layout.get_size(name))) for steps in step_log.run_steps]
        if (mask := layout.lateral_mask.ravel()).any():
            for array, values in zip(arrays, step_log.read_column(name), strict=True):
                array[:, mask] = values.reshape(len(values), mask.sum(), -1).mean(axis=2)
        return arrays


def _run_if_due(code_objects: list[Any], counter: memoryview, steps: set[int]) -> None:
    if counter[0] in steps:
        for code_object in code_objects:
            code_object()


def _create_sums(
    owner: Container,
    suffix: str,
    source: Any,
    target: Any,
    model: str,
    pre: np.ndarray,
    post: np.ndarray,
) -> Any:
    name = f"{owner.name}_{suffix}"
    synapses = brian2.Synapses(source, target, model, clock=owner.clock, name=name, namespace={})
    connect_synapses(synapses, pre, post)
    owner.add_parts(synapses)
    return synapses

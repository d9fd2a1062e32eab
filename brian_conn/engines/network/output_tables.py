"""The tables that a network writes while it runs, and their conversion to `Outputs`.

Each step overwrites the current trial's row, so a row ends up with the state at its trial's end.
Unlike a monitor, this needs no memory for each step and no separate clock.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ... import limits
from ...batch.batch import BUILTIN_MEASURES, DROPPED, Batch, Failure, Outputs
from ...brian.internals import add_reference, declare_unique
from ...model.system import Section
from .equations import SYNAPTIC_SECTIONS, format_unit
from .inputs import Inputs
from .signal_table import create_storage_group
from .stages import FIRST_ORDER

_MEASURE_COLUMNS = ("bc_area", "bc_peak", "bc_peak_step")
# bc_step is already incremented, so bc_peak_step is one more than the step, and 0 until it is set.
_MEASURE_UPDATE = """
bc_area += bc_measured*(bc_previous_response + response)/2
bc_is_rising = int(response > bc_previous_response)
bc_step_max = bc_is_rising*response + (1 - bc_is_rising)*bc_previous_response
bc_is_peak = int(bc_measured > 0 and (bc_peak_step == 0 or bc_step_max > bc_peak))
bc_peak = bc_is_peak*bc_step_max + (1 - bc_is_peak)*bc_peak
bc_peak_step = bc_is_peak*(bc_step + bc_is_rising) + (1 - bc_is_peak)*bc_peak_step
"""


def build_output_equations(section: Section) -> str:
    lines = [f"bc_{section}_{name} : integer (constant)" for name in ("unit", "size")]
    lines += [f"bc_{section}_{log}_slot : integer" for log in ("trial", "sample")]
    return "\n".join(lines + ["bc_previous_response : 1"] * (section == "adaptive"))


class OutputTables:
    """The "trial" log has a row for each trial, and the "sample" log one for each sample."""

    def __init__(self, batch: Batch, inputs: Inputs, dt: float) -> None:
        self._batch, self._inputs, self._dt = batch, inputs, dt
        self._tables: dict[str, Any] = {}
        self._row_counts = {
            "trial": inputs.overflow_trial + 1,
            "sample": inputs.overflow_sample + 1,
        }

    def attach_group(self, section: Section, group: Any, size: int) -> list[Any]:
        """Log the `size` units of `group`. The caller must add the tables to the network."""
        system = self._batch.model.system
        columns: dict[str, dict[str, str]] = {"trial": {}, "sample": {}}
        code: dict[str, list[str]] = {"trial": [], "sample": []}
        for log, names in (
            ("trial", system.final_names),
            ("sample", self._batch.recording.variables),
        ):
            for variable in (system.variables[name] for name in names):
                if variable.section == section:
                    columns[log][f"bc_{log}_of_{variable.name}"] = format_unit(variable)
                    code[log].append(f"bc_{log}_of_{variable.name} = {variable.name}")
        at_start, at_end = code["sample"], code["trial"]
        if section == "adaptive":
            columns["trial"] |= dict.fromkeys(_MEASURE_COLUMNS, "1")
            at_start.append("bc_previous_response = response")
            if self._inputs.advances_timers:  # before the stages change the inputs and the state
                name = f"{group.name}_log_response"
                group.run_regularly(
                    _MEASURE_UPDATE, when="before_end", order=FIRST_ORDER, name=name
                )
            else:
                at_end.append(_MEASURE_UPDATE)

        prefix, suffix = f"bc_{section}", "_post" * (section in SYNAPTIC_SECTIONS)
        setattr(group, f"{prefix}_size", np.full(size, size, dtype=np.int32))
        for name in ("unit", "sample_slot"):
            setattr(group, f"{prefix}_{name}", np.arange(size, dtype=np.int32))
        tables = []
        # A code block must not change the index that it writes to, so each updates the other's.
        blocks = ("trial", "bc_trial", at_start), ("sample", "bc_next_sample", at_end)
        for log, row, block in blocks:
            if not columns[log]:
                continue
            slot, slot_count = f"{prefix}_{log}_slot", self._row_counts[log] * size
            limits.require_at_most(limits.MAX_RESULT_VALUES, slot_count, "values in a network log")
            table = create_storage_group(
                f"{group.name}_{log}s", slot_count, columns[log], group.clock
            )
            tables.append(table)
            declare_unique(group, slot)
            for column in columns[log]:
                add_reference(group, column, table, column, slot)
                self._tables[column] = table
            block.append(f"{slot} = {row}{suffix}*{prefix}_size + {prefix}_unit")
        for when, lines in (("start", at_start), ("end", at_end)):
            if lines:
                group.run_regularly("\n".join(lines), when=when, name=f"{group.name}_log_{when}")
        return tables

    def read_outputs(self) -> Outputs:
        batch, outputs, stride = self._batch, Outputs.allocate(self._batch), self._inputs.stride
        states = {name: self._read_variable("trial", name) for name in outputs.final}
        if not self._inputs.advances_timers:  # it was logged with the time of the step's start
            states["since_onset"] += self._dt
        samples = {name: self._read_variable("sample", name) for name in outputs.time_series}
        area, peak, peak_step = (self._read_column("trial", name) for name in _MEASURE_COLUMNS)
        outputs.fill_missing()
        for run, events in enumerate(self._inputs.run_events):
            trials, step_count = np.s_[run, : len(events.trials)], events.edges[-1]
            run_states = {name: values[trials] for name, values in states.items()}
            outputs.failures[run] = self._find_failure({**run_states, "response": area[trials]})
            if outputs.failures[run, 0]:
                continue
            measures = (
                peak[trials],
                area[trials] / np.diff(events.windows),
                (peak_step[trials] - 1 - events.edges[:-1, None]) * self._dt,
            )
            slots = batch.trial_slots[batch.group_indices[run], : len(events.trials)]
            is_kept = slots != DROPPED
            for name, values in zip(BUILTIN_MEASURES, measures, strict=True):
                outputs.measures[name][run, slots[is_kept]] = values[is_kept, 0]
            for name, values in run_states.items():
                outputs.final[name][run] = values[-1]
                if name in outputs.learned:
                    outputs.learned[name][run, slots[is_kept]] = values[is_kept]
            # The sample at the end of the run is taken from its last step.
            rows = np.arange(min(step_count // stride + 1, batch.recording.sample_count))
            logged_rows = np.minimum(rows, (step_count + stride - 2) // stride)
            for name, values in samples.items():
                outputs.time_series[name][run, rows] = values[run, logged_rows]
        return outputs

    def _find_failure(self, states: Mapping[str, np.ndarray]) -> tuple[int, int, int]:
        """Return a row of `Outputs.failures` for the earliest non-finite value."""
        names = list(self._batch.model.system.variables)
        failures = [
            (int(is_invalid.argmax()), rank, names.index(name))
            for rank, (name, values) in enumerate(states.items())
            if (is_invalid := ~np.isfinite(values).all(axis=1)).any()
        ]
        return (Failure.NOT_FINITE, *min(failures)[::2]) if failures else (0, 0, 0)

    def _read_variable(self, log: str, name: str) -> np.ndarray:
        """(run, row, value)"""
        batch, column = self._batch, f"bc_{log}_of_{name}"
        if batch.model.system.variables[name].level != "pair":
            return self._read_column(log, column)
        values = np.zeros((batch.run_count, self._row_counts[log], batch.layout.get_size(name)))
        if column in self._tables:  # a single stimulus has no lateral synapses
            values[..., batch.layout.lateral_mask.ravel()] = self._read_column(log, column)
        return values

    def _read_column(self, log: str, column: str) -> np.ndarray:
        values = np.array(self._tables[column].state(column, use_units=False)[:], dtype=float)
        return values.reshape(self._row_counts[log], self._batch.run_count, -1).swapaxes(0, 1)

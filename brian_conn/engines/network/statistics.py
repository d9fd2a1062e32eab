"""Accumulates the statistics of a batch's measures while a network runs.

The storage has a row for each interval of the `MeasureTable`, and none for each step.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import brian2
import numpy as np

from ... import limits
from ...batch.batch import Batch
from ...batch.measure_table import Channel, MeasureTable, get_channel
from ...brian.internals import add_reference, declare_unique
from ...model.system import Formula, System, Variable
from .equations import format_unit
from .signal_table import SIGNAL_TABLE_VARIABLES, attach_signal_table, create_storage_group

_ACCUMULATOR_EQUATIONS = f"""bc_source : integer (constant)
bc_overflow : integer (constant)
bc_size : integer (constant)
bc_slot : integer
bc_first_slot : integer
{SIGNAL_TABLE_VARIABLES}"""
# After an interval's first step, "first" is written to the overflow row, which is never read.
_SLOT_UPDATE = """bc_slot = bc_now_interval*bc_size + i
bc_is_first = int(bc_step == bc_now_first_step)
bc_first_slot = (bc_is_first*bc_now_interval + (1 - bc_is_first)*bc_overflow)*bc_size + i"""
#: For each statistic: its initial value, and its update from the values at both ends of a step.
_UPDATE_RULES = {
    "integral": (0.0, "{total} + ({start} + {stop})/2"),
    "max": (-np.inf, "clip({stop}, clip({start}, {total}, inf), inf)"),
    "min": (np.inf, "clip({stop}, -inf, clip({start}, -inf, {total}))"),
    "first": (0.0, "{start}"),
    "last": (0.0, "{stop}"),
}


def get_measured_name(name: str) -> str:
    """Return the variable that `add_measured_variables` adds for the model variable `name`."""
    return f"bc_measure_of_{name}"


def add_measured_variables(batch: Batch) -> System:
    """Give each measured variable a dimensionless total on the adaptive or the sensory units."""
    system, added = batch.model.system, {}
    for name in dict.fromkeys(measure.variable for measure in batch.measures.values()):
        variable = system.variables[name]
        code = f"int({name})" if variable.boolean else f"{name}/({format_unit(variable)})"
        formula = Formula(code, variable.section, {name: (name, "own")})
        total = Variable(get_measured_name(name), variable.section, "expression", formula=formula)
        if batch.layout.count_terms(name) > 1:
            total = replace(total, section="sensory", kind="sum", sum_scope="cue")
        elif variable.section == "synapses":
            total = replace(total, section="sensory", kind="sum", sum_scope="pre")
        added[total.name] = total
    return replace(system, variables={**system.variables, **added}) if added else system


class StatisticAccumulator:
    """Measures some units of one group. The caller must add `parts` to the network.

    Parameters
    ----------
    name : str
        The Brian2 name.
    table : MeasureTable
        With its edges on the steps `dt`, which is in time units.
    group, units
        The group, and the (run, value) indices of its measured units.
    sources : dict
        For each measured variable, the variables of `group` that hold it at the start and at the
        end of a step.
    orders : pair of int
        When these are read, in the slots ``before_start`` and ``before_end``.
    """

    def __init__(
        self,
        name: str,
        table: MeasureTable,
        dt: float,
        group: Any,
        units: np.ndarray,
        sources: Mapping[str, tuple[str, str]],
        orders: tuple[int, int],
    ) -> None:
        self._dt, self._shape = dt, (table.interval_count + 1, *units.shape)
        channels = [c for c in map(get_channel, table.measures.values()) if c[0] in sources]
        # `clip` drops NaN, so the integral shows whether an extremum is valid.
        channels += [
            (variable, "integral") for variable, kind in channels if kind in ("max", "min")
        ]
        self._columns = {c: f"bc_{c[1]}_of_{c[0]}" for c in sorted(set(channels))}
        slot_count = self._shape[0] * units.size
        limits.require_at_most(limits.MAX_RESULT_VALUES, slot_count, "values in a network log")
        columns = dict.fromkeys(self._columns.values(), "1")
        self._storage = create_storage_group(f"{name}_storage", slot_count, columns, group.clock)

        equations = _ACCUMULATOR_EQUATIONS + "".join(f"bc_start_of_{v} : 1\n" for v in sources)
        accumulator = brian2.NeuronGroup(
            units.size, equations, clock=group.clock, name=name, namespace={}
        )
        accumulator.bc_source = units.ravel().astype(np.int32)
        accumulator.bc_size = np.full(units.size, units.size, dtype=np.int32)
        accumulator.bc_overflow = np.full(units.size, table.interval_count, dtype=np.int32)
        at_start, at_end = [_SLOT_UPDATE], []
        for variable, (start, stop) in sources.items():
            add_reference(accumulator, f"bc_source_of_{variable}", group, start, "bc_source")
            add_reference(accumulator, f"bc_stop_of_{variable}", group, stop, "bc_source")
            at_start.append(f"bc_start_of_{variable} = bc_source_of_{variable}")
        for (variable, statistic), column in self._columns.items():
            initial_value, update = _UPDATE_RULES[statistic]
            if initial_value:
                setattr(self._storage, column, np.full(slot_count, initial_value))
            slot = "bc_first_slot" if statistic == "first" else "bc_slot"
            declare_unique(accumulator, slot)
            add_reference(accumulator, column, self._storage, column, slot)
            ends = {end: f"bc_{end}_of_{variable}" for end in ("start", "stop")}
            at_end.append(f"{column} = {update.format(total=column, **ends)}")
        signal_table = attach_signal_table(
            accumulator,
            {"interval": "integer", "first_step": "integer"},
            [_build_track(times, dt, table.interval_count) for times in table.edge_times],
            table.timeline_indices.repeat(units.shape[1]),
            "\n".join(at_start),
            orders[0],
        )
        accumulator.run_regularly(
            "\n".join(at_end), when="before_end", order=orders[1], name=f"{name}_update"
        )
        self.parts = [accumulator, signal_table, self._storage]

    def read_statistics(self) -> dict[Channel, np.ndarray]:
        """Return (run, interval, value) for each channel."""
        statistics: dict[Channel, np.ndarray] = {}
        for channel, column in self._columns.items():  # "integral" sorts before "max" and "min"
            values = np.array(self._storage.state(column)[:], dtype=float)
            values = values.reshape(self._shape)[:-1].swapaxes(0, 1)
            if channel[1] == "integral":
                values *= self._dt
            elif channel[1] in ("max", "min"):
                is_missing = np.isnan(statistics[channel[0], "integral"])
                values[is_missing] = np.nan
            statistics[channel] = values
        return statistics


def read_statistics(accumulators: Iterable[StatisticAccumulator]) -> dict[Channel, np.ndarray]:
    return {
        key: values
        for accumulator in accumulators
        for key, values in accumulator.read_statistics().items()
    }


def _build_track(edge_times: np.ndarray, dt: float, overflow_index: int) -> np.ndarray:
    finite_times = edge_times[np.isfinite(edge_times)]
    steps = np.append(0, np.rint(finite_times / dt))
    return np.column_stack([steps, np.append(overflow_index, np.arange(len(steps) - 1)), steps])

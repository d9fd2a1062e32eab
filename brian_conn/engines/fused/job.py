"""A batch and its outputs as the C structs that the kernel reads."""

import re
import struct
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from itertools import accumulate, chain, starmap
from typing import Any

import numpy as np

from ...batch.batch import DROPPED, Batch, Outputs
from ...batch.measure_table import EDGE_DTYPE, INTERVAL_STATISTICS, Channel
from ...protocol.event_table import EVENT_DTYPE, TEMPLATE_DTYPE
from .program import LEVEL_ORDER, TABLE_ORDER, Program


def _declare_fields(declarations: str) -> dict[str, str]:
    """Map each name in "type name name; type name" to its C type."""
    matches = re.findall(r"((?:const )?\S+) ([^;]+);?", declarations)
    return {name: c_type for c_type, names in matches for name in names.split()}


def _convert_dtype(dtype: np.dtype) -> dict[str, str]:
    return {name: "double" if dtype[name].kind == "f" else "int64_t" for name in dtype.names or ()}


#: Every field takes eight bytes. kernel.py declares these in C++.
STRUCTS: Mapping[str, Mapping[str, str]] = {
    "Event": _convert_dtype(EVENT_DTYPE),
    "Template": _convert_dtype(TEMPLATE_DTYPE),
    "Override": _declare_fields(
        "int64_t parameter first_stimulus end_stimulus outcome; double value; int64_t column"
    ),
    "Channel": _declare_fields("double* data; int64_t run_stride table level position"),
    "Edge": _convert_dtype(EDGE_DTYPE),
    "Statistic": _declare_fields(
        "double* data; int64_t table level position kind value_count term_count"
    ),
    "Job": _declare_fields(
        """int64_t stimulus_count element_count first_us_index row_count max_trial_count
            template_count slot_count varying_count carried_count learned_count time_series_count
            sample_count learning skips_inactive_cues has_missing_trials max_step_count
            statistic_count statistic_size interval_count;
        double time_unit sample_interval fixed_step area_tolerance time_resolution magnitude_floor
            min_budget small_transient relative_bound absolute_bound negligible noise_gain xi_gain
            seed;
        const int64_t* run_order groups subjects variants outcomes template_indices trial_slots
            stimulus_map parameter_columns override_offsets timelines;
        const double* iti_fractions fixed_parameters varying_parameters run_keys step_tolerances;
        const Channel* initial final measures learned time_series;
        const Template* templates; const Event* events; const Override* overrides;
        const Edge* edges; const Statistic* statistics; int64_t* failures"""
    ),
}
_PACKERS = {
    name: struct.Struct("".join("d" if c_type == "double" else "q" for c_type in fields.values()))
    for name, fields in STRUCTS.items()
}
_ARRAY_DTYPES = {
    name: np.dtype(float if "double" in c_type else np.int64)
    for name, c_type in STRUCTS["Job"].items()
    if c_type.endswith(("double*", "int64_t*"))
}


def _pack_structs(name: str, rows: Iterable[Iterable[Any]]) -> bytes:
    return b"".join(starmap(_PACKERS[name].pack, rows))


@lru_cache(maxsize=256)
def _encode_slots(program: Program) -> dict[str, tuple[int, int, int]]:
    return {
        name: (TABLE_ORDER.index(slot.table), LEVEL_ORDER.index(slot.level), slot.position)
        for name, slot in program.slots.items()
        if slot.table in TABLE_ORDER
    }


class Job:
    """Owns all the memory that the struct at `address` points to."""

    def __init__(
        self,
        batch: Batch,
        outputs: Outputs,
        statistics: Mapping[Channel, np.ndarray],
        program: Program,
        settings: Mapping[str, Any],
        get_address: Callable[[Any], int],
    ) -> None:
        self._buffers: list[np.ndarray | bytes] = []
        table, slots = batch.schedule.events, _encode_slots(program)

        def retain(buffer: np.ndarray | bytes) -> int:
            self._buffers.append(buffer)
            return get_address(buffer)

        def pack_channels(arrays: Mapping[str, np.ndarray]) -> int:
            rows = []
            for name, array in arrays.items():
                stride = array.size // len(array) if len(array) > 1 else 0
                slot = slots.get(name, (0, 0, 0))  # a measure is not a variable
                rows.append((retain(np.ascontiguousarray(array, float)), stride, *slot))
            return retain(_pack_structs("Channel", rows))

        statistic_rows = [
            (
                *(retain(array), *slots[name], INTERVAL_STATISTICS.index(kind)),
                *(array.shape[2], batch.layout.count_terms(name)),
            )
            for (name, kind), array in statistics.items()
        ]
        stimulus_indices = {name: index for index, name in enumerate(batch.stimuli)}
        slot_count = batch.slot_count
        fields: dict[str, Any] = {
            "stimulus_count": len(batch.stimuli),
            "element_count": batch.model.elements,
            "first_us_index": table.outcome_indices[0],
            "row_count": table.template_indices.shape[1],
            "max_trial_count": table.template_indices.shape[2],
            "template_count": table.templates.shape[1],
            "slot_count": slot_count,
            "varying_count": batch.varying_values.shape[1],
            "carried_count": len(outputs.final),
            "learned_count": len(outputs.learned),
            "time_series_count": len(outputs.time_series),
            "sample_count": batch.recording.sample_count,
            "learning": batch.learning,
            "has_missing_trials": int(
                np.count_nonzero(batch.trial_slots != DROPPED) < len(batch.trial_slots) * slot_count
                or (batch.trial_counts < batch.schedule.trial_counts[batch.group_indices]).any()
            ),
            "time_unit": batch.schedule.protocol.seconds_per_unit,
            "sample_interval": batch.recording.interval,
            "groups": batch.group_indices,
            "subjects": batch.subject_indices,
            "variants": batch.variant_indices,
            "outcomes": batch.outcome_indices,
            "template_indices": table.template_indices,
            "iti_fractions": table.iti_fractions,
            "templates": retain(table.templates),
            "events": retain(table.events),
            "stimulus_map": [stimulus_indices.get(name, -1) for name in table.stimuli],
            "trial_slots": batch.trial_slots,
            "parameter_columns": batch.parameters.varying_columns,
            "fixed_parameters": batch.parameters.fixed_values,
            "varying_parameters": batch.varying_values,
            "overrides": retain(_pack_structs("Override", chain(*batch.parameters.overrides))),
            "override_offsets": [0, *accumulate(map(len, batch.parameters.overrides))],
            "initial": pack_channels(batch.initial_state),
            "final": pack_channels(outputs.final),
            "measures": pack_channels(outputs.measures),
            "learned": pack_channels(outputs.learned),
            "time_series": pack_channels(outputs.time_series),
            "failures": outputs.failures,
            "seed": batch.schedule.seed % 2**53,
            "run_keys": batch.noise_keys if batch.model.system.is_stochastic else [],
            "statistics": retain(_pack_structs("Statistic", statistic_rows)),
            "statistic_count": len(statistics),
            "statistic_size": sum(array.shape[2] for array in statistics.values()),
            "interval_count": batch.measure_table.interval_count if statistics else 0,
            "edges": retain(batch.measure_table.edges) if statistics else 0,
            "timelines": batch.measure_table.timeline_indices if statistics else [],
            **settings,
        }
        for name, dtype in _ARRAY_DTYPES.items():
            fields[name] = retain(np.ascontiguousarray(fields[name], dtype))
        self.address = retain(_pack_structs("Job", [map(fields.__getitem__, STRUCTS["Job"])]))

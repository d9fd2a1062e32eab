"""The order in which runs fill the kernel's blocks.

A block takes as many steps as its slowest lane, so it should hold runs that are alike.
"""

import math

import numpy as np

from ...batch.batch import Batch

_MIN_BLOCK_COUNT = 4


def order_runs(batch: Batch, lane_count: int) -> np.ndarray:
    """Sort the runs by their trials, and then along a Z-order curve through their parameters."""
    if lane_count == 1:
        return np.arange(batch.run_count)
    keys = [batch.group_indices, batch.outcome_indices, batch.variant_indices]
    row_count = batch.schedule.events.template_indices.shape[1]
    if 1 < row_count <= batch.run_count // lane_count:
        keys.insert(0, batch.subject_indices)
    has_derivatives = any(state.formula for state in batch.model.system.get_variables("state"))
    block_count = batch.run_count // lane_count
    if has_derivatives and block_count >= _MIN_BLOCK_COUNT and batch.varying_values.size:
        keys.insert(0, _compute_z_order(batch.varying_values, math.ceil(math.log2(block_count))))
    return np.lexsort(keys)


def _compute_z_order(values: np.ndarray, bit_count: int) -> np.ndarray:
    """Interleave the leading bits of each row's rank in each column."""
    columns = values.T[:bit_count]
    level_count = math.ceil(bit_count / len(columns)) + 1
    quantiles = np.empty(columns.shape, np.int64)
    ascending = (np.arange(len(values)) << level_count) // len(values)
    np.put_along_axis(quantiles, columns.argsort(axis=1), ascending[None], axis=1)
    codes = np.zeros(len(values), np.int64)
    for level in reversed(range(level_count)):
        for column in quantiles:
            codes = codes << 1 | column >> level & 1
    return codes

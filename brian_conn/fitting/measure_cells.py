"""The cells of a fit to measures, which may have bins and trials without a value."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from ..batch.measure import Measure
from ..batch.plan import Plan
from ..errors import InputError, warn
from .matching import Matching
from .observations import NO_CELL, Observations, factorize_rows, map_values
from .prediction import select_trials
from .settings import Measures


def get_output_names(measures: Measures) -> list[str]:
    """Return the key of each measure among the outputs of a batch."""
    return [
        item if isinstance(item, str) else f"measure_{name}" if name else "measure"
        for name, item in measures.items()
    ]


def assign_measure_cells(
    plan: Plan, matching: Matching, observations: Observations, measures: Measures
) -> Matching:
    """Split the cells by measure and bin, and average only the trials that have a value.

    An observation that has no such trial gets `NO_CELL`.
    """
    table = matching.table
    for variable in (item.variable for item in plan.batch.measures.values()):
        if plan.batch.layout.get_shape(variable):
            raise InputError(
                f"{variable!r} has a value for each cue, but a response is one number. "
                "Measure a variable of the adaptive unit, such as 'response'."
            )
    ends = np.cumsum([0, *(getattr(item, "bins", None) or 1 for item in measures.values())])
    bin_count = int(ends[-1])
    bins = map_values(table["measure"], dict(zip(measures, ends, strict=False)), int) + table["bin"]
    cell = factorize_rows(table["cell"], bins)
    first_rows = np.unique(cell, return_index=True)[1]
    trials = matching.averages[table["cell"][first_rows]]
    entry_cells = np.arange(len(first_rows)).repeat(np.diff(trials.indptr))
    entry_bins = bins[first_rows][entry_cells] - 1

    selected, entry_slots = select_trials(plan, matching, trials.indices)
    has_value = np.ones((selected.batch.run_count * selected.batch.slot_count, bin_count), bool)
    for name, start, stop in zip(get_output_names(measures), ends, ends[1:], strict=False):
        if name in plan.batch.measures:
            windows = selected.batch.measure_table
            edges = windows.bin_edge_indices[name][windows.timeline_indices]
            edges = edges.reshape(-1, stop - start + 1)
            has_value[:, start:stop] = (edges[:, :-1] >= 0) & (edges[:, 1:] >= 0)
    exists = has_value[entry_slots, entry_bins]
    sizes = np.bincount(entry_cells[exists], minlength=len(first_rows))
    columns = (trials.indices.astype(np.int64) * bin_count + entry_bins)[exists]
    averages = sparse.csr_array(
        (1 / sizes[entry_cells[exists]], columns, np.append(0, sizes.cumsum())),
        shape=(len(sizes), trials.shape[1] * bin_count),
    )
    if (is_missing := sizes[cell] == 0).any():
        name = table["measure"][is_missing.argmax()]
        measure = measures[name]
        assert isinstance(measure, Measure)
        reason = f"the trial has no {measure.align}, or the window is outside the run"
        reason = "the window is outside the run" if measure.align == "trial" else reason
        error = observations.make_error(table["row"][is_missing.argmax()], reason)
        message = f"The measure has no value for {is_missing.sum()} of {len(cell)} responses"
        if is_missing[table["measure"] == name].all():
            raise InputError(f"{message}. {error}.")
        warn(f"{message}, which are not fitted. The first is {error}.")
    cell[is_missing] = NO_CELL
    return replace(matching, table=table | {"cell": cell}, averages=averages)

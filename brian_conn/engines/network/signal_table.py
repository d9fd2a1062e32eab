"""Piecewise-constant signals, which a Brian2 group reads from a table.

Unlike a `TimedArray`, a table has a row for each change and not for each step, counts from the
group's first step, and needs no recompilation when its length changes.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import brian2
import numpy as np
from numpy.typing import ArrayLike

from ...brian.internals import add_reference
from ...errors import InputError

#: The equations that a group with a signal table must include.
SIGNAL_TABLE_VARIABLES = "bc_row : integer\nbc_step : integer\n"
_MAX_STEP = np.iinfo(np.int32).max


def create_storage_group(name: str, size: int, columns: Mapping[str, str], clock: Any) -> Any:
    """Create a group that only stores arrays. `columns` maps their names to their units."""
    model = "\n".join(f"{column} : {unit}" for column, unit in columns.items())
    return brian2.NeuronGroup(size, model, clock=clock, name=name, namespace={})


def merge_tracks(*tracks: np.ndarray) -> np.ndarray:
    """Return one track with the columns of all `tracks`, and a row wherever any has one."""
    steps = np.unique(np.concatenate([track[:, 0] for track in tracks]))
    columns = [track[track[:, 0].searchsorted(steps, side="right") - 1, 1:] for track in tracks]
    return np.column_stack([steps, *columns])


def attach_signal_table(
    group: Any,
    columns: Mapping[str, str],
    tracks: Sequence[ArrayLike],
    track_indices: np.ndarray,
    code: str,
    order: int,
) -> Any:
    """Run `code` in `group` before each step, with each column readable as `bc_now_<column>`.

    A track's rows are `(first step, *columns)`, from step 0 on; of rows with the same step the
    last one holds. The caller must add the returned table to the network.
    """
    arrays = []
    for track in tracks:
        rows = np.array(track, dtype=float)
        rows[:, 0], starts = np.append(rows[1:, 0], _MAX_STEP), rows[:, 0].copy()
        arrays.append(rows[rows[:, 0] > starts])
    rows = np.concatenate(arrays)
    columns = {"until": "integer", **columns}
    table = create_storage_group(f"{group.name}_table", len(rows), columns, group.clock)
    for column, values in zip(columns, rows.T, strict=True):
        setattr(table, column, values.astype(np.int32 if columns[column] == "integer" else float))
        add_reference(group, f"bc_now_{column}", table, column, index="bc_row")
    first_rows = np.cumsum([0, *map(len, arrays)])
    group.bc_row = first_rows[track_indices].astype(np.int32)
    # Brian2 drops a write to a name that serves as an index in the same block.
    add_reference(group, "bc_next_row", group, "bc_row", index="_idx")
    advance_code = f"""bc_step += int(bc_step < {_MAX_STEP - 1})
bc_next_row = bc_row + int(bc_step >= bc_now_until)"""
    group.run_regularly(
        f"{code}\n{advance_code}", when="before_start", order=order, name=f"{group.name}_inputs"
    )
    return table


def require_unchanged_step(clock: Any, seconds: float) -> None:
    if not math.isclose(clock.dt_, seconds):
        raise InputError(
            f"clock.dt changed from {seconds * brian2.second} to {clock.dt}, but a "
            "circuit counts its protocol in steps. Pass dt to the constructor."
        )


def require_finished(group: Any, step_count: int, owner: str) -> None:
    try:
        completed_count = int(group.bc_step[:].max())
    except NotImplementedError:  # a standalone program that has not run yet
        completed_count = 0
    if completed_count < step_count:
        raise InputError(
            f"Only {completed_count} of the experiment's {step_count} steps have run. "
            f"Put the {owner} in the network and run it for {owner}.duration first."
        )

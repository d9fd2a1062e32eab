"""`StepLog`: the values of a group at chosen steps, which differ between runs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ... import limits
from ...brian.internals import add_reference, declare_unique
from ..network.signal_table import create_storage_group

_NEVER = np.iinfo(np.int32).max


class StepLog:
    """Each step overwrites a unit's next row, so the row keeps the value that leads up to its step.

    `columns` maps names to dimensionless code, and `run_steps` has each run's ascending steps.
    """

    def __init__(
        self, name: str, columns: Mapping[str, str], run_steps: Sequence[np.ndarray]
    ) -> None:
        self._prefix, self.columns, self.run_steps = f"bc_{name}", columns, run_steps
        self.declaration = f"{self._prefix}_slot : integer"
        #: For the end of a step.
        self.write_code = [f"{self._prefix}_{key} = {code}" for key, code in columns.items()]

    def build_advance_code(self, step: str) -> str:
        """It must run in another block than `write_code`, whose index it changes."""
        prefix = self._prefix
        return f"{prefix}_next_slot = {prefix}_slot + int({prefix}_due <= {step})"

    def attach_group(self, group: Any, size: int, initial: Mapping[str, np.ndarray]) -> Any:
        """`initial` has each unit's values at step 0. Returns the storage, for the network."""
        prefix, self._run_size = self._prefix, size // len(self.run_steps)
        row_counts = np.array([len(steps) + 1 for steps in self.run_steps])
        self._run_ends = np.cumsum(row_counts) * self._run_size
        storage_size = int(self._run_ends[-1])
        value_count = storage_size * len(self.columns)
        limits.require_at_most(limits.MAX_RESULT_VALUES, value_count, "values in a twin's log")
        columns = {"due": "integer", **{f"of_{key}": "1" for key in self.columns}}
        name = f"{group.name}_{prefix}"
        self._storage = storage = create_storage_group(name, storage_size, columns, group.clock)
        due_steps = [np.tile(np.append(steps, _NEVER), self._run_size) for steps in self.run_steps]
        storage.due = np.concatenate(due_steps).astype(np.int32)
        unit_rows = row_counts.repeat(self._run_size)
        first_slots: np.ndarray = np.cumsum(unit_rows) - unit_rows
        setattr(group, f"{prefix}_slot", first_slots.astype(np.int32))
        declare_unique(group, f"{prefix}_slot")
        add_reference(group, f"{prefix}_next_slot", group, f"{prefix}_slot", "_idx")
        add_reference(group, f"{prefix}_due", storage, "due", f"{prefix}_slot")
        for key in self.columns:
            add_reference(group, f"{prefix}_{key}", storage, f"of_{key}", f"{prefix}_slot")
            if key in initial:
                setattr(storage, f"of_{key}", initial[key].repeat(unit_rows))
        return storage

    def read_column(self, key: str) -> list[np.ndarray]:
        """Return (step, unit) for each run."""
        values = np.array(self._storage.state(f"of_{key}")[:], dtype=float)
        parts = np.split(values, self._run_ends[:-1])
        return [part.reshape(self._run_size, -1)[:, :-1].T for part in parts]

"""`Engine`: the interface through which a batch is simulated."""

from collections.abc import Callable
from typing import Protocol, Self

from ..batch.batch import Batch, Outputs

#: Receives the completed fraction of a batch.
type ProgressCallback = Callable[[float], None]
#: Calls `run_batch` of a prepared engine, in this process or in the tasks of an executor.
type BatchRunner = Callable[[Engine, Batch], Outputs]


class Engine(Protocol):
    """A frozen, picklable dataclass of settings. A subclass inherits the default methods."""

    def prepare_batch(self, batch: Batch) -> tuple[Self, Batch]:
        """Return the engine with `dt` resolved, and the batch with its samples on that grid."""

    def run_batch(self, batch: Batch, report_progress: ProgressCallback) -> Outputs:
        """Simulate a prepared batch. A run that diverges is marked in `Outputs.failures`."""

    def get_settings(self) -> dict[str, str | float]:
        """Return the entries of `Result.settings` that describe the prepared engine."""

    def can_partition(self, batch: Batch) -> bool:
        """Return whether subsets of the runs may be simulated separately.

        That is false where one random stream spans all runs.
        """
        return True

    def copy_for_task(self) -> Self:
        """Return the engine for one task of an executor."""
        return self

    def solve_batch(self, batch: Batch, run: BatchRunner) -> tuple[Self, Batch, Outputs]:
        """Prepare and run `batch`. An engine that measures its error calls `run` repeatedly."""
        engine, batch = self.prepare_batch(batch)
        return engine, batch, run(engine, batch)

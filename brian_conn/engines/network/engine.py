"""`NetworkEngine`: simulates a batch as Brian2 groups with a fixed step."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from ...batch.batch import Batch, Outputs
from ...model.system import System
from ..base import BatchRunner, Engine, ProgressCallback
from .network import BatchNetwork
from .refinement import build_pilot_batch, run_to_tolerance
from .runtime import run_privately
from .time_step import find_exact_step, require_stable, resolve_time_step

#: Brian2 names end up in the generated code, so a fixed one reuses the compiled code.
_NETWORK_NAME = "simulation"


@dataclass(frozen=True)
class NetworkEngine(Engine):
    """Without `dt`, `solve_batch` refines the step until the measured error is small enough."""

    dt: float | None = None
    #: For the fused run that measures the error.
    threads: int | None = None
    #: Whether the engine chose `dt`, which is then valid only for this batch.
    automatic_dt: bool = False
    #: In a pilot run, the system before its noise was removed. It selects the integration methods.
    original_system: System | None = None

    def prepare_batch(self, batch: Batch) -> tuple[Self, Batch]:
        batch, dt = resolve_time_step(batch, self.dt)
        return replace(self, dt=dt), batch

    def run_batch(self, batch: Batch, report_progress: ProgressCallback) -> Outputs:
        assert self.dt
        build = partial(BatchNetwork, batch, self.dt, _NETWORK_NAME, self.original_system)
        network = run_privately(build, "the network", report_progress, batch.schedule.seed)
        return network.read_outputs()

    def get_settings(self) -> dict[str, str | float]:
        assert self.dt
        origin = {"automatic_dt": True} if self.automatic_dt else {}
        return {"engine": "network", "dt": self.dt, **origin}

    def can_partition(self, batch: Batch) -> bool:
        return not (self.original_system or batch.model.system).is_stochastic

    def solve_batch(self, batch: Batch, run: BatchRunner) -> tuple[Self, Batch, Outputs]:
        if self.dt is None and not batch.model.system.is_stochastic and not find_exact_step(batch):
            return self._refine_step(batch, run)
        engine = self.calibrate_step(batch, run) if self.dt is None else self
        engine, batch = engine.prepare_batch(batch)
        outputs = run(engine, batch)
        assert engine.dt
        require_stable(batch, engine.dt, outputs)
        return engine, batch, outputs

    def calibrate_step(self, batch: Batch, run: BatchRunner | None = None) -> Self:
        """Return the engine with the `dt` at which `batch`, without its noise, is accurate."""
        if exact_dt := find_exact_step(batch):
            return replace(self, dt=exact_dt, automatic_dt=True)
        pilot_engine = replace(self, original_system=batch.model.system)
        refined, _, _ = pilot_engine._refine_step(build_pilot_batch(batch), run or _run_silently)
        return replace(refined, original_system=None)

    def _refine_step(self, batch: Batch, run: BatchRunner) -> tuple[Self, Batch, Outputs]:
        batch, dt, outputs = run_to_tolerance(
            batch, lambda batch, dt: run(replace(self, dt=dt), batch), self.threads
        )
        return replace(self, dt=dt, automatic_dt=True), batch, outputs


def _run_silently(engine: Engine, batch: Batch) -> Outputs:
    return engine.run_batch(batch, lambda fraction: None)

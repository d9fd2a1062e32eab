"""`TwinDesign`: everything about a twin that is decided before Brian2 objects are made."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...batch.batch import Batch
from ...protocol.event_table import RunEvents
from .calibration import RateCurve
from .neuron import Neuron
from .populations import Populations
from .ranges import list_run_events
from .wiring import Source, Wiring


@dataclass(frozen=True)
class TwinDesign:
    """Times are in time units, and rates are per time unit."""

    batch: Batch
    dt: float
    wiring: Wiring
    populations: Populations
    neuron: Neuron
    #: None for the integrator, whose rate is its input.
    rate_curve: RateCurve | None
    #: A population's mean rate at the peak of its signal.
    peak_rate: float
    output_peak_rate: float
    tau_synapse: float
    #: The sources whose spikes the result keeps.
    stored_sources: tuple[Source, ...]

    @cached_property
    def run_events(self) -> list[RunEvents]:
        return list_run_events(self.batch, self.dt)

    @property
    def step_count(self) -> int:
        return max(int(events.edges[-1]) for events in self.run_events)

    def get_peak_rate(self, source: Source) -> float:
        return self.output_peak_rate if source == "output" else self.peak_rate

    def get_sample_steps(self, run: int) -> np.ndarray:
        """Return the steps at which the run's time series are sampled."""
        recording = self.batch.recording
        steps = np.arange(recording.sample_count) * round(recording.interval / self.dt)
        is_in_run: np.ndarray = steps <= int(self.run_events[run].edges[-1])
        return np.asarray(steps[is_in_run])

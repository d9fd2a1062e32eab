"""The Brian2 objects from which a circuit can take its input while it runs."""

from dataclasses import dataclass
from typing import Any

import brian2

from ...brian.spike_rate import require_spike_source
from ...errors import InputError
from ...validation import convert_to_hertz, validate_integer
from .constants import validate_time

# With this many expected spikes in `tau`, Poisson noise in a level of 1 has an SD of 0.14, so the
# threshold for switching off is 4.7 SD away.
_SPIKES_PER_TAU = 25
# Simultaneous onsets then cross the threshold with an SD of 0.5*tau between them.
_DEBOUNCE_PER_TAU = 2


@dataclass(frozen=True)
class StimuliSource:
    """Each cue of a `Stimuli` is a bit, which is 1 while the cue's level is positive."""

    stimuli: Any
    width: int


@dataclass(frozen=True)
class SpikeSource:
    """Each of `width` equal slices of `population` is a bit. The times are in seconds."""

    population: Any
    width: int
    rate_hertz: float
    tau: float

    @property
    def debounce_time(self) -> float:
        return _DEBOUNCE_PER_TAU * self.tau


Source = StimuliSource | SpikeSource


def validate_source(X: Any, rate: Any, neurons: Any, tau: Any) -> Source | None:
    """Return None if `X` is data. `rate`, `neurons` and `tau` describe a spiking population."""
    is_stimuli = isinstance(X, brian2.BrianObject) and hasattr(
        X, "levels"
    )  # a higher layer's class
    if is_stimuli or not isinstance(X, brian2.BrianObject):
        for name, value in {"rate": rate, "neurons": neurons, "tau": tau}.items():
            if value is not None:
                raise InputError(f"{name} applies only if X is a spiking population.")
        if is_stimuli and not X.protocol.cues:
            raise InputError("X has no cues, so F1 would have no input.")
        return StimuliSource(X, len(X.protocol.cues)) if is_stimuli else None
    require_spike_source(X, "X")
    hertz = convert_to_hertz(rate)
    slice_size = 1 if neurons is None else validate_integer(neurons, "neurons", 1)
    if len(X) % slice_size:
        raise InputError(f"X has {len(X)} neurons, which is no multiple of neurons={slice_size}.")
    seconds = _SPIKES_PER_TAU / (slice_size * hertz) if tau is None else validate_time(tau, "tau")
    return SpikeSource(X, len(X) // slice_size, hertz, seconds)

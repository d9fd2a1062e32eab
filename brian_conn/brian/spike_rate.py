"""Converts the spikes of a user's population to levels."""

from typing import Any

import brian2
import numpy as np

from ..errors import InputError

_READER_EQUATIONS = """
level : 1
bc_spike_count : 1
bc_per_spike : 1 (constant)
bc_filter_gain : 1 (constant)
"""
_FILTER_UPDATE = """level += bc_filter_gain*(bc_spike_count*bc_per_spike - level)
bc_spike_count = 0"""


def require_spike_source(source: Any, name: str) -> None:
    if not isinstance(source, brian2.SpikeSource) or "spike" not in source.events:
        raise InputError(f"{name} must be a group that fires spikes, got {source!r}.")


def create_rate_filter(
    source: Any, level_count: int, rate_hertz: float, tau_steps: float, clock: Any, name: str
) -> tuple[Any, Any]:
    """Return a group and its input synapses, which the caller must add to the network.

    The group's ``level`` is the low-pass filtered rate of each of `level_count` equal slices of
    `source`, divided by `rate_hertz`. It is updated on `clock`.
    """
    require_spike_source(source, "source")
    slice_size = len(source) // level_count
    # Spikes arrive on the source's clock, so that none is missed or counted twice.
    options = {"clock": source.clock, "namespace": {}}
    reader = brian2.NeuronGroup(level_count, _READER_EQUATIONS, name=f"{name}_reader", **options)
    reader.bc_per_spike = 1 / (slice_size * rate_hertz * float(clock.dt))
    reader.bc_filter_gain = -np.expm1(-1 / tau_steps)
    # After the signal tables, whose orders are negative, and before the model's sums.
    reader.run_regularly(
        _FILTER_UPDATE, clock=clock, when="before_start", order=0, name=f"{name}_filter"
    )
    synapses = brian2.Synapses(
        source, reader, on_pre="bc_spike_count_post += 1", name=f"{name}_synapses", **options
    )
    synapses.connect(i=np.arange(len(source)), j=np.arange(len(source)) // slice_size)
    return reader, synapses

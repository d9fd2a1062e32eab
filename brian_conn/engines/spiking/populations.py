"""`Populations`: which neurons carry each signal, and where their spikes go."""

import math
from collections.abc import Mapping
from typing import NamedTuple, get_args

import numpy as np

from ...batch.batch import Batch
from ...model.system import Section
from .ranges import SignalRange
from .wiring import Projection, Signal, Source, Wiring

_ELEMENT_SOURCES = ("sensory", "relay")


class Block(NamedTuple):
    """The neurons of one source, by unit and then by channel. A population is one of each."""

    #: (signal, 1 for ON or -1 for OFF)
    channels: list[tuple[Signal, int]]
    unit_count: int
    population_size: int
    first_population: int
    start: int

    @property
    def neurons_per_unit(self) -> int:
        return len(self.channels) * self.population_size

    @property
    def stop(self) -> int:
        return self.start + self.unit_count * self.neurons_per_unit

    def get_neurons(self, units: np.ndarray, channel: int) -> np.ndarray:
        """Return (unit, neuron): the indices in the whole group."""
        first = self.start + units * self.neurons_per_unit + channel * self.population_size
        return np.asarray(first[:, None] + np.arange(self.population_size))


class Afferents(NamedTuple):
    """A row for each synaptic contact, in the order of the presynaptic neurons."""

    sources: np.ndarray
    targets: np.ndarray
    projection_indices: np.ndarray
    #: The part of the decoded value that each neuron contributes while it fires at the peak rate.
    weights: np.ndarray


def count_output_neurons(neurons: int) -> int:
    return math.ceil(math.sqrt(neurons) / 2)


class Populations:
    """`ranges` may lack signals; then the sizes are lower bounds, without OFF populations."""

    def __init__(
        self,
        batch: Batch,
        wiring: Wiring,
        ranges: Mapping[Signal, SignalRange],
        neurons: int,
        is_homogeneous: bool,
    ) -> None:
        self._batch, self._wiring, self.ranges, self.neurons = batch, wiring, ranges, neurons
        self.blocks: dict[Source, Block] = {}
        self.population_count = self.neuron_count = 0
        for source in get_args(Source.__value__):
            channels = [
                (signal, sign)
                for signal in wiring.signals
                for sign in (1, -1)[: 1 + (signal in ranges and ranges[signal].is_signed)]
                if signal.source == source
            ]
            unit_count = batch.run_count * self.count_units(source)
            size = count_output_neurons(neurons) if source == "output" else neurons
            block = Block(channels, unit_count, size, self.population_count, self.neuron_count)
            self.blocks[source], self.neuron_count = block, block.stop
            self.population_count += unit_count * len(channels)
        pooled_count = math.ceil(neurons**0.25)
        #: The number of plastic synapses for each synapse of the rate model.
        self.site_counts: dict[Section, int] = {
            "synapses": neurons if is_homogeneous and wiring.is_rule_linear else pooled_count,
            "lateral": pooled_count,
        }

    def count_units(self, source: Source) -> int:
        """Return how many units `source` has in one run."""
        return self._batch.layout.unit_count if source in _ELEMENT_SOURCES else 1

    def count_afferents(self) -> int:
        layout, elements = self._batch.layout, self._batch.model.elements
        pair_count = layout.unit_count * (
            layout.unit_count - elements + layout.model.system.lateral_diagonal
        )
        total = 0
        for projection in self._wiring.projections:
            count = {"adaptive": 1, "lateral": pair_count}.get(
                projection.receiver, layout.unit_count
            )
            count *= elements if projection.pattern == "cue" else 1
            total += count * len(self._list_channels(projection.signal))
        return total * self._batch.run_count * self.neurons

    def list_lateral_pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the presynaptic and the postsynaptic sensory units, over all runs."""
        return self._repeat_over_runs(self._batch.layout.lateral_mask)

    def draw_ranks(self, generator: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return each neuron's random rank in its population, and a quantile in that rank's bin."""
        ranks, quantiles = [], []
        for block in self.blocks.values():
            shape = block.unit_count * len(block.channels), block.population_size
            ranks.append(generator.random(shape).argsort(axis=1).ravel())
            quantiles.append((ranks[-1] + generator.random(len(ranks[-1]))) / shape[1])
        return np.concatenate(ranks), np.concatenate(quantiles)

    def list_population_indices(self) -> np.ndarray:
        blocks = self.blocks.values()
        sizes = [np.full(b.unit_count * len(b.channels), b.population_size) for b in blocks]
        return np.arange(self.population_count, dtype=np.int32).repeat(np.concatenate(sizes))

    def get_peaks(self, signal: Signal) -> np.ndarray:
        """Return the value that the peak rate encodes, for each unit of the signal's source."""
        return self.ranges[signal].peak.ravel()

    def list_afferents(self, receiver: Section, ranks: np.ndarray) -> Afferents | None:
        """A plastic synapse takes evenly spaced ranks, so it samples the whole population."""
        site_count, parts = self.site_counts.get(receiver, 1), []
        pool_sizes = np.bincount(np.arange(self.neurons) % site_count)
        for index, projection in enumerate(self._wiring.projections):
            if projection.receiver != receiver:
                continue
            units, receivers = self._list_unit_pairs(projection)
            peaks = self.get_peaks(projection.signal)[units]
            for channel, sign in self._list_channels(projection.signal):
                sources = self.blocks[projection.signal.source].get_neurons(units, channel)
                sites = ranks[sources] % site_count
                targets = receivers[:, None] * site_count + sites
                weights = sign * peaks[:, None] / pool_sizes[sites]
                parts.append((sources, targets, np.full(sources.shape, index), weights))
        columns = [np.concatenate(arrays, axis=None) for arrays in zip(*parts, strict=True)]
        if not columns or not len(columns[0]):
            return None
        order = columns[0].argsort(kind="stable")
        return Afferents(*(column[order] for column in columns))

    def _list_channels(self, signal: Signal) -> list[tuple[int, int]]:
        channels = enumerate(self.blocks[signal.source].channels)
        return [(index, sign) for index, (other, sign) in channels if other == signal]

    def _list_unit_pairs(self, projection: Projection) -> tuple[np.ndarray, np.ndarray]:
        """Return the sending units, and the units or the rate model's synapses that receive."""
        batch, elements = self._batch, self._batch.model.elements
        units = np.arange(batch.run_count * batch.layout.unit_count)
        if projection.receiver == "adaptive":
            return np.arange(batch.run_count), np.arange(batch.run_count)
        if projection.signal.source not in _ELEMENT_SOURCES:
            return units // batch.layout.unit_count, units
        if projection.receiver == "lateral":
            senders, _ = self.list_lateral_pairs()
            return senders, np.arange(len(senders))
        if projection.pattern == "cue":
            cues = np.arange(batch.layout.unit_count) // elements
            return self._repeat_over_runs(cues[:, None] == cues)
        if projection.pattern == "previous":
            units = units[units % elements > 0]
            return units - 1, units
        return units, units

    def _repeat_over_runs(self, adjacency: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        offsets = np.arange(self._batch.run_count)[:, None] * self._batch.layout.unit_count
        pre, post = np.nonzero(adjacency)
        return (offsets + pre).ravel(), (offsets + post).ravel()

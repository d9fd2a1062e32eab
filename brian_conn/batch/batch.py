"""`Batch`, which an engine takes, and `Outputs`, which it fills."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..model.evaluation import Evaluator
from ..model.model import Model
from ..protocol.schedule import Schedule
from .layout import StateLayout
from .measure import Measure
from .measure_table import Channel, MeasureTable, build_measure_table, get_channel
from .parameters import ParameterTable

BUILTIN_MEASURES = ("response_peak", "response_mean", "peak_time")
#: The slot of a trial that the result omits.
DROPPED = -1


@dataclass(frozen=True)
class Recording:
    """Time series, sampled at 0, `interval`, 2*`interval`, ..."""

    variables: tuple[str, ...] = ()
    interval: float = 1.0
    sample_count: int = 0

    @staticmethod
    def from_schedule(schedule: Schedule, variables: tuple[str, ...], interval: float) -> Recording:
        """Sample until the end of the longest run."""
        return Recording(
            variables, interval, math.floor(schedule.events.max_duration / interval + 1e-9) + 1
        )


@dataclass(frozen=True)
class Batch:
    """Independent runs of one model. A run is one subject of one group, with the adaptive unit of
    one outcome, at one sweep point.
    """

    schedule: Schedule
    parameters: ParameterTable
    learning: bool
    #: (group, trial): the index of each trial in the outputs, or `DROPPED`.
    trial_slots: np.ndarray
    recording: Recording
    # The first axis of the remaining arrays is the run.
    group_indices: np.ndarray
    subject_indices: np.ndarray
    variant_indices: np.ndarray
    outcome_indices: np.ndarray
    #: (run, column): the swept and per-subject parameter values.
    varying_values: np.ndarray
    #: (run, value), with a single row if all runs are equal.
    initial_state: Mapping[str, np.ndarray]
    measures: Mapping[str, Measure]

    @property
    def noise_keys(self) -> np.ndarray:
        """Identifies each run's noise, which depends on its group, outcome and subject."""
        numbers = self.schedule.subject_numbers
        subjects = self.subject_indices if numbers is None else numbers[self.subject_indices]
        return np.asarray(self.group_indices * 2**32 + self.outcome_indices * 2**20 + subjects)

    @cached_property
    def measure_table(self) -> MeasureTable:
        """Requires at least one measure."""
        return self.build_measure_table()

    def build_measure_table(self, dt: float | None = None) -> MeasureTable:
        """With `dt`, the edges are on the steps of a fixed-step engine."""
        runs = np.column_stack([self.variant_indices, self.group_indices, self.subject_indices])
        kept_trials = np.full((len(self.trial_slots), self.slot_count), -1)
        groups, trials = np.nonzero(self.trial_slots != DROPPED)
        kept_trials[groups, self.trial_slots[groups, trials]] = trials
        return build_measure_table(self.measures, self.schedule, runs, kept_trials, dt)

    @property
    def layout(self) -> StateLayout:
        return self.parameters.layout

    @property
    def model(self) -> Model:
        return self.layout.model

    @property
    def stimuli(self) -> tuple[str, ...]:
        return self.layout.stimuli

    @property
    def run_count(self) -> int:
        return len(self.group_indices)

    @property
    def slot_count(self) -> int:
        return int(self.trial_slots.max()) + 1

    @property
    def trial_counts(self) -> np.ndarray:
        """The number of trials of each run."""
        counts = self.schedule.subject_trial_counts
        return np.asarray(counts[self.group_indices, self.subject_indices])

    def allocate_statistics(self) -> dict[Channel, np.ndarray]:
        """Return NaN as (run, interval, stimulus or 1) for each channel of the measures."""
        return {
            channel: np.full(
                (
                    self.run_count,
                    self.measure_table.interval_count,
                    self.layout.count_cues(channel[0]),
                ),
                np.nan,
            )
            for channel in map(get_channel, self.measures.values())
        }

    def broadcast_to_runs(self, values: np.ndarray) -> np.ndarray:
        return np.broadcast_to(values, (self.run_count, values.shape[1]))

    def replace_model(self, model: Model) -> Batch:
        """`model` must have the same variables and parameters as the current model."""
        layout = replace(self.layout, model=model)
        return replace(self, parameters=replace(self.parameters, layout=layout))

    def select_runs(self, runs: slice | np.ndarray) -> Batch:
        return replace(
            self,
            group_indices=self.group_indices[runs],
            subject_indices=self.subject_indices[runs],
            variant_indices=self.variant_indices[runs],
            outcome_indices=self.outcome_indices[runs],
            varying_values=self.varying_values[runs],
            initial_state={k: v if len(v) == 1 else v[runs] for k, v in self.initial_state.items()},
        )

    def get_constant(self, name: str, set_index: int = 0) -> np.ndarray:
        return self.parameters.get_constant(
            name, self.varying_values, self.outcome_indices, set_index
        )

    def make_evaluator(self, state: Mapping[str, np.ndarray], set_index: int = 0) -> Evaluator:
        return self.parameters.make_evaluator(
            state, self.varying_values, self.outcome_indices, set_index
        )


class Failure(IntEnum):
    NONE = 0
    NOT_FINITE = 1
    TOO_MANY_STEPS = 2
    STEP_TOO_COARSE = 3


class Spikes(NamedTuple):
    """An entry for each spike. `group` and `population` are indices along those axes."""

    time: np.ndarray
    neuron: np.ndarray
    population: np.ndarray
    group: np.ndarray
    subject: np.ndarray
    #: The index of the outcome whose network fired, if there are several.
    outcome: np.ndarray | None = None


@dataclass(frozen=True)
class Outputs:
    """Every array has the run as its first axis. What a run never reaches is NaN."""

    #: (run, slot)
    measures: Mapping[str, np.ndarray]
    #: (run, slot, bin, stimulus or 1), for each of `Batch.measures`
    custom_measures: Mapping[str, np.ndarray]
    #: (run, slot, value), at the end of each trial's ITI
    learned: Mapping[str, np.ndarray]
    #: (run, value)
    final: Mapping[str, np.ndarray]
    #: (run, sample, value)
    time_series: Mapping[str, np.ndarray]
    #: (run, 3): a `Failure`, the trial's index, and the variable's index in `System.variables`
    failures: np.ndarray
    #: From the spiking engine, whose populations are the cues, the US and the output neurons.
    spikes: Spikes | None = None

    @staticmethod
    def allocate(batch: Batch) -> Outputs:
        """Untouched memory, which the engine's threads then map. The values by trial are 0."""
        runs, system, recording = batch.run_count, batch.model.system, batch.recording
        slots = batch.slot_count
        return Outputs(
            {name: np.zeros((runs, slots)) for name in BUILTIN_MEASURES},
            {
                name: np.empty((runs, slots, m.bins or 1, batch.layout.count_cues(m.variable)))
                for name, m in batch.measures.items()
            },
            {name: np.zeros((runs, slots, batch.layout.get_size(name))) for name in system.learned},
            {name: np.empty((runs, batch.layout.get_size(name))) for name in system.final_names},
            {
                n: np.empty((runs, recording.sample_count, batch.layout.get_size(n)))
                for n in recording.variables
            },
            np.zeros((runs, 3), dtype=np.int64),
        )

    def iter_arrays(self) -> Iterator[np.ndarray]:
        for group in (
            self.measures,
            self.custom_measures,
            self.learned,
            self.final,
            self.time_series,
        ):
            yield from group.values()
        yield self.failures

    def fill_missing(self) -> None:
        """Mark every value as missing, for an engine that fills in only what it reached."""
        for array in self.iter_arrays():
            if array is not self.failures:
                array.fill(np.nan)

    def assign_measures(
        self, table: MeasureTable, statistics: Mapping[Channel, np.ndarray]
    ) -> None:
        """Fill `custom_measures` from each channel's (run, interval, stimulus or 1) values."""
        for name, measure in table.measures.items():
            values = self.custom_measures[name]
            values[:] = table.reduce(name, statistics[get_channel(measure)])
            values[self.failures[:, 0] != Failure.NONE] = np.nan

    def assign_runs(self, runs: slice, part: Outputs) -> None:
        for whole, piece in zip(self.iter_arrays(), part.iter_arrays(), strict=True):
            whole[runs] = piece

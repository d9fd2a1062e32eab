"""Conversion of a twin's spike counts, spikes and logs to the rate model's scale."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...batch.batch import DROPPED, Failure, Outputs, Spikes
from ...batch.measure_table import MeasureTable
from .design import TwinDesign
from .firing_rates import (
    SpikeCounter,
    compute_rate_measure,
    compute_rate_series,
    compute_window_measures,
)
from .wiring import Source

# A rate is averaged for at least as long as the peak rate takes to give this many spikes.
_MIN_SPIKES_PER_SAMPLE = 40
#: For each variable and each run: (step, value).
type Logged = Mapping[str, Sequence[np.ndarray]]


class _Response(NamedTuple):
    builtin_measures: dict[str, np.ndarray]
    custom_measures: dict[str, np.ndarray]
    time_series: np.ndarray | None


class Readout:
    """The response is the output neurons' spike count, ON minus OFF, between logged steps."""

    def __init__(self, design: TwinDesign) -> None:
        self._design, self._batch = design, design.batch
        batch = design.batch
        self.measure_table: MeasureTable | None = (
            batch.build_measure_table(design.dt) if batch.measures else None
        )

    @cached_property
    def count_steps(self) -> list[np.ndarray]:
        """For each run: the steps at which the response needs the spike count."""
        return [self._list_count_steps(run) for run in range(self._batch.run_count)]

    def build_outputs(
        self, trials: Logged, samples: Logged, counts: Sequence[np.ndarray]
    ) -> Outputs:
        """`trials` has the values at the end of each trial, and `counts` those at `count_steps`."""
        batch, outputs = self._batch, Outputs.allocate(self._batch)
        outputs.fill_missing()
        for run, events in enumerate(self._design.run_events):
            outputs.failures[run] = self._find_failure({k: v[run] for k, v in trials.items()})
            if outputs.failures[run, 0]:
                continue
            response = self._compute_response(
                run, _make_counter(self.count_steps[run], counts[run])
            )
            slots = batch.trial_slots[batch.group_indices[run], : len(events.trials)]
            is_kept = slots != DROPPED
            for name, values in response.builtin_measures.items():
                outputs.measures[name][run, slots[is_kept]] = values[is_kept]
            for name, values in response.custom_measures.items():
                outputs.custom_measures[name][run] = values[..., None]
            for name, final in outputs.final.items():
                final[run] = trials[name][run][-1]
            for name, learned in outputs.learned.items():
                learned[run, slots[is_kept]] = trials[name][run][is_kept]
            for name, time_series in outputs.time_series.items():
                if name == "response":
                    assert response.time_series is not None
                    values = response.time_series[:, None]
                else:
                    values = (
                        samples[name][run] if name in samples else self._sample_level(name, run)
                    )
                time_series[run, : len(values)] = values
        return outputs

    def label_spikes(self, trains: Mapping[Source, tuple[np.ndarray, np.ndarray]]) -> Spikes | None:
        """`trains` has the steps of each source's spikes, and the indices in its block.

        A label's neurons are numbered by outcome, element, signal and polarity.
        """
        batch, design, parts = self._batch, self._design, []
        outcomes = batch.schedule.protocol.outcomes
        labels = list(dict.fromkeys([*batch.stimuli, *outcomes]))
        step_counts = np.array([events.edges[-1] for events in design.run_events])
        cue_size = design.populations.blocks["sensory"].neurons_per_unit * batch.model.elements
        for source, (steps, indices) in trains.items():
            unit_size = design.populations.blocks[source].neurons_per_unit
            runs, neurons = np.divmod(indices, unit_size * design.populations.count_units(source))
            outcome_indices = batch.outcome_indices[runs]
            if source == "sensory":
                populations, neurons = np.divmod(neurons, cue_size)
                neurons += outcome_indices * cue_size
            elif source == "us":
                populations = np.array(list(map(labels.index, outcomes)))[outcome_indices]
                neurons += len(outcomes) * cue_size * batch.model.us_elements
            else:
                populations = np.full(len(steps), len(labels))
                neurons += outcome_indices * unit_size
            columns = [neurons, populations, batch.group_indices[runs], batch.subject_indices[runs]]
            if len(outcomes) > 1:
                columns.append(outcome_indices)
            in_run = steps < step_counts[runs]
            parts.append(
                (steps[in_run] * design.dt, *(c[in_run].astype(np.int32) for c in columns))
            )
        return Spikes(*map(np.concatenate, zip(*parts, strict=True))) if parts else None

    def _list_count_steps(self, run: int) -> np.ndarray:
        requested = []

        def record_steps(steps: np.ndarray) -> np.ndarray:
            requested.append(steps.ravel())
            return np.zeros(steps.shape)

        self._compute_response(run, record_steps)
        return np.unique(np.concatenate(requested))

    def _compute_response(self, run: int, count_spikes: SpikeCounter) -> _Response:
        design, events, table = self._design, self._design.run_events[run], self.measure_table
        output = design.populations.blocks["output"]
        peak_count = output.population_size * design.output_peak_rate * design.dt
        scale = design.populations.get_peaks(output.channels[0][0])[run] / peak_count
        custom_measures = {
            name: compute_rate_measure(count_spikes, scale, measure, edges[run], design.dt)
            for name, edges in self._response_bin_edges.items()
            if table and (measure := table.measures[name])
        }
        time_series = None
        if "response" in (recording := self._batch.recording).variables:
            span = round(max(recording.interval / design.dt, _MIN_SPIKES_PER_SAMPLE / peak_count))
            steps = design.get_sample_steps(run)
            time_series = compute_rate_series(count_spikes, scale, events, steps, span)
        builtin_measures = compute_window_measures(count_spikes, scale, events, design.dt)
        return _Response(builtin_measures, custom_measures, time_series)

    @cached_property
    def _response_bin_edges(self) -> dict[str, np.ndarray]:
        table, measures = self.measure_table, self._batch.measures
        names = [name for name, measure in measures.items() if measure.variable == "response"]
        return {name: table.get_bin_edges(name) for name in names if table}

    def _sample_level(self, name: str, run: int) -> np.ndarray:
        batch, steps = self._batch, self._design.get_sample_steps(run)
        table, events = batch.schedule.events, self._design.run_events[run]
        if name == "z":
            return events.get_levels(table.outcome_indices[batch.outcome_indices[run]], steps)[
                :, None
            ]
        levels = [events.get_levels(table.get_stimulus_index(cue), steps) for cue in batch.stimuli]
        return np.column_stack(levels).repeat(batch.model.elements, axis=1)

    def _find_failure(self, states: Mapping[str, np.ndarray]) -> tuple[int, int, int]:
        names = list(self._batch.model.system.variables)
        failures = [
            (int(is_invalid.argmax()), names.index(name))
            for name, values in states.items()
            if (is_invalid := ~np.isfinite(values).all(axis=1)).any()
        ]
        return (Failure.NOT_FINITE, *min(failures)) if failures else (0, 0, 0)


def _make_counter(steps: np.ndarray, counts: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    return lambda requested: counts[steps.searchsorted(requested), 0]

"""The measured error of a run with a fixed step, and the pilot runs that it is measured on."""

from dataclasses import replace

import numpy as np

from ..batch.batch import Batch, Outputs


def compute_error(outputs: Outputs, reference: Outputs) -> float:
    """The largest scaled difference, over the runs that `reference` completed."""
    completed = reference.failures[:, 0] == 0
    if outputs.failures[completed, 0].any():
        return np.inf
    error = 0.0
    for actual, expected in zip(*map(_select_checked_arrays, (outputs, reference)), strict=True):
        scaled = abs(actual[completed] - expected[completed]) / (1 + abs(expected[completed]))
        error = max(error, np.nanmax(scaled, initial=0))  # NaN is a trial that a group lacks
    return float(error)


def _select_checked_arrays(outputs: Outputs) -> list[np.ndarray]:
    """`peak_time` is excluded, because it is ill-conditioned wherever the response is flat."""
    responses = [outputs.measures[name] for name in ("response_peak", "response_mean")]
    learned = [*outputs.learned.values(), *(outputs.final[name] for name in outputs.learned)]
    return [*responses, *learned, *outputs.custom_measures.values()]


def disable_recording(batch: Batch) -> Batch:
    return replace(batch, recording=replace(batch.recording, variables=(), sample_count=0))


def select_distinct_runs(batch: Batch) -> Batch:
    subject_rows = batch.subject_indices % batch.schedule.template_indices.shape[1]
    keys = [batch.group_indices, subject_rows, batch.variant_indices, batch.varying_values]
    keys += [values for values in batch.initial_state.values() if len(values) > 1]
    _, distinct_runs = np.unique(np.column_stack(keys), axis=0, return_index=True)
    return batch.select_runs(np.sort(distinct_runs))

"""The check that a model's sensory units can represent a protocol's CS-US intervals."""

from functools import cache
from itertools import pairwise

import numpy as np

from ..errors import SimulationError
from ..model.system import ONSET_INTENSITY
from ..protocol.event_table import NO_TRIAL, EventTable
from .batch import Batch


def check_intervals(batch: Batch) -> None:
    """Raise SimulationError for a reinforced trial in which every cue exceeds `max_interval`.

    One cue within the limit suffices, because the others may be meant as background.
    """
    if batch.model.system.max_interval is not None and batch.learning:
        for outcome_index in range(len(batch.schedule.protocol.outcomes)):
            _check_outcome(batch, outcome_index)


def _check_outcome(batch: Batch, outcome_index: int) -> None:
    model, table = batch.model, batch.schedule.events
    formula = model.system.max_interval
    assert formula is not None
    cues, intervals = _find_pairings(table, table.outcome_indices[outcome_index])
    if not len(cues):
        return
    templates, owners = table.templates.ravel(), cues["trial_index"]
    first_units = {name: index * model.elements for index, name in enumerate(batch.stimuli)}
    units = np.array([first_units.get(name, 0) for name in table.stimuli])[cues["stimulus_index"]]
    reads_intensity = model.system.reads_input(ONSET_INTENSITY)
    levels = cues["level"] if reads_intensity else np.ones(len(cues))
    keys = templates["parameter_set_index"][owners] + 1j * levels

    @cache
    def compute_limits(key: complex) -> np.ndarray:
        """Return `max_interval` as (run or 1, unit), for a parameter set and an intensity."""
        inputs = {ONSET_INTENSITY.name: np.array([[key.imag]])} if reads_intensity else {}
        return batch.make_evaluator(inputs, int(key.real)).evaluate(formula)

    # Only a template that exceeds the lowest limit of all runs needs a check for each run.
    distinct_keys, key_indices = np.unique(keys, return_inverse=True)
    lowest = np.array([np.fmin.reduce(compute_limits(key)) for key in distinct_keys.tolist()])
    bounds = np.flatnonzero(np.diff(owners, prepend=-1, append=-1))
    is_candidate = np.logical_and.reduceat(intervals > lowest[key_indices, units], bounds[:-1])
    if not is_candidate.any():
        return
    run_order, run_bounds = _find_runs_of_templates(batch)
    for first, end in np.array(list(pairwise(bounds)))[is_candidate].tolist():
        first_run, end_run = run_bounds[owners[first]]
        runs = run_order[first_run:end_run]
        runs = runs[batch.outcome_indices[runs] == outcome_index]
        limits = np.array(
            [
                batch.broadcast_to_runs(compute_limits(keys[k]))[runs, units[k]]
                for k in range(first, end)
            ]
        )
        excess = intervals[first:end, None] - limits
        for run in np.flatnonzero((excess > 0).all(axis=0))[:1]:
            nearest, template = excess[:, run].argmin(), templates[owners[first]]
            cue = table.stimuli[cues["stimulus_index"][first + nearest]]
            names = [name for name in formula.variables if name in model.parameters]
            labels, subject = batch.schedule.subject_labels, batch.subject_indices[runs[run]]
            raise SimulationError(
                f"In trial {table.labels[template['label_index']]!r} of phase "
                f"{table.phases[template['phase_index']]!r}"
                f"{f' of subject {labels[subject]!r}' if labels else ''}, the US starts "
                f"{intervals[first + nearest]:g} time units after {cue!r}, but model "
                f"{model.name!r} represents at most {limits[nearest, run]:.4g}, its max_interval. "
                f"Change {', '.join(names) or 'the model'}, or shorten the interval. If no "
                "learning is intended, use model.replace(max_interval=None)."
            )


def _find_pairings(table: EventTable, us_index: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the cue pulses that a US follows in their trial, and the interval to its onset."""
    is_probe = table.templates.ravel()["is_probe"][table.pulses["trial_index"]]
    pulses = table.pulses[is_probe == 0]
    is_us = pulses["stimulus_index"] == us_index
    onsets = pulses["trial_index"] + 1j * pulses["start"]  # complex numbers sort lexicographically
    us_onsets = np.append(np.sort(onsets[is_us]), np.inf)
    delays = us_onsets[us_onsets.searchsorted(onsets)] - onsets
    is_paired = ~np.isin(pulses["stimulus_index"], table.outcome_indices) & (delays.real == 0)
    return pulses[is_paired], delays.imag[is_paired]


def _find_runs_of_templates(batch: Batch) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted runs, and for each variant and template the range of them that has it.

    A template belongs to one subject, or else to the subjects of one group.
    """
    table = batch.schedule.events
    variant_count, template_count = table.templates.shape
    group_count, row_count, _ = table.template_indices.shape
    indices = table.template_indices.reshape(group_count * row_count, -1)
    rows, used = np.nonzero(indices != NO_TRIAL)[0], indices[indices != NO_TRIAL]
    first, last = np.full(template_count, len(indices)), np.full(template_count, -1)
    np.minimum.at(first, used, rows)
    np.maximum.at(last, used, rows)
    run_rows = batch.group_indices * row_count + batch.subject_indices % row_count
    run_keys = batch.variant_indices * len(indices) + run_rows
    order = run_keys.argsort(kind="stable")
    offsets = np.arange(variant_count)[:, None, None] * len(indices)
    keys = (offsets + np.column_stack([first, last + 1])).reshape(-1, 2)
    return order, run_keys[order].searchsorted(keys)

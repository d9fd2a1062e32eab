"""Serialization of the random trial orders and ITIs.

NumPy does not guarantee a stable stream for a seed, so they are read and never redrawn.
"""

import hashlib
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from ..protocol.event_table import NO_TRIAL
from ..protocol.protocol import Protocol
from ..protocol.schedule import (
    Design,
    Schedule,
    StoredDraws,
    build_schedule,
    get_first_template_indices,
    get_written_order,
    has_jitter,
    list_templates,
)
from ..protocol.timing import TimedPhase
from .schema import (
    ITI_FRACTIONS,
    SCHEDULE_DIMS,
    TEMPLATE_INDICES,
    TIMING_FRACTIONS,
    Variable,
    read_attribute,
)

if TYPE_CHECKING:
    import xarray as xr


def serialize_schedule(schedule: Schedule) -> dict[str, Variable]:
    """Return coordinates for every scheduled trial, including those that `keep` drops."""
    shape = len(schedule.groups), schedule.subjects, schedule.template_indices.shape[2]
    indices = (schedule.draws or schedule).template_indices
    arrays = {
        TEMPLATE_INDICES: indices.astype(np.min_scalar_type(-indices.max() - 2)),
        ITI_FRACTIONS: schedule.iti_fractions,
    }
    if schedule.draws and (timing := schedule.draws.timing_fractions) is not None:
        arrays |= dict(zip(TIMING_FRACTIONS, np.moveaxis(timing, -1, 0), strict=True))
    return {k: Variable(SCHEDULE_DIMS, np.broadcast_to(v, shape)) for k, v in arrays.items()}


def read_schedule(data: xr.Dataset, protocol: Protocol, design: Design, seed: int) -> Schedule:
    """Return the schedule of the subjects of `data`. A group that it lacks has no trials."""
    subject_count = data.sizes["subject"]
    shape = len(design), subject_count, data.sizes[SCHEDULE_DIMS[-1]]
    order, iti_fractions = np.full(shape, NO_TRIAL), np.zeros(shape)
    offsets = get_first_template_indices(design)
    for index, group in enumerate(data["group"].values):
        row = list(design).index(group)
        indices = _renumber_templates(
            data[TEMPLATE_INDICES].values[index], design[group], offsets[group]
        )
        order[row, :, : indices.shape[1]] = indices
        iti_fractions[row] = data[ITI_FRACTIONS].values[index]
    timing = _read_timing_fractions(data, design, np.arange(subject_count))
    draws = StoredDraws(seed, order, iti_fractions, timing)
    return build_schedule(protocol, subject_count, [design], draws)


def _read_timing_fractions(
    data: xr.Dataset, design: Design, subjects: np.ndarray
) -> np.ndarray | None:
    """Return `StoredDraws.timing_fractions`. `subjects` has the index of each subject of `data`."""
    if not has_jitter(design):
        return None
    stored = np.stack([data[name].values for name in TIMING_FRACTIONS], axis=-1)
    fractions = np.full((len(design), subjects.max() + 1, *stored.shape[2:]), np.nan)
    rows = [[list(design).index(group)] for group in data["group"].values]
    fractions[rows, subjects] = stored
    return fractions


def _renumber_templates(
    stored: np.ndarray, phases: Mapping[str, TimedPhase], offsets: Mapping[str, int]
) -> np.ndarray:
    """Convert one group's stored indices, (subject, trial), to those of `list_templates`.

    Version 0.1.0 numbered repeated explicit trials differently from the protocol that it stored,
    which also offset all later phases. So only the order within a shuffled phase is read.
    """
    order = np.tile(get_written_order(phases, offsets), (len(stored), 1))
    start = 0
    for name, phase in phases.items():
        trials = np.s_[:, start : start + phase.trial_count]
        if phase.omission_indices:
            order[trials] = stored[trials]
        elif phase.shuffled:
            order[trials] = stored[trials].astype(int) - stored[trials].min() + offsets[name]
        start += phase.trial_count
    return order


def read_draws(data: xr.Dataset, design: Design, seed: int) -> StoredDraws:
    """Return the orders and ITIs in `data`. For a sweep, `design` is that of its first point."""
    templates, offsets = list_templates(design), get_first_template_indices(design)
    min_durations = np.array([template.length + template.iti[0] for template in templates])
    iti_range = np.array([template.iti[1] - template.iti[0] or np.nan for template in templates])
    trial_counts = [sum(phase.trial_count for phase in group.values()) for group in design.values()]
    subjects = data["subject"].values
    if read_attribute(data, "settings").get("has_labels"):
        subjects = np.arange(len(subjects))
    shape = len(design), subjects.max() + 1, max(trial_counts)
    order, iti_fractions = np.full(shape, NO_TRIAL), np.full(shape, np.nan)
    for index, group in enumerate(data["group"].values):
        row, phases = list(design).index(group), design[group]
        if TEMPLATE_INDICES in data.coords:
            trials = np.arange(trial_counts[row])
            indices = _renumber_templates(
                data[TEMPLATE_INDICES].values[index], phases, offsets[group]
            )
            fractions = data[ITI_FRACTIONS].values[index][:, trials]
            fractions = np.where(np.isnan(iti_range[indices]), np.nan, fractions)
        else:
            starts = data["trial_start"].isel(group=index, trial=data["phase"].values[index] != "")
            starts = starts.isel(dict.fromkeys(starts.dims[:-2], 0))
            trials = starts["trial"].values - 1
            indices = read_template_indices(starts, phases, offsets[group])
            # An ITI ends where the next trial starts, so it is known only if that trial was kept.
            has_successor = np.diff(trials, append=-1) == 1
            durations = np.where(has_successor, np.diff(starts.values, append=np.nan), np.nan)
            fractions = (durations - min_durations[indices]) / iti_range[indices]
        order[row, subjects[:, None], trials] = indices
        iti_fractions[row, subjects[:, None], trials] = fractions
    return StoredDraws(seed, order, iti_fractions, _read_timing_fractions(data, design, subjects))


def read_template_indices(
    data: xr.DataArray, phases: Mapping[str, TimedPhase], offsets: Mapping[str, int]
) -> np.ndarray:
    """Return the template indices of one group's kept trials, as (subject or 1, trial)."""
    import pandas as pd

    shuffled = {name: phase for name, phase in phases.items() if phase.has_random_types}
    unshuffled = get_written_order(phases, offsets)[data["trial"].values - 1]
    order = np.tile(unshuffled, (data.sizes["subject"] if shuffled else 1, 1))
    for name, phase in shuffled.items():
        # If templates share a label, this finds the first, and the result stores its draws.
        in_phase = data["phase"].values == name
        labels = data["type"].values[:, in_phase]
        distinct, first_indices = np.unique([t.label for t in phase.trials], return_index=True)
        indices = first_indices[pd.Index(distinct, object).get_indexer(labels.ravel())]
        order[:, in_phase] = offsets[name] + indices.reshape(labels.shape)
    return np.asarray(order)


def hash_draws(schedule: Schedule) -> str:
    """Hash the first subject's draws, which suffice to identify the random stream."""
    draws = np.stack([schedule.template_indices[:, 0], schedule.iti_fractions[:, 0]], dtype="<f8")
    return hashlib.sha256(draws.tobytes()).hexdigest()[:16]

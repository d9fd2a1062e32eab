"""The events of a result's trials, restored from its protocol."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ..protocol.event_table import NO_TRIAL, EventTable, build_event_table
from ..protocol.logs.base_protocol import LoggedProtocol
from ..protocol.schedule import (
    Schedule,
    draw_schedule,
    get_first_template_indices,
    list_templates,
    needs_stored_draws,
)
from ..protocol.settings import SWEEPABLE
from ..protocol.subjects import match_subjects
from .result import Result
from .stored_schedule import read_schedule, read_template_indices

if TYPE_CHECKING:
    import xarray as xr


def read_swept_settings(result: Result, data: xr.Dataset) -> dict[str, float]:
    """Return the protocol's swept settings at the one point of `data`."""
    swept = result.settings.get("sweep", ())
    return {name: float(data[name]) for name in swept if name in SWEEPABLE}


def read_trial_events(result: Result, data: xr.Dataset) -> EventTable:
    """Return a table whose `template_indices` have the axes of `data`, which is one sweep point.

    If all subjects have the same trials, the subject axis may have length 1. ITIs are not restored.
    """
    protocol, groups = result.protocol, data["group"].values
    if isinstance(protocol, LoggedProtocol):
        return _select_kept_trials(_restore_logged_schedule(result, data), data)

    design = protocol.resolve_timing(read_swept_settings(result, data))
    if needs_stored_draws(design):
        return _select_kept_trials(read_schedule(data, protocol, design, result.seed), data)
    first_indices, exists = get_first_template_indices(design), data["phase"].values != ""
    orders = [
        read_template_indices(
            data["type"].isel(group=index, trial=exists[index]), design[group], first_indices[group]
        )
        for index, group in enumerate(groups)
    ]
    indices = np.full((len(groups), max(map(len, orders)), data.sizes["trial"]), NO_TRIAL)
    for index, order in enumerate(orders):
        indices[index][:, exists[index]] = order
    names, fractions = (protocol.cues, protocol.outcomes), np.zeros(indices.shape)
    return build_event_table((list_templates(design),), *names, indices, fractions)


def read_run_schedule(result: Result, data: xr.Dataset) -> Schedule:
    """Return the schedule of the first subject of `data`, with the trials that `keep` drops.

    Unless the protocol is from a log, only a result with time series or spikes stores one.
    """
    if isinstance(result.protocol, LoggedProtocol):
        return _restore_logged_schedule(result, data.isel(subject=[0]))
    design = result.protocol.resolve_timing(read_swept_settings(result, data))
    return read_schedule(data.isel(subject=[0]), result.protocol, design, result.seed)


def _select_kept_trials(schedule: Schedule, data: xr.Dataset) -> EventTable:
    rows = [schedule.groups.index(group) for group in data["group"].values]
    indices = schedule.template_indices[rows][..., data["trial"].values - 1]
    indices = np.where(data["type"].values[:, : indices.shape[1]] != "", indices, NO_TRIAL)
    return replace(schedule.events, template_indices=indices, iti_fractions=np.zeros(indices.shape))


def _restore_logged_schedule(result: Result, data: xr.Dataset) -> Schedule:
    protocol = result.protocol
    schedule = draw_schedule(protocol, 1, result.seed, [read_swept_settings(result, data)])
    if not protocol.subject_labels:
        return schedule
    rows = match_subjects(data["subject"].values.tolist(), protocol.subject_labels)
    arrays = schedule.template_indices[:, rows], schedule.iti_fractions[:, rows]
    return schedule.replace_trials(*arrays, subjects=len(rows), subject_labels=None)

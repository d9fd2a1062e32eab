"""Labelling of an engine's outputs, or of a monitor's measurements, as a result's dataset."""

import json
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..batch.batch import DROPPED, Outputs, Spikes
from ..batch.measure import Measure
from ..batch.measure_table import convert_window
from ..batch.plan import Plan
from ..batch.recording import find_kept_trials
from ..protocol.logs.base_protocol import LoggedProtocol
from ..protocol.protocol import Protocol
from ..protocol.schedule import Schedule
from ..protocol.subjects import convert_to_coordinate
from .provenance import get_package_versions, serialize_initial
from .result import Result
from .schema import (
    OUTCOME_DIM,
    OUTPUT_POPULATION,
    RUN_DIMS,
    TRIAL_DIMS,
    DatasetContents,
    Variable,
    get_variable_name,
)
from .stored_schedule import hash_draws, serialize_schedule


def build_result(plan: Plan, outputs: Outputs, **engine_settings: Any) -> Result:
    """Return a result that labels `outputs` on first access."""
    return Result(partial(_label_outputs, plan, outputs, engine_settings))


def build_contents(
    schedule: Schedule,
    slots: np.ndarray,
    data_vars: Mapping[str, Variable],
    coords: Mapping[str, Variable],
    metadata: Mapping[str, Any],
    spikes: Spikes | None = None,
    input_populations: Sequence[str] = (),
    selection: Mapping[str, slice] | None = None,
) -> DatasetContents:
    """Add what every result stores: the trial coordinates, the metadata and any spikes.

    `selection` is the part of each axis of `schedule` that `data_vars` cover; all by default.
    """
    settings = {**metadata["settings"], **({"has_labels": True} if schedule.subject_labels else {})}
    is_kept = find_kept_trials(schedule, settings.get("keep"))
    trial_coords = _build_trial_coordinates(schedule, slots, is_kept)
    if "time" in coords or spikes or schedule.draws:  # plots over time need the dropped trials too
        trial_coords |= serialize_schedule(schedule)
    if selection:
        trial_coords = {
            name: Variable(dims, values[tuple(selection.get(dim, slice(None)) for dim in dims)])
            for name, (dims, values) in trial_coords.items()
        }
    data_vars, coords = {**data_vars}, {**trial_coords, **coords}
    if spikes:
        for name, column in spikes._asdict().items():
            if column is None:
                continue
            if name != "time":
                column = column.astype(np.int16 if column.max(initial=0) < 2**15 else np.int32)
            data_vars[get_variable_name(name, "spike")] = Variable(("spike",), column)
        populations = np.array([*input_populations, OUTPUT_POPULATION], dtype=object)
        coords["population"] = Variable(("population",), populations)
    metadata = {
        **metadata,
        "settings": settings,
        "protocol": schedule.protocol.to_dict(),
        "versions": get_package_versions(),
    }
    return DatasetContents(data_vars, coords, {k: json.dumps(v) for k, v in metadata.items()})


def label_measure(
    name: str,
    measure: Measure,
    protocol: Protocol,
    values: np.ndarray,
    run_dims: Sequence[str],
    cue_dims: Sequence[str] = (),
) -> tuple[Variable, dict[str, Variable]]:
    """Label `values`, (*runs, trial, bin, cue or 1), and return the coordinates of any bins."""
    values = values if cue_dims else values[..., 0]
    if measure.bins is None:
        return Variable((*run_dims, "trial", *cue_dims), values.squeeze(len(run_dims) + 1)), {}
    bin_dim = get_variable_name(name, "bin")
    coords = {bin_dim: Variable((bin_dim,), np.arange(1, measure.bins + 1))}
    if measure.window is not None:
        centers = np.linspace(*convert_window(measure, protocol), 2 * measure.bins + 1)[1::2]
        coords[get_variable_name(name, "bin_time")] = Variable((bin_dim,), centers)
    return Variable((*run_dims, "trial", bin_dim, *cue_dims), values), coords


def _build_trial_coordinates(
    schedule: Schedule, slots: np.ndarray, is_kept: np.ndarray
) -> dict[str, Variable]:
    """Cover the kept trials. A trial that a subject lacks has an empty type and phase."""
    table, labels = schedule.events, schedule.subject_labels
    trial_indices = np.flatnonzero((slots != DROPPED).any(axis=0))
    is_kept = is_kept[..., trial_indices]
    template_indices = np.where(is_kept, table.template_indices[..., trial_indices], -1)
    shape = len(slots), schedule.subjects, len(trial_indices)

    def gather_field(name: str, values: Sequence[Any], fill_value: Any, dtype: type) -> np.ndarray:
        indices: np.ndarray = table.templates[name][0]
        indices = np.append(indices, -1)
        by_template = np.array([*values, fill_value], dtype)[indices]
        return np.asarray(by_template[template_indices])

    def label_trials(values: np.ndarray) -> Variable:
        return Variable(TRIAL_DIMS, np.broadcast_to(values, shape))

    subjects = convert_to_coordinate(labels) if labels else np.arange(schedule.subjects)
    coords = {
        "group": Variable(("group",), np.array(schedule.groups, dtype=object)),
        "subject": Variable(("subject",), subjects),
        "trial": Variable(("trial",), trial_indices + 1),
        "phase": label_trials(gather_field("phase_index", table.phases, "", object)),
        "type": label_trials(gather_field("label_index", table.labels, "", object)),
        "probe": label_trials(gather_field("is_probe", (False, True), False, bool)),
        "trial_start": label_trials(_compute_trial_starts(schedule, slots, is_kept, 0)),
    }
    if not schedule.protocol.subject_labels:  # then all subjects of a group have the same phases
        first_subjects = schedule.subject_trial_counts.argmax(axis=1)
        phases = coords["phase"].values[range(len(slots)), first_subjects]
        coords["phase"] = Variable(("group", "trial"), phases)
    if isinstance(schedule.protocol, LoggedProtocol):
        for name, values in schedule.protocol.get_trial_columns().items():
            fill_value: Any = {"O": "", "i": -1, "f": np.nan}[values.dtype.kind]
            coords[name] = label_trials(np.where(is_kept, values[..., trial_indices], fill_value))
    return coords


def _compute_trial_starts(
    schedule: Schedule, slots: np.ndarray, is_kept: np.ndarray, variant_index: int
) -> np.ndarray:
    """Return (group, subject, kept trial), in time units. `is_kept` broadcasts to that shape."""
    trial_indices = np.flatnonzero((slots != DROPPED).any(axis=0))
    edges = schedule.events.compute_trial_edges(variant_index)
    starts = np.where(is_kept, edges[..., trial_indices], np.nan)
    return np.broadcast_to(starts, (len(slots), schedule.subjects, len(trial_indices)))


def _label_outputs(
    plan: Plan, outputs: Outputs, engine_settings: dict[str, Any]
) -> DatasetContents:
    batch, sweep = plan.batch, plan.sweep
    schedule, model = batch.schedule, batch.model
    outcomes = schedule.protocol.outcomes
    outcome_sizes = {OUTCOME_DIM: len(outcomes)} if len(outcomes) > 1 else {}
    run_dims = (*(sweep.axes if sweep.is_grid else ["point"]), *outcome_sizes, *RUN_DIMS)
    run_shape = (*sweep.shape, *outcome_sizes.values(), *plan.shape[1:])
    axes = {"cue": np.array(batch.stimuli, dtype=object), "element": np.arange(model.elements)}
    axes |= {f"{dim}_post": labels for dim, labels in axes.items()}
    unit_dims = list(axes)
    axes |= {dim: np.array(outcomes, dtype=object) for dim in outcome_sizes}
    axes["time"] = np.arange(batch.recording.sample_count) * batch.recording.interval

    has_slot = (batch.trial_slots != DROPPED)[:, None]
    is_kept = find_kept_trials(schedule, plan.options["keep"])
    has_surplus = plan.options["keep"] is not None and (has_slot & ~is_kept).any()
    is_kept = is_kept[..., has_slot.any(axis=(0, 1))]

    def expand_runs(values: np.ndarray, has_trials: bool) -> np.ndarray:
        """A slot can hold a trial that only other subjects of the group keep. That becomes NaN."""
        values = plan.expand_runs(values, np.nan if values.dtype.kind == "f" else 0)
        if has_trials and has_surplus:
            mask = np.broadcast_to(is_kept, (*plan.shape, batch.slot_count))
            values[~mask.reshape(len(values), -1)] = np.nan
        return values

    def label_array(values: np.ndarray, *row_dims: str, name: str | None = None) -> Variable:
        values = expand_runs(values, "trial" in row_dims)
        dims = unit_dims[: len(batch.layout.get_shape(name))] if name else []
        row_shape = values.shape[1 : 1 + len(row_dims)]
        values = values.reshape(*run_shape, *row_shape, *(len(axes[dim]) for dim in dims))
        if model.elements == 1 or name == "cs":
            values = values[(..., *(0 if "element" in dim else slice(None) for dim in dims))]
            dims = [dim for dim in dims if "element" not in dim]
        return Variable((*run_dims, *row_dims, *dims), values)

    data_vars = {name: label_array(values, "trial") for name, values in outputs.measures.items()}
    for name, values in outputs.learned.items():
        data_vars[get_variable_name(name, "end")] = label_array(values, "trial", name=name)
    for name, values in outputs.time_series.items():
        data_vars[get_variable_name(name, "time_series")] = label_array(values, "time", name=name)
    for name, values in outputs.final.items():
        data_vars[get_variable_name(name, "final")] = label_array(values, name=name)
    bin_coords: dict[str, Any] = {}
    for name, measure in batch.measures.items():
        cue_dims = ["cue"] if batch.layout.get_shape(measure.variable) else []
        values = expand_runs(outputs.custom_measures[name], has_trials=True).reshape(
            *run_shape, batch.slot_count, measure.bins or 1, -1
        )
        data_vars[name], coords = label_measure(
            name, measure, schedule.protocol, values, run_dims, cue_dims
        )
        bin_coords |= coords
    if sweep.axes:
        data_vars["diverged"] = label_array(outputs.failures[:, 0] != 0)

    coords = {k: Variable((k if sweep.is_grid else "point",), v) for k, v in sweep.axes.items()}
    coords |= bin_coords
    coords |= {name: Variable(RUN_DIMS, values) for name, values in plan.subject_params.items()}
    if (variant_count := len(schedule.events.templates)) > 1:
        starts = [
            _compute_trial_starts(schedule, batch.trial_slots, is_kept, k)
            for k in range(variant_count)
        ]
        by_point = np.array(starts)[batch.variant_indices.reshape(plan.shape[0], -1)[:, 0]]
        coords["trial_start"] = Variable((*run_dims, "trial"), by_point.reshape(*run_shape, -1))
    used_dims = {dim for variable in data_vars.values() for dim in variable.dims}
    coords |= {dim: Variable((dim,), labels) for dim, labels in axes.items() if dim in used_dims}

    initial, initial_variables = serialize_initial(plan.initial)
    varied_names = {*sweep.axes, *plan.subject_params}
    settings = {
        "params": {name: value for name, value in plan.params.items() if name not in varied_names},
        "sweep": list(sweep.axes),
        "subject_params": list(plan.subject_params),
        "seed": schedule.seed,
        "draws": hash_draws(schedule),
        "learning": batch.learning,
        "learned": list(outputs.learned),
        "initial": initial,
        **plan.options,
        **engine_settings,
    }
    data_vars |= initial_variables
    metadata = {"model": model.to_dict(), "settings": settings}
    inputs = list(dict.fromkeys([*batch.stimuli, *outcomes]))
    return build_contents(
        schedule, batch.trial_slots, data_vars, coords, metadata, outputs.spikes, inputs
    )

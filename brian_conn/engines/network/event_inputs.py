"""The signals behind event updates: their triggers, `present`, `outcome` and `since_offset`.

A column that names an event holds the step of its latest occurrence, so the event is due when that
equals `bc_step`. At the end of a step, `bc_step` and the table's row are those of the next step.
"""

from collections.abc import Collection, Iterator, Mapping
from typing import Literal

import numpy as np

from ...model.system import OUTCOME, PRESENT, SINCE_OFFSET, System
from ...protocol.event_table import NO_ONSET, RunEvents
from .signal_table import merge_tracks
from .stages import Stage

#: The groups that have a signal table.
Reader = Literal["us", "sensory"]
#: Set for each stage in turn.
TRIGGER = "bc_triggered"
_STIMULUS_COLUMNS = {"latest_onset": "integer", "offset": "integer", "is_context": "1"}
EVENT_COLUMNS: Mapping[Reader, dict[str, str]] = {
    "sensory": {**_STIMULUS_COLUMNS, "present": "1"},
    "us": {**_STIMULUS_COLUMNS, "present": "1", "trial_start": "integer", "trial_end": "integer"},
}
_LEVELS: Mapping[Reader, str] = {"us": "z", "sensory": "cs"}
_OFFSET_TRIGGERS: Mapping[Stage, str] = {
    "context_offset": "int(bc_now_offset == bc_step)*bc_now_is_context",
    "offset": "int(bc_now_offset == bc_step)*(1 - bc_now_is_context)",
}
_SINCE_OFFSET_EQUATIONS = """since_offset = (t - bc_offset)/time_unit : 1
bc_offset : second
bc_offset_step : 1"""
_SINCE_OFFSET_UPDATE = f"""bc_offset_step = {TRIGGER}*bc_step + (1 - {TRIGGER})*bc_offset_step
bc_offset = t - (bc_step - bc_offset_step)*dt"""


def needs_event_inputs(system: System) -> bool:
    return bool(system.updates) or any(map(system.reads_input, (SINCE_OFFSET, PRESENT, OUTCOME)))


def build_event_equations(system: System, reader: Reader) -> str:
    optional = {PRESENT: "present : 1", SINCE_OFFSET: _SINCE_OFFSET_EQUATIONS}
    optional = {OUTCOME: "outcome : 1"} if reader == "us" else optional
    lines = [line for variable, line in optional.items() if system.reads_input(variable)]
    return "\n".join(["", f"{TRIGGER} : 1", *lines])


def build_event_code(
    system: System, reader: Reader, stage: Stage, update_stages: Collection[Stage]
) -> Iterator[str]:
    """Yield the statements that give the inputs their values for `stage`."""
    if stage in _OFFSET_TRIGGERS:
        yield f"{TRIGGER} = {_OFFSET_TRIGGERS[stage]}"
        yield f"{_LEVELS[reader]} *= 1 - {TRIGGER}"
        if reader == "sensory" and system.reads_input(SINCE_OFFSET):
            yield _SINCE_OFFSET_UPDATE
    elif stage == "measure":
        if reader == "sensory" and system.reads_input(SINCE_OFFSET):
            yield "bc_offset = t - (bc_step - bc_offset_step)*dt"
    elif stage == "onset" and stage in update_stages:
        yield f"{TRIGGER} = int(bc_now_latest_onset == bc_step)"
    elif stage in update_stages:
        trigger = f"int(bc_now_{stage} == bc_step)" if reader == "us" else f"{TRIGGER}_of_run"
        yield f"{TRIGGER} = {trigger}"
    variable = OUTCOME if reader == "us" else PRESENT
    if stage == "trial_start" and system.reads_input(variable):
        yield f"{variable.name} = bc_now_present"


def build_stimulus_track(run: RunEvents, stimulus_index: int) -> np.ndarray:
    """Return a track with `EVENT_COLUMNS["sensory"]`."""
    pulses = run.get_pulses(stimulus_index)
    is_context, trial_indices = _is_context(run, pulses), pulses["trial_index"]
    # A context outlasts the run.
    offsets = np.column_stack([pulses["stop"], is_context])
    offsets = offsets[~is_context | (pulses["stop"] < run.edges[-1])]
    _, trial_ranks = np.unique(trial_indices, return_inverse=True)
    max_levels = np.zeros(len(pulses))
    np.maximum.at(max_levels, trial_ranks, pulses["level"])
    is_first = np.diff(trial_indices, prepend=-1) > 0
    stops = np.where(is_context, pulses["stop"], run.edges[trial_indices + 1])
    spans = [run.edges[trial_indices], max_levels[trial_ranks], stops, np.zeros(len(pulses))]
    return merge_tracks(
        _build_event_track(pulses["start"]),
        np.vstack([[0, NO_ONSET, 0], offsets[:, [0, 0, 1]]]),
        np.vstack([[0, 0], np.column_stack(spans)[is_first].reshape(-1, 2)]),
    )


def build_us_track(run: RunEvents, stimulus_index: int) -> np.ndarray:
    """Return a track with `EVENT_COLUMNS["us"]`."""
    pulses = run.pulses[~_is_context(run, run.pulses)]
    trial_ends = run.windows[:, 1].copy()
    np.maximum.at(trial_ends, pulses["trial_index"], pulses["stop"].astype(np.int64))
    trial_tracks = map(_build_event_track, (run.edges[:-1], trial_ends))
    return merge_tracks(build_stimulus_track(run, stimulus_index), *trial_tracks)


def _is_context(run: RunEvents, pulses: np.ndarray) -> np.ndarray:
    contexts = run.trials["context_index"][pulses["trial_index"]]
    return np.asarray(contexts == pulses["stimulus_index"])


def _build_event_track(steps: np.ndarray) -> np.ndarray:
    return np.column_stack([np.append(0, steps), np.append(NO_ONSET, steps)])

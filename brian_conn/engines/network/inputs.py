"""Feeds a batch's stimulus events into the US units and the sensory units."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import brian2
import numpy as np

from ...batch.batch import Batch
from ...batch.parameters import FIXED
from ...brian.internals import add_reference
from ...model.system import ONSET_INTENSITY, OUTCOME
from ...protocol.event_table import RunEvents
from . import event_inputs
from .event_inputs import EVENT_COLUMNS, TRIGGER, Reader
from .signal_table import SIGNAL_TABLE_VARIABLES, attach_signal_table, merge_tracks
from .stages import STAGE_SLOTS, Stage

#: The US unit computes these for its run, and the other groups read them from it.
_RUN_VARIABLES = {
    "bc_learning": "1",
    "bc_start": "second",
    "bc_trial": "integer",
    "bc_next_sample": "integer",
}
_RUN_EQUATIONS = "\n".join(f"{name} : {unit}" for name, unit in _RUN_VARIABLES.items())
_LINKED_VARIABLES = {"z": "1", "bc_measured": "1", "bc_step": "integer", **_RUN_VARIABLES}
_US_EQUATIONS = f"""z : 1
bc_measured : 1
{_RUN_EQUATIONS}
bc_step_count : integer (constant)
bc_stride : integer (constant)
bc_overflow_sample : integer (constant)
{SIGNAL_TABLE_VARIABLES}"""
_US_UPDATE = """bc_measured = bc_now_bc_measured
bc_learning = bc_now_bc_learning
bc_trial = bc_now_bc_trial
bc_sample = (bc_step + bc_stride)//bc_stride
bc_overflows = int(bc_step + 1 >= bc_step_count or bc_sample > bc_overflow_sample)
bc_next_sample = bc_overflows*bc_overflow_sample + (1 - bc_overflows)*bc_sample"""
_SENSORY_EQUATIONS = f"""cs : 1
since_onset = (t - bc_onset)/time_unit : 1
bc_onset : second
bc_onset_step : 1
bc_run : integer (constant)
bc_preceding : integer (constant)
element : 1 (constant)
is_us : 1 (constant)
{_RUN_EQUATIONS}
{SIGNAL_TABLE_VARIABLES}"""
_SENSORY_UPDATE = """cs = bc_now_cs
bc_is_onset = int(bc_now_onset == bc_step)
bc_onset_step = bc_is_onset*bc_step + (1 - bc_is_onset)*bc_onset_step"""
# At the end of a step, `bc_step` is the next one, so these advance the timers ahead of `t`.
_START_UPDATE = "bc_start = t - bc_step*dt"
_ONSET_UPDATE = "bc_onset = t - (bc_step - bc_onset_step)*dt"


class Inputs:
    """The signal tables of a batch. A parameter that a phase overrides is `bc_phased_<name>`."""

    def __init__(self, batch: Batch, dt: float) -> None:
        self._batch = batch
        events, parameters = batch.schedule.events, batch.parameters
        subject_rows = batch.subject_indices % events.template_indices.shape[1]
        columns = [item.column for items in parameters.overrides for item in items]
        phased = batch.varying_values[:, [column for column in columns if column != FIXED]]
        keys = np.column_stack(
            [batch.group_indices, subject_rows, batch.variant_indices, batch.outcome_indices]
        )
        _, first_runs, indices = np.unique(
            np.hstack([keys, phased]), axis=0, return_index=True, return_inverse=True
        )
        self._distinct_runs = [
            events.get_run_events(group, subject, variant, dt)
            for group, subject, variant, _ in keys[first_runs].tolist()
        ]
        self._first_runs: list[int] = first_runs.tolist()
        self._distinct_indices = indices.ravel()
        self.run_events: list[RunEvents] = [self._distinct_runs[k] for k in self._distinct_indices]
        self.step_counts = np.array([run.edges[-1] for run in self.run_events], dtype=np.int32)
        #: A finished run writes to these rows of the logs, which are never read.
        self.overflow_trial = events.template_indices.shape[2]
        self.overflow_sample = batch.recording.sample_count
        #: The number of steps between two samples.
        self.stride = max(1, round(batch.recording.interval / dt))
        self.overridden_names = list(filter(parameters.has_override, parameters.names))
        self._shared_names = [
            name for name in self.overridden_names if not batch.layout.get_shape(name)
        ]
        self._cue_names = [name for name in self.overridden_names if batch.layout.get_shape(name)]
        self._system = system = batch.model.system
        self._has_events = event_inputs.needs_event_inputs(system)
        #: Whether the timers are advanced to the end of each step before it is logged.
        self.advances_timers = self._has_events or bool(batch.measures)
        self._linked_variables = _LINKED_VARIABLES | dict.fromkeys(
            [TRIGGER] * self._has_events + [OUTCOME.name] * system.reads_input(OUTCOME), "1"
        )

    @property
    def adaptive_equations(self) -> str:
        return "\n".join(f"{name} : {u} (linked)" for name, u in self._linked_variables.items())

    def build_equations(self, reader: Reader) -> str:
        equations = _US_EQUATIONS if reader == "us" else _SENSORY_EQUATIONS
        if reader == "sensory" and self._system.reads_input(ONSET_INTENSITY):
            equations += "onset_intensity : 1"
        if self._has_events:
            equations += event_inputs.build_event_equations(self._system, reader)
        return equations

    def build_code(
        self, reader: Reader, stage: Stage, update_stages: Collection[Stage]
    ) -> list[str]:
        """Return the statements that run between the previous stage and `stage`."""
        is_us, lines = reader == "us", []
        if stage == next(iter(STAGE_SLOTS)):
            copies = [f"{name} = {name}_of_run" for name in _RUN_VARIABLES]
            lines = [_US_UPDATE, _START_UPDATE] if is_us else copies
            lines += map(_build_override_code, self._shared_names if is_us else self._cue_names)
            lines += [_ONSET_UPDATE] * (self._has_events and not is_us)
        elif stage == "onset":
            lines = ["z = bc_now_z"] if is_us else [_SENSORY_UPDATE, _ONSET_UPDATE]
            if not is_us and self._system.reads_input(ONSET_INTENSITY):
                # cs is constant from an onset to its offset.
                lines.append("onset_intensity = cs + int(cs == 0)*onset_intensity")
        elif stage == "measure" and self.advances_timers:
            lines = [_START_UPDATE] + [_ONSET_UPDATE] * (not is_us)
        if self._has_events:
            lines += event_inputs.build_event_code(self._system, reader, stage, update_stages)
        return lines

    def link_groups(self, us_unit: Any, adaptive: Any, sensory: Any) -> None:
        for name in self._linked_variables:
            setattr(adaptive, name, brian2.linked_var(us_unit, name))
        for name in (*self._shared_names, *(f"bc_phased_{name}" for name in self._shared_names)):
            add_reference(us_unit, name, adaptive, name, index="_idx")
        unit_count = self._batch.layout.unit_count
        sensory.bc_run = np.arange(self._batch.run_count, dtype=np.int32).repeat(unit_count)
        for name in (*_RUN_VARIABLES, *[TRIGGER] * self._has_events):
            add_reference(sensory, f"{name}_of_run", us_unit, name, index="bc_run")

    def attach_us_table(self, us_unit: Any, code: str, order: int) -> Any:
        """Return the table, which the caller must add to the network."""
        us_unit.bc_step_count = self.step_counts
        us_unit.bc_stride, us_unit.bc_overflow_sample = self.stride, self.overflow_sample
        columns = {"z": "1", "bc_measured": "1", "bc_learning": "1", "bc_trial": "integer"}
        columns |= _list_override_columns(self._shared_names)
        runs = zip(self._distinct_runs, self._first_runs, strict=True)
        tracks = [self._build_us_track(*run) for run in runs]
        columns |= EVENT_COLUMNS["us"] if self._has_events else {}
        return attach_signal_table(us_unit, columns, tracks, self._distinct_indices, code, order)

    def attach_cue_table(self, sensory: Any, code: str, order: int) -> Any:
        """Return the table, which the caller must add to the network."""
        batch = self._batch
        columns = {"cs": "1", "onset": "integer"} | _list_override_columns(self._cue_names)
        columns |= EVENT_COLUMNS["sensory"] if self._has_events else {}
        runs = zip(self._distinct_runs, self._first_runs, strict=True)
        tracks = [track for run in runs for track in self._build_cue_tracks(*run)]
        stimulus_indices = np.arange(batch.layout.unit_count) // batch.model.elements
        track_indices = self._distinct_indices[:, None] * len(batch.stimuli) + stimulus_indices
        return attach_signal_table(sensory, columns, tracks, track_indices.ravel(), code, order)

    def _build_us_track(self, run: RunEvents, run_index: int) -> np.ndarray:
        """The last row, from the end of the run on, has no trial."""
        outcome = self._batch.outcome_indices[run_index]
        us_index = self._batch.schedule.events.outcome_indices[outcome]
        steps = np.union1d(np.append(run.edges, run.windows), run.get_level_changes(us_index).times)
        trial_indices = run.get_trial_indices(steps[:-1])
        trials, (starts, stops) = run.trials[trial_indices], run.windows[trial_indices].T
        columns = [
            run.get_levels(us_index, steps),
            np.append((starts <= steps[:-1]) & (steps[:-1] < stops), False),
            (np.append(trials["is_probe"], 0) == 0) & self._batch.learning,
            np.append(trial_indices, self.overflow_trial),
            self._get_overrides(
                np.append(trials["parameter_set_index"], 0), self._shared_names, run_index
            ),
        ]
        track = np.column_stack([steps, *columns])
        if self._has_events:
            return merge_tracks(track, event_inputs.build_us_track(run, us_index))
        return track

    def _build_cue_tracks(self, run: RunEvents, run_index: int) -> Iterator[np.ndarray]:
        """Yield a track for each stimulus, with rows only where its level or overrides change."""
        batch, overrides = self._batch, self._batch.parameters.overrides
        set_indices = np.concatenate([[0], run.trials["parameter_set_index"], [0]])
        # For each stimulus: the parameter set that applies from a step on.
        switches: list[dict[int, int]] = [{0: 0} for _ in batch.stimuli]
        for trial_index in np.flatnonzero(np.diff(set_indices)):
            previous, current = set_indices[trial_index : trial_index + 2]
            for override in (*overrides[previous], *overrides[current]):
                for index in range(override.first_stimulus, override.end_stimulus):
                    switches[index][run.edges[trial_index]] = current
        for index, name in enumerate(batch.stimuli):
            stimulus_index = batch.schedule.events.get_stimulus_index(name)
            changes = run.get_level_changes(stimulus_index)
            track = np.column_stack(changes)
            if self._cue_names:
                switch_steps, switch_sets = np.transpose(list(switches[index].items()))
                steps = np.union1d(changes.times, switch_steps)
                signals = track[changes.times.searchsorted(steps, side="right") - 1, 1:]
                active_sets = switch_sets[switch_steps.searchsorted(steps, side="right") - 1]
                values = self._get_overrides(active_sets, self._cue_names, run_index, index)
                track = np.column_stack([steps, signals, values])
            if self._has_events:
                track = merge_tracks(track, event_inputs.build_stimulus_track(run, stimulus_index))
            yield track

    def _get_overrides(
        self, set_indices: np.ndarray, names: Sequence[str], run_index: int, stimulus_index: int = 0
    ) -> np.ndarray:
        """A row for each of `set_indices`. Each name has two columns: is it set, and its value."""
        distinct_sets, row_indices = np.unique(set_indices, return_inverse=True)
        batch = self._batch
        outcome, varying = batch.outcome_indices[run_index], batch.varying_values[run_index]
        rows = np.zeros((len(distinct_sets), len(names), 2))
        for row, set_index in zip(rows, distinct_sets.tolist(), strict=True):
            for cells, name in zip(row, names, strict=True):
                if item := batch.parameters.find_override(name, stimulus_index, outcome, set_index):
                    cells[:] = 1, item.value if item.column == FIXED else varying[item.column]
        return rows.reshape(len(rows), -1)[row_indices]


def _list_override_columns(names: Sequence[str]) -> dict[str, str]:
    return {f"{column}_{name}": "1" for name in names for column in ("is_set", "value")}


def _build_override_code(name: str) -> str:
    is_set = f"bc_now_is_set_{name}"
    return f"bc_phased_{name} = {is_set}*bc_now_value_{name} + (1 - {is_set})*{name}"

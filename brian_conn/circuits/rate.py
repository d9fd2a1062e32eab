"""`Circuit`: a model under a protocol, for the user's own Brian2 network."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import compress, pairwise
from typing import Any

import numpy as np
import pandas as pd

from .. import validation
from ..batch.failures import report_failures
from ..batch.parameters import get_stimulus_index
from ..batch.plan import build_plan, convert_clock_time, convert_step
from ..brian.internals import force_float64
from ..brian.merged_code import merge_code_objects
from ..engines.network.engine import NetworkEngine
from ..engines.network.network import BatchNetwork
from ..engines.network.spike_input import SpikeRateInput, find_event_dependency, reads_onset_time
from ..engines.network.time_step import find_exact_step, require_stable
from ..errors import InputError
from ..model.loading import ModelLike
from ..protocol.loading import ProtocolLike
from ..protocol.subjects import get_subject_index
from ..result.builder import build_result
from ..result.result import Result
from ..stimuli.arguments import locate_subject


class Circuit(BatchNetwork):
    """A model as Brian2 groups and synapses, which run a protocol from their first step on.

    Add it to a `Network`, or use a plain `run()`, on any target or device.

    Parameters
    ----------
    model : Model, str or path
        A model, a bundled name or a file.
    protocol : Protocol, str or path
        A protocol, a bundled name or a file.
    dt : float or Quantity, optional
        The step of the circuit's clock. By default the constructor runs the experiment
        privately, and refines the step until the measured error is under 1e-3.
    name : str
        The Brian2 name, and the prefix of its parts' names.
    **options
        `params`, `subjects`, `seed`, `subject_params`, `sweep`, `initial`, `learning`, `keep`,
        `record`, `record_dt` and `measures`, as in `simulate`.

    Attributes
    ----------
    sensory : NeuronGroup
        A unit for each outcome, group, subject, cue and element, in that order; see `index`.
    adaptive, us_unit : NeuronGroup
        A unit for each outcome, group and subject. `us_unit` holds ``z``.
    synapses : Synapses
        From each sensory unit to its adaptive unit, numbered as the sensory units are.
    lateral : Synapses or None
        Between the sensory units of different cues, if the model has a `lateral` section.
    cues : tuple of str
        The stimuli that have sensory units, in the order of those units.
    """

    def __init__(
        self,
        model: ModelLike,
        protocol: ProtocolLike,
        *,
        dt: Any = None,
        name: str = "circuit*",
        **options: Any,
    ) -> None:
        plan = build_plan(model, protocol, **options)
        engine = NetworkEngine(convert_step(dt, plan))
        if dt is None:
            engine = engine.calibrate_step(plan.batch)
        self._engine, batch = engine.prepare_batch(plan.batch)
        self._plan = replace(plan, batch=batch)
        self.model, self.protocol, self.cues = batch.model, batch.schedule.protocol, batch.stimuli
        assert self._engine.dt
        super().__init__(batch, self._engine.dt, name)
        merge_code_objects(self)
        #: For each stimulus, a mask of the runs in which `drive` has replaced it.
        self._driven_runs: dict[str, np.ndarray] = {}

    def index(
        self,
        cue: str | None = None,
        group: str | None = None,
        subject: int | str | None = None,
        element: int = 0,
        point: int = 0,
        outcome: str | None = None,
    ) -> int:
        """Return the index of a unit in the circuit's groups.

        Parameters
        ----------
        cue : str, optional
            Selects a sensory unit and its synapse. Without it, the adaptive unit is selected.
        group : str, optional
            Required if the protocol has several groups.
        subject : int or str, optional
            The subject's label, or else its index in its group; by default the first.
        element, point : int
            The indices of the cue's element and the sweep point.
        outcome : str, optional
            The outcome whose units are selected; the first by default.

        Returns
        -------
        int
            An index into `sensory` and `synapses`, or into `adaptive` and `us_unit`.
        """
        position = locate_subject(self._batch.schedule, group, subject)
        outcomes = self.protocol.outcomes
        outcome = outcomes[0] if outcome is None else validation.validate_text(outcome, "outcome")
        for name, value, count in (
            ("element", element, self.model.elements),
            ("point", point, self._plan.sweep.point_count),
        ):
            if value not in range(count):
                raise InputError(f"{name} must be from 0 to {count - 1}, but got {value!r}.")
        block_index = point * len(outcomes) + get_stimulus_index(outcome, outcomes, "outcome")
        run_index = int(self._plan.run_indices[block_index, *position])
        if cue is None:
            return run_index
        cue_index = run_index * len(self.cues) + get_stimulus_index(cue, self.cues)
        return cue_index * self.model.elements + element

    @force_float64
    def drive(
        self,
        stimulus: str,
        source: Any,
        rate: Any,
        *,
        tau: Any = 1.0,
        group: str | None = None,
        subject: int | str | None = None,
    ) -> Any:
        """Replace a cue or an outcome with the firing rate of a population.

        Call it before the run. The protocol still sets the trials, the windows and the probes.

        Parameters
        ----------
        stimulus : str
            The name of a cue or of an outcome.
        source : NeuronGroup, PoissonGroup, SpikeGeneratorGroup or a slice of one
            It must be in the network too.
        rate : Quantity
            The mean rate of its neurons that corresponds to a level of 1.
        tau : float or Quantity
            The time constant with which the spikes are smoothed; a number is in time units.
        group : str, optional
            The group that receives the input; all by default.
        subject : int, optional
            The subject that receives the input; all by default.

        Returns
        -------
        NeuronGroup
            One unit, whose ``level`` is the circuit's input.
        """
        batch, names = self._batch, list(dict.fromkeys([*self.cues, *self.protocol.outcomes]))
        stimulus = names[get_stimulus_index(validation.validate_text(stimulus, "stimulus"), names)]
        if stimulus in self.cues and reads_onset_time(self.model.system):
            raise InputError(
                f"Model {self.model.name!r} times {stimulus!r} from its onset, "
                "which a firing rate does not have."
            )
        schedule = batch.schedule
        is_selected = np.ones(batch.run_count, dtype=bool)
        if group is not None:
            is_selected &= batch.group_indices == locate_subject(schedule, group, subject)[0]
        if subject is not None and schedule.subject_labels:
            is_selected &= batch.subject_indices == get_subject_index(
                subject, schedule.subject_labels
            )
        elif subject is not None:
            is_selected &= (
                batch.subject_indices == locate_subject(schedule, schedule.groups[0], subject)[1]
            )
        is_driven = self._driven_runs.get(stimulus, np.zeros_like(is_selected))
        if (is_driven & is_selected).any():
            raise InputError(f"Another population already drives {stimulus!r} in these runs.")

        runs, targets = np.flatnonzero(is_selected), {}
        self._require_same_trials(source, runs)
        if stimulus in self.protocol.outcomes:
            has_outcome = batch.outcome_indices[runs] == self.protocol.outcomes.index(stimulus)
            targets["z"] = self.us_unit, runs[has_outcome]
        if stimulus in self.cues:
            units = np.arange(len(self.sensory)).reshape(batch.run_count, len(self.cues), -1)
            targets["cs"] = self.sensory, units[runs, self.cues.index(stimulus)].ravel()
        tau_steps = convert_clock_time(tau, "tau", self.protocol) / self._dt
        self._require_drivable(stimulus, targets, tau_steps)
        name, rate = (
            f"{self.name}_input_{len(self.contained_objects)}",
            validation.convert_to_hertz(rate),
        )
        spike_input = SpikeRateInput(source, targets, rate, tau_steps, self.clock, name)
        self.add_parts(*spike_input.parts)
        self._driven_runs[stimulus] = is_driven | is_selected
        return spike_input.reader

    def _require_drivable(self, stimulus: str, levels: Iterable[str], tau_steps: float) -> None:
        for level_name in levels:
            if dependency := find_event_dependency(self.model.system, level_name):
                raise InputError(
                    f"Model {self.model.name!r} reads {stimulus!r} through {dependency}, which "
                    "follows the protocol's events. A firing rate has none, so it cannot drive it."
                )
        if self._engine.automatic_dt and tau_steps < 1 and find_exact_step(self._batch):
            raise InputError(
                f"The default dt of model {self.model.name!r} is {self._dt:g} time units, which is "
                f"longer than tau. Pass Circuit a dt below {tau_steps * self._dt:g}."
            )

    def _require_same_trials(self, source: Any, runs: np.ndarray) -> None:
        """`Stimuli` of this protocol that contain `source` must have the trials of `runs`."""
        stimuli = getattr(getattr(source, "source", source), "group", None)
        stimuli = getattr(stimuli, "stimuli", stimuli)  # an ART1Circuit passes its input on
        if stimuli is None or not hasattr(stimuli, "schedule"):
            return
        iti = self.protocol.settings["iti"]
        if stimuli.protocol.with_default_iti(iti) != self.protocol:
            return
        batch, schedule = self._batch, self._batch.schedule
        group_index = schedule.groups.index(stimuli.group_name)
        actual = list(stimuli.schedule.iterate_trials(group_index, stimuli.subject_index))
        for run in runs:
            key = batch.group_indices[run], batch.subject_indices[run], batch.variant_indices[run]
            if (expected := list(schedule.iterate_trials(*key))) == actual:
                continue
            itis_differ = any(a[0].iti != b[0].iti for a, b in zip(expected, actual, strict=False))
            if itis_differ and stimuli.protocol != self.protocol:
                raise InputError(
                    f"These Stimuli have iti={stimuli.protocol.settings['iti']}, but the "
                    f"circuit of model {self.model.name!r} has iti={iti}. "
                    "Give the protocol an iti, or use Stimuli(circuit.protocol)."
                )
            raise InputError(
                "These Stimuli have other trials than the circuit. Give both the same seed, "
                "and drive only the group and subject of the Stimuli."
            )

    @property
    def phases(self) -> pd.DataFrame:
        """Each subject's phases, with `start` and `stop` as times from the circuit's first step."""
        batch, rows = self._batch, []
        steps: list[tuple[int, int]] = []
        groups, phases = batch.schedule.groups, batch.schedule.events.phases
        runs = zip(batch.group_indices, batch.subject_indices, self._inputs.run_events, strict=True)
        for group_index, subject, events in compress(runs, batch.outcome_indices == 0):
            phase_indices = events.trials["phase_index"]
            bounds = np.flatnonzero(np.diff(phase_indices, prepend=-1, append=-1))
            label = batch.schedule.get_subject_label(subject)
            rows += [(groups[group_index], label, phases[k]) for k in phase_indices[bounds[:-1]]]
            steps += pairwise(events.edges[bounds])
        table = pd.DataFrame(rows, columns=["group", "subject", "phase"])
        for name, column in zip(("start", "stop"), np.transpose(steps), strict=True):
            times = dict(enumerate(column * self.clock.dt))
            table[name] = pd.Series(times, dtype=object)  # keeps the units
        return table

    def result(self) -> Result:
        """Collect the results, once the circuit has run for its `duration`.

        Returns
        -------
        Result
            The same tables and dataset as `simulate` returns.
        """
        outputs = self.read_outputs()
        require_stable(self._batch, self._dt, outputs)
        report_failures(self._plan, outputs)
        driven = {"driven": list(self._driven_runs)} if self._driven_runs else {}
        return build_result(self._plan, outputs, **self._engine.get_settings(), **driven)

    def __repr__(self) -> str:
        return (
            f"Circuit({self.model.name!r}, {self.protocol.name!r}, "
            f"duration={self.duration}, dt={self.clock.dt})"
        )

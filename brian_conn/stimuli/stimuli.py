"""`Stimuli`: a protocol as Brian2 groups, to drive any network."""

from typing import Any

import brian2
import numpy as np

from .. import limits, validation
from ..batch.parameters import get_stimulus_index
from ..batch.plan import convert_clock_time
from ..brian.internals import StatefulContainer, add_reference, declare_unique, force_float64
from ..engines.network.signal_table import (
    SIGNAL_TABLE_VARIABLES,
    attach_signal_table,
    require_finished,
)
from ..engines.network.time_step import check_step_fits
from ..errors import InputError
from ..protocol.loading import ProtocolLike, load_protocol
from ..protocol.schedule import draw_schedule
from .arguments import locate_subject
from .monitor_activity import MonitorActivityLog
from .randomness import DRAW_UNIFORM, RANDOM_DTYPES, RANDOM_VARIABLES, seed_neurons
from .update_scheduler import SparseUpdateScheduler

_READER_MODEL = f"""
bc_stimulus : integer (constant)
bc_zero : integer (constant)
bc_start : second
{SIGNAL_TABLE_VARIABLES}
"""
# A neuron fires when its cumulative hazard crosses an exponentially distributed threshold. This
# Poisson process needs one random number per spike instead of one per step.
_POISSON_MODEL = f"""
stimulus : integer (constant)
probe : 1
bc_cumulative_hazard = bc_offset + bc_hazard*t : 1
bc_offset : 1
bc_hazard : Hz
bc_threshold : 1
{RANDOM_VARIABLES}
"""
_THRESHOLD = "bc_cumulative_hazard > bc_threshold"
_RESET = f"{DRAW_UNIFORM}\nbc_threshold = bc_cumulative_hazard - log(bc_uniform)"
_DEFAULT_RATE = 100 * brian2.Hz


class Stimuli(StatefulContainer):
    """One subject's stimuli as Brian2 groups. The protocol starts at their first step.

    Add it to a `Network`, or use a plain `run()`, on the runtime or C++ standalone device.

    Parameters
    ----------
    protocol : Protocol, str or path
        A protocol, the name of a bundled one, or a file.
    group : str, optional
        Required if the protocol has several groups.
    subject : int or str, optional
        The subject's label, or else its index in its group; by default the first.
    seed : int, optional
        For the trial order, the ITIs and the spikes. `simulate` gives this subject the same
        trials under the same seed.
    neurons : int
        Poisson neurons for each stimulus. With 0, `spikes` is None and costs nothing.
    rate : Quantity
        Their rate at a level of 1.
    dt : float or Quantity, optional
        The step of a separate clock. By default the stimuli run on Brian2's default clock.
    name : str
        The Brian2 name, and the prefix of the names of the contained objects.

    Attributes
    ----------
    names : tuple of str
        The cues in alphabetical order, and then the outcomes.
    levels : NeuronGroup
        A unit for each of `names`, with the variables ``level`` and ``probe``.
    spikes : NeuronGroup
        `neurons` neurons for each of `names` in turn, with ``stimulus`` (its `index`) and
        ``probe``. `population` gives those of one stimulus.
    probe : NeuronGroup
        One unit, whose ``probe`` is 1 from a probe trial's start to the end of its ITI.
    """

    @force_float64
    def __init__(
        self,
        protocol: ProtocolLike,
        group: str | None = None,
        subject: int | str | None = None,
        seed: int | None = None,
        *,
        neurons: int = 1,
        rate: Any = _DEFAULT_RATE,
        dt: Any = None,
        name: str = "stimuli*",
    ) -> None:
        self.protocol = protocol = load_protocol(protocol)
        count = None
        if not protocol.subject_labels:
            count = validation.validate_integer(0 if subject is None else subject, "subject", 0) + 1
        self.schedule = draw_schedule(protocol, count, seed)
        group_index, self.subject_index = locate_subject(self.schedule, group, subject)
        self.subject = self.schedule.get_subject_label(self.subject_index)
        # Brian2 reserves the attribute `group` for an object's owner.
        self.group_name = list(protocol.groups)[group_index]
        self.names = (*protocol.cues, *protocol.outcomes)
        self.neurons = validation.validate_integer(neurons, "neurons", minimum=0)
        neuron_count = self.neurons * len(self.names)
        limits.require_at_most(limits.MAX_POISSON_NEURONS, neuron_count, "Poisson neurons")
        self.seed = self.schedule.seed

        name, clock = self.find_free_name(name), brian2.defaultclock
        if dt is not None:
            step = convert_clock_time(dt, "dt", protocol)
            clock = brian2.Clock(step * protocol.time_unit, name=f"{name}_clock")
        hertz = validation.convert_to_hertz(rate) * bool(self.neurons)
        self._step_seconds = float(clock.dt)
        #: In time units.
        self.step = self._step_seconds / protocol.seconds_per_unit
        check_step_fits(self.schedule, self.step)
        run = group_index, self.subject_index
        self.run_events = self.schedule.events.get_run_events(*run, dt=self.step)
        tables = [self._build_table(index, hertz) for index in range(len(self.names))]

        super().__init__(clock=clock, name=name)
        self.probe = self.add_group("probe", 1, "probe : 1")
        self.levels = self.add_group("levels", len(self.names), "level : 1\nprobe : 1")
        self.spikes = None
        self._populations: dict[int, Any] = {}
        if self.neurons:
            self.spikes = self._create_poisson_neurons(np.random.default_rng([self.seed, *run, 0]))
        self._reader = self._create_table_reader(tables)
        runners = [self._reader.contained_objects[-1]]
        change_steps = np.unique(np.concatenate(tables)[:, 0]).astype(int).tolist()
        self._scheduler = SparseUpdateScheduler(self._reader, runners[0], change_steps)
        if self.spikes is not None:
            runners += [self.spikes.thresholder["spike"], self.spikes.resetter["spike"]]
        for part in self.contained_objects:  # groups and empty state updaters only cost a call
            part.active = False
        for runner in runners:
            runner.active = True
        self.monitor_activity = MonitorActivityLog()

    @property
    def duration(self) -> Any:
        """The duration of the experiment."""
        return int(self.run_events.edges[-1]) * self._step_seconds * brian2.second

    def index(self, stimulus: str) -> int:
        """Return the index of a stimulus.

        Parameters
        ----------
        stimulus : str
            A cue or an outcome.

        Returns
        -------
        int
            Its index in `names` and `levels`.
        """
        return get_stimulus_index(validation.validate_text(stimulus, "stimulus"), self.names)

    def population(self, stimulus: str) -> Any:
        """Return the neurons that fire for a stimulus.

        Parameters
        ----------
        stimulus : str
            A cue or an outcome.

        Returns
        -------
        Subgroup
            A slice of `spikes`.
        """
        if self.spikes is None:
            raise InputError("These stimuli were created with neurons=0, so they have no spikes.")
        index = self.index(stimulus)
        if index not in self._populations:
            bounds = index * self.neurons, (index + 1) * self.neurons
            name = f"{self.name}_spikes_{index}"
            self._populations[index] = brian2.Subgroup(self.spikes, *bounds, name)
        return self._populations[index]

    def get_start_time(self) -> float:
        """Return the start of the experiment, which must have finished.

        Returns
        -------
        float
            Seconds on Brian2's clock.
        """
        require_finished(self._reader, int(self.run_events.edges[-1]), "stimuli")
        return float(self._reader.bc_start_[:][0])

    def before_run(self, run_namespace: Any) -> None:
        if float(self.clock.dt) != self._step_seconds:
            raise InputError(
                f"The stimuli were created with dt={self._step_seconds * brian2.second}, but their "
                f"clock now has dt={self.clock.dt}. Set defaultclock.dt before creating them."
            )
        super().before_run(run_namespace)
        self._scheduler.before_run()
        self.monitor_activity.before_run(self)

    def after_run(self) -> None:
        super().after_run()
        self.monitor_activity.after_run(self)

    def get_stored_state(self) -> Any:
        return self.monitor_activity.get_state()

    def set_stored_state(self, state: Any) -> None:
        self.monitor_activity.set_state(state)

    def _build_table(self, stimulus_index: int, hertz: float) -> np.ndarray:
        events = self.run_events
        steps = np.union1d(events.edges, events.get_level_changes(stimulus_index).times)
        levels = events.get_levels(stimulus_index, steps)
        probability = levels * hertz * self._step_seconds
        if probability.max() >= 1:
            raise InputError(
                f"The neurons of {self.names[stimulus_index]!r} would fire at "
                f"{levels.max() * hertz:g} Hz, which is at least one spike in each step of "
                f"{self._step_seconds * brian2.second}. Lower rate or dt."
            )
        is_probe = np.append(events.trials["is_probe"], 0)[events.get_trial_indices(steps)]
        hazard = -np.log1p(-probability)
        # At the end of step n, the cumulative hazard is offset + hazard*n.
        offset = np.append(0, np.cumsum(hazard[:-1] * np.diff(steps))) - hazard * (steps - 1)
        return np.column_stack([steps, levels, is_probe, hazard, offset])

    def _create_table_reader(self, tables: list[np.ndarray]) -> Any:
        """A separate group reads the table, because Brian2 cannot slice a group that does."""
        stimulus = np.arange(len(tables), dtype=np.int32).repeat(max(self.neurons, 1))
        reader = self.add_group("protocol", len(stimulus), _READER_MODEL)
        reader.bc_stimulus = stimulus
        code = ["bc_start = t - bc_step*dt"]
        targets = [
            (self.levels, "level", "bc_stimulus", "bc_now_level"),
            (self.levels, "probe", "bc_stimulus", "bc_now_probe"),
            (self.probe, "probe", "bc_zero", "bc_now_probe"),
        ]
        if self.spikes is not None:
            targets += [
                (self.spikes, "probe", "_idx", "bc_now_probe"),
                (self.spikes, "bc_hazard", "_idx", "bc_now_hazard/dt"),
                (self.spikes, "bc_offset", "_idx", "bc_now_offset - bc_now_hazard*bc_start/dt"),
            ]
        for k, (group, name, index, value) in enumerate(targets):
            add_reference(reader, f"bc_target_{k}", group, name, index)
            code.append(f"bc_target_{k} = {value}")
        for index in ("bc_stimulus", "bc_zero"):
            declare_unique(reader, index)  # repeated indices all write the same value
        columns = dict.fromkeys(("level", "probe", "hazard", "offset"), "1")
        self.add_parts(
            attach_signal_table(reader, columns, tables, stimulus, "\n".join(code), order=-3)
        )
        return reader

    def _create_poisson_neurons(self, generator: np.random.Generator) -> Any:
        size = self.neurons * len(self.names)
        spikes = self.add_group(
            "spikes", size, _POISSON_MODEL, threshold=_THRESHOLD, reset=_RESET, dtype=RANDOM_DTYPES
        )
        spikes.stimulus = np.arange(len(self.names), dtype=np.int32).repeat(self.neurons)
        spikes.bc_threshold = generator.exponential(size=len(spikes))
        seed_neurons(spikes, generator)
        return spikes

    def __repr__(self) -> str:
        return (
            f"Stimuli({self.protocol.name!r}, group={self.group_name!r}, subject={self.subject!r}, "
            f"seed={self.seed}, duration={self.duration})"
        )

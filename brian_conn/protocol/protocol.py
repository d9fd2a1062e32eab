"""`Protocol`: the design of an experiment."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy, deepcopy
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import brian2
import numpy as np

from .. import limits
from ..errors import InputError, make_unknown_name_error, prefix_errors, warn
from ..validation import (
    validate_bool,
    validate_integer,
    validate_label,
    validate_mapping,
    validate_text,
)
from . import display
from .ambiguity import check_design, is_marked_nonreinforced
from .components import Phase, Trial, convert_to_phase
from .cue_patterns import check_cue_keys
from .design_table import convert_to_table, parse_design_table
from .durations import Seconds, parse_duration, serialize_duration
from .outcomes import parse_outcomes, resolve_outcomes
from .phase_resolution import resolve_phase
from .settings import DEFAULTS, TIMING, UNRESERVED_SETTINGS, validate_settings
from .subjects import SubjectLabel
from .timing import TimedPhase

if TYPE_CHECKING:
    from matplotlib.axes import Axes

UNNAMED = "protocol"
_DEFAULT_TIME_UNIT = Seconds(0.01)
#: A protocol that sets one of these fixes the timing within its trials.
_TRIAL_TIMING = frozenset({"cs_duration", "us_duration", "us_delay", "window"})
_OPTIONS = ("groups", "name", "description", "us", "time_unit", "subjects", "seed", "claim")


class Protocol:
    """An immutable experimental design: groups, each with a sequence of phases of trials.

    Parameters
    ----------
    groups : dict or DataFrame
        ``{group: {phase: trials}}``. A group's phases may be a plain list, and a list or a string
        alone is one group. Trials are notation such as ``"10AB+/10B-"``, a list of `Trial`, or a
        `Phase`. A DataFrame or a dict of columns with a ``Group`` column is a design table.
    name : str
        The name in figure titles and tables.
    description : str
        A free-text summary.
    us : str or list of str
        The name of the outcome, or of several. Each has its own adaptive unit and synapses, and
        ``+`` is the first.
    time_unit : Quantity, optional
        The length of one time unit on Brian2's clock, 10 ms by default. It is required if any
        duration has units.
    subjects, seed : int, optional
        The defaults for the arguments of `simulate`.
    claim : dict, optional
        The inequality between responses that `score_phenomena` tests.
    literal : bool
        Accept notation that is otherwise rejected as ambiguous, such as ``10CS+``: each letter and
        each name in parentheses is a cue.
    default_iti : float
        The ITI if ``iti`` is not set. A simulation replaces it with the model's.
    default_timing : dict, optional
        Values for the timing settings that are not set. `score_phenomena` replaces them with each
        model's ``timing``.
    **settings
        ``cs_duration`` (20), ``us_duration`` (as the CS), ``gap`` (0), ``iti`` (the model's),
        ``us_intensity`` (1), ``context``, ``configural`` and ``window``. A pair for
        ``cs_duration``, ``gap`` or ``iti`` is a uniform range. ``p_us`` (1) is the probability that
        a trial's US is delivered, and ``shuffle`` permutes all trials of a phase. ``intensity``
        maps cues to levels, and ``features`` maps each cue to ``{unit: level}``. With
        ``us_delay``, the US of ``A+`` starts that long after the offset of A.

    Examples
    --------
    >>> Protocol({"Blocking": ["10A+", "10AB+", "#B"]}, iti=40).cues
    ('A', 'B')
    """

    #: The labels of the subjects of `from_events` or `from_trials`, if the table names them.
    subject_labels: tuple[SubjectLabel, ...] | None = None

    def __init__(
        self,
        /,
        groups: Any,
        *,
        name: str = UNNAMED,
        description: str = "",
        us: str | Sequence[str] = "US",
        time_unit: Any = None,
        subjects: int | None = None,
        seed: int | None = None,
        claim: Mapping[str, Any] | None = None,
        literal: bool = False,
        default_iti: float = DEFAULTS["iti"],
        default_timing: Mapping[str, Any] | None = None,
        **settings: Any,
    ) -> None:
        for key in settings.keys() - DEFAULTS.keys():
            raise make_unknown_name_error("setting", key, [*DEFAULTS, *_OPTIONS, "literal"])
        if table := convert_to_table(groups):
            columns = parse_design_table(table, us)
            groups = columns.pop("groups")
            arguments = {"time_unit": time_unit, "subjects": subjects, "seed": seed, **settings}
            arguments["us"] = None if parse_outcomes(us) == ("US",) else us
            for key in (key for key in columns if arguments.get(key) is not None):
                raise InputError(f"{key} is both an argument and a column of the design table.")
            us, time_unit = columns.pop("us", us), columns.pop("time_unit", time_unit)
            subjects, seed = columns.pop("subjects", subjects), columns.pop("seed", seed)
            settings |= columns
        self.literal = validate_bool(literal, "literal")
        self.name = validate_label(name, "The name of a protocol")
        self.description = " ".join(validate_text(description, "description").split())
        self.subjects = None if subjects is None else validate_integer(subjects, "subjects", 1)
        self.seed = None if seed is None else validate_integer(seed, "seed", minimum=0)
        self.claim = None if claim is None else deepcopy(validate_mapping(claim, "claim"))
        self.explicit_time_unit = parse_time_unit(time_unit)
        explicit_settings = validate_settings(settings)
        self._explicit_names = frozenset(explicit_settings)
        self._default_timing = _validate_timing({} if default_timing is None else default_timing)
        self.has_iti = "iti" in explicit_settings or "iti" in self._default_timing
        defaults = {**DEFAULTS, **validate_settings({"iti": default_iti}), **self._default_timing}
        self._settings = {**defaults, **explicit_settings}
        self._groups = _parse_groups(groups)
        phases = [phase.trials for group in self._groups.values() for phase in group.values()]
        #: The names of the outcomes.
        self.outcomes = resolve_outcomes(us, (text for text in phases if isinstance(text, str)))
        #: The name of the first outcome, which ``+`` denotes.
        self.us = self.outcomes[0]
        self._timed = self.resolve_timing({})

        trials = [t for group in self._timed.values() for p in group.values() for t in p.trials]
        names = {pulse.name for t in trials for pulse in t.pulses} | {t.context for t in trials}
        #: The names of all cues, contexts and configural cues included, in alphabetical order.
        self.cues = tuple(sorted(names - {*self.outcomes, ""}))
        limits.require_at_most(limits.MAX_CUES, len(self.cues), "cues")
        check_cue_keys(
            [self._settings, *(p.settings for g in self._groups.values() for p in g.values())],
            {cue for g in self._timed.values() for p in g.values() for cue in p.presented_cues},
            self.outcomes,
        )
        if not self.literal:
            has_outcome = not names.isdisjoint(self.outcomes)
            check_design(self._groups, self.outcomes, has_outcome)
            if not has_outcome and not is_marked_nonreinforced(self._groups, self.outcomes):
                warn(
                    f"No trial of this protocol has the outcome. Write it as + or ({self.us}). If "
                    "none is intended, end each trial with '-', or pass literal=True."
                )
        self._frozen = True

    @property
    def groups(self) -> Mapping[str, Mapping[str, Phase]]:
        """The `Phase` objects, by group name and phase name."""
        return MappingProxyType({k: MappingProxyType(v) for k, v in self._groups.items()})

    @property
    def phases(self) -> tuple[str, ...]:
        """The names of the phases of all groups."""
        return merge_phase_orders(self._groups.values())

    @property
    def has_subject(self) -> np.ndarray:
        """(group, subject or 1): whether each group has each of `subject_labels`."""
        return np.ones((len(self._groups), 1), dtype=bool)

    @property
    def settings(self) -> Mapping[str, Any]:
        """The protocol-wide settings, including defaults."""
        return MappingProxyType(self._settings)

    @property
    def time_unit(self) -> Any:
        """The length of one time unit, as a Brian2 quantity."""
        return self.seconds_per_unit * brian2.second

    @property
    def seconds_per_unit(self) -> float:
        """The length of one time unit in seconds."""
        return (self.explicit_time_unit or _DEFAULT_TIME_UNIT).value

    def resolve_timing(self, changes: Mapping[str, Any]) -> Mapping[str, Mapping[str, TimedPhase]]:
        """Build the trial templates of every phase.

        Parameters
        ----------
        changes : dict
            Settings that replace the protocol's.

        Returns
        -------
        dict
            The resolved phases, by group name and phase name.
        """
        if not changes and hasattr(self, "_timed"):
            return self._timed
        shared, time_unit = (
            {**self._settings, **validate_settings(changes)},
            self.explicit_time_unit,
        )
        timed: dict[str, dict[str, TimedPhase]] = {group: {} for group in self._groups}
        for group, phases in self._groups.items():
            for name, phase in phases.items():
                with prefix_errors(f"Group {group!r}, phase {name!r}"):
                    timed[group][name] = resolve_phase(
                        name, phase, shared, self.outcomes, time_unit
                    )
            trial_count = sum(phase.trial_count for phase in timed[group].values())
            if not trial_count:
                raise InputError(f"Group {group!r} has no trials.")
            limits.require_at_most(limits.MAX_TRIALS_PER_GROUP, trial_count, f"trials in {group!r}")
        return timed

    def with_default_iti(self, iti: float | None) -> Protocol:
        """Set the ITI of the trials that have none.

        Parameters
        ----------
        iti : float or None
            The ITI in time units; None selects 20.

        Returns
        -------
        Protocol
            A copy, or this protocol if nothing changes.
        """
        iti = DEFAULTS["iti"] if iti is None else iti
        if self.has_iti or iti == self._settings["iti"]:
            return self
        resolved = copy(self)  # `replace` would repeat the constructor's warnings
        timed = self.resolve_timing({"iti": iti})
        vars(resolved).update(_settings={**self._settings, "iti": iti}, _timed=timed)
        return resolved

    def with_model_timing(self, timing: Mapping[str, float]) -> Protocol:
        """Take the timing settings that this protocol does not set from a model.

        A protocol that sets ``cs_duration``, ``us_duration``, ``us_delay`` or ``window`` takes only
        ``gap`` and ``iti``.

        Parameters
        ----------
        timing : dict
            A model's ``timing``.

        Returns
        -------
        Protocol
            A copy, or this protocol if nothing changes.
        """
        fixed = self._explicit_names
        if not fixed.isdisjoint(_TRIAL_TIMING):
            fixed |= _TRIAL_TIMING
        changes = {name: value for name, value in timing.items() if name not in fixed}
        if changes.items() <= self._settings.items():
            return self
        return self.replace(**changes)

    def replace(self, /, **changes: Any) -> Protocol:
        """Copy the protocol with some arguments changed.

        Parameters
        ----------
        **changes
            Any arguments of `Protocol`.

        Returns
        -------
        Protocol
            The validated copy.
        """
        unset = set(TIMING) - self._explicit_names
        arguments = {key: value for key, value in self.to_dict().items() if key not in unset}
        timing = {name: serialize_duration(value) for name, value in self._default_timing.items()}
        return Protocol.from_dict({**arguments, "default_timing": timing, **changes})

    def to_dict(self) -> dict[str, Any]:
        """Serialize the protocol.

        Returns
        -------
        dict
            Built-in types only, in the form of a protocol file.
        """
        renamed = {} if self.has_iti else {"iti": "default_iti"}
        return {renamed.get(key, key): value for key, value in self._to_resolved_dict().items()}

    def _to_resolved_dict(self) -> dict[str, Any]:
        data = {
            **{k: getattr(self, k) for k in ("name", "description", "us", "subjects", "seed")},
            **({"us": list(self.outcomes)} if len(self.outcomes) > 1 else {}),
            "claim": deepcopy(self.claim),
            "literal": self.literal or None,
            "time_unit": serialize_duration(self.explicit_time_unit),
            **{name: serialize_duration(value) for name, value in self._settings.items()},
            "groups": {
                group: {name: phase.serialize() for name, phase in phases.items()}
                for group, phases in self._groups.items()
            },
        }
        return {key: value for key, value in data.items() if value is not None}

    @staticmethod
    def from_dict(data: Mapping[str, Any]) -> Protocol:
        """Deserialize a protocol.

        Parameters
        ----------
        data : dict
            The output of `to_dict`, or the content of a protocol file.

        Returns
        -------
        Protocol
            The validated protocol.
        """
        if "log" in data:
            from .logs.base_protocol import LoggedProtocol

            return LoggedProtocol.restore(data)
        if "groups" not in data:
            raise InputError("A protocol needs its groups, each under a heading [groups.NAME].")
        return Protocol(**data)

    @staticmethod
    def from_events(
        events: Any,
        stimuli: Mapping[str, str | None] | None = None,
        *,
        time_unit: Any,
        max_gap: Any = None,
        session_gap: Any = None,
        run_gap: Any = None,
        onset_unit: str | None = None,
        **options: Any,
    ) -> Protocol:
        """Build a protocol in which each subject has the trials and the timing of an event log.

        Parameters
        ----------
        events : DataFrame, path, glob or list of paths
            A table with ``onset`` and ``duration`` in seconds and ``trial_type``, or a source for
            `read_events`. Optional columns: ``subject``, ``group``, ``session``, ``task``,
            ``run``, ``phase``, ``trial``, ``intensity`` and ``probe``.
        stimuli : dict, optional
            For each ``trial_type``, one period of the notation, such as ``"A"``, ``"AB+"`` or
            ``"+"``, or None to ignore its rows. By default each type is a stimulus of that name,
            and ``us`` names the outcomes.
        time_unit : Quantity or str
            The length of one time unit, such as ``"0.2 s"``.
        max_gap : time, optional
            The longest interval from a cue's offset to a US of the same trial; by default that
            cue's duration.
        session_gap, run_gap : time, optional
            The interval from the last offset of a run to time 0 of the next, in another session
            or in the same one. `run_gap` defaults to `session_gap`, and that to ``iti``.
        onset_unit : {"s", "ms"}, optional
            The unit of ``onset``. By default seconds, with an error if they look like milliseconds.
        **options
            Arguments of `Protocol`. ``cs_duration`` and ``us_duration`` replace a duration that is
            0 or missing, and ``iti`` follows a subject's last trial.

        Returns
        -------
        Protocol
            A protocol whose results have the subjects' labels and each trial's ``onset``.

        Examples
        --------
        >>> events = {"onset": [0, 3, 40], "duration": [4, 1, 4], "trial_type": ["A", "US", "B"]}
        >>> Protocol.from_events(events, time_unit="0.2 s").cues
        ('A', 'B')
        """
        from .logs.event_protocol import EventProtocol

        gaps = {"max_gap": max_gap, "session_gap": session_gap, "run_gap": run_gap}
        log = EventProtocol.read_log(events, stimuli)
        return EventProtocol(log, time_unit=time_unit, onset_unit=onset_unit, **gaps, **options)

    @staticmethod
    def from_trials(
        trials: Any, stimuli: Mapping[str, str | None] | None = None, **options: Any
    ) -> Protocol:
        """Build a protocol in which each subject has the trials of a table without times.

        Parameters
        ----------
        trials : DataFrame or path
            A row for each trial, with its ``type`` in the notation, such as ``AB+``. Optional
            columns: ``subject``, ``group``, ``session``, ``task``, ``run``, ``phase``, ``trial``
            (the order; by default that of the rows), ``iti`` (in time units) and ``intensity``.
        stimuli : dict, optional
            The notation for each ``type`` that the table has, or None to ignore its rows.
        **options
            Arguments of `Protocol`, whose settings give the timing. ``session_gap`` and
            ``run_gap`` replace the ITI between two runs, as in `from_events`.

        Returns
        -------
        Protocol
            A protocol whose results have the subjects' labels.

        Examples
        --------
        >>> trials = {"subject": ["s1", "s1", "s2"], "type": ["A+", "B-", "B-"]}
        >>> Protocol.from_trials(trials, us_duration=5).subject_labels
        ('s1', 's2')
        """
        from .logs.trial_protocol import TrialProtocol

        return TrialProtocol(TrialProtocol.read_log(trials, stimuli), **options)

    def plot(
        self,
        *,
        trials: int | tuple[int, int] | range | None = None,
        group: str | Sequence[str] | None = None,
        subject: int | str | None = None,
        seed: int | None = None,
        ax: "Axes | None" = None,  # noqa: UP037 (`inspect.signature` evaluates annotations)
    ) -> "Axes":  # noqa: UP037
        """Plot a timeline, with a row of bars for each stimulus of each group.

        A bar's height is its intensity, and a probe's bars are unfilled. With at most eight
        trials, another row shows the response window.

        Parameters
        ----------
        trials : int or (int, int), optional
            One trial, or the first and the last, counted from 1. By default all.
        group : str or list of str, optional
            The groups to plot; by default the first eight.
        subject : int or str, optional
            The subject's label, or else its index; by default each group's first.
        seed : int, optional
            Selects the random orders and ITIs that `simulate` draws from this seed.
        ax : Axes, optional
            The axes to draw on; by default a new figure's.

        Returns
        -------
        Axes
            The axes with the timeline.
        """
        from ..plots.timeline import plot_timeline

        return plot_timeline(self, trials=trials, group=group, subject=subject, seed=seed, ax=ax)

    def __setattr__(self, name: str, value: Any) -> None:
        if hasattr(self, "_frozen"):
            raise AttributeError(f"A Protocol is frozen; use replace({name}=...).")
        super().__setattr__(name, value)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Protocol)
            and self._to_resolved_dict() == other._to_resolved_dict()
            and [(k, *v) for k, v in self._groups.items()]
            == [(k, *v) for k, v in other._groups.items()]
        )

    def __hash__(self) -> int:
        return hash((self.name, self.cues))

    def __repr__(self) -> str:
        return display.format_text_table(*self._format_table())

    def _repr_html_(self) -> str:
        return display.format_html_table(*self._format_table())

    def _format_table(self) -> tuple[list[list[str]], str]:
        rows = [["Group", *self.phases]]
        for group, phases in self._groups.items():
            timed = self._timed[group]
            cells = {k: display.format_phase(v, timed[k], self.outcomes) for k, v in phases.items()}
            rows.append([group, *(cells.get(name, "") for name in rows[0][1:])])
        options = {
            "time_unit": self.explicit_time_unit,
            "subjects": self.subjects,
            "seed": self.seed,
        }
        renamed = {} if self.outcomes == ("US",) else {"us": self._to_resolved_dict()["us"]}
        caption = display.format_caption({**self._settings, **options, **renamed})
        return rows, caption if self.has_iti else f"{caption} (the model sets the default iti)"


def merge_phase_orders[Name](groups: Iterable[Iterable[Name]]) -> tuple[Name, ...]:
    """Merge the groups' phase names into an order consistent with each, if there is one."""
    names: list[Name] = []
    for group in groups:
        # A new phase goes directly before the next phase of its group that is already listed.
        preceding: dict[Name, list[Name]] = {name: [] for name in names}
        pending: list[Name] = []
        for name in group:
            if name in preceding:
                preceding[name], pending = pending, []
            else:
                pending.append(name)
        names = [item for name in names for item in (*preceding[name], name)] + pending
    return tuple(names)


def parse_time_unit(value: Any) -> Seconds | None:
    if value is None:
        return None
    unit = parse_duration(value, "time_unit", positive=True)
    if not isinstance(unit, Seconds):
        raise InputError(f'time_unit must be a time, such as 10*ms or "10 ms", but got {value!r}.')
    return unit


def _validate_timing(timing: Any) -> dict[str, Any]:
    timing = validate_mapping(timing, "default_timing")
    with prefix_errors("default_timing"):
        for name in timing.keys() - set(TIMING):
            raise make_unknown_name_error("timing setting", name, TIMING)
        return validate_settings(timing)


def _reject_setting_name(name: str, value: Any) -> None:
    """Below a group's TOML header, ``time_unit = "10 ms"`` would be ten trials of m and s."""
    is_setting_value = isinstance(value, int | float) or (
        isinstance(value, Mapping) and "trials" not in value
    )
    if name in UNRESERVED_SETTINGS and not is_setting_value:
        return
    if name in DEFAULTS or name in _OPTIONS:
        alternative = ", or in one phase" if name in DEFAULTS else ""
        raise InputError(f"This is a setting: put it before the groups{alternative}.")


def _parse_groups(groups: Any) -> dict[str, dict[str, Phase]]:
    named_groups = groups if isinstance(groups, Mapping) else {"Group 1": groups}
    if not named_groups:
        raise InputError("A protocol needs at least one group.")
    design: dict[str, dict[str, Phase]] = {}
    for group, phases in named_groups.items():
        design[validate_label(group, "The name of a group")] = {}
        if not isinstance(phases, Mapping | list | tuple):
            with prefix_errors(f"Group {group!r}"):
                _reject_setting_name(group, phases)
            phases = {"Phase 1": phases}
        if not isinstance(phases, Mapping):
            is_one_phase = any(isinstance(item, Trial) for item in phases)
            phases = {
                f"Phase {k}": p for k, p in enumerate([phases] if is_one_phase else phases, 1)
            }
        for name, phase in phases.items():
            with prefix_errors(f"Group {group!r}, phase {name!r}"):
                _reject_setting_name(name, phase)
                design[group][validate_label(name, "The name of a phase")] = convert_to_phase(phase)
    return design

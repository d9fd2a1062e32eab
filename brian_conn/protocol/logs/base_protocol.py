"""`LoggedProtocol`: the base of the protocols in which a table gives each subject's trials."""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from ... import limits
from ...errors import InputError
from ..ambiguity import AmbiguousDesignError, check_design
from ..components import Phase
from ..durations import convert_to_time_units, is_sequence, serialize_duration
from ..event_table import NO_TRIAL, EventTable
from ..notation import Term, parse_notation
from ..outcomes import parse_outcomes
from ..protocol import Protocol
from ..settings import DEFAULTS, JITTERED
from ..subjects import convert_to_coordinate
from ..timing import TimedPhase

if TYPE_CHECKING:
    from .log import Log

#: The intervals between the runs of different sessions, and of one session.
RUN_GAP_NAMES = ("session_gap", "run_gap")


class LoggedProtocol(Protocol):
    """Its `groups` are an outline, with each distinct type once in each phase that has it.

    The outline is an ordinary protocol, which validates the names and the settings.
    """

    #: The settings that the subclass supports.
    setting_names: ClassVar[tuple[str, ...]]
    log: Log
    outline: Protocol
    _options: Mapping[str, Any]
    #: For each trial in the order of `_arrange_trials`, its index in (group, subject, trial).
    _positions: np.ndarray
    _first_rows: np.ndarray
    #: The index of each subject's last trial.
    _last_trials: np.ndarray
    _shape: tuple[int, int, int]

    @staticmethod
    def restore(data: Mapping[str, Any]) -> Protocol:
        """Invert `to_dict`."""
        from .event_protocol import EventProtocol
        from .log import Log
        from .trial_protocol import TrialProtocol

        log = Log.deserialize(data["log"])
        options = {key: value for key, value in data.items() if key not in ("log", "groups")}
        return (EventProtocol if "onset" in log.columns else TrialProtocol)(log, **options)

    @property
    def has_subject(self) -> np.ndarray:
        return np.asarray(self._scatter_trials(np.ones(1, dtype=bool), False)[..., 0])

    def build_event_table(
        self, variants: Sequence[Mapping[str, Any]], subjects: int, seed: int
    ) -> EventTable:
        """Return the trials under each variant of the settings."""
        raise NotImplementedError

    def get_trial_rows(self) -> np.ndarray:
        """Return each trial's first row of `log` as (group, subject or 1, trial), or `NO_TRIAL`."""
        return self._scatter_trials(self._first_rows)

    def get_trial_columns(self) -> dict[str, np.ndarray]:
        """Return the coordinates that a result adds, as (group, subject or 1, trial)."""
        columns = {}
        for name, labels in self.log.get_run_labels().items():
            codes: np.ndarray = self.log.columns[name][self._first_rows]
            values = convert_to_coordinate(labels)[codes]
            columns[name] = self._scatter_trials(values, "" if values.dtype == object else NO_TRIAL)
        return columns

    def resolve_timing(self, changes: Mapping[str, Any]) -> Mapping[str, Mapping[str, TimedPhase]]:
        raise InputError(
            f"This needs a protocol in which a group's subjects have the same trials, but "
            f"{self.name!r} takes each subject's trials from a table."
        )

    def with_default_iti(self, iti: float | None) -> Protocol:
        if (outline := self.outline.with_default_iti(iti)) is self.outline:
            return self
        resolved = copy(self)
        vars(resolved).update(vars(outline), outline=outline)
        return resolved

    def replace(self, /, **changes: Any) -> Protocol:
        if "groups" in changes:
            raise InputError("The groups of this protocol come from its table. Change the table.")
        options = {k: v for k, v in self.to_dict().items() if k not in ("log", "groups")}
        return type(self)(self.log, **options | changes)

    def __init__(self, log: Log, /, **options: Any) -> None:
        """Subclasses set the attributes through `vars`, because a protocol is frozen."""
        for name in options.keys() & DEFAULTS.keys() - set(self.setting_names):
            if options[name] not in (None, DEFAULTS[name]):
                raise InputError(
                    f"{name} does not apply to a protocol from this table. Its settings are "
                    f"{', '.join(self.setting_names)}."
                )
        for name in (name for name in JITTERED if is_sequence(options.get(name))):
            raise InputError(f"{name} must be one time for a protocol from a table, not a range.")
        if "subject" in log.labels and options.get("subjects") is not None:
            raise InputError("subjects cannot be set, because the table has a column 'subject'.")
        vars(self).update(log=log, subject_labels=log.labels.get("subject"), _options={})

    def _set_outline(
        self,
        rows: np.ndarray,
        phases: np.ndarray,
        entries: Sequence[Any],
        options: Mapping[str, Any],
    ) -> None:
        """`rows` are in temporal order, with their `phases`. `entries` has one for each type."""
        log = self.log
        group_labels, phase_labels = log.get_labels("group"), log.get_labels("phase")
        shape = len(group_labels), len(phase_labels), len(entries)
        keys = np.ravel_multi_index(
            (log.get_codes("group")[rows], phases, log.columns["type"][rows]), shape
        )
        distinct, first_indices = np.unique(keys, return_index=True)
        outline: dict[str, dict[str, dict[Any, None]]] = {name: {} for name in group_labels}
        for group, phase, index in zip(
            *np.unravel_index(distinct[first_indices.argsort()], shape), strict=True
        ):
            outline[group_labels[group]].setdefault(phase_labels[phase], {})[entries[index]] = None
        join = "/".join if isinstance(entries[0], str) else list
        groups = {g: {p: Phase(join(items)) for p, items in v.items()} for g, v in outline.items()}
        try:
            protocol = Protocol(groups, **options)
        except AmbiguousDesignError as error:
            raise self._locate_ambiguity(
                error, entries, parse_outcomes(options.get("us", "US"))
            ) from None
        vars(self).update(vars(protocol), outline=protocol)

    def _locate_ambiguity(
        self, error: InputError, entries: Sequence[Any], us: tuple[str, ...]
    ) -> InputError:
        for index, entry in enumerate(entries):
            try:
                check_design(
                    {"": {"": Phase(entry if isinstance(entry, str) else [entry])}}, us, True
                )
            except AmbiguousDesignError as own_error:
                message = str(own_error).removeprefix("Group '', phase '': ")
                return self.log.make_row_error(self.log.find_first_row(index), message)
        return error

    def _arrange_trials(self, first_rows: np.ndarray) -> None:
        """Set the trials' positions, from a row of each in order of group, subject and time."""
        log = self.log
        counts = len(log.get_labels("group")), len(log.get_labels("subject"))
        row_sequences = log.number_subjects()
        sequences = row_sequences[first_rows]
        starts = np.flatnonzero(np.diff(sequences, prepend=-1))
        lengths = np.diff(starts, append=len(sequences))
        is_empty = np.zeros(counts[0] * counts[1], dtype=bool)
        is_empty[row_sequences], is_empty[sequences[starts]] = True, False
        log.require_rows(~is_empty[row_sequences], "no row of this subject presents a stimulus.")
        shape = (*counts, int(lengths.max()))
        limits.require_at_most(limits.MAX_TRIALS_PER_GROUP, shape[2], "trials of one subject")
        limits.require_at_most(
            limits.MAX_SCHEDULED_TRIALS,
            shape[0] * shape[1] * shape[2],
            "groups times subjects times trials of the longest subject",
        )
        positions = sequences * shape[2] + np.arange(len(sequences)) - starts.repeat(lengths)
        vars(self).update(_positions=positions, _first_rows=first_rows, _shape=shape)
        vars(self).update(_last_trials=starts + lengths - 1)

    def _find_run_gaps(self, runs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the trials after which a subject has another run, and each gap or NaN if unset.

        `runs` has the run of each row of the log.
        """
        gaps = {k: self._convert_option(self._options, k) for k in RUN_GAP_NAMES}
        session_gap = np.nan if gaps["session_gap"] is None else gaps["session_gap"]
        run_gap = session_gap if gaps["run_gap"] is None else gaps["run_gap"]
        rows, sessions = self._first_rows, self.log.get_codes("session")
        ends = np.setdiff1d(np.flatnonzero(np.diff(runs[rows])), self._last_trials)
        ordered_sessions: np.ndarray = sessions[rows]
        is_same_session = ordered_sessions.take(ends) == ordered_sessions.take(ends + 1)
        return ends, np.where(is_same_session, run_gap, session_gap)

    def _convert_option(self, options: Mapping[str, Any], name: str) -> float | None:
        return None if options[name] is None else self._convert_time(options[name], name)

    def _convert_time(self, value: Any, name: str) -> float:
        return convert_to_time_units(value, self.explicit_time_unit, name)

    def _scatter_trials(self, values: np.ndarray, fill_value: Any = NO_TRIAL) -> np.ndarray:
        """Convert a value for each trial to (group, subject or 1, trial)."""
        result = np.full(self._shape, fill_value, dtype=values.dtype)
        result.reshape(-1)[self._positions] = values
        return result

    def _to_resolved_dict(self) -> dict[str, Any]:
        options = {k: serialize_duration(v) for k, v in self._options.items() if v is not None}
        return {**super()._to_resolved_dict(), **options, "log": self.log.serialize()}

    def _format_table(self) -> tuple[list[list[str]], str]:
        table = self.build_event_table([{}], 1, 0)
        phases, labels = (table.gather_field(name, -1) for name in ("phase_index", "label_index"))
        rows = [["Group", "Subjects", *self.phases]]
        for group, name in enumerate(self.groups):
            subject_count = int((phases[group, :, 0] >= 0).sum())
            cells = {}
            for index, phase in enumerate(table.phases):
                counts = np.bincount(labels[group][phases[group] == index]) / subject_count
                cells[phase] = "/".join(
                    f"{counts[k]:.4g}{table.labels[k]}" for k in counts.nonzero()[0]
                )
            rows.append(
                [name, str(subject_count), *(cells.get(phase, "") for phase in self.phases)]
            )
        return rows, f"Mean counts for each subject. {self._format_caption()}"

    def _format_caption(self) -> str:
        return self.outline._format_table()[1]


def parse_terms(log: Log, notations: Sequence[str], us: tuple[str, ...]) -> list[Term]:
    """Parse the notation of each type, which must be that of one trial."""
    terms = []
    for index, text in enumerate(notations):
        try:
            notation = parse_notation(text, us)
            if len(notation.terms) != 1 or notation.shuffled or notation.terms[0].has_count:
                raise InputError(
                    "It must be one trial, such as 'AB+', without a count, '/' or '!'."
                )
        except InputError as error:
            row = log.find_first_row(index)
            subject = (
                repr(text)
                if text == log.get_type(row)
                else f"stimuli[{log.get_type(row)!r}], {text!r},"
            )
            raise log.make_row_error(row, f"{subject} is not valid notation. {error}") from None
        terms.append(notation.terms[0])
    return terms

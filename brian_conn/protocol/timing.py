"""Resolution of a phase and its settings to trial templates."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

from ..errors import InputError, prefix_errors
from .components import Trial, check_time_order, merge_repeats
from .durations import Seconds, convert_to_time_units, round_time
from .notation import Term, check_cue_name, parse_notation
from .quantities import ParameterValue

Interval = tuple[float, float]
#: A phase's `params`. Only a model can convert those with units.
ParameterSet = tuple[tuple[str, ParameterValue], ...]


class Pulse(NamedTuple):
    start: float
    stop: float
    name: str
    intensity: float = 1.0


@dataclass(frozen=True)
class TrialTemplate:
    """One distinct trial, in time units from its start. Its ITI begins at `length`."""

    phase: str
    label: str
    pulses: tuple[Pulse, ...]
    length: float
    iti: Interval
    window: Interval
    probe: bool
    context: str
    params: ParameterSet


@dataclass(frozen=True)
class TimedPhase:
    """`block_count` blocks. A block has `(index into trials, count)` in order, unless shuffled."""

    trials: tuple[TrialTemplate, ...]
    block: tuple[tuple[int, int], ...]
    block_count: int
    shuffled: bool
    #: With probability 1 - `p_us`, template k is replaced by template `omission_indices[k]`.
    p_us: float = 1.0
    omission_indices: tuple[int, ...] = ()
    #: Empty without jitter. Else `trials` has the shortest timing, and this has the templates with
    #: each setting of `JITTERED` at its longest.
    longest_trials: tuple[tuple[TrialTemplate, ...], ...] = ()
    #: The cues as written, before `features` replaces them.
    presented_cues: frozenset[str] = field(default=frozenset(), compare=False)

    @property
    def has_random_types(self) -> bool:
        return self.shuffled or bool(self.omission_indices)

    @property
    def trial_count(self) -> int:
        return self.block_count * sum(count for _, count in self.block)


class PhaseResolver:
    """Builds the trial templates of one phase from its settings."""

    def __init__(
        self,
        name: str,
        settings: Mapping[str, Any],
        params: Mapping[str, ParameterValue],
        outcomes: tuple[str, ...],
        time_unit: Seconds | None,
    ) -> None:
        self._name, self._settings, self._time_unit = name, settings, time_unit
        self._outcomes = outcomes
        self._params = tuple(params.items())
        self._cs_duration = convert_to_time_units(settings["cs_duration"], time_unit, "cs_duration")
        self._us_duration = convert_to_time_units(
            settings["us_duration"] or self._cs_duration, time_unit, "us_duration"
        )
        self._gap = convert_to_time_units(settings["gap"], time_unit, "gap")
        delay = settings["us_delay"]
        self._us_delay = (
            None if delay is None else convert_to_time_units(delay, time_unit, "us_delay")
        )
        if settings["context"]:
            with prefix_errors("context"):
                check_cue_name(settings["context"], outcomes)

    def resolve_trials(self, trials: str | Sequence[Trial]) -> TimedPhase:
        if isinstance(trials, str):
            notation = parse_notation(trials, self._outcomes)
            block_count = math.gcd(*(term.count for term in notation.terms))
            terms = {term.label: term for term in notation.terms}
            indices = {label: k for k, label in enumerate(terms)}
            block = tuple(
                (indices[term.label], term.count // block_count) for term in notation.terms
            )
            templates = tuple(map(self._resolve_term, terms.values()))
            return TimedPhase(
                templates, block, block_count, notation.shuffled and len(templates) > 1
            )
        trials = merge_repeats(trials)  # as they are stored, so that the indices survive saving
        trial_indices = {trial: k for k, trial in enumerate(dict.fromkeys(trials))}
        block = tuple((trial_indices[trial], trial.count) for trial in trials)
        return TimedPhase(
            tuple(map(self._resolve_explicit_trial, trial_indices)), block, 1, shuffled=False
        )

    def _resolve_term(self, term: Term) -> TrialTemplate:
        cs, us, delay = self._cs_duration, self._us_duration, self._us_delay
        paired_length = max(cs, us) if delay is None else cs + delay + us
        windows: list[Interval] = []
        pulses, start, stop = [], 0.0, 0.0
        for period in term.periods:
            is_us_only = period.us and not period.cues
            stop = round_time(start + (us if is_us_only else paired_length if period.us else cs))
            pulses += [Pulse(start, round_time(start + cs), cue) for cue in period.cues]
            us_start = max(start, round_time(stop - us))
            pulses += [Pulse(us_start, stop, name, period.us) for name in period.outcomes]
            if period.cues and delay is not None:
                windows.append((start, round_time(start + cs)))
            elif period.cues or not windows:
                windows.append(
                    (start, round_time(stop - us) if us < cs and not is_us_only else stop)
                )
            start = round_time(stop + self._gap)
        if any(pulse.stop <= pulse.start for pulse in pulses):
            raise InputError(
                f"A stimulus of {term.label!r} is too brief: its duration rounds to 0."
            )
        return self._build_template(
            Trial((), probe=term.probe), term.label, pulses, stop, windows[-1]
        )

    def _resolve_explicit_trial(self, trial: Trial) -> TrialTemplate:
        pulses = []
        for stimulus in trial.stimuli:
            with prefix_errors(f"Stimulus {stimulus.name!r}"):
                if stimulus.name not in self._outcomes:
                    check_cue_name(stimulus.name, self._outcomes)
                start, stop = self._convert_interval(
                    (stimulus.start, stimulus.stop), "start or stop"
                )
                check_time_order(start, stop)
            pulses.append(Pulse(start, stop, stimulus.name, stimulus.intensity))
        for first, second in pairwise(sorted(pulses, key=lambda p: (p.name, p.start))):
            if first.name == second.name and second.start < first.stop:
                raise InputError(f"{first.name!r} overlaps itself at {second.start:g}.")
        length = max((pulse.stop for pulse in pulses), default=self._cs_duration)
        window: Interval | None = None
        for start, stop, *_ in sorted(p for p in pulses if p.name not in self._outcomes):
            overlaps = window and start < window[1]
            window = (window[0], max(stop, window[1])) if window and overlaps else (start, stop)
        label = trial.label or self._format_label(pulses, trial.probe)
        return self._build_template(trial, label, pulses, length, window or (0.0, length))

    def _format_label(self, pulses: Sequence[Pulse], probe: bool) -> str:
        names = dict.fromkeys(p.name for p in sorted(pulses) if p.name not in self._outcomes)
        cues = "".join(name if len(name) == 1 else f"({name})" for name in names)
        outcomes = [name for name in self._outcomes if any(p.name == name for p in pulses)]
        sign = "".join(f"({name})" for name in outcomes) or ("" if probe and cues else "-")
        sign = "+" if outcomes == [self._outcomes[0]] else sign
        return "#" * probe + cues + sign

    def _build_template(
        self, trial: Trial, label: str, pulses: list[Pulse], length: float, default_window: Interval
    ) -> TrialTemplate:
        settings, context = self._settings, self._settings["context"]
        iti = self._convert_interval(settings["iti"] if trial.iti is None else trial.iti, "iti")
        if iti[0] > iti[1]:
            raise InputError(f"iti must be (shortest, longest), but got {iti}.")
        window = self._convert_interval(
            trial.window or settings["window"] or default_window, "window"
        )
        if not window[0] < window[1] <= round_time(length + iti[0]):
            raise InputError(
                f"The window {window} must start before it stops and lie within trial {label!r}, "
                f"which lasts {length + iti[0]:g} with its ITI."
            )
        if any(pulse.name == context for pulse in pulses):
            raise InputError(f"The context {context!r} is also a cue of {label!r}.")
        cues = [pulse for pulse in pulses if pulse.name not in self._outcomes]
        outcomes = [
            pulse._replace(intensity=pulse.intensity * settings["us_intensity"])
            for pulse in pulses
            if pulse.name in self._outcomes
        ]
        all_pulses = (
            *cues,
            *(_build_configural_pulses(cues) if settings["configural"] else ()),
            *outcomes,
        )
        return TrialTemplate(
            self._name, label, all_pulses, length, iti, window, trial.probe, context, self._params
        )

    def _convert_interval(self, value: Any, name: str) -> Interval:
        start, stop = value if isinstance(value, tuple) else (value, value)
        unit = self._time_unit
        return convert_to_time_units(start, unit, name), convert_to_time_units(stop, unit, name)


def scan_pulses(
    pulses: Sequence[Pulse], extra_edges: Sequence[float] = ()
) -> Iterator[tuple[float, list[Pulse]]]:
    """Yield each edge in ascending order, with the pulses that are active until the next."""
    pulses_by_start: dict[float, list[Pulse]] = {}
    for pulse in pulses:
        pulses_by_start.setdefault(pulse.start, []).append(pulse)
    active: list[Pulse] = []
    for edge in sorted({*extra_edges, *pulses_by_start, *(pulse.stop for pulse in pulses)}):
        active = [pulse for pulse in (*active, *pulses_by_start.get(edge, ())) if edge < pulse.stop]
        yield edge, active


def _build_configural_pulses(cues: Sequence[Pulse]) -> list[Pulse]:
    """Return a configural cue, such as ``A&B``, for each segment with several active cues."""
    for cue in cues:
        if "&" in cue.name:
            raise InputError(f"{cue.name!r} would be read as a configural cue; remove the '&'.")
    compounds = []
    for (start, active), (stop, _) in pairwise(scan_pulses(cues)):
        names = sorted(cue.name for cue in active)
        if len(names) > 1:
            compounds.append(Pulse(start, stop, "&".join(names)))
    return compounds

"""Resolution of a phase under all of its settings, the random ones included."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..errors import InputError
from .components import Phase
from .cue_patterns import apply_cue_patterns
from .durations import Seconds, convert_to_time_units
from .randomization import add_omissions, shuffle_fully
from .settings import JITTERED, merge_settings
from .timing import Interval, PhaseResolver, TimedPhase


def resolve_phase(
    name: str,
    phase: Phase,
    shared: Mapping[str, Any],
    outcomes: tuple[str, ...],
    time_unit: Seconds | None,
) -> TimedPhase:
    """`shared` has the protocol's settings."""
    settings = merge_settings(shared, phase.settings)
    ranges = _convert_ranges(settings, time_unit)
    settings |= {key: shortest for key, (shortest, _) in ranges.items()}

    def resolve_with(changes: Mapping[str, float]) -> TimedPhase:
        resolver = PhaseResolver(name, settings | dict(changes), phase.params, outcomes, time_unit)
        timed = resolver.resolve_trials(phase.trials)
        names = frozenset(pulse.name for template in timed.trials for pulse in template.pulses)
        timed = replace(timed, presented_cues=names.difference(outcomes))
        timed = apply_cue_patterns(timed, settings, outcomes)
        if settings["p_us"] not in (None, 1):
            labels = set() if isinstance(phase.trials, str) else {t.label for t in phase.trials}
            timed = add_omissions(timed, settings["p_us"], outcomes, labels)
        return shuffle_fully(timed) if settings["shuffle"] else timed

    timed = resolve_with({})
    longest = tuple(
        resolve_with({key: ranges[key][1]}).trials if key in ranges else timed.trials
        for key in JITTERED
    )
    if all(trials == timed.trials for trials in longest):
        return timed
    if "cs_duration" in ranges and settings["us_duration"]:
        us_duration = convert_to_time_units(settings["us_duration"], time_unit, "us_duration")
        if ranges["cs_duration"][0] <= us_duration < ranges["cs_duration"][1]:
            raise InputError(
                f"us_duration={us_duration:g} lies in the range of cs_duration, "
                f"{ranges['cs_duration']}, so the response window would hold the US on some trials "
                "only. It must be less than the shortest cs_duration, or at least the longest."
            )
    return replace(timed, longest_trials=longest)


def _convert_ranges(settings: Mapping[str, Any], time_unit: Seconds | None) -> dict[str, Interval]:
    ranges = {}
    for key in (key for key in JITTERED if isinstance(settings[key], tuple)):
        shortest, longest = (convert_to_time_units(end, time_unit, key) for end in settings[key])
        if shortest > longest:
            raise InputError(f"{key} must be (shortest, longest), but got {shortest, longest}.")
        ranges[key] = shortest, longest
    return ranges

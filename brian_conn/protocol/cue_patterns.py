"""The settings `intensity` and `features`, which map a presented cue to levels of sensory units."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

from ..errors import InputError, make_unknown_name_error, prefix_errors
from .notation import check_cue_name
from .settings import CUE_SETTINGS
from .timing import Pulse, TimedPhase, TrialTemplate, scan_pulses


def apply_cue_patterns(
    phase: TimedPhase, settings: Mapping[str, Any], outcomes: tuple[str, ...]
) -> TimedPhase:
    """Scale each cue, or each of several outcomes, by its intensity, and apply `features`."""
    intensities, features = (settings[name] or {} for name in CUE_SETTINGS)
    if not intensities and not features:
        return phase
    context = settings["context"]
    for name in CUE_SETTINGS:
        if context in (settings[name] or ()):
            raise InputError(f"{name} cannot apply to the context {context!r}, whose level is 1.")
        for outcome in filter((settings[name] or {}).__contains__, outcomes):
            if name != "intensity" or len(outcomes) == 1:
                raise InputError(f"{name} applies to cues; for {outcome!r}, use us_intensity.")

    def convert_template(template: TrialTemplate) -> TrialTemplate:
        absent = {pulse.name for pulse in template.pulses if intensities.get(pulse.name) == 0}
        pulses_by_unit: dict[str, list[Pulse]] = {}
        for start, stop, cue, level in template.pulses:
            is_absent = settings["configural"] and not absent.isdisjoint(cue.split("&"))
            level *= 0.0 if is_absent else intensities.get(cue, 1.0)
            for unit, weight in features.get(cue, {cue: 1.0}).items():
                if cue in features and unit not in pulses_by_unit:
                    _check_feature_name(unit, context, outcomes)
                pulses_by_unit.setdefault(unit, []).append(Pulse(start, stop, unit, level * weight))
        pulses = (pulse for unit in pulses_by_unit.values() for pulse in _sum_pulses(unit))
        return replace(template, pulses=tuple(pulses))

    return replace(phase, trials=tuple(map(convert_template, phase.trials)))


def _check_feature_name(name: str, context: str, outcomes: tuple[str, ...]) -> None:
    with prefix_errors("features"):
        check_cue_name(name, outcomes)
        if name == context:
            raise InputError(f"The context {context!r} is also a feature.")


def _sum_pulses(pulses: list[Pulse]) -> list[Pulse]:
    """Return one unit's pulses without overlaps. One of level 0 splits no other."""
    nonzero = [pulse for pulse in pulses if pulse.intensity]
    if len(nonzero) <= 1:
        return nonzero or pulses[:1]
    return [
        Pulse(start, stop, active[0].name, sum(pulse.intensity for pulse in active))
        for (start, active), (stop, _) in pairwise(scan_pulses(nonzero))
        if active
    ]


def check_cue_keys(
    settings: Iterable[Mapping[str, Any]], presented: Collection[str], outcomes: tuple[str, ...]
) -> None:
    """Reject a key that is no cue, unless every cue has a key, so that none can be misspelled."""
    for mapping, name in ((item, name) for item in settings for name in CUE_SETTINGS):
        keys = mapping.get(name) or {}
        if keys and not all(cue in keys or "&" in cue for cue in presented):
            for key in (key for key in keys if key not in presented and key not in outcomes):
                raise make_unknown_name_error(f"cue in {name}", key, sorted(presented))

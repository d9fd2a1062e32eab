"""Keys such as `theta[Extinction]` and `theta[B,Extinction]`, which apply in one phase."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ..protocol.protocol import Protocol
from ..protocol.schedule import Schedule
from .parameter_units import split_key


def split_phase(key: str, protocol: Protocol) -> tuple[str, str | None]:
    """Return `key` without its phase, and the phase or None.

    The name of a stimulus takes precedence, so a phase named like a cue needs `theta[*,A]`.
    """
    name, subscript = split_key(key)
    if subscript is None or subscript in (*protocol.cues, *protocol.outcomes):
        return key, None
    for phase in sorted(protocol.phases, key=len, reverse=True):
        rest = subscript.removesuffix(phase).rstrip()
        if subscript == phase or (subscript.endswith(phase) and rest.endswith(",")):
            rest = rest.removesuffix(",").strip()
            return name if rest in ("", "*") else f"{name}[{rest}]", phase
    return key, None


def separate_parameter_sets(schedule: Schedule, keys: Iterable[str]) -> Schedule:
    """Give each phase that one of `keys` names a copy of its parameter set for itself."""
    phases = {split_phase(key, schedule.protocol)[1] for key in keys} - {None}
    if not phases:
        return schedule
    table = schedule.events
    templates, parameter_sets = table.templates.copy(), list(table.parameter_sets)
    for phase_index in np.flatnonzero([name in phases for name in table.phases]):
        set_indices = np.where(
            templates["phase_index"] == phase_index, templates["parameter_set_index"], -1
        )
        for set_index in np.unique(set_indices[set_indices >= 0]):  # groups may differ
            templates["parameter_set_index"][set_indices == set_index] = len(parameter_sets)
            parameter_sets.append(parameter_sets[set_index])
    table = replace(table, templates=templates, parameter_sets=tuple(parameter_sets))
    return replace(schedule, events=table)

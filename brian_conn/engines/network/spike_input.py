"""Replaces one of a circuit's stimuli with the firing rate of a population."""

from collections.abc import Mapping
from typing import Any

import brian2
import numpy as np

from ...brian.internals import add_reference, declare_unique
from ...brian.spike_rate import create_rate_filter
from ...model.guards import find_dependencies
from ...model.system import ONSET_INTENSITY, OUTCOME, PRESENT, SINCE_OFFSET, System


def reads_onset_time(system: System) -> bool:
    formulas = [variable.formula for variable in system.variables.values() if variable.formula]
    return system.reads_input(ONSET_INTENSITY) or any(
        "since_onset" in f.variables for f in formulas
    )


def find_event_dependency(system: System, level_name: str) -> str | None:
    """Return what makes the model need the protocol's events of ``cs`` or ``z``, if anything."""
    is_us = level_name == "z"
    for variable in [OUTCOME] if is_us else [PRESENT, SINCE_OFFSET]:
        if system.reads_input(variable):
            return variable.name
    for event, assignments in system.updates.items():
        is_triggered = event in ("on_onset", "on_offset") and any(
            (system.variables[name].section == "adaptive") == is_us for name in assignments
        )
        names = find_dependencies(system, assignments.values(), through_states=False)
        formulas = filter(None, (system.variables[name].formula for name in names))
        if is_triggered or any(level_name in formula.variables for formula in formulas):
            return event
    return None


class SpikeRateInput:
    """Overwrites the protocol's level of a stimulus with a population's filtered rate.

    `targets` maps ``cs`` or ``z`` to the group and the units that receive it. The level is in
    ``reader.level``, and the caller must add `parts` to the network.
    """

    def __init__(
        self,
        source: Any,
        targets: Mapping[str, tuple[Any, np.ndarray]],
        rate_hertz: float,
        tau_steps: float,
        clock: Any,
        name: str,
    ) -> None:
        self.name = name
        self.reader, synapses = create_rate_filter(source, 1, rate_hertz, tau_steps, clock, name)
        self.parts = [self.reader, synapses]
        for variable, (group, units) in targets.items():
            writer = self._create_group(
                variable, len(units), "level : 1 (linked)\nbc_unit : integer", clock
            )
            writer.level = brian2.linked_var(self.reader, "level")
            writer.bc_unit = units.astype(np.int32)
            declare_unique(writer, "bc_unit")
            add_reference(writer, "bc_input", group, variable, index="bc_unit")
            writer.run_regularly(
                "bc_input = level", when="before_start", order=1, name=f"{writer.name}_writer"
            )

    def _create_group(self, suffix: str, size: int, model: str, clock: Any) -> Any:
        name = f"{self.name}_{suffix}"
        group = brian2.NeuronGroup(size, model, clock=clock, name=name, namespace={})
        self.parts.append(group)
        return group

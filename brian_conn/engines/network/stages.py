"""The stages of a step at which a network runs event updates and reads its measures.

An offset or a trial's end is handled at the end of the step that leads up to it, so that it has its
own trial's parameters and is in that trial's log. The other events start a step.
"""

from collections.abc import Mapping
from typing import Literal

from ...batch.batch import Batch
from ...model.system import Event, Section

Stage = Literal["context_offset", "trial_start", "onset", "measure", "offset", "trial_end"]
#: The scheduling slot of each stage, in the order in which they run.
STAGE_SLOTS: Mapping[Stage, str] = {
    "context_offset": "before_start",
    "trial_start": "before_start",
    "onset": "before_start",
    "measure": "before_end",
    "offset": "before_end",
    "trial_end": "before_end",
}
#: Orders count up from here, so that the stages precede the user's objects in their slots.
FIRST_ORDER = -1_000_000
#: A section reads the arrays of later sections only, so each sees the state from before the event.
SECTION_ORDER: tuple[Section, ...] = ("synapses", "lateral", "adaptive", "sensory")
_STAGE_EVENTS: Mapping[Stage, Event] = {
    "context_offset": "on_offset",
    "trial_start": "on_trial_start",
    "onset": "on_onset",
    "offset": "on_offset",
    "trial_end": "on_trial_end",
}


def select_stage_updates(batch: Batch) -> dict[Stage, Mapping[str, str]]:
    """Return the entry of `System.updates` for each stage that has statements to run."""
    system = batch.model.system
    updates = {stage: system.updates.get(event, {}) for stage, event in _STAGE_EVENTS.items()}
    contexts = set(batch.schedule.events.templates["context_index"].flat)
    is_switched = len(contexts) > 1
    updates["context_offset"] = {
        name: source
        for name, source in updates["context_offset"].items()
        if is_switched and system.variables[name].section != "adaptive"
    }
    return {stage: assignments for stage, assignments in updates.items() if assignments}

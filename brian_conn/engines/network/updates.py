"""A model's event updates as Brian2 events, with their resetters and synaptic pathways."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ...model.system import Section, System
from .equations import SYNAPTIC_SECTIONS, NetworkEquations, Part
from .event_inputs import TRIGGER
from .stages import SECTION_ORDER, Stage

#: Brian2 has no conditional assignment, and a factor of 0 would pass NaN on to a frozen variable.
_EVENT_CONDITIONS = {
    "": f"{TRIGGER} > 0",
    "_learning": f"{TRIGGER} > 0 and bc_learning > 0",
    "_frozen": f"{TRIGGER} > 0 and bc_learning == 0",
}


class _Handler(NamedTuple):
    stage: Stage
    section: Section
    #: A key of `_EVENT_CONDITIONS`.
    suffix: str
    code: str

    @property
    def event(self) -> str:
        return self.stage + self.suffix

    @property
    def source(self) -> Section:
        return "adaptive" if self.section == "adaptive" else "sensory"


class EventHandlers:
    """The statements of each section at each stage. Synapses follow their presynaptic unit."""

    def __init__(
        self,
        system: System,
        updates: Mapping[Stage, Mapping[str, str]],
        equations: NetworkEquations,
    ) -> None:
        self._handlers: list[_Handler] = []
        for stage, assignments in updates.items():
            for section in SECTION_ORDER:
                names = [name for name in assignments if system.variables[name].section == section]
                unlearned = [name for name in names if name not in system.learned]
                cases = {"_learning": names, "_frozen": unlearned}
                for suffix, targets in ({"": names} if names == unlearned else cases).items():
                    if targets:
                        lines = [f"{name} = {assignments[name]}" for name in targets]
                        code = "\n".join([*equations.statements[stage, section], *lines])
                        self._handlers.append(_Handler(stage, section, suffix, code))

    def build_options(self, part: Part) -> dict[str, Any]:
        """Return the arguments of `part`'s constructor that declare its events or pathways."""
        if part not in SYNAPTIC_SECTIONS:
            events = {
                handler.stage + suffix: _EVENT_CONDITIONS[suffix]
                for handler in self._handlers
                for suffix in ("", handler.suffix)  # the plain event is for the user's monitors
                if handler.source == part
            }
            return {"events": events} if events else {}
        handlers = {f"bc_on_{h.event}": h for h in self._handlers if h.section == part}
        on_pre = {name: handler.code for name, handler in handlers.items()}
        on_event = {name: handler.event for name, handler in handlers.items()}
        return {"on_pre": on_pre, "on_event": on_event} if handlers else {}

    def schedule_stage(
        self, stage: Stage, parts: Mapping[Part, Any], when: str, orders: Iterator[int]
    ) -> None:
        for source in ("adaptive", "sensory"):
            for event in (stage + suffix for suffix in _EVENT_CONDITIONS):
                if event in parts[source].events:
                    parts[source].set_event_schedule(event, when, next(orders))
        for handler in self._handlers:
            if handler.stage != stage or handler.section not in parts:
                continue
            group = parts[handler.section]
            if handler.section in SYNAPTIC_SECTIONS:
                pathway = getattr(group, f"bc_on_{handler.event}")
                pathway.when, pathway.order = when, next(orders)
            else:
                group.run_on_event(handler.event, handler.code, when, next(orders))

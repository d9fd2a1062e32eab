"""`Program`: the slots and the statements of one model's kernel."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, get_args

from ...model.expressions import find_names
from ...model.guards import GuardKind
from ...model.system import Level, System
from .inactive_cues import InactiveCueModel

Table = Literal["state", "derivative", "inputs", "values", "guard", "elapsed"]
#: `prepare` runs once for each segment of constant input, `derive` at each Runge-Kutta stage,
#: `observe` where the response or a time series is required, and `decay` for the inactive cues. The
#: guard stages are for the derivatives, for the response, and for all that a `Measure` may read.
#: With noise, `draw_pairs` runs once in two steps and `draw` in each. `respond` gives the response
#: of a model that needs no steps, and the last four run at their events.
Stage = Literal[
    "prepare",
    "derive",
    "observe",
    "guard_derive",
    "guard_observe",
    "guard_measure",
    "decay",
    "draw_pairs",
    "draw",
    "respond",
    "on_offset",
    "on_trial_end",
    "on_trial_start",
    "on_onset",
]
GUARD_STAGES: tuple[Stage, ...] = ("guard_derive", "guard_observe", "guard_measure")
STAGES: tuple[Stage, ...] = get_args(Stage)
#: Which value of a variable a loop reads. In a pair, i is presynaptic and j postsynaptic.
Index = Literal["shared", "j", "i", "previous", "pair"]
OWN_INDEX: Mapping[Level, Index] = {"shared": "shared", "element": "j", "pair": "pair"}
#: In the order of the enums in tables.h.
TABLE_ORDER: tuple[Table, ...] = ("state", "inputs", "values", "guard")
LEVEL_ORDER: tuple[Level, ...] = ("shared", "pair", "element")
#: What the kernel supplies besides the model's inputs. `bc_is_unit` is 0 in padding.
KERNEL_INPUTS: Mapping[str, Level] = {
    "bc_learning": "shared",
    "bc_stimulus": "element",
    "bc_is_unit": "element",
}
#: Whether an event applies to the adaptive unit (or, for a trial's events, to all), and to a unit.
TRIGGER_INPUTS: Mapping[str, Level] = {"bc_triggered": "shared", "bc_unit_triggered": "element"}
#: The gains of the random functions and of `xi`, and the two keys of the generator.
RANDOM_INPUTS = ("bc_noise_gain", "bc_xi_gain", "bc_key_0", "bc_key_1")


@dataclass(frozen=True)
class Slot:
    table: Table
    level: Level
    position: int


@dataclass(frozen=True)
class Statement:
    """`target = value` in a loop over `loop`. `value` reads names of the form `slot__index`."""

    target: str
    loop: Level
    value: ast.expr
    #: The index of the target that the loop's terms add up in; "cue" for all of a cue's elements.
    sum_into: Index | Literal["cue"] | None = None
    #: Whether whatever reads the target must wait for a later loop.
    ends_loop: bool = False
    #: Whether all elements of a cue get the same value, so that it need be computed only once.
    once_per_cue: bool = False

    @property
    def reads(self) -> list[tuple[str, str]]:
        return [split_read(name) for name in find_names(self.value)]


def split_read(name: str) -> tuple[str, str]:
    slot, _, index = name.rpartition("__")
    return slot, index


def parse_code(code: str) -> ast.expr:
    return ast.parse(code, mode="eval").body


@dataclass(eq=False)
class Program:
    system: System
    inactive_cues: InactiveCueModel | None
    slots: dict[str, Slot] = field(default_factory=dict)
    stages: dict[Stage, list[Statement]] = field(default_factory=lambda: {s: [] for s in STAGES})
    #: The statements that assign the states after each event's stage has computed them.
    assignments: dict[Stage, list[Statement]] = field(default_factory=dict)
    #: The kind and the stage of each guard's slot.
    guards: dict[str, tuple[GuardKind, Stage]] = field(default_factory=dict)
    #: The states that advance in closed form. They are the last of their table.
    linear_states: list[str] = field(default_factory=list)
    #: The slot of each breakpoint.
    breakpoints: list[str] = field(default_factory=list)

    def reads_time(self) -> bool:
        statements = [*self.stages["derive"], *self.stages["observe"]]
        return any(name == "bc_elapsed" for s in statements for name, _ in s.reads)

    def is_piecewise_constant(self) -> bool:
        """Whether no variable changes within a segment."""
        has_derivatives = any(state.formula for state in self.system.get_variables("state"))
        return not (has_derivatives or self.reads_time() or self.system.has_continuous_noise)

    def count_slots(self, table: Table, level: Level) -> int:
        return sum(slot.table == table and slot.level == level for slot in self.slots.values())

    def add_slot(self, name: str, table: Table, level: Level) -> Slot:
        self.slots[name] = Slot(table, level, self.count_slots(table, level))
        return self.slots[name]

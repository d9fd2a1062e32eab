"""The structure that the stepped and the shunting circuit share."""

from dataclasses import dataclass
from typing import Any, ClassVar

import brian2
import numpy as np
from numpy.typing import NDArray

from ...brian.internals import (
    add_reference,
    connect_synapses,
    find_assignments,
    rename_objects,
    stop_if,
)
from ...errors import InputError
from ..patterns import Bits
from ..rules import BOTTOM_UP, MATCH, PASSES, Rules, rename_variables

DEFAULT_NAME = "art1"

_SEQUENCER = """
    started_count : integer     # patterns started so far
    onset : integer             # 1 in the first step of a pattern
    size : 1                    # |I|
    committed_count : integer   # committed nodes
    plastic : integer           # `learning`, sampled at the pattern's onset
    stop_at_end : integer       # stop the network after the last pattern
"""
# The pattern after the last is all zeros, and never ends. The NumPy target drops `+=` on an
# index variable, such as `started_count` or `input_index`.
NEXT_PATTERN = """
    committed_count += learns*int(winner > committed_count)
    onset = done*int(started_count <= row_count)
    started_count = clip(started_count + done, 0, row_count + 1)
    size += onset*(next_value - size)
    plastic += onset*(learning - plastic)
    stop_at_end += stop_if(stop_at_end*int(started_count > row_count))
"""
_F1 = """
    I : 1                   # the input
    V : 1                   # the top-down signal
    input_index : integer   # of this unit's next input among the stored bits
"""
LOAD_INPUT = """
    I += onset*(int(next_value) - I)
    input_index = started_count*N + i
"""
_F2 = """
    L : 1 (shared, constant)
    initial_weight : 1 (shared, constant)
    committed = int(i < committed_count) : integer
    # For the log: an EventMonitor reads a linked variable itself at the wrong index.
    log_pattern = started_count - 1 : integer
    log_match = match : 1
    log_rho = rho : 1
    log_resonance = resonance : integer
"""
_GAIN = """
    winner : 1              # 1 + the index of the active F2 node, or 0 while F2 is silent
"""
_ORIENTING = """
    rho : 1                 # the vigilance
    learning : integer
    overlap : 1             # |X|, the inhibition from F1
    match : 1
    resonance : integer
    learns : integer
    done : integer          # this pattern's last step is complete
"""
_NONZERO_SIZE = "(size + int(size == 0))"
VIGILANCE_TEST = f"""
    match = {rename_variables(MATCH, size=_NONZERO_SIZE)}
    passes = int({rename_variables(PASSES, size=_NONZERO_SIZE)})
"""


@dataclass(frozen=True)
class CircuitSpec:
    """The validated arguments of a circuit."""

    patterns: Bits
    templates: Bits
    node_count: int
    rules: Rules
    two_thirds_rule: bool
    clock: Any
    name: str


class CircuitDynamics:
    """The groups, weights and event log of a circuit. A subclass supplies their equations.

    Its constructor calls `add_groups`, `add_weights` and `set_schedule`, and sets `max_step_count`.
    """

    max_step_count: int
    template_threshold = 0.5
    #: For each part, the variables that the user's code may write. The circuit sets all others.
    writable_variables: ClassVar[dict[str, tuple[str, ...]]] = {"orienting": ("rho", "learning")}

    def __init__(self, spec: CircuitSpec, constants: dict[str, Any]) -> None:
        self.spec = spec
        self.row_count, self.input_count = spec.patterns.shape
        self.node_count = spec.node_count
        self.parts: dict[str, Any] = {}
        self.input_runners: list[Any] = []
        self._constants = {**constants, "row_count": self.row_count, "stop_if": stop_if}

    def add_groups(self, **group_options: dict[str, Any]) -> None:
        """Create each group from the shared variables and its NeuronGroup arguments."""
        self.sequencer = self._add_group("sequencer", 1, _SEQUENCER, **group_options["sequencer"])
        self.f1 = self._add_group("f1", self.input_count, _F1, **group_options["f1"])
        self.f2 = self._add_group("f2", self.node_count, _F2, **group_options["f2"])
        self.gain = self._add_group("gain", 1, _GAIN, **group_options["gain"])
        self.orienting = self._add_group("orienting", 1, _ORIENTING, **group_options["orienting"])
        self.connect_input()

        self.share_variables(self.sequencer, "started_count onset size committed_count plastic")
        self.share_variables(self.gain, "winner")
        self.share_variables(self.orienting, "rho learning overlap match resonance learns done")
        rules = self.spec.rules
        self.f2.L, self.f2.initial_weight = rules.L, rules.initial_weight
        self.orienting.rho, self.orienting.done = rules.rho, 1
        self.sequencer.committed_count = len(self.spec.templates)

    def add_weights(self, bottom_up: dict[str, Any], top_down: dict[str, Any]) -> None:
        """Create both sets of weights, ordered by F2 node and then by F1 unit."""
        node, unit = np.divmod(
            np.arange(self.node_count * self.input_count, dtype=np.int32), self.input_count
        )
        self.bottom_up = self.add_synapses("bottom_up", self.f1, self.f2, (unit, node), **bottom_up)
        self.top_down = self.add_synapses("top_down", self.f2, self.f1, (node, unit), **top_down)
        templates, rules = self.spec.templates, self.spec.rules
        bottom_up_weights = np.full((self.node_count, self.input_count), rules.initial_weight)
        top_down_weights = np.ones_like(bottom_up_weights)
        sizes = templates.sum(axis=1, keepdims=True)
        bottom_up_weights[: len(templates)] = templates * rules.evaluate(
            BOTTOM_UP, template_size=sizes
        )
        top_down_weights[: len(templates)] = templates
        self.bottom_up.w, self.top_down.w = bottom_up_weights.ravel(), top_down_weights.ravel()
        for weights in (self.bottom_up, self.top_down):
            add_reference(weights, "X_size", self.orienting, "overlap", index="0")
            add_reference(weights, "learned", self.orienting, "learns", index="0")

    def share_variables(self, owner: Any, variables: str) -> None:
        """Link `variables` of the one-unit group `owner` into every group that lacks them."""
        for group in (self.sequencer, self.f1, self.f2, self.gain, self.orienting):
            for name in variables.split():
                if name not in group.variables:
                    with rename_objects(self.get_default_names()):
                        add_reference(group, name, owner, name, index="0")

    def add_synapses(
        self, role: str, source: Any, target: Any, pairs: Any = None, **options: Any
    ) -> Any:
        """Connect the (source indices, target indices) in `pairs`, or by default all to all."""
        synapses = brian2.Synapses(source, target, **self._make_options(role), **options)
        if pairs is None:
            pairs = np.divmod(np.arange(len(source) * len(target), dtype=np.int32), len(target))
        connect_synapses(synapses, *pairs)
        self.parts[role] = synapses
        return synapses

    def add_sum(self, source: Any, expression: str, target: Any, variable: str) -> Any:
        """Sum `expression` over `source` into a one-unit group. Return the runner."""
        model = f"{variable}_post = {expression} : 1 (summed)"
        synapses = self.add_synapses(f"{variable}_sum", source, target, model=model)
        return synapses.summed_updaters[f"{variable}_post"]

    def add_update(self, group: Any, code: str) -> Any:
        return group.run_regularly(code, name=f"{group.name}_update")

    def add_event_monitor(self, role: str, group: Any, event: str, variables: list[str]) -> Any:
        name = f"{self.spec.name}_{role}*"
        with rename_objects(self.get_default_names()):
            self.parts[role] = brian2.EventMonitor(group, event, variables, when="end", name=name)
        return self.parts[role]

    def set_schedule(self, *runners: Any, log_event: str = "spike") -> None:
        """Run `runners` in order, after the user's summed inputs and before their pathways.

        An F2 node spikes at its vigilance test, and `log` stores each `log_event` of F2.
        """
        for order, runner in enumerate([*self.input_runners, *runners]):
            runner.when, runner.order = "groups", order
        self._runner_ids = {
            runner.id for part in self.parts.values() for runner in part.contained_objects
        }
        log_variables = ["log_pattern", "log_match", "log_rho", "log_resonance"]
        self.log = self.add_event_monitor("log", self.f2, log_event, log_variables)

    def check_external_writes(self) -> None:
        """Reject the user's writes to variables that the circuit overwrites or counts itself."""
        protected = {
            id(variable): f"{role}.{name}"
            for role in ("f1", "f2", "gain", "orienting")
            for name, variable in self.parts[role].variables.items()
            if name in self.parts[role].equations.names
            and name not in self.writable_variables.get(role, ())
        }
        for runner, variable in find_assignments():
            if id(variable) in protected and runner.id not in self._runner_ids:
                writable = (
                    f"{r}.{n}" for r, names in self.writable_variables.items() for n in names
                )
                raise InputError(
                    f"{runner.name!r} writes to {protected[id(variable)]}, which the circuit sets "
                    "itself. F1 takes its input only from X: to cluster spikes, pass their "
                    f"population as X. Your code may write to {', '.join(writable)}."
                )

    def get_default_names(self) -> dict[Any, str]:
        """Return the part names of a first circuit, under which all circuits reuse its code."""
        parts = {**self.parts, "clock": self.spec.clock}
        return {part: f"{DEFAULT_NAME}_{role}" for role, part in parts.items()}

    def get_unfinished_rows(self) -> list[int]:
        """Return the rows whose presentation ended during their search."""
        return []

    def count_finished_patterns(self) -> int:
        started_count = int(self.sequencer.started_count[:][0])
        return min(self.row_count, started_count - 1 + int(self.orienting.done[:][0]))

    def get_patterns(self) -> Bits:
        return self.spec.patterns

    def find_learnable_rows(self) -> NDArray[np.bool_]:
        """Return a mask of the patterns that should find a category if learning is on."""
        return np.asarray(self.spec.patterns.any(axis=1))

    def add_output(self) -> Any:
        """Create a group with a neuron for each F2 node, which spikes in each step of resonance."""
        events = {"spike": "resonance > 0 and winner == i + 1"}
        output = self._add_group("output", self.node_count, "", model="", events=events)
        add_reference(output, "winner", self.gain, "winner", index="0")
        add_reference(output, "resonance", self.orienting, "resonance", index="0")
        return output

    def connect_input(self) -> None:
        """Give F1 and the sequencer their `next_value`: the next pattern's bits and its size."""
        # State variables, since a TimedArray is compiled again for each number of rows. Two zero
        # rows follow: one for the idle circuit, and one that it reads as `next_value`.
        patterns = np.vstack([self.spec.patterns, np.zeros((2, self.input_count), np.uint8)])
        bits = self._add_group("bits", patterns.size, "", model="bit : boolean (constant)")
        sizes = self._add_group("sizes", len(patterns), "", model="size : 1 (constant)")
        bits.bit, sizes.size = patterns.ravel().view(bool), patterns.sum(axis=1, dtype=float)
        self.f1.input_index = np.arange(self.input_count)
        add_reference(self.f1, "next_value", bits, "bit", index="input_index")
        add_reference(self.sequencer, "next_value", sizes, "size", index="started_count")

    def _add_group(
        self, role: str, unit_count: int, shared: str, model: str, **options: Any
    ) -> Any:
        group = brian2.NeuronGroup(
            unit_count, f"{shared}\n{model}", **self._make_options(role), **options
        )
        self.parts[role] = group
        return group

    def _make_options(self, role: str) -> dict[str, Any]:
        name = f"{self.spec.name}_{role}*"
        return {"name": name, "clock": self.spec.clock, "namespace": self._constants}

"""`System`: a model's equations with every name resolved, as the engines read them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import brian2
import numpy as np

Section = Literal["sensory", "adaptive", "synapses", "lateral"]
#: An "update" is an expression that is evaluated only at an event.
Kind = Literal["state", "expression", "sum", "parameter", "input", "update"]
Event = Literal["on_offset", "on_trial_end", "on_trial_start", "on_onset"]
#: How many values a variable has: one, one for each element, or one for each pair of elements.
Level = Literal["shared", "element", "pair"]
#: The index of a read: the reader's, either end of a lateral synapse, or the preceding element.
IndexMode = Literal["own", "pre", "post", "previous"]

SECTIONS: tuple[Section, ...] = ("sensory", "adaptive", "synapses", "lateral")
#: In the order in which simultaneous events are handled.
EVENTS: tuple[Event, ...] = ("on_offset", "on_trial_end", "on_trial_start", "on_onset")
LEVELS: Mapping[Section, Level] = {
    "adaptive": "shared",
    "sensory": "element",
    "synapses": "element",
    "lateral": "pair",
}
#: The value of `since_onset` and `since_offset` before the first onset or offset.
NO_ONSET_TIME = 1e9


@dataclass(frozen=True)
class Formula:
    """An expression in one section, with the variable that each identifier resolves to."""

    code: str
    section: Section
    reads: Mapping[str, tuple[str, IndexMode]]

    @property
    def variables(self) -> list[str]:
        return [name for name, _ in self.reads.values()]


@dataclass(frozen=True)
class Variable:
    """`formula` is a state's derivative, an expression's value or the term of a sum."""

    name: str
    section: Section
    kind: Kind
    dimensions: Any = field(default=brian2.get_dimensions(1))
    boolean: bool = False
    formula: Formula | None = None
    #: The suffix of a `(summed)` line.
    sum_scope: Literal["pre", "post", "cue"] | None = None

    @property
    def level(self) -> Level:
        return LEVELS[self.section]


#: The variables that the library supplies.
INPUTS = (
    Variable("z", "adaptive", "input"),
    Variable("t", "adaptive", "input", brian2.second.dim),
    Variable("time_unit", "adaptive", "input", brian2.second.dim),
    Variable("n_elements", "adaptive", "input"),
    Variable("cs", "sensory", "input"),
    Variable("since_onset", "sensory", "input"),
    Variable("element", "sensory", "input"),
    Variable("is_us", "sensory", "input"),
)
#: The value of `cs` at the latest onset.
ONSET_INTENSITY = Variable("onset_intensity", "sensory", "input")
SINCE_OFFSET = Variable("since_offset", "sensory", "input")
#: The highest intensity of the unit's stimulus, and of the US, in the current trial.
PRESENT = Variable("present", "sensory", "input")
OUTCOME = Variable("outcome", "adaptive", "input")
#: 1 on the synapse of a unit onto itself.
IS_DIAGONAL = Variable("is_diagonal", "lateral", "input")
#: Each is supplied only to a model that reads its name without defining it.
OPTIONAL_INPUTS = (ONSET_INTENSITY, SINCE_OFFSET, PRESENT, OUTCOME, IS_DIAGONAL)
#: The inputs that are constant during a run.
FIXED_INPUTS = frozenset({"time_unit", "n_elements", "element", "is_us"})


@dataclass(frozen=True, eq=False)
class System:
    """Every variable of a model. Sums and expressions are in dependency order."""

    variables: Mapping[str, Variable]
    #: The names of the parameters, the fixed inputs and the variables computed only from those.
    constant: frozenset[str]
    learned: tuple[str, ...]
    initial: Mapping[str, Formula]
    breakpoints: tuple[Formula, ...]
    is_stochastic: bool
    #: Whether the equations, and not only the event updates, are random.
    has_continuous_noise: bool
    #: For each event that the model handles: the "update" variable that each state is set to.
    #: All of them are evaluated before any state is assigned.
    updates: Mapping[Event, Mapping[str, str]]
    lateral_diagonal: bool
    #: The longest interval from a cue's onset to the US that the sensory units represent.
    max_interval: Formula | None = None

    def get_variables(self, *kinds: Kind) -> list[Variable]:
        return [variable for variable in self.variables.values() if variable.kind in kinds]

    def get_boolean_names(self, formula: Formula) -> set[str]:
        """Return the identifiers in `formula` that resolve to Boolean variables."""
        return {key for key, (name, _) in formula.reads.items() if self.variables[name].boolean}

    @property
    def has_lateral(self) -> bool:
        return any(
            variable.level == "pair" or (variable.formula and variable.formula.section == "lateral")
            for variable in self.variables.values()
        )

    def build_lateral_mask(self, stimulus_indices: np.ndarray) -> np.ndarray:
        """Return (unit, unit): whether a lateral synapse connects the units."""
        mask = np.asarray(stimulus_indices[:, None] != stimulus_indices)
        np.fill_diagonal(mask, self.lateral_diagonal)
        return mask

    def reads_input(self, optional_input: Variable) -> bool:
        return self.variables.get(optional_input.name) is optional_input

    @property
    def timer_names(self) -> list[str]:
        """The inputs that advance with time."""
        return ["t", "since_onset", *[SINCE_OFFSET.name] * self.reads_input(SINCE_OFFSET)]

    @property
    def recordable_names(self) -> list[str]:
        return ["cs", "z", *(v.name for v in self.get_variables("state", "expression", "sum"))]

    @property
    def final_names(self) -> list[str]:
        """The variables whose final values can initialize another run."""
        inputs = [
            "since_onset",
            *(v.name for v in (ONSET_INTENSITY, SINCE_OFFSET) if self.reads_input(v)),
        ]
        return [*(variable.name for variable in self.get_variables("state")), *inputs]

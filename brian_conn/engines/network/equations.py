"""A `System` as the equations of Brian2 groups, and the exchanges that couple them."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal

import brian2

from ...model.discontinuities import find_exact_variables
from ...model.expressions import (
    RANDOM_FUNCTIONS,
    find_called_functions,
    parse_expression,
    substitute_names,
)
from ...model.guards import find_dependencies
from ...model.system import IS_DIAGONAL, Formula, IndexMode, Section, System, Variable
from .arithmetic import ZERO_VARIABLE, convert_to_float
from .stages import Stage

#: "cue" is the synapses that join the elements of each cue, for sums over a cue.
Part = Section | Literal["cue"]
CopySource = Literal["adaptive", "previous"]
#: The built-in variables that both the sensory and the adaptive group declare.
_COMMON_VARIABLES = {"t": "bc_time", "time_unit": "time_unit", "n_elements": "n_elements"}
SYNAPTIC_SECTIONS = ("synapses", "lateral")


@dataclass(frozen=True)
class Sum:
    part: Part
    target: str


@dataclass(frozen=True)
class Copy:
    """Sensory units copy a variable from their adaptive unit or from the previous element."""

    target: str
    source: CopySource
    variable: str
    is_boolean: bool


@dataclass(frozen=True)
class Draw:
    """A random subexpression, which Brian2 would evaluate only once in a step."""

    section: Section
    target: str
    code: str


type Exchange = Sum | Copy | Draw


def _is_random(code: str) -> bool:
    return bool(find_called_functions(parse_expression(code)) & RANDOM_FUNCTIONS)


def format_unit(variable: Variable) -> str:
    if variable.boolean:
        return "boolean"
    dimensions = variable.dimensions
    return "1" if dimensions.is_dimensionless else repr(brian2.get_unit(dimensions))


class NetworkEquations:
    """`stage_targets` names the variables that each stage reads.

    Brian2 computes a summed variable once in a step, so each stage has its own duplicate of the
    sums and subexpressions that those variables depend on.
    """

    def __init__(
        self,
        system: System,
        overridden_names: Collection[str],
        stage_targets: Mapping[Stage, Collection[str]],
    ) -> None:
        self._system, self._overridden_names = system, overridden_names
        self.lines: dict[Part, list[str]] = defaultdict(list)
        #: In dependency order: what must run before each stage or, under None, before each step.
        self.exchanges: dict[Stage | None, list[Exchange]] = defaultdict(list)
        #: The assignments of the "update" variables, which are temporary variables in Brian2.
        self.statements: dict[tuple[Stage, Section], list[str]] = defaultdict(list)
        self._stage: Stage | None = None
        #: The group that holds each variable.
        self.sections = {name: self._choose_section(v) for name, v in system.variables.items()}
        for variable in system.get_variables("parameter"):
            lines = self.lines[self.sections[variable.name]]
            lines.append(f"{variable.name} : 1 (constant)")
            lines += [f"bc_phased_{variable.name} : 1"] * (variable.name in overridden_names)
        if system.reads_input(IS_DIAGONAL):
            self.lines["lateral"].append(f"{IS_DIAGONAL.name} : 1 (constant)")
        for variable in system.get_variables("expression", "sum"):
            self._add_computed_variable(variable)
        for variable in system.get_variables("state"):
            self._add_state(variable)
        for stage, targets in stage_targets.items():
            self._add_stage(stage, targets)

    def get_stage_name(self, name: str, stage: Stage | None) -> str:
        """Return the name under which variable `name` is up to date at `stage`."""
        variable = self._system.variables[name]
        if stage is None or variable.formula is None or variable.kind in ("state", "update"):
            return name
        # A random value holds for its whole step, but an event draws anew.
        is_held = stage == "measure" and _is_random(variable.formula.code)
        return name if is_held else f"bc_at_{stage}_{name}"

    def _add_stage(self, stage: Stage, targets: Collection[str]) -> None:
        self._stage = stage
        needed = set(find_dependencies(self._system, targets, through_states=False))
        for name, variable in self._system.variables.items():
            if name in needed and variable.kind == "update":
                code = self._translate_variable(variable)
                self.statements[stage, variable.section].append(f"{name} = {code}")
            elif name in needed and self.get_stage_name(name, stage) != name:
                self._add_computed_variable(variable)

    def _choose_section(self, variable: Variable) -> Section:
        if variable.kind == "parameter" and variable.level == "element":
            readers = {
                (other.formula.section, via)
                for other in self._system.variables.values()
                if other.formula
                for name, via in other.formula.reads.values()
                if name == variable.name
            }
            if readers == {("synapses", "own")} and variable.name not in self._overridden_names:
                return "synapses"
        return variable.section

    def _add_state(self, variable: Variable) -> None:
        name, section, unit = variable.name, variable.section, format_unit(variable)
        if variable.formula is None:
            self.lines[section].append(f"{name} : {unit}")
            return
        code, is_synaptic = self._translate_formula(variable.formula), section in SYNAPTIC_SECTIONS
        if name in self._system.learned:
            code = f"bc_learning{'_post' * is_synaptic} * ({code})"
        self.lines[section].append(f"d{name}/dt = {code} : {unit}{' (clock-driven)' * is_synaptic}")

    def _add_computed_variable(self, variable: Variable) -> None:
        assert variable.formula
        name, source = self.get_stage_name(variable.name, self._stage), variable.formula.section
        code, unit = self._translate_variable(variable), format_unit(variable)
        if variable.kind == "expression":
            self._add_expression(source, name, code, unit)
            return
        self.lines[variable.section].append(f"{name} : {unit}")
        if variable.sum_scope != "cue":
            self._add_sum(source, f"{name}_{variable.sum_scope}", code, unit)
            return
        term = f"bc_term_{name}"
        if source == "sensory":
            self._add_expression("sensory", term, code, unit)
        else:
            self.lines["sensory"].append(f"{term} : {unit}")
            self._add_sum(source, f"{term}_pre", code, unit)
        self._add_sum("cue", f"{name}_post", f"{term}_pre", unit)

    def _add_expression(self, section: Section, name: str, code: str, unit: str) -> None:
        if self._stage and _is_random(code):
            self.lines[section].append(f"{name} : {unit}")
            self.exchanges[self._stage].append(Draw(section, name, code))
        else:
            flag = " (constant over dt)" * _is_random(code)
            self.lines[section].append(f"{name} = {code} : {unit}{flag}")

    def _add_sum(self, part: Part, target: str, code: str, unit: str) -> None:
        self.lines[part].append(f"{target} = {code} : {unit} (summed)")
        self.exchanges[self._stage].append(Sum(part, target))

    def _translate_variable(self, variable: Variable) -> str:
        assert variable.formula
        is_exact = variable.name in find_exact_variables(self._system)
        return self._translate_formula(variable.formula, is_exact)

    def _translate_formula(self, formula: Formula, is_exact: bool = False) -> str:
        def translate_name(identifier: str) -> str:
            if identifier == ZERO_VARIABLE:
                declaration = f"{ZERO_VARIABLE}_{formula.section} : 1 (constant)"
                if declaration not in self.lines[formula.section]:
                    self.lines[formula.section].append(declaration)
                return f"{ZERO_VARIABLE}_{formula.section}"
            if identifier not in formula.reads:
                return identifier
            return self._resolve_reference(*formula.reads[identifier], formula.section)

        boolean_names = self._system.get_boolean_names(formula)
        return substitute_names(
            convert_to_float(formula.code, is_exact, boolean_names), translate_name
        )

    def _resolve_reference(self, name: str, via: IndexMode, reader: Section) -> str:
        section = self.sections[name]
        if name in _COMMON_VARIABLES:
            return _COMMON_VARIABLES[name] + "_post" * (reader in SYNAPTIC_SECTIONS)
        unit = format_unit(self._system.variables[name])
        is_overridden = name in self._overridden_names
        name = f"bc_phased_{name}" if is_overridden else self.get_stage_name(name, self._stage)
        if via == "previous":
            name = self._add_copy(name, unit, "previous")
        elif section == "adaptive" and reader in ("sensory", "lateral"):
            name, section = self._add_copy(name, unit, "adaptive"), "sensory"
        if section == reader:
            return name
        if reader == "lateral":
            return f"{name}_{'pre' if via == 'pre' else 'post'}"
        return f"{name}_{'pre' if section == 'sensory' else 'post'}"

    def _add_copy(self, name: str, unit: str, source: CopySource) -> str:
        copy = Copy(f"bc_{source}_{name}", source, name, unit == "boolean")
        if copy not in self.exchanges[self._stage]:
            self.exchanges[self._stage].append(copy)
        if (declaration := f"{copy.target} : {unit}") not in self.lines["sensory"]:
            self.lines["sensory"].append(declaration)
        return copy.target

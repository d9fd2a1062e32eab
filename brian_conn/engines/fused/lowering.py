"""From a `System` to statements over the kernel's tables, each in the stage that needs it."""

import ast
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Literal

from ...model.discontinuities import find_exact_variables
from ...model.guards import Guard, GuardKind, find_dependencies, find_guards
from ...model.system import IS_DIAGONAL, LEVELS, Event, Formula, Level, System, Variable
from .formulas import FormulaConverter
from .inactive_cues import analyze_inactive_cues
from .linear_states import LinearTerms, split_linear_terms
from .optimization import Optimizer
from .program import (
    KERNEL_INPUTS,
    OWN_INDEX,
    RANDOM_INPUTS,
    TRIGGER_INPUTS,
    Index,
    Program,
    Slot,
    Stage,
    Statement,
    parse_code,
)

_SUM_INDICES: Mapping[tuple[Level, str | None], Index | Literal["cue"]] = {
    ("element", "post"): "shared",
    ("element", "cue"): "cue",
    ("pair", "pre"): "i",
    ("pair", "post"): "j",
}


@lru_cache(maxsize=256)
def build_program(system: System) -> Program:
    program = Program(system, analyze_inactive_cues(system))
    inputs = {**KERNEL_INPUTS, **(TRIGGER_INPUTS if system.updates else {})}
    if system.is_stochastic:
        inputs |= dict.fromkeys((*RANDOM_INPUTS, "bc_counter"), "shared")
    supplied = system.get_variables("input", "parameter")
    inputs |= {
        variable.name: variable.level for variable in supplied if variable is not IS_DIAGONAL
    }
    program.slots["bc_elapsed"] = Slot("elapsed", "shared", 0)
    for name, level in inputs.items():
        program.add_slot(name, "inputs", level)
    held_states = {state.name for state in system.get_variables("state") if not state.formula}
    _StatementBuilder(program, inputs.keys() - {"bc_counter"} | held_states).add_statements()
    return program


class _StatementBuilder:
    def __init__(self, program: Program, segment_constants: set[str]) -> None:
        self._program, self._system = program, program.system
        self._converter = FormulaConverter(program)
        self._optimizer = Optimizer(program, segment_constants)

    def add_statements(self) -> None:
        program, system = self._program, self._system
        states = {state.name: state for state in system.get_variables("state")}
        derivatives = {name: self._convert_derivative(state) for name, state in states.items()}
        linear_terms = {
            name: terms
            for name, state in states.items()
            if state.formula and state.level == "element" and not system.has_continuous_noise
            if (
                terms := split_linear_terms(
                    system, name, derivatives[name], self._converter.convert
                )
            )
        }
        for name in sorted(states, key=linear_terms.__contains__):
            slot = program.add_slot(name, "state", states[name].level)
            program.slots[f"bc_derivative_{name}"] = replace(slot, table="derivative")
        needed = find_dependencies(system, states)
        for variable in system.get_variables("expression", "sum"):
            self._add_computed(variable, "derive" if variable.name in needed else "observe")
        for name, state in states.items():
            if name not in linear_terms:
                value = self._optimizer.optimize(derivatives[name], state.level, "derive")
                program.stages["derive"].append(
                    Statement(f"bc_derivative_{name}", state.level, value)
                )
        self._add_linear_states(linear_terms)
        for guard in find_guards(system):
            self._add_guard(guard, "guard_derive" if guard.variable in needed else "guard_observe")
        guarded = [guard.formula for guard in find_guards(system)]
        for guard in find_guards(system, tuple(system.recordable_names)):
            if guard.formula not in guarded:
                self._add_guard(guard, "guard_measure")
        if program.is_piecewise_constant():
            self._add_dependencies("respond", ["response"])
        for event, targets in system.updates.items():
            self._add_update(event, targets)
        for formula in system.breakpoints:
            time = self._converter.convert(formula)
            program.breakpoints.append(self._optimizer.add_hoisted(time, "element"))
        for name, rate in (
            program.inactive_cues.decay_rates.items() if program.inactive_cues else ()
        ):
            self._add_decay(name, rate)

    def _add_decay(self, name: str, rate: Formula) -> None:
        factors = [f"({ast.unparse(self._converter.convert(rate))})", "time_unit__shared"]
        factors += ["bc_learning__shared"] * (name in self._system.learned) + ["bc_elapsed__shared"]
        value = parse_code(f"{name}__j * exp({' * '.join(factors)})")
        self._program.stages["decay"].append(Statement(name, "element", value))

    def _add_computed(self, variable: Variable, stage: Stage) -> None:
        assert variable.formula
        self._program.add_slot(variable.name, "values", variable.level)
        loop = LEVELS[variable.formula.section]
        value = self._converter.convert(
            variable.formula, variable.name in find_exact_variables(self._system)
        )
        if self._optimizer.is_segment_constant(value):
            self._optimizer.segment_constants.add(variable.name)
            stage = "prepare"
        else:
            value = self._optimizer.optimize(value, loop, stage)
        sum_into = _SUM_INDICES.get((loop, variable.sum_scope))
        self._program.stages[stage].append(Statement(variable.name, loop, value, sum_into))

    def _add_dependencies(self, stage: Stage, names: Iterable[str]) -> None:
        """Compute `names` from the state. Nothing is hoisted, because `prepare` has not run."""
        needed = find_dependencies(self._system, names, through_states=False)
        for name, variable in self._system.variables.items():
            if name in needed and variable.formula:
                if variable.kind == "update":
                    self._program.add_slot(name, "values", variable.level)
                loop = LEVELS[variable.formula.section]
                is_exact = name in find_exact_variables(self._system)
                value = self._converter.convert(variable.formula, is_exact, at_event=True)
                sum_into = _SUM_INDICES.get((loop, variable.sum_scope))
                self._program.stages[stage].append(Statement(name, loop, value, sum_into))

    def _add_update(self, event: Event, targets: Mapping[str, str]) -> None:
        self._add_dependencies(event, targets.values())
        self._program.assignments[event] = []
        for name, source in targets.items():
            level = self._system.variables[name].level
            index, condition = OWN_INDEX[level], "bc_triggered__shared"
            if event in ("on_onset", "on_offset") and level != "shared":
                condition = f"bc_unit_triggered__{'i' if level == 'pair' else 'j'}"
            condition += " * bc_learning__shared" * (name in self._system.learned)
            condition += " * bc_is_unit__j" * (level != "shared")
            value = parse_code(f"choose({condition}, {source}__{index}, {name}__{index})")
            self._program.assignments[event].append(Statement(name, level, value))

    def _add_linear_states(self, linear_terms: Mapping[str, LinearTerms]) -> None:
        """Add the rates in adjacent slots, and then the offsets, which are drive over rate."""
        self._program.linear_states = list(linear_terms)
        codes = {}
        for name, terms in linear_terms.items():
            rate = f"choose(bc_is_unit__j, {ast.unparse(terms.rate)}, 0)"
            codes[f"bc_rate_{name}"] = f"avoid_zero({rate})"
        for name, terms in linear_terms.items():
            drive = f"choose(bc_is_unit__j, {ast.unparse(terms.drive)}, 0)"
            codes[f"bc_offset_{name}"] = f"{drive} / bc_rate_{name}__j"
        for name, code in codes.items():
            self._program.add_slot(name, "values", "element")
            self._program.stages["prepare"].append(Statement(name, "element", parse_code(code)))

    def _convert_derivative(self, variable: Variable) -> ast.expr:
        """The kernel's time is in time units."""
        value = self._converter.convert(variable.formula) if variable.formula else parse_code("0")
        match value:
            case ast.BinOp(left, ast.Div(), ast.Name("time_unit__shared")):
                value = left
            case _:
                value = ast.BinOp(value, ast.Mult(), ast.Name("time_unit__shared"))
        if variable.name in self._system.learned:
            value = ast.BinOp(value, ast.Mult(), ast.Name("bc_learning__shared"))
        return value

    def _add_guard(self, guard: Guard, stage: Stage) -> None:
        name, loop = f"bc_guard_{len(self._program.guards)}", LEVELS[guard.formula.section]
        self._program.add_slot(name, "guard", loop)
        self._program.guards[name] = guard.kind, stage
        value = self._converter.convert(guard.formula, guard.kind == GuardKind.JUMP)
        self._program.stages[stage].append(
            Statement(name, loop, self._optimizer.optimize(value, loop, stage))
        )

"""The time step of a model's state variables in a twin, as abstract Brian2 statements.

Each derivative is evaluated once in a step, because the spikes that it depends on arrive once.
"""

import ast
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Literal

from ...model.expressions import (
    RANDOM_FUNCTIONS,
    find_called_functions,
    find_names,
    is_noise,
    parse_expression,
    substitute_names,
)
from ...model.system import Formula, IndexMode, Section, System, Variable
from ..network.equations import format_unit

type Method = Literal["euler", "adams_bashforth", "heun"]


def is_random(formula: Formula) -> bool:
    return not RANDOM_FUNCTIONS.isdisjoint(find_called_functions(parse_expression(formula.code)))


def choose_method(system: System, state: Variable) -> Method:
    """Euler's method has no memory, so a probe freezes a learned variable in its first step."""
    assert state.formula
    if any(map(is_noise, find_names(parse_expression(state.formula.code)))):
        return "heun"
    return "euler" if state.name in system.learned else "adams_bashforth"


def inline_expressions(system: System, formula: Formula) -> Formula:
    """Replace the deterministic subexpressions of the formula's own section by their code."""
    reads: dict[str, tuple[str, IndexMode]] = {}

    def expand_name(identifier: str) -> str:
        if identifier not in formula.reads:
            return identifier
        name, via = formula.reads[identifier]
        variable = system.variables[name]
        is_own = (variable.kind, variable.section, via) == ("expression", formula.section, "own")
        if is_own and variable.formula and not is_random(variable.formula):
            inlined = inline_expressions(system, variable.formula)
            reads.update(inlined.reads)
            return inlined.code
        reads[identifier] = name, via
        return identifier

    return Formula(substitute_names(formula.code, expand_name), formula.section, reads)


def find_linear_coefficient(system: System, state: Variable) -> Formula | None:
    """Return the slope of a state's derivative in that state, with every function held constant."""
    assert state.formula
    formula = inline_expressions(system, state.formula)

    def differentiate(node: ast.expr) -> str | None:
        match node:
            case ast.Name(name) if formula.reads.get(name) == (state.name, "own"):
                return "1"
            case ast.UnaryOp(ast.USub(), operand) if slope := differentiate(operand):
                return f"-({slope})"
            case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult() | ast.Div() as operator, right):
                first, second = ast.unparse(left), ast.unparse(right)
                templates = {
                    ast.Add: ("{}", "{}"),
                    ast.Sub: ("{}", "-({})"),
                    ast.Mult: (f"({{}})*({second})", f"({first})*({{}})"),
                    ast.Div: (f"({{}})/({second})", ""),
                }[type(operator)]
                slopes = zip(templates, map(differentiate, (left, right)), strict=True)
                return " + ".join(text.format(slope) for text, slope in slopes if text and slope)
        return None

    code = not is_random(formula) and differentiate(parse_expression(formula.code))
    if not code or choose_method(system, state) == "heun":
        return None
    names = find_names(parse_expression(code))
    return replace(formula, code=code, reads={k: v for k, v in formula.reads.items() if k in names})


def list_step_formulas(system: System, state: Variable) -> list[Formula]:
    """Return the derivative as `Stepper` evaluates it, and any linear coefficient that it uses."""
    assert state.formula
    method = choose_method(system, state)
    if method == "heun":
        return [inline_expressions(system, state.formula)]
    coefficient = method == "adams_bashforth" and find_linear_coefficient(system, state)
    return [state.formula, coefficient] if coefficient else [state.formula]


class Stepper:
    """The statements that assign `bc_increment_<name>` for each state of one section.

    With inputs that are constant over a step, the Adams-Bashforth method puts a state at the middle
    of the step, so the products in the learning rule have a second-order error.
    """

    def __init__(
        self, system: System, section: Section, translate: Callable[[Formula], str], gate: str
    ) -> None:
        """`gate` is the variable that is 0 while learning is off."""
        self._system, self._translate, self._gate = system, translate, gate
        self.states = [
            v for v in system.get_variables("state") if v.section == section and v.formula
        ]
        self.methods = {state.name: choose_method(system, state) for state in self.states}

    def declare_history(self) -> Iterator[str]:
        for state in self.states:
            if self.methods[state.name] == "adams_bashforth":
                yield f"bc_previous_change_{state.name} : {format_unit(state)}"

    def build_increments(self) -> Iterator[str]:
        noisy_changes = {}
        for state in self.states:
            name, method = state.name, self.methods[state.name]
            derivative, *coefficients = map(
                self._translate, list_step_formulas(self._system, state)
            )
            change = f"dt*({derivative})"
            change = f"{self._gate}*{change}" if name in self._system.learned else change
            if method == "heun":
                noisy_changes[name] = change
            elif method == "euler":
                yield f"bc_increment_{name} = {change}"
            else:
                # A state that learning has made too fast for the step relaxes at the stable limit.
                change += "".join(f"/clip(-2*dt*({code}), 1, inf)" for code in coefficients)
                yield f"bc_change_{name} = {change}"
                yield f"bc_increment_{name} = 1.5*bc_change_{name} - 0.5*bc_previous_change_{name}"
                yield f"bc_previous_change_{name} = bc_change_{name}"
        yield from _build_heun_increments(noisy_changes)

    def build_updates(self) -> Iterator[str]:
        return (f"{name} += bc_increment_{name}" for name in self.methods)


def _build_heun_increments(changes: Mapping[str, str]) -> Iterator[str]:
    """Stratonovich's interpretation, as on the other engines."""
    names = (name for code in changes.values() for name in find_names(parse_expression(code)))
    samples = {name: f"bc_noise_{name}" for name in sorted(filter(is_noise, names))}
    predictions = {name: f"{name} + bc_change_{name}" for name in changes} | samples
    yield from (f"{sample} = randn()/sqrt(dt)" for sample in samples.values())
    for name, code in changes.items():
        yield f"bc_change_{name} = {substitute_names(code, lambda k: samples.get(k, k))}"
    for name, code in changes.items():
        corrected = substitute_names(code, lambda k: predictions.get(k, k))
        yield f"bc_increment_{name} = (bc_change_{name} + ({corrected}))/2"

"""Guards: the subexpressions whose values show where a model has a jump or a narrow feature.

A pulse can be zero at every stage of a step, but the arguments that shape it are not. An engine
that resolves the guards therefore cannot step over it.
"""

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache

from .expressions import find_names, is_boolean, parse_expression
from .system import Formula, System

_EXPONENTIAL_FUNCTIONS = frozenset({"exp", "expm1", "exprel", "sinh", "cosh"})
ROUNDING_FUNCTIONS = frozenset({"int", "floor", "ceil"})
#: Scales a divisor so that only its relative change counts.
_RELATIVE_SCALE = "1e100"


class GuardKind(IntEnum):
    #: The formula jumps where the guard changes sign.
    JUMP = 0
    #: The formula's derivative jumps where the guard changes sign.
    CORNER = 1
    #: The formula varies on a scale of 1 near a guard of 0, and of the guard's magnitude elsewhere.
    SCALE = 2
    #: The formula is periodic in the guard, which is in radians.
    PHASE = 3
    #: The formula's slope is infinite where the guard is 0.
    ROOT = 4


type _GuardCodes = Iterator[tuple[GuardKind, str]]


@dataclass(frozen=True)
class Guard:
    kind: GuardKind
    formula: Formula
    #: The variable whose formula contains the guard.
    variable: str


@lru_cache(maxsize=256)
def find_guards(system: System, outputs: tuple[str, ...] = ("response",)) -> tuple[Guard, ...]:
    """Return the guards of the formulas that the states and `outputs` depend on."""
    roots = [*outputs, *(variable.name for variable in system.get_variables("state"))]
    names = find_dependencies(system, roots)
    guards = [
        guard
        for name in names
        for guard in _GuardFinder(system, name).find_guards(is_switch_operand=False)
    ]
    switches = [guard for guard in guards if guard.kind <= GuardKind.CORNER]
    operands = [name for guard in switches for name in guard.formula.variables]
    for name in find_dependencies(system, operands, through_states=False):
        guards += _GuardFinder(system, name).find_guards(is_switch_operand=True)
    return tuple({(g.kind, g.formula.section, g.formula.code): g for g in guards}.values())


def find_dependencies(
    system: System, names: Iterable[str], through_states: bool = True
) -> list[str]:
    """Return those of `names` and their transitive operands that have a formula."""
    visited: dict[str, None] = {}
    pending = list(names)
    for name in pending:
        variable = system.variables[name]
        is_excluded = variable.kind == "state" and not through_states
        if variable.formula and name not in visited and not is_excluded:
            visited[name] = None
            pending += variable.formula.variables
    return list(visited)


@lru_cache(maxsize=256)
def find_varying_names(system: System) -> frozenset[str]:
    """Return the variables that can change between two stimulus edges."""
    varying = set(system.timer_names)
    for name, variable in system.variables.items():
        operands = variable.formula.variables if variable.formula else ()
        if (variable.kind == "state" and variable.formula) or not varying.isdisjoint(operands):
            varying.add(name)
    return frozenset(varying)


class _GuardFinder:
    def __init__(self, system: System, variable: str) -> None:
        formula = system.variables[variable].formula
        assert formula
        self._system, self._variable, self._formula = system, variable, formula

    def find_guards(self, is_switch_operand: bool) -> Iterator[Guard]:
        for kind, code in self._visit_node(parse_expression(self._formula.code), is_switch_operand):
            tree, reads = ast.parse(code, mode="eval").body, self._formula.reads
            if self._is_varying(tree):
                guard_reads = {name: reads[name] for name in find_names(tree) if name in reads}
                formula = Formula(ast.unparse(tree), self._formula.section, guard_reads)
                yield Guard(kind, formula, self._variable)

    def _is_varying(self, node: ast.expr) -> bool:
        varying, reads = find_varying_names(self._system), self._formula.reads
        return any(name in reads and reads[name][0] in varying for name in find_names(node))

    def _visit_node(self, node: ast.expr, is_switch_operand: bool) -> _GuardCodes:
        matches = list(self._match_node(node, is_switch_operand))
        yield from matches
        is_switch_operand |= any(kind <= GuardKind.CORNER for kind, _ in matches)
        children = [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
        gate = ""
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
            # A feature that is multiplied by an absent stimulus needs no steps.
            factors = [c for c in children if self._reads_stimulus(c) and not self._is_varying(c)]
            gate = "".join(f" * int(({ast.unparse(factor)}) != 0)" for factor in factors)
        for child in children:
            for kind, code in self._visit_node(child, is_switch_operand):
                yield kind, f"({code}){gate}"

    def _reads_stimulus(self, node: ast.expr) -> bool:
        reads = self._formula.reads
        return any(name in reads and reads[name][0] in ("cs", "z") for name in find_names(node))

    def _match_node(self, node: ast.expr, is_switch_operand: bool) -> _GuardCodes:
        match node:
            case ast.Compare(left, _, [right]):
                yield GuardKind.JUMP, _format_code("{} - {}", left, right)
            case ast.Call(ast.Name("sign"), [operand]):
                yield GuardKind.JUMP, _format_code("{}", operand)
            case ast.Call(ast.Name(name), [operand]) if name in ROUNDING_FUNCTIONS:
                if not is_boolean(operand, self._system.get_boolean_names(self._formula)):
                    yield from _make_integer_guards(_format_code("{}", operand))
            case ast.BinOp(left, ast.Mod() | ast.FloorDiv(), right):
                yield from _make_integer_guards(_format_code("{} / {}", left, right))
            case ast.Call(ast.Name("abs"), [operand]):
                yield GuardKind.CORNER, _format_code("{}", operand)
            case ast.Call(ast.Name("clip"), [operand, *bounds]):
                for bound in bounds:
                    if "inf" not in find_names(bound):
                        yield GuardKind.CORNER, _format_code("{} - {}", operand, bound)
            case ast.Call(ast.Name("sin" | "cos" | "tan"), [operand]):
                yield GuardKind.PHASE, _format_code("{}", operand)
            case ast.Call(ast.Name("sqrt" | "log" | "log10"), [operand]):
                yield GuardKind.ROOT, _format_code("{}", operand)
            case ast.Call(ast.Name("tanh" | "arctan"), [operand]):
                yield GuardKind.SCALE, _format_code("2 * {}", operand)
            case ast.Call(ast.Name(name), [operand]) if name in _EXPONENTIAL_FUNCTIONS:
                yield GuardKind.SCALE, _format_code("{}", operand)
            case ast.BinOp(_, ast.Div(), divisor) if not self._is_exponential(divisor):
                yield GuardKind.SCALE, _format_code(f"{_RELATIVE_SCALE} * {{}}", divisor)
            case ast.BinOp(base, ast.Pow(), exponent):
                yield from self._match_power(base, exponent)
                if is_switch_operand:  # the operand of the switch has an extremum at this zero
                    yield GuardKind.CORNER, _format_code("{}", base)

    def _match_power(self, base: ast.expr, exponent: ast.expr) -> _GuardCodes:
        if self._is_varying(exponent):
            yield GuardKind.SCALE, _format_code("{} * log(abs({}))", exponent, base)
        if not (isinstance(exponent, ast.Constant) and float(ast.literal_eval(exponent)) % 1 == 0):
            yield GuardKind.ROOT, _format_code("{}", base)
        is_moderate = isinstance(exponent, ast.Constant) and ast.literal_eval(exponent) <= 8
        if not is_moderate and not self._is_exponential(base):
            # A negative power divides by the base; a high one is exp(exponent*(base - 1)) near 1.
            factor = f"({{1}} + {_RELATIVE_SCALE} * int({{1}} < 0))"
            yield (
                GuardKind.SCALE,
                _format_code(f"(abs({{0}}) - int({{1}} >= 0)) * {factor}", base, exponent),
            )

    def _is_exponential(self, node: ast.expr) -> bool:
        """Whether `node` is like `1 + exp(u)`, for which the guard on `u` suffices."""
        match node:
            case ast.Call(ast.Name(name)):
                return name in _EXPONENTIAL_FUNCTIONS
            case ast.BinOp(left, ast.Add() | ast.Mult() | ast.Pow(), right):
                return all(
                    self._is_exponential(n) or not self._is_varying(n) for n in (left, right)
                )
        return False


def _make_integer_guards(code: str) -> _GuardCodes:
    yield GuardKind.JUMP, f"sin(pi * ({code}))"
    yield GuardKind.PHASE, f"pi * ({code})"


def _format_code(template: str, *operands: ast.expr) -> str:
    return template.format(*(f"({ast.unparse(operand)})" for operand in operands))

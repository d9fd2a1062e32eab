"""Converts `tolerance` to the error bounds of each step.

A corner or a root needs tighter bounds than smooth equations do, so the formulas are inspected.
"""

import ast
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum, auto
from functools import lru_cache

import numpy as np

from ...model.expressions import find_names, parse_expression
from ...model.guards import find_dependencies, find_varying_names
from ...model.system import Formula, System
from .rendering import get_small_integer

#: A fixed step whose own error estimate is above this is refused.
_MAX_FIXED_STEP_ERROR = 1e-2


class Hazard(Enum):
    #: A jump in a value or in its slope, which the method's error estimate underestimates.
    CORNER = auto()
    #: An infinite slope at zero, which also magnifies tiny values.
    ROOT = auto()
    #: A ratio or a general power, in which tiny values can matter.
    RATIO = auto()


NONSMOOTH_HAZARDS = {Hazard.CORNER, Hazard.ROOT}
_FUNCTION_HAZARDS = {
    **dict.fromkeys(("abs", "clip", "int", "floor", "ceil"), Hazard.CORNER),
    **dict.fromkeys(("sqrt", "log", "log10", "sign"), Hazard.ROOT),
}


@lru_cache(maxsize=256)
def compute_error_bounds(
    system: System, measured: tuple[str, ...], tolerance: float, fixed_step: float | None
) -> Mapping[str, float | np.ndarray]:
    """The `Job` fields that stepper.h reads. The factors come from the accuracy tests."""
    magnifies = _magnifies_small_values(system)
    negligible = 1e-15 if magnifies else min(1e-10, tolerance * 1e-5)
    if fixed_step:
        return {
            "step_tolerances": np.full(len(system.variables), _MAX_FIXED_STEP_ERROR),
            **dict.fromkeys(("relative_bound", "absolute_bound"), _MAX_FIXED_STEP_ERROR),
            **dict.fromkeys(("area_tolerance", "min_budget", "small_transient"), 1.0),
            **dict.fromkeys(("time_resolution", "magnitude_floor"), 0.0),
            "negligible": negligible,
        }
    return {
        "step_tolerances": tolerance * _compute_tolerance_factors(system, measured),
        "relative_bound": min((300 if magnifies else 1000) * tolerance, 0.01),
        "absolute_bound": negligible / 10,
        "area_tolerance": 3 * tolerance,
        "min_budget": 2e-5,
        "small_transient": 100 * tolerance,
        "time_resolution": tolerance / 1000,
        "magnitude_floor": 0.0 if find_learning_hazards(system) - {Hazard.CORNER} else 0.01,
        "negligible": negligible,
    }


def _compute_tolerance_factors(system: System, measured: tuple[str, ...]) -> np.ndarray:
    """Return the multiple of the tolerance that one step may use, for each variable.

    The errors of a learned variable accumulate over the trials, those of its operands fade, and
    any other variable affects only the response.
    """
    operands = [*_find_learning_dependencies(system), *find_dependencies(system, measured)]
    factors = dict.fromkeys(system.variables, 10.0) | dict.fromkeys(operands, 1.0)
    return np.array([*(factors | dict.fromkeys(system.learned, 0.1)).values()])


def _find_learning_dependencies(system: System) -> list[str]:
    sources = [source for targets in system.updates.values() for source in targets.values()]
    return find_dependencies(system, [*system.learned, *sources])


@lru_cache(maxsize=256)
def find_learning_hazards(system: System) -> set[Hazard]:
    """Return the hazards of the formulas that the learned variables depend on."""
    return _find_hazards(system, _find_learning_dependencies(system))


def is_proportional(system: System, state: str) -> bool:
    """Whether every term of a state's derivative has the state itself as a factor."""

    def vanishes(formula: Formula | None) -> bool:
        def is_zero(node: ast.expr) -> bool:
            match node:
                case ast.Name(identifier) if formula and identifier in formula.reads:
                    name, via = formula.reads[identifier]
                    read = system.variables[name]
                    follows = read.kind == "expression" and vanishes(read.formula)
                    return via == "own" and (name == state or follows)
                case ast.BinOp(left, ast.Add() | ast.Sub(), right):
                    return is_zero(left) and is_zero(right)
                case ast.BinOp(left, ast.Mult(), right):
                    return is_zero(left) or is_zero(right)
                case ast.BinOp(operand, ast.Div() | ast.Pow()) | ast.UnaryOp(ast.USub(), operand):
                    return is_zero(operand)
            return False

        return formula is not None and is_zero(parse_expression(formula.code))

    return vanishes(system.variables[state].formula)


@lru_cache(maxsize=256)
def _magnifies_small_values(system: System) -> bool:
    return bool(_find_hazards(system, system.variables) - {Hazard.CORNER})


def _find_hazards(system: System, names: Iterable[str]) -> set[Hazard]:
    formulas = (system.variables[name].formula for name in names)
    return {hazard for formula in formulas if formula for hazard in _scan_formula(formula, system)}


def _scan_formula(formula: Formula, system: System) -> Iterator[Hazard]:
    varying = find_varying_names(system)

    def varies(node: ast.expr) -> bool:
        read = {formula.reads[name][0] for name in find_names(node) if name in formula.reads}
        # A corner in time alone is located exactly, and magnifies no error of a state.
        is_corner = isinstance(node, ast.Call) and ast.unparse(node.func) in ("abs", "clip")
        return bool(read & varying - (set(system.timer_names) if is_corner else set()))

    for node in ast.walk(parse_expression(formula.code)):
        match node:
            case ast.BinOp(base, ast.Pow(), exponent) if varies(base):
                whole = get_small_integer(exponent)
                if whole is None or whole < 0:
                    yield Hazard.ROOT if whole is None else Hazard.RATIO
            case ast.BinOp(_, ast.Div(), divisor) if varies(divisor):
                yield Hazard.RATIO
            case ast.Compare(left, _, [right]) if varies(node) and 0 in map(
                get_small_integer, (left, right)
            ):
                yield Hazard.ROOT  # as sign(x)
            case ast.BinOp(_, ast.Mod() | ast.FloorDiv()) | ast.Compare() if varies(node):
                yield Hazard.CORNER
            case ast.Call(ast.Name(function)) if function in _FUNCTION_HAZARDS and varies(node):
                yield _FUNCTION_HAZARDS[function]

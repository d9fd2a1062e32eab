"""Conversion of one expression to a `Formula`, and the check of its units."""

import ast
from collections.abc import Mapping
from typing import Any

import brian2

from ..brian.internals import CONSTANT_VALUES, get_expression_dimensions
from ..errors import InputError
from .expressions import find_called_functions, find_names, insert_casts, is_noise, parse_expression
from .names import resolve_identifier
from .system import Formula, Section, Variable


def parse_formula(
    code: str, section: Section, variables: Mapping[str, Variable], is_boolean: bool = False
) -> Formula:
    tree = parse_expression(code)
    if "timestep" in find_called_functions(tree):
        raise InputError("A model is in continuous time, so it cannot call timestep().")
    names = [n for n in find_names(tree) if n not in CONSTANT_VALUES and not is_noise(n)]
    reads = {name: resolve_identifier(name, section, variables) for name in names}
    booleans = {identifier for identifier, (name, _) in reads.items() if variables[name].boolean}
    return Formula(ast.unparse(insert_casts(tree, booleans, is_boolean)), section, reads)


def infer_dimensions(formula: Formula, variables: Mapping[str, Variable]) -> Any:
    operand_types = {
        identifier: (variables[name].dimensions, variables[name].boolean)
        for identifier, (name, _) in formula.reads.items()
    }
    for name in filter(is_noise, find_names(parse_expression(formula.code))):
        operand_types[name] = (brian2.second.dim**-0.5, False)
    try:
        return get_expression_dimensions(formula.code, operand_types)
    except (brian2.DimensionMismatchError, SyntaxError, TypeError, ValueError) as error:
        raise InputError(f"Wrong units or arguments in {formula.code!r}: {error}") from None


def check_units(
    formula: Formula,
    dimensions: Any,
    variables: Mapping[str, Variable],
    is_derivative: bool = False,
) -> None:
    actual = infer_dimensions(formula, variables)
    expected = dimensions / brian2.second.dim if is_derivative else dimensions
    if actual != expected:
        hint = " Divide it by time_unit." if is_derivative and actual == dimensions else ""
        raise InputError(
            f"Wrong units: {formula.code!r} has the unit {actual}, but needs {expected}.{hint}"
        )

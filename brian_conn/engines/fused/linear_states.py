"""Finds the states that have a closed form within a segment: `dx/dt = rate*x + drive`."""

import ast
from collections.abc import Callable
from typing import NamedTuple

from ...model.expressions import find_names
from ...model.guards import find_varying_names
from ...model.system import Formula, System
from .program import split_read

_ZERO = ast.Constant(0.0)


class LinearTerms(NamedTuple):
    """Both are constant within a segment."""

    rate: ast.expr
    drive: ast.expr


class _NonlinearError(Exception):
    pass


def split_linear_terms(
    system: System, state: str, derivative: ast.expr, convert: Callable[[Formula], ast.expr]
) -> LinearTerms | None:
    """Return the terms of the `derivative` of a state of the cues, or None if it is not linear."""
    varying = find_varying_names(system) | {"bc_elapsed"}

    def is_constant(node: ast.expr) -> bool:
        return not any(split_read(name)[0] in varying for name in find_names(node))

    def split(node: ast.expr) -> LinearTerms:
        match node:
            case _ if is_constant(node):
                return LinearTerms(_ZERO, node)
            case ast.Name(read) if read == f"{state}__j":
                return LinearTerms(ast.Constant(1.0), _ZERO)
            case ast.Name(read) if read.endswith("__j"):
                variable = system.variables[split_read(read)[0]]
                if variable.kind == "expression" and variable.formula:
                    return split(convert(variable.formula))
            case ast.UnaryOp(ast.USub(), operand):
                return split(ast.BinOp(_ZERO, ast.Sub(), operand))
            case ast.BinOp(left, ast.Add() | ast.Sub() as operator, right):
                pairs = zip(split(left), split(right), strict=True)
                return LinearTerms(*(ast.BinOp(a, operator, b) for a, b in pairs))
            case ast.BinOp(left, ast.Mult() | ast.Div() as operator, right) if is_constant(right):
                return LinearTerms(*(ast.BinOp(term, operator, right) for term in split(left)))
            case ast.BinOp(left, ast.Mult() as operator, right) if is_constant(left):
                return split(ast.BinOp(right, operator, left))
        raise _NonlinearError

    try:
        return split(derivative)
    except _NonlinearError:
        return None

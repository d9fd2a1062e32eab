"""Restrictions on an expression that Brian2 itself would report only once a network runs."""

import ast
from collections import Counter
from collections.abc import Iterable
from typing import Any

import sympy

from ..brian.internals import str_to_sympy
from ..errors import InputError
from .expressions import RANDOM_FUNCTIONS, find_names, is_noise, parse_expression
from .system import Variable


def check_restrictions(code: str) -> None:
    """Raise InputError if Brian2 could not generate correct code for `code`."""
    tree = parse_expression(code)
    calls = Counter(ast.unparse(n.func) for n in ast.walk(tree) if isinstance(n, ast.Call))
    for name in sorted(RANDOM_FUNCTIONS):
        if calls[name] > 1:
            raise InputError(
                f"{code!r} calls {name}() {calls[name]} times, but Brian2 allows one call in an "
                f"expression. Put each call on a separate line, as in 'first = {name}(...) : 1'."
            )
    if not _is_linear_in_noise(tree):
        raise InputError(
            f"{code!r} is not linear in its noise. Write it as f + g*xi, where f and g contain no "
            "noise."
        )


def check_real_values(variables: Iterable[Variable]) -> None:
    """Raise InputError for a formula that SymPy reduces to a division by zero or a complex number.

    `variables` are in dependency order. Brian2 substitutes subexpressions, so this does too.
    """
    numbers: dict[str, Any] = {}
    for variable in sorted(variables, key=lambda variable: variable.kind == "state"):
        if formula := variable.formula:
            substitutions = {
                str_to_sympy(identifier): numbers[name]
                for identifier, (name, _) in formula.reads.items()
                if name in numbers
            }
            try:
                value = sympy.sympify(str_to_sympy(formula.code)).xreplace(substitutions)
                value = value.replace(sympy.Function("sqrt"), sympy.sqrt)  # Brian2's is opaque
            except AttributeError, SyntaxError, TypeError, ValueError:  # such as log(0) < 1
                value = sympy.nan
            if any(map(_is_non_real_number, sympy.preorder_traversal(value))):
                raise InputError(
                    f"{formula.section} equations, at {variable.name!r}: {formula.code!r} has no "
                    "real value, as after a division by zero or the root of a negative number."
                )
            if variable.kind == "expression" and value.is_Number:
                numbers[variable.name] = value


def _is_non_real_number(node: Any) -> bool:
    return node is sympy.nan or (node.is_number and node.is_extended_real is False)


def _has_noise(node: ast.expr) -> bool:
    return any(map(is_noise, find_names(node)))


def _is_linear_in_noise(node: ast.expr) -> bool:
    match node:
        case ast.BinOp(left, ast.Add() | ast.Sub(), right):
            return _is_linear_in_noise(left) and _is_linear_in_noise(right)
        case ast.BinOp(left, ast.Mult() | ast.Div(), right) if not _has_noise(right):
            return _is_linear_in_noise(left)
        case ast.BinOp(left, ast.Mult(), right) if not _has_noise(left):
            return _is_linear_in_noise(right)
        case ast.UnaryOp(ast.UAdd() | ast.USub(), operand):
            return _is_linear_in_noise(operand)
    return isinstance(node, ast.Name) or not _has_noise(node)

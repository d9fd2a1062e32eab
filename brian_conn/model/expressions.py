"""Parsing, inspection and rewriting of equations. Only arithmetic is accepted."""

import ast
import math
import operator
import re
from collections.abc import Callable, Container, Mapping
from contextlib import suppress
from typing import Any

import brian2

from ..brian.internals import FUNCTION_NAMES, EquationError
from ..errors import InputError, make_unknown_name_error

RANDOM_FUNCTIONS = frozenset({"rand", "randn", "poisson"})
# Brian2 hands expressions to SymPy, which evaluates any string literal in them as Python.
_INVALID_CHARACTER = re.compile(r"[^A-Za-z0-9_+\-*/%<>=!().,: \t\n]")
_ALLOWED_NODE_TYPES = (
    *(ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow),
    *(ast.Compare, ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq, ast.NotEq),
    *(ast.UnaryOp, ast.UAdd, ast.USub, ast.Not, ast.BoolOp, ast.And, ast.Or),
    *(ast.Name, ast.Load, ast.Call, ast.Constant),
)
_OPERATIONS: Mapping[type, Callable[..., float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: math.pow,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
}


def sanitize_text(text: str) -> str:
    """Strip comments, and reject text that Brian2 could evaluate as Python."""
    lines = [line.partition("#")[0].replace("\xa0", " ").rstrip() for line in text.splitlines()]
    for line in lines:
        if match := _INVALID_CHARACTER.search(line):
            hint = " A power is written **." if match[0] == "^" else ""
            raise InputError(f"Invalid character {match[0]!r} in {line.strip()!r}.{hint}")
        if re.search(r":.*\*\*[-\d. ]*\*\*", line):
            raise InputError(f"The unit in {line.strip()!r} has a power of a power.")
    return "\n".join(lines)


def parse_equations(text: str) -> list[Any]:
    """Return the Brian2 `SingleEquation` for each line of `text`."""
    sanitized = sanitize_text(text)
    for fragment in sanitized.split(":"):
        with suppress(SyntaxError):  # Brian2 reports it below, with more detail
            _check_constants(
                ast.parse(" ".join(fragment.partition("=")[2].split()), mode="eval").body
            )
    try:
        return list(brian2.Equations(sanitized).values())
    except (EquationError, SyntaxError, TypeError, ValueError, AttributeError) as error:
        cause = f" {error.__cause__}" if isinstance(error.__cause__, ValueError) else ""
        raise InputError(
            f"{error}{cause}\nEach line is 'dx/dt = ... : unit', 'x = ... : unit' or 'x : unit'."
        ) from None


def parse_expression(code: str) -> ast.expr:
    """Parse `code`, which may contain only arithmetic and Brian2's functions."""
    try:
        tree = ast.parse(" ".join(sanitize_text(code).split()), mode="eval").body
    except SyntaxError:
        raise InputError(f"{code!r} is not an expression.") from None
    for node in ast.walk(tree):
        if (
            not isinstance(node, _ALLOWED_NODE_TYPES)
            or (isinstance(node, ast.Constant) and not isinstance(node.value, int | float))
            or (isinstance(node, ast.Call) and not isinstance(node.func, ast.Name))
            or (isinstance(node, ast.Compare) and len(node.ops) > 1)
        ):
            raise InputError(f"{code!r} may contain only arithmetic and unchained comparisons.")
    for name in find_called_functions(tree) - FUNCTION_NAMES:
        raise make_unknown_name_error("function", name, sorted(FUNCTION_NAMES))
    _check_constants(tree)
    return tree


def _check_constants(tree: ast.expr) -> None:
    """Reject constants such as 1/0 and 9**9**9, for which SymPy returns zoo or does not return."""

    def fold_constant(node: ast.AST) -> float | None:
        operands = [fold_constant(n) for n in ast.iter_child_nodes(node) if isinstance(n, ast.expr)]
        operation = _OPERATIONS.get(type(getattr(node, "op", None)))
        try:
            if isinstance(node, ast.Constant) and isinstance(node.value, int | float):
                result = float(node.value)
            elif operation and None not in operands:
                result = operation(*operands)
            else:
                return None
        except ArithmeticError, ValueError:
            result = math.nan
        if not math.isfinite(result):
            raise InputError(f"{ast.unparse(node)!r} is not a finite number.")
        return result

    fold_constant(tree)


def insert_casts(node: ast.expr, boolean_names: Container[str], needs_boolean: bool) -> ast.expr:
    """Return `node` with the explicit casts between Booleans and numbers that Brian2 requires."""
    if isinstance(node, ast.Constant) and isinstance(node.value, bool):
        node = ast.Constant(int(node.value))
    is_logical = isinstance(node, ast.BoolOp) or isinstance(getattr(node, "op", None), ast.Not)
    is_cast = isinstance(node, ast.Call) and ast.unparse(node.func) == "int"

    def cast_operand(operand: ast.expr) -> ast.expr:
        keeps_boolean = is_cast and is_boolean(operand, boolean_names)
        return insert_casts(operand, boolean_names, is_logical or keeps_boolean)

    replace_operands(node, cast_operand)
    if is_boolean(node, boolean_names) == needs_boolean:
        return node
    if needs_boolean:
        return ast.Compare(node, [ast.NotEq()], [ast.Constant(0)])
    return ast.Call(ast.Name("int"), [node], [])


def replace_operands(node: ast.expr, transform: Callable[[ast.expr], ast.expr]) -> None:
    """Replace each direct operand of `node` with `transform(operand)`, in place."""
    for field, child in ast.iter_fields(node):
        if field != "func" and isinstance(child, ast.expr):
            setattr(node, field, transform(child))
        elif isinstance(child, list) and field != "ops":
            child[:] = map(transform, child)


def is_boolean(node: ast.expr, boolean_names: Container[str]) -> bool:
    if isinstance(node, ast.Name):
        return node.id in boolean_names
    is_negation = isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not)
    return is_negation or isinstance(node, ast.Compare | ast.BoolOp)


def find_called_functions(tree: ast.expr) -> set[str]:
    return {ast.unparse(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}


def find_names(tree: ast.expr) -> list[str]:
    """Return the distinct names that `tree` reads, excluding function names."""
    called = {id(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}
    names = (n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and id(n) not in called)
    return list(dict.fromkeys(names))


def substitute_names(code: str, replacement: Callable[[str], str]) -> str:
    """Return `code` with each name that it reads replaced by `replacement(name)`."""

    def substitute(node: ast.expr) -> ast.expr:
        if isinstance(node, ast.Name):
            return ast.parse(replacement(node.id), mode="eval").body
        replace_operands(node, substitute)
        return node

    return ast.unparse(substitute(ast.parse(code, mode="eval").body))


def is_noise(name: str) -> bool:
    return name == "xi" or name.startswith("xi_")

"""Rewrites expressions so that every Brian2 target computes them in double precision."""

import ast
from collections.abc import Container

from ...model.discontinuities import rewrite_arithmetic
from ...model.expressions import is_boolean
from ...model.guards import ROUNDING_FUNCTIONS

#: A variable that is 0 in every unit. Brian2 and the compilers replace division by a scalar with
#: multiplication by its reciprocal, so this is added to such a divisor.
ZERO_VARIABLE = "bc_zero"
_INT32_RANGE = 2.0**30


def convert_to_float(code: str, is_exact: bool, boolean_names: Container[str]) -> str:
    """Integer powers truncate, and Brian2's rounding functions return 32-bit integers."""

    def rewrite(node: ast.expr, is_exact: bool) -> ast.expr:
        match node:
            case ast.Constant(int(value)) if not isinstance(value, bool):
                return ast.Constant(float(value))
            case ast.BinOp(base, ast.Pow(), ast.Constant(float(power))) if power in range(17):
                return ast.BinOp(base, ast.Pow(), ast.Constant(int(power)))
            case ast.BinOp(_, ast.Div(), ast.Constant() | ast.Name("n_elements")) if is_exact:
                node.right = ast.BinOp(node.right, ast.Add(), ast.Name(ZERO_VARIABLE))
            case ast.Call(ast.Name(name), [operand]) if name in ROUNDING_FUNCTIONS:
                if is_boolean(operand, boolean_names):
                    return ast.BinOp(ast.Constant(1.0), ast.Mult(), node)
                argument = ast.unparse(operand)
                high = f"{_INT32_RANGE} * int(({argument}) / {_INT32_RANGE})"
                return ast.parse(f"{high} + {name}(({argument}) - {high})", mode="eval").body
            case ast.Call(ast.Name("sign" | "poisson")):  # Brian2 would drop a factor of 1.0
                return ast.BinOp(node, ast.Add(), ast.Name(ZERO_VARIABLE))
        return node

    return ast.unparse(rewrite_arithmetic(ast.parse(code, mode="eval").body, is_exact, rewrite))

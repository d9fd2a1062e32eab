"""The operands of discontinuous functions, in which an engine must round correctly.

An error in the last digit would make `floor(49/49)` 0 and `int(2**3)` 7.
"""

import ast
from collections.abc import Callable
from functools import lru_cache

from .expressions import find_names, parse_expression, replace_operands
from .guards import ROUNDING_FUNCTIONS, find_dependencies
from .system import System


def _is_discontinuous(node: ast.expr) -> bool:
    match node:
        case ast.Compare() | ast.BinOp(_, ast.Mod() | ast.FloorDiv()):
            return True
        case ast.Call(ast.Name(name)):
            # The last three are NaN just beyond the end of their domain.
            return name in (*ROUNDING_FUNCTIONS, "sign", "sqrt", "arcsin", "arccos")
    return False


@lru_cache(maxsize=256)
def find_exact_variables(system: System) -> frozenset[str]:
    """Return the expressions and sums that the operand of a discontinuous function reads."""
    operands = [
        formula.reads[name][0]
        for variable in system.variables.values()
        if (formula := variable.formula)
        for node in ast.walk(parse_expression(formula.code))
        if isinstance(node, ast.expr) and _is_discontinuous(node)
        for name in find_names(node)
        if name in formula.reads
    ]
    return frozenset(find_dependencies(system, operands, through_states=False))


def rewrite_arithmetic(
    node: ast.expr, is_exact: bool, rewrite: Callable[[ast.expr, bool], ast.expr]
) -> ast.expr:
    """Replace each node, children first, with `rewrite(node, whether it must be exact)`."""
    is_exact |= _is_discontinuous(node)
    replace_operands(node, lambda operand: rewrite_arithmetic(operand, is_exact, rewrite))
    return rewrite(node, is_exact)

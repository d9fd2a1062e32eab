"""Expressions as branch-free C++ on doubles, so that the compiler can vectorise them."""

import ast
import math

from ...brian.internals import CPPNodeRenderer

_MAX_MULTIPLICATION_COUNT = 16
_SCALAR_FUNCTIONS = {"exp": "std::exp", "log": "std::log", "log_abs": "fused::scalar_log_abs"}


def get_small_integer(node: ast.expr) -> int | None:
    try:
        value = float(ast.literal_eval(node))
    except ValueError, OverflowError:
        return None
    return int(value) if value.is_integer() and abs(value) <= _MAX_MULTIPLICATION_COUNT else None


class VectorRenderer(CPPNodeRenderer):  # type: ignore[misc]
    """Functions come from vector_math.h. A truth value is 1.0 or 0.0."""

    def __init__(self, scalar: bool) -> None:
        """On a single value, the C library's functions are the faster."""
        super().__init__()
        self._special = _SCALAR_FUNCTIONS if scalar else {}

    def render_func(self, node: ast.Name) -> str:
        return self._special.get(node.id, f"fused::{node.id}_")

    def render_Constant(self, node: ast.Constant) -> str:
        value = float(str(node.value + 0))  # type: ignore[operator]
        return repr(value) if math.isfinite(value) else "INFINITY"

    def render_BinOp(self, node: ast.BinOp) -> str:
        if isinstance(node.op, ast.Add | ast.Sub | ast.Mult):
            return str(super().render_BinOp(node))
        left, right = map(self.render_element_parentheses, (node.left, node.right))
        match node.op:
            case ast.Pow():  # lowering has turned every other power into a call
                return f"fused::integer_power<{get_small_integer(node.right)}>({left})"
            case ast.Mod():
                return f"fused::modulo({left}, {right})"
            case ast.FloorDiv():
                return f"fused::floor_divide({left}, {right})"
        return f"{left} / {right}"

    def render_Compare(self, node: ast.Compare) -> str:
        return f"{super().render_Compare(node)} ? 1.0 : 0.0"

    def render_BoolOp(self, node: ast.BoolOp) -> str:
        terms = [self.render_element_parentheses(value) for value in node.values]
        if isinstance(node.op, ast.And):
            return " * ".join(terms)
        return f"{' + '.join(terms)} != 0.0 ? 1.0 : 0.0"

    def render_UnaryOp(self, node: ast.UnaryOp) -> str:
        if isinstance(node.op, ast.Not):
            return f"{self.render_element_parentheses(node.operand)} == 0.0 ? 1.0 : 0.0"
        return str(super().render_UnaryOp(node))

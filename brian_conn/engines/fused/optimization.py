"""Moves the parts of a statement to where they cost least: out of the step, or into a loop."""

import ast

from ...model.expressions import find_names, substitute_names
from ...model.system import Level
from .program import OWN_INDEX, Program, Stage, Statement, parse_code, split_read

_SLOW_FUNCTIONS = {"exp", "log", "log_abs", "tanh"}


class Optimizer:
    def __init__(self, program: Program, segment_constants: set[str]) -> None:
        self._program = program
        #: The slots that are constant within a segment.
        self.segment_constants = segment_constants
        self._hoisted: dict[str, str] = {}

    def optimize(self, node: ast.expr, loop: Level, stage: Stage) -> ast.expr:
        """Return what remains of `node` once its parts are statements of the program."""
        return self._split_slow_calls(self._hoist(node), loop, stage)

    def is_segment_constant(self, node: ast.expr) -> bool:
        return all(split_read(name)[0] in self.segment_constants for name in find_names(node))

    def _hoist(self, node: ast.expr) -> ast.expr:
        """Move segment constants to `prepare`, and replace division by one with multiplication."""
        indices = {split_read(name)[1] for name in find_names(node)}
        if isinstance(node, ast.Name | ast.Constant) or not indices:
            return node
        ends = indices - {"shared"}
        if self.is_segment_constant(node) and ends in (set(), {"i"}, {"j"}):
            as_own = substitute_names(
                ast.unparse(node), lambda n: n[:-1] + "j" if n.endswith("__i") else n
            )
            name = self.add_hoisted(parse_code(as_own), "element" if ends else "shared")
            return ast.Name(f"{name}__{ends.pop() if ends else 'shared'}")
        match node:
            case ast.BinOp(left, ast.Div(), right) if self.is_segment_constant(right):
                inverse = ast.BinOp(ast.Constant(1.0), ast.Div(), right)
                return ast.BinOp(self._hoist(left), ast.Mult(), self._hoist_if_possible(inverse))
            case ast.BinOp(left, operator, right):
                return ast.BinOp(self._hoist(left), operator, self._hoist(right))
            case ast.UnaryOp(sign, operand):
                return ast.UnaryOp(sign, self._hoist(operand))
            case ast.Call(function, arguments):
                return ast.Call(function, [self._hoist(argument) for argument in arguments], [])
        return node

    def _hoist_if_possible(self, node: ast.expr) -> ast.expr:
        ends = {split_read(name)[1] for name in find_names(node)} - {"shared"}
        return self._hoist(node) if ends in (set(), {"i"}, {"j"}) else node

    def _split_slow_calls(self, node: ast.expr, loop: Level, stage: Stage) -> ast.expr:
        """Give each slow function a loop of its own.

        The processor overlaps the iterations of short loops, but stalls on long dependency chains.
        """

        def extract_call(call: ast.Call) -> ast.expr:
            if ast.unparse(call.func) not in _SLOW_FUNCTIONS:
                return call
            name = f"bc_part_{len(self._program.slots)}"
            self._program.add_slot(name, "values", loop)
            is_uniform = loop == "element" and all(map(self._is_uniform_in_cue, find_names(call)))
            self._program.stages[stage].append(
                Statement(name, loop, call, ends_loop=True, once_per_cue=is_uniform)
            )
            return ast.Name(f"{name}__{OWN_INDEX[loop]}")

        class Splitter(ast.NodeTransformer):
            def visit_Call(self, call: ast.Call) -> ast.expr:
                return extract_call(ast.Call(call.func, [self.visit(a) for a in call.args], []))

        return Splitter().visit(parse_code(ast.unparse(node)))  # type: ignore[no-any-return]

    def _is_uniform_in_cue(self, read: str) -> bool:
        name, index = split_read(read)
        if index == "shared" or self._program.slots[name].table == "inputs":
            return name != "element" and index != "previous"
        statements = (
            s for stage in self._program.stages.values() for s in stage if s.target == name
        )
        source = next(statements, None)
        if source is None or source.loop != "element" or index == "previous":
            return False
        return all(map(self._is_uniform_in_cue, find_names(source.value)))

    def add_hoisted(self, value: ast.expr, level: Level) -> str:
        key = f"{level}: {ast.unparse(value)}"
        if key not in self._hoisted:
            name = self._hoisted[key] = f"bc_hoisted_{len(self._hoisted)}"
            self._program.add_slot(name, "values", level)
            self._program.stages["prepare"].append(Statement(name, level, value))
        return self._hoisted[key]

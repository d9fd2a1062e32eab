"""Converts a `Formula` to an expression over the kernel's slots and functions."""

import ast

from ...brian.internals import CONSTANT_VALUES
from ...model.discontinuities import rewrite_arithmetic
from ...model.expressions import RANDOM_FUNCTIONS, is_noise, substitute_names
from ...model.system import IS_DIAGONAL, LEVELS, Formula, Level
from .program import OWN_INDEX, Program, Stage, Statement, parse_code
from .rendering import get_small_integer

#: What the kernel computes by series, reciprocals or fused multiply-adds, unless it must be exact.
_APPROXIMATED_FUNCTIONS = {"exp", "expm1", "exprel", "log", "log1p", "log10"}
_APPROXIMATED_FUNCTIONS |= {"sinh", "cosh", "tanh"}
_EXACT_OPERATIONS = {ast.Mult: "exact_product", ast.Div: "exact_quotient", ast.Pow: "exact_power"}


class FormulaConverter:
    def __init__(self, program: Program) -> None:
        self._program, self._system = program, program.system
        #: The number of each random term.
        self._streams: dict[tuple[str, str], int] = {}

    def convert(self, formula: Formula, is_exact: bool = False, at_event: bool = False) -> ast.expr:
        loop = LEVELS[formula.section]

        def render_read(identifier: str) -> str:
            if is_noise(identifier):
                return self._render_random(
                    "randn", (formula.section, identifier), loop, "bc_xi_gain"
                )
            if identifier not in formula.reads:
                return repr(CONSTANT_VALUES[identifier]).replace("inf", "1e999")
            name, index_mode = formula.reads[identifier]
            if self._system.variables[name] is IS_DIAGONAL:
                return "int(bc_stimulus__i == bc_stimulus__j)"
            own = OWN_INDEX[self._system.variables[name].level]
            value = f"{name}__{ {'pre': 'i', 'previous': 'previous'}.get(index_mode, own) }"
            if name in self._system.timer_names:  # given as at the start of the segment
                value += " + bc_elapsed__shared"
            if name == "t":
                return f"({value}) * time_unit__shared"
            return f"mask_first_element(element__j, {value})" if index_mode == "previous" else value

        def rewrite(node: ast.expr, is_exact: bool) -> ast.expr:
            match node:
                case ast.Call(ast.Name(name), arguments) if name in RANDOM_FUNCTIONS:
                    key = f"{id(formula)}", name  # an expression calls each at most once
                    mean = ast.unparse(arguments[0]) if arguments else None
                    return parse_code(
                        self._render_random(name, key, loop, mean=mean, inline=at_event)
                    )
            return _use_exact_function(node, is_exact)

        tree = parse_code(substitute_names(formula.code, render_read))
        tree = rewrite_arithmetic(tree, is_exact, rewrite)
        return _PowerExpander().visit(tree)  # type: ignore[no-any-return]

    def _render_random(
        self,
        function: str,
        key: tuple[str, str],
        loop: Level,
        gain: str = "bc_noise_gain",
        mean: str | None = None,
        inline: bool = False,
    ) -> str:
        """Return the code for a random number, which is drawn once in a step unless `inline`."""
        stream = self._streams.setdefault(key, len(self._streams))
        unit = "(bc_stimulus__{0} * n_elements__shared + element__{0})"
        # With at most 10,000,000 lateral synapses, a unit's index is under 4096.
        units = {
            "shared": "0",
            "element": unit.format("j"),
            "pair": f"({unit.format('i')} * 4096 + {unit.format('j')})",
        }

        def draw_once(stage: Stage, kind: str, code: str) -> str:
            if inline:
                return code
            if (name := f"bc_{kind}_{stream}") not in self._program.slots:
                self._program.add_slot(name, "values", loop)
                self._program.stages[stage].append(
                    Statement(name, loop, parse_code(code), ends_loop=True)
                )
            return f"{name}__{OWN_INDEX[loop]}"

        def draw_bits(stage: Stage, counter: str) -> str:
            arguments = f"bc_key_0__shared, bc_key_1__shared, {counter}, {units[loop]}, {stream}"
            return draw_once(stage, "bits", f"generate_bits({arguments})")

        if function == "randn":
            bits = draw_bits("draw_pairs", "floor(bc_counter__shared * 0.5)")
            pair = draw_once("draw_pairs", "pair", f"generate_normal_pair({bits})")
            return draw_once("draw", "random", f"randn({gain}__shared, {pair}, bc_counter__shared)")
        bits = draw_bits("draw", "bc_counter__shared")
        if mean is not None:
            return f"{function}({mean}, {gain}__shared, {bits})"
        return draw_once("draw", "random", f"{function}({gain}__shared, {bits})")


class _PowerExpander(ast.NodeTransformer):
    """The sign for a negative base depends on the exponent alone, so it can be hoisted."""

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        if not isinstance(node.op, ast.Pow) or get_small_integer(node.right) is not None:
            return node
        base, exponent = ast.unparse(node.left), ast.unparse(node.right)
        size = f"exp(({exponent}) * log_abs({base}))"
        match node.left:
            case ast.Call(ast.Name("clip"), [_, ast.Constant(0), ast.Constant()]):  # not negative
                return parse_code(size)
        return parse_code(f"apply_sign({size}, {base}, raise_minus_one({exponent}))")


def _use_exact_function(node: ast.expr, is_exact: bool) -> ast.expr:
    match node:
        case ast.BinOp(base, ast.Pow(), ast.Constant(2)) if is_exact:
            return ast.Call(ast.Name("exact_square"), [base])
        case ast.BinOp(left, operator, right) if is_exact and type(operator) in _EXACT_OPERATIONS:
            return ast.Call(ast.Name(_EXACT_OPERATIONS[type(operator)]), [left, right])
        case ast.Call(ast.Name(name), arguments) if is_exact and name in _APPROXIMATED_FUNCTIONS:
            return ast.Call(ast.Name(f"exact_{name}"), arguments)
    return node

"""`Wiring`: the signals that cross between a model's groups, and its formulas in terms of them."""

import ast
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Literal, cast

from ...model.expressions import (
    RANDOM_FUNCTIONS,
    find_called_functions,
    find_names,
    is_boolean,
    is_noise,
    parse_expression,
    replace_operands,
    substitute_names,
)
from ...model.formulas import infer_dimensions
from ...model.system import OUTCOME, Formula, IndexMode, Section, System, Variable
from ..network.equations import SYNAPTIC_SECTIONS, format_unit
from .dynamics import inline_expressions, list_step_formulas

#: The neurons that emit a signal. "relay" neurons return a synaptic sum to a sensory unit.
type Source = Literal["sensory", "us", "output", "adaptive", "relay"]
#: Which sensory units send to a receiver: its own, the preceding element, or all of its cue.
type Pattern = Literal["own", "previous", "cue"]
type _Origin = Literal["us", "adaptive", "sensory", "previous", "local", "cue constant", "constant"]
#: The units on which each section's synapses end.
POSTSYNAPTIC_SECTIONS: dict[Section, Section] = {"synapses": "adaptive", "lateral": "sensory"}
_NONLINEAR = 2


@dataclass(frozen=True)
class Signal:
    """A dimensionless value of each unit of `source`, which a population's firing rate carries."""

    source: Source
    code: str
    formula: Formula = field(compare=False)


@dataclass(frozen=True)
class Projection:
    """The spikes of `signal` add to a trace in each unit or synapse of `receiver`."""

    signal: Signal
    receiver: Section
    pattern: Pattern = "own"


def get_trace_name(projection_index: int) -> str:
    return f"bc_trace_{projection_index}"


def _make_formula(code: str, section: Section) -> Formula:
    """Each variable in `code` is spelled `<name>__<index mode>`."""
    parts = (name.rpartition("__") for name in find_names(ast.parse(code, mode="eval").body))
    reads = {f"{name}__{via}": (name, cast(IndexMode, via)) for name, _, via in parts if name}
    return Formula(code, section, reads)


def _compute_degree(node: ast.expr, is_varying: Callable[[str], bool]) -> int:
    """Return 0 if `node` is constant in the varying names, 1 if it is affine, and otherwise 2."""
    degrees = [
        _compute_degree(child, is_varying)
        for child in ast.iter_child_nodes(node)
        if isinstance(child, ast.expr)
    ]
    match node:
        case ast.Name(name):
            return int(is_varying(name))
        case ast.BinOp(_, ast.Add() | ast.Sub()) | ast.UnaryOp(ast.USub() | ast.UAdd()):
            return max(degrees)
        case ast.BinOp(_, ast.Mult()):
            return min(sum(degrees), _NONLINEAR)
        case ast.BinOp(_, ast.Div()) if not degrees[1]:
            return degrees[0]
    return _NONLINEAR * any(degrees)


class Wiring:
    """Finds every read that crosses between groups, and replaces it with a trace of spikes.

    A nonlinear function of one group's variables is computed in that group and sent as a signal of
    its own: `z > 0` would stay true for ever on the exponential trace of `z`.
    """

    def __init__(self, system: System) -> None:
        self.system = system
        self.projections: list[Projection] = []
        self._localized: dict[Hashable, Formula] = {}
        response = _make_formula("response__own", "adaptive")
        self.signals = [Signal("output", response.code, response)]
        #: For each sum that spikes carry: the code for its value, in the sensory units.
        self.carried_sums: dict[str, str] = {}
        #: The sum whose value, or whose term, each relay signal is.
        self.relayed_sums: dict[Signal, Variable] = {}
        for variable in system.variables.values():
            if variable.formula:
                self.localize(variable.formula)
            if variable.formula and variable.kind == "state":
                for formula in list_step_formulas(system, variable):
                    self.localize(formula)
            if variable.sum_scope in ("pre", "cue"):
                self._carry_sum(variable)

    def localize(self, formula: Formula) -> Formula:
        """Return `formula` with a trace in place of each value from another group."""
        section, key = formula.section, (formula.section, formula.code, *formula.reads.items())

        def rewrite(node: ast.expr) -> ast.expr:
            origin = self._find_remote_origin(node, section)
            is_name = isinstance(node, ast.Name)
            if origin and (is_name or (origin != "previous" and self._is_nonlinear(node))):
                return parse_expression(self._receive(node, origin, section))
            replace_operands(node, rewrite)
            return node

        if key not in self._localized:
            code = ast.unparse(rewrite(self._expand_names(formula)))
            self._localized[key] = _make_formula(code, section)
        return self._localized[key]

    @cached_property
    def is_rule_linear(self) -> bool:
        """Whether a synapse can learn from one neuron's spikes, without an estimate of their rate.

        That needs equations that are affine in the presynaptic signals, and only slow state.
        """
        system = self.system
        states = [v.name for v in system.get_variables("state") if v.section == "synapses"]
        traces = {
            get_trace_name(k) for k, p in enumerate(self.projections) if p.receiver == "synapses"
        }
        formulas = [
            self.localize(inline_expressions(system, v.formula))
            for v in system.get_variables("state", "sum")
            if v.formula and v.formula.section == "synapses"
        ]
        degrees = (_compute_degree(parse_expression(f.code), traces.__contains__) for f in formulas)
        return max(degrees, default=0) < _NONLINEAR and set(states) <= set(system.learned)

    def _expand_names(self, formula: Formula) -> ast.expr:
        """Spell out each index mode, and inline local subexpressions that are wholly remote."""

        def expand_name(identifier: str) -> str:
            if identifier not in formula.reads:
                return identifier
            name, via = formula.reads[identifier]
            variable = self.system.variables[name]
            is_local = self._get_origin(name, via, formula.section) == "local"
            if is_local and variable.kind == "expression" and variable.formula:
                inner = self._expand_names(variable.formula)
                if self._find_remote_origin(inner, variable.section) not in (None, "previous"):
                    return ast.unparse(inner)
            return f"{name}__{via}"

        return parse_expression(substitute_names(formula.code, expand_name))

    def _get_origin(self, name: str, via: IndexMode, reader: Section) -> _Origin:
        variable = self.system.variables[name]
        if via == "previous":
            return "previous"
        if name == "z" or variable is OUTCOME:
            return "us"
        if variable.section == "adaptive":
            if name in self.system.constant:
                return "constant"
            return "adaptive" if reader in ("sensory", "lateral") and name != "t" else "local"
        if variable.section == "sensory" and reader in SYNAPTIC_SECTIONS and via != "post":
            return "cue constant" if name in self.system.constant else "sensory"
        return "local"

    def _find_remote_origin(self, node: ast.expr, reader: Section) -> _Origin | None:
        """Return the one other group that could compute `node` alone, if there is one."""
        reads = _make_formula(ast.unparse(node), reader).reads
        origins = {self._get_origin(*read, reader) for read in reads.values()} - {"constant"}
        origins -= {"cue constant"} if "sensory" in origins else set()
        if find_called_functions(node) & RANDOM_FUNCTIONS or any(map(is_noise, find_names(node))):
            return None
        is_remote = len(origins) == 1 and origins.isdisjoint({"local", "cue constant"})
        return origins.pop() if is_remote else None

    def _is_nonlinear(self, node: ast.expr) -> bool:
        reads = _make_formula(ast.unparse(node), "adaptive").reads
        varying = {key for key, (name, _) in reads.items() if name not in self.system.constant}
        return _compute_degree(node, varying.__contains__) == _NONLINEAR

    def _receive(self, node: ast.expr, origin: _Origin, reader: Section) -> str:
        """Add the projection that carries `node` to `reader`, and return the code for its value."""
        source = cast(Source, "sensory" if origin == "previous" else origin)
        reads = _make_formula(ast.unparse(node), reader).reads
        code = substitute_names(
            ast.unparse(node), lambda key: f"{reads[key][0]}__own" if key in reads else key
        )
        formula = _make_formula(code, "sensory" if source == "sensory" else "adaptive")
        receiver = reader if source == "sensory" else POSTSYNAPTIC_SECTIONS.get(reader, reader)
        return self._project(
            source, formula, receiver, "previous" if origin == "previous" else "own"
        )

    def _carry_sum(self, variable: Variable) -> None:
        assert variable.formula
        source: Source = "sensory" if variable.formula.section == "sensory" else "relay"
        formula = _make_formula(f"{variable.name}__own", "sensory")
        if is_cue_sum := variable.sum_scope == "cue":
            formula = variable.formula
        value = self._project(source, formula, "sensory", "cue" if is_cue_sum else "own")
        self.carried_sums[variable.name] = value
        if source == "relay":
            self.relayed_sums.setdefault(self._make_signal(source, formula), variable)

    def _make_signal(self, source: Source, formula: Formula) -> Signal:
        if self._is_boolean(formula):
            code = f"int({formula.code})"
        else:
            code = f"({formula.code})/({self._format_unit(formula)})".removesuffix("/(1)")
        return Signal(source, code, replace(formula, code=code))

    def _project(
        self, source: Source, formula: Formula, receiver: Section, pattern: Pattern
    ) -> str:
        projection = Projection(signal := self._make_signal(source, formula), receiver, pattern)
        if signal not in self.signals:
            self.signals.append(signal)
        if projection not in self.projections:
            self.projections.append(projection)
        trace = get_trace_name(self.projections.index(projection))
        if self._is_boolean(formula):
            return f"{trace} > 0.5"
        return f"{trace}*({self._format_unit(formula)})".removesuffix("*(1)")

    def _is_boolean(self, formula: Formula) -> bool:
        return is_boolean(parse_expression(formula.code), self.system.get_boolean_names(formula))

    def _format_unit(self, formula: Formula) -> str:
        dimensions = infer_dimensions(formula, self.system.variables)
        return format_unit(Variable("", formula.section, "expression", dimensions))


@lru_cache(maxsize=64)
def build_wiring(system: System) -> Wiring:
    return Wiring(system)

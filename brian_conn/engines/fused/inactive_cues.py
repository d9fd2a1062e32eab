"""Whether a cue whose trace has decayed to zero can be left out of the integration.

In a design with hundreds of cues, nearly all are in that state at any time. A cue is inactive if,
with its stimulus off and its traces at zero, the traces stay at zero, it adds nothing to any sum,
and each of its other variables only decays exponentially.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import sympy

from ...brian.internals import str_to_sympy, sympy_to_str
from ...model.expressions import find_names, parse_expression, substitute_names
from ...model.system import PRESENT, Formula, System


@dataclass(frozen=True)
class InactiveCueModel:
    traces: tuple[str, ...]
    #: `rate` in `dv/dt = rate*v`, for each other variable that changes at all.
    decay_rates: Mapping[str, Formula]


def analyze_inactive_cues(system: System) -> InactiveCueModel | None:
    is_excluded = system.has_lateral or system.updates or system.is_stochastic
    is_excluded = is_excluded or system.reads_input(PRESENT)
    try:
        return None if is_excluded else _prove_inactivity(system)
    except TypeError:  # SymPy cannot compare log(0) or 1/0 with anything
        return None


def _prove_inactivity(system: System) -> InactiveCueModel | None:
    states = [variable for variable in system.get_variables("state") if variable.level == "element"]
    traces = {v.name for v in states if v.formula and v.name not in system.learned}
    while True:
        known = _evaluate_when_inactive(system, traces)
        derivatives = {v.name: _convert_to_sympy(v.formula, known) for v in states if v.formula}
        changing_traces = {name for name in traces if derivatives[name] != 0}
        if not changing_traces:
            break
        traces -= changing_traces
    terms = [v.formula for v in system.get_variables("sum") if v.formula and v.level == "shared"]
    if any(_convert_to_sympy(term, known) != 0 for term in terms):
        return None

    plain_constants = {v.name for v in system.get_variables("parameter", "input")} & system.constant
    rates = {}
    for name, slope in derivatives.items():
        if slope != 0:
            rate = sympy.cancel(slope / str_to_sympy(name))
            if not {symbol.name for symbol in rate.free_symbols} <= plain_constants:
                return None
            if not rate.is_rational_function():
                return None
            code = sympy_to_str(rate)
            reads = [n for n in find_names(parse_expression(code)) if n in plain_constants]
            rates[name] = Formula(code, "sensory", {n: (n, "own") for n in reads})
    return InactiveCueModel(tuple(sorted(traces)), rates)


def _evaluate_when_inactive(system: System, traces: set[str]) -> dict[str, Any]:
    """Return the symbolic value of each variable of an inactive cue that can be simplified."""
    known = dict.fromkeys(["cs", *traces], sympy.Integer(0))
    for variable in system.get_variables("expression", "sum"):
        if variable.formula and variable.level == "element":
            value = _convert_to_sympy(variable.formula, known)
            if not variable.boolean and (variable.sum_scope != "cue" or value == 0):
                known[variable.name] = value
    return known


def _convert_to_sympy(formula: Formula, known: Mapping[str, Any]) -> Any:
    def get_symbol(identifier: str) -> str:
        name, via = formula.reads.get(identifier, (identifier, "own"))
        return identifier if via == "previous" and known.get(name) != 0 else name

    expression = str_to_sympy(substitute_names(formula.code, get_symbol))
    return expression.xreplace({str_to_sympy(name): value for name, value in known.items()})

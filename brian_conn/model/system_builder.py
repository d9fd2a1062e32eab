"""Construction of a validated `System` from equation strings."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from typing import Any

from ..errors import InputError, make_unknown_name_error, prefix_errors
from .expressions import (
    RANDOM_FUNCTIONS,
    find_called_functions,
    find_names,
    is_noise,
    parse_equations,
    parse_expression,
)
from .formulas import check_units, parse_formula
from .names import check_new_name, split_suffix
from .restrictions import check_real_values, check_restrictions
from .system import (
    FIXED_INPUTS,
    INPUTS,
    IS_DIAGONAL,
    ONSET_INTENSITY,
    OPTIONAL_INPUTS,
    SECTIONS,
    Formula,
    Section,
    System,
    Variable,
)
from .updates import Statements, UpdateBuilder, find_adaptive_identifiers

_FLAGS = ("clock-driven", "constant", "constant over dt", "summed")
_SUM_TARGETS: Mapping[tuple[Section, str], Section] = {
    ("synapses", "post"): "adaptive",
    ("synapses", "pre"): "sensory",
    ("synapses", "cue"): "sensory",
    ("sensory", "cue"): "sensory",
    ("lateral", "pre"): "sensory",
    ("lateral", "post"): "sensory",
}
_Lines = list[tuple[Section, Any]]


@lru_cache(maxsize=256)
def build_system(
    equations: tuple[str, ...],
    parameters: tuple[str, ...],
    initial: tuple[tuple[str, str], ...],
    breakpoints: tuple[str, ...],
    learned: tuple[str, ...] | None,
    max_interval: str | None,
    statements: Statements,
    lateral_diagonal: bool,
) -> System:
    """Parse and validate a model. `equations` has one string for each of `SECTIONS`."""
    lines: _Lines = []
    for section, text in zip(SECTIONS, equations, strict=True):
        with prefix_errors(f"{section} equations"):
            lines += [(section, line) for line in parse_equations(text)]
    variables = {variable.name: variable for variable in INPUTS}
    variables |= _declare_parameters(parameters, lines, find_adaptive_identifiers(statements))
    defined = {*parameters, *(line.varname for _, line in lines)}
    variables |= {v.name: v for v in OPTIONAL_INPUTS if v.name not in defined}
    for process_line in (_declare_variable, _define_variable):
        for section, line in lines:
            with prefix_errors(f"{section} equations, at {line.varname!r}"):
                process_line(section, line, variables)
    response = variables.get("response")
    if response is None or response.section != "adaptive" or response.kind == "parameter":
        raise InputError("The adaptive equations must define 'response'.")
    if response.boolean or not response.dimensions.is_dimensionless:
        raise InputError("'response' must be dimensionless: end its line with ': 1'.")

    variables = _sort_by_dependency(variables)
    check_real_values(variables.values())
    constant = _find_constant_names(variables)
    states = {name: v for name, v in variables.items() if v.kind == "state"}
    initial_formulas = {}
    for name, code in initial:
        with prefix_errors(f"initial value of {name!r}"):
            if name not in states:
                raise make_unknown_name_error("state variable", name, states)
            initial_formulas[name] = _parse_constant(code, states[name], variables, constant)
    since_onset = variables["since_onset"]
    with prefix_errors("breakpoints"):
        offsets = [_parse_constant(code, since_onset, variables, constant) for code in breakpoints]
    interval = None
    if max_interval is not None:
        with prefix_errors("max_interval"):
            allowed = constant | {name for name, v in variables.items() if v is ONSET_INTENSITY}
            interval = _parse_constant(max_interval, since_onset, variables, allowed)
    if learned is None:
        learned = tuple(n for n, v in states.items() if v.section in ("synapses", "lateral"))
    for name in set(learned) - set(states):
        with prefix_errors("learned"):
            raise make_unknown_name_error("state variable", name, states)

    has_continuous_noise = any(_is_random(v.formula) for v in variables.values() if v.formula)
    updates = UpdateBuilder(variables).add_statements(statements)
    formulas = [v.formula for v in variables.values() if v.formula]
    used = {name for f in (*formulas, *initial_formulas.values(), *offsets) for name in f.variables}
    used.update(interval.variables if interval else ())
    optional = {n for n, v in variables.items() if v.kind == "parameter" or v in OPTIONAL_INPUTS}
    return System(
        variables={n: v for n, v in variables.items() if n in used or n not in optional},
        constant=constant,
        learned=tuple(dict.fromkeys(learned)),
        initial=initial_formulas,
        breakpoints=tuple(offsets),
        is_stochastic=any(_is_random(formula) for formula in formulas),
        has_continuous_noise=has_continuous_noise,
        updates=updates,
        lateral_diagonal=lateral_diagonal,
        max_interval=interval,
    )


def _declare_parameters(
    names: tuple[str, ...], lines: _Lines, adaptive_names: set[str]
) -> dict[str, Variable]:
    """Declare each parameter per cue, or as shared if the adaptive unit reads it."""
    shared = {name for section, line in lines if section == "adaptive" for name in line.identifiers}
    shared |= adaptive_names
    for name in names:
        with prefix_errors("parameters"):
            check_new_name(name)
    return {n: Variable(n, "adaptive" if n in shared else "sensory", "parameter") for n in names}


def _declare_variable(section: Section, line: Any, variables: dict[str, Variable]) -> None:
    for flag in set(line.flags) - set(_FLAGS):
        raise make_unknown_name_error("flag", flag, _FLAGS)
    if "summed" in line.flags:
        if line.expr is None:
            raise InputError(f"A sum needs its term, as in '{line.varname} = ... : 1 (summed)'.")
        return
    name = line.varname
    if name in variables and variables[name].kind == "parameter" and line.expr is None:
        return  # a Brian2-style declaration of a name in `parameters`
    check_new_name(name)
    if name in variables:
        other = variables[name]
        origin = "parameters" if other.kind == "parameter" else f"{other.section} equations"
        raise InputError(f"{name!r} is already defined in the {origin}; names must be unique.")
    if line.expr is None and line.var_type != "float":
        raise InputError("Only a line with '=' can be boolean or integer.")
    if line.expr is None and "constant" in line.flags:
        raise InputError("A constant needs a value: put it in the parameters.")
    kind: Any = "expression" if line.type == "subexpression" else "state"
    variables[name] = Variable(name, section, kind, line.dim, line.var_type == "boolean")


def _define_variable(section: Section, line: Any, variables: dict[str, Variable]) -> None:
    if line.expr is None:
        return
    code = f"int({line.expr.code})" if line.var_type == "integer" else line.expr.code
    formula = parse_formula(code, section, variables, line.var_type == "boolean")
    if "summed" in line.flags:
        name, sum_scope = split_suffix(line.varname)
        _check_sum_target(name, sum_scope, section, variables)
        variable = replace(variables[name], kind="sum", sum_scope=sum_scope)  # type: ignore[arg-type]
    else:
        variable = variables[line.varname]
    is_derivative = variable.kind == "state"
    if not is_derivative and any(map(is_noise, line.identifiers)):
        raise InputError("Noise is allowed only in a differential equation.")
    check_restrictions(formula.code)
    check_units(formula, variable.dimensions, variables, is_derivative)
    variables[variable.name] = replace(variable, formula=formula)


def _check_sum_target(
    name: str, sum_scope: str, section: Section, variables: Mapping[str, Variable]
) -> None:
    target_section = _SUM_TARGETS.get((section, sum_scope))
    if target_section is None:
        allowed = [f"_{suffix}" for source, suffix in _SUM_TARGETS if source == section]
        raise InputError(f"A sum here must end in {' or '.join(allowed) or 'another section'}.")
    target = variables.get(name)
    if target and target.kind == "sum":
        raise InputError(f"{name!r} already receives a sum; a variable takes only one.")
    if not target or target.section != target_section or target.kind != "state" or target.formula:
        raise InputError(f"Declare the sum's target as '{name} : 1' in `{target_section}`.")


def _sort_by_dependency(variables: Mapping[str, Variable]) -> dict[str, Variable]:
    graph = {
        name: v.formula.variables if v.formula and v.kind != "state" else []
        for name, v in variables.items()
    }
    try:
        order = list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        raise InputError(
            f"These variables depend on each other in a cycle: {' -> '.join(error.args[1])}. "
            "Make one of them a differential equation."
        ) from None
    independent = {name: variable for name, variable in variables.items() if not graph[name]}
    return independent | {name: variables[name] for name in order}


def _is_random(formula: Formula) -> bool:
    tree = parse_expression(formula.code)
    has_noise = any(map(is_noise, find_names(tree)))
    return has_noise or not RANDOM_FUNCTIONS.isdisjoint(find_called_functions(tree))


def _find_constant_names(variables: Mapping[str, Variable]) -> frozenset[str]:
    constant = {*FIXED_INPUTS, *(name for name, v in variables.items() if v is IS_DIAGONAL)}
    for name, v in variables.items():
        computed = v.formula if v.kind != "state" else None
        if v.kind == "parameter" or (
            computed and constant.issuperset(computed.variables) and not _is_random(computed)
        ):
            constant.add(name)
    return frozenset(constant)


def _parse_constant(
    code: str, target: Variable, variables: Mapping[str, Variable], constant: frozenset[str]
) -> Formula:
    formula = parse_formula(code, target.section, variables)
    if _is_random(formula) or not constant.issuperset(formula.variables):
        raise InputError(
            f"{code!r} may use only parameters, element, n_elements, is_us and expressions "
            "of those."
        )
    if find_names(parse_expression(formula.code)):  # a bare number has the unit of `target`
        check_units(formula, target.dimensions, variables)
    return formula

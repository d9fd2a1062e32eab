"""Event updates: sequential statements converted to simultaneous assignments.

Each statement becomes an "update" variable that reads the earlier statements' variables. An engine
then needs only to evaluate expressions and to assign the last one of each state.
"""

import ast
import re
from collections.abc import Iterator
from dataclasses import replace

from ..errors import InputError, make_unknown_name_error, prefix_errors
from .expressions import find_names, is_noise, parse_expression, sanitize_text
from .formulas import check_units, infer_dimensions, parse_formula
from .names import check_new_name, split_suffix
from .restrictions import check_restrictions
from .system import SECTIONS, Event, Formula, Section, Variable

#: (event, section, code) for each block of statements.
type Statements = tuple[tuple[Event, str, str], ...]


def find_adaptive_identifiers(statements: Statements) -> set[str]:
    """Return the words in the adaptive unit's statements, without their comments."""
    blocks = (re.sub("#.*", "", code) for _, section, code in statements if section == "adaptive")
    return {word for code in blocks for word in re.findall(r"\w+", code)}


class UpdateBuilder:
    """Adds the "update" variables to `variables`, in dependency order."""

    def __init__(self, variables: dict[str, Variable]) -> None:
        self._variables = variables
        #: For the current block: the variable that holds the latest value of each assigned name.
        self._versions: dict[str, str] = {}

    def add_statements(self, statements: Statements) -> dict[Event, dict[str, str]]:
        """Return `System.updates`."""
        updates: dict[Event, dict[str, str]] = {}
        for event, section, code in statements:
            with prefix_errors(event):
                if section not in SECTIONS:
                    raise make_unknown_name_error("section", section, SECTIONS)
            with prefix_errors(f"{event}, {section}"):
                if assignments := self._add_block(section, code):
                    updates.setdefault(event, {}).update(assignments)
        return updates

    def _add_block(self, section: Section, code: str) -> dict[str, str]:
        self._versions = {}
        statements, scope = list(_parse_statements(code)), dict(self._variables)
        for index, (target, expression) in enumerate(statements):
            with prefix_errors(f"at {target!r}"):
                formula = parse_formula(expression, section, scope)
                check_restrictions(formula.code)
                if any(map(is_noise, find_names(parse_expression(expression)))):
                    raise InputError("xi is allowed only in a differential equation; use randn().")
                later = (find_names(parse_expression(code)) for _, code in statements[index + 1 :])
                is_new = split_suffix(target)[0] not in scope
                if is_new and any(target in names for names in later):  # a temporary variable
                    check_new_name(target)
                    dimensions = infer_dimensions(formula, scope)
                    scope[target] = Variable(target, section, "state", dimensions)
                _check_target(target, section, scope)
                check_units(formula, scope[target].dimensions, scope)
                self._versions[target] = self._add_variable(scope[target], formula, {})
        return {name: self._versions[name] for name in self._versions if name in self._variables}

    def _add_variable(self, original: Variable, formula: Formula, copies: dict[str, str]) -> str:
        section = original.section
        reads = {
            identifier: (self._get_version(name, section, copies) if mode == "own" else name, mode)
            for identifier, (name, mode) in formula.reads.items()
        }
        if original.kind == "expression" and reads == formula.reads:
            return original.name
        name = f"bc_update_{len(self._variables)}"
        formula = replace(formula, reads=reads)
        self._variables[name] = replace(original, name=name, kind="update", formula=formula)
        return name

    def _get_version(self, name: str, section: Section, copies: dict[str, str]) -> str:
        """As in Brian2, a section's subexpressions follow its earlier statements. Sums do not."""
        if name in self._versions:
            return self._versions[name]
        variable = self._variables[name]
        if variable.kind != "expression" or variable.section != section:
            return name
        if name not in copies:
            assert variable.formula
            copies[name] = self._add_variable(variable, variable.formula, copies)
        return copies[name]


def _parse_statements(code: str) -> Iterator[tuple[str, str]]:
    """Yield each target with its new value as an expression."""
    text = sanitize_text(re.sub("#.*", "", code).replace(";", "\n"))
    try:
        body = ast.parse("\n".join(map(str.strip, text.splitlines()))).body
    except SyntaxError as error:
        hint = "Each line is 'x = ...' or 'x += ...', with no unit."
        raise InputError(f"{(error.text or code).strip()!r} is not a statement. {hint}") from None
    for node in body:
        match node:
            case ast.Assign([ast.Name(target)], value):
                yield target, ast.unparse(value)
            case ast.AugAssign(ast.Name(target), operator, value):
                yield target, ast.unparse(ast.BinOp(ast.Name(target), operator, value))
            case _:
                raise InputError(f"{ast.unparse(node)!r} is not an assignment to one variable.")


def _check_target(target: str, section: Section, scope: dict[str, Variable]) -> None:
    variable = scope.get(split_suffix(target)[0])
    if variable is None:
        states = [name for name, v in scope.items() if v.kind == "state" and v.section == section]
        raise make_unknown_name_error("state variable", target, states)
    if variable.kind != "state":
        description = {"input": "supplied by the library", "expression": "a subexpression"}
        raise InputError(
            f"{variable.name!r} is {description.get(variable.kind, f'a {variable.kind}')}, and a "
            "statement can assign only a state variable."
        )
    if variable.section != section or target != variable.name:
        raise InputError(
            f"Only the {variable.section!r} statements can assign it, as {variable.name!r}."
        )

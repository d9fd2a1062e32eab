"""NumPy evaluation of a model's formulas, for the values that are needed outside an engine."""

import ast
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from ..brian.internals import CONSTANT_VALUES, NumpyNodeRenderer, get_numpy_function
from .expressions import RANDOM_FUNCTIONS, find_called_functions, find_names, is_noise
from .system import LEVELS, Formula, IndexMode, Level, System, Variable

_ROUNDING_UFUNCS = {"int": np.trunc, "floor": np.floor, "ceil": np.ceil}


def _get_function(name: str) -> Callable[..., Any]:
    if name in RANDOM_FUNCTIONS:
        return lambda *_: 0.0
    if name in _ROUNDING_UFUNCS:  # Brian2's versions overflow at 2**31
        return lambda value: _ROUNDING_UFUNCS[name](value * 1.0)
    return lambda *arguments: get_numpy_function(name)(*arguments) * 1.0


@lru_cache(maxsize=1024)
def _compile_expression(code: str) -> tuple[Any, dict[str, Any]]:
    """Compile `code`, which `parse_expression` has validated. Random terms evaluate to 0."""
    tree = ast.parse(code, mode="eval").body
    namespace: dict[str, Any] = {"__builtins__": {}, "logical_not": np.logical_not}
    for name in find_called_functions(tree):
        namespace[name] = _get_function(name)
    for name in find_names(tree):
        if name in CONSTANT_VALUES or is_noise(name):
            namespace[name] = CONSTANT_VALUES.get(name, 0.0)
    return compile(NumpyNodeRenderer().render_expr(code), "<equation>", "eval"), namespace


def evaluate_expression(code: str, operands: Mapping[str, Any]) -> np.ndarray:
    """Evaluate `code`, which `parse_expression` has validated, in SI base units."""
    compiled, namespace = _compile_expression(code)
    with np.errstate(all="ignore"):
        try:
            return np.asarray(eval(compiled, {**namespace, **operands}), dtype=float)
        except ArithmeticError:
            return np.asarray(np.nan)


@lru_cache(maxsize=8)
def _get_ones(level: Level, size: int) -> np.ndarray:
    return np.ones({"shared": (1, 1), "element": (1, size), "pair": (1, size, size)}[level])


class Evaluator:
    """Evaluates formulas. `get_value(name)` returns a state, parameter or input.

    Arrays broadcast to (run, 1), (run, unit) or (run, unit, unit) by their level; the units are
    the elements of each stimulus in turn.
    """

    def __init__(
        self,
        system: System,
        stimulus_count: int,
        element_count: int,
        get_value: Callable[[str], Any],
    ) -> None:
        self._system, self._get_value, self._element_count = system, get_value, element_count
        self._stimulus_indices = np.arange(stimulus_count * element_count) // element_count
        self._cache: dict[str, np.ndarray] = {}

    def evaluate(self, formula: Formula) -> np.ndarray:
        operands = {
            identifier: self._read_operand(name, index_mode, formula.section == "lateral")
            for identifier, (name, index_mode) in formula.reads.items()
        }
        value = evaluate_expression(formula.code, operands)
        return np.asarray(value * _get_ones(LEVELS[formula.section], len(self._stimulus_indices)))

    def _read_operand(self, name: str, index_mode: IndexMode, is_lateral: bool) -> Any:
        variable = self._system.variables[name]
        value = self._evaluate_variable(variable)
        if not is_lateral and index_mode == "own" and not variable.boolean:
            return value
        if index_mode == "previous":
            is_first = np.arange(len(self._stimulus_indices)) % self._element_count == 0
            value = np.where(is_first, 0.0, np.roll(value, 1, axis=1))
        if variable.level == "pair":
            value = value.reshape(len(value), len(self._stimulus_indices), -1)
        if is_lateral and variable.level != "pair":
            value = value[:, :, None] if index_mode == "pre" else value[:, None, :]
        return value != 0 if variable.boolean else value

    def _evaluate_variable(self, variable: Variable) -> Any:
        if variable.formula is None or variable.kind == "state":
            return self._get_value(variable.name)
        if variable.name not in self._cache:
            value = self.evaluate(variable.formula)
            self._cache[variable.name] = (
                self._sum_terms(variable, value) if variable.sum_scope else value
            )
        return self._cache[variable.name]

    def _sum_terms(self, variable: Variable, terms: np.ndarray) -> Any:
        if terms.ndim == 3:
            connected = self._system.build_lateral_mask(self._stimulus_indices)
            return np.where(connected, terms, 0.0).sum(axis=2 if variable.sum_scope == "pre" else 1)
        if variable.sum_scope == "cue":
            totals = terms.reshape(len(terms), -1, self._element_count).sum(axis=2)
            return totals[:, self._stimulus_indices]
        return terms.sum(axis=1, keepdims=True) if variable.sum_scope == "post" else terms

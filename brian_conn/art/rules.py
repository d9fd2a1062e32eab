"""ART1's parameters and its choice and match rules, written once for every engine.

The rules are Brian2 expressions over counts of bits: `size` is |I|, `template_size` is |w| and
`overlap` is |I AND w|.
"""

import re
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, lru_cache
from math import ceil, isfinite
from types import CodeType
from typing import Any

import numpy as np

from ..brian.internals import NumpyNodeRenderer
from ..errors import InputError
from ..validation import validate_number

BOTTOM_UP = "L/(L - 1 + template_size)"
DRIVE = f"overlap*{BOTTOM_UP}"
# One correctly rounded division: 55/100 is the float 0.55, although 0.55*100 is not 55.
MATCH = "overlap/size"
PASSES = f"{MATCH} >= rho"
# The drive is proportional to overlap/cost. Both are integers, so a LEAD of 0 is an exact tie.
COST = "cost_base + cost_per_bit*template_size"
LEAD = "overlap*rival_cost - rival_overlap*cost"
# The committed node has the lower index and wins a tie. The last factor absorbs rounding errors.
BEATS_UNCOMMITTED = f"{DRIVE} >= initial_weight*size*(1 - 1e-14)"


class RuleEvaluator:
    def evaluate(self, expression: str, **values: Any) -> Any:
        """Evaluate a rule on this object's attributes, and on numbers or arrays."""
        return eval(_compile_expression(expression), {}, vars(self) | values)


@dataclass(frozen=True)
class Rules(RuleEvaluator):
    """Validated parameters, under the names that the expressions use."""

    rho: float
    L: float
    initial_weight: float
    cost_base: int
    cost_per_bit: int


@cache
def _compile_expression(expression: str) -> CodeType:
    return compile(NumpyNodeRenderer().render_expr(expression), "ART rule", "eval")


def rename_variables(expression: str, **names: str) -> str:
    """Replace the variables of `expression` with those of the group that evaluates it."""
    return re.sub(r"\w+", lambda word: names.get(word[0], word[0]), expression)


def make_rules(rho: Any, L: Any, initial_weight: Any, input_count: int) -> Rules:
    """Validate the parameters of a network with `input_count` F1 units."""
    rho, L = validate_parameter(rho, "rho"), validate_parameter(L, "L")
    return _make_rules(rho, L, validate_parameter(initial_weight, "initial_weight"), input_count)


def compute_weight_bound(L: float, input_count: int) -> float:
    """Return the smallest learned bottom-up weight, the exclusive bound of `initial_weight`."""
    return L / (L - 1 + input_count)


def validate_parameter(value: Any, name: str) -> float:
    if type(value) is float and isfinite(value):  # `partial_fit` may validate once for each row
        return value
    # A float32 0.55 means 0.55, not the 0.550000012 that widening would give.
    is_narrow = isinstance(value, (np.float32, np.float16))
    return validate_number(float(str(value)) if is_narrow else value, name)


@lru_cache(maxsize=64)
def _make_rules(rho: float, L: float, initial_weight: float, input_count: int) -> Rules:
    if not 0 < rho <= 1:
        raise InputError(f"rho must be > 0 and <= 1, but got {rho!r}.")
    if L <= 1:
        raise InputError(f"L must be > 1, but got {L!r}.")
    bound = compute_weight_bound(L, input_count)
    if not 0 <= initial_weight < bound * (1 - 1e-12):
        raise InputError(
            f"initial_weight must be >= 0 and < L/(L - 1 + M) = {bound:.6g} for "
            f"M = {input_count} inputs, but got {initial_weight!r}."
        )
    excess = _find_equivalent_fraction(L, input_count)
    return Rules(rho, L, initial_weight, excess.numerator, excess.denominator)


def _find_equivalent_fraction(L: float, input_count: int) -> Fraction:
    """Return a fraction of small integers that orders any two templates exactly as L - 1 does.

    The order depends only on how L - 1 compares with fractions r/d, for r <= `input_count`**2 and
    d <= `input_count`. If L - 1 rounds from one of those, as for L = 1.1, that fraction is
    returned. Otherwise the result is adjacent to the nearest one, on the same side as L - 1.
    """
    excess = Fraction(L) - 1
    if excess > input_count**2:
        return Fraction(input_count**2 + 1)
    max_denominator = min(input_count, ceil(input_count**2 / excess))
    nearest = excess.limit_denominator(max_denominator)
    if float(nearest + 1) == L:
        return nearest
    p, q, side = nearest.numerator, nearest.denominator, 1 if excess > nearest else -1
    # Farey neighbours r/s of p/q have r*q - p*s = side. Take the first with s > `max_denominator`.
    s = max_denominator + 1 + (-side * pow(p, -1, q) - max_denominator - 1) % q
    return Fraction((side + p * s) // q, s)

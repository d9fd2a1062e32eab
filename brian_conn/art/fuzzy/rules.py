"""The parameters of Fuzzy ART and ARTMAP, and their rules, written once for C++ and NumPy.

`template_size` is |w|, `overlap` is |min(I, w)|, and `feature_count` is |I|.
"""

from dataclasses import dataclass
from typing import Any

from ...errors import InputError
from ..rules import RuleEvaluator, validate_parameter

#: Absorbs the rounding errors in a match, which are near 1e-16.
TOLERANCE = 1e-12
_MIN_EPSILON = 1e-11

CHOICE = "overlap/(alpha + template_size)"
MATCH = "overlap/feature_count"
PASSES = f"overlap >= (vigilance - {TOLERANCE})*feature_count"
# Slow learning approaches its limit for ever, so `fit` converges only with this threshold.
LEARNS = f"beta*(template_size - overlap) > {TOLERANCE}*feature_count"
LEARNED_BOUND = "beta*target + (1 - beta)*bound"


@dataclass(frozen=True)
class FuzzyRules(RuleEvaluator):
    """Validated parameters, under the names that the expressions use."""

    rho: float
    alpha: float
    beta: float
    epsilon: float
    feature_count: int


def make_fuzzy_rules(
    rho: Any, alpha: Any, beta: Any, epsilon: Any, feature_count: int
) -> FuzzyRules:
    if not 0 <= (rho := validate_parameter(rho, "rho")) <= 1:
        raise InputError(f"rho must be >= 0 and <= 1, but got {rho!r}.")
    if (alpha := validate_parameter(alpha, "alpha")) <= 0:
        raise InputError(f"alpha must be > 0, but got {alpha!r}.")
    if not 0 < (beta := validate_parameter(beta, "beta")) <= 1:
        raise InputError(f"beta must be > 0 and <= 1, but got {beta!r}.")
    if 0 < (epsilon := validate_parameter(epsilon, "epsilon")) < _MIN_EPSILON:
        raise InputError(
            f"A positive epsilon must be >= {_MIN_EPSILON}, since matches within {TOLERANCE} "
            f"of the vigilance pass, but got {epsilon!r}."
        )
    return FuzzyRules(rho, alpha, beta, epsilon, feature_count)

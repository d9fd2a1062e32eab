"""`Settings`: the validated arguments of `fit`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import validation
from ..batch.batch import BUILTIN_MEASURES
from ..batch.measure import Measure
from ..errors import InputError, make_unknown_name_error
from ..model.model import Model
from ..protocol.protocol import Protocol
from .likelihoods import LIKELIHOODS
from .observations import Observations

#: By the name in the data's column `measure`. A fit to a single measure has the name "".
Measures = Mapping[str, str | Measure]
_SLOPE_SIGNS = {None: 0, "positive": 1, "negative": -1}


@dataclass(frozen=True)
class Settings:
    model: Model
    protocol: Protocol
    bounds: Mapping[str, tuple[float, float]]
    fixed: Mapping[str, float]
    measures: Measures
    # The next three have the keys of `measures`.
    likelihoods: Mapping[str, str]
    scaled: Mapping[str, bool]
    #: 1, -1, or 0 for either sign.
    slope_signs: Mapping[str, int]
    shared: Sequence[str]
    #: Frozen SciPy distributions.
    priors: Mapping[str, Any]
    by_subject: bool
    hierarchical: bool
    subjects: int | None
    seed: int
    #: A `State`, a mapping or None.
    initial: Any
    tolerance: float
    threads: int | None


def validate_fit_measures(measure: Any) -> dict[str, str | Measure]:
    measures = {"": measure}
    if isinstance(measure, Mapping):
        measures = validation.validate_mapping(measure, "measure")
        if not measures:
            raise InputError("measure is empty. Name one, as in {'rating': 'response_mean'}.")
        for name in measures:
            validation.validate_label(name, "The name of a measure")
    for item in measures.values():
        if not isinstance(item, Measure) and item not in BUILTIN_MEASURES:
            raise make_unknown_name_error("measure", item, BUILTIN_MEASURES)
    return measures


def resolve_likelihoods(
    likelihood: Any, measures: Measures, observations: Observations
) -> dict[str, str]:
    """The default is Bernoulli if every response is 0 or 1, and otherwise Gaussian."""
    names, response = _split_by_measure(likelihood, measures, "likelihood"), observations.table
    for measure, name in names.items():
        rows = np.flatnonzero((response["measure"] == measure) & ~np.isnan(response["response"]))
        values = response["response"][rows]
        if name is None:
            is_binary = LIKELIHOODS["bernoulli"].accepts(values).all()
            name = names[measure] = "bernoulli" if is_binary else "gaussian"
        if not isinstance(name, str) or name not in LIKELIHOODS:
            raise make_unknown_name_error("likelihood", name, LIKELIHOODS)
        for index in np.flatnonzero(~LIKELIHOODS[name].accepts(values))[:1]:
            raise observations.make_error(
                rows[index],
                f"with likelihood={name!r}, a response must be {LIKELIHOODS[name].domain}, but "
                f"got {values[index]:g}.",
            )
    return names


def resolve_scales(
    scale: Any, slope: Any, likelihoods: Mapping[str, str]
) -> tuple[dict[str, bool], dict[str, int]]:
    """Return `scaled` and `slope_signs`. A link or a sign of the slope implies a scale."""
    scaled, signs = {}, {}
    flags = _split_by_measure(scale, likelihoods, "scale", default=False)
    for measure, sign in _split_by_measure(slope, likelihoods, "slope").items():
        if not isinstance(sign, str | None) or sign not in _SLOPE_SIGNS:
            raise InputError(f"slope must be 'positive', 'negative' or None, but got {sign!r}.")
        signs[measure] = _SLOPE_SIGNS[sign]
        is_implied = bool(sign) or LIKELIHOODS[likelihoods[measure]].has_link
        scaled[measure] = validation.validate_bool(flags[measure], "scale") or is_implied
    return scaled, signs


def validate_shared(shared: Any, by_subject: bool) -> tuple[str, ...]:
    names = () if shared is None else (shared,) if isinstance(shared, str) else shared
    if not isinstance(names, list | tuple | set) or not all(isinstance(n, str) for n in names):
        raise InputError(f"shared must be a list of names, such as ['lam'], but got {shared!r}.")
    if names and not by_subject:
        raise InputError(
            "shared needs by_subject=True or hierarchical=True: a pooled fit shares every value."
        )
    return tuple(sorted(set(names)))


def validate_priors(priors: Any) -> dict[str, Any]:
    validated = validation.validate_mapping({} if priors is None else priors, "priors")
    for name, prior in validated.items():
        # A distribution that is not frozen is callable.
        is_continuous = all(hasattr(prior, method) for method in ("logpdf", "cdf", "support"))
        if callable(prior) or not is_continuous or np.shape(prior.support()) != (2,):
            raise InputError(
                f"priors[{name!r}] must be a frozen continuous SciPy distribution of one variable, "
                f"such as scipy.stats.beta(2, 2), but got {prior!r}."
            )
    return validated


def _split_by_measure(
    value: Any, measures: Mapping[str, Any], label: str, default: Any = None
) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        return dict.fromkeys(measures, value)
    if "" in measures:
        raise InputError(f"{label} can be a dict only if measure is one, but got {value!r}.")
    for name in value.keys() - measures.keys():
        raise make_unknown_name_error(f"measure in {label}", name, measures)
    return {name: value.get(name, default) for name in measures}

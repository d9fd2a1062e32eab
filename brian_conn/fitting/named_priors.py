"""A prior as the name of a distribution of scipy.stats and its numbers, for files and commands."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from ..errors import InputError, make_unknown_name_error


def build_named_prior(name: str, args: Sequence[float], kwargs: Mapping[str, float]) -> Any:
    families = _list_families()
    if name not in families:
        raise make_unknown_name_error("continuous distribution", name, families)
    try:
        prior = families[name](*args, **kwargs)
    except TypeError:
        prior = None
    if prior is None or math.isnan(prior.support()[0]):
        names = ", ".join(filter(None, [families[name].shapes, "loc, scale"]))
        given = ", ".join([*map(str, args), *(f"{key}={value}" for key, value in kwargs.items())])
        raise InputError(f"{name}({given}) is not a valid distribution. It takes {names}.")
    return prior


def serialize_prior(value_name: str, prior: Any) -> dict[str, Any]:
    """Return the arguments of `build_named_prior`."""
    family = getattr(prior, "dist", None)
    if family is None or type(_list_families().get(family.name)) is not type(family):
        raise InputError(
            f"priors[{value_name!r}] cannot be saved: a file holds only the named distributions of "
            f"scipy.stats, such as beta(2, 2), but got {family or prior!r}."
        )
    keywords = {key: float(value) for key, value in prior.kwds.items()}
    return {"name": prior.dist.name, "args": list(map(float, prior.args)), "kwargs": keywords}


def _list_families() -> dict[str, Any]:
    from scipy import stats  # importing it is slow

    return {k: item for k, item in vars(stats).items() if isinstance(item, stats.rv_continuous)}

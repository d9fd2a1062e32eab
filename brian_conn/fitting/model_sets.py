"""Several models or fits that are compared: their names, their arguments and their scores."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .. import validation
from ..batch.parameter_units import split_key
from ..errors import InputError, make_unknown_name_error, warn
from ..model.loading import ModelLike, load_model
from ..model.model import Model
from .bounds import convert_bounds_to_mapping
from .fit_result import Fit
from .likelihoods import LIKELIHOODS
from .observations import index_error_blocks

Models = Sequence[ModelLike | Fit] | Mapping[str, ModelLike | Fit]
CRITERIA = ("aic", "bic", "evidence")
_OBSERVED_COLUMNS = [
    *("group", "subject", "trial", "first_trial", "last_trial"),
    *("measure", "bin", "outcome", "response"),
]


def load_named_models(models: Any) -> dict[str, Model | Fit]:
    if not isinstance(models, Mapping | list | tuple) or not models:
        raise InputError(f"models must be a list or dict of models or fits, but got {models!r}.")
    entries: Any = [("", item) for item in models]
    if isinstance(models, Mapping):
        entries = validation.validate_mapping(models, "models").items()
    items: dict[str, Model | Fit] = {}
    for name, item in entries:
        item = item if isinstance(item, Fit) else load_model(item)
        name = name or (item.model if isinstance(item, Fit) else item).name
        if name in items:
            raise InputError(f"Two models are named {name!r}. Name them in a dict.")
        items[name] = item
    return items


def split_arguments(
    models: Mapping[str, Model], bounds: Any, params: Any, options: Mapping[str, Any]
) -> dict[str, dict[str, Any]]:
    """Return each model's keyword arguments of `fit`, with only the names that it has."""
    bounds = convert_bounds_to_mapping({} if bounds is None else bounds)
    bounds = _split_parameters(models, bounds, "bounds")
    params = _split_parameters(models, {} if params is None else params, "params")
    arguments = {}
    for name in models:
        if not bounds[name]:
            raise InputError(f"No parameter of model {name!r} has bounds.")
        arguments[name] = {**options, "bounds": bounds[name], "params": params[name]}
    for option in options.keys() & {"shared", "priors"}:
        for name, value in split_fitted_names(bounds, options[option], option).items():
            arguments[name][option] = value
    return arguments


def split_fitted_names(bounds: Mapping[str, Any], entries: Any, label: str) -> dict[str, Any]:
    """Give each model of `bounds` the list or dict `entries`, less the other models' parameters."""
    entries = [entries] if isinstance(entries, str) else entries
    fitted = [key for keys in bounds.values() for key in keys]
    if isinstance(entries, Mapping) and entries.keys() & bounds.keys() - set(fitted):
        return _select_by_model(bounds, entries, label, None)
    split = dict.fromkeys(bounds, entries)
    if isinstance(entries, Mapping | list | tuple | set):
        for name, own in bounds.items():
            keys = [key for key in entries if key not in fitted or key in own]
            split[name] = {k: entries[k] for k in keys} if isinstance(entries, Mapping) else keys
    return split


def _split_parameters(models: Mapping[str, Model], values: Any, label: str) -> dict[str, Any]:
    values = validation.validate_mapping(values, label)
    own_names = {name: list(model.parameters) for name, model in models.items()}
    # A starting value counts too, unless another model has a parameter of that name.
    parameter_names = {name for names in own_names.values() for name in names}
    for name, model in models.items():
        own_names[name] += [key for key in model.system.final_names if key not in parameter_names]
    all_names = dict.fromkeys(name for names in own_names.values() for name in names)
    has_model_key = any(key in models and key not in all_names for key in values)
    if has_model_key or any(isinstance(value, Mapping) for value in values.values()):
        return _select_by_model(models, values, label, {})
    for key in values:
        if split_key(key)[0] not in all_names:
            raise make_unknown_name_error("parameter", split_key(key)[0], all_names)
    return {
        name: {key: value for key, value in values.items() if split_key(key)[0] in names}
        for name, names in own_names.items()
    }


def _select_by_model(
    models: Mapping[str, Any], values: Mapping[str, Any], label: str, default: Any
) -> dict[str, Any]:
    for name in values.keys() - models.keys():
        raise make_unknown_name_error(f"model in {label}", name, models)
    return {name: values.get(name, default) for name in models}


def restrict_to_common_rows(fits: Mapping[str, Fit]) -> list[Fit]:
    """Return copies whose `data` have one order, and only the rows that every fit predicts."""
    tables = [
        item.data.sort_values(list(item.data.filter(_OBSERVED_COLUMNS))) for item in fits.values()
    ]
    first_name, first = next(iter(fits.items()))
    for (name, item), table in zip(fits.items(), tables, strict=True):
        observed = table.filter(_OBSERVED_COLUMNS).reset_index(drop=True)
        if not observed.equals(tables[0].filter(_OBSERVED_COLUMNS).reset_index(drop=True)):
            raise InputError(f"{first_name!r} and {name!r} were fitted to different data.")
        if _list_discrete_measures(item) != _list_discrete_measures(first):
            raise InputError(
                f"{first_name!r} has likelihood={first.likelihood!r} and {name!r} has "
                f"{item.likelihood!r}, but a probability cannot be compared with a density."
            )
    predicted = np.array([table["predicted"].notna() for table in tables])
    common = predicted.all(axis=0)
    if not common.any():
        raise InputError("No subject has estimates in every fit, so the fits cannot be ranked.")
    if excluded_count := (predicted.any(axis=0) & ~common).sum():
        warn(
            f"The ranking excludes the responses of subjects that only some fits have estimates "
            f"for ({excluded_count} of {len(common)})."
        )
    return [replace(item, data=t[common]) for item, t in zip(fits.values(), tables, strict=True)]


def _list_discrete_measures(fitted: Fit) -> set[str]:
    likelihoods = fitted._problem.settings.likelihoods
    return {measure for measure, name in likelihoods.items() if LIKELIHOODS[name].has_link}


def score_subjects(fitted: Fit, criterion: str) -> pd.Series:
    """Return each subject's log evidence, or its approximation by -AIC/2 or -BIC/2.

    The index has the `group` and the `subject`, unless the fit is pooled.
    """
    problem, estimates = fitted._problem, fitted._estimates
    labels = pd.DataFrame(problem.subject_labels)
    index = pd.MultiIndex.from_frame(labels) if fitted.by_subject else None
    if criterion == "evidence":
        return pd.Series(fitted._log_evidences, index)
    if fitted.hierarchical:
        raise InputError(
            f"A subject of a hierarchical fit has no {criterion.upper()}. Use criterion='evidence'."
        )
    scores, subjects = np.full(len(labels), np.nan), estimates.fitted_subjects
    is_shared = problem.layout.is_shared
    count = (~is_shared).sum() + is_shared.sum() / len(subjects)
    for subject in subjects:
        rows = problem.subject_rows[subject]
        size = index_error_blocks(problem.matching.table, rows).max() + 1
        penalty = count if criterion == "aic" else count * np.log(size) / 2
        scores[subject] = estimates.log_likelihoods[rows].sum() - penalty
    return pd.Series(scores, index)

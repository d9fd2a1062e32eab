"""`rank_models`: model comparison by information criteria, or over subjects who differ."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from ..errors import InputError, make_unknown_name_error, prefix_errors, warn
from ..model.model import Model
from ..protocol.loading import ProtocolLike
from .bounds import BoundsLike
from .fit import fit
from .fit_result import Fit
from .mixture_evidence import adjust_evidence
from .model_sets import (
    CRITERIA,
    Models,
    load_named_models,
    restrict_to_common_rows,
    score_subjects,
    split_arguments,
)
from .observations import factorize_rows, index_subjects, index_trials
from .random_effects import infer_model_frequencies

_METHODS = ("fixed_effects", "random_effects")
_WEIGHT_DRAW_COUNT = 20_000


def rank_models(
    models: Models,
    protocol: ProtocolLike | None = None,
    data: Any = None,
    bounds: BoundsLike | None = None,
    *,
    params: Mapping[str, Any] | None = None,
    method: str = "fixed_effects",
    criterion: str | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Fit several models to the same data, and list them from best to worst.

    Parameters
    ----------
    models : list or dict
        Models, or existing fits. The keys of a dict are used as names.
    protocol : Protocol, str or path, optional
        As for `fit`; not needed if all `models` are fits.
    data : DataFrame or path, optional
        As for `fit`; not needed if all `models` are fits.
    bounds, params : dict or list, optional
        As for `fit`, and each model takes the parameters that it has. Or a dict of these,
        by the models' names.
    method : {"fixed_effects", "random_effects"}
        Whether all subjects follow one model, or each its own. The second implies `by_subject`,
        and sorts by the models' frequencies in the population.
    criterion : {"aic", "bic", "evidence"}, optional
        What scores a fit, or a subject. By default AIC, and for random effects the evidence.
    **options
        Any other argument of `fit`. `shared` and `priors` are divided as `bounds` are.

    Returns
    -------
    DataFrame
        `model`, `n_parameters`, `log_likelihood`, `aic`, `bic`, `delta` (the criterion minus its
        minimum), `weight`, `rmse`, `notes`, and the `fit` itself. `weight` is ``exp(-delta/2)``,
        normalised and, with several subjects in a group, averaged over the sampling error of
        `delta`. Subjects that any of the fits lacks are left out of every score.
        Random effects add `frequency`, `frequency_sd`, `exceedance`, `protected_exceedance`,
        `omnibus_risk` and, if it is the criterion, the total `log_evidence`.
    """
    if method not in _METHODS:
        raise make_unknown_name_error("method", method, _METHODS)
    is_random = method == "random_effects"
    criterion = ("evidence" if is_random else "aic") if criterion is None else criterion
    if criterion not in CRITERIA:
        raise make_unknown_name_error("criterion", criterion, CRITERIA)
    if criterion == "evidence" and not is_random:
        raise InputError("criterion='evidence' needs method='random_effects'.")
    items = load_named_models(models)
    unfitted = {name: item for name, item in items.items() if isinstance(item, Model)}
    if unfitted and (protocol is None or data is None or bounds is None):
        raise InputError("To fit these models, rank_models needs a protocol, data and bounds.")
    arguments = split_arguments(unfitted, bounds, params, {"by_subject": is_random} | options)

    fits: dict[str, Fit] = {}
    seed = options.get("seed")
    for name, item in items.items():
        if isinstance(item, Model):
            assert protocol is not None
            model_arguments: dict[str, Any] = arguments[name] | {"seed": seed}
            with prefix_errors(f"Fitting {name!r}"):
                item = fit(item, protocol, data, **model_arguments)
            seed = item.seed  # so that all models use the same trial orders
        if is_random and not item.by_subject:
            raise InputError(
                f"method='random_effects' needs each subject's own evidence, but {name!r} is a "
                "pooled fit. Fit it with by_subject=True or hierarchical=True."
            )
        fits[name] = item
    if is_random and len(fits) > 1:
        _warn_of_coupled_fits(fits)
    restricted = restrict_to_common_rows(fits)
    names = ("n_parameters", "log_likelihood", "aic", "bic")
    columns: dict[str, Any] = {name: [getattr(f, name) for f in restricted] for name in names}
    pointwise, frequencies = np.array([item._log_likelihoods for item in restricted]), {}
    if is_random:
        scores, indices = _score_common_subjects(fits, restricted[0].data, criterion)
        is_adjusted = len(fits) > 1 and any(item.hierarchical for item in restricted)
        evidence = adjust_evidence(list(fits.values()), indices, scores) if is_adjusted else scores
        frequencies = infer_model_frequencies(evidence)._asdict()
    if criterion == "evidence":
        subjects = index_subjects(restricted[0].data)
        pointwise = scores.T[:, subjects] / np.bincount(subjects)[subjects]
        columns["log_evidence"] = scores.sum(axis=0)
    values = np.array(columns.get(criterion) or -2 * columns["log_evidence"])
    delta = values - values.min()
    table = pd.DataFrame({"model": list(fits), **columns}).assign(
        delta=delta,
        weight=_compute_weights(delta, restricted[0].data, pointwise),
        **frequencies,
        rmse=[item.rmse for item in restricted],
        notes=[" ".join(item.notes) for item in fits.values()],
        fit=list(fits.values()),
    )
    order = np.lexsort([delta, -frequencies["frequency"]] if is_random else [delta])
    return table.iloc[order].reset_index(drop=True)


def _warn_of_coupled_fits(fits: Mapping[str, Fit]) -> None:
    if names := [repr(name) for name, item in fits.items() if item._problem.settings.shared]:
        warn(
            f"The shared values of {', '.join(names)} were fitted to all subjects, also to those "
            "who follow another model, which biases the frequencies towards a flexible model."
        )


def _score_common_subjects(
    fits: Mapping[str, Fit], common: pd.DataFrame, criterion: str
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return (subject, model) for the subjects of `common`, and their index in each fit."""
    counts = common.groupby(["group", "subject"], sort=False).size()
    columns, indices = [], []
    for name, item in fits.items():
        own_counts = item._fitted_data.groupby(["group", "subject"]).size().reindex(counts.index)
        if not own_counts.equals(counts):
            raise InputError(
                f"{name!r} predicts responses that another fit's measure has no value for, so "
                "their subjects cannot be compared. Remove those responses from the data."
            )
        with prefix_errors(repr(name)):
            scores = score_subjects(item, criterion)
        indices.append(scores.index.get_indexer(counts.index))
        columns.append(scores.iloc[indices[-1]])
        if (invalid := ~np.isfinite(columns[-1])).any():
            group, subject = invalid.idxmax()
            raise InputError(
                f"Subject {subject} of group {group!r} has no finite evidence under {name!r}. "
                "Narrow the bounds, or use criterion='bic'."
            )
    return np.column_stack(columns), indices


def _compute_weights(delta: np.ndarray, data: pd.DataFrame, pointwise: np.ndarray) -> np.ndarray:
    """Return Akaike weights, averaged over a multivariate t distribution for `delta`.

    A subject's errors are correlated if subjects differ, so `delta` varies far more than the
    likelihood implies. Its covariance is estimated from the subjects within each group or,
    for the correlated bins of single subjects, from their trials. `pointwise` has the
    log-likelihoods as (model, row of `data`).
    """
    cluster, row_groups = index_subjects(data), factorize_rows(data["group"].to_numpy())
    if "bin" in data and cluster.max() == row_groups.max():
        cluster = index_trials(data)
    group = row_groups[np.unique(cluster, return_index=True)[1]]
    group_sizes = np.bincount(group)
    dof = len(group) - len(group_sizes)
    if not dof:
        return np.asarray(softmax(-delta / 2))
    contrasts = pointwise - pointwise.mean(axis=0)
    totals = np.array([np.bincount(cluster, contrast) for contrast in contrasts])
    means = np.array([np.bincount(group, total) for total in totals]) / group_sizes
    correction = np.sqrt(group_sizes / np.maximum(group_sizes - 1, 1))
    deviations = (totals - means[:, group]) * correction[group]
    # Sorted, and with a fixed seed, so that the weights depend on the fits alone.
    order = delta.argsort(kind="stable")
    factor = np.linalg.qr(deviations[order].T, mode="r")
    generator = np.random.default_rng(0)
    errors = generator.standard_normal((_WEIGHT_DRAW_COUNT, len(factor))) @ factor
    errors /= np.sqrt(generator.chisquare(dof, (_WEIGHT_DRAW_COUNT, 1)) / dof)
    weights = softmax(np.vstack([errors, -errors]) - delta[order] / 2, axis=1).mean(axis=0)
    return np.asarray(weights[order.argsort()])

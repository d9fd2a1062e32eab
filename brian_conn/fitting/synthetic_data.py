"""Synthetic data for recovery: a design without responses, and the values that generate them."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from .. import validation
from ..batch.plan import build_plan
from ..errors import BrianConnWarning, InputError, make_unknown_name_error
from ..model.model import Model
from ..protocol.event_table import NO_TRIAL
from ..protocol.loading import ProtocolLike, load_protocol
from .fit_result import Fit
from .likelihoods import LIKELIHOODS, NOISE_SD
from .problem import Problem, build_problem
from .settings import validate_fit_measures

_DEFAULT_SUBJECT_COUNT, _DEFAULT_NOISE = 40, 0.1
#: A multiple of a search's initial step limit, of the order of the limit of `simulate`.
_STEP_FACTOR = 512
#: What the default scale maps the lowest and the highest responses of the model to.
_MEAN_RANGES = {"bernoulli": (0.1, 0.9), "poisson": (1, 10)}


def build_design_problem(
    model: Model, protocol: ProtocolLike, subjects: int | None, **options: Any
) -> Problem:
    """Return a problem with a placeholder for every response. `options` are those of `fit`."""
    protocol = load_protocol(protocol)
    if subjects is None and not protocol.subject_labels:
        subjects = _DEFAULT_SUBJECT_COUNT
    if options.get("block_size") is not None:
        raise InputError("Synthetic data have single trials. For blocks, pass a Fit to such data.")
    plan = build_plan(model, protocol, subjects=subjects, seed=options["seed"], record=False)
    schedule, events = plan.batch.schedule, plan.batch.schedule.events
    shape = len(schedule.groups), schedule.subjects, schedule.template_indices.shape[2]
    templates = np.broadcast_to(schedule.template_indices, shape)
    groups, subject_indices, trials = np.nonzero(templates != NO_TRIAL)
    types = np.array(events.labels, dtype=object)[events.templates[0]["label_index"]]
    table = pd.DataFrame({"trial": trials + 1, "type": types[templates[templates != NO_TRIAL]]})
    table["group"] = np.array(schedule.groups, dtype=object)[groups]
    table["subject"] = list(map(schedule.get_subject_label, subject_indices.tolist()))
    measures, parts = validate_fit_measures(options.get("measure", "response_mean")), []
    for (name, measure), outcome in product(measures.items(), protocol.outcomes):
        labels = {"measure": name} if name else {}
        labels |= {"outcome": outcome} if len(protocol.outcomes) > 1 else {}
        bins = range(1, (getattr(measure, "bins", None) or 1) + 1)
        parts += [table.assign(**labels, bin=number, response=1.0) for number in bins]
    likelihood = options.get("likelihood") or "gaussian"
    if isinstance(likelihood, Mapping):
        likelihood = dict.fromkeys(measures, "gaussian") | dict(likelihood)
    options = {"by_subject": True} | options | {"likelihood": likelihood}
    data = pd.concat(parts, ignore_index=True)
    if not any(getattr(measure, "bins", None) for measure in measures.values()):
        del data["bin"]
    with warnings.catch_warnings():  # those rows are placeholders, and are not the user's data
        warnings.filterwarnings("ignore", "The measure has no value", BrianConnWarning)
        return build_problem(model, protocol, data, **options)


@dataclass(frozen=True)
class Source:
    """Draws the values of `problem`'s subjects."""

    problem: Problem
    #: By name: a number, one for each subject, or a frozen distribution.
    specifications: Mapping[str, Any]
    #: Supplies the values that are not specified.
    fitted: Fit | None

    def draw_values(self, generator: np.random.Generator) -> np.ndarray:
        """Return (subject, value), with NaN for a subject that `fitted` has no estimates for."""
        layout, count = self.problem.layout, len(self.problem.subject_rows)
        values = np.full((count, len(layout.names)), np.nan)
        if self.fitted:
            values = _draw_fitted_values(self.fitted, generator)
        for name, specification in self.specifications.items():
            index = layout.names.index(name)
            if hasattr(specification, "ppf"):  # truncated to the bounds
                bounds = layout.low[index], layout.high[index]
                size = 1 if layout.is_shared[index] else count
                lowest, highest = specification.cdf(bounds)
                quantiles = generator.uniform(lowest, highest, size)
                specification = specification.ppf(quantiles).clip(*bounds)
            values[:, index] = specification
        if not self.fitted:
            _fill_scales(self.problem, values)
        return values

    def draw_responses(self, values: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """Return a response for each row of the problem, with NaN where the model diverged."""
        if np.isnan(values).any(axis=1).all():
            return np.full(self.problem.objective.row_count, np.nan)
        objective = self.problem.objective.scale_limits(step_factor=_STEP_FACTOR)
        return objective.draw_responses(values, generator)


def build_source(item: Problem | Fit, values: Any, noise: Any, varies_pooled: bool) -> Source:
    """With `varies_pooled`, a pooled fit's parameters are drawn as those of a `Problem` are."""
    from scipy.stats import uniform  # importing it is slow

    fitted = item if isinstance(item, Fit) else None
    problem = item._problem if isinstance(item, Fit) else item
    settings, layout = problem.settings, problem.layout
    specifications: dict[str, Any] = {}
    sd_names = [
        name for name in layout.names[layout.mean_count :] if name.startswith(NOISE_SD.name)
    ]
    if not fitted or (varies_pooled and not fitted.by_subject):
        for name, (low, high) in settings.bounds.items():
            specifications[name] = settings.priors.get(name, uniform(low, high - low))
    if not fitted:
        for measure, indices in layout.noise_indices.items():
            items = LIKELIHOODS[settings.likelihoods[measure]].list_noise_values(len(indices) + 1)
            specifications |= {
                layout.names[k]: v.start for k, v in zip(indices, items, strict=False)
            }
        specifications |= dict.fromkeys(sd_names, _DEFAULT_NOISE)
    if noise is not None:
        if not sd_names:
            likelihood = next(iter(settings.likelihoods.values()))
            raise InputError(
                f"likelihood={likelihood!r} has no standard deviation for noise={noise!r} to set. "
                "Set the scale instead, as in values={'scale_slope': 4, 'scale_intercept': -2}."
            )
        if validation.validate_number(noise, "noise") < 0:
            raise InputError(f"noise must be at least 0, but got {noise!r}.")
        specifications |= dict.fromkeys(sd_names, noise)
    if isinstance(values, pd.DataFrame):
        values = _align_table(values, problem)
    values = validation.validate_mapping({} if values is None else values, "values")
    for name, value in values.items():
        specifications[name] = _validate_specification(problem, name, value)
    return Source(problem, specifications, fitted)


def _align_table(table: pd.DataFrame, problem: Problem) -> dict[str, np.ndarray]:
    """Join on `subject` and `group` if `table` has them. Otherwise its rows are in order."""
    labels = pd.DataFrame(problem.subject_labels)
    if keys := [name for name in labels if name in table]:
        joined = labels[keys].astype(str).merge(table.astype(dict.fromkeys(keys, str)), "left")
        table = joined.drop(columns=keys)
    return {name: column.to_numpy() for name, column in table.items()}


def _validate_specification(problem: Problem, name: str, value: Any) -> Any:
    layout, count = problem.layout, len(problem.subject_rows)
    if name not in layout.names:
        raise make_unknown_name_error("fitted value in values", name, layout.names)
    index = layout.names.index(name)
    low, high = 0 if name.startswith(NOISE_SD.name) else layout.low[index], layout.high[index]
    if hasattr(value, "ppf") and not callable(value):
        if not value.cdf(high) > value.cdf(low):
            raise InputError(f"values[{name!r}] has no probability from {low:g} to {high:g}.")
        return value
    array = np.asarray(value)
    if array.dtype.kind not in "fiu" or array.shape not in ((), (count,)):
        raise InputError(
            f"values[{name!r}] must be a number, one for each of the {count} subjects, or a frozen "
            f"SciPy distribution, but got {value!r}."
        )
    for invalid in array[~(np.isfinite(array) & (low <= array) & (array <= high))][:1]:
        raise InputError(f"values[{name!r}] must be from {low:g} to {high:g}, but has {invalid:g}.")
    return array


def _draw_fitted_values(fitted: Fit, generator: np.random.Generator) -> np.ndarray:
    """Hierarchical estimates vary less than the subjects do, so those come from the population."""
    values, subjects = fitted._estimates.values.copy(), fitted._estimates.fitted_subjects
    if population := fitted._estimates.population:
        groups = [
            fitted._groups.index(fitted._problem.subject_labels[k]["group"]) for k in subjects
        ]
        coords = generator.normal(population.means[groups], population.deviations)
        values[subjects] = population.transform.to_values(coords)
    return values


def _fill_scales(problem: Problem, values: np.ndarray) -> None:
    """Replace each NaN slope and intercept: with the identity, or as `_MEAN_RANGES` says."""
    objective, settings = problem.objective.scale_limits(step_factor=_STEP_FACTOR), problem.settings
    subjects = np.arange(len(values))
    for measure, channel in zip(settings.measures, objective.channels, strict=True):
        if (index := channel.slope_index) is None:
            continue
        slope, centre, model_centre = 1.0, 0.0, 0.0
        if means := _MEAN_RANGES.get(settings.likelihoods[measure]):
            predicted = objective.predict(values[:, : objective.parameter_count], subjects)
            responses = channel.select_cells(predicted[:, None], subjects)[:, 0]
            low, high = np.nanquantile(responses[channel.trials.mask], [0.025, 0.975])
            ends = channel.likelihood.guess_predictor(np.array(means, dtype=float))
            slope, centre, model_centre = (
                np.ptp(ends) / (high - low or 1),
                ends.mean(),
                (low + high) / 2,
            )
        slopes, intercepts = values[:, index], values[:, index + 1]
        slopes[np.isnan(slopes)] = math.copysign(slope, settings.slope_signs[measure])
        np.copyto(intercepts, centre - slopes * model_centre, where=np.isnan(intercepts))

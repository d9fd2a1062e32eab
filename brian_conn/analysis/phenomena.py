"""`score_phenomena`: which model reproduces which phenomenon."""

import math
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ..errors import InputError, SimulationError, make_unknown_name_error, prefix_errors, warn
from ..io.bundled import list_bundled_names
from ..limits import require_at_most
from ..model.loading import ModelLike, load_model
from ..model.model import Model
from ..plots.phenomena import plot_effects, plot_shares
from ..progress import open_progress_bar
from ..protocol.loading import ProtocolLike
from ..result.result import Result
from ..simulation.simulate import simulate
from ..validation import validate_integer, validate_label
from .claims import Phenomenon, load_bundled_phenomena, load_phenomenon
from .effects import EffectCalculator, get_seed
from .parameter_sets import draw_parameter_sets

#: An effect above this counts as reproduced.
EFFECT_THRESHOLD = 0.05
_MAX_SAMPLES = 1_000_000


class Scores(pd.DataFrame):  # type: ignore[misc]
    """A DataFrame of `model`, `phenomenon`, `effect` and `reproduced`, from `score_phenomena`.

    With `samples`, it also has the columns `share` and `reversed_share`.
    """

    # pandas copies these attributes to a selection.
    _metadata = ["models", "phenomena", "parameter_sets", "sample_effects"]  # noqa: RUF012
    models: Mapping[str, Model] = {}
    phenomena: Mapping[str, Phenomenon] = {}
    #: For each model, a row for each sample and a column for each parameter with a range.
    parameter_sets: Mapping[str, pd.DataFrame] = {}
    #: For each model, the same rows and a column for each phenomenon; NaN for a set left out.
    sample_effects: Mapping[str, pd.DataFrame] = {}

    @property
    def _constructor(self) -> type[Scores]:
        return Scores

    def result(self, model: str, phenomenon: str, **options: Any) -> Result:
        """Run the simulation of one cell.

        Parameters
        ----------
        model, phenomenon : str
            The names in the table.
        **options
            Passed to `simulate`, such as ``learning=False``, or a row of `parameter_sets` as
            ``params``.

        Returns
        -------
        Result
            The simulation, with the seed that was used for scoring.
        """
        if model not in self.models:
            raise make_unknown_name_error("model", model, self.models)
        if phenomenon not in self.phenomena:
            raise make_unknown_name_error("phenomenon", phenomenon, self.phenomena)
        protocol = self.phenomena[phenomenon].protocol.with_model_timing(self.models[model].timing)
        return simulate(self.models[model], protocol, **{"seed": get_seed(protocol), **options})

    def plot_heat_map(self, *, ax: Axes | None = None) -> Axes:
        """Draw the table: blue if a phenomenon is reproduced, and orange if it is reversed.

        With `samples`, a cell reads always, sometimes, never or reversed; without, its effect.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            By default, the axes of a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            A row for each phenomenon, and a column for each model with its total.
        """
        if {"share", "reversed_share"} <= set(self):
            return plot_shares(build_grid(self, "share"), build_grid(self, "reversed_share"), ax)
        return plot_effects(build_grid(self, "effect"), EFFECT_THRESHOLD, ax)


def score_phenomena(
    models: ModelLike | Iterable[ModelLike] | Mapping[str, ModelLike] | None = None,
    phenomena: ProtocolLike | Iterable[ProtocolLike] | None = None,
    *,
    samples: int | None = None,
    seed: int = 0,
    progress: bool | None = None,
) -> Scores:
    """Simulate each model on each phenomenon, and test the phenomenon's claim.

    Each response is a probe's `response_mean` minus that of the same run with learning frozen. The
    effect is the claimed difference between responses, over the model's response to A after
    ``20A+`` under the same timing. It is reproduced if it is above 0.05. A model runs at its own
    ``timing``, except for the settings that the protocol gives.

    Parameters
    ----------
    models : Model, str, path, list or dict, optional
        Objects, bundled names or paths; or a dict of them, whose keys name them in the table.
        By default, every bundled model.
    phenomena : Protocol, str, path or list, optional
        Protocols with a claim, as objects, bundled names or paths. By default, the bundled thirty.
    samples : int, optional
        The number of parameter sets to draw from each model's declared ranges. This adds `share`
        and `reversed_share`, the fractions of the sets whose effect is above 0.05 and below -0.05.
        Sets that diverge or cannot acquire are left out, and both are NaN if no set remains.
    seed : int
        For the parameter sets.
    progress : bool, optional
        By default, a bar shows on a terminal.

    Returns
    -------
    Scores
        A DataFrame with a row for each model and phenomenon. Its ``result(model, phenomenon)``
        simulates a cell, and ``plot_heat_map()`` draws the table. A run that diverges emits a
        warning, and its effect is NaN.

    Examples
    --------
    >>> score_phenomena(["hebb", "rescorla_wagner"], "forward_blocking").reproduced.tolist()
    [False, True]
    """
    by_name = _load_models(list_bundled_names("model") if models is None else models)
    loaded = (
        load_bundled_phenomena()
        if phenomena is None
        else map(load_phenomenon, _to_iterable(phenomena))
    )
    claims = _index_by_name(loaded, "phenomena")
    seed = validate_integer(seed, "seed", minimum=0)
    parameter_sets = {}
    if samples is not None:
        samples = validate_integer(samples, "samples", minimum=1)
        require_at_most(_MAX_SAMPLES, samples, "samples")
        for label, model in by_name.items():
            with prefix_errors(f"Model {label!r}"):
                parameter_sets[label] = draw_parameter_sets(model, samples, seed)

    rows, sample_effects = [], {}
    with open_progress_bar("Scoring", progress) as report_progress:
        for label, model in by_name.items():
            calculator = EffectCalculator(model, parameter_sets.get(label))
            failures, effects_by_name = {}, {}
            for name, phenomenon in claims.items():
                with prefix_errors(f"Model {label!r} on {name!r}"):
                    try:
                        effect = calculator.compute_effect(phenomenon)
                    except SimulationError as error:
                        effect, failures[name] = math.nan, error
                    row = {"effect": effect, "reproduced": effect > EFFECT_THRESHOLD}
                    if samples:
                        effects_by_name[name] = calculator.compute_sample_effects(phenomenon)
                        row |= _compute_shares(effects_by_name[name])
                rows.append({"model": label, "phenomenon": name, **row})
                report_progress(len(rows) / (len(by_name) * len(claims)))
            if failures:
                first = next(iter(failures.values()))
                warn(f"{label!r} has no effect for {', '.join(failures)}. {first}")
            if samples:
                sample_effects[label] = pd.DataFrame(effects_by_name)
    scores = Scores(rows)
    scores.models, scores.phenomena = by_name, claims
    scores.parameter_sets, scores.sample_effects = parameter_sets, sample_effects
    return scores


def _compute_shares(effects: np.ndarray) -> dict[str, float]:
    valid = pd.Series(effects).dropna()
    return {
        "share": (valid > EFFECT_THRESHOLD).mean(),
        "reversed_share": (valid < -EFFECT_THRESHOLD).mean(),
    }


def build_grid(scores: Scores, column: str) -> pd.DataFrame:
    """Pivot `column` to a row for each phenomenon title and a column for each model."""
    if not {"model", "phenomenon", column} <= set(scores) or scores.empty:
        raise InputError("Expected the table from score_phenomena, with at least one row.")
    if scores.duplicated(["model", "phenomenon"]).any():
        raise InputError("The table has two rows for the same model and phenomenon.")
    grid = pd.DataFrame(scores).pivot(index="phenomenon", columns="model", values=column)
    grid = grid.loc[scores["phenomenon"].unique(), scores["model"].unique()]
    return grid.rename(
        index={name: phenomenon.title for name, phenomenon in scores.phenomena.items()}
    )


def _to_iterable(value: Any) -> Iterable[Any]:
    is_collection = isinstance(value, Iterable) and not isinstance(value, str | os.PathLike)
    return value if is_collection else [value]


def _load_models(models: Any) -> dict[str, Model]:
    if not isinstance(models, Mapping) or not models:
        return _index_by_name(map(load_model, _to_iterable(models)), "models")
    return {validate_label(name, "A model's name"): load_model(m) for name, m in models.items()}


def _index_by_name(items: Iterable[Any], noun: str) -> dict[str, Any]:
    by_name: dict[str, Any] = {}
    for item in items:
        if by_name.setdefault(item.name, item) != item:
            raise InputError(f"Two different {noun} are called {item.name!r}; rename one.")
    if not by_name:
        raise InputError(f"The list of {noun} is empty.")
    return by_name

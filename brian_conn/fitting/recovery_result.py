"""The results of `recover_parameters` and `recover_models`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .. import validation
from .fit_result import Fit

_LABELS = ["repetition", "group", "subject"]


@dataclass(frozen=True, repr=False, eq=False)
class ParameterRecovery:
    """True and estimated values of synthetic subjects.

    Attributes
    ----------
    table : DataFrame
        `Fit.table` for each `repetition`, with the column `true`.
    fits : list of Fit
        One for each data set.
    seed : int
        Pass it to `recover_parameters` for the same result.
    """

    table: pd.DataFrame
    fits: Sequence[Fit]
    seed: int

    @property
    def summary(self) -> pd.DataFrame:
        """Each value's `correlation`, `bias`, `rmse`, share `determined` and `n_estimates`.

        The correlation is Pearson's, and NaN if the true value or the estimate is constant.
        """
        table = self.table.dropna(subset="estimate")
        errors = table["estimate"] - table["true"]
        values = table.assign(error=errors, square=errors**2).groupby("parameter", sort=False)
        correlations = self.correlations
        columns = {
            "correlation": pd.Series(np.diag(correlations), correlations.index),
            "bias": values["error"].mean(),
            "rmse": values["square"].mean() ** 0.5,
            "determined": values["determined"].mean(),
            "n_estimates": values.size(),
        }
        return pd.DataFrame(columns).rename_axis("parameter").reset_index()

    @property
    def correlations(self) -> pd.DataFrame:
        """The correlation of each true value (row) with each estimate (column).

        A large one off the diagonal shows a parameter that the fit mistakes for another.
        """
        names, keys = self.table["parameter"].unique(), list(self.table.filter(_LABELS))
        wide = self.table.pivot(index=keys, columns="parameter", values=["true", "estimate"])
        matrix = wide.loc[:, wide.nunique() > 1].corr()
        pairs = [[(kind, name) for name in names] for kind in ("true", "estimate")]
        values = matrix.reindex(index=pairs[0], columns=pairs[1]).to_numpy()
        return pd.DataFrame(values, pd.Index(names, name="true"), pd.Index(names, name="estimate"))

    def plot(self, *, ax: Any = None) -> Any:
        """Plot each estimate against its true value, in a panel per parameter.

        The slope and the intercept have panels only if their true values vary.

        Parameters
        ----------
        ax : Axes or list of Axes, optional
            One per panel. By default a new figure is created.

        Returns
        -------
        Axes or ndarray of Axes
            An array if there are several panels.
        """
        from ..plots.recovery import plot_parameter_recovery  # importing Matplotlib is slow

        correlations = self.summary.set_index("parameter")["correlation"]
        is_shown = correlations.notna() | correlations.index.isin(self.fits[0].bounds)
        return plot_parameter_recovery(self.table, correlations[is_shown], ax)

    def __repr__(self) -> str:
        return str(self.summary.to_string(index=False, float_format="{:.3g}".format))


@dataclass(frozen=True, repr=False, eq=False)
class ModelRecovery:
    """The models that were selected for synthetic subjects.

    Attributes
    ----------
    table : DataFrame
        For each `true_model`, `repetition`, subject and fitted `model`: its `score`, which is the
        log evidence or -AIC/2 or -BIC/2, and whether it is `selected`.
    models : list of str
        The models' names.
    criterion : str
        What the scores are.
    seed : int
        Pass it to `recover_models` for the same result.
    """

    table: pd.DataFrame
    models: Sequence[str]
    criterion: str
    seed: int

    @property
    def confusion(self) -> pd.DataFrame:
        """The share of each true model's subjects (row) that each model is selected for."""
        keys = list(self.table.filter(["true_model", *_LABELS]))
        selected = self.table[self.table["selected"]]
        shares = 1 / selected.groupby(keys)["model"].transform("size")  # a tie is divided
        counts = shares.groupby([selected["true_model"], selected["model"]]).sum().unstack()
        counts = counts.reindex(index=self.models, columns=self.models).fillna(0)
        return counts.div(counts.sum(axis=1), axis=0).rename_axis(columns="selected_model")

    @property
    def inversion(self) -> pd.DataFrame:
        """The probability of each true model (row), given the selected one and an equal prior."""
        confusion = self.confusion
        return confusion / confusion.sum()

    def plot(self, *, inversion: bool = False, ax: Any = None) -> Any:
        """Draw the confusion matrix as a heat map.

        Parameters
        ----------
        inversion : bool
            Whether to draw `inversion` instead.
        ax : Axes, optional
            By default a new figure is created.

        Returns
        -------
        Axes
            The axes of the matrix.
        """
        from ..plots.recovery import plot_confusion  # importing Matplotlib is slow

        if validation.validate_bool(inversion, "inversion"):
            return plot_confusion(self.inversion, "P(generating | selected)", ax)
        return plot_confusion(self.confusion, "P(selected | generating)", ax)

    def __repr__(self) -> str:
        return str(self.confusion.to_string(float_format="{:.2f}".format))

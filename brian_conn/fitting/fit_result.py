"""`Fit`: the result of `fit`."""

import html
import math
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from .. import limits, validation
from ..batch.measure import Measure
from ..batch.plan import convert_step
from ..errors import InputError
from ..model.model import Model
from ..progress import open_progress_bar
from ..protocol.protocol import Protocol
from ..result.result import Result
from ..simulation.dispatch import create_engine, require_executor, simulate_plan
from .estimates import OK, Estimates
from .evidence import MIN_STEP_FACTOR, compute_log_evidences
from .fitted_simulation import build_fitted_plan
from .intervals import compute_intervals
from .observations import index_error_blocks, index_subjects
from .population import Population
from .problem import Problem
from .storage import read_fit, write_fit

_MIN_SAMPLE_COUNT, _MAX_SAMPLE_COUNT = 20, 1_000_000
#: Relative to the width of the bounds, or to the bound's magnitude if that is smaller.
_BOUND_TOLERANCE = 1e-4
_MAX_LISTED_FAILURES = 5


@dataclass(frozen=True, repr=False, eq=False)
class Fit:
    """The estimated parameters of a model, with measures of the goodness of fit.

    Attributes
    ----------
    data : DataFrame
        The observations, with the columns `predicted` and `residual`.
        Both are NaN for a subject that could not be fitted, and where the measure has no value.
    """

    _problem: Problem
    _estimates: Estimates
    data: pd.DataFrame

    @property
    def model(self) -> Model:
        """The model that was fitted."""
        return self._problem.settings.model

    @property
    def protocol(self) -> Protocol:
        """The protocol that it was run on."""
        return self._problem.settings.protocol

    @property
    def bounds(self) -> Mapping[str, tuple[float, float]]:
        """The bounds of each fitted parameter."""
        return self._problem.settings.bounds

    @property
    def fixed(self) -> Mapping[str, float]:
        """The parameters that were set and not fitted."""
        return self._problem.settings.fixed

    @property
    def measure(self) -> Any:
        """What the data were compared with, or a dict if the measures have names."""
        return self._problem.settings.measures.get("", self._problem.settings.measures)

    @property
    def likelihood(self) -> Any:
        """The name of the likelihood, or a dict if the measures have names."""
        return self._problem.settings.likelihoods.get("", self._problem.settings.likelihoods)

    @property
    def by_subject(self) -> bool:
        """Whether each subject has its own estimates."""
        return self._problem.settings.by_subject

    @property
    def hierarchical(self) -> bool:
        """Whether a population was estimated with the subjects."""
        return self._problem.settings.hierarchical

    @property
    def seed(self) -> int:
        """Pass it to `fit` for the same result."""
        return self._problem.settings.seed

    @property
    def params(self) -> Any:
        """The fitted parameters: a dict, or in a fit by subject a DataFrame, one row each."""
        return self._tabulate_values(slice(len(self.bounds)))

    @property
    def scale(self) -> Any:
        """The `slope` and `intercept` from the model's response to the data's, or None."""
        columns = slice(len(self.bounds), self._problem.layout.mean_count)
        return self._tabulate_values(columns, "scale_")

    @property
    def noise(self) -> Any:
        """The likelihood's own values, such as `sd`, in the form of `params`; or None."""
        return self._tabulate_values(slice(self._problem.layout.mean_count, None), "noise_")

    @property
    def population(self) -> pd.DataFrame | None:
        """Each value's `mean` and `sd` over the subjects of each group; None unless hierarchical.

        `mean_se` and `sd_se` are their standard errors, and `low` and `high` the 95% interval of
        the mean.
        """
        if not (population := self._estimates.population):
            return None
        return pd.DataFrame(population.list_rows(self._groups, self._problem.layout.names))

    @property
    def subjects(self) -> pd.DataFrame:
        """Each subject's `log_likelihood`, `log_evidence`, `n_observations` and `status`.

        The evidence is the likelihood integrated over the population, or else over the priors. The
        status is "ok", or why the subject has no estimates. A pooled fit has one row.
        """
        rows, estimates = self._problem.subject_rows, self._estimates
        totals = [estimates.log_likelihoods[indices].sum() for indices in rows]
        return pd.DataFrame(self._problem.subject_labels).assign(
            log_likelihood=np.where(np.isnan(estimates.values[:, 0]), np.nan, totals),
            log_evidence=self._log_evidences,
            n_observations=list(map(len, rows)),
            status=estimates.status,
        )

    @property
    def table(self) -> pd.DataFrame:
        """A row for each fitted value, with its `estimate`, `on_bound` and `determined`."""
        return pd.DataFrame(self._rows)

    @property
    def on_bound(self) -> list[str]:
        """The parameters that are on one of their bounds, for any subject."""
        return list(dict.fromkeys(row["parameter"] for row in self._rows if row["on_bound"]))

    @property
    def undetermined(self) -> list[str]:
        """The parameters that the data do not determine, for any fitted subject."""
        rows = self._fitted_rows
        return list(dict.fromkeys(row["parameter"] for row in rows if not row["determined"]))

    @property
    def converged(self) -> bool:
        """Whether every search converged."""
        return not any(self._estimates.convergence_notes)

    @property
    def n_observations(self) -> int:
        """The number of fitted responses."""
        return len(self._fitted_data)

    @property
    def n_parameters(self) -> int:
        """The count in AIC and BIC: the parameters, the scale and the noise values.

        A hierarchical fit counts the population's means and standard deviations instead.
        """
        if population := self._estimates.population:
            return population.parameter_count
        is_shared = self._problem.layout.is_shared
        subject_count = int(index_subjects(self._fitted_data).max()) + 1 if self.by_subject else 1
        return int(is_shared.sum() + subject_count * (~is_shared).sum())

    @property
    def log_likelihood(self) -> float:
        """The log-likelihood at the estimates or, if hierarchical, the subjects' total evidence."""
        return float(self._log_likelihoods.sum())

    @property
    def aic(self) -> float:
        """The Akaike information criterion."""
        return 2 * self.n_parameters - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        """The Bayesian information criterion. The bins of a trial count as one observation."""
        rows = self._fitted_data.index.to_numpy()
        size = index_error_blocks(self._problem.matching.table, rows).max() + 1
        return self.n_parameters * math.log(size) - 2 * self.log_likelihood

    @property
    def rmse(self) -> float:
        """The root mean square of the residuals."""
        return math.sqrt((self._fitted_data["residual"].to_numpy() ** 2).mean())

    @property
    def r_squared(self) -> float:
        """The fraction of the data's variance that the model explains; NaN if they have none."""
        data = self._fitted_data
        means = data.groupby("measure")["response"].transform("mean") if "measure" in data else 0
        variance = float((data["response"] - means).var(ddof=0))
        return 1 - self.rmse**2 / variance if variance else math.nan

    @property
    def notes(self) -> list[str]:
        """Warnings about failed subjects, undetermined or bounded estimates, and convergence."""
        statuses = zip(self._problem.subject_labels, self._estimates.status, strict=True)
        failures = [(labels, status) for labels, status in statuses if status != OK]
        notes = [
            f"Subject {labels['subject']} of group {labels['group']!r} has NaN estimates. {status}"
            for labels, status in failures[:_MAX_LISTED_FAILURES]
        ]
        if len(failures) > _MAX_LISTED_FAILURES:
            notes.append(f"In total, {len(failures)} subjects have NaN estimates.")
        for name, bounds in self._value_bounds.items():
            rows = [row for row in self._fitted_rows if row["parameter"] == name]
            counts = {f"The data do not determine {name}": sum(not r["determined"] for r in rows)}
            for side, bound in zip(("lower", "upper"), bounds, strict=True):
                count = sum(row["on_bound"] == side for row in rows)
                counts[f"{name} is on its {side} bound, {bound:g}"] = count
            for message, count in counts.items():
                suffix = f" ({count} of {len(rows)} subjects)" if self.by_subject else ""
                notes += [f"{message}{suffix}."] if count else []
        return notes + sorted(set(self._estimates.convergence_notes) - {""})

    def intervals(
        self,
        level: float = 0.95,
        samples: int = 1000,
        resample: str | None = None,
        progress: bool | None = None,
    ) -> pd.DataFrame:
        """Compute a confidence interval for each fitted value.

        Parameters
        ----------
        level : float
            The confidence level, between 0 and 1.
        samples : int
            The number of data sets in a residual bootstrap. Each is refitted.
        resample : {"subjects", "trials", "residuals"}, optional
            A jackknife over subjects, which allows for their differences; one over trials, whose
            bins may be correlated; or a residual bootstrap. By default the first if the fit pools
            two subjects or more, and otherwise the second if it has bins. Other fits get the third
            if they are plain least squares, credible intervals if they are hierarchical, and
            otherwise profile likelihood intervals.
        progress : bool, optional
            By default, a long bootstrap shows a bar on a terminal.

        Returns
        -------
        DataFrame
            `table`, with the columns `low` and `high`.
        """
        _validate_level(level)
        validation.validate_integer(samples, "samples", minimum=_MIN_SAMPLE_COUNT)
        limits.require_at_most(_MAX_SAMPLE_COUNT, samples, "bootstrap samples")
        with open_progress_bar("Computing intervals", progress) as report_progress:
            arguments = self.data, level, samples, resample, report_progress
            intervals = compute_intervals(self._problem, self._estimates, *arguments)
        table = self.table
        for name, column in zip(("low", "high"), intervals.reshape(-1, 2).T, strict=True):
            table.insert(table.columns.get_loc("on_bound"), name, column)
        return table

    def compare_groups(self, level: float = 0.95) -> pd.DataFrame:
        """Compute the differences between the groups' population means in a hierarchical fit.

        Parameters
        ----------
        level : float
            The level of the intervals, between 0 and 1.

        Returns
        -------
        DataFrame
            For each value that is not shared and each pair of groups: the `difference`, which is
            the mean of `group` minus that of `reference`, its `se`, and its `low` and `high`.
        """
        _validate_level(level)
        population: Population | None = self._estimates.population
        if not population or len(self._groups) < 2:
            raise InputError("compare_groups needs a hierarchical fit to at least two groups.")
        names = self._problem.layout.names
        return pd.DataFrame(population.list_differences(self._groups, names, level))

    def simulate(
        self,
        *,
        measures: Mapping[str, Measure] | None = None,
        keep: str | Sequence[str] | None = None,
        record: bool | str | Sequence[str] | None = None,
        record_dt: Any = None,
        engine: str = "fused",
        tolerance: float | None = None,
        dt: Any = None,
        executor: Executor | None = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> Result:
        """Run each subject's own trials at its estimates. A subject without them is left out.

        Parameters
        ----------
        measures, keep, record, record_dt, engine, tolerance, dt, executor, threads, progress
            As for `simulate`.

        Returns
        -------
        Result
            The model's variables, in its own units: the scale and the noise are not applied.
        """
        require_executor(executor)
        points = self._estimates.values[:, : len(self.bounds)]
        options = {"measures": measures, "keep": keep, "record": record, "record_dt": record_dt}
        plan = build_fitted_plan(self._problem, points, **options)
        selected = create_engine(engine, tolerance, convert_step(dt, plan), threads)
        return simulate_plan(plan, selected, executor, progress)

    def plot(
        self, *, group: str | Sequence[str] | None = None, subject: Any = None, ax: Any = None
    ) -> Any:
        """Plot the data as points and the predictions as lines, in a panel per group and outcome.

        Each measure has its own panels. With several subjects, a point is their mean and its bar
        is one standard error. Bins are averaged over trials, with one panel per group and phase.

        Parameters
        ----------
        group : str or list of str, optional
            The groups to plot. By default all.
        subject : int or str, optional
            The label of one subject in the data.
        ax : Axes or list of Axes, optional
            One per panel. By default a new figure is created.

        Returns
        -------
        Axes or ndarray of Axes
            An array if there are several groups.
        """
        from ..plots.fit import plot_fit  # importing Matplotlib is slow

        arguments = self.data, self.protocol, self._problem.settings.measures, self.model.name
        return plot_fit(*arguments, group=group, subject=subject, ax=ax)

    def sample_posterior(
        self,
        draws: int = 500,
        *,
        warmup: int = 200,
        walkers: int | None = None,
        max_thinning: int = 8,
        seed: int | None = None,
        executor: Executor | None = None,
        progress: bool | None = None,
    ) -> Any:
        """Sample the posterior with emcee. It needs the extra ``brian_conn[posterior]``.

        A warning names each value whose R-hat is above 1.01, or whose effective sample size is
        below 400.

        Parameters
        ----------
        draws : int
            For each walker.
        warmup : int
            The steps that are discarded first.
        walkers : int, optional
            By default 64, or 32 if the subjects are coupled, and at least four for each value.
        max_thinning : int
            A run that misses those limits is repeated with up to this many steps for each draw.
        seed : int, optional
            By default the fit's.
        executor : concurrent.futures.Executor, optional
            Where to sample the subjects or, if they are coupled, to run each step's simulations.
        progress : bool, optional
            As for `simulate`.

        Returns
        -------
        xarray.DataTree
            For ArviZ, with a `chain` for each walker. Beside `posterior`, the group `diagnostics`
            has each value's `r_hat`, `ess_bulk` and `ess_tail`.
        """
        try:
            from .posterior import sample_posterior
            from .sampler import Budget
        except ModuleNotFoundError as error:
            error.add_note("Install the extra for sampling: pip install 'brian_conn[posterior]'")
            raise
        arguments = Budget(draws, warmup, walkers, max_thinning), seed, executor, progress
        groups = self._groups if self.by_subject else []
        return sample_posterior(self._problem, self._estimates, groups, *arguments)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit, with its model, protocol and data, to a netCDF file for `load_fit`.

        Parameters
        ----------
        path : str or path
            A file that exists is replaced only once the new one is complete.
        """
        write_fit(self._problem, self._estimates, path)

    @cached_property
    def _fitted_data(self) -> pd.DataFrame:
        return self.data[self.data["predicted"].notna()]

    @cached_property
    def _groups(self) -> list[str]:
        """The groups that have fitted subjects."""
        labels = self._problem.subject_labels
        fitted = {labels[subject]["group"] for subject in self._estimates.fitted_subjects}
        return [name for name in self.protocol.groups if name in fitted]

    @cached_property
    def _log_likelihoods(self) -> np.ndarray:
        """For each fitted row of `data`. In a hierarchical fit, its share of the evidence."""
        shares = self._estimates.log_likelihoods.copy()
        if self.hierarchical:
            for rows, evidence in zip(self._problem.subject_rows, self._log_evidences, strict=True):
                shares[rows] = evidence / max(len(rows), 1)
        return np.asarray(shares[self._fitted_data.index.to_numpy()])

    @cached_property
    def _log_evidences(self) -> np.ndarray:
        problem, estimates = self._problem, self._estimates
        if estimates.population:
            return estimates.population.log_evidences
        factor = max(estimates.step_factors.max(), MIN_STEP_FACTOR)
        objective = problem.objective.scale_limits(1, factor, first_order=True)
        subjects, evidences = estimates.fitted_subjects, np.full(len(estimates.values), np.nan)
        arguments = problem.prior, estimates.values[subjects], subjects
        evidences[subjects] = compute_log_evidences(objective, *arguments)
        return evidences

    @cached_property
    def _value_bounds(self) -> dict[str, tuple[float, float]]:
        """Of the parameters and the scale."""
        layout = self._problem.layout
        names = layout.names[: layout.mean_count]
        return dict(zip(names, zip(layout.low, layout.high, strict=True), strict=False))

    def _tabulate_values(self, columns: slice, prefix: str = "") -> Any:
        names = [name.removeprefix(prefix) for name in self._problem.layout.names[columns]]
        values = self._estimates.values[:, columns].tolist()
        rows = [
            labels | dict(zip(names, row, strict=True))
            for labels, row in zip(self._problem.subject_labels, values, strict=True)
        ]
        return None if not names else pd.DataFrame(rows) if self.by_subject else rows[0]

    @cached_property
    def _rows(self) -> list[dict[str, Any]]:
        values, undetermined = self._estimates.values, self._estimates.undetermined
        sides = list(map(self._find_active_bounds, range(len(values))))
        return [
            {
                **labels,
                "parameter": name,
                "estimate": float(values[subject, index]),
                "on_bound": sides[subject][index],
                "determined": not undetermined[subject, index],
            }
            for subject, labels in enumerate(self._problem.subject_labels)
            for index, name in enumerate(self._value_bounds)
        ]

    def _find_active_bounds(self, subject: int) -> list[str]:
        """A hierarchical estimate never reaches a bound, so its population's median counts."""
        population, values = self._estimates.population, self._estimates.values[subject]
        if population and self._estimates.status[subject] == OK:
            group = self._problem.subject_labels[subject]["group"]
            return population.get_active_bounds(self._groups.index(group))
        pairs = zip(values, self._value_bounds.values(), strict=False)
        return [_find_active_bound(value, *bounds) for value, bounds in pairs]

    @cached_property
    def _fitted_rows(self) -> list[dict[str, Any]]:
        return [row for row in self._rows if not math.isnan(row["estimate"])]

    def __repr__(self) -> str:
        if self.by_subject:
            summary = f"{len(self._estimates.values)} subjects"
        else:
            summary = ", ".join(f"{name}={value:.4g}" for name, value in self.params.items())
        return f"Fit({self.model.name!r}: {summary}; AIC {self.aic:.1f})"

    def _repr_html_(self) -> str:
        notes = "".join(f"<br>{html.escape(note)}" for note in self.notes)
        table = self.table if (population := self.population) is None else population
        return f"<b>{html.escape(repr(self))}</b>{notes}{table.to_html(max_rows=12)}"


def build_fit(problem: Problem, estimates: Estimates) -> Fit:
    return Fit(problem, estimates, problem.tabulate_data(estimates.predicted))


def load_fit(path: str | os.PathLike[str]) -> Fit:
    """Read a file that `Fit.save` wrote. It runs no simulation.

    Parameters
    ----------
    path : str or path
        The file, which is read completely and closed.

    Returns
    -------
    Fit
        With the stored estimates and predictions.

    Raises
    ------
    InputError
        If the file is missing, truncated or damaged, is not a fit, or has a newer format.
    """
    return build_fit(*read_fit(path))


def _validate_level(level: float) -> None:
    if not 0 < validation.validate_number(level, "level") < 1:
        raise InputError(f"level must be between 0 and 1, such as 0.95, but got {level}.")


def _find_active_bound(value: float, low: float, high: float) -> str:
    for side, bound in (("lower", low), ("upper", high)):
        if math.isfinite(bound) and abs(value - bound) <= _BOUND_TOLERANCE * min(
            high - low, abs(bound)
        ):
            return side
    return ""

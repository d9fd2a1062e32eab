"""`compare`: results of one protocol, aligned trial by trial."""

import html
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..errors import InputError, make_unknown_name_error, prefix_errors
from ..plots.comparison import ComparisonTables, plot_comparison, plot_overlay
from ..plots.comparison_courses import plot_bin_overlay, plot_time_courses
from ..result.result import Result
from ..result.schema import list_outcomes
from ..result.selection import select_names
from ..validation import validate_label, validate_numbers
from .alignment import OUTCOME_KEY, ResultTable, align_trials
from .time_courses import align_time_courses

_STATISTICS = ["n", "rmse", "max_error", "bias", "correlation", "spread", "reference_spread"]
#: Values whose relative range is below this tolerance are constant up to rounding.
_CONSTANT_TOLERANCE = 1e-12


class Comparison:
    """Results aligned trial by trial, as returned by `compare`.

    Parameters
    ----------
    tables : dict
        The trials of each result, by name.
    reference : str
        The name of the result that the others are compared with.
    """

    def __init__(self, tables: Mapping[str, ResultTable], reference: str) -> None:
        self._tables, self.reference = tables, reference
        self._pairs = {}
        for name, table in tables.items():
            if name != reference:
                with prefix_errors(f"{name!r} against {reference!r}"):
                    self._pairs[name] = align_trials(table, tables[reference])

    @cached_property
    def trials(self) -> pd.DataFrame:
        """A row for each result, measure, subject, trial and any `bin`: `value`, `reference`."""
        parts = (pairs.melt_measures().assign(result=name) for name, pairs in self._pairs.items())
        trials = pd.concat(parts, ignore_index=True)
        return self._label_outcomes(trials[["result", *trials.columns.drop("result")]])

    @property
    def units(self) -> dict[str, str]:
        """The unit of each result's response; "1" if it is dimensionless."""
        return {name: table.unit for name, table in self._tables.items()}

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each result, any outcome, group, phase and measure.

        `rmse`, `max_error` and `bias` describe the result minus the reference over all subjects,
        trials and bins with a value in both; they are NaN where the units differ.
        `correlation` is Pearson's; it is NaN
        where either side is constant. `spread` and `reference_spread` are the standard deviation
        over subjects, averaged over trials; they are NaN for one subject.
        """
        return self._compute_statistics([OUTCOME_KEY, "group", "phase", "measure"])

    @cached_property
    def overall(self) -> pd.DataFrame:
        """As `table`, pooled over groups and phases."""
        return self._compute_statistics([OUTCOME_KEY, "measure"])

    @cached_property
    def time_courses(self) -> pd.DataFrame:
        """A row for each result, subject, variable and `time`, with `value` and `reference`.

        It covers the variables that both results recorded, at the reference's samples.
        """
        reference = self._tables[self.reference]
        parts = [
            align_time_courses(self._tables[name], reference, pairs).assign(result=name)
            for name, pairs in self._pairs.items()
        ]
        if not (parts := [part for part in parts if len(part)]):
            raise InputError(
                "The results share no time course. Simulate each with record=True or a variable."
            )
        samples = pd.concat(parts, ignore_index=True)
        return self._label_outcomes(samples[["result", *samples.columns.drop("result")]])

    @cached_property
    def time_course_table(self) -> pd.DataFrame:
        """As `table`, without the spreads, over each `variable` of `time_courses`."""
        samples = self.time_courses
        keys = [
            key for key in ("result", "outcome", "group", "phase", "variable") if key in samples
        ]
        rows = [
            [
                *key,
                *self._compute_errors(key[0], key[-1], *rows[["value", "reference"]].to_numpy().T),
            ]
            for key, rows in samples.groupby(keys, sort=False)
        ]
        return pd.DataFrame(rows, columns=[*keys, *_STATISTICS[:-2]])

    def plot(
        self,
        measure: str = "response_mean",
        *,
        group: str | Sequence[str] | None = None,
        outcome: str | None = None,
    ) -> Figure:
        """Draw the responses, the weights and each result's spikes, in a column for each group.

        Parameters
        ----------
        measure : str
            That of the first row: "response_mean", "response_peak" or a column of a `Measure`.
        group : str or list of str, optional
            By default the compared groups, up to six.
        outcome : str, optional
            The first by default.

        Returns
        -------
        matplotlib.figure.Figure
            The new figure.
        """
        return plot_comparison(self._build_plot_tables(outcome), measure, group)

    def plot_overlay(
        self,
        measure: str = "response_mean",
        *,
        group: str | None = None,
        outcome: str | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw one measure of every result by trial, as the mean and SD over subjects.

        Responses in different units are each normalized to their range.

        Parameters
        ----------
        measure : str
            "response_mean", "response_peak", a column of a `Measure`, a weight such as "v_A", or
            "weights" (the largest 6).
        group, outcome : str, optional
            The first by default.
        ax : matplotlib.axes.Axes, optional
            By default, the axes of a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes drawn on.
        """
        return plot_overlay(self._build_plot_tables(outcome), measure, group, ax)

    def plot_time_course(
        self,
        variable: str = "response",
        *,
        trials: int | Sequence[int] | None = None,
        group: str | None = None,
        subject: int | str | None = None,
        outcome: str | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw one recorded variable of every result against time, for one subject.

        Parameters
        ----------
        variable : str
            A `variable` of `time_courses`, such as "response" or "v_A".
        trials : int or list of int, optional
            Trial numbers; the plot spans the first to the last. All by default.
        group, subject, outcome : optional
            The first by default.
        ax : matplotlib.axes.Axes, optional
            By default, the axes of a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes drawn on.
        """
        tables, samples = self._build_plot_tables(outcome), self.time_courses
        selection = {"outcome": outcome, "variable": variable, "group": group, "subject": subject}
        for key, label in ((key, label) for key, label in selection.items() if key in samples):
            labels = samples[key].unique().tolist()
            if label is not None and label not in labels:
                raise make_unknown_name_error(key, label, map(str, labels))
            samples = samples[samples[key] == (labels[0] if label is None else label)]
        if trials is not None:
            numbers = validate_numbers(np.ravel(trials), "trials")
            if not len(numbers) or not np.isin(numbers, samples["trial"]).all():
                raise InputError(f"trials must be among the compared trials, but got {trials!r}.")
            samples = samples[samples["trial"].between(numbers.min(), numbers.max())]
        return plot_time_courses(tables, samples, variable, ax)

    def plot_bins(
        self,
        measure: str | None = None,
        *,
        types: str | Sequence[str] | None = None,
        phase: str | Sequence[str] | None = None,
        group: str | None = None,
        outcome: str | None = None,
        ax: Axes | Sequence[Axes] | None = None,
    ) -> Any:
        """Draw a binned measure of every result, in a panel for each phase and trial type.

        Parameters
        ----------
        measure : str, optional
            A `Measure` with bins, as named in `table`; the first by default.
        types, phase : str or list of str, optional
            By default all, up to twelve panels.
        group, outcome : str, optional
            The first by default.
        ax : Axes or list of Axes, optional
            One for each panel.

        Returns
        -------
        Figure or Axes
            The new figure, or `ax` if it was passed.
        """
        reference = self._tables[self.reference]
        names = list(dict.fromkeys(name for pairs in self._pairs.values() for name in pairs.bins))
        if not names:
            raise InputError("The results share no measure with bins. Pass each the same measures.")
        name = select_names(measure, names, "measure with bins")[0]
        definition = reference.definitions[reference.sources[name][0]]
        selection = {"group": group, "phase": phase, "type": types}
        tables = self._build_plot_tables(outcome)
        return plot_bin_overlay(tables, name, definition, reference.bins[name], selection, ax)

    def _compute_errors(
        self, name: Any, measure: Any, values: np.ndarray, reference: np.ndarray
    ) -> list[float]:
        """Return the `_STATISTICS` up to the correlation."""
        difference = values - reference
        errors = [np.sqrt(np.mean(difference**2)), abs(difference).max(), difference.mean()]
        if len({self._tables[n].get_unit(measure) for n in (name, self.reference)}) > 1:
            errors = [np.nan] * len(errors)
        return [len(values), *errors, _compute_correlation(values, reference)]

    def _build_plot_tables(self, outcome: str | None) -> ComparisonTables:
        reference = self._tables[self.reference]
        selected = list_outcomes(reference.results[0].select_outcome(outcome).data)
        key = selected[0] if reference.outcomes else ""
        results = {
            name: [result.select_outcome(key or None) for result in table.results]
            for name, table in self._tables.items()
        }
        groups = (group for pairs in self._pairs.values() for group in pairs.rows["group"].unique())
        return ComparisonTables(
            trials={name: t.rows[t.rows[OUTCOME_KEY] == key] for name, t in self._tables.items()},
            results=results,
            reference=self.reference,
            groups=list(dict.fromkeys(groups)),
            measures={measure for pairs in self._pairs.values() for measure in pairs.measures},
            get_unit=lambda name, measure: self._tables[name].get_unit(measure),
        )

    def _compute_statistics(self, keys: list[str]) -> pd.DataFrame:
        spreads = {name: table.compute_spreads(keys) for name, table in self._tables.items()}
        rows = []
        for name, key, values, reference in self._iter_paired_values(keys[:-1]):
            row = [name, *key, *self._compute_errors(name, key[-1], values, reference)]
            rows.append([*row, spreads[name][key], spreads[self.reference][key]])
        return self._label_outcomes(pd.DataFrame(rows, columns=["result", *keys, *_STATISTICS]))

    def _label_outcomes(self, table: pd.DataFrame) -> pd.DataFrame:
        if self._tables[self.reference].outcomes:
            return table.rename(columns={OUTCOME_KEY: "outcome"})
        return table.drop(columns=OUTCOME_KEY)

    def _iter_paired_values(self, keys: list[str]) -> Iterator[tuple[str, Any, Any, Any]]:
        """Yield (result name, (*key values, measure), values, reference values)."""
        for name, pairs in self._pairs.items():
            ordered = [(key, rows.index) for key, rows in pairs.rows.groupby(keys, sort=False)]
            for measure in pairs.measures:
                values, reference = pairs.get_values(measure).values()
                for key, rows in ordered:
                    if (exists := ~np.isnan(values[rows] - reference[rows])).any():
                        yield name, (*key, measure), values[rows][exists], reference[rows][exists]

    def _format_heading(self) -> str:
        heading = f"Comparison with {self.reference!r}"
        if len(set(self.units.values())) > 1:
            units = ", ".join(f"{name}: {unit}" for name, unit in self.units.items())
            heading += f" (responses in different units have no error; {units})"
        return heading

    def __repr__(self) -> str:
        table = self.table.dropna(axis=1, how="all")
        text = table.to_string(index=False, max_rows=60, float_format="{:.4g}".format)
        return f"{self._format_heading()}\n{text}"

    def _repr_html_(self) -> str:
        text = self.table.dropna(axis=1, how="all").to_html(index=False, max_rows=60)
        return f"<b>{html.escape(self._format_heading())}</b>{text}"


def compare(
    results: Mapping[str, Result | Sequence[Result]], reference: str | None = None
) -> Comparison:
    """Compare results of one protocol, in their responses and their shared weights and measures.

    Parameters
    ----------
    results : dict
        Two or more results by name. A list in place of a result joins its groups and subjects,
        such as the networks that you measured one at a time.
    reference : str, optional
        The result that the others are compared with; the first by default.

    Returns
    -------
    Comparison
        With `table`, `overall`, `trials`, `time_courses` and plots. A subject is compared with the
        reference's subject of the same number. If the reference lacks one and nothing is shuffled,
        all are compared with the reference's mean.

    Raises
    ------
    InputError
        If the protocols, the trial orders or the ITIs differ. Each model may have a different
        default ITI.

    Examples
    --------
    >>> from brian_conn import simulate
    >>> runs = {name: simulate(name, "blocking") for name in ("rescorla_wagner", "hebb")}
    >>> list(compare(runs).overall["measure"])
    ['response_mean', 'response_peak', 'v_A', 'v_B']
    """
    if not isinstance(results, Mapping) or len(results) < 2:
        raise InputError(
            'results must hold two or more results by name, as in {"rate": a, "spiking": b}.'
        )
    tables = {}
    for name, result in results.items():
        with prefix_errors(f"Result {validate_label(name, 'The name of a result')!r}"):
            tables[name] = ResultTable(result)
    if reference is not None and reference not in tables:
        raise make_unknown_name_error("result", reference, tables)
    return Comparison(tables, reference or next(iter(tables)))


def _compute_correlation(first: np.ndarray, second: np.ndarray) -> float:
    if any(np.ptp(values) <= _CONSTANT_TOLERANCE * abs(values).max() for values in (first, second)):
        return np.nan
    return float(np.corrcoef(first, second)[0, 1])

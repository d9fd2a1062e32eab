"""`Result`: the trials and time series of an experiment, with the settings that produced them."""

import html
import os
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from types import MethodType
from typing import TYPE_CHECKING, Any, Concatenate

from .. import plots
from ..batch.initial_state import STATE_DIMS, State
from ..batch.parameters import get_stimulus_index
from ..batch.sweep import Sweep
from ..errors import InputError
from ..model.model import Model
from ..protocol.migration import restore_protocol
from ..protocol.protocol import Protocol
from ..validation import validate_text
from . import schema
from .storage import read_dataset, write_dataset

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr


class _PlotMethod[**P, R]:
    """Binds a plot function, with its signature and docstring, and defers importing matplotlib."""

    def __init__(self, get_function: Callable[[], Callable[Concatenate[Result, P], R]]) -> None:
        self._get_function = get_function

    def __get__(self, result: Result | None, owner: type) -> Callable[P, R]:
        function: Any = self._get_function()
        return function if result is None else MethodType(function, result)


class Result:
    """The output of `simulate`, `simulate_spiking`, `measure` and the circuits.

    Parameters
    ----------
    data : xarray.Dataset
        The `data` of a result, from which all other attributes derive.
    """

    plot = _PlotMethod(lambda: plots.plot_overview)
    plot_time_course = _PlotMethod(lambda: plots.plot_time_course)
    plot_weights = _PlotMethod(lambda: plots.plot_weights)
    plot_learning_curve = _PlotMethod(lambda: plots.plot_learning_curve)
    plot_probes = _PlotMethod(lambda: plots.plot_probes)
    plot_within_trial = _PlotMethod(lambda: plots.plot_within_trial)
    plot_bins = _PlotMethod(lambda: plots.plot_bins)
    plot_trial_image = _PlotMethod(lambda: plots.plot_trial_image)
    plot_sweep = _PlotMethod(lambda: plots.plot_sweep)
    plot_interval_curve = _PlotMethod(lambda: plots.plot_interval_curve)
    plot_raster = _PlotMethod(lambda: plots.plot_raster)

    def __init__(self, data: schema.DatasetLike | Callable[[], schema.DatasetLike]) -> None:
        self._data = data
        #: A table that shares the arrays of `_data`. While it exists, pandas copies on write.
        self._shared_table: pd.DataFrame | None = None

    @property
    def _contents(self) -> schema.DatasetLike:
        """The dataset if `data` has been read, and otherwise its arrays, which need no xarray."""
        if callable(self._data):
            self._data = self._data()
        return self._data

    @property
    def data(self) -> xr.Dataset:
        """The measures by trial, the time series and the final state.

        A learned variable ``v`` is ``v_end`` by trial, ``v`` over time and ``v_final`` at the end.
        """
        contents = self._contents
        if isinstance(contents, schema.DatasetContents):
            if self._shared_table is not None:
                contents, self._shared_table = contents.copy_trial_arrays(), None
            self._data = contents = schema.build_dataset(contents)
        return contents

    @cached_property
    def trials(self) -> pd.DataFrame:
        """One row for each sweep point, outcome, group, subject and trial, in that order."""
        from .table import build_trial_table

        if not isinstance(self._contents, schema.DatasetContents):
            return build_trial_table(self._contents)
        self._shared_table = build_trial_table(self._contents, copy=False)
        return self._shared_table.copy(deep=False)

    @cached_property
    def spikes(self) -> pd.DataFrame:
        """One row for each spike: group, subject, population, neuron, and time in time units."""
        from .table import build_spike_table

        return build_spike_table(self._contents)

    @cached_property
    def model(self) -> Model | None:
        """The simulated model, or None in a result of `measure`."""
        serialized = schema.read_attribute(self._contents, "model")
        return Model.from_dict(serialized) if serialized else None

    @cached_property
    def protocol(self) -> Protocol:
        """The protocol of the experiment."""
        return restore_protocol(schema.read_attribute(self._contents, "protocol"))

    @property
    def settings(self) -> dict[str, Any]:
        """The run's `params`, `seed`, `engine`, and `tolerance` or `dt`, among other settings."""
        return dict(schema.read_attribute(self._contents, "settings"))

    @property
    def seed(self) -> int:
        """The seed that reproduces the trial orders, the ITIs and the noise."""
        return int(self.settings["seed"])

    @property
    def final_state(self) -> State:
        """The state from which ``simulate(..., initial=result)`` continues."""
        data, arrays = self.data, {}
        for name in schema.list_final_variables(data):
            final = data[schema.get_variable_name(name, "final")]
            cue_axis_count = len({"cue", "cue_post"} & set(final.dims))
            shape = [data.sizes.get(dim, 1) for dim in STATE_DIMS[1 : 3 + 2 * cue_axis_count]]
            arrays[name] = final.values.reshape(-1, *shape)
        if not arrays:
            raise InputError("This result has no final model state, so it cannot be `initial`.")
        stimuli = list(data["cue"].values)
        cues = [name for name in stimuli if name not in self.protocol.outcomes]
        axes = {name: data[name].values for name in self.settings.get("sweep", ())}
        sweep = Sweep(axes, is_grid="point" not in data.dims)
        points = {name: sweep.get_column(name) for name in axes}
        outcomes = schema.list_outcomes(data) or self.protocol.outcomes
        labels = data["subject"].values.tolist() if self.settings.get("has_labels") else None
        return State(list(data["group"].values), stimuli, cues, arrays, points, outcomes, labels)

    def select_outcome(self, outcome: str | None = None) -> Result:
        """Select the adaptive unit, the synapses and any spikes of one outcome.

        Parameters
        ----------
        outcome : str, optional
            The name of the outcome; the first by default.

        Returns
        -------
        Result
            A result whose `data` have no dimension ``outcome``.
        """
        names = schema.list_outcomes(self.data) or self.protocol.outcomes
        name = names[0] if outcome is None else validate_text(outcome, "outcome")
        index = get_stimulus_index(name, names, "outcome")
        if schema.OUTCOME_DIM not in self.data.dims:
            return self
        data = self.data.isel({schema.OUTCOME_DIM: index})
        if (column := schema.get_variable_name(schema.OUTCOME_DIM, "spike")) in data:
            data = data.isel(spike=data[column].values == index).drop_vars(column)
        return Result(data)

    def to_events(
        self,
        measures: str | Sequence[str] | None = None,
        *,
        group: str | None = None,
        subject: int | str | None = None,
        session: int | str | None = None,
        task: str | None = None,
        run: int | str | None = None,
        point: Mapping[str, float] | int | None = None,
        outcome: str | None = None,
        duration: Any = None,
        center: bool = False,
    ) -> pd.DataFrame:
        """Convert one subject's measures to events for nilearn's `make_first_level_design_matrix`.

        Each value is one event, which spans its window or bin. A NaN gives no event.

        Parameters
        ----------
        measures : str or list of str, optional
            Names in `measures`, one cue's column such as ``"weight_A"``, or ``"response_mean"``,
            ``"response_peak"`` and ``"peak_time"``. By default every `Measure`.
        group, subject, point : optional
            Required where the result has several.
        session, task, run : optional
            Required where the subject's event log has several, because onsets restart in each.
        outcome : str, optional
            Likewise.
        duration : float or str, optional
            The duration of every event in seconds, such as 0 for impulses.
        center : bool
            Subtract each regressor's mean, as for a parametric modulator.

        Returns
        -------
        DataFrame
            `onset` and `duration` in seconds, `trial_type` (the measure's name) and `modulation`.
        """
        from .regressors import build_regressor_table

        labels = {"session": session, "task": task, "run": run}
        if outcome is None and len(names := schema.list_outcomes(self.data)) > 1:
            raise InputError(f"This result has the outcomes {names}. Choose one with outcome=.")
        result = self.select_outcome(outcome)
        return build_regressor_table(
            result, measures, group, subject, labels, point, duration, center
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the result, with everything that `rerun` needs, to one netCDF file.

        Parameters
        ----------
        path : str or path
            An existing file is replaced only after the new one is complete.

        Raises
        ------
        OSError
            If the file cannot be written, such as on a full disk.
        """
        write_dataset(self.data, path)

    def rerun(self, **changes: Any) -> Result:
        """Run the experiment again, from the same initial state and with the same seed.

        The stored trial orders and ITIs are reused. Any others are drawn from the seed, with a
        warning if it no longer gives the same random numbers.

        Parameters
        ----------
        **changes
            Any argument of `simulate`, or of `simulate_spiking` for a spiking result. `params`
            is merged with the stored value; any other argument replaces the stored value.

        Returns
        -------
        Result
            The result of the new run.

        Examples
        --------
        >>> from brian_conn import simulate
        >>> first = simulate("rescorla_wagner", "blocking", {"theta": 0.2})
        >>> first.rerun(params={"lam": 0.3}).settings["params"]
        {'theta': 0.2, 'lam': 0.3}
        """
        from ..simulation.rerun import rerun

        return rerun(self, **changes)

    def _format_heading(self) -> str:
        sizes = self.data["response_mean"].sizes
        counts = ", ".join(f"{dim}: {size}" for dim, size in sizes.items())
        source = f"{self.model.name!r} on " if self.model else ""
        return f"Result of {source}{self.protocol.name!r} ({counts})"

    def __repr__(self) -> str:
        return f"{self._format_heading()}\n{self.trials!r}"

    def _repr_html_(self) -> str:
        table = self.trials.to_html(max_rows=12, max_cols=14)
        return f"<b>{html.escape(self._format_heading())}</b>{table}"


def load_result(path: str | os.PathLike[str]) -> Result:
    """Read a file that `Result.save` wrote.

    Parameters
    ----------
    path : str or path
        The file, which is read completely and closed.

    Returns
    -------
    Result
        Identical to the saved result.

    Raises
    ------
    InputError
        If the file is missing, truncated or damaged, is not a result, or has a newer format.
    """
    return Result(read_dataset(path))

"""`Result.to_events`: measures as the events table of a first-level fMRI model."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .. import validation
from ..batch.batch import BUILTIN_MEASURES
from ..batch.measure import Measure
from ..batch.measure_table import compute_bin_offsets
from ..errors import InputError, make_unknown_name_error
from ..protocol.durations import Seconds, parse_duration
from ..protocol.logs.base_protocol import LoggedProtocol
from ..protocol.subjects import NO_SUBJECT, match_subjects
from .columns import get_measure_columns, read_measures
from .result import Result
from .schema import TRIAL_DIMS
from .selection import Names, Point, select_data, select_names
from .trial_events import read_trial_events

if TYPE_CHECKING:
    import xarray as xr

#: The built-in measures share the window of this one.
_RESPONSE_WINDOW = Measure("response")


def build_regressor_table(
    result: Result,
    names: Names,
    group: str | None,
    subject: Any,
    run_labels: Mapping[str, Any],
    point: Point,
    duration: Any,
    center: bool,
) -> pd.DataFrame:
    """The arguments are those of `Result.to_events`."""
    if result.protocol.explicit_time_unit is None:
        raise InputError("Onsets are in seconds, so the protocol needs a time_unit, such as '1 s'.")
    center = validation.validate_bool(center, "center")
    data = _select_run(_select_subject(result, group, subject, point), run_labels)
    measures, regressors = read_measures(data), _list_regressors(data, names)
    measures |= dict.fromkeys(BUILTIN_MEASURES, _RESPONSE_WINDOW)

    protocol, table = result.protocol, read_trial_events(result, data)
    trials, order = data.isel(group=0, subject=0), table.template_indices[0, 0]
    starts = trials["trial_start"].values * protocol.seconds_per_unit
    if isinstance(protocol, LoggedProtocol) and "onset" in protocol.log.columns:
        starts = trials["onset"].values

    parts = []
    for trial_type, (name, cue_index) in regressors.items():
        offsets = compute_bin_offsets(measures[name], table, protocol)[0, order]
        edges = starts[:, None] + offsets * protocol.seconds_per_unit
        array = trials[name] if cue_index is None else trials[name].isel(cue=cue_index)
        values = array.transpose("trial", ...).values.reshape(len(edges), -1)
        exists = ~np.isnan(values)
        modulation = values[exists]
        columns = {
            "onset": edges[:, :-1][exists],
            "duration": np.diff(edges)[exists],
            "trial_type": trial_type,
            "modulation": modulation - modulation.mean() if center and exists.any() else modulation,
        }
        parts.append(pd.DataFrame(columns))
    events = pd.concat(parts).round({"onset": 9, "duration": 9})
    if duration is not None:
        time = parse_duration(duration, "duration")
        events["duration"] = time.value if isinstance(time, Seconds) else time
    return events.sort_values("onset", kind="stable", ignore_index=True)


def _select_subject(result: Result, group: str | None, subject: Any, point: Point) -> xr.Dataset:
    """Return the trials of one subject, keeping the dimensions `group` and `subject`."""
    data = select_data(result, group, subject, point)
    for dim in ("group", "subject"):
        if data.sizes[dim] > 1:
            raise InputError(
                f"A design matrix is for one {dim}, and this result has {data.sizes[dim]:,}. "
                f"Choose one, as {dim}={data[dim].values.tolist()[0]!r}."
            )
    if not (exists := data["type"].values[0, 0] != "").any():
        raise InputError(f"This result kept no trial of group {data['group'].item()!r}.")
    return data.isel(trial=exists)


def _select_run(data: xr.Dataset, run_labels: Mapping[str, Any]) -> xr.Dataset:
    """Onsets restart in each session, task and run, so exactly one must remain."""
    names = [name for name in run_labels if name in data.coords and data[name].dims == TRIAL_DIMS]
    columns = {name: data[name].values[0, 0].astype(object) for name in names}
    is_selected = np.ones(data.sizes["trial"], dtype=bool)
    for name, label in run_labels.items():
        if label is not None:
            labels = list(dict.fromkeys(columns[name][is_selected])) if name in columns else []
            if (index := match_subjects([label], labels)[0]) == NO_SUBJECT:
                raise make_unknown_name_error(f"{name} of this subject", label, map(str, labels))
            is_selected &= columns[name] == labels[index]
    for name, column in columns.items():
        if len(labels := list(dict.fromkeys(column[is_selected]))) > 1:
            raise InputError(
                f"Onsets restart in each {name}, and this subject has "
                f"{', '.join(map(str, labels))}. Choose one, as {name}={labels[0]!r}."
            )
    return data.isel(trial=is_selected)


def _list_regressors(data: xr.Dataset, names: Names) -> dict[str, tuple[str, int | None]]:
    """Map each `trial_type` to a measure's name and, for a variable of the cues, a cue index."""
    measures = read_measures(data)
    if names is None and not measures:
        raise InputError(
            "This result has no Measure. Pass measures= to simulate, or name 'response_mean'."
        )
    columns = get_measure_columns(data, with_bins=True) | {
        name: (name, None) for name in BUILTIN_MEASURES
    }
    choices = list(dict.fromkeys([*measures, *columns]))
    return {
        column: source
        for name in select_names(list(measures) if names is None else names, choices, "measure")
        for column, source in columns.items()
        if name in (column, source[0])
    }

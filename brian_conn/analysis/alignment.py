"""Pairing of the trials of two results, after checking that both ran the same schedule."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..batch.measure_table import convert_window
from ..errors import InputError
from ..protocol.logs.base_protocol import LoggedProtocol
from ..protocol.protocol import Protocol
from ..protocol.schedule import has_jitter, is_random, list_templates
from ..result.columns import get_measure_columns, read_measures
from ..result.result import Result
from ..result.schema import (
    OUTCOME_DIM,
    RESPONSE_MEASURES,
    RUN_DIMS,
    TRIAL_DIMS,
    get_weight_columns,
    list_outcomes,
)

#: Its values are empty for a result without the dimension. The space avoids a measure's name.
OUTCOME_KEY = "outcome name"
_RUN_KEYS, _TRIAL_KEYS = [OUTCOME_KEY, *RUN_DIMS], [OUTCOME_KEY, *TRIAL_DIMS]
_LABEL_COLUMNS = ["group", "subject", "phase", "trial", "type"]
#: Shuffled subjects are aligned by the occurrence number of each trial type.
_OCCURRENCE_KEYS = [OUTCOME_KEY, "group", "phase", "type", "occurrence"]
#: No weight column can collide with a suffix that contains a space.
_SUFFIXES = ("", " of reference")
_START, _REFERENCE_START = "trial_start", "trial_start of reference"


class ResultTable:
    """The trials of one result, or of several results with different subjects."""

    def __init__(self, results: Any) -> None:
        parts = list(results) if isinstance(results, list | tuple) else [results]
        if not parts or not all(isinstance(part, Result) for part in parts):
            raise InputError(
                f"Expected a Result or a list of them, but got {type(results).__name__}. "
                "Call result() on a circuit, or measure() on a monitor."
            )
        if any(part.settings.get("sweep") for part in parts):
            raise InputError("A sweep cannot be compared. Simulate a single point of it.")
        self.results: list[Result] = parts
        self.protocol: Protocol = parts[0].protocol
        self.unit, self.measures = _get_unit_and_measures(parts[0])
        self.definitions = read_measures(parts[0].data)
        self._weight_columns = get_weight_columns(parts[0].data)
        for part in parts[1:]:
            _require_same_protocol(part.protocol, self.protocol)
            if list_outcomes(part.data) != list_outcomes(parts[0].data):
                raise InputError("The results in the list differ in their outcomes.")
            if read_measures(part.data) != self.definitions:
                raise InputError("The results in the list differ in their measures.")
            if _get_unit_and_measures(part) != (self.unit, self.measures):
                raise InputError("The results in the list differ in their units or their weights.")
        #: For each measure of a `Measure`: its name, and its cue index if it has one.
        self.sources = get_measure_columns(parts[0].data, with_bins=True)
        self.bins = {
            measure: [f"{measure}\nbin {number}" for number in range(1, bin_count + 1)]
            for measure, (name, _) in self.sources.items()
            if (bin_count := self.definitions[name].bins)
        }
        has_outcomes = OUTCOME_DIM in parts[0].data.dims
        self.outcomes = list_outcomes(parts[0].data) if has_outcomes else []
        frames = [
            self._build_rows(part.select_outcome(name or None)).assign(**{OUTCOME_KEY: name})
            for part in parts
            for name in self.outcomes or [""]
        ]
        self.rows = rows = pd.concat(frames, ignore_index=True)
        for _, group, subject in rows.loc[rows.duplicated(_TRIAL_KEYS), _RUN_KEYS].values[:1]:
            raise InputError(
                f"The list has subject {subject} of group {group!r} twice. "
                "Number the subjects with Stimuli(..., subject=k)."
            )
        rows["occurrence"] = rows.groupby([*_RUN_KEYS, "phase", "type"]).cumcount()

    def _build_rows(self, result: Result) -> pd.DataFrame:
        data = result.data
        has_trial = data["type"].values != ""
        rows = result.trials[[*_LABEL_COLUMNS, *(m for m in self.measures if m not in self.bins)]]
        rows = rows.astype(dict.fromkeys(("group", "phase", "type"), object))
        parts = [rows, pd.DataFrame({_START: data["trial_start"].values[has_trial]})]
        for measure, columns in self.bins.items():
            name, cue_index = self.sources[measure]
            values = data[name] if cue_index is None else data[name].isel(cue=cue_index)
            parts.append(pd.DataFrame(values.values[has_trial], columns=columns))
        return pd.concat(parts, axis=1)

    def list_columns(self, measures: Iterable[str]) -> list[str]:
        """Return the columns of `rows` for `measures`. A binned measure has one for each bin."""
        return [column for name in measures for column in self.bins.get(name, [name])]

    def get_unit(self, measure: str) -> str:
        """Return the unit of a response or a measured weight, and "1" for any other variable."""
        if measure in self._weight_columns:
            return str(self.results[0].settings.get("weight_unit", "1"))
        source = self.sources.get(measure)
        is_response = source and self.definitions[source[0]].variable == "response"
        return self.unit if is_response or measure in (*RESPONSE_MEASURES, "response") else "1"

    def compute_spreads(self, keys: list[str]) -> dict[tuple[Any, ...], float]:
        """Return the mean standard deviation over subjects, by `keys`, which end in "measure"."""
        deviations = self.rows.groupby(_OCCURRENCE_KEYS)[self.list_columns(self.measures)].std()
        return {
            (*key, measure): rows[self.list_columns([measure])].stack().mean()
            for key, rows in deviations.groupby(keys[:-1])
            for measure in self.measures
        }


class TrialPairs(NamedTuple):
    """A row for each trial that a result shares with the reference, and the shared measures."""

    rows: pd.DataFrame
    measures: list[str]
    #: The columns of each binned measure.
    bins: Mapping[str, list[str]]

    def get_values(self, measure: str) -> dict[str, np.ndarray]:
        """Return `value` and `reference` as (row, bin or 1)."""
        columns = self.bins.get(measure, [measure])
        return {
            name: self.rows[[column + suffix for column in columns]].to_numpy()
            for name, suffix in zip(("value", "reference"), _SUFFIXES, strict=True)
        }

    def melt_measures(self) -> pd.DataFrame:
        """Return a row for each measure, subject, trial and bin, with `value` and `reference`."""
        labels, parts = self.rows[[OUTCOME_KEY, *_LABEL_COLUMNS]], []
        for measure in self.measures:
            values = {name: array.ravel() for name, array in self.get_values(measure).items()}
            bin_count = len(self.bins.get(measure, [measure]))
            rows, bin_indices = np.divmod(np.arange(len(labels) * bin_count), bin_count)
            part = labels.iloc[rows].assign(measure=measure, **values)
            if measure in self.bins:
                part["bin"] = pd.array(bin_indices + 1, "Int64")
            parts.append(part)
        return pd.concat(parts)


def align_trials(table: ResultTable, reference: ResultTable) -> TrialPairs:
    protocol = table.protocol
    is_logged = isinstance(protocol, LoggedProtocol)
    design = {} if is_logged else protocol.resolve_timing({})
    if not reference.protocol.has_iti:  # each model may have supplied a different default
        protocol = protocol.with_default_iti(reference.protocol.settings["iti"])
    _require_same_protocol(protocol, reference.protocol)
    if bool(table.outcomes) != bool(reference.outcomes):
        raise InputError("Only one result has several outcomes. Pass its select_outcome(name).")
    measures = [name for name in reference.measures if name in table.measures]
    for name in table.definitions.keys() & reference.definitions.keys():
        _require_same_window(name, table, reference)
    columns = reference.list_columns(measures)
    reference_rows = reference.rows[[*_TRIAL_KEYS, "type", _START, *columns]]
    pairs = table.rows.merge(reference_rows, on=_TRIAL_KEYS, suffixes=_SUFFIXES)
    shared_rows = table.rows[table.rows["group"].isin(reference_rows["group"].unique())]
    paired_run_count, run_count = (rows.groupby(_RUN_KEYS).ngroups for rows in (pairs, shared_rows))
    if paired_run_count < run_count and not (protocol.subject_labels or is_random(design)):
        aggregations = {"type": "first", _START: "first", **dict.fromkeys(columns, "mean")}
        means = reference_rows.groupby([OUTCOME_KEY, "group", "trial"], as_index=False).agg(
            aggregations
        )
        pairs = table.rows.merge(means, on=[OUTCOME_KEY, "group", "trial"], suffixes=_SUFFIXES)
    if pairs.empty:
        raise InputError(
            "The results share no trial: their groups, subjects or kept phases differ."
        )
    differs = pairs["type"] != pairs["type of reference"]
    if not is_logged and protocol.resolve_timing({}) == design:
        differs |= ~np.isclose(pairs[_START], pairs[_REFERENCE_START], rtol=1e-12, atol=1e-9)
    elif has_jitter(design) or any(t.iti[0] != t.iti[1] for t in list_templates(design)):
        # Under different default ITIs the start times differ, so only seeds identify random times.
        seeds, reference_seeds = ({r.seed for r in t.results} for t in (table, reference))
        if not seeds <= reference_seeds:
            raise InputError("The random ITIs or durations differ. Run both with the same seed.")
    for _, row in pairs[differs].head(1).iterrows():
        raise InputError(
            f"The trial orders or ITIs differ. Trial {row['trial']} of subject {row['subject']} "
            f"in group {row['group']!r} is {row['type']} at {row[_START]:g}, but "
            f"{row['type of reference']} at {row[_REFERENCE_START]:g} in the reference. "
            "Run both with the same seed."
        )
    return TrialPairs(pairs, measures, {k: v for k, v in table.bins.items() if k in measures})


def _get_unit_and_measures(result: Result) -> tuple[str, list[str]]:
    columns = *get_measure_columns(result.data, with_bins=True), *get_weight_columns(result.data)
    return result.settings.get("unit", "1"), [*RESPONSE_MEASURES, *columns]


def _require_same_window(name: str, table: ResultTable, reference: ResultTable) -> None:
    """Measures of one name may differ only in their variable, which each model names itself."""
    first, second = (
        t.definitions[name].to_dict()
        | {"window": t.definitions[name].window and convert_window(t.definitions[name], t.protocol)}
        for t in (table, reference)
    )
    for key in (key for key in first if key != "variable" and first[key] != second[key]):
        raise InputError(
            f"Measure {name!r} has {key}={first[key]!r}, but {second[key]!r} in the reference."
        )


def _describe_groups(protocol: Protocol) -> dict[str, Any]:
    """Return, for each group, a value that is equal if and only if the trials are."""
    if not isinstance(protocol, LoggedProtocol):
        return {group: [*phases.items()] for group, phases in protocol.resolve_timing({}).items()}
    table = protocol.build_event_table([{}], 1, 0)
    arrays = table.templates, table.events, table.template_indices, table.iti_fractions
    names = protocol.subject_labels, table.stimuli, table.phases, table.labels
    return dict.fromkeys(protocol.groups, (*names, *(array.tobytes() for array in arrays)))


def _require_same_protocol(first: Protocol, second: Protocol) -> None:
    """Compare the resolved trials, ignoring protocol names, descriptions and notation."""
    left, right = map(_describe_groups, (first, second))
    if first.seconds_per_unit != second.seconds_per_unit:
        difference = "time units"
    elif left.keys() != right.keys():
        difference = "groups"
    elif set(first.subject_labels or ()) != set(second.subject_labels or ()):
        difference = "subjects"
    elif changed := [group for group in left if left[group] != right[group]]:
        difference = "trials or timing"
        difference += f", in group {changed[0]!r}" * (not isinstance(first, LoggedProtocol))
    else:
        return
    raise InputError(f"The protocols differ in their {difference}.")

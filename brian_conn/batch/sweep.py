"""Per-run values: sweep points and per-subject parameters."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import limits, validation
from ..errors import InputError, make_unknown_name_error, prefix_errors
from ..protocol.durations import convert_to_time_units, is_sequence, parse_duration
from ..protocol.protocol import Protocol
from ..protocol.settings import DEFAULTS, SWEEPABLE
from ..protocol.subjects import NO_SUBJECT, SubjectLabel, match_subjects
from .parameter_units import ParameterConverter


@dataclass(frozen=True)
class Sweep:
    """A grid, with one axis for each name, or a list of points, with one value of each."""

    axes: Mapping[str, np.ndarray]
    is_grid: bool

    @property
    def shape(self) -> tuple[int, ...]:
        lengths = tuple(len(axis) for axis in self.axes.values())
        return lengths if self.is_grid else lengths[:1]

    @property
    def point_count(self) -> int:
        return math.prod(self.shape)

    @property
    def parameters(self) -> list[str]:
        return [name for name in self.axes if name not in SWEEPABLE]

    def get_column(self, name: str) -> np.ndarray:
        """Return the value of `name` at every point."""
        if not self.is_grid:
            return self.axes[name]
        axis_shape = [-1 if other == name else 1 for other in self.axes]
        return np.broadcast_to(self.axes[name].reshape(axis_shape), self.shape).ravel()

    def get_point(self, index: int) -> dict[str, float]:
        return {name: float(self.get_column(name)[index]) for name in self.axes}

    def get_variants(self) -> tuple[list[dict[str, float]], np.ndarray]:
        """Return the distinct overrides of protocol settings, and each point's index into them."""
        names = [name for name in self.axes if name in SWEEPABLE]
        if not names:
            return [{}], np.zeros(self.point_count, dtype=np.int64)
        points = np.column_stack([self.get_column(name) for name in names])
        distinct, index = np.unique(points, axis=0, return_inverse=True)
        limits.require_at_most(limits.MAX_TIMINGS, len(distinct), "different timings in one sweep")
        return [dict(zip(names, row, strict=True)) for row in distinct.tolist()], index.ravel()


def _extract_columns(table: Any, label: str) -> dict[str, Any]:
    if not hasattr(table, "columns"):
        return validation.validate_mapping(table, label)
    table = table.reset_index([name for name in table.index.names if name in ("group", "subject")])
    if table.columns.has_duplicates:
        raise InputError(f"{label} has a column twice.")
    return validation.validate_mapping(
        {name: table[name].to_numpy() for name in table.columns}, label
    )


def _require_equal_lengths(columns: Mapping[str, Any], label: str) -> int:
    lengths = {len(column) for column in columns.values()}
    if len(lengths) != 1:
        raise InputError(f"{label} needs at least one column, and columns of one length.")
    return lengths.pop()


def parse_sweep(sweep: Any, converter: ParameterConverter) -> Sweep:
    """Parse a mapping (a grid), a DataFrame (a list of points) or None."""
    if isinstance(sweep, Sweep):
        return sweep
    protocol, parameters = converter.protocol, converter.model.parameters
    columns = _extract_columns({} if sweep is None else sweep, "sweep")
    is_grid = not hasattr(sweep, "columns")
    if is_grid:
        size = math.prod(len(axis) for axis in columns.values() if hasattr(axis, "__len__"))
    else:
        size = _require_equal_lengths(columns, "sweep")
    limits.require_at_most(limits.MAX_SWEEP_POINTS, size, "sweep points")
    axes = {}
    for name, axis in columns.items():
        if name in DEFAULTS and name not in (*SWEEPABLE, *parameters):
            raise InputError(f"{name!r} cannot be swept; these can: {', '.join(SWEEPABLE)}.")
        if "[" not in name and name not in (*parameters, *SWEEPABLE):
            raise make_unknown_name_error("parameter or setting", name, [*parameters, *SWEEPABLE])
        if name in SWEEPABLE and name != "us_intensity" and is_sequence(axis):
            axis = [
                convert_to_time_units(parse_duration(v, name), protocol.explicit_time_unit, name)
                for v in axis
            ]
        label = f"The sweep of {name!r}"
        axes[name] = (
            validation.validate_numbers(axis, label)
            if name in SWEEPABLE
            else converter.convert_values(name, axis, label)
        )
    return Sweep(axes, is_grid)


def _join_subjects(
    subject_column: Any,
    group_column: Any,
    protocol: Protocol,
    labels: Sequence[SubjectLabel],
    row_count: int,
) -> np.ndarray:
    """Return (group, subject): the table's row, or -1. Rows of other subjects are ignored."""
    if not is_sequence(subject_column) or len(subject_column) != row_count:
        raise InputError(
            f"The subjects have labels, such as {labels[0]!r}, so the table needs a column "
            "'subject' with the label of each row."
        )
    subjects = match_subjects(subject_column, labels)
    rows = np.full((len(protocol.groups), len(labels)), -1)
    for group_rows, group in zip(rows, protocol.groups, strict=True):
        in_group = True if group_column is None else np.asarray(group_column) == group
        indices = np.flatnonzero(in_group & (subjects != NO_SUBJECT))
        for subject in np.flatnonzero(np.bincount(subjects[indices]) > 1).tolist():
            raise InputError(f"Subject {labels[subject]!r} has more than one row.")
        group_rows[subjects[indices]] = indices
    is_required = np.broadcast_to(protocol.has_subject, rows.shape)
    for group_index, subject in np.argwhere(is_required & (rows < 0))[:1].tolist():
        group = list(protocol.groups)[group_index]
        raise InputError(f"Subject {labels[subject]!r} of group {group!r} has no row.")
    return np.where(is_required, rows, -1)


def parse_subject_params(
    table: Any, converter: ParameterConverter, labels: Sequence[SubjectLabel] | None
) -> dict[str, np.ndarray]:
    """Return each parameter as (group, subject).

    A row is a subject, shared by all groups unless there is a `group` column. With `labels`, rows
    are joined on the `subject` column, and a subject that a group lacks has NaN.
    """
    if table is None:
        return {}
    columns, groups = _extract_columns(table, "subject_params"), list(converter.protocol.groups)
    with prefix_errors("subject_params"):
        subject_column, group_column = columns.pop("subject", None), columns.pop("group", None)
        columns = {k: converter.convert_values(k, v, f"Column {k!r}") for k, v in columns.items()}
        row_count = _require_equal_lengths(columns, "The table")
        for group in () if group_column is None else set(group_column) - set(groups):
            raise make_unknown_name_error("group", group, groups)
        if labels:
            joined_rows = _join_subjects(
                subject_column, group_column, converter.protocol, labels, row_count
            )
            return {name: np.append(v, np.nan)[joined_rows] for name, v in columns.items()}
        rows = []
        for group in groups:
            row_indices = (
                np.arange(row_count)
                if group_column is None
                else np.flatnonzero(np.asarray(group_column) == group)
            )
            if subject_column is not None:
                subject_indices = validation.validate_numbers(subject_column, "Column 'subject'")[
                    row_indices
                ]
                if not np.array_equal(np.sort(subject_indices), np.arange(len(row_indices))):
                    raise InputError("Subjects are numbered 0, 1, 2, ... in each group, each once.")
                row_indices = row_indices[np.argsort(subject_indices)]
            rows.append(row_indices)
        if len({len(row_indices) for row_indices in rows}) > 1:
            raise InputError("Every group needs the same number of rows.")
    return {name: column[np.array(rows)] for name, column in columns.items()}

"""Phase bands and phase labels along an x axis."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.text import Annotation
from matplotlib.ticker import MaxNLocator

from ..protocol.logs.base_protocol import LoggedProtocol
from ..protocol.protocol import Protocol, merge_phase_orders
from ..protocol.subjects import SubjectLabel, match_subjects
from .style import SHADE, format_label

#: A phase's name, start and stop.
Band = tuple[str, float, float]
#: A group and a subject's row in it; a phase's name and how often it has come before in the run.
type _Run = tuple[str, int]
type _Segment = tuple[str, int]
_MAX_LABELLED_PHASES = 40
_MAX_TICK_COUNT = 8
_MAX_MARKER_COUNT = 30


class _PhaseLabel(Annotation):
    """A label that is skipped if it overlaps the label of a longer phase."""

    longer_phases: Sequence[_PhaseLabel] = ()
    is_drawn = True

    def draw(self, renderer: Any) -> None:
        box = self.get_window_extent(renderer).padded(2)
        drawn = (label for label in self.longer_phases if label.is_drawn)
        self.is_drawn = not any(box.overlaps(label.get_window_extent(renderer)) for label in drawn)
        if self.is_drawn:
            super().draw(renderer)


def shade_phases(ax: Axes, bands: Sequence[Band], y_range: Any = None) -> None:
    """Shade every second band over `y_range`, (bottom, height), or else the whole axes."""
    stripes = [(start, stop - start) for _, start, stop in bands[1::2]]
    transform = ax.transData if y_range else ax.get_xaxis_transform()
    ax.broken_barh(stripes, y_range or (0, 1), transform=transform, color=SHADE, zorder=0, lw=0)


def label_phases(ax: Axes, bands: Sequence[Band], y: float | None = None) -> None:
    """Write the phase names above the axes, or above the data coordinate `y`."""
    labels: list[_PhaseLabel] = []
    # Sort by descending length; the stride distributes ties along the axis.
    stride = math.ceil(len(bands) / _MAX_LABELLED_PHASES)
    keys = [(round(start - stop, 6), k % stride, k) for k, (_, start, stop) in enumerate(bands)]
    for name, start, stop in (bands[k] for *_, k in sorted(keys)[:_MAX_LABELLED_PHASES]):
        label = _PhaseLabel(
            format_label(name),
            ((start + stop) / 2, 1 if y is None else y),
            xycoords=("data", "axes fraction") if y is None else "data",
            xytext=(0, 2),
            textcoords="offset points",
            zorder=3 + len(labels) / _MAX_LABELLED_PHASES,
        )
        label.set(ha="center", va="bottom", fontsize="small", color="#444444", clip_on=False)
        label.longer_phases = tuple(labels)
        labels.append(label)
        ax.add_artist(label)


class TrialAxis:
    """The x positions of trials, such that a phase starts at the same position in every run.

    `subjects` are labels. They matter only if the protocol gives each subject its own trials.
    """

    def __init__(
        self, protocol: Protocol, groups: Sequence[str], subjects: Iterable[Any] | None = None
    ) -> None:
        self._subjects = protocol.subject_labels or ()
        if self._subjects and subjects is not None:
            self._subjects = tuple(subjects)
        counts = _count_phase_trials(protocol, groups, self._subjects)
        self._bands: list[tuple[set[str], Band]] = []
        positions: dict[_Run, list[np.ndarray]] = {run: [] for run in counts}
        start = 0
        for column in _align_phases(counts):
            for run, segment in column.items():
                positions[run].append(start + 1 + np.arange(counts[run][segment]))
            stop = start + max(counts[run][segment] for run, segment in column.items())
            names = dict.fromkeys(name for name, _ in column.values())
            self._bands.append((set(names), (" | ".join(names), start + 0.5, stop + 0.5)))
            start = stop
        #: For each group, (subject or 1, trial number).
        self._positions: dict[str, np.ndarray] = {}
        self._is_shifted = False
        for (group, row), parts in positions.items():
            if group not in self._positions:
                self._positions[group] = np.full((len(self._subjects) or 1, start + 1), np.nan)
            values = np.concatenate(parts)
            self._positions[group][row, 1 : len(values) + 1] = values
            self._is_shifted |= values[-1] != len(values)
        self.marker_gap = 1 if start <= _MAX_MARKER_COUNT else 2 * (start + 0.5) / _MAX_MARKER_COUNT

    def get_positions(self, group: str, trial_numbers: np.ndarray) -> np.ndarray:
        """Map (subject or 1, n) to positions, with NaN for 0 and for a trial that a run lacks."""
        return np.take_along_axis(self._positions[group], np.atleast_2d(trial_numbers), axis=1)

    def get_row_positions(self, group: str, subjects: Any, trial_numbers: Any) -> np.ndarray:
        """Return the position of each row of a table, from its subject's label and trial number."""
        rows = match_subjects(subjects, self._subjects) if self._subjects else 0
        return np.asarray(self._positions[group][rows, np.asarray(trial_numbers)])

    def align_subjects(
        self, group: str, trial_numbers: np.ndarray, values: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Convert (subject, trial, ...) to positions, and (subject, position, ...) with NaN."""
        positions = self.get_positions(group, trial_numbers)
        if len(positions) == 1:
            return positions[0], values
        exists = np.isfinite(positions) & np.isfinite(values).reshape(*positions.shape, -1).any(2)
        x, columns = np.unique(positions[exists], return_inverse=True)
        aligned = np.full((len(values), len(x), *values.shape[2:]), np.nan)
        aligned[exists.nonzero()[0], columns] = values[exists]
        return x, aligned

    def draw_axis(self, ax: Axes, phases: set[str]) -> None:
        """Label the x axis of `ax`, and limit it to the range that contains `phases`."""
        indices = [k for k, (names, _) in enumerate(self._bands) if names & phases]
        bands = [band for _, band in self._bands[indices[0] : indices[-1] + 1]]
        shade_phases(ax, bands)
        label_phases(ax, bands)
        start, stop = bands[0][1], bands[-1][2]
        margin = 0.02 * (stop - start)
        ax.set_xlim(start - margin, stop + margin)
        locator = MaxNLocator(_MAX_TICK_COUNT, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1)
        if not self._is_shifted:
            ax.xaxis.set_major_locator(locator)
            ax.set_xlabel("Trial")
            return
        ticks = locator.tick_values(0, stop - start)
        step = max(1, int(ticks[1] - ticks[0]))
        labels = {
            first - 0.5 + number: str(number)
            for _, first, last in bands[:_MAX_LABELLED_PHASES]
            for number in range(step, int(last - first) + 1, step)
            or [int(last - first)] * (2 * (last - first) > step)
        }
        ax.set_xticks(list(labels), list(labels.values()))
        ax.set_xlabel("Trial in its phase")


def _count_phase_trials(
    protocol: Protocol, groups: Sequence[str], subjects: Sequence[SubjectLabel]
) -> dict[_Run, dict[_Segment, int]]:
    if not isinstance(protocol, LoggedProtocol):
        design = protocol.resolve_timing({})
        return {
            (group, 0): {(k, 0): v.trial_count for k, v in design[group].items() if v.trial_count}
            for group in groups
        }
    table, counts = protocol.build_event_table([{}], 1, 0), dict[_Run, dict[_Segment, int]]()
    rows = match_subjects(subjects, protocol.subject_labels) if protocol.subject_labels else [0]
    phases = dict(zip(protocol.groups, table.gather_field("phase_index", -1), strict=True))
    for group in groups:
        for row, sequence in enumerate(phases[group][rows]):
            bounds = np.flatnonzero(np.diff(sequence, prepend=-1, append=-1))
            seen: Counter[str] = Counter()
            for start, count in zip(bounds[:-1], np.diff(bounds).tolist(), strict=True):
                name = table.phases[sequence[start]]
                counts.setdefault((group, row), {})[name, seen[name]] = count
                seen[name] += 1
    return counts


def _align_phases(phases: Mapping[_Run, Mapping[_Segment, int]]) -> list[dict[_Run, _Segment]]:
    """Return columns that map run to phase: matched by name, or by index if the orders differ."""
    by_run = {run: tuple(segments) for run, segments in phases.items()}
    orders = dict.fromkeys(by_run.values())
    ranks = {segment: rank for rank, segment in enumerate(merge_phase_orders(orders))}
    if all(sorted(order, key=ranks.__getitem__) == list(order) for order in orders):
        return [{run: segment for run in phases if segment in phases[run]} for segment in ranks]
    return [
        {run: segments[k] for run, segments in by_run.items() if k < len(segments)}
        for k in range(max(map(len, orders)))
    ]

"""Line styles, error bands, and downsampling of long or numerous lines."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from ..protocol.protocol import Protocol
from ..protocol.timing import TrialTemplate
from .style import COLOURS, GREY, LINE_STYLES, MARKERS

#: The last colour, black, is reserved for the first outcome.
MAX_COLOURED_LINES = len(COLOURS) - 1
_MIN_BIN_COUNT, _MAX_BIN_COUNT = 20, 2000
_TOTAL_BACKGROUND_BIN_COUNT = 40_000
_EXTRA_DASHES = ((0, (7, 2)), (0, (5, 1, 1, 1, 1, 1)), (0, (2, 3)), (0, (7, 1, 3, 1)))
_DASHES = (*LINE_STYLES, *_EXTRA_DASHES)


class Palette:
    """One colour for each cue or compound, the same in all plots of a protocol."""

    def __init__(self, protocol: Protocol, templates: Iterable[TrialTemplate] = ()) -> None:
        self._us, self._outcomes = protocol.us, protocol.outcomes
        keys = dict.fromkeys([*protocol.cues, *protocol.outcomes, *map(self.get_key, templates)])
        keys.pop(self._us, None)
        self._indices = {key: index for index, key in enumerate(keys)}

    def get_key(self, template: TrialTemplate) -> str:
        """Return the template's cue or compound, or its outcomes if it has no cue."""
        names = {pulse.name for pulse in template.pulses}
        return "\n".join(sorted(names.difference(self._outcomes) or names)) or self._us

    def get_colour(self, key: str) -> str:
        """Return the colour of `key`. Colours repeat after `MAX_COLOURED_LINES` keys."""
        return COLOURS[-1 if key == self._us else self._indices.get(key, 0) % MAX_COLOURED_LINES]

    def assign_distinct_colours(self, keys: Iterable[str]) -> dict[str, str]:
        """Map at most `MAX_COLOURED_LINES` keys to distinct colours, preferring `get_colour`."""
        defaults = {key: self.get_colour(key) for key in keys}
        unused = (colour for colour in COLOURS if colour not in defaults.values())
        colours: dict[str, str] = {}
        for key, colour in defaults.items():
            colours[key] = next(unused) if colour in colours.values() else colour
        return colours


def get_line_style(colour: str, index: int, line_count: int) -> dict[str, Any]:
    """Return open markers and a width that falls with `index`, so that equal lines stay visible."""
    return {
        "color": colour,
        "marker": MARKERS[index % len(MARKERS)],
        "markersize": 5.5 - 2 * index / (line_count - 1) if line_count > 1 else 4.5,
        "markerfacecolor": "none",
        "linewidth": 2.2 - 1.1 * index / (line_count - 1) if line_count > 1 else 1.6,
    }


def get_dashes(index: int) -> Any:
    return _DASHES[index % len(_DASHES)]


def make_handle(label: str, **line_style: Any) -> Line2D:
    return Line2D([], [], label=label, **line_style)


def compute_finite_mean(values: np.ndarray, axis: int) -> np.ndarray:
    """Unlike `numpy.nanmean`, this returns NaN for an all-NaN slice without a warning."""
    mean: np.ndarray = values.mean(axis=axis)
    if np.isfinite(mean).all():
        return mean
    return np.asarray(np.ma.filled(np.ma.masked_invalid(values).mean(axis=axis), np.nan))


def compute_mean_and_sd(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Reduce along the first axis, ignoring non-finite values."""
    if len(values) == 1:
        return values[0], np.broadcast_to(0.0, values.shape[1:])
    mean = values.mean(axis=0)
    if np.isfinite(mean).all():
        return mean, values.std(axis=0, ddof=1)
    finite = np.ma.masked_invalid(values)
    return np.ma.filled(finite.mean(axis=0), np.nan), np.ma.filled(finite.std(axis=0, ddof=1), 0.0)


def downsample_line(
    x: np.ndarray, y: np.ndarray, bin_count: int = _MAX_BIN_COUNT
) -> tuple[np.ndarray, np.ndarray]:
    """Keep the endpoints, and the minimum and maximum of each bin."""
    bin_size = len(y) // bin_count
    if bin_size < 4:
        return x, y
    starts = np.arange(0, len(y) - bin_size + 1, bin_size)
    bins, tail = y[: len(starts) * bin_size].reshape(-1, bin_size), y[starts[-1] :]
    ends = [0, starts[-1] + tail.argmin(), starts[-1] + tail.argmax(), len(y) - 1]
    indices: np.ndarray = np.union1d(starts + bins.argmin(axis=1), starts + bins.argmax(axis=1))
    indices = np.union1d(indices, np.array(ends))
    return x[indices], y[indices]


def draw_line(
    ax: Axes,
    x: np.ndarray,
    mean: np.ndarray,
    sd: np.ndarray | None = None,
    marker_gap: float = np.inf,
    **line_style: Any,
) -> None:
    """Draw `mean` in a band of `sd`, with markers about `marker_gap` apart and at the end."""
    if sd is not None and np.nanmax(sd, initial=0) > 1e-9 * np.nanmax(abs(mean), initial=0):
        low, high, colour = mean - sd, mean + sd, line_style["color"]
        if len(x) == 1:
            ax.vlines(x, low, high, color=colour, alpha=0.5)
        else:
            starts = np.arange(0, len(x), max(1, len(x) // _MAX_BIN_COUNT))
            low, high = np.minimum.reduceat(low, starts), np.maximum.reduceat(high, starts)
            ax.fill_between(x[starts], low, high, color=colour, alpha=0.18, linewidth=0)
    x, mean = downsample_line(x, mean)
    has_marker = np.diff(np.floor(x / marker_gap), append=np.inf) != 0
    ax.plot(x, mean, markevery=has_marker, **line_style)


def draw_background_lines(ax: Axes, lines: Sequence[tuple[np.ndarray, np.ndarray]]) -> None:
    """Draw unlabelled (x, y) lines in grey, as one collection."""
    if not lines:
        return
    bin_count = min(_MAX_BIN_COUNT, max(_MIN_BIN_COUNT, _TOTAL_BACKGROUND_BIN_COUNT // len(lines)))
    paths = [np.column_stack(downsample_line(x, y, bin_count)) for x, y in lines]
    ax.add_collection(LineCollection(paths, colors=GREY, linewidths=0.6, alpha=0.5, zorder=1.5))
    if points := [path[0] for path in paths if len(path) == 1]:
        ax.plot(*np.transpose(points), ".", color=GREY, markersize=3, zorder=1.5)
    ax.autoscale_view()


def make_background_handles(line_count: int, noun: str) -> list[Line2D]:
    label = f"{line_count:,} other {noun}{'s' * (line_count > 1)}"
    return [make_handle(label, color=GREY, linewidth=0.8)] if line_count else []


def select_largest(magnitudes: np.ndarray) -> list[int]:
    """Return the sorted indices of the `MAX_COLOURED_LINES` largest magnitudes."""
    return sorted(np.argsort(-magnitudes, kind="stable")[:MAX_COLOURED_LINES].tolist())

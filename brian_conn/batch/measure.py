"""`Measure`: a statistic of a model variable in a window of each trial."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, asdict, dataclass
from typing import Any, Literal, get_args

from .. import limits, validation
from ..errors import InputError, make_unknown_name_error, prefix_errors
from ..protocol.durations import Duration, is_sequence, parse_duration, serialize_duration
from ..protocol.notation import parse_stimulus_name

Alignment = Literal["trial", "cue_onset", "cue_offset", "us_onset"]
Statistic = Literal["mean", "integral", "max", "min", "first", "last"]


@dataclass(frozen=True)
class Measure:
    """A statistic of a model variable in a window of each trial, computed by the engine.

    A trial gets NaN if it lacks the event that `align` names, and a window or bin gets NaN if it
    extends beyond the start or the end of the run.

    Parameters
    ----------
    variable : str
        Any variable that `record` accepts, except those of lateral synapses. A variable of the
        cues gives a value for each cue, summed over the cue's elements.
    window : pair of times, optional
        Its start and stop from the event that `align` names, as numbers in time units or as times
        such as ``"-0.5 s"``. It may reach into other trials. By default, the response window.
    align : {"trial", "cue_onset", "cue_offset", "us_onset"}
        The trial's start, its first cue onset, its last cue offset, or its first US onset.
    statistic : {"mean", "integral", "max", "min", "first", "last"}
        The integral is over time units. "first" is just after the start, "last" just before the
        stop.
    bins : int, optional
        Splits the window into this many equal bins, each with its own value.
    stimulus : str, optional
        The stimulus whose onset or offset `align` refers to, where a trial has several.

    Examples
    --------
    >>> from brian_conn import simulate
    >>> error = Measure("prediction_error", window=(0, 5), align="us_onset", statistic="integral")
    >>> trials = simulate("rescorla_wagner", "blocking", measures={"error": error}).trials
    >>> round(float(trials.error[0]), 3)
    0.497
    """

    variable: str
    _: KW_ONLY
    window: Any = None
    align: Alignment = "trial"
    statistic: Statistic = "mean"
    bins: int | None = None
    stimulus: str | None = None

    def __post_init__(self) -> None:
        with prefix_errors(f"Measure {validation.validate_text(self.variable, 'variable')!r}"):
            for name, choices in (("align", Alignment), ("statistic", Statistic)):
                if getattr(self, name) not in get_args(choices):
                    raise make_unknown_name_error(name, getattr(self, name), get_args(choices))
            if self.window is not None:
                object.__setattr__(self, "window", _parse_window(self.window))
            elif self.align != "trial":
                raise InputError(f"align={self.align!r} needs a window, such as window=(0, 5).")
            if self.bins is not None:
                object.__setattr__(self, "bins", validation.validate_integer(self.bins, "bins", 1))
                limits.require_at_most(limits.MAX_BINS, self.bins, "bins")
            if self.stimulus is not None:
                object.__setattr__(self, "stimulus", parse_stimulus_name(self.stimulus, "stimulus"))
                if self.align == "trial":
                    raise InputError(
                        f"stimulus={self.stimulus!r} needs an onset or an offset as align."
                    )

    def to_dict(self) -> dict[str, Any]:
        """Convert the measure to plain data.

        Returns
        -------
        dict
            The arguments of `Measure`.
        """
        return asdict(self) | {"window": serialize_duration(self.window)}


def validate_measures(measures: Any) -> dict[str, Measure]:
    """Validate the argument `measures`, whose values may be in the form of `Measure.to_dict`."""
    validated = validation.validate_mapping({} if measures is None else measures, "measures")
    for name, measure in validated.items():
        validation.validate_label(name, "The name of a measure")
        if isinstance(measure, Mapping) and measure.keys() == Measure("").to_dict().keys():
            validated[name] = Measure(**measure)
        elif not isinstance(measure, Measure):
            raise InputError(f"measures[{name!r}] must be a Measure, but got {measure!r}.")
    return validated


def _parse_window(window: Any) -> tuple[Duration, Duration]:
    if not is_sequence(window) or len(window) != 2:
        raise InputError(f"window must be a pair of times, but got {window!r}.")
    start, stop = (parse_duration(time, "window", signed=True) for time in window)
    if isinstance(start, float) and isinstance(stop, float) and stop <= start:
        raise InputError(f"window must stop after it starts, but got {window!r}.")
    return start, stop

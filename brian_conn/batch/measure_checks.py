"""Checks of the measures against a model and a protocol, before anything is allocated."""

from collections import Counter
from collections.abc import Iterable, Mapping

from .. import limits
from ..errors import InputError, make_unknown_name_error, prefix_errors
from ..model.names import RESULT_NAMES, RESULT_SUFFIXES
from ..protocol.schedule import Schedule
from .layout import StateLayout
from .measure import Measure
from .measure_table import compute_alignment_times, convert_window


def check_measures(
    measures: Mapping[str, Measure],
    layout: StateLayout,
    schedule: Schedule,
    trial_count: int,
    varying_keys: Iterable[str],
) -> None:
    """`trial_count` is the number of kept trials over all runs."""
    if not measures:
        return
    system = layout.model.system
    measurable = [
        name for name in system.recordable_names if system.variables[name].level != "pair"
    ]
    for name, measure in measures.items():
        with prefix_errors(f"measures[{name!r}]"):
            if measure.variable not in measurable:
                raise make_unknown_name_error("variable to measure", measure.variable, measurable)
            if measure.window is not None:
                convert_window(measure, schedule.protocol)
            if measure.stimulus is not None:
                compute_alignment_times(measure, schedule.events)
    edge_count = sum((measure.bins or 1) + 1 for measure in measures.values())
    size = sum(
        layout.count_cues(variable)
        for variable, _ in {(m.variable, m.statistic) for m in measures.values()}
    )
    advice = "Use fewer bins, measures or runs, or name the phases that you need with keep=."
    limits.require_at_most(
        limits.MAX_MEASURE_VALUES, trial_count * edge_count * size, "measured values", advice
    )
    taken = [*varying_keys, *_list_columns({name: name for name in system.learned}, layout)]
    columns = _list_columns({name: m.variable for name, m in measures.items()}, layout)
    check_measure_names(measures, taken, columns)


def check_measure_names(
    measures: Mapping[str, Measure], taken: Iterable[str] = (), columns: Iterable[str] = ()
) -> None:
    """Raise InputError if a measure, its axes or its `columns` would replace part of a result."""
    axes = [f"{n}_{axis}" for n, m in measures.items() if m.bins for axis in ("bin", "time")]
    counts = Counter([*{*RESULT_NAMES, "element", *taken}, *axes, *measures])
    counts.update(column for column in columns if column not in measures)
    for name in [*measures, *axes, *columns]:
        if counts[name] > 1 or (name in measures and name.endswith(RESULT_SUFFIXES)):
            raise InputError(f"A result already uses the name {name!r}. Rename the measure.")


def _list_columns(variables: Mapping[str, str], layout: StateLayout) -> list[str]:
    """Return the columns of `Result.trials` for each name, given its model variable."""
    return [
        f"{name}_{cue}" if cue else name
        for name, variable in variables.items()
        for cue in (layout.stimuli if layout.get_shape(variable) else [""])
    ]

"""A short text summary of a result."""

import textwrap
from collections.abc import Mapping

import numpy as np

from ..plots.lines import compute_finite_mean
from ..plots.probes import select_test_trials
from ..plots.variables import get_weight_name, split_by_cue
from ..plots.view import View
from ..protocol.display import format_text_table
from ..result.result import Result
from ..result.schema import get_variable_name

_MAX_COLUMNS, _MAX_ROWS = 8, 20


def format_summary(result: Result) -> str:
    parts = [_format_heading(View(result, result.data)), repr(result.protocol)]
    for outcome in result.protocol.outcomes[:_MAX_COLUMNS]:
        parts += _format_tables(result.select_outcome(outcome))
    return "\n\n".join(parts)


def _format_tables(result: Result) -> list[str]:
    view, parts = View(result, result.data), []
    suffix = f", for {view.outcomes[0]}" if len(result.protocol.outcomes) > 1 else ""
    suffix += ", mean of subjects" if view.data.sizes["subject"] > 1 else ""
    if name := get_weight_name(result):
        weights = {}
        for group in view.groups:
            end_weights = view.get_group_variable(get_variable_name(name, "end"), group)
            cues, values = split_by_cue(end_weights, None)
            exists = end_weights["type"].values != ""
            subjects = np.flatnonzero(exists.any(axis=1))
            last = values[subjects, -1 - exists[subjects, ::-1].argmax(axis=1)]
            weights[group] = dict(zip(cues, last.sum(axis=-1).mean(axis=0), strict=True))
        parts.append(_format_table(f"{name} after the last trial{suffix}", weights))
    if tests := select_test_trials(view, "response_mean"):
        has_phases = len({test.template.phase for test in tests}) > 1
        responses: dict[str, dict[str, float]] = {}
        for group, template, _, values in tests:
            column = f"{template.phase}: {template.label}" if has_phases else template.label
            responses.setdefault(group, {})[column] = np.nanmean(compute_finite_mean(values, 1))
        parts.append(_format_table(f"Mean response in the test{suffix}", responses))
    return parts


def _format_heading(view: View) -> str:
    result, subjects = view.result, view.data.sizes["subject"]
    settings = result.settings
    details = [f"{settings['engine']} engine"]
    details += [f"{name}={value:g}" for name, value in settings.get("params", {}).items()]
    scope = "" if result.protocol.subject_labels else " in each group"
    details += [f"{subjects:,} subjects{scope}"] if subjects > 1 else []
    details.append(f"seed {result.seed}")
    model = f"{result.model.name} on " if result.model else ""
    lines = [f"{model}{result.protocol.name} ({', '.join(details)})"]
    return "\n".join(lines + textwrap.wrap(result.protocol.description, 100))


def _format_table(title: str, cells: Mapping[str, Mapping[str, float]]) -> str:
    all_columns = list(dict.fromkeys(column for row in cells.values() for column in row))
    columns, groups = all_columns[:_MAX_COLUMNS], list(cells)[:_MAX_ROWS]
    rows = [
        [group, *(f"{cells[group][c]:.4g}" if c in cells[group] else "" for c in columns)]
        for group in groups
    ]
    is_truncated = len(columns) < len(all_columns) or len(groups) < len(cells)
    footer = "... and more in trials.csv" if is_truncated else ""
    return f"{title}\n{format_text_table([['Group', *columns], *rows], footer)}".rstrip()

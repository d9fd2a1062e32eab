"""Text and HTML formatting of a protocol as a design table."""

import html
from collections.abc import Mapping, Sequence
from itertools import groupby, islice
from operator import itemgetter
from typing import Any

from .components import Phase
from .notation import parse_notation
from .timing import TimedPhase

_MAX_ENTRIES = 4
_MAX_EXPLICIT_TRIALS = 6
_MAX_NOTATION_LENGTH = 200


def format_phase(phase: Phase, timed: TimedPhase, outcomes: tuple[str, ...]) -> str:
    if isinstance(phase.trials, str):
        text = str(parse_notation(phase.trials, outcomes))
        if len(text) > _MAX_NOTATION_LENGTH:
            prefix = text[:_MAX_NOTATION_LENGTH].rsplit("/", 1)[0]
            text = f"{prefix} ... ({timed.trial_count:,} trials)"
    else:
        terms = [
            f"{sum(count for _, count in repeats)}{timed.trials[index].label}"
            for index, repeats in groupby(timed.block, itemgetter(0))
        ]
        text = ", ".join(terms[:_MAX_EXPLICIT_TRIALS])
        text += ", ..." if len(terms) > _MAX_EXPLICIT_TRIALS else ""
    overrides = _format_settings({**phase.settings, **phase.params})
    return f"{text} [{overrides}]" if overrides else text


def format_caption(settings: Mapping[str, Any]) -> str:
    """Format the settings that are not None, empty or False."""
    return _format_settings(
        {k: v for k, v in settings.items() if v not in (None, "") and v is not False}
    )


def _format_settings(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={_format_value(value)}" for name, value in settings.items())


def _format_value(value: Any) -> str:
    if isinstance(value, dict):
        entries = [f"{k}: {_format_value(v)}" for k, v in islice(value.items(), _MAX_ENTRIES)]
        return "{" + ", ".join(entries + ["..."] * (len(value) > _MAX_ENTRIES)) + "}"
    if isinstance(value, tuple):
        return f"({', '.join(map(_format_value, value))})"
    return f"{value:g}" if isinstance(value, float) else repr(value)


def format_text_table(rows: Sequence[Sequence[str]], footer: str) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows]
    return "\n".join([lines[0], "  ".join("-" * width for width in widths), *lines[1:], footer])


def format_html_table(rows: Sequence[Sequence[str]], footer: str) -> str:
    def format_row(row: Sequence[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row) + "</tr>"

    body = format_row(rows[0], "th") + "".join(format_row(row, "td") for row in rows[1:])
    return f"<table>{body}</table><small>{html.escape(footer)}</small>"

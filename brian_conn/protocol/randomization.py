"""The settings `shuffle` and `p_us`, applied to a phase's trial templates."""

import re
from dataclasses import replace

from .timing import TimedPhase

_NAME_OR_SIGNS = re.compile(r"\([^()]*\)|\++|.")


def shuffle_fully(phase: TimedPhase) -> TimedPhase:
    """Merge all blocks into one shuffled block."""
    block = tuple((index, count * phase.block_count) for index, count in phase.block)
    return replace(phase, block=block, block_count=1, shuffled=len(dict(block)) > 1)


def add_omissions(
    phase: TimedPhase, p_us: float, outcomes: tuple[str, ...], custom_labels: set[str | None]
) -> TimedPhase:
    """Append, for each reinforced template, one without outcomes and with the same timing."""
    templates, omission_indices = list(phase.trials), []
    for index, template in enumerate(phase.trials):
        cues = tuple(pulse for pulse in template.pulses if pulse.name not in outcomes)
        if cues != template.pulses:
            is_custom = template.label in custom_labels
            label = (
                f"{template.label} omitted"
                if is_custom
                else format_omission_label(template.label, outcomes)
            )
            index = len(templates)
            templates.append(replace(template, label=label, pulses=cues))
        omission_indices.append(index)
    if len(templates) == len(phase.trials):
        return phase
    omission_indices += range(len(phase.trials), len(templates))
    return replace(
        phase, trials=tuple(templates), p_us=p_us, omission_indices=tuple(omission_indices)
    )


def format_omission_label(label: str, outcomes: tuple[str, ...]) -> str:
    """Replace the outcomes in each period of the notation `label` with ``-``."""
    periods: list[list[str]] = [[]]
    for token in _NAME_OR_SIGNS.findall(label):
        if token == ">":
            periods.append([])
        else:
            periods[-1].append(token)
    texts = []
    for tokens in periods:
        kept = [token for token in tokens if token[0] != "+" and token.strip("()") not in outcomes]
        texts.append("".join(kept) + "-" * (kept != tokens))
    return ">".join(texts)

"""Subject labels, which a protocol from a log has in place of the indices 0, 1, 2, ..."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ..errors import make_unknown_name_error

type SubjectLabel = str | int
NO_SUBJECT = -1


def match_subjects(values: Iterable[Any], labels: Sequence[SubjectLabel]) -> np.ndarray:
    """Return the index in `labels` of each value, or `NO_SUBJECT`.

    "sub-004" matches "004". So does the number 4, which is what `pandas.read_csv` makes of it,
    unless another label has that number too.
    """
    indices = {str(label): index for index, label in enumerate(labels)}
    aliases: dict[str | int, int] = {}
    for text, index in indices.items():
        key = _get_alias(text)
        aliases[key] = NO_SUBJECT if key in aliases else index
    texts = (f"{v:.15g}" if isinstance(v, float) else str(v).strip() for v in values)
    matches = [
        indices[t] if t in indices else aliases.get(_get_alias(t), NO_SUBJECT) for t in texts
    ]
    return np.array(matches, dtype=np.int64)


def get_subject_index(value: Any, labels: Sequence[SubjectLabel]) -> int:
    """Raise InputError unless `value` matches one of `labels`."""
    if (index := int(match_subjects([value], labels)[0])) == NO_SUBJECT:
        raise make_unknown_name_error("subject", value, map(str, labels))
    return index


def convert_to_coordinate(labels: Sequence[SubjectLabel]) -> np.ndarray:
    return np.array(labels, dtype=object if isinstance(labels[0], str) else np.int64)


def _get_alias(text: str) -> str | int:
    text = text.removeprefix("sub-")
    return int(text) if text.isdecimal() and len(text) < 19 else text

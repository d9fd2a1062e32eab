"""Phenomena: protocols with a claim about which of two responses is the greater."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError, make_unknown_name_error, prefix_errors
from ..io.bundled import is_bundled_name, list_bundled_names
from ..protocol.loading import ProtocolLike, load_protocol
from ..protocol.outcomes import require_one_outcome
from ..protocol.protocol import Protocol
from ..validation import validate_label, validate_number, validate_text

_CLAIM_KEYS = ("more", "less", "title", "number")


class Probe(NamedTuple):
    """The trials of one type in a group's last phase."""

    group: str
    phase: str
    label: str


@dataclass(frozen=True)
class Phenomenon:
    """Every response in `more` is claimed to exceed every response in `less`."""

    protocol: Protocol
    title: str
    number: float
    more: tuple[Probe, ...]
    less: tuple[Probe, ...]

    @property
    def name(self) -> str:
        return self.protocol.name

    @property
    def probes(self) -> tuple[Probe, ...]:
        return self.more + self.less

    def compute_difference(self, responses: np.ndarray) -> np.ndarray:
        """Return the least of `more` minus the greatest of `less`. The first axis has `probes`."""
        more, less = np.split(responses, [len(self.more)])
        return np.asarray(more.min(axis=0) - less.max(axis=0))


def load_bundled_phenomena() -> list[Phenomenon]:
    """Load the bundled protocols that have a claim, sorted by number."""
    protocols = map(load_protocol, list_bundled_names("protocol"))
    phenomena = [load_phenomenon(protocol) for protocol in protocols if protocol.claim]
    return sorted(phenomena, key=lambda phenomenon: phenomenon.number)


def load_phenomenon(source: ProtocolLike) -> Phenomenon:
    """Load a protocol and validate its claim against its design."""
    if is_bundled_name(source) and not (
        source in list_bundled_names("protocol") and load_protocol(source).claim
    ):
        raise make_unknown_name_error(
            "phenomenon", source, [phenomenon.name for phenomenon in load_bundled_phenomena()]
        )
    protocol = load_protocol(source)
    require_one_outcome(protocol.outcomes, "score_phenomena")
    claim = protocol.claim or {}
    with prefix_errors(f"The claim of {protocol.name!r}"):
        for key in claim.keys() - set(_CLAIM_KEYS):
            raise make_unknown_name_error("key", key, _CLAIM_KEYS)
        if not {"more", "less"} <= claim.keys():
            raise InputError(
                "A phenomenon needs a [claim] that names the group which responds more and the "
                'one which responds less, as in more = "Control" and less = "Blocking".'
            )
        more, less = (_parse_probes(claim[side], side, protocol) for side in ("more", "less"))
        for probe in set(more) & set(less):
            raise InputError(f"{probe.label!r} in group {probe.group!r} is on both sides.")
        title = validate_label(claim.get("title", protocol.name), "title")
        number = validate_number(claim["number"], "number") if "number" in claim else math.inf
    return Phenomenon(protocol, title, number, more, less)


def _parse_probes(value: Any, side: str, protocol: Protocol) -> tuple[Probe, ...]:
    with prefix_errors(side):
        items = value if isinstance(value, list | tuple) else [value]
        if not items:
            raise InputError("Expected at least one group or probe, but the list is empty.")
        return tuple(_parse_probe(item, protocol) for item in items)


def _parse_probe(value: Any, protocol: Protocol) -> Probe:
    entry = dict(value) if isinstance(value, Mapping) else {"group": value}
    for key in entry.keys() - {"group", "probe"}:
        raise make_unknown_name_error("key", key, ["group", "probe"])
    groups = protocol.resolve_timing({})
    group = _select_option(entry, "group", list(groups))
    name, phase = [(name, phase) for name, phase in groups[group].items() if phase.trial_count][-1]
    with prefix_errors(f"In {name!r}, the last phase of group {group!r}"):
        labels = list(dict.fromkeys(trial.label for trial in phase.trials))
        return Probe(group, name, _select_option(entry, "probe", labels))


def _select_option(entry: Mapping[str, Any], key: str, choices: list[str]) -> str:
    """Return `entry[key]`. The key is optional if there is a single choice."""
    if key not in entry:
        if len(choices) > 1:
            raise InputError(
                f"The {key} is ambiguous; specify it, as in {{group = ..., probe = ...}}. "
                f"Choose from: {', '.join(choices)}."
            )
        return choices[0]
    if validate_text(entry[key], f"A {key}") not in choices:
        raise make_unknown_name_error(key, entry[key], choices)
    return str(entry[key])

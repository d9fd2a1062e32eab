"""`RandomPhase`: the templates that a subject's observed types select in a random phase."""

from dataclasses import dataclass, replace

import numpy as np

from ..errors import InputError
from ..protocol.schedule import Design, get_first_template_indices, has_jitter
from ..protocol.timing import TimedPhase, TrialTemplate


@dataclass(frozen=True)
class RandomPhase:
    """A type is an integer code, and -1 if it was not observed."""

    timed: TimedPhase
    first_template_index: int
    template_types: np.ndarray
    #: For each type and, last, for -1: the type that it has if `p_us` omits its US.
    families: np.ndarray

    @staticmethod
    def from_design(
        design: Design, group: str, name: str, template_types: np.ndarray, type_count: int
    ) -> RandomPhase:
        timed = design[group][name]
        if timed.omission_indices and has_jitter(design):
            raise InputError(
                "A fit cannot take types from the data if the protocol has both p_us and a range "
                "of cs_duration or gap. Give the real trials with Protocol.from_events."
            )
        by_type: dict[int, TrialTemplate] = {}
        for code, template in zip(template_types.tolist(), timed.trials, strict=True):
            content = replace(template, label="", pulses=tuple(sorted(template.pulses)))
            if timed.shuffled and by_type.setdefault(code, content) != content:
                raise InputError(
                    f"The shuffled phase {name!r} has different trials of type {template.label!r}, "
                    "so the data's types do not give their order. Give each a label of its own."
                )
        families = np.append(np.arange(type_count), -1)
        if timed.omission_indices:
            families[template_types] = template_types[list(timed.omission_indices)]
        first_index = get_first_template_indices(design)[group][name]
        return RandomPhase(timed, first_index, template_types, families)

    def assign_outcomes(self, order: np.ndarray, types: np.ndarray) -> np.ndarray:
        """Deliver or omit the US of each trial of `order` whose type was observed."""
        if not self.timed.omission_indices:
            return order
        omitted, indices = np.array(self.timed.omission_indices), order - self.first_template_index
        delivered = np.arange(len(omitted))
        reinforced = np.flatnonzero(omitted != delivered)
        delivered[omitted[reinforced]] = reinforced
        candidates = [delivered[indices], omitted[indices]]
        if self.timed.shuffled:  # any template of the phase can be at any position
            by_type = np.zeros(len(self.families), dtype=np.int64)
            by_type[self.template_types] = np.arange(len(omitted))
            candidates = [by_type[types]]
        for candidate in candidates:
            indices = np.where(self.template_types[candidate] == types, candidate, indices)
        return np.asarray(indices + self.first_template_index)

"""The array shapes of one run's variables."""

import math
from dataclasses import dataclass

import numpy as np

from ..model.model import Model

_UNIT_AXIS_COUNTS = {"shared": 0, "element": 1, "pair": 2}


@dataclass(frozen=True)
class StateLayout:
    model: Model
    #: The stimuli that have sensory units: the cues, then the US if `model.us_elements` is set.
    stimuli: tuple[str, ...]

    @property
    def unit_count(self) -> int:
        return len(self.stimuli) * self.model.elements

    @property
    def lateral_mask(self) -> np.ndarray:
        """(unit, unit): whether a lateral synapse connects the two units."""
        stimulus_indices = np.arange(self.unit_count) // self.model.elements
        return self.model.system.build_lateral_mask(stimulus_indices)

    def get_shape(self, name: str) -> tuple[int, ...]:
        """Return (stimulus, element), repeated for each unit axis of variable `name`."""
        axis_count = _UNIT_AXIS_COUNTS[self.model.system.variables[name].level]
        return (len(self.stimuli), self.model.elements) * axis_count

    def count_cues(self, name: str) -> int:
        """Return the number of values of variable `name` once each cue's elements are summed."""
        return math.prod(self.get_shape(name)[::2])

    def count_terms(self, name: str) -> int:
        """Return how many of a cue's elements that sum covers: one, if they are all equal."""
        variable = self.model.system.variables[name]
        is_uniform = (
            variable.level == "shared" or variable.kind == "input" or variable.sum_scope == "cue"
        )
        return 1 if is_uniform else self.model.elements

    def get_size(self, name: str) -> int:
        return math.prod(self.get_shape(name))

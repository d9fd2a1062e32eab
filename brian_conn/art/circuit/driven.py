"""The stepped circuit with its input from other Brian2 objects.

A presentation starts when the input has changed, or when the vigilance has risen above the match
of the resonating node. Between presentations the winner stays active.
"""

import numpy as np
from numpy.typing import NDArray

from ...brian.internals import add_reference
from ...brian.spike_rate import create_rate_filter
from ..patterns import Bits
from .base import CircuitSpec
from .sources import Source, StimuliSource
from .stepped import SteppedDynamics

_SEQUENCER = """
    holding : integer       # the search is complete, and the next has not started
    search_pending : integer
    stable_steps : integer  # since the last flip of a bit, up to debounce_steps + 1
    next_value : 1          # the size of the current input
    flip_count : 1          # bits that flipped in this step
    difference : 1          # bits in which the current input differs from F1's
"""
# An all-zero input clears F1 and F2, and does not count as a pattern.
_NEXT_PATTERN = """
    committed_count += learns*int(winner > committed_count)
    stable_steps = clip(int(flip_count == 0)*stable_steps + 1, 0, debounce_steps + 1)
    search_pending = int(search_pending > 0 or (resonance > 0 and match < rho))
    onset = done*int(stable_steps > debounce_steps and difference + search_pending > 0)
    search_pending *= 1 - onset
    holding = done*(1 - onset)
    started_count = started_count + onset*int(next_value > 0)
    size += onset*(next_value - size)
    plastic += onset*(learning*int(probe == 0) - plastic)
"""
_F1 = """
    log_pattern = started_count - 1 : integer
    log_plastic = plastic : integer
"""
_SENSOR = """
    bit : 1
    flipped : 1
    is_complement : 1 (constant)
    level_index : integer (constant)
"""
_SENSOR_STEP = """
    is_on = int(level > {on_level} - {hysteresis}*abs(bit - is_complement))
    new_bit = abs(is_on - is_complement)
    flipped = abs(new_bit - bit)
    bit = new_bit
"""


class DrivenDynamics(SteppedDynamics):
    sequencer_model = SteppedDynamics.sequencer_model + _SEQUENCER
    f1_model = SteppedDynamics.f1_model + _F1
    next_pattern_code = _NEXT_PATTERN
    load_input_code = "    I += onset*(next_value - I)"
    holding = "holding"

    def __init__(self, spec: CircuitSpec, pause: bool, source: Source) -> None:
        self._source = source
        super().__init__(spec, pause)
        variables = ["log_pattern", "log_plastic"]
        self._inputs = self.add_event_monitor("inputs", self.f1, "signal", variables)

    def connect_input(self) -> None:
        source, dt = self._source, float(self.spec.clock.dt)
        sensor = self._add_group("sensor", self.input_count, "", model=_SENSOR)
        is_complement, level_index = np.divmod(np.arange(self.input_count), source.width)
        sensor.is_complement, sensor.bit = is_complement, is_complement
        sensor.level_index = level_index
        if isinstance(source, StimuliSource):
            levels, thresholds = source.stimuli.levels, {"on_level": "0", "hysteresis": "0"}
            add_reference(self.sequencer, "probe", source.stimuli.probe, "probe", index="0")
            sensor.add_dependency(source.stimuli)
            self._constants["debounce_steps"] = 0
        else:
            levels, synapses = create_rate_filter(
                *(source.population, source.width, source.rate_hertz, source.tau / dt),
                *(self.spec.clock, f"{self.spec.name}_input"),
            )
            self.parts |= {"input_reader": levels, "input_synapses": synapses}
            thresholds = {"on_level": "2/3", "hysteresis": "1/3"}
            self._constants |= {"debounce_steps": round(source.debounce_time / dt), "probe": 0}
        add_reference(sensor, "level", levels, "level", index="level_index")
        add_reference(sensor, "I", self.f1, "I", index="_idx")
        add_reference(self.f1, "next_value", sensor, "bit", index="_idx")
        self.share_variables(self.sequencer, "holding")
        self.input_runners = [
            self.add_update(sensor, _SENSOR_STEP.format(**thresholds)),
            self.add_sum(sensor, "bit_pre", self.sequencer, "next_value"),
            self.add_sum(sensor, "flipped_pre", self.sequencer, "flip_count"),
            self.add_sum(sensor, "abs(bit_pre - I_pre)", self.sequencer, "difference"),
        ]

    def count_finished_patterns(self) -> int:
        return int(self.sequencer.started_count[:][0]) - 1 + int(self.orienting.done[:][0])

    def find_learnable_rows(self) -> NDArray[np.bool_]:
        is_plastic = np.zeros(self.sequencer.started_count[:][0], bool)
        is_plastic[self._inputs.log_pattern[:]] = self._inputs.log_plastic[:]
        return is_plastic

    def get_patterns(self) -> Bits:
        patterns = np.zeros((self.sequencer.started_count[:][0], self.input_count), np.uint8)
        patterns[self._inputs.log_pattern[:], self._inputs.i[:]] = 1
        return patterns

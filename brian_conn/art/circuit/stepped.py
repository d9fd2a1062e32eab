"""The circuit in discrete steps.

In a pattern's first step F2 is silent, G is on and F1 copies the input. In each further step a
candidate is active, F1 holds what it shares with the input, and the orienting subsystem tests the
match. With `pause`, a step like the first follows each reset.

The drives are the same after every reset, so F2 competes once for each pattern: each node counts
the nodes that beat it, and becomes the candidate after that many resets.
"""

import numpy as np

from ...brian.internals import add_reference
from ..rules import BEATS_UNCOMMITTED, BOTTOM_UP, COST, DRIVE, LEAD, rename_variables
from .base import LOAD_INPUT, NEXT_PATTERN, VIGILANCE_TEST, CircuitDynamics, CircuitSpec

_SEQUENCER = """
    selecting : integer     # F2 selects a candidate in this step
    reset_count : integer   # in this pattern's search so far
"""
_SEQUENCER_STEP = """
    selecting = (1 - done)*(1 - pause*a)
    reset_count = (1 - done)*(reset_count + a)
"""
_F1 = """
    x : 1
    read_out : 1            # accumulates V
"""
_F1_STEP = """
    V = read_out
    read_out = 0
    """
_F2 = f"""
    y : 1                   # 1 for the candidate
    overlap : 1             # |I AND w|, or 0 if the node is uncommitted
    template_size : 1
    cost : 1
    rank : 1                # how many nodes beat this one
    drive = committed*{DRIVE} + (1 - committed)*initial_weight*size : 1
    can_commit = plastic*int(committed_count < N) : integer
    eligible = (int(overlap > 0)*int(can_commit == 0 or {BEATS_UNCOMMITTED})
                + can_commit*int(i == committed_count)) : integer
"""
_F2_STEP = f"""
    template_size += y*learns*(X_size - template_size)
    cost = {COST}
    overlap *= 1 - onset
    rank *= 1 - onset
    y = selecting*eligible*int(rank == reset_count) + {{holding}}*resonance*y
"""
# Leads are integers, so adding 1 for the lower index changes nothing but a tie.
# A bare `i` would overwrite the loop counter of a Cython pathway, which then never ends.
_LEAD = rename_variables(
    LEAD,
    overlap="overlap_pre",
    cost="cost_pre",
    rival_overlap="overlap_post",
    rival_cost="cost_post",
)
_COMPETITION = f"rank_post += int({_LEAD} + int(i_pre < i_post) > 0)"
_ORIENTING_STEP = f"""
    tested = int(winner > 0)
    {VIGILANCE_TEST}
    resonance = tested*passes
    a = tested - resonance
    learns = resonance*plastic
    done = int(resonance > 0 or selecting > tested or size == 0 or {{holding}} > 0)
"""
# Only learned weights are above the initial one. Counting them keeps the competition exact.
_BOTTOM_UP_SIGNAL = "overlap_post += int(w > initial_weight_post)"
_LEARNED_WEIGHT = rename_variables(BOTTOM_UP, L="L_pre", template_size="X_size")
# One pathway updates both weights of a pair: each further one is three modules to compile.
_LEARNING = f"""
    w += learned*(x_post - w)
    bottom_up = (1 - learned)*bottom_up + learned*x_post*{_LEARNED_WEIGHT}
"""
_TOP_DOWN = {"read_out": "read_out_post += w", "learn": _LEARNING}


class SteppedDynamics(CircuitDynamics):
    # What depends on the origin of the input. `DrivenDynamics` overrides these.
    sequencer_model, f1_model = _SEQUENCER, _F1
    next_pattern_code, load_input_code = NEXT_PATTERN, LOAD_INPUT
    holding = "0"  # an expression that is 1 between a search's end and the next pattern

    def __init__(self, spec: CircuitSpec, pause: bool) -> None:
        rules = spec.rules
        costs = {"cost_base": float(rules.cost_base), "cost_per_bit": float(rules.cost_per_bit)}
        super().__init__(spec, {**costs, "pause": int(pause)})
        self.max_step_count = self.row_count * (1 + self.node_count * (1 + pause) + 1)
        f2_events = {"spike": "y > 0", "compete": "onset*eligible > 0"}
        log_event = "spike" if self.holding == "0" else "test"
        f2_events.setdefault(log_event, f"y > 0 and {self.holding} == 0")
        self.add_groups(
            sequencer={"model": self.sequencer_model},
            f1={"model": self.f1_model, "events": {"signal": "onset > 0 and x > 0"}},
            f2={"model": _F2, "events": f2_events},
            gain={"model": "g = int(size > 0 and winner == 0) : integer"},
            orienting={"model": "a : integer", "events": {"spike": "a > 0"}},
        )
        self.add_weights(
            bottom_up={"model": "w : 1", "on_pre": _BOTTOM_UP_SIGNAL, "on_event": "signal"},
            top_down={"model": "w : 1", "on_pre": _TOP_DOWN},
        )
        self.share_variables(self.sequencer, "selecting reset_count")
        self.share_variables(self.gain, "g")
        self.share_variables(self.orienting, "a")
        add_reference(self.f2, "X_size", self.orienting, "overlap", index="0")
        add_reference(self.top_down, "bottom_up", self.bottom_up, "w", index="_idx")
        sizes = np.full(self.node_count, self.input_count)
        sizes[: len(spec.templates)] = spec.templates.sum(axis=1)
        self.f2.template_size = sizes

        lateral = self.add_synapses(
            "lateral", self.f2, self.f2, on_pre=_COMPETITION, on_event="compete"
        )
        activity = "x = int(I + g + V >= 2)" if spec.two_thirds_rule else "x = I"
        self.set_schedule(
            self.add_update(self.sequencer, self.next_pattern_code + _SEQUENCER_STEP),
            self.add_update(self.f2, _F2_STEP.format(holding=self.holding)),
            self.f2.thresholder["spike"],
            self.add_sum(self.f2, "y_pre*(i + 1)", self.gain, "winner"),
            self.top_down.read_out,
            self.add_update(self.f1, f"{self.load_input_code}{_F1_STEP}{activity}"),
            self.add_sum(self.f1, "x_pre", self.orienting, "overlap"),
            self.add_update(self.orienting, _ORIENTING_STEP.format(holding=self.holding)),
            self.orienting.thresholder["spike"],
            self.top_down.learn,
            self.f1.thresholder["signal"],
            self.bottom_up.pre,
            self.f2.thresholder["compete"],
            lateral.pre,
            log_event=log_event,
        )

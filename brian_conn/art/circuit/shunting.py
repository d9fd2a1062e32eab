"""The circuit as shunting differential equations, in which the search emerges in time.

F1 and the learning laws follow Freeman and Skapura. F2's gain, its tie bias, the gates and the
timings are our own.
"""

from typing import Any, ClassVar

from .base import LOAD_INPUT, NEXT_PATTERN, VIGILANCE_TEST, CircuitDynamics, CircuitSpec
from .constants import F1_THRESHOLD, ShuntingConstants

_SEQUENCER = """
    step : integer          # since this pattern's onset
    input_on : integer      # the input is on
"""
_SEQUENCER_STEP = f"""
    {NEXT_PATTERN}
    step = (1 - done)*(step + 1)
    input_on = int(step < on_steps and started_count <= row_count)
"""
_F1 = """
    dx/dt = (-x + (1 - A1*x)*(I + {other_inputs}) - (B1 + C1*x))/tau : 1
    h : 1                   # the unit's output
"""
_F1_STEP = f"""
    {LOAD_INPUT}
    I *= input_on
    h = int(x > {F1_THRESHOLD})
"""
# An ineligible node leaks faster, or its residual activity would decide the next tie.
# Every driven node gets the same boost, since a drive below 1/400 cannot start the feedback.
# `pool` is one step old. With n tied nodes it feeds back at a rate near 20*sqrt(n)/tau, so above
# about six they oscillate and none wins. `damping` makes that term implicit, and vanishes with dt.
_F2 = """
    dy/dt = (-leak*y + (1 - y)*eligible*(feedback + biased) - (1 + y)*(pool - feedback)
             - damping*(y - previous_y))/tau : 1
    damping : 1
    previous_y : 1
    leak = 3 - 2*eligible : 1
    drive : 1               # the bottom-up signal
    driven = int(drive > 1e-3*initial_weight) : integer
    biased = (1 - 1e-6*i)*(drive_gain*drive + 0.05*driven) : 1
    f : 1                   # the node's output
    feedback : 1
    was_reset : integer     # during this pattern
    eligible : integer
    drive_gain : 1 (shared, constant)
"""
# Uncommitted nodes are identical, so only the first competes.
_F2_STEP = """
    f = int(y > 0.5)
    previous_y = y
    feedback = 100*clip(y, 0, inf)**2
    was_reset = (1 - onset)*int(was_reset > 0 or (reset_steps_left > 0 and f > 0))
    available = int(i < committed_count + plastic)
    eligible = input_on*available*int(reset_steps_left == 0 and was_reset == 0)
    damping = 20*eligible*sqrt(clip(contender_count - 6, 0, inf))
"""
_GAIN = """
    g = int(input_on > 0 and size > 0 and winner == 0) : integer
    pool : 1                # F2's feedback, summed
"""
_ORIENTING = """
    da/dt = (-a + (1 - a)*rho*size*input_on*int(winner > 0) - (1 + a)*overlap)/tau_a : 1
    reset_steps_left : integer  # in the current reset wave
    active_steps : integer      # since the candidate became active
    decision : integer          # the candidate is reset, or begins to resonate, in this step
    contender_count : 1         # eligible nodes that have a drive
    pattern = started_count - 1 : integer
"""
_ORIENTING_STEP = f"""
    {VIGILANCE_TEST}
    tested = int(winner > 0 and reset_steps_left == 0)*input_on
    reset_starts = tested*int(a > 1e-9)
    reset_steps_left += reset_starts*wave_steps - int(reset_steps_left > 0)
    active_steps = tested*(1 - reset_starts)*(active_steps + 1)
    resonant = int(active_steps >= gate_steps)*passes
    decision = reset_starts + resonant*(1 - resonance)
    resonance = resonant
    learns = resonance*plastic
    done = int(step >= on_steps + off_steps - 1 or started_count > row_count)
"""
# A search is also complete when F1 holds the input and no node is left to try.
_TIMEOUT = (
    "step == on_steps - 1 and input_on > 0 and size > 0 and resonance == 0 and not "
    "(reset_steps_left == 0 and winner == 0 and overlap == size and contender_count == 0)"
)
_WEIGHT = "dw/dt = (growth - decay*w)/tau_z : 1 (clock-driven)"
_BOTTOM_UP = f"""
    {_WEIGHT}
    growth = learned*f_post*L_post*h_pre : 1
    decay = learned*f_post*(L_post*h_pre + X_size - h_pre) : 1
    drive_post = h_pre*w : 1 (summed)
"""
_TOP_DOWN = f"""
    {_WEIGHT}
    growth = learned*f_pre*h_post : 1
    decay = learned*f_pre : 1
    V_post = f_pre*w : 1 (summed)
"""
_MAX_DRIVE = 5


def _generate_weight_update(*_: Any, **__: Any) -> str:
    """Return the weights' exponential Euler step. Brian2's gives NaN while `decay` is 0."""
    return "w += dt/tau_z*(growth - decay*w)*exprel(-dt/tau_z*decay)"


class ShuntingDynamics(CircuitDynamics):
    writable_variables: ClassVar[dict[str, tuple[str, ...]]] = {
        "f1": ("x",),
        "f2": ("y",),
        "orienting": ("a", "rho", "learning"),
    }

    def __init__(self, spec: CircuitSpec, constants: ShuntingConstants) -> None:
        steps = constants.count_steps(spec.clock.dt)
        super().__init__(spec, vars(constants) | steps)
        self.max_step_count = self.row_count * (steps["on_steps"] + steps["off_steps"])
        self.template_threshold = constants.template_threshold
        # Without the 2/3 rule, F2 neither shuts the gain off nor filters the input.
        other_inputs = "D1*V + B1*g" if spec.two_thirds_rule else "B1*input_on"
        method = {"method": "exponential_euler"}
        self.add_groups(
            sequencer={"model": _SEQUENCER},
            f1={"model": _F1.format(other_inputs=other_inputs), **method},
            f2={"model": _F2, "events": {"spike": "decision*f > 0"}, **method},
            gain={"model": _GAIN},
            orienting={
                "model": _ORIENTING,
                "events": {"spike": "reset_steps_left == wave_steps", "timeout": _TIMEOUT},
                **method,
            },
        )
        self.add_weights(
            bottom_up={"model": _BOTTOM_UP, "method": _generate_weight_update},
            top_down={"model": _TOP_DOWN, "method": _generate_weight_update},
        )
        self.share_variables(self.sequencer, "step input_on")
        self.share_variables(self.gain, "g pool")
        self.share_variables(self.orienting, "reset_steps_left decision contender_count")
        # Drives come close to L, and very strong ones would keep several nodes active.
        self.f2.drive_gain = min(1, _MAX_DRIVE / spec.rules.L)
        self.f1.x = constants.resting_activity

        self.set_schedule(
            self.add_update(self.sequencer, _SEQUENCER_STEP),
            self.add_update(self.f1, _F1_STEP),
            self.add_update(self.f2, _F2_STEP),
            self.bottom_up.summed_updaters["drive_post"],
            self.top_down.summed_updaters["V_post"],
            self.add_sum(self.f2, "f_pre*(i + 1)", self.gain, "winner"),
            self.add_sum(self.f2, "feedback_pre", self.gain, "pool"),
            self.add_sum(self.f2, "eligible_pre*driven_pre", self.orienting, "contender_count"),
            self.add_sum(self.f1, "h_pre", self.orienting, "overlap"),
            self.orienting.thresholder["timeout"],
            self.add_update(self.orienting, _ORIENTING_STEP),
            self.f2.thresholder["spike"],
            self.orienting.thresholder["spike"],
            self.f1.state_updater,
            self.f2.state_updater,
            self.orienting.state_updater,
            self.bottom_up.state_updater,
            self.top_down.state_updater,
        )
        self._timeouts = self.add_event_monitor("timeouts", self.orienting, "timeout", ["pattern"])

    def get_unfinished_rows(self) -> list[int]:
        return [int(pattern) for pattern in self._timeouts.pattern[:]]

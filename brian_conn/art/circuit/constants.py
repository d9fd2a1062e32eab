"""The constants of the shunting circuit, and the inequalities that they must satisfy."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import brian2
from brian2 import ms

from ...errors import InputError
from ...limits import MAX_ART_PRESENTATION_STEPS, require_at_most
from ...validation import validate_number

F1_THRESHOLD = 0.01
_CANDIDATES_IN_DEFAULT_PRESENTATION = 15
_WAVES_PER_CANDIDATE = 1.5  # the reset wave, and the rise of the next candidate


def validate_time(value: Any, name: str) -> float:
    """Validate a positive Brian2 time, and return it in seconds."""
    if not (isinstance(value, brian2.Quantity) and value.shape == () and value.dim == ms.dim):
        raise InputError(f"{name} must be a time with a unit, such as 10*ms, but got {value!r}.")
    if validate_number(float(value), name) <= 0:
        raise InputError(f"{name} must be positive, but got {value}.")
    return float(value)


@dataclass(frozen=True)
class ShuntingConstants:
    A1: float = 1.0
    B1: float = 1.5
    C1: float = 5.0
    D1: float = 0.9
    tau: Any = field(default_factory=lambda: 1 * ms)
    tau_a: Any = field(default_factory=lambda: 2 * ms)
    tau_z: Any = field(default_factory=lambda: 10 * ms)
    presentation: Any = field(default_factory=lambda: 300 * ms)
    gap: Any = field(default_factory=lambda: 30 * ms)

    def __post_init__(self) -> None:
        for name in ("A1", "B1", "C1", "D1"):
            if validate_number(getattr(self, name), name) < 0:
                raise InputError(f"{name} must not be negative, but got {getattr(self, name)}.")
        for name in ("tau", "tau_a", "tau_z", "presentation", "gap"):
            validate_time(getattr(self, name), name)
        if not max(1, self.D1) < self.B1 < 1 + self.D1:
            raise InputError(
                f"The 2/3 rule needs max(1, D1) < B1 < 1 + D1, but B1 is {self.B1} and D1 is "
                f"{self.D1}."
            )
        if (activity := self._compute_steady_state(1 + self.D1)) <= F1_THRESHOLD:
            raise InputError(
                "An F1 unit with both the input and the top-down signal settles at "
                f"{activity:.3g}, which is not above its threshold of "
                f"{F1_THRESHOLD}. Lower A1, B1 or C1, or raise D1."
            )
        if self.tau_z < self.tau:
            raise InputError(f"tau_z must be at least tau = {self.tau}, but got {self.tau_z}.")
        if self.gap < self._reset_duration * (1 - 1e-9):
            raise InputError(
                f"gap must be at least {self._reset_duration}, so that F1 and F2 return to "
                f"rest between patterns, but got {self.gap}."
            )

    @property
    def resting_activity(self) -> float:
        return self._compute_steady_state(0)

    @property
    def template_threshold(self) -> float:
        """The top-down weight above which an F1 unit with input stays active."""
        excitation = (self.B1 + F1_THRESHOLD * (1 + self.C1)) / (1 - F1_THRESHOLD * self.A1)
        return (excitation - 1) / self.D1

    def extend_presentation(self, candidate_count: int) -> Self:
        """Return a copy whose default presentation leaves time to reset `candidate_count` nodes."""
        extra_count = max(0, candidate_count - _CANDIDATES_IN_DEFAULT_PRESENTATION)
        extra_time = extra_count * _WAVES_PER_CANDIDATE * self._reset_duration
        return replace(self, presentation=self.presentation + extra_time)

    def count_steps(self, dt: Any) -> dict[str, int]:
        """Return the presentation, the gap, the reset wave and the learning gate in time steps."""
        max_dt = min(self.tau, self.tau_a) / 10
        if dt > max_dt * (1 + 1e-9):
            raise InputError(
                f"dt must be at most {max_dt}, a tenth of tau and of tau_a, but got {dt}. With "
                "a larger step F2 selects the wrong node."
            )
        step_count = float((self.presentation + self.gap) / dt)
        require_at_most(MAX_ART_PRESENTATION_STEPS, step_count, "steps in presentation + gap")
        times = {
            "on_steps": self.presentation,
            "off_steps": self.gap,
            "wave_steps": self._reset_duration,
            "gate_steps": self._reset_duration / 2,
        }
        return {name: max(1, round(float(time / dt))) for name, time in times.items()}

    @property
    def _reset_duration(self) -> Any:
        return max(10 * self.tau, 5 * self.tau_a)

    def _compute_steady_state(self, excitation: float) -> float:
        return (excitation - self.B1) / (1 + self.A1 * excitation + self.C1)

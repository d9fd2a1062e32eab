"""Runs a circuit in a private Brian2 network, isolated from the user's device and seed."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import brian2
import numpy as np

from ...brian.internals import (
    Container,
    freeze_gc,
    may_use_cython,
    override_default_target,
    use_private_runtime,
)
from ...brian.merged_code import MergedCodeObject, MergingNetwork
from ...errors import CompilerError
from ..base import ProgressCallback

_runtime_lock = threading.Lock()  # Brian2's device and random state belong to the whole process


@contextmanager
def use_isolated_runtime(seed: int | None) -> Iterator[None]:
    with _runtime_lock, use_private_runtime(seed), freeze_gc(), np.errstate(all="ignore"):
        yield


def run_privately[CircuitT: Container](
    build: Callable[[], CircuitT],
    description: str,
    report_progress: ProgressCallback,
    seed: int | None = None,
) -> CircuitT:
    """Build a circuit and run it to its end, in this process whatever device the user has set."""

    def forward_report(elapsed: Any, fraction: float, start: Any, duration: Any) -> None:
        report_progress(fraction)

    def run_circuit() -> CircuitT:
        circuit = build()
        network = MergingNetwork(circuit)
        network.run(circuit.duration, forward_report, 0.2 * brian2.second, namespace={})
        if network.t < circuit.duration - circuit.clock.dt / 2:
            raise KeyboardInterrupt  # Brian2 turns Ctrl-C into an early return
        return circuit

    if may_use_cython():
        try:
            with use_isolated_runtime(seed), override_default_target(MergedCodeObject):
                return run_circuit()
        except CompilerError as error:
            if brian2.prefs.codegen.target != "auto":
                raise CompilerError(f"Cannot compile {description}: {error}") from error
    with use_isolated_runtime(seed):  # for "auto", Brian2 reports the failure and uses NumPy
        return run_circuit()

"""Reduces the per-step cost of `Stimuli`.

On the runtime device, every object costs a call in every step, and a code object about twenty
times as much. That would add a tenth to the run time of a small network.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..brian.internals import get_live_array, is_standalone

# The step counter saturates at this value.
_MAX_STEP = np.iinfo(np.int32).max - 1


class SparseUpdateScheduler:
    """Runs the code that reads a signal table only around the steps at which the table changes.

    The code must depend only on its row and the time. In between, only the first unit's counter
    advances, so all state stays in Brian2's variables, where `store` and `restore` find it.
    """

    def __init__(self, reader: Any, runner: Any, change_steps: Iterable[int]) -> None:
        self._reader, self._runner, self._run_code = reader, runner, runner.run
        # The row index advances at the end of the step before a change.
        self._update_steps = {_MAX_STEP, *(step - k for step in change_steps for k in (0, 1))}

    def before_run(self) -> None:
        if is_standalone():
            return
        steps = get_live_array(self._reader, "bc_step")
        counter, run_code, update_steps = memoryview(steps), self._run_code, self._update_steps
        update_steps.add(counter[0])  # the clock may have advanced since the last run

        def run_step() -> None:
            step = counter[0]
            if step in update_steps:
                steps[:] = step
                run_code()
            else:
                counter[0] = step + 1

        self._runner.run = run_step

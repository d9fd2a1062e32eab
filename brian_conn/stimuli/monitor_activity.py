"""When each `SpikeMonitor` was active. Its data cannot distinguish inactivity from no spikes."""

from typing import Any

import brian2
import numpy as np

from ..brian.internals import find_network, get_clock_time, get_instances


class MonitorActivityLog:
    """The active monitors in each run of an object. A run lasts until the next one starts."""

    def __init__(self) -> None:
        #: Maps each run's start time to its monitors' names by id.
        self._runs: dict[float, dict[Any, str]] = {}

    def before_run(self, owner: Any) -> None:
        monitors = get_instances(brian2.SpikeMonitor)
        self._runs[get_clock_time(owner.clock)] = {m.id: m.name for m in monitors if m.active}

    def after_run(self, owner: Any) -> None:
        """Drop the monitors of other networks. The network of `owner` is unknown before the run."""
        if self._runs and (network := find_network(owner)) is not None:
            start, member_ids = max(self._runs), {member.id for member in network.sorted_objects}
            self._runs[start] = {
                k: name for k, name in self._runs[start].items() if k in member_ids
            }

    def find_inactive_intervals(self, monitor: Any) -> np.ndarray:
        """Return (interval, 2): the start and the stop, in seconds on Brian2's clock."""
        intervals = np.column_stack([[*self._runs], [*self._runs, np.inf][1:]])
        return intervals[[monitor.id not in active for active in self._runs.values()]]

    def get_state(self) -> dict[float, set[str]]:
        """Identify monitors by name, as Brian2's `restore` does: ids differ between processes."""
        return {start: set(monitors.values()) for start, monitors in self._runs.items()}

    def set_state(self, state: dict[float, set[str]]) -> None:
        monitors = get_instances(brian2.SpikeMonitor)
        self._runs = {
            start: {m.id: m.name for m in monitors if m.name in names}
            for start, names in state.items()
        }

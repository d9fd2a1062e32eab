"""A sweep of a million points: its memory, and whether its time is linear."""

import json
import subprocess
import sys

from ..harness import Row, format_seconds

# Runs in a separate process, so that the peak memory is the sweep's.
SWEEP_SCRIPT = """
import json, resource, sys, time
import numpy as np
import brian_conn as bc

def time_sweep(n):
    grid = {"theta": np.geomspace(0.01, 1, n), "alpha": np.linspace(0.1, 0.5, 1000)}
    start = time.perf_counter()
    result = bc.simulate("rescorla_wagner", "blocking", sweep=grid, keep="Test")
    result.data
    return result, time.perf_counter() - start

def get_peak_memory():
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit

time_sweep(1)
tenth = min(time_sweep(100)[1] for _ in range(3))
result, whole = time_sweep(1000)
bare, start = get_peak_memory(), time.perf_counter()
assert len(result.trials) == 4_000_000
print(json.dumps([tenth, whole, bare, time.perf_counter() - start, get_peak_memory()]))
"""


def run_suite():
    process = subprocess.run([sys.executable, "-c", SWEEP_SCRIPT], capture_output=True, check=True)
    tenth, whole, bare, table_time, with_table = json.loads(process.stdout)
    case = "Sweep of 1,000,000 points, keeping the test"
    yield Row(case, f"peak memory; {format_seconds(whole)}", bare / 1e9, "GB")
    yield Row(case, f"with .trials; {format_seconds(table_time)} more", with_table / 1e9, "GB")
    detail = f"time for a point, over that among 100,000 ({format_seconds(tenth)})"
    yield Row(case, detail, whole / tenth / 10)

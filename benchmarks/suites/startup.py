"""New processes: first results from an empty cache, and `brian-conn run`."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from ..harness import Row, format_seconds

PLAIN_SCRIPT = Path(__file__).parents[1] / "peers" / "plain_network.py"
FIRST_RESULTS = {
    "network engine": 'simulate("rescorla_wagner", "blocking", engine="network")',
    "spiking twin": 'simulate_spiking("rescorla_wagner", "blocking", seed=0)',
}
REPEAT_COUNT = 5


def _time_process(*arguments, **environment):
    start = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    environment["PYTHONDONTWRITEBYTECODE"] = ""  # an installed package has its bytecode
    subprocess.run(command, env=os.environ | environment, check=True, capture_output=True)
    return time.perf_counter() - start


def _time_with_empty_cache(*arguments):
    with tempfile.TemporaryDirectory() as cache:
        return _time_process(*arguments, CYTHON_CACHE_DIR=cache)


def _make_row(case, ours, peer_name, peer):
    detail = f"ours {format_seconds(ours)}, {peer_name} {format_seconds(peer)}"
    return Row(case, detail, ours / peer, "times as long")


def _measure_command():
    imports = "-c", "import brian2, pandas, matplotlib.pyplot"
    with tempfile.TemporaryDirectory() as directory:
        command = "-m", "brian_conn", "run", "blocking", "--out", directory
        times = [(_time_process(*command), _time_process(*imports)) for _ in range(REPEAT_COUNT)]
    ours, peer = map(min, zip(*times, strict=True))
    return _make_row("`brian-conn run blocking`", ours, "importing brian2, pandas and pyplot", peer)


def run_suite():
    yield _measure_command()
    plain = _time_with_empty_cache(PLAIN_SCRIPT)
    for name, call in FIRST_RESULTS.items():
        ours = _time_with_empty_cache("-c", f"import brian_conn; brian_conn.{call}.trials")
        yield _make_row(f"First result of the {name}, empty cache", ours, "plain Brian2", plain)

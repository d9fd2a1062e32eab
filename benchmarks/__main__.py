"""Run the named suites, or all: each is a module in benchmarks/suites with a `run_suite()`."""

import argparse
import multiprocessing
import os
import pkgutil
import platform
from pathlib import Path

from .harness import print_suite

SUITES = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent / "suites")])]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of: {', '.join(SUITES)}")
    selected = parser.parse_args().suites or SUITES
    if set(selected) - set(SUITES):
        parser.error(f"choose from: {', '.join(SUITES)}")
    print(
        f"{platform.machine()}, {os.process_cpu_count()} cores, Python {platform.python_version()}",
        flush=True,
    )
    for suite in selected:
        # Separate processes keep one suite's imports out of the next one's time and memory.
        process = multiprocessing.get_context("spawn").Process(target=print_suite, args=(suite,))
        process.start()
        process.join()
        if process.exitcode:
            raise SystemExit(f"The suite {suite} failed.")


if __name__ == "__main__":
    main()

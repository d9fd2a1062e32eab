"""Timing and reporting, shared by every suite."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module


@dataclass(frozen=True)
class Row:
    """One measurement, printed as a row of a Markdown table."""

    case: str
    detail: str
    figure: float
    unit: str = "x"

    def __str__(self) -> str:
        return f"| {self.case} | {self.detail} | {self.figure:.3g} {self.unit} |"


def time_call(call: Callable[[], object], budget: float = 1.5, warm_up: bool = True) -> float:
    """Return the shortest time of the calls that fit in `budget` seconds, after a warm-up."""
    if warm_up:
        call()
    times: list[float] = []
    while not times or (sum(times) < budget and len(times) < 1000):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def format_seconds(value: float) -> str:
    return f"{value:.3g} s" if value >= 1 else f"{value * 1e3:.3g} ms"


def compare_times(case: str, ours: float, peers: dict[str, float]) -> Row:
    """Return the ratio of the fastest time in `peers` to `ours`."""
    detail = ", ".join(f"{name} {format_seconds(t)}" for name, t in {"ours": ours, **peers}.items())
    return Row(case, detail, min(peers.values()) / ours)


def print_suite(name: str) -> None:
    print(f"\n## {name}\n\n| Case | Measured | Figure |\n|---|---|---|")
    for row in import_module(f"benchmarks.suites.{name}").run_suite():
        print(row, flush=True)

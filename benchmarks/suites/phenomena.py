"""Every bundled model on every bundled phenomenon."""

from collections.abc import Iterator
from time import perf_counter

import brian_conn as bc
from benchmarks.harness import Row

SAMPLES = 200
SLOWEST_MODEL = "td_csc"


def run_suite() -> Iterator[Row]:
    models = bc.score_phenomena(phenomena="acquisition").models  # compiles the kernels
    detail = f"{len(models)} models by 30 phenomena, kernels cached"
    yield Row("Table of phenomena", detail, measure_scoring_time(list(models), None), "s")
    times = {name: measure_scoring_time([name], SAMPLES) for name in models}
    title = f"Table of phenomena, {SAMPLES} samples"
    yield Row(title, detail, sum(times.values()), "s")
    yield Row(title, f"of which {SLOWEST_MODEL}", times[SLOWEST_MODEL], "s")


def measure_scoring_time(models: list[str], samples: int | None) -> float:
    start = perf_counter()
    bc.score_phenomena(models, samples=samples)
    return perf_counter() - start

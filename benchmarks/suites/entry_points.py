"""Every entry point, on a small input, a large one, and ten times the large one."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import matplotlib
import numpy as np

import brian_conn as bc

from ..harness import Row, format_seconds, time_call

RULE = "rescorla_wagner"
#: Trials of each of two groups, and subjects in each.
SIZES = [(12, 1), (1200, 20), (1200, 200)]


def _make_protocol(trial_count):
    third = trial_count // 6
    mixed = f"!{third}(tone)+/{third}(light)-"
    compound, test = f"{2 * third}(tone)(click)+", f"{third}#(click)/{third}#(tone)"
    groups = {"Paired": [mixed, compound, test], "Control": [f"{2 * third}+", compound, test]}
    return bc.Protocol(groups, us_duration=4, iti=(30, 90), context="box", seed=0)


def _save_plot(plot, path):
    from matplotlib import pyplot

    plot()
    pyplot.savefig(path)
    pyplot.close("all")


def _run_command(*arguments):
    command = [sys.executable, "-m", "brian_conn", *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True)


def _make_conditioning_calls(trial_count, subjects, directory):
    protocol = _make_protocol(trial_count)
    run = partial(bc.simulate, RULE, protocol, subjects=subjects)
    result, result_path, figure_path = run(), directory / "result.nc", directory / "figure.png"
    other, design = (
        bc.simulate("pearce_hall", protocol, subjects=subjects),
        directory / "design.csv",
    )
    rows = [
        [name, *(p.trials for p in phases.values())] for name, phases in protocol.groups.items()
    ]
    design.write_text("\n".join(map(",".join, [["group", "One", "Two", "Test"], *rows])))
    return {
        "`simulate`": run,
        "`.trials`, from the dataset": lambda: bc.Result(result.data).trials,
        "`.plot()`, saved": partial(_save_plot, result.plot, figure_path),
        "`.save`": partial(result.save, result_path),
        "`load_result`": partial(bc.load_result, result_path),
        "`compare`": lambda: bc.compare({"one": result, "other": other}).table,
        "`brian-conn run`": partial(
            _run_command, "run", design, "--subjects", subjects, "--out", directory / "run"
        ),
    }


def _make_art_calls(pattern_count, directory):
    generator = np.random.default_rng(0)
    prototypes = generator.random((30, 200)) < 0.3
    patterns = prototypes[generator.integers(30, size=pattern_count)]
    patterns &= generator.random(patterns.shape) > 0.002
    file = directory / "patterns.csv"
    np.savetxt(file, patterns, fmt="%d", delimiter=",")
    return {
        "`ART1.fit`": partial(bc.ART1(rho=0.5).fit, patterns),
        "`brian-conn art`": partial(
            _run_command, "art", file, "--rho", 0.5, "--out", directory / "art"
        ),
    }


def _make_network_calls(trial_count, subjects, directory):
    run = partial(
        bc.simulate, RULE, _make_protocol(trial_count), subjects=subjects, engine="network"
    )
    return {'`simulate(engine="network")`, Cython': run}


def _measure_scaling(sizes, unit, make_calls):
    times = {}
    for size in sizes:
        with tempfile.TemporaryDirectory() as directory:
            for name, call in make_calls(*size, Path(directory)).items():
                times.setdefault(name, []).append(
                    time_call(call, budget=0.2, warm_up=size == sizes[0])
                )
    size_labels = " / ".join(f"{np.prod(size):,}" for size in sizes)
    for name, (*_, large, larger) in times.items():
        detail = " / ".join(map(format_seconds, times[name]))
        yield Row(f"{name}; {size_labels} {unit}", detail, larger / large, "x for the last tenfold")


def run_suite():
    matplotlib.use("agg")
    for name, code in {"Python itself": "", "`import brian_conn`": "import brian_conn"}.items():
        start = partial(subprocess.run, [sys.executable, "-c", code], check=True)
        yield Row(name, "a new process", time_call(start, budget=0.3) * 1e3, "ms")
    yield from _measure_scaling(SIZES, "trials a group", _make_conditioning_calls)
    yield from _measure_scaling(
        [(12, 1), (12, 20), (12, 200)], "trials a group", _make_network_calls
    )
    yield from _measure_scaling([(100,), (20_000,), (200_000,)], "patterns", _make_art_calls)

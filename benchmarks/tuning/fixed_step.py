"""An approximate solver for searches: a dozen steps a trial, in single precision, with AVX.

It reads the model file, but supports only what `composite` uses. No reported score comes from it.
"""

import ctypes
import itertools
import re
import subprocess
import tempfile
from pathlib import Path

import jinja2
import numpy as np
import pandas as pd
import sympy

import brian_conn as bc
from brian_conn.model.expressions import substitute_names
from brian_conn.model.system import Formula, System
from brian_conn.protocol.timing import TrialTemplate

from .experiments import Design

LANE_COUNT, MAX_CUE_COUNT = 8, 5
FIRST_STEP, STEP_GROWTH, MAX_STEP = 4, 2, 120
LOOPS = {"shared": "", "element": "ELEMENTS", "pair": "PAIRS"}
SHAPES = {"shared": "", "element": "[N]", "pair": "[N][N]"}
INDICES = {"shared": "", "element": "[i]", "pair": "[i][j]"}


class FixedStepSolver:
    """Returns the mean responses of a design, with the axes (trial, parameter set), by group."""

    def __init__(self, model: bc.Model) -> None:
        self._names = list(model.parameters)
        self._steps: dict[Design, dict[str, np.ndarray]] = {}
        flags = "-O3 -march=native -ffast-math -fsingle-precision-constant -shared -fPIC -xc++"
        with tempfile.TemporaryDirectory() as directory:
            path = f"{directory}/kernel.so"
            source = render_kernel(model.system, self._names)
            subprocess.run(
                ["g++", "-std=c++20", *flags.split(), "-", "-o", path],
                input=source.encode(),
                check=True,
            )
            self._run_blocks = ctypes.CDLL(path).run_blocks

    def __call__(self, design: Design, points: pd.DataFrame) -> dict[str, np.ndarray]:
        if design not in self._steps:
            self._steps[design] = {g: build_steps(trials) for g, trials in design.trials.items()}
        values = np.pad(points.to_numpy("f4"), [(0, -len(points) % LANE_COUNT), (0, 0)], "edge")
        blocks = values.reshape(-1, LANE_COUNT, len(self._names)).transpose(0, 2, 1).copy()
        responses = {}
        for group, steps in self._steps[design].items():
            trial_count = len(design.trials[group])
            output = np.zeros((len(blocks), trial_count, LANE_COUNT), "f4")
            self._run_blocks(
                *(steps.shape[1] - 5, len(steps), steps.ctypes),
                *(len(blocks), blocks.ctypes, trial_count, output.ctypes),
            )
            responses[group] = output.transpose(1, 0, 2).reshape(trial_count, -1)[:, : len(points)]
        return responses


def build_steps(trials: list[TrialTemplate]) -> np.ndarray:
    """Return a row for each step: length, z, learning, weight in the window, trial index, cs."""
    names = {pulse.name for trial in trials for pulse in trial.pulses}
    cues = sorted((names | {trial.context for trial in trials}) - {"US", ""})
    if not 1 <= len(cues) <= MAX_CUE_COUNT:
        raise ValueError(f"Expected 1 to {MAX_CUE_COUNT} cues in a group, but found {cues}.")
    rows = []
    for index, trial in enumerate(trials):
        edges = {0, trial.length + trial.iti[0], *trial.window}
        edges |= {edge for pulse in trial.pulses for edge in (pulse.start, pulse.stop)}
        for start, stop in itertools.pairwise(sorted(edges)):
            levels = {p.name: p.intensity for p in trial.pulses if p.start <= start < p.stop}
            if "US" in levels:
                lengths = [(stop - start) / 2] * 2
            else:  # little changes before a trial's first stimulus
                lengths = split_interval(stop - start, FIRST_STEP if levels or start else MAX_STEP)
            levels[trial.context] = 1
            weight = (trial.window[0] <= start < trial.window[1]) / np.ptp(trial.window)
            inputs = [levels.get(cue, 0) for cue in cues]
            z = levels.get("US", 0)
            rows += [[h, z, not trial.probe, h * weight, index, *inputs] for h in lengths]
    return np.array(rows, "f4")


def split_interval(length: float, step: float) -> list[float]:
    """Return steps that grow geometrically from `step`, and add up to `length`."""
    if length < 2 * step:
        return [length]
    return [step, *split_interval(length - step, min(STEP_GROWTH * step, MAX_STEP))]


def render_kernel(system: System, parameter_names: list[str]) -> str:
    declarations = [f"const V {n} = parameters[{k}];" for k, n in enumerate(parameter_names)]
    half_step, full_step = [render_expressions(system, "")], [render_expressions(system, "half_")]
    for state in system.get_variables("state"):
        name, loop, index = state.name, LOOPS[state.level], INDICES[state.level]
        declarations += [f"V {name}{SHAPES[state.level]} = {{}}, half_{name}{SHAPES[state.level]};"]
        if name in system.initial:
            declarations += [
                f"{loop} {name}{index} = {render_formula(system, system.initial[name])};"
            ]
        value, half = f"{name}{index}", f"half_{name}{index}"
        slope, half_slope = (render_formula(system, state.formula, p) for p in ("", "half_"))
        if name in system.learned:
            half_step += [f"{loop} {half} = {value} + learning*h/2*({slope});"]
            full_step += [f"{loop} {value} += learning*h*({half_slope});"]
        else:  # a trace, which is linear in itself
            code = substitute_names(state.formula.code, lambda key: f"_{key}")
            rate = str(-sympy.sympify(code).diff(f"_{name}"))
            rate = substitute_names(rate, lambda key: key[1:])
            rate = render_formula(system, Formula(rate, state.section, state.formula.reads))
            half_step += [f"{loop} {half} = {value} + h/2*damp(h/2*({rate}))*({slope});"]
            change = f"{half_slope} + ({rate})*({half} - {value})"
            full_step += [f"{loop} {value} += h*damp(h*({rate}))*({change});"]
    onset = [
        f"{name} = V{{}} + {render_formula(system, system.variables[update].formula)};"
        for name, update in system.updates.get("on_onset", {}).items()
    ]
    return jinja2.Template(Path(__file__).with_name("kernel.cpp.jinja").read_text()).render(
        declarations="\n".join(declarations),
        onset="\n".join(onset),
        half_step="\n".join(half_step),
        full_step="\n".join(full_step),
        parameter_count=len(parameter_names),
        max_cue_count=MAX_CUE_COUNT,
    )


def render_expressions(system: System, state_prefix: str) -> str:
    lines = []
    for variable in system.get_variables("expression", "sum"):
        index = INDICES[variable.level]
        loop = "PAIRS" if variable.formula.section == "lateral" else LOOPS[variable.level]
        if variable.kind == "sum" and variable.level == "shared":
            loop = "ELEMENTS"
        elif variable.formula.section == "lateral" and variable.sum_scope == "post":
            index = "[j]"
        term = render_formula(system, variable.formula, state_prefix)
        lines += [f"V {variable.name}{SHAPES[variable.level]} = {{}};"]
        lines += [f"{loop} {variable.name}{index} += V{{}} + ({term});"]
    return "\n".join(lines)


def render_formula(system: System, formula: Formula, state_prefix: str = "") -> str:
    def render_name(key: str) -> str:
        if key not in formula.reads:
            return key
        name, mode = formula.reads[key]
        variable = system.variables[name]
        if variable.kind == "parameter":
            return name
        index = "[j]" if mode == "post" and variable.level == "element" else INDICES[variable.level]
        return f"{state_prefix if variable.kind == 'state' else ''}{name}{index}"

    code = re.sub(r"(\w+) ?\*\* ?2\b", r"square(\1)", formula.code)
    return substitute_names(code, render_name).replace("int(", "float(")

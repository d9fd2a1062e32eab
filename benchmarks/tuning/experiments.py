"""The designs of the published experiments and of the phenomena, and a model's scores on them."""

import itertools
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

import brian_conn as bc
from brian_conn.analysis.claims import Phenomenon, Probe, load_bundled_phenomena
from brian_conn.batch.plan import build_plan

#: In time units: a step of the data file, and the ITI after a trial of 8 steps.
STEP, ITI = 7.5, 270
DEFAULT_WINDOW = (4, 7)
TIMING = {"cs_duration": 30, "us_duration": 5, "iti": 300}


class Design:
    """A protocol, with the trials of each group in order."""

    def __init__(self, protocol: bc.Protocol) -> None:
        self.protocol = protocol
        schedule = build_plan("hebb", protocol, seed=0, record=False).batch.schedule
        self.trials = {
            group: [schedule.templates[0][k] for k in indices[0] if k >= 0]
            for group, indices in zip(schedule.groups, schedule.template_indices, strict=True)
        }


#: Returns the mean responses, with the axes (trial, parameter set), by group.
Solver = Callable[[Design, pd.DataFrame], dict[str, np.ndarray]]


@dataclass(frozen=True)
class Experiment:
    design: Design
    #: For each published point: its group, and the indices of the trials that it averages.
    points: list[tuple[str, np.ndarray]]
    #: The published values, with the sign that rises with the response.
    observed: np.ndarray

    def compute_correlation(
        self, solve: Solver, points: pd.DataFrame, noise_sd: np.ndarray | float = 1e-9
    ) -> np.ndarray:
        """Pearson's r, attenuated as by independent noise of `noise_sd` in the predictions."""
        responses = solve(self.design, points)
        predicted = np.array([responses[group][trials].mean(0) for group, trials in self.points])
        standardized = (self.observed - self.observed.mean()) / self.observed.std()
        covariance = standardized @ predicted / len(predicted)
        return covariance / np.sqrt(predicted.var(0) + noise_sd**2)


@dataclass(frozen=True)
class Claim:
    design: Design
    phenomenon: Phenomenon

    def compute_difference(self, solve: Solver, points: pd.DataFrame) -> np.ndarray:
        """The claimed difference. `composite` has no unlearned response to subtract."""
        responses = solve(self.design, points)

        def compute_mean(probe: Probe) -> np.ndarray:
            mask = [(t.phase, t.label) == probe[1:] for t in self.design.trials[probe.group]]
            return responses[probe.group][mask].mean(0)

        more = np.min([compute_mean(probe) for probe in self.phenomenon.more], axis=0)
        return more - np.max([compute_mean(probe) for probe in self.phenomenon.less], axis=0)


def load_experiments(path: Path) -> dict[str, Experiment]:
    return {name: build_experiment(entry) for name, entry in json.loads(path.read_text()).items()}


def build_experiment(entry: dict) -> Experiment:
    windows = {(p["group"], n): p["window"] for p in entry["points"] for n in p["trials"]}
    groups = {}
    for group, order in entry["groups"].items():
        trials = []
        for number, type_index in enumerate(order, 1):
            trial_type = entry["trial_types"][type_index]
            stimuli = [
                bc.Stimulus(name, STEP * start, STEP * stop, intensity=level)
                for name, start, stop, level in trial_type["stimuli"]
            ]
            start, stop = windows.get((group, number), DEFAULT_WINDOW)
            iti = ITI if stimuli else ITI + STEP * trial_type["steps"]
            trial = bc.Trial(stimuli, window=(STEP * start, STEP * stop), iti=iti)
            trials.append((trial_type["context"], trial))
        groups[group] = [
            bc.Phase([trial for _, trial in pairs], context=context)
            for context, pairs in itertools.groupby(trials, key=lambda pair: pair[0])
        ]
    points = [(p["group"], np.array(p["trials"]) - 1) for p in entry["points"]]
    sign = -1 if entry["falls_with_response"] else 1
    observed = sign * np.array([p["value"] for p in entry["points"]])
    return Experiment(Design(bc.Protocol(groups)), points, observed)


def load_claims(context: str = "") -> dict[str, Claim]:
    """The bundled phenomena; or, in `context` and with no configural cue, those that have none."""
    claims = {}
    for phenomenon in load_bundled_phenomena():
        protocol = phenomenon.protocol.replace(**TIMING)
        design = Design(protocol)
        if not context:
            claims[phenomenon.name] = Claim(design, phenomenon)
        elif not any(trial.context for trials in design.trials.values() for trial in trials):
            design = Design(protocol.replace(context=context, configural=False))
            claims[phenomenon.name] = Claim(design, phenomenon)
    return claims

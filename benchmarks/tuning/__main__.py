"""Tune `composite` on published group means, or print the tables of docs/composite.md."""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import brian_conn as bc

from .experiments import Design, Experiment, load_experiments
from .fixed_step import FixedStepSolver
from .search import Loss, search_parameters

FIXED_PARAMETERS = ("lam", "tau_rise", "omission", "reminder", "tau_background")
#: A value of 0 turns a mechanism off.
SWITCHES = (
    *("eta", "novelty", "configuration", "chaining", "theta_suppression", "fading"),
    *("reminder", "habituation", "mediation", "revaluation", "comparison", "saturation"),
)
GENERATION_COUNT, SEEDS = 40, (2,)


def simulate_design(model: bc.Model, design: Design, points: pd.DataFrame) -> dict[str, np.ndarray]:
    """A `Solver` that uses the fused engine, once `model` is bound."""
    data = bc.simulate(model, design.protocol, sweep=points, record=False, seed=0, threads=1).data
    responses = data["response_mean"].isel(subject=0).transpose("group", "trial", "point")
    return {group: responses.sel(group=group).values for group in design.trials}


def compute_correlations(
    model: bc.Model, points: pd.DataFrame, experiments: dict[str, Experiment]
) -> pd.DataFrame:
    """Return r, with a row for each of `points` and a column for each experiment."""
    solve = partial(simulate_design, model)
    columns = {name: e.compute_correlation(solve, points) for name, e in experiments.items()}
    return pd.DataFrame(columns, index=points.index)


def tune_parameters(
    model: bc.Model, loss: Loss, experiments: dict[str, Experiment]
) -> dict[str, float]:
    names = [name for name in model.parameters if name not in FIXED_PARAMETERS]
    results = [
        search_parameters(model, names, loss, experiments, GENERATION_COUNT, seed) for seed in SEEDS
    ]
    return min(results, key=lambda result: result[0])[1]


def print_tuned(model: bc.Model, experiments: dict[str, Experiment]) -> None:
    parameters = tune_parameters(model, Loss(FixedStepSolver(model)), experiments)
    print(parameters)
    print(compute_correlations(model, pd.DataFrame([parameters]), experiments).T.round(3))


def print_left_out(model: bc.Model, experiments: dict[str, Experiment]) -> None:
    loss, scores = Loss(FixedStepSolver(model)), []
    for name, experiment in experiments.items():
        others = {other: value for other, value in experiments.items() if other != name}
        points = pd.DataFrame([tune_parameters(model, loss, others)])
        scores.append(compute_correlations(model, points, {name: experiment}).iloc[0, 0])
        print(f"{scores[-1]:6.3f} {name}", flush=True)
    print(f"{sum(r > 0.8 for r in scores)} above 0.8, mean {np.mean(scores):.3f}")


def print_ablations(model: bc.Model, experiments: dict[str, Experiment]) -> None:
    changes = {"intact": {}, **{name: {name: 0} for name in SWITCHES}}
    variants = {name: model.replace(parameters=change) for name, change in changes.items()}
    points = pd.DataFrame([dict(m.parameters) for m in variants.values()], index=[*variants])
    correlations = compute_correlations(model, points, experiments)
    print(correlations.loc["intact"].round(3))
    scores = bc.score_phenomena(variants)
    reproduced = scores[scores.reproduced].groupby("model").phenomenon.agg(set)
    for name, r in correlations.iterrows():
        fallen = r[r < correlations.loc["intact"] - 0.1].round(2).to_dict()
        print(f"{name}: {(r > 0.8).sum()} above 0.8, mean {r.mean():.3f}, {fallen}")
        print(
            f"  {len(reproduced[name])}, without", *sorted(reproduced["intact"] - reproduced[name])
        )


def main() -> None:
    commands = {"tune": print_tuned, "leave-one-out": print_left_out, "ablate": print_ablations}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tuning", description=__doc__)
    parser.add_argument("command", choices=commands)
    parser.add_argument("data_path", type=Path, help="a JSON file; see docs/composite.md")
    arguments = parser.parse_args()
    commands[arguments.command](bc.load_model("composite"), load_experiments(arguments.data_path))


if __name__ == "__main__":
    main()

"""The loss, and its minimisation by CMA-ES within the declared ranges."""

from collections.abc import Mapping

import cma
import numpy as np
import pandas as pd

import brian_conn as bc

from .experiments import TIMING, Design, Experiment, Solver, load_claims

#: The model has no mechanism for these, so they are not in the loss.
UNTUNED_PHENOMENA = ("response_timing", "temporal_primacy", "unblocking_smaller_us")
POPULATION_SIZE = 32


class Loss:
    """The shortfall on the experiments, on the phenomena and in the shape of learning curves."""

    def __init__(self, solve: Solver) -> None:
        self._solve = solve
        self._reference = Design(bc.Protocol({"A": ["20A+", "#A"]}, **TIMING))
        self._curves = Design(bc.Protocol({"A": ["60A+", "100A-"]}, context="k", **TIMING))
        self._claims = [
            (weight, claim)
            for weight, context in [(1, ""), (0.5, "k")]
            for name, claim in load_claims(context).items()
            if name not in UNTUNED_PHENOMENA
        ]

    def compute(self, points: pd.DataFrame, experiments: Mapping[str, Experiment]) -> np.ndarray:
        scale = np.maximum(self._solve(self._reference, points)["A"][-1], 1e-6)
        loss = 3 * self._compute_curve_violation(points)
        for experiment in experiments.values():
            # The noise keeps differences of a negligible size from earning a high r.
            r = experiment.compute_correlation(self._solve, points, noise_sd=0.01 * scale)
            loss += 1 - r + 4 * np.clip(0.83 - r, 0, 0.1)
        for weight, claim in self._claims:
            effect = claim.compute_difference(self._solve, points) / scale
            shortfall = 5 * np.clip(0.075 - effect, 0, 0.3) + 0.3 * np.clip(0.12 - effect, 0, 1)
            loss += weight * (shortfall + 0.25 * (1 - np.tanh(np.maximum(effect, 0) / 0.04)))
        return np.nan_to_num(loss, nan=1e3)

    def _compute_curve_violation(self, points: pd.DataFrame) -> np.ndarray:
        """Acquisition must be monotonic, and it and extinction take from 3 to tens of trials."""
        curve = self._solve(self._curves, points)["A"]
        curve = curve / np.maximum(curve[60], 1e-6)
        largest_fall = -np.diff(curve[:60], axis=0).min(0)
        excesses = [curve[2] - 0.45, 0.55 - curve[30], 0.55 - curve[62], curve[-1] - 0.3]
        return np.maximum([*excesses, 10 * (largest_fall - 0.006)], 0).sum(0)


def search_parameters(
    model: bc.Model,
    names: list[str],
    loss: Loss,
    experiments: Mapping[str, Experiment],
    generation_count: int,
    seed: int,
) -> tuple[float, dict[str, float]]:
    """Return the lowest loss and its parameters. `names` start at the centres of their ranges."""
    options = {"bounds": [0, 1], "popsize": POPULATION_SIZE, "seed": seed, "verbose": -9}
    strategy = cma.CMAEvolutionStrategy([0.5] * len(names), 0.2, options)
    for _ in range(generation_count):
        fractions = strategy.ask()
        points = build_points(model, names, np.array(fractions))
        strategy.tell(fractions, loss.compute(points, experiments).tolist())
    best = build_points(model, names, np.array([strategy.result.xbest])).iloc[0]
    return strategy.result.fbest, {name: float(f"{value:.3g}") for name, value in best.items()}


def build_points(model: bc.Model, names: list[str], fractions: np.ndarray) -> pd.DataFrame:
    """Map `fractions` onto the ranges; logarithmically where a range spans a factor of 10."""
    columns = dict(model.parameters)
    for name, fraction in zip(names, fractions.T, strict=True):
        low, high = model.ranges[name]
        is_logarithmic = 0 < 10 * low <= high
        columns[name] = (
            low * (high / low) ** fraction if is_logarithmic else low + (high - low) * fraction
        )
    return pd.DataFrame(np.column_stack(np.broadcast_arrays(*columns.values())), columns=[*columns])

"""How often the 95% intervals of a fit, at default settings, contain the true value."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd

import brian_conn as bc

from ..harness import Row

MODEL = "rescorla_wagner"
MEDIANS = {"theta": 0.15, "lam": 0.2}
BOUNDS = {"theta": (0.01, 1), "lam": (0.02, 0.5)}
PROTOCOLS = {
    "one group": bc.Protocol(["8A+/8#A", "6A-"]),
    "two groups": bc.Protocol({"Long": ["8A+/8#A", "6A-"], "Short": ["2A+/2#A", "3A-"]}),
    "shuffled blocks": bc.Protocol(["!12A+/12A-"]),
}
BLOCK_SIZE = 4
POPULATION_SIZE = 20_000


@dataclass(frozen=True)
class Case:
    #: In each group.
    subject_count: int
    #: The standard deviation of log(theta) between subjects.
    log_sd: float
    design: str = "one group"
    by_subject: bool = False
    noise: float = 0.01
    #: Lower where an interval needs a bootstrap, or a fit needs many trial orders.
    replicate_count: int = 200

    def simulate_data(self, subject_count, generator, noise):
        """The responses and the true `theta` of `subject_count` subjects in each group."""
        protocol = PROTOCOLS[self.design]
        groups = np.repeat(list(protocol.groups), subject_count)
        theta = MEDIANS["theta"] * generator.lognormal(0, self.log_sd, len(groups))
        trials = bc.simulate(
            MODEL,
            protocol,
            {"lam": MEDIANS["lam"]},
            subject_params=pd.DataFrame({"group": groups, "theta": theta}),
            seed=int(generator.integers(2**31)),
        ).trials
        response = trials.response_mean + generator.normal(0, noise, len(trials))
        data = trials[["group", "subject", "trial"]].assign(response=response)
        if self.design == "shuffled blocks":
            data["block"] = (data.trial - 1) // BLOCK_SIZE + 1
            data = data.groupby(["group", "subject", "block"]).response.mean().reset_index()
        return data, theta

    def fit_data(self, data, seed, **options):
        block_size = BLOCK_SIZE if "block" in data else None
        protocol = PROTOCOLS[self.design]
        with warnings.catch_warnings(action="ignore", category=bc.BrianConnWarning):
            return bc.fit(
                MODEL, protocol, data, BOUNDS, block_size=block_size, seed=seed, **options
            )

    def fit_population(self, generator):
        """Return the estimand: the parameters that fit the population's mean responses."""
        data = self.simulate_data(POPULATION_SIZE, generator, noise=0)[0]
        keys = list(data.columns.drop(["subject", "response"]))
        means = data.groupby(keys).response.mean().reset_index()
        return list(self.fit_data(means, seed=0, subjects=2000).params.values())

    def measure_coverage(self, seed=0):
        """The fraction of intervals that contain the true `theta`, and the true `lam`."""
        generator = np.random.default_rng([seed, self.subject_count])
        is_individual = self.by_subject or (self.subject_count == 1 and self.design != "two groups")
        fit_count = self.replicate_count // (self.subject_count if self.by_subject else 1)
        # One batch simulates the subjects of every replicate.
        data, theta = self.simulate_data(fit_count * self.subject_count, generator, self.noise)
        if is_individual:
            expected = np.column_stack([theta, np.full_like(theta, MEDIANS["lam"])])
        else:
            expected = self.fit_population(generator) if self.log_sd else list(MEDIANS.values())
        intervals = pd.concat(
            self.fit_data(rows, int(index), by_subject=self.by_subject).intervals()
            for index, rows in data.groupby(data.subject // self.subject_count)
        )
        low, high = (intervals[end].to_numpy().reshape(-1, len(BOUNDS)) for end in ("low", "high"))
        return ((low <= expected) & (expected <= high)).mean(axis=0)


CASES = [
    *(Case(count, log_sd) for count in (2, 3, 4, 20) for log_sd in (0, 0.3)),
    *(Case(count, log_sd, "two groups") for count in (1, 2, 4) for log_sd in (0, 0.3)),
    *(Case(4, log_sd, noise=0.05) for log_sd in (0, 0.3)),
    *(Case(1, log_sd, replicate_count=100) for log_sd in (0, 0.3)),
    *(Case(4, log_sd, by_subject=True, replicate_count=100) for log_sd in (0.3, 0)),
    *(Case(4, log_sd, "shuffled blocks", replicate_count=100) for log_sd in (0.3, 0)),
]


def measure_case(case):
    theta, lam = 100 * case.measure_coverage()
    title = (
        f"{case.subject_count} per group, {case.design}, log SD {case.log_sd}, noise {case.noise}"
        + ", by subject" * case.by_subject
    )
    return Row(title, f"theta {theta:.1f}%, lam {lam:.1f}%", min(theta, lam), "%")


def run_suite():
    return map(measure_case, CASES)

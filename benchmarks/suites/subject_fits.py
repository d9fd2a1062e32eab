"""Fits of many subjects: hierarchical against NumPyro, and separate against SciPy over Numba."""

import time
import warnings
from functools import partial
from itertools import repeat

import numpy as np
from scipy.optimize import least_squares

import brian_conn as bc

from ..harness import Row, compare_times, time_call
from ..peers import numba_rk4, numpyro_hierarchy, reversal_task
from ..peers.blocking import DEFAULTS, stack_parameters

SUBJECT_COUNT = 40
RATE_BOUNDS = {"beta_on": (0, 1), "beta_off": (0, 1)}
BOUNDS = {"theta": (0.01, 1), "alpha": (0.05, 1), "lam": (0.02, 0.5)}
LOW, HIGH = np.array(list(BOUNDS.values())).T
START_COUNT = 8
RESPONSE_ERROR = 1e-3


def compare_hierarchical():
    generator = np.random.default_rng(0)
    cues, outcomes = reversal_task.draw_trials(generator, SUBJECT_COUNT, 160)
    rates = [reversal_task.draw_rates(generator, m, 0.6, SUBJECT_COUNT)[0] for m in (0.3, 0.15)]
    response = generator.normal(reversal_task.predict_values(cues, outcomes, *rates), 0.3)
    data = reversal_task.tabulate_trials(cues, outcomes, response)
    arguments = "rescorla_wagner_1972", bc.Protocol.from_trials(data), data, RATE_BOUNDS
    fit = partial(bc.fit, *arguments, params={"alpha": 1}, hierarchical=True, seed=0)
    ours, estimates = time_call(fit), fit().population["mean"].to_numpy()[:2]
    sample = numpyro_hierarchy.prepare_sampler(cues, outcomes, response, list(RATE_BOUNDS.values()))
    start = time.perf_counter()
    draws = sample(0)
    peers = {"one chain of NUTS": time.perf_counter() - start}
    case = f"Hierarchical fit, {SUBJECT_COUNT} subjects by 160 trials"
    yield compare_times(case, ours, peers)
    distance = (abs(estimates - draws.mean(axis=0)) / draws.std(axis=0)).max()
    detail = f"ours {estimates.round(4)}, NUTS {draws.mean(axis=0).round(4)}"
    yield Row("Its population means' larger difference", detail, distance, "posterior SD")


def predict_responses(trials, steps, point):
    row = stack_parameters(dict(zip(BOUNDS, point, strict=True)))
    return numba_rk4.simulate_serially(False, row, trials, steps)[0, :, 1]


def fit_with_scipy(subjects, steps):
    """Return each subject's best point, searched on the logarithmic scale of `fit`."""
    generator, points, bounds = np.random.default_rng(0), [], np.log([LOW, HIGH])
    row = stack_parameters({})
    columns = [list(DEFAULTS).index(name) for name in BOUNDS]

    def compute_residuals(logarithms, trials, response):
        row[0, columns] = np.exp(logarithms)
        return numba_rk4.simulate_serially(False, row, trials, steps)[0, :, 1] - response

    for subject in subjects:
        starts = generator.uniform(*bounds, (START_COUNT, len(BOUNDS)))
        optima = [
            least_squares(compute_residuals, start, bounds=bounds, ftol=1e-6, args=subject)
            for start in starts
        ]
        points.append(np.exp(min(optima, key=lambda optimum: optimum.cost).x))
    return points


def compare_by_subject(noise):
    generator, subjects = np.random.default_rng(0), []
    for _ in range(SUBJECT_COUNT):
        is_compound = generator.permutation(100) < 50
        trials = np.column_stack([np.ones(100), is_compound, is_compound])
        point = generator.lognormal(np.log([0.15, 0.25, 0.2]), 0.3)
        subjects.append((trials, generator.normal(predict_responses(trials, 200, point), noise)))
    trials, response = map(np.array, zip(*subjects, strict=True))
    data = reversal_task.tabulate_trials(
        np.zeros(response.shape, int), trials[..., 2] > 0, response
    )
    data["type"] = data["type"].replace("A+", "AB+")
    arguments = "rescorla_wagner", bc.Protocol("!50AB+/50A-"), data, BOUNDS
    fit = partial(bc.fit, *arguments, by_subject=True, seed=0)
    ours, estimates = time_call(fit), fit().params[list(BOUNDS)].to_numpy()

    points = generator.uniform(LOW, HIGH, (45, len(BOUNDS)))
    exact = [predict_responses(trials[0], 1000, point) for point in points]
    for steps in range(8, 400, 2):  # the fewest that are accurate throughout the bounds
        responses = np.array([predict_responses(trials[0], steps, point) for point in points])
        if abs(responses - exact).max() < RESPONSE_ERROR:
            break
    start = time.perf_counter()
    peer_estimates = fit_with_scipy(subjects, steps)
    peers = {f"SciPy from {START_COUNT} starts": time.perf_counter() - start}
    case = f"Separate fits, {SUBJECT_COUNT} subjects by 100 trials, noise {noise}"
    yield compare_times(case, ours, peers)
    costs, peer_costs = (
        ((response - list(map(predict_responses, trials, repeat(200), optima))) ** 2).sum(axis=1)
        for optima in (estimates, peer_estimates)
    )
    excess = (100 * np.log(costs / peer_costs)).max()
    yield Row("Their optima", "our largest excess over SciPy's", excess, "AIC")


def run_suite():
    warnings.simplefilter("ignore", bc.BrianConnWarning)
    yield from compare_hierarchical()
    for noise in (0.01, 0.1):
        yield from compare_by_subject(noise)

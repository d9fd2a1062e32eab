"""Fitting, against SciPy's differential evolution over other solvers."""

from functools import partial

import numpy as np
from scipy.optimize import differential_evolution

import brian_conn as bc
from brian_conn.fitting.global_search import search_globally
from brian_conn.fitting.least_squares import LeastSquares, Targets
from brian_conn.fitting.levenberg_marquardt import minimize_batch

from ..harness import Row, compare_times, time_call
from ..peers import jax_rk4, numba_rk4, scipy_ivp
from ..peers.blocking import COLUMNS, DEFAULTS

RULE = "rescorla_wagner"
TRUE = {"theta": 0.15, "alpha": 0.25, "lam": 0.2}
BOUNDS = {"theta": (0.01, 1), "alpha": (0.05, 1), "lam": (0.02, 0.5)}
LOW, HIGH = np.array(list(BOUNDS.values()), dtype=float).T
DEFAULT_POINT = np.array([DEFAULTS[name] for name in BOUNDS])
NOISE = 0.005
RESPONSE_ERROR = 1e-3
#: Each has its own noise and its own search, whose length is random.
SEEDS = range(10)


def predict_responses(peer, setting, points):
    params = dict(zip(BOUNDS, points.T, strict=True))
    return peer.simulate(RULE, params, setting)[..., COLUMNS.index("response_mean")].copy()


def tune_peer(peer, settings):
    """Return the peer at the first setting whose responses are accurate throughout the bounds."""
    points = np.random.default_rng(0).uniform(LOW, HIGH, (45, len(BOUNDS)))
    exact = predict_responses(numba_rk4, 2000, points)
    for setting in settings:
        if abs(predict_responses(peer, setting, points) - exact).max() < RESPONSE_ERROR:
            return partial(predict_responses, peer, setting)
    raise RuntimeError(f"{peer.__name__} is never accurate enough")


def _evolve(costs, low, high, seed, **settings):
    bounds = np.column_stack([low, high])
    return differential_evolution(
        costs, bounds, seed=seed, vectorized=True, updating="deferred", **settings
    ).x


def _compute_costs(predict, response, population):
    return ((predict(population.reshape(len(BOUNDS), -1).T) - response) ** 2).sum(axis=1)


def run_default_evolution(predict, response, seed):
    """Run SciPy's evolution vectorized, and otherwise at its defaults."""
    return _evolve(partial(_compute_costs, predict, response), LOW, HIGH, seed)


def run_tuned_evolution(predict, response, seed):
    """Run it with the scale, population and stopping rule of `fit`, and no polish."""

    def compute_log_costs(logarithms):
        return _compute_costs(predict, response, np.exp(logarithms))

    return np.exp(
        _evolve(compute_log_costs, np.log(LOW), np.log(HIGH), seed, popsize=10, polish=False)
    )


def run_full_search(predict, response, seed):
    """Run the search of `fit`, descents included, so that only the solver differs."""
    problem = partial(
        LeastSquares, predict, LOW, HIGH, DEFAULT_POINT, scaled=False, resolution=1e-5
    )
    targets = Targets(response, np.ones(len(response)))
    start = search_globally(problem(first_order=True), targets, seed)[0]
    return minimize_batch(problem(), start[None], targets.select(None), precision=0.003).points[0]


class Case:
    """Ours is all of `fit`, with its checks and diagnosis. No compilation is timed."""

    def __init__(self, seed):
        trials = bc.simulate(RULE, "blocking", TRUE).trials
        noise = np.random.default_rng(seed).normal(0, NOISE, len(trials))
        self.seed, self.response = seed, trials.response_mean.to_numpy() + noise
        data = trials[["trial"]].assign(response=self.response)
        fit = partial(bc.fit, RULE, "blocking", data, BOUNDS, seed=seed)
        self.fitted, self.ours = fit(), time_call(fit, 0.4)

    def time_search(self, search, predict, budget=0.4):
        optima = []
        elapsed = time_call(
            lambda: optima.append(search(predict, self.response, self.seed)), budget, bool(budget)
        )
        rmse = np.sqrt(np.mean((predict(optima[0][None]) - self.response) ** 2))
        assert abs(rmse / self.fitted.rmse - 1) < 0.05, "the peer found another optimum"
        return elapsed


def run_suite():
    cases, steps = [Case(seed) for seed in SEEDS], range(8, 400, 2)
    title = "Fit of 3 parameters to 24 trials"
    adaptive = tune_peer(scipy_ivp, 10.0 ** -np.arange(2, 9, 0.5))
    batched = {"JAX": tune_peer(jax_rk4, steps), "Numba": tune_peer(numba_rk4, steps)}
    for label, search in [
        ("SciPy's evolution at its defaults", run_default_evolution),
        ("SciPy's evolution at our settings", run_tuned_evolution),
        ("our whole search", run_full_search),
    ]:
        times = {
            name: np.mean([case.time_search(search, predict) for case in cases])
            for name, predict in batched.items()
        }
        yield compare_times(f"{title}, {label}", np.mean([case.ours for case in cases]), times)
        if search is not run_default_evolution:
            slow = {"solve_ivp": cases[0].time_search(search, adaptive, budget=0)}
            yield compare_times("The same, first seed only", cases[0].ours, slow)
    bootstrap = time_call(cases[0].fitted.intervals, warm_up=False)
    yield Row("Its bootstrap", "1,000 refits", bootstrap, "s")

    protocol, subject_params = bc.Protocol("!50AB+/50A-"), {"theta": np.geomspace(0.03, 0.3, 40)}
    data = bc.simulate(RULE, protocol, subject_params=subject_params, seed=0).trials
    fit = partial(bc.fit, RULE, protocol, data, BOUNDS, by_subject=True, seed=0)
    elapsed = time_call(fit, warm_up=False)
    yield Row(
        "Fit of 3 parameters to each of 40 subjects", "100 shuffled trials each", elapsed, "s"
    )

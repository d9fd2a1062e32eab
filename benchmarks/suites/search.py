"""How often a fit misses the best optimum, over random problems of every difficulty."""

import time
import warnings

import numpy as np

import brian_conn as bc

from ..harness import Row, format_seconds

MODELS = [
    *("attentional", "hebb", "hybrid", "mackintosh"),
    *("pearce_hall", "rescorla_wagner", "sutton_barto", "td_presence"),
]
PROTOCOLS = [
    *("blocking_control", "conditioned_inhibition", "extinction", "latent_inhibition"),
    *("overexpectation", "overshadowing", "rapid_reacquisition", "second_order_conditioning"),
]
PROBLEM_COUNT, SEEDS = 120, range(3)
#: In twice the log-likelihood: what AIC charges for a parameter.
MISS_THRESHOLD = 2


def draw_problem(generator, model):
    """The arguments of `fit`, and the error of the generating parameters if they are `model`'s."""
    protocol, bounds, true_params = str(generator.choice(PROTOCOLS)), {}, {}
    names = [variable.name for variable in model.system.get_variables("parameter")]
    for name in map(str, generator.choice(names, generator.integers(1, 7), replace=False)):
        default, (below, above) = model.parameters[name], generator.uniform(2, 10, 2)
        true_params[name] = default / below * (below * above) ** generator.random()
        has_wide_bounds = generator.random() < 0.25 and "tau" not in name
        bounds[name] = (
            (0, max(1, default * above)) if has_wide_bounds else (default / below, default * above)
        )
    is_source = generator.random() < 2 / 3
    source, params = (model, true_params) if is_source else (str(generator.choice(MODELS)), {})
    trials = bc.simulate(source, protocol, params, subjects=1, seed=0).trials
    noise_sd = trials.response_mean.std() * generator.choice([0.02, 0.1, 0.3])
    noise = generator.normal(0, noise_sd, len(trials))
    data = trials[["group", "trial", "type"]].assign(response=trials.response_mean + noise)
    arguments = {"protocol": protocol, "data": data, "bounds": bounds, "subjects": 1}
    true_rmse = np.sqrt(np.mean(noise**2)) if is_source else np.inf
    return arguments | {"scale": bool(generator.random() < 0.4)}, true_rmse


def run_suite():
    warnings.simplefilter("ignore", bc.BrianConnWarning)
    misses, times = [], []
    for index in range(PROBLEM_COUNT):
        model = bc.load_model(MODELS[index % len(MODELS)])
        bc.simulate(model, "acquisition")  # compiles
        try:
            arguments, true_rmse = draw_problem(np.random.default_rng(index), model)
        except bc.SimulationError:  # the drawn parameters diverge
            continue
        errors = []
        for seed in SEEDS:
            start = time.perf_counter()
            errors.append(bc.fit(model, **arguments, seed=seed).rmse)
            times.append(time.perf_counter() - start)
        best, n = max(min(true_rmse, *errors), 1e-12), len(arguments["data"])
        misses += [2 * n * np.log(max(error, best) / best) > MISS_THRESHOLD for error in errors]
    case = f"{len(times)} random fits of 1 to 6 parameters"
    detail = f"{sum(misses)} end above another seed or the truth"
    yield Row(case, detail, 100 * np.mean(misses), "%")
    yield Row(case, f"median time; the longest {format_seconds(max(times))}", np.median(times), "s")

"""The accuracy of hierarchical fits, on data from an implementation in NumPy."""

import warnings

import numpy as np
from scipy.special import expit

import brian_conn as bc

from ..harness import Row
from ..peers import reversal_task

SUBJECT_COUNT, TRIAL_COUNT = 30, 40
#: Separate fits take longer, so only some of the data sets get them.
REPLICATE_COUNT, SEPARATE_COUNT = 150, 10
#: The median and the logistic standard deviation of each rate.
RATES = {"beta_on": (0.3, 0.6), "beta_off": (0.15, 0.6)}
CASES = {
    "Gaussian": {},
    "Gaussian, with a scale": {"scale": True},
    "Bernoulli": {},
    "Gaussian, two groups": {},
}


def draw_data(case, generator):
    """Return the data, each subject's rates as (subject, rate), and what the intervals estimate."""
    cues, outcomes = reversal_task.draw_trials(generator, SUBJECT_COUNT, TRIAL_COUNT)
    draws = [reversal_task.draw_rates(generator, *item, SUBJECT_COUNT) for item in RATES.values()]
    rates, expected = map(np.array, zip(*draws, strict=True))
    is_second = np.arange(SUBJECT_COUNT) >= SUBJECT_COUNT // 2
    if "groups" in case:
        rates[0, is_second], mean = reversal_task.draw_rates(generator, 0.5, 0.6, is_second.sum())
        expected = np.array([mean - expected[0], 0])
    values = reversal_task.predict_values(cues, outcomes, *rates)
    slope, intercept = generator.normal([[[1]], [[0]]], 0.3, (2, SUBJECT_COUNT, 1))
    if case == "Bernoulli":
        response = generator.random(values.shape) < expit(slope * 5 * values + intercept - 2)
    else:
        response = generator.normal(slope * values + intercept if "scale" in case else values, 0.4)
    data = reversal_task.tabulate_trials(cues, outcomes, response)
    if "groups" in case:
        data["group"] = np.where(is_second[data.subject], "Second", "First")
    return data, rates.T, expected


def measure_case(case, options):
    generator, is_covered, errors, converged_count = np.random.default_rng(0), [], [], 0
    is_own_covered = []
    for index in range(REPLICATE_COUNT):
        data, rates, expected = draw_data(case, generator)
        arguments = "rescorla_wagner_1972", bc.Protocol.from_trials(data), data, list(RATES)
        settings = {"params": {"alpha": 1}, "seed": index, **options}
        fitted = bc.fit(*arguments, hierarchical=True, **settings)
        intervals = (fitted.compare_groups() if "groups" in case else fitted.population)[:2]
        is_covered.append((intervals.low < expected) & (expected < intervals.high))
        converged_count += fitted.converged
        own = fitted.intervals().query(f"parameter in {list(RATES)}")
        is_own_covered.append((own.low < rates.ravel()) & (rates.ravel() < own.high))
        if index < SEPARATE_COUNT:
            fits = fitted, bc.fit(*arguments, by_subject=True, **settings)
            errors.append([item.params[list(RATES)] - rates for item in fits])
    joint, separate = np.sqrt(np.mean(np.square(errors), axis=(0, 2, 3)))
    yield Row(case, f"RMSE {joint:.3f}, and {separate:.3f} if separate", joint / separate)
    coverages = 100 * np.mean(is_covered, axis=0)
    detail = f"coverage {coverages.round(1)}; {converged_count} of {REPLICATE_COUNT} converged"
    yield Row(case, detail, coverages.min(), "%")
    yield Row(case, "coverage of the subjects' own rates", 100 * np.mean(is_own_covered), "%")


def run_suite():
    warnings.simplefilter("ignore", bc.BrianConnWarning)
    for case, options in CASES.items():
        yield from measure_case(case, options)

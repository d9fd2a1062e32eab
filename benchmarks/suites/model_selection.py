"""The error of random-effects model selection, on subjects that NumPy simulates."""

import warnings

import numpy as np

import brian_conn as bc

from ..harness import Row
from ..peers.reversal_task import draw_trials, tabulate_trials

SUBJECT_COUNT, TRIAL_COUNT, SEEDS = 40, 80, range(5)
SIMPLE, HYBRID = "rescorla_wagner_1972", "li_2011"
BOUNDS = {SIMPLE: ["alpha"], HYBRID: ["kappa", "eta"]}
PARAMS = {SIMPLE: {"beta_on": 1, "beta_off": 1}, HYBRID: {"alpha0": 1}}
#: The share of the simple model, and the noise.
CASES = (0.7, 0.1), (0.7, 0.2), (0.3, 0.2), (1, 0.2)


def draw_data(generator, simple_share, noise):
    """The hybrid's rate follows the absolute error. With an `eta` of 0, it is the simple model."""
    cues, outcomes = draw_trials(generator, SUBJECT_COUNT, TRIAL_COUNT)
    subjects = np.arange(SUBJECT_COUNT)
    is_simple = subjects < round(simple_share * SUBJECT_COUNT)
    rates = generator.uniform(0.2, 0.6, SUBJECT_COUNT) + 0.3 * ~is_simple
    eta = generator.uniform(0.4, 0.8, SUBJECT_COUNT) * ~is_simple
    weights, associabilities = np.zeros((SUBJECT_COUNT, 2)), np.ones((SUBJECT_COUNT, 2))
    values = np.empty(cues.shape)
    for trial, (cue, outcome) in enumerate(zip(cues.T, outcomes.T, strict=True)):
        values[:, trial], associability = weights[subjects, cue], associabilities[subjects, cue]
        error = outcome - values[:, trial]
        weights[subjects, cue] += rates * associability * error
        associabilities[subjects, cue] += eta * (abs(error) - associability)
    return tabulate_trials(cues, outcomes, generator.normal(values, noise))


def estimate_share(data, **options):
    arguments = list(BOUNDS), bc.Protocol.from_trials(data), data, BOUNDS
    ranking = bc.rank_models(*arguments, params=PARAMS, method="random_effects", seed=0, **options)
    return ranking.set_index("model").frequency[SIMPLE]


def run_suite():
    warnings.simplefilter("ignore", bc.BrianConnWarning)
    for share, noise in CASES:
        data_sets = [draw_data(np.random.default_rng(seed), share, noise) for seed in SEEDS]
        for option in ("by_subject", "hierarchical"):
            estimates = np.array([estimate_share(data, **{option: True}) for data in data_sets])
            case = f"{share:.0%} of the subjects follow {SIMPLE}, noise {noise}, {option}"
            detail = f"frequency {estimates.min():.2f} to {estimates.max():.2f}; the largest error"
            yield Row(case, detail, abs(estimates - share).max(), "")

"""Subjects who learn a reversal task by the Rescorla-Wagner rule, in NumPy."""

import numpy as np
import pandas as pd
from scipy.special import expit


def draw_trials(generator, subject_count, trial_count):
    """Return the cue (0 or 1) and the outcome of each (subject, trial). They reverse every 20."""
    cues = generator.integers(2, size=(subject_count, trial_count))
    is_good = cues == np.arange(trial_count) // 20 % 2
    return cues, generator.random(cues.shape) < np.where(is_good, 0.85, 0.15)


def draw_rates(generator, median, deviation, size):
    """Return logit-normal rates and the mean of their population."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    centre = np.log(median / (1 - median))
    mean = expit(centre + deviation * nodes) @ weights / weights.sum()
    return expit(generator.normal(centre, deviation, size)), mean


def predict_values(cues, outcomes, rate_on, rate_off):
    subjects, weights = np.arange(len(cues)), np.zeros((len(cues), 2))
    values = np.empty(cues.shape)
    for trial, (cue, outcome) in enumerate(zip(cues.T, outcomes.T, strict=True)):
        values[:, trial] = weights[subjects, cue]
        rates = np.where(outcome, rate_on, rate_off)
        weights[subjects, cue] += rates * (outcome - values[:, trial])
    return values


def tabulate_trials(cues, outcomes, response):
    subjects, trials = np.indices(cues.shape).reshape(2, -1)
    types = np.array(["A-", "A+", "B-", "B+"])[2 * cues + outcomes].ravel()
    columns = {"subject": subjects, "trial": trials + 1, "type": types}
    return pd.DataFrame(columns | {"response": response.ravel()})

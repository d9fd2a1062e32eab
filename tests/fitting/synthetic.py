"""Data from a Rescorla-Wagner rule in NumPy, which shares no code with the package."""

import numpy as np
import pandas as pd
from scipy.linalg import toeplitz

import brian_conn as bc

MODEL = "rescorla_wagner_1972"
#: With these, `alpha` is the learning rate.
FIXED = {"beta_on": 1, "beta_off": 1}


def draw_trials(subject_count, trial_count, seed=0):
    """Each subject has its own order of A and B, whose probabilities of the US reverse halfway."""
    generator = np.random.default_rng(seed)
    cues = generator.integers(2, size=(subject_count, trial_count))
    is_early = np.arange(trial_count) < trial_count // 2
    outcomes = generator.random(cues.shape) < np.where(cues == is_early, 0.85, 0.15)
    types = np.char.add(np.array(["A", "B"])[cues], np.where(outcomes, "+", "-"))
    subjects, trials = np.indices(cues.shape).reshape(2, -1)
    return pd.DataFrame({"subject": subjects, "trial": trials + 1, "type": types.ravel()})


def predict_values(table, alpha, lam=1, start=(0, 0)):
    """Return the prediction for each row. `alpha` and `lam` may have an entry for each subject."""
    types = table.type.to_numpy(str).reshape(table.subject.nunique(), -1)
    cues, outcomes = np.char.startswith(types, "B").astype(int), np.char.endswith(types, "+")
    subjects = np.arange(len(types))
    weights, values = np.zeros((len(types), 2)) + start, np.empty(types.shape)
    rates = np.broadcast_to(np.asarray(alpha).T, types.shape[::-1])  # or (subject, trial)
    for trial, (cue, outcome) in enumerate(zip(cues.T, outcomes.T, strict=True)):
        values[:, trial] = weights[subjects, cue]
        weights[subjects, cue] += rates[trial] * (lam * outcome - values[:, trial])
    return values.ravel()


def fit_table(data, bounds=("alpha",), table=None, **options):
    columns = ["group", "subject", "trial", "phase", "type"]
    protocol = bc.Protocol.from_trials((data if table is None else table).filter(columns))
    return bc.fit(MODEL, protocol, data, bounds, **{"params": FIXED, "seed": 0, **options})


def build_correlation(size, share, first=0.0, second=0.0):
    """A common offset plus an AR(2) with the partial autocorrelations `first` and `second`."""
    by_lag = [1, first]
    while len(by_lag) < size:
        by_lag.append(first * (1 - second) * by_lag[-1] + second * by_lag[-2])
    return share + (1 - share) * toeplitz(by_lag[:size])

"""Fit two learning rules to noisy, simulated responses, and see which one made them."""

import matplotlib.pyplot as plt
import numpy as np

import brian_conn as bc

# The US comes at the end of the CS, so the response before it is the conditioned one.
protocol = bc.Protocol(
    {
        "Discrimination": {"Training": "!16A+/16AB-", "Extinction": "8A-"},
        "Control": {"Training": "!16A+/16B-", "Extinction": "8A-"},
    },
    us_duration=10,
    iti=100,
)
trials = bc.simulate("rescorla_wagner", protocol, {"theta": 0.2}, subjects=6, seed=1).trials
noise = np.random.default_rng(1).normal(0, 0.015, len(trials))
# The column `type` tells the fit which order each subject had.
data = trials[["group", "subject", "trial", "type"]].assign(response=trials.response_mean + noise)

bounds = {"theta": (0.001, 1)}
ranking = bc.rank_models(["hebb", "rescorla_wagner"], protocol, data, bounds, seed=0)
print(ranking[["model", "aic", "bic", "delta", "weight"]])

best = ranking.fit[0]
print(best.intervals())
best.plot()
plt.show()

"""Wrote the files of fit format 1, which every later release must open. Do not run it again."""

import json
from pathlib import Path

import numpy as np
from scipy import stats

import brian_conn as bc

DIRECTORY, MODEL = Path(__file__).parent, "rescorla_wagner_1972"


def draw_data(protocol):
    rates = {"alpha": np.linspace(0.3, 0.8, 3)}
    trials = bc.simulate(MODEL, protocol, subject_params=rates, seed=0).trials
    noise = np.random.default_rng(0).normal(0, 0.05, len(trials))
    return trials[["group", "subject", "trial", "type"]].assign(
        response=trials.response_mean + noise
    )


def build_fits():
    protocol = bc.Protocol({"One": "!6A+/4B-", "Two": "!4A+/6A-"})
    data = draw_data(protocol)
    blocks = data.assign(block=(data.trial + 1) // 2).groupby(["group", "block"]).response.mean()
    options = {"block_size": 2, "initial": {"v[B]": 0.1}, "params": {"lam": 0.9}, "scale": True}
    yield "pooled", bc.fit(MODEL, protocol, blocks.reset_index(), ["alpha"], **options, seed=0)
    data = data.assign(subject=data.subject.map("{:03}".format))
    options = {
        "hierarchical": True,
        "shared": ["lam"],
        "priors": {"lam": stats.gamma(4, scale=0.25)},
    }
    options["measure"] = bc.Measure("prediction", statistic="last")
    logged = bc.Protocol.from_trials(data)
    yield "hierarchical", bc.fit(MODEL, logged, data, ["alpha", "lam"], **options, seed=0)


if __name__ == "__main__":
    expected = {}
    for name, fitted in build_fits():
        fitted.save(DIRECTORY / f"{name}.nc")
        expected[name] = {
            "estimates": fitted.table.estimate.tolist(),
            "aic": fitted.aic,
            "rmse": fitted.rmse,
            "log_evidence": fitted.subjects.log_evidence.tolist(),
        }
    (DIRECTORY / "expected.json").write_text(json.dumps(expected) + "\n")

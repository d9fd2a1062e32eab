"""From 30 subjects' event files to a ranking of three models, its recovery, and regressors."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import brian_conn as bc

DESIGN = {"stimuli": {"face": "A", "house": "B", "shock": "+"}, "time_unit": "0.2 s"}
output_directory = Path("event_log_study")


def write_synthetic_events(directory):
    """Write BIDS files of a reversal experiment, with responses from `rescorla_wagner_1972`."""
    rng = np.random.default_rng(0)
    runs = []
    for subject in range(1, 31):
        for run, phase, reinforced_cue in [(1, "Acquisition", "face"), (2, "Reversal", "house")]:
            cues = rng.permutation(["face", "house"] * 12)
            onsets = rng.uniform(12, 18, len(cues)).cumsum().round(2)
            shocks = onsets[(cues == reinforced_cue) & (rng.random(len(cues)) < 0.7)] + 3.5
            for onset, duration, name in [(onsets, 4, cues), (shocks, 0.5, "shock")]:
                rows = pd.DataFrame({"onset": onset, "duration": duration, "trial_type": name})
                runs.append(rows.assign(subject=f"{subject:02}", run=run, phase=phase))
    events = pd.concat(runs).sort_values(["subject", "run", "onset"])
    rates = pd.DataFrame({"subject": events.subject.unique(), "alpha": rng.beta(6, 6, 30)})
    protocol = bc.Protocol.from_events(events, **DESIGN)
    trials = bc.simulate("rescorla_wagner_1972", protocol, subject_params=rates).trials
    trials["response"] = 0.2 + 0.8 * trials.response_mean + rng.normal(0, 0.15, len(trials))
    events = events.merge(trials[["subject", "run", "onset", "response"]], how="left")
    directory.mkdir(parents=True, exist_ok=True)
    for (subject, run), rows in events.groupby(["subject", "run"]):
        path = directory / f"sub-{subject}_task-reversal_run-{run}_events.tsv"
        rows.drop(columns=["subject", "run"]).to_csv(path, sep="\t", index=False, na_rep="n/a")


write_synthetic_events(output_directory / "bids")

# The study starts here. The column `response` has each cue's skin conductance.
events = bc.read_events(output_directory / "bids")
protocol = bc.Protocol.from_events(events, **DESIGN)

bounds = {
    "rescorla_wagner_1972": ["alpha"],
    "mackintosh_1975": ["beta_on"],
    "kalman": ["diffusion_variance"],
}
options = {"hierarchical": True, "slope": "positive", "seed": 0}
ranking = bc.rank_models(list(bounds), protocol, events, bounds, method="random_effects", **options)
print(ranking[["model", "log_evidence", "frequency", "protected_exceedance"]].round(2))
best = ranking.fit[0]
print(best.population[["parameter", "mean", "sd", "low", "high"]].round(2))
best.plot()

# Check that this design determines the parameters, and distinguishes the three models.
parameter_recovery = bc.recover_parameters(best, seed=0)
print(parameter_recovery.summary.round(2))
parameter_recovery.plot()
model_recovery = bc.recover_models(list(ranking.fit), seed=0)
print(model_recovery.confusion.round(2))
model_recovery.plot()

measures = {
    "value": bc.Measure("prediction"),
    "error": bc.Measure("prediction_error", window=("3.5 s", "4 s"), align="cue_onset"),
}
result = best.simulate(measures=measures)
for subject, run in events.groupby(["subject", "run"]).groups:
    regressors = result.to_events(list(measures), subject=subject, run=run, center=True)
    path = output_directory / f"sub-{subject}_run-{run}_regressors.tsv"
    regressors.to_csv(path, sep="\t", index=False)
plt.show()

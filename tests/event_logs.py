"""An event log whose subjects differ in group, order, timing and phase lengths."""

import numpy as np
import pandas as pd

import brian_conn as bc

STIMULI = {"CS+": "A", "CS-": "B", "shock": "+", "rating": None}
MEASURES = {
    "value": bc.Measure("prediction", statistic="last"),
    "error": bc.Measure("prediction_error", window=(0, 5), align="us_onset", statistic="integral"),
    "epoch": bc.Measure("response", window=("0 s", "6 s"), align="cue_onset", bins=6),
    "weight": bc.Measure("v", statistic="first"),
}
_SUBJECTS = (("Patients", "004", 4), ("Patients", "007", 6), ("Controls", "011", 5))


def make_events():
    """Acquisition fills run 01 and starts run 02, which ends in extinction."""
    generator, rows = np.random.default_rng(0), []
    for group, subject, count in _SUBJECTS:
        runs = {"01": {"Acquisition": count}, "02": {"Acquisition": 1, "Extinction": count - 2}}
        for run, phases in runs.items():
            onset = 5.0
            for phase, pair_count in phases.items():
                labels = group, subject, run, phase
                for name in generator.permutation(["CS+", "CS-"] * pair_count).tolist():
                    rows.append((*labels, onset, 4.0, name))
                    if name == "CS+" and phase == "Acquisition":
                        rows.append((*labels, onset + 3.5, 0.5, "shock"))
                    rows.append((*labels, onset + 6, 2.0, "rating"))
                    onset += round(generator.uniform(14, 22), 3)
    columns = ["group", "subject", "run", "phase", "onset", "duration", "trial_type"]
    return pd.DataFrame(rows, columns=columns)


def build_protocol(events):
    return bc.Protocol.from_events(events, STIMULI, time_unit="0.2 s")

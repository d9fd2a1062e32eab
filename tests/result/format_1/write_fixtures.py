"""How the files in this directory were written, with brian_conn 0.1.0. Never rewrite them.

`expected.json` holds what that release computed in memory, before it saved anything.
"""

import json
from pathlib import Path

import brian2
import numpy as np

import brian_conn as bc

RULE = "rescorla_wagner"
SHUFFLED = bc.Protocol(
    {"Paired": {"Train": "!2A+/2B-", "Test": "#A"}, "Control": {"Train": "B+"}},
    iti=(5, 9),
    us_duration=5,
)


def make_trial(interval, count=1):
    stimuli = [bc.Stimulus("A", 0, interval), bc.Stimulus("US", interval, interval + 5)]
    return bc.Trial(stimuli, count=count)


def measure_network():
    stimuli = bc.Stimuli(bc.Protocol("2A+", iti=1), seed=1)
    neuron = brian2.SpikeGeneratorGroup(1, [0, 0, 0], [10, 50, 300] * brian2.ms)
    monitor = brian2.SpikeMonitor(neuron)
    brian2.Network(stimuli, neuron, monitor).run(stimuli.duration)
    return bc.measure(monitor, stimuli)


def simulate_all():
    early, late = make_trial(20), make_trial(70)
    probe = bc.Trial([bc.Stimulus("A", 0, 90)], probe=True)
    repeated = {
        "Intervals": {"Train": [early, early, late, late, early, probe]},
        "Later": {"Train": "!2A+/2B-", "Test": "#B"},
    }
    counted = {"Counted": {"Train": [make_trial(20, count=2), late, early, early]}, "Later": "B+"}
    timing = bc.Protocol("!2A+/2B-/#A", cs_duration=30, us_duration=5, iti=(40, 60))
    options = {"seed": 1, "record_dt": 5}
    return {
        "fused": bc.simulate(RULE, SHUFFLED, {"theta": 0.25}, subjects=2, **options),
        "network": bc.simulate(RULE, bc.Protocol(["2A+", "AB+"]), engine="network", **options),
        "spiking": bc.simulate_spiking(RULE, bc.Protocol("2A+", iti=5), neurons=10, **options),
        "measured": measure_network(),
        "sweep": bc.simulate(
            RULE, SHUFFLED, sweep={"theta": [0.1, 0.2], "gap": [0, 2]}, seed=1, record=False
        ),
        "repeated_trials": bc.simulate(RULE, bc.Protocol(repeated), **options),
        "counted_trials": bc.simulate(RULE, bc.Protocol(counted), **options),
        "timing_model": bc.simulate(
            "td_microstimulus", timing, subjects=2, record=["cs", "z", "response"], **options
        ),
    }


def summarize(result):
    return {
        "type": list(result.trials["type"]),
        "response_mean": list(result.trials["response_mean"]),
        "variables": {
            name: [list(variable.shape), float(np.nansum(variable.values))]
            for name, variable in result.data.variables.items()
            if variable.dtype.kind in "fiub"
        },
    }


if __name__ == "__main__":
    brian2.prefs.codegen.target = "numpy"
    directory, lines = Path(__file__).parent, []
    for name, result in simulate_all().items():
        result.save(directory / f"{name}.nc")
        lines.append(f'"{name}": {json.dumps(summarize(result))}')
    (directory / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")

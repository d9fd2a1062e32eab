"""Negative patterning, solved by ART1 and Rescorla-Wagner in one Brian2 network.

The stimuli reach ART1, and its categories are the cues of the Rescorla-Wagner circuit. A large
prediction error raises vigilance, so the compound AB gets a category of its own.
Pass --standalone to run it as a C++ program.
"""

import sys

import brian2
import matplotlib.pyplot as plt
import numpy as np

import brian_conn as bc

# `surprise` is the smoothed error, held during a search. Its upper threshold is the larger, since
# the prediction lags at each onset.
FEEDBACK = """
error = resonance_post*prediction_error_pre/lam_pre : 1
dsurprise/dt = done_post*(error - surprise)/(10*time_unit_pre) : 1 (clock-driven)
rho_post = 0.5 + rho_step*int(surprise < -0.3 or surprise > 0.5) : 1 (summed)
rho_step : 1 (constant)
"""


def run_closed_loop(phases, gain):
    # A Circuit has a unit for each cue of its protocol, so `phases` must name one for each F2 node.
    protocol = bc.Protocol(phases, cs_duration=25, us_duration=25, iti=15)
    stimuli = bc.Stimuli(protocol, seed=0, neurons=0, dt=1)
    circuit = bc.Circuit("rescorla_wagner", protocol, seed=0, dt=1, params={"theta": 0.3})
    art = bc.ART1Circuit(stimuli, rho=0.5, max_categories=len(circuit.cues))
    for node, cue in enumerate(circuit.cues):
        circuit.drive(cue, art.output[node : node + 1], art.output_rate)
    arousal = brian2.Synapses(
        circuit.adaptive, art.orienting, FEEDBACK, method="euler", clock=circuit.clock
    )
    arousal.connect()
    arousal.rho_step = gain
    brian2.Network(stimuli, art, circuit, arousal).run(circuit.duration)
    return circuit.result().trials, art


if __name__ == "__main__":
    _, (left, right) = plt.subplots(1, 2, figsize=(9, 3.5), layout="constrained")
    for gain, label, offset in ((0, "Feedback cut", -0.2), (0.5, "Closed loop", 0.2)):
        if "--standalone" in sys.argv:
            brian2.set_device("cpp_standalone", directory=None)
            brian2.device.reinit()
            brian2.device.activate(directory=None)
        trials, art = run_closed_loop(["8A+/8B+/8AB-", "#A/#B/#AB", "#C"], gain)
        right.bar(np.arange(3) + offset, trials.response_mean[-4:-1], 0.4, label=label)
    right.set(xticks=range(3), xticklabels=["A", "B", "AB"], ylabel="Response", title="Test")
    right.legend(loc="upper right", frameon=False).axes.margins(y=0.3)

    events = art.events.query("outcome == 'resonance'")
    names = np.array(["", "A", "B", "AB"])[art.patterns[events.pattern, :2] @ [1, 2]]
    for (name, rows), marker in zip(events.groupby(names), "o^s", strict=True):
        left.plot(rows.time, rows.category, marker, color="0.2", fillstyle="none", label=name)
    left.set(xlabel="Time (s)", ylabel="ART category", yticks=range(3), title="Closed loop")
    left.legend(loc="center right", bbox_to_anchor=(1, 0.25), ncols=3)
    plt.show()

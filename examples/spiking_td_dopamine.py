"""TD error as the firing of dopamine-like neurons, driven by the spiking twin of a TD model.

With training, the burst moves from the US to the cue. An omitted US leaves a dip.
"""

import brian2 as b2
import matplotlib.pyplot as plt
import numpy as np
from brian2 import ms

import brian_conn as bc

TRAINING_TRIALS, NEURONS = 10, 200
CUE_TO_US = 300 * ms
protocol = bc.Protocol(
    ["-", f"{TRAINING_TRIALS}A+", "A-"], cs_duration=35, us_duration=5, iti=130, time_unit="10 ms"
)
twin = bc.SpikingCircuit(
    "td_csc",
    protocol,
    {"theta": 0.3, "tau_discount": 60, "tau_trace": 30, "spacing": 1.5},
    neurons=50,
    seed=1,
    record=False,
    name="twin",
)

# Noisy leaky neurons that fire tonically, so that a negative error shows as a pause.
b2.seed(1)
model = """
dv/dt = (0.85 + 3*error - v)/(20*ms) + 0.25*xi/sqrt(20*ms) : 1
error : 1"""
dopamine = b2.NeuronGroup(
    NEURONS, model, "euler", threshold="v > 1", reset="v = 0", clock=twin.clock, name="dopamine"
)
dopamine.v = np.linspace(0, 1, NEURONS)
relay = b2.Synapses(
    twin.adaptive, dopamine, "error_post = delta_pre : 1 (summed)", clock=twin.clock, name="relay"
)
relay.connect(i=0, j=range(NEURONS))
spikes = b2.SpikeMonitor(dopamine, name="spikes")
b2.Network(twin, dopamine, relay, spikes).run(twin.duration)

starts = twin.result().data.trial_start.values.ravel() * protocol.time_unit
trials = {"Before training": 1, "After training": TRAINING_TRIALS, "US omitted": -1}
edges, rates = np.arange(-100, 601, 20), {}
figure, panels = plt.subplots(2, 3, figsize=(9, 4), sharex=True, sharey="row", layout="constrained")
for (raster, histogram), (title, trial) in zip(panels.T, trials.items(), strict=True):
    times = (spikes.t - starts[trial]) / ms
    is_shown = (edges[0] <= times) & (times < edges[-1]) & (spikes.i < 40)
    raster.plot(times[is_shown], spikes.i[is_shown], "k|", markersize=2)
    raster.set_title(title)
    rates[title] = np.histogram(times, edges)[0] / NEURONS / 0.02
    histogram.stairs(rates[title], edges, fill=True)
    histogram.set_xlabel("Time from cue onset (ms)")
    for label, time in {"cue": 0, "US": CUE_TO_US / ms}.items():
        histogram.axvline(time, color="grey", linewidth=0.6)
        histogram.annotate(f"{label} ", (time, 0.9), xycoords=("data", "axes fraction"), ha="right")
panels[0, 0].set_ylabel("Neuron")
panels[1, 0].set_ylabel("Rate (Hz)")
plt.show()

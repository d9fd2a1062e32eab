"""A new learning rule: its scores on the phenomena, its spiking twin, and an STDP network."""

import brian2 as b2
import matplotlib.pyplot as plt
from brian2 import Hz, ms

import brian_conn as bc

# Each cue learns from a mixture of the shared error and its own.
rule = bc.load_model("rescorla_wagner").replace(
    name="mixed_error",
    synapses="""
    error = lam*z - sharing*prediction_post - (1 - sharing)*v*x_pre : 1
    dv/dt = theta*x_pre*error/time_unit : 1 (clock-driven)
    prediction_post = v*x_pre : 1 (summed)""",
    parameters={"theta": 0.3, "sharing": {"value": 0.9, "range": [0, 1]}},
)

scores = bc.score_phenomena(["rescorla_wagner", rule], samples=50, seed=0)
print(scores.pivot(index="phenomenon", columns="model", values="share").round(2))
scores.plot_heat_map()

phases = {"Pretraining": "6A+", "Compound": "6AB+", "Test": "#A/#B"}
protocol = bc.Protocol({"Blocking": phases}, us_duration=10, iti=60)
rate = bc.simulate(rule, protocol, seed=1)
twin = bc.simulate_spiking(rule, protocol, neurons=100, seed=1)

# The US makes the output neurons fire, and STDP strengthens the inputs that fired just before.
# No error limits that, so B gains as much weight as A: the network does not block.
b2.defaultclock.dt = 1 * ms
stimuli = bc.Stimuli(protocol, neurons=40, rate=40 * Hz, seed=1)
neurons = b2.NeuronGroup(
    10, "du/dt = -u/(20*ms) : 1", threshold="u > 1", reset="u = 0", method="exact"
)
us_synapses = b2.Synapses(stimuli.population("US"), neurons, on_pre="u_post += 0.08")
us_synapses.connect()
plastic = b2.Synapses(
    stimuli.spikes,
    neurons,
    """w : 1
    dpre_trace/dt = -pre_trace/(20*ms) : 1 (event-driven)
    dpost_trace/dt = -post_trace/(20*ms) : 1 (event-driven)""",
    on_pre="""u_post += w
    pre_trace += 1
    w = clip(w - 0.0002*post_trace*(1 - probe_pre), 0, 0.06)""",
    on_post="""post_trace += 1
    w = clip(w + 0.0015*pre_trace*(1 - probe_pre), 0, 0.06)""",
)
plastic.connect(f"stimulus_pre != {stimuli.index('US')}")
spikes = b2.SpikeMonitor(neurons)
weights = b2.StateMonitor(plastic, "w", record=True, dt=50 * ms)
b2.Network(stimuli, neurons, us_synapses, plastic, spikes, weights).run(stimuli.duration)
stdp = bc.measure(spikes, stimuli, weights=weights)

comparison = bc.compare({"rate": rate, "twin": twin, "STDP": stdp})
print(comparison.overall.dropna(axis=1, how="all").round(3))
comparison.plot()
plt.show()

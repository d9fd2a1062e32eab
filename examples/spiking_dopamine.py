"""Dopamine-gated STDP blocks if dopamine carries the prediction error, and not if it is the US."""

import brian2 as b2
import matplotlib.pyplot as plt
from brian2 import Hz, ms

import brian_conn as bc

b2.defaultclock.dt = 1 * ms
b2.seed(1)
protocol = bc.Protocol({"Blocking": ["10A+", "10AB+", "4#B"], "Control": ["", "10AB+", "4#B"]})
DOPAMINE = {"Prediction error": "prediction_error_pre/lam_pre", "Raw US": "z_pre"}

NEURON = """
dv/dt = (0.6 - v)/(20*ms) + 0.15*xi/sqrt(20*ms) : 1
dopamine : 1
"""
# Spike pairs leave an eligibility trace, which dopamine turns into a change of weight.
SYNAPSE = """
dw/dt = (1 - probe_pre)*eligibility*dopamine_post/(50*second) : 1 (clock-driven)
deligibility/dt = -eligibility/(50*ms) : 1 (clock-driven)
dpre_trace/dt = -pre_trace/(20*ms) : 1 (event-driven)
dpost_trace/dt = -post_trace/(20*ms) : 1 (event-driven)
"""
ON_PRE = "v_post += w; pre_trace += 1; eligibility -= 0.3*post_trace"
ON_POST = "post_trace += 1; eligibility += pre_trace"


def measure_rate_to_b(group, dopamine):
    """Train a fresh network. Fixed names let Brian2 reuse its compiled code."""
    stimuli = bc.Stimuli(protocol, group, seed=1, neurons=30, rate=40 * Hz, name="stimuli")
    circuit = bc.Circuit("rescorla_wagner", protocol, dt=1 * ms, record=False, name="circuit")
    neurons = b2.NeuronGroup(20, NEURON, "euler", threshold="v > 1", reset="v = 0", name="neurons")
    stdp = b2.Synapses(
        stimuli.spikes, neurons, SYNAPSE, ON_PRE, on_post=ON_POST, method="euler", name="stdp"
    )
    stdp.connect(f"stimulus_pre != {stimuli.index('US')}")
    stdp.w = 0.012
    release = f"dopamine_post = {dopamine} : 1 (summed)"
    modulation = b2.Synapses(circuit.adaptive, neurons, release, name="modulation")
    modulation.connect(i=circuit.index(group=group), j=range(len(neurons)))
    spikes = b2.SpikeMonitor(neurons, name="spikes")
    b2.Network(stimuli, circuit, neurons, stdp, modulation, spikes).run(stimuli.duration)
    trials = bc.measure(spikes, stimuli).trials
    return trials.response_mean[trials.type == "#B"].mean()


rates = {
    name: [measure_rate_to_b(group, dopamine) for group in protocol.groups]
    for name, dopamine in DOPAMINE.items()
}

figure, panels = plt.subplots(1, 2, figsize=(7, 3.2), layout="constrained")
for ax, (name, heights) in zip(panels, rates.items(), strict=True):
    ax.bar_label(ax.bar(list(protocol.groups), heights, color=["#0072B2", "#E69F00"]), fmt="%.1f")
    ax.set(title=f"Dopamine: {name}", ylabel="Rate to B alone (Hz)", ymargin=0.15)
plt.show()

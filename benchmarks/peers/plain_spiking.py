"""Spiking networks as one would write them in Brian2 alone."""

import brian2 as b2
import numpy as np
from brian2 import Hz, ms, mV

#: The blocking experiment: whether A, B and the US are on. Each trial and each ITI lasts 200 ms.
BLOCKING = [(1, 0, 1)] * 10 + [(1, 1, 1)] * 10 + [(0, 1, 0), (1, 0, 0)] * 2
PERIOD = 200 * ms
INPUTS = 100


def build_recurrent_network() -> list[b2.BrianObject]:
    """4,000 current-based integrate-and-fire neurons with 2% connectivity, and their monitor."""
    b2.seed(1)
    model = """
    dv/dt = (excitation + inhibition - (v + 49*mV))/(20*ms) : volt (unless refractory)
    dexcitation/dt = -excitation/(5*ms) : volt
    dinhibition/dt = -inhibition/(10*ms) : volt"""
    neurons = b2.NeuronGroup(
        4000,
        model,
        "exact",
        threshold="v > -50*mV",
        reset="v = -60*mV",
        refractory=5 * ms,
        name="n",
    )
    neurons.v = np.linspace(-60, -50, len(neurons)) * mV
    excitatory = b2.Synapses(neurons, neurons, on_pre="excitation += 1.62*mV", name="excitatory")
    inhibitory = b2.Synapses(neurons, neurons, on_pre="inhibition -= 9*mV", name="inhibitory")
    excitatory.connect("i < 3200", p=0.02)
    inhibitory.connect("i >= 3200", p=0.02)
    return [neurons, excitatory, inhibitory, b2.SpikeMonitor(neurons, name="monitor")]


def build_input_synapses(source: b2.Group, neurons: b2.Group) -> b2.Synapses:
    synapses = b2.Synapses(source, neurons, on_pre="excitation += 0.5*mV", name="input")
    synapses.connect(p=0.02)
    return synapses


def build_poisson_inputs() -> b2.PoissonGroup:
    """`INPUTS` neurons for each of A, B and the US."""
    levels = [level for trial in BLOCKING for level in (trial, (0, 0, 0))]
    table = b2.TimedArray(np.array(levels) * 100 * Hz, dt=PERIOD, name="table")
    rates = f"table(t, i//{INPUTS})"
    return b2.PoissonGroup(3 * INPUTS, rates, namespace={"table": table}, name="poisson")


def simulate_twin(outputs: int, size: int = 400) -> np.ndarray:
    """The Rescorla-Wagner twin on blocking, in one run. Returns v_A and v_B after each trial.

    Each of `outputs` output neurons has its own state and synapses.
    """
    rng, clock = np.random.default_rng(1), b2.Clock(1 * ms, name="clock")
    levels = [level for trial in BLOCKING for level in (trial, (0, 0, 0))]
    table = b2.TimedArray(np.array(levels, dtype=float), dt=PERIOD, name="levels")
    constants = {"unit": 10 * ms, "tau": 1.5 * ms, "lam": 0.1, "size": size, "levels": table}
    firing = {"threshold": "u > 1", "reset": "u -= 1", "method": "euler", "clock": clock}
    model = """
    dx/dt = (-0.3*x + 0.1*(1 - x)*levels(t, cue))/unit : 1
    cue : integer (constant)
    du/dt = 400*Hz*x : 1"""
    cues = b2.NeuronGroup(2 * size, model, name="cues", **firing)
    cues.cue = np.arange(2).repeat(size)
    us = b2.NeuronGroup(size, "du/dt = 100*Hz*levels(t, 2) : 1", name="us", **firing)
    model = """
    dy/dt = (-0.3*y + 0.5*(1 - y)*(prediction + lam*z))/unit : 1
    excitation = clip(y, 0, inf)**0.4 : 1
    du/dt = 400*Hz*excitation/(excitation + 0.5**0.4) : 1
    dz/dt = -z/tau : 1
    prediction : 1"""
    output = b2.NeuronGroup(outputs, model, name="output", order=1, **firing)
    for group in (cues, us, output):
        group.u = rng.random(len(group))
    model = """
    dtrace/dt = -trace/tau*int(trace > 1e-30) : 1 (clock-driven)
    dv/dt = (-0.0001*v + 0.1*trace*(lam*z_post - prediction_post))/unit : 1 (clock-driven)
    prediction_post = v*trace/size : 1 (summed)"""
    on_pre = "trace += 1/(400*Hz*tau)"
    plastic = b2.Synapses(cues, output, model, on_pre, method="euler", clock=clock, name="plastic")
    fixed = b2.Synapses(us, output, on_pre="z += 1/(size*100*Hz*tau)", clock=clock, name="fixed")
    plastic.summed_updaters["prediction_post"].order = -1
    plastic.connect()
    fixed.connect()
    spikes = b2.SpikeMonitor(output, name="spikes")
    weights = b2.StateMonitor(plastic, "v", True, dt=2 * PERIOD, name="weights")
    network = b2.Network(cues, us, output, plastic, fixed, spikes, weights)
    network.run(len(levels) * PERIOD, namespace=constants)
    by_trial = np.column_stack([weights.v[:, 1:], plastic.v[:]])
    return by_trial.reshape(2, size * outputs, -1).mean(axis=1).T

"""Conditioning against the CS-US interval, with the cue on until the US or only briefly."""

import matplotlib.pyplot as plt

import brian_conn as bc


def make_trials(interval, cue_stop):
    """Forty trials, and a probe whose window covers the time at which the US was due."""
    cue, us = bc.Stimulus("A", 0, cue_stop), bc.Stimulus("US", interval, interval + 5)
    return [bc.Trial([cue, us], count=40), bc.Trial([cue], probe=True, window=(0, interval + 5))]


intervals = (0, 5, 10, 15, 25, 40, 60, 80, 100, 125)
delay = bc.Protocol({f"ISI {t}": make_trials(t, t + 5) for t in intervals}, iti=300)
trace = bc.Protocol({f"ISI {t}": make_trials(t, 5) for t in intervals}, iti=300)

figure, axes = plt.subplots(1, 3, figsize=(12, 3.5), layout="constrained")
for ax, model in zip(axes, ("td_presence", "td_microstimulus", "hybrid"), strict=True):
    bc.simulate(model, delay).plot_interval_curve(label="Delay", ax=ax)
    bc.simulate(model, trace).plot_interval_curve(label="Trace", ax=ax)
    ax.set_title(model)
plt.show()

"""A plain Brian2 script for the blocking experiment: one group, one `Synapses` and a monitor.

Run it as a file. It does not import brian_conn.
"""

import brian2
import numpy as np

EQUATIONS = """
prediction : 1
dx/dt = (-0.3*x + 0.1*(1 - x)*level(t, i))/unit : 1
dy/dt = (-0.3*y + 0.5*(1 - y)*(prediction + 0.1*level(t, 2)))/unit : 1
"""
SYNAPSES = """
dv/dt = (-1e-4*v + 0.1*x_pre*(0.1*level(t, 2) - prediction_post))/unit : 1 (clock-driven)
prediction_post = v*x_pre : 1 (summed)
"""


def simulate():
    unit = 10 * brian2.ms
    trials = np.array([[1, 0, 1]] * 10 + [[1, 1, 1]] * 10 + [[0, 1, 0], [1, 0, 0]] * 2)
    levels = np.stack([trials, 0 * trials], axis=1).reshape(-1, 3)
    namespace = {"unit": unit, "level": brian2.TimedArray(levels, dt=20 * unit)}
    brian2.defaultclock.dt = 0.05 * unit
    group = brian2.NeuronGroup(3, EQUATIONS, method="euler")
    synapses = brian2.Synapses(group, group, SYNAPSES, method="euler")
    synapses.connect(i=[0, 1], j=[2, 2])
    monitor = brian2.StateMonitor(group, "y", record=2)
    brian2.Network(group, synapses, monitor).run(len(levels) * 20 * unit, namespace=namespace)
    return monitor.y


if __name__ == "__main__":
    simulate()

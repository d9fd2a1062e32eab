"""The blocking experiment under Rescorla-Wagner as a plain Brian2 `cpp_standalone` script.

It has the usual shape: sensory units, an adaptive unit and synapses, coupled once a step. That
makes it first order, so no practical step reaches the accuracy of the other peers.
"""

import tempfile
import time

import brian2 as b2
import numpy as np
from brian2.devices.device import reinit_and_delete

from .blocking import DEFAULTS, DURATION, TRIALS, stack_parameters


def time_simulation(params, steps):
    """Return the outputs, and the run time of the compiled program in seconds."""
    with tempfile.TemporaryDirectory() as directory:
        b2.set_device("cpp_standalone", directory=directory, with_output=False)
        b2.prefs.devices.cpp_standalone.openmp_threads = 0
        try:
            monitors = _build_and_run(
                dict(zip(DEFAULTS, stack_parameters(params).T, strict=True)), steps
            )
            start = time.perf_counter()
            b2.device.run(directory, with_output=False)
            seconds = time.perf_counter() - start
            responses, weights = monitors
            v = np.array(weights.v)[:, 1:].reshape(-1, 2, len(TRIALS)).swapaxes(1, 2)
            peak, mean = np.array(responses.peak)[:, 1::2], np.array(responses.mean)[:, 1::2]
            return np.dstack([peak, mean, v]), seconds
        finally:
            reinit_and_delete()
            b2.set_device("runtime")


def _build_and_run(parameters, steps):
    unit, n = 10 * b2.ms, len(parameters["theta"])
    segment_duration = DURATION * unit
    clock = b2.Clock(segment_duration / steps)
    levels = np.zeros((2 * len(TRIALS) + 1, 3))
    levels[:-1:2] = TRIALS
    namespace = {
        **DEFAULTS,
        "unit": unit,
        "steps": steps,
        "stimulus": b2.TimedArray(levels, segment_duration),
    }
    del namespace["alpha"], namespace["theta"]
    common = {"clock": clock, "namespace": namespace, "method": "rk2"}
    sensory = b2.NeuronGroup(
        2 * n,
        """dx/dt = (-alpha*x + k1*(k2 - x)*cs)/unit : 1
        cs = stimulus(t, i % 2) : 1 (constant over dt)
        alpha : 1 (constant)""",
        order=2,
        **common,
    )
    adaptive = b2.NeuronGroup(
        n,
        """dy/dt = (-beta*y + k3*(k4 - y)*(prediction + lam*z))/unit : 1
        z = stimulus(t, 2) : 1 (constant over dt)
        prediction : 1
        peak : 1
        mean : 1""",
        order=2,
        **common,
    )
    synapses = b2.Synapses(
        sensory,
        adaptive,
        """dv/dt = (-gamma*v + theta*x_pre*(lam*z_post - prediction_post))/unit : 1 (clock-driven)
        prediction_post = v*x_pre : 1 (summed)
        theta : 1 (constant)""",
        order=1,
        **common,
    )
    synapses.summed_updaters["prediction_post"].order = 0
    synapses.connect(i=np.arange(2 * n), j=np.arange(2 * n) // 2)
    sensory.alpha, synapses.theta = parameters["alpha"].repeat(2), parameters["theta"].repeat(2)
    adaptive.run_regularly(
        """excitation = clip(y, 0, inf)**p
        response = excitation/(excitation + A**p)
        peak = clip(response, peak, inf)
        mean += response/steps""",
        when="end",
    )
    adaptive.run_regularly("peak = 0; mean = 0", dt=segment_duration, when="after_start")
    monitors = (
        b2.StateMonitor(adaptive, ["peak", "mean"], record=True, dt=segment_duration),
        b2.StateMonitor(synapses, "v", record=True, dt=2 * segment_duration),
    )
    b2.Network(sensory, adaptive, synapses, *monitors).run(
        2 * len(TRIALS) * segment_duration + clock.dt
    )
    return monitors

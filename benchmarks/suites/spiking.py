"""The spiking twin, and the cost of putting a network through a protocol."""

import time
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial

import brian2
import numpy as np
import pandas as pd

import brian_conn as bc
from benchmarks.harness import Row, compare_times, format_seconds
from benchmarks.peers import plain_spiking

ROUND_COUNT = 3


def run_suite() -> Iterator[Row]:
    yield from measure_twin_speed()
    yield from measure_scaling()
    yield from measure_stimuli_overhead()
    yield measure_memory()


def simulate_twin(protocol: object = "blocking", **options: object) -> pd.DataFrame:
    return bc.simulate_spiking("rescorla_wagner", protocol, seed=1, record=False, **options).trials


def measure_twin_speed() -> Iterator[Row]:
    exact = bc.simulate("rescorla_wagner", "blocking").trials[["v_A", "v_B"]].to_numpy()
    for outputs, network in ((10, "the same network"), (1, "one with a single output neuron")):
        plain = partial(plain_spiking.simulate_twin, outputs)
        error = 100 * abs(plain() - exact).max() / exact.max()
        ours, peer = time_interleaved(simulate_twin, plain)
        case = f"Twin on blocking, 400 neurons, against {network}"
        yield compare_times(case, ours, {f"plain Brian2 (weight error {error:.2g}%)": peer})


def measure_scaling() -> Iterator[Row]:
    cases = {
        "synapses": [partial(simulate_twin, bc.Protocol("2A+"), neurons=n) for n in (10**4, 10**5)],
        "duration": [partial(simulate_twin, bc.Protocol(f"{count}A+")) for count in (20, 200)],
    }
    for name, calls in cases.items():
        small, large = time_interleaved(*calls)
        detail = f"{format_seconds(small)}, then {format_seconds(large)}"
        yield Row(f"Twin's time at ten times the {name}", detail, large / small)


def measure_stimuli_overhead() -> Iterator[Row]:
    duration = 2 * len(plain_spiking.BLOCKING) * plain_spiking.PERIOD

    def run_network(
        source: brian2.Group, *other_objects: brian2.BrianObject
    ) -> brian2.SpikeMonitor:
        objects = plain_spiking.build_recurrent_network()
        synapses = plain_spiking.build_input_synapses(source, objects[0])
        brian2.Network(*objects, synapses, *other_objects).run(duration, namespace={})
        return objects[-1]

    def run_with_spikes() -> object:
        stimuli = bc.Stimuli("blocking", seed=1, neurons=plain_spiking.INPUTS, name="stimuli")
        return bc.measure(run_network(stimuli.spikes, stimuli), stimuli).trials

    def run_with_levels() -> object:
        stimuli = bc.Stimuli("blocking", seed=1, neurons=0, name="stimuli")
        objects = plain_spiking.build_recurrent_network()
        brian2.Network(*objects, stimuli).run(duration, namespace={})
        return bc.measure(objects[-1], stimuli).trials

    def run_with_poisson_group() -> object:
        source = plain_spiking.build_poisson_inputs()
        return run_network(source, source)

    def run_without_input() -> None:
        brian2.Network(*plain_spiking.build_recurrent_network()).run(duration, namespace={})

    for case, with_stimuli, bare in (
        (
            "Poisson spikes, over a PoissonGroup with a TimedArray",
            run_with_spikes,
            run_with_poisson_group,
        ),
        ("levels, over no input at all", run_with_levels, run_without_input),
    ):
        total_time, baseline_time = time_interleaved(with_stimuli, bare)
        detail = f"{format_seconds(total_time)}; without Stimuli {format_seconds(baseline_time)}"
        yield Row(f"4,000 neurons: {case}", detail, 100 * (total_time / baseline_time - 1), "%")


def time_interleaved(*calls: Callable[[], object]) -> np.ndarray:
    """Return the least CPU time of each call. Interleaving cancels drift."""
    times = np.empty((ROUND_COUNT, len(calls)))
    for index in np.ndindex(times.shape):
        start = time.process_time()
        calls[index[1]]()
        times[index] = time.process_time() - start
    return times.min(axis=0)


def measure_memory() -> Row:
    """The same trials with longer ITIs, so that the result has the same size."""
    peaks = []
    for iti in (380, 3980):
        tracemalloc.start()
        simulate_twin(bc.Protocol("4A+", iti=iti))
        peaks.append(tracemalloc.get_traced_memory()[1] / 1e6)
        tracemalloc.stop()
    detail = f"{peaks[0]:.1f} MB for 16,000 steps, {peaks[1]:.1f} MB for 160,000"
    return Row("Twin's peak memory at ten times the duration", detail, peaks[1] / peaks[0])

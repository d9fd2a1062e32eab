"""Limits are checked before memory is allocated, and tables grow linearly with the design."""

import tracemalloc

import numpy as np
import pytest

import brian_conn as bc
from brian_conn.batch.plan import build_plan
from brian_conn.protocol.protocol import merge_phase_orders
from brian_conn.protocol.timing import Pulse, scan_pulses


def measure_peak_memory(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("trials", "options", "message"),
    [
        ("!50ABC+/50DEF-", {"subjects": 10**6}, "values in the result"),
        ("!25A+/25B-", {"subjects": 10**6, "record": True}, "recorded values"),
        ("!500A+/500B-", {"subjects": 10**6}, "Too many"),
        ("9000A+", {"sweep": {"iti": np.arange(20_000)}}, "values in the result"),
    ],
)
def test_oversized_run_is_rejected_before_schedule_is_drawn(trials, options, message):
    model, protocol = bc.load_model("rescorla_wagner"), bc.Protocol(trials)

    def assert_rejected():
        with pytest.raises(bc.InputError, match=message):
            build_plan(model, protocol, **options)

    assert measure_peak_memory(assert_rejected) < 20e6


def test_memory_is_linear_in_phases_with_distinct_parameters_and_cues():
    def simulate_phases(count):
        phases = [bc.Phase(f"(c{k})+", params={f"theta[c{k}]": 0.2}) for k in range(count)]
        bc.simulate("rescorla_wagner", bc.Protocol(phases), keep="Phase 1", record=False)

    simulate_phases(2)  # compiles the kernel
    small, large = (measure_peak_memory(lambda n=n: simulate_phases(n)) for n in (100, 1000))
    assert large < 12 * small


@pytest.mark.parametrize("engine", ["fused", "network"])
def test_overrides_apply_during_their_phase_only(engine):
    model = bc.Model(
        adaptive="response = gain : 1",
        synapses="dv/dt = rate/time_unit : 1 (clock-driven)",
        parameters={"rate": 1, "gain": 1},
    )
    overrides = [{"rate[A]": 2}, {"rate[B]": 4, "rate": 3, "gain": 5}, {}, {"rate[B]": 0}, {}]
    phases = [bc.Phase("AB+", params=params) for params in overrides]
    protocol = bc.Protocol(phases, cs_duration=1, iti=0)
    trials = bc.simulate(model, protocol, sweep={"rate[B]": [7]}, engine=engine, dt=0.1).trials
    np.testing.assert_allclose(trials.v_A, np.cumsum([2, 3, 1, 1, 1]))
    np.testing.assert_allclose(trials.v_B, np.cumsum([7, 4, 7, 0, 7]))
    np.testing.assert_allclose(trials.response_peak, [1, 5, 1, 1, 1])


@pytest.mark.parametrize("seed", range(5))
def test_scan_pulses_agrees_with_an_exhaustive_search(seed):
    bounds = np.random.default_rng(seed).integers(1, 12, (20, 2)).cumsum(axis=1).tolist()
    pulses = [Pulse(start, stop, f"c{index}") for index, (start, stop) in enumerate(bounds)]
    expected = [
        (edge, {pulse for pulse in pulses if pulse.start <= edge < pulse.stop})
        for edge in sorted({0, 5.5, *np.ravel(bounds)})
    ]
    assert [(edge, set(active)) for edge, active in scan_pulses(pulses, (0, 5.5))] == expected


def test_phase_order_inserts_a_new_phase_before_the_next_listed_one():
    assert merge_phase_orders(["ad", "bcde", "fa", "g"]) == tuple("fabcdeg")

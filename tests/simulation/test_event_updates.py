"""Statements at events, against values worked out by hand or by a plain loop."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import brian_conn as bc

ENGINES = ["fused", "network"]
DELTA_RULE = bc.Model(
    adaptive="prediction : 1\nresponse = prediction : 1",
    synapses="v : 1\nprediction_post = v*present_pre : 1 (summed)",
    on_trial_end={"synapses": "v += rate*present_pre*(outcome - prediction_post)"},
    parameters={"rate": 0.2},
)
#: Logs its events, and mixes them with a differential equation.
EVENT_LOG = bc.Model(
    sensory="""
        dx/dt = -x/(10*time_unit) : 1
        onset_count : 1
        duration : 1
        pause : 1""",
    adaptive="""
        a : 1
        b : 1
        doubled = 2*a : 1
        total : 1
        us_count : 1
        end_time : 1
        response = total : 1""",
    synapses="v : 1\ntotal_post = v : 1 (summed)",
    lateral="w : 1",
    lateral_diagonal=True,
    on_onset={
        "sensory": "x += cs; onset_count += 1; pause = since_offset",
        "adaptive": "us_count += z",
        "lateral": "w += 1 + is_diagonal",
    },
    on_offset={"sensory": "duration = since_onset"},
    on_trial_start={"synapses": "v += a"},
    on_trial_end={
        "adaptive": "previous = a\na += 1\nb = doubled + previous + total\nend_time = t/time_unit",
        "synapses": "v += 100*a",
    },
    learned=["v"],
)


def compute_delta_rule(trials, rate):
    weights, rows = np.zeros(2), []
    for *present, outcome, learns in trials:
        prediction = weights @ present
        weights = weights + learns * rate * np.array(present) * (outcome - prediction)
        rows.append([prediction, *weights])
    return rows


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("record", [False, True])
@pytest.mark.parametrize("iti", [0, 20])
def test_trial_level_rule_matches_a_loop(engine, record, iti):
    protocol = bc.Protocol(["2A+", "A>B++", "#B", "B-", "+"], iti=iti)
    trials = [(1, 0, 1, 1)] * 2 + [(1, 1, 2, 1), (0, 1, 0, 0), (0, 1, 0, 1), (0, 0, 1, 1)]
    rates = np.linspace(0.1, 0.9, 40)
    result = bc.simulate(DELTA_RULE, protocol, sweep={"rate": rates}, engine=engine, record=record)
    expected = np.concatenate([compute_delta_rule(trials, rate) for rate in rates])
    assert_allclose(result.trials[["response_mean", "v_A", "v_B"]], expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("engine", ENGINES)
def test_each_subject_follows_its_own_trials(engine):
    protocol = bc.Protocol("!4A+/4AB-", iti=(1, 9))
    trials = bc.simulate(
        DELTA_RULE, protocol, subjects=11, seed=1, engine=engine, record=False
    ).trials
    for _, rows in trials.groupby("subject"):
        inputs = [(1, "B" in label, "+" in label, 1) for label in rows.type]
        assert_allclose(
            rows[["response_mean", "v_A", "v_B"]], compute_delta_rule(inputs, 0.2), atol=1e-12
        )


@pytest.mark.parametrize("engine", ENGINES)
def test_onsets_and_offsets_reach_their_own_units(engine):
    protocol = bc.Protocol(["A++", "A>B-"], cs_duration=10, us_duration=2, iti=5, context="X")
    final = bc.simulate(EVENT_LOG, protocol, engine=engine).data.squeeze()
    assert_allclose(final.onset_count_final, [2, 1, 1])
    assert_allclose(final.duration_final, [10, 10, 0], atol=1e-6)
    assert final.pause_final[0] == pytest.approx(5)
    assert final.us_count_final == 2
    assert_allclose(final.w_final, [[4, 2, 2], [1, 2, 1], [1, 1, 2]])
    expected = [np.exp(-4) + np.exp(-2.5), np.exp(-1.5), np.exp(-4)]
    assert_allclose(final.x_final, expected, atol=1e-5 if engine == "fused" else 1e-3)


@pytest.mark.parametrize("engine", ENGINES)
def test_statements_are_sequential_and_sections_are_simultaneous(engine):
    protocol = bc.Protocol(["2A+", "#A"], cs_duration=10, iti=5, window=(0, 12))
    result = bc.simulate(EVENT_LOG, protocol, engine=engine)
    # v gains a at each start, and 100 times the earlier a at each end, except in the probe.
    assert_allclose(result.trials.v_A, [0, 101, 101])
    final = result.data.squeeze()
    assert (final.a_final, final.b_final) == (3, 2 * 3 + 2 + 101)
    assert final.end_time_final == pytest.approx(42)


def test_update_that_is_not_finite_raises_simulation_error():
    with pytest.raises(bc.SimulationError, match="'v' diverged in trial 2"):
        bc.simulate(DELTA_RULE, bc.Protocol("5A+"), {"rate": 1e100}, record=False)


@pytest.mark.parametrize(
    ("statements", "message"),
    [
        ({"synapse": "v += 1"}, "Unknown section 'synapse'"),
        ({"synapses": "v += rat"}, "Unknown name 'rat'"),
        ({"synapses": "vv = v + 1"}, "Unknown state variable 'vv'"),
        ({"synapses": "rate = 1"}, "'rate' is a parameter"),
        ({"adaptive": "prediction = 1"}, "'prediction' is a sum"),
        ({"adaptive": "response = 1"}, "'response' is a subexpression"),
        ({"sensory": "cs = 1"}, "'cs' is supplied by the library"),
        ({"sensory": "v = 1"}, "Only the 'synapses' statements can assign it"),
        ({"synapses": "v += t"}, "Wrong units"),
        ({"synapses": "v += xi*second**0.5"}, "use randn"),
        ({"synapses": "v += 1 : 1"}, "is not a statement"),
        ({"synapses": "import os"}, "not an assignment"),
        ({"synapses": "v = __import__(v)"}, "Unknown function"),
        ({"synapses": "v = v.real"}, "only arithmetic"),
        ({"synapses": "v = 'a'"}, "Invalid character"),
    ],
)
def test_invalid_statement_raises_input_error(statements, message):
    with pytest.raises(bc.InputError, match=message):
        DELTA_RULE.replace(on_trial_end=statements)

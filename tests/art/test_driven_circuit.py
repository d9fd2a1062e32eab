"""ART1Circuit with its input from other Brian2 objects, and in a loop with a Circuit."""

import runpy
from pathlib import Path

import brian2
import numpy as np
import pytest
from brian2 import Hz, ms

import brian_conn as bc

EXAMPLE = Path(__file__).parents[2] / "examples" / "art_conditioning_loop.py"
run_closed_loop = runpy.run_path(str(EXAMPLE))["run_closed_loop"]


def create_stimuli(trials):
    protocol = bc.Protocol(trials, cs_duration=12, us_duration=2, iti=4, time_unit=1 * ms)
    return bc.Stimuli(protocol, neurons=0, dt=1)


@pytest.mark.parametrize(("complement", "pause"), [(False, False), (False, True), (True, False)])
def test_stimuli_give_same_search_as_array(complement, pause):
    X = np.random.default_rng(0).random((14, 5)) < 0.5
    X[~X.any(axis=1)] = True
    stimuli = create_stimuli(["".join(np.array([*"ABCDE"])[row]) + "+" for row in X])
    options = {"rho": 0.6, "max_categories": 12, "complement": complement, "pause": pause}
    art = bc.ART1Circuit(stimuli, **options)
    brian2.Network(stimuli, art).run(stimuli.duration)
    presented = art.patterns[:, :5]
    assert np.array_equal(presented[presented.any(axis=1)], X)
    assert (len(presented) > len(X)) == complement  # an ITI's complement is a pattern
    expected = bc.ART1Circuit(presented, **options).run()
    assert (expected.events.outcome == "reset").any()
    assert art.events.drop(columns="time").equals(expected.events.drop(columns="time"))
    assert np.array_equal(art.labels, expected.labels)
    assert np.array_equal(art.templates, expected.templates)


def test_outcomes_are_no_input():
    protocol = bc.Protocol(["A(food)", "B(shock)"], us=["food", "shock"], iti=4)
    stimuli = bc.Stimuli(protocol, neurons=0, dt=1)
    art = bc.ART1Circuit(stimuli)
    brian2.Network(stimuli, art).run(stimuli.duration)
    assert art.patterns.tolist() == [[1, 0], [0, 1]]


def test_probe_trials_do_not_learn():
    stimuli = create_stimuli(["AB+", "#A", "#C"])
    art = bc.ART1Circuit(stimuli, max_categories=1)  # a rejected probe causes no warning
    brian2.Network(stimuli, art).run(stimuli.duration)
    assert (art.labels.tolist(), art.templates.tolist()) == ([0, 0, -1], [[1, 1, 0]])


def test_output_holds_winner_until_vigilance_exceeds_its_match():
    stimuli = create_stimuli(["AB+"])
    art = bc.ART1Circuit(stimuli, rho=0.5, templates=[[1, 0]], max_categories=2)
    spikes = brian2.SpikeMonitor(art.output)
    network = brian2.Network(stimuli, art, spikes)
    network.run(5 * ms)
    art.orienting.rho = 0.6
    network.run(stimuli.duration - 5 * ms)
    steps = [np.round(times / ms).tolist() for times in spikes.spike_trains().values()]
    assert steps == [[1, 2, 3, 4], [7, 8, 9, 10, 11]]  # step 5 is the onset, and 6 the reset
    assert art.labels.tolist() == [0, 1]


def test_poisson_population_gives_one_pattern_for_each_change():
    X = np.array([[1, 1, 0, 0], [0, 0, 1, 1], [0, 0, 0, 0], [0, 0, 1, 1], [1, 1, 1, 0]] * 3)
    is_spike = np.random.default_rng(0).random((len(X) * 70, 200)) < (
        0.005 + 0.1 * X.repeat(70, axis=0).repeat(50, axis=1)
    )
    steps, indices = np.nonzero(is_spike)
    population = brian2.SpikeGeneratorGroup(200, indices, steps * ms, dt=1 * ms)
    art = bc.ART1Circuit(population, max_categories=4, rate=100 * Hz, neurons=50, dt=1 * ms)
    brian2.Network(population, art).run(len(is_spike) * ms)
    expected = X[X.any(axis=1)]
    assert np.array_equal(art.patterns, expected)
    assert np.array_equal(art.labels, bc.ART1(max_passes=1).fit_predict(expected))


def test_invalid_source_raises_input_error():
    stimuli, population = create_stimuli(["A+"]), brian2.PoissonGroup(4, 10 * Hz)
    for X, options, message in (
        (population, {}, "rate must be a frequency"),
        (population, {"rate": 10 * Hz, "neurons": 3}, "no multiple of neurons=3"),
        (population, {"rate": 10 * Hz, "tau": 5}, "tau must be a time"),
        (stimuli.levels, {"rate": 10 * Hz}, "X must be a group that fires spikes"),
        (stimuli, {"rate": 10 * Hz}, "rate applies only"),
        ([[1]], {"neurons": 1}, "neurons applies only"),
        (stimuli, {"dynamics": "shunting"}, "needs X as an array"),
    ):
        with pytest.raises(bc.InputError, match=message):
            bc.ART1Circuit(X, **options)
    art = bc.ART1Circuit(stimuli)
    with pytest.raises(bc.InputError, match="put both into a Network"):
        art.run()
    with pytest.raises(ValueError, match="not the object on which it depends"):
        brian2.Network(art).run(1 * ms)


def test_driven_circuit_must_have_trials_of_stimuli():
    protocol = bc.Protocol("!10A+/10B-", iti=20)
    art = bc.ART1Circuit(bc.Stimuli(protocol, seed=0))
    circuit = bc.Circuit("rescorla_wagner", protocol, seed=1, dt=1)
    with pytest.raises(bc.InputError, match="same seed"):
        circuit.drive("A", art.output[:1], art.output_rate)


NEGATIVE_PATTERNING = ["6A+/6B+/6AB-", "#A/#B/#AB", "#C"]
BICONDITIONAL = ["9AB+/9CD+/9AD-/9BC-", "#AB/#CD/#AD/#BC", "#EFGH"]


def compute_discrimination(trials):
    """Return the weakest probe response to a reinforced type minus the strongest to another."""
    responses = trials[trials.type.str.startswith("#")].response_mean.to_numpy()[:-1]
    return responses[:2].min() - responses[2:].max()


@pytest.mark.parametrize("phases", [NEGATIVE_PATTERNING, BICONDITIONAL], ids=lambda p: p[0])
def test_discrimination_needs_vigilance_feedback(phases):
    closed, cut = (compute_discrimination(run_closed_loop(phases, gain)[0]) for gain in (0.5, 0))
    assert closed > 0.15
    assert cut < 0.01


@pytest.mark.parametrize(("compound", "category_count"), [("2AB+", 2), ("2AB-", 3)])
def test_compound_gets_category_only_if_its_outcome_differs(compound, category_count):
    _, art = run_closed_loop(["5A+/5B+", compound, "#C"], gain=0.5)
    assert len(art.templates) == category_count


@pytest.mark.parametrize("target", ["cpp_standalone"], indirect=True)
def test_closed_loop_on_standalone(target):
    trials, art = run_closed_loop(NEGATIVE_PATTERNING, gain=0.5)
    assert art.templates.tolist() == [[1, 0, 0], [0, 1, 0], [1, 1, 0]]
    assert compute_discrimination(trials) > 0.15

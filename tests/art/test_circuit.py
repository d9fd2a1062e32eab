"""The stepped circuit, and what both forms share."""

import brian2
import numpy as np
import pytest
from brian2 import ms

from brian_conn import ART1, ART1Circuit, InputError
from tests.art.oracle import (
    BOUNDARY_CASES,
    RECORDS,
    WORKED_CASES,
    generate_case,
    get_circuit_outcome,
)

LETTERS, ABCAD = WORKED_CASES[3:]
# The oracle cases include full F2 layers. test_capacity.py tests the warning.
pytestmark = pytest.mark.filterwarnings("ignore:.*patterns found no category")


@pytest.mark.parametrize("target", ["numpy", "cython"], indirect=True)
def test_circuit_matches_reference(target):
    for index, case in enumerate([*WORKED_CASES, *BOUNDARY_CASES, *map(generate_case, range(12))]):
        circuit = ART1Circuit(case.X, **case.parameters, pause=index % 2 == 0).run()
        assert get_circuit_outcome(circuit) == case.expected


@pytest.mark.parametrize("target", ["cpp_standalone"], indirect=True)
def test_standalone_run_stops_after_last_pattern(target):
    circuit = ART1Circuit(LETTERS.X, **LETTERS.parameters)
    gain = brian2.StateMonitor(circuit.gain, "g", record=0)
    assert get_circuit_outcome(circuit.run(gain)) == LETTERS.expected
    assert len(gain.t) == len(LETTERS.X) + len(circuit.events) + 1


def test_monitors_record_each_search_stage():
    circuit = ART1Circuit([[1, 1, 0]], 0.9, max_categories=2, templates=[[1, 0, 1]], pause=True)
    monitors, resets = circuit.monitors(), brian2.SpikeMonitor(circuit.orienting)
    drives = brian2.StateMonitor(circuit.f2, "drive", record=True, when="end")
    circuit.run(monitors, resets, drives)
    assert monitors["f1"].x.T.tolist() == [[1, 1, 0], [1, 0, 0], [1, 1, 0], [1, 1, 0], [0, 0, 0]]
    assert monitors["gain"].g[0].tolist() == [1, 0, 1, 0, 0]
    assert monitors["f2"].y.T.tolist() == [[0, 0], [1, 0], [0, 0], [0, 1], [0, 0]]
    assert monitors["orienting"].a[0].tolist() == [0, 1, 0, 0, 0]
    assert resets.t / ms == pytest.approx([0.1])
    assert drives.drive[:, 0] == pytest.approx([2 / 3, 0])
    assert circuit.events.match.tolist() == [0.5, 1]
    assert circuit.bottom_up.w[:] == pytest.approx(np.array([1, 0, 1, 1, 1, 0]) * 2 / 3)


def test_recoding_is_unstable_without_two_thirds_rule():
    circuit = ART1Circuit(ABCAD.X, **ABCAD.parameters, two_thirds_rule=False).run()
    assert circuit.labels.tolist() == RECORDS[4]["labels_without_two_thirds_rule"]


def test_circuits_join_running_network_and_idle():
    circuits = [ART1Circuit(case.X, **case.parameters) for case in WORKED_CASES[:2]]
    network = brian2.Network(brian2.NeuronGroup(1, "v : 1"))
    network.run(1 * ms)
    network.add(circuits)
    network.store()
    network.run(0.4 * ms)
    assert circuits[0].labels.tolist() == WORKED_CASES[0].expected.labels[:2]
    network.restore()
    network.run(10 * ms)
    assert network.t / ms == pytest.approx(11)
    assert [get_circuit_outcome(circuit) for circuit in circuits] == [
        c.expected for c in WORKED_CASES[:2]
    ]


def test_magic_network_includes_circuit():
    circuit = ART1Circuit(WORKED_CASES[0].X, **WORKED_CASES[0].parameters)
    brian2.run(circuit.duration)
    assert get_circuit_outcome(circuit) == WORKED_CASES[0].expected


@pytest.mark.parametrize("route", ["summed", "spike"])
def test_user_synapses_modulate_vigilance(route):
    circuit = ART1Circuit([[1, 1, 0, 0], [1, 1, 1, 0], [1, 1, 1, 0]], rho=0.5)
    if route == "summed":
        source = brian2.NeuronGroup(1, "level = 0.5 + 0.4*int(t > 0.35*ms) : 1")
        modulator = brian2.Synapses(source, circuit.orienting, "rho_post = level_pre : 1 (summed)")
    else:
        source = brian2.SpikeGeneratorGroup(1, [0], [0.4] * ms)
        modulator = brian2.Synapses(source, circuit.orienting, on_pre="rho_post += 0.4")
    modulator.connect()
    circuit.run(source, modulator)
    assert circuit.labels.tolist() == [0, 0, 1]
    assert circuit.events.rho.tolist() == pytest.approx([0.5, 0.5, 0.9, 0.9])


def test_learning_can_be_disabled_between_runs():
    circuit = ART1Circuit([[1, 1, 0], [1, 0, 0], [0, 0, 1]], rho=0.5)
    network = brian2.Network(circuit)
    network.run(0.1 * ms)
    circuit.learning = False
    network.run(circuit.duration)
    assert (circuit.labels.tolist(), circuit.templates.tolist()) == ([0, 0, -1], [[1, 1, 0]])


@pytest.mark.parametrize("learning", [False, True])
def test_to_circuit_matches_estimator(learning):
    art = ART1(0.7, complement=True).partial_fit(LETTERS.X[:10])
    circuit = art.to_circuit(LETTERS.X, learning=learning).run()
    labels = art.partial_fit(LETTERS.X).labels_ if learning else art.predict(LETTERS.X)
    assert np.array_equal(circuit.labels, labels)
    assert np.array_equal(circuit.templates, art.templates_)


def test_short_runs_use_numpy_and_share_generated_code():
    def get_generated_code(circuit):
        runners = circuit._private_network.sorted_objects
        objects = [runner.codeobj for runner in runners if getattr(runner, "codeobj", None)]
        assert {type(code).__name__ for code in objects} == {"NumpyCodeObject"}
        return [code.code.run for code in objects]

    brian2.prefs.codegen.target = "auto"
    first, second = (ART1Circuit(case.X, **case.parameters).run() for case in WORKED_CASES[:2])
    assert first.name != second.name
    assert get_generated_code(first) == get_generated_code(second)


def test_state_before_and_after_run():
    circuit = ART1Circuit([[0, 0], [1, 0]])
    assert (len(circuit.labels), len(circuit.events), circuit.templates.shape) == (0, 0, (0, 2))
    assert "stepped, 2 patterns" in repr(circuit)
    assert circuit.run().labels.tolist() == [-1, 0]
    with pytest.raises(InputError, match="all its patterns"):
        circuit.run()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"X": [[0, 3]]}, "row 0, column 1 is 3"),
        ({"dynamics": "shunt"}, "Did you mean 'shunting'"),
        ({"vigilance": 0.5}, "Unknown argument 'vigilance'"),
        ({"tau_z": 5 * ms}, "only with dynamics='shunting'"),
        ({"max_categories": None}, "max_categories must be a whole number"),
        ({"max_categories": 10**9}, "Too many F2 nodes.*limit is 5,000.*ART1 estimator"),
        ({"initial_weight": 0.7}, "< L/"),
        ({"dt": 0.1}, "dt must be a time"),
        ({"templates": [[1, 0, 1]]}, "templates: got 3 columns"),
        ({"templates": [[0, 0]]}, "row 0 has no ones"),
        ({"templates": [[1, 0], [0, 1]], "max_categories": 1}, "got 2 rows"),
    ],
)
def test_invalid_argument_raises_input_error(options, message):
    with pytest.raises(InputError, match=message):
        ART1Circuit(**{"X": [[0, 1]], **options})


@pytest.mark.parametrize("dynamics", ["stepped", "shunting"])
@pytest.mark.parametrize("route", ["spike", "summed", "poisson", "run_regularly", "top_down"])
def test_external_input_to_f1_is_rejected(dynamics, route):
    circuit = ART1Circuit([[0, 0]], dynamics=dynamics)
    source = brian2.SpikeGeneratorGroup(2, [0], [0] * ms)
    target = circuit.f1
    if route == "poisson":
        writer = brian2.PoissonInput(target, "I", 1, 1 / ms, 1)
    elif route == "run_regularly":
        writer = target.run_regularly("I = 1")
    else:
        code = {"on_pre": "V += 1" if route == "top_down" else "I_post = 1"}
        code = {"model": "I_post = 1 : 1 (summed)"} if route == "summed" else code
        writer = brian2.Synapses(source, target, **code)
        writer.connect()
    with pytest.raises(InputError, match=r"writes to f1\.[IV].*only from X.*orienting\.rho"):
        circuit.run(source, writer)
    with pytest.raises(brian2.core.base.BrianObjectException) as caught:
        brian2.Network(circuit, source, writer).run(1 * ms)
    assert isinstance(caught.value.__cause__, InputError)

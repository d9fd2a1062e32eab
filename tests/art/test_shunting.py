import brian2
import numpy as np
import pytest
from brian2 import ms

from brian_conn import ART1Circuit, BrianConnWarning, InputError
from tests.art.oracle import (
    BOUNDARY_CASES,
    RECORDS,
    WORKED_CASES,
    generate_case,
    get_circuit_outcome,
)

# The oracle cases include full F2 layers. test_capacity.py tests the warning.
pytestmark = pytest.mark.filterwarnings("ignore:.*patterns found no category")


def make_circuit(X, **options):
    return ART1Circuit(X, dynamics="shunting", **options)


def make_fast_circuit(case, **options):
    """Use fast learning, and a presentation just long enough for the longest search."""
    presentation = (30 + 15 * max(map(len, case.expected.resets))) * ms
    timing = {"tau_z": 1 * ms, "presentation": presentation, "gap": 10 * ms}
    return make_circuit(case.X, **case.parameters, **timing, **options)


@pytest.mark.parametrize("case", [*WORKED_CASES[:3], WORKED_CASES[4], *BOUNDARY_CASES])
def test_circuit_matches_reference(case):
    assert get_circuit_outcome(make_fast_circuit(case).run()) == case.expected


@pytest.mark.parametrize("seed", range(3))
def test_random_cases_match_reference(seed):
    case = generate_case(seed, row_count=5, widths=(4, 6), Ls=(1.1, 2, 50), min_initial_weight=0.05)
    assert get_circuit_outcome(make_fast_circuit(case).run()) == case.expected


def test_default_presentation_covers_long_search():
    templates = np.tri(32, 40)  # nested, so their drives differ
    options = {"rho": 0.9, "L": 20, "initial_weight": 0.001, "max_categories": 33}
    circuit = make_circuit(np.ones((1, 40)), templates=templates, **options).run()
    assert circuit.events.category.tolist() == [*range(31, -1, -1), 32]
    assert circuit.events.time.max() > 0.3
    assert make_circuit(np.ones((1, 40)), max_categories=31).duration < 331 * ms


def test_lowest_index_wins_among_many_tied_nodes():
    timing = {"presentation": 40 * ms, "gap": 10 * ms}
    circuit = make_circuit(
        np.ones((1, 30)), rho=0.01, max_categories=30, templates=np.eye(30), **timing
    )
    assert circuit.run().labels.tolist() == [0]


def test_weak_drive_activates_node():
    circuit = make_circuit(np.eye(400)[:2], max_categories=2, presentation=15 * ms, gap=10 * ms)
    assert circuit.run().labels.tolist() == [0, 1]


def test_residual_activity_does_not_decide_tie():
    timing = {"presentation": 55 * ms, "gap": 10 * ms}
    X = [[1, 0, 0], [1, 1, 1]]  # the last node has just been active
    circuit = make_circuit(X, rho=0.9, templates=np.eye(3)[::-1], **timing).run()
    assert circuit.events.category.tolist() == [2, 0, 1, 2, 3]


@pytest.mark.parametrize("target", ["cpp_standalone"], indirect=True)
def test_standalone_letters_at_default_timing_match_reference(target):
    circuit = make_circuit(WORKED_CASES[3].X, **WORKED_CASES[3].parameters)
    brian2.Network(circuit).run(circuit.duration + 50 * ms)
    assert get_circuit_outcome(circuit) == WORKED_CASES[3].expected
    learned = circuit.bottom_up.w[:].reshape(15, 25)[:4]
    sizes = circuit.templates.sum(axis=1, keepdims=True)
    assert learned == pytest.approx(1.1 * circuit.templates / (0.1 + sizes), abs=1e-9)


def test_labels_without_two_thirds_rule():
    case = WORKED_CASES[4]
    timing = {"tau_z": 1 * ms, "presentation": 20 * ms, "gap": 10 * ms}
    circuit = make_circuit(case.X[:10], **case.parameters, **timing, two_thirds_rule=False).run()
    assert circuit.labels.tolist() == RECORDS[4]["labels_without_two_thirds_rule"][:10]


def test_f1_steady_state_matches_freeman_and_skapura():
    circuit = make_fast_circuit(WORKED_CASES[0])
    circuit.top_down.w = 0.756
    brian2.Network(circuit).run(circuit.duration / 2 + 4 * ms)  # the third input, before it learns
    assert circuit.f1.x[:] == pytest.approx([-0.25, -0.25, -0.087, -0.25, 0.051], abs=5e-4)


def test_slow_learning_matches_closed_form():
    circuit = make_circuit([[1, 1, 0]], tau_z=200 * ms, presentation=40 * ms, gap=10 * ms).run()
    learning = (0.04 - circuit.events.time[0]) / 0.2  # in units of tau_z
    assert circuit.top_down.w[:3] == pytest.approx([1, 1, np.exp(-learning)])
    rising = 2 / 3 + (0.25 - 2 / 3) * np.exp(-3 * learning)
    assert circuit.bottom_up.w[:3] == pytest.approx([rising, rising, 0.25 * np.exp(-2 * learning)])
    assert circuit.templates.tolist() == [
        [1, 1, 1]
    ]  # the third weight is still above the threshold


@pytest.mark.parametrize("presentation", [0.1, 5, 13])
def test_short_presentation_warns(presentation):
    timing = {"presentation": presentation * ms, "gap": 10 * ms}
    circuit = make_circuit([[1, 1], [0, 0]], rho=0.9, templates=[[1, 0]], **timing)
    with pytest.warns(BrianConnWarning, match=r"ended before the search did for 1 .*\(0\)"):
        assert circuit.run().labels.tolist() == [-1, -1]
    assert (circuit.unfinished, circuit.templates.tolist()) == ([0], [[1, 0]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"B1": 1.0}, r"max\(1, D1\) < B1"),
        ({"B1": 1.9}, r"B1 < 1 \+ D1"),
        ({"D1": 1.6}, r"max\(1, D1\) < B1"),
        ({"A1": -1}, "A1 must not be negative"),
        ({"C1": 50}, "not above its threshold"),
        ({"initial_weight": 0}, "initial_weight must be > 0"),
        ({"dt": 0.2 * ms}, "dt must be at most"),
        ({"tau_z": 0.5 * ms}, "tau_z must be at least tau"),
        ({"gap": 1 * ms}, "gap must be at least"),
        ({"presentation": 300}, "presentation must be a time"),
        ({"tau": 0 * ms}, "tau must be positive"),
    ],
)
def test_invalid_constant_raises_input_error(options, message):
    with pytest.raises(InputError, match=message):
        make_circuit([[0, 1]], **options)

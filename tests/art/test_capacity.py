"""Patterns that every node rejects cause a warning in each form of ART1."""

import brian2
import pytest
from brian2 import ms
from sklearn.datasets import load_digits

from brian_conn import ART1, ART1Circuit, BrianConnWarning
from brian_conn.cli import main

X = [[1, 0], [0, 0], [0, 1]]
MESSAGE = "1 of 3 patterns found no category"


def test_fit_warning_counts_rejected_digits():
    with pytest.warns(BrianConnWarning, match="1,786 of 1,797 patterns found no category"):
        art = ART1(rho=0.6, max_categories=10).fit(load_digits().data > 7)
    assert (art.labels_ < 0).sum() == 1786


def test_partial_fit_warns_but_predict_and_zero_patterns_do_not():
    art = ART1(max_categories=1).partial_fit(X[:2])
    assert art.predict(X).tolist() == [0, -1, -1]
    with pytest.warns(BrianConnWarning, match=MESSAGE):
        art.partial_fit(X)


@pytest.mark.parametrize(
    "options", [{}, {"dynamics": "shunting", "presentation": 30 * ms, "tau_z": 1 * ms}]
)
def test_circuit_run_warns(options):
    with pytest.warns(BrianConnWarning, match=MESSAGE):
        ART1Circuit(X, max_categories=1, **options).run()


def test_circuit_in_user_network_warns_when_labels_are_read():
    circuit = ART1Circuit(X, max_categories=1)
    brian2.Network(circuit).run(circuit.duration)
    with pytest.warns(BrianConnWarning, match=MESSAGE):
        assert circuit.labels.tolist() == [0, -1, -1]


@pytest.mark.filterwarnings("default::brian_conn.errors.BrianConnWarning")
def test_command_warns(tmp_path, capsys):
    path = tmp_path / "patterns.csv"
    path.write_text("1,0\n0,0\n0,1\n")
    assert main(["art", str(path), "--max-categories", "1", "--out", str(tmp_path / "out")]) == 0
    assert MESSAGE in capsys.readouterr().err

"""Brian2's `default_float_dtype` does not change a circuit's results."""

import brian2
import numpy as np
import pytest
from brian2 import ms

from brian_conn import ART1Circuit
from tests.art.oracle import BOUNDARY_CASES, get_circuit_outcome

CASE = BOUNDARY_CASES[0]  # float32 rounds rho = 0.55 up, so the match would fail
SHUNTING = {"dynamics": "shunting", "tau_z": 1 * ms, "presentation": 25 * ms, "gap": 10 * ms}


@pytest.fixture(autouse=True)
def restore_float_dtype():
    yield
    brian2.prefs.core.default_float_dtype = np.float64


@pytest.mark.parametrize("options", [{}, SHUNTING], ids=["stepped", "shunting"])
def test_weights_are_identical_under_float32(options):
    expected = ART1Circuit(CASE.X, **CASE.parameters, **options).run()
    brian2.prefs.core.default_float_dtype = np.float32
    circuit = ART1Circuit(CASE.X, **CASE.parameters, **options).run()
    assert get_circuit_outcome(circuit) == CASE.expected
    assert np.array_equal(circuit.bottom_up.w[:], expected.bottom_up.w[:])
    assert brian2.prefs.core.default_float_dtype is np.float32


@pytest.mark.parametrize("target", ["cython"], indirect=True)
def test_cython_matches_exactly_at_rho_under_float32(target):
    brian2.prefs.core.default_float_dtype = np.float32
    assert get_circuit_outcome(ART1Circuit(CASE.X, **CASE.parameters).run()) == CASE.expected

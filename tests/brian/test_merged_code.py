"""All code objects of a run as one Cython module."""

import brian2
import pytest
from numpy.testing import assert_allclose

import brian_conn as bc
from brian_conn.brian import internals, merged_code
from brian_conn.errors import CompilerError

#: Has pathways, thresholds, sums, state updaters and random numbers.
MODEL = bc.Model(
    sensory="dx/dt = (cs - x)/(5*time_unit) : 1\nu : 1",
    adaptive="prediction : 1\nresponse = prediction : 1",
    synapses="v : 1\nprediction_post = v*cs_pre : 1 (summed)",
    on_onset={"sensory": "u = rand()"},
    on_trial_end={"synapses": "v += 0.5*x*(1 - v)"},
)
PROTOCOL = bc.Protocol("2A+/AB+", cs_duration=4, us_duration=2, iti=2)
OPTIONS = {"dt": 0.25, "record": False, "seed": 0}


@pytest.fixture
def compiled_sources(monkeypatch):
    sources, compile_extension = [], merged_code.compile_extension

    def record_source(code, *arguments):
        sources.append(code)
        return compile_extension(code, *arguments)

    merged_code._load_functions.cache_clear()
    monkeypatch.setattr(merged_code, "compile_extension", record_source)
    monkeypatch.setattr(internals.CythonCodeObject, "compile_block", None)
    return sources


def test_simulation_and_circuit_each_need_one_module(compiled_sources):
    expected = bc.simulate(MODEL, PROTOCOL, engine="network", **OPTIONS)
    assert not compiled_sources
    brian2.prefs.codegen.target = "cython"
    simulated = bc.simulate(MODEL, PROTOCOL, engine="network", **OPTIONS)
    circuit = bc.Circuit(MODEL, PROTOCOL, name="simulation*", **OPTIONS)
    network = brian2.Network(circuit)
    for _ in range(2):
        network.run(circuit.duration / 2)
    assert 1 <= len(compiled_sources) <= 2
    assert "_buf_" not in compiled_sources[0]
    for actual in (simulated, circuit.result()):
        assert_allclose(actual.data.v_end, expected.data.v_end, rtol=1e-12)
        assert 0 < actual.data.u_final.min() < actual.data.u_final.max() < 1
    assert internals.get_default_target() is internals.CythonCodeObject


def test_only_the_target_auto_continues_without_a_compiler(monkeypatch):
    def fail_compilation(*arguments):
        raise CompilerError("no compiler")

    expected = bc.simulate(MODEL, PROTOCOL, engine="network", **OPTIONS)
    merged_code._load_functions.cache_clear()
    monkeypatch.setattr(merged_code, "compile_extension", fail_compilation)
    monkeypatch.setattr(internals.CythonCodeObject, "is_available", lambda: False)
    monkeypatch.setattr(internals._device_module, "_auto_target", None)
    brian2.prefs.codegen.target = "auto"
    actual = bc.simulate(MODEL, PROTOCOL, engine="network", **OPTIONS)
    assert_allclose(actual.data.v_end, expected.data.v_end)
    brian2.prefs.codegen.target = "cython"
    with pytest.raises(CompilerError, match="Cannot compile the network: no compiler"):
        bc.simulate(MODEL, PROTOCOL, engine="network", **OPTIONS)

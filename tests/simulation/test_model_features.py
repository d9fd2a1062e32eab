"""The features of a Model, on both engines, against closed forms.

Models hold several unrelated lines each, because every model costs a compile.
"""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import gammainc

import brian_conn as bc

ENGINES = [("fused", 1, 1e-5), ("fused", 8, 1e-5), ("network", 1, 1e-2)]

ELEMENTS = bc.Model(
    name="elements",
    elements=3,
    us_elements=True,
    sensory="""
        dchain/dt = (cs*int(element == 0) + chain_previous - chain) / time_unit : 1
        dlevel/dt = -level / time_unit : 1
        dattention/dt = shown / time_unit : 1
        shown = cs > 0 : boolean
        dpulse/dt = int(since_onset >= delay_to and since_onset < delay_to + width) / time_unit : 1
        delay_to = 1 + element : 1
        share = own / own_total : 1
        own = (1 + element) * (1 + is_us) : 1
        own_total : 1
        own_total_cue = own : 1 (summed)
        strength : 1
        echo : 1
        heard = twice_total : 1
        later = echo_previous : 1
    """,
    synapses="""
        dv/dt = rate * cs_pre * (1 + element_pre) / time_unit : 1 (clock-driven)
        deligibility/dt = cs / time_unit : 1 (clock-driven)
        total_post = v * cs_pre : 1 (summed)
        strength_cue = v : 1 (summed)
        echo_pre = response_post + element : 1 (summed)
    """,
    adaptive="""
        total : 1
        twice_total = 2*total : 1
        response = twice_total + n_elements : 1
        dclock_time/dt = t / time_unit**2 : 1
    """,
    parameters={"rate": 0.1, "width": 0.5, "start": 2},
    initial={"level": "start * (element + 1)"},
    breakpoints=["delay_to", "delay_to + width"],
    learned=["v", "attention"],
)

LATERAL = bc.Model(
    name="lateral",
    elements=2,
    us_elements=True,
    sensory="received : 1\nsent : 1",
    lateral="""
        dw/dt = rate * cs_pre * cs_post * (1 + element_post) * gain / time_unit : 1 (clock-driven)
        received_post = w * cs_pre : 1 (summed)
        sent_pre = w : 1 (summed)
    """,
    synapses="expected_post = received_pre * is_us_pre : 1 (summed)",
    adaptive="expected : 1\nresponse = expected : 1\ngain = 1 + z : 1",
    parameters={"rate": 0.1},
)


@pytest.fixture(scope="module", params=ENGINES, ids=lambda case: f"{case[0]}-{case[1]}")
def engine_case(request):
    """Eight subjects use the vectorized kernel, and one uses the scalar kernel."""
    return request.param


@pytest.fixture(scope="module")
def simulate_once(engine_case):
    engine, subjects, _ = engine_case
    results = {}

    def simulate_last_subject(model, design, **options):
        if model.name not in results:
            protocol = bc.Protocol(design, cs_duration=4, iti=2)
            dt = 0.005 if engine == "network" else None
            result = bc.simulate(
                model, protocol, engine=engine, subjects=subjects, dt=dt, record=True, **options
            )
            results[model.name] = result.data.isel(group=0, subject=-1)
        return results[model.name]

    return simulate_last_subject


@pytest.fixture
def assert_close(engine_case):
    return partial(assert_allclose, rtol=engine_case[2], atol=engine_case[2])


@pytest.fixture
def data(simulate_once):
    return simulate_once(ELEMENTS, "A+/#A/B-", params={"rate[B]": 0.2})


def test_element_chain_matches_gamma_distribution(assert_close, data):
    chain = data.chain.sel(cue="A", time=slice(0, 4))
    assert_close(chain, gammainc([1, 2, 3], chain.time.values[:, None]))
    assert not data.chain.sel(cue="B", time=slice(0, 11)).any()


def test_us_has_elements(assert_close, data):
    assert_close(data.v_end.sel(cue="US", trial=1), [0.4, 0.8, 1.2])
    assert_close(data.cs.sel(cue="US"), data.z)


def test_cue_sums_add_elements(assert_close, data):
    assert_close(data.strength.sel(time=17, element=1), [2.4, 4.8, 2.4])
    assert_close(data.strength.sel(time=1, cue="A"), [0.6] * 3)


def test_sums_and_subexpressions_follow_dependency_order(assert_close, data):
    at_probe = data.sel(time=6, cue="A")
    assert_close(at_probe.response, 2 * 2.4 + 3)
    assert_close(at_probe.heard, [4.8] * 3)
    assert_close(at_probe.echo, [7.8, 8.8, 9.8])
    assert_close(at_probe.later, [0, 7.8, 8.8])


def test_initial_values_are_expressions(assert_close, data):
    level = data.level.sel(cue="B")
    assert_close(level, np.exp(-level.time.values[:, None]) * [2, 4, 6])


def test_pulse_follows_each_onset(assert_close, data):
    assert_close(data.pulse_final, [[1.0] * 3, [0.5] * 3, [0.5] * 3])
    assert_close(data.since_onset_final.sel(element=0), [12, 6, 18])


def test_probe_freezes_only_learned_variables(assert_close, data):
    assert_close(data.attention_end.sel(cue="A", element=0), [4, 4, 4])
    assert_close(data.v_end.sel(cue="A", element=0), [0.4, 0.4, 0.4])
    assert_close(data.eligibility_final.sel(cue="A", element=0), 8)


def test_equations_read_time(assert_close, data):
    assert_close(data.clock_time_final, 18**2 / 2)


def test_lateral_synapses_join_different_stimuli(simulate_once, assert_close):
    data = simulate_once(LATERAL, "AB-/B+/#B", params={"rate[A]": 0.3})
    w = data.w_final.sel(element=0)
    assert_close(w.sel(cue="A", cue_post="B"), [1.2, 2.4])
    assert_close(w.sel(cue="B", cue_post="A"), [0.4, 0.8])
    assert_close(w.sel(cue="B", cue_post="US"), [0.8, 1.6])
    assert_close(w.sel(cue="B", cue_post="B"), [0, 0])
    assert_close(data.sent.sel(time=13, cue="B"), [3.6, 3.6])
    assert_close(data.response_mean.sel(trial=3), 2 * 2.4)


def test_breakpoints_resolve_narrow_pulse():
    protocol = bc.Protocol("A+", cs_duration=1000, iti=1000)
    result = bc.simulate(ELEMENTS, protocol, {"width": 1e-4}, record=False)
    assert_allclose(result.data.pulse_final, 1e-4, rtol=1e-6)


def test_constants_can_be_recorded():
    share = bc.simulate(ELEMENTS, bc.Protocol("A+"), record="share").data.share
    assert_allclose(share.isel(time=0).squeeze(), [[1 / 6, 2 / 6, 3 / 6]] * 2)

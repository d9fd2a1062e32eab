"""Several outcomes, against a plain loop and against protocols with one outcome each."""

from concurrent.futures import ThreadPoolExecutor

import brian2
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import brian_conn as bc

OUTCOMES = ["food", "shock"]
TIMING = {"cs_duration": 6, "us_duration": 2, "iti": 4}
TRIALS = ["2A+/2B(shock)", "AB(food)(shock)/B+", "#A/#B"]
PROTOCOL = bc.Protocol(TRIALS, us=OUTCOMES, **TIMING)
SEPARATE = {
    "food": bc.Protocol(["2A+/2B-", "AB+/B+", "#A/#B"], **TIMING),
    "shock": bc.Protocol(["2A-/2B+", "AB+/B-", "#A/#B"], **TIMING),
}
DELTA_RULE = bc.Model(
    adaptive="prediction : 1\nresponse = prediction : 1",
    synapses="v : 1\nprediction_post = v*present_pre : 1 (summed)",
    on_trial_end={"synapses": "v += rate*present_pre*(outcome - prediction_post)"},
    parameters={"rate": 0.2},
)
WEIGHTS = ["v_A", "v_B"]


def simulate(protocol=PROTOCOL, params=None, **options):
    return bc.simulate("rescorla_wagner", protocol, params, **options)


def get_weights(result, outcome=None):
    return result.select_outcome(outcome).trials[WEIGHTS].to_numpy()


def compute_delta_rule(types, outcome, rates):
    weights, rows = np.zeros(2), []
    for label in types:
        cues = np.array(["A" in label, "B" in label])
        is_delivered = outcome in label.replace("+", "food")
        weights = weights + np.array(rates) * cues * (is_delivered - weights @ cues)
        rows.append(weights)
    return rows


def test_shuffled_subjects_follow_the_delta_rule_for_each_outcome():
    protocol = bc.Protocol({"G": "!4A+/4AB(shock)/4B-", "H": "3B(food)(shock)"}, us=OUTCOMES)
    params = {"rate[B,shock]": 0.7, "rate[B]": 0.1, "rate[shock]": 0.5}
    trials = bc.simulate(DELTA_RULE, protocol, params, subjects=9, seed=1).trials
    assert list(trials.columns[:4]) == ["outcome", "group", "subject", "phase"]
    assert len(trials) == 2 * 9 * 15
    rates = {"food": [0.2, 0.1], "shock": [0.5, 0.7]}
    for (outcome, *_), rows in trials.groupby(["outcome", "group", "subject"]):
        assert_allclose(rows[WEIGHTS], compute_delta_rule(rows["type"], outcome, rates[outcome]))


@pytest.mark.parametrize("options", [{}, {"engine": "network", "dt": 0.25}])
def test_each_outcome_equals_its_own_protocol(options):
    phase = bc.Phase(TRIALS[1], params={"lam[shock]": 3, "theta[B,food]": 0.01})
    result = simulate(
        PROTOCOL.replace(groups=[TRIALS[0], phase, TRIALS[2]]),
        {"lam[shock]": 0.5},
        initial={"v[A,shock]": 0.3, "v[food]": 0.1},
        **options,
    )
    for outcome, lam, phase_params, initial in [
        ("food", {}, {"theta[B]": 0.01}, {"v": 0.1}),
        ("shock", {"lam": 0.5}, {"lam": 3}, {"v[A]": 0.3}),
    ]:
        first, second, third = (p.trials for p in SEPARATE[outcome].groups["Group 1"].values())
        groups = [first, bc.Phase(second, params=phase_params), third]
        expected = simulate(bc.Protocol(groups, **TIMING), lam, initial=initial, **options)
        columns = [*WEIGHTS, "response_mean"]
        actual = result.select_outcome(outcome)
        assert_allclose(actual.trials[columns], expected.trials[columns], atol=2e-5)
        assert_allclose(actual.data["z"], expected.data["z"])


def test_a_sweep_varies_one_outcome_on_an_executor():
    sweep = {"lam[shock]": np.linspace(0.5, 2, 20), "iti": [4, 30]}
    with ThreadPoolExecutor(1) as executor:
        result = simulate(sweep=sweep, executor=executor, record=False)
    for outcome, params in [("food", {}), ("shock", {"lam": 2})]:
        expected = simulate(SEPARATE[outcome].replace(iti=30), params).data
        actual = result.data.sel({"outcome": outcome, "lam[shock]": 2, "iti": 30})
        assert_allclose(actual["v_end"], expected["v_end"], atol=2e-5)
        assert_allclose(actual["trial_start"], expected["trial_start"])


@pytest.mark.parametrize("engine", ["fused", "network"])
def test_measures_align_to_any_outcome_or_to_the_named_one(engine):
    def make_measure(**options):
        return bc.Measure("z", window=(0, 2), align="us_onset", **options)

    measures = {"any": make_measure(), "at_shock": make_measure(stimulus="shock")}
    data = simulate(measures=measures, engine=engine, dt=0.25).data.sel(outcome="food").squeeze()
    assert_allclose(data["any"], [1, 0, 1, 0, 1, 1, np.nan, np.nan])
    assert_allclose(data["at_shock"], [np.nan, 0, np.nan, 0, 1, np.nan, np.nan, np.nan])


def test_every_outcome_has_sensory_units_with_us_elements():
    protocol = bc.Protocol("A>+/A>(shock)", us=OUTCOMES, us_intensity=2, **TIMING)
    data = bc.simulate("td_microstimulus", protocol, record=["height", "cs"], record_dt=1).data
    assert list(data["cue"].values) == ["A", *OUTCOMES]
    assert (data["cs"].sel(cue=OUTCOMES).max("time") == 2).all()
    assert (data["height"].sel(cue=OUTCOMES) == 1).all()  # is_us


def test_a_result_continues_by_the_names_of_its_outcomes():
    first = simulate(PROTOCOL.replace(groups=TRIALS[:1]), sweep={"theta": [0.05, 0.1]})
    expected = simulate(sweep={"theta": [0.05, 0.1]}).data["v_final"]

    def continue_with(text, us):
        protocol = bc.Protocol(text, us=us, **TIMING)
        return simulate(protocol, initial=first, sweep={"theta": [0.05, 0.1]})

    reordered = continue_with(["AB(food)(shock)/B(food)", "#A/#B"], ["air", "shock", "food"])
    assert_allclose(reordered.data["v_final"].sel(outcome=OUTCOMES), expected, atol=2e-5)
    assert (reordered.data["v_final"].sel(outcome="air") == 0).all()
    single = continue_with(["AB+/B-", "#A/#B"], "shock")
    assert_allclose(single.data["v_final"], expected.sel(outcome="shock"), atol=2e-5)
    for result in (reordered, single):
        assert result.rerun().data.equals(result.data)
    with pytest.raises(bc.InputError, match="has the outcomes"):
        continue_with("A+", "US")


def test_only_a_file_with_several_outcomes_has_format_2(tmp_path):
    result = simulate(PROTOCOL.replace(iti=(2, 6)), {"lam[shock]": 2}, subjects=2)
    saved = [(result.select_outcome("shock"), 2), (simulate(SEPARATE["food"]), 1), (result, 2)]
    for item, version in saved:
        item.save(tmp_path / "result.nc")
        assert xr.load_dataset(tmp_path / "result.nc").attrs["brian_conn_format"] == version
        assert bc.load_result(tmp_path / "result.nc").trials.equals(item.trials)
    assert bc.load_result(tmp_path / "result.nc").rerun().data.equals(result.data)


def test_a_population_drives_only_its_outcome():
    circuit = bc.Circuit("rescorla_wagner", PROTOCOL, dt=0.25)
    silent = brian2.PoissonGroup(1, 0 * brian2.Hz, clock=circuit.clock)
    circuit.drive("shock", silent, 100 * brian2.Hz)
    brian2.Network(circuit, silent).run(circuit.duration)
    expected = get_weights(simulate(SEPARATE["food"], engine="network", dt=0.25))
    assert_allclose(get_weights(circuit.result(), "food"), expected)
    assert circuit.synapses.v[circuit.index("B", outcome="shock")] == 0
    assert circuit.synapses.v[circuit.index("B", outcome="food")] == pytest.approx(expected[-1, 1])
    assert len(circuit.phases) == 3


def test_stimuli_have_a_level_for_each_outcome():
    stimuli = bc.Stimuli(bc.Protocol("A(shock)", us=OUTCOMES, **TIMING), neurons=0, dt=1)
    monitor = brian2.StateMonitor(stimuli.levels, "level", record=True)
    brian2.Network(stimuli, monitor).run(stimuli.duration)
    assert dict(zip(stimuli.names, monitor.level.sum(axis=1), strict=True)) == {
        "A": 6,
        "food": 0,
        "shock": 2,
    }
    data = bc.measure(monitor, stimuli).data
    assert list(data["cs"]["cue"].values) == ["A"]
    assert data["z"].sum() == 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: simulate(params={"response_typo[shock]": 1}), "Unknown parameter"),
        (lambda: simulate(params={"theta[A,shok]": 1}), "shok"),
        (lambda: simulate(measures={"outcome": bc.Measure("z")}), "axis 'outcome'"),
        (lambda: simulate().select_outcome("air"), "Unknown outcome"),
        (lambda: bc.score_phenomena(["hebb"], [PROTOCOL]), "supports one outcome"),
    ],
)
def test_unsupported_input_is_rejected(call, message):
    with pytest.raises(bc.InputError, match=message):
        call()


@pytest.mark.parametrize("model", ["kalman", "pearce_kaye_hall_1982", "sop"])
def test_textbook_models_learn_each_outcome_separately(model):
    result = bc.simulate(model, PROTOCOL, record=False)
    for outcome, protocol in SEPARATE.items():
        expected = get_weights(bc.simulate(model, protocol, record=False))
        assert_allclose(get_weights(result, outcome), expected, atol=2e-5)


EVENTS = {
    "subject": ["s1"] * 7 + ["s2"] * 3,
    "onset": [0, 3, 20, 22, 40, 43, 43, 0, 20, 23],
    "duration": [4, 1, 4, 1, 4, 1, 1, 4, 4, 1],
    "trial_type": ["A", "food", "B", "shock", "A", "shock", "food", "B", "A", "shock"],
}
TYPES = {
    "subject": ["s1"] * 3 + ["s2"] * 2,
    "type": ["A+", "B(shock)", "A(food)(shock)", "B-", "A(shock)"],
}
ROWS = {**TYPES, "trial_type": TYPES["type"], "onset": [0, 20, 40, 0, 20], "duration": [4] * 5}


@pytest.mark.parametrize(
    "protocol",
    [
        bc.Protocol.from_events(EVENTS, us=OUTCOMES, time_unit="1 s"),
        bc.Protocol.from_events(
            ROWS,
            {name: name for name in TYPES["type"]},
            us=OUTCOMES,
            time_unit="1 s",
            us_duration=1,
        ),
        bc.Protocol.from_trials(TYPES, us=OUTCOMES, **TIMING),
    ],
    ids=["outcome_rows", "outcomes_in_types", "trials"],
)
@pytest.mark.parametrize("options", [{}, {"engine": "network", "dt": 1}])
def test_logged_subjects_follow_the_delta_rule_for_each_outcome(protocol, options, tmp_path):
    result = bc.simulate(DELTA_RULE, protocol, {"rate[shock]": 0.5}, record=False, **options)
    assert list(result.trials["type"]) == 2 * TYPES["type"]
    for (outcome, _), rows in result.trials.groupby(["outcome", "subject"]):
        rate = {"food": 0.2, "shock": 0.5}[outcome]
        assert_allclose(rows[WEIGHTS], compute_delta_rule(rows["type"], outcome, rate))
    result.save(tmp_path / "result.nc")
    assert bc.load_result(tmp_path / "result.nc").rerun().trials.equals(result.trials)
    continued = bc.simulate(DELTA_RULE, protocol, initial=result, learning=False).trials
    last_weights = [
        t.groupby(["outcome", "subject"])[WEIGHTS].last() for t in (continued, result.trials)
    ]
    assert_allclose(*last_weights)


def test_a_log_with_numbered_outcomes_needs_no_declaration():
    names = [{"food": "US1", "shock": "US2"}.get(name, name) for name in EVENTS["trial_type"]]
    events = bc.Protocol.from_events({**EVENTS, "trial_type": names}, time_unit="1 s")
    trials = bc.Protocol.from_trials({"type": ["A(US1)", "B(US2)"]})
    assert events.outcomes == trials.outcomes == ("US1", "US2")


def test_outcomes_have_independent_noise_and_the_first_keeps_its_own():
    model = DELTA_RULE.replace(on_trial_end={"synapses": "v += randn()"}, parameters={})
    result = bc.simulate(model, PROTOCOL, seed=3)
    assert_allclose(get_weights(result), get_weights(bc.simulate(model, SEPARATE["food"], seed=3)))
    assert (get_weights(result, "food") != get_weights(result, "shock")).all()


def test_rerun_keeps_the_selected_outcome(tmp_path):
    protocol = bc.Protocol("2A+/2B(shock)", us=["food", "shock"], us_duration=5)
    full = bc.simulate("rescorla_wagner", protocol, subject_params={"theta": [0.1, 0.2]})
    full.rerun(initial=full).select_outcome("shock").save(tmp_path / "shock.nc")
    selected = bc.load_result(tmp_path / "shock.nc")
    pd.testing.assert_frame_equal(selected.rerun().trials, selected.trials)
    assert set(selected.rerun(params={"lam": 0.3}).trials.outcome) == {"shock"}
    assert "outcome" not in selected.rerun(protocol=bc.Protocol("A+"), initial=None).trials

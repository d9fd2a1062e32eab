"""The signature effects of the attentional, Sutton-Barto, spectral timing and our own models."""

import numpy as np
import pytest

import brian_conn as bc

DELAY = {"cs_duration": 30, "us_duration": 5, "iti": 300}
SIGNATURE_EFFECTS = {
    "pearce_hall": ["latent_inhibition"],
    "mackintosh": ["relative_validity", "unblocking_smaller_us"],
    "attentional": [
        "latent_inhibition",
        "sensory_preconditioning",
        "backward_blocking",
        "recovery_from_overshadowing",
        "spontaneous_recovery",
    ],
}
#: Parameter values that disable the mechanism behind the effects.
LESIONS = {
    "pearce_hall": {"eta": 0},
    "mackintosh": {"eta": 0},
    "attentional": {"down": 0, "recall": 0},
}


def simulate_last_trials(model, groups, **settings):
    trials = bc.simulate(model, bc.Protocol(groups, **{**DELAY, **settings}), record=False).trials
    return trials.groupby("group", observed=True).last()


@pytest.mark.parametrize("model", SIGNATURE_EFFECTS)
def test_signature_effects_depend_on_attention(model):
    lesioned = bc.load_model(model).replace(parameters=LESIONS[model])
    scores = bc.score_phenomena({"intact": model, "lesioned": lesioned}, SIGNATURE_EFFECTS[model])
    assert scores.reproduced.tolist() == (scores.model == "intact").tolist()


def test_pearce_hall_extinction_preserves_excitation():
    end = simulate_last_trials(
        "pearce_hall", {"Trained": ["20A+"], "Extinguished": ["20A+", "40A-"]}
    )
    np.testing.assert_allclose(end.v_A, end.excitation_A - end.inhibition_A, atol=1e-9)
    assert end.v_A.Extinguished < 0.3 * end.v_A.Trained
    assert end.excitation_A.Extinguished > 0.95 * end.excitation_A.Trained


def test_pearce_hall_restores_associability_after_outcome_change():
    end = simulate_last_trials("pearce_hall", {"Dull": ["100A-"], "Surprised": ["100A-", "5A+"]})
    assert end.associability_A.Dull < 0.01
    assert end.associability_A.Surprised > 0.4


def test_mackintosh_attends_to_the_better_predictor():
    end = simulate_last_trials("mackintosh", ["30AX+/30BX-"]).iloc[0]
    assert end.associability_A > 0.9 > 0.1 > end.associability_X


def test_sutton_barto_shows_second_order_conditioning():
    groups = {"Trained": ["60A>+", "16B>A-"], "Control": ["60C>+", "16B>A-"]}
    end = simulate_last_trials("sutton_barto", groups)
    assert end.v_B.Trained > 0.25 * end.v_C.Control > 0
    assert end.v_B.Control == pytest.approx(0, abs=1e-9)


def test_sutton_barto_shows_temporal_primacy():
    def make_compound_phase(b_start):
        cues = [bc.Stimulus("B", b_start, 55), bc.Stimulus("A", 25, 55)]
        return [bc.Trial([*cues, bc.Stimulus("US", 55, 60)], count=200)]

    groups = {
        "Earlier": ["80A>+", make_compound_phase(0)],
        "Together": ["80A>+", make_compound_phase(25)],
    }
    end = simulate_last_trials("sutton_barto", groups)
    assert end.v_B.Together < 0.05 * end.v_A.Together
    assert end.v_B.Earlier > 0.9 * end.v_A.Together
    assert end.v_A.Earlier < 0.1 * end.v_A.Together


@pytest.mark.parametrize(("cs", "us"), [(30, 5), (20, 2), (20, 20)])
def test_sutton_barto_makes_an_inhibitor_of_a_cue_that_ends_with_the_us(cs, us):
    groups = {"Inside": "20A+", "After": "20A>+"}
    end = simulate_last_trials("sutton_barto", groups, cs_duration=cs, us_duration=us)
    assert end.v_A.Inside < -0.01 < 0.01 < end.v_A.After


def test_spectral_timing_gives_a_timed_response_that_widens_with_the_interval():
    widths = []
    for interval in (25, 50, 100):
        cue, us = bc.Stimulus("A", 0, interval + 5), bc.Stimulus("US", interval, interval + 5)
        trials = [bc.Trial([cue, us], count=30), bc.Trial([cue], probe=True)]
        protocol = bc.Protocol(trials, iti=300)
        data = bc.simulate("spectral_timing", protocol, record="response", record_dt=1).data
        response = data["response"].values.ravel()[30 * (interval + 305) :]
        assert response.argmax() == pytest.approx(interval, rel=0.15)
        widths.append((response > response.max() / 2).sum())
    assert widths[1] > 1.4 * widths[0]
    assert widths[2] > 1.4 * widths[1]


@pytest.mark.parametrize(
    ("parameter", "phenomena"),
    [
        ("eta", ["latent_inhibition"]),
        ("labile", ["spontaneous_recovery"]),
        ("mediation", ["sensory_preconditioning", "second_order_conditioning"]),
        ("revaluation", ["backward_blocking", "recovery_from_overshadowing"]),
        ("most_ignored", ["us_preexposure", "degraded_contingency"]),
    ],
)
def test_each_mechanism_of_hybrid_accounts_for_its_effects(parameter, phenomena):
    lesioned = bc.load_model("hybrid").replace(parameters={parameter: 0})
    scores = bc.score_phenomena({"intact": "hybrid", "lesioned": lesioned}, phenomena)
    assert scores.reproduced.tolist() == (scores.model == "intact").tolist()


@pytest.mark.parametrize(
    ("parameter", "phenomena"),
    [
        ("eta", ["latent_inhibition"]),
        ("fading", ["spontaneous_recovery"]),
        ("reminder", ["reinstatement"]),
        ("habituation", ["partial_reinforcement_extinction"]),
        ("mediation", ["sensory_preconditioning", "second_order_conditioning"]),
        ("revaluation", ["backward_blocking", "recovery_from_overshadowing"]),
        ("comparison", ["us_preexposure"]),
    ],
)
def test_each_mechanism_of_composite_accounts_for_its_effects(parameter, phenomena):
    lesioned = bc.load_model("composite").replace(parameters={parameter: 0})
    scores = bc.score_phenomena({"intact": "composite", "lesioned": lesioned}, phenomena)
    assert scores.reproduced.tolist() == (scores.model == "intact").tolist()

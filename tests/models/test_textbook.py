"""The textbook models against independent implementations and their signature predictions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import brian_conn as bc
from tests.models import textbook_oracles

TRIAL_LEVEL_MODELS = [
    "rescorla_wagner_1972",
    "mackintosh_1975",
    "pearce_kaye_hall_1982",
    "pearce_1987",
    "le_pelley_2004",
    "li_2011",
    "kalman",
    "heidi",
]
CUES = "ABCD"
#: High enough for one pairing to have a large effect.
SOP_RATES = {"L_plus": 0.25, "L_minus": 0.05}


def draw_trials(generator, trial_count):
    cues = generator.random((trial_count, len(CUES))) < 0.4
    return cues.astype(float), (generator.random(trial_count) < 0.5).astype(float)


def build_protocol(cues, outcomes):
    compounds = ["".join(np.compress(row, list(CUES))) for row in cues]
    labels = [name + "-+"[int(outcome)] for name, outcome in zip(compounds, outcomes, strict=True)]
    return bc.Protocol(labels, cs_duration=2, us_duration=1, iti=1)


def draw_parameters(generator, name):
    """Return random values, per cue where possible, for the oracle and for `simulate`."""
    model, values, params = bc.load_model(name), {}, {}
    for key, (low, high) in model.ranges.items():
        is_shared = model.system.variables[key].level == "shared"
        values[key] = generator.uniform(low, (low + high) / 2, None if is_shared else len(CUES))
        keys = [key] if is_shared else [f"{key}[{cue}]" for cue in CUES]
        params.update(zip(keys, np.atleast_1d(values[key]), strict=True))
    return values, params


def predict(name, cues, outcomes, **values):
    oracle = getattr(textbook_oracles, f"predict_{name}")
    model = bc.load_model(name)
    defaults = {
        key: np.full(() if model.system.variables[key].level == "shared" else len(CUES), value)
        for key, value in model.parameters.items()
    }
    return np.array(list(oracle(cues, outcomes, **defaults | values)))


def simulate_trials(model, design, params=None, **settings):
    return bc.simulate(model, bc.Protocol(design, **settings), params, record=False).trials


def get_last_values(trials, column="response_mean"):
    return trials.groupby("group", observed=True)[column].last()


@pytest.mark.parametrize("name", TRIAL_LEVEL_MODELS)
@pytest.mark.parametrize(("engine", "design_count"), [("fused", 8), ("network", 1)])
def test_model_matches_oracle_on_random_designs(name, engine, design_count):
    for seed in range(design_count):
        generator = np.random.default_rng(seed)
        (cues, outcomes), (values, params) = (
            draw_trials(generator, 40),
            draw_parameters(generator, name),
        )
        result = bc.simulate(
            name, build_protocol(cues, outcomes), params, record=False, engine=engine
        )
        expected = predict(name, cues, outcomes, **values)
        assert_allclose(result.trials.response_mean, expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("name", TRIAL_LEVEL_MODELS)
def test_each_of_several_outcomes_is_learned_separately(name):
    labels = ["A(food)", "AB(shock)", "B-", "ACD(food)(shock)", "CD(food)"] * 4
    cues = np.array([[cue in label for cue in CUES] for label in labels], dtype=float)
    trials = simulate_trials(name, labels, us=["food", "shock"])
    for outcome in ("food", "shock"):
        expected = predict(name, cues, np.array([outcome in label for label in labels], float))
        actual = trials.response_mean[trials.outcome == outcome]
        assert_allclose(actual, expected, rtol=0, atol=1e-12)


def test_heidi_distributes_its_response_as_the_oracle_does():
    generator = np.random.default_rng(0)
    (cues, outcomes), (values, params) = (
        draw_trials(generator, 40),
        draw_parameters(generator, "heidi"),
    )
    measures = {"cue_directed": bc.Measure("r_cs"), "us_directed": bc.Measure("r_us")}
    trials = bc.simulate("heidi", build_protocol(cues, outcomes), params, measures=measures).trials
    expected = list(textbook_oracles.predict_heidi_responses(cues, outcomes, **values))
    assert_allclose(trials[["response_mean", *measures]], expected, rtol=0, atol=1e-12)


def test_sop_matches_scipy():
    labels = ["A+", "AB+", "AB+", "B-", "+", "A-"]
    segments = []
    for label in labels:
        a, b, us = (float(name in label) for name in "AB+")
        segments += [(25, [a, b, 0]), (5, [a, b, us]), (60, [0, 0, 0])]
    stimuli = {"A": ("A", 0, 30), "B": ("B", 0, 30), "+": ("US", 25, 30)}
    design = [
        bc.Trial([bc.Stimulus(*stimuli[name]) for name in label if name != "-"]) for label in labels
    ]
    protocol = bc.Protocol([bc.Phase(design)], iti=60, window=(0, 25))
    values = {**bc.load_model("sop").parameters, **SOP_RATES, "w2": 0.7}
    trials = bc.simulate("sop", protocol, values, record=False, tolerance=1e-9).trials
    responses, links = map(
        np.array, zip(*textbook_oracles.integrate_sop(segments, **values), strict=True)
    )
    assert_allclose(trials.response_mean, responses[::3], rtol=0, atol=1e-6)
    assert_allclose(trials[["v_A", "v_B"]], links[2::3, :2, 2], rtol=0, atol=1e-6)
    assert_allclose(trials[["reverse_A", "reverse_B"]], links[2::3, 2, :2], rtol=0, atol=1e-6)


def test_pearce_kaye_hall_adds_no_excitation_at_zero_error():
    result = bc.simulate("pearce_kaye_hall_1982", bc.Protocol("A+"), initial={"v[A]": 1})
    assert result.trials.v_A.item() == 1
    assert result.trials.alpha_A.item() == pytest.approx(0.9 * 0.8)


def test_le_pelley_leaves_alpha_unchanged_at_zero_error():
    initial = {"v[A]": 0.75, "v[B]": 0.25}
    result = bc.simulate("le_pelley_2004", bc.Protocol("AB+"), {"lam": 1}, initial=initial)
    assert result.trials[["alpha_A", "alpha_B"]].to_numpy().tolist() == [[0.9, 0.9]]


def test_li_stays_bounded_in_negative_patterning():
    assert simulate_trials("li_2011", ["A+", "B+", "AB-"] * 100).response_mean.abs().max() < 3


def test_pearce_has_no_summation_and_solves_negative_patterning():
    design = {
        "Compound": ["200A+", "#AB"],
        "Element": ["200AB+", "#A"],
        "Summation": ["200A+/200B+", "#AB"],
        "Patterning": ["600A+/600B+/600AB-", "#AB"],
    }
    responses = get_last_values(simulate_trials("pearce_1987", design))
    assert_allclose(responses, [0.5, 0.5, 1, 0], atol=1e-9)


def test_kalman_shows_backward_blocking_and_recovery_from_overshadowing():
    design = {"Control": "10AB+", "Blocking": ["10AB+", "10A+"], "Recovery": ["10AB+", "10A-"]}
    weights = get_last_values(simulate_trials("kalman", design), "v_B")
    assert_allclose(weights, [0.48, 0.12, 0.83], atol=0.005)


def test_le_pelley_predictive_cue_gains_associability():
    last = simulate_trials("le_pelley_2004", ["AX+", "BX-", "AY+", "BY-"] * 20).iloc[-1]
    assert last.alpha_A > 0.9 > 0.3 > last.alpha_X


def test_le_pelley_shows_latent_inhibition_and_negative_transfer():
    weak = bc.Phase("30A+", us_intensity=0.1)
    design = {"Novel": "A+", "Preexposed": ["30A-", "A+"], "Transfer": [weak, "A+"]}
    trials = simulate_trials("le_pelley_2004", design)
    final, control = get_last_values(trials, "v_A"), 0.9 * 0.9 * 0.3 * 0.8
    assert final.Novel == pytest.approx(control)
    assert final.Preexposed == pytest.approx(control * 0.5 / 0.9)
    assert final.Transfer - trials.v_A.iloc[-2] < 0.6 * control


def test_heidi_extinction_spares_the_link_from_the_us():
    params = {"alpha": 0.3, "alpha_us": 0.6}
    last = simulate_trials("heidi", ["100A+", "100A-"], params).iloc[-1]
    assert (last.v_A, last.reverse_A) == pytest.approx((0, 0.3), abs=1e-9)


def test_heidi_blocked_cue_gains_a_link_from_the_us():
    last = simulate_trials("heidi", ["100A+", "100AB+"]).iloc[-1]
    assert (last.v_B, last.reverse_B) == pytest.approx((0, 0.2), abs=1e-9)


@pytest.mark.parametrize(("alpha", "alpha_us"), [(0.6, 0.2), (0.2, 0.6)])
def test_heidi_response_form_follows_the_ratio_of_saliences(alpha, alpha_us):
    measures = {"cue_directed": bc.Measure("r_cs"), "us_directed": bc.Measure("r_us")}
    params = {"alpha": alpha, "alpha_us": alpha_us}
    last = bc.simulate("heidi", bc.Protocol("150A+"), params, measures=measures).trials.iloc[-1]
    assert last.cue_directed / last.us_directed == pytest.approx(alpha / alpha_us)


def test_sop_forward_pairing_excites_and_backward_pairing_inhibits():
    def pair(cue_onset, us_onset):
        stimuli = [("A", cue_onset, cue_onset + 5), ("US", us_onset, us_onset + 5)]
        return [bc.Trial([bc.Stimulus(*stimulus) for stimulus in stimuli])]

    design = {"Short": pair(0, 10), "Long": pair(0, 30), "Backward": pair(30, 0)}
    weights = get_last_values(simulate_trials("sop", design, SOP_RATES), "v_A")
    assert weights.Short > 2 * weights.Long > 0 > -0.1 > weights.Backward


def test_sop_signalled_us_evokes_less_primary_activity():
    design = {"Signalled": ["20A+", "#A+"], "Unsignalled": ["20A+", "#B+"]}
    protocol = bc.Protocol(design, cs_duration=30, us_duration=5)
    measure = bc.Measure("A1_us", window=(0, 5), align="us_onset", statistic="max")
    peaks = get_last_values(bc.simulate("sop", protocol, measures={"ur": measure}).trials, "ur")
    assert peaks.Signalled < 0.8 * peaks.Unsignalled


def test_sop_latent_inhibition_depends_on_the_context():
    """A constant context gains a link to the cue only if L_plus/L_minus exceeds pd1/pd2."""
    training = [bc.Phase("#-", context="k"), bc.Phase("A>+", context="k")]
    design = {
        "Same": [bc.Phase("200A-", context="k"), *training],
        "Different": [bc.Phase("200A-", context="m"), *training],
    }
    trials = simulate_trials("sop", design, {"L_minus": 0.001}, cs_duration=5, us_duration=5)
    weights = get_last_values(trials, "v_A")
    assert 0 < weights.Same < 0.95 * weights.Different


def test_initial_associability_of_each_cue_is_recovered():
    cues, outcomes = draw_trials(np.random.default_rng(1), 30)
    responses = predict("li_2011", cues, outcomes, alpha0=[0.2, 0.6, 0.4, 0.4], kappa=0.4)
    data = pd.DataFrame({"trial": np.arange(1, 31), "response": responses})
    params, bounds = {"alpha0": 0.4, "kappa": 0.4}, {"alpha0[A]": (0, 1), "alpha0[B]": (0, 1)}
    fitted = bc.fit("li_2011", build_protocol(cues, outcomes), data, bounds, params=params, seed=0)
    assert dict(fitted.params) == pytest.approx({"alpha0[A]": 0.2, "alpha0[B]": 0.6}, abs=1e-4)


GENERATING_VALUES = {
    "rescorla_wagner_1972": {"alpha": 0.5, "beta_off": 0.3},
    "li_2011": {"kappa": 0.5, "eta": 0.3},
    "kalman": {"prior_variance": 0.5, "diffusion_variance": 0.02},
}
RANKING_BOUNDS = {
    "rescorla_wagner_1972": {"alpha": (0.01, 1), "beta_off": (0.01, 1)},
    "li_2011": {"kappa": (0.01, 1), "eta": (0, 1)},
    "kalman": {"prior_variance": (0.01, 10), "diffusion_variance": (0, 1)},
}


@pytest.mark.filterwarnings("ignore::brian_conn.errors.BrianConnWarning")  # a wrong model's bounds
@pytest.mark.parametrize("name", GENERATING_VALUES)
def test_generating_model_ranks_first(name):
    """Pre-exposure and a reversal separate a fixed rate, and backward blocking a covariance."""
    labels = ["C-"] * 8 + ["AB+"] * 8 + ["A+", "C+"] * 8 + ["B-", "C-", "D+"] * 8
    cues = np.array([[cue in label for cue in CUES] for label in labels], dtype=float)
    outcomes = np.array(["+" in label for label in labels], dtype=float)
    responses = predict(name, cues, outcomes, **GENERATING_VALUES[name])
    responses += np.random.default_rng(0).normal(0, 0.05, len(labels))
    data = pd.DataFrame({"trial": np.arange(len(labels)) + 1, "response": responses})
    protocol = build_protocol(cues, outcomes)
    ranking = bc.rank_models(list(RANKING_BOUNDS), protocol, data, RANKING_BOUNDS, seed=0)
    assert ranking.model.iloc[0] == name
    assert ranking.weight.iloc[0] > 0.99


@pytest.mark.parametrize("params", [{}, {"kappa": 1, "alpha0": 1, "eta": 1, "alpha_max": 2}])
@pytest.mark.parametrize("compound", ["ABC", "ABCD", "ABCDEFGH"])
def test_li_2011_converges_with_a_compound_that_overshoots(compound, params):
    trials = simulate_trials("li_2011", f"200{compound}+", params)
    assert trials.response_mean.between(0, 2).all()
    assert trials.response_mean.iloc[-1] == pytest.approx(1, abs=0.01)

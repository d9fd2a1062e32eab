"""What each theory is known to predict, and known not to, on the bundled phenomena."""

import pytest

import brian_conn as bc

COMPETITION = ["forward_blocking", "overshadowing", "conditioned_inhibition", "superconditioning"]
SHARED_ERROR = [
    *COMPETITION,
    "overexpectation",
    "unblocking_larger_us",
    "us_preexposure",
    "degraded_contingency",
]
ABSENT_CUES = ["backward_blocking", "recovery_from_overshadowing", "sensory_preconditioning"]
TD_MODELS = ["td_presence", "td_csc", "td_microstimulus"]
#: For each model: the phenomena that it shows, and those that no parameter set shows.
PREDICTIONS = {
    "rescorla_wagner_1972": (
        [*SHARED_ERROR, "relative_validity"],
        [*ABSENT_CUES, "latent_inhibition", "spontaneous_recovery", "unblocking_smaller_us"],
    ),
    "rescorla_wagner": (SHARED_ERROR, [*ABSENT_CUES, "latent_inhibition", "spontaneous_recovery"]),
    "kalman": (
        [*SHARED_ERROR, "backward_blocking", "recovery_from_overshadowing", "latent_inhibition"],
        ["sensory_preconditioning", "second_order_conditioning"],
    ),
    "pearce_kaye_hall_1982": (["latent_inhibition", "forward_blocking"], ABSENT_CUES),
    "pearce_hall": (["latent_inhibition", "forward_blocking"], ABSENT_CUES),
    "mackintosh_1975": (
        ["forward_blocking", "overshadowing", "unblocking_smaller_us"],
        ["conditioned_inhibition", "overexpectation"],
    ),
    "le_pelley_2004": ([*COMPETITION, "latent_inhibition"], ABSENT_CUES),
    "pearce_1987": (COMPETITION, [*ABSENT_CUES, "latent_inhibition", "overexpectation"]),
    "heidi": (["forward_blocking", "sensory_preconditioning"], ["latent_inhibition"]),
    "sop": (["forward_blocking", "conditioned_inhibition", "forward_beats_backward"], []),
    "sutton_barto": (
        ["acquisition", "forward_blocking", "second_order_conditioning", "temporal_primacy"],
        ["latent_inhibition", "response_timing"],
    ),
    "td_presence": (
        ["acquisition", "forward_blocking", "temporal_primacy"],
        ["latent_inhibition", "response_timing"],
    ),
}


@pytest.mark.parametrize("model", PREDICTIONS)
def test_model_matches_its_textbook_predictions(model):
    shown, absent = PREDICTIONS[model]
    scores = bc.score_phenomena(model, shown + absent, samples=64).set_index("phenomenon")
    assert scores.index[scores.reproduced].tolist() == shown
    assert scores.share[shown].min() >= 0.05
    assert scores.index[scores.share == 0].tolist() == absent


@pytest.mark.parametrize("name", TD_MODELS)
def test_td_shows_acquisition_blocking_and_second_order_conditioning(name):
    phenomena = ["acquisition", "forward_blocking", "second_order_conditioning"]
    scores = bc.score_phenomena(name, phenomena, samples=32)
    assert scores.reproduced[:2].all()
    assert scores.share.min() >= 0.05


@pytest.mark.parametrize("name", TD_MODELS)
def test_response_threshold_hides_second_order_value_of_td(name):
    model = bc.load_model(name).replace(parameters={"threshold": 0})
    assert bc.score_phenomena(model, "second_order_conditioning").reproduced.all()


def test_only_a_configural_model_solves_negative_patterning_without_configural_cues():
    protocol = bc.load_protocol("negative_patterning").replace(configural=False)
    scores = bc.score_phenomena(["pearce_1987", "rescorla_wagner_1972"], protocol, samples=64)
    assert scores.reproduced.tolist() == [True, False]
    assert scores.share[0] >= 0.95
    assert scores.reversed_share[1] >= 0.5


@pytest.mark.parametrize(("beta_on", "beta_off"), [(0.5, 0.25), (0.4, 0.4), (0.25, 0.5)])
def test_relative_validity_of_rescorla_wagner_matches_its_asymptote(beta_on, beta_off):
    """X ends with 1/3 if correlated, and otherwise with 2/3 of the rate-weighted outcome."""
    params = {"beta_on": beta_on, "beta_off": beta_off}
    model = bc.load_model("rescorla_wagner_1972").replace(parameters=params)
    difference = 2 / 3 * beta_on / (beta_on + beta_off) - 1 / 3
    reference = 1 - (1 - model.parameters["alpha"] * beta_on) ** 20
    effect = bc.score_phenomena(model, "relative_validity").effect[0]
    assert effect == pytest.approx(difference / reference, abs=0.02)

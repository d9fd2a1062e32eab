"""`score_phenomena(samples=...)`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import brian_conn as bc
from brian_conn.analysis.parameter_sets import draw_parameter_sets

TEXTBOOK = bc.load_model("rescorla_wagner_1972")


def declare_ranges(model, **ranges):
    """Return `model` with no other ranges than `ranges`."""
    parameters = {name: {"range": ranges.get(name)} for name in model.parameters}
    return model.replace(parameters=parameters)


def test_shares_match_closed_form_of_overexpectation():
    scores = bc.score_phenomena(TEXTBOOK, "overexpectation", samples=300, seed=3)
    sets = scores.parameter_sets[TEXTBOOK.name]
    rate = sets.alpha * sets.beta_on
    reference, trained = 1 - (1 - rate) ** 20, 1 - (1 - rate) ** 40
    expected = (trained - 0.5) * (1 - (1 - 2 * rate) ** 10) / reference
    expected = expected.where(sets.lam * reference >= 0.05 * (1 - 0.9**20))
    assert 0 < expected.isna().sum() < 100
    assert_allclose(scores.sample_effects[TEXTBOOK.name].overexpectation, expected, atol=1e-12)
    assert list(scores.columns[4:]) == ["share", "reversed_share"]
    assert scores.share[0] == (expected > 0.05).sum() / expected.count()
    assert scores.reversed_share[0] == (expected < -0.05).sum() / expected.count() > 0


@pytest.mark.parametrize("name", ["rescorla_wagner", "li_2011", "td_presence"])
def test_effect_of_each_set_equals_that_of_a_model_with_its_values(name):
    """Untrained, the first always responds, the second in sampled sets only, the third never."""
    model = bc.load_model(name)
    protocol = bc.load_protocol("discrimination").replace(
        groups=["!10A+/10B-", "2#A/2#B"], subjects=2, us_intensity=2
    )
    scores = bc.score_phenomena(model, protocol, samples=16)
    actual = scores.sample_effects[name].discrimination.dropna()
    assert len(actual) >= 4
    sets = scores.parameter_sets[name].loc[actual.index]
    models = {str(index): model.replace(parameters=dict(row)) for index, row in sets.iterrows()}
    assert_allclose(actual, bc.score_phenomena(models, protocol).effect, atol=2e-3)


def test_wide_positive_range_is_logarithmic_and_others_are_uniform():
    model = declare_ranges(TEXTBOOK, alpha=[0, 0.5], lam=[0.01, 100])
    sets = bc.score_phenomena(model, "acquisition", samples=20).parameter_sets[model.name]
    assert list(sets) == ["alpha", "lam"]
    assert sorted(np.floor(sets.alpha * 40)) == list(range(20))
    assert sorted(np.floor((np.log10(sets.lam) + 2) * 5)) == list(range(20))


def test_sets_depend_on_seed_but_not_on_other_models():
    def draw_sets(models, seed):
        return bc.score_phenomena(models, "acquisition", samples=5, seed=seed).parameter_sets

    expected = draw_sets(["kalman"], 1)["kalman"]
    pd.testing.assert_frame_equal(draw_sets([TEXTBOOK, "kalman"], 1)["kalman"], expected)
    assert not draw_sets(["kalman"], 2)["kalman"].equals(expected)


def test_diverging_sets_are_left_out_of_their_cell_only():
    model = declare_ranges(TEXTBOOK.replace(parameters={"beta_on": 1}), alpha=[0.2, 1.8])
    scores = bc.score_phenomena(model, ["acquisition", "overshadowing"], samples=16)
    alpha, effects = scores.parameter_sets[model.name].alpha, scores.sample_effects[model.name]
    assert effects.acquisition.notna().all()
    assert effects.overshadowing[alpha > 1.4].isna().all()
    assert effects.overshadowing[alpha < 1].notna().all()


def test_share_is_nan_if_no_set_acquires():
    model = declare_ranges(TEXTBOOK.replace(parameters={"alpha": 0}), lam=[0.5, 2])
    scores = bc.score_phenomena(model, "extinction", samples=4)
    assert scores[["share", "reversed_share"]].isna().all(axis=None)


def test_progress_bar_is_shown(capsys):
    bc.score_phenomena(TEXTBOOK, "extinction", samples=4, progress=True)
    assert "Scoring" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (TEXTBOOK, {"samples": 0}, "samples"),
        (TEXTBOOK, {"samples": 2.5}, "samples"),
        (TEXTBOOK, {"samples": 10**9}, "samples"),
        (TEXTBOOK, {"samples": 5, "seed": -1}, "seed"),
        (declare_ranges(TEXTBOOK), {"samples": 5}, "rescorla_wagner_1972.*declares none"),
    ],
)
def test_invalid_sampling_raises_input_error(model, options, message):
    with pytest.raises(bc.InputError, match=message):
        bc.score_phenomena(model, "acquisition", **options)


def test_parameter_that_no_equation_reads_is_not_drawn():
    adaptive = "prediction : 1\nprediction_error = lam*outcome - prediction : 1\n"
    adaptive += "beta = beta_on : 1\nresponse = prediction : 1"
    model = bc.load_model("rescorla_wagner_1972").replace(adaptive=adaptive)
    assert "beta_off" in model.ranges
    assert list(draw_parameter_sets(model, 3, seed=0)) == ["alpha", "beta_on", "lam"]

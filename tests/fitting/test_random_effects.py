import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import brian_conn as bc
from brian_conn.fitting import random_effects
from brian_conn.fitting.random_effects import infer_model_frequencies
from tests.fitting.synthetic import FIXED, MODEL, draw_trials, fit_table
from tests.models.textbook_oracles import predict_li_2011, predict_rescorla_wagner_1972


def draw_log_evidence(subject_count, means, spread):
    return np.random.default_rng(0).normal(means, spread, (subject_count, len(means)))


@pytest.mark.parametrize(("subject_count", "spread"), [(1, 1), (12, 0.3), (30, 1), (30, 8)])
def test_two_models_match_numerical_integration(subject_count, spread):
    log_evidence = draw_log_evidence(subject_count, [0.5, 0], spread)

    def compute_likelihood(frequency):
        return (np.exp(log_evidence) @ [frequency, 1 - frequency]).prod()

    def integrate_moment(power, low=0):
        return integrate.quad(lambda r: r**power * compute_likelihood(r), low, 1, epsabs=0)[0]

    total = integrate_moment(0)
    mean, exceedance = integrate_moment(1) / total, integrate_moment(0, low=0.5) / total
    risk = compute_likelihood(0.5) / (compute_likelihood(0.5) + total)
    expected = [
        mean,
        np.sqrt(integrate_moment(2) / total - mean**2),
        exceedance,
        (1 - risk) * exceedance + risk / 2,
        risk,
    ]
    # A subject's constant cancels, even where its exponential underflows.
    found = infer_model_frequencies(log_evidence - 5000)
    assert_allclose([np.ravel(values)[0] for values in found], expected, atol=1e-6)


def test_three_models_match_numerical_integration():
    log_evidence = draw_log_evidence(10, [0.6, 0, 0.3], 1.5)

    def integrate_region(model, weight_model=None):
        """Integrate where `model` is most frequent, over the others' ratios to its frequency."""

        def compute_density(first, second):
            ratios = np.roll([1, first, second], model)
            frequencies = ratios / ratios.sum()
            weight = 1 if weight_model is None else frequencies[weight_model]
            return 2 * weight * (np.exp(log_evidence) @ frequencies).prod() / ratios.sum() ** 3

        return integrate.dblquad(compute_density, 0, 1, 0, 1)[0]

    regions = np.array([integrate_region(model) for model in range(3)])
    null_evidence = np.exp(log_evidence).mean(axis=1).prod()
    found = infer_model_frequencies(log_evidence)
    assert_allclose(found.exceedance, regions / regions.sum(), atol=1e-6)
    assert found.omnibus_risk == pytest.approx(null_evidence / (null_evidence + regions.sum()))
    first_moment = sum(integrate_region(model, 0) for model in range(3))
    assert found.frequency[0] == pytest.approx(first_moment / regions.sum())


def test_decisive_evidence_gives_beta_posterior():
    found = infer_model_frequencies(np.repeat([[0, -1e4], [-1e4, 0]], [260, 240], axis=0))
    posterior = stats.beta(261, 241)
    assert found.frequency[0] == pytest.approx(posterior.mean())
    assert found.exceedance[0] == pytest.approx(posterior.sf(0.5))


def test_equal_evidence_leaves_prior_unchanged():
    found = infer_model_frequencies(np.zeros((20, 4)))
    assert_allclose(found.frequency_sd, np.sqrt(stats.dirichlet(np.ones(4)).var()))
    assert_allclose(found.protected_exceedance, 0.25)
    assert found.omnibus_risk == pytest.approx(0.5)


def test_single_model_has_frequency_one():
    assert_allclose(np.hstack(infer_model_frequencies(np.zeros((5, 1)))), [1, 0, 1, 1, 0.5])


def test_resampled_mixture_agrees_with_full_one(monkeypatch):
    log_evidence = draw_log_evidence(22, [0.6, 0.5, 0, 0, 0.3, 0], 1.5)
    resampled = np.hstack(infer_model_frequencies(log_evidence))
    monkeypatch.setattr(random_effects, "_MAX_COMPONENT_COUNT", 10**6)
    full = np.hstack(infer_model_frequencies(log_evidence))
    assert 0 < abs(resampled - full).max() < 0.005


def draw_mixed_population(rescorla_wagner_count, li_count):
    """The responses come from the textbook oracles, which share no code with the package."""
    table, generator = draw_trials(rescorla_wagner_count + li_count, 40), np.random.default_rng(0)
    responses = []
    for subject, rows in table.groupby("subject"):
        cues = np.column_stack([rows.type.str.startswith(name) for name in "AB"]).astype(float)
        trials = cues, rows.type.str.endswith("+").to_numpy(float)
        if subject < rescorla_wagner_count:
            rate = generator.uniform(0.2, 0.6)
            responses += predict_rescorla_wagner_1972(*trials, alpha=rate, lam=1, **FIXED)
        else:
            rates = {"kappa": generator.uniform(0.5, 0.9), "eta": generator.uniform(0.4, 0.8)}
            responses += predict_li_2011(*trials, **bc.load_model("li_2011").parameters | rates)
    data = table.assign(response=generator.normal(responses, 0.05))
    return bc.Protocol.from_trials(table), data


@pytest.mark.filterwarnings("ignore:Fit of")
@pytest.mark.parametrize("options", [{}, {"criterion": "bic"}, {"hierarchical": True}])
def test_ranking_estimates_frequencies_of_mixed_population(options):
    ranking = bc.rank_models(
        ["li_2011", MODEL],
        *draw_mixed_population(21, 9),
        ["alpha", "kappa", "eta"],
        params=FIXED,
        priors={"eta": stats.beta(2, 2)} if options else None,
        method="random_effects",
        seed=0,
        **options,
    )
    assert list(ranking.model) == [MODEL, "li_2011"]
    assert_allclose(ranking.frequency, [0.7, 0.3], atol=0.15)
    assert ranking.exceedance[0] > ranking.protected_exceedance[0] > 0.5
    if not options:
        evidence = np.column_stack([item.subjects.log_evidence for item in ranking.fit])
        assert_allclose(ranking.frequency, infer_model_frequencies(evidence).frequency)
        assert_allclose(ranking.log_evidence, evidence.sum(axis=0))


@pytest.mark.filterwarnings("ignore:Fit of")
def test_subject_that_one_fit_lacks_is_excluded():
    protocol, data = draw_mixed_population(3, 1)
    data = data[(data.subject > 0) | (data.trial <= 2)]
    with pytest.warns(bc.BrianConnWarning, match="excludes the responses"):
        ranking = bc.rank_models(
            [MODEL, "li_2011"], protocol, data, ["alpha", "kappa", "eta"], method="random_effects"
        )
    totals = [item.subjects.log_evidence[1:].sum() for item in ranking.fit]
    assert_allclose(ranking.log_evidence, totals)


@pytest.mark.filterwarnings("ignore:Fit of")
def test_shared_values_apply_to_their_model_and_warn():
    arguments = [MODEL, "li_2011"], *draw_mixed_population(2, 1), ["alpha", "lam", "kappa"]
    with pytest.warns(bc.BrianConnWarning, match=f"shared values of '{MODEL}' were"):
        ranking = bc.rank_models(*arguments, shared=["lam"], method="random_effects", seed=0)
    assert ranking.set_index("model").fit[MODEL].params.lam.nunique() == 1


@pytest.mark.filterwarnings("ignore:Fit of")
def test_invalid_rankings_raise():
    protocol, data = draw_mixed_population(3, 0)
    data["response"] = (data.response > 0.5) * 1.0
    pooled, gaussian = (fit_table(data, likelihood=name) for name in ("bernoulli", "gaussian"))
    with pytest.raises(bc.InputError, match="is a pooled fit"):
        bc.rank_models([pooled], method="random_effects")
    with pytest.raises(bc.InputError, match="cannot be compared with a density"):
        bc.rank_models({"one": pooled, "two": gaussian})
    with pytest.raises(bc.InputError, match="Did you mean 'random_effects'"):
        bc.rank_models([pooled], method="random")
    with pytest.raises(bc.InputError, match="needs method="):
        bc.rank_models([pooled], criterion="evidence")
    options = {"method": "random_effects", "criterion": "aic", "hierarchical": True}
    with pytest.raises(bc.InputError, match="has no AIC"):
        bc.rank_models([MODEL], protocol, data, ["alpha"], **options)

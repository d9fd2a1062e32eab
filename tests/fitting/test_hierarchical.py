"""Hierarchical fits, against numerical integration and on awkward data."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import brian_conn as bc
from tests.fitting.synthetic import draw_trials, fit_table, predict_values


def draw_subjects(subject_count=30, trial_count=40, seed=0, centre=-1):
    """Return the trials, each subject's rate, and the model's values."""
    table = draw_trials(subject_count, trial_count, seed)
    rates = special.expit(np.random.default_rng(seed).normal(centre, 0.7, subject_count))
    return table, rates, predict_values(table, rates)


def add_noise(table, values, sd=0.5, seed=0):
    return table.assign(response=np.random.default_rng(seed + 99).normal(values, sd))


def test_population_and_subjects_match_numerical_integration():
    table, _, values = draw_subjects()
    data = add_noise(table, values)
    fitted = fit_table(data, hierarchical=True, shared=["noise_sd"])
    coords, sd = np.linspace(-7, 5, 601), fitted.noise.sd[0]
    assert sd == pytest.approx(0.5, rel=0.05)
    densities = [
        stats.norm.logpdf(data.response, predict_values(table, special.expit(z)), sd)
        for z in coords
    ]
    likelihoods = np.exp(np.reshape(densities, (len(coords), 30, -1)).sum(axis=2))
    means, deviations = np.meshgrid(np.linspace(-2.5, 0.5, 61), np.linspace(0.04, 2, 50))
    populations = stats.norm.pdf(coords, means[..., None], deviations[..., None]) * 0.02
    evidences = populations @ likelihoods
    weights = special.softmax(
        np.log(evidences).sum(axis=2)
        + stats.logistic.logpdf(means)
        + stats.t.logpdf(deviations, 3, 0, 1.5)
    )
    rate_means = populations @ special.expit(coords)
    expected = (weights * rate_means).sum()
    error = np.sqrt((weights * (rate_means - expected) ** 2).sum())
    row = fitted.population.iloc[0]
    assert row["mean"] == pytest.approx(expected, abs=0.2 * error)
    assert row.mean_se == pytest.approx(error, rel=0.15)
    rate_deviations = np.sqrt(populations @ special.expit(coords) ** 2 - rate_means**2)
    assert row.sd == pytest.approx((weights * rate_deviations).sum(), abs=0.3 * row.sd_se)
    subject_means = populations @ (likelihoods * special.expit(coords)[:, None]) / evidences
    assert_allclose(fitted.params.alpha, np.einsum("dm,dms->s", weights, subject_means), atol=0.01)

    deviation = fitted._estimates.population.deviations[0]
    population = stats.norm.pdf(coords, special.logit(row["median"]), deviation) * 0.02
    assert_allclose(fitted.subjects.log_evidence, np.log(population @ likelihoods), atol=0.03)
    assert fitted.aic == pytest.approx(6 - 2 * fitted.subjects.log_evidence.sum())


@pytest.mark.filterwarnings("ignore:.*(is on its|do not determine)")
@pytest.mark.parametrize("likelihood", ["gaussian", "student_t", "bernoulli", "poisson"])
def test_estimates_are_better_than_separate_ones(likelihood):
    table, rates, values = draw_subjects()
    generator = np.random.default_rng(1)
    response = {
        "gaussian": generator.normal(values, 0.4),
        "student_t": values + 0.3 * generator.standard_t(3, len(values)),
        "bernoulli": generator.random(len(values)) < special.expit(5 * values - 2),
        "poisson": generator.poisson(np.exp(2 * values)),
    }[likelihood]
    joint, separate = (
        fit_table(table.assign(response=response), likelihood=likelihood, scale=True, **{key: True})
        for key in ("hierarchical", "by_subject")
    )
    joint_error, separate_error = (
        np.linalg.norm(f.params.alpha - rates) for f in (joint, separate)
    )
    assert joint_error < 0.8 * separate_error and joint.notes == []


def test_subject_intervals_cover_the_true_rates():
    """The misses within one data set are correlated, so several are pooled."""
    is_covered = []
    for seed in range(8):
        table, rates, values = draw_subjects(seed=seed)
        choices = np.random.default_rng(seed + 99).random(len(table)) < special.expit(
            5 * values - 2
        )
        intervals = fit_table(table.assign(response=choices), hierarchical=True).intervals()[::3]
        is_covered.append((intervals.low < rates) & (rates < intervals.high))
    assert 0.9 < np.mean(is_covered) < 0.99


def test_group_difference_matches_student_t_for_precise_subjects():
    table = draw_trials(16, 40)
    table["group"] = np.where(table.subject < 7, "Control", "Patient")
    slopes = np.random.default_rng(0).normal(np.where(np.arange(16) < 7, 1, 1.5), 0.2)
    data = add_noise(table, predict_values(table, 0.3) * slopes[table.subject], 0.01)
    fitted = fit_table(data, hierarchical=True, scale=True, shared=["alpha"])
    rows = fitted.compare_groups(level=0.9).set_index("parameter")
    expected = stats.ttest_ind(slopes[7:], slopes[:7]).confidence_interval(0.9)
    assert list(rows.loc["scale_slope", ["group", "reference"]]) == ["Patient", "Control"]
    assert list(rows.loc["scale_slope", ["low", "high"]]) == pytest.approx(expected, abs=0.015)
    population = fitted.population.query("parameter == 'alpha'")
    assert list(population["mean"]) == pytest.approx([0.3, 0.3], abs=0.003)
    assert "alpha" not in rows.index and fitted.n_parameters == 1 + 3 * 3
    with pytest.raises(bc.InputError, match="at least two groups"):
        fit_table(data.query("subject < 7"), hierarchical=True).compare_groups()


def test_subjects_that_cannot_be_fitted_get_a_status():
    table, _, values = draw_subjects(12)
    gains = np.random.default_rng(0).lognormal(0, 1, 12)[table.subject]
    data = table.assign(response=gains * add_noise(table, values - 0.3).response.clip(0))
    data.loc[data.subject == 0, "response"] = 0
    data.loc[(data.subject == 1) | ((data.subject == 2) & (data.trial != 9)), "response"] = np.nan
    with pytest.warns(bc.BrianConnWarning, match="Subject 0 .* 40 of its 40 responses are 0"):
        fitted = fit_table(data, hierarchical=True, slope="positive")
    assert list(fitted.subjects.status == "ok") == [False] * 2 + [True] * 10
    assert list(fitted.subjects.n_observations[:4]) == [40, 0, 1, 40]
    assert fitted.converged and (fitted.scale.slope[2:] > 0).all()
    assert fitted.subjects.log_evidence[:2].isna().all() and fitted.params.alpha[:2].isna().all()
    expected = fit_table(data[data.subject > 1], hierarchical=True, slope="positive").population
    assert fitted.population["mean"][0] == pytest.approx(expected["mean"][0], abs=0.01)


def test_constant_and_separated_choices_have_finite_estimates():
    table, rates, values = draw_subjects()
    choices = np.random.default_rng(0).random(len(table)) < special.expit(5 * values - 2)
    choices = np.select([table.subject == 0, table.subject == 1], [False, values > 0.5], choices)
    fitted = fit_table(table.assign(response=choices), hierarchical=True)
    assert fitted.notes == [] and fitted.scale.slope.between(0, 15).all()
    assert fitted.population.low[0] < rates.mean() < fitted.population.high[0]


@pytest.mark.parametrize(
    ("bounds", "options", "message"),
    [
        ({"alpha": (0.7, 1)}, {}, "alpha is on its lower bound, 0.7"),
        (["alpha", "lam"], {"scale": True}, "do not determine lam"),
    ],
)
def test_doubtful_population_is_reported(bounds, options, message):
    table, _, values = draw_subjects(15)
    with pytest.warns(bc.BrianConnWarning, match=message):
        fit_table(add_noise(table, values, 0.2), bounds, hierarchical=True, **options)


def test_prior_applies_to_the_populations_median():
    table, _, values = draw_subjects(10)
    priors = {"alpha": stats.norm(0.6, 0.001)}
    fitted = fit_table(add_noise(table, values, 0.1), hierarchical=True, priors=priors)
    assert fitted.population["median"][0] == pytest.approx(0.6, abs=0.001)
    assert fitted.params.alpha.median() < 0.4


def test_time_courses_of_a_real_time_model_on_event_logs():
    generator = np.random.default_rng(0)
    events = pd.concat(
        pd.DataFrame({"onset": generator.uniform(15, 25, count).cumsum(), "duration": 5}).assign(
            subject=f"{index:03}", trial_type=generator.choice(["A+", "A", "B"], count)
        )
        for index, count in enumerate(generator.integers(16, 24, 8))
    )
    stimuli = {name: name for name in ("A+", "A", "B")}
    protocol = bc.Protocol.from_events(events, stimuli=stimuli, time_unit="0.25 s", us_duration=5)
    true = pd.DataFrame({"subject": protocol.subject_labels, "theta": np.geomspace(0.05, 0.3, 8)})
    epoch = bc.Measure("response", window=(0, 15), align="cue_onset", bins=4)
    result = bc.simulate("rescorla_wagner", protocol, subject_params=true, measures={"m": epoch})
    data = result.data.m.to_dataframe("response").dropna().reset_index()
    data = data.rename(columns={"m_bin": "bin"})[["subject", "trial", "bin", "response"]]
    data["response"] += generator.normal(0, 0.002, len(data) // 4).repeat(4)
    data["response"] += generator.normal(0, 0.001, len(data))
    options = {"measure": epoch, "hierarchical": True, "seed": 0}
    fitted = bc.fit("rescorla_wagner", protocol, data, {"theta": (0, 1)}, **options)
    assert_allclose(fitted.params.theta, true.theta, rtol=0.15)
    assert fitted.population.set_index("parameter")["mean"].noise_trial_share == pytest.approx(
        0.8, abs=0.1
    )

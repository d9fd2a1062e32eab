"""The likelihoods, priors and shared values, against SciPy's densities and optimisers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, special, stats

import brian_conn as bc
from brian_conn.fitting.likelihoods import LIKELIHOODS, Trials
from tests.fitting.synthetic import build_correlation, draw_trials, fit_table, predict_values

TABLE = draw_trials(1, 200)
VALUES = predict_values(TABLE, 0.3)
#: Each maps the linear predictor and the noise values to a distribution, and gives those values.
DISTRIBUTIONS = {
    "gaussian": (lambda x, sd: stats.norm(x, sd), [0.5]),
    "student_t": (lambda x, sd, dof: stats.t(dof, x, sd), [0.5, 3]),
    "bernoulli": (lambda x: stats.bernoulli(special.expit(x)), []),
    "poisson": (lambda x: stats.poisson(np.exp(x)), []),
}


def compute_log_density(distribution, response):
    is_discrete = isinstance(distribution.dist, stats.rv_discrete)
    return (distribution.logpmf if is_discrete else distribution.logpdf)(response).sum()


def maximize(function, start, bounds=None):
    options = {"ftol": 1e-13, "maxiter": 500}
    return optimize.minimize(
        lambda point: -function(*point), start, bounds=bounds, method="SLSQP", options=options
    )


def draw_data(name="gaussian", table=TABLE, values=VALUES):
    build, noise = DISTRIBUTIONS[name]
    return table.assign(response=build(4 * values - 2, *noise).rvs(random_state=1))


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_estimates_and_likelihood_match_scipy(name):
    data, (build, noise) = draw_data(name), DISTRIBUTIONS[name]
    fitted = fit_table(data, likelihood=name, scale=True)

    def build_distribution(alpha, slope, intercept, *noise):
        return build(slope * predict_values(TABLE, alpha) + intercept, *noise)

    def compute_likelihood(*point):
        return compute_log_density(build_distribution(*point), data.response)

    bounds = [(0.01, 1), (0, 10), (-5, 5), (0.1, 5), (2, 100)][: 3 + len(noise)]
    best = maximize(compute_likelihood, [0.3, 4, -2, *noise], bounds)
    estimates = [*fitted.table.estimate, *(fitted.noise or {}).values()]
    assert estimates == pytest.approx(best.x, rel=3e-3)
    assert fitted.log_likelihood == pytest.approx(-best.fun, abs=1e-4)
    assert fitted.aic == pytest.approx(2 * len(best.x) + 2 * best.fun, abs=1e-3)
    assert_allclose(fitted.data.predicted, build_distribution(*best.x).mean(), atol=5e-3)
    if name in ("bernoulli", "poisson"):
        for end in fitted.intervals(level=0.9).loc[0, ["low", "high"]]:
            profile = maximize(lambda *scale, end=end: compute_likelihood(end, *scale), best.x[1:])
            assert 2 * (profile.fun - best.fun) == pytest.approx(stats.chi2.ppf(0.9, 1), rel=0.01)


def test_binary_responses_are_bernoulli_by_default():
    fitted = fit_table(draw_data("bernoulli").astype({"response": bool}))
    assert fitted.likelihood == "bernoulli" and fitted.noise is None
    assert fitted.data.predicted.between(0, 1, inclusive="neither").all()
    assert fit_table(draw_data("poisson"), scale=True).likelihood == "gaussian"


def test_separated_responses_leave_the_scale_undetermined():
    with pytest.warns(bc.BrianConnWarning, match="do not determine scale_slope"):
        fitted = fit_table(TABLE.assign(response=VALUES > 0.5))
    assert fitted.log_likelihood > -0.01 and fitted.intervals().high[1] == np.inf


def make_trials(response, bins):
    bins = np.array(bins)[None, None]
    return Trials(np.array(response, float)[None, None] * (bins > 0), bins > 0, bins)


@pytest.mark.parametrize(
    ("bins", "correlations"),
    [([1, 2, 3, 4, 5], (0.3, 0.8, -0.4)), ([1, 2, 5, 9, 0], (0.5, -0.6, 0))],
)
def test_correlated_densities_and_draws_match_scipy(bins, correlations):
    response, observed = np.array([0.3, -1, 2, 0.5, 1]), np.array(bins)[np.array(bins) > 0] - 1
    covariance = 4 * build_correlation(9, *correlations)[np.ix_(observed, observed)]
    trials, predictor = make_trials(response, bins), np.full((1, 1, 5), 0.2)
    mean = np.full(len(observed), 0.2)
    for name, noise, expected in [
        ("gaussian", [2], stats.multivariate_normal(mean, covariance)),
        ("student_t", [2, 9], stats.multivariate_t(mean, covariance, df=9)),
    ]:
        likelihood, noise = LIKELIHOODS[name], np.array([[*noise, *correlations]])
        density = likelihood.compute_log_densities(trials, predictor, noise)
        assert density.item() == pytest.approx(expected.logpdf(response[: len(observed)]))
        repeated, generator = predictor.repeat(100_000, 1), np.random.default_rng(0)
        draws = likelihood.draw_responses(trials, repeated, noise, generator)[0, :, : len(observed)]
        assert_allclose(np.cov(draws.T), covariance * (9 / 7) ** (name == "student_t"), atol=0.12)


@pytest.mark.parametrize("name", ["bernoulli", "poisson"])
def test_trial_offsets_match_numerical_integration(name):
    response, predictor, sd = [1, 0, 1, 1], np.array([0.5, -1, 0.2, 1]), 0.8

    def compute_joint(offset):
        density = stats.norm.pdf(offset, 0, sd)
        if name == "poisson":
            density = stats.gamma.pdf(np.exp(offset), sd**-2, scale=sd**2) * np.exp(offset)
        return density * DISTRIBUTIONS[name][0](predictor + offset).pmf(response).prod()

    arguments = make_trials(response, [1, 2, 3, 4]), predictor[None, None], np.array([[sd]])
    expected = np.log(integrate.fixed_quad(np.vectorize(compute_joint), -8, 5, n=60)[0])
    assert LIKELIHOODS[name].compute_log_densities(*arguments).item() == pytest.approx(expected)


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_working_terms_give_the_gradient(name):
    likelihood, trials = LIKELIHOODS[name], make_trials([1, 0, 1, 1, 0], [1, 2, 4, 5, 0])
    noise = np.array([[item.start for item in likelihood.list_noise_values(5)]])
    predictor = np.array([0.5, -1, 0.2, 1, 3])
    residuals, jacobian = likelihood.whiten(
        trials, predictor[None, None], noise, np.eye(5)[None, :, None]
    )
    expected = optimize.approx_fprime(
        predictor, lambda x: likelihood.compute_log_densities(trials, x[None, None], noise).item()
    )
    assert_allclose(jacobian[0, :, 0] @ residuals[0, 0], expected, atol=1e-6)


def test_duplicated_bins_add_no_information():
    """With almost equal errors in all bins, the differences in AIC are those of the trials."""
    data = draw_data()
    binned = data.merge(pd.DataFrame({"bin": range(1, 7)}), how="cross")
    binned["response"] += np.random.default_rng(0).normal(0, 0.05, len(binned))
    epoch = bc.Measure("response", window=(0, 6), align="cue_onset", bins=6)
    means = data.assign(response=binned.groupby("trial").response.mean().to_numpy())

    def fit_both(high):
        cases = [(binned, epoch), (means, "response_mean")]
        bounds = {"alpha": (0, high)}
        return [fit_table(rows, bounds, TABLE, scale=True, measure=item) for rows, item in cases]

    free, expected_free = fit_both(1)
    with pytest.warns(bc.BrianConnWarning, match="upper bound"):
        low, expected_low = fit_both(0.2)
    assert low.aic - free.aic == pytest.approx(expected_low.aic - expected_free.aic, rel=0.02)
    assert free.noise["trial_share"] == pytest.approx(0.99, abs=0.005)
    assert free.bic - free.aic == pytest.approx(7 * (np.log(len(TABLE)) - 2))


@pytest.mark.parametrize("name", ["student_t", "bernoulli", "poisson"])
def test_trial_offsets_of_binned_responses_are_recovered(name):
    binned = TABLE.merge(pd.DataFrame({"bin": range(1, 7)}), how="cross")
    offsets = np.random.default_rng(0).normal(0, 0.2, len(TABLE))
    data = draw_data(name, binned, (VALUES + offsets).repeat(6)).drop([3, 4, 20])
    epoch = bc.Measure("response", window=(0, 6), align="cue_onset", bins=6)
    fitted = fit_table(data, table=TABLE, measure=epoch, likelihood=name, scale=True)
    low, high = fitted.intervals(level=0.99).loc[0, ["low", "high"]]
    assert 0.1 < low < 0.3 < high < 0.5
    if name == "student_t":
        assert fitted.noise["sd"] ** 2 * fitted.noise["trial_share"] == pytest.approx(0.64, rel=0.4)
    else:
        assert fitted.noise["trial_sd"] == pytest.approx(0.8, rel=0.25)


@pytest.mark.parametrize("is_long", [False, True])
def test_several_measures_share_the_parameters(is_long):
    errors = TABLE.type.str.endswith("+") - VALUES
    wide = TABLE.assign(
        choice=draw_data("bernoulli").response,
        scr=stats.norm(0.1 - 2 * errors, 1).rvs(random_state=0),
    )
    wide.loc[::3, "scr"] = np.nan
    data = wide.melt(list(TABLE), var_name="measure", value_name="response") if is_long else wide
    measures = {"choice": "response_mean", "scr": bc.Measure("prediction_error", statistic="last")}
    fitted = fit_table(data, table=TABLE, measure=measures, scale=True)

    def compute_likelihood(alpha, slope, intercept, scr_slope, scr_intercept, sd):
        values = predict_values(TABLE, alpha)
        scr = scr_slope * (TABLE.type.str.endswith("+") - values) + scr_intercept
        choices = stats.bernoulli.logpmf(wide.choice, special.expit(slope * values + intercept))
        return choices.sum() + np.nansum(stats.norm.logpdf(wide.scr, scr, sd))

    best = maximize(
        compute_likelihood, [0.3, 4, -2, -2, 0, 1], [(0.01, 1), *[(-9, 9)] * 4, (0.1, 9)]
    )
    assert fitted.likelihood == {"choice": "bernoulli", "scr": "gaussian"}
    assert [*fitted.table.estimate, fitted.noise["sd[scr]"]] == pytest.approx(best.x, abs=3e-3)
    assert fitted.log_likelihood == pytest.approx(-best.fun, abs=1e-4)
    assert fitted.data.measure.value_counts().to_dict() == {"choice": 200, "scr": 133}
    assert [panel.get_ylabel() for panel in fitted.plot()] == ["choice", "scr"]


@pytest.mark.parametrize("likelihood", ["gaussian", "student_t"])
def test_slope_keeps_its_sign(likelihood):
    data = draw_data()
    free = fit_table(data, likelihood=likelihood, scale=True)
    flipped = fit_table(
        data.assign(response=-data.response), likelihood=likelihood, slope="negative"
    )
    assert flipped.scale["slope"] == pytest.approx(-free.scale["slope"], rel=1e-3)
    with pytest.warns(bc.BrianConnWarning, match="scale_slope is on its upper bound, 0"):
        opposed = fit_table(data, {"alpha": (0.1, 1)}, likelihood=likelihood, slope="negative")
    assert opposed.scale["slope"] == 0


def test_prior_gives_the_posterior_mode_and_the_evidence():
    table = draw_trials(2, 30)
    data = table.assign(response=stats.norm(predict_values(table, 0.3), 0.3).rvs(random_state=0))
    priors = {"alpha": stats.beta(8, 3), "noise_sd": stats.lognorm(0.5, scale=0.2)}
    fitted = fit_table(data, {"alpha": (0.1, 0.9)}, priors=priors, by_subject=True)
    alphas, sds = np.linspace(0.1, 0.9, 401), np.linspace(0.1, 0.8, 351)
    for subject, rows in data.groupby("subject"):
        costs = np.array([((rows.response - predict_values(rows, a)) ** 2).sum() for a in alphas])
        likelihood = -costs[:, None] / (2 * sds**2) - len(rows) * np.log(np.sqrt(2 * np.pi) * sds)
        joint = (
            likelihood + priors["alpha"].logpdf(alphas)[:, None] + priors["noise_sd"].logpdf(sds)
        )
        mode = np.unravel_index(joint.argmax(), joint.shape)
        assert fitted.params.alpha[subject] == pytest.approx(alphas[mode[0]], abs=0.003)
        mass = priors["alpha"].cdf(0.9) - priors["alpha"].cdf(0.1)
        evidence = special.logsumexp(joint) + np.log(0.002**2 / mass)
        assert fitted.subjects.log_evidence[subject] == pytest.approx(evidence, abs=0.03)


def test_shared_parameter_matches_a_joint_fit():
    table = draw_trials(4, 60)
    values = predict_values(table, [0.1, 0.2, 0.3, 0.5], lam=1.4)
    data = table.assign(response=stats.norm(values, 0.2).rvs(random_state=0))
    fitted = fit_table(data, ["alpha", "lam"], by_subject=True, shared=["lam", "noise_sd"])

    def compute_residuals(point):
        return data.response - predict_values(table, point[:4], point[4])

    best = optimize.least_squares(compute_residuals, [0.3] * 4 + [1])
    assert [*fitted.params.alpha, *fitted.params.lam.unique()] == pytest.approx(best.x, rel=1e-3)
    assert fitted.n_parameters == 6
    intervals = fitted.intervals()
    for row, index in [(0, 0), (6, 3), (1, 4)]:
        for end in intervals.loc[row, ["low", "high"]]:
            profile = optimize.least_squares(
                lambda others, at=(index, end): compute_residuals(np.insert(others, *at)),
                np.delete(best.x, index),
            )
            statistic = np.sqrt(235 * (profile.cost / best.cost - 1))
            assert statistic == pytest.approx(stats.t.ppf(0.975, 235), rel=0.02)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"likelihood": "gausian"}, "Did you mean 'gaussian'"),
        ({"likelihood": "bernoulli"}, "row 0: .* must be 0 or 1"),
        ({"likelihood": "poisson"}, "row 0: .* must be a whole number"),
        ({"likelihood": {"scr": "poisson"}}, "only if measure is one"),
        ({"slope": 1}, "'positive', 'negative' or None"),
        ({"shared": ["alpha"]}, "needs by_subject"),
        ({"shared": ["lam"], "by_subject": True}, "Unknown fitted value in shared 'lam'"),
        ({"shared": ["alpha", "noise_sd"], "by_subject": True}, "a pooled fit"),
        ({"priors": {"lam": stats.norm()}}, "Unknown fitted value in priors 'lam'"),
        ({"priors": {"alpha": stats.norm}}, "frozen continuous"),
        ({"priors": {"alpha": stats.poisson(1)}}, "frozen continuous"),
        ({"priors": {"alpha": stats.uniform(2, 1)}}, "no probability within its bounds"),
        ({"measure": {}}, "measure is empty"),
        ({"measure": {"scr": "response_mean"}}, "need a column 'scr'"),
        ({"hierarchical": True}, "at least two subjects"),
    ],
)
def test_invalid_options_raise_input_error(options, message):
    with pytest.raises(bc.InputError, match=message):
        fit_table(draw_data(), **options)

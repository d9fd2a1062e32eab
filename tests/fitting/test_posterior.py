from concurrent.futures import ThreadPoolExecutor

import arviz
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, logit, logsumexp, softmax

import brian_conn as bc
from tests.fitting.synthetic import draw_trials, fit_table, predict_values

pytestmark = pytest.mark.filterwarnings("ignore:Fit of")
SHORT = {"draws": 150, "warmup": 60, "max_thinning": 1}
ignore_convergence = pytest.mark.filterwarnings("ignore:The sampler has not converged")
RATES = np.linspace(0, 1, 201)[1::2]
#: With a narrow prior, the noise is known, and a grid needs no axis for it.
NOISE, NOISE_PRIOR = 0.25, {"noise_sd": stats.uniform(0.2499, 0.0002)}


def draw_data(rates, trial_count=20):
    table = draw_trials(len(rates), trial_count)
    errors = np.random.default_rng(0).normal(0, NOISE, len(table))
    return table.assign(response=predict_values(table, np.array(rates)) + errors)


def compute_log_likelihoods(data, lam=1, noise=NOISE):
    """Return (subject, rate)."""
    predicted = np.array([predict_values(data, rate, lam) for rate in RATES])
    densities = stats.norm.logpdf(data.response.to_numpy(), predicted, noise)
    return densities.reshape(len(RATES), data.subject.nunique(), -1).sum(axis=2).T


def assert_moments(draws, grid, log_densities, tolerance=0.15):
    """The mean and the standard deviation agree within `tolerance` standard deviations."""
    weights = softmax(log_densities)
    mean = weights @ grid
    deviation = np.sqrt(weights @ (grid - mean) ** 2)
    assert_allclose([draws.mean(), draws.std()], [mean, deviation], atol=tolerance * deviation)


def test_pooled_posterior_matches_grid_and_converges():
    data, noises = draw_data([0.3]), np.linspace(0.05, 1, 96)
    priors = {"alpha": stats.beta(2, 5), "noise_sd": stats.lognorm(0.5, scale=0.3)}
    tree = fit_table(data, priors=priors).sample_posterior()
    joint = np.vstack([compute_log_likelihoods(data, noise=noise) for noise in noises])
    joint += priors["alpha"].logpdf(RATES) + priors["noise_sd"].logpdf(noises)[:, None]
    assert tree.posterior.alpha.dims == ("chain", "draw")
    assert_moments(tree.posterior.alpha, RATES, logsumexp(joint, axis=0), 0.05)
    assert_moments(tree.posterior.noise_sd, noises, logsumexp(joint, axis=1), 0.05)
    expected = [arviz.rhat(tree).alpha, arviz.ess(tree).alpha]
    assert_allclose(tree.diagnostics.alpha.sel(statistic=["r_hat", "ess_bulk"]), expected)


@ignore_convergence
def test_each_subject_matches_its_grid_and_failed_subject_is_left_out():
    data = draw_data([0.05, 0.5, 0.98])
    incomplete = data[(data.subject != 1) | (data.trial == 1)]
    fitted = fit_table(incomplete, table=data, by_subject=True, priors=NOISE_PRIOR)
    with ThreadPoolExecutor(2) as executor:
        alpha = fitted.sample_posterior(**SHORT, executor=executor).posterior.alpha
    assert list(alpha.subject) == [0, 2]
    for subject in (0, 2):
        assert_moments(alpha.sel(subject=subject), RATES, compute_log_likelihoods(data)[subject])


@ignore_convergence
def test_shared_value_matches_grid():
    data, asymptotes = draw_data([0.2, 0.4, 0.6]), np.linspace(0.5, 2, 61)[1::2]
    bounds = {"alpha": (0, 1), "lam": (0.5, 2)}
    fitted = fit_table(data, bounds, by_subject=True, shared=["lam"], priors=NOISE_PRIOR)
    posterior = fitted.sample_posterior(**SHORT).posterior
    joint = np.array([compute_log_likelihoods(data, lam) for lam in asymptotes])
    marginals = logsumexp(joint, axis=2)
    assert posterior.lam.dims == ("chain", "draw")
    assert_moments(posterior.lam, asymptotes, marginals.sum(axis=1))
    first = logsumexp(joint[:, 0] + marginals[:, 1:].sum(axis=1, keepdims=True), axis=0)
    assert_moments(posterior.alpha.sel(subject=0), RATES, first)


@ignore_convergence
def test_population_matches_grid():
    data = draw_data([0.1, 0.2, 0.3, 0.4, 0.5, 0.7])
    fitted = fit_table(data, hierarchical=True, shared=["noise_sd"], priors=NOISE_PRIOR)
    tree = fitted.sample_posterior(**SHORT | {"draws": 300})
    posterior = tree.posterior
    assert {"alpha[5]", "noise_sd"} < set(arviz.summary(tree).index)
    means, deviations = np.meshgrid(np.linspace(-4, 3, 71), np.linspace(0.05, 5, 50))
    edges = logit(np.linspace(0, 1, 101))
    masses = np.diff(stats.norm.cdf(edges, means.reshape(-1, 1), deviations.reshape(-1, 1)))
    joint = np.log(masses @ np.exp(compute_log_likelihoods(data)).T).sum(axis=1)
    joint += (stats.logistic.logpdf(means) + stats.t.logpdf(deviations, 3, scale=1.5)).ravel()
    assert_moments(posterior.population_mean, masses @ RATES, joint, 0.2)
    assert posterior.population_sd.dims == ("chain", "draw", "group", "parameter")
    spreads = np.sqrt(masses @ RATES**2 - (masses @ RATES) ** 2)
    assert_moments(posterior.population_sd, spreads, joint, 0.2)


def test_short_run_warns_and_seed_repeats_it():
    data = draw_data([0.3, 0.3]).assign(group=lambda table: table.subject.map({0: "X", 1: "Y"}))
    data = data.assign(subject=7, response=1.0 * (expit(5 * data.response - 2) > 0.5))
    fitted, state = fit_table(data, by_subject=True), np.random.get_state()[1].copy()  # noqa: NPY002
    with pytest.warns(bc.BrianConnWarning, match=r"not converged for alpha \(R-hat"):
        first, same, other = (
            fitted.sample_posterior(10, warmup=2, max_thinning=1, seed=seed) for seed in (1, 1, 2)
        )
    assert first.posterior.equals(same.posterior) and not first.posterior.equals(other.posterior)
    assert list(first.posterior.subject) == ["X: 7", "Y: 7"]
    assert list(first.constant_data.subject_group) == ["X", "Y"]
    assert (np.random.get_state()[1] == state).all()  # noqa: NPY002


@pytest.mark.parametrize(
    "options",
    [{"draws": 1}, {"walkers": 3}, {"warmup": -1}, {"max_thinning": 0}, {"executor": 4}],
)
def test_invalid_arguments_raise(options):
    with pytest.raises(bc.InputError, match=next(iter(options))):
        fit_table(draw_data([0.3])).sample_posterior(**options)

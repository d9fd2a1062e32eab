"""Noise in the fused kernel, against the closed forms of linear processes."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import brian_conn as bc

MODEL = bc.Model(
    sensory="dx/dt = sigma*xi/sqrt(time_unit) : 1",
    adaptive="""
        dy/dt = -y/(tau*time_unit) + sigma*sqrt(2/(tau*time_unit))*xi_1 : 1
        dwiener/dt = xi_2/sqrt(time_unit) : 1
        dgrowth/dt = growth*xi_2/sqrt(time_unit) : 1
        uniform = rand() : 1
        normal = randn() : 1
        arrivals = poisson(3) : 1
        response = y : 1""",
    synapses="v : 1",
    on_trial_end={"synapses": "v = randn()"},
    parameters={"tau": 2, "sigma": 0.5},
    initial={"growth": 1},
)
PROTOCOL = bc.Protocol("3AB+", cs_duration=0.5, iti=0.5)


def test_ornstein_uhlenbeck_variance_and_autocorrelation():
    protocol = bc.Protocol("A+", cs_duration=10, iti=20)
    options = {"subjects": 20_000, "dt": 0.1, "record": "y", "record_dt": 1, "seed": 0}
    y = bc.simulate(MODEL, protocol, **options).data.y.values[0]
    # The standard errors are 1% of the variance, and under 0.007 for a correlation.
    assert y[:, 20].var() == pytest.approx(0.25, rel=0.03)
    lags = np.arange(1, 6)
    correlations = [np.corrcoef(y[:, 20], y[:, 20 + lag])[0, 1] for lag in lags]
    assert_allclose(correlations, np.exp(-lags / 2), atol=0.02)


def test_multiplicative_noise_converges_at_first_order_to_the_stratonovich_solution():
    steps, errors = [0.05, 0.0125, 0.003125], []
    for dt in steps:
        data = bc.simulate(MODEL, PROTOCOL, subjects=2000, dt=dt, record=False, seed=0).data
        errors.append(abs(np.log(data.growth_final) - data.wiener_final).mean())
    assert np.polyfit(np.log(steps), np.log(errors), 1)[0] == pytest.approx(1, abs=0.1)


def test_random_functions_have_their_distributions():
    names = ["uniform", "normal", "arrivals"]
    options = {"subjects": 1000, "dt": 0.1, "record": names, "record_dt": 0.2, "seed": 0}
    data = bc.simulate(MODEL, PROTOCOL, **options).data
    assert stats.kstest(data.uniform.values.ravel(), "uniform").pvalue > 0.001
    assert stats.kstest(data.normal.values.ravel(), "norm").pvalue > 0.001
    assert stats.kstest(data.v_end.values.ravel(), "norm").pvalue > 0.001
    assert_allclose([data.arrivals.mean(), data.arrivals.var()], 3, rtol=0.04)


def test_units_trials_and_terms_have_independent_noise():
    data = bc.simulate(MODEL, PROTOCOL, subjects=5000, dt=0.1, record=False, seed=0).data.squeeze()
    columns = [*data.x_final.values.T, data.y_final, data.wiener_final]
    correlations = np.corrcoef([*columns, *data.v_end.values.reshape(5000, -1).T])
    assert_allclose(correlations, np.eye(len(correlations)), atol=0.055)


def test_run_depends_only_on_its_seed_group_and_subject():
    protocol = PROTOCOL.replace(iti=(0.2, 0.7))

    def simulate_means(subjects=70, seed=1, **options):
        result = bc.simulate(
            MODEL, protocol, subjects=subjects, dt=0.1, seed=seed, record=False, **options
        )
        return result.data.response_mean.values

    expected = simulate_means(threads=1)
    assert_array_equal(simulate_means(threads=2), expected)
    with ThreadPoolExecutor(2) as pool:
        assert_allclose(simulate_means(executor=pool), expected, atol=1e-12)
    assert_allclose(simulate_means(subjects=1), expected[:, :1], atol=1e-12)
    assert_allclose(simulate_means(sweep={"tau": [1, 2]})[1], expected, atol=1e-12)
    assert abs(simulate_means(seed=2) - expected).min() > 0


def test_measure_of_a_noisy_variable_equals_the_response():
    measures = {"mean": bc.Measure("y"), "peak": bc.Measure("y", statistic="max")}
    trials = bc.simulate(MODEL, PROTOCOL, subjects=9, dt=0.1, measures=measures).trials
    assert_allclose(trials[["mean", "peak"]], trials[["response_mean", "response_peak"]], atol=1e-9)


def test_default_step_resolves_the_fastest_sweep_point():
    sweep = {"tau": [0.01, *np.linspace(1, 2, 99)]}
    result = bc.simulate(MODEL, PROTOCOL, sweep=sweep, record=False)
    assert result.settings["dt"] == 5e-4
    assert result.rerun().trials.equals(result.trials)
    assert result.rerun(sweep={"tau": [2]}).settings["dt"] == 0.02


def test_step_that_is_too_coarse_raises_input_error():
    with pytest.raises(bc.InputError, match=r"dt=0\.1 is too coarse for rates of up to 100"):
        bc.simulate(MODEL, PROTOCOL, {"tau": 0.01}, dt=0.1)

"""Fits to a `Measure`, with and without bins."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import brian_conn as bc
from tests.fitting.synthetic import build_correlation

MODEL, BOUNDS, TRUE = "rescorla_wagner", {"theta": (0.01, 1)}, {"theta": 0.15}
PROTOCOL = bc.Protocol({"G": {"Training": "!8A+/8B-", "Extinction": "6A-"}}, us_duration=5, iti=60)
EPOCH = bc.Measure("response", window=(0, 15), align="cue_onset", bins=10)
ERROR = bc.Measure("prediction_error", window=(0, 5), align="us_onset", statistic="integral")


def simulate_data(measure, params=TRUE, protocol=PROTOCOL, subjects=1):
    options = {"measures": {"m": measure}, "subjects": subjects, "seed": 1, "tolerance": 1e-8}
    values = bc.simulate(MODEL, protocol, params, **options).data.m
    return values.to_dataframe("response").reset_index().rename(columns={"m_bin": "bin"})


def add_trial_noise(data, seed=0):
    """The error is almost constant within a trial."""
    generator = np.random.default_rng(seed)
    offsets = generator.normal(0, 0.005, len(data) // EPOCH.bins).repeat(EPOCH.bins)
    return data.assign(response=data.response + offsets + generator.normal(0, 0.001, len(data)))


@pytest.mark.parametrize("measure", [ERROR, EPOCH])
def test_parameters_are_recovered_on_each_subjects_order(measure):
    data = simulate_data(measure, subjects=3).sample(frac=1, random_state=0)
    fitted = bc.fit(MODEL, PROTOCOL, data, BOUNDS, measure=measure, seed=0)
    assert fitted.params == pytest.approx(TRUE, rel=1e-4)
    assert fitted.n_observations == data.response.count() and fitted.rmse < 1e-5


def test_trial_jackknife_matches_explicit_refits():
    data = add_trial_noise(simulate_data(EPOCH))
    fitted = bc.fit(MODEL, PROTOCOL, data, BOUNDS, measure=EPOCH, seed=0)

    correlation = build_correlation(EPOCH.bins, *list(fitted.noise.values())[1:])
    whitening = np.linalg.inv(np.linalg.cholesky(correlation))

    def refit(kept):
        def compute_residuals(point):
            errors = (data.response - simulate_data(EPOCH, {"theta": point[0]}).response)[kept]
            return (errors.to_numpy().reshape(-1, EPOCH.bins) @ whitening.T).ravel()

        return optimize.least_squares(compute_residuals, [0.15], diff_step=1e-3, xtol=1e-5).x[0]

    theta = refit(data.trial > 0)
    assert fitted.params["theta"] == pytest.approx(theta, rel=1e-3)
    informative = data.query("type != 'B-'").trial.unique()
    shifts = np.array([refit(data.trial != trial) for trial in informative]) - theta
    (low, high), *_ = fitted.intervals()[["low", "high"]].to_numpy()
    # From 3 to all 14 of these trials are effective, which bounds the factor.
    factors = [stats.t.ppf(0.975, count - 1) * np.sqrt(1 - 1 / count) for count in (14, 3)]
    assert factors[0] < (high - low) / 2 / np.linalg.norm(shifts) < factors[1]
    with pytest.raises(bc.InputError, match="correlated"):
        fitted.intervals(resample="residuals")


def test_intervals_cover_under_correlated_bins():
    data = add_trial_noise(simulate_data(EPOCH, subjects=60))
    options = {"measure": EPOCH, "by_subject": True, "seed": 0}
    table = bc.fit(MODEL, PROTOCOL, data, BOUNDS, **options).intervals()
    assert ((table.low < 0.15) & (table.high > 0.15)).mean() >= 0.87  # 3 standard errors
    assert (table.high - table.low).median() < 8 * table.estimate.std()


def test_one_trial_gives_the_bounds_as_its_interval():
    data = simulate_data(EPOCH).query("trial == 17")
    fitted = bc.fit(MODEL, PROTOCOL, data, BOUNDS, measure=EPOCH, seed=0)
    assert fitted.intervals()[["low", "high"]].to_numpy().tolist() == [[0.01, 1]]


def test_responses_without_a_value_are_kept_but_not_fitted():
    data = simulate_data(ERROR).fillna({"response": 9})
    with pytest.warns(bc.BrianConnWarning, match="no value for 14 of 22 .* no us_onset"):
        fitted = bc.fit(MODEL, PROTOCOL, data, BOUNDS, measure=ERROR, seed=0)
    assert fitted.params == pytest.approx(TRUE, rel=1e-4) and fitted.n_observations == 8
    assert list(fitted.data.predicted.notna()) == list(data.type == "A+")
    with pytest.raises(bc.InputError, match="no value for 14 of 14"):
        bc.fit(MODEL, PROTOCOL, data.query("type != 'A+'"), BOUNDS, measure=ERROR)


def test_blocks_average_the_trials_with_a_value():
    protocol = PROTOCOL.replace(groups=["8A+/8B-"])
    measure = bc.Measure("prediction_error", window=(0, 4), align="us_onset", bins=2)
    data = simulate_data(measure, protocol=protocol)
    blocks = data.assign(block=(data.trial + 3) // 4).groupby(["block", "bin"]).response.mean()
    fitted = bc.fit(MODEL, protocol, blocks.to_frame(), BOUNDS, measure=measure, block_size=4)
    assert fitted.params == pytest.approx(TRUE, rel=1e-4)


def test_ranking_and_plot_with_bins():
    data = add_trial_noise(simulate_data(EPOCH))
    models, params = {"wrong": MODEL, "true": MODEL}, {"wrong": {"lam": 0.05}}
    ranking = bc.rank_models(models, PROTOCOL, data, BOUNDS, params=params, measure=EPOCH, seed=0)
    assert ranking.model[0] == "true"
    # Correlated bins make the evidence far weaker than the likelihood implies.
    assert ranking.weight[1] > 1e3 * np.exp(-ranking.delta[1] / 2)
    training, extinction = ranking.fit[0].plot()
    assert training.get_title() == "G: Training"
    expected = data.query("phase == 'Extinction'").groupby("bin").response.mean()
    assert_allclose(
        extinction.lines[0].get_xydata().astype(float), np.c_[np.arange(0.75, 15, 1.5), expected]
    )


@pytest.mark.parametrize(
    ("columns", "measure", "message"),
    [
        ({"trial": [1, 2]}, EPOCH, "needs a column 'bin'"),
        ({"trial": 1, "bin": [0, 1]}, EPOCH, "row 0: bin must be a whole number from 1 to 10"),
        ({"trial": 1, "bin": [2, 2]}, EPOCH, "row 1: an earlier row"),
        ({"trial": 1, "bin": [1, 2]}, "response_mean", "Several bins need"),
        ({"trial": [17, 18]}, bc.Measure("v"), "a value for each cue"),
        ({"trial": [17, 18]}, bc.Measure("respons"), "Did you mean 'response'"),
    ],
)
def test_invalid_input(columns, measure, message):
    with pytest.raises(bc.InputError, match=message):
        bc.fit(MODEL, PROTOCOL, pd.DataFrame(columns).assign(response=1), BOUNDS, measure=measure)

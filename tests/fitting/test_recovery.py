from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

import brian_conn as bc
from tests.fitting.synthetic import FIXED, MODEL, draw_trials, fit_table, predict_values

PROTOCOL = bc.Protocol({"G": {"First": "!10A+/4A-/10B-", "Reversal": "!10B+/4B-/10A-"}})
RIVALS = {MODEL: ["alpha"], "li_2011": ["kappa", "eta"]}


def recover(bounds=("alpha",), protocol=PROTOCOL, **options):
    return bc.recover_parameters(MODEL, protocol, bounds, **{"params": FIXED, "seed": 0, **options})


def fit_synthetic_subjects(count=8, **options):
    table, alpha = draw_trials(count, 30), np.linspace(0.15, 0.6, count)
    noise = np.random.default_rng(0).normal(0, 0.1, len(table))
    data = table.assign(response=predict_values(table, alpha) + noise)
    return fit_table(data.drop(index=[3, 40]), table=table, **options)


def test_synthetic_responses_follow_independent_model_and_noise():
    recovery = recover(noise=0.05, subjects=20)
    data, table = recovery.fits[0].data, recovery.table
    errors = data.response - predict_values(data, table.true.to_numpy())
    assert stats.kstest(errors, stats.norm(0, 0.05).cdf).pvalue > 0.01
    assert stats.kstest(table.true, "uniform").pvalue > 0.01
    assert data.groupby("subject").type.sum().nunique() == 20
    (row,) = recovery.summary.itertuples()
    assert row.correlation == pytest.approx(stats.pearsonr(table.true, table.estimate)[0])
    assert row.correlation > 0.99 and row.n_estimates == 20
    assert row.bias == pytest.approx((table.estimate - table.true).mean())
    assert row.rmse == pytest.approx(np.linalg.norm(table.estimate - table.true) / 20**0.5)


def test_confounded_parameters_are_not_recovered():
    recovery = recover(
        ["alpha", "beta_on", "lam"], bc.Protocol("20A+"), params={}, noise=0.001, subjects=12
    )
    summary = recovery.summary.set_index("parameter")
    assert summary.determined.alpha == 0 and summary.rmse.alpha > 0.1
    assert summary.correlation.lam > 0.9
    assert recovery.correlations.shape == (3, 3)
    panels = recovery.plot()
    assert [ax.get_title().split(",")[0] for ax in panels] == ["alpha", "beta_on", "lam"]
    expected = recovery.table.query("parameter == 'lam'")[["true", "estimate"]]
    assert_allclose(panels[2].collections[0].get_offsets(), expected)


def test_bernoulli_responses_follow_given_scale():
    values = {"alpha": stats.beta(4, 8), "scale_slope": 5, "scale_intercept": -2}
    recovery = recover(likelihood="bernoulli", hierarchical=True, values=values, subjects=30)
    data, truth = recovery.fits[0].data, recovery.table.query("parameter == 'alpha'").true
    probabilities = expit(5 * predict_values(data, truth.to_numpy()) - 2)
    deviation = np.sqrt((probabilities * (1 - probabilities)).sum())
    assert abs((data.response - probabilities).sum()) < 3 * deviation
    assert stats.kstest(truth, values["alpha"].cdf).pvalue > 0.01
    assert recovery.plot().get_title().startswith("alpha")  # the constant scale has no panel


@pytest.mark.parametrize(
    ("likelihood", "low", "high"), [("bernoulli", 0.2, 0.7), ("poisson", 2, 7)]
)
def test_default_scale_avoids_floor_and_ceiling(likelihood, low, high):
    recovery = recover(likelihood=likelihood, slope="negative", subjects=4, hierarchical=True)
    assert low < recovery.fits[0].data.response.mean() < 1.2 * high
    assert (recovery.table.query("parameter == 'scale_slope'").true < 0).all()


def test_groups_shared_values_and_measures_are_recovered():
    protocol = bc.Protocol({"One": "12A+/6B-", "Two": "8A+"})
    epoch = bc.Measure("response", window=(0, 10), align="cue_onset", bins=2)
    table = pd.DataFrame({"group": ["Two", "Two", "One", "One"], "subject": [1, 0, 1, 0]})
    recovery = recover(
        ["alpha", "lam"],
        protocol,
        measure={"rating": "response_mean", "epoch": epoch},
        shared=["lam"],
        subjects=2,
        noise=0.005,
        values=table.assign(alpha=[0.4, 0.3, 0.2, 0.1]),
    )
    rows = dict(list(recovery.table.groupby("parameter")))
    assert list(rows["alpha"].true) == [0.1, 0.2, 0.3, 0.4] and rows["lam"].true.nunique() == 1
    assert_allclose(recovery.table.estimate, recovery.table.true, atol=0.03)


def test_trials_without_measured_event_get_no_response():
    measure = bc.Measure("prediction_error", window=(0, 1), align="us_onset")
    recovery = recover(measure=measure, subjects=2, noise=0.001)
    assert set(recovery.fits[0].data.type) == {"A+", "B+"}
    assert_allclose(recovery.table.estimate, recovery.table.true, atol=0.01)


def test_fit_supplies_its_rows_estimates_and_noise():
    fitted = fit_synthetic_subjects(by_subject=True)
    recovery = bc.recover_parameters(fitted, repetitions=2, seed=0)
    assert_allclose(recovery.table.true, np.tile(fitted.params.alpha, 2))
    first, second = (item.data for item in recovery.fits)
    assert first[["subject", "trial"]].equals(fitted.data[["subject", "trial"]])
    assert (first.response - second.response).std() == pytest.approx(0.1 * 2**0.5, rel=0.15)


@pytest.mark.parametrize("options", [{"by_subject": True}, {"hierarchical": True}, {}])
def test_executor_gives_same_recovery(options):
    fitted = fit_synthetic_subjects(4, **options)
    with ThreadPoolExecutor(2) as executor:
        parallel = bc.recover_parameters(fitted, repetitions=3, seed=1, executor=executor)
    serial = bc.recover_parameters(fitted, repetitions=3, seed=1)
    pd.testing.assert_frame_equal(parallel.table, serial.table, rtol=1e-4)
    assert serial.table.true.nunique() > 1


def test_diverging_subject_is_reported_and_does_not_stop_others():
    model = bc.Model(
        adaptive="prediction : 1\nresponse = prediction : 1",
        synapses="v : 1\nprediction_post = v*present_pre : 1 (summed)",
        on_trial_end={"synapses": "v += present_pre*sqrt(rate)*(outcome - prediction_post)"},
        parameters={"rate": 0.2},
    )
    arguments = model, bc.Protocol("12A+"), {"rate": (-1, 1)}
    with pytest.warns(bc.BrianConnWarning, match="1 of 3 fits"):
        recovery = bc.recover_parameters(
            *arguments, values={"rate": [0.1, -0.5, 0.3]}, subjects=3, noise=0.001, seed=0
        )
    assert_allclose(recovery.table.estimate, [0.1, np.nan, 0.3], atol=0.01)


def test_distinct_models_are_recovered():
    values = {MODEL: {"alpha": stats.uniform(0.3, 0.7)}, "li_2011": {"kappa": 0.7, "eta": 0.6}}
    recovery = bc.recover_models(
        list(RIVALS), PROTOCOL, RIVALS, values=values, noise=0.02, subjects=5, seed=0
    )
    assert_allclose(recovery.confusion, np.eye(2))
    assert list(recovery.confusion.columns) == list(RIVALS) and len(recovery.table) == 20
    assert_allclose(recovery.plot().images[0].get_array(), np.eye(2))


def test_identical_models_divide_their_ties():
    models = {"one": MODEL, "two": MODEL}
    recovery = bc.recover_models(models, PROTOCOL, ["alpha"], criterion="aic", subjects=3, seed=0)
    assert_allclose(recovery.confusion, 0.5)


def test_nested_model_is_selected_for_its_own_data_and_inversion_follows_bayes():
    bounds = {"small": ["alpha"], "large": ["alpha", "lam"]}
    recovery = bc.recover_models(
        dict.fromkeys(bounds, MODEL), PROTOCOL, bounds, noise=0.5, subjects=12, seed=0
    )
    confusion = recovery.confusion
    assert confusion.small.small > confusion.small.large > 0
    expected = confusion.small.small / (confusion.small.small + confusion.small.large)
    assert recovery.inversion.small.small == pytest.approx(expected)
    assert_allclose(recovery.plot(inversion=True).images[0].get_array(), recovery.inversion)


def test_fits_to_reordered_data_are_aligned():
    fitted = fit_synthetic_subjects(3, by_subject=True)
    reordered = bc.fit(
        MODEL, fitted.protocol, fitted.data[::-1], ["alpha"], params=FIXED, by_subject=True
    )
    table = bc.recover_models({"one": fitted, "two": reordered}, criterion="bic", seed=0).table
    scores = table.pivot(index=["true_model", "subject"], columns="model", values="score")
    assert_allclose(scores.one, scores.two, atol=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"noise": -1}, "at least 0"),
        ({"noise": 0.1, "likelihood": "bernoulli"}, "no standard deviation"),
        ({"values": {"alpah": 0.1}}, "Did you mean 'alpha'"),
        ({"values": {"alpha": 2}}, "from 0 to 1"),
        ({"values": {"alpha": [0.1, 0.2]}}, "each of the 3 subjects"),
        ({"values": {"alpha": stats.uniform(2, 1)}}, "no probability"),
        ({"repetitions": 0}, "repetitions"),
        ({"block_size": 2}, "single trials"),
        ({"protocol": None}, "needs a protocol and bounds"),
    ],
)
def test_invalid_arguments_raise(options, message):
    with pytest.raises(bc.InputError, match=message):
        recover(subjects=3, **options)


def test_invalid_combinations_raise():
    fitted = fit_synthetic_subjects(3, by_subject=True)
    with pytest.raises(bc.InputError, match="omit bounds, scale"):
        bc.recover_parameters(fitted, bounds=["lam"], scale=True)
    with pytest.raises(bc.InputError, match="at least two"):
        bc.recover_models([fitted])
    with pytest.raises(bc.InputError, match="all models, all pooled"):
        bc.recover_models([fitted, "li_2011"])

"""Interval coverage, model comparison, and fits with incomplete data or stiff parameters."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import brian_conn as bc
from brian_conn.fitting import estimation, maximum_likelihood

MODEL = "rescorla_wagner"
THETA = {"theta": (0.01, 1)}
BOTH = THETA | {"lam": (0.02, 0.5)}
PROTOCOL = bc.Protocol(["8A+/8#A"])


def simulate_responses(params=None, protocol=PROTOCOL, noise=0.0, seed=0, **options):
    trials = bc.simulate(MODEL, protocol, params, seed=seed, **options).trials
    errors = np.random.default_rng(seed).normal(0, noise, len(trials))
    return trials[["group", "subject", "trial"]].assign(response=trials.response_mean + errors)


def split_replicates(data, subject_count):
    return [rows for _, rows in data.groupby(data.subject // subject_count)]


@pytest.mark.filterwarnings("ignore:.*(is on its|do not determine)")
@pytest.mark.parametrize("log_sd", [0, 0.3])
@pytest.mark.parametrize("subject_count", [1, 2, 3, 4, 20])
def test_default_intervals_cover_the_true_value(subject_count, log_sd):
    replicate_count = 50
    theta = 0.15 * np.random.default_rng(1).lognormal(0, log_sd, replicate_count * subject_count)
    data = simulate_responses(noise=0.01, subject_params={"theta": theta})
    intervals = pd.concat(
        bc.fit(MODEL, PROTOCOL, rows, THETA, seed=0).intervals(samples=100)
        for rows in split_replicates(data, subject_count)
    )
    expected = theta if subject_count == 1 else 0.15
    assert ((intervals.low < expected) & (expected < intervals.high)).mean() >= 0.88


@pytest.mark.parametrize("subject_count", [2, 3, 10])
def test_linear_parameter_interval_matches_student_t(subject_count):
    weights = 0.5 + 0.01 * np.random.default_rng(0).normal(size=subject_count)
    # The probes' responses are proportional to lam, so the estimate is the subjects' mean.
    data = simulate_responses(subject_params={"lam": weights}, tolerance=1e-8)
    row = bc.fit(MODEL, PROTOCOL, data, {"lam": (0.01, 2)}, seed=0).intervals(level=0.9).iloc[0]
    expected = stats.t.interval(0.9, subject_count - 1, weights.mean(), stats.sem(weights))
    assert (row.low, row.high) == pytest.approx(expected, abs=1e-4)


def test_degrees_of_freedom_count_only_the_subjects_that_inform_a_parameter():
    protocol = bc.Protocol({"Few": "8A+/8#A", "Many": "8B+/8#B"})
    rates = np.linspace(0.145, 0.155, 12)
    data = simulate_responses(protocol=protocol, subject_params={"theta": rates})
    data = data[(data.group == "Many") | data.subject.isin([0, 11])]
    bounds = dict.fromkeys(["theta[A]", "theta[B]"], (0.01, 1))
    widths = bc.fit(MODEL, protocol, data, bounds, seed=0).intervals().eval("high - low")
    expected = [2 * stats.t.ppf(0.975, len(x) - 1) * stats.sem(x) for x in (rates[[0, 11]], rates)]
    assert list(widths) == pytest.approx(expected, rel=0.02)


def test_enough_orders_are_drawn_to_make_their_error_negligible():
    protocol = bc.Protocol("!4A+/4A-")
    data = simulate_responses(protocol=protocol, subjects=30)
    data = data.assign(block=(data.trial + 1) // 2).groupby(["subject", "block"]).response.mean()
    default, explicit = (
        bc.fit(MODEL, protocol, data.reset_index(), THETA, block_size=2, subjects=count, seed=1)
        for count in (None, 150)
    )
    assert default.params == explicit.params


def test_bic_prefers_the_pooled_fit_of_identical_subjects():
    data = simulate_responses({"theta": 0.15}, noise=0.01, subjects=80)
    data = data.assign(block=(data.trial + 3) // 4).groupby(["subject", "block"]).response.mean()
    for rows in split_replicates(data.reset_index(), 8):
        pooled, individual = (
            bc.fit(MODEL, PROTOCOL, rows, THETA, block_size=4, by_subject=flag, seed=0)
            for flag in (False, True)
        )
        assert individual.bic == pytest.approx(16 * np.log(32) - 2 * individual.log_likelihood)
        assert pooled.bic < individual.bic


def test_solver_error_does_not_rank_models_that_both_fit_exactly():
    data = simulate_responses({"theta": 0.15}, tolerance=1e-9)
    table = bc.rank_models(
        {"two": MODEL, "one": MODEL}, PROTOCOL, data, {"one": THETA, "two": BOTH}, seed=0
    )
    assert list(table.model) == ["one", "two"]
    assert table.delta[1] == pytest.approx(2, abs=0.5)


@pytest.mark.filterwarnings("ignore:.*is on its")
@pytest.mark.parametrize(("log_shift", "min_count", "max_count"), [(0, 0, 2), (0.6, 18, 20)])
def test_ranking_weights_allow_for_differences_between_subjects(log_shift, min_count, max_count):
    """The models have theta below and above 0.15, so neither is better unless it is shifted."""
    theta = 0.15 * np.random.default_rng(0).lognormal(log_shift, 0.3, 160)
    data = simulate_responses(noise=0.002, subject_params={"theta": theta})
    models = {"low": MODEL, "high": MODEL}
    bounds = {"low": {"theta": (0.1, 0.12)}, "high": {"theta": (0.1875, 0.2)}}
    tables = [
        bc.rank_models(models, PROTOCOL, rows, bounds, seed=0) for rows in split_replicates(data, 8)
    ]
    assert sum(table.delta[1] > 9 for table in tables) >= 10  # an Akaike weight above 0.99
    assert min_count <= sum(table.weight[0] > 0.99 for table in tables) <= max_count
    assert [table.weight.sum() for table in tables] == pytest.approx([1] * 20)


@pytest.mark.parametrize("response_count", [0, 1])
def test_subject_with_too_few_responses_has_nan_estimates(response_count):
    data = simulate_responses(noise=0.01, subject_params={"theta": [0.1, 0.2, 0.3]})
    data.loc[(data.subject == 1) & (data.trial > response_count), "response"] = np.nan
    with pytest.warns(bc.BrianConnWarning, match=f"Subject 1 .* NaN .* {response_count} responses"):
        fitted = bc.fit(MODEL, PROTOCOL, data, THETA, by_subject=True, seed=0)
    expected = bc.fit(MODEL, PROTOCOL, data[data.subject != 1], THETA, by_subject=True, seed=0)
    assert list(fitted.params.subject) == [0, 1, 2]
    intervals = fitted.intervals(samples=20)
    assert intervals.loc[1, ["estimate", "low", "high"]].isna().all()
    pd.testing.assert_frame_equal(
        intervals.drop(1).reset_index(drop=True), expected.intervals(samples=20)
    )
    for name in ("aic", "bic", "rmse", "r_squared", "n_observations", "undetermined"):
        assert getattr(fitted, name) == getattr(expected, name)
    for line, expected_line in zip(fitted.plot().lines, expected.plot().lines, strict=True):
        np.testing.assert_array_equal(line.get_ydata(), expected_line.get_ydata())


def test_simulation_error_in_one_subject_preserves_other_estimates(monkeypatch):
    def estimate_or_fail(problem, sample, **options):
        if sample.rows[0] == 0:
            return bc.SimulationError("non-finite responses")
        return estimation.estimate_parameters(problem, sample, **options)

    monkeypatch.setattr(maximum_likelihood, "estimate_parameters", estimate_or_fail)
    data = simulate_responses({"theta": 0.2}, subjects=2)
    with pytest.warns(bc.BrianConnWarning, match="Subject 0 .* non-finite"):
        fitted = bc.fit(MODEL, PROTOCOL, data, THETA, by_subject=True, seed=0)
    assert list(fitted.params.theta) == pytest.approx([np.nan, 0.2], rel=1e-3, nan_ok=True)


def test_fit_by_subject_raises_if_no_subject_has_enough_responses():
    data = simulate_responses(subjects=2).query("trial == 2")
    with pytest.raises(bc.InputError, match="No subject can be fitted"):
        bc.fit(MODEL, PROTOCOL, data, THETA, by_subject=True)


def test_models_are_ranked_on_the_subjects_that_all_of_them_fit():
    data = simulate_responses({"theta": 0.2}, noise=0.005, subjects=3)
    data = data[(data.subject != 0) | data.trial.isin([4, 6])]

    def rank(rows):
        models, bounds = {"one": MODEL, "two": MODEL}, {"one": THETA, "two": BOTH}
        table = bc.rank_models(models, PROTOCOL, rows, bounds, by_subject=True, seed=0)
        return table.drop(columns=["fit", "notes"])

    with (
        pytest.warns(bc.BrianConnWarning, match="Subject 0"),
        pytest.warns(bc.BrianConnWarning, match=r"ranking excludes .*\(2 of 34\)"),
    ):
        table = rank(data)
    pd.testing.assert_frame_equal(table, rank(data[data.subject != 0]))


STIFF_PROTOCOL = bc.Protocol(["2A+/2#A"], context="X", iti=300)


@pytest.mark.parametrize("bounds", [(1, 1000), (280, 1000)])
def test_step_limit_does_not_bound_a_stiff_parameter(bounds):
    data = simulate_responses({"beta": 300}, STIFF_PROTOCOL, tolerance=1e-8)
    fitted = bc.fit(MODEL, STIFF_PROTOCOL, data, {"beta": bounds}, seed=0)
    assert fitted.params["beta"] == pytest.approx(300, rel=1e-2) and fitted.converged


def test_search_truncated_by_step_limit_is_not_converged(monkeypatch):
    monkeypatch.setattr(estimation, "_STEP_LIMIT_FACTORS", (1,))
    data = simulate_responses({"beta": 300}, STIFF_PROTOCOL)
    with pytest.warns(bc.BrianConnWarning, match="step limit truncated the search"):
        assert not bc.fit(MODEL, STIFF_PROTOCOL, data, {"beta": (1, 1000)}, seed=0).converged


@pytest.mark.parametrize("by_subject", [False, True])
@pytest.mark.parametrize("rates", [[0.1], [0.02, 0.1, 0.3]])
def test_fit_continues_from_an_earlier_result(rates, by_subject):
    pretraining = bc.Protocol({"X": "4A+/2C+", "Y": "2B+"})
    earlier = bc.simulate(MODEL, pretraining, subject_params={"theta": rates})
    protocol = bc.Protocol({"Y": "4AB+/4#B", "X": "4AB+/4#A"})
    data = simulate_responses({"theta": 0.2}, protocol, initial=earlier, subjects=3)
    data = data[(data.group == "X") | (data.subject != 0)][::-1]
    fitted = bc.fit(MODEL, protocol, data, THETA, initial=earlier, by_subject=by_subject, seed=0)
    assert fitted.table.estimate.to_numpy() == pytest.approx(0.2, rel=1e-3)
    assert fitted.rmse < 1e-4


def test_group_means_continue_from_every_subject_of_an_earlier_result():
    earlier = bc.simulate(MODEL, bc.Protocol("4A+"), subject_params={"theta": [0.02, 0.3]})
    data = simulate_responses({"theta": 0.2}, initial=earlier)
    means = data.groupby("trial").response.mean().reset_index()
    fitted = bc.fit(MODEL, PROTOCOL, means, THETA, initial=earlier, seed=0)
    assert fitted.params["theta"] == pytest.approx(0.2, rel=1e-3) and fitted.rmse < 1e-4
    with pytest.raises(bc.InputError, match="subject '2' is not in the initial result"):
        bc.fit(MODEL, PROTOCOL, data.assign(subject=data.subject + 1), THETA, initial=earlier)
    sweep = bc.simulate(MODEL, PROTOCOL, sweep={"theta": [0.1, 0.2]})
    with pytest.raises(bc.InputError, match="sweep of several points"):
        bc.fit(MODEL, PROTOCOL, data, THETA, initial=sweep)

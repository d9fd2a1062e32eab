import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import brian_conn as bc
from tests.oracles import load_blocking_table

MODEL = "rescorla_wagner"
THETA = {"theta": (0.01, 1)}
BOTH = {"theta": (0.01, 1), "lam": (0.02, 0.5)}
TRUE = {"theta": 0.15, "lam": 0.2}
PROBED = bc.Protocol({"G": {"Training": "8A+/8#A", "Extinction": "6A-"}})


def simulate_responses(params=TRUE, protocol=PROBED, model=MODEL, noise=0.0, seed=0, **options):
    trials = bc.simulate(model, protocol, params, seed=seed, tolerance=1e-8, **options).trials
    errors = np.random.default_rng(seed).normal(0, noise, len(trials))
    return trials[["group", "subject", "trial", "type"]].assign(
        response=trials.response_mean + errors
    )


@pytest.mark.parametrize("measure", ["response_mean", "response_peak"])
def test_fit_recovers_parameters_of_scipy_data(measure):
    data = load_blocking_table(MODEL)[["trial", measure]]
    bounds = BOTH | {"alpha": (0.05, 1)}
    fitted = bc.fit(MODEL, "blocking", data, bounds, measure=measure, seed=0)
    assert fitted.params == pytest.approx({"theta": 0.1, "lam": 0.1, "alpha": 0.3}, rel=1e-3)
    assert fitted.notes == [] and fitted.converged and fitted.scale is None


def test_optimum_and_likelihood_match_scipy():
    data = simulate_responses(noise=0.02, subjects=3).drop([2, 30, 31])
    data.loc[5, "response"] = np.nan
    fitted, data = bc.fit(MODEL, PROBED, data, BOTH, seed=0), data.dropna()

    def residuals(point):
        curve = simulate_responses(dict(zip(BOTH, point, strict=True))).response.to_numpy()
        return data.response - curve[data.trial - 1]

    best = optimize.least_squares(residuals, [0.1, 0.1], diff_step=1e-3)
    assert list(fitted.params.values()) == pytest.approx(best.x, rel=1e-3)
    assert fitted.data.residual.to_numpy() == pytest.approx(best.fun, abs=1e-4)
    likelihood = stats.norm.logpdf(best.fun, scale=np.sqrt(np.mean(best.fun**2))).sum()
    assert fitted.n_observations == 62 and fitted.n_parameters == 3
    assert fitted.log_likelihood == pytest.approx(likelihood, abs=1e-3)
    assert fitted.aic == pytest.approx(6 - 2 * likelihood, abs=2e-3)
    assert fitted.bic == pytest.approx(3 * np.log(62) - 2 * likelihood, abs=2e-3)
    assert fitted.r_squared == pytest.approx(1 - np.mean(best.fun**2) / np.var(data.response))

    covariance = np.linalg.inv(best.jac.T @ best.jac) * (best.fun**2).sum() / 60
    intervals = fitted.intervals(samples=600, resample="residuals")
    width = 2 * stats.t.ppf(0.975, 60) * np.sqrt(np.diag(covariance))
    assert (intervals.high - intervals.low).to_numpy() == pytest.approx(width, rel=0.15)


def test_subject_variance_widens_interval():
    own = pd.DataFrame({"lam": np.linspace(0.1, 0.3, 8)})
    data = simulate_responses({"theta": 0.15}, noise=0.002, subject_params=own)
    fitted = bc.fit(MODEL, PROBED, data, {"lam": (0.02, 1)}, params={"theta": 0.15}, seed=0)
    width = {
        how: fitted.intervals(samples=300, resample=how).eval("high - low")[0]
        for how in (None, "subjects", "residuals")
    }
    assert width[None] == width["subjects"] > 3 * width["residuals"]
    assert width[None] == pytest.approx(2 * stats.t.ppf(0.975, 7) * own.lam.sem(), rel=0.25)


@pytest.mark.parametrize("slope", [80, -0.5])
def test_scale_maps_predictions_to_data_units(slope):
    data = simulate_responses()
    data["response"] = 5 + slope * data.response
    fitted = bc.fit(MODEL, PROBED, data, THETA, params={"lam": 0.2}, scale=True, seed=0)
    assert fitted.params["theta"] == pytest.approx(0.15, rel=1e-3)
    assert fitted.scale == pytest.approx({"slope": slope, "intercept": 5}, rel=1e-3)
    assert fitted.n_parameters == 4
    assert list(fitted.intervals(samples=20).parameter[1:]) == ["scale_slope", "scale_intercept"]


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_scaled_fit_is_invariant_to_data_units(unit):
    data = simulate_responses(noise=0.005)
    plain, scaled = (
        bc.fit(MODEL, PROBED, data.assign(response=data.response * k), BOTH, scale=True, seed=0)
        .intervals(samples=40)
        .loc[:1, ["estimate", "low", "high"]]
        for k in (1, unit)
    )
    pd.testing.assert_frame_equal(scaled, plain, rtol=1e-3)


def test_scaled_fit_of_constant_data_is_undetermined():
    with pytest.warns(bc.BrianConnWarning, match="do not determine theta"):
        bc.fit(MODEL, PROBED, simulate_responses().assign(response=0.3), THETA, scale=True, seed=0)


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("high", [1, 1000, 1e6])
def test_wide_bounds_give_same_estimate(high, scale):
    data = simulate_responses({"theta": 0.4, "gamma": 5e-4}, noise=0.002, subjects=2)
    narrow = {"theta": (0.1, 1), "gamma": (1e-4, 1e-3)}
    expected = bc.fit(MODEL, PROBED, data, narrow, scale=scale, seed=0).params
    for seed in range(3):
        wide = bc.fit(MODEL, PROBED, data, dict.fromkeys(narrow, (0, high)), scale=scale, seed=seed)
        assert wide.params == pytest.approx(expected, rel=1e-2)


def test_estimate_near_zero_bound_is_not_on_bound():
    fitted = bc.fit(MODEL, PROBED, simulate_responses({"gamma": 5e-5}), {"gamma": (0, 1)}, seed=0)
    assert fitted.params["gamma"] == pytest.approx(5e-5, rel=1e-2) and not fitted.on_bound


@pytest.mark.parametrize("low", [1e-8, 1e-12, 1e-30])
def test_interval_extends_from_tiny_or_zero_lower_bound(low):
    data = simulate_responses({"gamma": -2e-5}, noise=0.005, subjects=2)
    with pytest.warns(bc.BrianConnWarning, match="gamma is on its lower bound"):
        zero, tiny = (
            bc.fit(MODEL, PROBED, data, {"gamma": (end, 0.01)}, seed=0) for end in (0, low)
        )
    expected = zero.intervals(samples=100).high[0]
    assert expected > 1e-6
    assert tiny.intervals(samples=100).high[0] == pytest.approx(expected, rel=0.1)


def test_loose_tolerance_preserves_estimate_and_diagnostics():
    data = simulate_responses(noise=0.01)
    usual, loose = (bc.fit(MODEL, PROBED, data, BOTH, tolerance=t, seed=0) for t in (None, 1e-2))
    assert loose.params == pytest.approx(usual.params, rel=1e-3) and loose.notes == []


def test_fit_by_subject_estimates_each_subject():
    own = pd.DataFrame(
        {"group": ["Blocking"] * 2 + ["Control"] * 2, "theta": [0.03, 0.1, 0.2, 0.06]}
    )
    data = simulate_responses({}, "blocking_control", noise=1e-4, subject_params=own)
    fitted = bc.fit(MODEL, "blocking_control", data, THETA, by_subject=True, seed=0)
    assert fitted.params.theta.to_numpy() == pytest.approx(own.theta, rel=1e-2)
    assert list(fitted.params.subject) == [0, 1, 0, 1] and fitted.n_parameters == 8
    again = bc.simulate(MODEL, "blocking_control", subject_params=fitted.params).trials
    assert fitted.data.predicted.to_numpy() == pytest.approx(again.response_mean, abs=1e-3)
    alone = [
        bc.fit(MODEL, "blocking_control", rows, THETA, seed=0)
        for _, rows in data.groupby(["group", "subject"])
    ]
    assert fitted.aic == pytest.approx(sum(each.aic for each in alone))
    likelihood = sum(each.log_likelihood for each in alone)
    assert fitted.bic == pytest.approx(8 * np.log(len(data)) - 2 * likelihood)


def test_fit_accepts_cue_parameter_and_initial_weight():
    params, initial = {"theta": 0.2, "theta[B]": 0.05}, {"v[B]": 0.1}
    data = simulate_responses(params, "blocking_control", initial=initial)
    bounds = {"theta[B]": (0, 1), "theta": (0.01, 1)}
    fitted = bc.fit(MODEL, "blocking_control", data, bounds, initial=initial, seed=0)
    assert fitted.params == pytest.approx(params, rel=1e-3)


def test_parameter_on_bound_is_reported():
    with pytest.warns(bc.BrianConnWarning, match="theta is on its upper bound, 0.1"):
        fitted = bc.fit(MODEL, PROBED, simulate_responses(), BOTH | {"theta": (0.01, 0.1)}, seed=0)
    assert fitted.on_bound == ["theta"] and fitted.params["theta"] == pytest.approx(0.1)
    assert list(fitted.table.on_bound) == ["upper", ""]


@pytest.mark.parametrize("noise", [0, 0.005])
@pytest.mark.parametrize(
    ("extra_bounds", "expected"),
    [
        ({"k2": (0.3, 3)}, ["theta", "k2"]),  # only theta * k2**2 matters
        ({"A": (0.1, 1), "k4": (0.5, 2)}, ["A", "k4"]),  # only their ratio
        ({"theta[B]": (0.01, 1)}, ["theta[B]"]),  # B is in a group without data
    ],
)
def test_undetermined_parameters_are_reported(extra_bounds, expected, noise):
    protocol = bc.Protocol({"G": PROBED.groups["G"], "Other": "2B+"})
    with pytest.warns(bc.BrianConnWarning, match="do not determine"):
        fitted = bc.fit(
            MODEL, protocol, simulate_responses(noise=noise), BOTH | extra_bounds, seed=1
        )
    assert fitted.undetermined == expected
    intervals = fitted.intervals(samples=20).set_index("parameter")
    for name in expected:
        assert tuple(intervals.loc[name, ["low", "high"]]) == fitted.bounds[name]


def test_diverging_candidates_are_ignored():
    with pytest.raises(bc.SimulationError):
        bc.simulate(MODEL, PROBED, {"lam": -10})
    fitted = bc.fit(
        MODEL, PROBED, simulate_responses(), {"lam": (-20, 1)}, params={"theta": 0.15}, seed=0
    )
    assert fitted.params["lam"] == pytest.approx(0.2, rel=1e-3)
    for seed in range(3):  # a scattered point seldom falls where the model works
        fitted = bc.fit(
            MODEL,
            PROBED,
            simulate_responses(),
            {"theta": (-1000, 1)},
            params={"lam": 0.2},
            seed=seed,
        )
        assert fitted.params["theta"] == pytest.approx(0.15, rel=1e-3)
    with pytest.raises(bc.SimulationError, match="at every point evaluated"):
        bc.fit(MODEL, PROBED, simulate_responses(), {"lam": (-20, -10)}, seed=0)


def test_seed_reproduces_fit_on_any_executor():
    data, state = simulate_responses(noise=0.02, subjects=2), np.random.get_state()[1].copy()  # noqa: NPY002
    first = bc.fit(MODEL, PROBED, data, BOTH)
    each = bc.fit(MODEL, PROBED, data, BOTH, by_subject=True, seed=0)
    with ThreadPoolExecutor(2) as pool:
        second = bc.fit(MODEL, PROBED, data, BOTH, seed=first.seed, executor=pool)
        parallel = bc.fit(MODEL, PROBED, data, BOTH, by_subject=True, seed=0, executor=pool)
    assert second.params == pytest.approx(first.params, rel=1e-3)
    pd.testing.assert_frame_equal(parallel.params, each.params)
    copy = pickle.loads(pickle.dumps(second))
    pd.testing.assert_frame_equal(copy.intervals(samples=20), second.intervals(samples=20))
    assert (np.random.get_state()[1] == state).all()  # noqa: NPY002


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": {}}, "bounds is empty"),
        ({"bounds": {"thetta": (0, 1)}}, "Did you mean 'theta'"),
        ({"bounds": {"theta[Z]": (0, 1)}}, "Unknown cue 'Z'"),
        ({"bounds": {"theta": (1, 0)}}, "needs low < high"),
        ({"bounds": {"theta": (0, np.inf)}}, "finite"),
        ({"bounds": {"theta": (0, 1e308)}}, "use a plausible one"),
        ({"bounds": {"theta": 0.1}}, r"\(low, high\)"),
        ({"bounds": {"iti": (1, 9)}}, "setting of the protocol"),
        ({"params": {"theta": 0.1}}, "both bounds and a fixed value"),
        ({"measure": "peak"}, "Unknown measure"),
        ({"executor": 4}, "Executor"),
        ({"data": {"trial": [1], "response": [0.1]}}, "more than 1 responses"),
        ({"data": {"trial": [1, 2], "response": [0, 1]}, "by_subject": True}, "column 'subject'"),
    ],
)
def test_invalid_fit_arguments_raise_input_error(options, message):
    with pytest.raises(bc.InputError, match=message):
        bc.fit(MODEL, PROBED, **{"data": simulate_responses(), "bounds": THETA, **options})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"level": 95}, "level must be between 0 and 1"),
        ({"samples": 3}, "samples .*20"),
        ({"resample": "rats"}, "Unknown resample method 'rats'"),
        ({"resample": "subjects"}, "at least two subjects"),
    ],
)
def test_invalid_interval_arguments_raise_input_error(options, message):
    with pytest.raises(bc.InputError, match=message):
        bc.fit(MODEL, PROBED, simulate_responses(), BOTH, seed=0).intervals(**options)


@pytest.mark.parametrize("source", [MODEL, "hebb"])
def test_ranking_selects_generating_model(source):
    for seed in range(4):
        data = simulate_responses(
            {"theta": 0.05}, "blocking_control", source, noise=0.05, seed=seed
        )
        with warnings.catch_warnings(action="ignore", category=bc.BrianConnWarning):
            table = bc.rank_models([MODEL, "hebb"], "blocking_control", data, BOTH, seed=seed)
        assert table.model[0] == source
        assert table.delta[1] == pytest.approx(table.fit[1].aic - table.fit[0].aic)


def test_ranking_accepts_fits_and_per_model_bounds():
    data = simulate_responses({"theta": 0.15}, noise=0.02)
    models, bounds = {"one": MODEL, "two": MODEL}, {"one": THETA, "two": BOTH}
    table = bc.rank_models(models, PROBED, data, bounds, criterion="bic", seed=0)
    assert list(table.model) == ["one", "two"] and list(table.n_parameters) == [2, 3]
    assert table.weight[1] / table.weight[0] == pytest.approx(np.exp(-table.bic.diff()[1] / 2))
    fits = dict(zip(table.model, table.fit, strict=True))
    pd.testing.assert_frame_equal(bc.rank_models(fits, criterion="bic"), table)
    with pytest.raises(bc.InputError, match="different data"):
        bc.rank_models(fits | {"less": bc.fit(MODEL, PROBED, data[1:], THETA, seed=0)})
    with pytest.raises(bc.InputError, match="Two models are named"):
        bc.rank_models([MODEL, MODEL], PROBED, data, THETA)
    with pytest.raises(bc.InputError, match="Did you mean 'theta'"):
        bc.rank_models([MODEL, "hebb"], PROBED, data, {"thetta": (0, 1)})


def test_max_interval_rejects_bounds_only_if_no_corner_satisfies_it():
    model = bc.load_model(MODEL).replace(max_interval="theta*100")
    protocol = bc.Protocol(["4A+/4#A"], cs_duration=25, us_duration=5)  # the US starts at 20
    data = simulate_responses({"theta": 0.25}, protocol)
    estimate = bc.fit(model, protocol, data, {"theta": (0.01, 0.3)}, seed=0).params["theta"]
    assert estimate == pytest.approx(0.25, rel=1e-3)
    with pytest.raises(bc.SimulationError, match="its max_interval"):
        bc.fit(model, protocol, data, {"theta": (0.01, 0.19)}, seed=0)
    data = simulate_responses({"theta": 0.1}, protocol)
    with pytest.warns(bc.BrianConnWarning, match="valid range.*its max_interval"):
        bc.fit(model, protocol, data, {"theta": (0.01, 0.3)}, seed=0)

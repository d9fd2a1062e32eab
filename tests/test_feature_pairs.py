"""Each pair of features gives the closed-form result, or is listed in `REFUSED` and raises."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import combinations
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib import pyplot

import brian_conn as bc
from brian_conn.result.schema import OUTPUT_POPULATION
from brian_conn.simulation import dispatch

ENGINES = ["fused", "network", "spiking"]
OPTIONS = ["log", "outcomes", "updates", "noise", "measures", "sweep", "subjects", "executor"]
FEATURES = OPTIONS + ENGINES
# The fused engine is the default, so its pairs are also the cases of one option.
PAIRS = [pair for pair in combinations(FEATURES, 2) if pair[0] in OPTIONS]
REFUSED = {
    ("updates", "spiking"): "trial-level updates",
    ("sweep", "spiking"): "sweep",
    ("executor", "spiking"): "executor",
    ("sweep", "compare"): "sweep",
}
#: The plots that need a feature. Each raises `InputError` for a result without it.
REQUIRED_FEATURES = {"plot_sweep": "sweep", "plot_raster": "spiking"}
TOLERANCES = {"fused": 1e-3, "network": 2e-3, "spiking": 0.03}

RATE, RETENTION, SWEPT_RATES, GAINS = 0.1, 0.8, [0.05, 0.15], [1.0, 0.5]
HALF_CUE = 4  # the response window is the first half of the cue, and the US the second
LOGGED_TYPES = {"s1": ["A+", "A(shock)", "A+", "A-"], "s2": ["A(shock)", "A+", "A-"]}
MEASURES = {
    "value": bc.Measure("prediction", statistic="mean"),
    "epoch": bc.Measure("prediction", window=(0, HALF_CUE), align="cue_onset", bins=2),
}


@cache
def build_model(has_updates, has_noise):
    # The noise is in a variable of its own, so that the closed form still holds.
    noise = "dwalk/dt = xi/sqrt(time_unit) : 1" if has_noise else ""
    return bc.Model(
        adaptive=f"prediction : 1\nresponse = prediction : 1\n{noise}",
        synapses="""
            dv/dt = rate*cs_pre*(gain*z - v)/time_unit : 1 (clock-driven)
            prediction_post = v*cs_pre : 1 (summed)""",
        on_trial_end={"synapses": f"v *= {RETENTION}"} if has_updates else {},
        parameters={"rate": RATE, "gain": 1},
    )


def get_trial_types(features, subject):
    types = LOGGED_TYPES[subject if "log" in features else "s1"]
    return types if "outcomes" in features else [t.replace("(shock)", "+") for t in types]


def build_protocol(features):
    settings = {"us_duration": HALF_CUE, "iti": 4, "time_unit": "1 s"}
    settings["us"] = ["food", "shock"] if "outcomes" in features else "food"
    if "log" not in features:
        return bc.Protocol(get_trial_types(features, 0), cs_duration=2 * HALF_CUE, **settings)
    rows = [
        {"subject": subject, "onset": 3 + 13 * index, "duration": 2 * HALF_CUE, "trial_type": name}
        for subject in LOGGED_TYPES
        for index, name in enumerate(get_trial_types(features, subject))
    ]
    stimuli = {row["trial_type"]: row["trial_type"] for row in rows}
    return bc.Protocol.from_events(pd.DataFrame(rows), stimuli, **settings)


def get_subjects(features):
    """Every case has two subjects. The feature "subjects" gives them different parameters."""
    return list(LOGGED_TYPES) if "log" in features else [0, 1]


def simulate_features(*features):
    return simulate_once(frozenset(features) - {"fused"})


@cache
def simulate_once(features):
    model = build_model("updates" in features, "noise" in features)
    options = {"seed": 1, "record": True, "record_dt": 1}
    if "measures" in features:
        options["measures"] = MEASURES
    if "sweep" in features:
        options["sweep"] = {"rate": SWEPT_RATES}
    if "subjects" in features:
        options["subject_params"] = pd.DataFrame({"subject": get_subjects(features), "gain": GAINS})
    elif "log" not in features:
        options["subjects"] = 2
    if "network" in features:
        options["engine"] = "network"
    simulate = bc.simulate_spiking if "spiking" in features else bc.simulate
    # By default so few runs would be one task, which would not test their division.
    with ThreadPoolExecutor(2) as pool, patch.object(dispatch, "_MIN_RUNS_PER_TASK", 1):
        if "executor" in features:
            options["executor"] = pool
        return simulate(model, build_protocol(features), **options)


def compute_expected(features, rate, outcome, subject):
    """Return one run's `response_mean` and `v_A` by trial, in closed form."""
    gain = GAINS[get_subjects(features).index(subject)] if "subjects" in features else 1
    decay, weight, rows = np.exp(-rate * HALF_CUE), 0.0, []
    for name in get_trial_types(features, subject):
        response = weight * (1 - decay) / (rate * HALF_CUE)
        target = gain * (name == {"food": "A+", "shock": "A(shock)"}[outcome])
        weight = target + (weight * decay - target) * decay
        weight *= RETENTION if "updates" in features else 1
        rows.append({"response_mean": response, "v_A": weight})
    return pd.DataFrame(rows)


def get_tolerance(features):
    return max(TOLERANCES.get(name, TOLERANCES["fused"]) for name in features)


def assert_matches_closed_form(result, features, rate=RATE):
    runs = pd.MultiIndex.from_product(
        [
            SWEPT_RATES if "sweep" in features else [rate],
            ["food", "shock"] if "outcomes" in features else ["food"],
            get_subjects(features),
        ]
    )
    expected = pd.concat([compute_expected(features, *run) for run in runs])
    if "measures" in features:
        expected["value"] = expected.response_mean
    tolerance = get_tolerance(features)
    np.testing.assert_allclose(result.trials[list(expected)], expected, atol=tolerance, rtol=0)
    if "measures" in features:
        bin_means = result.data["epoch"].mean("epoch_bin")
        xr.testing.assert_allclose(bin_means, result.data["value"], atol=1e-6)
    if "noise" in features:
        walks = result.data["walk_final"]
        walks = (walks.isel(rate=0) if "sweep" in features else walks).values.ravel()
        assert len(set(walks) - {0}) == len(walks), "each run has independent noise"


@pytest.mark.parametrize("pair", PAIRS, ids="-".join)
def test_pair_matches_closed_form_or_is_refused(pair):
    if pair in REFUSED:
        with pytest.raises(bc.InputError, match=REFUSED[pair]):
            simulate_features(*pair)
    else:
        assert_matches_closed_form(simulate_features(*pair), pair)


@pytest.mark.parametrize("pair", [pair for pair in PAIRS if pair not in REFUSED], ids="-".join)
def test_pair_is_identical_after_loading(pair, tmp_path):
    result = simulate_features(*pair)
    result.save(tmp_path / "result.nc")
    loaded = bc.load_result(tmp_path / "result.nc")
    xr.testing.assert_identical(loaded.data, result.data)
    pd.testing.assert_frame_equal(loaded.trials, result.trials)


@pytest.mark.parametrize(
    "features", [*zip(FEATURES), ("noise", "network"), ("noise", "spiking")], ids="-".join
)
def test_rerun_of_loaded_result_repeats_it(features, tmp_path):
    result = simulate_features(*features)
    result.save(tmp_path / "result.nc")
    repeated = bc.load_result(tmp_path / "result.nc").rerun()
    xr.testing.assert_allclose(repeated.data, result.data, atol=1e-9)


@pytest.mark.parametrize("feature", FEATURES)
def test_rerun_applies_changed_parameter_or_is_refused(feature):
    result, params = simulate_features(feature), {"rate": 0.15}
    if feature == "sweep":
        with pytest.raises(bc.InputError, match="varies in this result"):
            result.rerun(params=params)
    else:
        assert_matches_closed_form(result.rerun(params=params), [feature], **params)


def get_last_run(result, feature):
    """Return the plot arguments that select the last run, and that run's data."""
    selection, run = {"subject": get_subjects([feature])[-1]}, result.data.squeeze("group")
    run = run.sel(selection)
    if feature == "outcomes":
        selection["outcome"], run = "shock", run.sel(outcome="shock")
    if feature == "sweep":
        selection["point"], run = {"rate": SWEPT_RATES[-1]}, run.isel(rate=-1)
    return selection, run.isel(trial=np.isfinite(run["response_mean"].values))


def assert_values_are_drawn(expected):
    """Require each finite value of `expected` in a line, a bar or an image of the figure."""
    drawn = []
    for ax in pyplot.gcf().axes:
        drawn += [line.get_ydata() for line in ax.lines]
        drawn += [[bar.get_height()] for bar in ax.patches if hasattr(bar, "get_height")]
        drawn += [np.ma.compressed(image.get_array()) for image in ax.images]
    expected = np.ravel(expected)
    expected = expected[np.isfinite(expected)]
    assert np.count_nonzero(expected)
    assert np.isclose(expected[:, None], np.concatenate(drawn), atol=1e-6).any(axis=1).all()


def get_last_trial_response(run):
    start = run["trial_start"].values[-1]
    return run["response"].sel(time=slice(start + 1, start + HALF_CUE))


#: Each plot's arguments, and a function of one run's data that returns values that it must draw.
PLOTS = {
    "plot": ([], lambda run: run["v_end"]),
    "plot_weights": ([], lambda run: run["v_end"]),
    "plot_learning_curve": (["value"], lambda run: run["value"]),
    "plot_probes": ([], lambda run: run["response_mean"][-1]),
    "plot_bins": (["epoch"], lambda run: run["epoch"][-1]),
    "plot_time_course": (["response"], get_last_trial_response),
    "plot_within_trial": (["response"], get_last_trial_response),
    "plot_trial_image": (["response"], get_last_trial_response),
}


def test_every_plot_of_a_result_is_covered():
    covered = {*PLOTS, *REQUIRED_FEATURES, "plot_interval_curve"}
    assert {name for name in dir(bc.Result) if name.startswith("plot")} == covered


@pytest.mark.parametrize("plot", PLOTS)
@pytest.mark.parametrize("feature", [*FEATURES, "save", "rerun"])
def test_plot_draws_selected_run(feature, plot, tmp_path):
    result = simulate_features("measures", *{feature} - {"save", "rerun"})
    if feature == "save":
        result.save(tmp_path / "result.nc")
        result = bc.load_result(tmp_path / "result.nc")
    if feature == "rerun":
        result = result.rerun()
    (selection, run), (arguments, get_expected) = get_last_run(result, feature), PLOTS[plot]
    getattr(result, plot)(*arguments, **selection)
    assert_values_are_drawn(get_expected(run))


@pytest.mark.parametrize("plot", REQUIRED_FEATURES)
def test_plot_without_required_feature_is_refused(plot):
    for feature in set(FEATURES) - {REQUIRED_FEATURES[plot]}:
        with pytest.raises(bc.InputError, match=r"no sweep|no spikes"):
            getattr(simulate_features(feature), plot)()


@pytest.mark.parametrize("feature", [name for name in FEATURES if name != "spiking"])
def test_plot_sweep_draws_closed_form(feature):
    features = ["sweep", feature]
    outcome, subject = "shock" if feature == "outcomes" else "food", get_subjects(features)[-1]
    where = {"type": "A-", "subject": subject}
    ax = simulate_features(*features).plot_sweep("v_A", where=where, outcome=outcome)
    tables = [compute_expected(features, rate, outcome, subject) for rate in SWEPT_RATES]
    expected = [table.v_A.iloc[-1] for table in tables]
    np.testing.assert_allclose(ax.lines[0].get_ydata(), expected, atol=get_tolerance(features))


@pytest.mark.parametrize("feature", [f for f in OPTIONS if (f, "spiking") not in REFUSED])
def test_plot_raster_draws_output_spikes_of_selected_run(feature):
    result = simulate_features(feature, "spiking")
    selection, _ = get_last_run(result, feature)
    columns = selection | {"population": OUTPUT_POPULATION}
    spike_count = (result.spikes[list(columns)] == list(columns.values())).all(axis=1).sum()
    assert len(result.plot_raster(**selection).lines[-1].get_xdata()) == spike_count > 0


def test_selected_outcome_has_only_spikes_of_its_network():
    result = simulate_features("outcomes", "spiking")
    spikes = result.select_outcome("shock").spikes
    assert set(spikes.population) == {"A", "shock", OUTPUT_POPULATION}
    # This network's weight is 0 until the first shock, whereas food comes on the first trial.
    output_spikes = spikes[spikes.population == OUTPUT_POPULATION]
    assert output_spikes.time.min() > spikes[spikes.population == "shock"].time.min()


@pytest.mark.parametrize("feature", [name for name in FEATURES if name != "spiking"])
def test_plot_interval_curve_draws_selected_run(feature):
    result = simulate_features(feature)
    selection, run = get_last_run(result, feature)
    sweep = {"us_duration": [2, HALF_CUE]} | ({"rate": SWEPT_RATES} if feature == "sweep" else {})
    line = result.rerun(sweep=sweep).plot_interval_curve("response_mean", **selection).lines[0]
    assert list(line.get_xdata()) == [HALF_CUE, 2 * HALF_CUE - 2]
    assert line.get_ydata()[0] == pytest.approx(run["response_mean"][-1].item(), abs=2e-3)


@pytest.mark.parametrize("feature", OPTIONS)
def test_comparison_of_engines_draws_both_or_is_refused(feature):
    engine = "network" if (feature, "spiking") in REFUSED else "spiking"
    results = {name: simulate_features(feature, name) for name in ("fused", engine)}
    if (feature, "compare") in REFUSED:
        with pytest.raises(bc.InputError, match=REFUSED[feature, "compare"]):
            bc.compare(results)
        return
    comparison = bc.compare(results)
    assert comparison.overall.set_index("measure").max_error["v_A"].max() < TOLERANCES[engine]
    comparison.plot()
    for result in results.values():
        weights = result.data["v_end"].isel(outcome=0, missing_dims="ignore")
        assert_values_are_drawn(weights.mean("subject"))

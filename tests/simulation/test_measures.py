"""`Measure` on the fused and network engines, against closed forms."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import brian_conn as bc

#: Every variable is a known function of time and of the stimuli.
MODEL = bc.Model(
    sensory="dx/dt = (cs*(element + 1) - x)/(tau*time_unit) : 1",
    adaptive="""
        dage/dt = 1/time_unit : 1
        wave = sin(0.7*age) + z : 1
        pulse = exp(-((age - 33.3)/0.01)**2) : 1
        response = age : 1""",
    parameters={"tau": 2},
    elements=2,
)
PROTOCOL = bc.Protocol(["2A+", "A>B-", "AB+"], cs_duration=10, us_duration=2, iti=10)
TRIAL_STARTS, DURATION, US_ONSETS = np.array([0, 20, 40, 70]), 90, np.array([8, 28, np.nan, 78])
ANCHORS = {"trial": TRIAL_STARTS, "us_onset": US_ONSETS, "cue_offset": np.array([10, 30, 60, 80])}
STATISTICS = {
    "mean": lambda values, width: values.mean(),
    "integral": lambda values, width: values.mean() * width,
    "max": lambda values, width: values.max(),
    "min": lambda values, width: values.min(),
    "first": lambda values, width: values[0],
    "last": lambda values, width: values[-1],
}


def compute_expected(measure):
    """(trial, bin) for `wave`, by the midpoint rule."""
    offsets = np.linspace(*measure.window, (measure.bins or 1) + 1)
    expected = np.full((len(TRIAL_STARTS), len(offsets) - 1), np.nan)
    for trial, index in np.ndindex(expected.shape):
        start, stop = ANCHORS[measure.align][trial] + offsets[index : index + 2]
        if start > -1e-9 and stop < DURATION + 1e-9:
            times = np.linspace(start, stop, 400_001)[1::2]
            z = sum((times > onset) & (times < onset + 2) for onset in US_ONSETS)
            expected[trial, index] = STATISTICS[measure.statistic](
                np.sin(0.7 * times) + z, stop - start
            )
    return expected


MEASURES = st.builds(
    lambda start, width, **options: bc.Measure("wave", window=(start, start + width), **options),
    start=st.sampled_from([-12, -2, -0.3, 0, 2, 7.7]),
    width=st.sampled_from([0.1, 2, 5, 10, 31]),
    align=st.sampled_from(list(ANCHORS)),
    statistic=st.sampled_from(list(STATISTICS)),
    bins=st.sampled_from([None, 1, 3]),
)


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.lists(MEASURES, min_size=1, max_size=3), st.sampled_from([1, 5, 40]))
def test_overlapping_measures_match_quadrature(measures, subject_count):
    named = {f"m{index}": measure for index, measure in enumerate(measures)}
    data = bc.simulate(MODEL, PROTOCOL, measures=named, subjects=subject_count, record=False).data
    for name, measure in named.items():
        expected = compute_expected(measure)
        assert_allclose(data[name].values[0, -1].reshape(expected.shape), expected, atol=1e-3)


@settings(derandomize=True, max_examples=3, deadline=None)
@given(st.lists(MEASURES, min_size=5, max_size=8))
def test_network_measures_match_quadrature(measures):
    measures = [replace(m, bins=2 if m.bins == 3 else m.bins) for m in measures]  # on the steps
    named = {f"m{index}": measure for index, measure in enumerate(measures)}
    options = {"engine": "network", "dt": 0.05, "subjects": 2, "record": False}
    data = bc.simulate(MODEL, PROTOCOL, measures=named, **options).data
    for name, measure in named.items():
        expected = compute_expected(measure)
        assert_allclose(data[name].values[0, -1].reshape(expected.shape), expected, atol=1e-3)


def test_default_network_step_resolves_the_measures():
    protocol = bc.Protocol("A+", cs_duration=2, us_duration=2, iti=0)
    peak = bc.Measure("pulse", window=(1, 2), statistic="integral")
    measures = {"peak": peak, "trace": bc.Measure("x", statistic="last"), "level": bc.Measure("cs")}
    options = {"engine": "network", "initial": {"age": 32}}
    result = bc.simulate(MODEL, protocol, measures=measures, **options)
    assert result.settings["dt"] < bc.simulate(MODEL, protocol, **options).settings["dt"]
    expected = [0.01 * np.sqrt(np.pi), 3 * (1 - np.exp(-1)), 1]
    assert_allclose(result.trials[["peak", "trace_A", "level_A"]].iloc[0], expected, atol=1e-3)


def test_network_measures_follow_groups_keep_and_invalid_values():
    model = MODEL.replace(
        adaptive="ratio = log(0.5 - z) : 1\nis_on = z > 0 : boolean\nresponse = z : 1"
    )
    protocol = bc.Protocol(
        {"G": ["A+", "2A+"], "H": ["2B-", "B-"]}, cs_duration=4, us_duration=1, iti=1
    )
    measures = {
        "first": bc.Measure("ratio", window=(0, 5), statistic="first"),
        "highest": bc.Measure("ratio", window=(0, 5), statistic="max"),
        "fraction": bc.Measure("is_on", window=(0, 5)),
    }
    options = {"engine": "network", "dt": 0.25, "keep": "Phase 2"}
    trials = bc.simulate(model, protocol, measures=measures, **options).trials
    expected = [[np.log(0.5), np.nan, 0.2]] * 2 + [[np.log(0.5), np.log(0.5), 0]]
    assert_allclose(trials[list(measures)], expected)


def test_network_refuses_a_bin_shorter_than_dt():
    measures = {"m": bc.Measure("age", window=(0, 1), bins=20)}
    with pytest.raises(bc.InputError, match="less than the step"):
        bc.simulate(MODEL, PROTOCOL, measures=measures, engine="network", dt=0.1)


def test_brief_pulse_is_not_aliased():
    measures = {
        statistic: bc.Measure("pulse", window=(0, 20), statistic=statistic)
        for statistic in ("integral", "max")
    }
    trials = bc.simulate(MODEL, PROTOCOL, measures=measures).trials
    assert_allclose(trials.integral, [0, 0.01 * np.sqrt(np.pi), 0, 0], atol=1e-5)
    assert_allclose(trials["max"], [0, 1, 0, 0], atol=1e-3)


def test_default_window_is_the_response_window():
    measures = {"mean": bc.Measure("response"), "peak": bc.Measure("response", statistic="max")}
    trials = bc.simulate("rescorla_wagner", "blocking", measures=measures).trials
    assert_allclose(trials[["mean", "peak"]], trials[["response_mean", "response_peak"]], atol=1e-4)


def test_cue_variable_has_a_column_for_each_cue_and_sums_its_elements():
    measures = {"trace": bc.Measure("x", statistic="last"), "level": bc.Measure("cs")}
    first_trial = bc.simulate(MODEL, PROTOCOL, measures=measures).trials.iloc[0]
    assert first_trial.trace_A == pytest.approx(3 * (1 - np.exp(-4)), abs=1e-5)
    assert (first_trial.trace_B, first_trial.level_A) == (0, pytest.approx(1))


def test_stimulus_selects_the_event():
    onset = bc.Measure("age", window=(0, 1), align="cue_onset", stimulus="B", statistic="first")
    trials = bc.simulate(MODEL, PROTOCOL, measures={"onset_b": onset}).trials
    assert_allclose(trials.onset_b, [np.nan, np.nan, 50, 70], atol=1e-6)


def test_measures_follow_sweeps_random_trials_keep_and_executors():
    protocol = bc.Protocol({"G": ["3A+", "!3A+/3B-"], "H": ["A+", "4B+"]}, iti=(1, 9))
    options = {"sweep": {"cs_duration": [5, 7]}, "subjects": 20, "seed": 1, "keep": "Phase 2"}
    measures = {"stop": bc.Measure("age", window=(-1, 0), align="cue_offset", statistic="last")}
    with ThreadPoolExecutor(2) as pool:
        for executor in (None, pool):
            data = bc.simulate(
                MODEL, protocol, measures=measures, executor=executor, **options
            ).data
            assert_allclose(data.stop, data.trial_start + data.cs_duration, atol=1e-6)


def test_bins_survive_storage_and_rerun(tmp_path):
    protocol = PROTOCOL.replace(time_unit="0.5 s")
    epoch = bc.Measure("age", window=("-1 s", "2 s"), align="cue_onset", bins=3)
    bc.simulate(MODEL, protocol, measures={"epoch": epoch}).save(tmp_path / "run.nc")
    stored = bc.load_result(tmp_path / "run.nc")
    for data in (stored.data, stored.rerun().data):
        assert list(data.epoch_bin) == [1, 2, 3]
        assert_allclose(data.epoch_time, [-1, 1, 3])
        assert_allclose(data.epoch[0, 0, :2], [[np.nan, 1, 3], [19, 21, 23]], atol=1e-6)
    assert "epoch" not in stored.trials


def test_measure_replaces_a_variable_of_its_name_that_is_recorded_by_default():
    data = bc.simulate(MODEL, PROTOCOL, measures={"age": bc.Measure("age")}).data
    assert data.age.dims == ("group", "subject", "trial")
    with pytest.raises(bc.InputError, match="'age' is in both record and measures"):
        bc.simulate(MODEL, PROTOCOL, measures={"age": bc.Measure("age")}, record="age")


def test_diverged_sweep_point_has_no_measures():
    sweep = pd.DataFrame({"tau": [2, -1e-3]})
    with pytest.warns(bc.BrianConnWarning, match="diverged"):
        data = bc.simulate(MODEL, PROTOCOL, sweep=sweep, measures={"m": bc.Measure("age")}).data
    assert data.m[0].notnull().all() and data.m[1].isnull().all()


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("m", {"variable": "predicton"}, "Did you mean 'prediction'"),
        ("m", {"align": "onset"}, "Unknown align 'onset'"),
        ("m", {"statistic": "sum"}, "Unknown statistic 'sum'"),
        ("m", {"align": "us_onset"}, "needs a window"),
        ("m", {"window": (5, 5)}, "must stop after it starts"),
        ("m", {"window": (0, "1 s")}, "needs a time_unit"),
        ("m", {"window": (0, 1), "align": "cue_onset", "stimulus": "C"}, "Unknown stimulus"),
        ("m", {"window": (0, 1), "align": "us_onset", "stimulus": "A"}, "Unknown stimulus"),
        ("m", {"bins": 0}, "bins must be"),
        ("type", {}, "already uses the name 'type'"),
        ("v", {"variable": "x"}, "already uses the name 'v_A'"),
    ],
)
def test_invalid_measure_raises_input_error(name, options, message):
    with pytest.raises(bc.InputError, match=message):
        measure = bc.Measure(**{"variable": "prediction", **options})
        bc.simulate("rescorla_wagner", "blocking", measures={name: measure})

"""`Result.to_events`, against the protocol's timing and nilearn."""

import warnings

import numpy as np
import pytest
from nilearn.glm.first_level import compute_regressor, make_first_level_design_matrix
from numpy.testing import assert_allclose

import brian_conn as bc

PROTOCOL = bc.Protocol(
    ["2A+/2B-"], cs_duration="4 s", us_duration="1 s", iti="16 s", time_unit="0.2 s"
)
MEASURES = {
    "value": bc.Measure("prediction", statistic="last"),
    "error": bc.Measure("prediction_error", window=(0, 5), align="us_onset", statistic="integral"),
    "epoch": bc.Measure("response", window=("-1 s", "3 s"), align="cue_onset", bins=4),
    "weight": bc.Measure("v", statistic="first"),
}


@pytest.fixture(scope="module")
def result():
    return bc.simulate("rescorla_wagner", PROTOCOL, measures=MEASURES)


def test_events_span_the_windows_in_seconds(result):
    events, trials = result.to_events(["value", "error"]), result.trials
    assert list(events) == ["onset", "duration", "trial_type", "modulation"]
    assert list(events.trial_type) == ["value", "error", "value"] * 2
    assert list(events.onset) == [0, 3, 20, 40, 43, 60]
    assert list(events.duration) == [3, 1, 3] * 2
    assert list(events.query("trial_type == 'value'").modulation) == list(trials.value)
    assert list(events.query("trial_type == 'error'").modulation) == list(trials.error.dropna())


def test_nilearn_takes_the_table_unchanged(result):
    frame_times = np.arange(0, 90, 1.5)
    with warnings.catch_warnings(action="error"):
        matrix = make_first_level_design_matrix(
            frame_times, result.to_events(["value", "error"]), drift_model=None
        )
    assert list(matrix) == ["error", "value", "constant"]
    condition = [[3, 43], [1, 1], result.trials.error.dropna()]
    assert_allclose(matrix.error, compute_regressor(condition, "glover", frame_times)[0][:, 0])


def test_bins_and_cues(result):
    events = result.to_events("epoch")
    assert list(events.onset[:7]) == [0, 1, 2, 19, 20, 21, 22]  # bin 1 precedes the run
    assert list(events.modulation) == list(result.data.epoch.values.ravel()[1:])
    assert set(result.to_events().trial_type) == {"value", "error", "epoch", "weight_A", "weight_B"}
    assert list(result.to_events("weight_B").modulation) == list(result.trials.weight_B)


def test_duration_and_center(result):
    events = result.to_events("response_mean", duration=0, center=True)
    assert not events.duration.any()
    assert_allclose(
        events.modulation, result.trials.response_mean - result.trials.response_mean.mean()
    )


def test_shuffled_subject_at_a_swept_timing(tmp_path):
    protocol = PROTOCOL.replace(groups=["!4A+/4B-"], iti=(40, 80))
    options = {"subjects": 3, "seed": 1, "sweep": {"cs_duration": [20, 30]}}
    result = bc.simulate("rescorla_wagner", protocol, measures=MEASURES, **options)
    result.save(tmp_path / "result.nc")
    loaded = bc.load_result(tmp_path / "result.nc")
    events = loaded.to_events("error", subject=2, point={"cs_duration": 30})
    run = result.data.sel(subject=2, cs_duration=30).squeeze()
    assert_allclose(events.onset, (run.trial_start[run.type == "A+"] + 25) * 0.2)
    with pytest.raises(bc.InputError, match="for one subject, and this result has 3"):
        result.to_events(point=0)
    with pytest.raises(bc.InputError, match="one point of the sweep"):
        result.to_events(subject=0)


def test_invalid_requests(result):
    with pytest.raises(bc.InputError, match="Did you mean 'value'"):
        result.to_events("valeu")
    with pytest.raises(bc.InputError, match="needs a time_unit"):
        bc.simulate("rescorla_wagner", "blocking").to_events("response_mean")
    with pytest.raises(bc.InputError, match="no Measure"):
        bc.simulate("rescorla_wagner", PROTOCOL).to_events()

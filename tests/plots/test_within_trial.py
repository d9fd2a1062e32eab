import numpy as np
import pytest

import brian_conn as bc

TD = "td_presence"


@pytest.fixture(scope="module")
def result():
    groups = {"Mixed": {"Training": "10A+/10B-", "Test": "#A"}, "Brief": {"Training": "3A+"}}
    return bc.simulate(TD, bc.Protocol(groups, us_duration=5, iti=80), record_dt=1)


def split_by_trial(result, name, group="Mixed"):
    return result.data[name].sel(group=group).values.ravel()[:2100].reshape(21, 100)


def test_lines_match_time_series_of_their_trials(result):
    ax = result.plot_within_trial(trials=[3, 21])
    assert [line.get_label() for line in ax.lines] == ["Trial 3 (A+)", "Trial 21 (#A)"]
    for line, expected in zip(ax.lines, split_by_trial(result, "response")[[2, 20]], strict=True):
        np.testing.assert_array_equal(line.get_xdata(), np.arange(41))
        np.testing.assert_allclose(line.get_ydata(), expected[:41])
    assert [text.get_text().strip() for text in ax.texts] == ["US", "A"]


def test_default_six_trials_span_selection(result):
    numbers = [
        int(line.get_label().split()[1]) for line in result.plot_within_trial(trial_type="A+").lines
    ]
    assert (len(set(numbers)), numbers[0], numbers[-1]) == (6, 1, 19)
    assert all(number % 2 for number in numbers)


def test_image_defaults_to_td_error_with_centred_norm(result):
    ax = result.plot_trial_image(until=99)
    np.testing.assert_allclose(ax.images[0].get_array(), split_by_trial(result, "delta"))
    assert ax.images[0].norm(0) == 0.5


def test_image_rows_match_selected_trials(result):
    ax = result.plot_trial_image("response", trial_type="B-")
    assert ax.yaxis.get_major_formatter()(3, 0) == "6"
    brief = result.plot_trial_image(group="Brief")
    assert len(brief.images[0].get_array()) == 3
    assert brief.get_xlabel().endswith("group Brief")


def test_trials_align_under_random_itis_and_orders():
    protocol = bc.Protocol("!4A+/4B-", us_duration=5, iti=(10, 60))
    result = bc.simulate(TD, protocol, subjects=3, seed=2, record=["z", "cs"], record_dt=0.1)
    reinforced = (result.trials.query("subject == 2").type == "A+").to_numpy()
    for options, sample_index in (({"variable": "z"}, 170), ({"variable": "cs", "cue": "A"}, 20)):
        image = result.plot_trial_image(subject=2, until=80, **options).images[0].get_array()
        np.testing.assert_array_equal(image[:, sample_index], reinforced)
        assert not image[:, 210:].any()  # no values from the next trial
        assert image.mask.any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"variable": "respons"}, "Did you mean 'response'"),
        ({"variable": "x"}, "'x' has a value for each cue"),
        ({"cue": "A"}, "Remove cue='A'"),
        ({"trials": 22}, "no trial 22; the range is 1 to 21"),
        ({"trials": [1.5]}, "whole number"),
        ({"phase": "Test", "trial_type": "A+"}, "No trial matches"),
        ({"trial_type": "C+"}, "Unknown trial type"),
        ({"until": 0.5}, "under 2 samples"),
    ],
)
def test_invalid_arguments_raise_input_error(result, options, message):
    with pytest.raises(bc.InputError, match=message):
        result.plot_within_trial(**options)


def test_stimulus_bars_omit_context_and_zero_intensity_us():
    phases = [bc.Phase("2A+", us_intensity=0), "!3B>+/3A-"]
    protocol = bc.Protocol(phases, us_duration=5, gap=2, iti=(10, 30), context="K")
    result = bc.simulate(TD, protocol, seed=1)
    assert [text.get_text() for text in result.plot_trial_image(trials=[1, 2]).texts] == [" A"]
    ax = result.plot_trial_image(trial_type="B>+")
    assert [bars.get_segments()[0][:, 0].tolist() for bars in ax.collections] == [[22, 27], [0, 20]]


def test_unrecorded_variable_raises_input_error():
    with pytest.raises(bc.InputError, match="Pass record='response'"):
        bc.simulate(TD, "blocking", record=False).plot_trial_image()

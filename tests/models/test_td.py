"""The three TD models, against the published algorithm and what it is known for."""

import numpy as np
import pytest

import brian_conn as bc

TD_MODELS = ["td_presence", "td_csc", "td_microstimulus"]
US_STEP, TRIAL_STEPS = 25, 200


def build_discrete_features(model):
    """(step, feature), for a cue that comes on at step 0."""
    steps = np.arange(TRIAL_STEPS)
    if model == "td_presence":
        return 0.2 * (steps <= US_STEP)[:, None]
    if model == "td_csc":
        return np.eye(TRIAL_STEPS)[:, :120]
    memories = [0.985 ** age[:, None] for age in (steps, (steps - US_STEP) % TRIAL_STEPS)]
    microstimuli = [m * np.exp(-((m - np.arange(1, 7) / 6) ** 2) / (2 * 0.08**2)) for m in memories]
    return np.hstack(microstimuli) / np.sqrt(2 * np.pi)


def simulate_discrete_td(model, rate, trial_count):
    features = build_discrete_features(model)
    weights, traces, previous_value = np.zeros(features.shape[1]), np.zeros(features.shape[1]), 0.0
    for _ in range(trial_count):
        for step, feature in enumerate(features):
            error = (step == US_STEP) + 0.97 * (weights @ feature) - previous_value
            weights += rate * error * traces
            traces = 0.97 * 0.95 * traces + feature
            previous_value = weights @ feature
    return features @ weights


@pytest.mark.parametrize("model", TD_MODELS)
def test_values_approach_the_discrete_algorithm_as_the_rate_falls(model):
    errors = []
    for rate, trial_count in ((1.6, 1), (0.4, 5), (0.0125, 160)):
        protocol = bc.Protocol(
            [f"{trial_count}A+", "#A"],
            cs_duration=US_STEP + 1,
            us_duration=1,
            iti=TRIAL_STEPS - US_STEP - 1,
        )
        result = bc.simulate(model, protocol, {"theta": rate}, record="prediction", record_dt=1)
        # Our features lag by tau_x, which is one step; the edges are left out for the same reason.
        actual = result.data["prediction"].values.ravel()[trial_count * TRIAL_STEPS + 1 :]
        expected = simulate_discrete_td(model, rate, trial_count)[:US_STEP]
        errors.append(abs(actual[4:22] - expected[4:22]).max() / expected.max())
    assert errors[0] > errors[1] > errors[2]
    assert errors[2] < 0.03


@pytest.mark.parametrize("model", TD_MODELS)
def test_td_error_moves_to_cue_and_is_negative_at_omission(model):
    protocol = bc.Protocol(["150A+", "A-"], cs_duration=30, us_duration=5, iti=270)
    result = bc.simulate(model, protocol, record="delta", record_dt=0.1)
    delta = result.data["delta"].values.ravel()[:-1].reshape(151, -1)
    at_onset, at_us = (0.1 * delta[:, a:b].sum(axis=1) for a, b in ((0, 50), (230, 350)))
    assert at_onset[0] == pytest.approx(0, abs=1e-6)
    assert at_us[0] == pytest.approx(5, rel=0.05)
    assert at_onset[149] > 1
    assert at_us[149] < 0.6 * at_us[0]
    assert at_us[150] < -1


def simulate_peak_probe(model, interval):
    cue, us = bc.Stimulus("A", 0, interval + 5), bc.Stimulus("US", interval, interval + 5)
    probe = bc.Trial([bc.Stimulus("A", 0, 2 * interval)], probe=True)
    protocol = bc.Protocol([bc.Trial([cue, us], count=60), probe], iti=300)
    return bc.simulate(model, protocol, record=False).trials.iloc[-1]


@pytest.mark.parametrize("interval", [25, 50, 75])
@pytest.mark.parametrize("model", ["td_csc", "td_microstimulus"])
def test_response_peaks_near_trained_interval(model, interval):
    assert simulate_peak_probe(model, interval).peak_time == pytest.approx(interval, rel=0.15)


@pytest.mark.parametrize("model", TD_MODELS)
def test_td_shows_second_order_conditioning(model):
    protocol = bc.load_protocol("second_order_conditioning")
    trials = bc.simulate(model, protocol, {"threshold": 0}, record=False).trials
    trained, control = trials.query("phase == 'Test'").response_mean
    assert trained > 0.1 > 100 * control


def test_td_presence_response_peaks_at_cue_offset():
    assert simulate_peak_probe("td_presence", 25).peak_time == pytest.approx(50)

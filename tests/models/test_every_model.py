"""Properties of every bundled model."""

import numpy as np
import pandas as pd
import pytest

import brian_conn as bc
from brian_conn.io.bundled import list_bundled_names

ALL_MODELS = list_bundled_names("model")
# test_textbook.py checks the trial-level models exactly, with random values of every parameter.
REAL_TIME_MODELS = [name for name in ALL_MODELS if not bc.load_model(name).on_trial_end]
# These two have separate accuracy tests.
OTHER_MODELS = [name for name in REAL_TIME_MODELS if name not in ("hebb", "rescorla_wagner")]
DELAY = {"cs_duration": 30, "us_duration": 5, "iti": 300}


def get_us_notation(model):
    """Sutton and Barto's rule conditions only if the US follows the cue."""
    return ">+" if model == "sutton_barto" else "+"


@pytest.mark.parametrize("model", OTHER_MODELS)
def test_fused_and_network_engines_agree(model):
    us = get_us_notation(model)
    protocol = bc.Protocol([f"2AB{us}", "A-", "#B"], cs_duration=15, us_duration=5, iti=5)
    fused = bc.simulate(model, protocol, record=False).data
    network = bc.simulate(model, protocol, record=False, engine="network", dt=0.05).data
    for name in ["response_mean", *(f"{v}_end" for v in bc.load_model(model).system.learned)]:
        scale = float(abs(fused[name]).max())
        assert scale > 0, name
        np.testing.assert_allclose(network[name], fused[name], atol=0.02 * scale, err_msg=name)


@pytest.mark.parametrize("model", REAL_TIME_MODELS)
def test_every_parameter_changes_the_response(model):
    us = get_us_notation(model)
    protocol = bc.Protocol(
        ["3C-", f"10AB{us}/10C{us}", "10A-/10BC-", bc.Phase("40+", iti=20), "100-", "#A/#B/#C"],
        **{**DELAY, "iti": 150},
        context="k",
    )
    defaults = dict(bc.load_model(model).parameters)
    points = pd.DataFrame(
        [defaults, *({**defaults, name: 0.5 * defaults[name]} for name in defaults)]
    )
    data = bc.simulate(model, protocol, sweep=points, record=False).data
    first, *changed = data["response_mean"].values.reshape(len(points), -1)
    for name, responses in zip(defaults, changed, strict=True):
        assert abs(responses - first).max() > 1e-3 * first.max(), name


@pytest.mark.parametrize("model", OTHER_MODELS)
def test_curves_are_graded_over_tens_of_trials_with_a_context(model):
    protocol = bc.Protocol([f"60A{get_us_notation(model)}", "100A-"], **DELAY, context="k")
    responses = bc.simulate(model, protocol, record=False).trials.response_mean.to_numpy()
    acquisition, extinction = np.split(responses / responses[60], [60])
    assert acquisition[2] < 0.5 < acquisition[30]
    assert np.diff(acquisition).min() > -0.01
    assert extinction[2] > 0.5 > extinction[-1]


@pytest.mark.parametrize("model", OTHER_MODELS)
def test_weights_and_responses_converge_over_thousands_of_trials(model):
    us = get_us_notation(model)
    protocol = bc.Protocol([f"1000AB{us}/1000A-"], us_duration=5, iti=60, context="k")
    trials = bc.simulate(model, protocol, record=False, tolerance=1e-3).trials
    weights = trials.filter(regex="^v_").abs().max(axis=1)
    # SOP's rule has no bound or decay, so opposite weights can drift apart at a constant response.
    for values in [trials.response_mean] if model == "sop" else [trials.response_mean, weights]:
        assert values[-100:].max() == pytest.approx(values[900:1000].max(), rel=0.15)


@pytest.mark.parametrize("model", ALL_MODELS)
def test_probe_freezes_learned_variables(model):
    protocol = bc.Protocol([f"3AB{get_us_notation(model)}", "#A"], **DELAY)
    result = bc.simulate(model, protocol, record=False)
    assert result.trials.v_A.iloc[-1] != 0
    for name in result.settings["learned"]:
        by_trial = result.data[f"{name}_end"]
        np.testing.assert_array_equal(by_trial.sel(trial=4), by_trial.sel(trial=3))

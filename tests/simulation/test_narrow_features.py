"""Seeded random models with a pulse, a threshold or a narrow feature, and no breakpoints.

Every model is a delta rule on one feature `x`, so its weight obeys a linear equation whose
coefficients are known functions of time. The reference integrates that on a fine fixed grid.
"""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import brian_conn as bc
from tests.oracles import compute_scaled_error

CS_DURATION, ITI, TAU = 16.0, 4.0, 8.0
TRIAL_DURATION = CS_DURATION + ITI
PROTOCOL = bc.Protocol(["2A+", "#A"], cs_duration=CS_DURATION, iti=ITI)
STEPS_PER_TRIAL, SUBSTEP_COUNT = 50_000, 4000
RESPONSES = ["response_peak", "response_mean"]

#: Each feature as a Brian2 expression, and in NumPy as a function of `argument - center`.
SHAPES = {
    "gaussian": (
        "exp(-(({0} - center)/width)**2)",
        lambda offset, width: np.exp(-((offset / width) ** 2)),
    ),
    "square": (
        "int({0} > center - width)*int({0} < center + width)",
        lambda offset, width: 1.0 * (abs(offset) < width),
    ),
    "band": (
        "int(abs({0} - center) < width)",
        lambda offset, width: 1.0 * (abs(offset) < width),
    ),
    "triangle": (
        "clip(1 - abs({0} - center)/width, 0, 1)",
        lambda offset, width: np.maximum(1 - abs(offset) / width, 0),
    ),
    "sigmoids": (
        "(tanh(4*({0} - center + width)/width) - tanh(4*({0} - center - width)/width))/2",
        lambda offset, width: (
            (np.tanh(4 * (offset / width + 1)) - np.tanh(4 * (offset / width - 1))) / 2
        ),
    ),
    "lorentzian": (
        "1/(1 + (({0} - center)/width)**4)",
        lambda offset, width: 1 / (1 + (offset / width) ** 4),
    ),
}
#: What a feature depends on: its Brian2 expression, and the range that it covers in a trial.
ARGUMENTS = {
    "since_onset": ("since_onset", CS_DURATION),
    "periodic": ("((t/time_unit) % 7)", 7.0),
    "state": ("trace", 0.8),
}
#: (shape, argument, whether the feature gates only the response). Each is one compile.
CASES = [
    ("gaussian", "since_onset", False),
    ("square", "since_onset", False),
    ("triangle", "since_onset", False),
    ("sigmoids", "since_onset", False),
    ("square", "periodic", False),
    ("band", "state", False),
    ("gaussian", "state", False),
    ("lorentzian", "state", False),
    ("band", "state", True),
    ("triangle", "state", False),
]


def build_model(feature, parameters, response_only=False):
    learning_input = "cs_pre" if response_only else "x_pre"
    trace = f"\ndtrace/dt = (cs - trace)/({TAU}*time_unit) : 1" * ("trace" in feature)
    return bc.Model(
        sensory=f"x = {feature} : 1{trace}",
        adaptive="prediction : 1\nresponse = prediction : 1",
        synapses=f"dv/dt = eta*{learning_input}*(z - {'v' if response_only else 'prediction_post'})"
        "/time_unit : 1 (clock-driven)\nprediction_post = v*x_pre : 1 (summed)",
        parameters=parameters,
    )


def draw_parameters(case, draw_count, relative_widths, total_learning):
    """`total_learning` is about the weight that one trial adds."""
    _, argument, response_only = case
    generator, span = np.random.default_rng(CASES.index(case)), ARGUMENTS[argument][1]
    relative_width = np.exp(generator.uniform(*np.log(relative_widths), draw_count))
    active_time = CS_DURATION * (1 if response_only else 2 * relative_width)
    return pd.DataFrame(
        {
            "center": span * generator.uniform(0.1, 0.9, draw_count),
            "width": span * relative_width,
            "eta": total_learning * generator.uniform(0.5, 1, draw_count) / active_time,
        }
    )


def compute_argument(argument, trial, times):
    """At `times` from the start of `trial`, in closed form."""
    if argument != "state":
        return times if argument == "since_onset" else (trial * TRIAL_DURATION + times) % 7

    def advance_trace(start, elapsed):
        rise = 1 + (start - 1) * np.exp(-np.minimum(elapsed, CS_DURATION) / TAU)
        return rise * np.exp(-np.maximum(elapsed - CS_DURATION, 0) / TAU)

    start = 0.0
    for _ in range(trial):
        start = advance_trace(start, TRIAL_DURATION)
    return advance_trace(start, times)


def integrate_reference(case, center, width, eta):
    """The exponential midpoint rule, with the steps around each jump or corner subdivided."""
    shape, argument, response_only = case

    def compute_feature(trial, times):
        return SHAPES[shape][1](compute_argument(argument, trial, times) - center, width)

    rows, weight = [], 0.0
    for trial, rate in enumerate([eta, eta, 0.0]):
        grid = np.linspace(0, TRIAL_DURATION, STEPS_PER_TRIAL + 1)
        rough = np.flatnonzero(abs(np.diff(compute_feature(trial, grid), n=2)) > 5e-4)
        grid = np.union1d(grid, np.linspace(grid[rough], grid[rough + 2], SUBSTEP_COUNT))
        steps, midpoints = np.diff(grid), (grid[1:] + grid[:-1]) / 2
        x, z = compute_feature(trial, midpoints), 1.0 * (midpoints < CS_DURATION)
        learning_input = z if response_only else x
        decay = rate * learning_input**2 * steps
        total_decay = np.cumsum(decay)
        gain = rate * learning_input * z * steps * np.exp(total_decay - decay / 2)
        weights = np.exp(-total_decay) * (weight + np.cumsum(gain))
        response = z * x * (weights + np.append(weight, weights[:-1])) / 2
        weight = weights[-1]
        rows.append((weight, response.max(), (response * steps).sum() / CS_DURATION))
    return pd.DataFrame(rows, columns=["v_A", *RESPONSES])


def simulate_with_reference(case, draws, engine):
    shape, argument, response_only = case
    feature = SHAPES[shape][0].format(ARGUMENTS[argument][0])
    model = build_model(feature, draws.iloc[0].to_dict(), response_only)
    actual = bc.simulate(model, PROTOCOL, subject_params=draws, engine=engine, record=False).trials
    expected = pd.concat(integrate_reference(case, **draw) for draw in draws.to_dict("records"))
    assert expected.v_A.min() > 0.01  # so that a skipped feature exceeds every tolerance
    return actual, expected


@pytest.mark.parametrize("case", CASES, ids=lambda case: "-".join(map(str, case)))
def test_fused_engine_resolves_random_features(case):
    draws = draw_parameters(case, 12, relative_widths=(0.002, 0.03), total_learning=0.4)
    actual, expected = simulate_with_reference(case, draws, "fused")
    assert compute_scaled_error(actual.v_A, expected.v_A) < 1e-5
    assert compute_scaled_error(actual[RESPONSES], expected[RESPONSES]) < 1e-3


@pytest.mark.parametrize("case", CASES, ids=lambda case: "-".join(map(str, case)))
def test_network_engine_resolves_random_features(case):
    # Wider features and slower learning than above, because a first-order step must resolve them.
    draws = draw_parameters(case, 4, relative_widths=(0.015, 0.04), total_learning=0.05)
    actual, expected = simulate_with_reference(case, draws, "network")
    assert compute_scaled_error(actual[expected.columns], expected) < 1e-3


@pytest.mark.parametrize(("engine", "tolerance"), [("fused", 1e-4), ("network", 1e-3)])
def test_gaussian_pulse_late_in_long_cue_is_resolved(engine, tolerance):
    """The expected values have four decimals, which sets the fused engine's bound here."""
    model = build_model("exp(-((since_onset - lag)/width)**2)", {"lag": 40, "width": 2, "eta": 0.1})
    trials = bc.simulate(model, bc.Protocol(["4A+", "#A"], cs_duration=100), engine=engine).trials
    assert_allclose(trials.v_A[:4], [0.3139, 0.5582, 0.7483, 0.8963], rtol=0, atol=tolerance)
    assert_allclose(trials.response_peak[4], 0.8963, rtol=0, atol=1e-3)

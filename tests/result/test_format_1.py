"""Files that version 0.1.0 wrote. Every later release must load them completely."""

import json
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import brian_conn as bc
from brian_conn.plots.view import View

DIRECTORY = Path(__file__).with_name("format_1")
EXPECTED = json.loads((DIRECTORY / "expected.json").read_text())
RATE_RESULTS = [name for name in EXPECTED if name not in ("measured", "spiking")]


def load_fixture(name):
    return bc.load_result(DIRECTORY / f"{name}.nc")


@pytest.mark.parametrize("name", EXPECTED)
def test_fixture_loads_with_saved_values(name, tmp_path):
    result, expected = load_fixture(name), EXPECTED[name]
    assert list(result.trials["type"]) == expected["type"]
    assert list(result.trials["response_mean"]) == expected["response_mean"]
    for variable, (shape, total) in expected["variables"].items():
        assert list(result.data[variable].shape) == shape
        assert np.nansum(result.data[variable].values) == pytest.approx(total, rel=1e-12)
    assert (result.model is None) == (name == "measured")
    assert list(result.protocol.groups) == list(result.data["group"].values)
    result.save(tmp_path / "copy.nc")
    xr.testing.assert_identical(bc.load_result(tmp_path / "copy.nc").data, result.data)


@pytest.mark.parametrize("name", EXPECTED)
def test_fixture_plots(name):
    figure = load_fixture(name).plot(point=0 if name == "sweep" else None)
    figure.canvas.draw()
    assert any(axes.has_data() for axes in figure.axes)


@pytest.mark.parametrize("name", [name for name in EXPECTED if name != "measured"])
def test_fixture_reruns_with_same_trials_and_responses(name):
    trials = load_fixture(name).rerun().trials
    assert list(trials["type"]) == EXPECTED[name]["type"]
    # The stored twin had other neurons, and each of its output spikes is worth 0.0125.
    tolerance = 0.025 if name == "spiking" else 1e-3
    expected = EXPECTED[name]["response_mean"]
    assert list(trials["response_mean"]) == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize("name", [*RATE_RESULTS, "spiking"])
def test_fixture_is_valid_initial_state(name):
    previous = load_fixture(name)
    protocol = bc.Protocol(dict.fromkeys(previous.protocol.groups, "A+"))
    sweep = {axis: previous.data[axis].values for axis in previous.settings["sweep"]}
    continued = bc.simulate(
        previous.model, protocol, initial=previous, sweep=sweep or None, learning=False
    )
    weights = f"{previous.settings['learned'][0]}_final"
    assert previous.data[weights].values.any()
    np.testing.assert_array_equal(continued.data[weights], previous.data[weights])


@pytest.mark.parametrize("rerun", [False, True])
@pytest.mark.parametrize("name", ["repeated_trials", "counted_trials", "fused", "timing_model"])
def test_plotted_stimuli_match_recorded_stimuli(name, rerun):
    result = load_fixture(name).rerun() if rerun else load_fixture(name)
    for index, group in enumerate(result.protocol.groups):
        run = result.data.sel(group=group, subject=0)
        trials = list(View.from_result(result, group, 0, None).schedule.iterate_trials(index, 0))
        assert [template.label for template, *_ in trials] == [t for t in run["type"].values if t]
        assert [start for _, start, _ in trials] == pytest.approx(
            run["trial_start"].values[: len(trials)]
        )
        assert result.plot_time_course(group=group).axes

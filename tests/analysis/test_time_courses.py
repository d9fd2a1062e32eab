"""`compare` over time and over bins."""

import numpy as np
import pytest

import brian_conn as bc

PROTOCOL = bc.Protocol(["2A+", "AB+/B-"])
MEASURES = {"epoch": bc.Measure("response", window=(0, 20), bins=4)}


def simulate(protocol=PROTOCOL, model="rescorla_wagner", **options):
    return bc.simulate(model, protocol, **{"measures": MEASURES, "seed": 1, **options})


def test_time_course_statistics_match_the_recorded_series():
    slow, fast = simulate(), simulate(params={"theta": 0.3}, subjects=2)
    comparison = bc.compare({"slow": slow, "fast": fast})
    row = comparison.time_course_table.query("phase == 'Phase 1' and variable == 'v_A'").iloc[0]
    difference = (
        (fast.data.v - slow.data.v.isel(subject=0)).sel(cue="A", time=slice(0, 79.9)).values
    )
    expected = [difference.size, np.sqrt((difference**2).mean()), difference.max()]
    assert row[["n", "rmse", "max_error"]].tolist() == pytest.approx(expected)
    assert {"response", "x_B"} <= set(comparison.time_courses.variable) - {"cs_A", "z"}


def test_time_courses_align_by_trial_across_default_itis_and_sample_intervals():
    options = {"params": {"gamma": 0}, "record": "v"}
    spaced = bc.load_model("rescorla_wagner").replace(timing={"iti": 70})
    results = {
        "spaced": simulate(model=spaced, **options),
        "ours": simulate(record_dt=0.25, **options),
    }
    samples = bc.compare(results).time_courses
    assert samples.query("trial == 2").time.agg(["min", "max"]).tolist() == [90, 130]
    assert samples.value.values == pytest.approx(samples.reference.values, abs=1e-3)
    assert samples.value.max() > 0.1


def test_plots_show_each_result_on_the_same_axes():
    slow, fast = simulate(), simulate(params={"theta": 0.3})
    comparison = bc.compare({"slow": slow, "fast": fast})
    times, values = comparison.plot_time_course("v_A", trials=2).lines[1].get_data()
    assert (times[0], times[-1]) == (40, 79.5)
    assert values == pytest.approx(fast.data.v.sel(cue="A", time=times).values.ravel())
    panels = comparison.plot_bins().axes
    assert [ax.get_title() for ax in panels] == ["Phase 1: A+", "Phase 2: AB+", "Phase 2: B-"]
    for line, result in zip(panels[0].lines, (slow, fast), strict=True):
        assert line.get_ydata() == pytest.approx(result.data.epoch[0, 0, :2].mean("trial").values)


@pytest.mark.parametrize(
    ("options", "call", "message"),
    [
        ({"record": False}, lambda c: c.time_courses, "share no time course"),
        ({"measures": None}, lambda c: c.plot_bins(), "share no measure with bins"),
        ({}, lambda c: c.plot_time_course("v"), "Did you mean 'v_"),
        ({}, lambda c: c.plot_time_course(trials=9), "among the compared trials"),
    ],
)
def test_missing_data_raises_input_error(options, call, message):
    with pytest.raises(bc.InputError, match=message):
        call(bc.compare({"a": simulate(), "b": simulate(**options)}))

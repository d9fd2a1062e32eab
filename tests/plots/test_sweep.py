import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import brian_conn as bc

RULE = "rescorla_wagner"
GRID = {"theta": [0.4, 0.01, 0.1, 0.03], "alpha": [0.2, 0.3, 0.4]}


def simulate_sweep(sweep, **options):
    return bc.simulate(RULE, "blocking_control", sweep=sweep, record=False, **options)


def test_heat_map_shows_difference_between_trial_selections():
    result = simulate_sweep(GRID, keep="Test")
    ax = result.plot_sweep(where={"type": "B-", "group": "Control"}, minus={"group": "Blocking"})
    means = result.trials.query("type == 'B-'").pivot_table(
        "response_mean", "alpha", ["group", "theta"]
    )
    (mesh,) = ax.collections
    np.testing.assert_allclose(mesh.get_array(), means["Control"] - means["Blocking"])
    assert mesh.norm.vmin == -mesh.norm.vmax
    assert (ax.get_xlabel(), ax.get_xscale(), ax.get_yscale()) == ("theta", "log", "linear")


def test_line_plot_fixes_other_swept_names():
    result, ax = simulate_sweep(GRID), pyplot.subplots()[1]
    assert result.plot_sweep("v_B", at={"alpha": 0.3}, ax=ax) is ax
    expected = result.trials.query("alpha == 0.3 and phase == 'Test'").groupby("theta").v_B.mean()
    np.testing.assert_allclose(ax.lines[0].get_xydata(), expected.reset_index())
    assert "alpha = 0.3" in ax.get_title()


def test_callable_measure_with_swapped_axes():
    result = simulate_sweep(GRID)
    ax = result.plot_sweep(
        lambda data: data.response_peak.max(["group", "subject", "trial"]), x="alpha"
    )
    expected = result.trials.pivot_table("response_peak", "theta", "alpha", "max")
    np.testing.assert_allclose(ax.collections[0].get_array(), expected)


def test_scatter_plot_marks_diverged_points():
    with pytest.warns(bc.BrianConnWarning, match="diverged"):
        result = simulate_sweep(pd.DataFrame({"lam": [-20, 0.1, 0.2], "theta": [0.1, 0.2, 0.3]}))
    for ax in (result.plot_sweep(), result.plot_sweep(at={"theta": 0.1}, x="lam")):
        ax.figure.canvas.draw()
        assert ax.get_legend().get_texts()[0].get_text() == "diverged"
    assert list(result.plot_sweep().collections[0].get_array().mask) == [True, False, False]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"at": {}}, r"at=\{'k1': 0.1\}"),
        ({"at": {"k1": 0.15}}, "the nearest is"),
        ({"x": "beta"}, "Unknown swept name"),
        ({"x": "theta", "y": "theta"}, "x and y must differ"),
        ({"measure": "v_Z"}, "Unknown measure"),
        ({"measure": lambda data: data.response_mean}, "must return an array over"),
        ({"where": {"type": "B"}}, "Did you mean 'B-'"),
        ({"where": {"cue": "B"}}, "Unknown label"),
        ({"where": {"group": "Control", "trial": 24}}, "No trial"),
    ],
)
def test_invalid_arguments_raise_input_error(options, message):
    with pytest.raises(bc.InputError, match=message):
        simulate_sweep(GRID | {"k1": [0.1, 0.2]}).plot_sweep(**{"at": {"k1": 0.1}, **options})


def test_result_without_sweep_raises_input_error():
    with pytest.raises(bc.InputError, match="no sweep"):
        simulate_sweep(None).plot_sweep()

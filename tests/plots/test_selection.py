import numpy as np
import pandas as pd
import pytest

import brian_conn as bc
from brian_conn.plots.view import View
from brian_conn.result.selection import select_data


@pytest.fixture(scope="module")
def grid():
    sweep = {"theta": np.linspace(0, 1, 4), "iti": [10, 30]}
    return bc.simulate("rescorla_wagner", "blocking_control", sweep=sweep, subjects=2, record=False)


@pytest.mark.parametrize("point", [{"iti": 30, "theta": 0.333333}, 3])
def test_point_is_selected_by_values_or_index(grid, point):
    run = View.from_run(grid, "Control", 1, point).get_run_data()
    rows = grid.trials.query("0.3 < theta < 0.4 and iti == 30 and group == 'Control' and subject")
    assert run["response_mean"].values.tolist() == rows.response_mean.tolist()


def test_point_list_accepts_partial_unique_match():
    points = pd.DataFrame({"theta": [0.1, 0.2], "alpha": [0.3, 0.4]})
    result = bc.simulate("rescorla_wagner", "blocking", sweep=points)
    assert select_data(result, point={"theta": 0.2})["alpha"] == 0.4
    with pytest.raises(bc.InputError, match="no point"):
        select_data(result, point={"theta": 0.2, "alpha": 0.3})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, r"8 to choose from. Pass point=\{'theta': 0, 'iti': 10\} or point=0"),
        ({"point": {"theta": 1}}, "2 to choose from"),
        ({"point": {"theta": 0.3}}, "the nearest is 0.333333"),
        ({"point": {"teta": 0}}, "Did you mean 'theta'"),
        ({"point": 8}, "0 to 7"),
        ({"point": 0.1}, "whole number"),
        ({"point": 0, "group": "control"}, "Did you mean 'Control'"),
        ({"point": 0, "subject": 2}, "no subject 2"),
    ],
)
def test_invalid_selection_raises_input_error(grid, options, message):
    with pytest.raises(bc.InputError, match=message):
        grid.plot(**options)


def test_diverged_point_raises_input_error():
    with pytest.warns(bc.BrianConnWarning):
        result = bc.simulate("rescorla_wagner", "blocking", sweep={"gamma": [0, -50]})
    with pytest.raises(bc.InputError, match="diverged"):
        result.plot(point=1)

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import brian_conn as bc
from brian_conn.plots.fit import plot_fit

PROTOCOL = bc.Protocol({r"$\x$": "4A+/4#A", "_b": "4A+"})


@pytest.fixture
def fitted():
    rates = {"theta": [0.1, 0.2]}
    data = bc.simulate("rescorla_wagner", PROTOCOL, subject_params=rates).trials
    return bc.fit("rescorla_wagner", PROTOCOL, data, {"theta": (0.01, 1)}, seed=0)


def test_plot_shows_mean_response_and_prediction_per_group(fitted):
    first, second = fitted.plot()
    first.figure.canvas.draw()
    means = fitted.data.query("group == '_b'").groupby("trial")[["response", "predicted"]].mean()
    points, line = second.lines
    np.testing.assert_allclose(points.get_ydata().astype(float), means.response)
    np.testing.assert_allclose(line.get_xydata(), means.predicted.reset_index())
    assert len(first.lines) == 4


def test_plot_selects_subject_and_uses_passed_axes(fitted):
    ax = pyplot.subplots()[1]
    assert fitted.plot(group="_b", subject=1, ax=ax) is ax
    expected = fitted.data.query("group == '_b' and subject == 1")
    np.testing.assert_allclose(ax.lines[0].get_ydata().astype(float), expected.response)
    for options, message in [
        ({"ax": ax}, "ax needs 2 axes"),
        ({"subject": 2}, "Unknown subject"),
        ({"group": "b"}, "Unknown group 'b'"),
    ]:
        with pytest.raises(bc.InputError, match=message):
            fitted.plot(**options)


def test_occurrences_of_few_subjects_are_pooled_with_the_last_common_one():
    types = {"a": ["A-"] + ["A+"] * 4, "b": ["A-"] * 6 + ["A+"] * 2}
    types["c"] = types["b"]
    rows = [
        {"subject": subject, "trial": trial, "type": name}
        for subject, names in types.items()
        for trial, name in enumerate(names, 1)
    ]
    protocol = bc.Protocol.from_trials(pd.DataFrame(rows))
    data = bc.simulate("rescorla_wagner_1972", protocol).trials.query("type == 'A+'")
    data = data.assign(response=data.trial, predicted=data.trial)
    data = data.astype({"group": str, "phase": str, "type": str, "subject": str})
    line = plot_fit(data, protocol, {"": "response_mean"}, "model").lines[-1]
    assert line.get_xdata() == pytest.approx([(2 + 7 + 7) / 3, (3 + 4 + 5 + 8 + 8) / 5])

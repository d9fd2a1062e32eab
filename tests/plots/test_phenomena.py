import numpy as np
import pandas as pd
import pytest

import brian_conn as bc
from brian_conn.analysis.phenomena import Scores


def get_texts(artists):
    return [artist.get_text() for artist in artists]


def test_heat_map_preserves_table_order():
    scores = bc.score_phenomena(["rescorla_wagner", "hebb"], ["forward_blocking", "acquisition"])
    ax = scores.plot_heat_map()
    np.testing.assert_array_equal(ax.collections[0].get_array().T.ravel(), scores.effect)
    assert get_texts(ax.get_xticklabels()) == ["rescorla_wagner (2)", "hebb (1)"]
    assert get_texts(ax.get_yticklabels()) == ["Blocking", "Acquisition"]


def test_heat_map_shows_nan_and_escapes_names():
    effects = [0.06, 0.04, -0.3, np.nan]
    table = Scores({"model": r"$\bad$", "phenomenon": list("abcd"), "effect": effects})
    ax = table.plot_heat_map()
    ax.figure.canvas.draw()
    assert get_texts(ax.texts) == ["0.06", "0.04", "\N{MINUS SIGN}0.30", "no value"]
    assert len(np.unique(ax.collections[0].get_facecolors(), axis=0)) == 4
    with pytest.raises(bc.InputError, match="two rows"):
        pd.concat([table, table]).plot_heat_map()
    with pytest.raises(bc.InputError, match="table from score_phenomena"):
        table[:0].plot_heat_map()


def test_heat_map_of_shares_names_each_category():
    shares = {
        "share": [0.95, 0.4, 0.04, 0.04, np.nan],
        "reversed_share": [0, 0.6, 0.4, 0.5, np.nan],
    }
    ax = Scores({"model": "m", "phenomenon": list("abcde"), **shares}).plot_heat_map()
    ax.figure.canvas.draw()
    assert get_texts(ax.texts) == ["always", "40%", "never", "reversed", "no value"]
    assert get_texts(ax.get_legend().get_texts()) == ["always", "sometimes", "never", "reversed"]
    assert get_texts(ax.get_xticklabels()) == ["m (2)"]
    assert len(np.unique(ax.collections[0].get_facecolors(), axis=0)) == 5


def test_heat_map_of_two_models_has_room_for_its_labels():
    names = ["Partial-reinforcement extinction", *"abcdef"]
    table = Scores({"model": "m", "phenomenon": names, "share": 0.0, "reversed_share": 1.0})
    ax = pd.concat([table, table.assign(model="n")]).plot_heat_map()
    ax.figure.canvas.draw()
    assert ax.texts[0].get_window_extent().width < ax.bbox.width / 2
    assert ax.xaxis.label.get_window_extent().x1 <= ax.figure.bbox.x1

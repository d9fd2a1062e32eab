"""How data are read, and which simulated trials each row is compared with."""

import numpy as np
import pandas as pd
import pytest

import brian_conn as bc

RULE, THETA, TRUE = "rescorla_wagner", {"theta": (0.01, 1)}, {"theta": 0.2}
FIXED_ORDER = bc.Protocol({"NA": {"Train": "4A+/4B-", "Test": "#A/#B"}, "Short": {"Train": "3A+"}})
SHUFFLED = bc.Protocol({"G": {"Train": "!6AB+/12A-", "Test": "#A/#B"}})


def simulate_responses(protocol, **options):
    trials = bc.simulate(RULE, protocol, TRUE, tolerance=1e-8, **options).trials
    columns = ["group", "subject", "phase", "trial", "type"]
    return trials[columns].assign(response=trials.response_mean)


def fit(protocol, data, **options):
    return bc.fit(RULE, protocol, data, THETA, **{"seed": 99, **options})


def assert_exact(fitted):
    assert fitted.params == pytest.approx(TRUE, rel=1e-4)
    assert fitted.rmse < 1e-5


def test_block_size_allows_partial_last_block():
    data = simulate_responses(FIXED_ORDER).assign(block=lambda t: (t.trial - 1) // 4 + 1)
    for keys in (["group", "block"], ["group", "block", "type"]):
        assert_exact(fit(FIXED_ORDER, data.groupby(keys).response.mean().to_frame(), block_size=4))


def test_blocks_accept_arbitrary_trial_ranges():
    blocks = simulate_responses(FIXED_ORDER).groupby(["group", "phase"])
    data = blocks.agg(
        first_trial=("trial", "min"), last_trial=("trial", "max"), response=("response", "mean")
    )
    assert_exact(fit(FIXED_ORDER, data))


def test_type_column_determines_order_for_any_seed():
    data = simulate_responses(SHUFFLED, subjects=5, seed=1).sample(frac=1, random_state=0)
    assert_exact(fit(SHUFFLED, data))
    each = fit(SHUFFLED, data, by_subject=True)
    assert each.params.theta.to_numpy() == pytest.approx(0.2, rel=1e-4)


def test_missing_trial_gets_unused_type_of_block():
    data = simulate_responses(SHUFFLED, subjects=5, seed=1)
    assert_exact(fit(SHUFFLED, data[data.trial % 3 != 1]))


def test_rows_without_response_determine_order():
    data = simulate_responses(SHUFFLED, subjects=5, seed=1)
    data.loc[data.trial < 15, "response"] = np.nan
    assert_exact(fit(SHUFFLED, data))


def test_observed_order_may_violate_blocks():
    data = simulate_responses(
        bc.Protocol({"G": {"Train": "6AB+", "More": "12A-", "Test": "#A/#B"}})
    )
    assert_exact(fit(SHUFFLED, data.drop(columns="phase").drop(index=2)))


def test_unknown_orders_are_averaged_over():
    data = simulate_responses(SHUFFLED, subjects=7, seed=4).assign(
        block=lambda t: (t.trial + 2) // 3
    )
    blocks = data.groupby(["block", "type"]).response.mean().reset_index()
    assert_exact(fit(SHUFFLED, blocks, block_size=3, subjects=7, seed=4))
    with pytest.warns(bc.BrianConnWarning, match="Add a column 'type'"):
        means = data.groupby("trial").response.mean().reset_index()
        assert_exact(fit(SHUFFLED, means, subjects=7, seed=4))


def test_random_itis_are_averaged_over():
    protocol = bc.Protocol("4A+/4#A", iti=(1, 10))
    data = (
        simulate_responses(protocol, subjects=6, seed=2)
        .groupby("trial")
        .response.mean()
        .reset_index()
    )
    assert_exact(fit(protocol, data, subjects=6, seed=2))


CLEAN = "group,subject,trial,type,response\nNA,7,1,A+,0.36\nNA,7,3,A+,0.4\nNA,7,9,#A,0.25\n"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("group,subject,trial", " GROUP , Subject,Trial ").replace("NA,", "na ,"),
        "Experiment 1\n\n" + CLEAN.replace("\n", "\n,,,,\n"),
        CLEAN.replace("A+", "A (US)").replace("#A", "A#"),
        CLEAN.replace("response", "response_mean"),
        CLEAN + "NA,7,2,B\N{MINUS SIGN},NA\nNA,7,4,,\nShort,1,9,,\n",
    ],
)
def test_csv_variants_give_same_result(text, tmp_path):
    (tmp_path / "data.csv").write_bytes(text.encode())
    frame = {"group": "NA", "subject": 7, "trial": [1, 3, 9], "response": [0.36, 0.4, 0.25]}
    pd.testing.assert_frame_equal(
        fit(FIXED_ORDER, tmp_path / "data.csv").data, fit(FIXED_ORDER, frame).data
    )


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("NA,7,11,,0.1", "line 5: group 'NA' has no trial 11: the protocol gives it 10"),
        ("Short,7,4,,0.1", "group 'Short' has no trial 4"),
        ("NA,7,1e30,,0.1", "has no trial"),
        ("NA,7,0,,0.1", "counted from 1"),
        ("NA,7,2.5,,0.1", "whole number"),
        ("NA,7,,,0.1", "an empty cell"),
        ("NA,7,3,,0.1", "line 5: an earlier row has the same trial"),
        ("NA,7,2,A+,0.1", "has 'B-' in trial 2, not 'A\\+'"),
        ("NA,7,2,C+,0.1", "Unknown type 'C\\+'"),
        ("Shrot,7,1,,0.1", "Did you mean 'Short'"),
        (",7,1,,0.1", "the group is missing"),
        ("NA,,2,,0.1", "the subject is missing"),
        ("NA,7,2,,12%", "plain number"),
    ],
)
def test_invalid_row_error_names_line(row, message, tmp_path):
    (tmp_path / "data.csv").write_text(CLEAN + row)
    with pytest.raises(bc.InputError, match=message):
        fit(FIXED_ORDER, tmp_path / "data.csv")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"group": None}, "need a column 'group'"),
        ({"response": None}, "column 'response'"),
        ({"trial": None}, "no column 'trial'"),
        ({"trial": None, "block": [1, 2, 3]}, "block size"),
        ({"trial": None, "first_trial": [1, 3, 5], "last_trial": [2, 2, 6]}, "before first_trial"),
        ({"trial": None, "first_trial": [1, 3, 5], "last_trial": [2, 4, 11]}, "no trial 11"),
        ({"Trial": [4, 5, 6]}, "two columns named"),
        ({"group": np.nan}, "loses the name NA"),
        ({"response": [0.1, "high", 0.2]}, "row 1: .* not 'high'"),
        ({"response": [0.1, np.inf, 0.2]}, "plain number"),
        ({"response": np.nan}, "no response"),
        ({"trial": [1, 2, 2]}, "need a column 'subject'"),
        ({"phase": ["Train", "Train", "Test"]}, "phase 'Train' in trial 3, not 'Test'"),
    ],
)
def test_invalid_dataframe_raises_input_error(changes, message):
    columns = {"group": "NA", "trial": [1, 2, 3], "response": [0.3, 0, 0.4]} | changes
    with pytest.raises(bc.InputError, match=message):
        fit(FIXED_ORDER, {name: column for name, column in columns.items() if column is not None})


def test_impossible_order_raises_input_error():
    data = {"trial": range(1, 9), "type": "AB+", "response": 0.3}
    with pytest.raises(bc.InputError, match=r"row 6: phase 'Train' has 6 trials of type 'AB\+'"):
        fit(SHUFFLED, data)

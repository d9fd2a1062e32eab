import pytest

import brian_conn as bc


@pytest.mark.parametrize("first", ["trials", "data"])
def test_writing_to_the_table_or_the_dataset_leaves_the_other_unchanged(first):
    expected = bc.simulate("rescorla_wagner", "blocking").trials
    result = bc.simulate("rescorla_wagner", "blocking")
    getattr(result, first)
    result.trials.loc[0, ["response_mean", "v_A", "trial"]] = -1
    assert result.data.response_mean[0, 0, 0] == expected.response_mean[0]
    assert (result.data.v_end[0, 0, 0, 0], result.data.trial[0]) == (expected.v_A[0], 1)
    result.data.response_peak.values[:] = -1
    assert result.trials.response_peak.equals(expected.response_peak)


def test_table_stays_writable_without_its_result():
    trials = bc.simulate("rescorla_wagner", "blocking").trials
    trials.loc[0, trials.select_dtypes("number").columns] = 7
    assert (trials.select_dtypes("number").iloc[0] == 7).all()

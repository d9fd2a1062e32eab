"""`base` and `[add]` with event statements."""

import pytest

import brian_conn as bc

KALMAN = bc.load_model("kalman")


def load_child(directory, text):
    (directory / "child.toml").write_text(f'base = "kalman"\n{text}')
    return bc.load_model(directory / "child.toml")


def test_statements_replace_only_their_own_section(tmp_path):
    child = load_child(tmp_path, '[on_trial_end]\nsynapses = "v += gain"')
    assert child.on_trial_end == {**KALMAN.on_trial_end, "synapses": "v += gain"}


def test_empty_statements_remove_those_of_the_base(tmp_path):
    child = load_child(tmp_path, '[on_trial_end]\nlateral = ""')
    assert list(child.system.updates["on_trial_end"]) == ["v"]


def test_added_statements_follow_those_of_the_base(tmp_path):
    child = load_child(
        tmp_path,
        """[add.on_trial_end]
        synapses = "v *= retention"
        [add.on_onset]
        synapses = "v += 1"
        [parameters]
        retention = 0.9""",
    )
    expected = [KALMAN.on_trial_end["synapses"], "v *= retention"]
    assert child.on_trial_end["synapses"].splitlines() == expected
    assert child.on_trial_end["lateral"] == KALMAN.on_trial_end["lateral"]
    assert child.on_onset == {"synapses": "v += 1"}
    assert child.parameters == {**KALMAN.parameters, "retention": 0.9}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[add.on_trial_ends]\nsynapses = "v = 0"', "Did you mean 'on_trial_end'"),
        ('[add.on_trial_end]\nsynapse = "v = 0"', "Did you mean 'synapses'"),
        ('[add]\non_trial_end = "v = 0"', r"\[add.on_trial_end\]"),
        ("[add.on_trial_end]\nsynapses = 1", "on_trial_end, synapses"),
        ('on_trial_end = "v = 0"', "on_trial_end"),
    ],
)
def test_invalid_statements_raise_input_error(tmp_path, text, message):
    with pytest.raises(bc.InputError, match=message):
        load_child(tmp_path, text)

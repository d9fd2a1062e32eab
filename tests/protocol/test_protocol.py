import json
import pickle

import pytest
from brian2 import ms, second

import brian_conn as bc
from brian_conn import Phase, Stimulus, Trial

PROTOCOL_TOML = """\
description = "Everything that a file can hold"
time_unit = "500 ms"
us = "Food"
iti = [10, "20 s"]
subjects = 4
seed = 7

[groups.Paired]
Training = "!10A+/10(tone)-"
Drug = { trials = "2A+", context = "K", params = { theta = 0 } }

[[groups.Paired.Test]]
stimuli = [{ name = "A", start = 0, stop = "30 s", intensity = 0.5 }]
probe = true
window = [0, 35]
count = 2

[groups."No training"]
Training = ""
Test = "#A"
"""


@pytest.fixture
def full_protocol():
    probe = Trial([Stimulus("A", 0, 30 * second, 0.5)], probe=True, window=(0, 35), count=2)
    drug = Phase("2A+", context="K", params={"theta": 0})
    return bc.Protocol(
        {
            "Paired": {"Training": "!10A+/10(tone)-", "Drug": drug, "Test": [probe]},
            "No training": {"Training": "", "Test": "#A"},
        },
        name="mine",
        description="Everything that a file can hold",
        time_unit=500 * ms,
        us="Food",
        iti=(10, 20 * second),
        subjects=4,
        seed=7,
    )


@pytest.fixture
def load_toml(tmp_path):
    def load_toml(text, encoding="utf-8"):
        (tmp_path / "mine.toml").write_bytes(text.encode(encoding))
        return bc.load_protocol(tmp_path / "mine.toml")

    return load_toml


@pytest.mark.parametrize(
    ("groups", "expected"),
    [
        ("A+", {"Group 1": ["Phase 1"]}),
        (["A+", "#A"], {"Group 1": ["Phase 1", "Phase 2"]}),
        ([Trial([Stimulus("US", 0, 1)])] * 2, {"Group 1": ["Phase 1"]}),
        ({"G": "A+", "H": ["", "A"]}, {"G": ["Phase 1"], "H": ["Phase 1", "Phase 2"]}),
        ({"context": ["A+"], "gap": {"T": "A"}}, {"context": ["Phase 1"], "gap": ["T"]}),
    ],
)
def test_unnamed_groups_and_phases_get_default_names(groups, expected):
    assert {name: list(phases) for name, phases in bc.Protocol(groups).groups.items()} == expected


def test_phase_order_is_consistent_with_every_group():
    protocol = bc.Protocol({"G": {"Train": "A+", "Test": "#A"}, "H": {"Pre": "A", "Train": "A+"}})
    assert protocol.phases == ("Pre", "Train", "Test")


def test_repr_is_design_table(full_protocol):
    assert repr(full_protocol).splitlines() == [
        "Group        Training         Drug                        Test",
        "-----------  ---------------  --------------------------  ----",
        "Paired       !10A+/10(tone)-  2A+ [context='K', theta=0]  2#A",
        "No training                                               #A",
        "cs_duration=20, gap=0, iti=(10, 20.0 s), us_intensity=1, time_unit=0.5 s, subjects=4, "
        "seed=7, us='Food'",
    ]
    assert repr(full_protocol.groups["Paired"]["Drug"]) == (
        "Phase('2A+', context='K', params={'theta': 0.0})"
    )


def test_repr_truncates_long_phase():
    table = repr(bc.Protocol("/".join(f"2(c{k})+" for k in range(300))))
    assert "... (600 trials)" in table
    assert len(table) < 1000


def test_html_repr_escapes_names():
    html = bc.Protocol({"<b>": "A>+"})._repr_html_()
    assert "<td>&lt;b&gt;</td><td>A&gt;+</td>" in html


def test_protocol_round_trips_through_json_and_pickle(full_protocol):
    stored = bc.Protocol.from_dict(json.loads(json.dumps(full_protocol.to_dict())))
    for copy in (stored, pickle.loads(pickle.dumps(full_protocol))):
        assert copy == full_protocol
        assert copy.resolve_timing({}) == full_protocol.resolve_timing({})
    assert len({full_protocol, stored, Phase("A+"), Phase("A+")}) == 2


def test_protocol_is_immutable_and_replace_copies(full_protocol):
    with pytest.raises(AttributeError, match="replace"):
        full_protocol.seed = 1
    changed = full_protocol.replace(iti=5)
    assert (changed.settings["iti"], changed.seed) == (5, 7)
    assert changed != full_protocol


def test_equality_depends_on_phase_order():
    assert bc.Protocol({"G": {"P": "A+", "Q": "A"}}) != bc.Protocol({"G": {"Q": "A", "P": "A+"}})


def test_protocol_without_us_warns():
    with pytest.warns(bc.BrianConnWarning, match=r"\+ or \(US\)"):
        bc.Protocol("10AB")
    assert bc.Protocol(["10AB-", "#A"]).cues == ("A", "B")


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ({}, "at least one group"),
        ({"G": "A+", "H": [""]}, "'H' has no trials"),
        ({1: "A+"}, "name of a group must be text"),
        ({"G": {"a\nb": "A+"}}, "one line"),
        ({"G": "A+", "context": "K"}, "This is a setting"),
        ("999999999999A+", "Too many trials: 999,999,999,999; the limit is 1,000,000"),
        (["600000A+", "600000A-"], "Too many trials in 'Group 1'"),
        ([Trial([], count=10**12)], "Too many trials"),
        pytest.param("".join(f"(c{k})" for k in range(10_001)) + "+", "Too many cues", id="cues"),
    ],
)
def test_invalid_design_raises_input_error(groups, message):
    with pytest.raises(bc.InputError, match=message):
        bc.Protocol(groups)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (PROTOCOL_TOML, "utf-8"),
        (PROTOCOL_TOML.replace("\n", "\r\n"), "utf-8-sig"),
        (PROTOCOL_TOML.replace(" = ", "\t=").replace("\n", "  # a note\n"), "utf-8"),
        (PROTOCOL_TOML.replace('"500 ms"', "'0.5sec'").replace('"K"', '"(K)"'), "utf-8"),
    ],
    ids=["plain", "windows", "tabs and comments", "other spellings"],
)
def test_toml_file_equals_python_protocol(load_toml, full_protocol, text, encoding):
    assert load_toml(text, encoding) == full_protocol


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "needs its groups"),
        ("[groups.G]\nTrain = 10A+", "not valid TOML.*line 2"),
        ('[groups.G]\nTrain = "10A*"', "Group 'G', phase 'Train': Unexpected"),
        ('itti = 3\n[groups.G]\nTrain = "A+"', "Did you mean 'iti'"),
        ('self = 3\n[groups.G]\nTrain = "A+"', "Unknown setting 'self'"),
        ('[groups.G]\nTrain = { trials = "A+", self = 3 }', "Unknown setting 'self'"),
        ('[groups.G]\nTrain = "A+"\niti = 30', "put it before the groups, or in one phase"),
        ('[groups.G]\nTrain = "A+"\ntime_unit = "10 ms"', "put it before the groups"),
        ('[groups.G]\nname = "Exp"\nTrain = "A+"', "put it before the groups"),
        ("[groups.G]\nTrain = { iti = 3 }", "needs its 'trials'"),
        ('[groups.G]\nT = [{ stimuli = [{ name = "A", start = 0 }] }]', "needs its 'stop'"),
        ("[groups.G]\nT = [{ stimulus = [] }]", "Did you mean 'stimuli'"),
    ],
)
def test_invalid_toml_file_error_includes_file_name(load_toml, text, message):
    with pytest.raises(bc.InputError, match=f"^mine.toml: .*{message}"):
        load_toml(text)


def test_bundled_protocol_loads_by_name():
    phases = bc.load_protocol("blocking").groups["Blocking"].values()
    assert [phase.trials for phase in phases] == ["10A+", "10AB+", "2B-/2A-"]
    with pytest.raises(bc.InputError, match="Did you mean 'blocking'"):
        bc.load_protocol("bloking")

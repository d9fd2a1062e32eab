"""The notation, files and tables of protocols with several outcomes."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import brian_conn as bc

OUTCOMES = ["food", "shock"]


def list_templates(protocol):
    return [t for g in protocol.resolve_timing({}).values() for p in g.values() for t in p.trials]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A+", [(15, 20, "food", 1)]),
        ("A++", [(15, 20, "food", 2)]),
        ("A(shock)", [(15, 20, "shock", 1)]),
        ("A(shock)(food)", [(15, 20, "food", 1), (15, 20, "shock", 1)]),
        ("A>(shock)>+", [(20, 25, "shock", 1), (25, 30, "food", 1)]),
    ],
)
def test_each_outcome_has_its_own_pulse(text, expected):
    protocol = bc.Protocol(text, us=OUTCOMES, us_duration=5)
    (template,) = list_templates(protocol)
    assert list(template.pulses) == [(0, 20, "A", 1), *expected]
    assert template.window == (0, 15)
    assert (protocol.cues, protocol.outcomes, protocol.us) == (("A",), tuple(OUTCOMES), "food")


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["+", "-", "(food)", "(shock)", "(food)(shock)"]), max_size=5))
def test_serialization_keeps_the_trials(endings):
    protocol = bc.Protocol(["A(shock)", *(f"2AB{ending}" for ending in endings)], us=OUTCOMES)
    restored = bc.Protocol.from_dict(protocol.to_dict())
    assert restored == protocol
    for ending, template in zip(endings, list_templates(restored)[1:], strict=True):
        expected = {name for name in OUTCOMES if name in ending.replace("+", "food")}
        assert {pulse.name for pulse in template.pulses} == {"A", "B", *expected}


def test_explicit_trials_are_labelled_by_their_outcome():
    trials = [bc.Trial([bc.Stimulus("A", 0, 5), bc.Stimulus(name, 5, 6)]) for name in OUTCOMES]
    templates = list_templates(bc.Protocol(trials, us=OUTCOMES))
    assert [(t.label, t.window) for t in templates] == [("A+", (0, 5)), ("A(shock)", (0, 5))]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("!10A>(US2)/10B>(US1)", ("US1", "US2")),
        ("A(US)/B(US10)/C(US2)/D+", ("US", "US2", "US10")),
    ],
)
def test_numbered_outcomes_need_no_declaration(text, expected):
    assert bc.Protocol(text).outcomes == expected


def test_files_and_tables_name_several_outcomes(tmp_path):
    (tmp_path / "a.toml").write_text('us = ["food", "shock"]\n[groups.G]\nP = "2A+/2B(shock)"\n')
    (tmp_path / "a.csv").write_text("Group,P,us\nG,2A+/2B(shock),food / shock\n")
    expected = list_templates(bc.Protocol({"G": {"P": "2A+/2B(shock)"}}, us=OUTCOMES))
    for name in ("a.toml", "a.csv"):
        assert list_templates(bc.load_protocol(tmp_path / name)) == expected


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("A+", {"us": []}, "distinct names"),
        ("A+", {"us": ["food", "(food)"]}, "distinct names"),
        ("A(shock)+", {"us": OUTCOMES}, "A period has one of"),
        ("A(Shock)", {"us": OUTCOMES}, "the outcomes are 'food', 'shock'"),
        ("Ashock", {"us": OUTCOMES}, "Each letter would be a cue"),
        ("A+", {"us": OUTCOMES, "context": "shock"}, "would be read as a cue"),
        ("A(US_a)/B(US_b)", {}, "List every outcome"),
        ("A(US1)/B(US2)/C+", {}, "List every outcome"),
        ("A>(food)/B>(shock)", {"us": "food"}, r"us=\['food', 'shock'\]"),
    ],
)
def test_invalid_outcomes_are_rejected(text, options, message):
    with pytest.raises(bc.InputError, match=message):
        bc.Protocol(text, **options)


def test_intensity_scales_one_outcome_and_p_us_omits_any():
    protocol = bc.Protocol("A+/B(shock)", us=OUTCOMES, intensity={"shock": 2}, p_us=0.5)
    levels = {t.label: {p.name: p.intensity for p in t.pulses} for t in list_templates(protocol)}
    assert levels == {
        "A+": {"A": 1, "food": 1},
        "B(shock)": {"B": 1, "shock": 2},
        "A-": {"A": 1},
        "B-": {"B": 1},
    }

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import brian_conn as bc
from brian_conn.protocol.notation import parse_notation

deterministic = settings(derandomize=True, database=None, deadline=None, max_examples=200)


def parse_terms(text, us="US"):
    return [
        (t.count, t.probe, [(p.cues, p.us) for p in t.periods])
        for t in parse_notation(text, us).terms
    ]


@pytest.mark.parametrize(
    ("text", "count", "probe", "periods"),
    [
        ("10AB+", 10, False, [(("A", "B"), 1)]),
        ("10AB(US)", 10, False, [(("A", "B"), 1)]),
        ("A-", 1, False, [(("A",), 0)]),
        ("A", 1, False, [(("A",), 0)]),
        ("A++", 1, False, [(("A",), 2)]),
        ("+", 1, False, [((), 1)]),
        ("-", 1, False, [((), 0)]),
        ("(tone)(light)+", 1, False, [(("tone", "light"), 1)]),
        ("aA", 1, False, [(("a", "A"), 0)]),
        ("B>A+", 1, False, [(("B",), 0), (("A",), 1)]),
        ("A>+", 1, False, [(("A",), 0), ((), 1)]),
        ("A>(US)", 1, False, [(("A",), 0), ((), 1)]),
        ("+>A", 1, False, [((), 1), (("A",), 0)]),
        ("#A", 1, True, [(("A",), 0)]),
        ("2#A", 2, True, [(("A",), 0)]),
        ("1X#", 1, True, [(("X",), 0)]),
        (" 3 ( loud  tone )\tB + ", 3, False, [(("loud tone", "B"), 1)]),
        ("A\N{MINUS SIGN}", 1, False, [(("A",), 0)]),
        ("A\N{NO-BREAK SPACE}\N{EN DASH}", 1, False, [(("A",), 0)]),
        ("10\N{MULTIPLICATION SIGN}A+", 10, False, [(("A",), 1)]),
        ("10 * A\N{SUPERSCRIPT PLUS SIGN}", 10, False, [(("A",), 1)]),
        ("A\N{RIGHTWARDS ARROW}+", 1, False, [(("A",), 0), ((), 1)]),
        ("(CS+)+", 1, False, [(("CS+",), 1)]),
        ("(CS\N{MINUS SIGN})", 1, False, [(("CS-",), 0)]),
        ("(use)", 1, False, [(("use",), 0)]),
    ],
)
def test_documented_forms_parse_to_expected_terms(text, count, probe, periods):
    assert parse_terms(text) == [(count, probe, periods)]


@pytest.mark.parametrize("text", ["!10A+/10B-", "10A+/!10B-", "10A+/10B-!"])
def test_shuffle_operator_is_accepted_at_any_position(text):
    assert str(parse_notation(text)) == "!10A+/10B-"


@pytest.mark.parametrize(
    ("text", "offset", "hint"),
    [
        ("10A+,10B-", 4, "separate trials with '/'"),
        ("10A+ 10B-", 5, "separate trials with '/'"),
        ("10A1+", 3, r"as in \(A1\)"),
        ("10A+/", 5, "Expected a cue"),
        ("10", 2, "Expected a cue"),
        ("A>", 2, "Expected a cue"),
        ("!", 1, "Expected a cue"),
        ("0A+", 0, "at least 1"),
        ("2.5A+", 1, "Unexpected '.'"),
        ("A+B", 2, "A sign ends its period"),
        ("A+-", 2, "A period has one of"),
        ("A(US)+", 5, "A period has one of"),
        ("ABA", 2, "twice"),
        ("#A#B", 2, "one '#'"),
        ("A(tone+", 1, "Unmatched parenthesis"),
        ("(A+)", 0, "one name"),
        ("A()", 1, "one name"),
        ("A(US_a)", 1, "would be read as a cue"),
        ("A(US1)", 1, "would be read as a cue"),
        ("A(us)", 1, "would be read as a cue"),
        ("A>US", 2, "Each letter would be a cue"),
        ("U#S", 0, "Each letter would be a cue"),
        ("9" * 30 + "A+", 0, "Too many trials"),
    ],
)
def test_syntax_error_shows_text_and_offset(text, offset, hint):
    with pytest.raises(bc.InputError, match=hint) as error_info:
        bc.Protocol({"G": {"Train": text}})
    message, excerpt, pointer = str(error_info.value).splitlines()
    assert message.startswith("Group 'G', phase 'Train'")
    assert excerpt == "    " + text
    assert pointer == " " * (4 + offset) + "^"


def test_syntax_error_in_long_text_shows_excerpt():
    with pytest.raises(bc.InputError) as error_info:
        parse_notation("A+/" * 1000 + "?" + "/B-" * 1000)
    _, excerpt, pointer = str(error_info.value).splitlines()
    assert len(excerpt) < 100
    assert excerpt[pointer.index("^")] == "?"


def test_outcome_can_be_renamed():
    assert parse_terms("A(Shock)", "Shock") == parse_terms("A+", "Shock") == parse_terms("A(US)")
    for text in ("A(US)", "A(shock)", "AShock"):
        with pytest.raises(bc.InputError, match="Shock"):
            parse_notation(text, "Shock")


names = st.sampled_from(["A", "B", "x", "U", "é", "tone", "a b", "c-1", "$x$", "=1", "CS+", "CS-"])
periods = st.tuples(st.lists(names, max_size=3, unique=True).map(tuple), st.integers(0, 3))
terms = st.tuples(st.integers(1, 999), st.booleans(), st.lists(periods, min_size=1, max_size=3))


@deterministic
@given(st.lists(terms, min_size=1, max_size=4), st.booleans(), st.sampled_from(["", " "]))
def test_generated_notation_round_trips(design, shuffled, space):
    def format_period(cues, us):
        return space.join([*(c if len(c) == 1 else f"({c})" for c in cues), "+" * us or "-"])

    text = "!" * shuffled + f"{space}/{space}".join(
        f"{count}{space}{'#' * probe}" + ">".join(format_period(*each) for each in parts)
        for count, probe, parts in design
    )
    assert parse_terms(text) == design
    assert parse_notation(text).shuffled == shuffled
    assert parse_notation(str(parse_notation(text))) == parse_notation(text)


fragments = st.sampled_from("ABCUSxh012+-#!/>()* &\n\N{MINUS SIGN}²") | st.sampled_from(
    ["(US)", "(ab)", "10A+", "(CS+)", "(0.5)", "(Food)", "(AB)", "rand", "/-"]
)


@settings(deterministic, max_examples=1000)
@given(st.lists(fragments, max_size=8).map("".join) | st.text(max_size=8), st.booleans())
def test_arbitrary_text_round_trips_or_raises_input_error(text, configural):
    try:
        protocol = bc.Protocol([text, "A+"], configural=configural)
    except bc.InputError as error:
        assert re.match("Group 'Group 1', phase 'Phase 1'|Too many|.* is ambiguous", str(error))
        return
    printed = bc.Protocol([str(parse_notation(text)), "A+"], configural=configural)
    assert printed.resolve_timing({}) == protocol.resolve_timing({})

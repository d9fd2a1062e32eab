"""Notation with two readings is rejected, and stored results keep the reading that they had."""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import brian_conn as bc
from brian_conn.protocol.migration import restore_protocol
from brian_conn.protocol.notation import parse_notation


@pytest.mark.parametrize(
    ("design", "spellings"),
    [
        ("!10CS+/10CS-", ["(CS+)+", "(CS-)-", "(C)(S)"]),
        ("10CSa+/10CSb-", ["(CSa)", "(C)(S)(a)"]),
        ("10S+/10S-", ["(S+)+/(S-)-", "(S)+/(S)-"]),
        ("!10(CS+)/10(CS-)", ["(CS+)+", "(CS+)-"]),
        ("10xA+", ["10A+", "10(x)A+"]),
        ("5B-/10 x A+", ["10A+", "10(x)A+"]),
        ("10 X (tone)+", ["10(tone)+", "10(X)(tone)+"]),
        ("10 A+/B-", ["10A+/10B-", "10A+/1B-"]),
        ("10A+/-", ["!5A+/5A-", "10A+/1-"]),
        ("A-/+", ["!1A-/1A+", "A-/1+"]),
        ("100A(0.25)+", ["!25A+/75A-", "A(cue 0.25)+"]),
        ("10A(25%)+", ["!1A+/3A-", "A(cue 25%)+"]),
        ("8A(p=.5)", ["!4A+/4A-"]),
        ("10A>(5 s)>+", ["Stimulus(", "A>(cue 5 s)>+"]),
        ("rand/20A+/20B-", ["!20A+/20B-", "(r)(a)(n)(d)"]),
        ("20 Light+", ["(Light)", "(L)(i)(g)(h)(t)"]),
        ("20TONE+", ["(TONE)", "(T)(O)(N)(E)"]),
        ("10 trials A+", ["(trialsA)"]),
        ("10A or B+", ["(or)"]),
        ("10A+/10Bo", ["B-", "(B)(o)"]),
        (["10A+", "24 h", "#A"], ['Phase("1-", iti="24 h")', "24(h)"]),
        (["N/A", "10A+"], ['""', "(N)/(A)"]),
        (["10A+", "10(AB)+", "#B"], ["AB  for a compound", "(cue AB)"]),
        ("12L>(US)/12R>(Sucrose)", ["R>+", "R>(Sucrose)-"]),
        ("12L>+/12R>(Milk)", ["R>+", "R>(Milk)-"]),
        ("12L(US)/12R(Milk)", ["R+", "R(Milk)-"]),
        (["12L+/12R(O2)", "#(O2)"], ["R+", "R(O2)-"]),
        ("10A>+/10B>(no US)", ["B-", "B>(no US)-"]),
        ("10A(Milk)", ["us='Milk'", "A(Milk)-"]),
        ([bc.Trial([bc.Stimulus("A", 0, 5), bc.Stimulus("Shock", 4, 5)])], ["us='Shock'"]),
    ],
)
def test_ambiguous_notation_is_rejected_with_both_spellings(design, spellings):
    with pytest.raises(bc.InputError) as caught:
        bc.Protocol(design)
    assert [spelling for spelling in spellings if spelling not in str(caught.value)] == []
    assert bc.Protocol(design, literal=True).replace(iti=5).literal


@pytest.mark.parametrize(
    ("design", "us"), [("12L>(Pellet)/12R>(Sucrose)", "Pellet"), ("12L>P/12R>S", "P")]
)
def test_second_outcome_is_rejected_with_renamed_us(design, us):
    with pytest.raises(bc.InputError, match=f"the outcome '{us}'; for another"):
        bc.Protocol(design, us=us)


@pytest.mark.parametrize(
    ("design", "cues"),
    [
        (["!10(CS+)+/10(CS-)", "10(CS+)/10(CS-)"], "CS+ CS-"),
        ("!10(C)(S)+/10SC-", "C S"),
        ("10(x)A+/10Ax-/10XA+/10x+", "A X x"),
        ("10A+/1-/10A-/10+", "A"),
        ("9A+/A-/#A", "A"),
        ("10(0.25)+/10(0.5)-/#(1)(2)", "0.25 0.5 1 2"),
        ("10AB(AB)+/10A-/#(AB)", "A AB B"),
        ("10L>(US)/10R>(Sucrose)-", "L R Sucrose"),
        (["10(tone)>(light)", "10(light)>+"], "light tone"),
        ("10(tone)+/10(tone)(light)", "light tone"),
        ("10A>(US)/10A>X/10A(US)/10AY", "A X Y"),
        ("10ABCDE+/10abc-", "A B C D E a b c"),
    ],
)
def test_unambiguous_spellings_are_accepted(design, cues):
    assert bc.Protocol(design).cues == tuple(cues.split())


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("30 d", 2_592_000), ("2 days", 172_800), ("1 wk", 604_800), ("30-s", 30), ("2 Min.", 120)],
)
def test_duration_spellings_parse_to_seconds(text, seconds):
    protocol = bc.Protocol("A+", iti=text, time_unit="1 s")
    assert protocol.resolve_timing({})["Group 1"]["Phase 1"].trials[0].iti == (seconds, seconds)


stimuli = st.sampled_from([*"ABCSxoh", "(0.25)", "(50%)", "(Food)", "(milk)", "(AB)", "(CS+)"])
periods = st.tuples(
    st.lists(stimuli, max_size=3, unique=True).map("".join), st.sampled_from(["", "+", "-", "(US)"])
).map(lambda parts: "".join(parts) or "-")
terms = st.tuples(
    st.sampled_from(["", "1", "10", "4 ", "#"]),
    st.lists(periods, min_size=1, max_size=2).map(">".join) | st.just("rand"),
).map("".join)


@pytest.mark.filterwarnings("ignore:No trial of this protocol")
@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.lists(terms, min_size=1, max_size=3).map("/".join))
def test_stored_notation_is_restored_literally(text):
    restored = restore_protocol({"groups": {"G": {"P": text}}})
    assert restored.resolve_timing({}) == bc.Protocol(
        {"G": {"P": text}}, literal=True
    ).resolve_timing({})
    assert bc.Protocol.from_dict(restored.to_dict()) == restored


@settings(derandomize=True, database=None, deadline=None, max_examples=100)
@given(st.integers(1, 500), st.integers(1, 99))
def test_suggested_mixture_has_specified_probability(count, percent):
    with pytest.raises(bc.InputError) as caught:
        bc.Protocol(f"{count}A({percent / 100})+")
    reinforced, nonreinforced = parse_notation(str(caught.value).splitlines()[1].split()[0]).terms
    assert (reinforced.label, nonreinforced.label) == ("A+", "A-")
    assert 100 * reinforced.count == percent * (reinforced.count + nonreinforced.count)


def test_format_1_result_with_ambiguous_notation_opens_plots_and_reruns(tmp_path):
    """Version 0.1.0 wrote this file."""
    result = bc.load_result(Path(__file__).with_name("ambiguous_format_1.nc"))
    assert result.protocol.groups["One"]["Mixed"].trials == "rand/2xA+/-"
    assert set(result.protocol.cues) == {*"CSrandxALRToe", "Sucrose", "0.25"}
    assert result.plot().axes
    assert result.plot_time_course().figure.axes
    plt.close("all")
    result.rerun().save(tmp_path / "rerun.nc")
    rerun = bc.load_result(tmp_path / "rerun.nc")
    assert rerun.protocol == result.protocol
    actual, expected = rerun.trials.copy(), result.trials.copy()
    # The stored means are 6e-5 from the exact ones, so only that version's steps would give 1e-5.
    assert abs(actual.pop("response_mean") - expected.pop("response_mean")).max() < 1e-4
    pd.testing.assert_frame_equal(actual, expected, atol=1e-5)

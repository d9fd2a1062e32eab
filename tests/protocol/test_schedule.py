from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import brian_conn as bc
from brian_conn.protocol.schedule import draw_schedule

deterministic = settings(derandomize=True, database=None, deadline=None, max_examples=40)


def list_trials(schedule, group="Group 1", subject=0):
    trials = schedule.iterate_trials(schedule.groups.index(group), subject)
    return [(template.label, start, stop) for template, start, stop in trials]


def join_initials(schedule, subject=0):
    return "".join(label[0] for label, *_ in list_trials(schedule, subject=subject))


@pytest.mark.parametrize(
    ("phases", "order"),
    [
        ("4A+/2B-", "AABAAB"),
        ("2B-/4A+", "BAABAA"),
        ("3A+/2B-", "AAABB"),
        ("2A+/2B-/2A+", "ABAABA"),
        (["2A+", "", " ", "B-"], "AAB"),
    ],
)
def test_trials_are_interleaved_in_blocks(phases, order):
    assert join_initials(draw_schedule(bc.Protocol(phases))) == order


def test_explicit_trials_keep_list_order():
    a = bc.Trial([bc.Stimulus("A", 0, 5), bc.Stimulus("US", 0, 5)], count=2)
    b = bc.Trial([bc.Stimulus("B", 0, 5)], count=2)
    assert join_initials(draw_schedule(bc.Protocol([a, b, a]))) == "AABBAA"


def test_iti_starts_after_last_period():
    schedule = draw_schedule(bc.Protocol("A>+/B", gap=5, us_duration=2, iti=10))
    assert list_trials(schedule) == [("A>+", 0, 37), ("B", 37, 67)]
    assert schedule.events.compute_trial_edges().tolist() == [[[0, 37, 67]]]


def test_shuffles_stay_within_blocks_and_are_uniform():
    schedule = draw_schedule(bc.Protocol("!4A+/2B-"), subjects=900, seed=0)
    orders = Counter(join_initials(schedule, subject) for subject in range(900))
    blocks = ["AAB", "ABA", "BAA"]
    assert set(orders) == {first + second for first in blocks for second in blocks}
    assert stats.chisquare(list(orders.values())).pvalue > 0.01


def test_iti_range_is_uniformly_distributed():
    itis = (
        np.diff(
            draw_schedule(bc.Protocol("2000A+", iti=(10, 50)), seed=0).events.compute_trial_edges()
        ).ravel()
        - 20
    )
    assert stats.kstest(itis, stats.uniform(10, 40).cdf).pvalue > 0.01


def test_seed_determines_schedule_and_defaults_to_protocol_seed():
    protocol = bc.Protocol("!20A+/20B-", seed=3, subjects=2)
    default_schedule = draw_schedule(protocol)
    assert (default_schedule.seed, default_schedule.subjects) == (3, 2)
    assert list_trials(default_schedule) == list_trials(
        draw_schedule(protocol.replace(seed=9), seed=3)
    )
    assert list_trials(default_schedule) != list_trials(draw_schedule(protocol, seed=0))
    unseeded = draw_schedule(protocol.replace(seed=None))
    assert list_trials(unseeded) == list_trials(draw_schedule(protocol, seed=unseeded.seed))


def test_identical_groups_get_independent_orders():
    schedule = draw_schedule(bc.Protocol(dict.fromkeys("GH", "!20A+/20B-")), seed=0)
    assert list_trials(schedule, "G") != list_trials(schedule, "H")


phases = st.lists(st.sampled_from(["!4A+/2B-", "!3A+/3AB-/3#B", "2A+", ""]), max_size=3)
designs = st.dictionaries(st.sampled_from("GHIJ"), phases.map(lambda p: [*p, "+"]), min_size=2)
itis = st.sampled_from([20, (5, 30)])


@deterministic
@given(designs, itis, st.integers(0, 2**40), st.data())
def test_draws_are_independent_of_other_groups_and_subject_count(design, iti, seed, data):
    subset = data.draw(st.permutations(list(design)))[: data.draw(st.integers(1, 4))]
    full_schedule = draw_schedule(bc.Protocol(design, iti=iti), 2, seed)
    subset_schedule = draw_schedule(
        bc.Protocol({name: design[name] for name in subset}, iti=iti), 5, seed
    )
    for group in subset:
        for subject in (0, 1):
            assert list_trials(full_schedule, group, subject) == list_trials(
                subset_schedule, group, subject
            )


@deterministic
@given(designs, itis, st.integers(0, 2**40))
def test_draws_are_independent_of_cue_names(design, iti, seed):
    translation = str.maketrans("AB", "ZC")
    renamed = {
        group: [text.translate(translation) for text in texts] for group, texts in design.items()
    }
    first, second = (draw_schedule(bc.Protocol(d, iti=iti), 2, seed) for d in (design, renamed))
    for group in design:
        expected = [
            (label.translate(translation), *times) for label, *times in list_trials(first, group, 1)
        ]
        assert list_trials(second, group, 1) == expected


@pytest.mark.parametrize(
    ("text", "subjects", "message"),
    [
        ("A+", 0, "subjects must be a whole number"),
        ("A+", 1_000_001, "Too many subjects"),
        ("!500000A+/500000B-", 101, "Too many trials over all subjects"),
    ],
)
def test_size_outside_limits_raises_input_error(text, subjects, message):
    with pytest.raises(bc.InputError, match=message):
        draw_schedule(bc.Protocol(text), subjects)

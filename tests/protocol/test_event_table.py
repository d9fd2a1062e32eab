import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import brian_conn as bc
from brian_conn.protocol.schedule import draw_schedule

TRIALS = st.sampled_from(["2A+", "A>B+", "!2AB+/2B-", "#A", "A>A>+", "A+/2B-"])
PHASES = st.builds(
    bc.Phase,
    TRIALS,
    context=st.sampled_from(["", "X", "Y"]),
    iti=st.sampled_from([0, 7, (3, 9)]),
    gap=st.sampled_from([0, 1.5]),
)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(PHASES, max_size=4))
def test_levels_equal_those_of_the_templates(phases):
    schedule = draw_schedule(bc.Protocol(["A+", *phases], us_duration=5), subjects=2, seed=1)
    run = schedule.events.get_run_events(0, 1)
    times = np.linspace(0.01, run.edges[-1] - 0.01, 397)
    for index, name in enumerate(schedule.events.stimuli):
        expected = np.zeros_like(times)
        for template, start, stop in schedule.iterate_trials(0, 1):
            expected[(times >= start) & (times < stop)] += template.context == name
            for pulse in (pulse for pulse in template.pulses if pulse.name == name):
                is_on = (times >= start + pulse.start) & (times < start + pulse.stop)
                expected[is_on] += pulse.intensity
        assert_array_equal(run.get_levels(index, times), expected)


def test_a_shared_context_has_one_onset():
    protocol = bc.Protocol(["2A+", "A-", bc.Phase("A-", context=""), "A-"], context="X")
    events = draw_schedule(protocol).events
    changes = events.get_run_events(0, 0).get_level_changes(events.get_stimulus_index("X"))
    assert_array_equal(changes.times, [0, 120, 160, 200])
    assert_array_equal(changes.levels, [1, 0, 1, 0])
    assert_array_equal(changes.onset_times, [0, 0, 160, 160])


def test_every_presentation_has_the_same_number_of_steps():
    schedule = draw_schedule(bc.Protocol("50A+", cs_duration=3.33, iti=(0.1, 2)), seed=0)
    run = schedule.events.get_run_events(0, 0, dt=0.1)
    assert set(run.pulses["stop"] - run.pulses["start"]) == {33}
    assert_allclose(run.edges * 0.1, schedule.events.compute_trial_edges()[0, 0], atol=0.05)

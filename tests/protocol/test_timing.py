import pytest
from brian2 import ms, mV, second

import brian_conn as bc
from brian_conn import Phase, Stimulus, Trial
from brian_conn.protocol.schedule import draw_schedule


def build_template(phase, **settings):
    """Return the first template of `phase`. A second phase avoids the missing-US warning."""
    protocol = bc.Protocol([phase, Phase("+", window=(0, 1))], **settings)
    return next(draw_schedule(protocol).iterate_trials(0, 0))[0]


def get_intervals(trial):
    return {pulse.name: (pulse.start, pulse.stop) for pulse in trial.pulses}


@pytest.mark.parametrize(
    ("text", "settings", "stimuli", "length", "window"),
    [
        ("A+", {}, {"A": (0, 20), "US": (0, 20)}, 20, (0, 20)),
        ("A+", {"cs_duration": 7}, {"A": (0, 7), "US": (0, 7)}, 7, (0, 7)),
        ("A+", {"us_duration": 5}, {"A": (0, 20), "US": (15, 20)}, 20, (0, 15)),
        ("A-", {"us_duration": 5}, {"A": (0, 20)}, 20, (0, 15)),
        ("#A", {"us_duration": 5}, {"A": (0, 20)}, 20, (0, 15)),
        ("A+", {"us_duration": 30}, {"A": (0, 20), "US": (0, 30)}, 30, (0, 30)),
        ("A-", {"us_duration": 30}, {"A": (0, 20)}, 20, (0, 20)),
        ("+", {"us_duration": 5}, {"US": (0, 5)}, 5, (0, 5)),
        ("-", {}, {}, 20, (0, 20)),
        ("B>A+", {}, {"B": (0, 20), "A": (20, 40), "US": (20, 40)}, 40, (20, 40)),
        ("A>+", {"gap": 3, "us_duration": 5}, {"A": (0, 20), "US": (23, 28)}, 28, (0, 15)),
        ("+>A", {"gap": 3, "us_duration": 5}, {"US": (0, 5), "A": (8, 28)}, 28, (8, 23)),
        ("->+", {}, {"US": (20, 40)}, 40, (0, 20)),
        ("A>+", {"gap": 9, "window": (5, 29)}, {"A": (0, 20), "US": (29, 49)}, 49, (5, 29)),
        ("A", {"window": (20, 40)}, {"A": (0, 20)}, 20, (20, 40)),
        (
            "A>B",
            {"cs_duration": 0.1, "gap": 0.2},
            {"A": (0, 0.1), "B": (0.3, 0.4)},
            0.4,
            (0.3, 0.4),
        ),
    ],
)
@pytest.mark.parametrize("on_phase", [False, True])
def test_settings_determine_stimulus_times_and_window(
    text, settings, stimuli, length, window, on_phase
):
    trial = (
        build_template(Phase(text, **settings)) if on_phase else build_template(text, **settings)
    )
    assert (get_intervals(trial), trial.length, trial.window) == (stimuli, length, window)


def test_phase_overrides_only_its_explicit_settings():
    trial = build_template(Phase("A+", cs_duration=40), cs_duration=10, us_duration=5, iti=7)
    assert (get_intervals(trial), trial.iti) == ({"A": (0, 40), "US": (35, 40)}, (7, 7))


def test_us_intensities_multiply():
    assert [p.intensity for p in build_template("A++", us_intensity=1.5).pulses] == [1, 3]
    assert (
        build_template([Trial([Stimulus("US", 0, 1, 2)])], us_intensity=1.5).pulses[0].intensity
        == 3
    )


def test_stimulus_interval_is_half_open():
    events = draw_schedule(bc.Protocol("A>B+")).events
    run = events.get_run_events(0, 0)
    levels = {name: list(run.get_levels(k, [0, 20, 40])) for k, name in enumerate(events.stimuli)}
    assert levels == {"A": [1, 0, 0], "B": [0, 1, 0], "US": [0, 1, 0]}


def test_each_compound_has_one_configural_cue():
    protocol = bc.Protocol("AB+/BA-/A-/A>B/ABC", configural=True, context="K")
    assert protocol.cues == ("A", "A&B", "A&B&C", "B", "C", "K")
    overlapping = [Trial([Stimulus("A", 0, 10), Stimulus("B", 6, 12)])]
    assert get_intervals(build_template(overlapping, configural=True))["A&B"] == (6, 10)


def test_context_is_active_exactly_during_its_phase():
    protocol = bc.Protocol(
        ["2A+", Phase("A+", context=""), Phase("A+", context="(L)")], context="K"
    )
    cs = bc.simulate("rescorla_wagner", protocol).data["cs"].squeeze().sel(time=slice(0, 159.9))
    assert (cs.sel(cue="K") == (cs["time"] < 80)).all()
    assert (cs.sel(cue="L") == (cs["time"] >= 120)).all()


def test_probe_suspends_decay_until_end_of_iti():
    v = bc.simulate("rescorla_wagner", bc.Protocol(["A+", "#A+", "-"]), {"gamma": 0.01}).trials.v_A
    assert v[1] == v[0]
    assert v[2] == pytest.approx(v[1] * 0.67032, rel=1e-4)  # exp(-0.01 * 40)


def test_explicit_trial_ignores_timing_settings():
    stimuli = [Stimulus("A", 0, 40), Stimulus("US", 35, 40, intensity=2)]
    trial = build_template([Trial(stimuli, iti=9, window=(0, 35))], cs_duration=3, iti=1)
    assert trial.pulses == ((0, 40, "A", 1), (35, 40, "US", 2))
    assert (trial.label, trial.length, trial.iti, trial.window) == ("A+", 40, (9, 9), (0, 35))


@pytest.mark.parametrize(
    ("stimuli", "options", "label", "window"),
    [
        ([("A", 0, 10), ("B", 5, 20), ("US", 25, 30)], {}, "AB+", (0, 20)),
        ([("(tone)", 15, 20), ("B", 0, 10)], {}, "B(tone)-", (15, 20)),
        ([("A", 0, 10), ("A", 10, 30)], {"probe": True}, "#A", (10, 30)),
        ([("US", 2, 4)], {"label": "shock"}, "shock", (0, 4)),
        ([], {}, "-", (0, 20)),
    ],
)
def test_explicit_trial_has_default_label_and_window(stimuli, options, label, window):
    trial = build_template([Trial([Stimulus(*arguments) for arguments in stimuli], **options)])
    assert (trial.label, trial.window) == (label, window)


@pytest.mark.parametrize("duration", [30 * second, "30 s", "30s", "0.5 minutes", "3E4*ms", 20])
def test_durations_are_converted_to_time_units(duration):
    assert build_template("A+", cs_duration=duration, time_unit=1500 * ms).length == 20
    assert build_template([Trial([Stimulus("A", 0, duration)])], time_unit="1.5 s").length == 20
    assert build_template("A+", iti=(0, duration), time_unit="1.5 s").iti == (0, 20)


def test_default_time_unit_is_10_ms():
    assert bc.Protocol("A+").time_unit == 10 * ms


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"cs_duration": 0}, "cs_duration must be positive"),
        ({"iti": -1}, "iti must be zero or positive"),
        ({"gap": float("nan")}, "gap must be finite"),
        ({"us_duration": True}, "us_duration must be a number"),
        ({"iti": "20"}, "without quotes"),
        ({"iti": (3, 2)}, "shortest, longest"),
        ({"iti": (1, 2, 3)}, "a pair"),
        ({"iti": 1e10}, "the limits are"),
        ({"cs_duration": 1e9, "us_duration": 1e-10}, "too brief"),
        ({"cs_duration": 30 * second}, "needs a time_unit"),
        ({"cs_duration": 3 * mV}, "must be a time"),
        ({"time_unit": 10}, "time_unit must be a time"),
        ({"us_intensity": -1}, "us_intensity must be zero or positive"),
        ({"window": (5, 5)}, "must start before it stops"),
        ({"window": (30, 41)}, "lasts 40 with its ITI"),
        ({"context": "A"}, "also a cue"),
        ({"context": "US"}, "would be read as a cue"),
        ({"configural": "yes"}, "true or false"),
        ({"cs_durration": 3}, "Did you mean 'cs_duration'"),
    ],
)
def test_invalid_setting_raises_input_error(settings, message):
    with pytest.raises(bc.InputError, match=message):
        bc.Protocol("A+", **settings)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Stimulus("A", 5, 5), "Stimulus 'A'.*stop must be after start"),
        (lambda: Stimulus("A", -1, 5), "start must be zero or positive"),
        (lambda: Stimulus("()", 0, 5), "visible text"),
        (lambda: Trial(["A"]), "a list of Stimulus"),
        (lambda: Trial([], count=0), "count"),
        (lambda: Phase(3), "notation such as"),
        (lambda: Phase("A+", params={"theta": "x"}), "'theta' must be a number"),
        (
            lambda: build_template([Trial([Stimulus("A", 0, 5), Stimulus("A", 4, 6)])]),
            "overlaps itself",
        ),
        (lambda: build_template([Trial([Stimulus("us", 0, 5)])]), "would be read as a cue"),
        (
            lambda: build_template([Trial([Stimulus("A", "2 s", 1)])], time_unit=second),
            "stop must be after",
        ),
        (lambda: build_template("(A&B)", configural=True), "would be read as a configural cue"),
    ],
)
def test_invalid_component_raises_input_error(build, message):
    with pytest.raises(bc.InputError, match=message):
        build()


@pytest.mark.parametrize("delay", [0, 4])
def test_us_delay_puts_the_us_after_its_cues(delay):
    protocol = bc.Protocol("B>A+/A-/1+", cs_duration=10, us_duration=3, us_delay=delay)
    paired, plain, us_alone = protocol.resolve_timing({})["Group 1"]["Phase 1"].trials
    expected = [(0, 10, "B"), (10, 20, "A"), (20 + delay, 23 + delay, "US")]
    assert [pulse[:3] for pulse in paired.pulses] == expected
    assert (paired.window, plain.window, plain.length) == ((10, 20), (0, 10), 10)
    assert [pulse[:3] for pulse in us_alone.pulses] == [(0, 3, "US")]


def test_default_timing_applies_only_where_a_setting_is_missing():
    protocol = bc.Protocol("A+", default_timing={"cs_duration": 30, "iti": 300}, iti=40)
    assert (protocol.settings["cs_duration"], protocol.settings["iti"]) == (30, 40)
    assert protocol.replace(iti=None).with_default_iti(70).settings["iti"] == 300
    with pytest.raises(bc.InputError, match="default_timing: Unknown timing setting 'context'"):
        bc.Protocol("A+", default_timing={"context": "k"})

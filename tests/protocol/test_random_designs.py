"""`shuffle`, `p_us`, and ranges of `cs_duration` and `gap`."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import brian_conn as bc
from brian_conn.protocol import schedule as schedule_module
from brian_conn.protocol.schedule import draw_schedule

MODEL = "rescorla_wagner"
SHORT, LONG = (bc.Trial([bc.Stimulus("A", 0, t), bc.Stimulus("US", 2, t)], count=3) for t in (4, 9))
JITTER = {"cs_duration": (8, 12), "gap": (0, 4), "us_duration": 5}
DESIGNS = {
    "p_us": bc.Protocol(["!6A+/6B+", "#A"], p_us=0.5),
    "shared label": bc.Protocol(["6A+/6A-", "#A"], p_us=0.5, us_duration=30),
    "explicit": bc.Protocol([bc.Phase([SHORT, LONG], shuffle=True), "#A"]),
    "jitter": bc.Protocol(
        {"G": ["!4A>+/4B-", "#A"], "H": ["3B+", "#B"]}, p_us=0.7, iti=(5, 9), **JITTER
    ),
}


def list_trials(protocol, subject=0, group=0, subjects=3, seed=1):
    schedule = draw_schedule(protocol, subjects, seed)
    return [template for template, _, _ in schedule.iterate_trials(group, subject)]


def test_full_shuffle_is_uniform_over_orders():
    indices = draw_schedule(
        bc.Protocol(bc.Phase("2A+/2B-", shuffle=True)), 3000, 0
    ).template_indices
    orders, counts = np.unique(indices[0], axis=0, return_counts=True)
    assert len(orders) == 6
    assert (orders.sum(axis=1) == 2).all()
    assert stats.chisquare(counts).pvalue > 0.001


def test_outcome_count_is_binomial():
    trials = bc.simulate(MODEL, bc.Protocol("10A+", p_us=0.3), subjects=1000, seed=0).trials
    counts = (trials.type == "A+").groupby(trials.subject).sum()
    assert set(trials.type) == {"A+", "A-"}
    assert stats.binomtest(counts.sum(), len(trials), 0.3).pvalue > 0.001
    assert counts.var() == pytest.approx(2.1, rel=0.15)


@pytest.mark.parametrize(
    ("written", "expected"),
    [("A++", "A-"), ("A>(US)", "A>-"), ("+>A", "->A"), ("(CS+)+", "(CS+)-"), ("A(shock)", "A-")],
)
def test_omission_keeps_the_timing(written, expected):
    protocol = bc.Protocol(written, us=["US", "shock"], us_duration=5, gap=3)
    (delivered,), (omitted,) = (list_trials(protocol.replace(p_us=p)) for p in (1, 0))
    assert omitted.label == expected
    assert (omitted.length, omitted.window) == (delivered.length, delivered.window)
    assert omitted.pulses == delivered.pulses[:-1]


@pytest.mark.parametrize("us_duration", [None, 5, 12, 30])
def test_jittered_trial_equals_fixed_trial_with_its_durations(us_duration):
    features = {"A": {"f": 1, "g": 0.5}, "B": {"f": 2}, "C": {"g": 1}}
    settings = JITTER | {"us_duration": us_duration, "features": features, "configural": True}
    for trial in list_trials(bc.Protocol("!5C>AB+/5C>+>B/5C>A>B-", **settings), subject=2):
        first, second = sorted({(p.start, p.stop) for p in trial.pulses})[:2]
        durations = {"cs_duration": first[1], "gap": round(second[0] - first[1], 10)}
        (expected,) = list_trials(bc.Protocol(trial.label, **settings | durations))
        assert [p[2:] for p in trial.pulses] == [p[2:] for p in expected.pulses]
        times = [
            [t.length, *t.window, *(x for p in t.pulses for x in p[:2])] for t in (trial, expected)
        ]
        np.testing.assert_allclose(*times, atol=1e-9)


def test_durations_are_uniform_and_independent():
    trials = list_trials(bc.Protocol("500A>+", **JITTER))
    durations, gaps = np.transpose([(t.pulses[0].stop, t.pulses[1].start) for t in trials])
    gaps -= durations
    assert stats.kstest(durations, "uniform", (8, 4)).pvalue > 0.001
    assert stats.kstest(gaps, "uniform", (0, 4)).pvalue > 0.001
    assert stats.pearsonr(durations, gaps).pvalue > 0.001


def test_draws_depend_only_on_seed_group_and_subject():
    protocol = DESIGNS["jitter"]
    alone = protocol.replace(groups={"H": dict(protocol.groups["H"])})
    assert list_trials(protocol, 1, group=1, subjects=9) == list_trials(alone, 1, subjects=2)
    assert list_trials(protocol, 0) != list_trials(protocol, 1)


def test_new_draws_leave_orders_and_itis_unchanged():
    protocol = bc.Protocol("!5A>+/5B>+", iti=(5, 9))
    plain, random = (
        draw_schedule(p, 3, 1) for p in (protocol, protocol.replace(p_us=0.5, **JITTER))
    )
    np.testing.assert_array_equal(random.iti_fractions, plain.iti_fractions)
    np.testing.assert_array_equal(random.draws.template_indices % 2, plain.template_indices)


def test_jittered_run_equals_explicit_trials():
    protocol = DESIGNS["jitter"].replace(iti=7)
    explicit = [
        bc.Trial([bc.Stimulus(p.name, *p[:2]) for p in t.pulses], window=t.window, probe=t.probe,
                 iti=7 + t.length - max(p.stop for p in t.pulses))
        for t in list_trials(protocol, subject=2)
    ]  # fmt: skip
    expected = bc.simulate(MODEL, bc.Protocol(explicit)).trials
    with ThreadPoolExecutor(2) as executor:
        options = {"sweep": {"us_intensity": [0, 1]}, "executor": executor, "record": False}
        trials = bc.simulate(MODEL, protocol, subjects=3, seed=1, **options).trials
    actual = trials.query("group == 'G' and subject == 2 and us_intensity == 1")
    columns = ["response_mean", "v_A", "v_B"]
    np.testing.assert_allclose(actual[columns], expected[columns], atol=1e-5)


@pytest.mark.parametrize("name", DESIGNS)
@pytest.mark.parametrize("record", [False, True])
def test_rerun_reads_stored_draws(name, record, tmp_path, monkeypatch):
    result = bc.simulate(MODEL, DESIGNS[name], subjects=3, seed=1, record=record)
    result.save(tmp_path / "result.nc")
    draw_trials = schedule_module._draw_trials

    def draw_other_stream(designs, subjects, seed):
        return draw_trials(designs, subjects, 99)

    monkeypatch.setattr(schedule_module, "_draw_trials", draw_other_stream)
    rerun = bc.load_result(tmp_path / "result.nc").rerun()
    pd.testing.assert_frame_equal(rerun.trials, result.trials)


@pytest.mark.parametrize("trials", ["6A+/6B+", "!6A+/6B+/6A-", "!6A+/6A++"])
def test_fit_takes_outcomes_from_types(trials):
    protocol = bc.Protocol(trials, p_us=0.5)
    data = bc.simulate(MODEL, protocol, {"theta": 0.25}, subjects=3, seed=1, tolerance=1e-8).trials
    fitted = bc.fit(MODEL, protocol, data, ["theta"], seed=2, tolerance=1e-8)
    assert fitted.params["theta"] == pytest.approx(0.25, rel=1e-3)
    assert fitted.rmse < 1e-5


def test_fit_averages_over_durations():
    protocol = bc.Protocol("!5A+/5B-", cs_duration=(18, 22))
    data = bc.simulate(MODEL, protocol, {"theta": 0.25}, subjects=8, seed=1).trials
    fitted = bc.fit(MODEL, protocol, data, ["theta"], seed=2)
    assert fitted.params["theta"] == pytest.approx(0.25, rel=0.05)


@pytest.mark.parametrize(("name", "message"), [("explicit", "label"), ("jitter", "from_events")])
def test_fit_refuses_types_that_do_not_identify_trials(name, message):
    data = bc.simulate(MODEL, DESIGNS[name], seed=1).trials
    with pytest.raises(bc.InputError, match=message):
        bc.fit(MODEL, DESIGNS[name], data, ["theta"])


def test_network_engine_follows_jittered_trials():
    protocol = bc.Protocol("!2A>+/2B-", p_us=0.6, iti=5, **JITTER)
    fused = bc.simulate(MODEL, protocol, subjects=2, seed=1)
    network = fused.rerun(engine="network", dt=0.05)
    columns = ["response_mean", "v_A"]
    np.testing.assert_allclose(network.trials[columns], fused.trials[columns], atol=2e-3)


def test_regressors_have_the_drawn_onsets():
    protocol = DESIGNS["jitter"].replace(time_unit="1 s")
    measures = {"us": bc.Measure("response", window=(0, 5), align="us_onset")}
    result = bc.simulate(MODEL, protocol, subjects=3, seed=1, measures=measures, record=False)
    trials = draw_schedule(protocol, 3, 1).iterate_trials(1, 2)
    expected = [start + p.start for t, start, _ in trials for p in t.pulses if p.name == "US"]
    assert expected
    np.testing.assert_allclose(result.to_events(group="H", subject=2).onset, expected)


def test_plots_show_ranges_of_durations():
    groups = {f"gap {k}": [bc.Phase("30A>+", gap=(k, k + 10)), "#A"] for k in (0, 20)}
    result = bc.simulate(MODEL, bc.Protocol(groups, us_duration=5), seed=1)
    assert result.plot_interval_curve().lines[0].get_xdata().tolist() == [25, 45]
    assert [text.get_text() for text in result.plot_trial_image().texts] == [" US (range)", " A"]


def test_size_is_checked_before_drawing():
    with pytest.raises(bc.InputError, match="Too many jittered trials"):
        draw_schedule(bc.Protocol("1000A>+", **JITTER), 50_000)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"p_us": 50}, "probability from 0 to 1"),
        ({"shuffle": "yes"}, "true or false"),
        ({"gap": (4, 2)}, "shortest, longest"),
        ({"cs_duration": (0, 2)}, "positive"),
        ({"cs_duration": (1, 2, 3)}, "pair"),
        ({"cs_duration": (4, 8), "us_duration": 5}, "lies in the range"),
        ({"cs_duration": (4, 80), "window": (0, 40)}, "lie within"),
    ],
)
def test_invalid_setting(settings, message):
    with pytest.raises(bc.InputError, match=message):
        bc.Protocol("A>+", **settings)


@pytest.mark.parametrize("settings", [{"p_us": 0.5}, {"shuffle": True}, {"gap": (1, 2)}])
def test_trial_table_refuses_random_settings(settings):
    with pytest.raises(bc.InputError, match=next(iter(settings))):
        bc.Protocol.from_trials({"type": ["A>+"]}, **settings)

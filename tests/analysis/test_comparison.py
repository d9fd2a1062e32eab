import tracemalloc

import brian2
import numpy as np
import pandas as pd
import pytest
from scipy.stats import pearsonr

import brian_conn as bc

SHUFFLED = bc.Protocol(["!3A+/3B-", "#A/#B"])


def simulate_protocol(protocol="blocking_control", **options):
    return bc.simulate("rescorla_wagner", protocol, **{"seed": 1, "record": False, **options})


def get_row(table, **keys):
    return table.set_index(list(keys)).sort_index().loc[[tuple(keys.values())]].iloc[0]


def measure_input_rate(protocol, **options):
    """Measure the firing rate of A's input neurons."""
    stimuli = bc.Stimuli(protocol, seed=1, neurons=20, dt=5 * brian2.ms, **options)
    monitor = brian2.SpikeMonitor(stimuli.population("A"))
    brian2.Network(stimuli, monitor).run(stimuli.duration)
    return bc.measure(monitor, stimuli)


def test_statistics_are_grouped_by_group_and_phase():
    first, second = simulate_protocol(), simulate_protocol(params={"theta": 0.3})
    comparison = bc.compare({"slow": first, "fast": second, "same": first})
    a, b = (
        r.trials.query("group == 'Control' and phase == 'Compound'").v_B for r in (first, second)
    )
    actual = get_row(
        comparison.table, result="fast", group="Control", phase="Compound", measure="v_B"
    )
    expected = [10, np.sqrt(((b - a) ** 2).mean()), (b - a).abs().max(), (b - a).mean()]
    assert actual[["n", "rmse", "max_error", "bias"]].tolist() == pytest.approx(expected)
    assert actual.correlation == pytest.approx(pearsonr(a, b).statistic)
    assert len(comparison.table) == 2 * 5 * 4
    assert not comparison.table.query("result == 'same'").max_error.any()
    untrained = get_row(comparison.table, result="fast", phase="Pretraining", measure="v_B")
    assert np.isnan(untrained.correlation)
    assert get_row(comparison.overall, result="fast", measure="v_A").n == 38
    reversed_table = bc.compare({"slow": first, "fast": second}, reference="fast").overall
    assert reversed_table.bias.tolist() == pytest.approx((-comparison.overall.bias[:4]).tolist())
    assert "Pretraining" in repr(comparison)


def test_subjects_are_compared_with_single_reference_subject():
    varied = simulate_protocol("blocking", subject_params=pd.DataFrame({"theta": [0.05, 0.1, 0.2]}))
    table = bc.compare({"one": simulate_protocol("blocking"), "three": varied}).table
    actual = get_row(table, phase="Compound", measure="v_A")
    by_subject = varied.data.v_end.sel(cue="A", trial=slice(11, 20)).values[0]
    assert actual.n == 30 and np.isnan(actual.reference_spread)
    assert actual.spread == pytest.approx(by_subject.std(axis=0, ddof=1).mean())
    assert actual.max_error == pytest.approx(abs(by_subject - by_subject[1]).max(), abs=1e-4)
    assert "theta" not in set(table.measure)


def test_measured_subjects_are_joined_and_errors_are_nan_across_units():
    rate = simulate_protocol(SHUFFLED, subjects=4)
    networks = [measure_input_rate(SHUFFLED, subject=subject) for subject in (3, 1)]
    comparison = bc.compare({"rate": rate, "mine": networks})
    assert set(comparison.trials.subject) == {1, 3}
    assert set(comparison.table.measure) == {"response_mean", "response_peak"}
    assert comparison.table[["rmse", "max_error", "bias"]].isna().all(axis=None)
    assert (comparison.table.correlation > 0.9).all()
    assert "mine: Hz" in repr(comparison)
    responses, raster = comparison.plot().axes
    assert "own range" in responses.get_ylabel()
    assert len(raster.lines[0].get_xdata()) == len(networks[0].spikes)
    with pytest.raises(bc.InputError, match="subject 3 of group 'Group 1' twice"):
        bc.compare({"rate": rate, "mine": networks[:1] * 2})


def test_weight_columns_do_not_depend_on_column_order():
    first, second = simulate_protocol(), simulate_protocol(params={"theta": 0.3})
    expected = bc.compare({"first": first, "second": second}).overall
    second.trials.insert(len(second.trials.columns), "note", 1.0)
    first.trials.insert(len(first.trials.columns), "note", 2.0)
    first.trials.insert(0, "v_A", first.trials.pop("v_A"))
    pd.testing.assert_frame_equal(bc.compare({"first": first, "second": second}).overall, expected)


def test_protocol_name_is_ignored():
    renamed = bc.load_protocol("blocking").replace(name="mine", us_duration=20)
    comparison = bc.compare(
        {"all": simulate_protocol("blocking"), "test": simulate_protocol(renamed, keep="Test")}
    )
    assert set(comparison.table.phase) == {"Test"} and comparison.table.max_error.max() < 1e-9


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ({}, {"protocol": "blocking"}, "differ in their groups"),
        ({"protocol": SHUFFLED}, {"protocol": SHUFFLED.replace(iti=21)}, "trials or timing"),
        ({"protocol": SHUFFLED}, {"protocol": SHUFFLED.replace(time_unit="1 s")}, "time units"),
        ({"protocol": SHUFFLED}, {"protocol": SHUFFLED, "seed": 2}, "the same seed"),
        (*[{"protocol": bc.Protocol("3A+", iti=(5, 9)), "seed": s} for s in (1, 2)], "or ITIs"),
        ({"keep": "Test"}, {"keep": "Pretraining"}, "share no trial"),
        ({}, {"sweep": {"theta": [0.1, 0.2]}}, "'second': A sweep cannot be compared"),
    ],
)
def test_different_schedules_raise_input_error(first, second, message):
    with pytest.raises(bc.InputError, match=message):
        bc.compare({"first": simulate_protocol(**first), "second": simulate_protocol(**second)})


def test_invalid_arguments_raise_input_error():
    result = simulate_protocol()
    for arguments, message in [
        (([result, result],), "two or more results by name"),
        (({"a": result},), "two or more"),
        (({"a": result, "b": result.trials},), "'b': Expected a Result"),
        (({"a": result, "b": result}, "c"), "Unknown result 'c'"),
    ]:
        with pytest.raises(bc.InputError, match=message):
            bc.compare(*arguments)


def test_plot_overlays_results_above_raster():
    protocol = bc.Protocol({"One": "2A+", "Two": "AB+/#B"}, iti=5)
    rate = simulate_protocol(protocol)
    twin = bc.simulate_spiking("rescorla_wagner", protocol, neurons=9, subjects=2, seed=1)
    comparison = bc.compare({"$rate$": rate, "_twin": twin})
    figure = comparison.plot()
    figure.canvas.draw()
    panels = np.reshape(figure.axes, (3, 2))
    assert [ax.get_title() for ax in panels[0]] == ["One", "Two"]
    assert len(panels[0, 1].get_legend().get_texts()) == 3
    assert [t.get_text() for t in panels[2, 1].get_yticklabels()] == ["A", "B", "US", "output"]
    assert panels[2, 1].lines[2].get_xdata().max() < 1.5  # the second trial has no US
    lines = comparison.plot_overlay("v_B", group="Two").lines
    assert np.allclose(lines[0].get_ydata(), rate.data.v_end[1, 0, :, 1])
    assert np.allclose(lines[1].get_ydata(), twin.data.v_end[1, :, :, 1].mean("subject"))
    with pytest.raises(bc.InputError, match="has no spikes"):
        rate.plot_raster()


def test_table_aggregates_pairs_without_copying():
    protocol = bc.Protocol({"Z": ["!20A+/20BC-", "#A/#D"], "Y": ["9AB+", "#B", "5A-"]})
    first, second = (
        simulate_protocol(protocol, subjects=200, params={"theta": t}) for t in (0.1, 0.3)
    )
    comparison = bc.compare({"first": first, "second": second})
    tracemalloc.start()
    try:
        table, peak = comparison.table, tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    pairs, keys = comparison.trials, ["result", "group", "phase", "measure"]
    assert peak < pairs.memory_usage().sum()
    errors = pairs.assign(bias=pairs.value - pairs.reference).groupby(keys, sort=False).bias
    expected = errors.agg(n="size", bias="mean").reset_index()
    pd.testing.assert_frame_equal(table[expected.columns], expected, check_dtype=False)

"""Subjects with their own trials, through every entry point. The reference is explicit `Trial`s."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import brian2
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import brian_conn as bc

MODEL = "rescorla_wagner"
#: For each subject: the group, and (onset, duration, cue, is_reinforced, phase) for each trial.
SUBJECTS = {
    "004": (
        "a",
        [(3, 4, "A", True, "train"), (10, 4.2, "A", True, "train"), (19, 4, "A", False, "test")],
    ),
    "007": ("a", [(1, 4.4, "A", True, "train"), (9, 4, "B", False, "test")]),
    "010": (
        "b",
        [
            (2, 4, "B", False, "train"),
            (8, 4, "A", True, "train"),
            (15, 4, "B", True, "train"),
            (22, 4, "B", False, "test"),
        ],
    ),
}
RATES = pd.DataFrame({"subject": [10, 99, 4, 7], "theta": [0.3, 1, 0.1, 0.2]})
MEASURES = {"error": bc.Measure("prediction_error", window=(0, 2), align="us_onset")}
COLUMNS = ["response_mean", "v_A", "v_B"]


def build_protocol(subjects=SUBJECTS, **options):
    rows = [
        (group, label, phase, *row)
        for label, (group, trials) in subjects.items()
        for onset, duration, cue, is_reinforced, phase in trials
        for row in [(onset, duration, cue), *[(onset + 3, 0, "US")] * is_reinforced]
    ]
    events = pd.DataFrame(
        rows, columns=["group", "subject", "phase", "onset", "duration", "trial_type"]
    )
    return bc.Protocol.from_events(
        events, **{"time_unit": "0.2 s", "us_duration": "1 s", "iti": 10} | options
    )


def simulate_reference(label, params, us_duration=1, **options):
    rows, trials = SUBJECTS[label][1], []
    for row, following in zip(rows, [*rows[1:], None], strict=True):
        onset, duration, cue, is_reinforced, _ = row
        stimuli = [bc.Stimulus(cue, 0, 5 * duration)]
        stimuli += [bc.Stimulus("US", 15, 15 + 5 * us_duration)] * is_reinforced
        iti = 5 * (following[0] - onset - duration) if following else 10
        trials.append(bc.Trial(stimuli, iti=iti, window=(0, 15)))
    table = bc.simulate(MODEL, bc.Protocol(trials), params, **options).trials
    return table if "v_B" in table else table.assign(v_B=0.0)


@pytest.fixture(scope="module")
def result():
    return bc.simulate(MODEL, build_protocol(), subject_params=RATES, measures=MEASURES)


def test_each_subject_has_their_own_trials_and_parameters(result):
    assert list(result.trials.subject.unique()) == list(SUBJECTS)
    for (label, (group, rows)), theta in zip(SUBJECTS.items(), (0.1, 0.2, 0.3), strict=True):
        actual = result.trials[result.trials.subject == label]
        expected = simulate_reference(label, {"theta": theta}, measures=MEASURES)
        columns = [*COLUMNS, "error"]
        np.testing.assert_allclose(actual[columns], expected[columns], atol=1e-6)
        assert actual[["group", "onset", "phase"]].to_numpy().tolist() == [
            [group, row[0], row[4]] for row in rows
        ]
    assert int(result.data.response_mean.count()) == len(result.trials) == 9


def test_keep_selects_each_subjects_own_phase(result):
    kept = result.rerun(keep="test")  # other windows are measured, so the steps differ
    expected = result.trials[result.trials.phase == "test"]
    np.testing.assert_allclose(
        kept.trials[["trial", *COLUMNS]], expected[["trial", *COLUMNS]], atol=1e-6
    )
    assert int(kept.data.response_mean.count()) == 3


def test_sweep_of_a_duration_on_an_executor():
    sweep = {"us_duration": [2.5, 5], "us_intensity": [0, 1], "theta": np.linspace(0.1, 0.3, 21)}
    with ThreadPoolExecutor(2) as executor:
        trials = bc.simulate(MODEL, build_protocol(), sweep=sweep, executor=executor).trials
    assert len(trials) == 84 * 9
    assert not trials.query("us_intensity == 0").v_A.any()
    for label in SUBJECTS:
        actual = trials.query(
            "us_duration == 2.5 and us_intensity == 1 and theta == 0.3 and subject == @label"
        )
        expected = simulate_reference(label, {"theta": 0.3}, us_duration=0.5)
        np.testing.assert_allclose(actual[COLUMNS], expected[COLUMNS], atol=1e-5)


def test_executor_task_has_only_its_own_subjects_trials():
    class SerializingExecutor(ThreadPoolExecutor):
        def submit(self, function, *arguments):
            batch = next(item for item in arguments if hasattr(item, "schedule"))
            sizes.append(len(pickle.dumps(batch)))
            return super().submit(function, *arguments)

    sizes, generator = [], np.random.default_rng(0)
    rows = [(10 * k + generator.random(), 4, "A", k % 3 > 0, "train") for k in range(8)]
    protocol = build_protocol({k: ("ab"[k % 2], rows[k % 5 :]) for k in range(600)})
    with SerializingExecutor(1) as executor:
        actual = bc.simulate(MODEL, protocol, executor=executor, record=False).trials
    pd.testing.assert_frame_equal(actual, bc.simulate(MODEL, protocol, record=False).trials)
    assert max(sizes) < len(pickle.dumps(protocol)) / 4


def test_saved_result_loads_and_reruns(result, tmp_path):
    result.save(tmp_path / "run.nc")
    loaded = bc.load_result(tmp_path / "run.nc")
    assert loaded.protocol == result.protocol
    pd.testing.assert_frame_equal(loaded.trials, result.trials)
    pd.testing.assert_frame_equal(loaded.rerun().trials, result.trials)
    assert xr.load_dataset(tmp_path / "run.nc").attrs["brian_conn_format"] == 2


def test_initial_state_is_joined_on_the_label(result, tmp_path):
    final = result.trials.groupby("subject").v_A.last()
    table = {"group": ["x", "y"], "subject": ["010", "004"], "type": ["#A", "#A"]}
    for protocol in (bc.Protocol.from_trials(table), bc.Protocol("#A", iti=(5, 9))):
        bc.simulate(MODEL, protocol, initial=result).save(tmp_path / "later.nc")
        later = bc.load_result(tmp_path / "later.nc").rerun().trials
        assert later.v_A.tolist() == final[later.subject].tolist()
    with pytest.raises(bc.InputError, match="no state for subject 'new'"):
        bc.simulate(
            MODEL, bc.Protocol.from_trials({"subject": ["new"], "type": ["#A"]}), initial=result
        )


def test_trial_table_equals_notation():
    table = {"subject": [2, 1, 2, 1, 1], "type": ["AB+", "A+", "#B", "A>+", "AB-"]}
    trials = bc.simulate(MODEL, bc.Protocol.from_trials(table, us_duration=5)).trials
    expected = bc.simulate(
        MODEL, bc.Protocol({"1": "A+/A>+/AB-", "2": "AB+/#B"}, us_duration=5)
    ).trials
    assert trials.subject.tolist() == [1, 1, 1, 2, 2]
    np.testing.assert_allclose(trials[COLUMNS], expected[COLUMNS], atol=1e-9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"subject_params": RATES[:3]}, "Subject '007' of group 'a' has no row"),
        ({"subject_params": RATES[["theta"]]}, "needs a column 'subject'"),
        ({"subject_params": pd.concat([RATES, RATES])}, "more than one row"),
        ({"measures": {"onset": bc.Measure("response")}}, "has the log's column 'onset'"),
        ({"subjects": 5}, "has 3 subjects"),
        ({"sweep": {"cs_duration": [1, 2]}}, "cannot be swept"),
    ],
)
def test_invalid_arguments(options, message):
    with pytest.raises(bc.InputError, match=message):
        bc.simulate(MODEL, build_protocol(), **options)


def test_max_interval_names_the_subject():
    with pytest.raises(bc.SimulationError, match="of subject '004', the US starts 3000 time units"):
        bc.simulate("td_csc", build_protocol(time_unit="1 ms"))


def test_circuit_agrees_with_the_fused_engine(result):
    circuit = bc.Circuit(MODEL, build_protocol(), subject_params=RATES, dt=0.1, record=False)
    brian2.Network(circuit).run(circuit.duration)
    np.testing.assert_allclose(circuit.result().trials[COLUMNS], result.trials[COLUMNS], atol=1e-3)
    assert circuit.synapses.v[circuit.index("B", subject="010")] == pytest.approx(
        result.trials.v_B.iloc[-1], abs=1e-3
    )
    assert list(circuit.phases.subject.unique()) == list(SUBJECTS)
    with pytest.raises(bc.InputError, match="Group 'a' has no subject '010'"):
        circuit.index("A", "a", "010")


def test_stimuli_present_one_subjects_events():
    stimuli = bc.Stimuli(
        build_protocol(), subject="007", neurons=5, rate=5 * brian2.Hz, seed=1, dt=0.5
    )
    levels = brian2.StateMonitor(
        stimuli.levels, "level", record=True, dt=0.1 * brian2.second, when="end"
    )
    spikes = brian2.SpikeMonitor(stimuli.spikes)
    brian2.Network(stimuli, levels, spikes).run(stimuli.duration)
    assert [np.flatnonzero(row)[[0, -1]].tolist() for row in levels.level] == [
        [0, 43],
        [80, 119],
        [30, 39],
    ]
    measured = bc.measure(spikes, stimuli)
    assert measured.trials[["subject", "onset"]].to_numpy().tolist() == [["007", 1], ["007", 9]]
    assert set(measured.spikes.subject) == {"007"}


def test_spiking_twin_has_each_subjects_trials(result):
    twin = bc.simulate_spiking(MODEL, build_protocol(), subject_params=RATES, neurons=50, seed=1)
    labels = ["group", "subject", "trial", "type", "onset"]
    pd.testing.assert_frame_equal(twin.trials[labels], result.trials[labels])
    np.testing.assert_allclose(
        twin.trials[["v_A", "v_B"]], result.trials[["v_A", "v_B"]], atol=0.01
    )
    assert set(twin.spikes.subject) == set(SUBJECTS)


@pytest.mark.parametrize("model", [MODEL, "td_csc", "rescorla_wagner_1972"])
def test_subjects_that_share_a_block_of_lanes_equal_subjects_alone(model):
    """Their trials have different numbers of segments, so the kernel makes lanes wait."""
    copies = {f"{label}_{k}": trials for label, trials in SUBJECTS.items() for k in range(3)}
    epoch = {"epoch": bc.Measure("response", window=(-3, 30), align="cue_onset", bins=3)}
    together = bc.simulate(model, build_protocol(copies), measures=epoch).data
    alone = bc.simulate(model, build_protocol({"010": SUBJECTS["010"]}), measures=epoch).data
    for name in ("response_mean", "epoch", "v_end"):
        actual = together[name].sel(group="b", subject="010_1")
        np.testing.assert_allclose(actual, alone[name][0, 0], atol=1e-6)

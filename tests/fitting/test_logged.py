"""Fits to subjects with their own trials, and the ways in which data name a trial."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import brian_conn as bc
from tests.event_logs import MEASURES, build_protocol, make_events

MODEL, BOUNDS = "rescorla_wagner", {"theta": (0.01, 1)}
EVENTS = make_events()
PROTOCOL = build_protocol(EVENTS)
RATES = pd.DataFrame({"subject": ["004", "007", "011"], "theta": [0.1, 0.2, 0.35]})


def simulate_trials(protocol=PROTOCOL, **options):
    trials = bc.simulate(MODEL, protocol, tolerance=1e-8, **options).trials
    return trials.assign(response=trials.response_mean)


def assert_exact_fit(data, protocol=PROTOCOL, theta=0.2, **options):
    fitted = bc.fit(MODEL, protocol, data, BOUNDS, seed=0, **options)
    assert fitted.params["theta"] == pytest.approx(theta, rel=1e-4) and fitted.rmse < 1e-5
    return fitted


@pytest.fixture(scope="module")
def trials():
    return simulate_trials(params={"theta": 0.2})


@pytest.fixture(scope="module")
def events(trials):
    """The log, with each trial's response on the row of its cue."""
    return EVENTS.merge(trials[["subject", "run", "onset", "response"]], how="left")


def test_each_subject_keeps_its_label_and_its_parameters():
    data = simulate_trials(subject_params=RATES)[["subject", "trial", "response"]]
    data = data.astype({"subject": int})  # as `pandas.read_csv` leaves it
    with ThreadPoolExecutor(2) as executor:
        fitted = bc.fit(MODEL, PROTOCOL, data, BOUNDS, by_subject=True, seed=0, executor=executor)
    assert list(fitted.params.subject) == ["004", "007", "011"]
    assert list(fitted.params.group) == ["Patients", "Patients", "Controls"]
    assert list(fitted.params.theta) == pytest.approx(list(RATES.theta), rel=1e-4)
    refitted = simulate_trials(subject_params=fitted.params)
    assert list(refitted.response) == pytest.approx(list(data.response), abs=1e-5)
    assert fitted.plot(subject=7).get_title() == "Patients, subject 007" and len(fitted.plot()) == 2


@pytest.mark.parametrize("scope", [[], ["phase"], ["run"], ["run", "phase"]])
@pytest.mark.parametrize("labels", [[], ["run", "phase"]])
def test_numbers_may_restart(trials, scope, labels):
    numbers = trials.groupby(["subject", *scope], observed=True).cumcount() + 1
    data = trials.assign(trial=numbers)[list({"subject", "trial", "response", *scope, *labels})]
    fitted = assert_exact_fit(data.sample(frac=1, random_state=0).sort_values("subject"))
    assert sorted(fitted.data.trial) == sorted(trials.trial)


def test_numbers_may_restart_in_the_phases_of_a_design():
    protocol = bc.Protocol(["!4A+/4B-", "4A-"], us_duration=5)
    trials = simulate_trials(protocol, params={"theta": 0.2}, subjects=2)
    trials["trial"] = trials.groupby(["subject", "phase"]).cumcount() + 1
    assert_exact_fit(trials, protocol)
    trials.loc[11, "trial"] = 5
    with pytest.raises(bc.InputError, match=r"row 11: the protocol has no trial 5 .* 'Phase 2'"):
        bc.fit(MODEL, protocol, trials, BOUNDS)


@pytest.mark.parametrize("rows", ["cue", "rating", "all"])
def test_events_with_a_response_column(trials, events, rows):
    filled = events.response.ffill()
    masks = {"cue": events.response.notna(), "rating": events.trial_type == "rating", "all": True}
    data = events.assign(response=np.where(masks[rows], filled, np.nan))
    assert assert_exact_fit(data.sample(frac=1, random_state=0)).n_observations == len(trials)


def test_event_files_as_data(events, tmp_path):
    for (subject, run), rows in events.groupby(["subject", "run"]):
        path = tmp_path / f"sub-{subject}_task-fear_run-{run}_events.tsv"
        rows.drop(columns=["subject", "run"]).to_csv(path, sep="\t", index=False, na_rep="n/a")
    assert_exact_fit(tmp_path)
    assert set(assert_exact_fit(path).data.subject) == {"011"}
    path.write_text(path.read_text().replace("\t5.0\t4.0", "\t5.2\t4.0"))
    with pytest.raises(bc.InputError, match=rf"{path.name}: line 2: .* no event at onset 5.2 "):
        bc.fit(MODEL, PROTOCOL, tmp_path, BOUNDS)


@pytest.mark.parametrize("numbers", [None, [0, 1, 2, 3, 4, 5, 0, 1, 2, 3]])
def test_trial_table_as_data(numbers):
    types = ["CS+", "CS-", "filler", "CS+", "CS+", "CS-", "CS-", "CS+", "CS+", "CS+"]
    table = pd.DataFrame({"subject": ["1"] * 6 + ["2"] * 4, "type": types})
    table = table.assign(trial=numbers) if numbers else table
    stimuli = {"CS+": "A+", "CS-": "B-", "filler": None}
    protocol = bc.Protocol.from_trials(table, stimuli, us_duration=5)
    responses = simulate_trials(protocol, params={"theta": 0.2}).response
    table.loc[table.type != "filler", "response"] = responses.to_numpy()
    assert set(assert_exact_fit(table, protocol).data.subject) == {"1", "2"}
    if numbers:
        with pytest.raises(bc.InputError, match="could be numbered"):
            bc.fit(MODEL, protocol, table.iloc[7:].drop(columns="type"), BOUNDS)
    else:
        with pytest.raises(bc.InputError, match="4 trials needs a row, but there are 3"):
            bc.fit(MODEL, protocol, table.iloc[:-1], BOUNDS)


def test_group_means_and_blocks(trials):
    means = trials.groupby(["group", "trial", "type"], observed=True).response.mean()
    assert_exact_fit(means.reset_index())
    blocks = trials.assign(block=(trials.trial + 3) // 4).groupby(["subject", "block"]).response
    assert_exact_fit(blocks.mean().reset_index(), block_size=4)


def test_binned_measure_and_ranking():
    measure = MEASURES["epoch"]
    result = bc.simulate(MODEL, PROTOCOL, {"theta": 0.2}, measures=MEASURES, tolerance=1e-8)
    data = result.data.epoch.to_dataframe("response").dropna(subset="response").reset_index()
    data = data.rename(columns={"epoch_bin": "bin"})
    models, params = {"wrong": MODEL, "true": MODEL}, {"wrong": {"lam": 0.05}}
    ranking = bc.rank_models(models, PROTOCOL, data, BOUNDS, params=params, measure=measure, seed=0)
    assert ranking.model[0] == "true" and ranking.fit[0].n_observations == len(data)
    assert ranking.fit[0].params["theta"] == pytest.approx(0.2, rel=1e-4)


@pytest.mark.parametrize("protocol", [PROTOCOL, bc.Protocol("4A-", time_unit="0.2 s")])
def test_initial_state_is_matched_by_label(protocol):
    earlier = EVENTS.drop(columns="group").astype(
        {"subject": pd.CategoricalDtype(["011", "004", "007"], True)}
    )
    initial = bc.simulate(MODEL, build_protocol(earlier), subject_params=RATES)
    data = simulate_trials(protocol, params={"theta": 0.2}, initial=initial)
    assert_exact_fit(data.query("subject != '004'"), protocol, initial=initial)


def test_invalid_data(trials, events):
    cases = [
        (trials.assign(subject="005"), "row 0: Unknown subject '005'"),
        (trials.assign(group="Controls"), "row 0: group 'Controls' has no subject '004'"),
        (trials[["subject", "response"]].assign(trial=15), "subject '004' has no trial 15"),
        (trials.assign(run="03"), "row 0: the protocol has no trial 1 for .* run '03'"),
        (trials.assign(type="A+"), "the protocol has 'B-' in trial"),
        (events.drop(columns="run"), "needs a column 'run'"),
        (events.drop(columns="subject"), "needs a column 'subject'"),
        (events.assign(response=events.index), "row 1: an earlier row has the same trial. Give"),
    ]
    for data, message in cases:
        with pytest.raises(bc.InputError, match=message):
            bc.fit(MODEL, PROTOCOL, data, BOUNDS)


def test_measure_of_a_trial_level_model():
    """Lanes that end early must not affect the kernel's next block of runs."""
    model, measure = "rescorla_wagner_1972", bc.Measure("response", statistic="first")
    trials = bc.simulate(model, PROTOCOL, {"alpha": 0.3}, measures={"first": measure}).trials
    data = trials.assign(response=trials["first"])
    fitted = bc.fit(model, PROTOCOL, data, ["alpha"], measure=measure, seed=0)
    assert fitted.params["alpha"] == pytest.approx(0.3, rel=1e-4)


def test_binned_measure_with_several_outcomes():
    is_food = (EVENTS.trial_type == "shock") & (EVENTS.index % 2 == 0)
    events = EVENTS.assign(trial_type=EVENTS.trial_type.mask(is_food, "food"))
    stimuli = {"CS+": "A", "CS-": "B", "shock": "(shock)", "food": "(food)", "rating": None}
    protocol = bc.Protocol.from_events(events, stimuli, time_unit="0.2 s", us=["food", "shock"])
    result = bc.simulate(MODEL, protocol, {"theta": 0.2}, measures=MEASURES, tolerance=1e-8)
    data = result.data.epoch.to_dataframe("response").dropna(subset="response").reset_index()
    data = data.rename(columns={"epoch_bin": "bin"})
    assert_exact_fit(data, protocol, measure=MEASURES["epoch"])

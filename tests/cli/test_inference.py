import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

import brian_conn as bc
from brian_conn.cli import main
from tests.fitting.synthetic import FIXED, MODEL, draw_trials, predict_values

FIT = f"fit trials.csv --model {MODEL} --set beta_on=1 --set beta_off=1 --bounds alpha --seed 0"
pytestmark = pytest.mark.filterwarnings("default::brian_conn.errors.BrianConnWarning")


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table, generator = draw_trials(6, 30), np.random.default_rng(0)
    values = predict_values(table, np.linspace(0.15, 0.6, 6))
    table["group"] = np.where(table.subject < 3, "Slow", "Fast")
    table["response"] = table["rating"] = generator.normal(values, 0.05)
    table["choice"] = (generator.random(len(table)) < expit(4 * values - 2)).astype(int)
    table.to_csv("trials.csv", index=False)
    return table


def run_command(text):
    assert main(text.split()) == 0


def read_output(name):
    return pd.read_csv(f"results/{name}.csv")


def test_hierarchical_fit_to_two_measures_equals_library_call(table, capsys):
    run_command(
        f"{FIT} --hierarchical --bounds lam --shared lam --prior lam=gamma(4,scale=0.25) "
        "--measure rating=prediction,statistic=last --measure choice=response_mean "
        "--likelihood rating=student_t --slope choice=positive --bootstrap 20 --progress"
    )
    expected = bc.fit(
        MODEL,
        bc.Protocol.from_trials(table),
        table,
        ["alpha", "lam"],
        params=FIXED,
        hierarchical=True,
        shared=["lam"],
        priors={"lam": stats.gamma(4, scale=0.25)},
        measure={"rating": bc.Measure("prediction", statistic="last"), "choice": "response_mean"},
        likelihood={"rating": "student_t"},
        slope={"choice": "positive"},
        seed=0,
    )
    assert_allclose(read_output("population")["mean"], expected.population["mean"], rtol=1e-3)
    differences = read_output("group_differences").difference
    assert_allclose(differences, expected.compare_groups().difference, atol=1e-2)
    assert list(read_output("subjects").status) == ["ok"] * 6
    assert "Fitting" in capsys.readouterr().err


def test_random_effects_recovery_and_regressors(table, tmp_path):
    run_command(
        f"{FIT} --model li_2011 --bounds kappa --method random_effects --recover parameters "
        "--recover models --regressor value=prediction,statistic=last"
    )
    ranking = read_output("ranking")
    assert ranking.model[0] == MODEL and ranking.exceedance[0] > 0.9
    estimates = read_output("parameters").query("parameter == 'alpha'").sort_values("subject")
    simulated = read_output("simulation").query(f"model == '{MODEL}'")
    simulated = simulated.sort_values(["subject", "trial"])
    assert_allclose(simulated.value, predict_values(table, estimates.estimate), atol=1e-6)
    recovered = read_output("parameter_recovery").query("parameter == 'alpha'")
    assert_allclose(np.sort(recovered.true), np.sort(estimates.estimate))
    assert len(read_output("model_recovery")) == 2 * 6 * 2
    assert (tmp_path / "results/parameter_recovery_li_2011.png").exists()

    run_command(f"fit --load results/fit_{MODEL}.nc --load results/fit_li_2011.nc --criterion bic")
    assert_allclose(read_output("ranking").bic, ranking.bic)
    run_command(FIT)
    names = {path.name for path in (tmp_path / "results").glob("[a-z]*")}
    assert names == {
        "parameters.csv",
        "predictions.csv",
        "ranking.csv",
        "fit.png",
        f"fit_{MODEL}.nc",
    }


def test_posterior_is_written_for_arviz():
    run_command(f"{FIT} --posterior 20")
    with xr.open_datatree(f"results/posterior_{MODEL}.nc") as tree:
        summary = read_output("posterior").set_index("parameter")
        assert summary["mean"].alpha == pytest.approx(float(tree.posterior.alpha.mean()))
        assert summary.r_hat.alpha == pytest.approx(tree.diagnostics.alpha.values[0])


def test_processes_and_dask_give_serial_result(tmp_path):
    from distributed import LocalCluster

    command = f"{FIT} --by-subject --likelihood student_t --recover parameters --repetitions 2"
    run_command(command)
    expected = read_output("parameter_recovery").estimate
    run_command(f"{command} --jobs 2")
    assert_allclose(read_output("parameter_recovery").estimate, expected, atol=1e-3)
    options = {"n_workers": 1, "processes": False, "protocol": "tcp", "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", local_directory=str(tmp_path), **options) as cluster:
        run_command(f"{command} --dask {cluster.scheduler_address}")
        assert cluster.scheduler.n_tasks >= 2
    assert_allclose(read_output("parameter_recovery").estimate, expected, atol=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--prior alpha=betta(2,2)", "Did you mean 'beta'"),
        ("--prior alpha=beta(2)", "takes a, b"),
        ("--prior alpha=beta(-1,2)", "takes a, b"),
        ("--prior alpha=0.5", "NAME=FAMILY(NUMBERS)"),
        ("--measure response,bin=3", "Did you mean 'bins'"),
        ("--measure response,window=x", "window=START:STOP"),
        ("--measure response_meen", "response_meen"),
        ("--measure response_mean --measure rating=response", "each needs a NAME="),
        ("--likelihood normal", "Unknown likelihood"),
        ("--recover models", "at least two"),
        ("--repetitions 2", "needs --recover"),
        ("--load fit.nc", "takes no PROTOCOL"),
    ],
)
def test_invalid_options_print_error_and_write_nothing(options, message, tmp_path, capsys):
    assert main(f"{FIT} {options}".split()) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "results").exists()

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import stats

import brian_conn as bc
from brian_conn.fitting.prediction import Predictor
from brian_conn.protocol import schedule
from tests.fitting.synthetic import MODEL, draw_trials, fit_table, predict_values

pytestmark = pytest.mark.filterwarnings("ignore:Fit of")
FIXTURES = Path(__file__).parent / "format_1"


def draw_data():
    table, generator = draw_trials(3, 16), np.random.default_rng(0)
    values = predict_values(table, np.array([0.2, 0.4, 0.6]))
    table["subject"] = table.subject.map({0: "007", 1: "Zoë", 2: "3"})
    return table.assign(response=generator.normal(values, 0.1), count=generator.poisson(1 + values))


def fit_with_failed_subject():
    data = draw_data()
    data.loc[[1, *range(17, 32)], "response"] = np.nan
    return fit_table(data, by_subject=True, slope="positive")


def fit_several_measures():
    data = draw_data().rename(columns={"response": "a/b"})
    measure = {"a/b": bc.Measure("prediction", statistic="last"), "count": "response_mean"}
    options = {"hierarchical": True, "priors": {"alpha": stats.beta(np.int64(2), b=3)}}
    return fit_table(data, measure=measure, likelihood={"count": "poisson"}, **options)


def fit_random_design():
    """Its data have no types, so its predictions depend on the drawn orders and durations."""
    protocol = bc.Protocol("!4A+/4B-", cs_duration=(20, 30), iti=(50, 90))
    initial = bc.simulate(MODEL, bc.Protocol("2A+/2B+"), record=False)
    data = pd.DataFrame({"block": [1, 2, 3, 4], "response": [0.2, 0.3, 0.3, 0.4]})
    bounds = {"alpha[A]": (0, 1), "lam": (0.1, 2)}
    return bc.fit(MODEL, protocol, data, bounds, block_size=2, initial=initial, subjects=3)


@pytest.mark.parametrize(
    "build", [fit_with_failed_subject, fit_several_measures, fit_random_design]
)
def test_loaded_fit_equals_saved_one(build, tmp_path, monkeypatch):
    def draw_other_trials(designs, subjects, seed):
        """As under a NumPy whose random stream has changed."""
        return replace(draw_orders(designs, subjects, seed + 1), seed=seed)

    fitted, draw_orders = build(), schedule._draw_trials
    fitted.save(tmp_path / "fit.nc")
    with monkeypatch.context() as patch:
        patch.setattr(Predictor, "simulate_runs", None)
        patch.setattr(schedule, "_draw_trials", draw_other_trials)
        loaded = bc.load_fit(tmp_path / "fit.nc")
    for name in ("data", "table", "subjects", *["population"] * fitted.hierarchical):
        pd.testing.assert_frame_equal(
            getattr(loaded, name), getattr(fitted, name), check_exact=True
        )
    for name in ("model", "protocol", "bounds", "fixed", "measure", "seed", "notes", "bic"):
        assert getattr(loaded, name) == getattr(fitted, name)
    pd.testing.assert_frame_equal(loaded.intervals(samples=20), fitted.intervals(samples=20))
    pd.testing.assert_frame_equal(loaded.simulate().trials, fitted.simulate().trials)


@pytest.mark.parametrize("name", ["pooled", "hierarchical"])
def test_files_of_format_1_open(name):
    fitted = bc.load_fit(FIXTURES / f"{name}.nc")
    expected = json.loads((FIXTURES / "expected.json").read_text())[name]
    assert fitted.table.estimate.tolist() == expected["estimates"]
    assert_allclose([fitted.aic, fitted.rmse], [expected["aic"], expected["rmse"]])
    assert_allclose(fitted.subjects.log_evidence, expected["log_evidence"], atol=0.3)
    assert len(fitted.simulate().trials) and fitted.plot().size == 2


def test_invalid_files_raise(tmp_path):
    path, content = tmp_path / "fit.nc", (FIXTURES / "hierarchical.nc").read_bytes()
    with pytest.raises(bc.InputError, match="not a result that"):
        bc.load_result(FIXTURES / "pooled.nc")
    bc.simulate(MODEL, bc.Protocol("2A+"), record=False).save(path)
    with pytest.raises(bc.InputError, match="not a fit that"):
        bc.load_fit(path)
    for damaged in (content[:-500], content[:3000] + b"x" + content[3001:]):
        path.write_bytes(damaged)
        with pytest.raises(bc.InputError, match="cut short or damaged"):
            bc.load_fit(path)
    data = xr.load_dataset(FIXTURES / "hierarchical.nc")
    settings = data.attrs["settings"].replace('"gamma"', '"describe"')
    for edited, message in [
        (data.assign_attrs(brian_conn_fit_format=2), "Upgrade brian_conn"),
        (data.drop_vars("estimate"), "damaged"),
        (data.isel(fitted_subject=[0]), "do not match"),
        (data.assign_attrs(settings=settings), "Unknown continuous distribution"),
    ]:
        edited.to_netcdf(path)
        with pytest.raises(bc.InputError, match=message):
            bc.load_fit(path)


def test_prior_without_name_is_rejected_and_keeps_existing_file(tmp_path):
    (path := tmp_path / "fit.nc").write_text("earlier")
    prior = stats.rv_histogram(([1, 2], [0, 0.5, 1]), density=False)()
    with pytest.raises(bc.InputError, match="cannot be saved"):
        fit_table(draw_data(), priors={"alpha": prior}).save(path)
    assert path.read_text() == "earlier"

"""Fits of many subjects: the batched search, executors and progress bars."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import brian_conn as bc
from brian_conn.fitting import maximum_likelihood
from tests.fitting.synthetic import draw_trials, fit_table, predict_values

TABLE = draw_trials(12, 60)
VALUES = predict_values(TABLE, np.linspace(0.1, 0.5, 12), np.linspace(1.5, 0.7, 12))
#: The subjects differ in their numbers of responses.
DATA = TABLE.assign(response=np.random.default_rng(0).normal(VALUES, 0.1)).query("trial > subject")


@pytest.fixture
def searched_counts(monkeypatch):
    """The number of subjects in each call of the global search."""
    counts, search_each = [], maximum_likelihood._search_each

    def record_call(problem, subjects, *arguments):
        counts.append(len(subjects))
        return search_each(problem, subjects, *arguments)

    monkeypatch.setattr(maximum_likelihood, "_search_each", record_call)
    return counts


@pytest.mark.parametrize("scale", [False, True])
def test_batched_search_matches_scipy(scale, searched_counts):
    bounds = ["alpha"] if scale else ["alpha", "lam"]
    fitted = fit_table(DATA, bounds, TABLE, by_subject=True, scale=scale)
    assert searched_counts == [2]
    for subject, rows in fitted.data.groupby("subject"):
        trials = TABLE[TABLE.subject == subject]

        def compute_residuals(point, rows=rows, trials=trials):
            values = predict_values(trials, *point[:2])[rows.trial - 1]
            return rows.response - values - point[2:].sum()

        best = optimize.least_squares(compute_residuals, [0.3, 1, 0][: 2 + scale])
        assert (rows.residual**2).sum() == pytest.approx(2 * best.cost, rel=1e-4)
        assert_allclose(rows.residual, best.fun, atol=1e-3)


def test_failed_audit_gives_every_subject_a_global_search(monkeypatch, searched_counts):
    search_subjects = maximum_likelihood.search_subjects

    def miss_optima(*arguments):
        fits = search_subjects(*arguments)
        return {k: item._replace(predicted=item.predicted + 0.1) for k, item in fits.items()}

    expected = fit_table(DATA, ["alpha", "lam"], TABLE, by_subject=True).aic
    monkeypatch.setattr(maximum_likelihood, "search_subjects", miss_optima)
    fitted = fit_table(DATA, ["alpha", "lam"], TABLE, by_subject=True)
    assert searched_counts == [2, 2, 10] and fitted.aic == pytest.approx(expected, abs=0.02)


def test_multimodal_subjects_reach_their_global_optima():
    model = bc.load_model("rescorla_wagner_1972")
    adaptive = model.to_dict()["adaptive"].replace("= prediction : 1", "= sin(40*prediction) : 1")
    model, rates = model.replace(adaptive=adaptive), np.linspace(0.1, 0.8, 12)
    response = np.random.default_rng(0).normal(np.sin(40 * predict_values(TABLE, rates)), 0.2)
    arguments = (
        bc.Protocol.from_trials(TABLE),
        TABLE.assign(response=response),
        {"alpha": (0.05, 1)},
    )
    fitted = bc.fit(
        model, *arguments, params={"beta_on": 1, "beta_off": 1}, by_subject=True, seed=0
    )
    assert (abs(fitted.params.alpha - rates) < 0.01).sum() >= 10


@pytest.fixture
def executor(request, tmp_path):
    if request.param == "threads":
        with ThreadPoolExecutor(2) as pool:
            yield pool
        return
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "protocol": "tcp://", "local_directory": str(tmp_path)}
    with (
        distributed.LocalCluster(
            n_workers=1, processes=False, dashboard_address=None, **options
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client.get_executor()


@pytest.mark.parametrize(
    ("executor", "options"),
    [
        ("threads", {"by_subject": True}),
        ("threads", {"by_subject": True, "shared": ["lam"]}),
        ("threads", {"likelihood": "student_t"}),
        ("dask", {"by_subject": True, "likelihood": "student_t"}),
        ("dask", {"hierarchical": True}),
    ],
    indirect=["executor"],
)
def test_executor_gives_the_same_estimates_and_a_progress_bar(executor, options, capsys):
    expected = fit_table(DATA, ["alpha", "lam"], TABLE, **options)
    fitted = fit_table(DATA, ["alpha", "lam"], TABLE, executor=executor, progress=True, **options)
    pd.testing.assert_frame_equal(fitted.table, expected.table)
    assert "Fitting" in capsys.readouterr().err

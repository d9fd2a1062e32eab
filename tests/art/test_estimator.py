import _thread
import io
import pickle
import threading
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone, is_clusterer
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Binarizer

from brian_conn import ART1, FuzzyART, FuzzyARTMAP, InputError
from brian_conn.art import patterns, search

X = np.random.default_rng(0).random((600, 70)) < 0.4
FRAME = pd.DataFrame(X).add_prefix("p")


def corrupt_cell(value, dtype=float):
    table = X.astype(dtype)
    table[590, 66] = value
    return table


@pytest.mark.parametrize(
    "container",
    [
        X.astype(np.float32),
        X.astype(">i4"),
        X.astype(object),
        np.asfortranarray(X),
        np.repeat(X, 2, axis=1)[:, ::2],
        X.tolist(),
        FRAME,
        FRAME.astype({"p0": float, "p1": "Int64", "p2": "boolean"}),
        FRAME.astype(pd.SparseDtype(int, 0)),
        sparse.csr_matrix(X),
        sparse.csc_array(X.astype(float)),
        sparse.coo_array(X),
    ],
    ids=lambda container: type(container).__name__,
)
def test_input_containers_give_identical_results(container):
    expected = ART1(0.6).fit(np.hstack([X, ~X]))
    art = ART1(0.6, complement=True).fit(container)
    assert np.array_equal(art.labels_, expected.labels_)
    assert np.array_equal(art.templates_, expected.templates_)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_chunk_size_does_not_change_results(monkeypatch, container):
    expected = ART1(0.5).fit(X).labels_
    monkeypatch.setattr(patterns, "_WORDS_PER_CHUNK", 14)
    monkeypatch.setattr(patterns, "_MAX_CACHED_WORDS", 100)
    assert np.array_equal(ART1(0.5).fit(container(X)).labels_, expected)
    with pytest.raises(InputError, match="row 590, column 66"):
        ART1().fit(container(corrupt_cell(2)))


def test_fit_repeats_until_convergence():
    art, stepwise = ART1(0.5).fit(X), ART1(0.5)
    history = [stepwise.partial_fit(X).templates_.tolist() for _ in range(art.n_passes_)]
    assert history[-3] != history[-2] == history[-1] == art.templates_.tolist()
    assert art.converged_
    assert np.array_equal(art.predict(X), art.labels_)
    stopped = ART1(0.5, max_passes=1).fit(X)
    assert (stopped.templates_.tolist(), stopped.converged_) == (history[0], False)


def test_scikit_learn_protocol():
    art = ART1(0.4, L=3, complement=True)
    assert is_clusterer(art)
    assert "ART1" in art._repr_html_()
    with pytest.raises(NotFittedError):
        art.predict(X)
    assert not hasattr(art, "templates_")
    labels = art.fit_predict(FRAME)
    assert art.feature_names_in_.tolist() == FRAME.columns.tolist()
    pipeline = make_pipeline(Binarizer(threshold=2), clone(art))
    assert np.array_equal(pipeline.fit_predict(X * 5.0), labels)
    assert np.array_equal(pipeline.predict(X * 5.0), labels)
    unpickled = pickle.loads(pickle.dumps(art))
    assert np.array_equal(unpickled.partial_fit(~X).templates_, art.partial_fit(~X).templates_)
    assert not hasattr(art.fit(X[:, :5]), "feature_names_in_")


@pytest.mark.parametrize(
    ("invalid", "message"),
    [
        (corrupt_cell(2, int), "row 590, column 66 is 2"),
        (corrupt_cell(0.5), "row 590, column 66 is 0.5"),
        (corrupt_cell(np.nan), "row 590, column 66 is NaN"),
        (corrupt_cell(None, object), "row 590, column 66 is None"),
        (np.ma.masked_equal(corrupt_cell(2), 2), "row 590, column 66 is NaN"),
        (sparse.csr_array(corrupt_cell(-1)), "row 590, column 66 is -1"),
        (sparse.csr_array(([1, 1], [3, 3], [0, 2]), shape=(1, 70)), "row 0, column 3 is 2"),
        (
            pd.DataFrame(corrupt_cell(np.nan), columns=FRAME.columns).astype("Int64"),
            r"66 \('p66'\)",
        ),
        (FRAME[FRAME.columns[::-1]], "Column 0 is 'p69', but it was 'p0'"),
        (X[:, :69], "69 features, but ART1 is expecting 70"),
        (X[:0], "empty"),
        ([], "empty"),
        (X[0], r"pass \[pattern\]"),
        ([[0, 1], [1]], "Row 1 has 1 values"),
        ([["0", "1"]], "row 0, column 0 is '0'"),
    ],
)
def test_invalid_patterns_raise_input_error_and_preserve_model(invalid, message):
    art = ART1(0.5).fit(FRAME[:50])
    before = pickle.dumps(art)
    for call in (art.partial_fit, art.predict):
        with pytest.raises(InputError, match=message):
            call(invalid)
    assert pickle.dumps(art) == before


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("rho", value) for value in (0, 1.01, np.nan, "0.5")),
        *(("L", value) for value in (1, np.inf)),
        *(("initial_weight", value) for value in (-0.1, 2 / 71)),
        *(("max_categories", value) for value in (0, 2.5)),
        ("max_passes", 0),
        ("complement", "no"),
    ],
)
def test_invalid_parameter_raises_input_error(name, value):
    art = ART1().fit(X[:9]).set_params(**{name: value})
    with pytest.raises(InputError, match=name):
        art.fit(X)
    assert len(art.labels_) == 9


def test_pickle_from_released_commit_predicts_and_learns():
    rows = pd.DataFrame(np.arange(30)[:, None] * np.arange(1, 71) * 7919 % 31 < 12).add_prefix("p")
    expected = ART1(0.8, L=1.5, complement=True).fit(rows)  # the fixture was fitted in this way
    loaded = pickle.loads((Path(__file__).parent / "art1_1637374.pickle").read_bytes())
    assert loaded.get_params() == expected.get_params()
    assert vars(loaded).keys() == vars(expected).keys()
    assert np.array_equal(loaded.predict(rows), expected.labels_)
    assert np.array_equal(loaded.partial_fit(FRAME).labels_, expected.partial_fit(FRAME).labels_)
    assert np.array_equal(loaded.templates_, expected.templates_)


@pytest.mark.parametrize("estimator_class", [ART1, FuzzyART, FuzzyARTMAP])
@pytest.mark.parametrize("row_count", [1, 16, 40])
def test_pickle_refers_only_to_estimator_class_and_numpy(estimator_class, row_count):
    class RestrictedUnpickler(pickle.Unpickler):
        def find_class(self, module, name):
            assert module.startswith("numpy") or name == estimator_class.__name__
            return super().find_class(module, name)

    y = np.arange(len(X)) % 3
    art = estimator_class(0.9).fit(X[:row_count], y[:row_count])
    loaded = RestrictedUnpickler(io.BytesIO(pickle.dumps(art))).load()
    assert np.array_equal(loaded.predict(X), art.predict(X))
    assert np.array_equal(loaded.partial_fit(X, y).templates_, art.partial_fit(X, y).templates_)


def test_complement_cannot_change_between_calls():
    with pytest.raises(InputError, match="complement has changed"):
        ART1().fit(X).set_params(complement=True).partial_fit(X)


def test_input_width_limit():
    with pytest.raises(InputError, match="limit is 1,000,000"):
        ART1().fit(sparse.csr_array((1000, 10**10)))


@pytest.mark.usefixtures("default_interrupt_handler")
def test_interrupt_preserves_model(monkeypatch):
    large_input = np.random.default_rng(0).integers(
        0, 2, (1_000_000, 64), dtype=bool
    )  # minutes of work
    art = ART1(1.0).fit(large_input[:9])
    before, run, started = pickle.dumps(art), search._load_kernel(), threading.Event()
    monkeypatch.setattr(search, "_load_kernel", lambda: lambda *a: started.set() or run(*a))
    with pytest.raises(KeyboardInterrupt):
        threading.Thread(target=lambda: started.wait(30) and _thread.interrupt_main()).start()
        art.partial_fit(large_input)
    assert pickle.dumps(art) == before


def test_peak_memory_is_proportional_to_packed_input():
    large_input = np.broadcast_to(np.arange(784) % 3 == 0, (100_000, 784))
    art = ART1(complement=True).fit(large_input[:1])
    tracemalloc.start()
    art.fit(large_input)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6


@pytest.mark.parametrize("target", ["cpp_standalone"], indirect=True)
def test_estimator_works_on_standalone_device(target):
    search._load_kernel.cache_clear()
    assert ART1(0.4).fit_predict([[1, 1, 0], [0, 0, 1], [1, 0, 0]]).tolist() == [0, 1, 0]


def test_explain_returns_search_events():
    art = ART1(0.9).fit(pd.DataFrame([[0, 1]], columns=["a", "b"]))
    search = art.explain(pd.Series({"a": 1, "b": 1}))
    assert search.events.values.tolist() == [
        [0, 0, 0.5, 0.9, "reset", 1.0],
        [0, 1, 1.0, 0.9, "resonance", 0.0],
    ]
    assert "1 reset, new category 1" in repr(search)
    assert "<table" in search._repr_html_()
    assert "no category" in repr(art.explain([0, 0]))
    with pytest.raises(InputError, match="one pattern"):
        art.explain([[0, 1], [1, 0]])

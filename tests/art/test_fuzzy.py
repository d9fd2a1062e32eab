"""Fuzzy ART and ARTMAP against the published rules in exact rational arithmetic."""

import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_digits, load_iris
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

from brian_conn import FuzzyART, FuzzyARTMAP, InputError
from brian_conn.art.fuzzy import search


@pytest.fixture(params=["compiled", "numpy"])
def kernel(request, monkeypatch):
    if request.param == "numpy":
        monkeypatch.setattr(search, "_load_kernel", lambda: search._label_first_row)


def train_oracle(rows, classes, rho, alpha, beta, epsilon):
    """Return the labels, the templates, and the committed nodes that each row tried."""
    templates, template_classes, labels, searches = [], [], [], []
    for row, row_class in zip(rows, classes, strict=True):
        coded, vigilance, tried = [*row, *(1 - value for value in row)], rho, []
        shared = [list(map(min, coded, template, strict=True)) for template in templates]
        choices = [sum(s) / (alpha + sum(w)) for s, w in zip(shared, templates, strict=True)]
        for node in sorted(range(len(templates)), key=lambda j: -choices[j]):
            tried.append(node)
            if (match := sum(shared[node]) / len(row)) < vigilance:
                continue
            if template_classes[node] == row_class:
                pairs = zip(shared[node], templates[node], strict=True)
                templates[node] = [beta * new + (1 - beta) * old for new, old in pairs]
                break
            vigilance = match + epsilon
        else:
            node = len(templates)
            templates.append(coded)
            template_classes.append(row_class)
        labels.append(node)
        searches.append(tried)
    return labels, np.array(templates, float), searches


@pytest.mark.parametrize("seed", range(24))
def test_labels_templates_and_explanations_equal_oracle(kernel, seed):
    rng = np.random.default_rng(seed)
    scale, width = rng.choice([2, 8, 1024]), rng.choice([1, 2, 4, 35])
    X = rng.integers(0, scale + 1, (30, width)) / scale
    rho, alpha, beta = rng.choice([0, 0.5, 0.75, 1]), rng.choice([2**-10, 1]), rng.choice([1, 0.5])
    epsilon = [None, 2**-30, 0, -(2**-4)][seed % 4]
    if is_clusterer := epsilon is None:
        model, y = FuzzyART(rho, alpha, beta, max_passes=1), np.zeros(len(X), int)
    else:
        model, y = FuzzyARTMAP(rho, alpha, beta, epsilon, max_passes=1), rng.integers(0, 3, len(X))
    parameters = (Fraction(float(value)) for value in (rho, alpha, beta, epsilon or 0))
    labels, templates, searches = train_oracle([list(map(Fraction, r)) for r in X], y, *parameters)
    assert model.fit(X, y).labels_.tolist() == labels
    assert np.array_equal(model.templates_, templates)

    model.fit(X[:1], y[:1])
    for row in range(1, len(X)):
        explanation = model.explain(X[row], True if is_clusterer else y[row])
        assert explanation.candidates == searches[row] + [labels[row]] * explanation.is_new
        assert explanation.label == labels[row]
        assert model.partial_fit(X[[row]], y[[row]]).labels_.tolist() == [labels[row]]


@pytest.mark.parametrize("seed", range(12))
def test_byte_bounds_change_no_result_on_inexact_data(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    spread = [1, 0.02, 0.003][seed % 3]  # the last is within one quantization step
    X = (1 - spread) / 3 + spread * rng.random((200, rng.choice([3, 70]))).round(1 + seed % 2 * 9)
    y = rng.integers(0, 2, len(X))
    parameters = {"rho": 1 - spread * 0.4, "beta": rng.choice([1, 0.3]), "max_passes": 2}

    def compute_results():
        models = FuzzyART(**parameters), FuzzyARTMAP(**parameters, epsilon=(-1) ** seed * 1e-4)
        return [(m.fit(X[:150], y[:150]).labels_, m.templates_, m.predict(X)) for m in models]

    compiled = compute_results()
    monkeypatch.setattr(search, "_load_kernel", lambda: search._label_first_row)
    np.testing.assert_equal(compiled, compute_results())


def test_category_counts_and_accuracy_on_digits_equal_artlib():
    """The expected values are those of artlib 0.1.12. The benchmark compares every label."""
    X, y = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(X))
    X, y = X[order] / 16, y[order]
    counts = [FuzzyART(rho, max_passes=1).fit(X).n_categories_ for rho in (0.5, 0.75, 0.9)]
    assert counts == [191, 599, 985]
    for rho, epsilon, expected in (
        (0, 1e-10, (35, 304)),
        (0, -0.001, (33, 304)),
        (0.75, 1e-10, (332, 355)),
    ):
        model = FuzzyARTMAP(rho, epsilon=epsilon, max_passes=1).fit(X[:1437], y[:1437])
        assert (model.n_categories_, (model.predict(X[1437:]) == y[1437:]).sum()) == expected


def test_match_equal_to_rho_passes_on_decimal_data(kernel):
    for low in range(100):
        for high in range(low + 1, 101, 7):
            X, rho = [[low / 100], [high / 100]], (100 - high + low) / 100
            assert FuzzyART(rho).fit(X).n_categories_ == 1
            assert FuzzyART(rho + 1e-9).fit(X).n_categories_ == 2


def test_only_fuzzy_art_abstains():
    X, queries = [[0.1, 0.1], [0.9, 0.9]], [[0.15, 0.1], [0.6, 0.6]]
    art = FuzzyART(0.9).fit(X)
    assert art.predict(queries).tolist() == [0, -1]
    assert art.explain(queries[1], uncommitted=False).resets == [1, 0]
    artmap = FuzzyARTMAP(0.9).fit(X, ["b", "a"])
    assert artmap.predict(queries).tolist() == ["b", "a"]
    assert artmap.explain(queries[1]).candidates == [1]


@pytest.mark.parametrize(("epsilon", "category_count"), [(1e-10, 4), (-0.001, 2)])
def test_fit_converges_on_contradictory_classes(kernel, epsilon, category_count):
    X, y = [[0.3, 0.6]] * 6, [0, 1] * 3
    assert FuzzyARTMAP(epsilon=epsilon, max_passes=1).fit(X, y).n_categories_ == category_count
    assert FuzzyARTMAP(epsilon=epsilon, max_passes=50).fit(X, y).n_passes_ == 2


def test_slow_learning_converges_to_bounding_box(kernel):
    art = FuzzyART(0, beta=0.5, max_passes=100).fit([[0.5, 0.2], [0, 0.9]])
    assert art.converged_
    np.testing.assert_allclose(art.templates_, [[0, 0.2, 0.5, 0.1]], atol=1e-11)


def test_converged_artmap_classifies_training_set_in_pipeline():
    X, y = load_iris(return_X_y=True, as_frame=True)
    assert make_pipeline(MinMaxScaler(clip=True), FuzzyARTMAP()).fit(X, y).score(X, y) == 1


def test_partial_fit_adds_classes():
    model = FuzzyARTMAP().partial_fit([[0.5]], ["m"], classes=["z", "m"])
    model.partial_fit([[0.0], [1.0]], ["a long name", "z"])
    assert model.classes_.tolist() == ["a long name", "m", "z"]
    assert model.predict([[0.1], [0.5], [0.9]]).tolist() == ["a long name", "m", "z"]


def test_input_types_give_same_labels():
    X = np.random.default_rng(0).integers(0, 5, (900, 300)) / 4  # two chunks
    expected = FuzzyART(0.3, max_passes=1).fit(X).labels_
    negative_zeros = np.where(X == 0, -0.0, X)
    for variant in (sparse.coo_array(X), pd.DataFrame(X), X.astype("f4"), negative_zeros):
        assert np.array_equal(FuzzyART(0.3, max_passes=1).fit(variant).labels_, expected)


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([[0, 0], [0, 1.5]], [0, 1], r"row 1, column 1 is 1\.5.*MinMaxScaler"),
        ([[0, 0], [-1e-300, 1]], [0, 1], "row 1, column 0 is -1e-300.*MinMaxScaler"),
        (pd.DataFrame({"a": [0, 1], "b": [0, None]}, dtype="Float64"), [0, 1], r"'b'\) is NaN"),
        (np.ma.masked_equal([[0, 0], [1, 0]], 1), [0, 1], "row 1, column 0 is NaN"),
        ([[0, 0], [1]], [0, 1], "inhomogeneous"),
        ([[0, 0], [1, 0]], [0], "y has 1 labels, but X has 2 rows"),
        ([[0, 0], [1, 0]], [0.5, 1], "continuous"),
        ([[0, 0], [1, 0]], ["a", None], "one class label"),
    ],
)
def test_invalid_data_raises_input_error_and_preserves_model(X, y, message):
    model = FuzzyARTMAP().fit([[0.5, 0.5]], [7])
    before = pickle.dumps(model)
    for method in (model.fit, model.partial_fit):
        with pytest.raises(InputError, match=message):
            method(X, y)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    ("name", "value"),
    [("rho", -0.1), ("rho", 1.1), ("alpha", 0), ("beta", 0), ("beta", 2), ("epsilon", 1e-15)],
)
def test_invalid_parameter_raises_input_error(name, value):
    with pytest.raises(InputError, match=name):
        FuzzyARTMAP(**{name: value}).fit([[0.5]], [0])


@pytest.mark.parametrize("labels", [[2, 0, 2, 0], [-1, 5, -1, 5], [10**12, 3, 10**12, 3]])
@pytest.mark.parametrize("dtype", [np.int64, object, str])
def test_artmap_returns_labels_with_gaps_in_their_own_dtype(labels, dtype):
    X, y = np.array([[0.1], [0.9], [0.2], [0.8]]), np.array(labels).astype(dtype)
    y = y.astype(str).astype(object) if dtype is object else y
    model = FuzzyARTMAP().fit(X, y)
    assert model.classes_.tolist() == sorted(set(y.tolist()))
    assert model.predict(X).tolist() == y.tolist()
    assert model.predict(X).dtype == y.dtype

"""The estimator's search, compiled and in NumPy, against independent results."""

import hashlib
import itertools
from fractions import Fraction
from functools import cache

import numpy as np
import pytest
from sklearn.datasets import load_digits

from brian_conn import ART1, BrianConnWarning
from brian_conn.art import search
from brian_conn.art.rules import make_rules
from brian_conn.art.template_store import LANE_COUNT
from brian_conn.errors import CompilerError
from tests.art.oracle import (
    BOUNDARY_CASES,
    WORKED_CASES,
    Outcome,
    generate_case,
    run_reference_art1,
)

# The oracle cases include parameters F2 layers. test_capacity.py tests the warning.
pytestmark = pytest.mark.filterwarnings("ignore:.*patterns found no category")

# Digests of the labels from artlib 0.1.12's C++ BinaryFuzzyART on the complement-coded digits.
ARTLIB_DIGESTS = {0.5: "f9f1f9e209dd7107", 0.7: "03398af0e9b805b8", 0.9: "1ae61cfdfdd5907f"}


@pytest.fixture(params=["compiled", "no compiler"])
def engine(request, monkeypatch):
    def raise_compiler_error(*_):
        raise CompilerError("no compiler")

    if request.param == "no compiler":
        monkeypatch.setattr(search, "compile_extension", raise_compiler_error)
        search._load_kernel.cache_clear()
        with pytest.warns(BrianConnWarning, match="runs in NumPy"):
            ART1().fit([[1]])
    yield
    search._load_kernel.cache_clear()


def fit_row_by_row(case):
    art, outcome = ART1(**case.parameters).fit(case.X[:1] * 0), Outcome()
    for row in case.X:
        explained = art.explain(row)
        outcome.resets.append(explained.resets)
        outcome.labels.append(art.partial_fit([row]).labels_[0])
        assert explained.label == outcome.labels[-1]
    outcome.templates = art.templates_.tolist()
    return outcome


def test_reference_reproduces_worked_cases():
    for case in WORKED_CASES:
        assert run_reference_art1(case.X, **case.parameters) == case.expected
    assert [case.expected.labels for case in BOUNDARY_CASES] == [[0, 0], [0, 1]]


def test_search_matches_reference(engine):
    for case in [*WORKED_CASES, *BOUNDARY_CASES, *map(generate_case, range(80))]:
        assert fit_row_by_row(case) == case.expected
        art = ART1(**case.parameters, max_passes=1).fit(case.X)
        assert art.labels_.tolist() == case.expected.labels
        assert art.templates_.tolist() == case.expected.templates


def test_predict_selects_highest_drive_that_passes(engine):
    for case in map(generate_case, range(30)):
        art = ART1(**case.parameters, max_passes=1).fit(case.X[:20])
        templates = art.templates_
        parameters = {**case.parameters, "max_categories": len(templates)}
        learned = case.X[:20]
        expected = [
            run_reference_art1(np.vstack([learned, row]), **parameters).labels[-1]
            for row in case.X[30:]
        ]
        assert art.predict(case.X[30:]).tolist() == expected
        assert [art.explain(row, uncommitted=False).label for row in case.X[30:]] == expected
        assert np.array_equal(art.templates_, templates)


def test_vigilance_is_exact_to_the_last_bit(engine):
    for size, overlap in itertools.combinations(range(60, 0, -1), 2):
        X = np.arange(size) < np.array([[overlap], [size]])
        assert ART1(overlap / size).partial_fit(X).labels_[1] == 0
        assert ART1(np.nextafter(overlap / size, 1)).partial_fit(X).labels_[1] == 1


def test_float32_vigilance_uses_its_decimal_value():
    assert ART1(np.float32(0.55)).partial_fit(BOUNDARY_CASES[0].X).labels_[1] == 0


@pytest.mark.parametrize(
    "L", ["1.0000000000000002", "1.1", "1.0999999", "2.718281828", "37.3", "1e300"]
)
def test_integer_costs_preserve_exact_drive_order(L):
    rules = make_rules(0.5, float(L), 0, input_count=14)
    nodes = [(overlap, size) for size in range(1, 15) for overlap in range(1, size + 1)]
    exact = [overlap / (Fraction(L) - 1 + size) for overlap, size in nodes]
    actual = [Fraction(c, rules.cost_base + rules.cost_per_bit * size) for c, size in nodes]
    assert np.array_equal(*(np.unique(x, return_inverse=True)[1] for x in (exact, actual)))
    assert 14 * (rules.cost_base + rules.cost_per_bit * 14) <= 4 * 14**3


def test_argsort_drives_separates_ratios_that_round_to_the_same_float():
    overlaps = np.array([999_999, 1_000_000, 999_999, 1])
    costs = overlaps * 3_000_000 + np.array([1, 1, 1, 0])
    ratios = overlaps / costs
    assert ratios[0] == ratios[1] < ratios[3]
    assert search.argsort_drives(overlaps, costs).tolist() == [3, 1, 0, 2]


@pytest.mark.parametrize("flags", [[], ["-U__AVX512VPOPCNTDQ__"], ["-U__AVX2__"]])
def test_popcount_variants_match_reference(flags, monkeypatch):
    build = search.compile_extension
    monkeypatch.setattr(search, "compile_extension", lambda *a: build(*a[:2], [*a[2], *flags]))
    monkeypatch.setattr(search, "_load_kernel", cache(search._load_kernel.__wrapped__))
    generator = np.random.default_rng(0)
    X = generator.random((120, 200)) < generator.choice([0.02, 0.3, 0.8, 1], (120, 1))
    case = {"rho": 0.55, "L": 2.0, "initial_weight": 0.0, "max_categories": len(X)}
    art = ART1(**case, max_passes=1).fit(X)
    assert art.n_categories_ > 2 * LANE_COUNT
    assert art.labels_.tolist() == run_reference_art1(X, **case).labels


@pytest.mark.parametrize("rho", ARTLIB_DIGESTS)
def test_digit_labels_match_artlib(engine, rho):
    art = ART1(rho, L=1 + 1e-9, max_passes=1, complement=True).fit(load_digits().data > 7)
    digest = hashlib.sha256(art.labels_.astype("<i8").tobytes()).hexdigest()
    assert digest[:16] == ARTLIB_DIGESTS[rho]

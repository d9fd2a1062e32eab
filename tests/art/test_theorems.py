"""Carpenter and Grossberg's theorems on fast learning, as properties of random patterns."""

from fractions import Fraction

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from brian_conn import ART1

pattern_lists = arrays(bool, st.tuples(st.integers(1, 16), st.integers(1, 9)), fill=st.nothing())
rhos = st.integers(1, 20).map(lambda twentieths: twentieths / 20)
Ls = st.sampled_from([1.001, 1.5, 2.0, 9.0])
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)


@seeded
@given(pattern_lists, rhos, Ls)
def test_templates_only_shrink_and_stay_distinct(X, rho, L):
    art = ART1(rho, L).partial_fit(X[:1])
    for row in np.vstack([X, X]):
        before = art.templates_
        after = art.partial_fit([row]).templates_
        assert (after[: len(before)] <= before).all()
        assert len(np.unique(after, axis=0)) == len(after)


@seeded
@given(pattern_lists, rhos, Ls)
def test_search_order_has_decreasing_drive(X, rho, L):
    art = ART1(rho, L).partial_fit(X[::2])
    for row in X:
        search = art.explain(row)
        tried = art.templates_[[node for node in search.candidates if node < art.n_categories_]]
        drives = [Fraction(L) * int(w @ row) / (Fraction(L) - 1 + int(w.sum())) for w in tried]
        assert drives == sorted(drives, reverse=True)
        assert np.allclose(search.drives[: len(drives)], np.array(drives, float))


@seeded
@given(pattern_lists, rhos, Ls, st.floats(0, 0.99))
def test_template_accesses_its_category_directly(X, rho, L, fraction):
    art = ART1(rho, L, fraction * L / (L - 1 + X.shape[1])).partial_fit(X)
    for category, template in enumerate(art.templates_):
        assert art.explain(template).candidates == [category]


@seeded
@given(pattern_lists, rhos, Ls)
def test_stable_patterns_access_subset_templates_directly(X, rho, L):
    art = ART1(rho, L).fit(X)
    assert art.converged_
    for row, label in zip(X, art.labels_, strict=True):
        assert art.explain(row).candidates == ([label] if row.any() else [])
        assert not row.any() or (art.templates_[label] <= row).all()


@seeded
@given(pattern_lists, rhos)
def test_category_and_pass_counts_are_bounded_for_small_L(X, rho):
    art = ART1(rho, L=1.001).fit(X)
    assert art.n_categories_ <= len(np.unique(X, axis=0))
    assert art.n_passes_ - 1 <= len(set(X.sum(axis=1)) - {0})

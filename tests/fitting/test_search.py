import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

from brian_conn.fitting.global_search import search_globally
from brian_conn.fitting.least_squares import LeastSquares, Targets
from brian_conn.fitting.levenberg_marquardt import minimize_batch

TIMES = np.linspace(0, 10, 60)


class Formula:
    """A closed form in place of a model. It records each batch of points."""

    def __init__(self, formula, *bounds):
        self.formula, self.batches = formula, []
        self.low, self.high = np.array(bounds, dtype=float).T

    def __call__(self, points):
        assert ((self.low <= points) & (points <= self.high)).all()
        self.batches.append(points)
        return self.formula(*points.T[..., None])

    def make_problem(self, first_order=False):
        return LeastSquares(
            self, self.low, self.high, np.ones_like(self.low), False, 1e-5, first_order
        )

    def fit(self, data, seed=0):
        targets = Targets(data, np.ones(len(data)))
        start, converged = search_globally(self.make_problem(first_order=True), targets, seed)
        assert converged
        return minimize_batch(self.make_problem(), start[None], targets.select(None), 0.003).points[
            0
        ]


def compute_rise(height, rate):
    return height * (1 - np.exp(-rate * TIMES))


def add_noise(curve, seed=0):
    return curve + np.random.default_rng(seed).normal(0, 0.05, len(curve))


@pytest.mark.parametrize("heights", [(0.1, 10), (0, 10), (-10, 10)])
def test_unimodal_search_matches_scipy_in_few_batches(heights):
    data, formula = add_noise(compute_rise(2, 0.4)), Formula(compute_rise, heights, (0.01, 5))
    expected = optimize.least_squares(lambda point: compute_rise(*point) - data, [2, 0.4]).x
    assert formula.fit(data) == pytest.approx(expected, rel=1e-4)
    assert len(formula.batches) <= 22


def test_multimodal_search_finds_global_minimum():
    def compute_waves(first, second):
        return np.sin(first * TIMES) + 0.6 * np.sin(second * TIMES)

    data, formula = add_noise(compute_waves(3.3, 1.9)), Formula(compute_waves, (0.5, 4), (0.5, 4))
    found = [np.allclose(formula.fit(data, seed), (3.3, 1.9), atol=0.05) for seed in range(40)]
    assert sum(found) >= 37  # the local searches alone succeed in 2 of 3 cases


def test_equal_costs_in_different_basins_do_not_stop_search():
    def compute_flower(angle):
        return np.hstack([np.cos(angle), np.sin(angle)]) * (1 + 0.2 * np.cos(8 * angle))

    formula = Formula(compute_flower, (-3, 3))
    formula.fit(np.zeros(2))
    later_samples = [batch for batch in formula.batches if len(batch) > len(formula.batches[0])]
    assert len(later_samples) >= 2


def test_search_finds_minimum_of_stepped_cost():
    def compute_steps(height, rate):
        return compute_rise(np.round(height, 1), np.round(rate, 1))

    data, formula = add_noise(compute_rise(2, 0.4)), Formula(compute_steps, (0.5, 4), (0.1, 3))
    for seed in range(5):
        assert_allclose(formula.fit(data, seed).round(1), [2, 0.4])


def test_search_finds_deeper_basin_in_corner():
    def compute_wells(*point):
        wide = sum((value - 0.3) ** 2 for value in point) + 0.5
        corner = 6 * sum((1 - value) ** 2 for value in point[:2]) + 0.4
        return np.minimum(wide, corner) + 0 * TIMES

    formula = Formula(compute_wells, *[(-1, 1)] * 3, (0.4, 1))
    found = [formula.fit(np.zeros(len(TIMES)), seed)[0] > 0.9 for seed in range(20)]
    assert sum(found) >= 19


def test_search_finds_narrow_basin_near_zero_bound():
    def compute_dips(rate):
        return 1 - np.exp(-(((rate - 0.004) / 0.002) ** 2)) + 0.3 * (rate - 0.5) ** 2 + 0 * TIMES

    for seed in range(20):
        assert Formula(compute_dips, (0, 1)).fit(np.zeros(len(TIMES)), seed)[0] < 0.01


@pytest.mark.parametrize("point", [(1, 0.5), (3, 0), (2, 1), (1 + 1e-9, 1 - 1e-9)])
@pytest.mark.parametrize(("first_order", "error"), [(False, 1e-5), (True, 2e-2)])
def test_jacobian_is_accurate_on_bounds(point, first_order, error):
    height, rate = point
    stencils = (
        Formula(compute_rise, (1, 3), (0, 1))
        .make_problem(first_order)
        .evaluate_stencils(np.array([point], dtype=float))
    )
    expected = np.array([compute_rise(1, rate), height * TIMES * np.exp(-rate * TIMES)])
    assert_allclose(
        stencils.differentiate(stencils.predicted)[0], expected, atol=error * expected.max()
    )


def test_minimize_batch_solves_each_problem_independently():
    true_points = np.array([(2, 0.4), (0.5, 1.5), (2, 9), (1, 0.02)])
    data = np.array(
        [add_noise(compute_rise(*point), seed) for seed, point in enumerate(true_points)]
    )
    formula = Formula(compute_rise, (0.1, 10), (0.01, 3))
    found = minimize_batch(
        formula.make_problem(), np.ones((4, 2)), Targets(data, np.ones_like(data)), 0.003
    )
    for cost, row in zip(found.costs, data, strict=True):
        best = optimize.least_squares(
            lambda point, row=row: compute_rise(*point) - row,
            [1, 1],
            bounds=(formula.low, formula.high),
        )
        assert cost == pytest.approx(2 * best.cost, rel=1e-5)
    assert found.points[2, 1] == 3
    assert_allclose(found.stencils.predicted[:, 0], formula(found.points))


def test_search_finds_responses_that_span_orders_of_magnitude():
    def compute_growth(first, second):
        return np.exp((first + second - 30) * TIMES * 3) * (1 + np.sin(TIMES) * first / 20)

    data, formula = compute_growth(18, 17), Formula(compute_growth, (1, 20), (1, 20))
    for seed in range(5):
        assert formula.fit(data, seed).sum() == pytest.approx(35, abs=0.01)

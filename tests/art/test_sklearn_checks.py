"""scikit-learn's estimator checks on the fuzzy estimators."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.utils import check_array
from sklearn.utils.estimator_checks import check_estimator

from brian_conn import FuzzyART, FuzzyARTMAP

# Each of these fails for one reason: it fits data outside [0, 1].
COMMON_RANGE_FAILURES = {
    "check_dict_unchanged",
    "check_dont_overwrite_parameters",
    "check_estimators_dtypes",
    "check_estimators_fit_returns_self",
    "check_estimators_overwrite_params",
    "check_estimators_partial_fit_n_features",
    "check_estimators_pickle",
    "check_f_contiguous_array_estimator",
    "check_fit2d_1feature",
    "check_fit2d_1sample",
    "check_fit2d_predict1d",
    "check_fit_check_is_fitted",
    "check_fit_idempotent",
    "check_methods_sample_order_invariance",
    "check_methods_subset_invariance",
    "check_n_features_in",
    "check_n_features_in_after_fitting",
    "check_pipeline_consistency",
    "check_readonly_memmap_input",
}
RANGE_FAILURES = {
    FuzzyART: {"check_clustering"},
    FuzzyARTMAP: {
        "check_classifier_data_not_an_array",
        "check_classifiers_classes",
        "check_classifiers_regression_target",
        "check_classifiers_train",
        "check_requires_y_none",
    },
}


class LogisticInputMixin:
    """Maps finite dense input into [0, 1], so that a check reaches the behaviour it is about."""

    def _convert_patterns(self, X):
        matrix = check_array(X, accept_sparse="csr")
        return super()._convert_patterns(expit(matrix) if isinstance(matrix, np.ndarray) else X)

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = False
        return tags


class LogisticFuzzyART(LogisticInputMixin, FuzzyART):
    pass


class LogisticFuzzyARTMAP(LogisticInputMixin, FuzzyARTMAP):
    pass


def collect_failures(estimator):
    results = check_estimator(estimator, on_fail=None, on_skip=None)
    assert len(results) > 40
    return [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"]


@pytest.mark.parametrize("estimator_class", RANGE_FAILURES)
def test_checks_fail_only_on_data_out_of_range(estimator_class):
    failures = collect_failures(estimator_class())
    expected = COMMON_RANGE_FAILURES | RANGE_FAILURES[estimator_class]
    assert {name for name, _ in failures} == expected
    assert all("must be in [0, 1]" in f"{error} {error.__cause__}" for _, error in failures)


@pytest.mark.parametrize("estimator_class", [LogisticFuzzyART, LogisticFuzzyARTMAP])
def test_all_checks_pass_on_data_in_range(estimator_class):
    assert collect_failures(estimator_class()) == []

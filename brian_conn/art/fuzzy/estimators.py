"""Fuzzy ART as a scikit-learn clusterer, and simplified Fuzzy ARTMAP as a classifier."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils import assert_all_finite, column_or_1d
from sklearn.utils.multiclass import check_classification_targets, unique_labels

from ...errors import InputError
from ...validation import validate_bool
from ..base_estimator import ARTClusterer, ARTEstimator, ProgressCallback, validate_limit
from ..explanation import Search
from ..search import Integers
from .box_store import BoxStore
from .patterns import Floats, FuzzyPatterns
from .rules import FuzzyRules, make_fuzzy_rules
from .search import explain_search, present_patterns

#: These dtypes always hold valid class labels.
_LABEL_KINDS = "biuU"


class FuzzyEstimator(ARTEstimator):
    """The search over boxes. Fuzzy ART is ARTMAP with a single class."""

    rho: float
    alpha: float
    beta: float
    _store: BoxStore

    @property
    def templates_(self) -> Floats:
        """A row for each category: its box's lower corner, and then 1 minus its upper corner."""
        self._check_fitted()
        return self._store.get_templates(slice(None))

    def _make_rules(self, feature_count: int, learn: bool) -> FuzzyRules:
        return make_fuzzy_rules(self.rho, self.alpha, self.beta, 0.0, feature_count)

    def _convert_patterns(self, X: Any) -> FuzzyPatterns:
        return FuzzyPatterns(X)

    def _present_patterns(
        self, store: Any, patterns: Any, learn: bool, report_progress: ProgressCallback = None
    ) -> Integers:
        rules = self._make_rules(patterns.width, learn)
        return present_patterns(store, rules, patterns, learn, report_progress)

    def _restore_store(self, **arrays: Any) -> BoxStore:
        return BoxStore.from_arrays(**arrays)


class FuzzyART(ARTClusterer, FuzzyEstimator):
    """Cluster patterns in [0, 1] by adaptive resonance. Each is complement coded internally.

    Parameters
    ----------
    rho : float
        The vigilance, from 0 to 1. The sides of a category's box sum to at most ``M*(1 - rho)``
        for M features, so higher values give more and smaller categories.
    alpha : float
        Above 0. Categories are tried in order of ``|min(I, w)| / (alpha + |w|)``.
    beta : float
        The learning rate, above 0 and at most 1. A new category always equals its first pattern.
    max_passes : int, optional
        The maximum number of passes in `fit`, which by default runs until convergence.

    Attributes
    ----------
    labels_
        Each row's category in the last pass, or in the last `partial_fit`.
    n_passes_, converged_
        The number of passes in the last call, and whether the last pass changed no template.

    Examples
    --------
    >>> FuzzyART(rho=0.8).fit([[0.1, 0.2], [0.9, 0.8], [0.2, 0.1]]).labels_
    array([0, 1, 0])
    """

    def __init__(
        self,
        rho: float = 0.7,
        alpha: float = 0.001,
        beta: float = 1.0,
        max_passes: int | None = None,
    ) -> None:
        self.rho = rho
        self.alpha = alpha
        self.beta = beta
        self.max_passes = max_passes

    def explain(self, pattern: Any, uncommitted: bool = True) -> Search:
        """Record the search for one pattern, without learning.

        Parameters
        ----------
        pattern : array_like
            One pattern in [0, 1].
        uncommitted : bool
            True gives the search of `partial_fit`, and False that of `predict`.

        Returns
        -------
        Search
            The candidates in search order, with their drives and matches.
        """
        patterns = self._validate_single_pattern(pattern)
        learn = validate_bool(uncommitted, "uncommitted")
        return explain_search(self._store, self._make_rules(patterns.width, learn), patterns, learn)

    def _fit_new_store(self, X: Any, max_passes: int) -> Self:
        patterns = self._convert_patterns(X)
        self._fit_store(BoxStore(patterns.width), patterns, max_passes)
        return self


class FuzzyARTMAP(ClassifierMixin, FuzzyEstimator):  # type: ignore[misc]
    """Classify patterns in [0, 1] with Fuzzy ART categories, each of which belongs to one class.

    Parameters
    ----------
    rho : float
        The baseline vigilance in training, from 0 to 1. Higher values give more categories.
    alpha : float
        Above 0. Categories are tried in order of ``|min(I, w)| / (alpha + |w|)``.
    beta : float
        The learning rate, above 0 and at most 1. A new category always equals its first pattern.
    epsilon : float
        Match tracking: a category of the wrong class sets the vigilance to its match plus
        `epsilon`. A positive value is MT+, and a negative one MT-.
    max_passes : int, optional
        The maximum number of passes in `fit`, which by default runs until convergence.

    Attributes
    ----------
    classes_
        The class labels, sorted.
    labels_
        Each row's category, not its class, in the last pass or in the last `partial_fit`.
    n_passes_, converged_
        The number of passes in the last call, and whether the last pass changed no template.

    Examples
    --------
    >>> model = FuzzyARTMAP().fit([[0.1, 0.2], [0.9, 0.8]], ["low", "high"])
    >>> model.predict([[0.3, 0.3]]).tolist()
    ['low']
    """

    def __init__(
        self,
        rho: float = 0.0,
        alpha: float = 0.001,
        beta: float = 1.0,
        epsilon: float = 1e-10,
        max_passes: int | None = None,
    ) -> None:
        self.rho = rho
        self.alpha = alpha
        self.beta = beta
        self.epsilon = epsilon
        self.max_passes = max_passes

    def fit(self, X: Any, y: Any) -> Self:
        """Reset the model, and present the rows in order until a pass changes no template.

        Parameters
        ----------
        X : array_like, DataFrame or sparse matrix
            Patterns in [0, 1], one in each row.
        y : array_like
            The class of each row.

        Returns
        -------
        FuzzyARTMAP
            This estimator.
        """
        return self._fit_new_store(X, y, None, validate_limit(self.max_passes, "max_passes"))

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Present each row once, starting from the current templates. `y` may have new classes.

        A call that fails or is interrupted leaves the model unchanged.

        Parameters
        ----------
        X : array_like, DataFrame or sparse matrix
            Patterns in [0, 1], one in each row.
        y : array_like
            The class of each row.
        classes : array_like, optional
            Classes to include in `classes_`, even if no row has them.

        Returns
        -------
        FuzzyARTMAP
            This estimator.
        """
        if not self.__sklearn_is_fitted__():
            return self._fit_new_store(X, y, classes, max_passes=1)
        patterns = self._validate_patterns(X)
        classes_by_id = _assign_class_ids(patterns, y, classes, self._classes_by_id)
        self._update_store(patterns)
        self._set_classes(classes_by_id)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the class of the category with the highest drive, regardless of vigilance.

        Parameters
        ----------
        X : array_like, DataFrame or sparse matrix
            Patterns in [0, 1], one in each row.

        Returns
        -------
        numpy.ndarray
            Each row's class.
        """
        patterns = self._validate_patterns(X)
        categories = self._present_patterns(self._store, patterns, learn=False)
        return np.asarray(self.category_classes_[categories])

    def explain(self, pattern: Any, y: Any = None) -> Search:
        """Record the search for one pattern, without learning.

        Parameters
        ----------
        pattern : array_like
            One pattern in [0, 1].
        y : optional
            The pattern's class, for the search of `partial_fit`. None gives that of `predict`.

        Returns
        -------
        Search
            The candidates in search order, with their drives, matches and vigilances.
        """
        patterns = self._validate_single_pattern(pattern)
        if learn := y is not None:
            _assign_class_ids(patterns, np.ravel(y), None, self._classes_by_id)
        return explain_search(self._store, self._make_rules(patterns.width, learn), patterns, learn)

    @property
    def category_classes_(self) -> NDArray[Any]:
        """The class of each category."""
        self._check_fitted()
        return self._classes_by_id[self._store.class_ids[: self._store.count]]

    def _fit_new_store(self, X: Any, y: Any, classes: Any, max_passes: int) -> Self:
        patterns = self._convert_patterns(X)
        classes_by_id = _assign_class_ids(patterns, y, classes, None)
        self._fit_store(BoxStore(patterns.width), patterns, max_passes)
        self._set_classes(classes_by_id)
        return self

    def _set_classes(self, classes_by_id: NDArray[Any]) -> None:
        self._classes_by_id, self.classes_ = classes_by_id, np.sort(classes_by_id)

    def _make_rules(self, feature_count: int, learn: bool) -> FuzzyRules:
        rules = make_fuzzy_rules(self.rho, self.alpha, self.beta, self.epsilon, feature_count)
        return rules if learn else replace(rules, rho=0.0)


def _assign_class_ids(
    patterns: FuzzyPatterns, y: Any, classes: Any, known_classes: NDArray[Any] | None
) -> NDArray[Any]:
    """Set `patterns.class_ids`, and return the classes by ID. `known_classes` keep their IDs."""
    try:
        y_classes, indices = _encode_labels(y)
        others = [labels for labels in (classes, known_classes) if labels is not None]
        classes_by_id: NDArray[Any] = unique_labels(y_classes, *others) if others else y_classes
    except (ValueError, TypeError) as error:
        raise InputError(f"y must have one class label for each row: {error}") from None
    if len(indices) != patterns.row_count:
        raise InputError(f"y has {len(indices)} labels, but X has {patterns.row_count} rows.")
    if known_classes is not None:
        classes_by_id = np.concatenate([known_classes, np.setdiff1d(classes_by_id, known_classes)])
    if others:
        order = np.argsort(classes_by_id)
        indices = order[np.searchsorted(classes_by_id, y_classes, sorter=order)][indices]
    patterns.class_ids = np.ascontiguousarray(indices, np.int64)
    return classes_by_id


def _encode_labels(y: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the sorted classes of `y`, and each label's index in them."""
    if type(y) is not np.ndarray or y.ndim != 1 or y.dtype.kind not in _LABEL_KINDS:
        y = column_or_1d(y, warn=True)
    if y.dtype.kind not in _LABEL_KINDS:
        assert_all_finite(y, input_name="y")
        check_classification_targets(y)
    if y.dtype.kind == "i" and len(y) and y.min() >= 0 and y.max() < len(y):  # needs no sort
        is_used = np.bincount(y) > 0
        indices = is_used.cumsum() - 1
        return np.flatnonzero(is_used).astype(y.dtype), indices[y]
    return np.unique(y, return_inverse=True)

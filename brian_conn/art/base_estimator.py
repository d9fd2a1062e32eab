"""The training loop, input checks and pickle format that the ART estimators share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.exceptions import NotFittedError

from ..errors import InputError
from ..progress import open_progress_bar
from ..validation import validate_integer
from .search import Integers

ProgressCallback = Callable[[float], None] | None

_UNLIMITED = 2**62
_MIN_ROWS_FOR_PROGRESS_BAR = 20_000


class ARTEstimator(BaseEstimator, ABC):  # type: ignore[misc]
    """A subclass supplies the search, the types of its patterns and its store, and their rules.

    Patterns have `row_count`, `width` and `column_names`. A store has `count`, `update_count`,
    `copy` and `to_arrays`.
    """

    _store: Any

    @abstractmethod
    def _convert_patterns(self, X: Any) -> Any:
        """Validate the values of `X` for a fitted model."""

    @abstractmethod
    def _present_patterns(
        self, store: Any, patterns: Any, learn: bool, report_progress: ProgressCallback = None
    ) -> Integers:
        """Present each pattern once, and return its category."""

    @abstractmethod
    def _restore_store(self, **arrays: Any) -> Any:
        """Invert the store's `to_arrays`."""

    @property
    def n_categories_(self) -> int:
        """The number of committed nodes."""
        self._check_fitted()
        return int(self._store.count)

    def __sklearn_is_fitted__(self) -> bool:
        return "_store" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """Store plain arrays, so that a pickle does not depend on the store's class or layout."""
        state = dict(super().__getstate__())
        if "_store" in state:
            state["_store"] = self._store.to_arrays()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_store" in state:
            self._store = self._restore_store(**state["_store"])

    def _fit_store(self, store: Any, patterns: Any, max_passes: int) -> None:
        """Replace the model with the empty `store`, trained on `patterns`."""
        self._learn_patterns(store, patterns, max_passes)
        self.n_features_in_: int = patterns.width
        self.__dict__.pop("feature_names_in_", None)
        if patterns.column_names is not None:
            self.feature_names_in_ = np.array(patterns.column_names, dtype=object)

    def _update_store(self, patterns: Any) -> None:
        # Learning one row is atomic, and copying the store would take longer than the search.
        store = self._store if patterns.row_count == 1 else self._store.copy()
        self._learn_patterns(store, patterns, max_passes=1)

    def _learn_patterns(self, store: Any, patterns: Any, max_passes: int) -> None:
        pass_count, converged = 0, False
        while pass_count < max_passes and not converged:
            pass_count, update_count = pass_count + 1, store.update_count
            if patterns.row_count < _MIN_ROWS_FOR_PROGRESS_BAR:
                labels = self._present_patterns(store, patterns, True)
            else:
                with open_progress_bar(f"{type(self).__name__}, pass {pass_count}") as report:
                    labels = self._present_patterns(store, patterns, True, report)
            converged = store.update_count == update_count
        self._store = store
        self.labels_, self.n_passes_, self.converged_ = labels, pass_count, converged

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            name = type(self).__name__
            raise NotFittedError(f"This {name} is not fitted. Call fit or partial_fit.")

    def _validate_patterns(self, X: Any) -> Any:
        self._check_fitted()
        patterns = self._convert_patterns(X)
        if patterns.width != self.n_features_in_:
            raise InputError(
                f"X has {patterns.width} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        if patterns.column_names is not None and hasattr(self, "feature_names_in_"):
            for index, expected in enumerate(self.feature_names_in_):
                if (name := patterns.column_names[index]) != expected:
                    raise InputError(f"Column {index} is {name!r}, but it was {expected!r} in fit.")
        return patterns

    def _validate_single_pattern(self, pattern: Any) -> Any:
        patterns = self._validate_patterns(_convert_to_table(pattern))
        if patterns.row_count != 1:
            raise InputError(f"explain takes one pattern, but got {patterns.row_count}.")
        return patterns


class ARTClusterer(ClusterMixin, ARTEstimator):  # type: ignore[misc]
    """An estimator that learns without labels, and whose categories are its output."""

    max_passes: int | None

    def fit(self, X: Any, y: Any = None) -> Self:
        """Reset the model, and present the rows in order until a pass changes no template.

        Parameters
        ----------
        X : array_like, DataFrame or sparse matrix
            A pattern in each row: binary for `ART1`, and in [0, 1] for `FuzzyART`.
        y : None
            Ignored.

        Returns
        -------
        ART1 or FuzzyART
            This estimator.
        """
        return self._fit_new_store(X, validate_limit(self.max_passes, "max_passes"))

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Present each row once, starting from the current templates.

        A call that fails or is interrupted leaves the model unchanged.

        Parameters
        ----------
        X : array_like, DataFrame or sparse matrix
            A pattern in each row: binary for `ART1`, and in [0, 1] for `FuzzyART`.
        y : None
            Ignored.

        Returns
        -------
        ART1 or FuzzyART
            This estimator.
        """
        if not self.__sklearn_is_fitted__():
            return self._fit_new_store(X, max_passes=1)
        self._update_store(self._validate_patterns(X))
        return self

    def predict(self, X: Any) -> Integers:
        """Classify patterns among the committed nodes, without learning.

        Parameters
        ----------
        X : array_like, DataFrame or sparse matrix
            A pattern in each row: binary for `ART1`, and in [0, 1] for `FuzzyART`.

        Returns
        -------
        numpy.ndarray
            Each row's category, or -1 if none passes the vigilance test.
        """
        patterns = self._validate_patterns(X)
        return self._present_patterns(self._store, patterns, learn=False)

    @abstractmethod
    def _fit_new_store(self, X: Any, max_passes: int) -> Self:
        """Validate `X`, and pass it to `_fit_store` with an empty store."""


def validate_limit(value: Any, name: str) -> int:
    """Validate a positive integer, where None means unlimited."""
    return _UNLIMITED if value is None else min(validate_integer(value, name, 1), _UNLIMITED)


def _convert_to_table(pattern: Any) -> Any:
    """Convert a 1D pattern to a table of one row."""
    if np.ndim(pattern) != 1:
        return pattern
    if hasattr(pattern, "to_frame"):  # a Series keeps its names
        return pattern.to_frame().T
    return pattern.reshape(1, -1) if hasattr(pattern, "reshape") else [pattern]

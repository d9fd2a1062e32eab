"""ART1 as a scikit-learn clusterer."""

from typing import Any, Self

from ..errors import InputError
from ..validation import validate_bool
from .base_estimator import ARTClusterer, ProgressCallback, validate_limit
from .circuit.circuit import ART1Circuit
from .explanation import Search, explain_search
from .patterns import Bits, Patterns, count_words, unpack_bits
from .rules import Rules, make_rules
from .search import Integers, present_patterns, warn_of_rejected_patterns
from .template_store import TemplateStore, deinterleave_blocks

_EXTRA_NODE_COUNT = 15


class ART1(ARTClusterer):
    """Cluster binary patterns by adaptive resonance, with fast learning.

    Patterns are the rows of an array, a DataFrame or a sparse matrix, and hold only 0 and 1.

    Parameters
    ----------
    rho : float
        The vigilance, above 0 and at most 1: the fraction of a pattern's ones that a template
        must share. Higher values give more and finer categories.
    L : float
        Above 1. Nodes are tried in order of ``L*|I AND w| / (L - 1 + |w|)``, so larger values
        favour larger templates.
    initial_weight : float
        The bottom-up weight of an uncommitted node, below ``L / (L - 1 + M)`` for M inputs. At 0
        it is tried last.
    max_categories : int, optional
        The number of F2 nodes, unlimited by default.
    max_passes : int, optional
        The maximum number of passes in `fit`, which by default runs until convergence.
    complement : bool
        Append ``1 - X`` to each pattern, so that shared zeros count as well as shared ones.

    Attributes
    ----------
    labels_
        Each row's category in the last pass, or in the last `partial_fit`. It is -1 for an
        all-zero row, and, with a warning, where every node is committed and rejects the row.
    n_passes_, converged_
        The number of passes in the last call, and whether the last pass changed no template.

    Examples
    --------
    >>> ART1(rho=0.4).fit([[1, 1, 0, 0], [0, 0, 0, 1], [1, 0, 0, 0], [0, 0, 1, 1]]).labels_
    array([0, 1, 0, 1])
    """

    _store: TemplateStore

    def __init__(
        self,
        rho: float = 0.7,
        L: float = 2.0,
        initial_weight: float = 0.0,
        max_categories: int | None = None,
        max_passes: int | None = None,
        complement: bool = False,
    ) -> None:
        self.rho = rho
        self.L = L
        self.initial_weight = initial_weight
        self.max_categories = max_categories
        self.max_passes = max_passes
        self.complement = complement

    def explain(self, pattern: Any, uncommitted: bool = True) -> Search:
        """Record the search for one pattern, without learning.

        Parameters
        ----------
        pattern : array_like
            One binary pattern.
        uncommitted : bool
            True gives the search of `partial_fit`, and False that of `predict`.

        Returns
        -------
        Search
            The candidates in search order, with their drives and matches.
        """
        patterns = self._validate_single_pattern(pattern)
        can_commit = (
            validate_bool(uncommitted, "uncommitted")
            and self._store.count < self._get_max_categories()
        )
        return explain_search(self._store, self._make_rules(patterns), patterns, can_commit)

    def to_circuit(self, X: Any, **options: Any) -> ART1Circuit:
        """Build an `ART1Circuit` with the learned weights.

        Parameters
        ----------
        X : array_like, DataFrame or sparse matrix
            Binary patterns, one in each row.
        **options
            Arguments of `ART1Circuit`. If `max_categories` is unlimited, the circuit has the nodes
            that `X` would commit, plus 15.

        Returns
        -------
        ART1Circuit
            A circuit that presents the rows of `X` when it is run.
        """
        patterns = self._validate_patterns(X)
        node_count = self._get_max_categories()
        if self.max_categories is None:
            store = self._store.copy()
            self._present_patterns(store, patterns, learn=True)
            node_count = store.count + _EXTRA_NODE_COUNT
        settings: dict[str, Any] = {
            "rho": self.rho,
            "L": self.L,
            "initial_weight": self.initial_weight or None,  # a shunting node needs a drive > 0
            "max_categories": max(node_count, self.n_categories_),
            "complement": self.complement,
            "templates": self.templates_,
        }
        return ART1Circuit(X, **settings | options)

    @property
    def templates_(self) -> Bits:
        """The top-down template of each category, as a row of 0 and 1."""
        self._check_fitted()
        return unpack_bits(self._store.get_all_templates(), self.n_features_in_)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_memory" in state:  # written by commit 1637374
            state = dict(state)
            memory, state["_fitted_complement"] = state.pop("_memory"), state.pop("_complemented")
            state["_store"] = {"templates": deinterleave_blocks(memory.blocks)[: memory.count]}
        super().__setstate__(state)

    def _fit_new_store(self, X: Any, max_passes: int) -> Self:
        patterns = Patterns(X, validate_bool(self.complement, "complement"))
        store = TemplateStore(count_words(patterns.width) * (1 + patterns.complement))
        self._fit_store(store, patterns, max_passes)
        self._fitted_complement = patterns.complement
        self._warn_if_rejected(patterns)
        return self

    def _update_store(self, patterns: Any) -> None:
        super()._update_store(patterns)
        self._warn_if_rejected(patterns)

    def _warn_if_rejected(self, patterns: Patterns) -> None:
        if self._store.count >= self._get_max_categories() and self.labels_.min() < 0:
            rejected = (self.labels_ < 0) & patterns.find_nonzero_rows()
            warn_of_rejected_patterns(int(rejected.sum()), patterns.row_count, self._store.count)

    def _present_patterns(
        self, store: Any, patterns: Any, learn: bool, report_progress: ProgressCallback = None
    ) -> Integers:
        rules, max_categories = self._make_rules(patterns), self._get_max_categories()
        return present_patterns(store, rules, patterns, max_categories, learn, report_progress)

    def _restore_store(self, **arrays: Any) -> TemplateStore:
        return TemplateStore.from_arrays(**arrays)

    def _make_rules(self, patterns: Patterns) -> Rules:
        return make_rules(self.rho, self.L, self.initial_weight, patterns.input_count)

    def _get_max_categories(self) -> int:
        return validate_limit(self.max_categories, "max_categories")

    def _convert_patterns(self, X: Any) -> Patterns:
        if self.complement != self._fitted_complement:
            raise InputError("complement has changed since the model was fitted. Call fit again.")
        return Patterns(X, self._fitted_complement)

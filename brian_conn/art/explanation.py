"""The record of one search: its candidates, their matches and the outcome."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .patterns import Patterns, unpack_bits
from .rules import DRIVE, MATCH, PASSES, Rules
from .search import rank_candidates
from .template_store import TemplateStore

if TYPE_CHECKING:
    import pandas as pd


def build_search_events(
    pattern: Any, category: Any, match: Any, rho: Any, passed: Any
) -> pd.DataFrame:
    """Build a table with a row for each candidate, in search order."""
    import pandas as pd

    return pd.DataFrame(
        {
            "pattern": np.array(pattern, np.int64),
            "category": np.array(category, np.int64),
            "match": np.array(match, np.float64),
            "rho": np.array(rho, np.float64),
            "outcome": np.where(passed, "resonance", "reset"),
        }
    )


@dataclass(frozen=True, eq=False, repr=False)
class Search:
    """One pattern's search, as an estimator's `explain` returns it.

    Attributes
    ----------
    pattern
        The input to F1, followed by its complement if `complement` is true.
    candidates, templates, drives, matches
        For each node in the order tried: its index, its top-down template (all ones if it is
        uncommitted), its bottom-up drive and the fraction of the input that it matched.
    rho
        The vigilance at the start of the search.
    label
        The node that resonated, or -1.
    is_new
        Whether that node is uncommitted.
    complement
        Whether the second half of `pattern` is its complement.
    vigilances
        The vigilance at each candidate's test. Only ARTMAP's match tracking changes it.
    """

    pattern: NDArray[Any]
    candidates: list[int]
    templates: NDArray[Any]
    drives: NDArray[np.float64]
    matches: NDArray[np.float64]
    rho: float
    label: int
    is_new: bool
    complement: bool
    vigilances: NDArray[np.float64]

    @property
    def resets(self) -> list[int]:
        """The nodes that were reset, in order."""
        return [node for node in self.candidates if node != self.label]

    @property
    def events(self) -> pd.DataFrame:
        """The columns of `ART1Circuit.events`, and each candidate's drive."""
        nodes = np.array(self.candidates, np.int64)
        table = build_search_events(
            nodes * 0, nodes, self.matches, self.vigilances, nodes == self.label
        )
        return table.assign(drive=self.drives)

    def __repr__(self) -> str:
        return self.summary + (f"\n{self.events}" if self.candidates else "")

    def _repr_html_(self) -> str:
        table = self.events.to_html(index=False, max_rows=30) if self.candidates else ""
        return f"<p>{self.summary}</p>{table}"

    @property
    def summary(self) -> str:
        """The vigilance, the reset count and the outcome, in one line."""
        winner = f"{'new ' if self.is_new else ''}category {self.label}"
        resets = f"{len(self.resets)} reset{'' if len(self.resets) == 1 else 's'}"
        outcome = winner if self.label >= 0 else "no category"
        return f"Search at rho {self.rho:g}: {resets}, {outcome}"


def explain_search(
    store: TemplateStore, rules: Rules, pattern: Patterns, can_commit: bool
) -> Search:
    """Record the search for the single row of `pattern`, without learning."""
    words, bits = next(pattern.iterate_chunks())[0], pattern.to_bits()[0]
    size = int(bits.sum())
    nodes, overlaps = rank_candidates(store, rules, words, can_commit)
    label = -1
    if len(passing := np.flatnonzero(rules.evaluate(PASSES, overlap=overlaps, size=size))):
        nodes, overlaps = nodes[: passing[0] + 1], overlaps[: passing[0] + 1]
        label = int(nodes[-1])
    committed = nodes < store.count
    templates = np.ones((len(nodes), len(bits)), np.uint8)
    templates[committed] = unpack_bits(store.get_templates(nodes[committed]), pattern.width)
    drives = rules.evaluate(DRIVE, overlap=overlaps, template_size=templates.sum(axis=1))
    drives[~committed] = rules.initial_weight * size
    matches = rules.evaluate(MATCH, overlap=overlaps, size=size)
    outcome = (rules.rho, label, label == store.count, pattern.complement)
    return Search(
        bits, nodes.tolist(), templates, drives, matches, *outcome, np.full(len(nodes), rules.rho)
    )

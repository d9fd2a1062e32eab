"""The search over packed patterns: compiled, or in NumPy if there is no compiler."""

from collections.abc import Callable
from fractions import Fraction
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..brian.compilation import compile_extension, render_template
from ..brian.internals import CPPNodeRenderer
from ..errors import CompilerError, warn
from . import rules as expressions
from .patterns import Patterns, Words
from .rules import BEATS_UNCOMMITTED, COST, PASSES, Rules
from .template_store import LANE_COUNT, TemplateStore

Integers = NDArray[np.int64]
# Takes (store, rules, patterns, labels, max_categories, learn). It labels one or more leading rows
# of `patterns`, and returns their count.
SearchKernel = Callable[[TemplateStore, Rules, Words, Integers, int, bool], int]

_MAX_WORDS_PER_CALL = 10**8  # the compiled kernel then returns, so that Python handles Ctrl-C
_EXACT_DIVISION_FLAGS = ["-fno-fast-math"]


def present_patterns(
    store: TemplateStore,
    rules: Rules,
    patterns: Patterns,
    max_categories: int,
    learn: bool,
    report_progress: Callable[[float], None] | None = None,
) -> Integers:
    """Present each pattern once, and return the labels."""
    kernel = _load_kernel()
    labels = np.empty(patterns.row_count, np.int64)
    start = 0
    for chunk in patterns.iterate_chunks():
        while len(chunk):
            if learn:
                store.ensure_capacity()
            row_count = kernel(store, rules, chunk, labels[start:], max_categories, learn)
            chunk, start = chunk[row_count:], start + row_count
            if report_progress:
                report_progress(start / patterns.row_count)
    return labels


def rank_candidates(
    store: TemplateStore, rules: Rules, pattern: Words, can_commit: bool, passing_only: bool = False
) -> tuple[Integers, Integers]:
    """Return the F2 nodes in search order, and their overlaps with `pattern`.

    With `can_commit`, the uncommitted node comes last: it accepts any pattern, so the nodes with
    less drive are never tried. `passing_only` omits the nodes that would be reset.
    """
    if not (size := int(np.bitwise_count(pattern).sum())):
        return np.zeros(0, np.int64), np.zeros(0, np.int64)
    blocks = store.blocks[: store.count // LANE_COUNT + 1]
    overlaps = np.bitwise_count(blocks & pattern[:, None]).sum(axis=1, dtype=np.int64).ravel()
    nodes = np.flatnonzero(
        rules.evaluate(PASSES, overlap=overlaps, size=size) if passing_only else overlaps
    )
    if can_commit and len(nodes):
        counts = {"overlap": overlaps[nodes], "template_size": store.sizes[nodes], "size": size}
        nodes = nodes[rules.evaluate(BEATS_UNCOMMITTED, **counts)]
    if len(nodes) > 1:
        costs = rules.evaluate(COST, template_size=store.sizes[nodes])
        nodes = nodes[argsort_drives(overlaps[nodes], costs)]
    if can_commit:
        return np.append(nodes, store.count), np.append(overlaps[nodes], size)
    return nodes, overlaps[nodes]


def argsort_drives(overlaps: Integers, costs: Integers) -> Integers:
    """Return the indices that sort ``overlaps / costs`` exactly: descending, and stable."""
    order = np.argsort(-overlaps / costs, kind="stable")
    earlier, later = order[:-1], order[1:]
    if (overlaps[later] * costs[earlier] > overlaps[earlier] * costs[later]).any():
        # Distinct ratios were rounded to the same float.
        keys = np.array(list(map(Fraction, (-overlaps).tolist(), costs.tolist(), strict=True)))
        return np.argsort(keys, kind="stable")
    return order


def warn_of_rejected_patterns(rejected_count: int, pattern_count: int, max_categories: int) -> None:
    if rejected_count:
        warn(
            f"{rejected_count:,} of {pattern_count:,} patterns found no category and have the "
            f"label -1: all {max_categories:,} F2 nodes are committed, and none matches them. "
            "Raise max_categories or lower rho."
        )


@cache
def _load_kernel() -> SearchKernel:
    names = ("PASSES", "COST", "LEAD", "BEATS_UNCOMMITTED")
    rules = {name: getattr(expressions, name) for name in names}
    constants = {"lane_count": LANE_COUNT, "max_words": _MAX_WORDS_PER_CALL}
    kernel = compile_search("ART1", "art", _EXACT_DIVISION_FLAGS, rules, constants)
    return kernel or _label_first_row


def compile_search(
    name: str, directory: str, flags: list[str], rules: dict[str, str], constants: dict[str, Any]
) -> Callable[..., int] | None:
    """Compile `directory`/search.jinja with `rules` as C++. With no compiler, warn instead."""
    rendered = {key: CPPNodeRenderer().render_expr(rule) for key, rule in rules.items()}
    code = render_template(directory, "search.jinja", **rendered, **constants)
    try:
        module = compile_extension(code.lstrip(), f"the {name} search", flags)
    except CompilerError as error:
        warn(
            f"{name} could not be compiled, and runs in NumPy instead, with the same results but "
            f"more slowly. Install a C++ compiler for full speed. ({error})"
        )
        return None
    kernel: Callable[..., int] = module.label_rows
    return kernel


def _label_first_row(
    store: TemplateStore,
    rules: Rules,
    patterns: Words,
    labels: Integers,
    max_categories: int,
    learn: bool,
) -> int:
    """The NumPy `SearchKernel`."""
    can_commit = learn and store.count < max_categories
    nodes, overlaps = rank_candidates(store, rules, patterns[0], can_commit, passing_only=True)
    labels[0] = winner = int(nodes[0]) if len(nodes) else -1
    if learn and winner >= 0 and overlaps[0] != store.sizes[winner]:
        template = store.get_templates(winner)
        template[:] = patterns[0] if winner == store.count else patterns[0] & template
        store.sizes[winner] = overlaps[0]
        store.count = max(store.count, winner + 1)
        store.update_count += 1
    return 1

"""The search over boxes: compiled, or in NumPy if there is no compiler."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from ..explanation import Search
from ..search import Integers, compile_search
from . import box_store
from . import rules as expressions
from .box_store import BoxStore, sum_rows
from .patterns import Floats, FuzzyPatterns
from .rules import CHOICE, LEARNED_BOUND, LEARNS, MATCH, PASSES, FuzzyRules

# Takes (store, rules, patterns, class_ids, labels, learn). It labels one or more leading rows of
# `patterns`, and returns their count.
FuzzyKernel = Callable[[BoxStore, FuzzyRules, Floats, Integers, Integers, bool], int]

_MAX_VALUES_PER_CALL = 2 * 10**8  # the compiled kernel then returns, so that Python handles Ctrl-C
_EXACT_FLAGS = ["-fno-fast-math", "-ffp-contract=off", "-fno-trapping-math"]


def present_patterns(
    store: BoxStore,
    rules: FuzzyRules,
    patterns: FuzzyPatterns,
    learn: bool,
    report_progress: Callable[[float], None] | None = None,
) -> Integers:
    """Present each pattern once, and return the categories."""
    kernel = _load_kernel()
    labels = np.empty(patterns.row_count, np.int64)
    for start, chunk in patterns.iterate_chunks():
        while len(chunk):
            if learn:
                store.ensure_capacity()
            count = kernel(store, rules, chunk, patterns.class_ids[start:], labels[start:], learn)
            chunk, start = chunk[count:], start + count
            if report_progress:
                report_progress(start / patterns.row_count)
    return labels


def explain_search(
    store: BoxStore, rules: FuzzyRules, patterns: FuzzyPatterns, can_commit: bool
) -> Search:
    """Record the search for the single row of `patterns`, without learning."""
    row = next(patterns.iterate_chunks())[1][0]
    class_id = patterns.class_ids[0] if can_commit else None
    overlaps = _compute_overlaps(store, store.pad_pattern(row))
    label, nodes, vigilances = _search_categories(store, rules, overlaps, class_id)
    templates, overlaps, sizes = store.get_templates(nodes), overlaps[nodes], store.sizes[nodes]
    if is_new := label < 0 and can_commit:
        label = store.count
        nodes.append(label)
        templates = np.vstack([templates, np.ones(2 * len(row))])
        overlaps, sizes = np.append(overlaps, len(row)), np.append(sizes, 2 * len(row))
    return Search(
        pattern=np.concatenate([row, 1 - row]),
        candidates=nodes,
        templates=templates,
        drives=rules.evaluate(CHOICE, overlap=overlaps, template_size=sizes),
        matches=rules.evaluate(MATCH, overlap=overlaps),
        rho=rules.rho,
        label=label,
        is_new=is_new,
        complement=True,
        vigilances=np.array(vigilances[: len(nodes)]),
    )


def _compute_overlaps(store: BoxStore, padded_row: Floats) -> Floats:
    """|min(I, w)| is |w| minus the L1 distance from the pattern to the box."""
    boxes = store.boxes[: store.count]
    distances = sum_rows(np.abs(np.clip(padded_row, boxes[:, 0], boxes[:, 1]) - padded_row))
    overlaps: Floats = store.sizes[: store.count] - distances
    return overlaps


def _search_categories(
    store: BoxStore, rules: FuzzyRules, overlaps: Floats, class_id: Any
) -> tuple[int, list[int], list[float]]:
    """Return the winner or -1, the nodes tried, and the vigilance before and after each test.

    With `class_id` None, every class is accepted.
    """
    choices = rules.evaluate(CHOICE, overlap=overlaps, template_size=store.sizes[: store.count])
    order = np.argsort(-choices, kind="stable")
    vigilances = [rules.rho]
    while True:
        start, vigilance = len(vigilances) - 1, vigilances[-1]
        passes = rules.evaluate(PASSES, overlap=overlaps[order[start:]], vigilance=vigilance)
        reset_count = int(np.append(passes, True).argmax())
        vigilances += [vigilance] * reset_count
        if not passes.any():
            return -1, order.tolist(), vigilances
        node = int(order[start + reset_count])
        if class_id is None or store.class_ids[node] == class_id:
            return node, order[: len(vigilances)].tolist(), vigilances
        vigilances.append(rules.evaluate(MATCH, overlap=overlaps[node]) + rules.epsilon)


@cache
def _load_kernel() -> FuzzyKernel:
    names = ("CHOICE", "MATCH", "PASSES", "LEARNS", "LEARNED_BOUND")
    rules = {name: getattr(expressions, name) for name in names}
    constants = {"box_store": box_store, "max_values": _MAX_VALUES_PER_CALL}
    kernel = compile_search("Fuzzy ART", "art/fuzzy", _EXACT_FLAGS, rules, constants)
    return kernel or _label_first_row


def _label_first_row(
    store: BoxStore,
    rules: FuzzyRules,
    patterns: Floats,
    class_ids: Integers,
    labels: Integers,
    learn: bool,
) -> int:
    """The NumPy `FuzzyKernel`."""
    row = store.pad_pattern(patterns[0])
    overlaps = _compute_overlaps(store, row)
    labels[0] = winner = _search_categories(
        store, rules, overlaps, class_ids[0] if learn else None
    )[0]
    if learn and winner < 0:
        labels[0] = winner = store.count
        is_equal = (store.boxes[:winner] == row).all(axis=(1, 2))
        store.update_count += not (is_equal & (store.class_ids[:winner] == class_ids[0])).any()
        store.boxes[winner], store.class_ids[winner] = row, class_ids[0]
        store.count += 1
        store.refresh_cache(winner)
    elif learn and rules.evaluate(
        LEARNS, overlap=overlaps[winner], template_size=store.sizes[winner]
    ):
        lower, upper = box = store.boxes[winner]
        learned = rules.evaluate(LEARNED_BOUND, target=row, bound=box)
        np.minimum(lower, learned[0], out=lower, where=row < lower)
        np.maximum(upper, learned[1], out=upper, where=row > upper)
        store.update_count += 1
        store.refresh_cache(winner)
    return 1

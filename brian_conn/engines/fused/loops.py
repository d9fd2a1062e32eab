"""Statements as C++ loops.

With one lane, the innermost loop runs over a simulation's units. With more, it runs over the
lanes, each of which is a simulation of its own.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...model.system import Level
from .program import OWN_INDEX, Program, Slot, Stage, Statement
from .rendering import VectorRenderer

_SUBSCRIPTS = {
    "shared": "l",
    "j": "j*W + l",
    "i": "i*W + l",
    "previous": "(j - 1)*W + l",
    "pair": "(i*n + j)*W + l",
}
_SIMD = "#pragma omp simd"
_VECTOR_LOOP_HEADERS = [
    "for (int64_t first = 0; first < n; first += 8)",
    _SIMD,
    "for (int64_t q = 0; q < 8; ++q)",
]


def render_stage(program: Program, stage: Stage, lanes: int) -> str:
    statements = program.stages[stage]
    if lanes == 1:  # a vector of elements takes no longer than one of them
        statements = [replace(statement, once_per_cue=False) for statement in statements]
    groups = [
        *_group_into_loops(statements),
        *_group_into_loops(program.assignments.get(stage, [])),
    ]
    loops = [_render_loop(group, program, lanes) for group in groups]
    used = {name: None for _, names in loops for name in names}
    pointers = [f"double* const {name}_ = {_render_address(program.slots[name])};" for name in used]
    return "\n".join([*pointers, *(line for lines, _ in loops for line in lines)])


def _render_address(slot: Slot) -> str:
    if slot.table == "elapsed":
        return "f.elapsed"
    # A stage's guards follow its derivatives in one array.
    base = "f.derivative + STATE.size<W>(n)" if slot.table == "guard" else f"f.{slot.table}"
    layout = "STATE" if slot.table == "derivative" else slot.table.upper()
    return f"{base} + {layout}.offset<W>({slot.level.upper()}, {slot.position}, n)"


def _group_into_loops(statements: Sequence[Statement]) -> Iterator[list[Statement]]:
    """As few loops as the dependencies allow. `statements` are in dependency order."""
    pending = list(statements)
    while pending:
        for kind in (("element", True), ("element", False), ("pair", False), ("shared", False)):
            unfinished = {statement.target for statement in pending}
            loop: list[Statement] = []
            available: set[tuple[str, str]] = set()
            for statement in pending:
                if (statement.loop, statement.once_per_cue) == kind and all(
                    name not in unfinished or (name, index) in available or name == statement.target
                    for name, index in statement.reads
                ):
                    loop.append(statement)
                    if statement.sum_into is None and not statement.ends_loop:
                        available.add((statement.target, OWN_INDEX[statement.loop]))
            if loop:
                pending = [statement for statement in pending if statement not in loop]
                yield loop


def _render_mask(level: Level, lanes: int, has_diagonal: bool) -> tuple[str, list[tuple[str, str]]]:
    """The condition that an iteration stands for something real, and what it reads."""
    live = [("bc_is_unit", "j")]
    if level == "pair":
        ends = [("bc_stimulus", "i"), ("bc_stimulus", "j")]
        connected = "(bc_stimulus__i != bc_stimulus__j)"
        if has_diagonal:
            connected = f"({connected} | (element__i == element__j))"
            ends += [("element", "i"), ("element", "j")]
        return f"{connected} & (bc_is_unit__j != 0.0)", live + ends
    return ("bc_is_unit__j != 0.0", live) if level == "element" and lanes == 1 else ("", [])


def _render_loop(
    statements: Sequence[Statement], program: Program, lanes: int
) -> tuple[list[str], list[str]]:
    """The lines of one loop, and the slots that they use."""
    level, slots = statements[0].loop, program.slots
    own = OWN_INDEX[level]
    invariant = ("shared", "i") if lanes == 1 else ()
    mask, mask_reads = _render_mask(level, lanes, program.system.lateral_diagonal)
    outer: list[str] = []
    inner: list[str] = []
    before, outer_end, after = [], [], []
    loaded: dict[tuple[str, str], None] = {}
    for statement in statements:
        for name, index in [*mask_reads, *statement.reads]:
            if (name, index) not in loaded:
                loaded[name, index] = None
                load = f"const double {name}__{index} = {name}_[{_SUBSCRIPTS[index]}];"
                (outer if index in invariant and level != "shared" else inner).append(load)
        target, into = statement.target, statement.sum_into
        value = VectorRenderer(lanes == 1 and level == "shared").render_node(statement.value)
        if mask and (into or level == "pair" or slots[target].table in ("derivative", "guard")):
            value = f"fused::select({mask}, {value}, 0.0)"
        if into is None and (target, own) not in loaded:
            loaded[target, own] = None
            inner.append(f"const double {target}__{own} = {value};")
            inner.append(f"{target}_[{_SUBSCRIPTS[own]}] = {target}__{own};")
        elif into is None or into == "cue":
            inner.append(f"{target}_[{_SUBSCRIPTS[own]}] = {value};")
            after += [f"fused::sum_over_cues<W>({target}_, f.unit_count, f.element_count);"] * bool(
                into
            )
        elif into in invariant:
            outer.append(f"alignas(64) double {target}_totals[8] = {{}};")
            inner.append(f"{target}_totals[q] += {value};")
            outer_end.append(f"{target}_[{_SUBSCRIPTS[into]}] = fused::sum_8({target}_totals);")
        else:
            before.append(f"fused::clear({target}_, {'W' if into == 'shared' else 'n*W'});")
            inner.append(f"{target}_[{_SUBSCRIPTS[into]}] += {value};")

    over_i = ["for (int64_t i = 0; i < f.unit_count; ++i)"] * (level == "pair")
    advance = "++j"
    if statements[0].once_per_cue:
        advance = "j += f.element_count"
        after += [
            f"fused::copy_to_elements<W>({s.target}_, n, f.element_count);" for s in statements
        ]
    over_j = [f"for (int64_t j = 0; j < n; {advance})"] * (level != "shared")
    if lanes > 1:
        heads = [*over_i, *over_j], [_SIMD, "for (int64_t l = 0; l < W; ++l)"]
    else:
        inner = ["const int64_t j = first + q;"] * bool(over_j) + inner
        heads = over_i, _VECTOR_LOOP_HEADERS if over_j else []
    lines = [*before, *heads[0], "{", *outer, *heads[1], "{", *inner, "}", *outer_end, "}", *after]
    return lines, [*(name for name, _ in loaded), *(statement.target for statement in statements)]

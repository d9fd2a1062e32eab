"""A Cython target that compiles all code objects of a run as one module.

Brian2 compiles a module for each code object, and most of a module's two seconds is fixed cost.
"""

import re
import weakref
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import lru_cache, partial
from types import SimpleNamespace
from typing import Any

import brian2

from .compilation import compile_extension
from .internals import (
    CythonCodeObject,
    get_default_target,
    is_standalone,
    iterate_parts,
    override_default_target,
)

_MAIN_HEADER = "\ndef main(_namespace):\n"
#: A top-level statement, with its decorators and its indented lines.
_STATEMENT = re.compile(r"^(?:@.*\n)*\S.*\n(?:[ \t].*\n|\n)*", re.MULTILINE)
_BUFFER = re.compile(
    r"^ +cdef _numpy\.ndarray\[.*\] (_buf_\w+) = _namespace\[('\w+')\]\n(.*)\1\.data$", re.MULTILINE
)
_LOOKUP = re.compile(
    r"^    (?:cdef \w+ )?(\w+) = (?:len\()?_namespace\[['\"]\w+['\"]\]\)?\n", re.MULTILINE
)
# Two templates each declare only their own methods of this class.
_QUEUE_CLASS = re.compile(r"cdef extern .*\n    cdef cppclass CSpikeQueue:\n(?:        .*\n)+")
_QUEUE_DECLARATION = """from libcpp.vector cimport vector
cdef extern from "spikequeue.h":
    cdef cppclass CSpikeQueue:
        void push(int32_t *, int)
        vector[int32_t]* peek()
        void advance()
"""
_DATA_FUNCTION = """
cdef char *_get_data(object namespace, str name) except? NULL:
    return (<_numpy.ndarray?> namespace[name]).data
"""
#: As fast as -O3 for these loops, whose indices are indirect, with half the compile time.
_COMPILER_FLAGS = ("-O1",)
_pending: weakref.WeakSet[MergedCodeObject] = weakref.WeakSet()


class MergedCodeObject(CythonCodeObject):  # type: ignore[misc]
    """The first of these to run compiles all that exist and have not been compiled."""

    def compile_block(self, block: str) -> str | None:
        code: str = getattr(self.code, block, "").strip()
        if not code or "EMPTY_CODE_BLOCK" in code or self._initializes_queue(block):
            return None
        _pending.add(self)
        return code

    def run_block(self, block: str) -> Any:
        if self._initializes_queue(block):
            return self.owner.initialise_queue()
        if isinstance(self.compiled_code[block], str):
            _compile_pending()
        return super().run_block(block)

    def _initializes_queue(self, block: str) -> bool:
        """This block runs before the other code objects exist, so it runs as Python."""
        return block == "before_run" and self.template_name == "synapses_push_spikes"


class MergingNetwork(brian2.Network):  # type: ignore[misc]
    """Compiles before its first step, while Ctrl-C still raises `KeyboardInterrupt`."""

    def before_run(self, run_namespace: Any) -> None:
        super().before_run(run_namespace)
        _compile_pending()
        for part in self.sorted_objects:
            _bind_run(part)


def _bind_run(part: Any) -> None:
    """Call a part's compiled functions directly. Brian2's five calls on the way take longer."""
    if "run" in vars(part) or type(part).run is not brian2.BrianObject.run:
        return
    calls = list(map(_bind_code_object, part.code_objects)) or [tuple]  # which does nothing

    def run_calls() -> None:
        for call in calls:
            call()

    vars(part)["run"] = calls[0] if len(calls) == 1 else run_calls


def _bind_code_object(item: Any) -> Callable[[], Any]:
    is_static = isinstance(item, MergedCodeObject) and not item.nonconstant_values
    if is_static and (module := item.compiled_code["run"]):
        return partial(module.main, item.namespace)
    return item  # type: ignore[no-any-return]


def merge_code_objects(container: Any) -> None:
    """Compile the parts of `container` as one module whenever they run on the Cython target."""
    for part in iterate_parts(container):
        vars(part)["before_run"] = partial(_prepare_merged, vars(part)["before_run"])


def _prepare_merged(before_run: Callable[[Any], None], run_namespace: Any) -> None:
    is_cython = not is_standalone() and get_default_target() is CythonCodeObject
    with override_default_target(MergedCodeObject) if is_cython else nullcontext():
        before_run(run_namespace)


def _compile_pending() -> None:
    blocks = [
        (item.compiled_code, block, code)
        for item in _pending
        for block, code in item.compiled_code.items()
        if isinstance(code, str)
    ]
    _pending.clear()
    if not blocks:
        return
    functions = _load_functions(tuple(sorted({code for _, _, code in blocks})))
    for compiled_code, block, code in blocks:
        compiled_code[block] = functions[code]


@lru_cache(maxsize=64)
def _load_functions(codes: tuple[str, ...]) -> dict[str, SimpleNamespace]:
    """Return, for each of `codes`, what Brian2 expects of a compiled module."""
    module = compile_extension(merge_sources(codes), "the network", _COMPILER_FLAGS)
    return {
        code: SimpleNamespace(main=getattr(module, f"main_{k}")) for k, code in enumerate(codes)
    }


def merge_sources(codes: Sequence[str]) -> str:
    """Return one module with the `main` of each of Brian2's modules as `main_0`, `main_1`, ..."""
    statements = {"#cython: binding=False": None}  # plain built-in functions need less C code
    functions = []
    for index, code in enumerate(codes):
        head, _, body = code.partition(_MAIN_HEADER)
        head = _QUEUE_CLASS.sub(_QUEUE_DECLARATION, head)
        statements |= dict.fromkeys(map(str.strip, _STATEMENT.findall(head + "\n")))
        functions.append(f"def main_{index}(_namespace):\n{_simplify_lookups(body)}")
    return "\n".join([*statements, _DATA_FUNCTION, *functions, ""])


def _simplify_lookups(body: str) -> str:
    """Typed buffers and unused lookups are most of a function's compile time and call time."""
    body = _BUFFER.sub(r"\3_get_data(_namespace, \2)", body)
    counts = Counter(re.findall(r"(?<!['\"\w])\w+", body))
    return _LOOKUP.sub(lambda match: match[0] if counts[match[1]] > 1 else "", body)

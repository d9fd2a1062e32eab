"""Every use of Brian2's non-public API. Look here first when a new Brian2 breaks something."""

import gc
import re
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial, wraps
from typing import Any

import brian2
import numpy as np
from brian2.codegen.cpp_prefs import get_compiler_and_args as get_compiler_and_args
from brian2.codegen.runtime.cython_rt import CythonCodeObject as CythonCodeObject
from brian2.codegen.runtime.cython_rt.extension_manager import (
    cython_extension_manager as cython_extension_manager,
)
from brian2.codegen.runtime.cython_rt.extension_manager import (
    get_cython_cache_dir as get_cython_cache_dir,
)
from brian2.codegen.runtime.numpy_rt import NumpyCodeObject
from brian2.core.functions import DEFAULT_CONSTANTS, DEFAULT_FUNCTIONS
from brian2.core.names import find_name
from brian2.core.namespace import DEFAULT_UNITS
from brian2.core.variables import Constant, Variable
from brian2.equations.equations import EquationError as EquationError
from brian2.parsing.expressions import parse_expression_dimensions
from brian2.parsing.rendering import CPPNodeRenderer as CPPNodeRenderer
from brian2.parsing.rendering import NumpyNodeRenderer as NumpyNodeRenderer
from brian2.parsing.sympytools import str_to_sympy as str_to_sympy
from brian2.parsing.sympytools import sympy_to_str as sympy_to_str
from brian2.utils.filelock import FileLock as FileLock

_device_module: Any = sys.modules["brian2.devices.device"]

_TARGET_KEY = "codegen.target"
FUNCTION_NAMES = frozenset(DEFAULT_FUNCTIONS)
_CONSTANTS = {
    **DEFAULT_UNITS,
    **{name: constant.value for name, constant in DEFAULT_CONSTANTS.items()},
}
#: Units and mathematical constants, as numbers in SI base units.
CONSTANT_VALUES = {name: float(value) for name, value in _CONSTANTS.items()}


def get_expression_dimensions(code: str, variables: Mapping[str, tuple[Any, bool]]) -> Any:
    """Return the dimensions of `code`. `variables` maps names to (dimensions, is_boolean)."""
    namespace = dict(DEFAULT_FUNCTIONS)
    for name, (dimensions, is_boolean) in variables.items():
        namespace[name] = Variable(name, dimensions=dimensions, dtype=bool if is_boolean else float)
    for name in _CONSTANTS.keys() & set(re.findall(r"\w+", code)):
        dimensions = brian2.get_dimensions(_CONSTANTS[name])
        namespace[name] = Constant(name, CONSTANT_VALUES[name], dimensions=dimensions)
    return parse_expression_dimensions(code, namespace)


def get_numpy_function(name: str) -> Any:
    """Return the function that Brian2's NumPy target calls for `name`."""
    if name in ("expm1", "exprel", "log1p"):  # Brian2 registers these only when a network runs
        return DEFAULT_FUNCTIONS[name].pyfunc
    return DEFAULT_FUNCTIONS[name].implementations["numpy"].get_code(None)


def is_standalone() -> bool:
    """Return whether the active device writes a program instead of running in this process."""
    return not isinstance(brian2.get_device(), _device_module.RuntimeDevice)


def get_default_target() -> Any:
    """Return the class of new code objects. For the target "auto", this compiles a test once."""
    return brian2.get_device().code_object_class()


@contextmanager
def override_default_target(target: Any) -> Iterator[None]:
    """Replace ``prefs.codegen.target`` for the runtime device. The preference takes only names."""
    device = _device_module.runtime_device
    get_class, previous = device.code_object_class, vars(device).get("code_object_class")

    def get_overridden_class(codeobj_class: Any = None, fallback_pref: str = _TARGET_KEY) -> Any:
        is_default = codeobj_class is None and fallback_pref == _TARGET_KEY
        return target if is_default else get_class(codeobj_class, fallback_pref)

    device.code_object_class = get_overridden_class
    try:
        yield
    finally:
        del device.code_object_class
        if previous:
            device.code_object_class = previous


def may_use_cython() -> bool:
    """Return whether the target is Cython, or is "auto" and has not fallen back to NumPy."""
    target = brian2.prefs.codegen.target
    return target == "cython" or (
        target == "auto" and _device_module._auto_target is not NumpyCodeObject
    )


@contextmanager
def use_private_runtime(seed: int | None = None) -> Iterator[None]:
    """Build and run networks in this process, whatever device the user has set.

    The user's device, which may allow only one build, and the global random state are restored.
    """
    runtime, previous_device = _device_module.runtime_device, _device_module.active_device
    random_state = runtime.get_random_state()
    _device_module.active_device = runtime
    try:
        runtime.seed(
            None if seed is None else int(np.random.SeedSequence(seed).generate_state(1)[0])
        )
        yield
    finally:
        runtime.set_random_state(random_state)
        _device_module.active_device = previous_device


def add_reference(group: Any, name: str, source: Any, variable: str, index: str) -> None:
    """Let `group`'s code read and write `source.variable[index]` as `name`.

    This is `linked_var`, which Synapses do not take. `index` is an integer variable of `group`.
    """
    group.variables.add_reference(name, source, variable, index=index)


def get_live_array(group: Any, variable: str) -> Any:
    """Return the runtime device's array for `variable`, without a copy."""
    return group.variables[variable].get_value()


def get_clock_time(clock: Any) -> float:
    """Return the time in seconds. On a standalone device this works before the build."""
    return float(clock.variables["t"].get_value()[0])


def get_instances(cls: Any) -> list[Any]:
    """Return the live instances of a Brian2 class."""
    return [item for reference in list(cls.__instances__()) if (item := reference()) is not None]


def find_network(part: Any) -> Any:
    """Return the network in which `part` has run, or None."""
    return next((net for net in get_instances(brian2.Network) if net.id == part._network), None)


def find_assignments() -> Iterator[tuple[Any, Any]]:
    """Yield (runner, variable) for each assignment in an active pathway, sum or operation."""
    for runner in get_instances(brian2.BrianObject):
        if not isinstance(runner, brian2.CodeRunner) or not runner.active:
            continue
        code = getattr(runner, "code", None) or getattr(runner, "abstract_code", None)
        names = re.findall(r"(?:^|[\n;])\s*(\w+)\s*[-+*/%]*=(?!=)", str(code))
        names.append(getattr(runner, "target_varname", ""))
        try:
            variables = runner.group.variables
        except ReferenceError, AttributeError:  # its group is collected or incomplete
            continue
        yield from ((runner, variables[name]) for name in names if name in variables)


def ignore_invalid_states(group: Any) -> None:
    """Suppress the warning about NaN and very large values at the end of a run."""
    vars(group)["_check_for_invalid_states"] = lambda: None


def declare_unique(group: Any, index: str) -> None:
    """Declare that `index` differs between the units of `group`, so code may write through it."""
    group.variables[index].unique = True


class Container(brian2.BrianObject):  # type: ignore[misc]
    """Several Brian2 objects that join a `Network`, or a plain `run()`, as one."""

    add_to_magic_network = True

    @staticmethod
    def find_free_name(name: str) -> str:
        """Return `name`, or for "name*" the first of name, name_1, ... that is not in use."""
        return str(find_name(name))

    def add_parts(self, *parts: Any) -> None:
        self.contained_objects.extend(parts)
        for part in parts:
            # Without an owner, each part warns separately if it never runs.
            vars(part).setdefault("group", weakref.proxy(self))

    def add_group(self, suffix: str, size: int, model: str, **options: Any) -> Any:
        """Create a `NeuronGroup` on this object's clock, and add it as a part."""
        name = f"{self.name}_{suffix}"
        group = brian2.NeuronGroup(
            size, model, clock=self.clock, name=name, namespace={}, **options
        )
        self.add_parts(group)
        return group

    def before_run(self, run_namespace: Any) -> None:
        super().before_run(run_namespace)
        if is_standalone():
            # The standalone device looks for Synapses only at a Network's top level.
            brian2.get_device().synapses.update(
                part for part in self.contained_objects if isinstance(part, brian2.Synapses)
            )


class StatefulContainer(Container):
    """A container with state outside its parts, which `Network.store` and `restore` include."""

    def get_stored_state(self) -> Any:
        raise NotImplementedError

    def set_stored_state(self, state: Any) -> None:
        raise NotImplementedError

    def _full_state(self) -> Any:
        return self.get_stored_state()

    def _restore_from_full_state(self, state: Any) -> None:
        self.set_stored_state(state)


def iterate_parts(container: Any) -> Iterator[Any]:
    """Yield `container` and all that it contains, at any depth."""
    yield container
    for part in container.contained_objects:
        yield from iterate_parts(part)


def force_float64[**P, R](method: Callable[P, R]) -> Callable[P, R]:
    """Make the parts that a `Container`'s method adds ignore `prefs.core.default_float_dtype`.

    A group's `dtype` is not enough: the temporaries and literals of generated code take the
    preference too. So it is overridden while our parts are built and while they generate code.
    """

    @wraps(method)
    def call_in_float64(*arguments: P.args, **keywords: P.kwargs) -> R:
        with _override_float_dtype():
            result = method(*arguments, **keywords)
        for part in iterate_parts(arguments[0]):
            vars(part)["before_run"] = partial(_prepare_in_float64, weakref.ref(part))
        return result

    return call_in_float64


def _prepare_in_float64(reference: Callable[[], Any], run_namespace: Any) -> None:
    with _override_float_dtype():
        type(reference()).before_run(reference(), run_namespace)


@contextmanager
def _override_float_dtype() -> Iterator[None]:
    previous_dtype = brian2.prefs.core.default_float_dtype
    brian2.prefs.core.default_float_dtype = np.float64
    try:
        yield
    finally:
        brian2.prefs.core.default_float_dtype = previous_dtype


def connect_synapses(synapses: Any, pre: Any, post: Any) -> None:
    """`synapses.connect(i=pre, j=post)`, without compiling a module to copy two arrays."""
    if is_standalone():
        synapses.connect(i=pre, j=post, namespace={})
        return
    synapses._connect_called = True
    synapses._resize(len(pre))
    synapses.variables["_synaptic_pre"].get_value()[:] = pre
    synapses.variables["_synaptic_post"].get_value()[:] = post
    synapses._update_synapse_numbers(0)


@contextmanager
def rename_objects(names: Mapping[Any, str]) -> Iterator[None]:
    """Rename objects temporarily. Compiled code is cached under its arrays' names."""
    original_names = {part: part.name for part in names}
    try:
        for part, name in names.items():
            part._name = name
        yield
    finally:
        for part, name in original_names.items():
            part._name = name


def use_numpy_target(objects: Iterable[Any]) -> None:
    """Run `objects`, and all that they contain, on the NumPy target."""
    for part in objects:
        if getattr(part, "codeobj_class", NumpyCodeObject) is None:
            part.codeobj_class = NumpyCodeObject
        use_numpy_target(part.contained_objects)


@contextmanager
def freeze_gc() -> Iterator[None]:
    """Hide existing objects from the full garbage collection, 0.1 s, that starts every run."""
    if gc.get_freeze_count() > 0:  # the user has frozen objects
        yield
        return
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


def _stop_if(condition: Any) -> int:
    if condition:
        brian2.stop()
    return 0


stop_if = brian2.Function(
    _stop_if, arg_units=[1], return_unit=1, arg_types=["integer"], return_type="integer"
)
stop_if.implementations.add_implementation("numpy", _stop_if)
stop_if.implementations.add_implementation(
    "cython",
    """
    cdef int stop_if(int condition):
        if condition:
            __import__("brian2").stop()
        return 0
    """,
)
stop_if.implementations.add_implementation(
    "cpp",
    """
    static inline int stop_if(int condition) {
        if (condition) Network::_globally_stopped = true;
        return 0;
    }
    """,
)

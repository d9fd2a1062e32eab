"""Compilation of generated code, safe under concurrent processes and interrupted builds."""

import hashlib
import importlib.util
import os
import platform
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import brian2
import jinja2
import numpy as np
from numpy._core._multiarray_umath import __cpu_features__

from ..errors import CompilerError
from ..progress import print_status
from .internals import (
    FileLock,
    cython_extension_manager,
    get_compiler_and_args,
    get_cython_cache_dir,
)

# Every kernel defines the same C++ names. Under RTLD_GLOBAL, exported ones would resolve to those
# of the first kernel that was loaded.
_GCC_FLAGS = ("-std=c++17", "-g0", "-fvisibility=hidden")
_MSVC_FLAGS = ("/std:c++17",)
_FLAG_PREFERENCES = ("extra_compile_args", "extra_compile_args_gcc", "extra_compile_args_msvc")
_BUILD_PREFERENCES = ("extra_link_args", "include_dirs", "library_dirs", "runtime_library_dirs")
_BUILD_VARIABLES = (
    *("CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS"),
    *("LDFLAGS", "LDSHARED", "LDCXXSHARED", "CL", "_CL_"),
)


def render_template(directory: str, name: str, **context: Any) -> str:
    """Render a template in a directory of the package. It may include its sibling files."""
    loader = jinja2.PackageLoader("brian_conn", directory)
    environment = jinja2.Environment(loader=loader, keep_trailing_newline=True)
    return environment.get_template(name).render(context)


def compile_extension(code: str, purpose: str, gcc_flags: Sequence[str] = ()) -> ModuleType:
    """Compile Cython `code` through Brian2's extension manager, or load it from Brian2's cache.

    `gcc_flags` go after the user's own preferences, except on Microsoft's compiler.
    """
    gcc_flags = (*_GCC_FLAGS, *gcc_flags)
    name = "_brian_conn_" + _compute_cache_key(code, gcc_flags)
    directory = Path(get_cython_cache_dir()).expanduser()
    binary = directory / (name + cython_extension_manager.so_ext)
    digest_file = directory / f"{name}.sha256.lock"  # a suffix that brian2.clear_cache accepts
    try:
        # A cache hit takes no lock and writes nothing, so the cache may be read-only.
        if not _is_intact(binary, digest_file):
            directory.mkdir(parents=True, exist_ok=True)
            with FileLock(str(directory / f"{name}.building.lock")):
                if not _is_intact(binary, digest_file):
                    binary.unlink(missing_ok=True)
                    module = _build_module(code, name, purpose, gcc_flags)
                    digest_file.write_bytes(_compute_digest(binary))
                    return module
        return _import_module(name, binary)
    except (OSError, ImportError) as error:
        raise CompilerError(
            f"the cache directory {directory} is unusable ({error}); "
            "set CYTHON_CACHE_DIR to a writable directory"
        ) from error


def _compute_cache_key(code: str, gcc_flags: Sequence[str]) -> str:
    """Brian2's own key omits the flags and the processor, and cluster nodes share one cache."""
    preferences = brian2.prefs.codegen.cpp
    user_flags = [
        None if flags is None else [flag for flag in flags if flag not in gcc_flags]
        for flags in (preferences[name] for name in _FLAG_PREFERENCES)
    ]
    identity = (
        (code, gcc_flags, _MSVC_FLAGS, user_flags),
        [preferences[name] for name in ("compiler", *_BUILD_PREFERENCES)],
        [os.environ.get(name) for name in _BUILD_VARIABLES],
        [name for name, present in __cpu_features__.items() if present],
        (platform.machine(), sys.version, np.__version__.split(".")[:2]),
    )
    return hashlib.sha256(repr(identity).encode()).hexdigest()[:32]


def _compute_digest(binary: Path) -> bytes:
    return hashlib.sha256(binary.read_bytes()).hexdigest().encode()


def _is_intact(binary: Path, digest_file: Path) -> bool:
    """Loading a truncated library raises SIGBUS, so it is checked against its digest first."""
    try:
        return digest_file.read_bytes() == _compute_digest(binary)
    except FileNotFoundError:
        return False


def _import_module(name: str, binary: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(name, binary)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _build_module(code: str, name: str, purpose: str, gcc_flags: Sequence[str]) -> ModuleType:
    print_status(f"Compiling {purpose} (once; it is cached from now on) ...")
    try:
        # `force` bypasses the manager's in-memory cache, which would leave the file unwritten.
        module: ModuleType | None = cython_extension_manager.create_extension(
            code, name=name, force=True, **_get_build_options(gcc_flags)
        )
    except Exception as error:  # distutils, Cython and the loader each have their own classes
        raise CompilerError(f"{purpose} needs a working C++ compiler ({error})") from error
    if module is None:
        raise CompilerError(f"Cython rejected {purpose}")
    return module


def _get_build_options(gcc_flags: Sequence[str]) -> dict[str, Any]:
    compiler, user_flags = get_compiler_and_args()
    options = {name: list(brian2.prefs.codegen.cpp[name]) for name in _BUILD_PREFERENCES}
    flags = [*user_flags, *(_MSVC_FLAGS if compiler == "msvc" else gcc_flags)]
    return {**options, "compiler": compiler, "extra_compile_args": flags}

"""Failure modes of the compile cache, each with a separate process and cache directory."""

import os
import subprocess
import sys

import brian2
import pytest

from brian_conn.brian import compilation

BUILD = """
from brian_conn.brian.compilation import compile_extension
print(compile_extension("def get_answer(): return 42", "a test").get_answer())
"""
# File permissions do not apply to root, so an audit hook rejects the writes.
READ_ONLY = """
import os, sys
def reject_writes(event, arguments):
    writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    if writes or event in ("os.mkdir", "os.remove", "os.utime"):
        if str(arguments[0]).startswith(os.environ["CYTHON_CACHE_DIR"]):
            raise PermissionError(13, "Permission denied", str(arguments[0]))
sys.addaudithook(reject_writes)
"""
GLOBAL_SYMBOLS = """
import os, sys
import brian_conn as bc
bc.simulate
sys.setdlopenflags(os.RTLD_NOW | os.RTLD_GLOBAL)
for model in ("rescorla_wagner", "hebb"):
    print(bc.simulate(model, "blocking").trials.v_A.iloc[-1])
"""
SIMULATE = """
import brian_conn as bc
for _ in range(2):
    result = bc.simulate("rescorla_wagner", bc.Protocol("A+"))
print(result.settings["engine"], result.trials.v_A[0])
"""


def start_process(code, cache, **environment):
    return subprocess.Popen(
        [sys.executable, "-W", "always::UserWarning", "-c", code],
        env={**os.environ, "CYTHON_CACHE_DIR": str(cache), **environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def test_shared_cache_loads_read_only_and_rebuilds_when_truncated(tmp_path):
    for process in [start_process(BUILD, tmp_path), start_process(BUILD, tmp_path)]:
        assert process.communicate()[0] == "42\n"
    assert start_process(READ_ONLY + BUILD, tmp_path).communicate()[0] == "42\n"
    (library,) = tmp_path.glob("*/_brian_conn_*.so")
    library.write_bytes(library.read_bytes()[:5000])
    assert "set CYTHON_CACHE_DIR" in start_process(READ_ONLY + BUILD, tmp_path).communicate()[1]
    assert start_process(BUILD, tmp_path).communicate()[0] == "42\n"


def test_empty_library_or_missing_digest_is_cache_miss(tmp_path):
    library, digest_file = tmp_path / "library.so", tmp_path / "digest"
    library.write_bytes(b"code")
    assert not compilation._is_intact(library, digest_file)
    digest_file.write_bytes(compilation._compute_digest(library))
    assert compilation._is_intact(library, digest_file)
    library.write_bytes(b"")
    assert not compilation._is_intact(library, digest_file)


def test_cache_key_depends_on_compiler_and_flags(monkeypatch):
    keys = [compilation._compute_cache_key("code", ())]
    for variable in ("CXX", "CC", "CXXFLAGS", "LDFLAGS"):
        monkeypatch.setenv(variable, "other")
        keys.append(compilation._compute_cache_key("code", ()))
    for name in ("extra_compile_args_gcc", "extra_compile_args", "extra_link_args"):
        monkeypatch.setitem(brian2.prefs, f"codegen.cpp.{name}", ["-O1"])
        keys.append(compilation._compute_cache_key("code", ()))
    assert len(set(keys)) == len(keys)


def test_msvc_gets_language_standard_and_no_gcc_flags(monkeypatch):
    monkeypatch.setattr(compilation, "get_compiler_and_args", lambda: ("msvc", ["/Ox"]))
    assert compilation._get_build_options(["-O3"])["extra_compile_args"] == ["/Ox", "/std:c++17"]


def test_kernels_stay_separate_under_rtld_global():
    output = subprocess.check_output([sys.executable, "-c", GLOBAL_SYMBOLS], text=True)
    assert list(map(float, output.split())) == pytest.approx([0.2405, 5.254], rel=1e-3)


def test_simulate_without_compiler_warns_once_and_falls_back(tmp_path):
    missing = str(tmp_path / "no-compiler")
    output, messages = start_process(SIMULATE, tmp_path, CC=missing, CXX=missing).communicate()
    engine, weight = output.split()
    assert (engine, float(weight)) == ("network", pytest.approx(0.04093355, abs=1e-3))
    assert messages.count("needs a working C++ compiler") == 1
    assert "in at least 800 steps" in messages

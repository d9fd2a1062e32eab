"""The package's public API, its distribution and its import cost."""

import ast
import configparser
import inspect
import re
import subprocess
import sys
from annotationlib import Format, get_annotations
from pathlib import Path

import pytest
from numpydoc.validate import validate

import brian_conn as bc
from brian_conn.plots import art as art_plots

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "brian_conn"
#: A missing docstring, unknown section, missing or unknown parameter, or missing Returns section.
NUMPYDOC_CHECKS = {"GL06", "GL08", "SS01", "PR01", "PR02", "PR07", "PR10", "RT01", "RT03"}
BRIAN2_HOOKS = {"before_run", "after_run", "get_stored_state", "set_stored_state"}


def list_public_callables():
    """Return the exported functions and classes, and the methods that we define, by import path."""
    callables = {f"brian_conn.{name}": getattr(bc, name) for name in bc.__all__}
    for path, owner in list(callables.items()):
        for name, method in inspect.getmembers(owner, inspect.isfunction):
            is_public = name in vars(owner) and name[0] != "_" and name not in BRIAN2_HOOKS
            if is_public and "brian_conn." in method.__module__:
                callables[f"{path}.{name}"] = method
    for name in ("plot_search", "plot_templates", "plot_time_courses", "plot_vigilance"):
        callables[f"{art_plots.__name__}.{name}"] = getattr(art_plots, name)
    return callables


PUBLIC_CALLABLES = list_public_callables()


@pytest.mark.parametrize("path", PUBLIC_CALLABLES)
def test_public_docstring_has_parameters_and_returns(path):
    is_only_returned = path.endswith((".Fit", ".Scores", "Recovery"))  # users construct none
    checks = NUMPYDOC_CHECKS - {"PR01"} if is_only_returned else NUMPYDOC_CHECKS
    errors = {message for code, message in validate(path)["errors"] if code in checks}
    if path.startswith("brian_conn.Result.plot"):  # these functions receive `self` as `result`
        errors.discard("Parameters {'result'} not documented")
    assert not errors


def test_return_types_of_public_functions_are_exported():
    return_types = {
        getattr(sys.modules[function.__module__], annotation, None)
        for function in filter(inspect.isfunction, PUBLIC_CALLABLES.values())
        if function.__name__ in bc.__all__
        for annotation in re.findall(
            r"\w+", get_annotations(function, format=Format.STRING)["return"]
        )
    }
    names = {
        t.__name__ for t in return_types if getattr(t, "__module__", "").startswith("brian_conn.")
    }
    assert {"Result", "Fit"} <= names <= set(bc.__all__)


def test_api_overview_lists_every_public_name():
    overview = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    assert [name for name in bc.__all__ if not re.search(rf"`{name}\b", overview)] == []


def test_only_internals_imports_brian2_submodules():
    importers = {
        file.name
        for file in PACKAGE.rglob("*.py")
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8")))
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("brian2.")
    }
    assert importers == {"internals.py"}


def test_setup_cfg_lists_every_package():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    packages = {".".join(f.parent.relative_to(ROOT).parts) for f in PACKAGE.rglob("__init__.py")}
    expected = packages | {"brian_conn.models", "brian_conn.protocols"}
    assert set(setup["options"]["packages"].split()) == expected


def test_slow_libraries_are_imported_lazily():
    code = """
import sys
import brian_conn as bc
assert not {"brian2", "numpy"} & sys.modules.keys()
import brian2
before = set(sys.modules)
bc.simulate("hebb", "blocking")
print({"pandas", "xarray", "matplotlib", "sklearn", "scipy"} & (sys.modules.keys() - before))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_huge_trial_count_is_rejected_within_two_gigabytes():
    code = """
import resource
resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
import brian_conn as bc
try:
    bc.simulate("hebb", bc.Protocol("999999999999A+"))
except bc.InputError as error:
    print(error)
"""
    assert "Too many trials" in subprocess.check_output([sys.executable, "-c", code], text=True)

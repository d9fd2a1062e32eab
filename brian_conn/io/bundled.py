"""Locating and reading the TOML files of models and protocols."""

import os
import tomllib
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal

from ..errors import InputError, make_unknown_name_error
from .read_errors import convert_read_errors

Kind = Literal["model", "protocol"]
_PACKAGE_DIRECTORY = Path(str(files("brian_conn")))


def _get_bundled_directory(kind: Kind) -> Path:
    installed = _PACKAGE_DIRECTORY / f"{kind}s"
    # In a source checkout, the data directories are beside the package.
    return installed if installed.is_dir() else _PACKAGE_DIRECTORY.parent / f"{kind}s"


def list_bundled_names(kind: Kind) -> list[str]:
    return sorted(path.stem for path in _get_bundled_directory(kind).glob("*.toml"))


def is_bundled_name(source: object) -> bool:
    """Return whether `source` is text without a suffix or a directory separator."""
    return isinstance(source, str) and not any(character in source for character in "./\\")


def locate_file(kind: Kind, source: object) -> Path:
    if is_bundled_name(source):
        if source not in list_bundled_names(kind):
            raise make_unknown_name_error(kind, source, list_bundled_names(kind))
        return _get_bundled_directory(kind) / f"{source}.toml"
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"A {kind} is a {kind.title()}, a name or a path, but got {source!r}.")
    path = Path(source).expanduser()
    if not os.path.isfile(path):
        raise InputError(f"There is no {kind} file {str(source)!r}.")
    return path


def read_toml(path: Path) -> dict[str, Any]:
    with convert_read_errors():
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))

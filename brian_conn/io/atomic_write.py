"""Atomic file replacement."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from ..errors import InputError


@contextmanager
def write_atomically(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path, with the same name, that replaces `path` if the block succeeds."""
    target = Path(os.path.realpath(path))  # follow symbolic links, as `open` does
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no directory {Path(path).parent}.")
    if target.is_dir():
        raise InputError(f"Cannot write {path}: it is a directory.")
    with TemporaryDirectory(prefix=".writing-", dir=target.parent) as directory:
        temporary_path = Path(directory, Path(path).name)
        yield temporary_path
        if target.exists():
            shutil.copymode(target, temporary_path)
        temporary_path.replace(target)

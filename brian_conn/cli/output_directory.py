"""The `--out` directory, in which only unmodified output files are replaced."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..io.atomic_write import write_atomically

MANIFEST_NAME = ".brian-conn.json"
_DOTS_PER_INCH = 120
_PNG_OPTIONS = {"compress_level": 3}


class OutputDirectory:
    """A command's output directory, with a manifest of the checksums of the files written.

    Construct it before the computation: it raises InputError if one of `names` may not be
    replaced, and creates nothing until the first write.
    """

    def __init__(self, path: str | os.PathLike[str], names: Iterable[str] = ()) -> None:
        self.path = Path(path).expanduser()
        existing = next(p for p in (self.path, *self.path.parents) if os.path.lexists(p))
        if not existing.is_dir():
            raise InputError(f"Cannot write into {self.path}: {existing} is not a directory.")
        if not os.access(existing, os.W_OK | os.X_OK):
            raise InputError(f"Cannot write into {self.path}: no permission for {existing}.")
        for name in names:
            self._check_replaceable(name)

    @contextmanager
    def write_file(self, name: str) -> Iterator[Path]:
        """Yield a temporary path, which replaces the file `name` if the block succeeds."""
        self.path.mkdir(parents=True, exist_ok=True)
        with write_atomically(self.path / name) as temporary_path:
            yield temporary_path
            self._check_replaceable(name)
            digests = self._read_manifest() | {name: [_compute_digest(temporary_path)]}
        with write_atomically(self.path / MANIFEST_NAME) as temporary_path:
            temporary_path.write_text(json.dumps({"sha256": digests}, indent=1), encoding="utf-8")

    def save_table(self, name: str, table: Any) -> None:
        from ..io.tables import write_table

        with self.write_file(name) as path:
            write_table(table, path)

    def save_figure(self, name: str, plot: Any) -> None:
        """Save and close the figure of `plot`: a figure, axes, or a collection of axes."""
        import numpy as np
        from matplotlib import pyplot

        figure = np.ravel(list(plot.values()) if isinstance(plot, dict) else plot)[0].figure
        try:
            # With a layout engine, `savefig` would draw the figure twice.
            figure.set_dpi(_DOTS_PER_INCH)
            if engine := figure.get_layout_engine():
                engine.execute(figure)
                figure.set_layout_engine(None)
            with self.write_file(name) as path:
                figure.savefig(path, dpi=_DOTS_PER_INCH, pil_kwargs=_PNG_OPTIONS)
        finally:
            pyplot.close(figure)

    def remove_stale_file(self, name: str) -> None:
        """Delete the file `name` if it is the unmodified output of an earlier command."""
        with suppress(InputError):
            self._check_replaceable(name)
            (self.path / name).unlink(missing_ok=True)

    def _check_replaceable(self, name: str) -> None:
        file, digests = self.path / name, self._read_manifest()
        if not os.path.lexists(file):
            return
        if file.is_symlink() or not file.is_file() or name not in digests:
            raise _make_conflict_error(file, "was not written by brian-conn")
        if _compute_digest(file) not in digests[name]:
            raise _make_conflict_error(file, "has been changed since brian-conn wrote it")

    def _read_manifest(self) -> dict[str, list[str]]:
        file = self.path / MANIFEST_NAME
        if not os.path.lexists(file):
            return {}
        try:
            entries = json.loads(file.read_bytes())["sha256"]
            return {name: list(digests) for name, digests in entries.items()}
        except ValueError, KeyError, TypeError, AttributeError:
            raise _make_conflict_error(file, "is not a brian-conn manifest") from None


def _make_conflict_error(file: Path, reason: str) -> InputError:
    return InputError(f"{file} {reason}. Move it, or choose another directory with --out.")


def _compute_digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()

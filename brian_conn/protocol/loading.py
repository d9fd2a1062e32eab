"""Loading protocols from bundled names, TOML files and CSV design tables."""

import os
from functools import cache
from pathlib import Path

from ..errors import prefix_errors
from ..io.bundled import is_bundled_name, locate_file, read_toml
from ..io.columns import Table
from ..io.tables import read_table
from .design_table import parse_design_table
from .protocol import Protocol

ProtocolLike = Protocol | str | os.PathLike[str]


def load_protocol(source: ProtocolLike) -> Protocol:
    """Load a protocol.

    Parameters
    ----------
    source : str, path or Protocol
        A bundled name, or the path of a TOML file or of a design table (.csv, .tsv or .txt).

    Returns
    -------
    Protocol
        The loaded protocol, or `source` itself if it is a `Protocol`.
    """
    if isinstance(source, Protocol):
        return source
    if is_bundled_name(source):
        return _load_bundled_protocol(str(source))
    return _read_protocol(locate_file("protocol", source))


@cache
def _load_bundled_protocol(name: str) -> Protocol:
    return _read_protocol(locate_file("protocol", name))


def _read_protocol(path: Path) -> Protocol:
    if path.suffix.lower() in (".csv", ".tsv", ".txt"):
        arguments = parse_design_table(Table(read_table(path, ["group"]), str(path)))
        with prefix_errors(str(path)):
            return Protocol(**arguments, name=path.stem)
    with prefix_errors(path.name):
        return Protocol.from_dict({"name": path.stem, **read_toml(path)})

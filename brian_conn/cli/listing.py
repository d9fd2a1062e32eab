"""`brian-conn list`: the bundled models and protocols."""

import argparse
import shutil
import textwrap
from typing import Any

from ..errors import make_unknown_name_error
from ..io.bundled import Kind, list_bundled_names, locate_file, read_toml

_KINDS: tuple[Kind, ...] = ("model", "protocol")
_MIN_LINE_WIDTH = 72


def add_command(commands: Any) -> None:
    parser = commands.add_parser(
        "list",
        help="list the bundled models and protocols, or show one",
        description="List the bundled models and protocols, or show one in full.",
    )
    parser.add_argument(
        "name",
        nargs="?",
        metavar="NAME",
        help="'models' or 'protocols' for those alone; or a name, for a model's equations and "
        "parameters or a protocol's design",
    )
    parser.set_defaults(run_command=run_command)


def run_command(options: argparse.Namespace) -> None:
    kinds = [kind for kind in _KINDS if options.name in (None, f"{kind}s")]
    print("\n\n".join(map(_format_listing, kinds)) if kinds else _describe_entry(options.name))


def _format_listing(kind: Kind) -> str:
    names = list_bundled_names(kind)
    indent = max(map(len, names)) + 4
    lines = [
        textwrap.fill(
            " ".join(read_toml(locate_file(kind, name)).get("description", "-").split()),
            max(shutil.get_terminal_size((120, 0)).columns, _MIN_LINE_WIDTH),
            initial_indent=f"  {name}".ljust(indent),
            subsequent_indent=" " * indent,
        )
        for name in names
    ]
    return "\n".join([f"{kind.title()}s", *lines])


def _describe_entry(name: str) -> str:
    import brian_conn as bc

    models, protocols = map(list_bundled_names, _KINDS)
    if name in models:
        return repr(bc.load_model(name))
    if name not in protocols:
        raise make_unknown_name_error("name", name, ["models", "protocols", *models, *protocols])
    protocol = bc.load_protocol(name)
    return f"Protocol {name!r}: {protocol.description}\n{protocol!r}"

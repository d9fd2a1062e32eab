"""The `brian-conn` command. Each sub-command is a module that only parses and calls."""

import argparse
import atexit
import gc
import io
import logging
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import metadata

from ..errors import InputError
from . import art, fit, listing, phenomena, run

_EXIT_INVALID_INPUT = 2
_EXIT_INTERRUPTED = 130
#: The imports allocate about this many objects, all of which live until the exit.
_GC_THRESHOLD = 1_000_000


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None:  # the process is ours, and collections are a sixth of a short command
        gc.set_threshold(_GC_THRESHOLD)
        atexit.register(gc.freeze)
    parser = argparse.ArgumentParser(
        prog="brian-conn", description="Connectionist learning models in continuous time."
    )
    parser.add_argument("--version", action="version", version=metadata.version("brian_conn"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (art, fit, listing, phenomena, run):
        module.add_command(commands)
    options = parser.parse_args(arguments)
    os.environ.setdefault("MPLBACKEND", "agg")  # figures go to files
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name may be in any script
    with warnings.catch_warnings():
        logging.captureWarnings(True)  # now, or importing Brian2 would undo the next line
        warnings.showwarning = lambda message, *_, **__: _print_message("warning", message)
        try:
            options.run_command(options)
        except (InputError, OSError) as error:
            _print_message("error", error)
            return _EXIT_INVALID_INPUT
        except MemoryError:
            _print_message("error", "Out of memory. Use fewer subjects or trials.")
            return _EXIT_INVALID_INPUT
        except KeyboardInterrupt:
            return _EXIT_INTERRUPTED
    return 0


def _print_message(severity: str, message: object) -> None:
    print(f"brian-conn: {severity}: {message}", file=sys.stderr)

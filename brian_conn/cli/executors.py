"""The options `--jobs` and `--dask`, and the executor that they name."""

import argparse
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager

from ..errors import InputError
from .options import make_integer_parser


def add_executor_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add("--jobs", type=make_integer_parser(1), metavar="N", help="run in N processes")
    add("--dask", metavar="ADDRESS", help="run on the Dask scheduler at tcp://HOST:PORT")


@contextmanager
def open_executor(options: argparse.Namespace) -> Iterator[Executor | None]:
    if options.dask:
        try:
            from distributed import Client
        except ModuleNotFoundError:
            raise InputError("--dask needs the extra: pip install 'brian_conn[dask]'") from None
        try:
            client = Client(options.dask, set_as_default=False)
        except ValueError as error:
            raise InputError(f"--dask {options.dask}: {error}") from None
        with client:
            yield client.get_executor()
    elif options.jobs and options.jobs > 1:
        with ProcessPoolExecutor(options.jobs) as executor:
            yield executor
    else:
        yield None

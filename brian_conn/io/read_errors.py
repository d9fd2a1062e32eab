"""Conversion of file read and decode exceptions to `InputError`."""

import tomllib
from collections.abc import Iterator
from contextlib import contextmanager

from ..errors import InputError


@contextmanager
def convert_read_errors() -> Iterator[None]:
    """Raise `InputError` for a failed read. The caller adds the path with `prefix_errors`."""
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError("this is not UTF-8 text. Save it with the encoding UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f'this is not valid TOML: {error}. Text needs straight quotes, as in Test = "10A+".'
        ) from None

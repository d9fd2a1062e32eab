"""Exception and warning classes."""

import difflib
import logging
import os
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

_PACKAGE_PREFIX = f"{Path(__file__).parent}{os.sep}"
_MAX_LISTED_NAMES = 12


class InputError(ValueError):
    """An invalid model, protocol, argument or file."""


class SimulationError(InputError):
    """A simulation without a valid result, such as one that diverged."""


class CompilerError(RuntimeError):
    """Generated code could not be compiled on this machine."""


class BrianConnWarning(UserWarning):
    """A condition that may affect the interpretation of a result."""


def _filter_bug_report_request(record: logging.LogRecord) -> bool:
    """Print an uncaught InputError as Python does, without Brian2's request for a bug report.

    Brian2's `sys.excepthook` logs that request. A filter works whichever library is imported first.
    """
    error = record.exc_info[1] if record.exc_info else None
    if error is None or not str(record.msg).startswith("Brian 2 encountered an unexpected error"):
        return True
    if type(error).__name__ == "BrianObjectException":  # wraps an exception from `before_run`
        error = error.__cause__
    if not isinstance(error, InputError):
        return True
    sys.__excepthook__(type(error), error, error.__traceback__)
    return False


logging.getLogger("brian2").addFilter(_filter_bug_report_request)


def warn(message: str) -> None:
    """Issue a `BrianConnWarning`, attributed to the first caller outside this package."""
    warnings.warn(message, BrianConnWarning, skip_file_prefixes=(_PACKAGE_PREFIX,))


def make_unknown_name_error(category: str, name: object, valid_names: Iterable[str]) -> InputError:
    """Return the error for a `name` that is not in `valid_names`, with the closest match."""
    names = list(valid_names)
    if not names:
        return InputError(f"Unknown {category} {name!r}: there are none.")
    names_by_key = {candidate.casefold(): candidate for candidate in names}
    matches = difflib.get_close_matches(str(name).casefold(), names_by_key, n=1, cutoff=0.5)
    hint = f" Did you mean {names_by_key[matches[0]]!r}?" if matches else ""
    ellipsis = ", ..." if len(names) > _MAX_LISTED_NAMES else ""
    choices = ", ".join(names[:_MAX_LISTED_NAMES]) + ellipsis
    return InputError(f"Unknown {category} {name!r}.{hint} Choose from: {choices}.")


@contextmanager
def prefix_errors(prefix: str) -> Iterator[None]:
    """Prepend `prefix` to the message of any `InputError` raised in the block."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{prefix}: {error}") from None

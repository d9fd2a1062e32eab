"""Progress output on stderr, by default only if it is a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_DISPLAY_DELAY_SECONDS = 1.0


def _is_terminal() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()


def print_status(message: str) -> None:
    """Announce an operation of unknown duration."""
    if _is_terminal():
        print(message, file=sys.stderr, flush=True)


@contextmanager
def open_progress_bar(
    description: str, show: bool | None = None
) -> Iterator[Callable[[float], None]]:
    """Yield a callback that takes the completed fraction.

    With `show=None` the bar appears on a terminal only, after a delay of one second.
    """
    if not (_is_terminal() if show is None else show):
        yield lambda fraction: None
        return
    from tqdm.auto import tqdm

    with tqdm(
        total=1.0,
        desc=description,
        bar_format="{l_bar}{bar}| {elapsed}<{remaining}",
        delay=0 if show else _DISPLAY_DELAY_SECONDS,
        leave=False,
    ) as bar:
        yield lambda fraction: bar.update(min(fraction, 1.0) - bar.n)

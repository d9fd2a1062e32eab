"""Cancels the tasks of an executor when their caller is interrupted or fails."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any
from weakref import WeakSet

_cancel_event: ContextVar[threading.Event | None] = ContextVar("cancel_event", default=None)


class _TaskGroup(Executor):
    """Submits to another executor, and cancels only the tasks that it submitted."""

    def __init__(self, executor: Executor) -> None:
        self._executor, self._event = executor, threading.Event()
        self._futures: WeakSet[Future[Any]] = WeakSet()

    def submit[T](self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        if isinstance(self._executor, ThreadPoolExecutor):  # an Event cannot be pickled
            function = partial(self._run_task, function)
        future = self._executor.submit(function, *args, **kwargs)
        self._futures.add(future)
        return future

    def cancel_tasks(self) -> None:
        self._event.set()
        for future in list(self._futures):
            future.cancel()

    def _run_task[T](self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        with _cancel_event.set(self._event):
            return function(*args, **kwargs)


@contextmanager
def cancel_on_exit(executor: Executor | None) -> Iterator[Any]:
    """Yield a proxy of `executor` whose unfinished tasks are cancelled when the block exits.

    Ctrl-C reaches only the main thread, so a running task of a thread pool stops at its next call
    of a callback from `make_cancellable`.
    """
    if executor is None:
        yield None
        return
    group = _TaskGroup(executor)
    try:
        yield group
    finally:
        group.cancel_tasks()


def make_cancellable(callback: Callable[[float], None]) -> Callable[[float], None]:
    """Wrap `callback` to raise CancelledError in any thread once the calling task is cancelled."""
    event = _cancel_event.get()
    if event is None:
        return callback

    def report_progress(fraction: float) -> None:
        if event.is_set():
            raise CancelledError
        callback(fraction)

    report_progress(0.0)  # a short simulation may never report
    return report_progress

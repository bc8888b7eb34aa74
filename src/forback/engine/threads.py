"""A thread pool that several callers can share and that survives `fork`."""

import contextlib
import os
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from numbers import Integral
from typing import Any, TypeVar

from numba import config

Task = TypeVar("Task")
Result = TypeVar("Result")

_limit: int | None = None


def get_threads() -> int:
    """The most threads that one call will use."""
    threads: int = _limit or config.NUMBA_NUM_THREADS
    return threads


def set_threads(threads: int | None) -> None:
    """Limit the threads that each call uses. Results do not depend on it.

    `None` restores the default: `NUMBA_NUM_THREADS` if set, or else every available core.
    """
    if threads is not None and not (isinstance(threads, Integral) and threads >= 1):
        raise ValueError(f"threads must be a whole number from 1 up, or None; got {threads!r}")
    global _limit
    _limit = threads


def run_all(
    work: Callable[[Task], Result], tasks: Sequence[Task], threads: int | None = None
) -> list[Result]:
    """`work(task)` for every task, in their order. The calling thread takes its share."""
    if len(tasks) == 1:
        return [work(tasks[0])]
    queue = deque(enumerate(tasks))
    results: list[Any] = [None] * len(tasks)

    def drain() -> None:
        try:
            while True:
                try:
                    index, task = queue.popleft()
                except IndexError:
                    return
                results[index] = work(task)
        finally:
            queue.clear()  # after an error or Ctrl-C the other threads stop too

    helpers = []
    with contextlib.suppress(RuntimeError):  # no new threads at interpreter exit: work alone
        for _ in range(min(get_threads(), len(tasks), threads or len(tasks)) - 1):
            helpers.append(_pool.submit(drain))
    try:
        drain()
    finally:
        # Never wait for a helper that is still queued: the pool may be busy with our own caller.
        helpers = [helper for helper in helpers if not helper.cancel()]
        wait(helpers)
    for helper in helpers:
        helper.result()
    return results


def in_parts(work: Callable[[slice], Result], rows: int, size: int = 1 << 17) -> list[Result]:
    """`work` for slice after slice of so many rows, on all threads."""
    return run_all(work, [slice(first, min(first + size, rows)) for first in range(0, rows, size)])


def _new_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="forback")


_pool: ThreadPoolExecutor
_new_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_new_pool)

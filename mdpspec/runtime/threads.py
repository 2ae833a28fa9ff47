"""One pool of threads, for native code that releases the GIL."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from functools import cache
from typing import Any, TypeVar

Result = TypeVar("Result")
Item = TypeVar("Item")
Lock = TypeVar("Lock", bound=Any)


def held_across_forks(lock: Lock) -> Lock:
    """Make a fork wait for `lock`. Otherwise a child could inherit it locked, with no thread to release it."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock


def usable_cores() -> set[int]:
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


def thread_count() -> int:
    asked = os.environ.get("MDPSPEC_THREADS", "")
    return max(1, int(asked)) if asked.isdecimal() else len(usable_cores())


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Return the pool of a process. Each process needs its own, since a forked child does not inherit threads."""
    return ThreadPoolExecutor(thread_count(), f"mdpspec-{process}")


def submit(work: Callable[..., Result], *arguments: Any) -> Future[Result]:
    """Start a kernel in another thread."""
    return _pool(os.getpid()).submit(work, *arguments)


def parallel_map(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Map `work`, which calls kernels, over `items` in several threads.

    Callers must split their work into items by size, and not by the number of threads, so that results never depend on
    that number.
    """
    items = list(items)
    results: dict[int, Result] = {}
    waiting = iter(list(enumerate(items)))

    def work_through() -> None:
        try:
            for place, item in waiting:
                results[place] = work(item)
        finally:
            for _ in waiting:  # after an error, use up the items so that the other threads stop too
                pass

    # This thread takes its share, so that short jobs do not wait for a sleeping one.
    helpers = [submit(copy_context().run, work_through) for _ in range(min(len(items), thread_count()) - 1)]
    try:
        work_through()
    finally:
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    return [results[place] for place in range(len(items))]

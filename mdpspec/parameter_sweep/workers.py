"""Where the points of a sweep are solved: in this process, on this machine's cores, or on a Dask cluster."""

from __future__ import annotations

import os
import pickle
import signal
import threading
import time
from collections.abc import Generator, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from itertools import islice
from typing import Any

from mdpspec.parameter_sweep.batches import in_batches
from mdpspec.parameter_sweep.point import Failure, Outcome, Solved, Task, solve_packed
from mdpspec.runtime.threads import thread_count
from mdpspec.support.optional_imports import require
from mdpspec.support.wording import wrong_call

# The seconds of work left at which processes are started. A new process takes about a second to import and warm up.
WORTH_PROCESSES = 4.0
MOST_SUBMITTED = 2_000  # the most points that a scheduler holds at a time
CONNECTING = 10  # seconds to wait for a scheduler

Points = Mapping[int, Mapping[str, Any]]
Finished = Generator[tuple[int, Solved], None, None]


def solve_points(task: Task, points: Points, jobs: int | None, scheduler: str | None) -> Finished:
    return on_cluster(task, points, scheduler) if scheduler else on_this_machine(task, points, jobs)


def on_this_machine(task: Task, points: Points, jobs: int | None) -> Finished:
    """Solve the points locally.

    Unless `jobs` is given, processes are started only once the points so far show that they will save time.
    """
    left, most = dict(points), jobs or thread_count()
    yield from in_batches(task, left)
    if jobs in (None, 1):
        yield from _in_this_process(task, left, may_leave=most > 1)
    while left:
        workers = min(most, len(left))
        with _processes(workers) as executor:
            for place, (outcome, decisions) in _spread(executor, pickle.dumps(task), dict(left), workers):
                if outcome.failure is None or outcome.failure.code != "point-lost" or workers == 1:
                    del left[place]
                    yield place, (outcome, decisions)
        # Points are left only if a worker died, as when memory runs out. Running them one at a time shows which was the
        # cause.
        most = 1


def on_cluster(task: Task, points: Points, address: str) -> Finished:
    require("cluster", "`--scheduler`")
    from distributed import Client

    try:
        client = Client(address, timeout=CONNECTING, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        hint = "give the address that `dask scheduler` prints, such as tcp://10.0.0.5:8786"
        raise wrong_call("no-scheduler", f"cannot reach a scheduler at `{address}`: {error}", hint) from None
    with client:
        # Unlike scattered data, the result of a task is made again if its worker is lost.
        shared = client.submit(bytes, pickle.dumps(task), pure=False)
        yield from _spread(client.get_executor(pure=False), shared, points, MOST_SUBMITTED)


def _in_this_process(task: Task, left: dict[int, Mapping[str, Any]], may_leave: bool) -> Finished:
    """Solve points in this process until, if `may_leave`, the rest are worth starting more processes for.

    Each point runs on another thread, so that Ctrl-C is noticed while a kernel runs.
    """
    executor, earlier = ThreadPoolExecutor(1), None
    try:
        for place in list(left):
            began = time.perf_counter()
            yield place, _solved(executor.submit(task.solve, left.pop(place)))
            # The first point, and one other, may be slow because they load something.
            seconds = time.perf_counter() - began
            usual, earlier = seconds - 1.0 if earlier is None else min(seconds, earlier), seconds
            if may_leave and len(left) > 1 and usual * len(left) > WORTH_PROCESSES:
                return
    finally:
        executor.shutdown(wait=False)


@contextmanager
def _processes(workers: int) -> Iterator[Executor]:
    from loky import ProcessPoolExecutor

    threads = str(max(1, thread_count() // workers))
    shares = dict.fromkeys(["MDPSPEC_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], threads)
    executor = ProcessPoolExecutor(workers, initializer=_follow, initargs=(os.getpid(),), env=shares)
    try:
        yield executor
    finally:
        executor.shutdown(kill_workers=True)


def _follow(parent: int) -> None:
    """Set up a worker so that it leaves Ctrl-C to its parent, and exits when its parent does."""

    def watch() -> None:
        import psutil

        try:
            psutil.Process(parent).wait()
        finally:
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def _spread(executor: Executor, task: Any, points: Points, at_once: int) -> Finished:
    """Solve the points on an executor, `at_once` at a time.

    If the executor breaks, stop early and report the points that were running as lost.
    """
    waiting, running = iter(points.items()), dict[Future[Solved], int]()
    while True:
        for place, point in islice(waiting, at_once - len(running)):
            try:
                running[executor.submit(solve_packed, task, pickle.dumps(point))] = place
            except BrokenExecutor:
                waiting = iter(())
                break
        if not running:
            return
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            yield running.pop(future), _solved(future)


def _solved(future: Future[Solved]) -> Solved:
    try:
        return future.result()
    except Exception as error:  # Whatever happened to one worker, the other points are still valid.
        return Outcome(failure=Failure.of(error)), None

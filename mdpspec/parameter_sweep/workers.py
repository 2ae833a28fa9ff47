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

WORTH_PROCESSES = 4.0  # seconds of work left; a new process takes about one to import and warm up
MOST_SUBMITTED = 2_000  # points that a scheduler holds at a time
CONNECTING = 10  # seconds

Points = Mapping[int, Mapping[str, Any]]
Finished = Generator[tuple[int, Solved], None, None]


def solve_points(task: Task, points: Points, jobs: int | None, scheduler: str | None) -> Finished:
    return on_cluster(task, points, scheduler) if scheduler else on_this_machine(task, points, jobs)


def on_this_machine(task: Task, points: Points, jobs: int | None) -> Finished:
    """Unless `jobs` is given, processes are started only once the points so far show that they will pay."""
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
        most = 1  # a worker died, as when the memory runs out; alone, each point shows whether it was the cause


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
    """On another thread, so that Ctrl-C is heard while a kernel runs."""
    executor, earlier = ThreadPoolExecutor(1), None
    try:
        for place in list(left):
            began = time.perf_counter()
            yield place, _solved(executor.submit(task.solve, left.pop(place)))
            seconds = time.perf_counter() - began  # the first point, and one other, may pay for loading something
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
    """A worker leaves Ctrl-C to its parent, and does not outlive it."""

    def watch() -> None:
        import psutil

        try:
            psutil.Process(parent).wait()
        finally:
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def _spread(executor: Executor, task: Any, points: Points, at_once: int) -> Finished:
    """Stops early if the executor breaks. The points that were running then are reported as lost."""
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
    except Exception as error:  # whatever befell one worker, the other points stand
        return Outcome(failure=Failure.of(error)), None

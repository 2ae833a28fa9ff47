"""Progress on standard error: the status line, and the log of `--verbose`."""

from __future__ import annotations

import logging
import shutil
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from mdpspec.support import progress
from mdpspec.support.progress import COMPILING

DELAY, PERIOD = 0.7, 0.2  # seconds before the line appears, and between drawings
_ERASE = "\r\033[K"


@contextmanager
def steps_logged() -> Iterator[None]:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter(_ERASE * sys.stderr.isatty() + "%(message)s"))
    level = progress.logger.level
    progress.logger.setLevel(logging.INFO)
    progress.logger.addHandler(handler)
    try:
        yield
    finally:
        progress.logger.removeHandler(handler)
        progress.logger.setLevel(level)


class StatusLine:
    """A line that shows progress on a terminal. Elsewhere it only says, once, that kernels are being compiled."""

    def __init__(self) -> None:
        self._status, self._mentioned = "working", False

    @contextmanager
    def shown(self) -> Iterator[None]:
        done = threading.Event()
        painter = threading.Thread(target=self._paint, args=(done,), daemon=True)
        token = progress.listener.set(self._hear)
        if sys.stderr.isatty():
            painter.start()
        try:
            yield
        finally:
            progress.listener.reset(token)
            done.set()
            if painter.is_alive():
                painter.join()

    def _hear(self, status: str) -> None:
        self._status = status
        if status == COMPILING and not self._mentioned and not sys.stderr.isatty():
            self._mentioned = True
            print(status, file=sys.stderr, flush=True)

    def _paint(self, done: threading.Event) -> None:
        began = time.monotonic()
        if done.wait(DELAY):
            return
        while not done.is_set():
            line = f"{time.monotonic() - began:3.0f} s  {self._status}"[: shutil.get_terminal_size().columns - 1]
            print(_ERASE + line, end="", file=sys.stderr, flush=True)
            done.wait(PERIOD)
        print(_ERASE, end="", file=sys.stderr, flush=True)

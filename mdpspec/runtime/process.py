"""Starts and stops the command's own process.

The process starts and exits quickly, stops at once on Ctrl-C, and prints no traceback if its output cannot be written.
"""

from __future__ import annotations

import errno
import gc
import io
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn, TextIO

CANNOT_WRITE = 2  # the same exit status as for any other file that cannot be written
INTERRUPTED, PIPE_CLOSED = 130, 141  # as a shell reports these signals
# Allocations between garbage collections. Importing makes about this many objects, and they all stay alive.
YOUNG_OBJECTS = 200_000
PATIENCE = 0.3  # the seconds that native code is given to return after Ctrl-C


def run_as_process(work: Callable[[], object]) -> None:
    sys.stdout = _standard_stream(sys.stdout)
    sys.stderr = _standard_stream(sys.stderr)
    # Idle OpenBLAS threads would spin on the cores that kernels need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(YOUNG_OBJECTS)
    try:
        with _interruptible():
            try:
                work()
            finally:
                sys.stdout.flush()
    except _WriteFailed as failure:
        if failure.error.errno in (errno.EPIPE, errno.EINVAL):  # Windows reports a closed pipe as `EINVAL`
            _leave(PIPE_CLOSED)
        _leave(CANNOT_WRITE, f"error: cannot write the output: {str(failure.error.strerror).lower()}")
    finally:
        gc.freeze()  # skips the garbage collections as Python shuts down


def _leave(status: int, message: str = "") -> NoReturn:
    """Exit at once. A normal exit would wait for kernels in other threads, and flush the failed output again."""
    if message:
        with suppress(OSError):
            erase = "\r\033[K" if os.isatty(2) else ""
            os.write(2, f"{erase}{message}\n".encode())
    os._exit(status)


class _WriteFailed(BaseException):
    """A failed write to a standard stream.

    It bypasses `except Exception`, since there may be nowhere left to report it.
    """

    def __init__(self, error: OSError) -> None:
        self.error = error


class _StandardStream(io.TextIOWrapper):
    def write(self, text: str) -> int:
        try:
            return super().write(text)
        except OSError as error:
            raise _WriteFailed(error) from None

    def flush(self) -> None:
        try:
            super().flush()
        except OSError as error:
            raise _WriteFailed(error) from None


def _standard_stream(stream: TextIO | None) -> TextIO:
    """Wrap a standard stream.

    A file or a pipe gets UTF-8, even on Windows, which would use a code page. A closed stream discards what is written
    to it.
    """
    if stream is None:
        return open(os.devnull, "w", encoding="utf-8")
    encoding = stream.encoding if stream.isatty() else "utf-8"
    return _StandardStream(stream.buffer, encoding, "backslashreplace", line_buffering=True)


def _leave_interrupted(*_: object) -> NoReturn:
    _leave(INTERRUPTED, "interrupted")


@contextmanager
def _interruptible() -> Iterator[None]:
    """Make Ctrl-C unwind the block, so that unfinished files are removed, and then end the process."""
    if signal.getsignal(signal.SIGINT) is not signal.default_int_handler:  # A background job goes on ignoring Ctrl-C.
        yield
        return
    handled = threading.Semaphore(0)
    was_interrupted = False

    def unwind(*_: object) -> None:
        nonlocal was_interrupted
        was_interrupted = True
        handled.release()
        raise KeyboardInterrupt

    def on_unraisable(unraisable: Any) -> None:  # a finaliser or a callback from C has swallowed an exception
        if unraisable.exc_type is KeyboardInterrupt:
            _leave_interrupted()
        sys.__unraisablehook__(unraisable)

    signal.signal(signal.SIGINT, _leave_interrupted)
    sys.unraisablehook = on_unraisable
    _watch_native_code(handled)
    try:
        signal.signal(signal.SIGINT, unwind)
        yield
    finally:
        signal.signal(signal.SIGINT, _leave_interrupted)
        # Exit whatever is being raised, since a library that was loading may turn the interrupt into an error of its
        # own.
        if was_interrupted:
            _leave_interrupted()


def _watch_native_code(handled: threading.Semaphore) -> None:
    """Start a thread that ends the process if Ctrl-C is not handled in time, as while native code runs.

    Python runs a signal's handler only between bytecodes, but it writes to the wakeup socket at once.
    """
    import socket

    reader, writer = socket.socketpair()
    writer.setblocking(False)

    def watch() -> None:
        with reader, writer:
            while reader.recv(1)[0] != signal.SIGINT or handled.acquire(timeout=PATIENCE):
                pass
            _leave_interrupted()

    signal.set_wakeup_fd(writer.fileno())
    threading.Thread(target=watch, daemon=True).start()

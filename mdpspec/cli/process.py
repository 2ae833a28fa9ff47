"""How the command's own process starts and stops: quickly, at once on Ctrl-C, and quietly on a closed pipe."""

from __future__ import annotations

import gc
import io
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable
from typing import Any

INTERRUPTED, PIPE_CLOSED = 130, 141  # as a shell reports these signals
YOUNG_OBJECTS = 200_000  # between searches for garbage; importing makes about as many, and they all stay
PATIENCE = 0.3  # seconds that native code gets to come back after Ctrl-C


def run_as_process(work: Callable[[], Any]) -> Any:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # a background job goes on ignoring it
        _watch_for_interrupt()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # idle ones would spin on the cores that kernels need
    gc.set_threshold(YOUNG_OBJECTS)
    try:
        return work()
    except SystemExit as leaving:
        if leaving.code in (INTERRUPTED, PIPE_CLOSED):
            os._exit(leaving.code)  # Python would wait for kernels in other threads, or flush into the closed pipe
        raise
    finally:
        gc.freeze()  # spares the searches for garbage as Python shuts down


def _watch_for_interrupt() -> None:
    """Python runs a signal's handler only between its own steps, but writes to the wakeup socket at once."""
    handled = threading.Event()
    reader, writer = socket.socketpair()
    writer.setblocking(False)

    def handle(*_: object) -> None:
        handled.set()
        raise KeyboardInterrupt

    def watch() -> None:
        with reader, writer:
            while reader.recv(1)[0] != signal.SIGINT or handled.wait(PATIENCE):
                handled.clear()
            os.write(2, b"\r\033[Kinterrupted\n" if os.isatty(2) else b"interrupted\n")
            os._exit(INTERRUPTED)

    signal.signal(signal.SIGINT, handle)
    signal.set_wakeup_fd(writer.fileno())
    threading.Thread(target=watch, daemon=True).start()

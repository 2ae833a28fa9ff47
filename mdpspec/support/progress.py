"""Lets long tasks report their progress and timings, without knowing who listens."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

COMPILING = "compiling kernels that were not compiled at installation"

logger = logging.getLogger("mdpspec")
listener: ContextVar[Callable[[str], None] | None] = ContextVar("listener", default=None)


def report(status: str) -> None:
    if listen := listener.get():
        listen(status)


@contextmanager
def timed(message: str, *arguments: object) -> Iterator[None]:
    """Log how long the block took, even if it fails. `message` is formatted with `%`, and only if logging is on."""
    began = time.perf_counter()
    try:
        yield
    finally:
        if logger.isEnabledFor(logging.INFO):
            logger.info("%s: %.3f s", message % arguments if arguments else message, time.perf_counter() - began)

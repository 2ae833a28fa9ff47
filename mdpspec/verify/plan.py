"""The limits on how much work `verify` does."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from mdpspec.support import progress
from mdpspec.tensors.answer import Options


@dataclass(frozen=True)
class Plan:
    examples: int = 25  # models besides the one with the default parameters
    seed: int = 0
    budget: float = 60.0  # seconds for the search, and as many again for shrinking
    tol: float = Options.tol
    # A discount that overrides the spec's. The commands that reproduce a failure repeat it.
    discount: float | None = None


@dataclass(frozen=True)
class Effort:
    """The work that the checks may do on one model.

    It is counted in operations and not seconds, so that runs repeat.
    """

    outcomes: int  # The outcomes that the interpreter may list.
    steps: int  # The steps that the interpreter may simulate.
    draws: int  # The number of random value vectors, and of random policies of each kind.
    patience: float = 0.25  # A solve for comparison is given up after this share of the budget.


THOROUGH = Effort(outcomes=40_000, steps=2_000, draws=2)
BRISK = Effort(outcomes=1_000, steps=200, draws=1, patience=0.05)


class OutOfTime(Exception):
    pass


class Clock:
    """The time that is left. Compiling the kernels does not count, since an installed package has done that ahead."""

    def __init__(self, seconds: float) -> None:
        self._left, self._since, self._compiling = seconds, time.monotonic(), False

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Interrupt the work in the block, at its next progress report, once the time is up."""
        outer = progress.listener.get()

        def listen(status: str) -> None:
            self._tick(compiling=status == progress.COMPILING)
            if outer:
                outer(status)

        self._tick(compiling=False)
        token = progress.listener.set(listen)
        try:
            yield
        finally:
            progress.listener.reset(token)

    def _tick(self, compiling: bool) -> None:
        now = time.monotonic()
        self._left -= 0.0 if self._compiling else now - self._since
        self._since, self._compiling = now, compiling
        if self._left <= 0 and not compiling:  # the compiler must not be interrupted
            raise OutOfTime

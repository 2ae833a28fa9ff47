"""Counts the operations that unrolling and inlining create, so that a spec that grows too large is refused early."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from mdpspec.check.diagnose import runtime_errors
from mdpspec.diagnostics import Span
from mdpspec.limits import Limits

# Loops are refused at once if their first iteration suggests that they will exceed the limit by this factor.
_SURELY = 20


class Budget:
    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.rounds = 1  # the product of the iteration counts of the loops that are being unrolled
        self._unrolled = 0
        self._calls = 0  # the number of function calls in progress

    @property
    def left(self) -> int:
        return self.limits.unrolled - self._unrolled

    def charge(self, operations: int, span: Span | None) -> None:
        if operations > self.left or operations * self.rounds > _SURELY * self.limits.unrolled:
            raise runtime_errors.too_unrolled(self.limits, span)
        self._unrolled += operations

    def foresee(self, operations: int, span: Span | None) -> None:
        """Raise the limit error now if operations that are certain to be charged later would exceed the budget."""
        if operations > self.left:
            raise runtime_errors.too_unrolled(self.limits, span)

    def check_size(self, entries: int, span: Span | None) -> None:
        if entries > self.limits.collection:
            raise runtime_errors.large_collection(self.limits, entries, span)

    @contextmanager
    def repeating(self, rounds: int) -> Iterator[None]:
        """Note that each operation that is charged inside the block will be repeated `rounds` times in all."""
        outer, self.rounds = self.rounds, max(rounds, 1)
        try:
            yield
        finally:
            self.rounds = outer

    @contextmanager
    def calling(self, span: Span | None) -> Iterator[None]:
        """Charge for a function call, and track its depth.

        A deeper call costs more, so that a chain of functions that each call the next twice is refused quickly.
        """
        self.charge(1 + self._calls // 4, span)
        outer, self.rounds = self.rounds, 1  # Iterations that pass the same arguments share the result.
        self._calls += 1
        try:
            yield
        except RecursionError:
            if self._calls > 1:
                raise
            raise runtime_errors.too_deep(span) from None
        finally:
            self.rounds = outer
            self._calls -= 1

"""What generated code leaves to Python: distributions whose arguments vary, and a few rare operators.

Answers are cached natively, so the interpreter's one definition serves both evaluators at little cost.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import cache

import numpy as np

from mdpspec.builder.symbolic.term import HostCall, Term
from mdpspec.builder.symbolic.terms import ANY_INTEGER, Terms
from mdpspec.ir import distributions
from mdpspec.ir.expressions import LawName, Number
from mdpspec.ir.interval_analysis import ANY_REAL, Bounds

# A distribution in memory is its number of outcomes, the first of them, and then their probabilities.
_NO_TABLE = np.array([1, 0, 0], np.int64)


class HostCalls:
    def __init__(self, terms: Terms, most_outcomes: int) -> None:
        self._terms, self.most_outcomes = terms, most_outcomes
        self._calls: dict[Hashable, HostCall] = {}
        self._tables: list[np.ndarray] = []

    def _call(self, topic: Hashable, function: Callable[..., Number], parts: Sequence[Term], real: bool) -> Term:
        call = self._calls.setdefault(topic, HostCall(function, parts))
        return self._terms.make("host call", parts, real, ANY_REAL if real else ANY_INTEGER, call)

    def value(
        self, topic: Hashable, function: Callable[..., Number], parts: Sequence[Term], real: bool
    ) -> tuple[Term, Term]:
        """Return terms for the result of calling `function` in Python, and for whether that call faults."""

        def succeeds(*arguments: Number) -> int:
            function(*arguments)
            return 1

        succeeded = self._call((topic, "succeeds"), succeeds, parts, False)
        return self._call(topic, function, parts, real), self._terms.equal(succeeded, self._terms.false)

    def distribution(self, name: LawName, arguments: Sequence[Term], place: Term) -> tuple[Term, Term, Term, Term]:
        """Return terms for the number of outcomes, the outcome at `place`, its probability, and a fault flag.

        The flag is true if the distribution's arguments are illegal.
        """
        terms = self._terms

        @cache
        def locate(*values: float) -> int:
            first, probabilities = distributions.table(name, values, self.most_outcomes)
            table = np.concatenate([[len(probabilities), first], probabilities.view(np.int64)])
            self._tables.append(table)  # keeps the table alive; other threads may be appending too
            return int(table.ctypes.data - _NO_TABLE.ctypes.data)

        offset = self._call(name, locate, arguments, False)

        def peek(word: Term, real: bool, bounds: Bounds) -> Term:
            return terms.make("peek", (offset, word), real, bounds, _NO_TABLE.ctypes.data)

        count = peek(terms.int_zero, False, (1, max(self.most_outcomes, 2)))
        place = terms.extreme("min", [place, terms.plus(count, -1)])
        outcome = terms.sum([(1, peek(terms.int_one, False, ANY_INTEGER)), (1, place)])
        return count, outcome, peek(terms.plus(place, 2), True, (0.0, 1.0)), terms.equal(offset, terms.int_zero)

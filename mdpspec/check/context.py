"""The state that all parts of the checker share while one spec is lowered."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from mdpspec.check.clocks import ClockReadings
from mdpspec.check.diagnose import static_errors
from mdpspec.check.diagnose.likely_causes import LikelyCauses
from mdpspec.check.lower.state_variables import Declared
from mdpspec.check.partial_eval.loop_narrowing import Joins
from mdpspec.check.partial_eval.values import Symbols, Value
from mdpspec.check.resolve.names import Names
from mdpspec.check.unroll_budget import Budget
from mdpspec.diagnostics import Diagnostic, Span, SpecError
from mdpspec.ir.expressions import Expr, Local
from mdpspec.ir.observations import Observed
from mdpspec.ir.program import TIME
from mdpspec.limits import Limits

# A function that evaluates expressions for every value of one integer local. It returns a column of results for each
# expression, and a column that flags the rows in which any expression faults.
EvaluateRows = Callable[[Sequence[Expr], Local], tuple[list[np.ndarray], np.ndarray]]


class Context:
    def __init__(
        self, names: Names, limits: Limits, evaluate_rows: EvaluateRows | None = None, keeps_values: bool = False
    ) -> None:
        self.names = names
        self.evaluate_rows = evaluate_rows
        self.open_numbers: set[Expr] = set()  # the locals that stand for parameters whose values are left open
        self.observed: dict[str, Observed] = {}  # the observations in the steps that have been lowered so far
        self.clocks = {name: ClockReadings() for name in ("step", TIME)}
        self.budget = Budget(limits)
        self.symbols = Symbols()
        self.joins = Joins()
        self.causes = LikelyCauses()
        self.keeps_values = keeps_values  # whether to record the values of names, for an editor
        self._seen: dict[tuple[int, int], list[Value | Declared]] = defaultdict(list)
        self.mistakes: dict[tuple[object, ...], Diagnostic] = {}
        self.report(*names.mistakes)
        for name in names.symbols:
            _ = self.symbols[name].code

    def see(self, span: Span | None, value: Value | Declared) -> None:
        """Record the value of the name that is written at `span`, if values are being kept."""
        if self.keeps_values and span:
            self._seen[span.line, span.column].append(value)

    def values_seen(self, span: Span) -> list[Value | Declared]:
        return self._seen.get((span.line, span.column), [])

    def report(self, *mistakes: Diagnostic) -> None:
        """Record mistakes, keeping only one for each code and place, since a loop or a rule may meet one many times."""
        for mistake in mistakes:
            place = (mistake.source and mistake.source.name, mistake.span) if mistake.span else mistake.message
            self.mistakes.setdefault((mistake.code, place), mistake)

    def recover(self, error: SpecError, span: Span | None) -> None:
        self.report(*(static_errors.placed(each, span) for each in error.diagnostics))

    @contextmanager
    def reporting(self, span: Span | None) -> Iterator[None]:
        """Record an error that the block raises and carry on, so that independent errors are reported together."""
        try:
            yield
        except SpecError as error:
            self.recover(error, span)

    @contextmanager
    def trying(self) -> Iterator[list[Diagnostic]]:
        """Collect the mistakes of a block in the list that is yielded, and do not report them."""
        found: list[Diagnostic] = []
        earlier, self.mistakes = self.mistakes, {}
        try:
            with self.reporting(None):
                yield found
        finally:
            found += self.mistakes.values()
            self.mistakes = earlier

"""What the parts of the pass share while one spec is lowered."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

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
from mdpspec.limits import Limits

# Evaluates expressions for every value of one integer. It gives a column for each, and flags where any of them faults.
EvaluateRows = Callable[[Sequence[Expr], Local], tuple[list[np.ndarray], np.ndarray]]


class Context:
    def __init__(
        self, names: Names, limits: Limits, evaluate_rows: EvaluateRows | None = None, keeps_values: bool = False
    ) -> None:
        self.names = names
        self.evaluate_rows = evaluate_rows
        self.open_numbers: set[Expr] = set()  # the locals that stand for parameters whose values are left open
        self.observed: dict[str, Observed] = {}  # as far as the steps are lowered
        self.budget = Budget(limits)
        self.symbols = Symbols()
        self.joins = Joins()
        self.causes = LikelyCauses()
        self.keeps_values = keeps_values  # of names, for an editor
        self._seen: dict[tuple[int, int], list[Value | Declared]] = defaultdict(list)
        self.mistakes: dict[tuple[object, ...], Diagnostic] = {}
        self.report(*names.mistakes)
        for name in names.symbols:
            _ = self.symbols[name].code

    def see(self, span: Span | None, value: Value | Declared) -> None:
        """Notes what the name that is written there stands for."""
        if self.keeps_values and span:
            self._seen[span.line, span.column].append(value)

    def values_seen(self, span: Span) -> list[Value | Declared]:
        return self._seen.get((span.line, span.column), [])

    def report(self, *mistakes: Diagnostic) -> None:
        """Keeps one mistake of a kind for each place, since a loop or a rule may meet it many times."""
        for mistake in mistakes:
            place = (mistake.source and mistake.source.name, mistake.span) if mistake.span else mistake.message
            self.mistakes.setdefault((mistake.code, place), mistake)

    def recover(self, error: SpecError, span: Span | None) -> None:
        self.report(*(static_errors.placed(each, span) for each in error.diagnostics))

    @contextmanager
    def reporting(self, span: Span | None) -> Iterator[None]:
        """Notes a mistake and goes on, so that independent ones come together."""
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

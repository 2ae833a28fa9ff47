"""Writes the loops over a state's actions and over a step's outcomes, with the tests for their faults."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from mdpspec.builder.codegen.llvm_ir import Function, real_literal
from mdpspec.builder.symbolic.step import ActionFamily, Step, ValueAndFault
from mdpspec.builder.symbolic.term import Term, reads_of
from mdpspec.builder.symbolic.terms import Terms

FAULT, TOO_MANY = -1, -2  # exit statuses of the generated code

CERTAIN = "1.0"
_LEAST_PROBABILITY = real_literal(sys.float_info.min)  # a product must not underflow to 0 and lose its transition


class Loops:
    def __init__(self, code: Function, terms: Terms, most_outcomes: int) -> None:
        self.code = code
        self._terms = terms
        self._most = min(most_outcomes, 2**60)

    @contextmanager
    def actions(self, family: ActionFamily, needed: Sequence[Term] = ()) -> Iterator[None]:
        """Emit loops over the arguments for which an action is available. The `needed` terms are hoisted."""
        code, guard = self.code, family.guard
        later = reads_of(leaf for each in family.arguments for leaf in each.leaves)
        later |= reads_of(draw.place for draw in family.step.draws)
        tries = self._tries(each.count.value for each in family.arguments)
        with ExitStack() as blocks:
            for argument in family.arguments:
                count = self._checked(argument.count)
                self._count(tries, count)
                code.hoist([guard.value, argument.keep.value, *(cell.given.value for cell in argument.cells)], later)
                code.hoist(needed, later)
                blocks.enter_context(code.loop(code.value(count), argument.place))
                blocks.enter_context(code.where(code.flag(self._checked(argument.keep))))
                for cell in argument.cells:
                    code.bind(cell.leaf, code.value(self._checked(cell.given)))
                later &= ~reads_of(argument.leaves)
            blocks.enter_context(code.where(code.flag(self._checked(guard))))
            yield

    def times(self, probability: str, factor: Term) -> str:
        code = self.code
        if probability == CERTAIN:
            return code.value(factor)
        product = code.compute(f"fmul double {probability}, {code.value(factor)}")
        vanishes = code.compute(f"fcmp olt double {product}, {_LEAST_PROBABILITY}")
        return code.choose(vanishes, "double", _LEAST_PROBABILITY, product)

    @contextmanager
    def outcomes(self, step: Step, sums: Sequence[Term], probability: str = CERTAIN) -> Iterator[str]:
        """Emit loops over the outcomes that have positive probability, and yield the current one's probability."""
        terms, code = self._terms, self.code
        faults, tries = list(step.results.faults), self._tries(draw.count for draw in step.draws)
        needed = [*(each for each in step.terms() if not each.real), *sums, *(draw.probability for draw in step.draws)]
        with ExitStack() as blocks:
            for made, draw in enumerate(step.draws):
                pending = reads_of(later.place for later in step.draws[made:])
                # A faulty draw may have no outcomes, so a fault cannot wait for the innermost loop.
                code.exit_if(code.flag(terms.any(each for each in faults if not each.reads & pending)), FAULT)
                faults = [each for each in faults if each.reads & pending]
                self._count(tries, draw.count)
                code.hoist(needed, pending)
                blocks.enter_context(code.loop(code.value(draw.count), draw.place))
                blocks.enter_context(code.where(code.flag(terms.less(terms.zero, draw.probability))))
                probability = self.times(probability, draw.probability)
            code.exit_if(code.flag(terms.any(faults)), FAULT)
            yield probability

    def _tries(self, counts: Iterable[Term]) -> str | None:
        """Allocate an iteration counter if loops with these counts could exceed the limit on outcomes.

        Such loops may write no output, so a full buffer cannot be relied on to stop them.
        """
        return self.code.variable("i64", "0") if math.prod(max(each.high, 1) for each in counts) > self._most else None

    def _count(self, tries: str | None, count: Term) -> None:
        if tries:
            tried = self.code.update(tries, "add i64", self.code.value(self._terms.clamp(count, 0, self._most + 1)))
            self.code.exit_if(self.code.compute(f"icmp sgt i64 {tried}, {self._most}"), TOO_MANY)

    def _checked(self, checked: ValueAndFault) -> Term:
        self.code.exit_if(self.code.flag(checked.fault), FAULT)
        return checked.value

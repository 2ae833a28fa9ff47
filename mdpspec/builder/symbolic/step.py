"""The form of a step after symbolic execution: a few draws, and terms for everything that results from them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from mdpspec.builder.symbolic.term import Term
from mdpspec.diagnostics import Span

Pair = tuple[Span | None, Span | None]  # the spans of a reward and of a terminal
# An event that warnings are based on: what happens, and to which variable or at which place in the spec.
Event = tuple[Literal["reached", "paid", "escaped", "undone", "ended at goal", "paid apart"], int | Span | Pair | None]


@dataclass(frozen=True)
class DrawLoop:
    """A loop over the outcomes of a draw. Draws in mutually exclusive branches share one loop."""

    place: Term  # the leaf for the loop's counter, in `range(count)`
    count: Term
    probability: Term
    outcomes: int  # an estimate of the greatest count, for planning
    most: int  # an upper bound on the count
    ends: tuple[Term, Term] | None = None  # the probability's interval, if nature picks it


@dataclass(frozen=True)
class RewardTerm:
    amount: Term  # 0 where it is not paid
    sign: int  # how it counts towards the objective: 1, -1, or 0 if it does not count
    name: str | None


@dataclass(frozen=True)
class Results:
    """The results of a step, or of one stage of it."""

    targets: tuple[Term, ...] = ()  # the terms that identify the successor
    ended: Term | None = None
    payments: tuple[RewardTerm, ...] = ()
    faults: tuple[Term, ...] = ()
    probes: tuple[tuple[Event, Term], ...] = ()

    def terms(self) -> Iterator[Term]:
        yield from self.targets
        yield from [self.ended] if self.ended else []
        yield from (payment.amount for payment in self.payments)
        yield from self.faults
        yield from (event for _, event in self.probes)

    def mapped(self, change: Callable[[Term], Term]) -> Results:
        return Results(
            tuple(map(change, self.targets)),
            self.ended and change(self.ended),
            tuple(replace(payment, amount=change(payment.amount)) for payment in self.payments),
            tuple(map(change, self.faults)),
            tuple((name, change(event)) for name, event in self.probes),
        )


@dataclass(frozen=True)
class Branch:
    probability: Term
    step: Step


@dataclass(frozen=True)
class Step:
    """A step's draws and results. A step with a `race` then continues in one of its branches, which has the targets."""

    draws: tuple[DrawLoop, ...]
    results: Results  # its targets are the codes of the next state's variables
    race: tuple[Branch, ...] = ()

    @property
    def outcomes(self) -> int:
        """The estimated number of outcomes of the step's own draws, leaving out those of its branches."""
        return math.prod(draw.outcomes for draw in self.draws)

    @property
    def can_end(self) -> bool:
        return self.results.ended is not None or any(branch.step.can_end for branch in self.race)

    def without_probes(self) -> Step:
        return replace(self, results=replace(self.results, probes=()))

    def terms(self) -> Iterator[Term]:
        """Yield the step's own terms, leaving out those of its branches."""
        for draw in self.draws:
            yield from (draw.count, draw.probability)
        yield from self.results.terms()

    def payments(self) -> list[RewardTerm]:
        return [*self.results.payments, *(payment for branch in self.race for payment in branch.step.payments())]

    def leading_to(self, targets: Iterable[Term]) -> Step:
        return Step(self.draws, replace(self.results, targets=tuple(targets)))

    def keyed(self, key: Callable[[Sequence[Term]], Iterable[Term]]) -> Step:
        """Return a copy of the step whose targets are the words of a state's key."""
        if not self.race:
            return self.leading_to(key(self.results.targets))
        return replace(self, race=tuple(Branch(each.probability, each.step.keyed(key)) for each in self.race))

    def mapped(self, change: Callable[[Term], Term]) -> Step:
        """Apply `change` to every term of a step that has no race."""
        draws = [replace(draw, count=change(draw.count), probability=change(draw.probability)) for draw in self.draws]
        return Step(tuple(draws), self.results.mapped(change))


@dataclass(frozen=True)
class ValueAndFault:
    value: Term
    fault: Term


@dataclass(frozen=True, eq=False)
class Cell:
    """One scalar of an argument."""

    leaf: Term
    given: ValueAndFault
    points: np.ndarray | None = None  # sorted reals; if given, the leaf is the argument's index among them

    def decoded(self, codes: np.ndarray) -> np.ndarray:
        """Return the argument's values, given the 64 bits of the leaf for each."""
        if self.points is not None:
            return self.points[codes]
        return codes.view(float) if self.leaf.real else codes

    def encoded(self, values: np.ndarray) -> np.ndarray:
        return values if self.points is None else self.points.searchsorted(values)


@dataclass(frozen=True)
class ArgumentLoop:
    place: Term  # the leaf for the loop's counter, in `range(count)`
    count: ValueAndFault
    keep: ValueAndFault
    cells: tuple[Cell, ...]

    @property
    def leaves(self) -> list[Term]:
        return [self.place, *(cell.leaf for cell in self.cells)]


@dataclass(frozen=True)
class ActionFamily:
    """The actions of one declaration."""

    arguments: tuple[ArgumentLoop, ...]
    guard: ValueAndFault
    step: Step

    @property
    def most_actions(self) -> int:
        """An upper bound on the number of actions that the family offers in one state."""
        return math.prod(argument.place.size for argument in self.arguments)

    @property
    def cells(self) -> list[Cell]:
        return [cell for argument in self.arguments for cell in argument.cells]

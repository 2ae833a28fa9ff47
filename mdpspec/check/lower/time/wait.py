"""The part of a step in which time passes, written out once for the solver and once for simulating."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mdpspec.check.lower.rewards import RewardTerm
from mdpspec.check.lower.time.events import Event
from mdpspec.check.partial_eval.dynamic_select import branch
from mdpspec.check.partial_eval.scalars import (
    add,
    all_of,
    any_of,
    bounds_of,
    compare,
    expression_of,
    multiply,
    negate,
    operate,
    provided,
    settle,
)
from mdpspec.check.partial_eval.values import Value
from mdpspec.diagnostics import Diagnostic
from mdpspec.ir import time
from mdpspec.ir.expressions import Local
from mdpspec.ir.operators import constant
from mdpspec.ir.statements import After, Draw, End, Evaluate, If, Listed, Pay, Race, Statement
from mdpspec.support.caching import cached_property


class _Branch(NamedTuple):
    probability: Value
    body: Sequence[Statement]
    event: str | None = None


@dataclass(frozen=True)
class Wait:
    """All of it reads the waiting state."""

    is_fixed: Value  # whether the step has a duration
    duration: Value  # 0 where it has none
    is_racing: Value  # whether it waits for an event
    events: Sequence[Event]
    rates: Sequence[RewardTerm]  # what accrues
    counts_rewards: bool

    @cached_property
    def total_rate(self) -> Value:
        rates = [event.rate for event in self.events]
        return operate("add", "real", rates) if rates[1:] else rates[0] if rates else 0.0

    @cached_property
    def can_occur(self) -> Value:
        return bounds_of(self.total_rate)[0] > 0 or compare("lt", 0.0, self.total_rate)

    @cached_property
    def is_stuck(self) -> Value:
        """Whether it waits for ever."""
        return self.can_occur is not True and all_of([self.is_racing, negate(self.can_occur)])

    def undiscounted(self, is_looping: Value, when_stuck: Sequence[Statement]) -> list[Statement]:
        """A wait for ever runs `when_stuck`, and counts as one unit of time where it `is_looping`."""
        racing = branch([any_of([self.can_occur, is_looping])], [_divide(1.0, self._rate_or_one), 0.0])
        length = self._by_kind(self.duration, racing)
        chances = [_divide(event.rate, self._rate_or_one) for event in self.events]
        return [
            *hidden(time.DURATION, length),
            *self._accrued(length),
            *self._counted(chances),
            *_race(self.is_racing, [*self._event_branches(chances), self._stuck_branch(when_stuck)]),
        ]

    def sampled(self) -> list[Statement]:
        """Nothing is averaged over the length of the wait: `ir.time.elapse` draws it."""
        paid = [*hidden(time.DURATION, self.duration), *hidden(time.RATE, self._by_kind(0.0, self.total_rate))]
        for name, rate in totals(self.rates, self.counts_rewards).items():
            paid += hidden(time.rate_term(name), rate, self.takes_time)
        branches = [self._stuck_branch(hidden(time.FOR_EVER, 1.0))]
        for event in self.events:
            counted = hidden(time.event_term(event.node.name.text), 1.0)
            branches.append(_Branch(_divide(event.rate, self._rate_or_one), [*counted, *event.body], event.label))
        return [*paid, *_race(self.is_racing, branches)]

    def discounted(self, discount_rate: float) -> list[Statement]:
        """The discount competes with the events, as one that ends the episode."""
        exponent = multiply([-discount_rate, self.duration])
        kept_by_duration = operate("exp", "real", [exponent])
        lost_by_duration = operate("neg", "real", [operate("expm1", "real", [exponent])])
        divisor = operate("add", "real", [self.total_rate, discount_rate])
        lost = self._by_kind(lost_by_duration, _divide(discount_rate, divisor))
        waiting = branch([self.can_occur], [_divide(1.0, self.total_rate), 0.0])
        chances = [_divide(event.rate, divisor) for event in self.events]
        paid = [
            *hidden(time.DURATION, self._by_kind(self.duration, waiting)),
            *hidden(time.LOST, lost),
            *self._accrued(self._by_kind(_divide(lost_by_duration, discount_rate), _divide(1.0, divisor))),
            *self._counted(chances),
        ]
        if self.is_racing is False:
            return [*paid, *_ending_with(lost, kept_by_duration)]
        branches = [
            *self._event_branches([branch([self.is_fixed], [0.0, chance]) for chance in chances]),
            _Branch(branch([self.is_fixed], [kept_by_duration, 0.0]), ()),
            _Branch(lost, [End(None)]),
        ]
        return [*paid, *_race(any_of([self.is_fixed, self.is_racing]), branches)]

    def _by_kind(self, fixed: Value, racing: Value) -> Value:
        return branch([self.is_fixed, self.is_racing], [fixed, racing, 0.0])

    @cached_property
    def takes_time(self) -> Value:
        return any_of([self.is_racing, compare("lt", 0.0, self.duration)])

    def _accrued(self, length: Value) -> Iterator[Pay]:
        for term in self.rates:
            # Where no time passes, as in a terminal state, the rate need have no meaning.
            amount = multiply([branch([self.takes_time], [term.amount, 0.0]), length])
            when = expression_of(term.when is True or all_of([self.takes_time, term.when]))
            yield Pay(expression_of(amount, real=True), term.sign, term.name, term.span, when)

    def _counted(self, chances: Sequence[Value]) -> Iterator[Pay]:
        for event, chance in zip(self.events, chances, strict=True):
            yield from hidden(time.event_term(event.node.name.text), chance, self.is_racing)

    def _event_branches(self, chances: Sequence[Value]) -> list[_Branch]:
        return [_Branch(chance, event.body, event.label) for event, chance in zip(self.events, chances, strict=True)]

    def _stuck_branch(self, body: Sequence[Statement]) -> _Branch:
        return _Branch(branch([self.is_stuck], [1.0, 0.0]), body)

    @cached_property
    def _rate_or_one(self) -> Value:
        return branch([self.can_occur], [self.total_rate, 1.0])


def totals(terms: Iterable[RewardTerm], counts_rewards: bool) -> dict[str | None, Value]:
    """The sum for each name, and for None that of the reward."""
    parts: dict[str | None, list[Value]] = {}
    for term in terms:
        amount = branch([term.when], [term.amount, 0.0])
        if term.name:
            parts.setdefault(term.name, []).append(amount)
        if term.sign and counts_rewards:
            parts.setdefault(None, []).append(multiply([float(term.sign), amount]))
    return {name: settle(add(amounts)) for name, amounts in parts.items()}


def hidden(name: str, amount: Value, when: Value = True) -> list[Pay]:
    if amount == 0 or when is False:
        return []
    return [Pay(expression_of(amount, real=True), 0, name, None, expression_of(when))]


def forbid(condition: Value, word: Callable[[], Diagnostic]) -> list[Statement]:
    """Return statements that fault where a condition holds."""
    if condition is False:
        return []
    return [Evaluate(expression_of(provided(negate(condition), 0, [], word)))]


def _divide(dividend: Value, divisor: Value) -> Value:
    return operate("div", "real", [dividend, divisor])


def _race(when: Value, branches: Sequence[_Branch]) -> list[Statement]:
    if when is False:
        return []
    possible = [each for each in branches if each.probability != 0]
    race = Race(
        tuple((expression_of(chance, real=True), tuple(body)) for chance, body, _ in possible),
        tuple(each.event for each in possible),
    )
    return [After(expression_of(when), (race,))]


def _ending_with(lost: Value, kept: Value) -> list[Statement]:
    if lost == 0:
        return []
    ends = Local(False, 0, 1, "discount")
    chances = Listed((expression_of(kept, real=True), expression_of(lost, real=True)))
    return [After(constant(1), (Draw(ends, chances, None, "", "bool", (ends,)), If(((ends, (End(None),)),))))]

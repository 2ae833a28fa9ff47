"""Ranges of integers, whose ends may depend on the state."""

from __future__ import annotations

from collections.abc import Callable

from mdpspec.check.diagnose import runtime_errors, static_errors
from mdpspec.check.partial_eval.decimals import whole_if_near
from mdpspec.check.partial_eval.scalars import (
    add,
    all_of,
    any_of,
    at_most,
    bounds_of,
    calculate,
    compare,
    expression_of,
    multiply,
    provided,
    subtract,
)
from mdpspec.check.partial_eval.values import Entries, Faulting, Interval, Pool, Value, comparable, masks_of, sort_of
from mdpspec.diagnostics import Diagnostic
from mdpspec.ir.expressions import Apply, Const, Expr, Number


def size_of(interval: Interval) -> Value:
    reach = subtract(interval.high, interval.low, interval.span)
    steps = reach if interval.by == 1 else calculate("floordiv", [reach, interval.by], interval.span)
    size = add([steps, 1], interval.span)
    return size if bounds_of(size)[0] >= 0 else calculate("max", [size, 0])


def member_at(interval: Interval, place: Value) -> Value:
    return add([interval.low, multiply([place, interval.by], interval.span)], interval.span)


def as_range(low: int, high: int, by: int) -> range:
    return range(low, high + (1 if by > 0 else -1), by)


def contains(interval: Interval, number: Value) -> Value:
    if not comparable(sort_of(number), "int"):
        raise static_errors.incomparable(sort_of(number), "int")
    number, low, high, by = whole_if_near(number), interval.low, interval.high, interval.by
    rising, falling = (
        all_of([compare("le", a, number), compare("le", number, b)]) for a, b in ((low, high), (high, low))
    )
    between = (
        rising if by == 1 else any_of([all_of([compare("lt", 0, by), rising]), all_of([compare("lt", by, 0), falling])])
    )
    if by == 1 and sort_of(number) != "real":
        return between
    return all_of([between, compare("eq", calculate("mod", [subtract(number, low), by], interval.span), 0)])


def place_of(interval: Interval, number: Value, word: Callable[..., Diagnostic]) -> Value:
    place = subtract(number, interval.low)
    if interval.by == 1:
        inside = all_of([at_most(interval.low, number), at_most(number, interval.high)])
    else:
        inside, place = contains(interval, number), calculate("floordiv", [place, interval.by])
    return provided(inside, place, [number], word, (0, max(bounds_of(size_of(interval))[1] - 1, 0)))


def members_of(interval: Interval) -> range | None:
    """Return the members of a range if they are constant, and otherwise None."""
    low, high, by = interval.low, interval.high, interval.by
    return as_range(low, high, by) if isinstance(low, int) and isinstance(high, int) and isinstance(by, int) else None


def most_members(interval: Interval) -> int:
    most = int(bounds_of(size_of(interval))[1])
    if interval.by != 1:
        return most
    return max(0, min(most, int(_widest_gap(expression_of(interval.high), expression_of(interval.low))) + 1))


def unroll(interval: Interval) -> Entries:
    low, high, by, budget = interval.low, interval.high, interval.by, interval.budget
    size = size_of(interval)
    if type(size) is Faulting:
        return Entries(Pool([size]), masks=Pool([size]))
    if type(size) is int:
        budget.check_size(size, interval.span)
        budget.charge(size, interval.span)
        return Entries(Pool(members_of(interval) or ()))
    most = most_members(interval)
    if most > budget.limits.unrolled:
        raise runtime_errors.wide_range(budget.limits, most, interval.span)
    budget.charge(most, interval.span)
    first, last = int(bounds_of(low)[0]), int(bounds_of(high)[1])
    if by == 1 and last - first < 2 * most:
        # Use constant members with masks, so that the operations on each member can be folded.
        members = range(first, last + 1)
        masks = [all_of([at_most(low, member), at_most(member, high)]) for member in members]
        return Entries(Pool(members), masks=masks_of(masks))
    masks = [compare("lt", place, size) for place in range(most)]
    return Entries(Pool([member_at(interval, place) for place in range(most)]), masks=masks_of(masks))


def _widest_gap(high: Expr, low: Expr, depth: int = 6) -> Number:
    """Return an upper bound on `high - low`, using any subexpression that they share, as in `x - 1..min(x + 1, N)`."""
    if high is low:
        return 0
    gaps = [high.high - low.low]
    for end, sign, tightest in ((high, 1, "min"), (low, -1, "max")):
        if not depth or not isinstance(end, Apply):
            continue
        first, last = end.operands[0], end.operands[-1]
        parts: list[tuple[Expr, Number]] = []
        if end.operator == tightest:
            parts = [(each, 0) for each in end.operands[:2]]
        elif end.operator in ("add", "sub") and len(end.operands) == 2 and isinstance(last, Const):
            parts = [(first, last.value if end.operator == "add" else -last.value)]
        for part, shift in parts:
            gap = _widest_gap(part, low, depth - 1) if sign == 1 else _widest_gap(high, part, depth - 1)
            gaps.append(gap + sign * shift)
    return min(gaps)

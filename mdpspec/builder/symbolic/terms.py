"""The compiler's own algebra: shared, simplified terms that can be evaluated anywhere without faulting.

Integers wrap, and a fault is just another term. So the compiler may regroup sums and move work as it likes.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Literal, cast, overload

import numpy as np

from mdpspec.builder.symbolic.term import Column, HostCall, Linear, Node, Primitive, Shared, Term, parts_of, summands
from mdpspec.ir import interval_analysis as ranges
from mdpspec.ir.expressions import Number
from mdpspec.ir.interval_analysis import LARGEST, SMALLEST, Bounds
from mdpspec.support.dag import post_order
from mdpspec.tensors.packing import Digit

ANY_INTEGER: Bounds = (SMALLEST, LARGEST)
_FLATTENED = 64  # a longer sum is not flattened into the sums that use it, which keeps the work linear
_CHAINED = 4  # with up to this many options, testing for each is faster than indexing an array


def wrap(value: int) -> int:
    return (value - SMALLEST) % 2**64 + SMALLEST


class Terms:
    """A factory of terms. It interns them, so equal terms are the same object."""

    def __init__(self) -> None:
        self._known: dict[Hashable, Term] = {}
        self._bits: dict[Hashable, int] = {}
        self.false = self.int_zero = self.constant(0)
        self.true = self.int_one = self.constant(1)
        self.zero = self.constant(0.0)
        self.one = self.constant(1.0)

    @overload
    def make(self, op: Primitive, parts: Sequence[Term], real: bool, bounds: Bounds) -> Term: ...
    @overload
    def make(self, op: Literal["sum"], parts: Sequence[Term], real: bool, bounds: Bounds, data: Linear) -> Term: ...
    @overload
    def make(self, op: Literal["digit"], parts: Sequence[Term], real: bool, bounds: Bounds, data: Digit) -> Term: ...
    @overload
    def make(self, op: Literal["peek"], parts: Sequence[Term], real: bool, bounds: Bounds, data: int) -> Term: ...
    @overload
    def make(
        self, op: Literal["host call"], parts: Sequence[Term], real: bool, bounds: Bounds, data: HostCall
    ) -> Term: ...
    def make(self, op: str, parts: Sequence[Term], real: bool, bounds: Bounds, data: Hashable = None) -> Term:
        """Make a term exactly as it is given, with no rewriting."""
        return self._interned(op, parts, real, bounds, data)

    def _interned(self, op: str, parts: Sequence[Term], real: bool, bounds: Bounds, data: Hashable) -> Term:
        if bounds[0] == bounds[1] and not real and parts:
            return self.constant(int(bounds[0]))
        key = (op, data, real, *parts)
        if (term := self._known.get(key)) is None:
            term = self._known[key] = cast("Term", Node(op, tuple(parts), data, real, bounds, len(self._known)))
        return term

    def constant(self, value: Number) -> Term:
        real = isinstance(value, float)
        value = value if real else int(value)
        return self._known.get(("constant", value, real)) or self._interned("constant", (), real, (value, value), value)

    def zero_like(self, real: bool) -> Term:
        return self.zero if real else self.int_zero

    def leaf(self, name: Hashable, bounds: Bounds, real: bool = False) -> Term:
        term = self._interned("leaf", (), real, bounds, (name, bounds))
        term.reads = self._bits.setdefault(name, 1 << len(self._bits))
        return term

    def operator(self, op: Shared, parts: Sequence[Term], real: bool) -> Term:
        """Apply one of the program's operators. The caller must have made sure that it cannot trap."""
        low, high = ranges.unchecked_bounds(op, real, [part.bounds for part in parts])
        return self.make(op, parts, real, (low, high) if real or SMALLEST <= low <= high <= LARGEST else ANY_INTEGER)

    def rebuilt(self, term: Term, parts: Sequence[Term]) -> Term:
        """Return a copy of `term` with other parts, which must stand for the same values as the old ones."""
        return self._interned(term.op, parts, term.real, term.bounds, term.data)

    def substitution(self, roots: Iterable[Term], leaves: Mapping[Term, Term]) -> Callable[[Term], Term]:
        """Return a function that maps each of the `roots` to a copy in which `leaves` are replaced."""
        done = dict(leaves)
        for term in post_order(roots, parts_of, done):
            done[term] = self.rebuilt(term, [done[part] for part in term.parts]) if term.parts else term
        return done.__getitem__

    def sum(self, parts: Iterable[tuple[int, Term]], constant: int = 0) -> Term:
        """Return a term for the integer `constant + factor * part + ...`."""
        constant, factors = _gather(parts, constant)
        if not factors:
            return self.constant(constant)
        if constant == 0 and list(factors.values()) == [1]:
            return next(iter(factors))
        ordered = sorted(factors, key=lambda part: part.number)
        data = Linear(constant, tuple(factors[part] for part in ordered))
        return self.make("sum", ordered, False, _sum_bounds(constant, factors), data)

    def plus(self, term: Term, constant: int) -> Term:
        return self.sum([(1, term)], constant)

    def times(self, left: Term, right: Term) -> Term:
        for factor, other in ((left, right), (right, left)):
            if factor is self.one:
                return other
            if factor.is_constant and not factor.real:
                return self.sum([(int(factor.value), other)])
        return self.operator("mul", (left, right), left.real)

    def add_reals(self, parts: Iterable[Term]) -> Term:
        kept = [part for part in parts if part is not self.zero]
        return self.operator("add", kept, True) if len(kept) > 1 else kept[0] if kept else self.zero

    def to_real(self, term: Term) -> Term:
        return self.constant(float(term.value)) if term.is_constant else self.operator("real", (term,), True)

    def bits(self, real: Term) -> Term:
        return self.make("bits", (real,), False, ANY_INTEGER)

    def from_bits(self, bits: Term, bounds: Bounds) -> Term:
        return bits.parts[0] if bits.op == "bits" else self.make("from bits", (bits,), True, bounds)

    def extreme(self, op: Literal["min", "max"], parts: Sequence[Term]) -> Term:
        if not parts[0].real:
            best = min(parts, key=lambda p: p.high) if op == "min" else max(parts, key=lambda p: p.low)
            rivals = [p for p in parts if (p.low < best.high if op == "min" else p.high > best.low)]
            parts = sorted({best, *rivals}, key=lambda part: part.number)
        return self.operator(op, parts, parts[0].real) if len(parts) > 1 else parts[0]

    def clamp(self, term: Term, low: Number, high: Number) -> Term:
        return self.extreme("min", [self.extreme("max", [term, self.constant(low)]), self.constant(high)])

    def less(self, left: Term, right: Term) -> Term:
        return self._test("lt", left, right, left.high < right.low, left.low >= right.high or left is right)

    def at_most(self, left: Term, right: Term) -> Term:
        return self._test("le", left, right, left.high <= right.low, left.low > right.high)

    def equal(self, left: Term, right: Term) -> Term:
        if left.is_constant:
            left, right = right, left
        if not left.real and right.is_constant and left.bounds == (0, 1) and right.value in (0, 1):
            return left if right.value else self.negate(left)
        same = left is right and (left.is_constant or not left.real)
        return self._test("eq", left, right, same, left.high < right.low or left.low > right.high)

    def within(self, term: Term, low: Number, high: Number) -> Term:
        return self.all([self.at_most(self.constant(low), term), self.at_most(term, self.constant(high))])

    def _test(self, op: Literal["lt", "le", "eq"], left: Term, right: Term, always: bool, never: bool) -> Term:
        return self.true if always else self.false if never else self.make(op, (left, right), False, (0, 1))

    def negate(self, term: Term) -> Term:
        if term.is_constant:
            return self.false if term.value else self.true
        return term.parts[0] if term.op == "not" else self.make("not", (term,), False, (0, 1))

    def all(self, parts: Iterable[Term]) -> Term:
        return self._connect("and", parts, self.true, self.false)

    def any(self, parts: Iterable[Term]) -> Term:
        return self._connect("or", parts, self.false, self.true)

    def _connect(self, op: Literal["and", "or"], parts: Iterable[Term], neutral: Term, decisive: Term) -> Term:
        kept = dict.fromkeys(parts)
        kept.pop(neutral, None)
        if len(kept) < 2:
            return next(iter(kept), neutral)
        if decisive in kept or any(part.op == "not" and part.parts[0] in kept for part in kept):
            return decisive
        return self.make(op, tuple(kept), False, (0, 1))

    def select(self, condition: Term, then: Term, otherwise: Term) -> Term:
        if condition.is_constant or then is otherwise:
            return otherwise if condition is self.false else then
        if then is self.true and otherwise.bounds in ((0, 0), (0, 1)):
            return self.any([condition, otherwise])
        if otherwise is self.false and then.bounds == (0, 1):
            return self.all([condition, then])
        hull = (min(then.low, otherwise.low), max(then.high, otherwise.high))
        return self.make("select", (condition, then, otherwise), then.real, hull)

    def pick(self, place: Term, options: Sequence[Term]) -> Term:
        """Return a term for `options[place]`. If `place` is out of range, the result may be any option."""
        if len(set(options)) == 1 or place.is_constant:
            return options[min(max(int(place.low), 0), len(options) - 1)]
        if len(options) > 2 and all(option.is_constant for option in options):
            return self.load(np.array([option.value for option in options]), place)
        if len(options) <= _CHAINED:
            chosen = options[-1]
            for index in reversed(range(len(options) - 1)):
                chosen = self.select(self.equal(place, self.constant(index)), options[index], chosen)
            return chosen
        hull = (min(option.low for option in options), max(option.high for option in options))
        array = self.make("array", options, False, ANY_INTEGER)
        return self.make("element", (array, self.clamp(place, 0, len(options) - 1)), options[0].real, hull)

    def load(self, column: np.ndarray, place: Term) -> Term:
        """Return a term for `column[place]`, from a constant column. A place out of range may give any entry."""
        real = column.dtype.kind == "f"
        if not len(column):
            return self.zero_like(real)
        place = self.clamp(place, 0, len(column) - 1)
        part = column[int(place.low) : int(place.high) + 1]
        low, high = part.min().item(), part.max().item()
        if low == high:
            return self.constant(low)
        if not real and high - low < 2**62 and (np.diff(part) == part[1] - part[0]).all():
            step = int(part[1] - part[0])
            return self.sum([(step, place)], int(part[0]) - step * int(place.low))
        return self._interned("load", (place,), real, (low, high) if low < high else ranges.ANY_REAL, Column(column))

    def search(self, rising: np.ndarray, term: Term) -> Term:
        """Return a term for the index of the last entry of `rising` that is not above `term`, or 0 if there is none."""
        return self._interned("search", (term,), False, (0, len(rising) - 1), Column(rising))

    def position(self, values: np.ndarray, term: Term) -> Term:
        """Return a term for the index of `term` among the distinct integers `values`, or -1 if it is absent."""
        if not len(values):
            return self.constant(-1)
        low, high = int(values.min()), int(values.max())
        if high - low > 64 * len(values) + 4096:
            order = np.argsort(values)
            near = self.search(values[order], term)
            is_there = self.equal(self.load(values[order], near), term)
            return self.select(is_there, self.load(order, near), self.constant(-1))
        places = np.full(high - low + 1, -1)
        places[values - low] = np.arange(len(values))
        return self.select(self.within(term, low, high), self.load(places, self.plus(term, -low)), self.constant(-1))


def _gather(parts: Iterable[tuple[int, Term]], constant: int) -> tuple[int, dict[Term, int]]:
    factors: dict[Term, int] = {}
    for factor, part in parts:
        if part.is_constant:
            constant += factor * int(part.value)
        elif part.op == "sum" and len(part.parts) <= _FLATTENED:
            constant += factor * part.data.constant
            for inner, atom in summands(part):
                factors[atom] = factors.get(atom, 0) + factor * inner
        else:
            factors[part] = factors.get(part, 0) + factor
    return wrap(constant), {part: wrap(factor) for part, factor in factors.items() if wrap(factor)}


def _plain_bounds(constant: int, factors: dict[Term, int]) -> Bounds:
    low = constant + sum(factor * (part.low if factor > 0 else part.high) for part, factor in factors.items())
    high = constant + sum(factor * (part.high if factor > 0 else part.low) for part, factor in factors.items())
    return (low, high) if low >= SMALLEST and high <= LARGEST else ANY_INTEGER


def _sum_bounds(constant: int, factors: dict[Term, int]) -> Bounds:
    """Bound a sum. This looks inside `min` and `max`, to see that `stock - min(stock, asked)` is never negative."""
    low, high = _plain_bounds(constant, factors)
    if len(factors) > 8 or high - low > 2**48:
        return low, high
    for part, factor in factors.items():
        if part.op in ("min", "max") and all(each.high - each.low < 2**32 > abs(factor) for each in part.parts):
            rest = [(other_factor, other) for other, other_factor in factors.items() if other is not part]
            cases = [_plain_bounds(*_gather([*rest, (factor, each)], constant)) for each in part.parts]
            extreme = min if (part.op == "min") == (factor > 0) else max
            low = max(low, extreme(map(operator.itemgetter(0), cases)))
            high = min(high, extreme(map(operator.itemgetter(1), cases)))
    return low, high

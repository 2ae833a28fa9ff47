"""Narrows a loop over a long constant collection to the members that can pass its condition.

The cost of `t for t in stops if (at, t) in legs`, or of `(f, t) in legs if f == at`, then depends on the largest number
of legs from one stop, and not on the number of all stops. The condition is still tested afterwards, so narrowing is
correct as long as it keeps every member that passes.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile
from typing import Any, NamedTuple, TypeGuard

from mdpspec.check.partial_eval.dynamic_select import branch, collection, count, select, unroll
from mdpspec.check.partial_eval.key_search import search
from mdpspec.check.partial_eval.values import (
    Collection,
    Entries,
    Faulting,
    Interval,
    Pool,
    Residual,
    Value,
    comparable,
    is_constant,
    known,
    leaves,
    sort_of,
    sorts_in,
)
from mdpspec.check.resolve.free_names import Walker
from mdpspec.ir.expressions import Current, Local

_LONG = 32
_LONGEST_RANGE = 200_000  # Grouping a longer range takes more time than the model needs to loop over it.


class Pattern(NamedTuple):
    """How a loop's condition ties a member to some given values, which do not depend on the member.

    `inner` holds the indices of the member's parts that are tested. If `keys` is None, those parts must equal the given
    values. Otherwise they must combine with the given values to form one of `keys`.
    """

    inner: tuple[int, ...]
    keys: Pool | None = None
    is_inner: tuple[bool, ...] = ()  # for each part of a key, whether it comes from the member


class Groups(NamedTuple):
    given: Entries
    members: Pool  # a list for each given value, then an empty one


class Joins:
    def __init__(self) -> None:
        self._groups: dict[object, Groups | None] = {}

    def narrow(
        self,
        source: Collection | Faulting,
        target: Sequence[str],
        tests: Sequence[Any],
        evaluate: Callable[[Any], Value],
    ) -> Collection | Faulting:
        """Return the members of `source` that may pass `tests`, or all of `source` if it cannot be narrowed.

        `target` names the parts of a member. A member passes if all the tests hold for it.
        """
        if not tests or not _is_long_constant(source):
            return source
        found = _Reader(target, evaluate).pattern(tests)
        if found is None:
            return source
        pattern, given = found
        key = (
            source.keys if isinstance(source, Entries) else (source.low, source.high, source.by),
            len(target),
            pattern,
        )
        if key not in self._groups:
            self._groups[key] = _group(unroll(source).keys, len(target), pattern)
        groups = self._groups[key]
        if groups is None or not comparable(sort_of(given), groups.given.keys.sort):
            return source
        there, place = search(groups.given, given)
        return collection(select(groups.members, branch([there], [place, len(groups.members) - 1])), "a group")


def may_narrow(tests: Sequence[Any]) -> bool:
    first = next(_conjuncts(tests))
    return first.kind == "comparison" and first.operators in (("in",), ("==",))


def _is_long_constant(source: Value) -> TypeGuard[Entries | Interval]:
    if isinstance(source, Entries):
        return len(source.keys) > _LONG and not source.masks and source.keys.constant
    size = count(source) if isinstance(source, Interval) else None
    return type(size) is int and _LONG < size <= _LONGEST_RANGE


class _Reader:
    """Finds a pattern in the leading tests of a loop.

    No part of a pattern can fault, so skipping the members that fail it hides no error.
    """

    def __init__(self, target: Sequence[str], evaluate: Callable[[Any], Value]) -> None:
        self._target = target
        self._evaluate = evaluate

    def pattern(self, tests: Sequence[Any]) -> tuple[Pattern, tuple[Value, ...]] | None:
        conjuncts = list(_conjuncts(tests))
        first = conjuncts[0]
        if first.kind == "comparison" and first.operators == ("in",):
            return self._membership(*first.operands)
        pairs = list(takewhile(bool, (self._equality(*pair) for test in conjuncts for pair in _sides(test))))
        inner, given = zip(*filter(None, pairs), strict=True) if pairs else ((), ())
        return (Pattern(inner), given) if pairs else None

    def _equality(self, one: Any, other: Any) -> tuple[int, Value] | None:
        for inner, outer in ((one, other), (other, one)) if one else ():
            if self._is_inner(inner) and (value := self._given(outer)) is not None:
                return self._target.index(inner.name), value
        return None

    def _membership(self, key: Any, collection: Any) -> tuple[Pattern, tuple[Value, ...]] | None:
        if key.kind != "tuple" or self._reads_member(collection):
            return None
        is_inner = tuple(map(self._is_inner, key.items))
        given = tuple(self._given(item) for item in key.items if not self._is_inner(item))
        entries = self._evaluate(collection)
        if not given or any(each is None for each in given) or not any(is_inner) or not _is_long_constant(entries):
            return None
        if not isinstance(entries, Entries) or not _has_parts(entries.keys, len(is_inner)):
            return None
        inner = tuple(self._target.index(item.name) for item in key.items if self._is_inner(item))
        return Pattern(inner, entries.keys, is_inner), tuple(each for each in given if each is not None)

    def _is_inner(self, node: Any) -> bool:
        return node.kind == "name" and node.name in self._target

    def _reads_member(self, node: Any) -> bool:
        return any(self._is_inner(use.node) for use in Walker(()).expression(node).free)

    def _given(self, node: Any) -> Value | None:
        value = None if self._reads_member(node) else self._evaluate(node)
        if value is None or "real" in sorts_in(sort_of(value)):
            return None
        plain = (
            is_constant(part) or (type(part) is Residual and isinstance(part.expression, Current | Local))
            for part in leaves(value)
        )
        return value if all(plain) else None


def _conjuncts(tests: Sequence[Any]) -> Iterator[Any]:
    for test in tests:
        yield from _conjuncts(test.operands) if test.kind == "logic" and test.operator == "and" else [test]


def _sides(test: Any) -> list[Any]:
    """List the pairs of expressions that an `==` test compares. Any other test gives the one pair `(None, None)`."""
    if test.kind != "comparison" or test.operators != ("==",):
        return [(None, None)]
    one, other = test.operands
    return list(zip(one.items, other.items, strict=False)) if one.kind == other.kind == "tuple" else [(one, other)]


def _has_parts(pool: Pool, size: int) -> bool:
    return isinstance(pool.sort, tuple) and len(pool.sort) == size


def _group(members: Pool, parts: int, pattern: Pattern) -> Groups | None:
    """Group the members by the given value that they match, keeping their order. Return None if that saves little."""
    if parts > 1 and not _has_parts(members, parts):
        return None
    places: dict[Value, list[int]] = defaultdict(list)
    for place, member in enumerate(members.items):
        places[tuple(known(member, tuple)[part] if parts > 1 else member for part in pattern.inner)].append(place)
    if pattern.keys:
        if len(places) < len(members):
            return None
        by_inner, places = places, defaultdict(list)
        for key in pattern.keys.places:
            pairs = list(zip(known(key, tuple), pattern.is_inner, strict=True))
            inner, given = (tuple(part for part, is_inner in pairs if is_inner == side) for side in (True, False))
            places[given] += by_inner.get(inner, ())
    given_values = Pool(list(places))
    if not 0 < max(map(len, places.values())) <= len(members) // 2 or "real" in sorts_in(given_values.sort):
        return None
    lists = [Entries(Pool([members.items[place] for place in sorted(each)])) for each in (*places.values(), [])]
    return Groups(Entries(given_values), Pool(lists))

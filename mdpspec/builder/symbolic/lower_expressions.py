"""Lowers the program's expressions, which short-circuit and may fault, to terms, which do neither."""

from __future__ import annotations

import math
from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import NamedTuple, assert_never

import numpy as np

from mdpspec.builder.symbolic import real_domains
from mdpspec.builder.symbolic.operators import Arithmetic
from mdpspec.builder.symbolic.term import Term
from mdpspec.ir import distributions
from mdpspec.ir.expressions import Apply, Const, Current, Expr, Find, Local, Lookup, Next, ReadLaw, Require, Snap
from mdpspec.ir.traversal import operands_of
from mdpspec.support.dag import post_order

# The side effects of evaluating an expression, each with the condition under which it happens. A key is either `FAULT`
# or the number of a primed variable that is read.
Effects = Mapping[int, Term]
FAULT = -1

# What an expression's term depends on, which decides how long the term may be cached.
_STATE, _LOCALS, _PRIMES = range(3)


class Lowered(NamedTuple):
    value: Term
    effects: Effects
    lifetime: int


class ExpressionLowering:
    def __init__(self, arithmetic: Arithmetic, current: Sequence[Term]) -> None:
        self.arithmetic = arithmetic
        self.terms = arithmetic.terms
        self.current = current
        self.primed = list(current)
        self._locals: dict[Local, Term] = {}
        self._lets: list[Local] = []
        self._memos: list[dict[Expr, Lowered]] = [{}, {}, {}]
        self._known = _Known(*self._memos)

    def at(self, current: Sequence[Term]) -> ExpressionLowering:
        """Return a lowering that has this one's locals, but evaluates in the state `current`."""
        other = ExpressionLowering(self.arithmetic, current)
        other._locals = dict(self._locals)
        return other

    def bind(self, local: Local, value: Term) -> None:
        if self._locals.get(local, value) is not value:
            self._memos[_LOCALS].clear()
            self._memos[_PRIMES].clear()
        self._locals[local] = value

    def let(self, local: Local, value: Term) -> None:
        """Binds a local until the next restart."""
        self.bind(local, value)
        self._lets.append(local)

    def restart(self) -> None:
        """Forgets what a body did, so that another can run from the same state."""
        self.prime_all(self.current)
        while self._lets:
            local = self._lets.pop()
            self.bind(local, self.terms.zero_like(local.real))

    def prime_all(self, values: Sequence[Term]) -> None:
        self.primed = list(values)
        self._memos[_PRIMES].clear()

    def prime(self, variable: int, value: Term) -> None:
        self.primed[variable] = value
        self._memos[_PRIMES].clear()

    def lower(self, root: Expr) -> Lowered:
        if isinstance(root, Const):  # constants make up most of a machine-written spec
            return Lowered(self._constant(root), {}, _STATE)
        known = self._known
        for expression in post_order([root], _compound_operands, known):
            parts = [self.lower(each) if isinstance(each, Const) else known[each] for each in operands_of(expression)]
            own = _PRIMES if isinstance(expression, Next) else _LOCALS if isinstance(expression, Local) else _STATE
            lifetime = max([own, *[part.lifetime for part in parts]])
            self._memos[lifetime][expression] = Lowered(*self._lower_one(expression, parts), lifetime)
        return known[root]

    def _constant(self, constant: Const) -> Term:
        return self.terms.constant(float(constant.value) if constant.real else int(constant.value))

    def checked(self, expression: Expr) -> tuple[Term, Term]:
        """Return the value and the fault condition of an expression that reads no primed variable."""
        value, effects, _ = self.lower(expression)
        return value, effects.get(FAULT, self.terms.false)

    def _lower_one(self, expression: Expr, parts: list[Lowered]) -> tuple[Term, Effects]:
        terms, values = self.terms, [part.value for part in parts]
        fault = terms.false
        match expression:
            case Const():
                return self._constant(expression), {}
            case Current():
                return self.current[expression.variable], {}
            case Next():
                return self.primed[expression.variable], {expression.variable: terms.true}
            case Local():
                unset = terms.zero_like(expression.real)  # the value if its `Let` or draw never ran
                return self._locals.setdefault(expression, unset), {}
            case Apply(operator="and" | "or"):
                return self._connective(expression.operator == "and", parts)
            case Apply(operator="if"):
                return self._conditional(parts)
            case Apply(operator="pick"):
                picked = [(terms.equal(values[0], terms.constant(i)), p) for i, p in enumerate(parts[1:]) if p.effects]
                return terms.pick(values[0], values[1:]), self._merged([(terms.true, parts[0]), *picked])
            case Apply():
                value, fault = self.arithmetic.apply(expression.operator, expression.real, values)
            case Lookup():
                value = terms.load(expression.column, values[0])
            case Find():
                value = self._find(expression.places, values)
            case Snap():
                value = real_domains.snap(terms, expression.grid, values[0])
            case Require():
                value, fault = values[1], terms.negate(values[0])
            case ReadLaw():
                value, fault = self._read_law(expression, values)
            case _:
                assert_never(expression)
        evaluated = [(terms.true, part) for part in parts if part.effects]
        return value, self._merged(evaluated, fault) if evaluated or fault is not terms.false else {}

    def _merged(self, evaluated: Iterable[tuple[Term, Lowered]], fault: Term | None = None) -> Effects:
        """Combine the effects of several parts, each of which is evaluated only where its condition holds."""
        terms = self.terms
        causes: dict[int, list[Term]] = {} if fault in (None, terms.false) else {FAULT: [fault or terms.false]}
        for condition, part in evaluated:
            for effect, cause in part.effects.items():
                causes.setdefault(effect, []).append(terms.all([condition, cause]))
        return {effect: terms.any(each) for effect, each in causes.items()}

    def _connective(self, is_and: bool, parts: list[Lowered]) -> tuple[Term, Effects]:
        terms, values = self.terms, [part.value for part in parts]
        evaluated, reached = [], terms.true
        for part in parts if any(part.effects for part in parts) else ():
            evaluated.append((reached, part))
            reached = terms.all([reached, part.value if is_and else terms.negate(part.value)])
        return terms.all(values) if is_and else terms.any(values), self._merged(evaluated)

    def _conditional(self, parts: list[Lowered]) -> tuple[Term, Effects]:
        terms, branches = self.terms, list(zip(parts[:-1:2], parts[1::2], strict=True))
        evaluated, reached, value = [], terms.true, parts[-1].value
        for condition, then in branches if any(part.effects for part in parts) else ():
            evaluated += [(reached, condition), (terms.all([reached, condition.value]), then)]
            reached = terms.all([reached, terms.negate(condition.value)])
        for condition, then in reversed(branches):
            value = terms.select(condition.value, then.value, value)
        return value, self._merged([*evaluated, (reached, parts[-1])])

    def _find(self, places: Mapping[tuple[int, ...], int], key: Sequence[Term]) -> Term:
        """Return a term that looks `key` up in `places`, and is -1 if it is missing.

        The keys' prefixes are renumbered one column at a time, so that the numbers stay small.
        """
        terms = self.terms
        columns = np.fromiter(chain.from_iterable(places), np.int64).reshape(len(places), len(key)).T
        codes, code, count = np.zeros(len(places), np.int64), terms.int_zero, 1
        for column, part in zip(columns, key, strict=True):
            if count > len(places):
                prefixes, codes = np.unique(codes, return_inverse=True)
                code, count = terms.position(prefixes, code), len(prefixes)
            values, ranks = np.unique(column, return_inverse=True)
            rank = terms.position(values, part)
            missing = terms.any([terms.less(code, terms.int_zero), terms.less(rank, terms.int_zero)])
            code = terms.select(missing, terms.constant(-1), terms.sum([(len(values), code), (1, rank)]))
            codes, count = codes * len(values) + ranks, count * len(values)
        order = np.argsort(codes)
        found = terms.position(codes[order], code)
        results = np.fromiter(places.values(), np.int64, len(places))[order]
        if (results == np.arange(len(results))).all():
            return found
        return terms.select(terms.less(found, terms.int_zero), found, terms.load(results, found))

    def _read_law(self, expression: ReadLaw, values: Sequence[Term]) -> tuple[Term, Term]:
        host_calls, count = self.arithmetic.host_calls, len(expression.arguments)

        def read(*given: float) -> float:
            at = given[count] if len(given) > count else math.nan
            return float(
                distributions.read(expression.reading, expression.law, given[:count], at, host_calls.most_outcomes)
            )

        return host_calls.value((expression.reading, expression.law), read, values, True)


def _compound_operands(expression: Expr) -> list[Expr]:
    return [each for each in operands_of(expression) if not isinstance(each, Const)]


class _Known(ChainMap[Expr, Lowered]):
    """A `ChainMap` of exactly three maps, with faster lookups than the general class."""

    def __contains__(self, key: object) -> bool:
        first, second, third = self.maps
        return key in first or key in second or key in third

    def __getitem__(self, key: Expr) -> Lowered:
        first, second, third = self.maps
        return first.get(key) or second.get(key) or third[key]

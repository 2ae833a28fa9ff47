"""Builds the deterministic automaton of a co-safe LTL formula, by formula progression.

A state of the automaton says what the rest of the path must still satisfy. It is a disjunction of clauses, and a clause
is a conjunction of obligations. To read a state of the model, each obligation is expanded into tests of that state and
obligations for the next one: `a U b` becomes `b | (a & X (a U b))`. Deciding the tests leaves the next state.

An obligation is met only by reading a state, even if it is `true`. So `X true` takes one step, as it does in PRISM.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import NamedTuple, TypeGuard

from mdpspec.interop.prism.frontend.ast import Place
from mdpspec.interop.prism.frontend.typed_expressions import Term
from mdpspec.interop.prism.translate.ltl import Formula
from mdpspec.support.dag import fold

MOST_STATES = 1_000
MOST_TRANSITIONS = 10_000
_MOST_WORK = 30_000_000  # Comparing this many pairs of clauses takes a second or two.


class Test(NamedTuple):
    """The condition has this value in the current state."""

    condition: Term
    value: bool


class Obligation(NamedTuple):
    """The formula holds from the next state on. A bounded operator has already used up `elapsed` steps."""

    formula: Formula
    elapsed: int = 0


Clause = frozenset[Test | Obligation]
Clauses = frozenset[Clause]
ACCEPT: Clauses = frozenset({frozenset()})
REJECT: Clauses = frozenset()


class Branch(NamedTuple):
    condition: Term
    if_true: Clauses
    if_false: Clauses


class Automaton(NamedTuple):
    # The transitions of each undecided state, beginning with the initial one, are the root of a decision diagram.
    transitions: dict[Clauses, Clauses]
    branches: dict[Clauses, Branch]  # These are the diagrams' inner nodes. Any other node is a state.

    def children(self, node: Clauses) -> Sequence[Clauses]:
        return self.branches[node][1:] if node in self.branches else ()


def automaton_of(formula: Formula, place: Place) -> Automaton:
    return _Progression(place).automaton(formula)


class _Progression:
    def __init__(self, place: Place) -> None:
        self._place, self._work = place, 0
        self._automaton = Automaton({}, {})
        self._expanded: dict[Obligation, Clauses] = {}

    def automaton(self, formula: Formula) -> Automaton:
        transitions, count = self._automaton.transitions, 0
        states = [_only(Obligation(formula))]
        known = {ACCEPT, REJECT, *states}
        path_counts: dict[Clauses, int] = {}

        def count_paths(node: Clauses, below: list[int]) -> int:
            if not below and node not in known:
                known.add(node)
                states.append(node)
            return sum(below) or 1

        for state in states:  # The list grows as new states are found.
            transitions[state] = self._any(self._all(self._expansions(clause)) for clause in state)
            count += fold(transitions[state], self._split, count_paths, path_counts)
            if len(states) > MOST_STATES:
                raise self._too_large(f"has over {MOST_STATES:,} states")
            if count > MOST_TRANSITIONS:
                raise self._too_large(f"has over {MOST_TRANSITIONS:,} transitions")
        return self._automaton

    def _expansions(self, clause: Clause) -> list[Clauses]:
        obligations = [item for item in clause if isinstance(item, Obligation)]
        return [fold(each, _due_now, self._combine, self._expanded) for each in obligations]

    def _combine(self, obligation: Obligation, parts: list[Clauses]) -> Clauses:
        formula, elapsed = obligation
        if condition := formula.condition:
            if condition.kind == "literal":
                return ACCEPT if condition.detail else REJECT
            return _only(Test(condition.operands[0], False) if condition.kind == "not" else Test(condition, True))
        if formula.kind == "next":
            return _only(Obligation(formula.operands[0]))
        if formula.kind in ("and", "or"):
            return self._all(parts) if formula.kind == "and" else self._any(parts)
        left, right = parts
        if elapsed == formula.latest:
            return right
        either, both = (self._any, self._all) if formula.kind == "until" else (self._all, self._any)
        is_early = elapsed < formula.earliest
        later = Obligation(formula, elapsed + (is_early or formula.latest is not None))
        goes_on = both([left, _only(later)])
        return goes_on if is_early else either([right, goes_on])

    def _split(self, node: Clauses) -> Sequence[Clauses]:
        """Branch on the first condition that the clauses test, if they test any."""
        tested = [item.condition for clause in node for item in clause if isinstance(item, Test)]
        if tested and node not in self._automaton.branches:
            condition = min(tested, key=lambda each: each.serial)
            outcomes = (self._given(node, Test(condition, value)) for value in (True, False))
            self._automaton.branches[node] = Branch(condition, *outcomes)
        return self._automaton.children(node)

    def _given(self, clauses: Clauses, test: Test) -> Clauses:
        opposite = Test(test.condition, not test.value)
        return self._simplified({clause - {test} for clause in clauses if opposite not in clause})

    def _any(self, parts: Iterable[Clauses]) -> Clauses:
        return self._simplified({clause for part in parts for clause in part})

    def _all(self, parts: Iterable[Clauses]) -> Clauses:
        return reduce(self._both, parts, ACCEPT)

    def _both(self, left: Clauses, right: Clauses) -> Clauses:
        self._charge((len(left) * len(right)) ** 2)  # This refuses a large product before it is in memory.
        return self._simplified({_without_implied(one | other) for one in left for other in right})

    def _simplified(self, clauses: set[Clause]) -> Clauses:
        """Drop each clause that asks for more than another one does."""
        self._charge(len(clauses) ** 2 + 5 * sum(map(len, clauses)))
        has_deadlines = any(_has_deadline(item) for clause in clauses for item in clause)
        if has_deadlines:
            self._charge(sum(map(len, clauses)) ** 2)
        follows = _follows if has_deadlines else frozenset.issubset
        return frozenset(
            clause for clause in clauses if not any(follows(each, clause) for each in clauses if each is not clause)
        )

    def _charge(self, work: int) -> None:
        self._work += work
        if self._work > _MOST_WORK:
            raise self._too_large("takes too long to build")

    def _too_large(self, how: str) -> Exception:
        hint = "use fewer temporal operators or smaller step bounds, or follow the formula with a module of the model"
        return self._place.unsupported(f"an LTL formula whose automaton {how}", hint)


def _only(item: Test | Obligation) -> Clauses:
    return frozenset({frozenset({item})})


def _has_deadline(item: Test | Obligation) -> TypeGuard[Obligation]:
    """Tell whether this is a bounded operator whose window has opened."""
    return isinstance(item, Obligation) and item.formula.latest is not None and item.elapsed >= item.formula.earliest


def _is_stricter(item: Test | Obligation, other: Test | Obligation) -> bool:
    """Compare two runs of one bounded operator: `F<=2 a` is stricter than `F<=3 a`, and `G<=3 a` than `G<=2 a`.

    Without this, `G (a => F<=k b)` would have a state for each of the 2^k sets of running deadlines.
    """
    if item[0] is not other[0] or not (_has_deadline(item) and _has_deadline(other)):
        return False
    return item.elapsed > other.elapsed if item.formula.kind == "until" else item.elapsed < other.elapsed


def _follows(clause: Clause, given: Clause) -> bool:
    return all(any(_is_stricter(each, item) for each in given) for item in clause - given)


def _without_implied(clause: Clause) -> Clause:
    running = [item for item in clause if _has_deadline(item)]
    return clause - {item for item in running if any(_is_stricter(each, item) for each in running)}


def _due_now(obligation: Obligation) -> list[Obligation]:
    """List the operands that are tested from the same state as the formula itself."""
    formula = obligation.formula
    return [] if formula.kind == "next" else [Obligation(each) for each in formula.operands]

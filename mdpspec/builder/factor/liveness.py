"""Liveness analysis: finds which values from before a cut the rest of a step needs."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from mdpspec.builder.symbolic.step import Step
from mdpspec.builder.symbolic.term import Linear, Sum, Term, parts_of, summands
from mdpspec.builder.symbolic.terms import Terms
from mdpspec.support.dag import post_order

_ADDRESSES = ("array", "host call", "peek")


@dataclass(frozen=True)
class Live:
    values: tuple[Term, ...]  # integers
    combinations: int  # an upper bound on the combinations of values that occur


class Liveness:
    """Liveness at one cut. `pending` has a bit for each draw not yet made, and a term that reads none is *known*.

    The leaves in `ambient` are available in every stage, and so are never live.
    """

    def __init__(self, terms: Terms, pending: int, sizes: Mapping[Term, int], ambient: int) -> None:
        self.terms = terms
        self.pending = pending
        self._sizes = sizes
        self._ambient = ambient

    def is_known(self, term: Term) -> bool:
        return not term.reads & self.pending

    def regrouped(self, step: Step) -> Step:
        """Joins the known parts of each sum into one, so that how a sum was spelled does not matter."""
        done: dict[Term, Term] = {}
        for term in post_order(step.terms(), lambda each: () if self.is_known(each) else each.parts, done):
            done[term] = term if self.is_known(term) or not term.parts else self._regroup(term, done)
        return step.mapped(done.__getitem__)

    def _regroup(self, term: Term, done: Mapping[Term, Term]) -> Term:
        terms, parts = self.terms, [done[part] for part in term.parts]
        known = [part for part in parts if self.is_known(part) and not part.is_constant]
        if len(known) > 1 and not term.real:
            match term.op:
                case "and" | "or" | "min" | "max":
                    joined = terms.operator(term.op, known, False)
                    return terms.rebuilt(term, [joined, *(part for part in parts if part not in known)])
                case "sum":
                    return self._regroup_sum(term, done)
        return terms.rebuilt(term, parts)

    def _regroup_sum(self, term: Sum, done: Mapping[Term, Term]) -> Term:
        terms = self.terms
        early = [(factor, part) for factor, part in summands(term) if self.is_known(part)]
        late = [(factor, done[part]) for factor, part in summands(term) if not self.is_known(part)]
        scale = math.gcd(*(factor for factor, _ in early)) * (1 if early[0][0] > 0 else -1)
        factors, parts_now = zip((scale, terms.sum((f // scale, part) for f, part in early)), *late, strict=True)
        return terms.make("sum", parts_now, False, term.bounds, Linear(term.data.constant, factors))

    def live(self, step: Step) -> Live:
        """Choose the live values of a regrouped step, with as few combinations as can be found."""
        values: list[Term] = []
        combinations = 1
        for group in _overlapping(self._without_derived(self._frontier(step.terms()))):
            leaves = [leaf for leaf in _leaves(group) if leaf.reads != self._ambient]
            places = self._without_derived({each.parts[0] if each.op == "load" else each for each in group})
            best = min(group, places, leaves, key=self._combinations)
            values += best
            combinations *= self._combinations(best)
        return Live(tuple(sorted(values, key=lambda term: term.number)), combinations)

    def _frontier(self, roots: Iterable[Term]) -> set[Term]:
        """Return the maximal known subterms of the roots that can be stored in a key."""

        def is_key(term: Term) -> bool:
            fits = term.op == "leaf" or not (term.real or term.op in _ADDRESSES)
            return self.is_known(term) and fits and bool(term.reads & ~self._ambient)

        return set(filter(is_key, post_order(roots, lambda each: () if is_key(each) else each.parts)))

    def _without_derived(self, frontier: set[Term]) -> list[Term]:
        available: dict[Term, bool] = {}
        kept = []
        for term in post_order(sorted(frontier, key=lambda each: each.number), parts_of, available):
            derived = term.reads == self._ambient if term.op == "leaf" else all(available[part] for part in term.parts)
            available[term] = derived or term in frontier
            if term in frontier and not derived:
                kept.append(term)
        return kept

    def _combinations(self, values: list[Term]) -> int:
        return math.prod(2**64 if value.real else self._sizes.get(value, value.size) for value in values)

    def renamed(self, step: Step, leaves: Mapping[Term, Term]) -> Step:
        """Rewrite the rest of the step in terms of new leaves, one for each live value."""
        return step.mapped(self.terms.substitution(step.terms(), leaves))


def _overlapping(values: list[Term]) -> list[list[Term]]:
    """Partition the values into groups, so that no two groups read the same leaf."""
    groups: dict[int, list[Term]] = {}
    for value in values:
        reads, group = value.reads, [value]
        for other in [each for each in groups if each & value.reads]:
            reads, group = reads | other, groups.pop(other) + group
        groups[reads] = group
    return list(groups.values())


def _leaves(roots: Iterable[Term]) -> list[Term]:
    return [term for term in post_order(roots, parts_of) if term.op == "leaf"]

"""Finds the guards that may hold in the same state.

A guard is widened to a few boxes, and guards whose boxes are apart exclude each other. Params are treated as unknowns,
so that what is found here stays true when `--set` changes them.
"""

from __future__ import annotations

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import combinations, count

from mdpspec.interop.prism.frontend.typed_expressions import Term
from mdpspec.support.dag import fold

# A box gives bounds on subjects. A subject is a Boolean term, or a sum of integer terms without its constant.
Box = dict[Hashable, tuple[float, float]]
Claim = tuple[Term, bool]

_MOST_BOXES = 8  # for one guard
_MOST_SUBJECTS = 128  # of one box
_FEW = 8  # So few boxes are not worth cutting apart.
_PAIRWISE = 48  # Up to this many boxes are compared in pairs where no cut helps.
_SAMPLE = 24
_ANYTHING = (-math.inf, math.inf)
_OPPOSITE = {"<": ">=", "<=": ">", "==": "!=", "!=": "==", ">=": "<", ">": "<="}


class Overlaps:
    def __init__(self) -> None:
        self._boxes: dict[Claim, list[Box]] = {}

    def layers(self, guards: Sequence[Term]) -> list[list[int]]:
        """Partition the guards' indices into few layers, so that at most one guard of a layer holds in any state."""
        groups_of: list[list[set[int]]] = [[] for _ in guards]
        for group in self._groups(guards):
            taken: set[int] = set()
            for place in group:
                groups_of[place].append(taken)
        layers: dict[int, list[int]] = defaultdict(list)
        for place, groups in enumerate(groups_of):
            first = max(map(len, groups), default=0)
            first = 0 if first < _PAIRWISE else first  # Searching a large group from 0 would take quadratic time.
            layer = next(each for each in count(first) if not any(each in taken for taken in groups))
            layers[layer].append(place)
            for taken in groups:
                taken.add(layer)
        return list(layers.values())

    def components(self, guards: Sequence[Term]) -> list[list[int]]:
        """Partition the guards' indices as finely as possible, so that guards of different parts never overlap."""
        leader = list(range(len(guards)))

        def root(place: int) -> int:
            while leader[place] != place:
                leader[place] = place = leader[leader[place]]
            return place

        for first, *others in self._groups(guards):
            for other in others:
                leader[root(other)] = root(first)
        components: dict[int, list[int]] = defaultdict(list)
        for place in range(len(guards)):
            components[root(place)].append(place)
        return list(components.values())

    def _groups(self, guards: Sequence[Term]) -> Iterator[set[int]]:
        """Yield groups such that any two guards that may overlap share one. Cuts avoid comparing all pairs."""
        if len(guards) < 2:
            return
        pending = [[(place, box) for place, guard in enumerate(guards) for box in self._widen(guard)]]
        budget = 100 * len(pending[0])
        while pending:
            boxes = pending.pop()
            budget -= len(boxes)
            if len(boxes) > _FEW and budget > 0 and (halves := _cut(boxes)):
                pending += halves
            elif len(boxes) > _PAIRWISE:
                yield {place for place, _ in boxes}
            else:
                yield from ({i, j} for (i, a), (j, b) in combinations(boxes, 2) if i != j and _touch(a, b))

    def _widen(self, guard: Term) -> list[Box]:
        return fold((guard, True), _parts, _combine, self._boxes)


def _cut(boxes: list[tuple[int, Box]]) -> list[list[tuple[int, Box]]] | None:
    """Split the boxes at the cut that separates the most pairs of a sample, unless too many lie across it."""
    bounds: dict[Hashable, list[tuple[float, float]]] = defaultdict(list)
    for _, box in boxes[:: max(len(boxes) // _SAMPLE, 1)]:
        for subject, ends in box.items():
            bounds[subject].append(ends)
    most, best, at = 0, None, 0.0
    for subject, found in bounds.items():
        lows, highs = map(sorted, zip(*found, strict=True))
        for high in set(highs):
            if (parted := bisect_right(highs, high) * (len(lows) - bisect_right(lows, high))) > most:
                most, best, at = parted, subject, high
    below = [each for each in boxes if each[1].get(best, _ANYTHING)[0] <= at]
    above = [each for each in boxes if each[1].get(best, _ANYTHING)[1] > at]
    return [below, above] if most and len(below) + len(above) <= 1.5 * len(boxes) else None


def _touch(one: Box, other: Box) -> bool:
    for subject, (low, high) in one.items():
        other_low, other_high = other.get(subject, _ANYTHING)
        if low > other_high or other_low > high:
            return False
    return True


def _parts(claim: Claim) -> list[Claim]:
    term, holds = claim
    if term.kind not in ("not", "and", "or", "let"):
        return []
    return [(part, holds != (term.kind == "not")) for part in term.operands]


def _combine(claim: Claim, parts: list[list[Box]]) -> list[Box]:
    """Return boxes that cover the states in which the term has the claimed value."""
    term, holds = claim
    itself: list[Box] = [{term: (holds, holds)}]
    match term.kind:
        case "literal":
            return [{}] if term.detail == holds else []
        case "not":
            return parts[0]
        case "let":
            return _intersection([itself, parts[0]])
        case "and" | "or" if holds == (term.kind == "and"):
            return _intersection(parts)
        case "and" | "or":
            union = [box for part in parts for box in part]
            return union if len(union) <= _MOST_BOXES else _intersection([itself, [_hull(union)]])
        case "comparison" if all(side.type == "int" for side in term.operands):
            return _compared(term.detail if holds else _OPPOSITE[term.detail], *term.operands)
    return itself


def _intersection(parts: list[list[Box]]) -> list[Box]:
    boxes: list[Box] = [{}]
    for part in sorted(parts, key=len):
        part = part if len(boxes) * len(part) <= _MOST_BOXES else [_hull(part)]
        pairs = [(box if len(part) == 1 else dict(box), other) for box in boxes for other in part]
        boxes = [box for box, other in pairs if _narrow(box, other)]
    return boxes


def _narrow(box: Box, other: Box) -> bool:
    """Intersect `box` with `other` in place, and tell whether anything is left."""
    for subject, ends in other.items():
        if subject in box:
            low, high = box[subject] = max(box[subject][0], ends[0]), min(box[subject][1], ends[1])
            if low > high:
                return False
        elif len(box) < _MOST_SUBJECTS:
            box[subject] = ends
    return True


def _hull(boxes: list[Box]) -> Box:
    shared = [subject for subject in boxes[0] if all(subject in box for box in boxes)]
    return {each: (min(box[each][0] for box in boxes), max(box[each][1] for box in boxes)) for each in shared}


def _compared(relation: str, left: Term, right: Term) -> list[Box]:
    factors: Counter[int] = Counter()
    limit = 0
    for side, term in ((1, left), (-1, right)):
        is_sum = term.kind == "arithmetic" and term.detail[0] in "+-"
        for sign, part in zip(("+", *term.detail), term.operands, strict=True) if is_sum else [("+", term)]:
            factor = side if sign == "+" else -side
            if part.kind == "literal":
                limit -= factor * part.detail
            else:
                factors[part.serial] += factor
    ranges: dict[str, list[tuple[float, float]]] = {
        "<": [(-math.inf, limit - 1)],
        "<=": [(-math.inf, limit)],
        "==": [(limit, limit)],
        "!=": [(-math.inf, limit - 1), (limit + 1, math.inf)],
        ">=": [(limit, math.inf)],
        ">": [(limit + 1, math.inf)],
    }
    flip = -1 if factors and factors[min(factors)] < 0 else 1
    subject = frozenset((serial, factor * flip) for serial, factor in factors.items())
    return [{subject: (low, high) if flip > 0 else (-high, -low)} for low, high in ranges[relation]]

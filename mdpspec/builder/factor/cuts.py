"""Orders a step's draws, and cuts it into stages where few values are live."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

from mdpspec.builder.factor.liveness import Live, Liveness
from mdpspec.builder.symbolic.state_encoding import StateKeys
from mdpspec.builder.symbolic.step import ActionFamily, DrawLoop, Results, Step
from mdpspec.builder.symbolic.term import Term, conjuncts, reads_of, summands
from mdpspec.builder.symbolic.terms import Terms

_REORDERED = 20  # the most draws that are reordered, since ordering takes cubic time
_CUTS, _LONGEST_STRIDE = 64, 16  # each place that is tried for a cut costs a pass over the step
_EXACT = 2**20  # integers up to this size may be paid piece by piece without losing digits


@dataclass(frozen=True)
class Stage:
    """The part of a step between two cuts. Its targets are the next stage's live values, or a state's key."""

    inputs: tuple[Term, ...]  # leaves for its node's key; the first stage reads the state instead
    step: Step
    base: Term | None = None  # if the next stage is a shared row, the offset that is added to its columns


class Cuts(NamedTuple):
    cost: int
    after: tuple[int, ...] = ()  # the number of draws before each cut
    shares_rows: bool = False


class Factoring:
    """One step, with its draws in the best order found. The leaves in `ambient` are available in every stage."""

    def __init__(self, keys: StateKeys, family: ActionFamily, step: Step, ambient: int = 0) -> None:
        self.terms = keys.terms
        self._ambient = ambient
        self._sizes = {draw.place: draw.outcomes for draw in step.draws} | _pinned(family.guard.value)
        self._widths: dict[frozenset[DrawLoop], int] = {}
        self.choices = math.prod(self._sizes.get(leaf, leaf.size) for leaf in keys.leaves) * family.most_actions
        self.step = self._ordered(in_pieces(self.terms, step))

    def widths(self) -> dict[int, int]:
        """Return an upper bound on the nodes of each candidate cut, keyed by the number of draws before the cut."""
        count = len(self.step.draws)
        stride = min(-(-count // _CUTS), _LONGEST_STRIDE)
        return {made: self._width(self.step, made) for made in range(0, count, stride)}

    def outcomes(self, begin: int, end: int | None = None) -> int:
        return math.prod(draw.outcomes for draw in self.step.draws[begin:end])

    def stages(self, cuts: Sequence[int]) -> list[Stage]:
        """Cut the step into stages. The last stage keeps the step's own targets."""
        stages = [Stage((), self.step)]
        for before, cut in zip([0, *cuts], cuts, strict=False):
            stages[-1:] = self.cut(stages[-1], cut - before, len(stages))
        return stages

    def cut(self, stage: Stage, made: int, number: int) -> tuple[Stage, Stage]:
        """Cut a stage in two after `made` draws. `number` distinguishes the new stage's leaves from earlier ones."""
        first, rest, live = self.split(stage.step, made)
        # A draw's own leaf has no useful bounds, so it is clamped before it goes into a key.
        tops = {draw.place: max(draw.count.high - 1, 0) for draw in first.draws}
        values = tuple(self.terms.clamp(value, 0, tops[value]) if value in tops else value for value in live.values)
        leaves = tuple(self.terms.leaf(("live", number, i), each.bounds, each.real) for i, each in enumerate(values))
        rest = self._liveness(rest.draws).renamed(rest, dict(zip(live.values, leaves, strict=True)))
        return Stage(stage.inputs, first.leading_to(values)), Stage(leaves, rest)

    def _liveness(self, rest: Sequence[DrawLoop]) -> Liveness:
        return Liveness(self.terms, reads_of(draw.place for draw in rest), self._sizes, self._ambient)

    def split(self, step: Step, made: int) -> tuple[Step, Step, Live]:
        """Split a step after `made` draws. Return the first part, the rest, and the live values between them."""
        first, rest = self.parted(step, made)
        liveness = self._liveness(rest.draws)
        rest = liveness.regrouped(rest)
        live = liveness.live(rest)
        return first.leading_to(live.values), rest, live

    def parted(self, step: Step, made: int) -> tuple[Step, Step]:
        liveness, results = self._liveness(step.draws[made:]), step.results

        def settled(known: bool) -> Results:
            return Results(
                payments=tuple(each for each in results.payments if liveness.is_known(each.amount) == known),
                faults=tuple(each for each in results.faults if liveness.is_known(each) == known),
                probes=tuple(each for each in results.probes if liveness.is_known(each[1]) == known),
            )

        rest = Step(step.draws[made:], replace(settled(False), targets=results.targets, ended=results.ended))
        return Step(step.draws[:made], settled(True)), rest

    def _width(self, step: Step, made: int) -> int:
        """Return an upper bound on the number of nodes of a cut after `made` draws."""
        if (draws := frozenset(step.draws[:made])) not in self._widths:
            self._widths[draws] = self.split(step, made)[2].combinations
        return self._widths[draws]

    def _ordered(self, step: Step) -> Step:
        """Order the draws greedily, always taking next the one that leaves the fewest live combinations."""
        for made in range(len(step.draws) - 1 if len(step.draws) <= _REORDERED else 0):
            done, rest = step.draws[:made], step.draws[made:]
            orders = []
            for draw in rest:
                others = tuple(other for other in rest if other is not draw)
                if all(map(self._liveness(others).is_known, (draw.count, draw.probability))):
                    orders.append(replace(step, draws=(*done, draw, *others)))
            step = min(orders, key=lambda order: self._width(order, made + 1))
        return step


def cheapest_from_each_cut(
    widths: Mapping[int, int], stage_cost: Callable[[int, int, int], int], finish: Callable[[int, int], Cuts]
) -> dict[int, Cuts]:
    """Return, for each cut, the cheapest sequence of cuts that begins with it.

    `stage_cost` takes the number of nodes in a stage and the cuts before and after it. `finish` prices the last stage,
    and takes only the first two of those.
    """
    best: dict[int, Cuts] = {}
    for made in reversed(list(widths)):
        later = islice((cut for cut in widths if cut > made), _CUTS)
        onward = [best[cut]._replace(cost=best[cut].cost + stage_cost(widths[made], made, cut)) for cut in later]
        way = min([finish(widths[made], made), *onward], key=lambda each: each.cost)
        best[made] = way._replace(after=(made, *way.after))
    return best


def _pinned(guard: Term) -> dict[Term, int]:
    """Return a size of 1 for each variable that the guard restricts to a single value."""
    return {test.parts[0]: 1 for test in conjuncts(guard) if test.op == "eq" and test.parts[1].is_constant}


def in_pieces(terms: Terms, step: Step) -> Step:
    """Splits rewards and faults, so that each piece is settled as soon as its own draws are made."""
    results, drawn = step.results, reads_of(draw.place for draw in step.draws)
    payments = [
        replace(each, amount=piece)
        for each in results.payments
        for piece in (_pieces(terms, each.amount) if each.amount.reads & drawn else [each.amount])
    ]
    faults = [part for fault in results.faults for part in (fault.parts if fault.op == "or" else (fault,))]
    return replace(step, results=replace(results, payments=tuple(payments), faults=tuple(faults)))


def _pieces(terms: Terms, amount: Term, depth: int = 8) -> list[Term]:
    def pieces(part: Term) -> list[Term]:
        return _pieces(terms, part, depth - 1)

    def scaled(factor: float, part: Term) -> list[Term]:
        return [terms.times(terms.constant(factor), piece) for piece in pieces(part)]

    parts = amount.parts
    match amount.op if depth else "":
        case "add":
            return [piece for part in parts for piece in pieces(part)]
        case "net":
            return pieces(parts[1])
        case "sub":
            return pieces(parts[0]) + scaled(-1.0, parts[1])
        case "neg":
            return scaled(-1.0, parts[0])
        case "mul" if len(varying := [part for part in parts if not part.is_constant]) == 1:
            return scaled(math.prod(part.value for part in parts if part.is_constant), varying[0])
        case "div" if parts[1].is_constant:
            return [terms.operator("div", (piece, parts[1]), True) for piece in pieces(parts[0])]
        case "select" if parts[2] is terms.zero:
            return [terms.select(parts[0], piece, terms.zero) for piece in pieces(parts[1])]
        case "real" if parts[0].op == "sum":
            whole = [terms.sum([each]) for each in summands(parts[0])] + [terms.constant(parts[0].data.constant)]
            if all(piece.low >= 0 for piece in whole) or all(max(-p.low, p.high) <= _EXACT for p in whole):
                return [terms.to_real(piece) for piece in whole]
    return [amount]

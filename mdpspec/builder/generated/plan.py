"""Plans a generated backup: its lanes, the stages of each step, the order of the states, and the stages' caches.

A variable is a *lane* if no draw changes its next value, and no draw depends on it. The lanes are the innermost axes of
a vector of values, so one pass over a step's outcomes gives its mean for all their values at once.

A later stage is worked out when it is first needed, and kept in a direct-mapped cache. States are visited with the
variables that stay live longest changing slowest, so the cache needs to hold only one *tile* of a stage's nodes.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile

from mdpspec.builder.factor.cuts import Cuts, Factoring, Stage, cheapest_from_each_cut, in_pieces
from mdpspec.builder.factor.plan import is_worth_factoring
from mdpspec.builder.symbolic.step import ActionFamily
from mdpspec.builder.symbolic.term import Term, reads_of
from mdpspec.builder.symbolic.transition_function import TransitionFunction
from mdpspec.builder.tuning import Tuning
from mdpspec.tensors.generated import Box

VECTOR = 8  # doubles in a line of the processor's cache
MOST_NODES = 2**44  # the most nodes in a stage; this leaves enough bits in a tag to tell backups apart

_NODE = 4  # what a node costs, in outcomes
# Blocks are enlarged up to this many states. Within a block, the code loops over the variables and need not decode them
# from an index.
_BLOCK = 2**10


@dataclass(frozen=True, eq=False)
class Cache:
    """A stage's cache. A line holds a node's tag, its expected reward and, from word `header`, its `width` values."""

    key: Term  # the key of the node that the previous stage leads to
    nodes: int
    lines: int
    width: int

    @property
    def header(self) -> int:
        return 2 if self.width == 1 else VECTOR

    @property
    def line_words(self) -> int:
        return self.header + (1 if self.width == 1 else -(-self.width // VECTOR) * VECTOR)


@dataclass(frozen=True)
class FamilyPlan:
    family: ActionFamily
    stages: Sequence[Stage]  # the last stage's only target is the index of the next state's first lane
    caches: Sequence[Cache]  # one for each stage except the first
    lane: Term


@dataclass(frozen=True)
class BackupPlan:
    box: Box
    outer: Sequence[int]  # the variables that number the blocks
    inner: Sequence[int]  # the variables that change within a block, slowest first
    lanes: int
    families: Sequence[FamilyPlan]

    @property
    def is_mostly_in_lanes(self) -> bool:
        """Whether the vector work in the first stages exceeds the work of looping over the choices."""
        in_lanes = sum(
            plan.caches[0].nodes * plan.stages[1].step.outcomes * (_NODE + self.lanes // (2 * VECTOR))
            for plan in self.families
            if plan.caches and plan.caches[0].width > 1
        )
        return in_lanes > self.box.size * sum(plan.family.most_actions for plan in self.families)


def plan_backup(dynamics: TransitionFunction, step: Term, tuning: Tuning) -> BackupPlan:
    """Plan a generated backup. `step` is the leaf for the step's number, which is available in every stage."""
    return _Planner(dynamics, step, tuning).plan()


class _Planner:
    def __init__(self, dynamics: TransitionFunction, step: Term, tuning: Tuning) -> None:
        self._families = dynamics.families
        self._keys = dynamics.keys
        self._terms = dynamics.terms
        self._ambient = step.reads
        self._tuning = tuning
        self._sizes = tuple(variable.size for variable in dynamics.keys.variables)

    def plan(self) -> BackupPlan:
        """Make the plan. The action family with the most work decides the lanes and the order of the states."""
        dominant = max(self._families, key=lambda family: family.most_actions * family.step.outcomes)
        lanes = self._lanes(dominant)
        staged = []
        for family in self._families:
            own_lanes = lanes if lanes and set(lanes) <= set(self._passing_through(family)) else []
            staged.append((family, self._stages(family, own_lanes), own_lanes))
        visited = self._visiting_order(next(stages for family, stages, _ in staged if family is dominant), lanes)
        order = tuple(sorted(visited, key=lanes.__contains__))
        outer = self._outer_count(visited, order)
        box = Box(self._sizes, order, self._count(visited[outer:]))
        plans = [self._laid_out(family, stages, own_lanes, box, visited) for family, stages, own_lanes in staged]
        return BackupPlan(box, visited[:outer], visited[outer:], self._count(lanes), plans)

    def _visiting_order(self, stages: Sequence[Stage], lanes: Sequence[int]) -> list[int]:
        """Order the variables, slowest first. A lane is never first, as that would leave one block and one thread."""
        kept = self._kept_variables(stages)
        visited = sorted(range(len(self._sizes)), key=lambda v: (-sum(v in each for each in kept), v in lanes))
        leader = [variable for variable in visited if variable not in lanes][:1]
        return list(dict.fromkeys([*leader, *visited]))

    def _outer_count(self, visited: Sequence[int], order: Sequence[int]) -> int:
        """Count the variables that number the blocks. A block is contiguous in a vector, so they lead both orders."""
        count = 0
        while count < len(order) and visited[count] == order[count]:
            count += 1
        while count > 1 and self._count(visited[count - 1 :]) <= _BLOCK:
            count -= 1
        return count

    def _count(self, variables: Sequence[int]) -> int:
        return math.prod(self._sizes[variable] for variable in variables)

    def _lanes(self, family: ActionFamily) -> list[int]:
        lanes = self._passing_through(family)
        while self._count(lanes) > self._tuning.most_lanes:
            lanes.pop(0)
        return lanes if self._count(lanes) >= self._tuning.least_lanes else []

    def _passing_through(self, family: ActionFamily) -> list[int]:
        """List the variables that could be lanes.

        Their next values range widely, and read nothing that the random part of the step reads.
        """
        if not family.step.draws or self._tuning.factoring == "never":
            return []
        step = in_pieces(self._terms, family.step)
        targets, results = step.results.targets, step.results
        drawn = reads_of(draw.place for draw in step.draws)
        outcomes = [*(payment.amount for payment in results.payments), *results.faults]
        outcomes += [happens for _, happens in results.probes]
        read = drawn | reads_of(term for term in outcomes if term.reads & drawn)
        read |= reads_of(term for draw in step.draws for term in (draw.count, draw.probability))
        read |= results.ended.reads if results.ended else 0
        passing = [place for place, target in enumerate(targets) if 2 * target.size > self._sizes[place] > 1]
        while True:
            read |= reads_of(target for place, target in enumerate(targets) if place not in passing)
            still = [place for place in passing if not targets[place].reads & read & ~self._ambient]
            if still == passing:
                return passing
            passing = still

    def _stages(self, family: ActionFamily, lanes: Sequence[int]) -> list[Stage]:
        """Cut a family's step into stages. With lanes, the first stage makes no draw and the lanes get no targets."""
        targets = enumerate(family.step.results.targets)
        step = family.step.leading_to(target for place, target in targets if place not in lanes)
        if not lanes and not is_worth_factoring(family, self._tuning):
            return [Stage((), step)]
        factoring = Factoring(self._keys, family, step, self._ambient)
        widths = {made: width for made, width in factoring.widths().items() if width < MOST_NODES or not made}

        def cost(nodes: int, begin: int, end: int | None = None) -> int:
            return nodes * (_NODE + factoring.outcomes(begin, end))

        if self._tuning.factoring == "always":
            return factoring.stages(list(widths))
        best = cheapest_from_each_cut(widths, cost, lambda nodes, made: Cuts(cost(nodes, made)))
        if lanes:
            return factoring.stages(best[0].after)
        ways = [way._replace(cost=way.cost + cost(factoring.choices, 0, cut)) for cut, way in best.items()]
        return factoring.stages(min([Cuts(cost(factoring.choices, 0)), *ways]).after)

    def _kept_variables(self, stages: Sequence[Stage]) -> list[dict[int, int]]:
        """Find, for each later stage, the state variables that are among its inputs, with their positions there."""
        variables = {leaf: variable for variable, leaf in enumerate(self._keys.leaves)}
        kept = []
        for stage, following in pairwise(stages):
            targets = enumerate(stage.step.results.targets)
            kept.append({variables[value]: place for place, value in targets if value in variables})
            variables = {following.inputs[place]: variable for variable, place in kept[-1].items()}
        return kept

    def _laid_out(
        self, family: ActionFamily, stages: Sequence[Stage], lanes: Sequence[int], box: Box, visited: Sequence[int]
    ) -> FamilyPlan:
        def index(variables: Sequence[int], codes: Sequence[Term]) -> Term:
            pairs = zip(variables, codes, strict=True)
            return self._terms.sum((box.stride(v), self._keys.digit(v, code)) for v, code in pairs)

        width, last = self._count(lanes), stages[-1]
        others = [variable for variable in range(len(self._sizes)) if variable not in lanes]
        row = index(others, last.step.results.targets)
        # A step that ends, or one that faults only later, may name a lane that does not exist.
        lane = self._terms.clamp(index(lanes, [family.step.results.targets[v] for v in lanes]), 0, width - 1)
        pairs = zip(stages, self._kept_variables(stages), strict=False)
        caches = [self._cache(stage.step.results.targets, kept, visited, width) for stage, kept in pairs]
        return FamilyPlan(family, [*stages[:-1], Stage(last.inputs, last.step.leading_to([row]))], caches, lane)

    def _cache(self, live: Sequence[Term], kept: dict[int, int], visited: Sequence[int], width: int) -> Cache:
        """Lay out a stage's cache, in which a node's line is its key modulo the number of lines.

        Once the slowest variables change, the nodes for their old values are never needed again.
        """
        slow = [kept[variable] for variable in visited if variable in kept]
        fixed = len(list(takewhile(kept.__contains__, visited)))
        digits = [live[place] for place in (*slow, *(place for place in range(len(live)) if place not in slow))]
        key, nodes = self._terms.int_zero, 1
        for digit in reversed(digits):
            key = self._terms.sum([(1, key), (nodes, digit)], -nodes * int(digit.low))
            nodes *= digit.size
        tile = math.prod(digit.size for digit in digits[fixed:])
        return Cache(key, nodes, min(tile, max(self._tuning.cache_words // (width + 2), 1)), width)

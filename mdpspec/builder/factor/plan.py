"""Plans the stages of each step for the stored graph, in which each cut is a layer of draw nodes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from mdpspec.builder.factor.cuts import Cuts, Factoring, Stage, cheapest_from_each_cut
from mdpspec.builder.symbolic.state_encoding import StateKeys
from mdpspec.builder.symbolic.step import ActionFamily, Step
from mdpspec.builder.symbolic.term import Term, reads_of, summands
from mdpspec.builder.symbolic.transition_function import TransitionFunction
from mdpspec.builder.tuning import Tuning

# The costs of building and then solving. The unit is the cost of evaluating one outcome.
_ENTRY, _SHARED_ENTRY, _NODE = 6, 4, 16

Plan = Sequence[Stage]


def plan(dynamics: TransitionFunction, tuning: Tuning, dense_numbering: bool) -> list[Plan]:
    """Plan the stages of each family of actions. `dense_numbering` says that a state's number is its key."""

    def stages(family: ActionFamily) -> Plan:
        if is_worth_factoring(family, tuning):
            planner = _Planner(family, dynamics.keys, dense_numbering and family.step.results.ended is None)
            cuts = planner.all_cuts() if tuning.factoring == "always" else planner.cheapest_cuts(tuning.least_saving)
            if cuts.after or cuts.shares_rows:
                return planner.stages(cuts)
        return [flat_stage(family.step, dynamics.keys.changed_key)]

    return [stages(family) for family in dynamics.families]


def is_worth_factoring(family: ActionFamily, tuning: Tuning) -> bool:
    if not family.step.draws or family.step.race or tuning.factoring == "never":
        return False
    has_many = family.step.outcomes > tuning.few_outcomes or family.most_actions > tuning.few_actions
    return has_many or tuning.factoring == "always"


def shares_rows(plans: Sequence[Plan]) -> bool:
    return any(stage.base for stages in plans for stage in stages)


def flat_stage(step: Step, key: Callable[[Sequence[Term]], list[Term]], inputs: tuple[Term, ...] = ()) -> Stage:
    """Return a single stage that makes all the remaining draws."""
    return Stage(inputs, step.keyed(key))


class _Planner:
    def __init__(self, family: ActionFamily, keys: StateKeys, may_share: bool) -> None:
        self._keys = keys
        self._may_share = may_share
        self._factoring = Factoring(keys, family, family.step)

    def all_cuts(self) -> Cuts:
        return Cuts(0, tuple(range(len(self._factoring.step.draws))), self._may_share)

    def cheapest_cuts(self, least_saving: int) -> Cuts:
        choices, widths = self._factoring.choices, self._factoring.widths()

        def stage_cost(nodes: int, begin: int, end: int) -> int:
            return self._cost(nodes, begin, end, widths[end])

        best = cheapest_from_each_cut(widths, stage_cost, self._finish)
        staged = [way._replace(cost=way.cost + stage_cost(choices, 0, cut)) for cut, way in sorted(best.items())]
        fixed = choices * _NODE  # the cost that every plan has
        flat = self._cost(choices, 0, None, self._keys.packing.box)
        worthwhile = [way for way in staged if least_saving * (way.cost - fixed) <= flat - fixed]
        return min([self._finish(choices, 0), *worthwhile], key=lambda way: way.cost)

    def stages(self, cuts: Cuts) -> Plan:
        *stages, last = self._factoring.stages(cuts.after)
        if cuts.shares_rows and (offsets := self._offsets(last.step)):
            base, step = offsets
            user, shared = self._factoring.cut(Stage(last.inputs, step), 0, len(stages) + 1)
            return [*stages, replace(user, base=base), shared]
        return [*stages, flat_stage(last.step, self._keys.key, last.inputs)]

    def _cost(self, nodes: int, begin: int, end: int | None, successors: int) -> int:
        outcomes = self._factoring.outcomes(begin, end)
        return nodes * (_NODE + outcomes + _ENTRY * min(outcomes, successors))

    def _finish(self, nodes: int, made: int) -> Cuts:
        """Return the cheaper way for `nodes` nodes to make all the remaining draws: with own rows or shared rows."""
        factoring, states = self._factoring, self._keys.packing.box
        own = Cuts(self._cost(nodes, made, None, states))
        if not self._may_share or not (offsets := self._offsets(factoring.parted(factoring.step, made)[1])):
            return own
        rows = self._cost(factoring.split(offsets[1], 0)[2].combinations, made, None, states)
        users = nodes * (_NODE + _SHARED_ENTRY * min(factoring.outcomes(made), states))
        return min(own, Cuts(rows + users, shares_rows=True))

    def _offsets(self, step: Step) -> tuple[Term, Step] | None:
        """Split the next state's number into a base that no draw changes, and a step that leads to the offset."""
        terms, drawn = self._keys.terms, reads_of(draw.place for draw in step.draws)
        (number,) = self._keys.key(step.results.targets)
        parts = list(summands(number)) if number.op == "sum" else [(1, number)]
        offset = terms.sum((factor, part) for factor, part in parts if part.reads & drawn)
        if offset.size >= 2**30:
            return None
        offset = terms.plus(offset, -int(offset.low))
        return terms.sum([(1, number), (-1, offset)]), step.leading_to([offset])

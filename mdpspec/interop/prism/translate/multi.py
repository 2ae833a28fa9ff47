"""Rewrites `multi(...)` as one objective, with a measure for each other part and a condition for each bound.

A spec sums its measures in the same way as its objective. So where the parts are summed in different ways, each becomes
a plain total: a flag remembers that its target was met, and a counter remembers how many steps were taken.
"""

from __future__ import annotations

from typing import NamedTuple

from mdpspec.diagnostics import Diagnostic
from mdpspec.interop.prism.frontend.ast import Node, Place, Query
from mdpspec.interop.prism.frontend.resolve import Reward, Rewards, System
from mdpspec.interop.prism.frontend.typed_expressions import Term
from mdpspec.interop.prism.translate.monitors import Monitors
from mdpspec.interop.prism.translate.objectives import Claim, Goal, Goals


class Measure(NamedTuple):
    name: str
    rewards: Rewards
    maximize: bool
    bound: Claim | None  # Its relation is `<=` or `>=`. A part with `=?` has no bound.


def objective_and_measures(goals: Goals, call: Node, monitors: Monitors) -> tuple[Goal, list[Measure]]:
    """The first part with `=?` is the objective. With no such part the objective is 0, so any feasible policy wins."""
    queries = _queries(call)
    parts = [goals.goal(query, monitors, may_use_horizon=False) for query in queries]
    if all(part.rewards and part.rewards.paid == "running" and _summing(part) == _summing(parts[0]) for part in parts):
        goal, structures = parts[0], [part.rewards for part in parts if part.rewards]
    else:
        totals = _Totals(goals.system, monitors)
        structures = [totals.of(part, query) for part, query in zip(parts, queries, strict=True)]
        goal = Goal(parts[0].maximize, structures[0], stop=totals.all_settled())
    measures = []
    for query, part, structure in zip(queries, parts, structures, strict=True):
        bound = query.threshold and Claim(query.threshold.relation[0] + "=", goals.level(query, query.threshold))
        if bound or query is not queries[0]:
            name = goals.scope.names.claim(structure.name or "total")
            measures.append(Measure(name, structure, part.maximize, bound))
    return goal._replace(maximize=True, rewards=Rewards("nothing", [])) if queries[0].threshold else goal, measures


def strict_bound_warnings(call: Node) -> list[Diagnostic]:
    """A spec has only weak conditions, which a policy can meet where it cannot meet the strict ones."""
    return [
        query.place.warning("strict", f"in `multi(...)`, `{relation}` is read as `{relation}=`")
        for query in _queries(call)
        if query.threshold and (relation := query.threshold.relation) in ("<", ">")
    ]


def tradeoff_advice(goal: Goal, measures: list[Measure], place: Place) -> list[Diagnostic]:
    """Say how to get the Pareto front, if several parts ask for a number."""
    axes = [(each.maximize, each.name) for each in measures if not each.bound]
    if not axes:
        return []
    left_out = ", but leaves out the bounds on the other parts" if len(axes) < len(measures) else ""
    if len(axes) > 1:  # `tradeoff` adds the objective by itself only to a single name.
        axes.insert(0, (goal.maximize, "objective"))
    options = " ".join(f"--{'maximize' if maximize else 'minimize'} {name}" for maximize, name in axes)
    hint = f"on the imported spec, `mdpspec tradeoff SPEC {options}` finds the Pareto front{left_out}"
    return [place.warning("tradeoff", "several parts ask for a number, and `solve` optimises only the first", hint)]


def _queries(call: Node) -> list[Query]:
    """List the parts, beginning with those that ask for a number."""
    queries = [part.query for part in call.operands if part.query]
    if len(queries) < len(call.operands):
        raise call.place.error("property", "each part of `multi(...)` must be a `P`, `R`, `S` or `T`")
    return sorted(queries, key=lambda query: query.threshold is not None)


def _summing(goal: Goal) -> object:
    """Return a key that is equal for goals whose rewards are summed in the same way."""
    return object() if goal.target else (goal.average, goal.discount, goal.horizon)


class _Totals:
    """Rewrites each goal as a reward structure whose expected total is the goal's value."""

    def __init__(self, system: System, monitors: Monitors) -> None:
        self._system, self._terms, self._monitors = system, system.scope.terms, monitors
        self._settled: list[Term] = []

    def of(self, goal: Goal, query: Query) -> Rewards:
        if goal.average or goal.discount:
            hint = "if one part is a long-run average or has a discount, every part must be summed in that way"
            raise query.place.unsupported(
                "`multi(...)` whose parts are not all averaged, or all discounted, alike", hint
            )
        if goal.horizon and self._system.has_time:
            raise query.place.unsupported("time bounds in `multi(...)` in continuous time")
        return self._rewards(goal, goal.rewards) if goal.rewards else self._probability(goal)

    def _rewards(self, goal: Goal, rewards: Rewards) -> Rewards:
        terms, monitors = self._terms, self._monitors
        if goal.horizon and rewards.paid == "final":
            counts, over = monitors.steps_taken("==", goal.horizon), [monitors.steps_taken(">", goal.horizon)]
        else:
            decided = terms.some(filter(None, [goal.target, goal.stop]))
            over = [monitors.has_held(decided), decided] if goal.target else []
            over += [monitors.steps_taken(">=", goal.horizon)] if goal.horizon else []
            counts = terms.negation(terms.some(over))
        self._settled.append(terms.some(over))
        return Rewards(rewards.name, [item._replace(guard=terms.every([counts, item.guard])) for item in rewards.items])

    def _probability(self, goal: Goal) -> Rewards:
        """To reach a target, pay 1 when it is first met. To avoid one, pay 1 at the start and take it back then."""
        terms, monitors = self._terms, self._monitors
        hit, miss = (goal.target, goal.avoid) if goal.target else (goal.avoid, goal.stop)
        assert hit is not None
        over = [monitors.has_held(terms.some(filter(None, [hit, miss])))]
        over += [monitors.steps_taken(">", goal.horizon)] if goal.horizon else []
        self._settled.append(terms.some(over))
        first_hit = terms.every([terms.negation(terms.some(over)), hit])
        if goal.target:
            return Rewards("reached", [Reward(None, first_hit, terms.literal(1))], "at once")
        at_start = terms.negation(monitors.steps_taken(">", terms.literal(0)))
        items = [Reward(None, at_start, terms.literal(1)), Reward(None, first_hit, terms.literal(-1))]
        return Rewards("avoided", items, "at once")

    def all_settled(self) -> Term | None:
        """Return the condition under which nothing more is paid, so that the states beyond need not be built."""
        settled = self._terms.every(self._settled)
        return None if settled is self._terms.false else settled

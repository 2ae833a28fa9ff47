"""Rewrites one `P`, `R`, `S` or `T` as a goal, which holds the clauses of a spec's objective."""

from __future__ import annotations

from typing import NamedTuple

from mdpspec.diagnostics import did_you_mean
from mdpspec.interop.prism.frontend.ast import REWARD_PATHS, Node, Query, Threshold
from mdpspec.interop.prism.frontend.resolve import Reward, Rewards, System
from mdpspec.interop.prism.frontend.typed_expressions import Term
from mdpspec.interop.prism.translate.bounds import constant, require_defined, window_of
from mdpspec.interop.prism.translate.ltl import temporal_nodes
from mdpspec.interop.prism.translate.monitors import Monitors
from mdpspec.interop.prism.translate.paths import as_reach, by_automaton
from mdpspec.interop.prism.translate.rewards import chosen_structure


class Sides(NamedTuple):
    """The opponents and nature's aim. All objectives of one spec share them."""

    opponents: frozenset[str] = frozenset()  # the players outside the coalition
    nature_helps: bool = False


class Claim(NamedTuple):
    relation: str
    level: Term


class Goal(NamedTuple):
    maximize: bool = True
    rewards: Rewards | None = None  # A probability has no rewards.
    average: bool = False
    discount: Term | None = None
    horizon: Term | None = None
    target: Term | None = None
    avoid: Term | None = None
    stop: Term | None = None  # The answer is settled where this holds, so the spec gets a `terminal`.
    sides: Sides = Sides()

    @property
    def terms(self) -> list[Term]:
        paid = [term for item in self.rewards.items for term in (item.guard, item.amount)] if self.rewards else []
        return list(filter(None, [self.discount, self.horizon, self.target, self.avoid, self.stop, *paid]))


class Goals:
    def __init__(self, system: System) -> None:
        self.system, self.scope, self.terms = system, system.scope, system.scope.terms
        self._time = self._indicator("time" if system.has_time else "steps", self.terms.true)

    def goal(self, query: Query, monitors: Monitors, may_use_horizon: bool = True) -> Goal:
        """`may_use_horizon` is false in `multi(...)`, whose parts cannot rely on `step` or on a `final reward`."""
        self._require_meaning(query)
        if query.operator == "P":
            goal = self._probability(query.path, monitors, may_use_horizon)
        elif query.operator == "S":
            goal = Goal(rewards=self._indicator("share", self._condition(query.path)), average=True)
        else:
            goal = self._expectation(query, monitors)
        require_defined(goal.terms)
        # A threshold must hold for every policy, so the worst one counts. A coalition only needs one that meets it.
        worst, best = ("max", "min") if query.threshold and "<" in query.threshold.relation else ("min", "max")
        aims = query.optimum or (worst if query.coalition is None else best + worst)
        ours, natures = aims[-3:] if self.system.is_chain else aims[:3], aims[-3:]
        sides = Sides(self._opponents(query), self.system.has_intervals and ours == natures)
        return goal._replace(maximize=ours == "max", sides=sides)

    def _opponents(self, query: Query) -> frozenset[str]:
        players, coalition = self.system.players, query.coalition
        if coalition is not None and self.system.type != "smg":
            raise query.place.unsupported("the strategy operator `<<...>>` outside an `smg`")
        if coalition is None or coalition == ("*",):
            return frozenset()
        by_name = {str(number): name for number, name in enumerate(players, 1)} | {name: name for name in players}
        for name in coalition:
            if name not in by_name:
                raise query.place.error("unknown", f"there is no player `{name}`", did_you_mean(name, players))
        return frozenset(players) - {by_name[name] for name in coalition}

    def level(self, query: Query, threshold: Threshold) -> Term:
        level = constant(self.scope, threshold.level, "double", "a threshold")
        if query.operator in "PS" and not 0 <= (self.terms.value(level) or 0) <= 1:
            raise threshold.level.place.error("property", "a threshold on a probability must be from 0 to 1")
        return level

    def _require_meaning(self, query: Query) -> None:
        operator, place = query.operator, query.place
        if not (query.optimum or query.threshold or (self.system.is_chain and not self.system.has_intervals)):
            where = "with intervals" if self.system.is_chain else f"in an `{self.system.type}`"
            message = f"{where}, `{operator}=?` depends on the choices"
            raise place.error("property", message, f"ask for `{operator}min=?` or `{operator}max=?`")
        if query.structure and operator != "R":
            raise place.error("property", f"`{operator}` takes no reward structure")
        if query.path.operator in REWARD_PATHS and operator != "R":
            raise place.error("property", f"`{query.path.operator}` goes only with `R`")

    def _condition(self, node: Node) -> Term:
        return self.scope.typed(node, "bool", "a condition on states")

    def _indicator(self, name: str, condition: Term) -> Rewards:
        return Rewards(name, [Reward(None, condition, self.terms.literal(1))])

    def _probability(self, path: Node, monitors: Monitors, may_use_horizon: bool) -> Goal:
        terms = self.terms
        target, failed, (earliest, latest), is_negated = as_reach(self.system, path, monitors)
        if earliest and earliest is latest and not failed and may_use_horizon and path.operator != "X":
            rewards = self._indicator("chance", terms.negation(target) if is_negated else target)
            rewards.paid = "final"
            return Goal(rewards=rewards, horizon=latest)
        if earliest:
            if self.system.has_time and not may_use_horizon:
                raise path.place.unsupported("time bounds in `multi(...)` in continuous time")
            if self.system.has_time or (latest and may_use_horizon):
                has_begun = terms.comparison(">=", clock_of(self.system), earliest)
            else:
                has_begun = monitors.steps_taken(">=", earliest)
            target = terms.every([has_begun, target])
        if is_negated:
            return Goal(horizon=latest, avoid=target, stop=failed and terms.every([failed, terms.negation(target)]))
        return Goal(horizon=latest, target=target, avoid=failed)

    def _expectation(self, query: Query, monitors: Monitors) -> Goal:
        system, path = self.system, query.path
        rewards = self._time if query.operator == "T" else chosen_structure(system, query.structure, query.place)
        match path.operator:
            case "S":
                return Goal(rewards=rewards, average=True)
            case "I":
                of_states = [item for item in rewards.items if item.label is None]
                return Goal(rewards=Rewards(rewards.name, of_states, "final"), horizon=window_of(system, path).latest)
            case "C":
                return self._cumulative(rewards, path)
            case "F" | "U" if path.bounds:
                what = "a reward bound" if path.bounds[0].structure else "a time or step bound"
                hint = "`C<=t` sums the rewards up to a time"
                raise path.place.unsupported(f"`{query.operator}` with {what} on `{path.operator}`", hint)
            case "F" if not temporal_nodes(path.operands[0]):
                return Goal(rewards=rewards, target=self._condition(path.operands[0]))
        reach = by_automaton(system, path, monitors, must_be_co_safe=True)
        return Goal(rewards=rewards, target=reach.target, stop=reach.failed)

    def _cumulative(self, rewards: Rewards, path: Node) -> Goal:
        if any(bound.structure for bound in path.bounds):
            raise path.place.unsupported("reward bounds on `C`")
        if any(bound.low for bound in path.bounds):
            raise path.place.unsupported("a lower bound on `C`")
        if path.operands and self.system.has_time:
            raise path.place.unsupported("`discount=` in continuous time")
        discount = constant(self.scope, path.operands[0], "double", "a discount") if path.operands else None
        if discount and not 0 <= (self.terms.value(discount) or 0) <= 1:
            raise path.place.error("property", "a discount must be from 0 to 1")
        return Goal(rewards=rewards, discount=discount, horizon=window_of(self.system, path).latest)


def clock_of(system: System) -> Term:
    """Return the spec's own `time` or `step`.

    Both have the type `int` here, which keeps them from being wrapped in `double(...)`: a spec reads `time` only where
    it is compared directly.
    """
    return system.scope.terms.make("variable", "int", (), "time" if system.has_time else "step")

"""What one `P`, `R`, `S` or `T` asks of a model, in the terms of a spec's objectives."""

from __future__ import annotations

from typing import NamedTuple

from mdpspec.diagnostics import did_you_mean
from mdpspec.interop.prism.frontend.ast import REWARD_PATHS, TEMPORAL, Node, Query, Threshold, Type
from mdpspec.interop.prism.frontend.resolve import Reward, Rewards, System
from mdpspec.interop.prism.frontend.typed_expressions import Term


class Sides(NamedTuple):
    """Who else has a choice. One spec has the same sides under all its objectives."""

    opponents: frozenset[str] = frozenset()  # the players outside the coalition
    nature_helps: bool = False


class Goal(NamedTuple):
    maximize: bool = True
    rewards: Rewards | None = None  # none for a probability
    average: bool = False
    discount: Term | None = None
    horizon: Term | None = None
    target: Term | None = None
    avoid: Term | None = None
    stop: Term | None = None  # where the question is settled, so that the spec needs a `terminal`
    sides: Sides = Sides()

    @property
    def terms(self) -> list[Term]:
        paid = [term for item in self.rewards.items for term in (item.guard, item.amount)] if self.rewards else []
        return list(filter(None, [self.discount, self.horizon, self.target, self.avoid, self.stop, *paid]))


class Goals:
    def __init__(self, system: System) -> None:
        self.system, self.scope, self.terms = system, system.scope, system.scope.terms
        self.step = self.terms.make("variable", "int", (), "step")
        self._time = self._indicator("time" if system.has_time else "steps", self.terms.true)

    def goal(self, query: Query) -> Goal:
        self._require_meaning(query)
        if query.operator == "P":
            goal = self._probability(query.path)
        elif query.operator == "S":
            goal = Goal(rewards=self._indicator("share", self._condition(query.path)), average=True)
        else:
            goal = self._expectation(query)
        if goal.horizon and self.system.has_time and not all(each.is_timed for each in self.system.commands):
            raise query.place.unsupported("time bounds in an `ma` that has `[]` commands")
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
        level = self._constant(threshold.level, "double", "a threshold")
        if query.operator in "PS" and not 0 <= (self.terms.value(level) or 0) <= 1:
            raise threshold.level.place.error("property", "a threshold on a probability must be from 0 to 1")
        return level

    def _constant(self, node: Node, wanted: Type, what: str) -> Term:
        term = self.scope.typed(node, wanted, what)
        require_defined([term])
        if term.varies or self.terms.value(term) is None:
            raise node.place.error("property", f"{what} must be a constant")
        return term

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

    def _probability(self, path: Node) -> Goal:
        """Each path formula is `hold U target`, or the negation of one."""
        terms, is_negated = self.terms, False
        while path.operator == "!":
            path, is_negated = path.operands[0], not is_negated
        hold, target = self._as_until(path)
        is_negated ^= path.operator in ("G", "W", "R")
        earliest, latest = self._window(path)
        if earliest and earliest is latest and hold is terms.true and path.operator != "X":
            rewards = self._indicator("chance", terms.negation(target) if is_negated else target)
            rewards.paid = "final"
            return Goal(rewards=rewards, horizon=latest)
        if earliest and (self.system.has_time or not latest):
            where = "in continuous time" if self.system.has_time else "without an upper one"
            raise path.place.unsupported(f"a lower time bound {where}", f"`F=t` and `{path.operator}<=t` are read")
        if earliest:
            target = terms.every([terms.comparison(">=", self.step, earliest), target])
        failed = None if hold is terms.true else terms.negation(hold)
        if is_negated:
            return Goal(horizon=latest, avoid=target, stop=failed and terms.every([failed, terms.negation(target)]))
        return Goal(horizon=latest, target=target, avoid=failed)

    def _as_until(self, path: Node) -> tuple[Term, Term]:
        """The two sides of the `U` that the path is, or for `G`, `W` and `R` that it denies."""
        terms, deny = self.terms, self.terms.negation
        sides = [self._condition(side) for side in (path.operands if path.operator in TEMPORAL else [path])]
        match path.operator:
            case "U":
                return sides[0], sides[1]
            case "G":
                return terms.true, deny(sides[0])
            case "W":
                return deny(sides[1]), terms.every(map(deny, sides))
            case "R":
                return deny(sides[0]), deny(sides[1])
        return terms.true, sides[0]

    def _window(self, path: Node) -> tuple[Term | None, Term | None]:
        """The first and the last time at which the operator looks. None sets no limit."""
        terms, bound = self.terms, path.bound
        if path.operator == "X":
            if bound or self.system.has_time:
                raise path.place.unsupported("`X` with a bound" if bound else "`X` in continuous time")
            return terms.literal(1), terms.literal(1)
        if bound is None:
            return None, None if path.operator in (*TEMPORAL, "C") else terms.literal(0)
        nudge = bound.is_strict and not self.system.has_time
        earliest = self._time_of(bound.earliest, "+" if nudge else "") if bound.earliest else None
        latest = self._time_of(bound.latest, "-" if nudge else "") if bound.latest else None
        if earliest and earliest.kind == "literal" and earliest.detail == 0:
            return None, latest
        if earliest and latest and terms.value(terms.comparison(">", earliest, latest)):
            raise path.place.error("property", "this interval is empty")
        return earliest, latest

    def _time_of(self, node: Node, nudge: str) -> Term:
        if self.system.has_time:
            time = self._constant(node, "double", "a time bound")
        else:
            time = self._constant(node, "int", "a step bound")
        time = self.terms.arithmetic(nudge, (time, self.terms.literal(1)))
        if (self.terms.value(time) or 0) < 0:
            raise node.place.error("property", "this bound allows fewer than 0 steps or units of time")
        return time

    def _expectation(self, query: Query) -> Goal:
        path = query.path
        rewards = self._time if query.operator == "T" else self._rewards(query)
        match path.operator:
            case "S":
                return Goal(rewards=rewards, average=True)
            case "I":
                of_states = [item for item in rewards.items if item.label is None]
                return Goal(rewards=Rewards(rewards.name, of_states, "final"), horizon=self._window(path)[1])
            case "C":
                if path.operands and self.system.has_time:
                    raise path.place.unsupported("`discount=` in continuous time")
                discount = self._constant(path.operands[0], "double", "a discount") if path.operands else None
                if discount and not 0 <= (self.terms.value(discount) or 0) <= 1:
                    raise path.place.error("property", "a discount must be from 0 to 1")
                return Goal(rewards=rewards, discount=discount, horizon=self._window(path)[1])
            case "F" if not path.bound:
                return Goal(rewards=rewards, target=self._condition(path.operands[0]))
            case "F":
                raise path.place.unsupported(f"`{query.operator}` with a step bound on `F`")
        shown = f"`{path.operator}`" if path.operator in TEMPORAL else "a path formula other than `F`"
        raise path.place.unsupported(f"`{query.operator}` with {shown}", "it reads `F`, `C`, `C<=t`, `I=t` and `S`")

    def _rewards(self, query: Query) -> Rewards:
        structures, chosen = self.system.rewards, query.structure
        if chosen and chosen.operator == "label":
            found, wanted = [each for each in structures if each.name == chosen.text], f' "{chosen.text}"'
        elif chosen:
            number = int(self.terms.value(self._constant(chosen, "int", "the number of a reward structure")) or 0)
            found, wanted = structures[number - 1 : number] if number > 0 else [], f" number {number}"
        else:
            found, wanted = structures[:1], ""
        if len(found) != 1:
            names = ", ".join(f'"{each.name}"' for each in structures if each.name)
            message = f"the model has {'more than one' if found else 'no'} reward structure{wanted}"
            raise query.place.error("unknown", message, f"it has {names}" if names else None)
        return found[0]


def require_defined(terms: list[Term]) -> None:
    for term in terms:
        if term.missing:
            raise term.missing.undefined()

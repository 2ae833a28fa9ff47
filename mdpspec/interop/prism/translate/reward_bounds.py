"""Rewrites a bound on the reward of a path, as in `F{"energy"}<=5`, as a monitor that counts that reward."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from fractions import Fraction

from mdpspec.interop.prism.frontend.ast import Bound, Node, Place
from mdpspec.interop.prism.frontend.resolve import Reward, Rewards, System
from mdpspec.interop.prism.frontend.typed_expressions import Term, Terms
from mdpspec.interop.prism.translate.bounds import constant, require_defined, require_not_empty
from mdpspec.interop.prism.translate.monitors import Monitor, Monitors
from mdpspec.interop.prism.translate.rewards import chosen_structure
from mdpspec.interop.prism.translate.state_checks import never
from mdpspec.support.dag import fold

_LARGEST_DENOMINATOR = 10**9
_LARGEST_COUNT = 10**12  # Doubles still count whole units exactly here.
_NEGATIVE = "a reward that a path formula bounds must not be negative"


def count_reward(system: System, bound: Bound, place: Place, monitors: Monitors) -> tuple[Term, Term]:
    """Return the conditions under which the reward so far is within the bound, and has passed it for good."""
    terms = system.scope.terms
    rewards = chosen_structure(system, bound.structure, place)
    require_defined([term for item in rewards.items for term in (item.guard, item.amount)])
    if system.has_time and any(item.label is None for item in rewards.items):
        hint = "only the rewards of commands can be counted; a state's reward grows steadily while time passes"
        raise place.unsupported("reward bounds on the rewards of states in continuous time", hint)
    counter = _Counter(system, rewards, place, monitors)
    least = counter.least(bound.low, bound.is_strict) if bound.low else None
    most = counter.most(bound.high, bound.is_strict) if bound.high else None
    require_not_empty(system.scope, bound, place)
    # Nothing changes once the count has passed the upper end or, where there is none, has reached the lower end.
    count = counter.counted_up_to(terms.sum([most, terms.literal(1)]) if most else least or terms.literal(0))
    limits = [terms.comparison(relation, count, end) for relation, end in ((">=", least), ("<=", most)) if end]
    return terms.every(limits), terms.comparison(">", count, most) if most else terms.false


class _Counter:
    """Counts a reward structure in whole multiples of one unit. The unit is 1 where all its rewards are integers."""

    def __init__(self, system: System, rewards: Rewards, place: Place, monitors: Monitors) -> None:
        self._system, self._terms, self._place = system, system.scope.terms, place
        self._rewards, self._monitors = rewards, monitors
        reals = [item.amount for item in rewards.items if item.amount.type == "double"]
        self._unit = Fraction(1)
        if reals:
            monitors.freeze(reals)
            known: dict[Term, Fraction | None] = {}
            units = [fold(item.amount, _summands, self._unit_of, known) for item in rewards.items]
            if (unit := _common_unit(units)) is None:
                hint = "use integers, or constant fractions such as 0.25, or such a fraction times an integer"
                raise place.unsupported("reward bounds on rewards that are not multiples of one unit", hint)
            self._unit = unit or self._unit

    def least(self, node: Node, is_strict: bool) -> Term:
        """Return the least count that meets a lower bound."""
        return self._whole(node, not is_strict, shift=int(is_strict))

    def most(self, node: Node, is_strict: bool) -> Term:
        """Return the greatest count that meets an upper bound. It is -1 for `<0`."""
        return self._whole(node, is_strict, shift=-int(is_strict))

    def _whole(self, node: Node, rounds_up: bool, shift: int) -> Term:
        terms, level = self._terms, constant(self._system.scope, node, "double", "a reward bound")
        value = terms.value(level) or 0
        if value < 0 or math.isnan(value):
            raise node.place.error("property", "a reward bound must be a number, and must not be negative")
        if value > _LARGEST_COUNT * self._unit:
            raise node.place.unsupported(f"a reward bound of over {_LARGEST_COUNT:,} times the unit {self._unit}")
        if level.type == "int" and self._unit == 1:
            return terms.sum([level, terms.literal(shift)]) if shift else level
        self._monitors.freeze([level])
        units = (_as_fraction(value) or Fraction(value)) / self._unit
        return terms.literal((math.ceil(units) if rounds_up else math.floor(units)) + shift)

    def counted_up_to(self, limit: Term) -> Term:
        """Add the monitor, and return its variable."""
        terms, names, name = self._terms, self._system.scope.names, self._rewards.name or "reward"
        count = self._monitors.variable(f"{name}_so_far", "int", limit)
        amounts: dict[str | None, list[Term]] = defaultdict(list)
        for item in self._rewards.items:
            amounts[item.label].append(self._in_units(item))
        totals = {label: terms.brief(terms.sum(parts), lambda: names.claim(name)) for label, parts in amounts.items()}
        of_state = [totals[None]] if None in totals else []

        def after(added: list[Term]) -> Term:
            return terms.make("call", "int", [terms.sum([count.term, *added]), limit], "min") if added else count.term

        by_label = {label: after([*of_state, total]) for label, total in totals.items() if label is not None}
        self._monitors.add(Monitor(count, after(of_state), by_label))
        return count.term

    def _in_units(self, item: Reward) -> Term:
        terms, amount, zero = self._terms, item.amount, self._terms.literal(0)
        value = None if amount.varies else terms.value(amount)
        if value is not None and value < 0:
            raise self._place.error("property", _NEGATIVE)
        if amount.type == "int":  # The unit then divides 1.
            units = terms.product([amount, terms.literal(self._unit.denominator)])
        elif value is not None:
            units = terms.literal(min(round(Fraction(value) / self._unit), _LARGEST_COUNT + 1))
        else:
            scaled = terms.product([amount, terms.literal(float(1 / self._unit))])
            units = terms.make("call", "int", [terms.sum([scaled, terms.literal(0.5)])], "floor")
        if amount.kind != "literal" and units.kind != "literal":
            # A count that could fall again would be wrong once it has been cut off at its limit.
            error = self._place.error("property", _NEGATIVE)
            is_negative = never(self._system, "a_bounded_reward_is_negative", terms.comparison("<", units, zero), error)
            units = terms.conditional(is_negative, zero, units)
        return units if item.guard is terms.true else terms.conditional(item.guard, units, zero)

    def _unit_of(self, term: Term, units: list[Fraction | None]) -> Fraction | None:
        """Find a number of which every value of the term is a whole multiple."""
        if term.type == "int":
            return Fraction(1)
        if not term.varies and term.kind != "map" and not (term.kind == "let" and units):
            value = self._terms.value(term)
            return None if value is None else _as_fraction(abs(value))
        if term.kind == "arithmetic" and term.detail[0] not in "+-":
            return _unit_of_product(self._terms, term, units)
        return _common_unit(units) if units else None


def _summands(term: Term) -> Sequence[Term]:
    """List the operands from whose units the unit of the term follows."""
    match term.kind:
        case "if":
            return [*term.operands[1::2], term.operands[-1]]
        case "map":
            return term.operands[1::2]
        case "index":
            return term.operands[:1]
        case "call" if term.detail not in ("min", "max"):
            return ()
    return term.operands


def _unit_of_product(terms: Terms, product: Term, units: list[Fraction | None]) -> Fraction | None:
    result = Fraction(1)
    for sign, factor, unit in zip(("*", *product.detail), product.operands, units, strict=True):
        divisor = terms.value(factor) if sign == "/" else None
        if sign == "*" and unit is not None:
            result *= unit
        elif divisor and (fraction := _as_fraction(abs(divisor))):
            result /= fraction
        else:
            return None
    return result


def _common_unit(units: Sequence[Fraction | None]) -> Fraction | None:
    known = [unit for unit in units if unit is not None]
    denominator = math.lcm(*(unit.denominator for unit in known))
    if len(known) < len(units) or denominator > _LARGEST_DENOMINATOR:
        return None
    return Fraction(math.gcd(*(unit.numerator for unit in known)), denominator)


def _as_fraction(value: float) -> Fraction | None:
    """Find the simple fraction that a double stands for, such as 1/10 for 0.1."""
    largest = 10
    while math.isfinite(value) and largest <= _LARGEST_DENOMINATOR:
        fraction = Fraction(value).limit_denominator(largest)
        if math.isclose(fraction, value, rel_tol=1e-15):
            return fraction
        largest *= 10
    return None

"""Lists the actions that a spec may offer, without visiting its states."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import product

from mdpspec.diagnostics import Diagnostic, UsageError
from mdpspec.ir.expressions import Const, Current, Local, Number
from mdpspec.ir.interpreter.interpreter import Choice, State, value_of
from mdpspec.ir.operators import Fault
from mdpspec.ir.program import Action, Argument, Program
from mdpspec.ir.traversal import inputs_of
from mdpspec.limits import Limits
from mdpspec.tensors.names import Shape

MOST_TRIED = 50_000  # the most values that are tried, over all settings of the inputs that their domain reads

Values = Sequence[tuple[Number, ...]]


def every_action(program: Program, limits: Limits) -> list[Choice]:
    """List every action in the spec's order.

    If an argument's domain reads the state, some of the listed actions may be available nowhere.
    """
    actions: list[Choice] = []
    for family, action in enumerate(program.actions):
        domains = [_values(program, action, argument, limits) for argument in action.arguments]
        _limit(action, len(actions) + math.prod(map(len, domains)), limits)
        actions += [(family, sum(arguments, ())) for arguments in product(*domains)]
    return actions


def _values(program: Program, action: Action, argument: Argument, limits: Limits) -> Values:
    """List the values that an argument may take.

    Try every setting of the inputs that its domain reads, if there are few, and otherwise use the argument's bounds.
    """
    inputs = inputs_of([argument.count, argument.keep, *argument.values]) - {argument.place}
    places = sorted({leaf.variable for leaf in inputs if isinstance(leaf, Current)})
    others = [leaf for leaf in inputs if isinstance(leaf, Local)]
    sizes = [*(program.variables[place].size for place in places), *(leaf.high - leaf.low + 1 for leaf in others)]
    if inputs and (any(leaf.real for leaf in others) or math.prod(sizes) * argument.count.high > MOST_TRIED):
        return _box(program, action, argument, limits)
    _limit(action, argument.count.high, limits)
    sides = [*(program.variables[p].domain for p in places), *(range(int(o.low), int(o.high) + 1) for o in others)]
    found: dict[tuple[Number, ...], None] = {}
    for setting in product(*sides):
        state: list[Number] = [0] * len(program.variables)
        for place, value in zip(places, setting, strict=False):
            state[place] = value
        with suppress(Fault):  # Either no such state is ever reached, or the step from it will report the fault.
            found |= dict.fromkeys(
                _listed(argument, tuple(state), dict(zip(others, setting[len(places) :], strict=True)))
            )
    return sorted(found) if inputs else list(found)


def _listed(argument: Argument, state: State, given: Mapping[Local, Number]) -> Iterator[tuple[Number, ...]]:
    for place in range(int(value_of(argument.count, state, given))):
        known = {**given, argument.place: place}
        if value_of(argument.keep, state, known):
            yield tuple(value_of(value, state, known) for value in argument.values)


def _box(program: Program, action: Action, argument: Argument, limits: Limits) -> Values:
    """List every value within the bounds that the checker has found for an argument."""
    sides = []
    for kind, value in zip(_kinds(argument.shape), argument.values, strict=True):
        if isinstance(value, Const):
            sides.append([value.value])
            continue
        if kind == "real":
            message = f"the argument `{argument.name}` has real values that depend on the state, so no list holds them"
            hint = "let it range over integers, and work out the real in the body"
            raise UsageError(Diagnostic("endless-actions", action.span, message, hint))
        low, high = int(value.low), int(value.high)
        low, high = (max(0, low), min(len(program.symbols) - 1, high)) if kind == "symbol" else (low, high)
        _limit(action, math.prod(map(len, sides)) * (high - low + 1), limits)
        sides.append(list(range(low, high + 1)))
    return list(product(*sides))


def _kinds(shape: Shape) -> list[str]:
    return [kind for part in shape for kind in _kinds(part)] if isinstance(shape, tuple) else [shape]


def _limit(action: Action, count: Number, limits: Limits) -> None:
    if count > limits.outcomes:
        raise limits.refusal("outcomes", f"with `{action.name}` there may be {count:,} actions", action.span)

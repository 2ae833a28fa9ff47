"""Warnings about specs that are legal but, now that the states are known, almost surely not what was meant."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple, cast

from mdpspec.builder.symbolic.step import Event, Pair
from mdpspec.diagnostics import Diagnostic, Span
from mdpspec.ir.expressions import Apply, Const, Current, Next
from mdpspec.ir.open_parameters import differs_among_points
from mdpspec.ir.program import Action, Program
from mdpspec.ir.statements import Pay
from mdpspec.ir.traversal import inputs_of, statements_in

_MOST_OF_A_KIND = 5

Events = Mapping[Event, bool]


class Observed(NamedTuple):
    """What has happened in the states that were visited."""

    offered: Sequence[bool]  # for each declared action, whether it was available
    events: Events
    reached: Sequence[bool]  # for each `terminal`


def could_change(program: Program, observed: Observed) -> bool:
    """Tell whether visiting more states could add a warning or take one away."""
    events = observed.events
    may_yet_warn = (
        what == "ended at goal" or (what == "escaped" and not happened) for (what, _), happened in events.items()
    )
    is_all_seen = all(happened for (what, _), happened in events.items() if what in ("paid", "paid apart"))
    return any(may_yet_warn) or not is_all_seen or bool(lints(program, observed))


def lints(program: Program, observed: Observed) -> list[Diagnostic]:
    offered, events, reached = observed
    if program.objective.horizon == 0:
        return []  # no step is taken, so there is nothing to warn about
    kinds = (
        _idle_actions(program, offered),
        _unreached_terminals(program, reached),
        _silent_rewards(program, offered, events),
        _repeated_rewards(events),
        _undone_variables(program, events),
        _endings_at_goal(events),
    )
    # Sort the warnings by position, since each engine meets events in a different order.
    return [warning for kind in kinds for warning in sorted(kind, key=_place)[:_MOST_OF_A_KIND]]


def _place(warning: Diagnostic) -> tuple[int, int]:
    return (warning.span.line, warning.span.column) if warning.span else (0, 0)


def _warning(code: str, span: Span | None, message: str, hint: str) -> Diagnostic:
    return Diagnostic(code, span, message, hint, level="warning")


def _idle_actions(program: Program, offered: Sequence[bool]) -> Iterator[Diagnostic]:
    unused = (action for action, is_offered in zip(program.actions, offered, strict=True) if not is_offered)
    idle = [each for each in unused if not _is_optional(each)]
    if idle and any(offered):
        names = ", ".join(f"`{action.name}`" for action in idle[1:_MOST_OF_A_KIND])
        more = f" and {len(idle) - _MOST_OF_A_KIND:,} more" if len(idle) > _MOST_OF_A_KIND else ""
        message = f"`{idle[0].name}` is never available" + (f", and the same goes for {names}{more}" if names else "")
        hint = "in every state that is not terminal, its guard fails or an argument has no value"
        yield _warning("action-never-available", idle[0].span, message, hint)


def _is_optional(action: Action) -> bool:
    """Tell whether a param has switched the action off, or it is an empty fallback for when other guards fail."""
    guard = action.guard
    if action.is_internal:
        return True
    if isinstance(guard, Const):
        return not guard.value
    return not action.body and isinstance(guard, Apply) and guard.operator == "not"


def _unreached_terminals(program: Program, reached: Sequence[bool]) -> Iterator[Diagnostic]:
    for terminal, is_reached in zip(program.terminals, reached, strict=True):
        if not is_reached and not isinstance(terminal.condition, Const):  # a param may switch one off
            hint = "check the condition against the domains, the obstacles and what can be reached from `start`"
            yield _warning("terminal-never-reached", terminal.span, "no state of the model is this terminal", hint)


def _silent_rewards(program: Program, offered: Sequence[bool], events: Events) -> Iterator[Diagnostic]:
    if all(happened for name, happened in events.items() if name[0] == "paid"):
        return
    taken = [action.body for action, is_offered in zip(program.actions, offered, strict=True) if is_offered]
    statements = (each for body in (*taken, program.payments if taken else ()) for each in statements_in(body))
    for span, pay in {each.span: each for each in statements if isinstance(each, Pay)}.items():
        if not events.get(("paid", span), True):
            read = inputs_of([pay.when or pay.amount])
            if differs_among_points(program, read):
                continue  # other values of the parameter may well make it paid
            kinds = set(map(type, read))
            hint = "its condition holds in no step of the model"
            if Current in kinds and Next not in kinds and (program.terminals or program.objective.goal):
                places = sorted(each.variable for each in read if isinstance(each, Current))
                names = dict.fromkeys(program.variables[place].name.partition("[")[0] for place in places)
                primed = " and ".join(f"`{name}'` for `{name}`" for name in islice(names, _MOST_OF_A_KIND))
                hint = f"no step is taken from a terminal state; to pay for arriving there, write {primed}"
            yield _warning(
                "reward-never-paid", span, f"this {'reward' if pay.sign > 0 else 'cost'} is never paid", hint
            )


def _repeated_rewards(events: Events) -> Iterator[Diagnostic]:
    """Warn of each reward that is paid in exactly the steps that reach a terminal which also pays."""
    for (what, spans), happened in events.items():
        if what == "paid apart" and not happened:
            reward, terminal = cast(Pair, spans)
            if events.get(("paid", reward)) and terminal:
                message = (
                    f"reaching the terminal on line {terminal.line} is paid twice: here, and by the terminal itself"
                )
                hint = "keep one of the two; if both are meant, give them different names, as in `reward bonus: 1`"
                yield _warning("paid-twice", reward, message, hint)


def _undone_variables(program: Program, events: Events) -> Iterator[Diagnostic]:
    for place, variable in enumerate(program.variables):
        if events.get(("undone", place)) and not events[("escaped", place)]:
            obstacle = next(filter(None, (*program.obstacles, program.outside)))
            message = f"a step into an obstacle also undoes the change to `{variable.name}`"
            hint = "an obstacle leaves the whole state as it was; to block only the move, test for it with `if`"
            yield _warning("obstacle-undoes", obstacle.span, message, hint)


def _endings_at_goal(events: Events) -> Iterator[Diagnostic]:
    for (what, span), happened in events.items():
        if what == "ended at goal" and happened and isinstance(span, Span):
            hint = "`end` drops the next state, so the goal counts as missed; the goal is terminal without it"
            yield _warning("end-at-goal", span, "this `end` happens in the step that would reach the goal", hint)

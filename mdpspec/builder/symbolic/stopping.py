"""Terms for a state's value where no action is taken: at terminals, at goals, and at the end of the horizon."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from mdpspec.builder.symbolic.reward_structures import named_totals
from mdpspec.builder.symbolic.step import RewardTerm
from mdpspec.builder.symbolic.term import Term
from mdpspec.builder.symbolic.terms import Terms
from mdpspec.builder.symbolic.transition_function import TransitionFunction


class Worth(NamedTuple):
    values: Mapping[str | None, Term]  # of the objective, and of each named term
    fault: Term


class Stopping(NamedTuple):
    matches: list[Term]  # for each `terminal`, whether its condition holds
    goal: Term
    stopped: Term
    terminal: Worth  # 0 where the state has not stopped
    final: Worth  # like `terminal`, but also with the payments made when the horizon runs out


def stopping(dynamics: TransitionFunction) -> Stopping:
    terms, program, execution = dynamics.terms, dynamics.program, dynamics.execution()
    objective, names = program.objective, (None, *program.terms)
    matches = [execution.value(terminal.condition, terms.true) for terminal in program.terminals]
    for terminal, match in zip(program.terminals, matches, strict=True):
        if terminal.pay:
            execution.pay(terminal.pay, match)
    execution.fault(terms.true, _add_up_unnamed(terms, execution.payments))
    goal = execution.value(objective.goal, terms.true) if objective.goal else terms.false
    avoid = execution.value(objective.avoid, terms.negate(goal)) if objective.avoid else terms.false
    stopped = terms.any([*matches, goal, avoid])

    def worth(is_over: Term) -> Worth:
        """Add up all that has been paid so far."""
        values = dict(zip(names, named_totals(terms, names, execution.payments), strict=True))
        if objective.noun == "probability":
            values[None] = terms.to_real(terms.all([is_over, terms.negate(avoid)]) if objective.is_safety else goal)
        return Worth(values, terms.any(execution.faults))

    terminal_worth = worth(stopped)
    if not dynamics.has_horizon:
        return Stopping(matches, goal, stopped, terminal_worth, terminal_worth)
    last = terms.constant(objective.horizon or 0)
    is_last = terms.equal(dynamics.keys.leaves[0], last) if program.time_expanded else terms.true
    at_end = dynamics.lowering.at(dynamics.lowering.current)
    at_end.bind(program.step, last)
    for pay in program.finals:
        execution.pay(pay, terms.all([is_last, terms.negate(stopped)]), at_end)
    return Stopping(matches, goal, stopped, terminal_worth, worth(terms.any([stopped, is_last])))


def _add_up_unnamed(terms: Terms, payments: list[RewardTerm]) -> Term:
    """Return a term for whether two terminals both pay, without a name to show that this is meant."""
    clashes = []
    any_paid = unnamed_paid = terms.false
    for payment in payments:
        if payment.sign:
            pays = terms.negate(terms.equal(payment.amount, terms.zero))
            clashes.append(terms.all([pays, unnamed_paid if payment.name else any_paid]))
            any_paid = terms.any([any_paid, pays])
            unnamed_paid = unnamed_paid if payment.name else terms.any([unnamed_paid, pays])
    return terms.any(clashes)

"""Writes the automaton of an LTL formula as a monitor, with conditions that say when the formula is decided."""

from __future__ import annotations

from collections.abc import Callable

from mdpspec.interop.prism.frontend.scope import Scope
from mdpspec.interop.prism.frontend.typed_expressions import Term, Terms
from mdpspec.interop.prism.translate.automaton import ACCEPT, REJECT, Automaton, Clauses
from mdpspec.interop.prism.translate.monitors import Monitor, Monitors
from mdpspec.support.dag import fold


def follow(scope: Scope, automaton: Automaton, monitors: Monitors, has_next: bool) -> tuple[Term, Term]:
    """Return the conditions under which the automaton accepts, and rejects, once it has read the current state."""
    terms, names, roots = scope.terms, scope.names, list(automaton.transitions.values())
    tested = dict.fromkeys(branch.condition for branch in automaton.branches.values())
    brief = {each: terms.brief(each, lambda: names.claim("condition")) for each in tested}

    def diagram(root: Clauses, leaf: Callable[[Clauses], Term]) -> Term:
        def combine(node: Clauses, parts: list[Term]) -> Term:
            return _choice(terms, brief[automaton.branches[node].condition], *parts) if parts else leaf(node)

        return fold(root, automaton.children, combine, {})

    if len(roots) == 1:  # As in `a U b`, there is nothing to remember.
        accepts = diagram(roots[0], lambda state: terms.literal(state == ACCEPT))
        return accepts, diagram(roots[0], lambda state: terms.literal(state == REJECT))
    numbers = {state: terms.literal(i) for i, state in enumerate([*automaton.transitions, ACCEPT, REJECT])}
    progress = monitors.variable("progress", "int", numbers[REJECT])
    arms = []
    for state, root in automaton.transitions.items():
        arms += [terms.comparison("==", progress.term, numbers[state]), diagram(root, numbers.__getitem__)]
    after = terms.named(names.claim("next_progress"), terms.conditional(*arms, progress.term))
    monitors.add(Monitor(progress, after, counts_self_loops=has_next))
    accepts = terms.named(names.claim("accepted"), terms.comparison("==", after, numbers[ACCEPT]))
    if REJECT not in roots and not any(REJECT in branch for branch in automaton.branches.values()):
        return accepts, terms.false
    return accepts, terms.named(names.claim("rejected"), terms.comparison("==", after, numbers[REJECT]))


def _choice(terms: Terms, condition: Term, if_true: Term, if_false: Term) -> Term:
    """Write `if condition then if_true else if_false` as simply as it can be written."""
    if if_true is if_false:
        return if_true
    for test, fixed, other in ((condition, if_true, if_false), (terms.negation(condition), if_false, if_true)):
        if fixed is terms.true:
            return terms.some([test, other])
        if fixed is terms.false:
            return terms.every([terms.negation(test), other])
    return terms.conditional(condition, if_true, if_false)

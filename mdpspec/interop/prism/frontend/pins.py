"""Finds conditions that pin variables to values, such as `x=3 & !busy`.

Generated models list their states in that way.
"""

from __future__ import annotations

from typing import NamedTuple

from mdpspec.interop.prism.frontend.typed_expressions import Term, Terms, unnamed
from mdpspec.support.dag import post_order

LONG = 100  # This many commands, rewards or cases of one shape become a table.


class Pins(NamedTuple):
    variables: tuple[Term, ...]
    values: tuple[Term, ...]  # literals
    rest: Term  # what else the condition asks


def conjuncts(condition: Term) -> list[Term]:
    found = post_order([condition], lambda each: each.operands if each.kind in ("and", "let") else ())
    return [term for term in found if term.kind not in ("and", "let") and term.detail is not True]


def pinned(terms: Terms, conjunct: Term) -> tuple[Term, Term] | None:
    """Return the variable and its value if `conjunct` says only that the two are equal. The value may read params."""
    if conjunct.kind == "variable":
        return conjunct, terms.true
    if conjunct.kind == "not" and conjunct.operands[0].kind == "variable":
        return conjunct.operands[0], terms.false
    if conjunct.kind == "comparison" and conjunct.detail == "==":
        for variable, value in (conjunct.operands, conjunct.operands[::-1]):
            if variable.kind == "variable" and not value.varies and value.type == variable.type:
                return variable, value
    return None


def pins_of(terms: Terms, condition: Term) -> Pins:
    values: dict[Term, Term] = {}
    rest = []
    for conjunct in condition.operands if condition.kind == "and" else [condition]:
        pin = pinned(terms, conjunct)
        if pin and pin[1].kind == "literal" and pin[0] not in values:
            values[pin[0]] = pin[1]
        else:
            rest.append(conjunct)
    variables = tuple(sorted(values, key=lambda variable: variable.serial))
    return Pins(variables, tuple(values[variable] for variable in variables), terms.every(rest))


def as_membership(terms: Terms, condition: Term) -> Term:
    """Rewrite a long `s=1 | s=5 | ...` as `s in [1, 5, ...]`. Any other condition stays as it is."""
    if unnamed(condition).kind != "or" or len(unnamed(condition).operands) < LONG:
        return condition
    cases = [pins_of(terms, case) for case in unnamed(condition).operands]
    variables = cases[0].variables
    if not variables or any(case.variables != variables or case.rest is not terms.true for case in cases):
        return condition
    keys = terms.make("list", "int", [terms.together(case.values) for case in cases])
    return terms.make("in", "bool", (terms.together(variables), keys))

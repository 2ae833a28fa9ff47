"""Counts a step's reward in whole units, as a sum of integers.

The planner can split such a sum among the stages of a step. A rounded sum of reals would keep every draw live.
"""

from __future__ import annotations

from fractions import Fraction

from mdpspec.builder.symbolic.term import Term
from mdpspec.builder.symbolic.terms import Terms

_MOST_UNITS = 2.0**61
_MOST_PARTS = 200  # the most parts that are examined, since shared parts would be visited again and again


def in_units(terms: Terms, amount: Term, unit: Fraction) -> Term:
    """Return a term for `amount / unit`. The amount must be a whole multiple of the unit, up to rounding error."""
    wholes: list[tuple[int, Term]] = []
    others: list[Term] = []
    pending = [(1 / unit, amount)]
    for _ in range(_MOST_PARTS):
        if not pending:
            break
        factor, part = pending.pop()
        if summands := _summands(part):
            pending += [(factor * own, each) for own, each in summands]
        elif part.op == "real" and factor.denominator == 1 and abs(factor) < 2**31:
            wholes.append((int(factor), part.parts[0]))
        else:
            others.append(terms.times(terms.constant(float(factor)), part))
    others += [terms.times(terms.constant(float(factor)), part) for factor, part in pending]
    # What is left over is a whole number too, since the other parts are.
    rest = terms.operator("round", (terms.clamp(terms.add_reals(others), -_MOST_UNITS, _MOST_UNITS),), False)
    return terms.sum([*wholes, *[(1, rest)] * bool(others)])


def _summands(term: Term) -> list[tuple[Fraction, Term]]:
    """Write a real term as a sum of multiples of other terms. Return an empty list if it is no such sum."""
    one = Fraction(1)
    match term.op:
        case "add":
            return [(one, part) for part in term.parts]
        case "sub":
            return [(one, term.parts[0]), (-one, term.parts[1])]
        case "neg":
            return [(-one, term.parts[0])]
        case "net":
            return [(one, term.parts[1])]
        case "mul" if len(term.parts) == 2:
            pairs = (term.parts, term.parts[::-1])
            return [(Fraction(f"{a.value:.15g}"), b) for a, b in pairs if a.is_constant and abs(a.value) < 1e15][:1]
    return []

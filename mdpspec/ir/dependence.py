"""How a program depends on a parameter that it leaves open."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from mdpspec.ir.expressions import Apply, Expr, Require
from mdpspec.ir.program import Action, Argument, Objective, Program, Property, Query, Region, Report, Shown
from mdpspec.ir.statements import Even, Let, Pay, Set, Stored
from mdpspec.ir.traversal import expressions_in, operands_of
from mdpspec.support.dag import fold

# These parts determine which states and actions exist.
_STRUCTURE = (Set, Action, Argument, Region, Objective, Even, Stored)
_READERS = (Property, Shown, Report, Query)  # These parts only read the solution.


def shapes_the_model(program: Program, parameter: str) -> bool:
    """Tell whether a parameter affects which states and actions exist, through a next state, a guard or the like.

    A parameter that appears only in probabilities, rates and payments does not.
    """
    return any(isinstance(holder, _STRUCTURE) for holder, _, _ in _uses(program, parameter))


def is_linear_in_rewards(program: Program, parameter: str) -> bool:
    """Tell whether the model depends on a parameter only through the amounts that are paid, and only linearly."""
    return all(
        isinstance(holder, _READERS) or (isinstance(holder, Pay) and field == "amount" and degree == 1)
        for holder, field, degree in _uses(replace(program, policies={}), parameter)
    )


def _uses(program: Program, parameter: str) -> Iterator[tuple[object, str, float]]:
    """Yield each place that reads the parameter, with the degree of its expression as a polynomial in the parameter."""
    degrees: dict[Expr, float] = dict.fromkeys(program.parameters[parameter].cells, 1)
    for holder, field, expression in expressions_in(program):
        if isinstance(holder, Let):  # The expressions that read this local come later, and inherit its degree.
            degrees[holder.local] = fold(holder.value, operands_of, _degree, degrees)
        elif degree := fold(expression, operands_of, _degree, degrees):
            yield holder, field, degree


def _degree(expression: Expr, parts: Sequence[float]) -> float:
    """Compute an expression's polynomial degree from those of its parts, or infinity if it is not a polynomial."""
    if not any(parts):
        return 0
    if isinstance(expression, Require):  # a check changes no value
        return parts[1]
    match expression.operator if isinstance(expression, Apply) else None:
        case "add" | "sub" | "neg" | "net" | "real":
            return max(parts)
        case "mul":
            return sum(parts)
        case "div" if not parts[1]:
            return parts[0]
        case "if" if not any(parts[:-1:2]):
            return max(parts)
        case "pick" if not parts[0]:
            return max(parts)
    return math.inf

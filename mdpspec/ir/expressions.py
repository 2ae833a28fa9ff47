"""Scalar expressions. Tuples, collections, functions and loops have already been expanded by the checker.

A value is a 64-bit integer or a real. Booleans are 0 and 1, and a symbol is its index in `Program.symbols`. Expressions
form a graph with shared parts, and they compare by identity, so walk them with a memo.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from mdpspec.diagnostics import Diagnostic, Span
from mdpspec.tensors.names import Variable

Number = int | float

Operator = Literal[
    # The operands and the result are all integers or all reals. `add`, `mul`, `min` and `max` take two or more
    # operands, and combine them from left to right.
    "add", "sub", "mul", "neg", "abs", "min", "max", "floordiv", "mod", "pow",
    # These take reals and give a real. `net` adds from left to right, and gives 0 if the sum is so small beside its
    # terms that it could be rounding error.
    "div", "sqrt", "exp", "log", "sin", "cos", "tan", "normal_cdf", "expm1", "net",
    # `floor`, `ceil` and `round` turn a real into an integer, and `real` does the reverse. `choose` takes two integers
    # and gives an integer.
    "floor", "ceil", "round", "real", "choose",
    # Comparisons take two operands of the same type, and give 0 or 1.
    "lt", "le", "eq", "ne",
    # Logical operators work on 0 and 1. `and` and `or` take two or more operands, and short-circuit.
    "not", "and", "or",
    # `if` takes condition, value, condition, value, ..., otherwise. `pick` takes an index, which counts from 0 and must
    # be in range, and then the options. Both evaluate only the value that they select.
    "if", "pick",
]  # fmt: skip

LawName = Literal[
    "binomial", "hypergeometric", "poisson", "geometric", "negative_binomial", "rounded_normal", "rounded_gamma"
]


@dataclass(frozen=True, eq=False, slots=True)
class Scalar:
    """The base class of expressions.

    Unless an expression faults, its value lies in `low..high`. The bounds of a real may be infinite.
    """

    real: bool
    low: Number
    high: Number


@dataclass(frozen=True, eq=False, slots=True)
class Const(Scalar):
    value: Number


@dataclass(frozen=True, eq=False, slots=True)
class Current(Scalar):
    """A state variable's value before the step. In an obstacle, it is the value that the step tried to reach."""

    variable: int


@dataclass(frozen=True, eq=False, slots=True)
class Next(Scalar):
    """A primed variable, or any variable in `start`. Its value may lie outside the variable's domain."""

    variable: int


@dataclass(frozen=True, eq=False, slots=True)
class Local(Scalar):
    """A value that is given from outside: an argument, a draw's outcome, `step`, or a column of input."""

    name: str


@dataclass(frozen=True, eq=False, slots=True)
class Apply(Scalar):
    operator: Operator
    operands: tuple[Expr, ...]
    span: Span | None = None


@dataclass(frozen=True, eq=False, slots=True)
class Lookup(Scalar):
    """The entry at index `place` of a constant int64 or float64 array. The index is always in range."""

    column: np.ndarray
    place: Expr


@dataclass(frozen=True, eq=False, slots=True)
class Find(Scalar):
    """The index of a tuple of integers among constant keys, or -1 if it is not among them."""

    places: Mapping[tuple[int, ...], int]
    key: tuple[Expr, ...]


@dataclass(frozen=True, eq=False, slots=True)
class Snap(Scalar):
    """The index in the sorted `grid.points` of the point that a real matches up to rounding, or -1 if there is none."""

    grid: Variable
    value: Expr


@dataclass(frozen=True, eq=False, slots=True)
class Require(Scalar):
    """A checked value: `value` if `condition` is 1, and otherwise a fault.

    `complain` builds the fault's diagnostic from the values of `shown`.
    """

    condition: Expr
    value: Expr
    shown: tuple[Expr, ...]
    complain: Callable[..., Diagnostic]


@dataclass(frozen=True, eq=False, slots=True)
class ReadLaw(Scalar):
    """The `mean`, `pmf`, `cdf` or `quantile` of a named distribution. All operands, and the result, are reals."""

    reading: Literal["mean", "pmf", "cdf", "quantile"]
    law: LawName
    arguments: tuple[Expr, ...]
    at: Expr  # not read by `mean`
    span: Span | None = None


Expr = Const | Current | Next | Local | Apply | Lookup | Find | Snap | Require | ReadLaw

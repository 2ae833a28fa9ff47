"""The ways to choose the outcomes of a body's draws: enumerate every possibility, or sample one at random."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from mdpspec.ir import distributions
from mdpspec.ir.interpreter.expressions import Scope, placed_at
from mdpspec.ir.statements import Draw, Even, Listed, Named, Stored
from mdpspec.limits import Limits

Chooser = Callable[[np.ndarray], int]  # takes a draw's probabilities, and returns the index of a possible outcome
Result = TypeVar("Result")


def table_of(draw: Draw, scope: Scope, limits: Limits) -> distributions.Table:
    match draw.law:
        case Listed(probabilities):
            return 0, np.array([scope.value(each) for each in probabilities], dtype=float)
        case Stored(column, start, count):
            return 0, column[scope.integer(start) :][: scope.integer(count)]
        case Even(count):
            size = scope.integer(count)
            if size > limits.outcomes:
                raise limits.refusal("outcomes", f"the draw of `{draw.name}` has {size:,} outcomes", draw.span)
            return 0, np.broadcast_to(1 / size, size)
        case Named(name, arguments):
            values = tuple(map(scope.value, arguments))
            with placed_at(draw.span):
                return distributions.table(name, values, limits.outcomes)


def every_way(run: Callable[[Chooser], Result]) -> Iterator[Result]:
    """Call `run` once for each combination of outcomes of its draws. The last draw changes fastest."""
    # For each draw of the current run, the indices of the outcomes that remain. The last of them is in use.
    untried: list[list[int]] = []
    depth = 0

    def choose(probabilities: np.ndarray) -> int:
        nonlocal depth
        if depth == len(untried):
            untried.append(np.flatnonzero(probabilities)[::-1].tolist())
        depth += 1
        return untried[depth - 1][-1]

    while True:
        depth = 0
        yield run(choose)
        while untried and len(untried[-1]) == 1:
            untried.pop()
        if not untried:
            return
        untried[-1].pop()


def at_random(rng: np.random.Generator, evenly: bool = False) -> Chooser:
    """Make a chooser that samples each draw. With `evenly`, all possible outcomes are equally likely."""

    def choose(probabilities: np.ndarray) -> int:
        cumulative = np.cumsum(probabilities > 0 if evenly else probabilities)
        return int(np.searchsorted(cumulative, (1 - rng.random()) * cumulative[-1]))

    return choose

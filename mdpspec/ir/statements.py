"""The statements that make up a step, and the distributions that a draw can use."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mdpspec.diagnostics import Span
from mdpspec.ir.expressions import Expr, LawName, Local
from mdpspec.tensors.names import Shape


@dataclass(frozen=True)
class Listed:
    """Outcome `i` has probability `probabilities[i]`. They are checked and scaled already, and some may be 0."""

    probabilities: tuple[Expr, ...]


@dataclass(frozen=True, eq=False)
class Stored:
    """Outcome `i`, for `i < count`, has the constant probability `column[start + i]`, which may be 0."""

    column: np.ndarray
    start: Expr
    count: Expr


@dataclass(frozen=True)
class Even:
    """The outcomes from 0 to `count - 1` are equally likely. `count` is at least 1."""

    count: Expr


@dataclass(frozen=True)
class Named:
    """A named distribution, such as `poisson`.

    The outcome is the value that is drawn, and not an index. The arguments are reals, and `ir.distributions` says which
    are legal.
    """

    name: LawName
    arguments: tuple[Expr, ...]


Law = Listed | Stored | Even | Named


@dataclass(frozen=True)
class Between:
    """Bounds on the probability of a draw's outcome, as two real expressions that read the outcome.

    At least one distribution satisfies the bounds of all the outcomes.
    """

    low: Expr
    high: Expr


@dataclass(frozen=True)
class Perturbed:
    """An outcome's probability may differ from its nominal value by `share` times that value.

    `share` is from 0 to 1.
    """

    share: Expr


@dataclass(frozen=True, eq=False)
class Draw:
    """Draws a value from `law` into the local `outcome`.

    If `intervals` is set, nature picks the distribution within them, and `law` says only which outcomes are possible.
    """

    outcome: Local
    law: Law
    span: Span | None
    name: str  # what a message calls the draw
    shape: Shape  # the shape of the drawn value, as the user sees it
    shown: tuple[Expr, ...]  # the scalars of the drawn value, which are computed from `outcome`
    intervals: Between | Perturbed | None = None


@dataclass(frozen=True, eq=False)
class Set:
    variable: int
    value: Expr
    span: Span | None


@dataclass(frozen=True, eq=False)
class Evaluate:
    """Evaluates an expression only to raise its faults, and to record the primed names that it reads."""

    value: Expr


@dataclass(frozen=True, eq=False)
class Pay:
    """Pays the real `amount` if `when` is 1, and evaluates `amount` only then. `sign` has not been applied to it."""

    amount: Expr
    sign: int  # the amount's sign in the reward: 1 for a reward, -1 for a cost, 0 for a measure
    name: str | None
    span: Span | None
    when: Expr | None = None


@dataclass(frozen=True, eq=False)
class If:
    """Runs the first branch whose condition is 1. A `chance` block is lowered to a draw followed by an `If`."""

    branches: tuple[tuple[Expr, tuple[Statement, ...]], ...]
    otherwise: tuple[Statement, ...] = ()


@dataclass(frozen=True, eq=False)
class End:
    span: Span | None


@dataclass(frozen=True, eq=False)
class Let:
    """Stores a value for later statements. In a step that does not run this statement, the local is 0."""

    local: Local
    value: Expr


@dataclass(frozen=True, eq=False)
class After:
    """Begins a new phase of the step. It appears only at the top level of an action's body.

    From here on, `Current` reads the results so far, and each variable may be set again. `body` runs if `when` is 1,
    unless `end` has run.

    If `settles` is true and `end` has not run, the domains, grids and obstacles are first applied to the results, as at
    the end of a step. A later obstacle then restores the state that this gives.
    """

    when: Expr
    body: tuple[Statement, ...]
    settles: bool = False


@dataclass(frozen=True, eq=False)
class Race:
    """Runs one branch, chosen at random.

    It is the last statement of its step. Each branch has a real probability, which may be 0, and the probabilities sum
    to 1.
    """

    branches: tuple[tuple[Expr, tuple[Statement, ...]], ...]
    # The name of each branch's event, for messages. It is None for a branch that is not an event.
    names: tuple[str | None, ...]


Statement = Draw | Set | Evaluate | Pay | If | End | Let | After | Race

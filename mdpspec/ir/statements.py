"""What one step does."""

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
    """Outcome `i`, below `count`, has the constant probability `column[start + i]`, which may be 0."""

    column: np.ndarray
    start: Expr
    count: Expr


@dataclass(frozen=True)
class Even:
    """The outcomes from 0 to below `count`, which is at least 1, are equally likely."""

    count: Expr


@dataclass(frozen=True)
class Named:
    """The outcome is the law's own. Arguments are reals, and `ir.distributions` says which are legal."""

    name: LawName
    arguments: tuple[Expr, ...]


Law = Listed | Stored | Even | Named


@dataclass(frozen=True)
class Between:
    """The probability of the outcome lies between two reals, which read it. Some distribution fits all the ends."""

    low: Expr
    high: Expr


@dataclass(frozen=True)
class Perturbed:
    """The probability of the outcome may differ from the law's own by this share of it, which is from 0 to 1."""

    share: Expr


@dataclass(frozen=True, eq=False)
class Draw:
    """Where nature picks the distribution within `intervals`, the law says only which outcomes are possible."""

    outcome: Local
    law: Law
    span: Span | None
    name: str  # what a message calls the draw
    shape: Shape  # of what was drawn, in the user's terms
    shown: tuple[Expr, ...]  # its scalars, which read `outcome`
    intervals: Between | Perturbed | None = None


@dataclass(frozen=True, eq=False)
class Set:
    variable: int
    value: Expr
    span: Span | None


@dataclass(frozen=True, eq=False)
class Evaluate:
    """Evaluates for the faults, and for the primed names that it reads."""

    value: Expr


@dataclass(frozen=True, eq=False)
class Pay:
    """Adds a real `amount`, as written, where `when` is 1. `amount` is evaluated only there."""

    amount: Expr
    sign: int  # towards the reward: 1 for a reward, -1 for a cost, 0 for a measure
    name: str | None
    span: Span | None
    when: Expr | None = None


@dataclass(frozen=True, eq=False)
class If:
    """Runs the first branch whose condition is 1. `chance` is a draw followed by this."""

    branches: tuple[tuple[Expr, tuple[Statement, ...]], ...]
    otherwise: tuple[Statement, ...] = ()


@dataclass(frozen=True, eq=False)
class End:
    span: Span | None


@dataclass(frozen=True, eq=False)
class Let:
    """Keeps a value for later statements. In a step that does not run this, the local is 0."""

    local: Local
    value: Expr


@dataclass(frozen=True, eq=False)
class After:
    """Begins a new phase of the step, and stands only at the top level of an action's body.

    From here on `Current` reads the results so far, and each variable may be set again. `body` runs where `when` is 1,
    unless `end` has run. If it `settles`, and `end` has not run, the results first meet the domains, grids and
    obstacles as at the end of a step, and a later obstacle restores this state.
    """

    when: Expr
    body: tuple[Statement, ...]
    settles: bool = False


@dataclass(frozen=True, eq=False)
class Race:
    """Runs one branch, with real probabilities that sum to 1 and may be 0. It is the last statement of its step."""

    branches: tuple[tuple[Expr, tuple[Statement, ...]], ...]
    names: tuple[str | None, ...]  # of each branch that is an event, for messages


Statement = Draw | Set | Evaluate | Pay | If | End | Let | After | Race

"""The statements of a body, as written."""

from __future__ import annotations

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from mdpspec.syntax.ast.expressions import Expression, Index, Items, Loop, Name, Node, Word, require, require_pattern


class Assign(Node):
    """`TARGET = VALUE`, `TARGET ~ VALUE` or `let TARGET = VALUE`. A target is a name, a cell or a tuple of targets."""

    kind: Literal["set", "draw", "local"]
    target: Expression
    value: Expression

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        if self.kind == "local":
            require_pattern(self.target)
        require(_is_target(self.target), "a target is a name, a cell of an array, or a tuple of targets")
        return self


def _is_target(target: Expression) -> bool:
    if isinstance(target, Items):
        return target.kind == "tuple" and all(map(_is_target, target.items))
    while isinstance(target, Index):
        target = target.target
    return isinstance(target, Name)


class DrawArray(Node):
    """`TARGET[i in SOURCE, ...] ~ VALUE`: an independent draw for each index."""

    kind: Literal["draw_array"] = "draw_array"
    target: Name
    loops: tuple[Loop, ...] = Field(min_length=1)
    value: Expression

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        is_plain = all(isinstance(loop.target, Name) and not loop.conditions for loop in self.loops)
        require(is_plain, "each index of an array of draws is a name, with no condition")
        return self


class Observe(Node):
    """`observe NAME = VALUE`, or `observe NAME ~ VALUE` if `is_drawn` is true."""

    kind: Literal["observe"] = "observe"
    name: Word
    value: Expression
    is_drawn: bool = False


class Duration(Node):
    kind: Literal["duration"] = "duration"
    amount: Expression


class Payment(Node):
    """`reward NAME: AMOUNT per time when CONDITION`, in a body, on its own, or as part of a declaration."""

    kind: Literal["payment"] = "payment"
    noun: Literal["reward", "cost", "measure"]
    name: Word | None = None
    amount: Expression
    per_time: bool = False
    when: Expression | None = None

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        require(self.name or self.noun != "measure", "a measure has a name")
        return self


class Branch(Node):
    """One arm of an `if` or a `chance`.

    `head` is the condition of an `if` arm, or the probability of a `chance` arm. It is None for `else` and `otherwise`.
    """

    head: Expression | None = None
    body: tuple[Statement, ...]


class Branching(Node):
    kind: Literal["if", "chance"]
    branches: tuple[Branch, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        require(all(branch.head for branch in self.branches[:-1]), "only the last branch may have no head")
        require(self.kind == "chance" or self.branches[0].head, "an `if` has a condition")
        return self


class For(Node):
    kind: Literal["for"] = "for"
    target: Expression
    source: Expression
    body: tuple[Statement, ...]

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        require_pattern(self.target)
        return self


class End(Node):
    kind: Literal["end"] = "end"


Statement = Annotated[
    Assign | DrawArray | Observe | Duration | Payment | Branching | For | End, Field(discriminator="kind")
]

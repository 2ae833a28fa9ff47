"""Expressions as written. Runs of operators are flat lists, so that a long sum is not a deep tree."""

from __future__ import annotations

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StrictBool, model_validator

from mdpspec.diagnostics import Span
from mdpspec.support.accents import composed
from mdpspec.syntax.keywords import LARGEST_INTEGER, is_name

_PRECEDENCES = ({"+", "-"}, {"*", "/", "//", "%"})


def require(holds: object, rule: str) -> None:
    """Raise `ValueError` unless a rule about the shape of the tree holds.

    The parser cannot break these rules. They guard against a bad spec that a program made, or that was read from JSON.
    """
    if not holds:
        raise ValueError(rule)


def _identifier(text: str) -> str:
    require(text.isidentifier(), "a name is a Unicode identifier")
    return composed(text)


def _name(text: str) -> str:
    require(is_name(text), "a name is a Unicode identifier, and no reserved word")
    return composed(text)


def _one_line(text: str) -> str:
    require("\n" not in text and "\r" not in text, "a text has no line break")
    return text


Integer = Annotated[int, Field(strict=True, ge=-LARGEST_INTEGER, le=LARGEST_INTEGER)]
Real = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Text = Annotated[str, AfterValidator(_one_line), AfterValidator(composed)]
FilePath = Annotated[str, AfterValidator(_one_line)]


class Node(BaseModel):
    # Only `Spec` builds a validator, and only when it is first used. Building one for each class would slow start-up.
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    span: Span | None = None


class Word(Node):
    """A name that is not an expression, such as the name that a declaration introduces."""

    text: Annotated[str, AfterValidator(_identifier)]


class Constant(Node):
    kind: Literal["constant"] = "constant"
    value: StrictBool | Integer | Real | Annotated[str, AfterValidator(composed)]


class Name(Node):
    kind: Literal["name"] = "name"
    name: Annotated[str, AfterValidator(_name)]
    primed: bool = False


class Unary(Node):
    kind: Literal["unary"] = "unary"
    operator: Literal["-", "+", "not"]
    operand: Expression


class Arithmetic(Node):
    """A run of operators of equal precedence, applied from left to right. `**` has exactly two operands."""

    kind: Literal["arithmetic"] = "arithmetic"
    operators: tuple[Literal["+", "-", "*", "/", "//", "%", "**"], ...]
    operands: tuple[Expression, ...]

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        _require_alternation(self.operators, self.operands)
        is_level = self.operators == ("**",) or any(level.issuperset(self.operators) for level in _PRECEDENCES)
        require(is_level, "operators in a row have one precedence, and `**` stands alone")
        return self


class Comparison(Node):
    kind: Literal["comparison"] = "comparison"
    operators: tuple[Literal["<", "<=", "==", "!=", ">=", ">", "in", "not in"], ...]
    operands: tuple[Expression, ...]

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        _require_alternation(self.operators, self.operands)
        return self


class Logic(Node):
    kind: Literal["logic"] = "logic"
    operator: Literal["and", "or"]
    operands: tuple[Expression, ...] = Field(min_length=2)


class Conditional(Node):
    """`if C then A else if D then B else E`."""

    kind: Literal["conditional"] = "conditional"
    branches: tuple[tuple[Expression, Expression], ...] = Field(min_length=1)
    otherwise: Expression


class Range(Node):
    kind: Literal["range"] = "range"
    low: Expression
    high: Expression
    by: Expression | None = None


class Items(Node):
    """A tuple `(a, b)`, a list `[a, b]`, or a list in braces `{a, b}`. Bare names in braces declare symbols."""

    kind: Literal["tuple", "list", "braces"]
    items: tuple[Expression, ...]

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        require(self.kind != "tuple" or len(self.items) > 1, "a tuple has at least two items")
        return self


class Map(Node):
    kind: Literal["map"] = "map"
    entries: tuple[tuple[Expression, Expression], ...] = Field(min_length=1)


class Booleans(Node):
    """The domain `bool`."""

    kind: Literal["bool"] = "bool"


class Loop(Node):
    """`for TARGET in SOURCE if CONDITION`. A target is a `Name`, or a tuple of targets."""

    target: Expression
    source: Expression
    conditions: tuple[Expression, ...] = ()

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        require_pattern(self.target)
        return self


class Comprehension(Node):
    """A map comprehension if `key` is set, and otherwise a list comprehension.

    A list comprehension is written in brackets, or without them as the only argument of a function.
    """

    kind: Literal["comprehension"] = "comprehension"
    key: Expression | None = None
    value: Expression
    loops: tuple[Loop, ...] = Field(min_length=1)


class Call(Node):
    kind: Literal["call"] = "call"
    function: Word
    arguments: tuple[Expression, ...] = ()
    changes: tuple[tuple[Expression, Expression], ...] = ()  # `value(age = 0, running[0] = true)`


class Index(Node):
    kind: Literal["index"] = "index"
    target: Expression
    indices: tuple[Expression, ...] = Field(min_length=1)


class Column(Node):
    """`TARGET.name`."""

    kind: Literal["column"] = "column"
    target: Expression
    name: Word


Expression = Annotated[
    Constant
    | Name
    | Unary
    | Arithmetic
    | Comparison
    | Logic
    | Conditional
    | Range
    | Items
    | Map
    | Booleans
    | Comprehension
    | Call
    | Index
    | Column,
    Field(discriminator="kind"),
]


def _require_alternation(operators: tuple[str, ...], operands: tuple[Expression, ...]) -> None:
    require(0 < len(operators) == len(operands) - 1, "there is an operator between each two operands")


def require_pattern(target: Expression) -> None:
    if isinstance(target, Items) and target.kind == "tuple":
        for item in target.items:
            require_pattern(item)
    else:
        require(isinstance(target, Name) and not target.primed, "a local is a name without a prime, or a tuple of them")

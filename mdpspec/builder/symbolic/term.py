"""A term: one node of the compiler's own algebra. `terms.Terms` creates them."""

from __future__ import annotations

import struct
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import reduce
from operator import or_
from typing import Generic, Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np

from mdpspec.diagnostics import MdpError
from mdpspec.ir.expressions import Number
from mdpspec.ir.interval_analysis import Bounds
from mdpspec.tensors.packing import Digit

# The language's operators that are also primitives of generated code. Integers are added by "sum".
Shared = Literal[
    "add", "sub", "mul", "div", "neg", "abs", "min", "max", "floordiv", "mod", "pow", "sqrt", "exp", "log",
    "expm1", "sin", "cos", "tan", "floor", "ceil", "round", "real", "lt", "le", "eq", "not", "and", "or",
]  # fmt: skip
Primitive = Literal[
    Shared,
    "select",  # its parts are a condition, the value if true and the value if false
    "net",  # its parts are a flag and a real sum; it is 0 if the flag says that the sum is only rounding error
    "whole", "remainder", "erfc",  # C's `floor`, `fmod` and `erfc`
    "bits", "from bits",  # a real's bits as an integer, and the reverse
    "add overflows", "sub overflows", "mul overflows",
    "array", "element",  # an array of its parts on the stack, and an element of such an array
]  # fmt: skip

Op = TypeVar("Op", bound=str, covariant=True)
Data = TypeVar("Data", covariant=True)


class Node(Generic[Op, Data]):
    """A term. `low..high` bounds it for all values of the leaves, and `reads` has a bit for each leaf that it reads."""

    __slots__ = ("data", "high", "is_constant", "low", "number", "op", "parts", "reads", "real")

    def __init__(self, op: Op, parts: tuple[Term, ...], data: Data, real: bool, bounds: Bounds, number: int) -> None:
        self.op = op
        self.parts = parts
        self.data = data
        self.real = real
        self.low, self.high = bounds
        self.number = number  # terms are numbered as they are created, so parts have lower numbers
        self.is_constant = op == "constant"
        self.reads = 0
        for part in parts:
            self.reads |= part.reads

    @property
    def bounds(self) -> Bounds:
        return self.low, self.high

    @property
    def size(self) -> int:
        return int(self.high - self.low) + 1

    @property
    def value(self) -> Number:
        """The value of a constant term."""
        return self.low


class Linear(NamedTuple):
    """The integer `constant + factors[0] * parts[0] + ...`."""

    constant: int
    factors: tuple[int, ...]


class Column:
    """Constants that generated code reads by their address."""

    def __init__(self, column: np.ndarray) -> None:
        self.array = np.ascontiguousarray(column, np.float64 if column.dtype.kind == "f" else np.int64)
        self._identity = (self.array.dtype.kind, self.array.tobytes() if len(column) <= 256 else id(self.array))

    def __hash__(self) -> int:
        return hash(self._identity)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Column) and self._identity == other._identity


class HostCall:
    """A Python function of a few scalars, which generated code calls."""

    ARGUMENTS = 4

    def __init__(self, function: Callable[..., Number], parts: Sequence[Term]) -> None:
        self._function = function
        self._layout = "".join("d" if part.real else "q" for part in parts)

    def answer(self, words: Sequence[int]) -> int:
        """Call the function on raw 64-bit words. Return the bits of the result, or 0 if the function faults."""
        try:
            result = self._function(*struct.unpack_from(self._layout, struct.pack(f"{len(words)}q", *words)))
        except MdpError:
            return 0
        return struct.unpack("q", struct.pack("d", result))[0] if isinstance(result, float) else int(result)


Sum: TypeAlias = Node[Literal["sum"], Linear]

# A test of `op` tells mypy which of these a term is, and so what its `data` holds.
Term: TypeAlias = (
    Node[Primitive, None]
    | Node[Literal["constant"], Number]
    | Node[Literal["leaf"], Hashable]
    | Sum
    | Node[Literal["digit"], Digit]  # one digit of an unsigned word
    | Node[Literal["load"], Column]  # the entry at a place
    | Node[Literal["search"], Column]  # the index of the last entry that is not above a value, or else 0
    | Node[Literal["host call"], HostCall]
    | Node[Literal["peek"], int]  # reads memory at this address, plus an offset in bytes and one in words
)


def parts_of(term: Term) -> tuple[Term, ...]:
    return term.parts


def reads_of(terms: Iterable[Term]) -> int:
    return reduce(or_, (term.reads for term in terms), 0)


def summands(term: Sum) -> Iterator[tuple[int, Term]]:
    """Iterate over the pairs of a factor and a part in a sum."""
    return zip(term.data.factors, term.parts, strict=True)


def conjuncts(condition: Term) -> dict[Term, None]:
    """Return the tests that must all pass for a condition to hold, in order."""
    tests = condition.parts if condition.op == "and" else (condition,)
    return dict.fromkeys(part for test in tests for part in (test.parts if test.op == "and" else (test,)))

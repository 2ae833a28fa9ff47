"""The values of the partial evaluator. Each is a Python constant, or an object that holds scalar expressions."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import itemgetter
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar, cast, final

from mdpspec.check.diagnose import static_errors
from mdpspec.check.unroll_budget import Budget
from mdpspec.diagnostics import Diagnostic, Span
from mdpspec.ir.expressions import Expr, Number, Operator
from mdpspec.support.caching import cached_property
from mdpspec.tensors.names import Kind

# A sort is the type of a value: a Kind, "action", "row", "collection", "distribution", a tuple of sorts, or None. None
# fits every sort.
Sort: TypeAlias = "str | tuple[Sort, ...] | None"
Derived = TypeVar("Derived")
Item = TypeVar("Item")

NUMBERS = ("bool", "int", "real")  # Each of these sorts can be used in place of the later ones.
SCALARS = (*NUMBERS, "symbol")


class Symbol(str):
    """An interned text. It is given an integer code only when an expression needs one."""

    symbols: Symbols

    @property
    def code(self) -> int:
        symbols = self.symbols
        if self not in symbols.codes:
            symbols.codes[self] = len(symbols.coded)
            symbols.coded.append(self)
        return symbols.codes[self]


class Symbols:
    """Interns the texts of one spec, and keeps their codes."""

    def __init__(self) -> None:
        self.coded: list[Symbol] = []
        self.codes: dict[str, int] = {}
        self.spellings: dict[Symbol, Entries] = {}  # texts as lists of characters
        self.spelt_runs: dict[tuple[int, int], Pool] = {}  # the spellings of all the symbols in a range of codes
        self._known: dict[str, Symbol] = {}

    def __contains__(self, text: str) -> bool:
        return text in self._known

    def __getitem__(self, text: str) -> Symbol:
        if text not in self._known:
            symbol = self._known[text] = Symbol(text)
            symbol.symbols = self
        return self._known[text]


class RoundingError(NamedTuple):
    """A real `x` is within `relative * abs(x) + absolute` of the value that decimal arithmetic would give it."""

    relative: float
    absolute: Value = 0.0


EXACT = RoundingError(0.0)
# A real that reads a solution gets no allowance for rounding, since a claim about it is judged by the solver's bounds.
SOLVED = RoundingError(math.inf)


@dataclass(eq=False, slots=True)
class Origin:
    """How a real was computed, for the error analysis.

    A real with no origin is taken to be the double nearest to its decimal.
    """

    operands: Sequence[Value]
    error: RoundingError | None  # None until `rounding_error.error_of` is asked for it


@dataclass(eq=False, slots=True)
class Operation(Origin):
    operator: Operator


@dataclass(eq=False, slots=True)
class Choice(Origin):
    """The origin of a real that is one of the operands. `choose` makes the same choice among other reals."""

    choose: Callable[[Sequence[Value]], Value]


@dataclass(eq=False, slots=True)
class Stored(Origin):
    """The origin of a real that is read from a variable or an argument, which holds one of the operands.

    The values that the operands were computed from are not available at that point. So the largest of the operands'
    errors is used, with its absolute part capped at `most_error`.
    """

    most_error: float


class Computed(float):
    """A real constant that is the result of arithmetic."""

    __slots__ = ("origin", "settled")

    origin: Origin | None
    # If the number comes from a sum within rounding of 0, this replaces it in a probability or a payment.
    settled: float | None


@final
@dataclass(eq=False, slots=True)
class Residual:
    """A scalar that is known only when the model runs."""

    kind: Kind
    expression: Expr
    symbols: Symbols | None = None  # the table that decodes the value, if it is a symbol
    settled: Value | None = None  # the value recomputed with `net` for its sums of reals, if it has any
    origin: Origin | None = None  # set only for a real


@final
@dataclass(eq=False, slots=True)
class Faulting:
    """A value of any sort that faults when it is used."""

    fault: Diagnostic | None


# A placeholder in code that is only checked and never runs. It stands for the variable of a loop that has no
# iterations, or for an expression whose mistake has already been reported.
UNKNOWN = Faulting(None)


class Pool:
    """A sequence of values of one sort, with a cache of what has been computed from them."""

    def __init__(self, items: Sequence[Value]) -> None:
        self.items = items
        self._derived: dict[object, Any] = {}

    def __len__(self) -> int:
        return len(self.items)

    @cached_property
    def types(self) -> set[type]:
        """The Python types of the items. A table's column has only one, which saves inspecting each of its items."""
        return set(map(type, self.items))

    @cached_property
    def parts(self) -> list[Pool] | None:
        """If the items are tuples of equal length, a pool of their first parts, a pool of their second, and so on."""
        if self.types != {tuple} or len(set(map(len, tuples := self.all_of(tuple)))) > 1:
            return None
        return [Pool(list(map(itemgetter(place), tuples))) for place in range(len(tuples[0]))]

    def all_of(self, kind: type[Item]) -> Sequence[Item]:
        """Return the items, asserting that they all have the type `kind`."""
        assert all(issubclass(each, kind) for each in self.types)
        return cast(Sequence[Item], self.items)

    def map(self, kind: type[Item], function: Callable[[Item], Value]) -> Pool:
        """Apply a function to each item, which must have the type `kind`. A `Faulting` item is kept as it is."""
        return Pool([item if type(item) is Faulting else function(known(item, kind)) for item in self.items])

    @property
    def is_uniform(self) -> bool:
        """Whether the types alone show that all items have one sort."""
        if self.parts:
            return all(part.is_uniform for part in self.parts)
        return len(self.types) == 1 and self.types.isdisjoint((tuple, Residual))

    @cached_property
    def sort(self) -> Sort:
        return common_sort(self.items[:1] if self.is_uniform else self.items)

    @property
    def kind(self) -> Kind:
        """The kind of the items, which must be scalars."""
        return kind_of(self.sort)

    @cached_property
    def constant(self) -> bool:
        return all(map(is_constant, self.items[:1] if self.is_uniform else self.items))

    @cached_property
    def weight(self) -> int:
        """The number of items, where a nested collection counts as the number of its own items."""
        if self.sort in SCALARS:
            return len(self.items)
        parts = (part for item in self.items for part in leaves(item))
        return sum(max(part.weight, 1) if isinstance(part, Entries) else 1 for part in parts)

    @cached_property
    def places(self) -> dict[Value, int]:
        """A map from each item to the index at which it first occurs. The items must be constant."""
        places = dict(zip(self.items, range(len(self.items)), strict=True))
        if len(places) < len(self.items):
            places.update(zip(reversed(self.items), reversed(range(len(self.items))), strict=True))
        return places

    @cached_property
    def first_repeat(self) -> int | None:
        """The index of the first item that equals an earlier one, or None. The items must be constant."""
        if len(self.places) == len(self.items):
            return None
        return next(place for place, item in enumerate(self.items) if self.places[item] != place)

    def derive(self, function: Callable[..., Derived], *arguments: object) -> Derived:
        """Compute `function(self, *arguments)` once and cache it, so that each use of a large collection is cheap."""
        key = (function, *arguments)
        if key not in self._derived:
            self._derived[key] = function(self, *arguments)
        return self._derived[key]


@dataclass(eq=False)
class Interval:
    """A range of integers, whose ends may depend on the state."""

    low: Value
    high: Value
    by: Value
    span: Span | None
    budget: Budget  # charged when the range is unrolled


@dataclass(eq=False)
class Entries:
    """A list of `keys`, or a map if `values` is set. An entry is present only when its mask is true."""

    keys: Pool
    values: Pool | None = None
    masks: Pool | None = None
    span: Span | None = None
    # The span of each key. It is set only if the keys are the same wherever the map is used.
    written: Sequence[Span | None] = ()

    @property
    def weight(self) -> int:
        return (self.values or self.keys).weight


@dataclass(eq=False)
class Family:
    """Collections laid end to end, so that one of them can be chosen when the model runs."""

    members: list[Entries | Faulting]
    flat: Entries
    starts: Pool
    counts: Pool

    @cached_property
    def faulty(self) -> bool:
        return first_faulting(*self.members) is not None

    @cached_property
    def shared_keys(self) -> Pool | None:
        """The members' keys if they are constant and the same in every member, as in a matrix, and otherwise None."""
        pools = [member.keys for member in self.members if isinstance(member, Entries)]
        first = pools[0] if pools else self.flat.keys
        is_shared = first.constant and all(each is first or each.items == first.items for each in pools)
        return first if is_shared and first.sort == self.flat.keys.sort else None

    @cached_property
    def index(self) -> Entries:
        """One map of all the members' entries, each keyed by its member's index and its own key."""
        members = ((place, member) for place, member in enumerate(self.members) if isinstance(member, Entries))
        keys = [(place, key) for place, member in members for key in member.keys.items]
        return Entries(Pool(keys), self.flat.values, self.flat.masks, self.flat.span)


@dataclass(eq=False)
class Slice:
    """A member of a family, chosen by an index that is known only when the model runs.

    If the index is constant, it is the number of the member's entries that is known only when the model runs.
    """

    family: Family
    member: Residual | int
    start: Value
    count: Value


Axis = Interval | Entries  # the indices of an array, which are constant


@dataclass(eq=False)
class Array:
    """An array or a part of one: its cells from `offset` on, with the axes that have not been indexed yet."""

    name: str
    axes: tuple[Axis, ...]
    cells: Pool
    offset: Value = 0


class Sheet(Protocol):
    """The cells of a table."""

    name: str
    path: str
    key_names: tuple[str, ...]
    header: Sequence[str]
    usual_mark: str | None  # the decimal mark that the kind of file suggests

    def column(self, name: str) -> Pool | None: ...

    def keyed_for(self, key: Value) -> Table:
        """Return the table with keys such as `1` read as numbers or as symbols, whichever `key` needs."""

    def picked_by(self, key: Value) -> tuple[Entries, Pool]:
        """Find the columns that `key` may select in a row.

        Return a map from each header to the offset of its column, and the cells of those columns laid end to end.
        """

    @property
    def rows(self) -> Pool:
        """Each row as a map from headers to cells, without its keys and its blank cells."""


@dataclass(eq=False)
class Table(Entries):
    """A map from keys to rows, or a list of rows if it has no keys."""

    sheet: Sheet = field(kw_only=True)


@dataclass(eq=False)
class Distinct(Entries):
    """The different values in a column, as `table.column` gives them."""

    sheet: Sheet = field(kw_only=True)
    column: str = field(kw_only=True)


@dataclass(eq=False)
class Extract(Entries):
    """The constants that a native pass over a long table produced.

    The pass was charged to the budget, so reading its entries is not charged again.
    """


@dataclass(eq=False, slots=True)
class Row:
    sheet: Sheet
    place: Value


@dataclass(eq=False)
class Distribution:
    """A distribution that is written as a call. One that is written as a map is just that map."""

    name: str
    arguments: tuple[Value, ...]


@dataclass(eq=False)
class Multinomial:
    trials: Value
    probabilities: Sequence[Value]  # checked and scaled
    axis: Axis  # the indices of the array of counts


@dataclass(eq=False)
class Mixture:
    """One of several distributions of different forms, chosen by an index that is known only when the model runs."""

    options: Sequence[Value]
    place: Residual


@dataclass(eq=False, slots=True)
class Move:
    when: Value
    action: str
    arguments: tuple[Value, ...]
    span: Span | None


@dataclass(eq=False, slots=True)
class Act:
    """An action as a value. It stands for whichever of its moves has a true `when`."""

    moves: tuple[Move, ...]


Constant = bool | int | float | Symbol
Scalar = Constant | Residual | Faulting
Traced = Computed | Residual  # the scalars that can have an origin, and a settled form
Collection = Interval | Entries | Slice | Array
Value: TypeAlias = Scalar | tuple["Value", ...] | Collection | Row | Distribution | Multinomial | Mixture | Act
Scope = dict[str, Value]  # the local names

_CONSTANTS = {bool: "bool", int: "int", float: "real", Computed: "real", Symbol: "symbol"}
_SORTS: dict[type, Sort] = {
    **_CONSTANTS,
    **dict.fromkeys((Interval, Entries, Table, Distinct, Extract, Slice, Array), "collection"),
    Distribution: "distribution",
    Multinomial: "distribution",
    Mixture: "distribution",
    Act: "action",
    Row: "row",
    Faulting: None,
}


def known(value: Value, kind: type[Item]) -> Item:
    """Assert that a value has a Python type, which an earlier check of its sort has already guaranteed."""
    assert isinstance(value, kind)
    return value


def as_number(value: Value) -> Number:
    """Return the number by which the model represents a constant scalar. For a symbol, that is its code."""
    if isinstance(value, Symbol):
        return value.code
    assert isinstance(value, int | float)
    return value


def is_constant(value: Value) -> bool:
    """Tell whether a value is a constant scalar, or a tuple of constants."""
    return type(value) in _CONSTANTS or (type(value) is tuple and all(map(is_constant, value)))


def sort_of(value: Value) -> Sort:
    if type(value) is Residual:
        return value.kind
    return tuple(map(sort_of, value)) if type(value) is tuple else _SORTS[type(value)]


def kind_of(sort: Sort) -> Kind:
    """Convert the sort of a scalar to a `Kind`. None, which fits every sort, counts as an integer."""
    assert sort is None or sort in SCALARS
    return cast(Kind, sort or "int")


def common_sort(values: Sequence[Value]) -> Sort:
    return reduce(_join, dict.fromkeys(map(sort_of, values)), None)


def _join(one: Sort, other: Sort) -> Sort:
    if one is None or other is None or one == other:
        return one or other
    if one in NUMBERS and other in NUMBERS:
        return max(one, other, key=NUMBERS.index)
    if {one, other} == {"collection", "distribution"}:  # a map may be either
        return "distribution"
    if isinstance(one, tuple) and isinstance(other, tuple) and len(one) == len(other):
        return tuple(map(_join, one, other))
    raise static_errors.mixed_sorts(one, other)


def fits(sort: Sort, wanted: Sort) -> bool:
    """Tell whether a value of the sort `sort` can be used where the sort `wanted` is expected."""
    if isinstance(sort, tuple) and isinstance(wanted, tuple):
        return len(sort) == len(wanted) and all(map(fits, sort, wanted))
    if sort in NUMBERS and wanted in NUMBERS:
        return NUMBERS.index(sort) <= NUMBERS.index(wanted)
    return sort is None or wanted is None or sort == wanted


def comparable(one: Sort, other: Sort) -> bool:
    if isinstance(one, tuple) and isinstance(other, tuple):
        return len(one) == len(other) and all(map(comparable, one, other))
    return one is None or other is None or (one in SCALARS and (fits(one, other) or fits(other, one)))


def leaves(value: Value) -> Iterator[Value]:
    """Flatten nested tuples, yielding their parts from left to right."""
    if type(value) is tuple:
        for part in value:
            yield from leaves(part)
    else:
        yield value


def sorts_in(sort: Sort) -> list[str | None]:
    """Flatten a sort of nested tuples, listing its parts from left to right."""
    return [leaf for part in sort for leaf in sorts_in(part)] if isinstance(sort, tuple) else [sort]


def first_faulting(*values: Value) -> Faulting | None:
    for value in values:
        if type(value) is Faulting:
            return value
    return None


def symbols_among(values: Sequence[Value]) -> Symbols | None:
    return next((value.symbols for value in values if isinstance(value, Symbol | Residual)), None)


def masks_of(masks: Sequence[Value]) -> Pool | None:
    return None if all(mask is True for mask in masks) else Pool(masks)

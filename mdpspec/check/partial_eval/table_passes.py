"""Evaluates a constant comprehension over a long table in one native pass.

The parts of the comprehension are lowered once, for a row whose index is unknown. The builder's compiled code then
evaluates them for all rows.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeGuard

import numpy as np

from mdpspec.check.context import Context
from mdpspec.check.diagnose import static_errors
from mdpspec.check.partial_eval.destructuring import bind
from mdpspec.check.partial_eval.dynamic_select import branch, pool_of, select
from mdpspec.check.partial_eval.rounding_error import UNIT, error_of
from mdpspec.check.partial_eval.scalars import all_of, expression_of, settle, with_origin, with_settled
from mdpspec.check.partial_eval.values import (
    Entries,
    Extract,
    Faulting,
    Origin,
    Pool,
    Residual,
    RoundingError,
    Row,
    Scope,
    Table,
    Value,
    is_constant,
    leaves,
    masks_of,
    sort_of,
)
from mdpspec.ir.expressions import Local
from mdpspec.ir.traversal import inputs_of
from mdpspec.syntax.ast.expressions import Comprehension, Expression

Evaluate = Callable[[Expression, Scope], Value]

_LONG = 500  # With fewer rows than this, unrolling takes less time than compiling a pass.
# A native pass is charged one operation for this many rows, so that too many passes are still refused.
_ROWS_PER_OPERATION = 50


def is_long_table(source: Value) -> TypeGuard[Entries]:
    """Tell whether `source` is a table with many rows, or a long list of rows that were picked from a table."""
    if not isinstance(source, Entries) or len(source.keys) <= _LONG or source.masks:
        return False
    return isinstance(source, Table) or (isinstance(source, Extract) and source.keys.sort == "row")


def extract(node: Comprehension, scope: Scope, evaluate: Evaluate, context: Context) -> Entries | None:
    """Return the comprehension's entries, or None if it must be unrolled, for example because it reads the state."""
    loop, *inner_loops = node.loops
    if inner_loops or loop.source.kind != "name" or context.evaluate_rows is None:
        return None
    if not is_long_table(source := evaluate(loop.source, scope)):
        return None

    def round_at(place: Value) -> tuple[Value, tuple[Value, ...]]:
        local = dict(scope)
        bind(loop.target, select(source.keys, place), local)
        tests = [evaluate(condition, local) for condition in loop.conditions]
        if any(sort_of(test) not in ("bool", None) for test in tests):
            raise static_errors.reported()  # Unrolling the comprehension will report the error with its position.
        return all_of(tests), tuple(evaluate(part, local) for part in (node.key, node.value) if part)

    place = Local(False, 0, len(source.keys) - 1, "row")
    scalars: list[Value] | None = None
    with context.trying() as mistakes:
        mask, parts = round_at(Residual("int", place))
        scalars = _scalars_of(mask, parts)
    if mistakes or scalars is None:
        return None
    expressions = list(map(expression_of, scalars))
    if others := inputs_of(expressions) - {place}:
        if others & context.open_numbers:
            raise static_errors.not_constant("a pass over a long table", node.span)
        return None
    context.budget.charge(len(source.keys) // _ROWS_PER_OPERATION, node.span)
    (kept, *columns), faulted = context.evaluate_rows(expressions, place)
    places = np.flatnonzero(kept | faulted)
    wanted = (column[places] for column in columns)
    items = [_constants(part, wanted, len(places)) for part in parts]
    if not faulted.any():
        return Extract(Pool(items[0]), Pool(items[1]) if items[1:] else None, span=node.span)
    masks: list[Value] = [True] * len(places)
    # Only the evaluator can word a fault, so it evaluates these rows again.
    for at in np.flatnonzero(faulted[places]).tolist():
        masks[at], written_out = round_at(int(places[at]))
        for column, value in zip(items, written_out, strict=True):
            column[at] = value
    return Extract(pool_of(items[0]), pool_of(items[1]) if items[1:] else None, masks_of(masks), node.span)


def _scalars_of(mask: Value, parts: tuple[Value, ...]) -> list[Value] | None:
    """List what must be evaluated in each row: the mask, and then what `_constants` reads where that is true."""
    scalars = [mask]
    for part in leaves(parts):
        scalar = part.place if isinstance(part, Row) else part
        if not (isinstance(scalar, Residual) or is_constant(scalar)):
            return None
        if isinstance(scalar, Residual):
            more = [settle(scalar), error_of(scalar).absolute] if scalar.kind == "real" else []
            unread = scalar.symbols.coded[0] if scalar.symbols else 0
            scalars += [branch([mask], [each, unread]) for each in (scalar, *more)]
    return None if isinstance(mask, Faulting) else scalars


def _constants(part: Value, columns: Iterator[np.ndarray], count: int) -> list[Any]:
    """Turn the next columns into the constants that a part of the comprehension stands for, one for each row."""
    if isinstance(part, tuple):
        return list(zip(*[_constants(each, columns, count) for each in part], strict=True))
    if isinstance(part, Row):
        return [Row(part.sheet, place) for place in _constants(part.place, columns, count)]
    if not isinstance(part, Residual):
        return [part] * count
    numbers = next(columns)
    if part.kind == "real":
        return _reals(numbers, next(columns), error_of(part).relative, next(columns))
    if part.symbols:
        return list(map(part.symbols.coded.__getitem__, numbers.tolist()))
    return numbers.astype(bool if part.kind == "bool" else int).tolist()


def _reals(numbers: np.ndarray, settled: np.ndarray, relative: float, absolute: np.ndarray) -> list[Any]:
    """Convert a column of reals to constants.

    Computed reals keep the bounds on their rounding errors, so that they compare as decimals do.
    """
    if relative <= UNIT and not absolute.any():
        return numbers.tolist()
    rows: Sequence[list[float]] = np.column_stack([numbers, settled, absolute]).tolist()
    return [
        with_settled(with_origin(number, Origin((), RoundingError(relative, error))), net)
        for number, net, error in rows
    ]

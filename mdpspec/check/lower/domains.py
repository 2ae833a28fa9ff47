"""Converts constants to plain Python values, and checks the collections that serve as domains or array indices."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from mdpspec.check.diagnose import static_errors
from mdpspec.check.partial_eval.dynamic_select import count, unroll
from mdpspec.check.partial_eval.evaluator import Evaluator
from mdpspec.check.partial_eval.integer_ranges import as_range
from mdpspec.check.partial_eval.values import (
    SCALARS,
    Axis,
    Collection,
    Computed,
    Entries,
    Faulting,
    Interval,
    Scope,
    Symbol,
    Table,
    Value,
    first_faulting,
    is_constant,
    sort_of,
)
from mdpspec.diagnostics import Span
from mdpspec.syntax.ast.expressions import Expression
from mdpspec.tensors.names import Kind

Members = range | tuple[Any, ...]


def plain(value: Value, role: str, span: Span | None) -> Any:
    """Convert a constant to a plain Python value, or raise an error if it is not constant."""
    if isinstance(value, Faulting):
        raise static_errors.faulty(value)
    if isinstance(value, tuple):
        return tuple(plain(part, role, span) for part in value)
    if is_constant(value):
        return str(value) if type(value) is Symbol else float(value) if type(value) is Computed else value
    if isinstance(value, Interval):
        return as_range(*plain((value.low, value.high, value.by), role, span))
    if isinstance(value, Entries) and value.masks and (faulting := first_faulting(*value.masks.items)):
        raise static_errors.faulty(faulting)
    if not isinstance(value, Entries) or isinstance(value, Table) or value.masks:
        if sort_of(value) in ("action", "row", "distribution") or isinstance(value, Table):
            raise static_errors.wrong_sort(role, "constant", sort_of(value), span)
        raise static_errors.not_constant(role, span)
    keys = [plain(key, role, span) for key in value.keys.items]
    if value.values is None or not value.keys.constant:
        return keys
    return dict(zip(keys, (plain(each, role, span) for each in value.values.items), strict=True))


def sound_source(node: Expression, evaluator: Evaluator, scope: Scope, role: str) -> Collection:
    """Evaluate a collection that is needed whether or not the model runs. A fault in it is an immediate error."""
    source = evaluator.source(node, scope, role)
    if isinstance(source, Faulting):
        raise static_errors.faulty(source)
    return source


def members_of(source: Collection, role: str, span: Span | None) -> tuple[Members, Kind]:
    """Check a domain, and return its members, as an increasing range or a tuple, and their kind."""
    if isinstance(source, Interval) and (members := plain(source, role, span)).step > 0:
        return members, "int"
    entries = unroll(source)
    keys = entries.keys
    written = plain(Entries(keys, masks=entries.masks), role, span)
    if written and keys.sort not in SCALARS:
        raise static_errors.bad_domain(role, keys.sort, span)
    if keys.sort == "real" and not all(map(math.isfinite, written)):
        raise static_errors.infinite_member(role, span)
    if keys.first_repeat is not None:
        raise static_errors.repeated_member(role, keys.items[keys.first_repeat], span)
    return tuple(written if keys.sort == "real" else keys.items), keys.kind


def grid_of(source: Collection, name: str, span: Span | None) -> tuple[float, ...]:
    members, kind = members_of(unroll(source), f"the grid of `{name}`", span)
    if members and kind not in ("int", "real"):
        raise static_errors.wrong_sort(f"each point of the grid of `{name}`", "real", kind, span)
    falling = next(((one, other) for one, other in pairwise(members) if other < one), None)
    if falling or len(members) < 2:
        raise static_errors.bad_grid(name, falling, span)
    return tuple(map(float, members))


def axes_of(indices: Sequence[Expression], evaluator: Evaluator, scope: Scope, name: str) -> tuple[Axis, ...]:
    """Evaluate the index sets of an array, one for each axis."""
    if len(indices) > 2:
        raise static_errors.many_indices(name, indices[2].span)
    role = f"the indices of `{name}`"
    return tuple(_axis(sound_source(node, evaluator, scope, role), role, node.span) for node in indices)


def _axis(source: Collection, role: str, span: Span | None) -> Axis:
    members_of(source, role, span)
    if isinstance(source, Interval):
        plain(count(source), role, span)
        return source
    return Entries(unroll(source).keys)

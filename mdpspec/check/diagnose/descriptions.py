"""Says in a phrase what a name stands for."""

from __future__ import annotations

import math
from collections.abc import Sequence

from mdpspec.check.diagnose.phrases import counted, listing
from mdpspec.check.diagnose.static_errors import sort_text
from mdpspec.check.lower.state_variables import Declared
from mdpspec.check.partial_eval.arrays import size_of
from mdpspec.check.partial_eval.integer_ranges import members_of
from mdpspec.check.partial_eval.scalars import bounds_of
from mdpspec.check.partial_eval.values import (
    Array,
    Distribution,
    Entries,
    Faulting,
    Interval,
    Table,
    Value,
    is_constant,
    sort_of,
)
from mdpspec.ir.interval_analysis import LARGEST
from mdpspec.tensors.names import show

_MOST_SHOWN = 8


def describe(seen: Sequence[Value | Declared]) -> str | None:
    """Describe a name from all the values that it took, such as one for each iteration of a loop."""
    if seen and isinstance(seen[0], Declared):
        return _state(seen[0])
    values = [each for each in seen if not isinstance(each, Faulting | Declared)]
    if not values:
        return None
    sorts = set(map(sort_of, values))
    sort = "real" if "real" in sorts else sort_of(values[0])
    if all(map(is_constant, values)):
        distinct = list(dict.fromkeys(values))
        return f"{sort_text(sort)}: {'one of ' * (len(distinct) > 1)}{listing(distinct)}"
    if not sorts <= {"int", "real"}:
        return _other(values[0])
    lows, highs = zip(*map(bounds_of, values), strict=True)
    low, high = min(lows), max(highs)
    is_bounded = math.isfinite(high - low) and max(-low, high) < LARGEST
    return sort_text(sort) + (f" within {low:.12g}..{high:.12g}" if is_bounded else "")


def _state(state: Declared) -> str:
    members = state.members
    size = (members[-1] - members[0]) // members.step + 1 if isinstance(members, range) else len(members)
    domain = f"{'on' if state.gridded else 'in'} {listing(members)} ({counted(size, 'value')})"
    one = f"{sort_text(state.kind)} {domain}"
    return f"an array of {counted(state.size, 'cell')}, each {one}" if state.axes else one


def _other(value: Value) -> str:
    if isinstance(value, Table):
        return f"{counted(len(value.keys), 'row')}, with the columns {listing(filter(None, value.sheet.header), 12)}"
    if isinstance(value, Array):
        return f"an array of {counted(size_of(value.axes), 'cell')}, each {sort_text(value.cells.sort)}"
    if isinstance(value, Interval):
        return f"a range: {listing(members)}" if (members := members_of(value)) else "a range"
    if isinstance(value, Entries):
        size = ("at most " if value.masks else "") + counted(len(value.keys), "entry", "entries")
        return f"{'a list' if value.values is None else 'a map'} of {size}" + (f": {_brief(value)}" * (not value.masks))
    return f"a distribution: {_brief(value)}" if isinstance(value, Distribution) else sort_text(sort_of(value))


def _brief(value: Value, depth: int = 2) -> str:
    """Show a value as a spec would write it, with `...` for parts that are long, deeply nested or not constant."""
    if is_constant(value):
        return show(value)
    if isinstance(value, Distribution):
        return f"{value.name}({', '.join(_brief(argument, depth - 1) for argument in value.arguments)})"
    if not isinstance(value, Entries) or value.masks or depth <= 0:
        return "..."
    keys = (_brief(key, depth - 1) for key in value.keys.items)
    if value.values is None:
        return f"[{listing(keys, _MOST_SHOWN // (3 - depth))}]"
    pairs = (f"{key}: {_brief(each, depth - 1)}" for key, each in zip(keys, value.values.items, strict=True))
    return f"{{{listing(pairs, _MOST_SHOWN // (3 - depth))}}}"

"""Joining lists with `+`."""

from __future__ import annotations

from collections.abc import Sequence

from mdpspec.check.diagnose import static_errors
from mdpspec.check.partial_eval.dynamic_select import is_map, masked, pool_of, unroll
from mdpspec.check.partial_eval.values import (
    Array,
    Entries,
    Faulting,
    Interval,
    Slice,
    Value,
    first_faulting,
    masks_of,
    sort_of,
)
from mdpspec.check.unroll_budget import Budget
from mdpspec.diagnostics import Span

_LISTS = (Entries, Interval, Slice)


def are_joined(operands: Sequence[Value]) -> bool:
    """Tell whether `+` joins these operands as lists.

    Between arrays, `+` could mean either joining or adding, so it is not allowed.
    """
    return any(isinstance(operand, _LISTS) and not is_map(operand) for operand in operands)


def join(operands: Sequence[Value], spans: Sequence[Span | None], span: Span | None, budget: Budget) -> Value:
    parts = []
    for operand, written in zip(operands, spans, strict=True):
        if isinstance(operand, _LISTS) and not is_map(operand):
            parts.append(unroll(operand))
        elif not isinstance(operand, Faulting):
            raise static_errors.not_a_list(_described(operand), written)
    if faulting := first_faulting(*operands):
        return faulting
    budget.check_size(sum(part.weight for part in parts), span)
    pairs = [pair for part in parts for pair in masked(part)]
    joined = Entries(pool_of([item for _, item in pairs]), masks=masks_of([mask for mask, _ in pairs]), span=span)
    if joined.masks or not joined.keys.constant:
        budget.charge(len(pairs), span)
    return joined


def _described(value: Value) -> str:
    return (
        "an array"
        if isinstance(value, Array)
        else "a map"
        if is_map(value)
        else static_errors.sort_text(sort_of(value))
    )

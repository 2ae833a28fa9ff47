"""The wording of faults, which are errors only if the model reaches them, and of the checker's limit errors."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mdpspec.check.diagnose.phrases import Place, listing
from mdpspec.diagnostics import Diagnostic, LimitError
from mdpspec.limits import Limits
from mdpspec.tensors.names import show


def empty_indexed(span: Place, name: str) -> Diagnostic:
    return Diagnostic("index-out-of-range", span, f"{name} is empty, so it cannot be indexed")


def no_such_index(span: Place, name: str, index: int, size: int) -> Diagnostic:
    if not size:
        return empty_indexed(span, name)
    message = f"{name} has no entry {index}: its indices are 0..{size - 1}"
    hint = "lists are indexed from 0: add an entry, or subtract 1 from the index" if index == size else None
    return Diagnostic("index-out-of-range", span, message, hint)


def no_such_cell(span: Place, name: str, indices: Sequence[Any], index: Any) -> Diagnostic:
    return Diagnostic(
        "index-out-of-range", span, f"`{name}` has no cell {show(index)}: its indices are {listing(indices)}"
    )


def no_such_key(span: Place, name: str, key_names: Sequence[str], key: Any) -> Diagnostic:
    hint = "add it, or test for it first with `in`"
    if not key_names:
        return Diagnostic("missing-key", span, f"{name} has no key `{show(key)}`", hint)
    parts = zip(key_names, key if isinstance(key, tuple) else (key,), strict=False)
    return Diagnostic(
        "missing-key", span, f"{name} has no row with {', '.join(f'{a}={show(b)}' for a, b in parts)}", hint
    )


def repeated_key(span: Place, key: Any) -> Diagnostic:
    return Diagnostic(
        "repeated-key",
        span,
        f"the key `{show(key)}` is given twice",
        "remove one; only a distribution may repeat a key",
    )


def zero_stride(span: Place) -> Diagnostic:
    return Diagnostic("zero-stride", span, "a range cannot go by 0")


def nothing_to_choose(span: Place, name: str) -> Diagnostic:
    return Diagnostic(
        "empty-collection", span, f"`{name}` is given no values", "rule this case out with `when` or `if`"
    )


def empty_uniform(span: Place) -> Diagnostic:
    return replace(nothing_to_choose(span, "uniform"), message="`uniform` has nothing to draw from")


def bad_probabilities(span: Place, weighted: bool, total: float, smallest: float, flipped: bool = False) -> Diagnostic:
    """Build the fault for illegal probabilities. `flipped` says that the map's keys look like the probabilities."""
    if smallest < 0:
        message, hint = f"a {'weight' if weighted else 'probability'} is negative: {smallest:.12g}", None
    elif weighted:
        message, hint = f"the weights add up to {total:.12g}, so they cannot be scaled to 1", None
    else:
        message = f"the probabilities add up to {total:.12g}, not 1"
        hint = (
            "write exact fractions such as `1 / 3`, or let `weighted({...})` scale them"
            if abs(total - 1) < 0.02
            else None
        )
    if flipped:
        hint = "each outcome comes before its probability, as in `{OUTCOME: PROBABILITY}`"
    return Diagnostic("bad-probabilities", span, message, hint)


def bad_chances(span: Place, total: float, smallest: float) -> Diagnostic:
    """Build the fault for illegal probabilities in a `chance` block that has an `otherwise`."""
    fault = bad_probabilities(span, False, total, smallest)
    message = f"the listed probabilities add up to {total:.12g}, which leaves less than nothing for `otherwise`"
    return fault if smallest < 0 else replace(fault, message=message)


def bad_bernoulli(span: Place, p: float) -> Diagnostic:
    return Diagnostic("bad-distribution", span, f"bernoulli({p:.12g}) is not legal: p must be from 0 to 1")


def bad_quantile(span: Place, p: float) -> Diagnostic:
    return Diagnostic("bad-distribution", span, f"`quantile` needs a probability from 0 to 1, not {p:g}")


def negative_trials(span: Place, trials: int) -> Diagnostic:
    return Diagnostic("bad-distribution", span, f"`multinomial` is given {trials} trials, but needs 0 or more")


def illegal_call(span: Place, name: str, parameters: Sequence[str], rule: str, *arguments: Any) -> Diagnostic:
    message = f"{name}({', '.join(map(show, arguments))}) is not legal: {rule}"
    return Diagnostic("bad-argument", span, message, f"it is written `{name}({', '.join(parameters)})`")


def frozen_chain(span: Place, arguments: Sequence[Any]) -> Diagnostic:
    call = f"tauchen({', '.join(map(show, arguments))})"
    message = f"the points of {call} lie so far apart that the chance of moving to the next is below 1e-308"
    hint = "use `rouwenhorst`, which suits a `rho` near 1; or take more points, or a smaller width"
    return Diagnostic("bad-argument", span, message, hint)


# Limits


def large_collection(limits: Limits, size: float, span: Place) -> LimitError:
    hint = "`len`, `in` and `uniform` take a range of integers of any length, without writing it out"
    return limits.refusal("collection", f"this collection has {size:,.0f} entries", span, hint)


def wide_range(limits: Limits, size: int, span: Place) -> LimitError:
    grown = f"this range is written out for every length that it could have, which takes {size:,} entries"
    return limits.refusal("unrolled", grown, span, "limit its ends with `min` and `max`")


def too_unrolled(limits: Limits, span: Place) -> LimitError:
    return limits.refusal("unrolled", "writing out loops, arrays and functions takes too many operations", span)


def many_outcomes(limits: Limits, size: int, span: Place) -> LimitError:
    return limits.refusal("outcomes", f"this draw has {size:,} outcomes", span, "count in larger units")


def many_actions(limits: Limits, name: str, sizes: Sequence[int], span: Place) -> LimitError:
    """Build the error for an argument with too many values. `sizes` holds the number of values of each cell."""
    powers = (f"{size:,}{'' if cells == 1 else f' ** {cells}'}" for size, cells in Counter(sizes).items())
    grown = f"the argument `{name}` has {' * '.join(powers)} values"
    hint = "count in larger units" if len(sizes) == 1 else "choose for one cell at a time, in steps of their own"
    return limits.refusal("outcomes", grown, span, hint)


def too_deep(span: Place = None) -> LimitError:
    message = "functions call each other, or collections hold each other, too many levels deep"
    return LimitError(
        Diagnostic(
            "limit-depth",
            span,
            message,
            "write the levels as `let`s without arguments, whose chain may be of any length",
        )
    )


def unreachable() -> Diagnostic:
    """Build the fault for code that is lowered but can never run.

    An example is the body of an action whose argument has no values.
    """
    return Diagnostic("empty-collection", None, "a member of an empty collection is used")

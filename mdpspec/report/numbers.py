"""Formats numbers with only the digits that their error bound supports, and aligns text in columns."""

from __future__ import annotations

import math
from collections.abc import Container, Sequence
from itertools import repeat

import numpy as np

from mdpspec.diagnostics import printable, width

DIGITS = 7  # The default tolerance supports this many significant digits.


def number(value: float, error: float = 0.0, digits: int = DIGITS) -> str:
    """Format a number with at most `digits` significant digits, and with none that the error makes uncertain."""
    if not math.isfinite(value):
        return str(value)
    if value == 0 or abs(value) <= error < math.inf:
        return "0"
    size = math.floor(math.log10(abs(value)))
    known = size + 1 + _decimals(error)
    if -5 < size < 15 and known > size:
        return _trimmed([f"{value:.{max(0, min(digits, known) - size - 1)}f}"])[0]
    return f"{value:.{max(1, min(digits, known))}g}"


def numbers(values: np.ndarray, errors: np.ndarray | float = 0.0, digits: int = DIGITS) -> list[str]:
    """Format numbers with a common count of decimals, so that they line up. A far smaller value gets its own digits."""
    errors = np.broadcast_to(errors, len(values))
    finite = np.isfinite(values)
    largest = float(np.abs(values[finite]).max(initial=0.0))
    size = math.floor(math.log10(largest)) if largest else 0
    decimals = min(max(0, digits - size - 1), _decimals(float(errors[finite].max(initial=0.0))))
    fixed = finite & ((np.abs(values) >= 10.0 ** (1 - max(1, decimals))) | (np.abs(values) <= errors))
    fixed &= -4 < size < 15 and decimals >= 0
    own = digits if not fixed.any() else max(2, digits - 3)
    texts = np.empty(len(values), object)
    texts[fixed] = _trimmed(list(map(f"{{:z.{decimals}f}}".format, values[fixed].tolist())))
    texts[~fixed] = list(map(number, values[~fixed].tolist(), errors[~fixed].tolist(), repeat(own)))
    return texts.tolist()


def bound(error: float) -> str:
    """Format an error bound with two digits, rounded up so that it is still a bound."""
    from decimal import ROUND_UP, Context

    return f"{float(Context(2, ROUND_UP).create_decimal(repr(error))):.2g}"


def share(fraction: float) -> str:
    return f"{number(100 * fraction, 1e-7, 3)}%"


def table(rows: Sequence[Sequence[str]], right: Container[int] = (), gap: str = "  ") -> list[str]:
    """Return the lines of a table. The columns in `right` are aligned to the right."""
    columns = [_padded(column, place in right) for place, column in enumerate(zip(*rows, strict=True))]
    return list(map(str.rstrip, map(gap.join, zip(*columns, strict=True))))


def _padded(column: Sequence[str], right: bool) -> list[str]:
    pad = str.rjust if right else str.ljust
    whole = "".join(column)
    if whole.isascii() and whole.isprintable():
        return list(map(pad, column, repeat(max(map(len, column)))))
    texts = {cell: printable(cell) for cell in set(column)}
    widest = max(map(width, texts.values()))
    padded = {cell: pad(text, widest - width(text) + len(text)) for cell, text in texts.items()}
    return list(map(padded.__getitem__, column))


def _decimals(error: float) -> int:
    """Count the decimals that the error changes by at most one unit. An unknown error sets no limit."""
    return math.floor(-math.log10(error)) if 0 < error < math.inf else 400


def _trimmed(texts: list[str]) -> list[str]:
    while texts and all("." in text and text[-1] in "0." for text in texts):
        texts = [text[:-1] for text in texts]
    return texts

"""Evenly spaced reals. Each is the double nearest to its exact value, so the third step of 0.1 is 0.3."""

from __future__ import annotations

import math
from decimal import Decimal, localcontext
from fractions import Fraction

from mdpspec.tensors.names import SLACK

_SIMPLE_DENOMINATOR = 10**6


def stepped(low: float, by: float, count: int) -> list[float]:
    return _arithmetic(_meant(low), _meant(by), count)


def steps_within(low: float, high: float, by: float) -> int:
    """Count the points of the range `low..high by by`. A point that passes `high` only through rounding is included."""
    return max(math.floor(min((high - low) / by + SLACK, 1e300)) + 1, 0)


def linspace(low: float, high: float, count: int) -> list[float]:
    first, last = _meant(low), _meant(high)
    return _arithmetic(first, (last - first) / max(count - 1, 1), count)


def geomspace(low: float, high: float, count: int) -> list[float]:
    with localcontext(prec=40):
        point, last = Decimal(repr(low)), Decimal(repr(high))
        ratio = (last / point) ** (1 / Decimal(max(count - 1, 1)))
        points = []
        for _ in range(count):
            points.append(float(point))
            point *= ratio
    return points


def _meant(number: float) -> Fraction:
    """Guess the exact number that a double stands for: a simple fraction such as 1/3, or else its shortest decimal."""
    simple = Fraction(number).limit_denominator(_SIMPLE_DENOMINATOR)
    decimal = Fraction(repr(number))
    return simple if float(simple) == number and simple.denominator < decimal.denominator else decimal


def _arithmetic(first: Fraction, step: Fraction, count: int) -> list[float]:
    unit = math.lcm(first.denominator, step.denominator)
    start, stride = int(first * unit), int(step * unit)
    return [(start + place * stride) / unit for place in range(count)]  # dividing integers rounds correctly

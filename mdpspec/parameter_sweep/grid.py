"""The values that a parameter takes in a sweep."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import Any, NamedTuple, cast

import numpy as np

from mdpspec.api.model import Model
from mdpspec.diagnostics import Diagnostic, LimitError, Source, SpecError
from mdpspec.ir.program import Parameter
from mdpspec.support.wording import suggest, wrong_call
from mdpspec.syntax.ast.expressions import Expression, Items, Node
from mdpspec.syntax.parse import parse_expression
from mdpspec.syntax.printer import expression_text
from mdpspec.tensors.names import show

MOST_POINTS = 100_000
SPREAD = 9  # how many points are taken from a declared range of reals

_NUMBER = r"[+-]?(?:\d{1,30}(?:\.\d{1,30})?|\.\d{1,30})(?:[eE][+-]?\d{1,2})?"
_RANGE = re.compile(rf"\s*({_NUMBER})\s*\.\.\s*({_NUMBER})\s*(?::\s*(\d{{1,30}})|by\s+({_NUMBER}))?\s*")
_FORMS = "write `P=0.1..0.9:9` for evenly spaced values, `N=0..100 by 5`, `N=1..8`, or a list such as `N=2,4,8`"

Shown = bool | int | float | str


class Level(NamedTuple):
    given: Any  # a Python value or an expression
    shown: Shown


def levels_of(model: Model, vary: Mapping[str, Any]) -> dict[str, list[Level]]:
    found = {}
    for name, values in vary.items():
        expect_parameter(model, name)
        if values is None:
            values = _declared(name, model.program.parameters[name])
        found[name] = listed_levels(model, name, values)
    return found


def listed_levels(model: Model, name: str, values: Any) -> list[Level]:
    """Read a list of values, or a text such as "0.1..0.9:9". Error messages refer to the values as `name`."""
    return _levels(name, _written(model, name, values) if isinstance(values, str) else values)


def ends_of(text: str) -> tuple[float, float] | None:
    """Return the two ends of a plain range such as "0..10", or None for any other text, such as one with a step."""
    found = _RANGE.fullmatch(text)
    return (float(found[1]), float(found[2])) if found and not (found[3] or found[4]) else None


def expect_parameter(model: Model, name: str) -> None:
    if name not in model.program.parameters:
        hint = suggest(name, model.program.parameters) or "the spec declares no `param`"
        raise wrong_call("unknown-parameter", f"there is no parameter `{name}`", hint)


def _levels(name: str, values: Any) -> list[Level]:
    if not isinstance(values, Iterable):
        raise wrong_call("bad-sweep", f"`{name}` needs a list of values, and was given {values!r}")
    levels: dict[str, Level] = {}
    for value in values:
        value = value.tolist() if isinstance(value, np.generic | np.ndarray) else value
        levels.setdefault(repr(shown := shown_value(value)), Level(value, shown))
        limit_points(len(levels))
    if not levels:
        raise wrong_call("bad-sweep", f"`{name}` has no values", _FORMS)
    return list(levels.values())


def shown_value(value: Any) -> Shown:
    if isinstance(value, bool | int | float | str):
        return value
    if not isinstance(value, Node):
        return show(value)
    text = expression_text(cast(Expression, value))
    try:
        plain = json.loads(text)
    except ValueError:
        return text
    return plain if isinstance(plain, bool | int | float | str) else text


def _declared(name: str, parameter: Parameter) -> Iterable[Any]:
    if parameter.choices is not None:
        return parameter.choices
    if parameter.interval is None:
        raise wrong_call("bad-sweep", f"`{name}` is given no values, and its `param` lists none after `in`", _FORMS)
    low, high = parameter.interval
    return _spaced(name, repr(float(low)), repr(float(high)), str(SPREAD), None)


def _written(model: Model, name: str, text: str) -> Iterable[Any]:
    if found := _RANGE.fullmatch(text):
        return _spaced(name, *found.groups())
    try:
        listed = parse_expression(Source(name, f"[{text}]"), model.limits)
    except SpecError:
        listed = None
    if not isinstance(listed, Items):
        raise wrong_call("bad-sweep", f"cannot read `{name}={text}`", _FORMS)
    return listed.items


def _spaced(name: str, first: str, last: str, count: str | None, by: str | None) -> list[int | float]:
    """Return evenly spaced values.

    They are computed in fractions, so that 0.3 is not 0.30000000000000004. They are integers if the range is written in
    integers and the step is whole.
    """
    low, high = Fraction(first), Fraction(last)
    is_whole = all(text.lstrip("+-").isdigit() for text in (first, last, by or "1"))
    if count is not None:
        step, points = (high - low) / max(1, int(count) - 1), int(count)
    elif (is_whole or by) and (step := Fraction(by or 1)):
        points = (high - low) // step + 1
    else:
        raise wrong_call("bad-sweep", f"`{name}={first}..{last}` does not say how many values to take", _FORMS)
    limit_points(points)
    kind = int if is_whole and step.denominator == 1 else float
    return [kind(low + place * step) for place in range(points)]


def limit_points(points: int) -> None:
    if points > MOST_POINTS:
        message = f"the sweep has at least {points:,} points, and the limit is {MOST_POINTS:,}"
        raise LimitError(Diagnostic("limit-points", None, message, "take fewer values, or sweep in parts"))

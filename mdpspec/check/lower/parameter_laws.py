"""Checks the distribution that follows `~` in a `param`, and works out its arguments."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from mdpspec.diagnostics import Diagnostic, Span, SpecError
from mdpspec.ir.parameter_laws import DIRICHLET, FAMILIES, ParameterLaw
from mdpspec.support.wording import suggest
from mdpspec.syntax.ast.expressions import Call, Expression
from mdpspec.syntax.printer import expression_text

Constant = Callable[[Expression], Any]  # evaluates a constant expression to a plain Python value

_EXAMPLES = "write a law such as `beta(mean=0.2, sd=0.05)`, `lognormal(-0.675, 0.17)` or `uniform(0.1..0.3)`"
_MOMENTS = ("mean", "sd")


def lower_law(node: Expression, constant: Constant, reads: frozenset[str]) -> ParameterLaw:
    if node.kind != "call":
        raise _bad_law(node.span, f"a parameter cannot be drawn from `{expression_text(node)}`", _EXAMPLES)
    name = node.function.text
    if name == DIRICHLET:
        return replace(_dirichlet(node, constant), reads=reads)
    if name not in FAMILIES:
        hint = suggest(name, [*FAMILIES, DIRICHLET])
        raise _bad_law(node.function.span, f"a parameter cannot be drawn from `{name}`", hint)
    law = replace(_of_one_real(node, constant), reads=reads)
    if not FAMILIES[name].is_legal(*law.arguments):
        raise _bad_law(node.span, f"`{law}` needs {FAMILIES[name].needs}")
    if not all(map(math.isfinite, (*law.arguments, law.mean))):
        raise _bad_law(node.span, f"`{law}` has an argument or a mean that is too large to compute with")
    return law


def _of_one_real(node: Call, constant: Constant) -> ParameterLaw:
    name, positional = node.function.text, node.arguments
    family = FAMILIES[name]
    if name == "uniform" and len(positional) == 1 and positional[0].kind == "range" and not positional[0].by:
        positional = positional[0].low, positional[0].high
    names = [*family.arguments[: len(positional)], *(expression_text(keyword) for keyword, _ in node.changes)]
    values = [constant(each) for each in (*positional, *(value for _, value in node.changes))]
    given = dict(zip(names, values, strict=False))
    if len(values) == 2 and all(type(value) in (int, float) for value in values):
        if given.keys() == set(family.arguments):
            return ParameterLaw(name, tuple(float(given[each]) for each in family.arguments))
        if given.keys() == set(_MOMENTS) and family.from_moments:
            _check_moments(name, given["mean"], given["sd"], node.span)
            return ParameterLaw(name, family.from_moments(given["mean"], given["sd"]), stated_mean=float(given["mean"]))
    other_form = ", or else `mean=` and `sd=`" * bool(family.from_moments)
    raise _bad_law(node.span, f"`{name}` takes two numbers: {' and '.join(family.arguments)}{other_form}", _EXAMPLES)


def _check_moments(name: str, mean: float, sd: float, span: Span | None) -> None:
    if not 0 < mean < (1 if name == "beta" else math.inf):
        allowed = "between 0 and 1" if name == "beta" else "above 0"
        raise _bad_law(span, f"the `mean` of a {name} distribution must be {allowed}, and is {mean:g}")
    if not sd > 0:
        raise _bad_law(span, f"`sd` must be above 0, and is {sd:g}", "a parameter that is certain needs no `~`")
    if name == "beta" and not sd < (widest := math.sqrt(mean * (1 - mean))):
        message = f"no beta distribution with mean {mean:g} has an `sd` of {sd:g}: it must be below {widest:.4g}"
        raise _bad_law(span, message, "give the standard error of the estimate, and not the spread among individuals")


def _dirichlet(node: Call, constant: Constant) -> ParameterLaw:
    given = constant(node.arguments[0]) if len(node.arguments) == 1 and not node.changes else None
    counts = list(given.values()) if isinstance(given, dict) else given
    if not isinstance(counts, list) or not all(type(count) in (int, float) for count in counts):
        hint = "write `dirichlet({well: 88, ill: 10, dead: 2})` or `dirichlet([88, 10, 2])`"
        raise _bad_law(node.span, "`dirichlet` takes one map or list of counts", hint)
    if not counts:
        raise _bad_law(node.span, "`dirichlet` is given no counts", "a `tally` is empty if no row meets its condition")
    if not 0 < sum(counts) < math.inf or min(counts) < 0:
        raise _bad_law(node.span, "the counts of `dirichlet` must be finite and 0 or more, and not all 0")
    return ParameterLaw(DIRICHLET, tuple(map(float, counts)), tuple(given) if isinstance(given, dict) else None)


def _bad_law(span: Span | None, message: str, hint: str | None = None) -> SpecError:
    return SpecError(Diagnostic("bad-law", span, message, hint))

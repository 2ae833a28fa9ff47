"""The built-in grids, and the distributions and chains over reals. Each is an ordinary list or map."""

from __future__ import annotations

import math
from collections.abc import Sequence

from mdpspec.check.builtins import discretisations, grids, signatures
from mdpspec.check.diagnose import runtime_errors, static_errors
from mdpspec.check.partial_eval.scalars import (
    as_real,
    bounds_of,
    calculate,
    expect,
    finite_from_zero,
    multiply,
    operate,
    settle,
    subtract,
)
from mdpspec.check.partial_eval.values import (
    Entries,
    Family,
    Faulting,
    Pool,
    Residual,
    Slice,
    Value,
    first_faulting,
)
from mdpspec.check.unroll_budget import Budget
from mdpspec.diagnostics import Diagnostic, Span
from mdpspec.tensors.names import SLACK


def call(name: str, arguments: Sequence[Value], span: Span | None, budget: Budget) -> Value:
    given = dict(zip(signatures.OVER_REALS[name], arguments, strict=False))
    for parameter, value in given.items():
        expect(value, "int" if parameter == "n" else "real", f"the argument `{parameter}` of `{name}`")
    if faulting := first_faulting(*arguments):
        return faulting
    count = int(_constant(given.pop("n"), f"the argument `n` of `{name}`"))
    if name in ("normal", "lognormal"):
        return _quadrature(name, *given.values(), count=count, span=span)
    numbers = [_constant(value, f"the argument `{parameter}` of `{name}`") for parameter, value in given.items()]

    def illegal(rule: str) -> Faulting:
        parameters = signatures.OVER_REALS[name][: len(arguments)]
        return Faulting(runtime_errors.illegal_call(span, name, parameters, rule, *arguments))

    if rule := _broken_rule(name, numbers, count):
        return illegal(rule)
    if name in ("linspace", "geomspace"):
        budget.check_size(count, span)
        spaced = grids.linspace if name == "linspace" else grids.geomspace
        return Entries(Pool(spaced(numbers[0], numbers[1], count)), span=span)
    budget.check_size(count * count, span)
    chain = (
        discretisations.tauchen(count, *numbers) if name == "tauchen" else discretisations.rouwenhorst(count, *numbers)
    )
    if chain is None:
        return Faulting(runtime_errors.frozen_chain(span, arguments))
    points, rows = chain
    keys = Pool(points)
    if keys.first_repeat is not None:
        return illegal("its points lie too close together to tell apart")
    return Entries(keys, Pool([Entries(keys, Pool(row), span=span) for row in rows.tolist()]), span=span)


def real_range(low: Value, high: Value, by: Value, span: Span | None, budget: Budget) -> Value:
    """Evaluate a range of reals, `low..high by by`. Only `high` may depend on the state."""
    if faulting := first_faulting(low, high, by):
        return faulting
    first, step = _constant(low, "the start of a range of reals"), _constant(by, "the step of a range of reals")
    if step == 0:
        return Faulting(runtime_errors.zero_stride(span))
    furthest = bounds_of(high)[step > 0]
    if not all(map(math.isfinite, (first, furthest, step))):
        raise static_errors.endless_range(span)
    most = grids.steps_within(first, furthest, step)
    budget.check_size(most, span)
    points = Entries(Pool(grids.stepped(first, step, most)), span=span)
    if not isinstance(high, Residual) or not most:
        return points
    steps = operate("div", "real", [subtract(as_real(high), first), step])
    size = operate("floor", "int", [operate("add", "real", [steps, 1 + SLACK])], span)
    size = calculate("min", [calculate("max", [size, 0]), most])
    return Slice(Family([points], points, Pool([0]), Pool([most])), 0, 0, size)


def _constant(value: Value, role: str) -> float:
    if not isinstance(value, int | float):
        raise static_errors.not_constant(role, None)
    return float(value)


def _broken_rule(name: str, numbers: Sequence[float], count: int) -> str | None:
    one, other = numbers[:2]
    if not all(map(math.isfinite, numbers)):
        return "its arguments must be finite"
    if name == "tauchen" and numbers[3:] and numbers[3] <= 0:
        return "the width must be more than 0"
    if name in ("tauchen", "rouwenhorst"):
        is_legal = count > 1 and abs(one) < 1 and other > 0
        return None if is_legal else "n must be 2 or more, rho between -1 and 1, and sigma more than 0"
    if name == "geomspace" and not (min(one, other) > 0 or max(one, other) < 0):
        return "low and high must have one sign, and neither can be 0"
    return None if count > 0 else "n must be 1 or more"


def _quadrature(name: str, centre: Value, spread: Value, *, count: int, span: Span | None) -> Value:
    parameters = signatures.OVER_REALS[name]
    if not 1 <= count <= discretisations.MOST_NODES:
        rule = f"n must be from 1 to {discretisations.MOST_NODES}"
        return Faulting(runtime_errors.illegal_call(span, name, parameters, rule, *parameters[:2], count))

    def word(given: float) -> Diagnostic:
        rule = f"{parameters[1]} must be finite and 0 or more"
        return runtime_errors.illegal_call(span, name, parameters, rule, parameters[0], given, count)

    spread = finite_from_zero(settle(as_real(spread)), word)
    if isinstance(spread, Faulting):
        return spread
    nodes, weights = discretisations.gauss_hermite(count)
    points = [operate("add", "real", [as_real(centre), multiply([spread, node])]) for node in nodes]
    if name == "lognormal":
        points = [operate("exp", "real", [point]) for point in points]
    return Entries(Pool(points), Pool(weights), span=span)

"""The continuous distributions from which `--draw` takes a parameter's values."""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from mdpspec.api.model import Model
from mdpspec.diagnostics import Source, SpecError
from mdpspec.support.wording import suggest, wrong_call
from mdpspec.syntax.ast.expressions import Call, Expression, Range, Word
from mdpspec.syntax.ast.spec import Param
from mdpspec.syntax.parse import parse_expression

_FORM = 'write a law such as "RR ~ lognormal(-0.675, 0.17)" or "P ~ uniform(0.1..0.3)"'


@dataclass(frozen=True)
class _Family:
    arguments: tuple[str, str]
    is_legal: Callable[[float, float], bool]
    needs: str


_FAMILIES = {
    "normal": _Family(("mean", "sd"), lambda _, sd: sd >= 0, "an sd from 0"),
    "lognormal": _Family(("mu", "sigma"), lambda _, sigma: sigma >= 0, "a sigma from 0"),
    "beta": _Family(("alpha", "beta"), lambda alpha, beta: min(alpha, beta) > 0, "positive arguments"),
    "gamma": _Family(("shape", "scale"), lambda shape, scale: min(shape, scale) > 0, "positive arguments"),
    "uniform": _Family(("from", "to"), lambda low, high: 0 <= high - low < math.inf, "a range that rises"),
}


@dataclass(frozen=True)
class Law:
    """Its family and arguments are NumPy's."""

    parameter: str
    family: str
    arguments: tuple[float, float]

    def __str__(self) -> str:
        named = zip(_FAMILIES[self.family].arguments, self.arguments, strict=True)
        return f"{self.parameter} ~ {self.family}({', '.join(f'{name} {value:g}' for name, value in named)})"

    def sample(self, count: int, seed: int) -> list[float]:
        """Each parameter has a stream of its own, so that more laws or more samples leave the earlier draws alone."""
        generator: Generator = np.random.default_rng([seed, zlib.crc32(self.parameter.encode())])
        return getattr(generator, self.family)(*self.arguments, count).tolist()


def law_of(model: Model, parameter: str, text: str) -> Law:
    try:
        call = parse_expression(Source(parameter, str(text)), model.limits)
    except SpecError:
        call = None
    if not isinstance(call, Call):
        raise wrong_call("bad-law", f"cannot read `{parameter} ~ {text}`", _FORM)
    name, arguments = call.function.text, call.arguments
    if name not in _FAMILIES:
        raise wrong_call("bad-law", f"a parameter cannot be drawn from `{name}`", suggest(name, _FAMILIES))
    family = _FAMILIES[name]
    if name == "uniform" and len(arguments) == 1 and isinstance(span := arguments[0], Range) and not span.by:
        arguments = span.low, span.high
    values = _constants(model, arguments) if len(arguments) == 2 else []
    if not (values and all(type(value) in (int, float) for value in values)):
        raise wrong_call("bad-law", f"`{name}` takes two numbers: {' and '.join(family.arguments)}", _FORM)
    law = Law(parameter, name, (float(values[0]), float(values[1])))
    if not family.is_legal(*law.arguments):
        raise wrong_call("bad-law", f"`{law}` needs {family.needs}")
    return law


def _constants(model: Model, expressions: Sequence[Expression]) -> list[float]:
    """The checker works them out as further parameters, so they may read the spec's own constants."""
    assert model.model_source
    names = [f"_argument_of_a_law_{place}" for place in range(len(expressions))]
    more = [Param(name=Word(text=name), value=value) for name, value in zip(names, expressions, strict=True)]
    spec = model.spec.model_copy(update={"declarations": (*model.spec.declarations, *more)})
    try:
        parameters = replace(model.model_source, spec=spec).check().parameters
    except SpecError as error:
        first = error.diagnostics[0]
        raise wrong_call("bad-law", f"cannot work out an argument of a law: {first.message}", first.hint) from None
    return [parameters[name].value for name in names]

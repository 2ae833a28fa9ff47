"""The values that uncertain parameters take: drawn from their laws, or read from a table."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path
from typing import Any

from mdpspec.api.model import Model
from mdpspec.api.model_source import each_once
from mdpspec.diagnostics import Source, SpecError
from mdpspec.ir.parameter_laws import ParameterLaw
from mdpspec.parameter_sweep.draws_table import Columns, DrawsTable, read_draws
from mdpspec.parameter_sweep.grid import expect_parameter, limit_points
from mdpspec.support.wording import count, wrong_call
from mdpspec.syntax.ast.expressions import Word
from mdpspec.syntax.ast.spec import Param
from mdpspec.syntax.parse import parse_expression

SAMPLES = 200

_FORM = 'write a law such as "RR ~ lognormal(-0.675, 0.17)" or "P ~ uniform(0.1..0.3)"'


@dataclass(frozen=True, eq=False)
class Draws:
    model: Model
    samples: int
    seed: int
    laws: Mapping[str, ParameterLaw]  # the laws as evaluated at the model's own parameter values
    written: Mapping[str, str]  # the text of each law that the caller gave
    table: Columns
    file: Path | None

    @property
    def names(self) -> list[str]:
        return [*self.table, *self.laws]

    @property
    def inputs(self) -> tuple[Path, ...]:
        return (*self.model.inputs, *filter(None, [self.file]))

    @property
    def texts(self) -> list[str]:
        source = self.file.name if self.file else "a table"
        return [
            *(f"{name} from {source}" for name in self.table),
            *(f"{name} ~ {law}" for name, law in self.laws.items()),
        ]

    @property
    def heading(self) -> str:
        """A text that says how many draws there are, and where they come from."""
        origins = [f"from {self.file.name}"] if self.file else []
        return " ".join([count(self.samples, "draw"), *origins, *[f"with seed {self.seed}"] * bool(self.laws)])

    def columns(self, varied: Mapping[str, Any]) -> Columns:
        """Return each parameter's draws for one setting of the varied parameters.

        All settings get the same draws, unless a law reads a varied parameter.
        """
        laws = dict(self.laws)
        if moved := [name for name, law in laws.items() if not law.reads.isdisjoint(varied)]:
            model = self.model.with_parameters(varied)
            laws |= {name: _law(model, name, self.written.get(name)) for name in moved}
        return {**self.table, **{name: law.sample(name, self.samples, self.seed) for name, law in laws.items()}}


def draws_of(
    model: Model,
    varied: Collection[str],
    draw: Mapping[str, str] | None,
    table: DrawsTable | None,
    samples: int | None,
    seed: int | None,
) -> Draws | None:
    """Build the `Draws` that the options `draw`, `draws`, `samples` and `seed` ask for, or None if nothing is drawn."""
    if not isinstance(draw, Mapping | None):
        raise wrong_call("bad-option", '`draw` maps parameters to laws, as in `{"P": "beta(2, 8)"}`')
    written = each_once("--draw", (draw or {}).items())
    expect_whole("samples", samples, 1)
    expect_whole("seed", seed, 0)
    for name in written:
        expect_parameter(model, name)
    laws = {name: _law(model, name, str(text)) for name, text in written.items()}
    columns, file = ({}, None) if table is None else read_draws(model, table)
    if table is not None:
        if samples is not None:
            raise wrong_call("bad-option", "`samples` does not go with `draws`, whose rows are the samples")
        samples = len(next(iter(columns.values())))
    elif samples or written:
        declared = {name: each.law for name, each in model.program.parameters.items() if name not in varied}
        laws |= {name: law for name, law in declared.items() if law and name not in laws}
    if samples is not None and not (laws or columns):
        hint = "give a `param` a law, as in `param P ~ beta(2, 8)`, or use `--draw`"
        raise wrong_call("bad-option", "there is nothing to sample, since no parameter is uncertain", hint)
    if seed is not None and not laws:
        raise wrong_call("bad-option", "`seed` is for `samples` or `draw`")
    if not (laws or columns):
        return None
    _expect_apart(laws, columns, varied)
    limit_points(samples or SAMPLES)
    return Draws(model, samples or SAMPLES, seed or 0, laws, written, columns, file)


def expect_whole(name: str, given: int | None, least: int) -> None:
    if given is not None and not (isinstance(given, Integral) and given >= least):
        raise wrong_call("bad-option", f"`{name}` must be a whole number from {least}, and is {given}")


def _expect_apart(laws: Mapping[str, ParameterLaw], columns: Collection[str], varied: Collection[str]) -> None:
    for name in (*laws, *columns):
        if name in varied:
            raise wrong_call("bad-sweep", f"`{name}` is both varied and drawn")
        if name in laws and name in columns:
            raise wrong_call("bad-sweep", f"`{name}` is given both a law and a column of draws")
    for name, law in laws.items():
        # A law may read its own parameter's default, as `P ~ normal(P, 0.1)` does.
        if others := sorted(law.reads.intersection([*laws, *columns]) - {name}):
            message = f"the law of `{name}` reads `{others[0]}`, which is drawn too, and laws are drawn independently"
            hint = "draw independent parameters and combine them in a `let`, or give correlated draws with `--draws`"
            raise wrong_call("bad-law", message, hint)


def _law(model: Model, parameter: str, text: str | None) -> ParameterLaw:
    """Return the law that `text` describes or, without a text, the law that the parameter declares.

    The text is checked as the law of an extra parameter, so it may use the spec's own constants.
    """
    assert model.model_source
    name, parameters = parameter, model.program.parameters
    if text is not None:
        name = "_drawn_by_the_caller"
        try:
            law = parse_expression(Source(parameter, text), model.limits)
        except SpecError:
            raise wrong_call("bad-law", f"cannot read `{parameter} ~ {text}`", _FORM) from None
        declarations = (*model.spec.declarations, Param(name=Word(text=name), law=law))
        spec = model.spec.model_copy(update={"declarations": declarations})
        try:
            parameters = replace(model.model_source, spec=spec).check().parameters
        except SpecError as error:
            first = error.diagnostics[0]
            raise wrong_call("bad-law", f"in `{parameter} ~ {text}`: {first.message}", first.hint) from None
    found = parameters[name].law
    assert found
    return found

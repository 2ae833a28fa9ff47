"""All that a model is made from, in a form that can be sent to another process."""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from pydantic import ValidationError

from mdpspec.check import arguments_of_law, check, check_with_quantities, declared_symbols
from mdpspec.check.context import EvaluateRows
from mdpspec.diagnostics import Diagnostic, LimitError, Source, SpecError, UsageError, in_source
from mdpspec.ir.expressions import Expr, Local
from mdpspec.ir.program import Program, Quantity, Shown
from mdpspec.limits import Limits
from mdpspec.support.accents import composed, composed_name, decomposed
from mdpspec.support.files import PathLike, read_input
from mdpspec.support.wording import wrong_call
from mdpspec.support.workbooks import read_table_file
from mdpspec.syntax.ast.expressions import Constant, Expression, Items, Map, Node, Range, Word
from mdpspec.syntax.ast.spec import Declaration, Let, Nature, Objective, Param, Show, Spec, Table
from mdpspec.syntax.parse import parse, parse_expression, unparse
from mdpspec.syntax.printer import expression_text

if TYPE_CHECKING:
    from mdpspec.support.worksheet import Worksheet

Given = TypeVar("Given")

OBSERVED = "(observed)"  # no spec can write this name
_IGNORE = re.compile(r"^# *ignore:(.*)$", re.MULTILINE)


@dataclass(frozen=True, eq=False)
class ModelSource:
    spec: Spec
    source: Source
    folder: Path  # where the paths of tables begin
    limits: Limits
    overrides: Mapping[str, Expression] = field(default_factory=dict)
    objective: str | None = None
    # By path and sheet. Each is read once, and shared by its variants.
    tables: dict[tuple[str, str | None], Source | Worksheet] = field(default_factory=dict)
    files: tuple[Path, ...] = ()  # what the spec itself was read from
    ignored: frozenset[str] = frozenset()  # the codes of warnings that are not wanted
    counted_to: float = 0.0  # Under `until` and `cvar`, `so_far` reaches at least this size.

    @staticmethod
    def from_text(source: Source, folder: PathLike, limits: Limits) -> ModelSource:
        ignored = frozenset(code for line in _IGNORE.findall(source.text) for code in line.replace(",", " ").split())
        with in_source(source):
            return ModelSource(parse(source, limits), source, Path(folder).absolute(), limits, ignored=ignored)

    @staticmethod
    def from_file(path: PathLike, limits: Limits) -> ModelSource:
        """Reads a spec, or the JSON that `compile` writes."""
        source = read_input(path, limits)
        if Path(path).suffix.lower() == ".json":
            source = _as_text(source)
        return replace(ModelSource.from_text(source, Path(path).parent, limits), files=(Path(path).absolute(),))

    @property
    def inputs(self) -> tuple[Path, ...]:
        """The spec's file and its tables."""
        tables = (declaration for declaration in self.spec.declarations if isinstance(declaration, Table))
        return (*self.files, *(self.folder / table.path for table in tables))

    def given(self, parameters: Mapping[str, Any], objective: str | None = None) -> ModelSource:
        """Return a copy with these overrides, each a plain Python value or a parsed expression.

        A number called `discount` is the objective's, and a text called `nature` is nature's aim, unless the spec has a
        `param` of that name.
        """
        values, model_source = dict(parameters), replace(self, objective=composed_name(objective) or self.objective)
        declared = {each.name.text for each in self.spec.declarations if isinstance(each, Param)}
        if "discount" not in declared and isinstance(values.get("discount"), Real):
            model_source = model_source.discounted(values.pop("discount"))
        if "nature" not in declared and isinstance(values.get("nature"), str):
            model_source = model_source.with_nature(values.pop("nature"))
        overrides = {composed(name): _expression(name, value) for name, value in values.items()}
        return replace(model_source, overrides={**self.overrides, **overrides})

    def discounted(self, discount: Any) -> ModelSource:
        """Return a copy whose chosen objective has this discount."""
        chosen = self._chosen_objective
        if discount is None or chosen is None:
            return self
        if not (isinstance(discount, Real) and 0 <= float(discount) <= 1):
            raise wrong_call("bad-option", f"`discount` must be a number from 0 to 1, and is {discount}")
        if chosen.average or chosen.until or chosen.noun == "probability":
            message = "an average, a goal or a probability takes no discount"
            raise wrong_call("bad-option", message, "only a plain total of rewards or costs does")
        changed = self.with_clauses(discount=None if discount == 1 else Constant(value=float(discount)))
        # The parameter that set the discount may now be unused, which is no mistake.
        return replace(changed, ignored=self.ignored | {"unused-name"}) if chosen.discount else changed

    def with_clauses(self, **clauses: Expression | None) -> ModelSource:
        """Return a copy whose chosen objective has these clauses, or lacks those that are None."""
        chosen = self._chosen_objective
        nodes = tuple(each.model_copy(update=clauses) if each is chosen else each for each in self.spec.declarations)
        return replace(self, spec=self.spec.model_copy(update={"declarations": nodes}))

    @property
    def _chosen_objective(self) -> Objective | None:
        objectives = [each for each in self.spec.declarations if isinstance(each, Objective)]
        named = [each for each in objectives if each.name and each.name.text == self.objective]
        return next(iter(named or objectives), None)

    def with_nature(self, aim: Any) -> ModelSource:
        """Return a copy in which nature picks the `best` or the `worst` distributions for us."""
        if aim is None:
            return self
        if aim not in ("best", "worst"):
            raise wrong_call("bad-option", f"`nature` must be `best` or `worst`, and is `{aim}`")
        declarations = (*(each for each in self.spec.declarations if not isinstance(each, Nature)), Nature(aim=aim))
        return replace(self, spec=self.spec.model_copy(update={"declarations": declarations}))

    def extended(self, text: str) -> ModelSource:
        """Return a copy with more declarations at the end of the spec."""
        declarations = (*self.spec.declarations, *parse(Source(self.source.name, text), self.limits).declarations)
        return replace(self, spec=self.spec.model_copy(update={"declarations": declarations}))

    def fingerprint(self) -> str:
        """A hash of all that the model is made from, once it has been checked. Comments and layout do not count.

        Checkpoints hold it, so it must stay the same from release to release. Accents are therefore hashed in the form
        in which the spec is written, and a plain sheet of a workbook as CSV text.
        """
        text = unparse(self.spec)
        is_decomposed = decomposed(self.source.text) == self.source.text and decomposed(text) != text
        written = decomposed if is_decomposed else str
        overrides = sorted((written(name), written(expression_text(value))) for name, value in self.overrides.items())
        tables = [
            each.text if isinstance(each, Source) else each.as_csv() or each.cells for each in self.tables.values()
        ]
        parts = written(text), overrides, self.objective and written(self.objective), tables
        return hashlib.sha256(ascii(parts).encode()).hexdigest()

    def check(self, opened: Container[str] = ()) -> Program:
        program = check(
            self.spec,
            overrides=self.overrides,
            objective=self.objective,
            read_table=self._table,
            limits=self.limits,
            evaluate_rows=row_evaluator(self.limits),
            opened=opened,
        )
        if program.time and program.time.split_form and not opened:
            from mdpspec.builder.builder import needs_splitting  # which is slow to import

            return program.time.split_form() if needs_splitting(program, self.limits) else program
        if not program.objective.cvar or opened:  # Which totals there are depends on the values of the parameters.
            return program
        from mdpspec.results.risk.survey import with_risk

        return with_risk(program, self.limits, self.counted_to)

    def check_with_quantities(self) -> tuple[Program, tuple[Quantity, ...]]:
        limits = self.limits
        return check_with_quantities(
            self.spec, self.overrides, self.objective, self._table, limits, row_evaluator(limits)
        )

    def observing(self, text: str) -> Program:
        """The program with one more `show`, called `OBSERVED`, of an expression that the caller wrote."""
        with blaming_the_call(text):
            value = parse_expression(Source("the expression", text), self.limits)
            show = Show(name=Word.model_construct(text=OBSERVED), value=value)
            spec = self.spec.model_copy(update={"declarations": (*self.spec.declarations, show)})
            return replace(self, spec=spec).check()

    def observing_name(self, name: str) -> tuple[Program, Shown] | None:
        """Return a program that shows the `show` or the `let` of this name, and that `show`. Otherwise, None."""
        kinds = {
            each.kind for each in self.spec.declarations if isinstance(each, Show | Let) and each.name.text == name
        }
        if not kinds:
            return None
        program = self.check() if "show" in kinds else self.observing(name)
        return program, program.shown[name if "show" in kinds else OBSERVED]

    def settled(self, folder: PathLike, values: Mapping[str, Any]) -> Spec:
        """A spec that means the same with no overrides, when it is kept in `folder`.

        `values` are the checked parameters. An override itself will not do, since its bare names are symbols.
        """
        declarations = [self._settle(declaration, folder, values) for declaration in self.spec.declarations]
        declarations += self._overridden_symbols()
        chosen = [d for d in declarations if isinstance(d, Objective) and d.name and d.name.text == self.objective]
        others = [d for d in declarations if d not in chosen]
        place = next((place for place, d in enumerate(others) if isinstance(d, Objective)), len(others))
        return self.spec.model_copy(update={"declarations": (*others[:place], *chosen, *others[place:])})

    def _settle(self, declaration: Declaration, folder: PathLike, values: Mapping[str, Any]) -> Declaration:
        if isinstance(declaration, Param) and (name := declaration.name.text) in self.overrides:
            return declaration.model_copy(update={"value": _expression(name, values[name]), "law": None})
        if isinstance(declaration, Table):
            path = Path(os.path.relpath(self.folder / declaration.path, folder))
            return declaration.model_copy(update={"path": path.as_posix()})
        return declaration

    def _overridden_symbols(self) -> Iterator[Let]:
        """A default may declare symbols, which the rest of the spec still needs when the default is gone."""
        for param in self.spec.declarations:
            if not isinstance(param, Param) or param.name.text not in self.overrides:
                continue
            written = filter(None, (param.value, *arguments_of_law(param.law)))
            if symbols := tuple(symbol for part in written for symbol in declared_symbols(part)):
                name = param.name.model_copy(update={"text": f"_symbols_of_{param.name.text}"})
                yield Let(name=name, value=Items(kind="braces", items=symbols))

    def _table(self, path: str, sheet: str | None) -> Source | Worksheet:
        if (path, sheet) not in self.tables:
            name = os.path.join(os.path.dirname(self.source.name), path)
            self.tables[path, sheet] = replace(read_table_file(self.folder / path, sheet, self.limits), name=name)
        return self.tables[path, sheet]


def row_evaluator(limits: Limits) -> EvaluateRows:
    """Lend the builder's native code to the checker, which may not import it."""

    def evaluate(expressions: Sequence[Expr], place: Local) -> tuple[list[np.ndarray], np.ndarray]:
        from mdpspec.builder import evaluate_rows  # which is slow to import

        return evaluate_rows(expressions, place, limits)

    return evaluate


def parse_assignments(option: str, assignments: Iterable[str], limits: Limits) -> dict[str, Expression]:
    return each_once(option, (parse_assignment(option, assignment, limits) for assignment in assignments))


def each_once(option: str, pairs: Iterable[tuple[str, Given]]) -> dict[str, Given]:
    """Collect the values of a repeatable option by name. A second value for a name would hide the first."""
    found: dict[str, Given] = {}
    for name, value in pairs:
        if composed(name) in found:
            raise wrong_call("bad-call", f"`{option} {name}` is given twice", "keep the one that you mean")
        found[composed(name)] = value
    return found


def parse_assignment(option: str, assignment: str, limits: Limits) -> tuple[str, Expression]:
    name, text = halves(option, assignment, "NAME=VALUE")
    try:
        return name, parse_expression(Source(f"{option} {name}", text), limits)
    except (SpecError, LimitError) as error:
        first = error.diagnostics[0]
        message = f"cannot read `{option} {assignment}`: {first.message}"
        raise UsageError(Diagnostic("bad-value", None, message, first.hint)) from None


def halves(option: str, assignment: str, form: str) -> tuple[str, str]:
    name, _, text = assignment.partition("=")
    if not name.strip() or not text.strip():
        raise wrong_call("bad-call", f"`{option}` takes {form}, and was given `{assignment}`")
    return name.strip(), text.strip()


@contextmanager
def blaming_the_call(expression: str) -> Iterator[None]:
    """The spec is known to be right, so an error here lies in the caller's expression."""
    try:
        yield
    except SpecError as error:
        first = error.diagnostics[0]
        message = f"cannot work out `{expression}`: {first.message}"
        raise UsageError(Diagnostic("bad-expression", None, message, first.hint, first.notes, first.witness)) from None


def _as_text(compiled: Source) -> Source:
    """The spec that some JSON holds. It is written out, so that messages have lines to point at."""
    try:
        return Source(compiled.name, unparse(Spec.model_validate(json.loads(compiled.text))))
    except ValidationError as error:
        first = error.errors()[0]
        reason = ": ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"]]))
    except (ValueError, RecursionError) as error:
        reason = f"it cannot be read as JSON: {error}"
    message = "this is not a model that this version of `mdpspec compile` writes"
    raise SpecError(Diagnostic("bad-json", None, message, "compile the spec again", (reason,), source=compiled))


def _expression(name: str, value: Any) -> Expression:
    try:
        return _written(name, value)
    except ValidationError:
        raise wrong_call("bad-parameter", f"a spec cannot hold {value!r}, given for the parameter `{name}`") from None


def _written(name: str, value: Any) -> Expression:
    match value:
        case Node():
            return value  # type: ignore[return-value]
        case np.generic() | np.ndarray():
            return _expression(name, value.tolist())
        case float() if not np.isfinite(value):
            raise wrong_call("bad-parameter", f"the parameter `{name}` must be finite, and is {value}")
        case int() if not -(2**63) < value < 2**63:
            raise wrong_call("bad-parameter", f"the parameter `{name}` does not fit in 64 bits")
        case bool() | int() | float() | str():
            return Constant(value=value)
        case range() if value.step > 0:
            low, high, by = (Constant(value=end) for end in (value.start, value.stop - 1, value.step))
            return Range(low=low, high=high, by=by)
        case tuple() | list() | range():
            kind: Any = "tuple" if isinstance(value, tuple) and len(value) > 1 else "list"
            return Items(kind=kind, items=tuple(_expression(name, item) for item in value))
        case Mapping():
            return Map(entries=tuple((_expression(name, k), _expression(name, v)) for k, v in value.items()))
    hint = "give a number, Boolean, text, range, tuple, list or dict"
    raise wrong_call("bad-parameter", f"the parameter `{name}` cannot be a {type(value).__name__}", hint)

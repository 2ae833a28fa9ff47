"""The options that commands share, and how they print."""

from __future__ import annotations

import json
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, fields
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from mdpspec.api.model import Model
from mdpspec.api.model_source import ModelSource, each_once, halves, parse_assignments
from mdpspec.cli.status import StatusLine
from mdpspec.diagnostics import Diagnostic
from mdpspec.limits import Limits
from mdpspec.report.json_text import plain
from mdpspec.support.files import replacing
from mdpspec.support.wording import suggest, wrong_call
from mdpspec.syntax.ast.expressions import Expression
from mdpspec.tensors.generated import Engine

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Command = Callable[..., None]

PICTURES = (".png", ".svg", ".pdf")

_LIMITS = [limit.name.replace("_", "-") for limit in fields(Limits)]
_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
POMDP_SUFFIX = ".pomdp"
PRISM_SUFFIXES = (".prism", ".pm", ".nm", ".sm", ".ma")


@dataclass(frozen=True)
class Settings:
    overrides: Mapping[str, Expression]
    assignments: tuple[str, ...]  # The overrides as they were typed.
    objective: str | None
    json: bool
    quiet: bool
    limits: Limits
    discount: float | None = None
    nature: str | None = None
    _status: StatusLine = field(default_factory=StatusLine)

    def model_source(self, path: str) -> ModelSource:
        if Path(path).suffix.lower() in PRISM_SUFFIXES:
            hint = f"make a spec of it first, with `mdpspec import {path} --property ... -o FILE.mdp`"
            raise wrong_call("bad-call", f"`{path}` is a PRISM model, which only `solve` and `import` read", hint)
        if Path(path).suffix.lower() == POMDP_SUFFIX:
            from mdpspec.interop.pomdp.importer import import_pomdp

            imported = import_pomdp(path, self.limits)
            self.warn([each for each in imported.warnings if each.code != "pomdp-no-discount" or self.discount is None])
            read = imported.model_source
        else:
            read = ModelSource.from_file(path, self.limits)
        return read.given(self.overrides, self.objective).discounted(self.discount).with_nature(self.nature)

    def load(self, path: str) -> Model:
        model = Model(self.model_source(path))
        if self.nature and not model.program.has_intervals:
            raise wrong_call("bad-call", "`--nature` is for probabilities in intervals, and the spec has none")
        return model

    def compile(self, spec: str | ModelSource, engine: Engine = "stored") -> Model:
        """Build a model from a path or a source that has been read, showing progress and then its warnings."""
        with self.working():
            model = self.load(spec) if isinstance(spec, str) else Model(spec)
            found = model.built_for(engine).warnings
        self.warn(found)
        return model

    @contextmanager
    def working(self) -> Iterator[None]:
        """Show progress during the block, and then each library warning as one line. Do not print inside the block."""
        with warnings.catch_warnings(record=True) as caught, nullcontext() if self.quiet else self._status.shown():
            yield
        for message in dict.fromkeys(str(warning.message) for warning in caught):
            self.say(f"warning: {message}")

    def say(self, message: str) -> None:
        if not self.quiet:
            click.echo(message, err=True)

    def warn(self, found: Iterable[Diagnostic]) -> None:
        for warning in found:
            self.say(warning.render() + "\n")


def shared_options(command: Command) -> Command:
    """Add the shared options, which the command receives as `settings`. Put this decorator below its own options."""

    @click.option("--set", "assignments", multiple=True, metavar="NAME=VALUE", help="Override a param. Repeatable.")
    @click.option("--objective", metavar="NAME", help="Pick one of several named objectives.")
    @click.option("--discount", type=float, metavar="G", help="Override the objective's discount.")
    @click.option(
        "--nature", type=click.Choice(["worst", "best"]), help="With intervals, assume the worst or the best case."
    )
    @click.option(
        "--limit", "raised", multiple=True, metavar="NAME=N", help=f"Change a limit: {', '.join(_LIMITS)}. Repeatable."
    )
    @click.option("--json", "as_json", is_flag=True, help="Print results, and errors too, as JSON.")
    @click.option("--quiet", "-q", is_flag=True, help="Print no warnings, notes or progress.")
    @wraps(command)
    def run(
        assignments: tuple[str, ...],
        objective: str | None,
        discount: float | None,
        nature: str | None,
        raised: tuple[str, ...],
        as_json: bool,
        quiet: bool,
        **own: Any,
    ) -> None:
        limits = Limits(**each_once("--limit", map(_limit, raised)))
        overrides = parse_assignments("--set", assignments, limits)
        command(settings=Settings(overrides, assignments, objective, as_json, quiet, limits, discount, nature), **own)

    return run


def engine_option(command: Command) -> Command:
    about = "Store the transitions, or generate code that works them out."
    return click.option("--engine", type=click.Choice(get_args(Engine)), default="auto", show_default=True, help=about)(
        command
    )


def tolerance_options(command: Command) -> Command:
    """Add `--tol` and `--seconds`, whose defaults depend on whether a state is hidden."""
    limit = "With a hidden state, the time for the search and its proof.  [default: 30]"
    command = click.option("--seconds", type=float, metavar="S", help=limit)(command)
    allowed = "The relative error that is allowed.  [default: 1e-6, or 1e-3 with a hidden state]"
    return click.option("--tol", type=float, help=allowed)(command)


def opponent_option(command: Command) -> Command:
    return click.option("--opponent", metavar="NAME|FILE.csv", help="Fix the opponent's policy.")(command)


def expect_states(model: Model, engine: Engine, at: Iterable[str]) -> None:
    """Check `--at` before solving, so that a typing mistake is reported at once."""
    for pattern in at:
        model.built_for(engine).matching(pattern)


def output_option(*names: str, suffixes: tuple[str, ...], help: str, **more: Any) -> Callable[[Command], Command]:
    """Declare an option that names an output file. A wrong name is refused before any work is done."""

    def validate(context: click.Context, option: click.Parameter, path: Path | None) -> Path | None:
        if path and path.suffix.lower() not in suffixes:
            raise click.BadParameter(f"the name must end in {' or '.join(suffixes)}")
        if path and not path.parent.is_dir():
            raise click.BadParameter(f"there is no folder {path.parent}")
        return path

    kind = click.Path(dir_okay=False, path_type=Path)
    return click.option(*names, type=kind, metavar=f"FILE{'|'.join(suffixes)}", callback=validate, help=help, **more)


def save_figure(figure: Figure, path: Path, inputs: Iterable[Path]) -> None:
    with replacing(path, inputs) as file:
        figure.savefig(file, format=path.suffix[1:].lower())


def print_json(data: Any) -> None:
    """Print data as JSON, with infinities as the texts "inf" and "-inf"."""
    click.echo(json.dumps(plain(data), default=str))


def _limit(assignment: str) -> tuple[str, int]:
    name, text = halves("--limit", assignment, "NAME=N")
    if name.replace("_", "-") not in _LIMITS:
        raise wrong_call("unknown-limit", f"there is no limit `{name}`", suggest(name, _LIMITS))
    if not (size := re.fullmatch(r"(\d{1,30}(?:\.\d+)?(?:e\d\d?)?)([kmgt]?)b?", text.lower().replace("_", ""))):
        raise wrong_call("bad-limit", f"`{text}` is not a size", "write a number such as 5000, 2e9 or 8G")
    return name.replace("-", "_"), int(float(size[1]) * _UNITS[size[2]])

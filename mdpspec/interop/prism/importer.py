"""Imports a PRISM model and its properties as one or more specs."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from mdpspec.api.model import Model
from mdpspec.api.model_source import ModelSource
from mdpspec.diagnostics import Diagnostic, MdpError, Source, SpecError, printable
from mdpspec.interop.prism.frontend.ast import Constant, Declaration, Definition, Place, Value
from mdpspec.interop.prism.frontend.parser import parse
from mdpspec.interop.prism.frontend.properties import Properties, Property, read_properties
from mdpspec.interop.prism.frontend.resolve import resolve_system
from mdpspec.interop.prism.names import Names
from mdpspec.interop.prism.translate.initial_states import start_at
from mdpspec.interop.prism.translate.objectives import Sides
from mdpspec.interop.prism.translate.questions import Extreme, Question, Questions
from mdpspec.interop.prism.translate.spec import Translation
from mdpspec.interop.prism.translate.synchronisation import Moves
from mdpspec.interop.prism.translate.tables import tabulated
from mdpspec.limits import Limits
from mdpspec.runtime.gc import gc_paused
from mdpspec.support.caching import cached_property
from mdpspec.support.files import PathLike, read_input
from mdpspec.support.wording import suggest, wrong_call
from mdpspec.syntax.ast.spec import Spec
from mdpspec.syntax.parse import unparse
from mdpspec.tensors.names import show_state

_DEFAULT_LIMITS = Limits()
_MOST_STATES_CHECKED = 200_000
_STAND_IN = 'Pmax=? [ F "deadlock" ]'  # A spec needs an objective, even if no property is given.
# A PRISM model serves many properties and constants, so parts of it are unused under any one of them.
_IGNORED = ("action-never-available", "reward-never-paid", "terminal-never-reached")

Wanted = dict[str | None, Property]  # by the names of their objectives
Declared = TypeVar("Declared", bound=Declaration)


@dataclass(frozen=True, eq=False)
class Imported:
    spec: Spec  # Its spans are places in `source`.
    source: Source  # the PRISM model
    properties: Mapping[str | None, str]  # the text of each imported property, by the name of its objective
    warnings: tuple[Diagnostic, ...]
    limits: Limits
    files: tuple[Path, ...]  # the files that were read
    # The specs of properties that do not fit into this one, by the name of their reward structure or their own.
    others: Mapping[str, Imported] = field(default_factory=dict)

    @cached_property
    def text(self) -> str:
        """Return the spec as the text of a `.mdp` file."""
        notes = [f"Imported from {Path(self.source.name).name}"]
        notes += [f"{name} is {text}" if name else text for name, text in self.properties.items()]
        notes.append(f"ignore: {', '.join(_IGNORED)}")
        with gc_paused():
            return "".join(f"# {printable(note[:200])}\n" for note in notes) + unparse(self.spec)

    @property
    def model_source(self) -> ModelSource:
        ignored = frozenset(_IGNORED)
        return ModelSource(self.spec, self.source, Path.cwd(), self.limits, files=self.files, ignored=ignored)

    def model(self, objective: str | None = None, **parameters: Any) -> Model:
        """Load the spec, as `mdpspec.load` would. The model's errors point into the PRISM file."""
        return Model(self.model_source.given(parameters, objective))


def import_prism(
    path: PathLike,
    property: str | None = None,
    properties: PathLike | None = None,
    constants: Mapping[str, bool | int | float | str] | None = None,
    limits: Limits = _DEFAULT_LIMITS,
) -> Imported:
    """Import a PRISM model as a spec.

    `property` is a formula, or the name or number of one in the file `properties`. Without it, each property of that
    file that mdpspec supports becomes a named objective. `constants` gives values, or their text, to constants.
    """
    # The language is ASCII, and the comments of old models are in any encoding.
    source = read_input(path, limits, "replace")
    listed = read_properties(read_input(properties, limits, "replace")) if properties else Properties()
    warnings = []
    if property is None and not listed.properties:
        property = _STAND_IN
        message = f"no property is given, so the objective is `{property}`"
        warnings.append(Diagnostic("prism-no-property", None, message, level="warning"))
    wanted: Wanted = _named(listed.properties) if property is None else {None: _asked(property, listed.properties)}
    given = constants or {}
    with gc_paused():
        model = _with_values(parse(source, "model"), given)
        definitions = _with_values(listed.definitions, given)
        _require_declared(given, [*model, *definitions])
        names = frozenset(each.name for each in listed.properties if each.name)
        files = tuple(Path(each).absolute() for each in (path, properties) if each)
        specs = _Importer(source, model, definitions, names, limits, files, warnings).specs(wanted)
    return replace(specs.pop(next(iter(specs))), warnings=tuple(warnings), others=specs)


@dataclass
class _Importer:
    source: Source
    model: Sequence[Declaration]
    definitions: Sequence[Definition]
    property_names: frozenset[str]
    limits: Limits
    files: tuple[Path, ...]
    warnings: list[Diagnostic]

    def specs(self, wanted: Wanted) -> dict[str, Imported]:
        specs: dict[str, Imported] = {}
        names = Names(frozenset())
        while wanted:
            stem, imported, wanted = self._next(wanted)
            specs[names.claim(stem)] = imported
        return specs

    def _next(self, wanted: Wanted, state: Mapping[str, Value] | None = None) -> tuple[str, Imported, Wanted]:
        """Write one spec for as many properties as can share it. Return its name, the spec and the rest."""
        system = resolve_system(self.model, self.definitions, Place(self.source, 0))
        system = system if system.hidden else tabulated(system)  # A table may join commands with different labels.
        system.scope.property_names = self.property_names
        moves = Moves(system)
        questions = Questions(system, moves)
        supported = _supported(wanted, questions, self.warnings)
        stem, now = _sharing_a_spec(supported)
        first = next(iter(now.values()))
        start = start_at(system, state) if state else first.start or questions.start
        spec = Translation(system, moves, start, now).written(printable(Path(self.source.name).stem))
        self.warnings += [each for each in (*system.warnings, *first.warnings) if each not in self.warnings]
        texts = {name: wanted[name].text for name in now}
        imported = Imported(spec, self.source, texts, (), self.limits, self.files)
        if system.state_errors:
            _report_state_errors(imported, system.state_errors)
        if system.hidden:
            _expect_alike_actions(imported, len(system.variables) + len(first.monitors))
        if first.extreme and not state:
            _, imported, _ = self._next({name: wanted[name] for name in now}, _extreme_start(imported, first.extreme))
        rest = {name: wanted[name] for name in supported if name not in now}
        return stem, imported, rest


def _sharing_a_spec(questions: dict[str | None, Question]) -> tuple[str, dict[str | None, Question]]:
    """Pick the questions for the next spec, and name it. Probabilities join the first reward structure."""
    plain = {name: each for name, each in questions.items() if not each.needs_own_spec}
    if not plain:
        name = next(iter(questions))
        return name or "property", {name: questions[name]}
    sides = next(iter(plain.values())).goal.sides
    plain = {name: each for name, each in plain.items() if each.goal.sides == sides}
    rewards = next((each.goal.rewards for each in plain.values() if each.goal.rewards), None)
    sharing = {name: each for name, each in plain.items() if each.goal.rewards in (None, rewards)}
    has_other_sides = any(each.goal.sides != sides for each in questions.values()) or sides != Sides()
    return (has_other_sides and next(iter(sharing))) or (rewards and rewards.name) or "rewards", sharing


def _extreme_start(imported: Imported, extreme: Extreme) -> Mapping[str, Any]:
    """Solve the model to find the initial state with the least or greatest value, which no objective can choose."""
    model = imported.model()
    assert model.compiled.start is not None
    initial = model.compiled.start[0]
    values = model.solve().answer.values[initial]
    return model.compiled.states.state(int(initial[values.argmax() if extreme == "max" else values.argmin()]))


def _report_state_errors(imported: Imported, errors: Mapping[str, Diagnostic]) -> None:
    """Build a small model now, so that a failed check of `state_checks.py` is reported in PRISM's terms.

    A large model is not built twice. Its spec still fails when it is solved, but names only the map.
    """
    limits = replace(imported.limits, states=min(imported.limits.states, _MOST_STATES_CHECKED))
    try:
        _ = replace(imported, limits=limits).model(next(iter(imported.properties))).compiled
    except MdpError as failure:  # Any other error is reported when the spec is solved.
        fault = failure.diagnostics[0]
        for name, error in errors.items():
            if fault.code == "missing-key" and f"`{name}`" in fault.message:
                raise SpecError(replace(error, notes=fault.notes, witness=fault.witness)) from None


def _expect_alike_actions(imported: Imported, variables: int) -> None:
    """Check that states which look alike have the same actions.

    The first `variables` variables are the model's own and its monitors. The rest say which actions are enabled.
    """
    model = imported.model()
    places = range(len(model.program.variables))
    if not places[variables:]:
        return
    paths, states = model.compiled.observed, model.states
    assert paths
    goes_on = np.append(paths.view, -1)[paths.target] >= 0
    seen, targets = np.unique([paths.observation[goes_on], paths.target[goes_on]], axis=1).astype(np.int64)
    looks = [
        seen,
        *(states.column(place, targets) for place in places[:variables] if place not in model.program.hidden),
    ]
    _, firsts, kinds = np.unique(looks, axis=1, return_index=True, return_inverse=True)
    alike = targets[firsts[kinds.ravel()]]
    differs = np.any(
        [states.column(place, targets) != states.column(place, alike) for place in places[variables:]], axis=0
    )
    for row in np.flatnonzero(differs)[:1]:
        one, other = (show_state(dict(list(states.state(each[row]).items())[:variables])) for each in (alike, targets))
        raise Place(imported.source, 0).error(
            "observables", f"the states {one} and {other} look alike, but have different actions"
        )


def _named(listed: Sequence[Property]) -> Wanted:
    names = Names()
    return {names.claim(each.name or f"property_{number}"): each for number, each in enumerate(listed, 1)}


def _asked(wanted: str, listed: Sequence[Property]) -> Property:
    by_name = {str(number): each for number, each in enumerate(listed, 1)} | {each.name: each for each in listed}
    if found := by_name.get(wanted.strip().strip('"')):
        return found
    written = read_properties(Source("--property", wanted))
    if re.fullmatch(r'[\w\s".-]*', wanted):  # This is meant as a name, and not as a formula.
        hint = suggest(wanted, [each.name for each in listed if each.name])
        fallback = "give a formula, or with `--properties FILE` the name or number of one"
        raise wrong_call("unknown-property", f"there is no property `{wanted}`", hint or fallback)
    if len(written.properties) != 1 or written.definitions:
        raise wrong_call("bad-call", "`--property` takes one property", "put several in a file for `--properties`")
    return written.properties[0]


def _supported(wanted: Wanted, questions: Questions, warnings: list[Diagnostic]) -> dict[str | None, Question]:
    """Return the questions that can be imported, and warn of the others. It is an error if none can."""
    found, refused = {}, {}
    for name, each in wanted.items():
        try:
            found[name] = questions.question(each.formula())
        except SpecError as error:
            refused[name] = error.diagnostics[0]
    if not found:
        # A fault of the model, such as a constant without a value, refuses every question in the same words.
        raise SpecError(*{(each.message, each.span): each for each in refused.values()}.values())
    for name, refusal in refused.items():
        warnings.append(replace(refusal, level="warning", message=f"`{name}` is left out: {refusal.message}"))
    return found


def _with_values(declarations: Iterable[Declared], given: Mapping[str, Any]) -> list[Declared]:
    return [
        _with_value(each, given[each.name]) if isinstance(each, Constant) and each.name in given else each  # type: ignore[misc]
        for each in declarations
    ]


def _with_value(constant: Constant, value: Any) -> Constant:
    text = re.sub(r"^(True|False)$", lambda found: found[0].lower(), str(value))
    return constant._replace(value=parse(Source(f"--set {constant.name}", text), "expression"))


def _require_declared(given: Mapping[str, Any], declarations: Sequence[Declaration]) -> None:
    names = [each.name for each in declarations if isinstance(each, Constant)]
    for name in given:
        if name not in names:
            raise wrong_call("unknown-constant", f"there is no constant `{name}`", suggest(name, names))

"""Turns a model's syntax into a `System`: copies its modules, resolves its names and checks its types."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeVar

from mdpspec.diagnostics import Diagnostic, did_you_mean
from mdpspec.interop.prism.frontend import ast
from mdpspec.interop.prism.frontend.ast import Node, Place, Type
from mdpspec.interop.prism.frontend.operators import require
from mdpspec.interop.prism.frontend.scope import Renamed, Scope
from mdpspec.interop.prism.frontend.typed_expressions import Term

_INT = (-(2**31), 2**31 - 1)  # what a variable of the unbounded type `int` can hold in PRISM
_SPEC_TOLERANCE, _PRISM_TOLERANCE = 1e-9, 1e-5  # on the sum of a command's probabilities

_TYPES = {"probabilistic": "dtmc", "nondeterministic": "mdp", "stochastic": "ctmc", "idtmc": "dtmc", "imdp": "mdp"}
_TYPES_WITH_TIME = ("ctmc", "ma")

Part = TypeVar("Part")


class Variable(NamedTuple):
    term: Term
    low: Term
    high: Term
    bounded: bool
    initial: Term | None  # as declared


class Update(NamedTuple):
    probability: Term  # or its rate, or the lower end of its interval
    assignments: tuple[tuple[Term, Term], ...]
    upper_end: Term | None = None


class Draw(NamedTuple):
    variables: tuple[Term, ...]
    distribution: Term  # a row of a table


class Command(NamedTuple):
    module: str
    name: str  # It is not yet unique.
    label: str
    guard: Term
    updates: tuple[Update, ...]
    place: Place
    is_timed: bool = False  # whether its updates have rates
    draw: Draw | None = None  # A command that stands for a table makes this draw besides its one update.
    player: str | None = None  # who owns it in a game

    @property
    def has_intervals(self) -> bool:
        return any(update.upper_end for update in self.updates)


class Reward(NamedTuple):
    label: str | None  # none for a state's reward
    guard: Term
    amount: Term


@dataclass(eq=False)
class Rewards:
    name: str
    items: list[Reward]
    # A state's reward is paid for each step or unit of time, or at the horizon, or once as a step begins.
    paid: Literal["running", "final", "at once"] = "running"


@dataclass
class System:
    scope: Scope
    type: str  # dtmc, mdp, ctmc, ma, smg or pomdp
    initial: ast.Initial | None
    variables: list[Variable] = field(default_factory=list)
    commands: list[Command] = field(default_factory=list)
    rewards: list[Rewards] = field(default_factory=list)
    warnings: list[Diagnostic] = field(default_factory=list)
    players: list[str] = field(default_factory=list)
    has_intervals: bool = False
    hidden: set[Term] = field(default_factory=set)  # the variables of a `pomdp` that are not observable
    observed: dict[str, Term] = field(default_factory=dict)  # its named observables
    # What it means when the lookup in one of the spec's `error_if_...` maps fails, by the name of the map.
    state_errors: dict[str, Diagnostic] = field(default_factory=dict)

    @property
    def is_chain(self) -> bool:
        return self.type in ("dtmc", "ctmc")

    @property
    def has_time(self) -> bool:
        return self.type in _TYPES_WITH_TIME


def resolve_system(model: Sequence[ast.Declaration], extra: Sequence[ast.Definition], place: Place) -> System:
    """Resolve a model together with `extra`, the definitions of its properties file."""
    modules = _modules(model)
    if not modules:
        raise place.error("syntax", "the model has no `module`")
    keywords = _of(ast.Keyword, model)
    for keyword in keywords:
        if keyword.kind == "system":
            _require_default_composition(keyword, list(modules))
    model_type = _single([keyword for keyword in keywords if keyword.kind == "type"], "the model's type")
    definitions = [each for each in model if isinstance(each, ast.Definition)]
    shared = _of(ast.Variable, model)
    local = [
        variable._replace(name=renaming.get(variable.name, variable.name))
        for module, renaming in modules.values()
        for variable in module.variables
    ]
    observables = _of(ast.Observables, model)
    named = [each.expression for each in observables if each.expression]  # Properties read these as labels.
    kind = _TYPES.get(model_type.text, model_type.text) if model_type else "mdp"
    scope = Scope([*definitions, *shared, *local, *named, *extra], place.source, kind in _TYPES_WITH_TIME)
    for definition in definitions:
        scope.lookup(definition)
    system = System(scope, kind, _single(_of(ast.Initial, model), "`init ... endinit`"))
    system.variables += [_variable(Renamed(scope, "", {}), variable) for variable in shared]
    globals_ = {variable.name: scope.lookup(variable) for variable in shared}
    for name, (module, renaming) in modules.items():
        _add_module(system, Renamed(scope, name, renaming), module, globals_)
    _refuse_joint_writes(system.commands, set(globals_.values()))
    _refuse_mixed_labels(system.commands)
    _refuse_joint_intervals(system)
    if kind == "pomdp":
        _add_observables(system, observables, {each.name: scope.lookup(each) for each in (*shared, *local)})
    elif observables:
        raise observables[0].place.error("type", "observables need the model type `pomdp`")
    _add_players(system, _of(ast.Player, model), modules)
    labels = {"", None, *(command.label for command in system.commands)}
    system.rewards += [Rewards(each.name, list(_rewards(scope, each, labels))) for each in _of(ast.Rewards, model)]
    return system


def _of(kind: type[Part], model: Sequence[ast.Declaration]) -> list[Part]:
    return [each for each in model if isinstance(each, kind)]


Placed = TypeVar("Placed", ast.Keyword, ast.Initial)


def _single(found: list[Placed], what: str) -> Placed | None:
    if len(found) > 1:
        raise found[1].place.error("duplicate", f"{what} is given twice")
    return found[0] if found else None


def _modules(model: Sequence[ast.Declaration]) -> dict[str, tuple[ast.Module, dict[str, str]]]:
    """Map each module's name to the module that was written out for it, and the renaming to apply to that."""
    written = {module.name: (module, dict[str, str]()) for module in _of(ast.Module, model)}
    formulas = {formula.name for formula in _of(ast.Formula, model)}
    modules: dict[str, tuple[ast.Module, dict[str, str]]] = {}
    for each in model:
        if isinstance(each, ast.Module | ast.Copy) and each.name in modules:
            raise each.place.error("duplicate", f"the module `{each.name}` is already declared")
        if isinstance(each, ast.Module):
            modules[each.name] = each, {}
        elif isinstance(each, ast.Copy):
            if not (original := modules.get(each.original) or written.get(each.original)):
                raise each.place.error("unknown", f"there is no module `{each.original}` to copy")
            if formula := next((name for name in each.renaming if name in formulas), None):
                hint = "formulas are written out before a module is copied, so rename what this one reads"
                raise each.place.error("renaming", f"the formula `{formula}` cannot be renamed", hint)
            module, earlier = original
            for name in (earlier.get(variable.name, variable.name) for variable in module.variables):
                if name not in each.renaming:
                    raise each.place.error("duplicate", f"`{each.name}` must rename the variable `{name}`")
            modules[each.name] = (
                module,
                each.renaming | {old: each.renaming.get(new, new) for old, new in earlier.items()},
            )
    return modules


def _require_default_composition(system: ast.Keyword, modules: list[str]) -> None:
    words = re.findall(r"\w+|\|+|[^\s()]", re.sub(r"//.*", "", system.text))[1:-1]
    if sorted(words[::2]) != sorted(modules) or set(words[1::2]) - {"||"}:
        raise system.place.unsupported("`system ... endsystem`, unless it joins all modules with `||`")


def _variable(scope: Renamed, variable: ast.Variable) -> Variable:
    name, terms = scope.name(variable.name), scope.scope.terms

    def constant(node: Node, wanted: Type, what: str) -> Term:
        term = require(wanted, scope.resolve(node), f"{what} of `{name}`", variable.place)
        if term.varies:
            raise variable.place.error("type", f"{what} of `{name}` reads a variable")
        return term

    term = scope.scope.lookup(variable._replace(name=name))
    initial = constant(variable.initial, variable.type, "the initial value") if variable.initial else None
    if variable.range:
        low, high = (constant(end, "int", "a bound") for end in variable.range)
    else:
        low, high = map(terms.literal, (False, True) if variable.type == "bool" else _INT)
    least, first, most = (terms.value(each) for each in (low, initial or low, high))
    if least is not None and first is not None and most is not None and not least <= first <= most:
        raise variable.place.error("range", f"`{name}` starts at {first}, outside its range {least}..{most}")
    return Variable(term, low, high, variable.type == "bool" or variable.range is not None, initial)


def _add_module(system: System, scope: Renamed, module: ast.Module, globals_: dict[str, Term]) -> None:
    variables = [_variable(scope, variable) for variable in module.variables]
    system.variables += variables
    writable = globals_ | {scope.name(old.name): new.term for old, new in zip(module.variables, variables, strict=True)}
    for number, command in enumerate(module.commands, 1):
        guard = require("bool", scope.resolve(command.guard), "a guard", command.place)
        updates = tuple(_update(scope, update, writable, command.place) for update in command.updates)
        if command.is_markovian and system.type != "ma":
            raise command.place.error("type", "a command that begins with `<` needs the model type `ma`")
        is_timed = command.is_markovian or system.type == "ctmc"
        if has_intervals := any(update.upper_end for update in updates):
            if system.has_time:
                raise command.place.unsupported("intervals in continuous time")
            system.has_intervals = True
        updates = updates if is_timed or has_intervals else _scaled(system, updates, command.place)
        name, label = f"{scope.module}_{number}", scope.name(command.label)
        system.commands.append(Command(scope.module, name, label, guard, updates, command.place, is_timed))


def _update(scope: Renamed, update: ast.Update, writable: dict[str, Term], place: Place) -> Update:
    assignments: dict[Term, Term] = {}
    for written, node in update.assignments:
        name = scope.name(written)
        if (variable := writable.get(name)) is None:
            raise place.error("update", f"`{name}` is neither a variable of the module `{scope.module}` nor global")
        if variable in assignments:
            raise place.error("update", f"one update sets `{name}` twice")
        assignments[variable] = require(variable.type, scope.resolve(node), f"the new value of `{name}`", place)
    probability = scope.resolve(update.probability) if update.probability else scope.scope.terms.literal(1)
    changes = tuple((variable, value) for variable, value in assignments.items() if value is not variable)
    upper_end = require("double", scope.resolve(update.upper_end), "a probability", place) if update.upper_end else None
    return Update(require("double", probability, "a probability", place), changes, upper_end)


def _scaled(system: System, updates: tuple[Update, ...], place: Place) -> tuple[Update, ...]:
    """Scale constant probabilities to add up to 1. PRISM accepts three times 0.333333, and a spec does not."""
    terms = system.scope.terms
    values = [terms.value(update.probability) for update in updates]
    total = sum(math.nan if value is None else value for value in values)
    if not _SPEC_TOLERANCE / 2 < abs(total - 1) <= _PRISM_TOLERANCE:
        return updates
    if not system.warnings:  # One such warning is enough.
        message = f"these probabilities add up to {total:.10g}; they, and any others like them, are scaled to 1"
        system.warnings.append(place.warning("scaled", message))
    divisor = terms.sum([update.probability for update in updates])
    if divisor.kind == "literal":
        return tuple(Update(terms.literal(chance.detail / total), changes) for chance, changes, _ in updates)
    divisor = terms.brief(divisor, lambda: system.scope.names.claim("total"))
    return tuple(each._replace(probability=terms.arithmetic("/", (each.probability, divisor))) for each in updates)


def _refuse_joint_writes(commands: Sequence[Command], globals_: set[Term]) -> None:
    writers: dict[tuple[str, Term], str] = {}
    for command in commands:
        for update in command.updates if command.label and globals_ else ():
            for variable in globals_.intersection(dict(update.assignments)):
                if writers.setdefault((command.label, variable), command.module) != command.module:
                    message = f"two modules set the global `{variable.detail}` in the action `{command.label}`"
                    raise command.place.error("update", message)


def _refuse_mixed_labels(commands: Sequence[Command]) -> None:
    is_timed: dict[str, bool] = {}
    for command in commands:
        if command.label and is_timed.setdefault(command.label, command.is_timed) != command.is_timed:
            raise command.place.unsupported(f"a label that stands both in `[{command.label}]` and `<{command.label}>`")


def _refuse_joint_intervals(system: System) -> None:
    """PRISM multiplies the ends of synchronised draws, which leaves nature more freedom than separate draws do."""
    drawing = [each for each in system.commands if each.label and len(each.updates) > 1 and system.has_intervals]
    modules = Counter(label for label, _ in {(command.label, command.module) for command in drawing})
    for command in drawing:
        if command.has_intervals and modules[command.label] > 1:
            raise command.place.unsupported(f"intervals in an action in which two modules draw (`{command.label}`)")


def _add_observables(system: System, declared: Sequence[ast.Observables], variables: dict[str, Term]) -> None:
    system.hidden = set(variables.values())
    for listed, expression in declared:
        for name, place in listed:
            if name not in variables:
                raise place.error("unknown", f"there is no variable `{name}` to observe", did_you_mean(name, variables))
            system.hidden.discard(variables[name])
        if expression:
            system.observed[expression.name] = Renamed(system.scope, "", {}).resolve(expression.value)


def _add_players(system: System, players: Sequence[ast.Player], modules: Collection[str]) -> None:
    """A player owns the actions that it names, and the commands without a label in the modules that it names."""
    owners: dict[str, str] = {}
    known = {*modules, *(f"[{command.label}]" for command in system.commands)} if players else set()
    for name, owned, place in players:
        if system.type != "smg":
            raise place.error("type", "a `player` needs the model type `smg`")
        if name in system.players:
            raise place.error("duplicate", f"the player `{name}` is already declared")
        system.players.append(name)
        for each in owned:
            if each not in known:
                message = f"the player `{name}` owns `{each}`, which the model does not have"
                raise place.error("unknown", message, did_you_mean(each, known))
            if owners.setdefault(each, name) != name:
                raise place.error("duplicate", f"`{each}` belongs to both `{owners[each]}` and `{name}`")
    for place_in_list, command in enumerate(system.commands if owners else ()):
        owner = owners.get(f"[{command.label}]" if command.label else command.module)
        system.commands[place_in_list] = command._replace(player=owner)


def _rewards(scope: Scope, rewards: ast.Rewards, labels: set[str | None]) -> Iterator[Reward]:
    for label, guard, amount, place in rewards.items:
        if label and label not in labels:
            hint = did_you_mean(label, filter(None, labels))
            raise place.error("unknown", f"this reward is for the action `{label}`, which no command has", hint)
        yield Reward(label, scope.typed(guard, "bool", "a reward's guard"), scope.typed(amount, "double", "a reward"))

"""Rewrites long listings of states as tables, so that the spec's code does not grow with the model.

Commands whose guards pin the same variables become one command, which draws from the row of the state.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from mdpspec.interop.prism.frontend import pins
from mdpspec.interop.prism.frontend.pins import Pins, pins_of
from mdpspec.interop.prism.frontend.resolve import Command, Draw, Reward, Rewards, System, Update
from mdpspec.interop.prism.frontend.scope import Scope
from mdpspec.interop.prism.frontend.typed_expressions import Term, Terms, leaves

Assignments = tuple[tuple[Term, Term], ...]


class _Shape(NamedTuple):
    """What the commands of one table have in common."""

    module: str
    label: str | None  # This is `None` for labels that are too rare to be worth a table each.
    is_timed: bool
    player: str | None
    pinned: tuple[Term, ...]
    rest: Term  # of the guard
    unpinned: frozenset[Term]  # the other variables that each update gives a plain value
    certain: Assignments  # what each update does besides


class _Row(NamedTuple):
    command: Command
    pins: Pins
    outcomes: list[dict[Term, Term]]  # the plain values of each update


def tabulated(system: System) -> System:
    """Return an equivalent system, in which each large group of commands or rewards of one shape is merged."""
    rare = _rare_labels(system.commands)
    rows_of: dict[_Shape, list[_Row]] = defaultdict(list)
    for command in system.commands if len(system.commands) >= pins.LONG else ():
        if found := _as_row(system.scope.terms, command, None if command.label in rare else command.label):
            rows_of[found[0]].append(found[1])
    commands: dict[str, Command | None] = {}  # what takes the place of a command, by its name
    relabelled: list[tuple[Command, str]] = []
    for shape, rows in rows_of.items():
        for layer in _without_repeats(rows) if len(rows) >= pins.LONG else ():
            table = _table(system.scope, shape, layer)
            commands |= {row.command.name: None for row in layer} | {table.name: table}
            relabelled += [(row.command, table.label) for row in layer if shape.label is None]
    return replace(
        system,
        commands=list(filter(None, (commands.get(command.name, command) for command in system.commands))),
        rewards=[_rewards(system.scope, structure, relabelled) for structure in system.rewards],
    )


def _rare_labels(commands: Sequence[Command]) -> set[str]:
    """Find the labels that few commands of one module use. Some generators give each command its own label."""
    uses = Counter(command.label for command in commands if command.label)
    modules = Counter(label for label, _ in {(command.label, command.module) for command in commands})
    return {label for label, count in uses.items() if count < pins.LONG and modules[label] == 1}


def _as_row(terms: Terms, command: Command, label: str | None) -> tuple[_Shape, _Row] | None:
    guard = pins_of(terms, command.guard)
    if not guard.variables or command.has_intervals or any(update.probability.varies for update in command.updates):
        return None
    outcomes, others = [], set()
    for update in command.updates:
        plain, certain = {}, []
        for variable, value in update.assignments:
            if literal := value if value.kind == "literal" else _worked_out(terms, value, guard):
                plain[variable] = literal
            else:
                certain.append((variable, value))
        outcomes.append(plain)
        others.add((frozenset(plain.keys() - guard.variables), tuple(certain)))
    if len(others) > 1 or any(variable in guard.variables for variable, _ in certain):
        return None
    shape = _Shape(command.module, label, command.is_timed, command.player, guard.variables, guard.rest, *others.pop())
    return shape, _Row(command, guard, outcomes)


def _worked_out(terms: Terms, value: Term, guard: Pins) -> Term | None:
    """Evaluate `value` where the guard holds, if that gives the same literal for all values of the params."""
    if leaves([value], "param"):
        return None
    found = terms.value(value, {name: each.detail for name, each in zip(guard.variables, guard.values, strict=True)})
    return None if found is None else terms.literal(found)


def _without_repeats(rows: Iterable[_Row]) -> Iterable[list[_Row]]:
    """A state's second command goes into a second table, and so on."""
    seen: Counter[tuple[Term, ...]] = Counter()
    layers: dict[int, list[_Row]] = defaultdict(list)
    for row in rows:
        seen[row.pins.values] += 1
        layers[seen[row.pins.values]].append(row)
    return layers.values()


def _table(scope: Scope, shape: _Shape, rows: Sequence[_Row]) -> Command:
    terms, first = scope.terms, rows[0].command
    written = {variable for row in rows for outcome in row.outcomes for variable in outcome}
    variables = tuple(sorted(written, key=lambda variable: variable.serial))
    stem = shape.label or first.name
    key = terms.together(shape.pinned)
    # With nothing to draw, a row only says that the state is listed.
    targets = {terms.together(row.pins.values): _distribution(terms, row, variables or shape.pinned) for row in rows}
    table = terms.named(scope.names.claim(f"{stem}_next"), terms.map(targets))
    weight = terms.literal(1)
    if shape.is_timed:
        totals = {at: terms.sum(row.operands[1::2]) for at, row in targets.items()}
        weight = _entry(terms, terms.named(scope.names.claim(f"{stem}_rate"), terms.map(totals)), key)
    return first._replace(
        label=f"{first.name} table" if shape.label is None else shape.label,  # No PRISM label has a space.
        guard=terms.every([terms.make("in", "bool", (key, table)), shape.rest]),
        updates=(Update(weight, shape.certain),),
        draw=Draw(variables, _entry(terms, table, key)) if variables else None,
    )


def _distribution(terms: Terms, row: _Row, variables: Sequence[Term]) -> Term:
    before = dict(zip(row.pins.variables, row.pins.values, strict=True))
    chances: dict[Term, Term] = {}
    for update, outcome in zip(row.command.updates, row.outcomes, strict=True):
        target = terms.together([outcome.get(variable) or before[variable] for variable in variables])
        chance = _as_one_number(terms, update.probability)
        chances[target] = terms.sum([chances[target], chance]) if target in chances else chance
    return terms.map(chances)


def _as_one_number(terms: Terms, term: Term) -> Term:
    """Work out a fraction such as `3/7`, since a spec takes three times as long to parse it as a number."""
    is_plain = term.kind == "arithmetic" and all(part.kind == "literal" for part in term.operands)
    value = terms.value(term) if is_plain else None
    return term if value is None else terms.literal(value)


def _entry(terms: Terms, table: Term, key: Term) -> Term:
    return terms.make("index", "double", (table, key))


def _rewards(scope: Scope, structure: Rewards, relabelled: Sequence[tuple[Command, str]]) -> Rewards:
    terms = scope.terms
    of_label: dict[str | None, list[Reward]] = defaultdict(list)
    for item in structure.items:
        of_label[item.label].append(item)
    moved = [
        Reward(label, terms.every([command.guard, item.guard]), item.amount)
        for command, label in relabelled
        for item in of_label[command.label]
    ]
    return Rewards(structure.name, list(_merged(scope, structure.name or "reward", [*structure.items, *moved])))


def _merged(scope: Scope, stem: str, items: Sequence[Reward]) -> Iterator[Reward]:
    terms = scope.terms
    alike: dict[tuple[str | None, tuple[Term, ...], Term], list[tuple[Pins, Reward]]] = defaultdict(list)
    for item in items:
        guard = Pins((), (), item.guard) if item.amount.varies else pins_of(terms, item.guard)
        alike[item.label, guard.variables, guard.rest].append((guard, item))
    for (label, variables, rest), rows in alike.items():
        if not variables or len(rows) < pins.LONG:
            yield from (item for _, item in rows)
            continue
        amounts: dict[Term, list[Term]] = defaultdict(list)
        for guard, item in rows:
            amounts[terms.together(guard.values)].append(item.amount)
        entries = terms.map({at: terms.sum(parts) for at, parts in amounts.items()})
        table, key = terms.named(scope.names.claim(f"{stem}_table"), entries), terms.together(variables)
        yield Reward(label, terms.every([terms.make("in", "bool", (key, table)), rest]), _entry(terms, table, key))

"""Finds a model's moves. A move is one command alone, or one command from each module that shares a label."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from mdpspec.interop.prism.frontend.resolve import Command, System
from mdpspec.interop.prism.frontend.typed_expressions import Term
from mdpspec.interop.prism.translate.guard_overlap import Overlaps

# Each outcome of an action takes as long as its whole body. So where a module has more than LARGE assignments for a
# label, each of its commands becomes a move, unless repeating the other modules would multiply the size by _GROWTH.
LARGE = 400
_GROWTH = 8


class Layer(NamedTuple):
    """Commands that exclude each other, with the condition under which one of them is enabled."""

    commands: list[Command]
    enabled: Term


class Part(NamedTuple):
    """The commands with which one module can take part in a move."""

    module: str
    layers: list[Layer]
    enabled: Term


class Move(NamedTuple):
    name: str  # It is not yet unique.
    label: str
    parts: list[Part]
    enabled: Term

    @property
    def commands(self) -> list[Command]:
        return [command for part in self.parts for layer in part.layers for command in layer.commands]

    @property
    def is_timed(self) -> bool:
        return self.parts[0].layers[0].commands[0].is_timed


def size(commands: Iterable[Command]) -> int:
    return sum(1 + len(update.assignments) for command in commands for update in command.updates)


class Moves:
    """All moves of a model, in the order of their first commands."""

    def __init__(self, system: System) -> None:
        self._terms, self._names = system.scope.terms, system.scope.names
        self.overlaps = Overlaps()
        sharing: dict[str, dict[str, list[Command]]] = defaultdict(lambda: defaultdict(list))
        commands = [each for command in system.commands for each in _one_for_each_rate(command)]
        for command in commands:
            sharing[command.label][command.module].append(command)
        self.all: list[Move] = []
        for command in commands:
            if not command.label:
                self.all.append(self._move(command.name, "", [_alone(command)]))
            elif command.label in sharing:
                self.all += self._labelled(command.label, list(sharing.pop(command.label).values()))

    def deadlock(self) -> Term:
        return self._terms.negation(self._terms.some(move.enabled for move in self.all))

    def _labelled(self, label: str, modules: list[list[Command]]) -> Iterator[Move]:
        largest = max(modules, key=size)
        whole = sum(map(size, modules))
        repeated = len(largest) * (whole - size(largest))
        others = [self._part(label, commands) for commands in modules if commands is not largest]
        if len(largest) == 1 or (others and size(largest) <= LARGE) or repeated > _GROWTH * whole:
            others.insert(modules.index(largest), self._part(label, largest))
            yield self._move(label, label, others)
        elif whole <= LARGE and len((only := self._part(label, largest)).layers) == 1:
            yield self._move(label, label, [only])
        else:
            for number, command in enumerate(largest, 1):
                yield self._move(f"{label}_{number}", label, [_alone(command), *others])

    def _part(self, label: str, commands: list[Command]) -> Part:
        module, layers = commands[0].module, []
        found = self.overlaps.layers([command.guard for command in commands])
        for number, places in enumerate(found, 1):
            members = [commands[place] for place in places]
            name = f"{module}_can_{label}" + f"_{number}" * (len(found) > 1)
            layers.append(Layer(members, self._brief(self._terms.some(each.guard for each in members), name)))
        enabled = self._terms.some(layer.enabled for layer in layers)
        return Part(module, layers, self._brief(enabled, f"{module}_can_{label}"))

    def _move(self, name: str, label: str, parts: list[Part]) -> Move:
        return Move(name, label, parts, self._brief(self._terms.every(part.enabled for part in parts), f"can_{name}"))

    def _brief(self, term: Term, name: str) -> Term:
        return self._terms.brief(term, lambda: self._names.claim(name))


def _one_for_each_rate(command: Command) -> list[Command]:
    """Updates with rates race each other, just as commands do."""
    if not command.is_timed or len(command.updates) == 1:
        return [command]
    numbered = enumerate(command.updates, 1)
    return [command._replace(name=f"{command.name}_{number}", updates=(update,)) for number, update in numbered]


def _alone(command: Command) -> Part:
    return Part(command.module, [Layer([command], command.guard)], command.guard)

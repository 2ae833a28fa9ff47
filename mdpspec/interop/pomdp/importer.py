"""Translates a `.pomdp` file into a spec, in which each action draws from its own maps of probabilities."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mdpspec.api.model import Model
from mdpspec.api.model_source import ModelSource
from mdpspec.diagnostics import Diagnostic, Source, SpecError, printable
from mdpspec.interop.pomdp.reading import PomdpFile, Row, read_pomdp
from mdpspec.interop.prism.names import BUILT_IN, Names
from mdpspec.limits import Limits
from mdpspec.support.files import PathLike, read_input
from mdpspec.syntax.keywords import RESERVED
from mdpspec.syntax.printer.expressions import quoted

_DEFAULT_LIMITS = Limits()
SUM_TOLERANCE = 1e-5  # as in pomdp-solve
_EXACT = 1e-9  # A sum that is this close to 1 needs no warning.


@dataclass(frozen=True, eq=False)
class ImportedPomdp:
    """A `.pomdp` file that `import_pomdp` has translated into a spec."""

    text: str
    """The spec, ready to be saved as a `.mdp` file."""
    warnings: tuple[Diagnostic, ...]
    """The warnings from the translation, such as that probabilities were scaled to sum to 1."""
    path: Path
    """The absolute path of the file that was read."""
    limits: Limits
    """The limits that apply to the model."""

    @property
    def model_source(self) -> ModelSource:
        """The parsed spec, from which `model` makes a `Model`."""
        read = ModelSource.from_text(Source(f"{self.path.stem}.mdp", self.text), ".", self.limits)
        return replace(read, files=(self.path,))

    def model(self, **parameters: Any) -> Model:
        """Return the `Model` that `mdpspec.load` would give for the spec.

        Pass `discount=` to replace the file's discount.
        """
        return Model(self.model_source.given(parameters))


def import_pomdp(path: PathLike, limits: Limits = _DEFAULT_LIMITS) -> ImportedPomdp:
    """Translate a file in Cassandra's `.pomdp` format into a spec.

    Call `model()` on the result to get a `Model`, or read the spec in its `text`.
    """
    source = read_input(path, limits, "replace")
    writer = _Writer(read_pomdp(source, limits), source)
    return ImportedPomdp("\n".join(writer.lines()) + "\n", tuple(writer.warnings), Path(path).absolute(), limits)


class _Writer:
    def __init__(self, file: PomdpFile, source: Source) -> None:
        self._file, self._source, self._names = file, source, Names(RESERVED | BUILT_IN)
        self.warnings: list[Diagnostic] = []
        self._states, self._observations = (
            [quoted(name) if isinstance(name, str) else str(name) for name in file.names[kind]]
            for kind in ("states", "observations")
        )
        self._maps: dict[str, str] = {}  # the name of each map, keyed by its text, so that actions share equal maps
        self._wildcards = {tuple(part is None for part in pattern) for pattern in file.rewards}

    def lines(self) -> Iterator[str]:
        file, noun = self._file, "cost" if self._file.has_costs else "reward"
        state, seen = self._names.claim("s"), self._names.claim("o")
        actions = [self._names.claim(name if isinstance(name, str) else f"a{name}") for name in file.names["actions"]]
        is_numbered = isinstance(file.names["states"], range)
        yield f"# Imported from {printable(Path(self._source.name).name)}\n"
        yield f"hidden state {state} in " + (
            f"0..{len(self._states) - 1}" if is_numbered else f"[{', '.join(self._states)}]"
        )
        start = file.start or dict.fromkeys(range(len(self._states)), 1 / len(self._states))
        yield f"start {{ {state} ~ {_written(self._scaled(start, '`start`'), self._states)} }}\n"
        for number, action in enumerate(actions):
            moves, signals = (list(self._rows(table, number)) for table in "TO")
            amounts = [self._mean_reward(number, origin, row, signals) for origin, row in enumerate(moves)]
            yield f"action {action} {{"
            if any(amounts):
                is_same = len(set(amounts)) == 1
                paid = repr(amounts[0]) if is_same else f"{self._map(f'{action}_{noun}', map(repr, amounts))}[{state}]"
                yield f"  {noun} {paid}"
            if any(row.keys() != {origin} for origin, row in enumerate(moves)):
                yield f"  {state}' ~ {self._lookup(f'{action}_next', moves, self._states, state)}"
            primed = f"{state}'"
            yield f"  observe {seen} ~ {self._lookup(f'{action}_shows', signals, self._observations, primed)}\n}}"
        discount = f" discount {file.discount!r}" if file.discount not in (None, 1) else ""
        yield f"\n{'minimize' if file.has_costs else 'maximize'} {noun}{discount}"
        yield from (f"\nlet {name} = {text}" for text, name in self._maps.items())
        if not discount:
            message = "the file has no discount below 1, so solve the spec with `--discount`, or give it a `horizon`"
            self.warnings.append(Diagnostic("pomdp-no-discount", None, message, level="warning", source=self._source))

    def _rows(self, table: str, action: int) -> Iterator[Row]:
        names = self._file.names
        for state, name in enumerate(names["states"]):
            yield self._scaled(
                self._file.tables[table].get((action, state), {}), f"`{table}: {names['actions'][action]} : {name}`"
            )

    def _scaled(self, row: Row, name: str) -> Row:
        total = math.fsum(row.values())
        if not abs(total - 1) <= SUM_TOLERANCE * (1 + _EXACT):
            message = f"the probabilities of {name} add up to {total:.10g}, and not 1"
            raise SpecError(Diagnostic("bad-pomdp", None, message, source=self._source))
        if abs(total - 1) > _EXACT and not self.warnings:
            message = (
                f"the probabilities of {name} add up to {total:.10g}; they, and any others like them, are scaled to 1"
            )
            self.warnings.append(Diagnostic("pomdp-scaled", None, message, level="warning", source=self._source))
        return {item: chance / total for item, chance in sorted(row.items()) if chance}

    def _mean_reward(self, action: int, state: int, moves: Row, signals: list[Row]) -> float:
        """Return the expected reward of an action in a state. Rewards are not observed, so only their mean matters."""

        def amount(*items: int | None) -> float:
            patterns = (
                tuple(None if is_any else item for item, is_any in zip(items, each, strict=True))
                for each in self._wildcards
            )
            return max((self._file.rewards.get(pattern, (-1, 0.0)) for pattern in patterns), default=(-1, 0.0))[1]

        if all(each[2] and each[3] for each in self._wildcards):
            return amount(action, state, None, None)
        if all(each[3] for each in self._wildcards):
            return math.fsum(chance * amount(action, state, reached, None) for reached, chance in moves.items())
        return math.fsum(
            chance * shown * amount(action, state, reached, seen)
            for reached, chance in moves.items()
            for seen, shown in signals[reached].items()
        )

    def _lookup(self, name: str, rows: list[Row], outcomes: list[str], key: str) -> str:
        texts = [_written(row, outcomes) for row in rows]
        return texts[0] if len(set(texts)) == 1 else f"{self._map(name, texts)}[{key}]"

    def _map(self, name: str, values: Iterable[str]) -> str:
        text = (
            "{\n" + "".join(f"  {state}: {value},\n" for state, value in zip(self._states, values, strict=True)) + "}"
        )
        if text not in self._maps:
            self._maps[text] = self._names.claim(name)
        return self._maps[text]


def _written(row: Row, outcomes: list[str]) -> str:
    return "{" + ", ".join(f"{outcomes[item]}: {chance:.15g}" for item, chance in row.items()) + "}"

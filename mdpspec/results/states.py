"""A compiled model's states as the user sees them: `step` is no variable, and a few are picked by their values."""

from __future__ import annotations

import math
import re
from bisect import bisect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from mdpspec.diagnostics import UsageError
from mdpspec.solve import stages
from mdpspec.support.accents import composed
from mdpspec.support.caching import cached_property
from mdpspec.support.wording import suggest, wrong_call
from mdpspec.tensors.compiled import Compiled
from mdpspec.tensors.graph import Flags, Floats, Offsets
from mdpspec.tensors.names import Variable, show
from mdpspec.tensors.packing import sortable

Pattern = str | Mapping[str, Any]  # "start", "x=1,stock[2]=0" or {"x": 1}; variables that are left out match anything
At = Pattern | Sequence[Pattern] | None

_PART = re.compile(r'\s*([^=,\[]+(?:\[[^\]]*\])?)\s*=\s*("[^"]*"|\[[^=]*\]|[^,]*?)\s*(?:,|$)')
_CELL = re.compile(r'"[^"]*"|[^\s,\[\]](?:[^,\[\]]*[^\s,\[\]])?')
_LONG_REAL = re.compile(r"\d+\.\d{7,}(e[-+]\d+)?")
POINT_DIGITS = 7  # with which a table prints a real variable, unless two of its values would then look alike
TRUTHS = {"true": 1, "false": 0, "1": 1, "0": 0}


@dataclass(frozen=True, eq=False)
class States:
    """Indices are those of `compiled.states`. Places are those of `variables`."""

    compiled: Compiled

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        return self.compiled.states.variables[self.compiled.timed :]

    @cached_property
    def names(self) -> list[str]:
        return [variable.name for variable in self.variables]

    @cached_property
    def count(self) -> int:
        return int(self._identity.max()) + 1 if self.compiled.timed else len(self.compiled.states)

    def summed_over_steps(self, figures: Floats) -> Floats:
        """For each compiled state, the sum over those that differ from it only in the step."""
        return np.bincount(self._identity, figures)[self._identity].astype(float) if self.compiled.timed else figures

    @cached_property
    def _identity(self) -> Offsets:
        """Numbers a timed model's states, alike where they differ only in the step."""
        table = self.compiled.states
        keys, step = table.keys.copy(), table.packing.digits[0]
        keys[:, step.word] -= table.packing.unpack(keys, 0) * np.uint64(step.stride)
        return np.unique(sortable(keys), return_inverse=True)[1].ravel()

    @cached_property
    def terminal(self) -> Flags:
        """Where there is no choice to make."""
        tensors = self.compiled.tensors
        return np.diff(tensors.graph.first[: tensors.states + 1]) == 0

    @cached_property
    def known_from(self) -> Offsets:
        """The first step at which each state's value is known under every policy. Before that, it is never visited."""
        tensors = self.compiled.tensors
        first = np.zeros(tensors.states, np.int64)
        if tensors.unexplored is not None and tensors.unexplored.any():
            for answer in stages(tensors):
                first += np.isnan(answer.values)
        return first

    def column(self, place: int, indices: Offsets | slice = slice(None)) -> np.ndarray:
        return self.compiled.states.column(place + self.compiled.timed, indices)

    def values(self, place: int, indices: Offsets | slice = slice(None)) -> np.ndarray:
        """The same as numbers, Booleans or texts."""
        column, kind = self.column(place, indices), self.variables[place].kind
        if kind == "symbol":
            return np.array(self.compiled.states.symbols, object)[column]
        return column.astype(bool) if kind == "bool" else column

    def state(self, index: int) -> dict[str, Any]:
        return dict(list(self.compiled.states.state(index).items())[self.compiled.timed :])

    def brief(self, text: str) -> str:
        """Labels of actions, or names of states, with their reals as a table prints them."""
        return _LONG_REAL.sub(lambda real: show(float(_rounded(float(real[0])))), text) if self._may_round else text

    @cached_property
    def _may_round(self) -> bool:
        """Whether every real argument and value would still be told from the others, and no symbol would change."""
        families = self.compiled.actions.families
        reals = [set(cell.tolist()) for family in families for cell in family.cells if cell.dtype.kind == "f"]
        reals += [set(variable.domain) for variable in self.variables if variable.kind == "real"]
        are_distinct = all(len(set(map(_rounded, values))) == len(values) for values in reals)
        return are_distinct and not any(map(_LONG_REAL.search, self.compiled.states.symbols))

    def text(self, value: Any) -> str:
        """A variable's value as a table prints it, which `pinned` reads back."""
        return self.brief(show(value))

    def mean_at_start(self, values: Floats) -> float:
        assert self.compiled.start
        indices, probabilities = self.compiled.start
        with np.errstate(invalid="ignore"):
            return float(probabilities @ values[indices])

    def of_step(self, step: int) -> Offsets:
        if not self.compiled.timed:
            return np.arange(len(self.compiled.states))
        return np.arange(*np.searchsorted(self.steps, [step, step + 1]))

    @cached_property
    def steps(self) -> Offsets:
        """The step of each state of a timed model."""
        return self.compiled.states.column(0)

    def find(self, columns: Sequence[Offsets], step: int | Offsets = 0) -> Offsets:
        """The states with these values, one column for each variable; -1 where there is none."""
        steps = np.broadcast_to(step, len(columns[0]) if columns else np.size(step))
        return self.compiled.states.find([steps, *columns] if self.compiled.timed else columns)

    def matching(self, pattern: Pattern, step: int = 0) -> Offsets:
        if is_start(pattern):
            return self._starts(step)
        pinned = self.pinned(pattern)
        if len(pinned) == len(self.variables):
            found = self.find([np.array([pinned[place]]) for place in sorted(pinned)], step)
            return found[found >= 0]
        indices = self.of_step(step)
        for place, value in pinned.items():
            indices = indices[self.column(place, indices) == value]
        return indices

    def pinned(self, pattern: Pattern) -> dict[int, Any]:
        """The variables that a pattern names, with their scalars."""
        return {place: self._scalar(self.variables[place], value) for place, value in self._given(pattern).items()}

    def corners(self, pattern: Pattern) -> list[tuple[Pattern, float]]:
        """The points of the grids round a pattern, each with its weight in a linear interpolation."""
        if is_start(pattern) or not any(variable.gridded for variable in self.variables):
            return [(pattern, 1.0)]
        given = self._given(pattern)
        sides = [_sides(self.variables[place], value) for place, value in given.items()]
        return [
            (
                {self.names[place]: value for place, (value, _) in zip(given, corner, strict=True)},
                math.prod(weight for _, weight in corner),
            )
            for corner in product(*sides)
        ]

    def _given(self, pattern: Pattern) -> dict[int, Any]:
        given: dict[int, Any] = {}
        for name, whole in _parts(pattern) if isinstance(pattern, str) else pattern.items():
            for place, value in self._cells(name, whole):
                if place in given:
                    raise wrong_call("bad-state", f"`{self.names[place]}` is given twice")
                given[place] = value
        return given

    def _starts(self, step: int) -> Offsets:
        if not self.variables:
            return self.of_step(step)
        if self.compiled.start is None:
            raise no_start(self.names)
        found = self.find([self.column(place, self.compiled.start[0]) for place in range(len(self.variables))], step)
        return np.sort(found[found >= 0])

    def _cells(self, name: str, given: Any) -> list[tuple[int, Any]]:
        """An array may be given whole."""
        name = composed("".join(name.split()))
        if name in self.names:
            return [(self.names.index(name), given)]
        places = [place for place, cell in enumerate(self.names) if cell.startswith(f"{name}[")]
        if not places:
            hint = "`--step` picks a step" if name == "step" else suggest(name, self.names)
            raise wrong_call("unknown-variable", f"there is no state variable `{name}`", hint)
        is_listed = isinstance(given, str) and given.startswith("[")
        values = np.array([_unquoted(cell) for cell in _CELL.findall(given)] if is_listed else given, object).ravel()
        if len(values) != len(places):
            hint = f"give them all in square brackets, or name one, as in `{self.names[places[0]]}`"
            raise wrong_call("bad-state", f"`{name}` is an array of {len(places)} cells", hint)
        return list(zip(places, values, strict=True))

    def _scalar(self, variable: Variable, value: Any) -> int | float:
        if variable.kind == "real":
            return _point(variable, value)
        known: Mapping[str, int | float]
        text, domain = show(value.item() if isinstance(value, np.generic) else value), variable.domain
        if variable.kind == "symbol":
            known = {composed(self.compiled.states.symbols[int(symbol)]): symbol for symbol in domain}
            text = composed(text)
        elif variable.kind == "bool":
            known, text = TRUTHS, text.lower()
        elif (whole := re.fullmatch(r"([+-]?\d{1,30})(\.0*)?", text)) and int(whole[1]) in domain:
            return int(whole[1])
        elif isinstance(domain, range):
            by = f" by {domain.step}" if domain.step != 1 else ""
            raise wrong_call("bad-state", f"`{variable.name}` is in {domain[0]}..{domain[-1]}{by}, and never `{text}`")
        else:
            known = {str(number): number for number in domain}
        if text not in known:
            raise wrong_call("bad-state", f"`{variable.name}` is never `{text}`", suggest(text, known))
        return known[text]


def patterns(at: At) -> Sequence[Pattern]:
    return [at] if isinstance(at, str | Mapping) else at or []


def _parts(text: str) -> list[tuple[str, str]]:
    parts, place = [], 0
    while place < len(text):
        if not (part := _PART.match(text, place)):
            hint = "write `x=1,stock[2]=0`, or `start`"
            raise wrong_call("bad-state", f"`{text}` does not name a state", hint)
        parts.append((part[1], _unquoted(part[2])))
        place = part.end()
    return parts


def is_start(pattern: Pattern) -> bool:
    return isinstance(pattern, str) and pattern.strip() == "start"


def no_start(names: Sequence[str]) -> UsageError:
    return wrong_call("no-start", "the model has no `start`", f"name a state by {', '.join(names)}")


def _unquoted(text: str) -> str:
    return text.removeprefix('"').removesuffix('"')


def _rounded(value: float) -> str:
    return f"{value:.{POINT_DIGITS}g}"


def _real(variable: Variable, value: Any) -> float:
    try:
        if math.isfinite(number := float(value)):
            return number
    except (TypeError, ValueError, OverflowError):
        pass
    raise wrong_call("bad-state", f"`{variable.name}` is a number, and never `{show(value)}`")


def _point(variable: Variable, value: Any) -> float:
    """The point of a real domain that is given in full, or as a table prints it."""
    number, points = _real(variable, value), variable.points
    nearest = points[bisect(variable.midpoints, number)]
    if variable.snap(number) is not None or float(_rounded(nearest)) == number:
        return nearest
    above = min(max(bisect(points, number), 1), len(points) - 1)
    neighbours = " and ".join(f"`{point}`" for point in points[max(above - 1, 0) : above + 1])
    raise wrong_call("bad-state", f"`{variable.name}` is never `{show(value)}`", f"the nearest are {neighbours}")


def _sides(variable: Variable, value: Any) -> list[tuple[Any, float]]:
    """The points that a value is split between. One that is off its grid is left for `_point` to refuse."""
    split = variable.split(_real(variable, value)) if variable.gridded else None
    if split is None:
        return [(value, 1.0)]
    below, above, weight = split
    return [side for side in [(below, 1 - weight), (above, weight)] if side[1]]

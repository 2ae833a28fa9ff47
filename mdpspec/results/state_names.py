"""Names states as the user does, and reads the patterns that select states by their values.

For the user, `step` is not a state variable.
"""

from __future__ import annotations

import math
import re
from bisect import bisect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mdpspec.diagnostics import UsageError
from mdpspec.support.accents import composed
from mdpspec.support.caching import cached_property
from mdpspec.support.wording import suggest, wrong_call
from mdpspec.tensors.graph import Offsets
from mdpspec.tensors.names import Variable, show
from mdpspec.tensors.tables import ActionTable, StateTable

Pattern = str | Mapping[str, Any]  # "start", "x=1,stock[2]=0" or {"x": 1}; variables that are left out match anything
At = Pattern | Sequence[Pattern] | None

_PART = re.compile(r'\s*([^=,\[]+(?:\[[^\]]*\])?)\s*=\s*("[^"]*"|\[[^=]*\]|[^,]*?)\s*(?:,|$)')
_CELL = re.compile(r'"[^"]*"|[^\s,\[\]](?:[^,\[\]]*[^\s,\[\]])?')
_LONG_REAL = re.compile(r"\d+\.\d{7,}(e[-+]\d+)?")
# The digits with which a table prints a real variable, unless two of its values would then look alike.
POINT_DIGITS = 7
TRUTHS = {"true": 1, "false": 0, "1": 1, "0": 0}


@dataclass(frozen=True, eq=False)
class StateNames:
    """A list of states with their names. An index is a row of `table`, and a place is a position in `variables`."""

    table: StateTable
    actions: ActionTable
    time_expanded: bool = False  # whether the table's first variable is the step

    def take(self, indices: Offsets) -> StateNames:
        return StateNames(replace(self.table, keys=self.table.keys[indices]), self.actions, self.time_expanded)

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        return tuple(each for each in self.table.variables[self.time_expanded :] if not each.internal)

    @cached_property
    def names(self) -> list[str]:
        return [variable.name for variable in self.variables]

    def column(self, place: int, indices: Offsets | slice = slice(None)) -> np.ndarray:
        return self.table.column(place + self.time_expanded, indices)

    def values(self, place: int, indices: Offsets | slice = slice(None)) -> np.ndarray:
        """Return a variable's values as numbers, Booleans or texts."""
        column, kind = self.column(place, indices), self.variables[place].kind
        if kind == "symbol":
            return np.array(self.table.symbols, object)[column]
        return column.astype(bool) if kind == "bool" else column

    def state(self, index: int) -> dict[str, Any]:
        return dict(list(self.table.state(index).items())[self.time_expanded :])

    def brief(self, text: str) -> str:
        """Shorten the reals in the label of an action, or the name of a state, as a table does."""
        return _LONG_REAL.sub(lambda real: show(float(_rounded(float(real[0])))), text) if self._may_round else text

    @cached_property
    def _may_round(self) -> bool:
        """Whether reals can be shortened without making two arguments or values look alike, or changing a symbol."""
        families = self.actions.families
        reals = [set(cell.tolist()) for family in families for cell in family.cells if cell.dtype.kind == "f"]
        reals += [set(variable.domain) for variable in self.variables if variable.kind == "real"]
        are_distinct = all(len(set(map(_rounded, values))) == len(values) for values in reals)
        return are_distinct and not any(map(_LONG_REAL.search, self.table.symbols))

    def text(self, value: Any) -> str:
        """Format a variable's value as a table does, in a form that `pinned` can read back."""
        return self.brief(show(value))

    def pinned(self, pattern: Pattern) -> dict[int, Any]:
        """Return the scalar that a pattern gives to each variable that it names, keyed by the variable's place."""
        return {place: self._scalar(self.variables[place], value) for place, value in self._given(pattern).items()}

    def pinned_exactly(self, pattern: Pattern) -> dict[int, Any]:
        """Read a pattern as `pinned` does, but let a variable declared with `on` take any value between its ends."""
        return {
            place: (_on_grid if self.variables[place].gridded else self._scalar)(self.variables[place], value)
            for place, value in self._given(pattern).items()
        }

    def _given(self, pattern: Pattern) -> dict[int, Any]:
        given: dict[int, Any] = {}
        for name, whole in _parts(pattern) if isinstance(pattern, str) else pattern.items():
            for place, value in self._cells(name, whole):
                if place in given:
                    raise wrong_call("bad-state", f"`{self.names[place]}` is given twice")
                given[place] = value
        return given

    def _cells(self, name: str, given: Any) -> list[tuple[int, Any]]:
        """Return the place and value of each variable that `name` covers. The name may be that of a whole array."""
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
            known = {composed(self.table.symbols[int(symbol)]): symbol for symbol in domain}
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


def nearest_point(variable: Variable, number: float) -> float:
    return variable.points[bisect(variable.midpoints, number)]


def _meant_point(variable: Variable, number: float) -> float | None:
    """Return the point of a real domain that `number` names, in full or as a table prints it. Otherwise return None."""
    nearest = nearest_point(variable, number)
    return nearest if variable.snap(number) is not None or float(_rounded(nearest)) == number else None


def _point(variable: Variable, value: Any) -> float:
    number, points = _real(variable, value), variable.points
    if (point := _meant_point(variable, number)) is not None:
        return point
    above = min(max(bisect(points, number), 1), len(points) - 1)
    neighbours = " and ".join(f"`{point}`" for point in points[max(above - 1, 0) : above + 1])
    raise wrong_call("bad-state", f"`{variable.name}` is never `{show(value)}`", f"the nearest are {neighbours}")


def _on_grid(grid: Variable, value: Any) -> float:
    number, low, high = _real(grid, value), grid.points[0], grid.points[-1]
    if (point := _meant_point(grid, number)) is not None:
        return point
    if not low < number < high:
        raise wrong_call("bad-state", f"`{grid.name}` lies between {low} and {high}, and is never `{show(value)}`")
    return number

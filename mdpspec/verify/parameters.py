"""The parameter values that a spec declares worth exploring, and how they are drawn and shrunk."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from itertools import chain, product
from typing import TYPE_CHECKING, Any

from mdpspec.api.model import Model
from mdpspec.diagnostics import MdpError
from mdpspec.ir.program import Parameter
from mdpspec.syntax.ast.expressions import Booleans, Constant, Expression, Items, Range, Unary
from mdpspec.syntax.ast.spec import Param
from mdpspec.verify.findings import Parameters

if TYPE_CHECKING:
    from hypothesis.strategies import DrawFn, SearchStrategy

_SCANNED = 8  # shrinking tries so many of the smallest values in turn, and bisects the rest


@dataclass(frozen=True)
class Axis:
    """One parameter's values, smallest first."""

    values: Sequence[Any]
    size: int  # `len` fails on a range of more than 63 bits

    @staticmethod
    def of(parameter: Parameter) -> Axis:
        values: Sequence[Any] = _grid(*parameter.interval) if parameter.interval else parameter.choices or ()
        if isinstance(values, range):
            return Axis(values if values.step > 0 else values[::-1], (values[-1] - values[0]) // values.step + 1)
        if all(isinstance(value, int | float) for value in values):
            values = sorted(set(values))
        return Axis(values, len(values))

    def below(self, value: Any) -> int:
        """Count the values that are smaller than `value`, which need not be one of them."""
        if not (isinstance(value, int | float) and isinstance(self.values[0], int | float)):
            return self.values.index(value) if value in self.values else self.size
        if isinstance(self.values, range):
            return min(max(-int((self.values[0] - value) // self.values.step), 0), self.size)
        return bisect_left(self.values, value)


def _grid(low: float, high: float) -> list[float]:
    """List the ends of a range of reals, and the hundred to a thousand shortest decimals between them."""
    if not low < high:
        return [low]
    step = Decimal(10) ** (math.floor(math.log10(high / 2 - low / 2) + math.log10(2) + 1e-9) - 2)
    multiples = range(math.ceil(Decimal(low) / step), math.floor(Decimal(high) / step) + 1)
    return [low, *(value for multiple in multiples if low < (value := float(multiple * step)) < high), high]


class Space:
    """The parameters that have a range, and that the model does not pin."""

    def __init__(self, model: Model) -> None:
        self._model, declared = model, model.program.parameters
        pinned = model.model_source.overrides if model.model_source else {}
        self.pinned = {name: declared[name].value for name in pinned}
        free = {name: each for name, each in declared.items() if (each.choices or each.interval) and name not in pinned}
        self.axes = {name: Axis.of(each) for name, each in free.items()}
        self.defaults = {name: each.value for name, each in free.items()}
        params = (each for each in model.spec.declarations if isinstance(each, Param))
        self._moving = {each.name.text for each in params if _may_move(each.explored)} & free.keys()

    def admits(self, point: Parameters) -> bool:
        """Tell whether each value is in its range, which may read other parameters."""
        steady = {name: value for name, value in point.items() if name not in self._moving}
        for overrides in (point, steady) if self._moving else ():
            with suppress(MdpError):
                declared = self._model.with_parameters(overrides).program.parameters
                return all(_holds(declared[name], point[name]) for name in self._moving)
        return True

    def points(self, count: int, seed: int) -> list[Parameters]:
        """List the points to try: all if they are few, and otherwise the ends of each range and random draws."""
        if math.prod(axis.size for axis in self.axes.values()) <= count:
            values = product(*(axis.values for axis in self.axes.values()))
            candidates: list[Parameters] = [dict(zip(self.axes, each, strict=True)) for each in values]
            return [point for point in candidates if point != self.defaults and self.admits(point)]
        lowest, highest = ({name: axis.values[end] for name, axis in self.axes.items()} for end in (0, -1))
        singles = [self.defaults | {name: ends[name]} for ends in (highest, lowest) for name in self.axes]
        points: list[Parameters] = []
        for point in chain([lowest, highest], singles[: count // 2], self._drawn(count, seed)):
            if point != self.defaults and point not in points and self.admits(point):
                points.append(point)
            if len(points) >= count:
                break
        # This is often the largest model by far, so it comes last, where it cannot use up the others' time.
        return sorted(points, key=lambda point: point == highest)

    def strategy(self) -> SearchStrategy[dict[str, Any]]:
        from hypothesis import strategies as st

        # The index is drawn by halving, since Hypothesis biases its integers towards constants in whichever modules are
        # loaded.
        @st.composite
        def points(draw: DrawFn) -> dict[str, Any]:
            return {
                name: axis.values[_halving(0, axis.size - 1, lambda _: not draw(st.booleans()))]
                for name, axis in self.axes.items()
            }

        return points().filter(self.admits)

    def shrink(self, point: Parameters, fails: Callable[[Parameters], bool]) -> None:
        """Lower one parameter at a time while `fails` holds. The last point for which it held is the smallest."""

        def lowered(name: str, place: int) -> bool:
            nonlocal point
            trial = {**point, name: self.axes[name].values[place]}
            failed = self.admits(trial) and fails(trial)
            point = trial if failed else point
            return failed

        settled: set[str] = set()
        while name := next((name for name in self.axes if name not in settled), None):
            before, size = point, self.axes[name].below(point[name])
            if not any(lowered(name, place) for place in range(min(size, _SCANNED))) and size > _SCANNED:
                _halving(_SCANNED, size, partial(lowered, name))
            settled = {name} | (settled if point is before else set())

    def _drawn(self, count: int, seed: int) -> Iterator[Parameters]:
        import hypothesis

        drawn: list[Parameters] = []

        @hypothesis.seed(seed)
        @hypothesis.settings(
            hypothesis.settings.get_profile("default"),
            max_examples=2 * count + 1,
            database=None,
            deadline=None,
            phases=[hypothesis.Phase.generate],
            suppress_health_check=list(hypothesis.HealthCheck),
        )
        @hypothesis.given(self.strategy())
        def collect(point: Parameters) -> None:
            drawn.append(point)

        with suppress(hypothesis.errors.Unsatisfiable):
            collect()
        yield from drawn


def _may_move(explored: Expression | None) -> bool:
    """Tell whether a range of numbers is written with more than plain numbers."""
    if isinstance(explored, Range):
        return any(map(_may_move, (explored.low, explored.high, explored.by)))
    if isinstance(explored, Items):
        return explored.kind != "braces" and any(map(_may_move, explored.items))
    if isinstance(explored, Unary):
        return _may_move(explored.operand)
    return not isinstance(explored, Constant | Booleans | None)


def _holds(parameter: Parameter, value: Any) -> bool:
    if parameter.interval:
        return parameter.interval[0] <= value <= parameter.interval[1]
    return value in (parameter.choices or ())


def _halving(low: int, high: int, is_at_most: Callable[[int], bool]) -> int:
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if is_at_most(middle) else (middle + 1, high)
    return low

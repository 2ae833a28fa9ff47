"""Solves many points of a small model together as one model, since Python's overhead per point would dominate."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from mdpspec.analysis.measures import Estimate, figures_of
from mdpspec.analysis.reports import estimate_of
from mdpspec.api.builds import Builds, ignore
from mdpspec.api.model import Model
from mdpspec.api.variants import form_of, numeric_value
from mdpspec.diagnostics import MdpError
from mdpspec.ir.open_parameters import constants_at, over_points
from mdpspec.ir.program import Program
from mdpspec.ir.substitution import rewritten
from mdpspec.parameter_sweep.draws_table import Columns
from mdpspec.parameter_sweep.point import Outcome, Solved, Task, decision_in
from mdpspec.results.built_model import as_array
from mdpspec.results.result import Result
from mdpspec.results.stored_model import StoredModel
from mdpspec.tensors.answer import Bounded
from mdpspec.tensors.graph import Floats, Offsets

FEWEST_POINTS = 32  # Fewer points than this can be solved one by one in the time that it takes to compile a batch.
SMALL_MODEL = 5_000  # the most choices and transitions; in a larger model the work outweighs the overhead
BATCH_SIZE = 2**24  # the most choices and transitions in one batch

Point = Mapping[str, Any]


def in_batches(task: Task, left: dict[int, Point]) -> Iterator[tuple[int, Solved]]:
    """Solve those of the points that can be solved in batches, and take them out of `left`."""
    if len(left) < FEWEST_POINTS or task.gives_rules or task.echoed or task.options["method"] != "auto":
        return
    for places in _alike(task, left):
        batches = None
        with suppress(MdpError):  # Each point is then solved alone, and reports the error itself.
            batches = _Batches.of(task, [left[place] for place in places])
        for index, solved in batches.solved() if batches else ():
            del left[places[index]]
            yield places[index], solved


def _alike(task: Task, points: Mapping[int, Point]) -> Iterator[list[int]]:
    """Group the points that differ only in parameters that can be left open."""
    first = next(iter(points.values()))
    try:
        _, opened = task.variants.opened(task.model_source.given(first), first)
    except MdpError:
        opened = {name: value for name, value in first.items() if numeric_value(value) is not None}
    closed = [name for name in first if name not in opened]
    groups = defaultdict(list)
    for place, point in points.items():
        groups[repr([point[name] for name in closed])].append(place)
    return (places for places in groups.values() if len(places) >= FEWEST_POINTS)


class _Batches:
    def __init__(self, task: Task, points: Sequence[Point], program: Program, columns: Columns, size: int) -> None:
        """The `program` leaves open the parameters that have `columns`, and a batch has at most `size` points."""
        self._task = task
        self._points = points
        self._program = program
        self._columns = columns
        self._size = size

    @staticmethod
    def of(task: Task, points: Sequence[Point]) -> _Batches | None:
        """Prepare batches for the points, or return None if they cannot be batched.

        The points must differ only in numbers that can be left open, and the model must be small.
        """
        columns = {name: column for name in points[0] if (column := _numbers([point[name] for point in points]))}
        # The first point takes its numbers from the columns, in which an integer among reals has become a real.
        first = {**points[0], **{name: column[0] for name, column in columns.items()}}
        reused, opened = task.variants.opened(task.model_source.given(first), first)
        must_agree = (name for name in first if name not in opened or name not in columns)
        if reused is None or any(point[name] != points[0][name] for name in must_agree for point in points):
            return None
        built = task.model_at(first).built_for()
        if not isinstance(built, StoredModel) or not _suits_batches(task, built):
            return None
        graph = built.compiled.tensors.graph
        if (size := len(graph.first) + len(graph.row) + len(graph.column)) > SMALL_MODEL:
            return None
        # An open parameter that these points do not set keeps one value in all of them.
        filled = {name: columns.get(name) or [value] * len(points) for name, value in opened.items()}
        return _Batches(task, points, reused.program, filled, BATCH_SIZE // size)

    def solved(self) -> Iterator[tuple[int, Solved]]:
        count = len(self._points)
        size = math.ceil(count / math.ceil(count / self._size))
        for begin in range(0, count, size):
            yield from self._solved(range(begin, min(begin + size, count)))

    def _solved(self, indices: range) -> Iterator[tuple[int, Solved]]:
        """Solve a batch. If it fails, halve it until the points at fault are solved alone and get their own errors."""
        if len(indices) < FEWEST_POINTS:
            yield from ((index, self._task.solve(self._points[index])) for index in indices)
        elif outcomes := self._outcomes(indices):
            yield from ((index, (outcome, None)) for index, outcome in zip(indices, outcomes, strict=True))
        else:
            yield from self._solved(indices[: len(indices) // 2])
            yield from self._solved(indices[len(indices) // 2 :])

    def _outcomes(self, indices: range) -> list[Outcome] | None:
        task = self._task
        columns = {name: column[indices.start : indices.stop] for name, column in self._columns.items()}
        with suppress(MdpError, MemoryError):
            solution = Model(Builds(task.model_source, ignore, over_points(self._program, columns))).solve(
                **task.options
            )
            if not solution.warnings:  # a solution's warnings name a state, and so belong to a single point
                return self._read(solution.result, columns)
        return None

    def _read(self, result: Result, columns: Columns) -> list[Outcome] | None:
        model, is_from_start = result.model, self._task.reports_the_start(result.model.start is not None)
        ids, chances = model.start if is_from_start and model.start else _selected(self._task, result)
        points = model.named(ids).column(len(model.states.names) - 1)
        if not is_from_start and not np.array_equal(np.sort(points), np.arange(len(next(iter(columns.values()))))):
            return None  # some point does not reach the state
        shares = chances / np.bincount(points, chances)[points]

        def by_point(figures: Bounded) -> list[list[float]]:
            return [(np.bincount(points, shares * column) + 0.0).tolist() for column in figures]

        totals = [by_point(each) for each in result.totals(model.measures, ids) if isinstance(each, Bounded)]
        values, errors = by_point(Bounded(result.values(ids), result.errors(ids)))
        if len(totals) < len(model.measures) or np.isnan([values, *(figures for figures, _ in totals)]).any():
            return None
        figures, bounds = (_rows(model.measures, [each[part] for each in totals], len(values)) for part in (0, 1))
        warnings = tuple(warning.render() for warning in model.warnings)
        return [
            Outcome(
                value,
                error,
                measures=figures[point],
                measure_error_bounds=bounds[point],
                reports=self._reports(columns, point, figures[point], bounds[point]),
                is_from_start=is_from_start,
                warnings=warnings,
                **decision,
            )
            for point, (value, error, decision) in enumerate(
                zip(values, errors, self._decisions(result, ids, points), strict=True)
            )
        ]

    def _decisions(self, result: Result, ids: Offsets, points: Offsets) -> list[dict[str, Any]]:
        counts = np.bincount(points)
        if not (self._task.gives_actions and result.model.has_actions):
            return [{}] * len(counts)
        by_point = np.split(ids[np.argsort(points, kind="stable")], np.cumsum(counts)[:-1])
        return [decision_in(result, states) for states in by_point]

    def _reports(
        self, columns: Columns, point: int, figures: Mapping[str, float], errors: Mapping[str, float]
    ) -> dict[str, float | None]:
        if not self._program.reports:
            return {}
        numbers = constants_at(self._program, {name: column[point] for name, column in columns.items()})
        terms = {name: Estimate(figures[name], errors[name]) for name in figures}
        reports = rewritten(self._program.reports, numbers)
        return figures_of({name: estimate_of(report, terms) for name, report in reports.items()})


def _suits_batches(task: Task, built: StoredModel) -> bool:
    """Tell whether each point of a batch is sure to get the outcome that it would get alone."""
    program, policy = built.program, task.options["policy"]
    assert program
    if (
        program.objective.conditions
        or program.objective.cvar
        or program.splitting
        or (program.time and program.time.horizon is not None and built.has_actions)
        or program.is_game
        or program.hidden
        or (task.gives_decisions and built.has_actions)
    ):
        return False
    if any(name not in program.measures for report in program.reports.values() for name in report.terms):
        return False  # a `report` reads the count of an event
    discount = program.time.discount if program.time else program.objective.discount
    if built.has_actions and policy is None and discount == 1 and built.horizon is None:
        return False  # which of two tied policies is reported then depends on the whole model
    if task.reports_the_start(built.start is not None):
        return True
    return len(task.at) == 1 and len(built.matching(task.at[0], task.options["step"])) == 1


def _selected(task: Task, result: Result) -> tuple[Offsets, Floats]:
    ids = as_array(result.select(task.at))
    return ids, np.ones(len(ids))


def _rows(names: Sequence[str], columns: Sequence[Sequence[float]], count: int) -> list[dict[str, float]]:
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)] if names else [{}] * count


def _numbers(values: list[Any]) -> list[Any] | None:
    """Return the values as numbers, or arrays of numbers, of one form.

    Return None if that is not possible. Integers that are mixed with reals become reals.
    """
    if set(map(type, values)) == {float} and math.isfinite(sum(values)):
        return values
    numbers = list(map(numeric_value, values))
    if set(map(type, numbers)) == {int, float}:
        return list(map(float, numbers))
    return numbers if None not in numbers and len(set(map(form_of, numbers))) == 1 else None

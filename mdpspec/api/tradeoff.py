"""The Pareto front of a model's totals, in the user's terms."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mdpspec.api.solution import Solution
from mdpspec.constraints.axes import Axis, objective_axis, term_axis
from mdpspec.constraints.front import Front, pareto_front
from mdpspec.constraints.oracle import Column
from mdpspec.diagnostics import Diagnostic, printable
from mdpspec.report.json_text import plain
from mdpspec.report.numbers import bound, numbers, table
from mdpspec.report.records import save_records
from mdpspec.results.solving import validate
from mdpspec.results.stored_model import StoredModel
from mdpspec.results.stored_result import StoredResult
from mdpspec.support import refusals
from mdpspec.support.accents import ByName, composed_name
from mdpspec.support.caching import cached_property
from mdpspec.support.files import PathLike, protect
from mdpspec.support.optional_imports import require
from mdpspec.support.wording import MOST_LISTED, count, suggest, wrong_call
from mdpspec.tensors.answer import Options

if TYPE_CHECKING:
    import pandas
    from matplotlib.figure import Figure

    from mdpspec.report.plots.hosts import Ax

OBJECTIVE = "objective"
GAP = 1e-3  # with three or four axes
AT_MOST = 200
MOST_AXES = 4

Aim = tuple[str, str]  # "minimize" or "maximize", and a name


@dataclass(frozen=True, eq=False, repr=False)
class Tradeoff:
    """The corners of the front from the start. Drawing among their policies reaches every point between them."""

    model: StoredModel
    aims: tuple[Aim, ...]
    options: Options
    front: Front

    @property
    def gap(self) -> float:
        """No policy beats every mixture of the corners by more than this share of each axis's range."""
        return self.front.gap

    @property
    def points(self) -> list[dict[str, float]]:
        """In the order of the first named term."""
        names = [name for _, name in self.aims]
        return [ByName(zip(names, self._figures(corner), strict=True)) for corner in self._corners]

    @cached_property
    def solutions(self) -> list[Solution]:
        """The deterministic policy of each point."""
        return [self._solution(place) for place in range(len(self._corners))]

    def to_json(self) -> dict[str, Any]:
        return plain(
            {
                "ok": True,
                "name": self.model.name,
                "objective": self.model.objective,
                "axes": {name: sense for sense, name in self.aims},
                "points": self.points,
                "gap": self.gap,
                "complete": self.front.is_complete,
                "solves": self.front.solves,
            }
        )

    def to_frame(self) -> pandas.DataFrame:
        require("frames", "a data frame")
        import pandas

        return pandas.DataFrame(self._columns())

    def save(self, path: PathLike) -> None:
        """Writes the points as `.csv` or `.json`."""
        save_records(path, self._columns, self.to_json, self.model.inputs)

    def save_policies(self, folder: PathLike) -> list[Path]:
        """Writes each point's policy as a CSV file that `Model.evaluate` reads. They are numbered from 1.

        It warns if the folder holds other numbered policies, and deletes nothing.
        """
        paths = self.write_policies(folder)
        for warning in other_policies(Path(folder), paths):
            warnings.warn(warning.render(), stacklevel=2)
        return paths

    def write_policies(self, folder: PathLike) -> list[Path]:
        """Write the files of `save_policies`, and leave any warning to the caller."""
        total = len(self._corners)
        paths = [Path(folder) / f"policy_{number:0{len(str(total))}}.csv" for number in range(1, total + 1)]
        protect(self.model.inputs, *paths)
        try:
            Path(folder).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise wrong_call("cannot-write", f"cannot make the folder `{folder}`: {error.strerror}") from None
        for place, path in enumerate(paths):
            self._solution(place).save(path)
        return paths

    def plot(self, *, ax: Ax = None) -> Figure:
        """Draw the front, on the Matplotlib axes `ax` if they are given."""
        require("plot", "a plot")
        from mdpspec.report.plots.front import draw_front

        words = {"minimize": "less", "maximize": "more"}
        labels = [f"{self._label(name)} ({words[sense]} is better)" for sense, name in self.aims]
        order = np.argsort([name == OBJECTIVE for _, name in self.aims[:2]], kind="stable").tolist()
        order += range(2, len(labels))
        figures = np.array([self._figures(corner) for corner in self._corners])
        remarks = [self._summary(), *self._caveats()]
        return draw_front(self.model, [labels[axis] for axis in order], figures[:, order], remarks, ax)

    def __repr__(self) -> str:
        aims = ", ".join(f"{sense} {name}" for sense, name in self.aims)
        lines = [f"{self.model.name}: {self.model.objective}", f"{aims}: {self._summary()}"]
        lines += self._caveats()
        errors = np.array([corner.errors for corner in self._corners]).T
        columns = [["", *map(str, range(1, len(self._corners) + 1))]]
        for (name, figures), bounds in zip(self._columns().items(), errors, strict=True):
            columns.append([name, *numbers(np.array(figures), bounds)])
        return "\n".join([*map(printable, lines), "", *table(list(zip(*columns, strict=True)), range(len(columns)))])

    @cached_property
    def _corners(self) -> list[Column]:
        order = sorted(range(len(self.aims)), key=lambda axis: self.aims[axis][1] == OBJECTIVE)
        return sorted(self.front.corners, key=lambda corner: [self._figures(corner)[axis] for axis in order])

    def _figures(self, corner: Column) -> list[float]:
        figures = np.where(np.abs(corner.figures) <= corner.errors, 0.0, corner.figures)
        return (figures * [_sign(sense) for sense, _ in self.aims] + 0.0).tolist()

    def _columns(self) -> dict[str, list[float]]:
        points = self.points
        return {name: [point[name] for point in points] for _, name in self.aims}

    def _solution(self, place: int) -> Solution:
        policy = self._corners[place].policy
        return Solution(StoredResult.solving(self.model, self.options, policy, policy_name=f"corner {place + 1}"))

    def _label(self, name: str) -> str:
        return self.model.noun if name == OBJECTIVE else name

    def _caveats(self) -> list[str]:
        has_conditions = self.model.program and self.model.program.objective.conditions
        return ["`subject to` is left out"] if has_conditions else []

    def _summary(self) -> str:
        found = f"{count(len(self._corners), 'corner')} from {count(self.front.solves, 'solve')}"
        if self.front.is_complete and self.gap <= 10 * self.options.tol:
            return f"{found}, exact to the tolerance"
        advice = "" if self.front.is_complete else "; `--at-most` allows more solves"
        return f"{found}, within {bound(self.gap)} of each range{advice}"


def tradeoff(model: StoredModel, aims: Sequence[Aim], options: Options, gap: float | None, at_most: int) -> Tradeoff:
    """With one aim, the other is the objective."""
    validate(options, model.horizon)
    aims = _with_objective(model, [(sense, composed_name(name)) for sense, name in aims])
    if gap is None:
        gap = 0.0 if len(aims) == 2 else GAP
    if not (isinstance(gap, Real) and 0 <= gap < math.inf):
        raise wrong_call("bad-option", f"`gap` must be a number from 0, and is {gap}")
    if not (isinstance(at_most, Integral) and at_most >= len(aims)):
        raise wrong_call("bad-option", f"`at-most` must allow one solve for each axis, and is {at_most}")
    if model.compiled.observed:
        raise refusals.HIDDEN.of("`tradeoff`")
    if model.compiled.game:
        raise refusals.GAME.of("`tradeoff`")
    refusals.expect_the_mean(model.attitude, "`tradeoff`")
    if model.compiled.start is None:
        raise wrong_call("no-start", "a front is taken from the start, and the model has none", "give it a `start`")
    if (timing := model.compiled.tensors.timing) and timing.has_deadline:
        raise refusals.FRONT_IN_REAL_TIME.of()
    with model.locating():
        front = pareto_front(model.compiled, [_axis(model, *aim) for aim in aims], options, gap, at_most)
    return Tradeoff(model, aims, options, front)


def other_policies(folder: Path, written: Sequence[Path]) -> Iterator[Diagnostic]:
    """An earlier run with more points leaves files that look like part of this front. They may still be wanted."""
    numbered = (path.name for path in folder.glob("policy_*.csv") if path.stem.removeprefix("policy_").isdigit())
    if others := sorted(set(numbered).difference(path.name for path in written)):
        listed = ", ".join(others[:MOST_LISTED]) + ", ..." * (len(others) > MOST_LISTED)
        message = f"`{folder}` also holds {count(len(others), 'policy file')} that this run did not write: {listed}"
        hint = "only the files that were just written belong to this front; delete the rest, or use an empty folder"
        yield Diagnostic("other-policies", None, message, hint, level="warning")


def _with_objective(model: StoredModel, aims: Sequence[Aim]) -> tuple[Aim, ...]:
    names = [name for _, name in aims]
    known = [OBJECTIVE, *(model.program.measures if model.program else ())]
    for name in names:
        if name not in known:
            hint = suggest(str(name), known) if known[1:] else "name one in the spec, as in `measure stockouts: ...`"
            raise wrong_call("unknown-term", f"there is no named reward, cost or measure `{name}`", hint)
        if names.count(name) > 1:
            raise wrong_call("bad-option", f"`{name}` is given twice")
    if not set(names) - {OBJECTIVE} or len(names) > MOST_AXES:
        hint = "name one term with `--minimize` or `--maximize` to set it against the objective, or up to four names"
        raise wrong_call("bad-option", f"a front has from two to {MOST_AXES} axes", hint)
    own = ("maximize" if model.criterion.maximize else "minimize", OBJECTIVE)
    return (own, *aims) if len(aims) == 1 else tuple(aims)


def _axis(model: StoredModel, sense: str, name: str) -> Axis:
    if name == OBJECTIVE:
        return objective_axis(model.compiled.tensors, _sign(sense))
    return term_axis(model.compiled, name, _sign(sense))


def _sign(sense: str) -> float:
    return 1.0 if sense == "maximize" else -1.0

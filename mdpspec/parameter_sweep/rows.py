"""The rows of a sweep, and where the decision flips among them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

from mdpspec.api.model import Model
from mdpspec.parameter_sweep.decisions import Change, Decisions, changes
from mdpspec.parameter_sweep.plans import Plan
from mdpspec.parameter_sweep.point import Outcome
from mdpspec.parameter_sweep.spread import Summary, summaries
from mdpspec.results.state_names import Pattern
from mdpspec.tensors.names import show_state


@dataclass(frozen=True)
class Flip:
    """Between two neighbouring values of a parameter, some state keeps none of its best actions."""

    parameter: str
    before: int  # places of points
    after: int
    change: Change


@dataclass(frozen=True)
class Row(Outcome):
    flips: tuple[str, ...] = ()  # the parameters at whose previous value the decision was another
    changes: tuple[str, ...] = ()  # for each of those, a state that changed, and how


@dataclass(eq=False, repr=False)
class SweepRows:
    """Points are numbered as in the plan."""

    model: Model
    plan: Plan
    at: tuple[Pattern, ...]
    policy: str | None
    step: int
    results: dict[int, Outcome] = field(default_factory=dict)  # of the points that have finished
    interrupted: bool = False
    _decisions: dict[int, Decisions] = field(default_factory=dict)
    _known_bytes: dict[bytes, bytes] = field(default_factory=dict)
    _flips: list[Flip] | None = None

    def record(self, place: int, outcome: Outcome, decisions: Decisions | None) -> None:
        self.results[place] = outcome
        self._flips = None
        if decisions:  # most points repeat another's, and each is kept once
            parts = (self._known_bytes.setdefault(part, part) for part in (decisions.choices, decisions.flags))
            self._decisions[place] = Decisions(*parts)

    @property
    def levels(self) -> Mapping[str, list[Any]]:
        return self.plan.levels

    @property
    def places(self) -> list[int]:
        """The point of each row."""
        return sorted(self.results)

    @property
    def rows(self) -> list[Row]:
        arriving = self.arriving_flips()
        return [
            Row(
                **vars(replace(self.results[place], parameters=self.parameters(place))),
                flips=tuple(flip.parameter for flip in arriving[place]),
                changes=tuple(str(flip.change) for flip in arriving[place]),
            )
            for place in self.places
        ]

    @property
    def flips(self) -> list[Flip]:
        if self._flips is None:
            self._flips = [flip for name, line in self.plan.lines for flip in self._flips_along(name, list(line))]
        return self._flips

    def arriving_flips(self) -> dict[int, list[Flip]]:
        """List, for each finished point, the flips that end there."""
        arriving: dict[int, list[Flip]] = {place: [] for place in self.results}
        for flip in self.flips:
            arriving[flip.after].append(flip)
        return arriving

    @property
    def sign(self) -> int:
        """1 where a greater value is better."""
        return -1 if self.model.program.objective.sense == "minimize" else 1

    @property
    def best(self) -> Row | None:
        """The first row with the best value among those that meet `subject to`. That is how a policy is tuned."""
        feasible = [(place, row) for place, row in enumerate(self.rows) if row.is_feasible]
        known = [(-self.sign * row.value, place, row) for place, row in feasible if row.value is not None]
        return min(known)[2] if known else None

    @property
    def summaries(self) -> list[Summary]:
        """With drawn parameters, one for each combination of the varied ones."""
        plan = self.plan
        if not plan.draws:
            return []
        cells = [
            (
                {name: plan.points[first][name].shown for name in plan.levels},
                [self.results.get(place) for place in range(first, first + plan.draws.samples)],
            )
            for first in range(0, len(plan.points), plan.draws.samples)
        ]
        return summaries(cells, self.sign, next(map(len, plan.levels.values()), 1))

    @property
    def remarks(self) -> list[str]:
        """What the values are of."""
        where = "from the start" if self.model.program.start is not None else "in every state"
        if self.at not in ((), ("start",)):
            where = "at " + " or ".join(show_state(at) if isinstance(at, Mapping) else at for at in self.at)
            if any(outcome.is_from_start for outcome in self.results.values()):
                where += "; values from the start, as those states differ"
        is_blind = any(not outcome.has_transitions for outcome in self.results.values())
        if is_blind and self._decisions and self.model.program.start is not None and not (self.at or self.step):
            where += "; flips at the start only, unless you add `--engine stored`"
        return [*[f"policy {self.policy}"] * bool(self.policy), where, *[f"step {self.step}"] * bool(self.step)]

    def parameters(self, place: int) -> dict[str, Any]:
        defaults = self.results[place].parameters or dict.fromkeys(self.plan.names)
        return {**defaults, **{name: level.shown for name, level in self.plan.points[place].items()}}

    def _flips_along(self, name: str, line: list[int]) -> Iterator[Flip]:
        """Points that failed are passed over."""
        solved = [place for place in line if place in self._decisions]
        if len(solved) > 1:
            found = changes([self._decisions[place] for place in solved])
            for (before, after), change in zip(pairwise(solved), found, strict=True):
                if change:
                    yield Flip(name, before, after, change)

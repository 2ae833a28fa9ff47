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
    """A change of decision between two neighbouring points: in some state, no action that was best is still best."""

    parameter: str
    """The parameter in which the two points differ."""
    before: int
    """The number of the point before the change. `Sweep.parameters` gives its values."""
    after: int
    """The number of the point after the change."""
    change: Change
    """The states and actions that changed."""


@dataclass(frozen=True)
class Row(Outcome):
    """One row of a sweep: a point's `Outcome`, and how its decision differs from those of the points before it."""

    flips: tuple[str, ...] = ()
    """The parameters at whose previous value the decision was different."""
    changes: tuple[str, ...] = ()
    """For each of those parameters, a text that names a state whose best action changed, and the change."""


@dataclass(eq=False, repr=False)
class SweepRows:
    """The rows of a sweep, which `Sweep` extends with ways to export them. Points are numbered as in `plan.points`."""

    model: Model
    """The model whose parameters are varied."""
    plan: Plan
    """The points that the sweep was asked to solve."""
    at: tuple[Pattern, ...]
    """The patterns of the states that are reported. It is empty if none were given."""
    policy: str | None
    """The name of the policy that is evaluated, or `None` for the optimal policy."""
    step: int
    """With a horizon, the step that is reported."""
    results: dict[int, Outcome] = field(default_factory=dict)
    """The `Outcome` of each finished point, keyed by the point's number."""
    interrupted: bool = False
    """Whether Ctrl-C stopped the sweep before all points had finished."""
    _decisions: dict[int, Decisions] = field(default_factory=dict)
    _known_bytes: dict[bytes, bytes] = field(default_factory=dict)
    _flips: list[Flip] | None = None

    def record(self, place: int, outcome: Outcome, decisions: Decisions | None) -> None:
        """Store the outcome of the point with the number `place`. `sweep` calls this as each point finishes."""
        self.results[place] = outcome
        self._flips = None
        if decisions:  # Most points repeat another point's decisions, so equal bytes are stored once.
            parts = (self._known_bytes.setdefault(part, part) for part in (decisions.choices, decisions.flags))
            self._decisions[place] = Decisions(*parts)

    @property
    def levels(self) -> Mapping[str, list[Any]]:
        """The list of values of each varied parameter."""
        return self.plan.levels

    @property
    def places(self) -> list[int]:
        """The number of the point that each of the `rows` belongs to."""
        return sorted(self.results)

    @property
    def rows(self) -> list[Row]:
        """A `Row` for each finished point, in the order of the points' numbers."""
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
        """Every change of the best decision between two neighbouring points."""
        if self._flips is None:
            self._flips = [flip for name, line in self.plan.lines for flip in self._flips_along(name, list(line))]
        return self._flips

    def arriving_flips(self) -> dict[int, list[Flip]]:
        """Return, for the number of each finished point, the flips whose `after` is that point."""
        arriving: dict[int, list[Flip]] = {place: [] for place in self.results}
        for flip in self.flips:
            arriving[flip.after].append(flip)
        return arriving

    @property
    def sign(self) -> int:
        """1 if a greater value is better, and -1 if a smaller one is."""
        return -1 if self.model.program.objective.sense == "minimize" else 1

    @property
    def best(self) -> Row | None:
        """The first row with the best value among the rows that meet `subject to`, or `None` if there is none.

        Use it to tune the parameters of a named policy.
        """
        feasible = [(place, row) for place, row in enumerate(self.rows) if row.is_feasible]
        known = [(-self.sign * row.value, place, row) for place, row in feasible if row.value is not None]
        return min(known)[2] if known else None

    @property
    def summaries(self) -> list[Summary]:
        """A `Summary` of the draws for each combination of the varied parameters. It is empty if nothing is drawn."""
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
        """Phrases for a heading, which say what policy, states and step the values belong to."""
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
        """Return the values of the varied and drawn parameters at the finished point with the number `place`."""
        defaults = self.results[place].parameters or dict.fromkeys(self.plan.names)
        return {**defaults, **{name: level.shown for name, level in self.plan.points[place].items()}}

    def _flips_along(self, name: str, line: list[int]) -> Iterator[Flip]:
        """Yield the flips along one line of points, skipping the points that failed."""
        solved = [place for place in line if place in self._decisions]
        if len(solved) > 1:
            found = changes([self._decisions[place] for place in solved])
            for (before, after), change in zip(pairwise(solved), found, strict=True):
                if change:
                    yield Flip(name, before, after, change)

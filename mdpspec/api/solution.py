"""A solver's answer, in the user's terms."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mdpspec.analysis.answer_lints import answer_warnings
from mdpspec.analysis.loss import Loss, loss_of
from mdpspec.analysis.measures import Estimate, Estimates, estimates, figures_of, standings
from mdpspec.analysis.occupancy import Occupancy, occupancy_of
from mdpspec.analysis.q_values import q_table
from mdpspec.analysis.reports import reported
from mdpspec.analysis.rules import Rules
from mdpspec.api.recipe import Recipe
from mdpspec.constraints.answer import Standing
from mdpspec.diagnostics import Diagnostic
from mdpspec.report.solution.findings import Findings, Wishes, findings_of
from mdpspec.results.built_model import BuiltModel
from mdpspec.results.result import Result
from mdpspec.results.states import At, Pattern
from mdpspec.support.accents import composed
from mdpspec.support.caching import cached_property
from mdpspec.support.files import PathLike, write_text
from mdpspec.support.optional_imports import require
from mdpspec.support.wording import count, wrong_call
from mdpspec.tensors.graph import Floats, Indices, Offsets
from mdpspec.tensors.names import show_state

if TYPE_CHECKING:
    import pandas
    from matplotlib.figure import Figure

    from mdpspec.analysis.simulation.plan import Plan
    from mdpspec.analysis.simulation.summary import Simulation
    from mdpspec.api.distribution import Distribution
    from mdpspec.api.explanation import ShownExplanation


class Iterate(NamedTuple):
    """One sweep or one policy of a textbook's algorithm. The arrays are laid out as a solution's."""

    values: Floats
    policy: Offsets | None  # `None` after a sweep of value iteration


@dataclass(frozen=True, eq=False, repr=False)
class Solution(Result):
    """A result, with what a user may ask of it. `values`, `errors`, `policy` and `to_frame` follow its `rows`."""

    recipe: Recipe | None = None  # against which an expression is checked

    @property
    def names(self) -> BuiltModel:
        """The model, to be read only for its names, objective and spec."""
        return self.model

    @cached_property
    def values(self) -> Floats:
        """The value of each row: the states in order, or with a horizon those that are known at this step."""
        return self.answer.values[self.rows]

    @cached_property
    def errors(self) -> Floats:
        """The proved bound on the error of each of `values`."""
        return self.answer.errors[self.rows]

    @cached_property
    def policy(self) -> Offsets:
        """The action of each row, as its place in `Model.tensors().actions`; -1 where there is none."""
        return self._actions(self.chosen)

    @cached_property
    def q(self) -> Floats:
        """The Q-value of each row and action, numbered as in `policy`. Under an average, they are biases.

        An action that is not available has the worst infinity: `-inf`, or `inf` where the objective minimizes.
        """
        return q_table(self)

    @cached_property
    def trace(self) -> list[Iterate]:
        """After `solve(trace=True)`, the values after each sweep, or each policy with its values."""
        return [
            Iterate(each.values[self.rows], None if each.policy is None else self._actions(each.policy))
            for each in self.answer.trace
        ]

    def value(self, state: Pattern | None = None, /, **variables: Any) -> float:
        """Between the points of a grid, it is interpolated linearly."""
        solution, pattern = self._named(state, variables)
        corners = [(solution._only(corner), weight) for corner, weight in self.names.states.corners(pattern)]
        return sum(weight * float(result.answer.values[index]) for (result, index), weight in corners) + 0.0

    def action(self, state: Pattern | None = None, /, **variables: Any) -> str | None:
        """The action that is taken, or `None` where there is none."""
        result, index = self._one(state, variables)
        choice = result.chosen[index]
        return result.model.label(choice) if choice >= 0 else None

    def best(self, state: Pattern | None = None, /, **variables: Any) -> list[str]:
        """The actions that the bounds cannot tell from the optimum, or that a given policy may take."""
        result, index = self._one(state, variables)
        choices = range(*result.model.compiled.tensors.graph.first[index : index + 2])
        return [label for choice in choices if result.answer.best[choice] and (label := result.model.label(choice))]

    def explain(self, state: Pattern | None = None, /, **variables: Any) -> ShownExplanation:
        """Each action's value, loss, reward and likeliest next states."""
        from mdpspec.api.explanation import ShownExplanation

        return ShownExplanation(*self._one(state, variables))

    @cached_property
    def _terms(self) -> Estimates:
        return estimates(self)

    @property
    def estimates(self) -> Mapping[str, Estimate]:
        """Each named reward, cost and measure under the policy, in every state and with its bound."""
        return self._terms.measures

    @property
    def measures(self) -> dict[str, float | None]:
        """Each named term from the start; with no start, where all states agree. `None` where there is no figure."""
        return figures_of(self.estimates)

    @property
    def events(self) -> dict[str, float | None]:
        """How often each event occurs, likewise."""
        return figures_of(self._terms.events)

    @property
    def report_inputs(self) -> Mapping[str, Estimate]:
        """The estimates that a `report` may read: those of the named terms and of the events."""
        return self._terms.by_name

    @property
    def reports(self) -> dict[str, float | None]:
        """The figure of each `report` of the spec, likewise."""
        return figures_of(reported(self.names.program, self.report_inputs))

    @property
    def constraints(self) -> tuple[Standing, ...]:
        """For each condition of `subject to`: its `text`, `slack` and `price`, and whether it is `met`."""
        return standings(self, lambda: self.estimates) if self.names.conditions else ()

    @property
    def lottery(self) -> list[tuple[float, Solution]]:
        """Where only one draw among policies attains the optimum, each with its chance. Otherwise it is empty."""
        return self.tickets

    def distribution(self, expression: str, *, step: int | None = None, long_run: bool = False) -> Distribution:
        """That of an expression of the state: at a step, in the long run, or at every step of a horizon."""
        from mdpspec.api.distribution import Observation

        return Observation(self.model, self.recipe, expression, step, long_run).distribution(self)

    @cached_property
    def loss(self) -> Loss:
        """What the policy loses against the optimum."""
        return loss_of(self)

    @cached_property
    def occupancy(self) -> Occupancy:
        """Where the policy spends its time; at a step after the first, where it is then."""
        return occupancy_of(self, at_step=self.step > 0)

    def rules(self, at: At = None) -> Rules:
        """The policy, with neighbouring states that act alike merged."""
        return self._findings(with_terms=False).rules(at)

    @cached_property
    def warnings(self) -> tuple[Diagnostic, ...]:
        """Those that only the answer shows."""
        return answer_warnings(self)

    def save(self, path: PathLike, at: At = None, every_step: bool = True) -> None:
        """Writes `.json`, or a `.csv` that `Model.evaluate` reads back. With a horizon, that holds every step.

        A name that ends in `.html` gives the page of `--report`.
        """
        if Path(path).suffix.lower() == ".html":
            require("plot", "a report")
            from mdpspec.report.html import page

            return write_text(path, page(findings_of(self, Wishes()), at), self.inputs)
        from mdpspec.report.solution.files import save

        save(self._findings(), path, at, every_step)

    def to_frame(self, at: At = None) -> pandas.DataFrame:
        """One row for each state: its variables, `value`, `action` and `best`, the bias, and each `show`."""
        require("frames", "a data frame")
        from mdpspec.report.frames import frame

        return frame(*self._findings(with_terms=False).first_rows(at, None)[:2])

    def plot(
        self,
        at: At = None,
        *,
        of: str | None = None,
        axes: str | Sequence[str] | None = None,
        path: bool = False,
        sweeps: Sequence[int] | None = None,
    ) -> Figure:
        """`of` names a `show` to draw in place of the value. `path` adds the likeliest path from the start.

        `axes` names the variables across and up, as in "x,y". Of a trace, `sweeps` picks those to draw.
        """
        require("plot", "a plot")
        from mdpspec.report.plots import plot

        return plot(self, at, None if of is None else Findings(self).drawable(composed(of)), axes, path, sweeps=sweeps)

    def simulated(self, plan: Plan) -> Simulation:
        """What `Model.simulate` gives."""
        from mdpspec.analysis.simulation.run import simulate

        return simulate(self, plan)

    def findings(self, wishes: Wishes) -> Findings:
        """What the commands report."""
        return findings_of(self, wishes)

    def __str__(self) -> str:
        from mdpspec.report.solution.terminal import describe

        return describe(self._findings())

    def __repr__(self) -> str:
        policy = f"policy {self.policy_name}" if self.policy_name else "optimum"
        return f"<Solution {self.model.name}: {policy}, {count(len(self.rows), 'state')}>"

    def _repr_html_(self) -> str:
        from mdpspec.report.solution.notebook_html import solution_html

        return solution_html(self._findings())

    def _findings(self, with_terms: bool = True) -> Findings:
        return Findings(self, self._terms, self.warnings) if with_terms else Findings(self)

    def _actions(self, choices: Indices) -> Offsets:
        return np.append(self.model.compiled.actions.of_choice, -1)[choices[self.rows]]

    def _one(self, state: Pattern | None, variables: dict[str, Any]) -> tuple[Result, int]:
        solution, pattern = self._named(state, variables)
        return solution._only(pattern)

    def _named(self, state: Pattern | None, variables: dict[str, Any]) -> tuple[Solution, Pattern]:
        """The solution of the step that is meant, and the state, which is by default the start."""
        if not isinstance(state, str | Mapping | None):
            raise wrong_call("bad-state", f"{state!r} does not name a state", "name its variables, as in `value(x=1)`")
        if isinstance(state, str) and variables.keys() - {"step"}:
            raise wrong_call("bad-state", "name a state by a text or by keywords, not both")
        named = {**(state if isinstance(state, Mapping) else {}), **variables}
        has_step = self.names.horizon is not None and "step" in named and "step" not in self.names.states.names
        solution = self.at_step(named.pop("step")) if has_step else self
        return solution, state if isinstance(state, str) else named or "start"

    def _only(self, pattern: Pattern) -> tuple[Result, int]:
        """A result that holds the one state that matches, and its index there."""
        result, found, total = self._matches(pattern)
        if total > 1:
            hint = f"name one, such as `{show_state(result.model.states.state(found[0]))}`"
            raise wrong_call("several-states", f"{total:,} states match", hint)
        return result, int(found[0])

    def _matches(self, pattern: Pattern) -> tuple[Result, Offsets, int]:
        found = self._matching(pattern)
        return self, found, len(found)

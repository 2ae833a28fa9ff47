"""A solver's answer, in the user's terms."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mdpspec.analysis.answer_lints import answer_warnings
from mdpspec.analysis.best_case import best_case
from mdpspec.analysis.loss import Loss, loss_of
from mdpspec.analysis.measures import Estimate, Estimates, errors_of, estimates, figures_of, statuses
from mdpspec.analysis.occupancy import Occupancy, occupancy_of
from mdpspec.analysis.q_values import action_numbers, q_table
from mdpspec.analysis.reports import reported
from mdpspec.analysis.rules import Rules, rules
from mdpspec.api.model_source import ModelSource
from mdpspec.constraints.answer import ConstraintStatus
from mdpspec.diagnostics import Diagnostic
from mdpspec.policy.convert import GivenByUser
from mdpspec.report.method_names import method_name
from mdpspec.report.solution.findings import Findings
from mdpspec.report.solution.options import ReportOptions, findings_of
from mdpspec.results.built_model import as_array
from mdpspec.results.games import player_of
from mdpspec.results.result import Result
from mdpspec.results.solving import validate_time
from mdpspec.results.state_names import At, Pattern
from mdpspec.results.stored_result import StoredResult, as_stored
from mdpspec.results.switches_ahead import switches_ahead
from mdpspec.support import refusals
from mdpspec.support.accents import composed
from mdpspec.support.caching import cached_property
from mdpspec.support.files import PathLike, write_text
from mdpspec.support.optional_imports import require
from mdpspec.support.wording import count, wrong_call
from mdpspec.tensors.answer import Answer, Choices
from mdpspec.tensors.graph import Floats, Offsets
from mdpspec.tensors.names import show_state
from mdpspec.tensors.packing import Keys
from mdpspec.tensors.tables import ActionTable

if TYPE_CHECKING:
    import pandas
    from matplotlib.figure import Figure

    from mdpspec.analysis.off_grid.exact_result import ExactResult
    from mdpspec.api.distribution import Distribution
    from mdpspec.api.explanation import ShownExplanation
    from mdpspec.api.learned_tables import Table
    from mdpspec.report.animation import Animation
    from mdpspec.report.plots.derived_axes import Observe
    from mdpspec.report.plots.hosts import Ax


class Iterate(NamedTuple):
    """One sweep or one policy of a textbook algorithm. The arrays have the same rows as the solution's."""

    values: Floats
    policy: Offsets | None  # `None` after a sweep of value iteration


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """The values and actions of the optimal policy, or of a given one. With a horizon, they are those of one step.

    The arrays and the frame have a row for each state, in order. With a horizon, only the states whose value is
    known at the step have one.
    """

    result: Result
    model_source: ModelSource | None = None  # Expressions that the user gives are checked against this.

    @property
    def step(self) -> int:
        """With a horizon, the step that the values and actions are for."""
        return self.result.step

    @property
    def method(self) -> str:
        """The algorithm that found the values."""
        return method_name(self.result)

    @property
    def iterations(self) -> int:
        """The number of sweeps that the algorithm made, or of policies that it evaluated."""
        return self.result.iterations

    @property
    def error_bound(self) -> float | None:
        """The largest absolute error of any finite value, or `None` if that is unknown."""
        return self.result.error_bound

    @property
    def start(self) -> float | None:
        """The value of the start distribution, at step 0."""
        return self.result.start

    @property
    def start_error_bound(self) -> float | None:
        """The proved bound on the error of `start`."""
        return self.result.bounded_start.error if self.result.bounded_start else None

    @property
    def mean(self) -> float | None:
        """The expected total from the start. It differs from `start` only under `cvar`."""
        return self.result.mean.value if self.result.mean else None

    @property
    def value_at_risk(self) -> float | None:
        """Under `cvar`, the value at risk: the best total among the worst share of episodes. Otherwise it is `None`."""
        return self.result.risk.value_at_risk if self.result.risk else None

    @property
    def answer(self) -> Answer:
        """The stored engine's own record of the answer."""
        return as_stored(self.result).answer

    @cached_property
    def values(self) -> Floats:
        """The value of each row."""
        return self.result.values(self.result.known)

    @cached_property
    def errors(self) -> Floats:
        """The proved bound on the error of each of `values`."""
        return self.result.errors(self.result.known)

    @cached_property
    def policy(self) -> Offsets:
        """The action of each row, as an index into `Model.tensors().actions`. It is -1 where no action is taken."""
        return action_numbers(self.result, self.result.actions(self.result.known))

    @cached_property
    def q(self) -> Floats:
        """The Q-value of each row and action, numbered as in `policy`. Under an average, they are biases.

        An action that is not available has the worst infinity: `-inf`, or `inf` where the objective minimizes.
        """
        return q_table(self.result)

    @cached_property
    def trace(self) -> list[Iterate]:
        """After `solve(trace=True)`, the values after each sweep, or each policy with its values."""
        known, of_choice = as_array(self.result.known), np.append(self.result.model.actions.of_choice, -1)
        return [
            Iterate(each.values[known], None if each.policy is None else of_choice[each.policy[known]])
            for each in self.result.trace
        ]

    def at_step(self, step: int) -> Solution:
        """With a horizon, return the solution of another step."""
        return self if step == self.step else replace(self, result=self.result.at_step(step))

    def at_time(self, time: float) -> Solution:
        """With a horizon in real time, or in a spec that reads the clock, return the solution of another time."""
        validate_time(as_stored(self.result).model, time)
        return replace(self, result=self.result.at_time(time))

    def switches(self, state: Pattern | None = None, /, **variables: Any) -> list[tuple[float, str]]:
        """List each later time from which a decision in this state takes another action, with that action."""
        result, pattern = self._named(state, variables)
        return [(each.time, each.action) for each in switches_ahead(result, _only(result, pattern)).get(0, [])]

    def every_step(self) -> Iterator[Solution]:
        """Yield the solution of each step at which an action is taken, in order. Without a horizon, yield this one."""
        return (replace(self, result=result) for result in self.result.every_step())

    def value(self, state: Pattern | None = None, /, **variables: Any) -> float:
        """Return a state's value. Between the points of a grid, it is interpolated linearly."""
        result, pattern = self._named(state, variables)
        if (keys := self._off_grid(result, pattern)) is None:
            return float(result.values(_only(result, pattern))[0]) + 0.0
        with result.model.locating():
            return float(self._exact.values(keys, result.step).values[0]) + 0.0

    def action(self, state: Pattern | None = None, /, **variables: Any) -> str | None:
        """Return the action that is taken, or `None` where there is none. A policy that draws gives its likeliest.

        A variable that is declared with `on` may have any value between the ends of its grid.
        """
        actions, choices = self._choices(state, variables)
        (action,) = choices.taken
        return actions.label(action) or None if action >= 0 else None

    def chances(self, state: Pattern | None = None, /, **variables: Any) -> dict[str, float]:
        """Return the probability with which the policy takes each available action."""
        actions, choices = self._choices(state, variables)
        return dict(zip(map(actions.label, choices.action.tolist()), choices.weights.tolist(), strict=True))

    def player(self, state: Pattern | None = None, /, **variables: Any) -> str | None:
        """Return who picks the action: "us" or "opponent", or `None` where no action is taken."""
        result, pattern = self._named(state, variables)
        return player_of(result, _only(result, pattern))

    def best(self, state: Pattern | None = None, /, **variables: Any) -> list[str]:
        """List the actions that are optimal within the error bounds, or that a given policy may take."""
        actions, choices = self._choices(state, variables)
        return list(filter(None, map(actions.label, choices.action[choices.best].tolist())))

    def explain(self, state: Pattern | None = None, /, **variables: Any) -> ShownExplanation:
        """Compare the actions of one state by their value, loss, reward and likeliest next states."""
        from mdpspec.analysis.explain import explain, explain_off_grid
        from mdpspec.api.explanation import ShownExplanation

        result, pattern = self._named(state, variables)
        if (keys := self._off_grid(result, pattern)) is None:
            return ShownExplanation(result, explain(result, int(_only(result, pattern)[0])))
        with result.model.locating():
            return ShownExplanation(result, explain_off_grid(self._exact, keys, result.step))

    @cached_property
    def grid_error(self) -> float:
        """How much the start's value changes when every second point of each grid is dropped. It is not a bound."""
        from mdpspec.analysis.off_grid.grid_error import grid_error

        return grid_error(self.result)

    @property
    def best_case(self) -> float | None:
        """With intervals and a start, what the policy earns from there if nature helps. Otherwise it is `None`."""
        return self._best_case.figure if self._best_case else None

    @cached_property
    def _best_case(self) -> Estimate | None:
        return best_case(self.result)

    @cached_property
    def _terms(self) -> Estimates:
        return estimates(self.result)

    @property
    def measures(self) -> dict[str, float | None]:
        """The expected total or average of each named term, from the start.

        Without a start, a term has a figure only if it is the same in every state. Otherwise its entry is `None`.
        """
        return figures_of(self._terms.measures)

    @property
    def measure_error_bounds(self) -> dict[str, float]:
        """The proved bound on the error of each figure of `measures`."""
        return errors_of(self._terms.measures)

    @property
    def events(self) -> dict[str, float | None]:
        """How often each event occurs, summed or averaged as for `measures`."""
        return figures_of(self._terms.events)

    @property
    def reports(self) -> dict[str, float | None]:
        """The figure of each `report` of the spec."""
        return figures_of(reported(self.result.model.program, self._terms.by_name))

    @property
    def constraints(self) -> tuple[ConstraintStatus, ...]:
        """For each condition of `subject to`: its `text`, `slack` and `price`, and whether it is `met`."""
        return statuses(self.result, lambda: self._terms.measures)

    @property
    def lottery(self) -> list[tuple[float, Solution]]:
        """The policies of a lottery, each with its probability. It is empty unless the optimum needs such a draw."""
        return [(chance, replace(self, result=ticket)) for chance, ticket in self.result.tickets]

    def distribution(self, expression: str, *, step: int | None = None, long_run: bool = False) -> Distribution:
        """Return the distribution of an expression of the state: at a step, at every step, or in the long run."""
        from mdpspec.api.distribution import Observation

        result = as_stored(self.result)
        return Observation(result.model, self.model_source, expression, step, long_run).distribution(result)

    def distribution_of_total(self) -> Distribution:
        """Return the exact distribution of an episode's total. It needs a start, and a horizon in steps or `until`."""
        from mdpspec.api.distribution import of_total

        return of_total(as_stored(self.result))

    @cached_property
    def loss(self) -> Loss:
        """What the policy loses against the optimum."""
        return loss_of(as_stored(self.result))

    @cached_property
    def occupancy(self) -> Occupancy:
        """The time that the policy spends in each state.

        At a step after the first, it is the distribution at that step.
        """
        return occupancy_of(as_stored(self.result), at_step=self.step > 0)

    def rules(self, at: At = None) -> Rules:
        """Describe the policy as rules, each of which covers neighbouring states with the same action."""
        return rules(self.result, at)

    @cached_property
    def warnings(self) -> tuple[Diagnostic, ...]:
        """The warnings that could be found only by solving the model."""
        return answer_warnings(self.result)

    def save(self, path: PathLike, at: At = None, every_step: bool = True) -> None:
        """Write `.json`, or a `.csv` that `Model.evaluate` reads back. With a horizon, the CSV holds every step.

        A name that ends in `.html` gives the page of `--report`.
        """
        if Path(path).suffix.lower() == ".html":
            require("plot", "a report")
            from mdpspec.report.html import page

            return write_text(path, page(findings_of(as_stored(self.result), ReportOptions()), at), self.result.inputs)
        from mdpspec.report.solution.files import save

        save(self._findings, path, at, every_step)

    def to_frame(self, at: At = None) -> pandas.DataFrame:
        """Return a row for each state, with the columns of a policy file."""
        require("frames", "a data frame")
        from mdpspec.report.frames import frame

        return frame(Findings(self.result).first_page(at, None)[0])

    def plot(
        self,
        at: At = None,
        *,
        of: str | None = None,
        axes: str | Sequence[str] | None = None,
        path: bool = False,
        sweeps: Sequence[int] | None = None,
        values: Table | None = None,
        q: Table | None = None,
        ax: Ax = None,
    ) -> Figure:
        """Draw the values and the policy, and return the Matplotlib figure.

        `at` fixes some variables, and `axes` names the variables, `let`s or `show`s across and up, as in "x,y".
        `of` names a `show` to draw in place of the value. `path` adds the likeliest path from the start.
        After `solve(trace=True)`, `sweeps` picks the sweeps to draw.

        `values` or `q` is a table of your own, which is drawn beside this solution's values.
        `ax` is a Matplotlib Axes, or a list of them, on which to draw the first panels of the picture.
        """
        require("plot", "a plot")
        from mdpspec.report.plots import plot
        from mdpspec.report.plots.hosts import hosts_of

        result, hosts, sweeps = as_stored(self.result), hosts_of(ax), _sweep_numbers(sweeps)
        if values is not None or q is not None:
            from mdpspec.api.learned_tables import learned_moment
            from mdpspec.report.plots.beside import plot_beside

            if of or path or sweeps:
                raise wrong_call("bad-call", "a table of your own cannot be drawn with `of`, `path` or `sweeps`")
            return plot_beside(result, learned_moment(result, values, q), at, axes, self._observe, hosts)
        drawn = None if of is None else Findings(result).drawable(composed(of))
        return plot(result, at, drawn, axes, path, sweeps=sweeps, observe=self._observe, hosts=hosts)

    def animate(
        self, at: At = None, *, axes: str | Sequence[str] | None = None, sweeps: Sequence[int] | None = None
    ) -> Animation:
        """Animate the sweeps from sweep 0, or the policies of policy iteration. A notebook shows a slider.

        If this solution has no trace, the model is solved again with `trace=True`. `at` and `axes` are as for `plot`,
        and `sweeps` picks the frames.
        """
        require("plot", "an animation")
        from mdpspec.report.plots.frames import animate

        return animate(_with_trace(as_stored(self.result)), at, axes, _sweep_numbers(sweeps), self._observe)

    def graph(self, at: At = None, *, ax: Ax = None) -> Figure:
        """Draw a small model as a graph of states, actions and outcomes, with the values and the policy.

        `at` picks the states whose actions are drawn. `ax` is a Matplotlib Axes to draw on.
        """
        require("plot", "a graph")
        from mdpspec.report.graph.drawing import draw_graph

        return draw_graph(as_stored(self.result), at, ax)

    @property
    def _observe(self) -> Observe | None:
        return self.model_source.observing_name if self.model_source else None

    def __str__(self) -> str:
        from mdpspec.report.solution.terminal import describe

        return describe(self._findings)

    def __repr__(self) -> str:
        result = self.result
        policy = f"policy {result.policy_name}" if result.policy_name else "optimum"
        return f"<Solution {result.model.name}: {policy}, {count(len(result.known), 'state')}>"

    def _repr_html_(self) -> str:
        from mdpspec.report.solution.notebook_html import solution_html

        return solution_html(self._findings)

    def __reduce__(self) -> tuple[Any, ...]:
        return Solution, (self.result, self.model_source)

    @cached_property
    def _findings(self) -> Findings:
        return Findings(self.result, self._terms, self.warnings, best_case=self._best_case)

    @cached_property
    def _exact(self) -> ExactResult:
        from mdpspec.analysis.off_grid.exact_result import ExactResult

        return ExactResult(self.result)

    def _off_grid(self, result: Result, pattern: Pattern) -> Keys | None:
        """Return the key of the named state if it lies between grid points.

        Return None if it is a state of the model.
        """
        if not result.model.has_grid:
            return None
        from mdpspec.analysis.off_grid.states import off_grid_states

        if (columns := off_grid_states(result.model, pattern, result.step)) is None:
            return None
        if len(columns[0]) > 1:
            raise wrong_call("several-states", f"{len(columns[0]):,} states match", "give every variable a value")
        return self._exact.keys(columns, result.step)

    def _choices(self, state: Pattern | None, variables: dict[str, Any]) -> tuple[ActionTable, Choices]:
        result, pattern = self._named(state, variables)
        if (keys := self._off_grid(result, pattern)) is None:
            return result.model.actions, result.choices(_only(result, pattern))
        with result.model.locating():
            if self._exact.is_terminal(keys, result.step)[0]:
                return result.model.actions, Choices.only(np.array([-1]))
            return self._exact.choices(keys, result.step)

    def _named(self, state: Pattern | None, variables: dict[str, Any]) -> tuple[Result, Pattern]:
        """Return the result of the step that is meant, and the state, which is by default the start."""
        if not isinstance(state, str | Mapping | None):
            raise wrong_call("bad-state", f"{state!r} does not name a state", "name its variables, as in `value(x=1)`")
        if isinstance(state, str) and variables.keys() - {"step"}:
            raise wrong_call("bad-state", "name a state by a text or by keywords, not both")
        named = {**(state if isinstance(state, Mapping) else {}), **variables}
        model = self.result.model
        has_step = model.horizon is not None and "step" in named and "step" not in model.states.names
        result = self.result.at_step(named.pop("step")) if has_step else self.result
        return result, state if isinstance(state, str) else named or "start"


PolicyLike = GivenByUser | Solution


def _with_trace(result: StoredResult) -> StoredResult:
    """Solve the same problem by the textbook's algorithm, keeping its sweeps, unless that has been done."""
    if result.options.trace:
        return result
    if result.constrained or result.tickets:
        raise refusals.SWEEPS_UNDER_CONSTRAINTS.of()
    if result.policy_name is None:
        refusals.expect_the_mean(result.model.attitude, "an animation")
    options = replace(result.options, trace=True)
    return StoredResult.solving(
        result.model, options, result.given, policy_name=result.policy_name, policy_files=result.policy_files
    )


def _sweep_numbers(sweeps: Sequence[int] | None) -> list[int] | None:
    try:
        return None if sweeps is None else [operator.index(each) for each in sweeps]
    except TypeError:
        raise wrong_call("bad-call", "`sweeps` must be a list of whole numbers, such as `[0, 1, 5]`") from None


def _only(result: Result, pattern: Pattern) -> Offsets:
    """Return the id of the one state that matches."""
    found = result.select([pattern])
    if len(found) > 1:
        hint = f"name one, such as `{show_state(result.model.named(found[:1]).state(0))}`"
        raise wrong_call("several-states", f"{len(found):,} states match", hint)
    return as_array(found)

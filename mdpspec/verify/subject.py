"""One model under test, with what its checks share."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from mdpspec.analysis.queries import Stage, stages_of
from mdpspec.api.model import Model
from mdpspec.ir.interpreter.interpreter import Choice, Interpreter, State
from mdpspec.report.numbers import bound
from mdpspec.results.stored_result import StoredResult, as_stored
from mdpspec.support.caching import cached_property
from mdpspec.tensors.answer import Options
from mdpspec.tensors.graph import Flags, Floats, Offsets
from mdpspec.tensors.policy import Policy
from mdpspec.verify.plan import Effort, Plan
from mdpspec.verify.reference_backup import Reference


class Subject:
    def __init__(self, model: Model, plan: Plan, effort: Effort) -> None:
        self.model, self.plan, self.effort = model, plan, effort
        self.program = model.program
        self.interpreter = Interpreter(model.program, model.limits)
        self.compiled = model.compiled
        self.tensors = self.compiled.tensors
        self.criterion = self.tensors.criterion
        self.sign = -1.0 if model.noun == "cost" else 1.0  # from the interpreter's rewards to the tensors'
        self.ended = self.criterion.missed if self.criterion.kind == "until" else 0.0  # the value after `end`
        timing = self.tensors.timing
        self.duration = timing.duration if timing else np.ones(self.tensors.choices)  # expected, of each choice
        self.has_real_horizon = timing is not None and timing.has_deadline
        self._named: dict[str, StoredResult] = {}

    def rng(self) -> np.random.Generator:
        """Each check starts anew, so that it fails in the same way when it is run alone."""
        return np.random.default_rng(self.plan.seed)

    @cached_property
    def reference(self) -> Reference:
        return Reference(self.tensors, self.compiled.game.opponent if self.compiled.game else False)

    @cached_property
    def decides(self) -> Flags:
        """Flags the states in which one of the spec's own actions is taken."""
        flags, built = self.reference.acting.copy(), self.model.built
        flags[flags] = built.actions.of_choice[self.reference.first] < len(built.offered_actions())
        return flags

    def follow_nature(self) -> None:
        """From now on, let the tensors hold the distributions that nature was found to pick."""
        if self.program.has_intervals:
            self.compiled = self.optimum.model.compiled
            self.tensors = self.compiled.tensors
            vars(self).pop("reference", None)

    @cached_property
    def optimum(self) -> StoredResult:
        return as_stored(self.model.solve(tol=self.plan.tol, engine="stored").result)

    @cached_property
    def stopped(self) -> Floats:
        """The values of the states that have no choices."""
        tensors = self.tensors
        if self.criterion.kind == "until" and tensors.goal is not None:
            return np.where(tensors.goal, tensors.terminal_value, self.ended)
        return np.where(False if tensors.unexplored is None else tensors.unexplored, np.nan, tensors.terminal_value)

    def weights_at(self, step: int | None) -> Floats | None:
        """Return the reported policy's chances, unless it simply takes the action with the best mean."""
        optimum = self.optimum
        return optimum.followed.at(step or 0) if optimum.given or self.criterion.logit else None

    def backup(self, values: Floats, errors: Floats, weights: Floats | None = None) -> tuple[Floats, Floats]:
        """Bounds on the plain backup of any values within these errors: the best, or that of a policy."""
        reference = self.reference
        ends = reference.action_values(values, errors, self.ended)
        rising, falling = (0.0, 0.0) if self.tensors.endless is None else np.where(self.tensors.endless, np.inf, 0.0)
        low, high = (reference.taken(end + rising - falling, weights) for end in ends)
        if scale := self.criterion.logit:  # The soft maximum judges the optimum, whatever chances were reported.
            low, high = reference.soft_best(ends[0], scale, -1.0), reference.soft_best(ends[1], scale, 1.0)
        return np.where(reference.acting, low, self.stopped), np.where(reference.acting, high, self.stopped)

    def under(self, policy: str | None) -> StoredResult:
        """The solution of a named policy, or the optimum."""
        if policy is None:
            return self.optimum
        if policy not in self._named:
            self._named[policy] = as_stored(self.model.evaluate(policy, tol=self.plan.tol, engine="stored").result)
        return self._named[policy]

    def evaluate(self, policy: Policy) -> StoredResult:
        return StoredResult.solving(self.model.built, Options(self.plan.tol, limits=self.model.limits), policy)

    def stages(self, solution: StoredResult) -> Iterator[Stage]:
        """Yield the solution's stages, from the last step to the first."""
        return stages_of(solution)

    def state(self, index: int) -> tuple[State, int]:
        """A compiled state as the interpreter takes it, and its step: 0 unless the model is time-expanded."""
        scalars = self.compiled.states.scalars(index)
        return (scalars[1:], scalars[0]) if self.compiled.time_expanded else (scalars, 0)

    def nodes(self, states: list[State | None], step: int) -> Offsets:
        """The compiled index of each state, the sink's for None, or -1."""
        found = np.full(len(states), self.tensors.states)
        if places := [place for place, state in enumerate(states) if state is not None]:
            columns = zip(*(states[place] or () for place in places), strict=True)
            found[places] = self.model.states.find([np.array(column) for column in columns], step)
        return found

    def action(self, choice: int) -> Choice:
        return self.compiled.actions.locate(int(self.compiled.actions.of_choice[choice]))

    def label(self, choice: int) -> str:
        return self.interpreter.label(self.action(choice)) or "the step"

    def owner(self, choice: int) -> int:
        """The node that has this choice."""
        return int(np.searchsorted(self.tensors.graph.first, choice, "right")) - 1

    def choices(self, index: int) -> range:
        return range(*self.tensors.graph.first[index : index + 2])


def first(flags: Flags) -> int | None:
    return int(np.argmax(flags)) if flags.any() else None


def taking(choices: np.ndarray, count: int) -> Floats:
    """The weights of the policy that takes these choices."""
    return np.bincount(choices, minlength=count).astype(float)


def shown(value: float, error: float = 0.0) -> str:
    return f"{value + 0.0:.12g}" + (f" ± {bound(float(error))}" if error else "")

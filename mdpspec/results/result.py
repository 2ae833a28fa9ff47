"""A solver's answer, together with the model that names its states and actions."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from mdpspec.constraints.answer import Constrained
from mdpspec.diagnostics import UsageError
from mdpspec.results.built_model import BuiltModel
from mdpspec.results.solving import answer_of, constrained_optimum, model_for, solver_options, validate
from mdpspec.results.states import At, Pattern, patterns
from mdpspec.solve import quickest_policy, schedule, stages
from mdpspec.support.caching import cached_property
from mdpspec.support.wording import wrong_call
from mdpspec.tensors.answer import Answer, Options, Weights
from mdpspec.tensors.graph import Floats, Indices, Offsets
from mdpspec.tensors.names import show_state


class Figure(NamedTuple):
    value: float
    error: float


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """The values and actions of the optimal policy, or of a given one. With a horizon, those of one step.

    `answer` covers every compiled state. `rows` are the ones whose value is known at this step.
    """

    model: BuiltModel
    options: Options
    answer: Answer
    given: Weights | None = None
    policy_name: str | None = None
    policy_files: tuple[Path, ...] = ()
    constrained: Constrained | None = None  # for the optimum under `subject to`, whose policy is `given`
    seconds: float = 0.0
    answers_by_step: dict[int, Answer] = field(default_factory=dict)  # those found so far, which the steps share

    @classmethod
    def solving(cls, model: BuiltModel, options: Options, given: Weights | None = None, **facts: Any) -> Self:
        options, began = replace(options, limits=model.limits), time.perf_counter()
        model = model_for(model, given)
        answer = answer_of(model, options, given)
        return cls(model, options, answer, given, seconds=time.perf_counter() - began, **facts)

    @classmethod
    def optimal(cls, model: BuiltModel, options: Options, deterministic: bool = False, **facts: Any) -> Self:
        """The optimum that meets the objective's conditions, which `solving` does not look at."""
        if not model.conditions or model.real_horizon is not None:  # then there is nothing to choose
            return cls.solving(model, options, **facts)
        options, began = replace(options, limits=model.limits), time.perf_counter()
        found = constrained_optimum(model, options, deterministic)
        result = cls.solving(model, options, found.weights, constrained=found, **facts)
        return replace(result, seconds=time.perf_counter() - began)

    @property
    def step(self) -> int:
        """With a horizon, the step that the values and actions are for."""
        return self.options.step

    @property
    def method(self) -> str:
        """The algorithm that found the values."""
        return "column-generation" if self.constrained else self.answer.method

    @property
    def iterations(self) -> int:
        """Its sweeps, or the policies that it evaluated."""
        return self.constrained.solves if self.constrained else self.answer.iterations

    @property
    def inputs(self) -> tuple[Path, ...]:
        """Every file that was read for it, and so must not be written over."""
        return (*self.model.inputs, *self.policy_files)

    @property
    def solver_options(self) -> Options:
        return solver_options(self.model, self.options)

    @property
    def plain_options(self) -> Options:
        """The same tolerance and step, for solving something else by the default method."""
        return Options(self.options.tol, step=self.step, limits=self.model.limits)

    @property
    def is_textbook(self) -> bool:
        """Whether the iteration was cut off by the user's own rule, and not by the bound."""
        return self.options.stops_early

    @property
    def shown_errors(self) -> Floats:
        """What limits the printed digits of each compiled state. A textbook's iterates are shown as they are."""
        return np.zeros_like(self.answer.errors) if self.is_textbook else self.answer.errors

    @cached_property
    def rows(self) -> Offsets:
        return self._known(self.model.states.of_step(self.step))

    @cached_property
    def error_bound(self) -> float | None:
        """The largest absolute error of any finite value, or `None` if that is unknown."""
        bound = float(self.answer.errors.max(initial=0.0, where=np.isfinite(self.answer.values)))
        bound = max(bound, self.constrained.error) if self.constrained else bound
        return bound if math.isfinite(bound) else None

    @property
    def sizes(self) -> tuple[int, int | None]:
        """The numbers of states and, if that is known, of choices."""
        return self.model.states.count, self.model.compiled.tensors.choices

    @property
    def start(self) -> float | None:
        """The value of the start distribution, at step 0."""
        return self.bounded_start.value if self.bounded_start else None

    @cached_property
    def bounded_start(self) -> Figure | None:
        if self.constrained:
            return Figure(self.constrained.value, self.constrained.error)
        if self.model.compiled.start is None:
            return None
        first = self.at_step(0)
        return Figure(*map(self.model.states.mean_at_start, (first.answer.values, first.shown_errors)))

    @property
    def start_action(self) -> str | None:
        """Where the start is one state, and one action is sure to be taken in it."""
        start, first = self.model.compiled.start, self.at_step(0)
        if start is None or len(start[0]) > 1 or first.is_random or self.tickets:
            return None
        choice = first.chosen[start[0][0]]
        return self.model.label(choice) if choice >= 0 else None

    @cached_property
    def gain(self) -> Figure | None:
        """The value of an average, where the bounds cannot tell it apart in any two states."""
        values, errors = self.answer.values, self.answer.errors
        if self.answer.bias is None or not np.max(values - errors) <= np.min(values + errors) < np.inf:
            return None
        return Figure(float(values[0]), float(self.shown_errors[0]))

    @property
    def has_one_gain(self) -> bool:
        return self.gain is not None

    @cached_property
    def chosen(self) -> Indices:
        """The reported choice of each compiled state, or -1. Among ties it is the first, unless that dawdles."""
        model = self.model
        if self.given is not None or self.options.is_textbook or model.horizon is not None:
            return self.answer.policy
        with model.locating():
            return quickest_policy(model.compiled.tensors, self.answer, model.compiled.start, model.limits)

    @cached_property
    def weights(self) -> Weights:
        """The probability with which the policy takes each choice; with a horizon, as a function of the step."""
        tensors = self.model.compiled.tensors
        if self.given is not None:
            return self.given
        if tensors.criterion.horizon is None:
            return certain(self.chosen, tensors.choices)
        options = replace(self.options, step=0)
        policies = cache(lambda: schedule(tensors, options))
        return lambda step: certain(policies()(step), tensors.choices)

    @property
    def step_weights(self) -> Floats:
        """The same at this step."""
        if self.given is None or self.step == self.model.horizon:
            return certain(self.chosen, self.model.compiled.tensors.choices)
        return self.given(self.step) if callable(self.given) else self.given

    @property
    def is_random(self) -> bool:
        """Whether the policy draws its action in some state."""
        return self.given is not None and bool((self.step_weights % 1).any())

    @cached_property
    def tickets(self) -> list[tuple[float, Self]]:
        """The policies among which one is drawn before the first step, with their chances. Mostly there are none."""
        lottery = self.constrained.lottery if self.constrained else ()
        answers = [answer_of(self.model, self.options, ticket.weights) for ticket in lottery]
        return [
            (ticket.chance, replace(self, answer=answer, given=ticket.weights, constrained=None, answers_by_step={}))
            for ticket, answer in zip(lottery, answers, strict=True)
        ]

    @property
    def mixture(self) -> list[tuple[float, Self]]:
        """The same, or else this result with a chance of 1."""
        return self.tickets or [(1.0, self)]

    def select(self, at: At = None) -> Offsets:
        """The rows that match any of the patterns."""
        found = [self._matching(pattern) for pattern in patterns(at)]
        return self.rows if not found else found[0] if len(found) == 1 else np.unique(np.concatenate(found))

    def at_step(self, step: int) -> Self:
        """With a horizon, the result of another step."""
        if step == self.step:
            return self
        options = replace(self.options, step=step)
        validate(options, self.model.horizon)
        if self.model.compiled.timed:
            return replace(self, options=options)
        self.answers_by_step[self.step] = self.answer
        if step not in self.answers_by_step:
            self.answers_by_step[step] = answer_of(self.model, options, self.given)
        return replace(self, options=options, answer=self.answers_by_step[step])

    def every_step(self) -> Iterator[Self]:
        """The result of each step at which an action is taken, in order; itself where there is no horizon."""
        if not self.model.horizon:
            return iter([self])
        if self.model.compiled.timed:
            return map(self.at_step, range(self.model.horizon))
        with self.model.locating():
            answers = list(stages(self.model.compiled.tensors, replace(self.options, step=0), self.given))
        by_step = dict(enumerate(reversed(answers)))
        first = replace(self, options=replace(self.options, step=0), answer=by_step[0], answers_by_step=by_step)
        return map(first.at_step, range(self.model.horizon))

    def __getstate__(self) -> dict[str, Any]:
        """What is cached may hold a closure."""
        return {declared.name: getattr(self, declared.name) for declared in fields(self)}

    def _known(self, indices: Offsets) -> Offsets:
        if callable(self.given):  # a policy by step need not say what it does where it never is
            indices = indices[self.model.states.known_from[indices] <= self.step]
        return indices[~np.isnan(self.answer.values[indices])]

    def _matching(self, pattern: Pattern) -> Offsets:
        found = self._known(self.model.states.matching(pattern, self.step))
        if not len(found):
            raise no_such_state(self.model, pattern, self.step, self.model.compiled.start is not None)
        return found


def no_such_state(model: BuiltModel, pattern: Pattern, step: int, has_start: bool) -> UsageError:
    when = f" at step {step}" if model.horizon is not None else ""
    reason = "is an obstacle" + ", or cannot be reached from `start`" * has_start
    shown = pattern if isinstance(pattern, str) else show_state(pattern)
    return wrong_call("no-such-state", f"no state matches `{shown}`{when}", f"such a state {reason}")


def certain(policy: Indices, choices: int) -> Floats:
    """The weights of a policy that draws nothing."""
    weights = np.zeros(choices)
    weights[policy[policy >= 0]] = 1.0
    return weights

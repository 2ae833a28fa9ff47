"""The result for a model with hidden variables: a controller with its value, and a value that no policy can beat."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np

from mdpspec.diagnostics import Diagnostic, MdpError, amending
from mdpspec.hidden.controller import Chain, Controller
from mdpspec.hidden.solver import Evaluation, Found, evaluated, for_proofs, from_start, solve_hidden
from mdpspec.results.built_model import Ids
from mdpspec.results.result import Figure, Result
from mdpspec.results.state_names import At, is_start, patterns
from mdpspec.results.stored_model import StoredModel
from mdpspec.results.views import Views
from mdpspec.solve import solve
from mdpspec.support import progress, refusals
from mdpspec.support.caching import cached_property
from mdpspec.support.wording import wrong_call
from mdpspec.tensors.answer import Bounded, Options, Rewards
from mdpspec.tensors.graph import Offsets


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class HiddenResult(Result):
    """A result in which only the start has a value. Any question about another state is refused."""

    model: StoredModel
    views: Views
    evaluation: Evaluation
    search: Found | None = None  # `None` if the policy was given, and not searched for

    @staticmethod
    def searched(views: Views, options: Options, deadline: float) -> HiddenResult:
        model, began = views.model, time.perf_counter()
        with model.locating(), amending(_of_a_belief):
            found = solve_hidden(views.pomdp, options, deadline, model.horizon)
        seconds = time.perf_counter() - began
        return HiddenResult(
            model=model, views=views, options=options, evaluation=found.best, search=found, seconds=seconds
        )

    @staticmethod
    def following(views: Views, options: Options, chain: Chain, **facts: Any) -> HiddenResult:
        began = time.perf_counter()
        with views.model.locating(), amending(_of_a_belief):
            found = evaluated(chain, options)
        seconds = time.perf_counter() - began
        return HiddenResult(model=views.model, views=views, options=options, evaluation=found, seconds=seconds, **facts)

    @property
    def chain(self) -> Chain:
        return self.evaluation.chain

    @property
    def controller(self) -> Controller:
        return self.chain.controller

    @property
    def method(self) -> str:
        return "point-based-search" if self.search else "policy-evaluation"

    @property
    def iterations(self) -> int:
        return self.search.backups if self.search else 1

    @cached_property
    def bounded_start(self) -> Figure:
        return Figure(self.model.criterion.sign * self.evaluation.start + 0.0, self.evaluation.error)

    @property
    def unbeatable(self) -> float | None:
        if self.search is None:
            return None
        return self.model.criterion.sign * max(self.search.unbeatable, self.evaluation.start) + 0.0

    @property
    def error_bound(self) -> float | None:
        start, error = self.bounded_start
        bound = error if self.unbeatable in (None, start) else error + abs((self.unbeatable or 0.0) - start)
        return bound if math.isfinite(bound) else None

    @property
    def is_optimal(self) -> bool:
        return self.search is not None and self.search.ending == "tolerance"

    @cached_property
    def if_seen(self) -> Figure:
        assert self.model.start
        with self.model.locating(), np.errstate(invalid="ignore"):
            answer = solve(self.model.compiled.tensors, for_proofs(self.options))
            states, chances = self.model.start
            return Figure(float(chances @ answer.values[states]) + 0.0, float(chances @ answer.errors[states]))

    @cached_property
    def start_action(self) -> str | None:
        controller = self.controller
        moves = [range(*controller.first_move[node : node + 2]) for node in controller.start]
        labels = {self.views.label(controller.offer[move]) for each in moves for move in each}
        return labels.pop() if len(labels) == 1 else None

    def nodes_at(self, at: At) -> Offsets:
        """Return the nodes whose visible variables match any of the patterns.

        A pattern that matches no node is an error.
        """
        found = [] if patterns(at) else [np.arange(len(self.controller.view))]
        for pattern in patterns(at):
            nodes = np.flatnonzero(self.views.matching(pattern)[self.controller.view])
            found.append(self.controller.start.astype(np.int64) if is_start(pattern) else nodes)
            if not (len(nodes) or is_start(pattern)):
                raise wrong_call("no-such-state", f"no node of the policy matches `{pattern}`", "it never goes there")
        return np.unique(np.concatenate(found))

    def totals(self, terms: Sequence[str], ids: Ids) -> list[Bounded | str]:
        if self.model.start is None or ids is not self.model.start[0]:
            self._refuse()
        tensors, prepared = self.chain.tensors(), None
        found: list[Bounded | str] = []
        for term in terms:
            progress.report(f"measuring {term}")
            measure = self.model.compiled.measures[term]
            amounts = self.views.pomdp.folded(measure.reward, measure.terminal_value)[self.chain.rows]
            rewards = Rewards(amounts, np.zeros(tensors.states))
            try:
                prepared = prepared or self.chain.prepared(rewards.counted_in(tensors))
                answer = prepared.solve(for_proofs(self.options), rewards)
                found.append(from_start(self.chain, Bounded(answer.values, answer.errors), measure.terminal_value))
            except MdpError as error:  # A measure that fails does not invalidate the objective's answer.
                found.append(_of_a_belief(error.diagnostics[0]).message)
        return found

    def at_step(self, step: int) -> HiddenResult:
        return self if step == 0 else self._refuse()

    def every_step(self) -> Iterator[HiddenResult]:
        return self._refuse()

    def with_transitions(self) -> NoReturn:
        raise refusals.HIDDEN.of("a figure over the states")

    @property
    def pays_nothing(self) -> bool:
        return not self.views.pomdp.rewards.any()

    @property
    def gain(self) -> None:
        return None

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise refusals.HIDDEN.of("the value or action of a state")

    values = errors = bias = actions = choices = q_values = rewards = totals_by_step = _all_values = _known = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the result without its views. They hold the program, so they are rebuilt when the result is loaded."""
        return _with_views, (vars(replace(self)) | {"views": None},)


def _of_a_belief(found: Diagnostic) -> Diagnostic:
    """Reword a solver's error so that it names no particular state or action.

    The models that prove the two bounds have states and choices of their own, which are not the spec's.
    """
    message = found.message.replace("{state}", "a belief").replace("{action}", "an action")
    return replace(found, message=message, state=None, choice=None)


def _with_views(fields: dict[str, Any]) -> HiddenResult:
    fields["views"] = Views(fields["model"])
    return HiddenResult(**fields)

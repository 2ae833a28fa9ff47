"""The result of the stored engine, which holds an answer for every state."""

from __future__ import annotations

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from mdpspec.diagnostics import MdpError
from mdpspec.results.built_model import Ids, as_array
from mdpspec.results.games import as_played, with_game
from mdpspec.results.result import Figure, Result, Risk, Switch
from mdpspec.results.solving import (
    answer_of,
    constrained_optimum,
    expect_conditions_met,
    expect_one_policy,
    model_for,
    optimum_under_cvar,
    settled_answer,
    solver_options,
    stages_of_model,
    validate,
    validate_time,
)
from mdpspec.results.state_names import At
from mdpspec.results.stored_model import StoredModel
from mdpspec.runtime.arrays import slices
from mdpspec.runtime.memory_budget import MemoryBudget
from mdpspec.solve import PreparedModel, action_values, logit_schedule, quickest_policy, schedule, solve, stages
from mdpspec.support import progress
from mdpspec.support.caching import cached_property
from mdpspec.tensors.answer import Answer, Bounded, Choices, Options, Snapshot
from mdpspec.tensors.game import Game
from mdpspec.tensors.graph import Flags, Floats, Indices, Offsets
from mdpspec.tensors.policy import ByStep, ByTime, Policy, Stationary, Ticket, certain
from mdpspec.tensors.segments import per_choice
from mdpspec.tensors.successors import spans

ANSWER_BYTES = 20  # for each state, besides one for each choice


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class StoredResult(Result):
    """`answer` covers every compiled state. Under a lottery it is that of the likeliest ticket, which is `given`."""

    model: StoredModel
    rough: Answer  # its values are final, but a large model settles close decisions and the bias only when asked
    given: Policy | None = None
    lottery: tuple[Ticket, ...] = ()  # the likeliest first
    least_risk: Risk | None = None  # for the optimum under `cvar`
    answers_by_step: dict[int, Answer] = field(default_factory=dict)  # those found so far, which the steps share

    @staticmethod
    def solving(model: StoredModel, options: Options, given: Policy | None = None, **facts: Any) -> StoredResult:
        """Evaluate the given policy, or find the optimum without looking at `subject to`."""
        options, began = replace(options, limits=model.limits), time.perf_counter()
        if model.compiled.game:  # The policy is only ours, and the solver still finds the reply.
            model, given = with_game(model, ours=given), None
        model = model_for(model, given)
        options = replace(options, time=0.0) if model.clock and options.time is None else options
        is_lazy = model.horizon is None and not options.is_textbook
        answer = answer_of(model, replace(options, values_only=is_lazy), given)
        model, seconds = as_played(model, answer), time.perf_counter() - began
        return StoredResult(model=model, options=options, rough=answer, given=given, seconds=seconds, **facts)

    @staticmethod
    def following(model: StoredModel, options: Options, tickets: Sequence[Ticket], **facts: Any) -> StoredResult:
        """Evaluate a lottery, or the one policy that is sure to be drawn."""
        ranked = tuple(sorted(tickets, key=lambda ticket: -ticket.chance))
        return StoredResult.solving(model, options, ranked[0].policy, lottery=ranked * (len(ranked) > 1), **facts)

    @staticmethod
    def optimal(model: StoredModel, options: Options, deterministic: bool = False, **facts: Any) -> StoredResult:
        """Find the optimum that meets the objective's conditions."""
        if model.attitude == "cvar":
            return StoredResult._least_risky(model, options, **facts)
        if not model.conditions:
            return StoredResult.solving(model, options, **facts)
        options, began = replace(options, limits=model.limits), time.perf_counter()
        if not (model.time and model.compiled.tensors.has_horizon):
            found = constrained_optimum(model, options, deterministic)
            result = StoredResult.following(model, options, found.tickets, constrained=found, **facts)
        else:  # there is only one policy, and it has to do
            assert model.start
            expect_one_policy(model)
            result = StoredResult.solving(model, options, **facts)
            expect_conditions_met(model, result.totals(model.measures, model.start[0]), options.tol)
        return replace(result, seconds=time.perf_counter() - began)

    @staticmethod
    def _least_risky(model: StoredModel, options: Options, **facts: Any) -> StoredResult:
        options, began = replace(options, limits=model.limits), time.perf_counter()
        if (found := optimum_under_cvar(model, options)) is None:  # Every policy is as bad as any other.
            return StoredResult.solving(model, options, **facts)
        policy, means, risk = found
        first = StoredResult(
            model=model, options=replace(options, step=0), rough=means, given=policy, least_risk=risk, **facts
        )
        return replace(first.at_step(options.step), seconds=time.perf_counter() - began)

    @cached_property
    def risk(self) -> Risk | None:
        if self.least_risk or self.model.attitude != "cvar":
            return self.least_risk
        from mdpspec.results.risk.cvar import risk_of

        with self.model.locating():
            return risk_of(self.model, [Ticket(chance, each.followed) for chance, each in self.mixture], self.options)

    @cached_property
    def answer(self) -> Answer:
        return settled_answer(self.model, self.options, self.given, self.rough)

    @property
    def method(self) -> str:
        return "column-generation" if self.constrained else self.rough.method

    @property
    def iterations(self) -> int:
        return self.constrained.solves if self.constrained else self.rough.iterations

    @cached_property
    def error_bound(self) -> float | None:
        answers = [each.rough for _, each in self.mixture]
        bound = max(float(each.errors.max(initial=0.0, where=np.isfinite(each.values))) for each in answers)
        bound = max([bound, *(each.error for each in (self.constrained, self.risk) if each)])
        return bound if math.isfinite(bound) else None

    @cached_property
    def gain(self) -> Figure | None:
        if self.rough.bias is None:
            return None
        values, errors = self.values(self.known), self.errors(self.known)
        if not np.max(values - errors) <= np.min(values + errors) < np.inf:
            return None
        return Figure(float(values[0]), float(self.shown_errors[self.known[0]]))

    @property
    def pays_nothing(self) -> bool:
        tensors = self.model.compiled.tensors
        return tensors.endless is None and not any(np.any(paid) for paid in tensors.payments)

    def with_transitions(self) -> StoredResult:
        return self

    @property
    def is_given(self) -> bool:
        return self.given is not None or (self.game is not None and self.game.ours is not None)

    @property
    def game(self) -> Game | None:
        return self.model.compiled.game

    @cached_property
    def is_random(self) -> bool:
        return bool(self._fixed_policies or self.model.criterion.logit) and bool((self.step_weights % 1).any())

    @cached_property
    def tickets(self) -> list[tuple[float, StoredResult]]:
        def alone(policy: Policy) -> StoredResult:
            answer = self.rough if policy is self.given else answer_of(self.model, self.options, policy)
            return replace(self, rough=answer, given=policy, lottery=(), constrained=None, answers_by_step={})

        return [(chance, alone(policy)) for chance, policy in self.lottery]

    @property
    def trace(self) -> tuple[Snapshot, ...]:
        return self.rough.trace

    @property
    def shown_errors(self) -> Floats:
        """The errors that limit the printed digits of all compiled states."""
        return np.zeros_like(self.rough.errors) if self.is_textbook else self.rough.errors

    @cached_property
    def chosen(self) -> Indices:
        """Each state's choice, or -1. Ties go to the first, unless another optimal policy terminates much sooner."""
        model = self.model
        # In a game, a tie that ends the play sooner against this reply need not guarantee the value against another.
        is_settled = self.given is not None or self.options.is_textbook or model.criterion.logit or model.has_deadline
        if is_settled or model.horizon is not None or self.game:
            return self.answer.policy
        with model.locating():
            return quickest_policy(model.compiled.tensors, self.answer, model.compiled.start, model.limits)

    @cached_property
    def followed(self) -> Policy:
        """The policy that is reported, over all steps."""
        tensors = self.model.compiled.tensors
        if self.given is not None:
            return self.given
        if self.rough.by_time is not None:
            return self.rough.by_time
        if tensors.criterion.horizon is None:
            return Stationary(self._optimal_weights(0))
        if tensors.criterion.logit:
            return ByStep(logit_schedule(tensors, self.at_step(0).iterations), tensors.criterion.horizon)
        policies = cache(self._schedule)
        return ByStep(lambda step: self._weights_of(policies()(step), step), tensors.criterion.horizon)

    @cached_property
    def step_weights(self) -> Floats:
        """The chance of each choice at this step."""
        if self.step == self.model.horizon:
            return certain(self.chosen, self.model.compiled.tensors.choices)
        if isinstance(self.given, ByTime):
            return self.given.at_time(self.options.time or 0.0)
        return self._optimal_weights(self.step) if self.given is None else self.given.at(self.step)

    if TYPE_CHECKING:  # a stored model always lists its states

        @cached_property
        def known(self) -> Offsets: ...

        def select(self, at: At = None) -> Offsets: ...

    def values(self, ids: Ids) -> Floats:
        return self.model.with_so_far(self.rough.values[as_array(ids)], ids)

    def errors(self, ids: Ids) -> Floats:
        return self.rough.errors[as_array(ids)]

    def opponent_moves(self, ids: Ids) -> Flags | None:
        return self.game.opponent[as_array(ids)] if self.game and self.model.has_opponent else None

    def bias(self, ids: Ids) -> Bounded | None:
        if self.rough.bias is None:
            return None
        bias, errors = self.answer.bias, self.answer.bias_errors
        assert bias is not None
        return Bounded(bias[as_array(ids)], np.zeros(len(ids)) if errors is None else errors[as_array(ids)])

    def actions(self, ids: Ids) -> np.ndarray:
        chosen = self.chosen[as_array(ids)]
        actions = np.full(len(chosen), -1)
        actions[chosen >= 0] = self.model.actions.of_choice[chosen[chosen >= 0]]
        if self.model.clock:  # At the horizon, the only choice is the internal one that ends the episode.
            actions[actions >= len(self.model.offered_actions())] = -1
        return actions

    def choices(self, ids: Ids) -> Choices:
        listed, first = self._listed(ids)
        own, best = self.rough.policy[as_array(ids)], self.rough.best[listed]
        if self.rough.bias is not None or np.count_nonzero(best) > np.count_nonzero(own >= 0):  # else all is plain
            own, best = self.chosen[as_array(ids)], self.answer.best[listed]
        chosen = np.where(own < 0, -1, own - self.model.compiled.tensors.graph.first[as_array(ids)] + first[:-1])
        chances = self.step_weights[listed] if self.is_random else None
        return Choices(first, self.model.actions.of_choice[listed], best, chosen, chances)

    def q_values(self, ids: Ids) -> Bounded:
        listed, _ = self._listed(ids)
        return (
            Bounded(*(column[listed] for column in self.all_q_values))
            if len(listed)
            else Bounded(np.zeros(0), np.zeros(0))
        )

    @cached_property
    def all_q_values(self) -> tuple[Floats, Floats]:
        later = self if self.model.criterion.horizon is None else self.at_step(self.step + 1)
        with self.model.locating():
            values, errors = action_values(self.model.compiled.tensors, later.answer)
        if self.model.attitude == "cvar":
            values += per_choice(self.model.compiled.tensors.graph, self.model.so_far)
        return values, errors

    def rewards(self, ids: Ids) -> Floats:
        return self.model.compiled.tensors.reward[self._listed(ids)[0]]

    def totals(self, terms: Sequence[str], ids: Ids) -> list[Bounded | str]:
        """All terms share one analysis of the policy's chain, and its factors."""
        compiled, prepared = self.model.compiled, None
        options = replace(solver_options(self.model, self.plain_options), values_only=True)
        found: list[Bounded | str] = []
        for term in terms:
            progress.report(f"measuring {term}")
            rewards = compiled.rewards_of(term)
            try:
                with self.model.locating():
                    prepared = prepared or PreparedModel(rewards.counted_in(compiled.tensors), self.followed)
                    answer = prepared.solve(options, rewards)
                found.append(Bounded(answer.values[as_array(ids)], answer.errors[as_array(ids)]))
            except MdpError as error:  # the objective's own answer stands
                found.append(error.diagnostics[0].message)
        return found

    def totals_by_step(self, term: str) -> Iterator[Bounded]:
        compiled, options = self.model.compiled, replace(self.plain_options, step=0)
        counted = compiled.rewards_of(term).counted_in(compiled.tensors)
        with self.model.locating():
            if compiled.time_expanded:
                answers = [solve(counted, options, self.followed)] * (self.model.horizon or 0)
            else:
                self._require_room_for_every_step()
                answers = list(stages(counted, options, self.followed))[::-1]
        for step, answer in enumerate(answers):
            ids = self.model.of_step(step)  # there is no start, so every value is known
            yield Bounded(answer.values[ids], answer.errors[ids])

    def at_step(self, step: int) -> StoredResult:
        if step == self.step:
            return self.at_time(0.0) if self.options.time else self
        options = replace(self.options, step=step)
        validate(options, self.model.horizon)
        if self.model.compiled.time_expanded:
            return replace(self, options=options)
        self.answers_by_step[self.step] = self.answer
        if step not in self.answers_by_step:
            self.answers_by_step[step] = answer_of(self.model, options, self.given)
        return replace(self, options=options, rough=self.answers_by_step[step])

    def at_time(self, time: float | None) -> StoredResult:
        if time == self.options.time or not (self.model.clock or time or self.options.time):
            return self
        options = replace(self.options, time=time)
        validate_time(self.model, time)
        if not self.model.has_deadline or (time or 0.0) == (self.options.time or 0.0):
            return replace(self, options=options)
        return replace(self, options=options, rough=answer_of(self.model, options, self.given))

    @property
    def has_switches(self) -> bool:
        return self.model.has_deadline and isinstance(policy := self.followed, ByTime) and bool(len(policy.times))

    def switches(self, ids: Ids) -> dict[int, list[Switch]]:
        if not self.has_switches or not isinstance(policy := self.followed, ByTime):
            return {}
        first, states = self.model.compiled.tensors.graph.first, as_array(ids)
        owners = first.searchsorted(policy.choices, "right") - 1
        is_shown = np.isin(owners, states) & (policy.times > (self.options.time or 0.0))
        found: dict[int, list[Switch]] = defaultdict(list)
        for state, moment in dict.fromkeys(
            zip(owners[is_shown].tolist(), policy.times[is_shown].tolist(), strict=True)
        ):
            choices = np.arange(first[state], first[state + 1])
            pairs = zip(choices.tolist(), policy.of(choices, np.full(len(choices), moment)).tolist(), strict=True)
            chances = {self.model.label(choice) or "": chance for choice, chance in pairs if chance}
            found[int(states.searchsorted(state))].append(Switch(moment, chances))
        return dict(found)

    def _of_this_time(self, ids: Ids) -> Ids:
        if self.options.time is None or not self.model.clock:
            return ids
        return np.intersect1d(as_array(ids), self.model.at_time(self.options.time), assume_unique=True)

    def every_step(self) -> Iterator[StoredResult]:
        if self.model.horizon and not self.model.compiled.time_expanded:  # one pass gives all steps
            self._require_room_for_every_step()
            with self.model.locating():
                answers = list(stages_of_model(self.model, replace(self.options, step=0), self.given))
            by_step = dict(enumerate(reversed(answers)))
            first = replace(self, options=replace(self.options, step=0), rough=by_step[0], answers_by_step=by_step)
            return map(first.at_step, range(self.model.horizon))
        return super().every_step()

    def __getstate__(self) -> dict[str, Any]:
        """Leave cached properties out of a pickle, since they can be worked out again."""
        return {declared.name: getattr(self, declared.name) for declared in fields(self)}

    @property
    def _fixed_policies(self) -> list[Policy]:
        return [policy for _, policy in self.game.fixed_policies] if self.game else [self.given] if self.given else []

    def _optimal_weights(self, step: int) -> Floats:
        return self._weights_of(self.chosen, step) if self.rough.weights is None else self.rough.weights

    def _weights_of(self, chosen: Indices, step: int) -> Floats:
        tensors = self.model.compiled.tensors
        weights = certain(chosen, tensors.choices)
        return self.game.with_fixed_weights(tensors, weights, step) if self.game else weights

    def _schedule(self) -> Callable[[int], Indices]:
        tensors = self.model.compiled.tensors
        if self.game:
            from mdpspec.solve.games.horizon import game_schedule

            return game_schedule(tensors, self.game, self.options)
        return schedule(tensors, self.at_step(0).answer.iterations)

    def _require_room_for_every_step(self) -> None:
        tensors, steps = self.model.compiled.tensors, self.model.horizon or 0
        needed = steps * (ANSWER_BYTES * tensors.states + (9 if tensors.criterion.logit else 1) * tensors.choices)
        MemoryBudget(self.model.limits).require_more(needed, f"keeping all {steps:,} steps")

    def _listed(self, ids: Ids) -> tuple[Offsets, Offsets]:
        """List the choices of some states, and where each state's begin in that list."""
        first, states = self.model.compiled.tensors.graph.first, as_array(ids)
        counts = (first[states + 1] - first[states]) * (self.step != self.model.horizon)
        return spans(first[states], counts), np.append(0, np.cumsum(counts))

    def _all_values(self) -> Iterator[Floats]:
        return (self.values(self.known[part]) for part in slices(len(self.known)))

    def _known(self, ids: Ids) -> Offsets:
        states = as_array(ids)
        # A policy that reads the step need not say what it does where it never is.
        if any(policy.reads_step for policy in self._fixed_policies):
            states = states[self.model.states.known_from[states] <= self.step]
        return states[~np.isnan(self.rough.values[states])]


def as_stored(result: Result) -> StoredResult:
    """Return the result in the form that plots, losses and occupancies need, since they read transitions."""
    stored = result.with_transitions()
    assert isinstance(stored, StoredResult)
    return stored

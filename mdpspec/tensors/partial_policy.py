"""A policy of a model with a `start` needs an action only in the states that it reaches."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, NoReturn

import numpy as np

from mdpspec.tensors.answer import Answer
from mdpspec.tensors.compiled import Compiled
from mdpspec.tensors.graph import Flags, Floats, Tensors
from mdpspec.tensors.policy import ByStep, Policy, Stationary
from mdpspec.tensors.segments import per_choice
from mdpspec.tensors.visits import visited, visited_next


class Draft(NamedTuple):
    """One step of a policy as the user gave it."""

    weights: Floats
    lacking: Flags  # the states that need an action, but for which the policy gives no available one


@dataclass(frozen=True, eq=False)
class PartialPolicy:
    """A policy that lacks an action in some states. It has a value only in the states that it reaches from `start`."""

    filled: Policy  # the user's policy, completed with the first action wherever it has none
    reached: Sequence[Flags]  # the states reached at each step up to the horizon or, without one, at any step

    @property
    def reads_step(self) -> bool:
        return self.filled.reads_step

    def at(self, step: int = 0) -> Floats:
        return self.filled.at(step)


def completed(
    compiled: Compiled, draft_at: Callable[[int], Draft], reads_step: bool, refuse: Callable[[Flags, int], NoReturn]
) -> Policy:
    """Build a policy from its drafts.

    If the policy reaches states in which it lacks an action, `refuse` is called with those states and the step.
    """
    tensors, horizon = compiled.tensors, compiled.tensors.criterion.horizon
    if compiled.game:  # Where the other side moves, any action may be taken.
        draft_at = partial(_with_any_reply, tensors, compiled.game.opponent, draft_at)
    first = draft_at(0)

    def draft(step: int) -> Draft:
        return draft_at(step) if reads_step and step else first

    policy: Policy = Stationary(_filled(tensors, first))
    if reads_step:
        policy = ByStep(lambda step: _filled(tensors, draft(step)), horizon or 0)
    steps = range((horizon or 1) if reads_step else 1)
    if (step := next((step for step in steps if draft(step).lacking.any()), None)) is None:
        return policy
    if compiled.start is None:
        refuse(draft(step).lacking, step)
    now = np.zeros(tensors.states, np.bool_)
    now[compiled.start[0]] = True
    if horizon is None:
        taken = (first.weights > 0) & ~per_choice(tensors.graph, first.lacking)
        now = visited(tensors, taken, compiled.start[0])
    reached = [now]
    for step in range(1 if horizon is None else horizon):
        weights, lacking = draft(step)
        if (lacking & reached[step]).any():
            refuse(lacking & reached[step], step)
        if horizon is not None:
            reached.append(visited_next(tensors, weights > 0, reached[step]))
    return PartialPolicy(policy, reached)


def where_defined(answer: Answer, policy: Policy | None, step: int) -> Answer:
    """Replace values by NaN in the states that a partial policy does not reach."""
    if not isinstance(policy, PartialPolicy):
        return answer
    is_reached = policy.reached[min(step, len(policy.reached) - 1)]
    bias = None if answer.bias is None else np.where(is_reached, answer.bias, np.nan)
    return replace(answer, values=np.where(is_reached, answer.values, np.nan), bias=bias)


def _with_any_reply(tensors: Tensors, theirs: Flags, draft_at: Callable[[int], Draft], step: int) -> Draft:
    weights, lacking = draft_at(step)
    return Draft(np.where(per_choice(tensors.graph, theirs), 1.0, weights), lacking & ~theirs)


def _filled(tensors: Tensors, draft: Draft) -> Floats:
    if not draft.lacking.any():
        return draft.weights
    weights = np.where(per_choice(tensors.graph, draft.lacking), 0.0, draft.weights)
    weights[tensors.graph.first[: tensors.states][draft.lacking]] = 1.0
    return weights

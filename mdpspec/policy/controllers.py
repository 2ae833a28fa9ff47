"""Turns a policy that a user gives for a model with hidden variables into a controller."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from mdpspec.diagnostics import Diagnostic, SpecError
from mdpspec.hidden.controller import Chain, Controller, visits_of
from mdpspec.ir.expressions import Local, Number
from mdpspec.ir.interpreter.expressions import Scope
from mdpspec.ir.operators import Fault
from mdpspec.ir.program import Policy
from mdpspec.ir.traversal import inputs_of
from mdpspec.policy.controller_file import ControllerFile
from mdpspec.results.hidden_result import HiddenResult
from mdpspec.results.views import Views
from mdpspec.runtime.memory_budget import MemoryBudget
from mdpspec.support.wording import suggest, wrong_call
from mdpspec.tensors.csr import offsets_of
from mdpspec.tensors.names import show_state

Memory = Hashable  # what a policy remembers besides the view
Recall = Callable[[int], Memory | Diagnostic]  # gives the memory after an edge, or says why there is none
Moves = Iterable[tuple[int, float, Recall]]  # each move has an offer, its probability and its `Recall`
# Gives the moves for a view and a memory. It raises a `Fault` where the policy has no action.
Decide = Callable[[int, Any], Moves]


def chain_of(views: Views, policy: Any) -> Chain:
    if isinstance(policy, HiddenResult) and policy.model.compiled is views.model.compiled:
        return policy.chain
    if isinstance(policy, os.PathLike) or (isinstance(policy, str) and policy.lower().endswith(".csv")):
        file = ControllerFile(views, policy)
        return _unfolded(views, file.first_node, file.moves)
    if not isinstance(policy, str):
        hint = "give the name of a `policy`, or a file that `save` wrote; `agent()` follows a solution step by step"
        raise wrong_call("bad-policy", "with a hidden state, a policy cannot be given state by state", hint)
    if policy in views.program.policies:
        named = _Named(views, policy, views.program.policies[policy])
        return _unfolded(views, lambda _: (), named.moves)
    if policy == "uniform":
        return _unfolded(views, lambda _: (), lambda view, _: _evenly(views, view))
    raise wrong_call(
        "unknown-policy", f"there is no policy `{policy}`", suggest(policy, [*views.program.policies, "uniform"])
    )


def _evenly(views: Views, view: int) -> Moves:
    offers = range(*views.pomdp.steps.first_offer[view : view + 2])
    return [(offer, 1 / len(offers), lambda _: ()) for offer in offers]


class _Named:
    """A `policy` that the spec declares. Its memory is the latest value of each observation that it reads."""

    def __init__(self, views: Views, name: str, policy: Policy) -> None:
        self._views, self._name, self._policy = views, name, policy
        read = inputs_of(part for option in policy.options for part in (option.weight, *option.arguments))
        self._read = {each.name: each for each in views.program.observed if read & {each.is_seen, *each.cells}}

    def moves(self, view: int, memory: tuple[tuple[str, tuple[float, ...]], ...]) -> Moves:
        views, pomdp, latest = self._views, self._views.pomdp, dict(memory)

        def recall(edge: int) -> Memory:
            seen = views.scalars[pomdp.edge_observation[edge]]
            return tuple(sorted((latest | {name: seen[name] for name in self._read if name in seen}).items()))

        scope, chances = self._scope(view, latest), dict[int, float]()
        first, end = pomdp.steps.first_offer[view : view + 2].tolist()
        offers = {views.model.actions.locate(int(pomdp.offer_action[offer])): offer for offer in range(first, end)}
        for option in self._policy.options:
            if (weight := scope.value(option.weight)) > 0:
                if (offer := offers.get((option.action, tuple(map(scope.value, option.arguments))))) is None:
                    action = views.program.actions[option.action].name
                    message = f"the policy `{self._name}` picks `{action}` where it is not available"
                    raise Fault(Diagnostic("policy-unavailable", self._policy.span, message))
                chances[offer] = chances.get(offer, 0.0) + weight
        return [(offer, weight / sum(chances.values()), recall) for offer, weight in chances.items()]

    def _scope(self, view: int, latest: dict[str, tuple[float, ...]]) -> Scope:
        views = self._views
        given: dict[Local, Number] = {views.program.step: 0 if views.steps is None else int(views.steps[view])}
        for name, observed in self._read.items():
            given[observed.is_seen] = int(name in latest)
            scalars = latest.get(name) or [cell.low for cell in observed.cells]
            given |= {
                cell: each if cell.real else int(each) for cell, each in zip(observed.cells, scalars, strict=True)
            }
        return Scope(
            views.model.compiled.states.scalars(int(views.examples[view]))[views.program.time_expanded :], given
        )


def _unfolded(views: Views, first_memory: Callable[[int], Memory], decide: Decide) -> Chain:
    """Build a controller with a node for each pair of a view and a memory that may occur, and return its chain.

    A gap in the policy is an error only if it is reached with positive probability.
    """
    pomdp, steps, limits = views.pomdp, views.pomdp.steps, views.model.limits
    nodes = [(view, first_memory(view)) for view in pomdp.start_groups.tolist()]
    numbers, budget = {node: number for number, node in enumerate(nodes)}, MemoryBudget(limits)
    moves: list[tuple[int, int, float]] = []
    children: list[int] = []
    no_action: dict[int, Diagnostic] = {}
    no_child: dict[int, Diagnostic] = {}
    for number, (view, memory) in enumerate(nodes):
        if number % 4096 == 4095:
            budget.require_more(400 * len(nodes), f"a policy with over {len(nodes):,} nodes")
        try:
            own = list(decide(view, memory))
        except Fault as fault:
            no_action[number], own = fault.diagnostic, []
        for offer, chance, recall in own:
            moves.append((number, offer, chance))
            for edge in range(steps.first_edge[offer], steps.first_edge[offer + 1]):
                if isinstance(later := recall(edge), Diagnostic):
                    no_child[len(children)] = later
                    children.append(-1)
                    continue
                if (child := (int(steps.edge_group[edge]), later)) not in numbers:
                    numbers[child] = len(nodes)
                    nodes.append(child)
                children.append(numbers[child])
    owners, offers, chances = np.array(moves, float).reshape(-1, 3).T
    controller = Controller(
        np.array([view for view, _ in nodes], np.int32),
        offsets_of(np.bincount(owners.astype(np.int64), minlength=len(nodes))),
        offers.astype(np.int32),
        chances.copy(),
        offsets_of(np.diff(steps.first_edge)[offers.astype(np.int64)]),
        np.array(children, np.int32),
        np.arange(len(pomdp.start_groups), dtype=np.int32),
    )
    visits = visits_of(pomdp, controller, budget)
    for node in np.intersect1d(visits.node, list(no_action))[:1].astype(int).tolist():
        where = show_state(views.states[nodes[node][0]])
        raise SpecError(
            replace(no_action[node], notes=(*no_action[node].notes, *[f"where it sees {where}"] * bool(where)))
        )
    for place, gap in no_child.items():
        if visits.is_used[place]:
            raise SpecError(gap)
    return Chain(pomdp, controller, visits)

"""Follows a controller one step at a time, as a program that acts in the world would."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from mdpspec.analysis.beliefs import beliefs_after
from mdpspec.results.hidden_result import HiddenResult
from mdpspec.support.wording import suggest, wrong_call
from mdpspec.tensors.graph import Floats
from mdpspec.tensors.names import show_state
from mdpspec.tensors.observed import as_observed


class Agent:
    """One episode under a controller. Take its `action`, then pass what you saw to `observe`.

    `HiddenSolution.agent` makes one.
    """

    def __init__(self, result: HiddenResult, visible: Mapping[str, Any], seed: int | None) -> None:
        self._views, self._controller, self._rng = result.views, result.controller, np.random.default_rng(seed)
        pomdp = result.views.pomdp
        places = np.flatnonzero(result.views.matching(visible)[pomdp.start_groups]).tolist()
        if len(places) != 1:
            message = "no episode begins so" if not places else "the visible variables can start with several values"
            raise wrong_call("bad-state", message, "give `agent` the values that the visible variables have at first")
        self._enter(int(self._controller.start[places[0]]), pomdp.start_in(pomdp.start_groups[places[0]]))

    @property
    def action(self) -> str | None:
        """The action to take now. If the policy is random, the action has already been drawn."""
        return self._views.label(self._controller.offer[self._move])

    @property
    def belief(self) -> dict[str, float]:
        """The chance of each hidden state that is still possible, given all that has been seen."""
        return self._views.belief(self._controller.view[self.node], self._belief)

    @property
    def state(self) -> dict[str, Any]:
        """The current values of the visible variables."""
        return dict(self._views.states[self._controller.view[self.node]])

    def observe(self, news: Mapping[str, Any] | None = None, /, **named: Any) -> str | None:
        """Report what followed the action, and return the next action. Call this only if the episode goes on.

        Give each name that was observed, and each visible variable whose new value does not follow from the action.
        """
        views, controller, steps = self._views, self._controller, self._views.pomdp.steps
        given, names = {**(news or {}), **named}, [each.name for each in views.program.observed]
        variables = {name.partition("[")[0] for name in views.model.states.names} | set(views.model.states.names)
        for name in given.keys() - names - variables:
            raise wrong_call(
                "bad-observation",
                f"nothing called `{name}` is observed",
                suggest(name, [*names, *views.visible.values()]),
            )
        seen = {name: _as_seen(value) for name, value in given.items() if name in names and value is not None}
        fits = views.matching({name: value for name, value in given.items() if name not in names})
        offer = int(controller.offer[self._move])
        after = beliefs_after(views.pomdp, offer, self._belief)
        edges = [
            edge
            for edge in after
            if views.observations[views.pomdp.edge_observation[edge]] == seen and fits[steps.edge_group[edge]]
        ]
        if not edges:
            possible = dict.fromkeys(self._news_of(edge) for edge in after)
            hint = (
                f"it may see: {'; '.join(list(possible)[:8])}" if possible else "the episode is over after that action"
            )
            raise wrong_call(
                "bad-observation",
                f"after `{self.action}`, there is no chance of seeing {show_state(given) or 'nothing'}",
                hint,
            )
        if edges[1:]:
            hint = f"give their values too, as in {self._news_of(edges[0])}"
            raise wrong_call("bad-observation", f"after `{self.action}`, the visible variables are not certain", hint)
        self._enter(
            int(controller.child[controller.first_child[self._move] + edges[0] - steps.first_edge[offer]]),
            after[edges[0]],
        )
        return self.action

    def __repr__(self) -> str:
        return f"<Agent in node {self.node}: {self.action}>"

    def _news_of(self, edge: int) -> str:
        views = self._views
        return (
            show_state(
                views.observations[views.pomdp.edge_observation[edge]]
                | views.states[views.pomdp.steps.edge_group[edge]]
            )
            or "nothing"
        )

    def _enter(self, node: int, belief: Floats) -> None:
        first, end = self._controller.first_move[node : node + 2]
        self.node = node
        """The number of the controller's node in which it is."""
        self._belief, self._move = (
            belief / belief.sum(),
            int(self._rng.choice(np.arange(first, end), p=self._controller.weight[first:end])),
        )


def _as_seen(value: Any) -> Any:
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if isinstance(value, list | tuple):
        return tuple(map(_as_seen, value))
    return as_observed(value) if isinstance(value, float) else value

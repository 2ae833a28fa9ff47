"""Decides what a graph shows: its nodes with their texts, and the arrows between them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from mdpspec.diagnostics import Diagnostic, LimitError
from mdpspec.report.graph.outcomes import END, Outcome, Step, step_of
from mdpspec.report.numbers import number, share
from mdpspec.results.state_names import At, patterns
from mdpspec.results.stored_model import StoredModel
from mdpspec.results.stored_result import StoredResult
from mdpspec.support.wording import count
from mdpspec.tensors.graph import Offsets
from mdpspec.tensors.names import show_state
from mdpspec.tensors.successors import spans, successors

MOST_STATES = 30  # The limit on the states whose actions are drawn.
MOST_OUTCOMES = 70
DIGITS = 4

Kind = Literal["state", "terminal", "opponent", "action", "outcome"]


class Node(NamedTuple):
    kind: Kind
    lines: tuple[str, ...]
    is_taken: bool = False  # Whether the policy takes this action, or the action that has this outcome.
    is_start: bool = False


@dataclass
class Diagram:
    """A route is a list of nodes: a state and one of its actions, or an action, an outcome and the next state."""

    nodes: list[Node] = field(default_factory=list)
    routes: list[tuple[int, ...]] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    has_rewards: bool = False

    def add(self, node: Node) -> int:
        self.nodes.append(node)
        return len(self.nodes) - 1


def expect_few_states(model: StoredModel, at: At, step: int) -> None:
    """Refuse a graph of too many states. This needs no solution, so a command can ask before it solves."""
    found = [model.matching(pattern, step) for pattern in patterns(at)] or [model.of_step(step)]
    if (states := len(np.unique(np.concatenate(found)))) > MOST_STATES:
        raise _too_large(model, count(states, "state"), MOST_STATES)


def diagram_of(result: StoredResult, at: At) -> Diagram:
    """Show every action of the chosen states or, if those have too many outcomes, only the policy's actions."""
    model, first = result.model, result.model.compiled.tensors.graph.first
    expect_few_states(model, at, result.step)
    states = result.select(at)
    counts = (first[states + 1] - first[states]) * (result.step != model.horizon)
    choices, owners = spans(first[states], counts), np.repeat(states, counts)
    if (steps := _steps(result, owners, choices)) is not None:
        return _Builder(result).build(states, owners, choices, steps)
    is_taken = result.step_weights[choices] > 0
    owners, choices = owners[is_taken], choices[is_taken]
    if (steps := _steps(result, owners, choices)) is None:
        raise _too_large(model, f"more than {MOST_OUTCOMES} outcomes under its policy alone", MOST_OUTCOMES)
    diagram = _Builder(result).build(states, owners, choices, steps)
    diagram.remarks.append("only the policy's actions are drawn, since all would not fit")
    return diagram


def _steps(result: StoredResult, owners: Offsets, choices: Offsets) -> list[Step] | None:
    """List the outcomes of each choice. Return None as soon as they are too many to draw."""
    steps, room = [], MOST_OUTCOMES
    for state, choice in zip(owners.tolist(), choices.tolist(), strict=True):
        if len(successors(result.model.compiled.tensors, choice)[0]) > room + 1:  # A discount in time adds one.
            return None
        steps.append(step_of(result.model, state, choice, result.step))
        if (room := room - len(steps[-1].outcomes)) < 0:
            return None
    return steps


def _too_large(model: StoredModel, size: str, most: int) -> LimitError:
    hint = "pick a few states with `--at`, make the model smaller with `--set`, or draw it with `--plot`"
    message = f"the graph would have {size}, and at most {most} can be drawn"
    return LimitError(model.located(Diagnostic("too-large-to-draw", None, message, hint)))


class _Builder:
    def __init__(self, result: StoredResult) -> None:
        self._result, self._model = result, result.model
        self._diagram = Diagram()
        self._nodes_of_states: dict[int, int] = {}

    def build(self, states: Offsets, owners: Offsets, choices: Offsets, steps: Sequence[Step]) -> Diagram:
        diagram, model = self._diagram, self._model
        diagram.has_rewards = any(outcome.reward for step in steps for outcome in step.outcomes)
        for state in states.tolist():
            self._state(state)
        for state, choice, step in zip(owners.tolist(), choices.tolist(), steps, strict=True):
            origin, is_taken = self._state(state), bool(self._result.step_weights[choice] > 0)
            if lines := self._action_lines(choice, step):  # The step of a Markov chain mostly has nothing to show.
                diagram.routes.append((origin, origin := diagram.add(Node("action", lines, is_taken))))
            for outcome in step.outcomes:
                label = diagram.add(Node("outcome", self._outcome_lines(outcome), is_taken))
                diagram.routes.append((origin, label, self._state(outcome.state)))
        if model.horizon is not None:
            diagram.remarks.append(f"step {self._result.step} of {model.horizon}")
        if (game := self._result.game) and game.nature:
            diagram.remarks.append("with the probabilities that nature picks")
        return diagram

    def _state(self, state: int) -> int:
        """Return the node of a state, adding it when it is first met."""
        if state not in self._nodes_of_states:
            node = Node("terminal", ("end",)) if state == END else self._state_node(state)
            self._nodes_of_states[state] = self._diagram.add(node)
        return self._nodes_of_states[state]

    def _state_node(self, state: int) -> Node:
        result, model, ids = self._result, self._model, np.array([state])
        lines = [model.states.brief(show_state(model.compiled.states.state(state))) or "the one state"]
        bias = result.bias(ids) if result.has_one_gain else None
        noun, (values, errors) = ("bias", bias) if bias else ("value", (result.values(ids), result.shown_errors[ids]))
        if not np.isnan(values[0]):
            lines.append(f"{noun} {number(values[0], errors[0], DIGITS)}")
        unexplored = model.compiled.tensors.unexplored
        is_terminal = model.states.terminal[state] and (unexplored is None or not unexplored[state])
        kind: Kind = (
            "terminal" if is_terminal else "opponent" if result.game and result.game.opponent[state] else "state"
        )
        return Node(kind, tuple(lines), is_start=model.start is not None and state in model.start[0])

    def _action_lines(self, choice: int, step: Step) -> tuple[str, ...]:
        model, chance = self._model, float(self._result.step_weights[choice])
        lines = [f"{share(chance)} " * (0 < chance < 1) + model.states.brief(model.label(choice) or "")]
        if step.mean_reward and not model.criterion.is_chance:
            lines.append(f"mean {self._amount(step.mean_reward)}")
        if step.rate:
            lines.append(f"{self._amount(step.rate)} per time")
        if (timing := model.compiled.tensors.timing) is not None:
            lines.append(f"mean time {number(timing.duration[choice], digits=3)}")
        return tuple(filter(None, lines))

    def _outcome_lines(self, outcome: Outcome) -> tuple[str, ...]:
        text = number(outcome.probability, digits=3)
        if self._diagram.has_rewards and outcome.reward is not None:
            text += f", {self._amount(outcome.reward)}"
        return (outcome.event, text) if outcome.event else (text,)

    def _amount(self, amount: float) -> str:
        text = number(amount, digits=DIGITS)
        return f"cost {text}" if self._model.noun == "cost" else "+" * (amount > 0) + text

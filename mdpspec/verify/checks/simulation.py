"""Plays the reported policy through the interpreter, and tests that the reported values predict what happens.

A step's surprise is its reward, plus the discounted value of the next state, less the value of this one. An episode's
surprises add up to its return less the value that it began with, and each has mean 0 if the values are right.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterable
from functools import cache, partial

import numpy as np

from mdpspec.analysis.queries import Stage, worth
from mdpspec.ir.operators import Fault
from mdpspec.ir.statements import After, If, Pay, Race, Statement
from mdpspec.tensors.answer import Answer
from mdpspec.tensors.graph import Floats
from mdpspec.tensors.names import show_state
from mdpspec.tensors.successors import successors
from mdpspec.verify.checks.martingale_test import Bets
from mdpspec.verify.findings import Coverage, Failure
from mdpspec.verify.subject import Subject, shown

_EPISODE = 50  # A new episode begins after this many steps.
_KEPT = 2**22  # The limit on the values that are kept from the first steps of a horizon.


def simulation_agrees(subject: Subject) -> Coverage:
    coverage = Coverage()
    if subject.has_real_horizon:
        coverage.skip("models with a horizon in real time, whose values are known only at time 0")
        return coverage
    stages = deque(subject.stages(subject.optimum), max(_KEPT // subject.tensors.states, 1))
    if stages:
        coverage.states = _Play(subject, list(reversed(stages))).run()
    if not coverage.states:
        coverage.skip("models with no step of finite value")
    return coverage


class _Play:
    def __init__(self, subject: Subject, stages: list[Stage]) -> None:
        self.subject, self.stages, self.rng = subject, stages, subject.rng()
        self.bets, self.visited = Bets(), set[tuple[int, int | None]]()
        self.successors = cache(partial(successors, subject.tensors))
        self.weights_at = cache(subject.weights_at)
        self.reward_ranges = cache(partial(_reward_range, subject))

    def run(self) -> int:
        """Play the episodes, and return the number of states that were visited."""
        answer, start = self.stages[0].answer, self.subject.compiled.start
        playable = np.flatnonzero((answer.policy >= 0) & np.isfinite(answer.values) & np.isfinite(answer.errors))
        for episode in range(self.subject.effort.steps if len(playable) else 0):
            if self.bets.count >= self.subject.effort.steps:
                break
            begin = self.rng.choice(start[0], p=start[1]) if start and episode % 2 == 0 else self.rng.choice(playable)
            self._episode(int(begin))
        return len(self.visited)

    def _episode(self, index: int) -> None:
        stages = self.stages * _EPISODE if self.stages[0].step is None else self.stages
        for stage in stages:
            if index == self.subject.tensors.states or stage.answer.policy[index] < 0:
                return
            try:
                reached = self._step(stage, index)
            except Fault as fault:
                raise Failure(
                    f"the interpreter finds an error: {fault.diagnostic.message}", index, stage.step
                ) from None
            if self.bets.refuted:
                message = f"{self.bets.count} simulated steps do not fit the values, and chance cannot explain it"
                note = f"on average a step gave {shown(self.bets.total / self.bets.count)} more than they predict"
                raise Failure(message, index, stage.step, note)
            index = reached

    def _step(self, stage: Stage, index: int) -> int:
        subject = self.subject
        choice, is_drawn = self._choice(stage, index)
        targets, chances = self.successors(choice)
        value, error = self._worth(stage.answer, np.array([index]))
        next_values, next_errors = self._worth(stage.following, targets)
        duration = subject.duration[choice]
        gain = stage.answer.values[index] * duration if stage.answer.bias is not None else 0.0
        ahead = subject.criterion.discount * next_values - value[0] - gain
        # The state's value is a mean over its actions, so the step is compared with this action's own value.
        if is_drawn:
            ahead -= subject.tensors.reward[choice] + chances @ ahead
        # The action's own value may be anywhere within the error bounds of the best.
        leeway = 3 * (stage.answer.errors[index] * max(duration, 1.0) + error[0] + next_errors.max())
        leeway += 1e-9 * (abs(value[0]) + np.abs(next_values).max() + abs(subject.tensors.reward[choice]))
        if not math.isfinite(leeway):
            return subject.tensors.states

        (state, step), action = subject.state(index), subject.action(choice)
        outcome = subject.interpreter.sample(state, action, step, self.rng)
        reached = int(subject.nodes([outcome.state], step + 1)[0])
        if reached not in targets:
            named = "the end" if outcome.state is None else show_state(subject.interpreter.describe(outcome.state))
            raise Failure(f"{subject.label(choice)} led to {named}, which the tensors rule out", index, stage.step)
        reward, (least, most) = subject.sign * outcome.reward, self.reward_ranges(action[0])
        if not math.isfinite(most - least):  # No test is valid for a reward that may be rare and has no bound.
            reward = least = most = subject.tensors.reward[choice]
        surprise = reward + ahead[np.searchsorted(targets, reached)]
        self.bets.add(surprise, least + ahead.min(), most + ahead.max(), leeway + 1e-9 * (most - least))
        self.visited.add((index, stage.step))
        return reached

    def _choice(self, stage: Stage, index: int) -> tuple[int, bool]:
        """Return the reported choice, and whether the policy had to draw it."""
        weights, choices = self.weights_at(stage.step), self.subject.choices(index)
        if weights is None or np.count_nonzero(own := weights[choices]) == 1:
            return int(stage.answer.policy[index]), False
        return int(self.rng.choice(choices, p=own / own.sum())), True

    def _worth(self, answer: Answer, nodes: np.ndarray) -> tuple[Floats, Floats]:
        """Return the values and errors of some nodes, which may include the sink."""
        values, errors = worth(answer)
        ended, states = nodes == len(values), np.minimum(nodes, len(values) - 1)
        return np.where(ended, self.subject.ended, values[states]), np.where(ended, 0.0, errors[states])


def _reward_range(subject: Subject, family: int) -> tuple[float, float]:
    """Return bounds on one step's reward, or on its cost if the objective is a cost."""
    program = subject.program
    if program.objective.noun == "probability":
        return 0.0, float(program.objective.is_safety)  # A step that runs `end` has avoided the bad states for good.
    regions = [*program.obstacles, *filter(None, [program.outside])]
    blocked = _either([(region.pay,) for region in regions if region.pay] + [()])
    body = program.actions[family].body
    settlings = 1 + sum(isinstance(statement, After) and statement.settles for statement in body)
    low, high = subject.sign * (_paid([*body, *program.payments]) + settlings * blocked)
    return min(low, high), max(low, high)


def _paid(statements: Iterable[Statement]) -> Floats:
    ends = np.zeros(2)
    for statement in statements:
        if isinstance(statement, Pay) and statement.sign:
            amounts = [statement.sign * statement.amount.low, statement.sign * statement.amount.high]
            amounts += [] if statement.when is None else [0.0]
            ends += min(amounts), max(amounts)
        elif isinstance(statement, If):
            ends += _either([*(body for _, body in statement.branches), statement.otherwise])
        elif isinstance(statement, After):
            ends += _either([statement.body, ()])
        elif isinstance(statement, Race):
            ends += _either(body for _, body in statement.branches)
    return ends


def _either(bodies: Iterable[Iterable[Statement]]) -> Floats:
    ends = np.array([_paid(body) for body in bodies])
    return np.array([ends[:, 0].min(), ends[:, 1].max()])

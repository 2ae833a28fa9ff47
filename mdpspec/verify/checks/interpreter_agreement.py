"""Compares the compiled tensors with the interpreter."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from itertools import islice, product

import numpy as np

from mdpspec.ir.interpreter.interpreter import Outcome, State, Stop
from mdpspec.ir.operators import Fault
from mdpspec.tensors.graph import Floats, Offsets
from mdpspec.tensors.names import show_state
from mdpspec.tensors.successors import successors
from mdpspec.verify.checks.martingale_test import Bets
from mdpspec.verify.findings import Coverage, Failure
from mdpspec.verify.subject import Subject, first, shown

_LISTED = 4_000  # An action with more outcomes than this is sampled.
_SAMPLED = 40
_PER_ACTION = 3  # the work of comparing one action, in outcomes
_CLOSE = 1e-9


def tensors_match_interpreter(subject: Subject) -> Coverage:
    """Compare the tensors with the interpreter in all states if the effort allows, and otherwise in a random sample."""
    comparison, states = _Comparison(subject), subject.tensors.states
    comparison.compare_state_set()
    drawn = comparison.rng.choice(states, min(states, subject.effort.outcomes), replace=False)
    for index in drawn.tolist():
        if comparison.work >= subject.effort.outcomes:
            break
        try:
            comparison.compare(index)
        except Failure:
            _Comparison(subject).compare_up_to(index)  # This fails at the first state that differs, and names it.
            raise
    comparison.coverage.skip("states that were not drawn", states - comparison.coverage.states)
    return comparison.coverage


class _Comparison:
    def __init__(self, subject: Subject) -> None:
        self.subject, self.tensors, self.interpreter = subject, subject.tensors, subject.interpreter
        self.rng, self.coverage, self.work = subject.rng(), Coverage(), 0
        self._wide: set[int] = set()  # the action declarations that were seen to have too many outcomes
        self._ranks = Bets()
        self._index: int | None = None

    def compare_up_to(self, end: int) -> None:
        for index in range(end):
            if self.work < self.subject.effort.outcomes:
                self.compare(index)

    def compare_state_set(self) -> None:
        try:
            if self.subject.program.start is None:
                self._compare_box()
            else:
                self._compare_start()
        except Fault as fault:
            raise self._differ(f"the interpreter finds an error: {fault.diagnostic.message}") from None

    def compare(self, index: int) -> None:
        self._index, self.work = index, self.work + 1
        try:
            self._compare_state(index, *self.subject.state(index))
        except Fault as fault:
            raise self._differ(f"the interpreter finds an error: {fault.diagnostic.message}") from None
        self.coverage.states += 1

    def _differ(self, message: str, *notes: str) -> Failure:
        return Failure(message, self._index, None, *notes)

    def _same(self, what: str, compiled: float, interpreted: float, size: float = 0.0) -> None:
        if not abs(compiled - interpreted) <= _CLOSE * max(size, abs(interpreted), 1e-3):
            raise self._differ(f"{what} is {shown(compiled)} in the tensors, and {shown(interpreted)} when interpreted")

    def _compare_box(self) -> None:
        variables, most = self.subject.program.variables, self.subject.effort.outcomes // 10
        points: list[State] = (
            list(product(*(variable.domain for variable in variables)))
            if math.prod(variable.size for variable in variables) <= most
            else [tuple(each.domain[self.rng.integers(each.size)] for each in variables) for _ in range(most)]
        )
        for point, node in zip(points, self.subject.nodes([*points], 0), strict=True):
            if (node < 0) != self.interpreter.is_obstacle(point):
                problem = "is missing from the tensors" if node < 0 else "is an obstacle, yet is in the tensors"
                raise self._differ(f"{show_state(self.interpreter.describe(point))} {problem}")

    def _compare_start(self) -> None:
        ways = list(islice(self.interpreter.starts(), _LISTED + 1))
        nodes, probabilities = self.subject.compiled.start or (np.zeros(0, np.int64), np.zeros(0))
        self._compare_distribution("`start`", (nodes, probabilities), ways, 0, complete=len(ways) <= _LISTED)

    def _compare_state(self, index: int, state: State, step: int) -> None:
        tensors, choices = self.tensors, self.subject.choices(index)
        stop = self.interpreter.stop(state, step)
        if stop is None and self.subject.compiled.time_expanded and step == self.subject.model.horizon:
            stop = self.interpreter.final(state)
        if tensors.final_value is not None:
            self._compare_worth("final_value", index, stop or self.interpreter.final(state))
        if tensors.goal is not None and tensors.goal[index] != (stop is not None and stop.kind == "goal"):
            raise self._differ(
                f"only the {'tensors take' if tensors.goal[index] else 'interpreter takes'} it for a goal"
            )
        if stop is None and tensors.unexplored is not None and tensors.unexplored[index]:
            return
        compiled = [self.subject.action(choice) for choice in choices]
        interpreted = [] if stop else self.interpreter.actions(state, step)
        if sorted(compiled) != sorted(interpreted):
            notes = [f"in the tensors: {self._labels(compiled)}", f"interpreted: {self._labels(interpreted)}"]
            raise self._differ("the available actions differ", *notes)
        if stop:
            self._compare_worth("terminal_value", index, stop)
        elif (game := self.subject.compiled.game) and game.opponent[index] != self.interpreter.is_opponent(state, step):
            raise self._differ("the tensors and the interpreter differ on who moves")
        if self.subject.program.has_intervals:  # Another check compares the steps, once nature has picked.
            return
        for done, choice in enumerate(self.rng.permutation(choices).tolist()):
            if done and self.work >= 2 * self.subject.effort.outcomes:
                self.coverage.skip("actions that were not drawn", len(choices) - done)
                break
            self._compare_choice(choice, state, step)

    def _labels(self, actions: Iterable[tuple[int, tuple[float, ...]]]) -> str:
        return ", ".join(self.interpreter.label(action) or "the step" for action in actions) or "none"

    def _compare_worth(self, array: str, index: int, stop: Stop) -> None:
        what = array.replace("_", " ")
        if self.subject.criterion.kind != "until" or stop.kind == "goal":
            self._same(f"the {what}", getattr(self.tensors, array)[index], self.subject.sign * stop.value)
        for name, measure in self.subject.compiled.measures.items():
            if (values := getattr(measure, array)) is not None:
                self._same(f"the {what} of `{name}`", values[index], stop.terms.get(name, 0.0))

    def _compare_choice(self, choice: int, state: State, step: int) -> None:
        action, label = self.subject.action(choice), self.subject.label(choice)
        row = successors(self.tensors, choice)
        self.work += _PER_ACTION
        if action[0] not in self._wide:
            outcomes = list(islice(self.interpreter.outcomes(state, action, step), _LISTED + 1))
            complete = len(outcomes) <= _LISTED
            ways = [(outcome.probability, outcome.state) for outcome in outcomes]
            self._compare_distribution(label, row, ways, step + 1, complete)
            if complete:
                self.work += len(outcomes)
                self._compare_rewards(choice, outcomes)
                return
            self._wide.add(action[0])
        self.work += 4 * _SAMPLED
        self.coverage.skip("actions with too many outcomes to list, which were sampled")
        sampled = [self.interpreter.sample(state, action, step, self.rng).state for _ in range(_SAMPLED)]
        self._compare_sample(label, row, sampled, step + 1)

    def _compare_rewards(self, choice: int, outcomes: Sequence[Outcome]) -> None:
        def same_mean(what: str, compiled: float, amounts: Iterable[float]) -> None:
            terms = [outcome.probability * amount for outcome, amount in zip(outcomes, amounts, strict=True)]
            self._same(f"{what} of {self.subject.label(choice)}", compiled, sum(terms), sum(map(abs, terms)))

        rewards = (self.subject.sign * outcome.reward for outcome in outcomes)
        same_mean(f"the expected {'cost' if self.subject.sign < 0 else 'reward'}", self.tensors.reward[choice], rewards)
        for name, measure in self.subject.compiled.measures.items():
            same_mean(f"the expected `{name}`", measure.reward[choice], (o.terms.get(name, 0.0) for o in outcomes))

    def _nodes(self, label: str, states: list[State | None], step: int) -> Offsets:
        nodes = self.subject.nodes(states, step)
        if (place := first(nodes < 0)) is not None:
            missing = show_state(self.interpreter.describe(states[place] or ()))
            raise self._differ(f"{label} can lead to {missing}, which is missing from the tensors")
        return nodes

    def _compare_distribution(
        self,
        label: str,
        row: tuple[Offsets, Floats],
        ways: Sequence[tuple[float, State | None]],
        step: int,
        complete: bool,
    ) -> None:
        """Compare one row.

        If the listed outcomes are not `complete`, the tensors may hold more probability, but never less.
        """
        possible = [way for way in ways if way[0] > 0]  # a product of many draws may underflow
        found = self._nodes(label, [state for _, state in possible], step)
        nodes, places = np.unique(np.concatenate([row[0], found]), return_inverse=True)
        compiled = np.bincount(places[: len(row[0])], row[1], len(nodes))
        interpreted = np.bincount(places[len(row[0]) :], [probability for probability, _ in possible], len(nodes))
        excess = np.abs(interpreted - compiled) if complete else interpreted - compiled
        if (place := first(~(excess <= _CLOSE * interpreted + 1e-290))) is not None:
            raise self._unequal(label, nodes[place], compiled[place], shown(interpreted[place]))

    def _compare_sample(self, label: str, row: tuple[Offsets, Floats], states: list[State | None], step: int) -> None:
        nodes = self._nodes(label, states, step)
        if (place := first(~np.isin(nodes, row[0]))) is not None:
            raise self._unequal(label, nodes[place], 0.0, "more")
        # The middle of a drawn state's share of the cumulative probability is 1/2 on average.
        for rank in (np.cumsum(row[1]) - row[1] / 2)[np.searchsorted(row[0], nodes)]:
            self._ranks.add(rank - 0.5, -0.5, 0.5, _CLOSE)
        if self._ranks.refuted:
            raise self._differ(f"next states drawn by the interpreter, last for {label}, do not follow the tensors")

    def _unequal(self, label: str, node: int, compiled: float, interpreted: str) -> Failure:
        target = "the end" if node == self.tensors.states else show_state(self.subject.model.states.state(node))
        chance = f"probability {shown(compiled)} in the tensors, and {interpreted} when interpreted"
        return self._differ(f"{label} leads to {target} with {chance}")

"""The stages of a traced run, each with its title, its values and the actions that go with them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mdpspec.results.stored_result import StoredResult
from mdpspec.solve import action_values
from mdpspec.solve.textbook import starting_values
from mdpspec.support.wording import count, wrong_call
from mdpspec.tensors.graph import Flags, Floats, Indices, Tensors
from mdpspec.tensors.segments import first_flagged, flags_of, greatest, per_choice

TIE = 1e-9  # Q-values that differ by less than this share of their size count as equal.


@dataclass(frozen=True, eq=False)
class Moment:
    """Values and actions to show, such as those after one sweep. The arrays cover every compiled state."""

    title: str
    values: Floats
    best: Flags  # The choices to show: all that tie, or all that a random policy draws.
    policy: Indices  # One choice for each state, or -1.
    is_greedy: bool = False  # Whether the actions were derived from the values, and are no policy of the run.
    is_random: bool = False


def greedy_moment(result: StoredResult, title: str, values: Floats) -> Moment:
    """Pair some values with the actions that are best after a one-step lookahead on them."""
    tensors, answer = result.model.compiled.tensors, result.answer
    exact = np.zeros(tensors.states)
    if answer.bias is None:
        answer = replace(answer, values=values, errors=exact)
    else:  # Under an average, the values of a sweep play the part of the bias.
        answer = replace(answer, bias=values, bias_errors=exact)
    q_values, _ = action_values(tensors, answer)
    return moment_of_q_values(result, title, q_values, values)


def moment_of_q_values(result: StoredResult, title: str, q_values: Floats, values: Floats | None = None) -> Moment:
    """Pick the best choices by their Q-values. The values default to each state's best Q-value."""
    tensors = result.model.compiled.tensors
    signs = np.full(tensors.states, float(tensors.criterion.sign))
    if result.game:
        signs[result.game.opponent] *= -1
    merits = per_choice(tensors.graph, signs) * q_values
    is_known = ~np.isnan(merits)
    top = greatest(tensors.graph, np.where(is_known, merits, -np.inf), tensors.states)
    best = is_known & np.isclose(merits, per_choice(tensors.graph, top), rtol=TIE, atol=0)
    policy = first_flagged(tensors.graph, best, tensors.states)
    if values is None:
        terminal = result.model.states.terminal
        values = np.where(terminal, tensors.terminal_value, np.where(policy >= 0, signs * top, np.nan))
    return Moment(title, values, best, policy, is_greedy=True)


@dataclass(frozen=True, eq=False)
class History:
    """The moments of a traced run, numbered from 0. Sweep 0 holds the values from which the sweeps start."""

    result: StoredResult

    @property
    def has_policies(self) -> bool:
        """Whether each moment is a policy with its values, and not a sweep."""
        return self.result.method in ("policy-iteration", "linear-solve")

    @property
    def last(self) -> int:
        return len(self.result.trace) - self.has_policies

    @property
    def noun(self) -> str:
        if self.has_policies:
            return "policy"
        return "iteration" if self.result.method == "modified-policy-iteration" else "sweep"

    def values(self, number: int) -> Floats:
        result = self.result
        if self.has_policies or number:
            return result.trace[number - (not self.has_policies)].values
        if (horizon := self._tensors.criterion.horizon) is not None:
            return result.at_step(horizon).answer.values
        return starting_values(self._tensors, result.options, result.answer.values)

    def moment(self, number: int) -> Moment:
        result, title, values = self.result, f"{self.noun} {number}", self.values(number)
        if self._tensors.criterion.horizon is not None:
            title += f" ({count(number, 'step')} left)"
            if not number:
                return Moment(title, values, np.zeros_like(result.answer.best), np.full(len(values), -1, np.int32))
            if not (result.is_given or result.model.attitude):  # The trace holds one action, and would hide its ties.
                return replace(greedy_moment(result, title, self.values(number - 1)), values=values, is_greedy=False)
        elif not self.has_policies:
            return greedy_moment(result, title, values)
        policy = result.trace[number - (not self.has_policies)].policy
        assert policy is not None
        weights = result.step_weights if result.is_given else None if number else result.options.from_policy
        if self.has_policies and weights is not None and (weights % 1).any():
            return Moment(f"{title} (random)", values, weights > 0, policy, is_random=True)
        return Moment(title, values, flags_of(policy, self._tensors.choices), policy)

    def chosen(self, numbers: Sequence[int], most: int) -> list[int]:
        """Check the numbers that the user asked for, and put them in order."""
        if missing := [number for number in numbers if not 0 <= number <= self.last]:
            raise wrong_call("bad-call", f"there is no sweep {missing[0]:,}: they run from 0 to {self.last:,}")
        if len(numbers) > most:
            raise wrong_call("bad-call", f"a plot takes up to {most} sweeps, and {len(numbers):,} were asked for")
        return sorted(set(numbers))

    @property
    def _tensors(self) -> Tensors:
        return self.result.model.compiled.tensors

"""Steps a copy of an environment, to see whether it does what its table says."""

from __future__ import annotations

import copy
import math
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from mdpspec.diagnostics import MdpError, UsageError
from mdpspec.interop.gymnasium.table import Table, outcome_lists, outermost
from mdpspec.support.wording import wrong_call
from mdpspec.tensors.graph import Floats

MOST_STEPS = 10_000
STEPS_FOR_AN_ENTRY = 100  # so that a small table is not stepped for long
LONGEST_EPISODE = 1_000
FALSE_ALARM = 1e-6  # the false-alarm rate of each of the two tests of frequencies
PRIOR_STEPS = 4  # the weight of the table, in steps, in the estimate that it is tested against
PATIENCE = 0.95  # the factor by which an outcome is less attractive for each step that it takes to get there

_HINT = "to solve the table all the same, give `table_only=True`"


def check_agreement(env: Any, table: Table, start: Floats | None) -> None:
    """Raise an error at the first difference between an environment and its table.

    An object that only holds a table, and cannot be stepped, passes the check.
    """
    if not (hasattr(env, "step") and hasattr(env, "reset")):
        return
    try:
        with warnings.catch_warnings(action="ignore"):
            _Trial(_copied(env), table, start).run(min(MOST_STEPS, STEPS_FOR_AN_ENTRY * len(table.state)))
    except NotImplementedError:
        return
    except MdpError:
        raise
    except Exception as error:  # the environment is the user's code, and may raise anything
        message = f"a copy of the environment cannot be stepped to check its table: {type(error).__name__}: {error}"
        raise wrong_call("unchecked-table", message, _HINT) from error


def _copied(env: Any) -> Any:
    # The outcome lists are slow to copy and are only read, so the copy shares them.
    shared = {id(listed): listed for _, _, listed in outcome_lists(outermost(env, "P"))}
    twin = copy.deepcopy(env, shared)
    if getattr(twin, "render_mode", None) == "human":
        twin.unwrapped.render_mode = None
    return twin


@dataclass
class _Outcome:
    target: int | None  # `None` where the episode terminates
    reward: float
    probability: float = 0.0
    seen: int = 0

    def __str__(self) -> str:
        return f"{'termination' if self.target is None else f'state {self.target}'} with reward {self.reward:.7g}"

    def matches(self, other: _Outcome) -> bool:
        return self.target == other.target and math.isclose(self.reward, other.reward, rel_tol=1e-6, abs_tol=1e-12)


class _Trial:
    """A run of the environment that compares each step with the table.

    The run heads for the outcomes that it has seen least, since random actions seldom get as far as a goal.

    Frequencies are tested by the likelihood ratio of a running estimate against the table. If the table is right, that
    ratio is a martingale, so by Ville's inequality it ever exceeds `1 / p` with a probability of at most `p`.
    """

    def __init__(self, env: Any, table: Table, start: Floats | None) -> None:
        self._env, self._table, self._start = env, table, start
        self._known: dict[int, dict[int, list[_Outcome]]] = {}
        self._novelty: dict[int | None, float] = {None: 0.0}  # the greatest novelty that lies ahead of each state
        self._evidence: dict[tuple[int, int], float] = {}  # the log-likelihood ratio of each state and action
        self._all_evidence = 0.0

    def run(self, steps: int) -> None:
        state, age = self._reset(seed=0), 0
        for _ in range(steps):
            action = self._most_novel(state)
            observation, reward, terminated, truncated, _ = self._env.step(action)
            outcome = _Outcome(None if terminated else self._state_of(observation), float(reward))
            self._record(state, action, outcome)
            if outcome.target is None or truncated or age == LONGEST_EPISODE:
                state, age = self._reset(), 0
            else:
                state, age = outcome.target, age + 1

    def _reset(self, seed: int | None = None) -> int:
        observation, _ = self._env.reset(seed=seed)
        state = self._state_of(observation)
        if not (0 <= state < self._table.size and (self._start is None or self._start[state] > 0)):
            raise _differs(f"an episode began in state {state}, where by the table none does")
        return state

    def _state_of(self, observation: Any) -> int:
        """Return the state behind an observation.

        If a wrapper encodes the observations, read the attribute `s`, in which Gymnasium's own environments keep their
        state.
        """
        return int(observation if np.ndim(observation) == 0 else self._env.unwrapped.s)

    def _actions(self, state: int) -> dict[int, list[_Outcome]]:
        if state not in self._known:
            table, actions = self._table, self._known.setdefault(state, {})
            for entry in range(*table.state.searchsorted([state, state + 1])):
                outcomes = actions.setdefault(int(table.action[entry]), [])
                outcome = _Outcome(None if table.ends[entry] else int(table.target[entry]), float(table.reward[entry]))
                if not any(map(outcome.matches, outcomes)):
                    outcomes.append(outcome)
                next(filter(outcome.matches, outcomes)).probability += float(table.probability[entry])
        return self._known[state]

    def _most_novel(self, state: int) -> int:
        novelty = {action: sum(map(self._novelty_of, outcomes)) for action, outcomes in self._actions(state).items()}
        if not novelty:
            raise _differs(f"an episode went on in state {state}, where the table has no action")
        self._novelty[state] = max(novelty.values())
        return max(novelty, key=novelty.__getitem__)

    def _novelty_of(self, outcome: _Outcome) -> float:
        own = 1 / (1 + outcome.seen) ** 2
        return outcome.probability * max(own, PATIENCE * self._novelty.get(outcome.target, 1.0))

    def _record(self, state: int, action: int, found: _Outcome) -> None:
        listed = self._actions(state)[action]
        if (outcome := next(filter(found.matches, listed), None)) is None:
            expected = " or ".join(map(str, listed[:4])) + " or others" * (len(listed) > 4)
            raise _differs(f"action {action} in state {state} gave {found}, and the table has {expected}")
        tries = sum(each.seen for each in listed)
        estimate = (outcome.seen + PRIOR_STEPS * outcome.probability) / (tries + PRIOR_STEPS)
        gained = math.log(estimate / outcome.probability)
        outcome.seen += 1
        own = self._evidence[state, action] = self._evidence.get((state, action), 0.0) + gained
        self._all_evidence += gained
        if max(self._all_evidence, own - math.log(len(self._table.state))) > -math.log(FALSE_ALARM):
            raise self._wrong_frequency()

    def _wrong_frequency(self) -> UsageError:
        state, action = max(self._evidence, key=self._evidence.__getitem__)
        listed = self._actions(state)[action]
        tries = sum(outcome.seen for outcome in listed)
        outcome = max(listed, key=lambda outcome: outcome.seen - tries * outcome.probability)
        found = f"action {action} in state {state} gave {outcome} in {outcome.seen} of {tries} steps"
        return _differs(f"{found}, and the table has the probability {outcome.probability:.4g}")


def _differs(difference: str) -> UsageError:
    return wrong_call("table-differs", f"the environment differs from its table `P`: {difference}", _HINT)

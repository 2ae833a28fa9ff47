"""A spec as a Gymnasium environment. It runs on the interpreter, so no state space is built."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, Protocol

import gymnasium
import numpy as np
from gymnasium import spaces

from mdpspec.diagnostics import Diagnostic, Source, SpecError, in_source
from mdpspec.interop.arrays.given import scalar_of
from mdpspec.interop.gymnasium.action_space import every_action
from mdpspec.interop.gymnasium.clock import Clock
from mdpspec.interop.gymnasium.learning import Tables
from mdpspec.interop.gymnasium.misses import has_until, way_to_miss
from mdpspec.interop.gymnasium.observations import Observation, Observations
from mdpspec.interop.gymnasium.rendering import Renderer
from mdpspec.ir.expressions import Number
from mdpspec.ir.interpreter.interpreter import Choice, Interpreter, State, Stop
from mdpspec.ir.program import Program
from mdpspec.limits import Limits
from mdpspec.results.result import Result
from mdpspec.results.stored_result import as_stored
from mdpspec.support import refusals
from mdpspec.support.wording import suggest, wrong_call
from mdpspec.tensors.graph import Floats
from mdpspec.tensors.names import Variable, show_state

Info = dict[str, Any]

MOST_TRIES = 10_000  # the most draws of a first state, if the spec has no `start`
RENDER_MODES = ["ansi", "rgb_array"]
NO_ACTION = -1  # a number, since a vector environment keeps each key of `info` in an array of one type


class Solved(Protocol):
    """The part of a `Solution` that is read here. This layer may not import `Solution` itself."""

    @property
    def result(self) -> Result: ...


class Environment(gymnasium.Env[Any, Any]):
    """A model as a Gymnasium environment.

    An observation holds the position of each variable's value in its domain, preceded by the step if there is a
    horizon. An action is an index into `actions`, which lists the actions' labels.

    Rewards are signed so that more is better. The mean of an episode's rewards, summed with the factor `discount`, is
    the policy's value with that sign. In continuous time, `discount` is for one unit of time, and `info["duration"]`
    says how many units a step took.
    """

    metadata = {"render_modes": RENDER_MODES, "render_fps": 4}  # noqa: RUF012

    def __init__(
        self,
        program: Program,
        source: Source,
        limits: Limits,
        *,
        observation: Observation,
        max_steps: int | None,
        strict: bool,
        miss_cost: float | None,
        render_mode: str | None,
    ) -> None:
        if render_mode not in (None, *RENDER_MODES):
            hint = suggest(str(render_mode), RENDER_MODES)
            raise wrong_call("bad-option", f"there is no render mode `{render_mode}`", hint)
        if max_steps is not None and not (isinstance(max_steps, Integral) and max_steps > 0):
            raise wrong_call("bad-option", f"`max_steps` must be a whole number from 1, and is {max_steps}")
        self.render_mode = render_mode
        self._renderer = Renderer(program, source, limits)
        self._clock = Clock(program, limits) if program.time else None
        self.discount = program.time.discount if program.time else program.objective.discount
        program = (program.time and program.time.paths) or program
        self._program = program
        self._source = source
        self._max_steps = max_steps
        self._strict = strict
        self._miss_cost = _checked_miss_cost(program, miss_cost, self._clock)
        self._interpreter = Interpreter(program, limits)
        self._variables, self._objective = program.variables, program.objective
        self._sign = -1 if (self._objective.sense, self._objective.noun == "cost") in _REVERSED else 1
        with in_source(source):
            self._choices = every_action(program, limits)
        self._numbers = {choice: number for number, choice in enumerate(self._choices)}
        self._observations = Observations(program, observation)
        self.actions = [self._interpreter.label(choice) for choice in self._choices]
        self.action_space = spaces.Discrete(len(self._choices))
        self.observation_space = self._observations.space
        sign_of_values = -self._sign if self._objective.noun == "cost" else self._sign
        self._tables = Tables(program, limits, self._observations, self.actions, sign_of_values)
        self._state: State = ()
        self._step, self._is_running = 0, False
        self._stop: Stop | None = None
        self._available: list[Choice] = []

    def reset(self, *, seed: int | None = None, options: Mapping[str, Any] | None = None) -> tuple[Any, Info]:
        """Begin an episode, and return the first observation and `info`.

        To begin in a particular state, pass for example `options={"state": {"x": 1}}`.
        """
        super().reset(seed=seed)
        with in_source(self._source):
            self._enter(self._named(options["state"]) if options and "state" in options else self._first_state(), 0)
        if self._clock:
            self._clock.reset()
        self._is_running = True
        return self._observations.of(self._state, self._step), self._info()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        """Take an action, and return `(observation, reward, terminated, truncated, info)`.

        An action that is not available is replaced by the first available one or, if the environment is `strict`,
        raises an error. `info` has the visible variables in "state", the available actions in "action_mask", the action
        that was taken in "taken" and the amounts of the named terms in "terms". If the episode has terminated, "stop"
        says why.
        """
        if not self._is_running:
            raise gymnasium.error.ResetNeeded("no episode is running: call `reset`")
        if action not in self.action_space:
            raise wrong_call("bad-action", f"an action is a number from 0 to {len(self.actions) - 1}, not {action!r}")
        is_first = self._step == 0
        with in_source(self._source):
            reward, info = self._stay(self._stop) if self._stop else self._take(self._choices[int(action)])
        terminated = "stop" in info
        # Never stopping is worth 1, so 1 is paid in the first step and taken back on failure.
        if self._objective.is_safety:
            reward = is_first - (info.get("stop") == "avoid")
        reward = self._sign * float(reward) - self._miss_cost * (terminated and info["stop"] != "goal")
        observation = self._observations.of(self._state, self._step, info["terms"])
        observed = {term for each in self._program.observed for term in each.terms}
        info["terms"] = {name: float(amount) for name, amount in info["terms"].items() if name not in observed}
        truncated = not terminated and self._step >= (self._max_steps or math.inf)
        self._is_running = not terminated
        return observation, reward + 0.0, terminated, truncated, self._info() | info

    def action_masks(self) -> np.ndarray:
        """Return a Boolean for each action that says whether it is available.

        Agents that support action masking look for a method of this name.
        """
        mask = np.zeros(len(self._choices), bool)
        mask[[self._numbers[choice] for choice in self._available]] = True
        return mask

    def render(self) -> Any:
        """Return the state as text or, if `render_mode` is "rgb_array", as an image."""
        if len(self._state) != len(self._variables):
            raise gymnasium.error.ResetNeeded("there is no state to show: call `reset`")
        if self.render_mode != "rgb_array":
            return self._renderer.text(self._state)
        places = self._observations.places(self._state, self._step)
        return self._renderer.pixels(self._state, places, self._observations.sizes)

    def values(self, solution: Solved) -> Floats:
        """Return a solution's values as an array that is indexed by observation.

        The values are signed like the rewards, and are NaN where the model has no such state.
        """
        return self._tables.values(as_stored(solution.result))

    def q_values(self, solution: Solved) -> Floats:
        """Return a solution's Q-values by observation and action, with `-inf` where the action is not available."""
        return self._tables.q_values(as_stored(solution.result))

    def policy(self, table: Any) -> Callable[[Any], dict[str, float]]:
        """Turn an agent's table into a policy for `Model.evaluate`.

        `table` is indexed by observation, and holds either an action or a probability for each action. An action that
        is not available is treated as it is in `step`.
        """
        if self._program.hidden:
            raise refusals.HIDDEN.of("a table of actions")
        decide = self._tables.decider(np.array(table))

        def learned(named: Any) -> dict[str, float]:
            state = tuple(self._scalar(variable, named[variable.name]) for variable in self._variables)
            step = named["step"] if self._observations.has_step else 0
            available = self._interpreter.actions(state, step)
            shares: dict[str, float] = {}
            for action, share in decide(self._observations.index(state, step)).items():
                label = self.actions[self._numbers[self._substitute(self._choices[action], state, available)]]
                shares[label] = shares.get(label, 0.0) + share
            return shares

        return learned

    def _substitute(self, choice: Choice, state: State, available: list[Choice]) -> Choice:
        if choice in available:
            return choice
        if self._strict:
            message = f"`{self._interpreter.label(choice)}` is not available in {self._shown(state)}"
            raise wrong_call("unavailable-action", message, 'choose by `info["action_mask"]`')
        return available[0]

    def _stay(self, stop: Stop) -> tuple[float, Info]:
        """Take the only step of an episode that began in a state in which it stops."""
        info = {"stop": stop.kind, "terms": stop.terms, "taken": NO_ACTION}
        return stop.value, info | ({"duration": 0.0} if self._clock else {})

    def _take(self, choice: Choice) -> tuple[float, Info]:
        choice = self._substitute(choice, self._state, self._available)
        outcome = self._interpreter.sample(self._state, choice, self._step, self.np_random)
        info: Info = {"taken": self._numbers[choice]}
        duration, stop = 1.0, None
        if self._clock:
            outcome, duration, stop = self._clock.advance(self._state, outcome, self.np_random)
            info["duration"] = duration
        if stop or outcome.state is None:
            self._step, self._available = self._step + 1, []
        else:
            self._enter(outcome.state, self._step + 1)
            stop = self._stop
        reward = 0.0 if self._objective.noun == "probability" else outcome.reward
        if stop is None:
            return reward, info | {"terms": outcome.terms} | ({"stop": "end"} if outcome.state is None else {})
        terms = outcome.terms | {name: outcome.terms.get(name, 0.0) + amount for name, amount in stop.terms.items()}
        return reward + self.discount**duration * stop.value, info | {"stop": stop.kind, "terms": terms}

    def _enter(self, state: State, step: int) -> None:
        self._state, self._step, self._stop = state, step, self._interpreter.stop(state, step)
        if self._stop is None and step == self._objective.horizon:
            self._stop = self._interpreter.final(state)
        self._available = [] if self._stop else self._interpreter.actions(state, step)
        if not (self._stop or self._available):
            message = f"no action is available in {self._shown(state)}, which is not terminal"
            raise SpecError(Diagnostic("dead-end", None, message, "make it `terminal`, or loosen a guard"))

    def _first_state(self) -> State:
        if self._program.start is not None:
            return self._interpreter.sample_start(self.np_random)
        for _ in range(MOST_TRIES):
            state = tuple(variable.domain[int(self.np_random.integers(variable.size))] for variable in self._variables)
            if not (self._interpreter.is_obstacle(state) or self._interpreter.stop(state)):
                return state
        message = f"{MOST_TRIES:,} states were drawn, and each was an obstacle or terminal"
        raise wrong_call("no-start", message, "give the spec a `start`")

    def _named(self, named: Mapping[str, Any]) -> State:
        names = [variable.name for variable in self._variables]
        if not isinstance(named, Mapping) or set(named) != set(names):
            raise wrong_call("bad-state", f"a state is a dict with the keys {', '.join(names)}")
        state = tuple(self._scalar(variable, named[variable.name]) for variable in self._variables)
        if self._interpreter.is_obstacle(state):
            raise wrong_call("bad-state", f"{show_state(named)} is an obstacle")
        return state

    def _scalar(self, variable: Variable, given: Any) -> Number:
        value, scalar = scalar_of(given), None
        if variable.kind == "symbol":
            scalar = next((symbol for symbol in variable.domain if self._program.symbols[int(symbol)] == value), None)
        elif variable.kind == "real" and isinstance(value, Real):
            scalar = variable.snap(float(value))
        elif isinstance(value, Integral) and int(value) in variable.domain:
            scalar = int(value)
        if scalar is None:
            raise wrong_call("bad-state", f"`{variable.name}` is never {value!r}")
        return scalar

    def _info(self) -> Info:
        named = enumerate(self._interpreter.describe(self._state).items())
        visible = {name: value for place, (name, value) in named if place not in self._program.hidden}
        return {"state": visible, "action_mask": self.action_masks().astype(np.int8)}

    def _shown(self, state: State) -> str:
        return show_state(self._interpreter.describe(state))


# The interpreter counts rewards and probabilities. These objectives want less of them. Each is given by its sense and
# by whether its noun is `cost`.
_REVERSED = {("minimize", False), ("maximize", True)}


def _checked_miss_cost(program: Program, given: Any, clock: Clock | None) -> float:
    """Check `miss_cost`, which is charged for missing the goal of `until`.

    The solver gives a miss an infinite cost, which no agent can learn from.
    """
    if given is None:
        waiting = "a state in which no event can occur" if clock and clock.may_wait_for_ever else None
        if has_until(program) and (way := way_to_miss(program) or waiting):
            message = f"{way} may end an episode short of the goal, and an agent would learn that as the cheap way out"
            raise wrong_call("needs-miss-cost", message, "give `miss_cost=`, well above what reaching the goal costs")
        return 0.0
    if not has_until(program):
        raise wrong_call("bad-option", "`miss_cost` is for an objective with `until`")
    if not (isinstance(cost := scalar_of(given), Real) and 0 <= float(cost) < math.inf):
        raise wrong_call("bad-option", f"`miss_cost` must be a finite number from 0, and is {given}")
    return float(cost)

"""Lists the decisions of a Python function or dict, or of another model's solution."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np

from mdpspec.analysis.grouping import mixtures
from mdpspec.policy.listed import Decisions, Mixture
from mdpspec.results.result import Result
from mdpspec.results.stored_model import StoredModel
from mdpspec.support.wording import wrong_call
from mdpspec.tensors.graph import Offsets
from mdpspec.tensors.names import show, show_action


class State(dict[str, Any]):
    """The state that is passed to a policy function.

    Read a variable as `state["x"]` or `state.x`, and a cell of an array as `state.stock[1]`. If the model has a
    horizon, `state.step` is the current step.
    """

    __slots__ = ("_ask_step",)
    _ask_step: Callable[[], int]

    def __missing__(self, name: str) -> Any:
        if name == "step":
            return self._ask_step()
        cells = {key[len(name) + 1 : -1]: value for key, value in dict.items(self) if key.startswith(f"{name}[")}
        if not cells:
            raise KeyError(name)
        return {tuple(map(int, key.split(","))) if "," in key else int(key): value for key, value in cells.items()}

    def __getattribute__(self, name: str) -> Any:
        """Look for a state variable before a dict method, so that a variable may be called `items`."""
        if name not in self and hasattr(State, name):
            return super().__getattribute__(name)
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"there is no state variable `{name}`") from None


def of_function(model: StoredModel, function: Callable[[State], Any]) -> Decisions:
    """List the decisions of a policy function.

    If the function never reads the step, it is called only once for each state, however long the horizon is.
    """
    states, asked = model.states, set()
    known: dict[Any, int] = {}

    def ask(step: int) -> int:
        if model.horizon is None:
            raise KeyError("step")
        asked.add(step)
        return step

    def decide(indices: Offsets, step: int) -> Iterator[int]:
        ask_step = partial(ask, step)
        columns = [states.values(place, indices).tolist() for place in range(len(states.names))]
        for _, *values in zip(indices, *columns, strict=True):
            state = State(zip(states.names, values, strict=True))
            state._ask_step = ask_step
            yield known.setdefault(hashable(function(state)), len(known))

    rows = []
    for step in range(model.horizon or 1):
        indices = states.of_step(step)
        indices = indices[~states.terminal[indices]]
        rows.append((indices, np.full(len(indices), step), np.fromiter(decide(indices, step), np.int64)))
        if not (asked or states.compiled.time_expanded):
            break
    indices, steps, codes = map(np.concatenate, zip(*rows, strict=True))
    columns = [states.column(place, indices) for place in range(len(states.names))]
    found = [mixture_of(model, decision) for decision in known]
    return Decisions(columns, steps if asked or states.compiled.time_expanded else None, codes, found)


def of_mapping(model: StoredModel, actions: Mapping[Any, Any]) -> Decisions:
    """List the decisions in a dict.

    A key is the value of the only variable, or a tuple of all the variables' values.
    """
    by_text = {tuple(map(_text, key if isinstance(key, tuple) else [key])): action for key, action in actions.items()}
    return of_function(model, lambda state: by_text.get(tuple(map(_text, dict.values(state)))))


def _text(value: Any) -> str:
    return show(value.item() if isinstance(value, np.generic) else value).removesuffix(".0")


def hashable(decision: Any) -> Any:
    if isinstance(decision, np.ndarray | np.generic) and not decision.ndim:
        decision = decision.item()
    if isinstance(decision, Mapping):
        return frozenset(decision.items())
    if decision is None or isinstance(decision, str | tuple | Integral):
        return decision
    hint = 'return a label such as "bet(3)", a tuple such as ("bet", 3), or a dict of those with their probabilities'
    raise wrong_call("bad-policy", f"the policy returned {decision!r}, which is no action", hint)


def mixture_of(model: StoredModel, decision: Any) -> Mixture:
    mixture: dict[str, float] = {}
    for action, share in decision if isinstance(decision, frozenset) else [(decision, 1.0)] * (decision is not None):
        if not isinstance(share, Real):
            raise wrong_call("bad-policy", f"the policy gave {action!r} the probability {share!r}")
        label = _label(model, action)
        mixture[label] = mixture.get(label, 0.0) + float(share)
    return mixture


def _label(model: StoredModel, action: Any) -> str:
    if isinstance(action, tuple) and action:
        return show_action(
            str(action[0]), [part.item() if isinstance(part, np.generic) else part for part in action[1:]]
        )
    # Only a model that came from arrays numbers its actions for the user. In a spec, 3 would be mistaken for `bet(3)`.
    if isinstance(action, Integral) and not model.program and 0 <= int(action) < len(model.compiled.actions):
        return model.compiled.actions.label(int(action))
    return str(action)


def of_solution(model: StoredModel, solution: Result) -> Decisions:
    """List the decisions of a solution. States are matched by their variables' values, and actions by their labels."""
    theirs, ours = solution.model.states, model.states
    names = ours.names[:-1] if model.has_added_variable and not solution.model.has_added_variable else ours.names
    if missing := [name for name in theirs.names + names if (name in theirs.names) != (name in names)]:
        raise wrong_call("bad-policy", f"the solution is of another model: only one of the two has `{missing[0]}`")
    if solution.model.horizon is not None and model.horizon is None:
        raise wrong_call("bad-policy", "the solution depends on the step, and this model has no horizon")
    known: dict[frozenset[tuple[str, float]], int] = {}
    numbers = {symbol: number for number, symbol in enumerate(ours.table.symbols)}
    renumbered = np.array([numbers.get(symbol, -1) for symbol in theirs.table.symbols], np.int64)
    pages: list[tuple[np.ndarray, ...]] = []
    switches: dict[int, Any] = {}
    for stage in solution.at_time(None).every_step():
        for ids in stage.pages(stage.known):
            before = sum(len(page[0]) for page in pages) if stage.has_switches else 0
            switches |= {before + place: each for place, each in stage.switches(ids).items()}
            groups, found = mixtures(stage.choices(ids), theirs.actions)
            codes = np.array([known.setdefault(frozenset(mixture.items()), len(known)) for mixture in found], np.int64)
            states = stage.model.named(ids)
            scalars = [(theirs.variables[place].kind, states.column(place)) for place in map(theirs.names.index, names)]
            columns = [renumbered[column] if kind == "symbol" else column for kind, column in scalars]
            pages.append((np.full(len(ids), stage.step), codes[groups], *columns))
    steps, codes, *columns = map(np.concatenate, zip(*pages, strict=True))
    by_step = None if solution.model.horizon is None else steps
    return Decisions(columns, by_step, codes, list(map(dict, known)), switches=switches)

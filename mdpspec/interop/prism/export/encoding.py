"""Decides how a model and its objective are exported: the type of model, its extra states, and the property."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mdpspec.diagnostics import Diagnostic, LimitError, UsageError
from mdpspec.interop.prism.names import Names
from mdpspec.results.stored_model import StoredModel
from mdpspec.solve import choices_in_mecs, flatten
from mdpspec.support import refusals
from mdpspec.tensors.compiled import expect_no_endless_rates
from mdpspec.tensors.graph import Tensors, Timing

MOST_STATES, MOST_TRANSITIONS = 100_000, 2_000_000

# No action may be named after a keyword of PRISM or Storm, or after a name that the export declares.
_TAKEN = """A bool C ceil clock const ctmc ctmdp double dtmc E endinit endinvariant endmodule endobservables endplayer
endrewards endsystem F false filter floor formula func G global I init int invariant label log ma max mdp min mod module
nondeterministic observable observables of P player Pmax Pmin pomdp popta pow prob probabilistic pta R rate rewards Rmax
Rmin round S smg stochastic system true U W X s t states steps begin stop finish"""

Outcomes = Sequence[tuple[int, float]]


class Choice(NamedTuple):
    state: int
    label: str
    reward: float
    outcomes: Outcomes
    duration: float = 0.0  # expected, in a model with time


class Encoding:
    """A model in PRISM's terms, with up to three states after its own.

    In `done`, everything has been paid. In `lost`, a goal has been missed. A third state draws a random start.
    """

    def __init__(self, model: StoredModel) -> None:
        if model.program and model.program.objective.conditions:
            raise _no_property("an objective with `subject to`")
        refusals.expect_the_mean(model.attitude, "the PRISM export")
        expect_no_endless_rates(model.compiled.tensors, "an export")
        self.model = model
        self.tensors = tensors = model.compiled.tensors
        self.criterion = criterion = tensors.criterion
        _require_small(tensors.states, MOST_STATES, "states")
        self.done = tensors.states
        self.lost = tensors.states + 1
        self.ended = self.lost if criterion.kind == "until" else self.done
        start = model.compiled.start
        self.start: Outcomes = list(zip(start[0].tolist(), start[1].tolist(), strict=True)) if start else []
        self.is_drawn = len(self.start) > 1
        self.type = self._type()
        self.time_limit = tensors.timing.horizon if tensors.timing else None
        if tensors.timing and self.time_limit is not None:
            self._require_plain_horizon(tensors.timing)
        pays_last = criterion.kind == "total" and _pays_last(tensors)
        # `C<=k` has no place for what is paid when the horizon runs out, and Storm has no `G<=k`.
        self.counts_steps = criterion.horizon is not None and (pays_last or criterion.kind == "safety")
        self.reads_final = self.time_limit is not None and pays_last
        self.sign, self.until_done = _summing(tensors, self.counts_steps)

    def _type(self) -> str:
        """Choose PRISM's model type. With time, the jump chain serves unless there is an average or a horizon."""
        timing = self.tensors.timing
        is_chain = (np.diff(self.tensors.graph.first[: self.done + 1]) <= 1).all()
        if timing and is_chain and (timing.duration > 0).all():
            return "ctmc"
        if timing and self.criterion.kind == "average":
            return "ma"
        return "dtmc" if is_chain else "mdp"

    def _require_plain_horizon(self, timing: Timing) -> None:
        """PRISM bounds time only in a `ctmc`, and one property counts either what accrues or what holds at the end."""
        tensors = self.tensors
        obstacles = {
            "choices, steps of no time or a drawn start": self.type != "ctmc" or self.is_drawn,
            "a discount": timing.discount < 1,
        }
        if self.criterion.kind == "total":
            accrues = tensors.reward.any() or tensors.terminal_value.any()
            pays_at_once = timing.at_once is not None and timing.at_once.any()
            initial = [state for state, _ in self.start] or slice(None)
            obstacles |= {
                "rewards in actions or rules": bool(pays_at_once or timing.final is not None),
                "both a `final reward` and others": bool(accrues and _pays_last(tensors)),
                "an initial state that is a terminal and pays": bool(tensors.terminal_value[initial].any()),
            }
        for what, is_there in obstacles.items():
            if is_there:
                raise _no_property(f"a horizon in real time with {what}")

    def formula(self) -> str:
        criterion = self.criterion
        optimum = "" if self.type in ("dtmc", "ctmc") else "max" if criterion.maximize == (self.sign > 0) else "min"
        bound = ""
        if self.time_limit is not None:
            bound = f"<={self.time_limit!r}"
        elif criterion.horizon is not None and not self.counts_steps:
            bound = f"<={criterion.horizon + self.is_drawn}"
        if criterion.kind == "probability":
            return f'P{optimum}=? [ F{bound} "goal" ]'
        if criterion.kind == "safety":
            return f'P{optimum}=? [ G{bound} !"bad" ]'
        if self.reads_final:
            return f"R=? [ I={self.time_limit!r} ]"
        if criterion.kind == "average":
            return f"R{optimum}=? [ S ]"
        return f'R{optimum}=? [ F "done" ]' if self.until_done else f"R{optimum}=? [ C{bound} ]"

    def goals(self) -> list[int]:
        return [] if self.tensors.goal is None else self.tensors.goal.nonzero()[0].tolist()

    def choices(self) -> Iterator[Choice]:
        flat, actions = flatten(self.tensors, self.model.limits), self.model.compiled.actions
        _require_small(int(flat.graph.row_start[flat.choices]), MOST_TRANSITIONS, "transitions")
        first, row_start = flat.graph.first.tolist(), flat.graph.row_start.tolist()
        names, goals = Names(frozenset(_TAKEN.split())), set(self.goals())
        labels = [names.claim(_identifier(actions.label(action))) for action in range(len(actions))]
        timing = self.tensors.timing
        durations = timing.duration.tolist() if timing else [0.0] * flat.choices
        # Before a horizon in real time, a terminal state must be paid for on arrival.
        on_arrival = flat.terminal_value * (self.time_limit is not None)
        for state in range(self.done):
            if first[state] == first[state + 1]:
                target = self.done if state in goals else self.ended
                yield Choice(state, "stop", float(flat.terminal_value[state] - on_arrival[state]), [(target, 1.0)])
            for choice in range(first[state], first[state + 1]):
                row = slice(row_start[choice], row_start[choice + 1])
                outcomes = self._outcomes(flat.graph.column[row].tolist(), flat.graph.probability[row].tolist())
                reward = float(flat.reward[choice] + sum(p * on_arrival[s] for s, p in outcomes if s < self.done))
                yield Choice(state, labels[actions.of_choice[choice]], reward, outcomes, durations[choice])
        yield from (Choice(state, "", 0.0, [(state, 1.0)], 1.0) for state in (self.done, self.lost))
        if self.is_drawn:
            yield Choice(self.lost + 1, "begin", 0.0, self.start)

    def _outcomes(self, targets: list[int], probabilities: list[float]) -> Outcomes:
        discount = self.criterion.discount
        outcomes = {
            self.ended if s == self.done else s: discount * p for s, p in zip(targets, probabilities, strict=True)
        }
        outcomes[self.done] = outcomes.get(self.done, 0.0) + (1 - discount)
        return [(target, probability) for target, probability in outcomes.items() if probability > 0]


def _summing(tensors: Tensors, counts_steps: bool) -> tuple[int, bool]:
    """Return the sign to give the rewards, and whether the property sums them with `F "done"` instead of `C`.

    Under `F`, missing the goal is worth +inf. `C` without a bound takes no negative rewards.
    """
    criterion = tensors.criterion
    if criterion.kind == "until":
        return (1 if criterion.missed > 0 else -1), True
    if criterion.kind != "total" or criterion.horizon is not None:
        return 1, counts_steps
    paid = np.append(tensors.reward, tensors.terminal_value)
    if criterion.discount < 1 or (paid >= 0).all():
        return 1, criterion.discount < 1
    looping = choices_in_mecs(tensors)
    for sign in (1, -1):
        if (sign * tensors.reward[looping] > 0).all():
            return sign, True
    return (-1 if (paid <= 0).all() else 1), False


def _pays_last(tensors: Tensors) -> bool:
    if tensors.final_value is None:
        return False
    # In real time, a terminal state has been paid for on arrival.
    return bool(tensors.final_value[~tensors.is_terminal].any() if tensors.timing else tensors.final_value.any())


def _no_property(what: str) -> UsageError:
    return refusals.NO_PROPERTY.of(what)


def _require_small(number: int, most: int, noun: str) -> None:
    if number > most:
        message = f"the model has {number:,} {noun}, and a PRISM export lists at most {most:,}"
        raise LimitError(Diagnostic("limit-export", None, message, "make it smaller with `--set`, or write `.npz`"))


def _identifier(action: str) -> str:
    return action.replace(", ", "_").replace("-", "minus_").replace(")", "").replace("(", "_") or "step"

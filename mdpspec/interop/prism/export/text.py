"""Writes the lines of an exported model."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence
from decimal import Decimal, localcontext
from itertools import count, groupby

from mdpspec.diagnostics import printable
from mdpspec.interop.prism.export.encoding import Choice, Encoding, Outcomes
from mdpspec.tensors.names import show_state


def lines(encoding: Encoding) -> Iterator[str]:
    choices, tensors = list(encoding.choices()), encoding.tensors
    yield from (f"// {line}".rstrip() for line in _header(encoding, choices))
    yield from ("", encoding.type, "")
    yield from _states(encoding, choices)
    if encoding.counts_steps:
        yield from _counter(encoding, choices)
    if not encoding.start:  # Where `step` is part of the state, the states of step 0 come first.
        yield f"\ninit s<{len(encoding.model.states.of_step(0))}{' & t=0' * encoding.counts_steps} endinit"
    yield from ("", f'label "done" = s={encoding.done};')
    if encoding.criterion.kind == "probability":
        yield f'label "goal" = {_among(encoding.goals())};'
    elif encoding.criterion.kind == "safety":
        bad = tensors.is_terminal & (tensors.terminal_value == 0)
        yield f'label "bad" = {_among(bad.nonzero()[0].tolist())};'
    else:
        yield from ("", f'rewards "{encoding.model.noun}"', *(_rewards(encoding, choices) or ["  true : 0;"]))
        yield "endrewards"


def _header(encoding: Encoding, choices: Sequence[Choice]) -> Iterator[str]:
    model, criterion = encoding.model, encoding.criterion
    yield from (printable(f"{model.name}: {model.objective}"), "", encoding.formula(), "")
    notes = ["The property above gives " + ("minus " if encoding.sign < 0 else "") + "the value of that objective."]
    if not encoding.start:
        notes.append("The spec has no start, so each of its states is initial.")
    if criterion.discount < 1:
        notes.append("The discount is the probability that a step is not the last.")
    if encoding.type in ("ctmc", "ma"):
        notes.append("Each step keeps its mean length, and is paid for as a whole.")
    elif encoding.tensors.timing:
        notes.append("This is the jump chain, whose rewards count what accrues over each step.")
    if any(encoding.sign * choice.reward < 0 for choice in choices) and not criterion.is_chance:
        notes.append("Some rewards are negative, which PRISM may refuse, and so does Storm under an unbounded `C`.")
    yield from textwrap.wrap(" ".join(notes), 110)


def _states(encoding: Encoding, choices: Sequence[Choice]) -> Iterator[str]:
    last = encoding.lost + encoding.is_drawn
    first = f" init {last if encoding.is_drawn else encoding.start[0][0]}" if encoding.start else ""
    waiting = sum(choice.duration > 0 for choice in choices) if encoding.type == "ma" else 0
    yield from ("module states", f"  s : [0..{last + waiting}]{first};")
    waits = count(last + 1)
    for state, its_choices in groupby(choices, lambda choice: choice.state):
        yield f"\n  // {_described(encoding, state)}"
        for choice in its_choices:
            yield from _commands(encoding.type, choice, waits)
    if encoding.counts_steps:
        yield f"\n  [finish] s<{encoding.done} -> (s'={encoding.done});"
    yield "endmodule"


def _described(encoding: Encoding, state: int) -> str:
    if state < encoding.done:
        return printable(show_state(encoding.model.compiled.states.state(state)))
    return ("done", "a goal is missed", "before the start")[state - encoding.done]


def _commands(model_type: str, choice: Choice, waits: Iterator[int]) -> Iterator[str]:
    """In a Markov automaton, a choice that takes time leads to a state of its own, in which that time passes."""
    head = f"  [{choice.label}] s={choice.state} ->"
    if model_type == "ctmc":
        yield f"{head} {_rates(choice.outcomes, choice.duration or 1.0)};"
    elif model_type == "ma" and choice.duration:
        waiting = next(waits)
        yield f"{head} (s'={waiting});"
        yield f"  <> s={waiting} -> {_rates(choice.outcomes, choice.duration)};"
    else:
        yield f"{head} {_updates(choice.outcomes)};"


def _counter(encoding: Encoding, choices: Sequence[Choice]) -> Iterator[str]:
    horizon = encoding.criterion.horizon
    yield from ("", "module steps", f"  t : [0..{max(horizon or 0, 1)}];")
    for label in dict.fromkeys(choice.label for choice in choices if choice.state < encoding.done):
        yield f"  [{label}] t<{horizon} -> (t'=t+1);"
    yield from (f"  [finish] t={horizon} -> true;", "endmodule")


def _rewards(encoding: Encoding, choices: Sequence[Choice]) -> list[str]:
    final = encoding.tensors.final_value
    finals = [] if final is None else list(enumerate(final.tolist()))
    if encoding.reads_final:
        return [f"  s={state} : {value!r};" for state, value in finals if value]
    paid = [(choice.label, choice.state, choice.reward) for choice in choices]
    if encoding.counts_steps:
        paid += [("finish", state, value) for state, value in finals]
    return [f"  [{label}] s={state} : {encoding.sign * reward!r};" for label, state, reward in paid if reward]


def _updates(outcomes: Outcomes) -> str:
    """The likeliest outcome takes up the rounding, so that the sum is 1 in exact arithmetic too."""
    exact = {target: Decimal(repr(probability)) for target, probability in outcomes}
    if len(exact) == 1:
        return f"(s'={next(iter(exact))})"
    with localcontext(prec=400):
        exact[max(exact, key=exact.__getitem__)] += 1 - sum(exact.values())
        return " + ".join(f"{probability.normalize():g}:(s'={target})" for target, probability in exact.items())


def _rates(outcomes: Outcomes, duration: float) -> str:
    return " + ".join(f"{probability / duration!r}:(s'={target})" for target, probability in outcomes)


def _among(states: Sequence[int]) -> str:
    """Write a condition that holds in these states. It is bracketed in halves, since parsers recurse on a long `|`."""
    if len(states) > 8:
        return f"({_among(states[: len(states) // 2])}) | ({_among(states[len(states) // 2 :])})"
    return " | ".join(f"s={state}" for state in states) or "false"

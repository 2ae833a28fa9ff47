"""Generates whole random specs as text."""

from __future__ import annotations

from collections.abc import Sequence

from hypothesis import strategies as st

from mdpspec.testing.bodies import Body, Cell, Style, block
from mdpspec.testing.expressions import SYMBOLS, Names

OBJECTIVES = ("discount", "total", "until", "horizon", "average", "probability", "deadline", "safety")

_PRELUDE = (
    "param P = 0.25 in 0.0..1.0",
    "let DEMAND = [{0: 0.75, 2: 0.25}, {1: 0.5, 2: 0.5}]",
    "let gap(u, v) = abs(u - v)",
)
# The forms of an action's arguments, each with the kind and text of the expressions that it makes available. None of
# their domains is ever empty.
_ARGUMENTS = (
    ("", "integers", ()),
    ("(k in 0..1)", "integers", ("k",)),
    ("(k in 0..clamp(<int>, 0, 2))", "integers", ("k",)),
    ("(k in [2, -1])", "integers", ("k",)),
    ("(k in 0..1, j in 0..k)", "integers", ("k", "j")),
    ("(k in [i for i in 0..2 if i == 0 or i <= <int>])", "integers", ("k",)),
    ("(picks[1..2] in bool)", "booleans", ("picks[1]", "any(picks)")),
    ("(picks[i in 1..2] in 0..clamp(<int>, 0, i))", "integers", ("picks[2]", "sum(picks)")),
    ("(share in 0..0.2 by 0.1)", "reals", ("share",)),
    ("(eager in bool)", "booleans", ("eager",)),
    (f"(tone in {{{', '.join(SYMBOLS)}}})", "symbols", ("tone",)),
)


@st.composite
def specs(
    draw: st.DrawFn,
    objectives: Sequence[str] = OBJECTIVES,
    *,
    most_states: int = 24,
    most_actions: int = 3,
    most_outcomes: int = 48,
    faults: bool = False,
    time: bool = False,
    conditions: bool = False,
) -> str:
    """Generate the text of a spec that builds and has well-defined values.

    `objectives` is a subset of `OBJECTIVES`, where "deadline" is a probability within a horizon, and "safety" is
    `avoid` alone. `most_actions` limits the number of `action` declarations, and `most_outcomes` roughly limits the
    outcomes of one step.

    With `faults`, a spec still passes the type check, but may divide by zero, leave a domain or the like in some state.
    With `time`, it has events or durations. With `conditions`, it has a `start` and one or two conditions under
    `subject to`, which may be infeasible.
    """
    names = Names(draw, faults)
    objective = names.pick(objectives)
    variables, cells = _variables(names, most_states)
    for cell in reversed(cells):
        names = names.adding(cell.kind, cell.name)
    timeless = names
    has_horizon = objective in ("horizon", "deadline")
    only_events = time and has_horizon  # Only a Markov chain can have a horizon in real time.
    events = only_events or (time and names.one_in(2))
    if has_horizon and not time and names.one_in(2):
        names = names.adding("integers", "step")

    always_ends = objective == "total" and names.one_in(2)
    only = {"until": "cost", "total": None if always_ends else names.pick(["cost", "reward"])}.get(objective)
    style = Style(may_leave=names.one_in(3), only=only)
    actions = (
        0 if only_events else names.pick([*range(min(2, most_actions), most_actions + 1), 1, 0][: 3 * most_actions + 1])
    )
    parts = [
        *_PRELUDE,
        *variables,
        *([_start(names, cells)] if conditions or names.one_in(2) else []),
        *([] if only_events else _dynamics(names, cells, style, actions, 4 if events else most_outcomes)),
        *(_after(names, cells, style, actions) for _ in range(0 if only_events else names.pick([0, 0, 0, 1, 2]))),
        *(_events(names, cells, style, actions) if events else _durations(names, style) if time else []),
        *(["rule { chance { 0.25: end; otherwise: reward 0 } }"] if always_ends else []),
        *_regions(names, timeless, cells, style),
        *(_final(names, style) if objective == "horizon" else []),
        *(_payments_per_time(names, style) if time else []),
        *([] if events else _step_payments(names, cells, style)),
        _objective(names, cells[0], objective, chain=not actions, time=time),
    ]
    if conditions:
        parts += _conditions(names, " per time" * events)
    parts += _figures(names, "\n".join(parts))
    return "\n".join(parts) + "\n"


def _variables(names: Names, most_states: int) -> tuple[list[str], list[Cell]]:
    low, size = names.pick([0, 1, -2]), names.pick(range(2, max(min(most_states, 6), 2) + 1))
    cells = [Cell("x", "integers", range(low, low + size))]
    lines = [f"state x {cells[0].domain}"]
    others = [
        (3, "y", [Cell("y", "integers", range(3))]),
        (5, "z", [Cell("z", "integers", range(-1, 4))]),
        (2, "on", [Cell("on", "booleans")]),
        (3, "mood", [Cell("mood", "symbols")]),
        (3, "gear", [Cell("gear", "integers", [4, -1, 2])]),
        (3, "price", [Cell("price", "reals", [0.1, 0.2, 0.3], "in 0.1..0.3 by 0.1")]),
        (3, "level", [Cell("level", "reals", [0.0, 0.5, 1.0], "on linspace(0, 1, 3)")]),
        (4, "bin[1..2]", [Cell(f"bin[{index}]", "integers", range(2)) for index in (1, 2)]),
    ]
    for _ in range(names.pick([1, 0, 2, 3])):
        factor, declared, more = others.pop(names.pick(range(len(others))))
        if size * factor <= most_states:
            size *= factor
            cells += more
            lines.append(f"state {declared} {more[0].domain}")
    return lines, cells


def _start(names: Names, cells: Sequence[Cell]) -> str:
    """Generate a `start` block. `x` starts at its first value, which is never an obstacle."""
    lines = [f"x = {cells[0].values[0]}"]
    for cell in cells[1:]:
        values = {"booleans": ("false", "true"), "symbols": SYMBOLS}.get(cell.kind, cell.values)
        forms = [f"= {values[0]}", f"~ {{{values[0]}: 0.25, {values[-1]}: 0.75}}"]
        lines.append(f"{cell.name} {names.pick(forms + ['= 0.125'] * cell.written.startswith('on'))}")
    return block("start", lines)


def _dynamics(names: Names, cells: Sequence[Cell], style: Style, actions: int, outcomes: int) -> list[str]:
    if not actions:
        return [block("rule", Body(style, outcomes).lines(names, cells, may_end=True))]
    ruled = names.pick([0, 0, 1]) if len(cells) > 1 else 0
    own, shared = cells[: len(cells) - ruled], cells[len(cells) - ruled :]
    rule_outcomes = 3 if shared else 1
    parts = [_action(names, own, place, Body(style, outcomes // rule_outcomes)) for place in range(actions)]
    if shared or names.one_in(4):
        head = names.fill("rule", "rule act0", "rule when <bool>")
        parts.insert(names.pick([actions, 0]), block(head, Body(style, rule_outcomes).lines(names, shared, depth=1)))
    return parts


def _action(names: Names, cells: Sequence[Cell], place: int, body: Body) -> str:
    """Generate an action. The first action has no guard, so that no state is a dead end."""
    arguments, kind, given = names.pick(_ARGUMENTS)
    head = f"action act{place}{names.fill(arguments, depth=0)}"
    names = names.adding(kind, *given)
    if place and names.one_in(2):
        head += f" when {names.condition()}"
    return block(head, body.lines(names, cells[names.one_in(6) :], may_end=True))


def _after(names: Names, cells: Sequence[Cell], style: Style, actions: int) -> str:
    head = names.fill("after", "after when <bool>", *["after act0"] * bool(actions))
    return block(head, Body(style, 2).lines(names, [names.pick(cells)], depth=1, may_end=True))


def _events(names: Names, cells: Sequence[Cell], style: Style, actions: int) -> list[str]:
    """Generate some events. The first event can always occur, so that no step lasts for ever."""
    parts = []
    for place in range(names.pick([2, 1, 3])):
        arguments, kind, given = names.pick(_ARGUMENTS)
        scope = names.adding(kind, *given)
        during = " during act0" * bool(place and actions and names.one_in(2))
        rate = scope.fill("1", "(0.5 + abs(<int>))", "0.01", *["abs(<int>)", "3 when <bool>"] * bool(place), depth=0)
        head = f"event tick{place}{names.fill(arguments, depth=0)}{during} rate {rate}"
        parts.append(block(head, Body(style, 3).lines(scope, cells[names.one_in(3) :], depth=1, may_end=True)))
    return parts


def _durations(names: Names, style: Style) -> list[str]:
    forms = ["duration 1.5", "duration 0.5 + abs(<int>)", "chance { <p>: duration 0.25; otherwise: duration 3 }"]
    return [block("rule", [names.fill(*forms), *_payments_per_time(names, style)])]


def _regions(names: Names, timeless: Names, cells: Sequence[Cell], style: Style) -> list[str]:
    def paid(scope: Names, named: bool = False) -> str:
        return f" {style.payment(scope, 1, named)}" if names.one_in(2) else ""

    first = cells[0].values[0]
    terminals = names.pick([0, 0, 1, 2])
    lines = [f"terminal {_place(names, cells[0])}{paid(names, named=terminals > 1)}" for _ in range(terminals)]
    if style.may_leave:
        lines.append(f"obstacle outside{paid(timeless)}")
    for _ in range(names.pick([0, 0, 1, 2])):
        lines.append(f"obstacle x != {first} and {_place(timeless, cells[0])}{paid(timeless)}")
    return lines


def _place(names: Names, cell: Cell) -> str:
    """Generate a condition that is false in most states."""
    value = names.pick(cell.values[::-1])
    return names.fill(f"x == {value}", f"x == {value} and <bool>")


def _final(names: Names, style: Style) -> list[str]:
    return [f"final {style.payment(names)}{names.fill('', ' when <bool>')}"] if names.one_in(2) else []


def _payments_per_time(names: Names, style: Style) -> list[str]:
    return [f"{style.payment(names)} per time{names.fill('', ' when <bool>')}" for _ in range(names.pick([1, 0, 2]))]


def _conditions(names: Names, unit: str) -> list[str]:
    """Generate a `subject to` clause and the measures that it reads. The first line continues the objective."""
    written = [f"used <= {names.pick([2, 0.5, 10])}", f"2 * met >= used - {names.pick([1, 0])}"]
    terms = [f"measure {name}: {names.condition()}{unit}" for name in ("used", "met")]
    return [f"  subject to {', '.join(written[: names.pick([1, 2])])}", *terms]


def _step_payments(names: Names, cells: Sequence[Cell], style: Style) -> list[str]:
    for cell in reversed(cells):
        names = names.adding(cell.kind, cell.primed)
    return [style.step_payment(names) for _ in range(names.pick([1, 0, 2]))]


def _figures(names: Names, text: str) -> list[str]:
    terms = [term for term in ("gain", "fee", "tally") if f" {term}: " in text]
    shown = ["value() + <real>", "value() - value(x = x + 1) when <bool>", *(f"expected({term})" for term in terms)]
    lines = [f"show figure: {names.fill(*shown)}"] if names.one_in(5) else []
    return lines + (
        [f"report double: 2 * {names.pick(terms)}"] if terms and "start {" in text and names.one_in(4) else []
    )


def _objective(names: Names, cell: Cell, objective: str, chain: bool, time: bool) -> str:
    sense = "expect" if chain and names.one_in(2) else names.pick(["maximize", "minimize"])
    horizon = f"horizon {names.pick([2.5, 0.5, 3] if time else [3, 1, 5, 2])}"
    if objective in ("probability", "deadline"):
        avoid = f" avoid {_place(names, cell)}" if names.one_in(2) else ""
        return f"{sense} probability reach {_place(names, cell)}{avoid}" + f" {horizon}" * (objective == "deadline")
    if objective == "safety":
        return f"{sense} probability avoid {_place(names, cell)}" + f" {horizon}" * (not time and names.one_in(3))
    if objective == "until":
        return f"{sense} cost until {_place(names, cell)}"
    noun = names.pick(["reward", "cost"])
    forms = {
        "discount": [f"{noun} discount {discount}" for discount in (0.9, 0.5, 0.99, 0.1 if time else 0)],
        "total": [noun],
        "horizon": [f"{noun} {horizon}", f"{noun} {horizon} discount 0.5"],
        "average": [f"average {noun}"],
    }
    return f"{sense} {names.pick(forms[objective])}"

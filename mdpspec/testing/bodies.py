"""Generates random bodies as text. A body sets each variable at most once, and never after reading it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

from mdpspec.testing.expressions import SYMBOLS, Names

# Distributions over integers, each with its approximate number of outcomes.
_LAWS = (
    (2, "{0: 0.5, 1: 0.5}"),
    (3, "binomial(2, <p>)"),
    (3, "uniform(0..2)"),
    (11, "poisson(0.25)"),
    (4, "binomial(clamp(<int>, 0, 3), <p>)"),
    (3, "{<int>: 0.25, <int>: 0.25, -1: 0.5}"),
    (3, "weighted({0: 1, 1: abs(<int>), 3: 2})"),
    (3, "uniform(0..clamp(<int>, 0, 2))"),
    (3, "uniform([<int>, 1, 1])"),
    (3, "hypergeometric(5, 2, clamp(<int>, 0, 5))"),
    (2, "DEMAND[<int> % 2]"),
    (14, "poisson(clamp(<int>, 0, 2) / 4)"),
    (12, "geometric(if <bool> then 0.95 else 1)"),
    (13, "negative_binomial(1 + <int> % 2, 0.95)"),
    (5, "rounded_normal(clamp(<int>, -2, 2), 0.3)"),
    (6, "rounded_gamma(1 + <int> % 2, 0.3)"),
)
# Other kinds of draw. Each row holds the number of outcomes, the statement, and the kind and text of the expressions
# that it makes available. `@` stands for the name that is drawn.
_OTHER_DRAWS = (
    (2, "@ ~ bernoulli(<p>)", "booleans", ("@",)),
    (2, "(@, @b) ~ {(0, 1): 0.25, (<int>, -1): 0.75}", "integers", ("@", "@b")),
    (4, "@[i in 1..2] ~ binomial(1, <p> / i)", "integers", ("@[1]", "sum(@)")),
    (6, "@ ~ multinomial(clamp(<int>, 0, 2), [0.5, 0.25, 0.25])", "integers", ("@[0]", "@[2]")),
    (3, "@ ~ normal(<int>, 0.5, 3)", "reals", ("@",)),
    (2, "@ ~ lognormal(0, 0.25, 2)", "reals", ("@",)),
)


@dataclass(frozen=True)
class Cell:
    """One scalar of the state."""

    name: str
    kind: str  # the list in `Names` that it belongs to
    values: Sequence[float] = ()  # the possible values, if the cell is a number
    written: str = ""  # the text of the domain, if it is not derived from `values`

    @property
    def primed(self) -> str:
        stem, bracket, index = self.name.partition("[")
        return f"{stem}'{bracket}{index}"

    @property
    def domain(self) -> str:
        """The text of the domain, with the `in` or `on` before it."""
        if self.written:
            return self.written
        if self.kind != "integers":
            return "in bool" if self.kind == "booleans" else f"in {{{', '.join(SYMBOLS)}}}"
        return f"in {self.values[0]}..{self.values[-1]}" if isinstance(self.values, range) else f"in {self.values}"


@dataclass(frozen=True)
class Style:
    """The rules that all the bodies of one spec must follow."""

    may_leave: bool  # whether a step may take a variable out of its domain
    # This is "reward" or "cost" if all payments must have one sign, so that every state's value is well defined.
    only: str | None

    def payment(self, names: Names, depth: int = 2, named: bool = False) -> str:
        word = self.only or names.pick(["reward", "cost"])
        label = ("gain: " if word == "reward" else "fee: ") if named or names.one_in(4) else ""
        return f"{word} {label}" + (f"abs({names.real(depth)})" if self.only else names.real(depth))

    def step_payment(self, names: Names) -> str:
        text = f"measure tally: {names.real(1)}" if names.one_in(6) else self.payment(names)
        return text + (f" when {names.condition()}" if names.one_in(3) else "")


def block(head: str, lines: Sequence[str]) -> str:
    inner = "\n".join(lines).replace("\n", "\n  ")
    return f"{head} {{\n  {inner}\n}}"


class Body:
    """Writes one body, whose draws together have about `outcomes` outcomes at most."""

    def __init__(self, style: Style, outcomes: int) -> None:
        self._style = style
        self._outcomes = outcomes
        self._numbers = count(1)

    def lines(self, names: Names, cells: Sequence[Cell], depth: int = 2, may_end: bool = False) -> list[str]:
        lines: list[str] = []
        left = list(cells)
        while left:
            names = self._locals(names, lines, most=depth + 1)
            taken = left[: names.pick([1, 1, 2])]
            left = left[len(taken) :]
            lines += self._sets(names, taken, depth)
            for cell in taken:
                names = names.adding(cell.kind, cell.primed) if names.one_in(3) else names
        if not lines or names.pick([False, True, True]):
            names = self._locals(names, lines, most=1)
            lines.append(self._style.step_payment(names))
        if may_end and names.one_in(5):
            lines.append(names.fill("if <bool> { end }", "chance { <p>: end; otherwise: reward 0 }", "end"))
        return lines

    def _spend(self, outcomes: int) -> bool:
        if outcomes > self._outcomes:
            return False
        self._outcomes //= outcomes
        return True

    def _locals(self, names: Names, lines: list[str], most: int) -> Names:
        """Append up to `most` draws to `lines`, and return the names that are then in scope.

        A draw may be followed by a `let` that combines it with earlier values, as the stages of a step do.
        """
        for _ in range(names.pick(range(most + 1))):
            name = f"d{next(self._numbers)}"
            outcomes, law = names.pick(_LAWS)
            other_outcomes, other, kind, given = names.pick(_OTHER_DRAWS)
            if names.one_in(3) and self._spend(other_outcomes):
                lines.append(names.fill(other.replace("@", name)))
                names = names.adding(kind, *(each.replace("@", name) for each in given))
            elif self._spend(outcomes):
                lines.append(f"{name} ~ {names.fill(law, depth=0)}")
                names = self._merged(names, lines, name)
        return names

    def _merged(self, names: Names, lines: list[str], drawn: str) -> Names:
        if names.one_in(3):
            return names.adding("integers", drawn)
        merged = names.fill("min(<int>, @)", "max(<int> - @, 0)", "min(<int> + @, 3)", "<int> + @", depth=0)
        lines.append(f"let {drawn}k = {merged.replace('@', drawn)}")
        return names.adding("integers", f"{drawn}k")

    def _sets(self, names: Names, cells: Sequence[Cell], depth: int) -> list[str]:
        form = names.pick(["plain", "plain", "chance", "if", "draw"] if depth else ["plain", "draw"])
        if form == "chance" and self._spend(3):
            return [self._chance(names, cells, depth - 1)]
        if form == "if":
            heads = [f"if {names.condition()}", f"else if {names.condition()}", "else"]
            kept = names.pick([(0, 2), (0,), (0, 1, 2)])
            bodies = self._alternatives(names, cells, depth - 1, len(kept))
            return [" ".join(block(heads[place], body) for place, body in zip(kept, bodies, strict=True))]
        if [cell.name for cell in cells] == ["bin[1]", "bin[2]"] and names.one_in(2):
            return [names.fill("bin' = [(<int> + i) % 2 for i in 1..2]")]
        if form == "draw" and self._spend(2 ** len(cells)):
            return [f"{cell.primed} ~ {self._law(names, cell)}" for cell in cells]
        targets, values = [cell.primed for cell in cells], [self._value(names, cell) for cell in cells]
        return [f"({', '.join(targets)}) = ({', '.join(values)})" if len(cells) > 1 else f"{targets[0]} = {values[0]}"]

    def _chance(self, names: Names, cells: Sequence[Cell], depth: int) -> str:
        heads = names.pick([["<p>", "otherwise"], ["0.7", "0.2", "0.1"], ["<p> / 2", "0.5", "otherwise"]])
        bodies = self._alternatives(names, cells, depth, len(heads))
        return block("chance", [block(f"{names.fill(head)}:", body) for head, body in zip(heads, bodies, strict=True)])

    def _alternatives(self, names: Names, cells: Sequence[Cell], depth: int, branches: int) -> list[list[str]]:
        """Generate the bodies of several branches.

        Only one of them runs, so each may use all the outcomes that are left.
        """
        bodies, before, left = [], self._outcomes, []
        for _ in range(branches):
            self._outcomes = before
            bodies.append(self.lines(names, cells[: len(cells) - names.one_in(4)], names.pick([0, depth])))
            left.append(self._outcomes)
        self._outcomes = min(left)
        return bodies

    def _value(self, names: Names, cell: Cell) -> str:
        if cell.kind == "booleans":
            return names.condition()
        if cell.kind == "symbols":
            return f"(if {names.condition()} then {names.pick(SYMBOLS)} else {names.pick([*names.symbols, *SYMBOLS])})"
        values = cell.values
        forms = [f"{list(values)}[<int> % {len(values)}]"]
        if cell.written.startswith("on"):
            forms[:0] = [f"clamp({moved}, {values[0]}, {values[-1]})" for moved in (f"{cell.name} + 0.125", "<real>")]
        if isinstance(values, range):
            ends = f"{values[0]}, {values[-1]}"
            forms[:0] = [
                f"clamp({moved}, {ends})" for moved in (f"{cell.name} + <int>", f"{cell.name} - <int>", "<int>")
            ]
        if self._style.may_leave or (names.faults and names.one_in(6)):
            forms[:0] = [f"{cell.name} + <int>", f"{cell.name} - <int>"]
        return names.fill(*forms, depth=names.pick([0, 1, 2]))

    def _law(self, names: Names, cell: Cell) -> str:
        if cell.kind == "booleans":
            return f"bernoulli({names.probability()})"
        p = names.probability()
        return f"{{{self._value(names, cell)}: {p}, {self._value(names, cell)}: 1 - {p}}}"

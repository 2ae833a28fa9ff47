"""Generates random expressions as text. The simplest form comes first in each list, so that specs shrink towards it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from hypothesis import strategies as st

T = TypeVar("T")

SYMBOLS = ("calm", "tense", "angry")


@dataclass(frozen=True)
class Names:
    """The names that an expression may read, with methods that generate random expressions over them."""

    draw: st.DrawFn
    faults: bool
    integers: tuple[str, ...] = ()
    booleans: tuple[str, ...] = ()
    symbols: tuple[str, ...] = ()
    reals: tuple[str, ...] = ()

    def adding(self, kind: str, *names: str) -> Names:
        # The newest names come first, since Hypothesis favours the start of a list.
        longer: dict[str, Any] = {kind: (*names, *getattr(self, kind))}
        return replace(self, **longer)

    def pick(self, options: Sequence[T]) -> T:
        return options[self.draw(st.integers(0, len(options) - 1))]

    def one_in(self, count: int) -> bool:
        return self.pick(range(count)) == count - 1

    def fill(self, *templates: str, depth: int = 1) -> str:
        """Pick one of the templates, and fill each `<int>`, `<bool>`, `<real>` and `<p>` with a random expression."""
        holes: dict[str, Callable[[int], str]] = {
            "int": self.integer,
            "bool": self.condition,
            "real": self.real,
            "p": self.probability,
        }
        text = self.pick(templates)
        for name, filler in holes.items():
            first, *rest = text.split(f"<{name}>")
            text = first + "".join(filler(depth) + part for part in rest)
        return text

    def integer(self, depth: int = 2) -> str:
        if depth <= 0 or not self.pick(range(4)):
            return self.pick([*self.integers, "1", "2", "0"])
        if self.faults and self.one_in(12):
            return self.fill("(6 // <int>)", "[2, 0, 1][<int>]", "(2 ** (31 * <int>) % 3)", depth=depth - 1)
        return self.fill(
            "(<int> + <int>)",
            "(<int> - <int>)",
            "min(<int>, <int>)",
            "max(<int>, <int>)",
            "max(<int> - <int>, 0)",
            "(<int> + <int> - <int>)",
            "(if <bool> then <int> else <int>)",
            "(<int> * <int>)",
            "abs(-<int>)",
            "(<int> // 2)",
            "(<int> % 3)",
            "(<int> // -2 + <int> % -2)",
            "[3, -1, 0][<int> % 3]",
            "gap(<int>, <int>)",
            "round(<int> / 2)",
            "floor(<int> / 3)",
            "sum([<bool>, <bool>])",
            "choose(3, <int>)",
            depth=depth - 1,
        )

    def condition(self, depth: int = 1) -> str:
        if (self.booleans or self.symbols or self.reals) and self.one_in(3):
            is_symbol = [f"({name} == {self.pick(SYMBOLS)})" for name in self.symbols]
            return self.pick([*self.booleans, *is_symbol, *(f"({name} > 0.27)" for name in self.reals)])
        simple = ["(<int> > 0)", "(<int> == 1)", "(<int> < <int>)", "(<int> != <int>)", "(<int> in [0, 2])"]
        joined = ["(<bool> and <bool>)", "(<bool> or <bool>)", "(not <bool>)", "(0 <= <int> <= <int>)"]
        return self.fill(*simple, *(joined if depth > 0 else ()), depth=depth - 1)

    def real(self, depth: int = 2) -> str:
        if self.faults and self.one_in(12):
            return self.fill("(1 / <int>)", "log(<int>)", "sqrt(<int>)", "exp(400 * <int>)", depth=0)
        simple = [*self.reals, "1", "<int>", "-1.5", "(0.25 * <int>)", "sqrt(abs(<int>))", "(<int> / 4)"]
        simple += ["sin(<int>)", "cos(pi * <int> / 5)", "tan(<int> % 2)", "normal_cdf(clamp(<int>, -3, 3))"]
        joined = ["(<real> + <real>)", "(<real> - <real>)", "(if <bool> then <real> else <real>)", "min(<real>, 1.5)"]
        return self.fill(*simple, *(joined if depth > 0 else ()), depth=depth - 1)

    def probability(self, depth: int = 1) -> str:
        if self.faults and self.one_in(12):
            return self.fill("(<int> / 2)", depth=0)
        varying = ["(clamp(<int>, 0, 4) / 4)", "(1 / (2 + abs(<int>)))", "(if <bool> then 0.25 else 1)"]
        return self.fill("0.5", "P", "0.1", *varying, depth=depth - 1)

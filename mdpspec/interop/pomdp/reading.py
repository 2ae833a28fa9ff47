"""Reads the text of a `.pomdp` file. A later entry overwrites an earlier one, and `*` stands for every item."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice, product

from mdpspec.diagnostics import Diagnostic, Source, Span, SpecError, did_you_mean
from mdpspec.limits import Limits

_TOKEN = re.compile(r"#[^\r\n]*|(:|[^\s:#]+)")
_KINDS = ("states", "actions", "observations")
_HEADINGS = {"discount", "values", *_KINDS, "start", "T", "O", "R"}
MOST_CELLS = 50_000_000  # the most cells that the entries of a file may fill

Row = dict[int, float]
Pattern = tuple[int | None, ...]  # an action, a state, a next state and an observation; None is `*`


@dataclass
class PomdpFile:
    discount: float | None = None
    has_costs: bool = False
    names: dict[str, Sequence[str] | range] = field(default_factory=dict)  # of each of the `_KINDS`
    start: Row | None = None
    tables: dict[str, dict[tuple[int, int], Row]] = field(default_factory=lambda: {"T": {}, "O": {}})
    # Each pattern's position in the file, and its amount.
    rewards: dict[Pattern, tuple[int, float]] = field(default_factory=dict)


def read_pomdp(source: Source, limits: Limits) -> PomdpFile:
    return _Reader(source, limits).read()


class _Reader:
    def __init__(self, source: Source, limits: Limits) -> None:
        self._source, self._limits, self._file = source, limits, PomdpFile()
        self._words = [*filter(None, _TOKEN.findall(source.text)), "", ""]
        self._at = self._cells = 0
        self._numbers_of: dict[str, dict[str, int]] = {}

    def read(self) -> PomdpFile:
        while heading := self._words[self._at]:
            if not self._is_at_heading():
                raise self._error(
                    f"`{heading}` cannot stand here", "an entry begins with a word such as `T:` or `states:`"
                )
            if heading in ("start", "T", "O", "R"):
                self._expect_preamble()
            how = self._words[self._at + 1]
            self._at += 2 if how == ":" else 3
            if heading == "start":
                self._file.start = self._start(how)
            elif heading == "R":
                self._rewards()
            elif heading in ("T", "O"):
                self._probabilities(heading)
            else:
                self._preamble(heading)
        self._expect_preamble()
        return self._file

    def _is_at_heading(self) -> bool:
        word, following = self._words[self._at : self._at + 2]
        is_list = word == "start" and following in ("include", "exclude") and self._words[self._at + 2] == ":"
        return not word or is_list or (word in _HEADINGS and following == ":")

    def _expect_preamble(self) -> None:
        for kind in _KINDS:
            if kind not in self._file.names:
                raise self._error(f"`{kind}:` must come before this", "a file without `observations:` is not a POMDP")

    def _preamble(self, heading: str) -> None:
        if heading == "discount":
            (self._file.discount,) = self._numbers(1, are_chances=True)
        elif heading == "values":
            if self._words[self._at] not in ("reward", "cost"):
                raise self._error("`values:` is followed by `reward` or `cost`")
            self._file.has_costs, self._at = self._words[self._at] == "cost", self._at + 1
        else:
            words = self._rest_of_entry()
            is_count = len(words) == 1 and words[0].isdecimal() and len(words[0]) < 18
            names = range(int(words[0])) if is_count else words
            self._numbers_of[heading] = {} if is_count else {name: place for place, name in enumerate(words)}
            if not names or heading in self._file.names or (not is_count and len(set(words)) < len(words)):
                raise self._error(f"`{heading}:` is given once, with a count from 1 or with different names", back=1)
            self._file.names[heading] = names
            self._count_cells(math.prod(len(each) for kind, each in self._file.names.items() if kind != "observations"))

    def _start(self, how: str) -> Row:
        first, states = self._at, len(self._file.names["states"])
        words, self._at = self._rest_of_entry(), first
        if how == ":" and words == ["uniform"]:
            self._at += 1
            return _evenly(range(states))
        if how == ":" and (
            len(words) > 1 or (states == 1 and words != ["0"] and words[0] not in self._numbers_of["states"])
        ):
            return _without_zeros(self._numbers(states, are_chances=True))
        listed = {state for _ in words for state in self._every(self._item("states"), "states")}
        if not (chosen := [state for state in range(states) if (state in listed) != (how == "exclude")]):
            raise self._error("`start` leaves no state to start in", back=1)
        return _evenly(chosen)

    def _probabilities(self, table: str) -> None:
        kinds = ("actions", "states", "states" if table == "T" else "observations")
        given, rows = self._items(kinds), self._file.tables[table]
        states, width = len(self._file.names["states"]), len(self._file.names[kinds[2]])
        keys = list(product(self._every(given[0], "actions"), self._every(given[1] if given[1:] else None, "states")))
        if len(given) == 3 and given[2] is not None:
            (chance,) = self._numbers(1, are_chances=True)
            self._count_cells(len(keys))
            for key in keys:
                rows.setdefault(key, {})[given[2]] = chance
            return
        word, by_state = self._words[self._at], None
        if len(given) == 3:
            row = _without_zeros(self._numbers(1, are_chances=True) * width)
        elif word == "uniform" or (table == "T" and word == ("identity", "reset")[len(given) - 1]):
            self._at += 1
            row = (self._file.start if word == "reset" else None) or _evenly(range(width))
            by_state = [{state: 1.0} for state in range(states)] if word == "identity" else None
        elif len(given) == 2:
            row = _without_zeros(self._numbers(width, are_chances=True))
        else:
            by_state = [_without_zeros(self._numbers(width, are_chances=True)) for _ in range(states)]
        self._count_cells(sum(len(by_state[state] if by_state else row) + 1 for _, state in keys))
        rows.update((key, dict(by_state[key[1]] if by_state else row)) for key in keys)

    def _rewards(self) -> None:
        kinds = ("actions", "states", "states", "observations")
        if len(given := self._items(kinds)) < 2:
            raise self._error("`R:` names at least an action and a state")
        sizes = [len(self._file.names[kind]) for kind in kinds[len(given) :]]
        amounts = self._numbers(math.prod(sizes))
        for rest, amount in zip(product(*map(range, sizes)), amounts, strict=True):
            self._file.rewards[(*given, *rest)] = self._at, amount

    def _items(self, kinds: Sequence[str]) -> list[int | None]:
        given = [self._item(kinds[0])]
        while self._words[self._at] == ":" and len(given) < len(kinds):
            self._at += 1
            given.append(self._item(kinds[len(given)]))
        return given

    def _item(self, kind: str) -> int | None:
        word, named = self._words[self._at], self._numbers_of[kind]
        is_number = (
            word not in named and word.isdecimal() and len(word) < 18 and int(word) < len(self._file.names[kind])
        )
        if not (word == "*" or word in named or is_number):
            raise self._error(
                f"`{word}` is not one of the {kind}" if word else "the text ends too early", did_you_mean(word, named)
            )
        self._at += 1
        return int(word) if is_number else named.get(word)

    def _every(self, item: int | None, kind: str) -> Sequence[int]:
        return range(len(self._file.names[kind])) if item is None else [item]

    def _rest_of_entry(self) -> list[str]:
        first = self._at
        while not self._is_at_heading():
            self._at += 1
        if self._at == first:
            raise self._error("nothing follows this colon", back=1)
        return self._words[first : self._at]

    def _numbers(self, count: int, are_chances: bool = False) -> list[float]:
        numbers = []
        for word in self._words[self._at : self._at + count]:
            try:
                number = float(word)
            except ValueError:
                number = math.nan
            if not (0 <= number <= 1 + 1e-5 if are_chances else math.isfinite(number)):
                wanted = "a number from 0 to 1" if are_chances else "a number"
                raise self._error(f"{wanted} is needed here, and " + (f"not `{word}`" if word else "the text ends"))
            numbers.append(number)
            self._at += 1
        return numbers

    def _count_cells(self, more: int) -> None:
        self._cells += more
        if self._cells > MOST_CELLS:
            raise self._error(
                f"the file fills more than {MOST_CELLS:,} probabilities", "write it as a spec instead", back=1
            )

    def _error(self, message: str, hint: str | None = None, back: int = 0) -> SpecError:
        text = self._source.text
        token = next(islice((each for each in _TOKEN.finditer(text) if each[1]), max(self._at - back, 0), None), None)
        begin, end = token.span() if token else (len(text.rstrip()), len(text.rstrip()) + 1)
        lines = re.split(r"\r\n?|\n", text[:begin])
        span = Span(len(lines), len(lines[-1]) + 1, len(lines), len(lines[-1]) + 1 + end - begin)
        return SpecError(Diagnostic("bad-pomdp", span, message, hint, source=self._source))


def _evenly(items: Sequence[int]) -> Row:
    return dict.fromkeys(items, 1 / len(items))


def _without_zeros(numbers: Sequence[float]) -> Row:
    return {place: number for place, number in enumerate(numbers) if number}

"""Builds the expressions of one text from Lark's tokens. A token may hold many words, as `prism.lark` explains."""

from __future__ import annotations

import re
from typing import Any

from lark import Token

from mdpspec.diagnostics import Source
from mdpspec.interop.prism.frontend.ast import Node, Place, Update

_LEVELS = ("=>", "<=>", "|", "&", "!", "= !=", "< <= >= >", "+ -", "* /", "%", "^", "negate")
_PRECEDENCE = {operator: level for level, operators in enumerate(_LEVELS) for operator in operators.split()}
_FROM_THE_RIGHT = ("=>", "^")
_PREFIXES = {"-": "negate", "!": "!"}
# These patterns only split text that the grammar has accepted. A leaf's group is named after its `Node.operator`.
_WORD = re.compile(
    r'(?P<literal>[\d.]+(?:[eE][-+]?\d+)?|(?:true|false)\b)|(?P<name>\w+)|(?P<label>"[^"]*")'
    r"|\((?P<group>[^)]*)\)|(?P<infix>[^\w\s.(]+)"
)
_PLAIN_UPDATE = re.compile(r"([\d.][^:\s]*)\s*:\s*([^+]*\))")
_PLAIN_ASSIGNMENT = re.compile(r"(\w+)' ?= ?(\d+)")

Assignments = tuple[tuple[str, Node], ...]
_Operator = tuple[str, int]  # with its offset


class Reading:
    """The text that is being parsed, and its expressions so far."""

    def __init__(self, source: Source, begin: int) -> None:
        self._source, self._begin = source, begin
        self._nodes: dict[Any, Node] = {}
        # Generated models repeat themselves, so the result for each token is cached by its text.
        self._runs: dict[str, Node] = {}
        self._assignments: dict[str, Assignments] = {}

    def place(self, offset: int, length: int) -> Place:
        return Place(self._source, self._begin + offset, length)

    def place_of(self, token: Token) -> Place:
        return self.place(token.start_pos or 0, len(token))

    def node(self, operator: str, operands: tuple[Node, ...], place: Place, text: str = "") -> Node:
        key = (operator, operands, text)
        if (node := self._nodes.get(key)) is None:
            node = self._nodes[key] = Node(operator, operands, place, text)
        return node

    def operation(self, items: list[Token | Node]) -> Node:
        """Group a run of operands and operators by precedence."""
        first = items[0]
        if len(items) == 1:
            return first if isinstance(first, Node) else self._run(first.value, first.start_pos or 0)
        operands: list[Node] = []
        waiting: list[_Operator] = []
        for item in items:
            if isinstance(item, Node):
                operands.append(item)
            elif item.type == "PREFIX":
                waiting.append((_PREFIXES[item.value], item.start_pos or 0))
            else:
                self._take_words(item.value, item.start_pos or 0, operands, waiting)
        return self._finish(operands, waiting)

    def _run(self, text: str, begin: int) -> Node:
        """Read a text that is a whole operation."""
        if (node := self._runs.get(text)) is None:
            operands: list[Node] = []
            waiting: list[_Operator] = []
            self._take_words(text, begin, operands, waiting)
            node = self._runs[text] = self._finish(operands, waiting)
        return node

    def _take_words(self, words: str, begin: int, operands: list[Node], waiting: list[_Operator]) -> None:
        for word in _WORD.finditer(words):
            kind = word.lastgroup or ""
            text, offset = word[kind], begin + word.start(kind)
            if kind == "infix":
                level = _PRECEDENCE[text] + (text in _FROM_THE_RIGHT)
                while waiting and _PRECEDENCE[waiting[-1][0]] >= level:
                    self._apply(*waiting.pop(), operands)
                waiting.append((text, offset))
            elif kind == "group":
                operands.append(self._run(text, offset))
            else:
                key = (kind, (), text.strip('"'))
                operands.append(self._nodes.get(key) or self.node(kind, (), self.place(offset, len(text)), key[2]))

    def _finish(self, operands: list[Node], waiting: list[_Operator]) -> Node:
        while waiting:
            self._apply(*waiting.pop(), operands)
        return operands[0]

    def _apply(self, operator: str, offset: int, operands: list[Node]) -> None:
        count = 1 if operator in ("negate", "!") else 2
        parts, length = tuple(operands[-count:]), 1 if count == 1 else len(operator)
        known = self._nodes.get((operator, parts, ""))  # Finding the node here saves making a `Place`.
        operands[-count:] = [known or self.node(operator, parts, self.place(offset, length))]

    def assignments(self, items: list[Token | tuple[str, Node]]) -> Assignments:
        found: Assignments = ()
        for item in items:
            found += self._plain_assignments(item.value, self.place_of(item)) if isinstance(item, Token) else (item,)
        return found

    def plain_updates(self, token: Token) -> list[Update]:
        place = self.place_of(token)
        return [
            Update(self._fraction(probability, place), self._plain_assignments(text, place))
            for probability, text in _PLAIN_UPDATE.findall(token)
        ]

    def _plain_assignments(self, text: str, place: Place) -> Assignments:
        if (found := self._assignments.get(text)) is None:
            pairs = _PLAIN_ASSIGNMENT.findall(text)
            found = self._assignments[text] = tuple((name, self.node("literal", (), place, n)) for name, n in pairs)
        return found

    def _fraction(self, text: str, place: Place) -> Node:
        if "/" not in text:
            return self.node("literal", (), place, text)
        return self.node("/", tuple(self.node("literal", (), place, number) for number in text.split("/")), place)

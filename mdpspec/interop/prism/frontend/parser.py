"""Parses PRISM text into a syntax tree."""

from __future__ import annotations

import re
from contextvars import ContextVar
from functools import cache
from typing import Any, Literal, get_args

from lark import Lark, Token, Transformer, UnexpectedInput, UnexpectedToken

from mdpspec.diagnostics import Source, SpecError
from mdpspec.interop.prism.frontend import ast
from mdpspec.interop.prism.frontend.ast import Node, Place
from mdpspec.interop.prism.frontend.reading import Reading
from mdpspec.syntax.parse.table_cache import load_parser

Start = Literal["model", "definition", "property", "expression"]

_OTHER_TYPES = {"ctmdp", "pta", "popta", "csg", "tsg", "tptg", "lts", "ipomdp"}
_OTHER_KEYWORDS = {
    "invariant": "the `invariant` of a timed automaton (`pta`)",
}

# Lark keeps one builder with its tables, for all texts and threads.
_READING: ContextVar[Reading] = ContextVar("reading")


def parse(source: Source, start: Start, begin: int = 0, end: int | None = None) -> Any:
    """Parse the text from `begin` to `end` with the grammar's rule `start`."""
    text = source.text[begin:end]
    before = _READING.set(Reading(source, begin))
    try:
        return _parser().parse(text, start)
    except UnexpectedInput as error:
        raise _syntax_error(error, text) from None
    finally:
        _READING.reset(before)


@cache
def _parser() -> Lark:
    return load_parser("prism", start=list(get_args(Start)), transformer=_Builder())


def _place(token: Token) -> Place:
    return _READING.get().place_of(token)


def _syntax_error(error: UnexpectedInput, text: str) -> SpecError:
    if isinstance(error, UnexpectedToken) and error.token.type == "$END":
        return _READING.get().place(len(text.rstrip()), 1).error("syntax", "the text ends too early")
    offset = error.pos_in_stream or 0
    found = re.compile(r"\w+|\S").search(text, offset)
    word = found[0] if found else ""
    place = _READING.get().place(offset, len(word))
    if word in _OTHER_TYPES:
        return place.unsupported(f"`{word}` models", "it reads `dtmc`, `mdp`, `ctmc`, `ma`, `smg` and `pomdp`")
    for keyword in (word, *text[:offset].rsplit(maxsplit=1)[-1:]):  # The keyword may have been read as a name.
        if keyword in _OTHER_KEYWORDS:
            return place.unsupported(_OTHER_KEYWORDS[keyword])
    expected = error.interactive_parser.accepts() if isinstance(error, UnexpectedToken) else ()
    return place.error(
        "syntax", f"`{word}` cannot stand here", "is a `;` missing?" if "SEMICOLON" in expected else None
    )


class _Builder(Transformer):
    """Lark calls these methods as it finishes each rule, so it builds no parse tree and nothing recurses."""

    def operation(self, items: list[Token | Node]) -> Node:
        return _READING.get().operation(items)

    def truth(self, items: list[Token]) -> Token:
        return items[0]

    def conditional(self, items: list[Node]) -> Node:
        return _READING.get().node("?", tuple(items), items[0].place)

    def call(self, items: list[Any]) -> Node:
        function, *arguments = items
        if function == "func" and arguments[0].operator == "name":
            return _READING.get().node("call", tuple(arguments[1:]), _place(function), arguments[0].text)
        return _READING.get().node("call", tuple(arguments), _place(function), function.value)

    model = list
    range = tuple
    renaming = tuple

    def model_type(self, items: list[Token]) -> ast.Keyword:
        return ast.Keyword("type", items[0].value, _place(items[0]))

    def system(self, items: list[Token]) -> ast.Keyword:
        return ast.Keyword("system", items[0].value, _place(items[0])._replace(length=len("system")))

    def constant(self, items: list[Any]) -> ast.Constant:
        kind, name, value = items
        written: Any = "int" if kind is None else "double" if kind.type == "REAL_TYPE" else kind.value
        return ast.Constant(name.value, written, value, _place(name))

    def formula(self, items: list[Any]) -> ast.Formula:
        return ast.Formula(items[0].value, items[1], _place(items[0]))

    def label(self, items: list[Any]) -> ast.Label:
        return ast.Label(items[0].strip('"'), items[1], _place(items[0]))

    def initial(self, items: list[Any]) -> ast.Initial:
        return ast.Initial(items[1], _place(items[0]))

    def variable(self, items: list[Any]) -> ast.Variable:
        name, domain, initial = items
        if isinstance(domain, tuple):
            return ast.Variable(name.value, "int", domain, initial, _place(name))
        if domain not in ("int", "bool"):
            raise _place(domain).unsupported(f"`{domain}` variables")
        return ast.Variable(name.value, domain.value, None, initial, _place(name))

    def module(self, items: list[Any]) -> ast.Module:
        name, *parts = items
        variables = tuple(part for part in parts if isinstance(part, ast.Variable))
        return ast.Module(name.value, variables, tuple(parts[len(variables) :]), _place(name))

    def copy(self, items: list[Any]) -> ast.Copy:
        name, original, *pairs = items
        renaming: dict[str, str] = {}
        for old, new in pairs:
            if old in renaming:
                raise _place(old).error("duplicate", f"`{old}` is renamed twice")
            renaming[old.value] = new.value
        return ast.Copy(name.value, original.value, renaming, _place(name))

    def command(self, items: list[Any]) -> ast.Command:
        bracket, label, guard, *updates = items
        if isinstance(updates[0], Token):
            updates = _READING.get().plain_updates(updates[0])
        return ast.Command(str(label or ""), guard, tuple(updates), _place(bracket), bracket.type == "ANGLE")

    def observables(self, items: list[Token]) -> ast.Observables:
        return ast.Observables(tuple((name.value, _place(name)) for name in items))

    def observable(self, items: list[Any]) -> ast.Observables:
        return ast.Observables(expression=self.label(items))

    def player(self, items: list[Any]) -> ast.Player:
        return ast.Player(items[0].value, tuple(map(str, items[1:])), _place(items[0]))

    def owned_action(self, items: list[Token]) -> str:
        return f"[{items[0]}]"

    def interval(self, items: list[Any]) -> tuple[Node, Node]:
        return items[1], items[2]

    def certain(self, items: list[Any]) -> ast.Update:
        return ast.Update(None, _READING.get().assignments(items))

    def uncertain(self, items: list[Any]) -> ast.Update:
        low, high = items[0] if isinstance(items[0], tuple) else (items[0], None)
        return ast.Update(low, _READING.get().assignments(items[1:]), high)

    def assignment(self, items: list[Any]) -> tuple[str, Node]:
        return items[0][:-1].rstrip(), items[1]

    def rewards(self, items: list[Any]) -> ast.Rewards:
        return ast.Rewards((items[0] or "").strip('"'), tuple(items[1:]))

    def state_reward(self, items: list[Node]) -> ast.Reward:
        return ast.Reward(None, items[0], items[1], items[0].place)

    def transition_reward(self, items: list[Any]) -> ast.Reward:
        label, guard, amount = items
        return ast.Reward(str(label or ""), guard, amount, _place(label) if label else guard.place)

    def query(self, items: list[Any]) -> Node:
        letter, structure, optimum, threshold, path, states = items
        operator, place = "S" if letter == "LRA" else letter.value, _place(letter)
        query = ast.Query(operator, optimum and optimum.value, structure, threshold, path, place)
        node = Node("query", (), place, query=query)
        if states is None:
            return node
        condition, *extremes = states
        kind = "forall" if threshold else "state" if not extremes else "range" if extremes[1:] else extremes[0].value
        return Node("filter", (node, condition), place, kind)

    def strategic(self, items: list[Any]) -> Node:
        coalition, node = items
        asked = node if node.query else node.operands[0]
        asked.query = asked.query._replace(coalition=tuple(coalition[2:-2].replace(",", " ").split()))
        return node

    def question(self, items: list[Any]) -> ast.Threshold | None:
        return ast.Threshold(items[0].value, items[1]) if items else None

    states = tuple

    def filter(self, items: list[Any]) -> Node:
        kind = {"+": "sum", "&": "forall", "|": "exists"}.get(items[0], items[0].value)
        return Node("filter", tuple(filter(None, items[1:])), _place(items[0]), kind)

    bounds = tuple

    def bound(self, items: list[Any]) -> ast.Bound:
        structure, limits = items
        return limits._replace(structure=structure)

    def in_unit(self, items: list[Any]) -> ast.Bound:
        unit, limits = items
        return limits._replace(counts_steps=unit == "steps")

    def limits(self, items: list[Any]) -> ast.Bound:
        relation, time = items
        return ast.Bound(None if "<" in relation else time, None if ">" in relation else time, "=" not in relation)

    def window(self, items: list[Any]) -> ast.Bound:
        return ast.Bound(items[1], items[2])

    def temporal(self, items: list[Any]) -> Node:
        operator, bounds, operand = items
        return Node(operator.value, (operand,), _place(operator), bounds=bounds or ())

    def binary(self, items: list[Any]) -> Node:
        left, operator, bounds, right = items
        return Node(operator.value, (left, right), _place(operator), bounds=bounds or ())

    def cumulative(self, items: list[Any]) -> Node:
        """Build the node for `C`. Its operand, if it has one, is the discount."""
        return Node("C", (items[-1],) if items[-1] else (), _place(items[0]), bounds=items[1] or ())

    def instant(self, items: list[Any]) -> Node:
        return Node("I", (), _place(items[0]), bounds=(ast.Bound(items[1], items[1]),))

    def long_run(self, items: list[Any]) -> Node:
        return Node("S", (), _place(items[0]))

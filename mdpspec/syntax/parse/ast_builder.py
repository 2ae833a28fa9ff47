"""The callbacks that the parser runs as it recognises each rule of the grammar.

They build plain dicts in the shape of the syntax tree, which pydantic then validates.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

from mdpspec.diagnostics import SpecError
from mdpspec.syntax.parse.errors import messages
from mdpspec.syntax.parse.lexer import RawSpan, Token, integer_of

Children = Sequence[Any]  # tokens and trees, punctuation included

_ITEMS = {"(": "tuple", "[": "list", "{": "braces"}


class Tree(dict[str, Any]):
    """The fields of a node, together with its source span and the depth of its subtree."""

    __slots__ = ("depth", "span")
    depth: int
    span: RawSpan


class Part(Tree):
    """A group of fields that will be merged into the enclosing node."""

    __slots__ = ()


def _around(tree: Tree, children: Children, levels: int) -> Tree:
    tree.span = children[0].span[:2] + children[-1].span[2:]
    tree.depth = max([child.depth for child in children]) + levels
    return tree


def _part(children: Children, **fields: Any) -> Tree:
    return _around(Part(fields), children, 0)


def _node(children: Children, **fields: Any) -> Tree:
    tree = _around(Tree(fields), children, int("kind" in fields))
    tree["span"] = tree.span
    return tree


def _whole(children: Children, **fields: Any) -> Tree:
    """Build a node, and merge into it the fields of each `Part` among its children."""
    tree = _node(children, **fields)
    for child in children:
        if type(child) is Part:
            tree.update(child)
    return tree


def _leaf(span: RawSpan, **fields: Any) -> Tree:
    tree = Tree(fields, span=span)
    tree.span, tree.depth = span, 1
    return tree


def _word(token: Token) -> dict[str, Any]:
    return {"text": token.text, "span": token.span}


def _words(children: Children) -> list[dict[str, Any]]:
    return [_word(child) for child in children if type(child) is Token and child.type == "NAME"]


def _trees(children: Children) -> list[Tree]:
    return [child for child in children if type(child) is Tree]


def _unquoted(token: Token) -> str:
    return re.sub(r'\\(["\\])', r"\1", token.text[1:-1])


def _symbol(token: Token) -> str:
    """Decode a symbol that is written in quotes.

    A symbol is the only quoted text that can hold a line break. The escapes for one are `\\u{a}` and `\\u{d}`, since
    `\\n` just means a backslash followed by `n`.
    """
    return re.sub(r'\\(?:(["\\])|u\{([ad])\})', lambda found: found[1] or chr(int(found[2], 16)), token.text[1:-1])


def _as_loop(index: Tree) -> dict[str, Any] | None:
    """Convert an index of the form `NAME in SOURCE` to a loop, or return None for any other index.

    An index in parentheses is not converted, and stays a membership test.
    """
    if index.get("operators") != ["in"] or index.span != index["span"]:
        return None
    name, source = index["operands"]
    is_local = name["kind"] == "name" and not name.get("primed")
    return {"target": name, "source": source, "span": index.span} if is_local else None


def _as_loops(indices: Sequence[Tree], mixed: Callable[[RawSpan], SpecError]) -> list[dict[str, Any]]:
    """Convert indices of the form `NAME in SOURCE` to loops.

    Return an empty list if no index has that form, and raise the error that `mixed` builds if only some do.
    """
    loops = [_as_loop(index) for index in indices]
    if any(loops) and not all(loops):
        raise mixed(indices[loops.index(None)].span)
    return list(filter(None, loops))


def _array_of_draws(cell: Tree) -> dict[str, Any] | None:
    """Return the fields of a `DrawArray` for a target such as `wear[i in 1..M]`, or None for an ordinary target."""
    indices: list[Tree] = []
    while cell["kind"] == "index":
        indices[:0] = cell["indices"]
        cell = cell["target"]
    loops = _as_loops(indices, messages.index_among_loops)
    return {"target": cell, "loops": loops} if loops else None


class ExpressionBuilder:
    def lone_expression(self, children: Children) -> list[Tree]:
        return [children[0]]

    def name(self, children: Children) -> Tree:
        if len(children) == 1:
            return _leaf(children[0].span, kind="name", name=children[0].text)
        return _node(children, kind="name", name=children[0].text, primed=True)

    def integer(self, children: Children) -> Tree:
        return _leaf(children[0].span, kind="constant", value=integer_of(children[0].text))

    def real(self, children: Children) -> Tree:
        return _leaf(children[0].span, kind="constant", value=float(children[0].text))

    def text(self, children: Children) -> Tree:
        return _leaf(children[0].span, kind="constant", value=_symbol(children[0]))

    def boolean(self, children: Children) -> Tree:
        return _leaf(children[0].span, kind="constant", value=children[0].text == "true")

    def literal(self, children: Children) -> Tree:
        return children[0].tree

    def booleans(self, children: Children) -> Tree:
        return _leaf(children[0].span, kind="bool")

    def group(self, children: Children) -> Tree:
        """Return the expression inside parentheses.

        The parentheses count towards the span of the enclosing node, but not towards the span of the expression itself.
        """
        return _around(children[1], children, 0)

    def items(self, children: Children) -> Tree:
        return _node(children, kind=_ITEMS[children[0].text], items=children[1:-1:2])

    def entry(self, children: Children) -> Tree:
        key, _, value = children
        pair = Part(pair=(key, value))
        pair.span = key.span[:2] + value.span[2:]
        pair.depth = max(key.depth, value.depth)
        return pair

    change = entry

    def map(self, children: Children) -> Tree:
        return _node(children, kind="map", entries=[entry["pair"] for entry in children[1:-1:2]])

    def loop(self, children: Children) -> Tree:
        return _node(children, target=children[1], source=children[3], conditions=children[5::2])

    def generator(self, children: Children) -> Tree:
        return _node(children, kind="comprehension", value=children[0], loops=children[1:])

    def list_comprehension(self, children: Children) -> Tree:
        return _node(children, kind="comprehension", value=children[1], loops=children[2:-1])

    def map_comprehension(self, children: Children) -> Tree:
        key, value = children[1]["pair"]
        return _node(children, kind="comprehension", key=key, value=value, loops=children[2:-1])

    def call(self, children: Children) -> Tree:
        given = children[2:-1:2]
        arguments = _trees(given)
        if arguments and given[len(arguments) - 1] is not arguments[-1]:
            raise messages.argument_after_change(arguments[-1].span)
        changes = [change["pair"] for change in given[len(arguments) :]]
        return _node(children, kind="call", function=_word(children[0]), arguments=arguments, changes=changes)

    def index(self, children: Children) -> Tree:
        return _node(children, kind="index", target=children[0], indices=children[2:-1:2])

    def column(self, children: Children) -> Tree:
        return _node(children, kind="column", target=children[0], name=_word(children[2]))

    def signed(self, children: Children) -> Tree:
        return _node(children, kind="unary", operator=children[0].text, operand=children[1])

    negation = signed

    def sum(self, children: Children) -> Tree:
        operators = [token.text for token in children[1::2]]
        return _node(children, kind="arithmetic", operators=operators, operands=children[::2])

    product = power = sum

    def range(self, children: Children) -> Tree:
        return _node(children, kind="range", **dict(zip(("low", "high", "by"), children[::2], strict=False)))

    def not_in(self, children: Children) -> Token:
        return Token("NOT_IN", "not in", children[0].span)

    def comparison(self, children: Children) -> Tree:
        operators = [token.text for token in children[1::2]]
        return _node(children, kind="comparison", operators=operators, operands=children[::2])

    def conjunction(self, children: Children) -> Tree:
        return _node(children, kind="logic", operator=children[1].text, operands=children[::2])

    disjunction = conjunction

    def conditional(self, children: Children) -> Tree:
        *arms, otherwise = _trees(children)
        branches = list(zip(arms[::2], arms[1::2], strict=True))
        return _node(children, kind="conditional", branches=branches, otherwise=otherwise)


class StatementBuilder(ExpressionBuilder):
    def body(self, children: Children) -> Tree:
        return _part(children, body=children[1:-1:2])

    def when(self, children: Children) -> Tree:
        return _part(children, when=children[1])

    def assign(self, children: Children) -> Tree:
        target, sign, value = children
        if sign.text == "~" and (array := _array_of_draws(target)):
            return _node(children, kind="draw_array", value=value, **array)
        return _node(children, kind="set" if sign.text == "=" else "draw", target=target, value=value)

    def observe(self, children: Children) -> Tree:
        _, name, sign, value = children
        return _node(children, kind="observe", name=_word(name), value=value, is_drawn=sign.text == "~")

    def duration(self, children: Children) -> Tree:
        return _node(children, kind="duration", amount=children[1])

    def per_time(self, children: Children) -> Tree:
        return _part(children, per_time=True)

    def local(self, children: Children) -> Tree:
        return _node(children, kind="local", target=children[1], value=children[3])

    def payment(self, children: Children) -> Tree:
        name = _word(children[1]) if type(children[1]) is Token else None
        return _whole(children, kind="payment", noun=children[0].text, name=name, amount=children[3 if name else 1])

    def if_statement(self, children: Children) -> Tree:
        return _node(children, kind="if", branches=_trees(children))

    def if_branch(self, children: Children) -> Tree:
        return _whole(children, head=children[1])

    def else_branch(self, children: Children) -> Tree:
        return _whole(children)

    def chance(self, children: Children) -> Tree:
        return _node(children, kind="chance", branches=_trees(children))

    def arm(self, children: Children) -> Tree:
        head = children[0] if type(children[0]) is Tree else None
        # If the arm has a body in braces, `_whole` replaces this `body` with that one.
        return _whole(children, head=head, body=children[2:])

    last_arm = arm

    def for_statement(self, children: Children) -> Tree:
        return _whole(children, kind="for", target=children[1], source=children[3])

    def end(self, children: Children) -> Tree:
        return _node(children, kind="end")


class SpecBuilder(StatementBuilder):
    def spec(self, children: Children) -> list[Tree]:
        return [tree for child in children[::2] for tree in child.get("several", [child])]

    def title(self, children: Children) -> Tree:
        name = children[1]
        return _node(children, kind="title", text=name.text if name.type == "NAME" else _unquoted(name))

    def param(self, children: Children) -> Tree:
        return _whole(children, kind="param", name=_word(children[1]))

    def default(self, children: Children) -> Tree:
        return _part(children, value=children[1])

    def law(self, children: Children) -> Tree:
        return _part(children, law=children[1])

    def explored(self, children: Children) -> Tree:
        return _part(children, explored=children[1])

    def let(self, children: Children) -> Tree:
        return _node(children, kind="let", name=_word(children[1]), value=children[-1])

    def function(self, children: Children) -> Tree:
        name, *parameters = _words(children)
        return _node(children, kind="let", name=name, parameters=parameters, value=children[-1])

    def table(self, children: Children) -> Tree:
        name, *keys = _words(children)
        (path,) = (child for child in children if type(child) is Token and child.type == "TEXT")
        return _whole(children, kind="table", name=name, keys=keys, path=_unquoted(path))

    def sheet(self, children: Children) -> Tree:
        return _part(children, sheet=_unquoted(children[1]))

    def state(self, children: Children) -> Tree:
        gridded = children[-2].text == "on"
        hidden = children[0].text == "hidden"
        name = _word(children[1 + hidden])
        return _whole(children, kind="state", name=name, domain=children[-1], gridded=gridded, hidden=hidden)

    def indices(self, children: Children) -> Tree:
        return _part(children, indices=_trees(children))

    def start(self, children: Children) -> Tree:
        return _whole(children, kind="start")

    def action(self, children: Children) -> Tree:
        return _whole(children, kind="action", name=_word(children[1]), arguments=_trees(children))

    def argument(self, children: Children) -> Tree:
        argument = _whole(children, name=_word(children[0]), domain=children[-1])
        if loops := _as_loops(argument.get("indices", ()), messages.index_without_name):
            argument["indices"] = [loop["source"] for loop in loops]
            argument["index_names"] = [{"text": loop["target"]["name"], "span": loop["target"].span} for loop in loops]
        return argument

    def bare_actions(self, children: Children) -> Tree:
        return _part(children, several=[_node([name], kind="action", name=_word(name)) for name in children[1::2]])

    def rule(self, children: Children) -> Tree:
        return _whole(children, kind=children[0].text)

    after = rule

    def event(self, children: Children) -> Tree:
        return _whole(children, kind="event", name=_word(children[1]), arguments=_trees(children))

    def actions(self, children: Children) -> Tree:
        return _part(children, actions=_words(children))

    def rate(self, children: Children) -> Tree:
        return _part(children, rate=children[1])

    def lump_sum(self, children: Children) -> Tree:
        payment = self.payment(children)
        return _part([payment], payment=payment)

    final_measure = lump_sum

    def terminal(self, children: Children) -> Tree:
        return _whole(children, kind="terminal", condition=children[1])

    def obstacle(self, children: Children) -> Tree:
        return _whole(children, kind="obstacle", condition=children[1] if type(children[1]) is Tree else None)

    def opponent(self, children: Children) -> Tree:
        return _node(children, kind="opponent", condition=children[2])

    def nature(self, children: Children) -> Tree:
        return _node(children, kind="nature", aim=children[1].text)

    def final(self, children: Children) -> Tree:
        payment = children[1]["payment"]
        return _node(children, kind="final", payment=_whole([payment, *children[2:]], **payment))

    def policy(self, children: Children) -> Tree:
        random = children[2].text == "~"
        return _node(children, kind="policy", name=_word(children[1]), random=random, value=children[3])

    def property(self, children: Children) -> Tree:
        return _whole(children, kind="property", name=_word(children[1]), claim=children[3])

    def show(self, children: Children) -> Tree:
        return _whole(children, kind=children[0].text, name=_word(children[1]), value=children[3])

    report = show

    def objective(self, children: Children) -> Tree:
        name = _word(children[1]) if children[0].text == "objective" else None
        sense, *average, noun = (child.text for child in children[3 if name else 0 :] if type(child) is Token)
        tree = _node(children, kind="objective", name=name, sense=sense, noun=noun, average=bool(average))
        for clause in (child for child in children if type(child) is Part):
            if repeated := tree.keys() & clause.keys():
                raise messages.repeated_clause(repeated.pop(), clause.span)
            tree.update(clause)
        return tree

    def objective_clause(self, children: Children) -> Tree:
        return _part(children, **{children[0].text: children[1]})

    def subject_to(self, children: Children) -> Tree:
        return _part(children, subject_to=children[2::2])

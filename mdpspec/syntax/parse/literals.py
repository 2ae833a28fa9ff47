"""Reads a list or map of plain numbers without the LALR parser, which is several times slower on a long one."""

from __future__ import annotations

from typing import Any

from mdpspec.syntax.parse.ast_builder import ExpressionBuilder, Tree
from mdpspec.syntax.parse.lexer import CLOSER_OF, Token

_BUILDER = ExpressionBuilder()
_LEAVES = {"INTEGER": _BUILDER.integer, "REAL": _BUILDER.real, "TRUE": _BUILDER.boolean, "FALSE": _BUILDER.boolean}

Found = tuple[Tree, int] | None  # a node, and the index of the token after it


class Literal(Token):
    """A token that holds a whole collection, which has already been parsed."""

    __slots__ = ("tree",)

    def __init__(self, tree: Tree) -> None:
        super().__init__("LITERAL", "", tree.span)
        self.tree = tree


def read_collection(tokens: list[Token], at: int) -> Found:
    """Parse the list, map or tuple that opens at `at`, or return None if it is not a plain literal.

    A tuple may hold only numbers and Booleans. A list or a map may also hold such tuples.
    """
    opener = tokens[at].sign
    is_map = opener == "{"
    children: list[Any] = [tokens[at]]
    while found := _entry(tokens, at + 1) if is_map else _item(tokens, at + 1, may_nest=opener == "["):
        item, at = found
        children += item, tokens[at]
        if tokens[at].sign != ",":
            is_group = opener == "(" and len(children) == 3
            if tokens[at].sign != CLOSER_OF[opener] or is_group:
                break
            return _BUILDER.map(children) if is_map else _BUILDER.items(children), at + 1
    return None


def _entry(tokens: list[Token], at: int) -> Found:
    key = _item(tokens, at)
    value = key and tokens[key[1]].sign == ":" and _item(tokens, key[1] + 1)
    return (_BUILDER.entry((key[0], tokens[key[1]], value[0])), value[1]) if key and value else None


def _item(tokens: list[Token], at: int, may_nest: bool = True) -> Found:
    token = tokens[at]
    if leaf := _LEAVES.get(token.type):
        return leaf((token,)), at + 1
    if token.sign == "-" and (leaf := _LEAVES.get(tokens[at + 1].type)):
        return _BUILDER.signed((token, leaf((tokens[at + 1],)))), at + 2
    return read_collection(tokens, at) if token.sign == "(" and may_nest else None

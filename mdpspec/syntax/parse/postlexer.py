"""Feeds tokens to the LALR parser, and resolves the ambiguities that the grammar leaves open."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import Any

from lark import Lark

from mdpspec.limits import Limits
from mdpspec.syntax.parse.ast_builder import SpecBuilder, Tree
from mdpspec.syntax.parse.errors import messages
from mdpspec.syntax.parse.lexer import CLOSER_OF, CLOSERS, Lexer, Token, ends_line
from mdpspec.syntax.parse.literals import Literal, read_collection
from mdpspec.syntax.parse.table_cache import load_parser

_STACK_PER_LEVEL = 10  # One level of nesting always takes fewer entries of the parser's stack than this.
# Each kind of block is recognised by a terminal that can start a statement in it.
_PLACES = {"STATE": "file", "LET": "body", "OTHERWISE": "chance"}
# A line that starts with one of these words continues the declaration before it.
_CONTINUATIONS = ("subject", "during", "rate")

Stacks = tuple[list[Any], list[Any]]  # the parser's states and values


@cache
def grammar() -> tuple[Lark, Lexer]:
    parser = load_parser(
        "mdp",
        start=["spec", "lone_expression"],
        lexer="basic",
        keep_all_tokens=True,
        maybe_placeholders=False,
        transformer=SpecBuilder(),
    )
    return parser, Lexer(parser.terminals)


@dataclass
class Block:
    """The whole text, a body or a `chance` block.

    Within a block, a line break ends a statement, and parsing can restart after an error.
    """

    opener: int | None  # the index of the opening brace among the tokens
    place: str  # "file", "body", "chance", or "expression" for an expression that is parsed alone
    fresh: Stacks  # the parser's stacks as they were before the block's first statement
    statement: int  # where the latest statement starts
    # The index of the token just past the latest block nested in this one, and the parser's stacks at that point.
    after_inner: tuple[int, Stacks] | None = None


class PostLexer:
    def __init__(self, lines: list[str], start: str, limits: Limits) -> None:
        lark, self.lexer = grammar()
        self.tokens = self.lexer.scan(lines)
        self.limits = limits
        self.is_spec = start == "spec"
        self.parser = lark.parse_interactive("", start)
        # The parser's state reads only the type of a token, so our own `Token` class works in place of Lark's.
        self._state: Any = self.parser.parser_state
        self.blocks = [Block(None, self._place_ahead(), self._saved(), 0)]
        self.restart(0)

    def restart(self, at: int, *pretended: str) -> None:
        """Restart parsing at the token `at`, as if it came first in the innermost block.

        Any `pretended` words and signs are fed to the parser first, as if they came before that token.
        """
        self._restore(self.blocks[-1].fresh)
        self.at = at
        self.brackets: list[int] = []  # The open brackets of expressions. They all lie inside the innermost block.
        self._in_statement, self._in_param, self._open_ifs = bool(pretended), False, 0
        for text in pretended:
            self._state.feed_token(Token(self.lexer.types[text], text, self.tokens[at].span))

    def expected(self) -> frozenset[str]:
        """Return the terminals that the parser would have accepted in place of the refused token.

        Keywords and signs are given by their text, and other terminals by their name. An LALR parser may reduce before
        it refuses a token, and so forget some alternatives. The statement is therefore parsed again, up to that token.
        """
        refused, block = self.at, self.blocks[-1]
        self.restart(block.statement)
        if block.after_inner and block.after_inner[0] > block.statement:
            self.at, stacks = block.after_inner
            self._restore(stacks)
            self._in_statement = True
        self.feed_until(refused)
        texts = {name: text for text, name in self.lexer.types.items()} | {"EXPLORED_IN": "in"}
        return frozenset(texts.get(name, name) for name in self.parser.accepts())

    def finish(self) -> list[Tree]:
        self.feed_until(len(self.tokens) - 1)
        if self._in_statement and not self.brackets:
            self._end_statement(self.tokens[-2])
        return self._state.feed_token(self.tokens[-1], is_end=True)

    def feed_until(self, end: int) -> None:
        """Feed the parser the tokens from `self.at` up to, but not including, `end`.

        If the parser refuses a token, or the line break before it, `self.at` is left at that token.
        """
        tokens, brackets, keywords = self.tokens, self.brackets, self.lexer.keywords
        feed, stack = self._state.feed_token, self._state.state_stack
        tallest = _STACK_PER_LEVEL * (self.limits.nesting + 2)
        literal_end = 0
        for at in range(self.at, end):
            if at < literal_end:
                continue
            self.at = at
            token = tokens[at]
            sign = token.sign
            if not brackets and sign != "}" and self.is_spec:
                if sign == ";":
                    continue
                self._settle_statement(tokens[at - 1], token)
            if token.text in keywords:
                token.type = keywords[token.text] if self._is_keyword(token) else "NAME"
            if sign in ("[", "{") and "LITERAL" in self.parser.choices() and (found := read_collection(tokens, at)):
                tree, literal_end = found
                feed(Literal(tree))
                continue
            feed(token)
            if sign in CLOSER_OF:
                self._open(token)
            elif sign in CLOSERS:
                self._close()
            if len(stack) > tallest:
                raise messages.too_deep(token.span, self.limits)
        self.at = end

    def _settle_statement(self, before: Token, token: Token) -> None:
        if self._in_statement and (before.sign == ";" or self._line_ends_before(self.at)):
            self._end_statement(before)
        if not self._in_statement:
            self.blocks[-1].statement = self.at
            self._in_statement = True
            self._in_param = token.text == "param" and len(self.blocks) == 1
        elif self._in_param:
            self._open_ifs += (token.sign == "if") - (token.sign == "else")
            if token.sign == "in" and not self._open_ifs and before.sign != "not":
                token.type, self._in_param = "EXPLORED_IN", False

    def _line_ends_before(self, at: int) -> bool:
        token = self.tokens[at]
        goes_on = token.text in _CONTINUATIONS and len(self.blocks) == 1 and not self._is_assigned(at)
        return ends_line(self.tokens[at - 1], token) and not goes_on

    def _is_assigned(self, at: int) -> bool:
        """Tell whether a word is followed by a prime, `=` or `~`, with nothing but indices in between."""
        depth = 0
        for ahead in range(at + 1, len(self.tokens)):
            sign = self.tokens[ahead].sign
            if not depth and sign != "[":
                return sign in ("'", "=", "~")
            depth += (sign == "[") - (sign == "]")
        return False

    def _end_statement(self, last: Token) -> None:
        line, column = last.span[:2] if last.sign == ";" else last.span[2:]
        self._state.feed_token(Token("BREAK", "", (line, column, line, column + 1)))
        self._in_statement = False

    def _is_keyword(self, token: Token) -> bool:
        """Tell whether a word that is not reserved is used as a keyword here.

        If the parser would accept a name too, the following tokens decide: `measure lost: ...` starts with a keyword,
        and `measure' = 0` does not.
        """
        choices = self.parser.choices()
        if self.lexer.keywords[token.text] not in choices:
            return False
        if "NAME" not in choices:
            return True
        if token.text == "duration":
            return not self._is_assigned(self.at)
        return self.tokens[self.at + 1].text.isidentifier()

    def _open(self, token: Token) -> None:
        """Record an opening bracket, as the start of either a block or a part of an expression.

        A brace opens a block if the parser now expects a statement. Only the parser can tell this.
        """
        if token.sign == "{" and (place := self._place_ahead()) != "expression":
            self.blocks.append(Block(self.at, place, self._saved(), self.at + 1))
            self._in_statement = False
        else:
            self.brackets.append(self.at)
        if len(self.blocks) - 1 + len(self.brackets) > self.limits.nesting:
            raise messages.too_deep(token.span, self.limits)

    def _close(self) -> None:
        if self.brackets:
            self.brackets.pop()
            return
        self.blocks.pop()
        self.blocks[-1].after_inner = (self.at + 1, self._saved())
        self._in_statement = True

    def _place_ahead(self) -> str:
        choices = self.parser.choices()
        return next((place for terminal, place in _PLACES.items() if terminal in choices), "expression")

    def _saved(self) -> Stacks:
        return self._state.state_stack[:], self._state.value_stack[:]

    def _restore(self, stacks: Stacks) -> None:
        self._state.state_stack[:], self._state.value_stack[:] = stacks

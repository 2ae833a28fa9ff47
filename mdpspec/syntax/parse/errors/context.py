"""What is known where the parser refuses a token."""

from __future__ import annotations

from dataclasses import dataclass

from mdpspec.diagnostics import Diagnostic, Span
from mdpspec.syntax.parse.lexer import OPERATORS, Token

_LONGEST_QUOTE = 40
_KINDS = {"NAME": "a name", "TEXT": "a text in double quotes", "BREAK": "the end of the line"}
_GOING_ON = OPERATORS | {"'", "(", "["}


@dataclass(frozen=True)
class ErrorContext:
    tokens: list[Token]
    at: int
    statement: int
    refused: Token  # the token at `at`, or the line break before it
    expected: frozenset[str]  # Keywords and signs are given by their text, and other terminals by their name.
    place: str  # "file", "body", "chance" or "expression"
    bracket: Token | None  # the innermost open bracket of an expression

    @property
    def first(self) -> Token:
        return self.tokens[self.statement]

    @property
    def before(self) -> Token:
        return self.near(-1)

    @property
    def so_far(self) -> list[Token]:
        return self.tokens[self.statement : self.at]

    @property
    def rest_of_line(self) -> list[Token]:
        """The first few tokens that follow the refused token on its line."""
        return [
            token for token in self.tokens[self.at + 1 : self.at + 40] if token.line == self.refused.line and token.text
        ]

    @property
    def wants_value(self) -> bool:
        return "INTEGER" in self.expected

    @property
    def after_value(self) -> bool:
        return "*" in self.expected

    @property
    def at_line_end(self) -> bool:
        return self.refused.type in ("BREAK", "$END")

    def near(self, offset: int) -> Token:
        """Return the token at an offset from `at`. Beyond either end of the text, return the end marker."""
        at = self.at + offset
        return self.tokens[at if 0 <= at < len(self.tokens) else -1]

    def error(self, code: str, message: str, hint: str | None = None, token: Token | None = None) -> Diagnostic:
        return Diagnostic(code, Span(*(token or self.refused).span), message, hint)

    def unexpected(self, hint: str | None = None) -> Diagnostic:
        if not self.at_line_end:
            return self.error("syntax", f"expected {self._wanted()}, but found {quote(self.refused)}", hint)
        after = f" after {quote(self.before)}" if self.at > self.statement and self.before.sign != ";" else ""
        return self.error("syntax", f"expected {self._wanted()}{after}", hint)

    def _wanted(self) -> str:
        if self.wants_value:
            return "a value"
        left = self.expected - (_GOING_ON if self.after_value else set()) - {"$END"}
        if "BREAK" in left:
            left -= {"}"}
        words = [f"`{text}`" for text in sorted(left - _KINDS.keys())]
        words += ["an operator"] * self.after_value + [kind for name, kind in _KINDS.items() if name in left]
        if {"let", "chance"} <= left:
            words = ["a statement"]
        return " or ".join(filter(None, [", ".join(words[:-1]), *words[-1:]])) or "nothing more"


def quote(token: Token) -> str:
    text = token.text
    return f"`{text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + '...'}`"


def touches(left: Token, right: Token) -> bool:
    return left.span[2:] == right.span[:2]

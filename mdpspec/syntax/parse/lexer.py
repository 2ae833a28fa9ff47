"""Splits text into the grammar's terminals.

The lexer never fails. Text that matches no terminal gets a token type that the parser refuses.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator

from lark.lexer import TerminalDef

from mdpspec.syntax.keywords import LARGEST_INTEGER, RESERVED

RawSpan = tuple[int, int, int, int]  # the fields of a `Span` in a plain tuple, which is faster to create

# Signs from other languages are kept as single tokens, so that a message can name them. The last one, an escaped quote,
# is listed so that it does not open a quoted text.
FOREIGN = ("&&", "||", "/*", "*/", "===", "!==", "<>", "=<", "=>", "->", ":=", "+=", "-=", "*=", "/=", "...", '\\"')
OPERATORS = frozenset("+ - * / // % ** < <= == != >= > .. . by in not and or".split())  # noqa: SIM905
CLOSER_OF = {"(": ")", "[": "]", "{": "}"}
CLOSERS = frozenset(CLOSER_OF.values())
_GOES_ON_AFTER = OPERATORS | {"{", ",", ":", "=", "~", "then", "else"}
_GOES_ON_BEFORE = OPERATORS | {"}", "then", "else", "when"}


class Token:
    """One token. `sign` is its text if it is a reserved word or punctuation, and is empty otherwise."""

    __slots__ = ("sign", "span", "text", "type")
    depth = 0

    def __init__(self, type: str, text: str, span: RawSpan, sign: str = "") -> None:
        self.type = type
        self.text = text
        self.span = span
        self.sign = sign

    @property
    def line(self) -> int:
        return self.span[0]


def ends_line(before: Token, after: Token) -> bool:
    """Tell whether there is a line break between two tokens that ends a statement.

    This applies only outside the brackets of an expression.
    """
    return before.span[0] != after.span[0] and before.sign not in _GOES_ON_AFTER and after.sign not in _GOES_ON_BEFORE


def ends_value(token: Token) -> bool:
    return token.sign in ("", "'", "true", "false", "bool") or token.sign in CLOSERS


class Lexer:
    def __init__(self, terminals: Iterable[TerminalDef]) -> None:
        patterns = {terminal.name: terminal.pattern for terminal in terminals}
        self.types = {pattern.value: name for name, pattern in patterns.items() if pattern.type == "str"}
        self.keywords = {text: name for text, name in self.types.items() if text.isalpha() and text not in RESERVED}
        self._signs = {text: name for text, name in self.types.items() if text not in self.keywords}
        long_signs = sorted((text for text in (*self.types, *FOREIGN) if len(text) > 1 and not text.isalpha()), key=len)
        groups = [f"(?P<{name}>{patterns[name].value})" for name in ("NAME", "REAL", "INTEGER", "TEXT")]
        stray = "|".join(map(re.escape, reversed(long_signs)))
        self._pattern = re.compile("|".join([*groups, "(?P<COMMENT>#.*)", rf"(?P<STRAY>{stray}|\S)"]))

    def scan(self, lines: Iterable[str]) -> list[Token]:
        """Return the tokens of the text, followed by an end marker."""
        tokens: list[Token] = []
        signs, find = self._signs, self._pattern.finditer
        sign = ""
        for line, content in enumerate(lines, 1):
            for match in find(content):
                kind, text = match.lastgroup or "", match[0]
                span = (line, match.start() + 1, line, match.end() + 1)
                if text in signs and not (sign == "." and kind == "NAME"):
                    sign = text
                    tokens.append(Token(signs[text], text, span, text))
                    continue
                if kind == "COMMENT":
                    break
                sign = ""
                if kind == "NAME" and not text.isidentifier():
                    tokens += self._split(text, line, span[1])
                elif (kind == "INTEGER" and not _fits_integer(text)) or (kind == "REAL" and not _fits_real(text)):
                    tokens.append(Token(f"HUGE_{kind}", text, span))
                else:
                    tokens.append(Token(kind, text, span, text if kind == "STRAY" else ""))
        line, column = tokens[-1].span[2:] if tokens else (1, 1)
        tokens.append(Token("$END", "", (line, column, line, column + 1)))
        return tokens

    def _split(self, text: str, line: int, column: int) -> Iterator[Token]:
        """Split a word at its first character that is illegal in a name.

        Yield the name before that character, if there is one, and then the character as a stray token.
        """
        length = next(at for at, character in enumerate(text) if not ("_" * bool(at) + character).isidentifier())
        if length:
            name = text[:length]
            sign = name if name in self._signs else ""
            yield Token(self._signs.get(name, "NAME"), name, (line, column, line, column + length), sign)
        yield Token("STRAY", text[length], (line, column + length, line, column + length + 1), text[length])


def integer_of(text: str) -> int:
    # Python refuses to convert thousands of digits, even if they are leading zeros.
    return int(text.lstrip("0_") or "0")


def _fits_integer(text: str) -> bool:
    return len(text) < 19 or (len(text.lstrip("0_")) < 40 and integer_of(text) <= LARGEST_INTEGER)


def _fits_real(text: str) -> bool:
    value = float(text)
    return math.isfinite(value) if value else not text.lower().partition("e")[0].strip("0._")

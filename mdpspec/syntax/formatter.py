"""Gives a spec the usual spacing and indentation. Its tokens, line breaks and comments stay as they were written."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from mdpspec.diagnostics import Source, width
from mdpspec.limits import Limits
from mdpspec.syntax.parse import parse
from mdpspec.syntax.parse.lexer import CLOSER_OF, CLOSERS, Token
from mdpspec.syntax.parse.postlexer import PostLexer

INDENT = 2
_MOST_PADDING = 24  # Lines are not aligned if that would take more spaces than this.
_VALUE_TYPES = {"NAME", "INTEGER", "REAL", "TEXT", "TRUE", "FALSE", "BOOL"}


def format_spec(source: Source, limits: Limits | None = None) -> str:
    """Return the formatted text of a spec, or raise the errors that `parse` would raise.

    Every line gets the line ending of the first line. A byte order mark is kept.
    """
    limits = limits or Limits()
    parse(source, limits)
    lines = _without_spare_blanks(list(_Layout(source, limits).lines()))
    _align_arms(lines)
    _align_comments(lines)
    first_ending = re.search(r"\r\n?|\n", source.text)
    ending = first_ending[0] if first_ending else "\n"
    mark = "\ufeff" if source.text.startswith("\ufeff") else ""
    return mark + "".join(line.text + ending for line in lines)


@dataclass
class _Line:
    indent: int = 0
    code: str = ""
    comment: str = ""
    # If the line is a whole arm of `chance`, `head` is the text up to its colon, and `code` is the rest.
    head: str = ""
    opens: bool = False  # whether the line ends in an opening bracket
    closes: bool = False  # whether the line starts with a closing bracket

    @property
    def before_comment(self) -> str:
        return " " * self.indent + self.head + self.code

    @property
    def text(self) -> str:
        return (self.before_comment + "  " * bool(self.code) + self.comment).rstrip()

    @property
    def is_blank(self) -> bool:
        return not self.code and not self.comment


@dataclass
class _Open:
    """A bracket or block that is not closed yet."""

    is_block: bool
    outer: int  # the indent of its closing bracket
    inner: int  # the indent of its contents


class _Roles(PostLexer):
    """Parses a spec to find which tokens start a statement or open a block, which only the parser can tell."""

    def __init__(self, source: Source, limits: Limits) -> None:
        super().__init__(source.lines, "spec", limits)
        self.block_openers: set[int] = set()
        # Maps the index of each statement's first token to the kind of block that the statement is in.
        self.statements: dict[int, str] = {}
        self.finish()

    def _settle_statement(self, before: Token, token: Token) -> None:
        super()._settle_statement(before, token)
        self.statements[self.blocks[-1].statement] = self.blocks[-1].place

    def _open(self, token: Token) -> None:
        super()._open(token)
        if not self.brackets:
            self.block_openers.add(self.at)


class _Layout:
    def __init__(self, source: Source, limits: Limits) -> None:
        self._source = source
        self._roles = _Roles(source, limits)
        self._tokens = self._roles.tokens
        self._open = [_Open(True, 0, 0)]

    def lines(self) -> Iterator[_Line]:
        places = range(len(self._tokens) - 1)
        on_line = {line: list(group) for line, group in groupby(places, lambda at: self._tokens[at].line)}
        for number, text in enumerate(self._source.lines, 1):
            if number not in on_line:
                yield _Line(self._open[-1].inner, comment=text.strip())
                continue
            line = self._line(on_line[number])
            line.comment = text[self._tokens[on_line[number][-1]].span[3] - 1 :].strip()
            yield line

    def _line(self, places: Sequence[int]) -> _Line:
        first, last = self._tokens[places[0]], self._tokens[places[-1]]
        line = _Line(self._indent(places[0]), opens=last.sign in CLOSER_OF, closes=first.sign in CLOSERS)
        depth = len(self._open)
        is_arm = self._roles.statements.get(places[0]) == "chance"
        pieces: list[str] = []
        column = line.indent
        head_length = 0
        for at in places:
            token = self._tokens[at]
            pieces.append(" " * (at != places[0] and self._has_space_before(at)) + token.text)
            column += width(pieces[-1]) if not token.text.isascii() else len(pieces[-1])
            if token.sign in CLOSER_OF:
                self._open.append(self._opened(at, line.indent, None if at == places[-1] else column))
            elif token.sign in CLOSERS:
                self._open.pop()
            elif is_arm and token.sign == ":" and len(self._open) == depth and not head_length:
                head_length = len(pieces)
        if len(self._open) != depth or head_length == len(pieces):
            head_length = 0
        line.head, line.code = "".join(pieces[:head_length]), "".join(pieces[head_length:])
        return line

    def _indent(self, at: int) -> int:
        around, sign = self._open[-1], self._tokens[at].sign
        if sign in CLOSERS:
            return around.outer
        follows_block = sign == "else" and self._tokens[at - 1].sign == "}"
        goes_on = around.is_block and at not in self._roles.statements and sign != ";" and not follows_block
        return around.inner + INDENT * goes_on

    def _opened(self, at: int, indent: int, column: int | None) -> _Open:
        """Work out the indents for the bracket or block that the token at `at` opens.

        `column` is the column just past the opening bracket, or None if the bracket ends its line.
        """
        if at in self._roles.block_openers:
            outer = self._open[-1].inner
            return _Open(True, outer, outer + INDENT)
        return _Open(False, indent, indent + INDENT if column is None else column)

    def _has_space_before(self, at: int) -> bool:
        before, token = self._tokens[at - 1], self._tokens[at]
        if before.sign in CLOSER_OF or token.sign in CLOSERS:
            is_empty = before.sign in CLOSER_OF and token.sign in CLOSERS
            return self._open[-1].is_block and not is_empty
        if token.sign in (",", ";", ":", "'"):
            return False
        if token.sign in ("..", ".") or before.sign in ("..", "."):
            return before.text.endswith(".") and token.text.startswith(".")  # as in `1. .. .5`
        if token.sign in ("(", "[") and _ends_value(before):
            return False
        is_unary = before.sign in ("-", "+") and not _ends_value(self._tokens[at - 2])
        return not is_unary


def _ends_value(token: Token) -> bool:
    """Tell whether a token can end a value.

    Unlike the lexer's `ends_value`, this function knows which words the parser took for keywords.
    """
    return token.type in _VALUE_TYPES or token.sign == "'" or token.sign in CLOSERS


def _without_spare_blanks(lines: Sequence[_Line]) -> list[_Line]:
    kept: list[_Line] = []
    for is_blank, run in groupby(lines, lambda line: line.is_blank):
        group = list(run)
        if not is_blank:
            needs_blank = kept and not kept[-1].opens and not group[0].closes
            kept += [_Line(), *group] if needs_blank else group
    return kept


def _align_arms(lines: Sequence[_Line]) -> None:
    for is_arm, run in groupby(lines, lambda line: bool(line.head)):
        arms = list(run) if is_arm else []
        for arm, padding in zip(arms, _paddings([arm.head for arm in arms]), strict=True):
            arm.head += padding


def _align_comments(lines: Sequence[_Line]) -> None:
    for has_both, run in groupby(lines, lambda line: bool(line.code and line.comment)):
        group = list(run) if has_both else []
        for line, padding in zip(group, _paddings([line.before_comment for line in group]), strict=True):
            line.code += padding


def _paddings(texts: Sequence[str]) -> list[str]:
    widths = [width(text) for text in texts]
    widest = max(widths, default=0)
    is_close = widest - min(widths, default=0) <= _MOST_PADDING
    return [" " * (widest - each) if is_close else "" for each in widths]

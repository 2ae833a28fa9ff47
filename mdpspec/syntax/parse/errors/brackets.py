"""Pairs up the brackets of a text that does not parse."""

from __future__ import annotations

from mdpspec.syntax.parse.lexer import CLOSER_OF, CLOSERS, Token

_LOOK_BACK = 8  # A closing bracket looks for its partner among this many of the innermost open brackets.
_FULL_WIDTH = str.maketrans("（）［］｛｝【】", "()[]{}[]")


class BracketPairs:
    """Maps each opening bracket to its closing bracket. Tokens are identified by their index."""

    def __init__(self, tokens: list[Token]) -> None:
        self.tokens = tokens
        self.closer: dict[int | None, int] = {}
        opened: list[tuple[int, str]] = []
        comment = None
        for at, token in enumerate(tokens):
            sign = token.sign.translate(_FULL_WIDTH)
            if comment is not None:
                self.closer[comment] = at
                comment = None if sign == "*/" else comment
            elif sign == "/*":
                comment = at
            elif sign in CLOSER_OF:
                opened.append((at, CLOSER_OF[sign]))
            elif sign in CLOSERS and any(wanted == sign for _, wanted in opened[-_LOOK_BACK:]):
                while opened[-1][1] != sign:
                    opened.pop()
                self.closer[opened.pop()[0]] = at

    def end_of(self, at: int) -> int:
        """Return the index of the bracket that closes the token at `at`, or `at` itself if there is none."""
        return self.closer.get(at, at)

    def line_start(self, at: int) -> int:
        line = self.tokens[at].line
        while at and self.tokens[at - 1].line == line:
            at -= 1
        return at

    def closed_out_of_line(self, after: int, before: int) -> int | None:
        """Find the first `{` between two tokens whose `}` starts a line and is indented less than the `{`'s line.

        Such a `}` was probably meant to close an enclosing block.
        """
        for at in range(after + 1, before):
            end = self.end_of(at)
            starts_line = self.tokens[at].sign == "{" and self.tokens[end - 1].line < self.tokens[end].line
            if starts_line and self.tokens[end].span[1] < self.tokens[self.line_start(at)].span[1]:
                return at
        return None

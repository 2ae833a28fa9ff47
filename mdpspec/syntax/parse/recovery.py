"""Error recovery: parsing resumes at the next statement after each error, so that errors are reported together."""

from __future__ import annotations

from lark import UnexpectedToken

from mdpspec.diagnostics import Diagnostic, SpecError
from mdpspec.support.caching import cached_property
from mdpspec.syntax.keywords import DECLARATIONS
from mdpspec.syntax.parse.ast_builder import Tree
from mdpspec.syntax.parse.errors import messages
from mdpspec.syntax.parse.errors.brackets import BracketPairs
from mdpspec.syntax.parse.lexer import CLOSERS, Token, ends_value
from mdpspec.syntax.parse.postlexer import PostLexer

MOST_ERRORS = 20
_ONLY_AT_TOP = set(DECLARATIONS) - {"let", "reward", "cost", "measure"}
# When the head of a block has an error, these valid tokens stand in for it, so that its body is still parsed.
_SOUND_HEADS = {
    **{("file", word): ("rule",) for word in ("action", "rule", "after", "event")},
    ("body", "if"): ("if", "true"),
    ("body", "for"): ("if", "true"),
}


class RecoveringParser(PostLexer):
    def read(self) -> list[Tree]:
        found: list[Diagnostic] = []
        for _ in range(MOST_ERRORS):
            try:
                trees = self.finish()
            except UnexpectedToken as refusal:
                found.append(self._unclosed_bracket() or self._unclosed_block() or self._mistake(refusal.token))
            except SpecError as error:
                found += error.diagnostics
                self._skip_statement(self.at)
            else:
                if not found:
                    return trees
                break
            if not self.is_spec or self.tokens[self.at].type == "$END":
                break
        raise SpecError(*messages.without_repeats(found))

    @cached_property
    def _pairs(self) -> BracketPairs:
        return BracketPairs(self.tokens)

    def _unclosed_bracket(self) -> Diagnostic | None:
        """Report a bracket in an expression that is never closed, and move to where parsing can resume.

        This applies only if the parser ran past the bracket's line, or into another closing bracket, a `;` or the end
        of the text. Otherwise the result is None.
        """
        refused = self.tokens[self.at]
        opener = next((at for at in reversed(self.brackets) if at not in self._pairs.closer), None)
        if opener is None:
            return None
        ran_past = refused.line > self.tokens[opener].line and refused.type != "STRAY"
        if not (ran_past or refused.sign in CLOSERS | {";"} or refused.type == "$END"):
            return None
        reached = self._pairs.line_start(self.at) if ran_past and refused.sign not in CLOSERS else self.at
        diagnostic = messages.unclosed(self.tokens[opener], refused if refused.type == "$END" else self.tokens[reached])
        if refused.sign == "}" and len(self.blocks) > 1 and self._pairs.closer.get(self.blocks[-1].opener) == self.at:
            self._resume(self.at)
        elif ran_past and refused.sign not in CLOSERS and ends_value(self.tokens[self.at - 1]):
            self._resume(reached)
        else:
            self._skip_statement(self.at)
        return diagnostic

    def _unclosed_block(self) -> Diagnostic | None:
        """Report a block that is never closed, and resume parsing at the top level.

        This applies only if the parser met a declaration, or the end of the text, inside the block. Otherwise the
        result is None.
        """
        opener = self.blocks[1].opener if len(self.blocks) > 1 else None
        if opener is None or opener in self._pairs.closer:
            return None
        resumed = self.at if self.tokens[self.at].type == "$END" else self.blocks[-1].statement
        reached = self.tokens[resumed]
        if reached.type != "$END" and reached.text not in _ONLY_AT_TOP:
            return None
        likeliest = self._pairs.closed_out_of_line(opener, resumed) or self.blocks[-1].opener or opener
        del self.blocks[1:]
        self._resume(resumed)
        return messages.unclosed(self.tokens[likeliest], reached)

    def _mistake(self, refused: Token) -> Diagnostic:
        from mdpspec.syntax.parse.errors.context import ErrorContext
        from mdpspec.syntax.parse.errors.guesses import explain

        bracket = self.tokens[self.brackets[-1]] if self.brackets else None
        block = self.blocks[-1]
        context = ErrorContext(self.tokens, self.at, block.statement, refused, self.expected(), block.place, bracket)
        self._skip_statement(self.at)
        return explain(context)

    def _skip_statement(self, at: int) -> None:
        """Skip from a token of the current statement to the next statement, or into the current statement's body."""
        tokens, closer, block = self.tokens, self._pairs.closer, self.blocks[-1]
        block_end = closer.get(block.opener, len(tokens) - 1)
        at = max([at, *(closer[opener] + 1 for opener in self.brackets if opener in closer)])
        head = _SOUND_HEADS.get((block.place, tokens[block.statement].text))
        while at < block_end and (at == block.statement or not self._starts_statement(at)):
            if head and self._starts_body(at):
                self.restart(at, *head)
                return
            at = self._pairs.end_of(at) + 1
        self._resume(min(at, len(tokens) - 1))

    def _starts_body(self, at: int) -> bool:
        before, token = self.tokens[at - 1], self.tokens[at]
        return token.sign == "{" and ends_value(before) and before.line == token.line

    def _starts_statement(self, at: int) -> bool:
        sign = self.tokens[at].sign
        return sign == ";" or (self._line_ends_before(at) and sign != "{")

    def _resume(self, at: int) -> None:
        self.blocks[-1].statement = at
        # A `chance` block may not be empty, so pretend that it already has one arm.
        self.restart(at, *(("true", ":", "end") if self.blocks[-1].place == "chance" else ()))

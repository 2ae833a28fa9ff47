"""One open spec, and the answers to an editor's questions about it. Lines and columns count from 1, as in a Span."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from mdpspec.api.model_source import row_evaluator
from mdpspec.check import Definition, Outline, outline
from mdpspec.check.builtins import signatures
from mdpspec.diagnostics import Diagnostic, MdpError, Source, Span
from mdpspec.limits import Limits
from mdpspec.support.accents import composed
from mdpspec.support.workbooks import read_table_file
from mdpspec.support.worksheet import Worksheet
from mdpspec.syntax.ast.spec import Spec
from mdpspec.syntax.keywords import KEYWORDS, is_name
from mdpspec.syntax.parse import parse

WHILE_TYPING = Limits(unrolled=50_000)  # allows a fraction of a second of checking

_WORD = re.compile(r"\w+")
_TEXT = re.compile(r'"(?:[^"\\]|\\.)*"')


class Refusal(Exception):
    """Says why a name cannot be renamed."""


class Completion(NamedTuple):
    text: str
    role: str
    detail: str | None = None


class Document:
    def __init__(self, source: Source, folder: Path, limits: Limits, earlier: Document | None = None) -> None:
        self.source = source
        self.limits = limits
        self._folder = folder
        self._spec: Spec | None = None
        try:
            self._spec = parse(source, limits)
            found = outline(self._spec, self._read_table, limits, row_evaluator(limits))
        except MdpError as error:
            found = Outline(error.diagnostics, ())
        self.definitions = tuple(self._as_written(each) for each in found.definitions)
        self._diagnostics = found.diagnostics
        # A half-typed line does not parse, yet that is when completions are needed. So keep the names from the last
        # version that parsed.
        self._known: tuple[Definition, ...] = self.definitions if self._spec or not earlier else earlier._known

    def diagnostics(self) -> Iterator[Diagnostic]:
        """Yield the diagnostics, each with a span in this file.

        A diagnostic about a table's own file is placed at the table's declaration.
        """
        for diagnostic in self._diagnostics:
            other = diagnostic.source
            if diagnostic.code == "limit-unrolled" and self.limits is WHILE_TYPING:
                message = "this is too large to check as you type, so the rest is checked when you save"
                diagnostic = Diagnostic(diagnostic.code, diagnostic.span, message, level="warning")
            elif other and other is not self.source:
                line = f", line {diagnostic.span.line}" if diagnostic.span else ""
                message = f"{other.name}{line}: {diagnostic.message}"
                diagnostic = replace(diagnostic, span=self._table_span(other), message=message)
            yield replace(diagnostic, span=diagnostic.span or Span(1, 1, 1, 1))

    def definition_at(self, line: int, column: int) -> tuple[Definition, Span] | None:
        """Find the name at the cursor or just before it, and return its definition and its span there."""
        for definition in self.definitions:
            for place in definition.places:
                if place.line == line and place.column <= column <= place.end_column:
                    return definition, place
        return None

    def hover(self, line: int, column: int) -> tuple[str, str] | None:
        """Return the hover text for the name at the cursor: the line that declares it, and a description."""
        if found := self.definition_at(line, column):
            definition = found[0]
            declaration = self.source.lines[definition.places[0].line - 1].strip()
            return declaration, ": ".join(filter(None, [_role(definition), definition.description]))
        text = self.source.lines[line - 1] if line <= len(self.source.lines) else ""
        word = next((each for each in _WORD.finditer(text) if each.start() < column <= each.end() + 1), None)
        if word and word[0] in signatures.FUNCTIONS and text[word.end() :].lstrip().startswith("("):
            return _signature(word[0]), _built_in(word[0])
        return None

    def completions(self, line: int) -> list[Completion]:
        declared = (
            Completion(each.name, _role(each), each.description)
            for each in self._known
            if each.role not in ("property", "objective", "show", "report", "event")
            and (each.within is None or each.within.line <= line <= each.within.end_line + 1)
        )
        built_in = (Completion(name, _built_in(name), _signature(name)) for name in signatures.FUNCTIONS)
        words = (Completion(word, "keyword") for word in (*sorted(KEYWORDS), *signatures.QUERIES, "step", "pi"))
        first: dict[str, Completion] = {}
        for completion in (*declared, *built_in, *words):
            first.setdefault(completion.text, completion)
        return list(first.values())

    def renamed(self, line: int, column: int, name: str) -> list[Span]:
        """Return the spans to replace in order to rename the name at the cursor.

        Raises `Refusal` if the new name is illegal, or would change the meaning of the spec.
        """
        definition, _ = self.renamable(line, column)
        if not is_name(name):
            raise Refusal(f"`{name}` cannot be a name")
        lines = list(self.source.lines)
        for place in sorted(definition.places, reverse=True):
            text = lines[place.line - 1]
            lines[place.line - 1] = text[: place.column - 1] + name + text[place.end_column - 1 :]
        after = Document(Source(self.source.name, "\n".join(lines)), self._folder, self.limits)
        if after._shape() != self._shape():
            raise Refusal(f"`{name}` means something else there already")
        return definition.places

    def renamable(self, line: int, column: int) -> tuple[Definition, Span]:
        if self._spec is None:
            raise Refusal("mend the syntax errors first")
        found = self.definition_at(line, column)
        if found is None:
            raise Refusal("only a name that the spec declares can be renamed")
        if found[0].role == "symbol" and self._may_be_spelt_out(found[0].name):
            raise Refusal(f"the symbol `{found[0].name}` may also stand in quotes or in a table")
        return found

    def _as_written(self, definition: Definition) -> Definition:
        """Widen a definition's spans to cover the name as the text spells it.

        Names are stored with their accents composed, so a name may take more characters in the text than it has.
        """
        if definition.name.isascii():
            return definition

        def widened(place: Span) -> Span:
            rest = self.source.lines[place.line - 1][place.column - 1 :]
            name = list(takewhile(lambda character: f"_{character}".isidentifier(), rest))
            return place._replace(end_column=place.column + len(name))

        return replace(definition, places=list(map(widened, definition.places)))

    def _shape(self) -> tuple[list[str], list[int]]:
        """Summarise the errors and the number of uses of each name.

        A rename changes this summary if the new name clashes with another name, or captures its uses.
        """
        errors = sorted(each.code for each in self._diagnostics if each.level == "error")
        return errors, [len(each.places) for each in self.definitions]

    def _may_be_spelt_out(self, symbol: str) -> bool:
        has_table = any(each.role == "table" for each in self.definitions)
        texts = [composed(text[1:-1]) for line in self.source.lines for text in _TEXT.findall(line)]
        return has_table or any(symbol == text or (len(symbol) == 1 and symbol in text) for text in texts)

    def _read_table(self, path: str, sheet: str | None) -> Source | Worksheet:
        return replace(read_table_file(self._folder / path, sheet, self.limits), name=path)

    def _table_span(self, table: Source) -> Span | None:
        nodes = self._spec.declarations if self._spec else ()
        return next((node.span for node in nodes if node.kind == "table" and table.name.endswith(node.path)), None)


def _role(definition: Definition) -> str:
    return "name" if definition.role == "`let`" else definition.role


def _signature(function: str) -> str:
    return f"{function}({', '.join(signatures.FUNCTIONS[function])})"


def _built_in(function: str) -> str:
    return "distribution" if function in (*signatures.DISTRIBUTIONS, "normal", "lognormal") else "function"

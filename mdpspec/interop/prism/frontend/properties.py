"""Cuts a properties file into entries, so that each one is read or refused on its own."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from mdpspec.diagnostics import Source, SpecError
from mdpspec.interop.prism.frontend.ast import Definition, Node, Place
from mdpspec.interop.prism.frontend.parser import parse

_TOKEN = re.compile(r'//[^\r\n]*|("[^"\n]*"|<<[^<>\n]*>>|\[\[[\w\s,*]*\]\]|[\w.]+|!=|\S)')
_DEFINERS = ("const", "formula", "label")
# These patterns name the features of PRISM and Storm that the grammar lacks. They match tokens joined by spaces.
_EXTENSIONS = (
    (r"\[ ?\[", "the strategy operator `[[...]]`"),
    (r">> (multi|\( .* [&|] )", "several objectives of one coalition"),
    (r"\b([RT]) \[ var \]", "variances (`{}[var]`)"),
    (
        r"\b[FGUWRC] (steps|time) [<>=[]\S* (= )?\S+ [\w\"(!]",
        "a bound whose unit `steps` or `time` is outside `^{{...}}`",
    ),
    (r"\} / \{", "ratios of rewards"),
    (r"\b[PRST] (\( [^][]* \)|\[ \w+ \]) (\{|min|max|= \?|[<>])", "operators with a modifier, such as `P(fair)`"),
    (r"\[ (F[c0]) ", "the operator `{}` of games"),
    (r"\bHOA\b", "automata as properties (`HOA`)"),
    (r"\b([EA]) \[", "the CTL operator `{}`"),
    (r"\[.*\| \|", "conditional properties"),
    (r"\b[UWR] [^][()]* [UWR] ", "a chain of `U`, `W` or `R` without brackets"),
)


class Property(NamedTuple):
    name: str | None
    place: Place
    tokens: tuple[str, ...]

    @property
    def text(self) -> str:
        source, offset, length = self.place
        return " ".join(re.sub(r"//.*", "", source.text[offset : offset + length]).split())

    def formula(self) -> Node:
        source, offset, length = self.place
        if self.tokens[0] == "quantile":
            raise self.place.unsupported("`quantile(...)` queries")
        try:
            return parse(source, "property", offset, offset + length)
        except SpecError as error:
            if error.diagnostics[0].code == "prism-unsupported":
                raise
            raise self._refusal() or error from None

    def _refusal(self) -> SpecError | None:
        spaced = " ".join('""' if token[0] == '"' else token for token in self.tokens[:200])
        spaced = re.sub(r"\b([RT]) \[ exp \]", r"\1", spaced)  # The grammar reads this modifier.
        for pattern, what in _EXTENSIONS:
            if found := re.search(pattern, spaced):
                return self.place.unsupported(what.format(*found.groups()))
        return None


@dataclass(frozen=True)
class Properties:
    definitions: tuple[Definition, ...] = ()
    properties: tuple[Property, ...] = ()


def read_properties(source: Source) -> Properties:
    definitions, properties = [], []
    for entry in _entries(source.text):
        words = tuple(token[0] for token in entry)
        if words[0] in _DEFINERS:
            definitions.append(parse(source, "definition", entry[0].start(), entry[-1].end()))
            continue
        is_named = words[0].startswith('"') and words[1:2] == (":",) and len(words) > 2
        body = [token for token in entry[2 * is_named :] if token[0] != ";"]
        if body:
            place = Place(source, body[0].start(), body[-1].end() - body[0].start())
            properties.append(Property(words[0].strip('"') if is_named else None, place, tuple(t[0] for t in body)))
    return Properties(tuple(definitions), tuple(properties))


def _entries(text: str) -> Iterator[list[re.Match[str]]]:
    """Yield the tokens of each entry. A property may omit its `;` if the next token cannot continue it."""
    entry: list[re.Match[str]] = []
    depth = 0
    for token in _TOKEN.finditer(text):
        if not (word := token[1]):
            continue
        if entry and depth == 0 and entry[0][0] not in (*_DEFINERS, "[") and _starts_anew(entry[-1][0], word):
            yield entry
            entry = []
        entry.append(token)
        depth += (word in "([{") - (word in ")]}")
        if word == ";":
            yield entry
            entry, depth = [], 0
    if entry:
        yield entry


def _starts_anew(last: str, word: str) -> bool:
    return bool(re.match(r'[])"\w]', last) and re.match(r'(?!(min|max)+$)["\w]|!$|<<|\[\[', word))

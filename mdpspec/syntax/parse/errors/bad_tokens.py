"""Mistakes that show in one token: signs of other languages and keyboards, and numbers that do not fit."""

from __future__ import annotations

import unicodedata

from mdpspec.diagnostics import Diagnostic
from mdpspec.syntax.keywords import LARGEST_INTEGER
from mdpspec.syntax.parse.errors.context import ErrorContext, quote
from mdpspec.syntax.parse.lexer import ends_value

_HASH = "a comment starts with `#` and runs to the end of its line"
_MEANT = {
    "&&": "and",
    "&": "and",
    "||": "or",
    "|": "or",
    "!": "not",
    "^": "**",
    "...": "..",
    ":=": "=",
    "===": "==",
    "!==": "!=",
    "<>": "!=",
    "=<": "<=",
    "`": "'",
}
_OTHER_HINTS = {
    ";": "give one expression",
    "?": "a choice is written `if CONDITION then A else B`",
    "=>": "write `>=` to compare, or `not A or B` for an implication",
    "->": "an action is written `action NAME when CONDITION { x' = ... }`",
    "\\": "a line goes on by itself after an operator or a comma, and inside brackets",
    "*/": _HASH,
}
_LOOK_ALIKES = {
    **dict.fromkeys("’‘′´ʹ", "'"),
    **dict.fromkeys("“”„″«»「」", '"'),
    **dict.fromkeys("−–—‐‑", "-"),
    **dict.fromkeys("×·⋅∗", "*"),
    **dict.fromkeys("∼〜", "~"),
    "、": ",",
    "。": ".",
    "…": "..",
    "【": "[",
    "】": "]",
    "÷": "/",
    "≤": "<=",
    "≥": ">=",
    "≠": "!=",
    "∧": "and",
    "∨": "or",
    "¬": "not",
    "∈": "in",
    "∉": "not in",
    "²": "** 2",
    "³": "** 3",
}


def foreign_comment(context: ErrorContext) -> Diagnostic | None:
    refused = context.refused
    if refused.sign == "/*":
        return context.error("foreign-comment", "`/*` does not start a comment", _HASH)
    line = [token for token in context.tokens[max(0, context.at - 30) : context.at + 1] if token.line == refused.line]
    marks = [token for token in line[:1] if token.sign in ("//", "%")]
    is_prose = refused.text.isalnum() or not refused.text.isascii() or refused.sign in (",", ":", "!", "?", "/", "//")
    if is_prose or context.before.sign == "//":
        marks += [token for token in line[-4:] if token.sign == "//"]
    if not marks:
        return None
    meaning = "divides whole numbers" if marks[0].sign == "//" else "gives the remainder of a division"
    message = f"{quote(marks[0])} does not start a comment: it {meaning}"
    return context.error("foreign-comment", message, _HASH, marks[0])


def huge_number(context: ErrorContext) -> Diagnostic | None:
    number = quote(context.refused)
    if context.refused.type == "HUGE_INTEGER":
        hint = f"the largest is {LARGEST_INTEGER}; a real, such as `1e20`, may be larger"
        return context.error("number-out-of-range", f"the integer {number} does not fit in 64 bits", hint)
    if context.refused.type == "HUGE_REAL":
        hint = "a real is 0, or from about 1e-323 to 1e308 in size"
        return context.error("number-out-of-range", f"{number} is beyond what a real can hold", hint)
    return None


def stray(context: ErrorContext) -> Diagnostic | None:
    text = context.refused.text
    if context.refused.type != "STRAY":
        return None
    if text == '"':
        return context.error("unclosed-text", "this text is never closed", 'add `"` before the end of the line')
    if not text.isascii() or not text.isprintable():
        return _odd_character(context, text)
    hint = f"write `{_MEANT[text]}` instead" if text in _MEANT else _OTHER_HINTS.get(text)
    if text in ("+=", "-=", "*=", "/="):
        name = context.first.text if context.first.type == "NAME" else "x"
        hint = f"set the next value from the present one: `{name}' = {name} {text[0]} ...`"
    return context.error("foreign-sign", f"`{text}` is not part of this language", hint)


def _odd_character(context: ErrorContext, character: str) -> Diagnostic:
    hint: str | None
    known_as = " ".join(filter(None, [f"U+{ord(character):04X}", unicodedata.name(character, "").lower()]))
    if not character.isprintable():
        hint = "the file may be UTF-16; save it as UTF-8" if character == "\0" else "delete it"
        return context.error("odd-character", f"there is an invisible character here ({known_as})", hint)
    plain = _LOOK_ALIKES.get(character) or unicodedata.normalize("NFKC", character)
    if plain == "'" and not ends_value(context.before):
        plain = '"'
    hint = f"write the plain `{plain}` instead" if plain.isascii() else None
    return context.error("odd-character", f"`{character}` ({known_as}) can only stand in a comment or a text", hint)

"""The parsing pass, which turns text into a `Spec`. `unparse` turns a `Spec` back into text."""

from mdpspec.syntax.parse.text import parse, parse_expression
from mdpspec.syntax.printer import unparse

__all__ = ["parse", "parse_expression", "unparse"]

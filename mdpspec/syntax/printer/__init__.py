"""Prints a spec, or a part of one, as text."""

from mdpspec.syntax.printer.spec import expression_text, objective_text, unparse

__all__ = ["expression_text", "objective_text", "unparse"]

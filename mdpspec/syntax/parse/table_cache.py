"""Loads a grammar, and caches its LALR tables on disk, since computing them takes longer than a small solve."""

from __future__ import annotations

import hashlib
import sys
from contextlib import suppress
from typing import Any

import lark

from mdpspec.diagnostics import UsageError
from mdpspec.resources import GRAMMARS
from mdpspec.support.files import private_folder, replacing


def load_parser(name: str, **options: Any) -> lark.Lark:
    """Load the LALR parser for grammar/NAME.lark.

    A `transformer` is cached with the tables, so it must hold no state. Lark's own `cache` option is not used, since it
    writes to a shared folder by default and never writes atomically.
    """
    grammar = (GRAMMARS / f"{name}.lark").read_text(encoding="utf-8")
    folder = private_folder()
    if folder is None:
        return lark.Lark(grammar, parser="lalr", **options)
    ingredients = (grammar, options | {"transformer": type(options.get("transformer"))}, lark.__version__, sys.version)
    kept = folder / f"{name}-{hashlib.sha256(repr(ingredients).encode()).hexdigest()[:32]}.tables"
    with suppress(Exception), kept.open("rb") as file:  # a damaged pickle may raise anything
        return lark.Lark.load(file)
    parser = lark.Lark(grammar, parser="lalr", **options)
    with suppress(UsageError), replacing(kept) as file:
        parser.save(file)
    return parser

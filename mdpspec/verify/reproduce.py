"""Writes the command line that reproduces a finding."""

from __future__ import annotations

import re
import shlex
import sys
from collections.abc import Mapping
from typing import Any

from mdpspec.api.model import Model
from mdpspec.syntax.printer import expression_text
from mdpspec.tensors.names import show
from mdpspec.verify.findings import Parameters
from mdpspec.verify.plan import Plan


def command_line(
    verb: str,
    model: Model,
    point: Parameters,
    plan: Plan,
    state: Mapping[str, Any] | None = None,
    step: int | None = None,
) -> str:
    assert model.model_source
    model_source = model.model_source.given(point)
    words = ["mdpspec", verb, model.source.name]
    for name, value in model_source.overrides.items():
        words += ["--set", f"{name}={expression_text(value)}"]
    words += ["--objective", model_source.objective] if model_source.objective else []
    words += ["--tol", str(plan.tol)] if plan.tol != Plan.tol and verb != "check" else []
    words += ["--discount", str(plan.discount)] if plan.discount is not None else []
    words += ["--at", ",".join(f"{name}={_cell(value)}" for name, value in state.items())] if state else []
    words += ["--step", str(step)] if step else []
    return " ".join(map(_for_windows if sys.platform == "win32" else shlex.quote, words))


def _for_windows(word: str) -> str:
    """Quote a word for cmd.exe and PowerShell.

    cmd.exe has no single quotes, and both read `""` in quotes as one quote.
    """
    if re.fullmatch(r"[\w.=:/\\-]+", word):
        return word
    doubled = re.sub(r'(\\+)("|$)', r"\1\1\2", word)  # backslashes would escape the quote after them
    return '"' + doubled.replace('"', '""') + '"'


def _cell(value: Any) -> str:
    return f'"{value}"' if isinstance(value, str) and not value.isidentifier() else show(value)

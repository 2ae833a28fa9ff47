"""Writes a compiled model in the PRISM language, state by state, with the property that gives its value."""

from __future__ import annotations

from typing import Protocol

from mdpspec.interop.prism.export.encoding import Encoding
from mdpspec.interop.prism.export.text import lines
from mdpspec.results.stored_model import StoredModel


class Buildable(Protocol):
    @property
    def built(self) -> StoredModel: ...


def export_property(model: StoredModel | Buildable) -> str:
    """Return the text of the properties file that goes with `export_prism(model)`."""
    return _encoding(model).formula() + "\n"


def export_prism(model: StoredModel | Buildable) -> str:
    """Return the model's text for PRISM and Storm. The variable `s` is the number of a state, in the model's order."""
    return "\n".join(lines(_encoding(model))) + "\n"


def _encoding(model: StoredModel | Buildable) -> Encoding:
    built = model if isinstance(model, StoredModel) else model.built
    built.expect_exportable("a PRISM model")
    return Encoding(built)

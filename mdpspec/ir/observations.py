"""Observations in the IR.

An `observe` is lowered to payments. It pays 1 to a term that counts the observation, and pays each scalar of the
observed value to a term of its own.
"""

from __future__ import annotations

from dataclasses import dataclass

from mdpspec.diagnostics import Span
from mdpspec.ir.expressions import Local
from mdpspec.tensors.names import Shape


@dataclass(frozen=True, eq=False)
class Observed:
    """A name that `observe` statements set. A policy reads its latest value through `is_seen` and `cells`."""

    name: str
    shape: Shape
    span: Span | None
    is_seen: Local  # 1 once it has been observed
    cells: tuple[Local, ...]  # one local for each scalar of the shape, with bounds on the observed value

    @property
    def terms(self) -> list[str]:
        return observation_terms(self.name, len(self.cells))


def observation_terms(name: str, scalars: int) -> list[str]:
    """Name the term that counts an observation, and then those of its scalars. No spec can write these names."""
    return [f"(observed {name} {place})" for place in range(1 + scalars)]

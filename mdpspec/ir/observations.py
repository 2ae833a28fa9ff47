"""An `observe` is lowered to payments: 1 to a term that counts it, and each of its scalars to a term of its own."""

from __future__ import annotations

from dataclasses import dataclass

from mdpspec.diagnostics import Span
from mdpspec.ir.expressions import Local
from mdpspec.tensors.names import Shape


@dataclass(frozen=True, eq=False)
class Observed:
    """One name that steps observe. A policy reads its latest value through the locals."""

    name: str
    shape: Shape
    span: Span | None
    is_seen: Local  # 1 once it has been observed
    cells: tuple[Local, ...]  # one for each scalar of the shape, with bounds on what is observed

    @property
    def terms(self) -> list[str]:
        return observation_terms(self.name, len(self.cells))


def observation_terms(name: str, scalars: int) -> list[str]:
    """Name the term that counts an observation, and then those of its scalars. No spec can write these names."""
    return [f"(observed {name} {place})" for place in range(1 + scalars)]

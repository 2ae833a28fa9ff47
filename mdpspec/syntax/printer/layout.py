"""Fits text into lines. A piece goes on one line if it can, and is otherwise broken at its outermost joints."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal

WIDTH = 110


class Run:
    """A sequence of pieces, with the rule for breaking it when it does not fit on one line.

    A "tight" run is never broken between its pieces. A "fill" run is broken only where needed, and a "stack" run is
    broken between every two pieces.
    """

    __slots__ = ("flat", "joint", "pieces")

    def __init__(self, joint: Literal["tight", "fill", "stack"], pieces: Iterable[Piece]) -> None:
        self.joint = joint
        self.pieces = list(pieces)
        self.flat: str = ("" if joint == "tight" else " ").join(map(flat, self.pieces))


Piece = str | Run


def tight(*pieces: Piece) -> Piece:
    """Join pieces with no space and no line break between them."""
    if Run not in map(type, pieces):
        return "".join(pieces)  # type: ignore[arg-type]
    return Run("tight", pieces)


def flat(piece: Piece) -> str:
    return piece if isinstance(piece, str) else piece.flat


def lay_out(piece: Piece, indent: int) -> list[str]:
    lines = [" " * indent]
    _place(piece, lines, indent + 4)
    return lines


def _place(piece: Piece, lines: list[str], indent: int) -> None:
    if isinstance(piece, str) or len(lines[-1]) + len(piece.flat) <= WIDTH:
        lines[-1] += flat(piece)
        return
    inner = indent if piece.joint == "tight" or len(piece.pieces) == 1 else indent + 2
    for number, part in enumerate(piece.pieces):
        if number and piece.joint == "fill" and len(lines[-1]) + 1 + len(flat(part)) <= WIDTH:
            lines[-1] += " "
        elif number and piece.joint != "tight":
            lines.append(" " * indent)
        _place(part, lines, inner)

"""Solves a model whose backup is generated code, with a few vectors over its box and nothing for each choice."""

from mdpspec.solve.generated.answer import GeneratedAnswer
from mdpspec.solve.generated.checkpoint import Checkpoint
from mdpspec.solve.generated.solver import expect_no_faults, solve_generated

__all__ = ["Checkpoint", "GeneratedAnswer", "expect_no_faults", "solve_generated"]

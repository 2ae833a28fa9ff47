"""Compares strategies by their cost and effect, with uncertain parameters."""

from mdpspec.comparison.results import Comparison
from mdpspec.comparison.run import compare

__all__ = ["Comparison", "compare"]

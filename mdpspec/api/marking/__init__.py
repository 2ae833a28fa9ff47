"""Marks the policies and tables of values that a class hands in."""

from mdpspec.api.marking.results import Marks, Mistake, Submission
from mdpspec.api.marking.run import mark

__all__ = ["Marks", "Mistake", "Submission", "mark"]

"""Finds the parameters that make observed actions and transitions likeliest."""

from mdpspec.estimation.results import Fit
from mdpspec.estimation.run import fit

__all__ = ["Fit", "fit"]

"""Solves one spec under many values of its parameters."""

from mdpspec.parameter_sweep.breakeven_results import Breakevens
from mdpspec.parameter_sweep.breakeven_run import breakeven
from mdpspec.parameter_sweep.results import Sweep
from mdpspec.parameter_sweep.run import sweep

__all__ = ["Breakevens", "Sweep", "breakeven", "sweep"]

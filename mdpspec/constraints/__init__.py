"""Solves objectives with `subject to`, and finds Pareto fronts, by weighted sums.

docs/guides/constraints.md describes the method. `optimise` and `front` load SciPy's optimiser, which is slow to import,
so they are not imported here.
"""

from mdpspec.constraints.answer import Constrained, ConstraintStatus, judge
from mdpspec.constraints.axes import lagrangian

__all__ = ["Constrained", "ConstraintStatus", "judge", "lagrangian"]

"""The pass that turns tensors into values, bounds and a policy. docs/background/bounds.md describes a model's route."""

from mdpspec.solve.graph.mec import choices_in_mecs
from mdpspec.solve.markov_chain.occupancy import VisitCounter, distributions, occupancy, visit_counts
from mdpspec.solve.markov_chain.real_time import distribution_at_horizon
from mdpspec.solve.prepared import PreparedModel, logit_schedule, schedule, settled, solve, stages
from mdpspec.solve.q_values import action_values
from mdpspec.solve.reductions.flatten import flatten
from mdpspec.solve.ties import quickest_policy

__all__ = [
    "PreparedModel",
    "VisitCounter",
    "action_values",
    "choices_in_mecs",
    "distribution_at_horizon",
    "distributions",
    "flatten",
    "logit_schedule",
    "occupancy",
    "quickest_policy",
    "schedule",
    "settled",
    "solve",
    "stages",
    "visit_counts",
]

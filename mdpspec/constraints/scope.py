"""Leaves out of a policy's evaluation the states that cannot change its totals from the start."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mdpspec.constraints.axes import Axis
from mdpspec.solve.graph.attractors import GraphAnalysis
from mdpspec.tensors.graph import Flags, Offsets, Tensors
from mdpspec.tensors.policy import Policy, Stationary
from mdpspec.tensors.segments import per_choice
from mdpspec.tensors.visits import visited


class Scope:
    """The states that matter to a policy's totals from the start.

    A state is left out if the policy never visits it, or if no axis can pay anything from there on. A PRISM model ends
    in loops of the second kind. If they were left in, they would have to be found again for every policy.
    """

    def __init__(self, tensors: Tensors, start: Offsets, axes: Sequence[Axis]) -> None:
        self._tensors = tensors
        self._start = start
        criterion = tensors.criterion
        # Under a discount or an average, the quickest bounds need a chain that never stops.
        is_total = criterion.kind == "total" and criterion.discount == 1 and criterion.horizon is None
        self._may_pay = _may_pay(tensors, axes) if is_total and tensors.timing is None else None

    def cut(self, policy: Policy) -> Policy:
        """Return the policy changed to stop in the states that are left out.

        Its totals from the start are unchanged.
        """
        if self._may_pay is None:
            return policy
        weights = policy.at()
        matters = self._may_pay & visited(self._tensors, weights > 0, self._start)
        return Stationary(weights * per_choice(self._tensors.graph, matters))


def _may_pay(tensors: Tensors, axes: Sequence[Axis]) -> Flags:
    """Flag the states from which some policy has a chance of being paid on some axis."""
    analysis = GraphAnalysis(tensors.graph)
    choices, states = np.zeros(analysis.choices, np.bool_), np.zeros(tensors.states, np.bool_)
    for axis in axes:
        choices[: tensors.choices] |= axis.rewards.reward != 0
        states |= axis.rewards.terminal_value != 0
    paying = analysis.nodes_with(choices) | tensors.on_nodes(states)
    return analysis.can_reach(paying, analysis.all_choices).nodes[: tensors.states]

"""Collapses each end component in which moving pays nothing into one node."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mdpspec.solve.graph.attractors import GraphAnalysis
from mdpspec.solve.graph.mec import EndComponents
from mdpspec.solve.problem import Bounds, ShortestPathProblem
from mdpspec.tensors.csr import offsets_of, with_rows
from mdpspec.tensors.graph import Flags, Floats

BARRED = -np.inf


class Stay(NamedTuple):
    """What remaining in each end component for ever is worth; `BARRED` where that is not allowed."""

    value: Floats
    error: Floats

    @classmethod
    def barred(cls, mecs: EndComponents) -> Stay:
        return cls(np.full(mecs.size, BARRED), np.zeros(mecs.size))


class MecQuotient:
    """A problem with its end components collapsed.

    Each component's leader takes over the component's exits, and gains a choice to stay. Every other member has one
    choice, which leads to the leader. The nodes keep their numbers. Before the choices are sorted by node, the kept
    ones come first and then the members' new ones.
    """

    def __init__(self, problem: ShortestPathProblem, mecs: EndComponents, stay: Stay) -> None:
        self._mecs = mecs
        self.problem = problem
        if not mecs.size:
            return
        analysis, graph = problem.analysis, problem.graph
        self._leader = np.where(mecs.label >= 0, mecs.per_node(mecs.leaders(), -1), np.arange(analysis.nodes))
        self._kept = np.flatnonzero(problem.allowed & ~mecs.inside)
        self._members = members = np.flatnonzero(mecs.label >= 0)
        owner = np.concatenate([self._leader[analysis.owner[self._kept]], members])
        self._order = np.argsort(owner, kind="stable")
        leads = self._leader[members] == members
        sink = problem.states
        sure_step = len(graph.row_start) - 1
        quotient = with_rows(graph, np.ones(1, np.int64), np.zeros(1, np.int32), np.ones(1))._replace(
            first=offsets_of(np.bincount(owner, minlength=analysis.nodes), np.int32),
            row=self._merged(graph.row, np.full(len(members), sure_step)),
            base=self._merged(graph.base, np.where(leads, sink, self._leader[members])),
        )
        label = mecs.label[members]
        reward_error = problem.reward_error if len(problem.reward_error) else np.zeros(analysis.choices)
        self.problem = replace(
            problem,
            analysis=GraphAnalysis(quotient),
            allowed=self._merged(problem.allowed, ~leads | (stay.value[label] > BARRED)),
            reward=self._merged(problem.reward, np.where(leads, stay.value[label], 0.0)),
            reward_error=self._merged(reward_error, np.where(leads, stay.error[label], 0.0)),
            duration=np.empty(0),
        )

    def expand(self, bounds: Bounds) -> Bounds:
        """Carry the quotient's bounds back to the original problem.

        Every choice inside a component is certified, though a policy of such choices must still reach an exit.
        """
        if not self._mecs.size:
            return bounds
        best, certified = self._mecs.inside.copy(), self._mecs.inside.copy()
        best[self._kept] = self._unsorted(bounds.best)[: len(self._kept)]
        certified[self._kept] = self._unsorted(bounds.certified)[: len(self._kept)]
        return Bounds(bounds.values[self._leader], bounds.errors[self._leader], best, certified)

    def stays(self, bounds: Bounds) -> Flags:
        """Flags the components in which staying earns the value."""
        stays = np.zeros(self._mecs.size, np.bool_)
        if self._mecs.size:
            leads = self._leader[self._members] == self._members
            stays[self._mecs.label[self._members[leads]]] = self._unsorted(bounds.certified)[len(self._kept) :][leads]
        return stays

    def _merged(self, of_choices: np.ndarray, of_members: np.ndarray) -> np.ndarray:
        return np.concatenate([of_choices[self._kept], of_members], dtype=of_choices.dtype)[self._order]

    def _unsorted(self, flags: Flags) -> Flags:
        unsorted = np.empty_like(flags)
        unsorted[self._order] = flags
        return unsorted

"""What a solver is asked, what it may reuse, and how its result becomes an `Answer`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from mdpspec.limits import Limits
from mdpspec.runtime.memory_budget import MemoryBudget
from mdpspec.solve.certificate.tolerance import Tolerance
from mdpspec.solve.graph.attractors import GraphAnalysis
from mdpspec.solve.graph.mec import EndComponents, find_mecs
from mdpspec.solve.problem import Bounds
from mdpspec.solve.tuning import Tuning
from mdpspec.tensors.answer import Answer, Method
from mdpspec.tensors.graph import Flags, Floats, Graph, Indices, Tensors

Result = TypeVar("Result")

METHODS_BY_POWER = ("graph-analysis", "value-iteration", "modified-policy-iteration", "policy-iteration")
REMEMBERED = 4  # the number of results of each kind that a `Memo` keeps


class RunLog:
    """Records the most powerful method that any part of a solve needed, and its longest run, for the answer."""

    def __init__(self) -> None:
        self.method = METHODS_BY_POWER[0]
        self.iterations = 0

    def note(self, method: str, iterations: int) -> None:
        if (METHODS_BY_POWER.index(method), iterations) > (METHODS_BY_POWER.index(self.method), self.iterations):
            self.method = method
            self.iterations = iterations


class Memo:
    """Keeps what does not depend on the rewards, from one solve of a model to the next."""

    def __init__(self, is_kept: bool) -> None:
        self.is_kept = is_kept
        self.given_up: set[str] = set()  # the solvers that proved too slow for this model
        self._analysis: GraphAnalysis | None = None
        self._results: dict[str, list[tuple[tuple[np.ndarray, ...], Any]]] = defaultdict(list)

    def analysis_of(self, graph: Graph) -> GraphAnalysis:
        if self._analysis is None or self._analysis.graph is not graph:
            self._analysis = GraphAnalysis(graph)
        return self._analysis

    def recall(self, kind: str, analysis: GraphAnalysis, allowed: Flags, work_out: Callable[[], Result]) -> Result:
        """Return the result of `work_out`, cached. It may depend only on the graph and on which choices are allowed."""
        if not self.is_kept:
            return work_out()
        key: tuple[np.ndarray, ...] = (allowed, *analysis.graph)
        results = self._results[kind]
        for known, result in results:
            if all(one is other or np.array_equal(one, other) for one, other in zip(key, known, strict=True)):
                return result
        results[:] = [(key, work_out()), *results[: REMEMBERED - 1]]
        return results[0][1]


@dataclass(frozen=True, eq=False)
class Request:
    tolerance: Tolerance
    tuning: Tuning
    limits: Limits
    budget: MemoryBudget
    memo: Memo
    method: Method = "auto"
    step: int = 0  # with a horizon, the step that the answer is for
    weights_at: Callable[[int], Floats] | None = None  # with a horizon, a policy that reads the step
    guess: Floats | None = None  # (nodes,); maximised values, or the bias, to start from
    is_proved: bool = True  # if not, only a good policy and rough values are wanted, and the errors mean nothing
    values_only: bool = False  # nobody will read the ties or the bias, so no time is spent on them
    is_estimate: bool = False  # the errors need no proof, so nothing costly is done for one
    log: RunLog = field(default_factory=RunLog)

    @property
    def needs_decisions(self) -> bool:
        return self.is_proved and not self.values_only

    def aside(self, tolerance: Tolerance | None = None, is_estimate: bool = False) -> Request:
        """Make the request for a subproblem. The answer does not report how that one was solved."""
        return replace(
            self,
            tolerance=tolerance or self.tolerance,
            method="auto",
            guess=None,
            is_estimate=self.is_estimate or is_estimate,
            log=RunLog(),
        )

    def mecs(self, analysis: GraphAnalysis, allowed: Flags) -> EndComponents:
        return self.memo.recall("mecs", analysis, allowed, lambda: find_mecs(analysis, allowed, self.tuning))

    def answer(self, tensors: Tensors, bounds: Bounds, policy: Indices) -> Answer:
        """Build the `Answer` from `bounds`, whose values are changed in place.

        This drops the sink and the draw nodes, and turns maximised values back into costs if the objective has costs.
        """
        states = tensors.states
        values, errors = bounds.values[:states], bounds.errors[:states]
        if tensors.nodes > states + 1:  # a view would keep the draw nodes' memory
            values, errors = values.copy(), errors.copy()
        values *= tensors.criterion.sign
        values += 0.0  # adding 0 turns -0 into 0
        method = self.log.method
        is_chain = tensors.choices == np.count_nonzero(policy[:states] >= 0)
        if is_chain and method == "policy-iteration" and self.method != "policy-iteration":
            method = "linear-solve"
        best, certified = bounds.best[: tensors.choices], bounds.certified[: tensors.choices]
        answer = Answer(values, errors, policy[:states], best, method, self.log.iterations, certified=certified)
        return self.leaving_open(answer, best > certified)

    def leaving_open(self, answer: Answer, undecided: Flags) -> Answer:
        """Record in the answer any choices that a solve without `values_only` might still rule out."""
        is_open = self.values_only and undecided.any()
        return replace(answer, undecided=undecided if is_open else None, given_up=frozenset(self.memo.given_up))
